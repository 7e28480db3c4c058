//! The golden files, the upgrade from older formats, and what a later release may add to a row.

use std::collections::BTreeMap;

use super::*;
use crate::store::archive::ArchiveError;
use crate::store::formats::{DecodeError, FORMAT, ROW_FORMAT, decode_all, decode_row, encode_row};
use crate::store::packs::Pack;

/// The file of a new format is written once, by a run that fails.
fn golden(name: &str, written: Option<&[u8]>) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations").join(name);
    fs::read(&path).unwrap_or_else(|_| {
        fs::write(&path, written.unwrap()).unwrap();
        panic!("wrote {}; commit it", path.display())
    })
}

fn by_key(rows: Vec<Row>) -> BTreeMap<Key, Row> {
    rows.into_iter().map(|row| (row.key(), row)).collect()
}

/// A line for each entry: the key and the value, in hex.
fn dump(tree: &sled::Db) -> Vec<u8> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let lines =
        tree.iter().map(Result::unwrap).map(|(key, value)| format!("{} {}\n", hex(&key), hex(&value)));
    lines.collect::<String>().into_bytes()
}

fn store_from(name: &str) -> (tempfile::TempDir, PathBuf) {
    let unhex = |text: &str| -> Vec<u8> {
        (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
    };
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let (store, _) = open(&dir).unwrap();
    for (key, value) in
        String::from_utf8(golden(name, None)).unwrap().lines().map(|line| line.split_once(' ').unwrap())
    {
        store.tree().insert(unhex(key), unhex(value)).unwrap();
    }
    store.tree().flush().unwrap();
    (scratch, dir)
}

fn set_aside(scratch: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(scratch).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains("db.replaced-")).collect()
}

/// What the packs hold. Another version of the compressor may write other bytes for that.
fn unpacked(store: &Store) -> Vec<(Vec<u8>, Vec<u8>)> {
    let packs = Vec::from_iter(Pack::all(&store.tree()).map(Result::unwrap));
    packs.iter().flat_map(Pack::entries).map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

fn older_stores() -> [(&'static str, Vec<Row>); 4] {
    [
        ("store-1.golden", sample_rows::of_format_1()),
        ("store-2.golden", sample_rows::of_format_2()),
        ("store-2.1.golden", sample_rows::of_format_2_1()),
        ("store-2.2.golden", sample_rows::of_format_2_2()),
    ]
}

#[test]
fn the_golden_store_opens_whole_and_is_what_we_write() {
    let scratch = tempfile::tempdir().unwrap();
    let (mut written, _) = open(&scratch.path().join("new")).unwrap();
    written.commit(sample_rows::of_format_3_1().into_iter().map(Write::Put)).unwrap();
    golden("store-3.1.golden", Some(&dump(&written.tree())));

    let (scratch, dir) = store_from("store-3.1.golden");
    let (store, rows) = open(&dir).unwrap();
    assert_eq!(by_key(rows), by_key(sample_rows::of_format_3_1()));
    assert!(set_aside(scratch.path()).is_empty());
    assert!(unpacked(&written) == unpacked(&store), "the format has changed: see migrations/README.md");
    let mut tables = Vec::from_iter(unpacked(&store).iter().map(|(key, _)| key[0]));
    tables.dedup();
    assert_eq!(tables, b"*BCRSTWdfprt");
}

#[test]
fn an_earlier_store_of_this_format_opens_as_it_is() {
    let (scratch, dir) = store_from("store-3.golden");
    assert_eq!(by_key(open(&dir).unwrap().1), by_key(sample_rows::of_format_3()));
    assert!(set_aside(scratch.path()).is_empty());
}

#[test]
fn an_older_format_is_upgraded_once_and_the_old_store_is_kept() {
    for (name, expected) in older_stores() {
        let (scratch, dir) = store_from(name);
        for _ in 0..2 {
            let (store, rows) = open(&dir).unwrap();
            assert_eq!(by_key(rows), by_key(expected.clone()));
            let mut entries =
                store.tree().iter().map(Result::unwrap).filter(|(key, _)| key != entries::HEAD_KEY);
            assert!(entries.all(
                |(key, value)| key[0] == FORMAT && (value[0] == FORMAT || !entries::is_first_part(&key))
            ));
        }
        let [old] = set_aside(scratch.path()).try_into().unwrap();
        let old = Lock::take(&old).unwrap().open_to_read().unwrap();
        assert!(dump(&old.tree()) == golden(name, None));
    }
}

#[test]
fn reading_leaves_an_older_format_as_it_is() {
    for (name, expected) in older_stores() {
        let (scratch, dir) = store_from(name);
        let mut store = Lock::take(&dir).unwrap().open_to_read().unwrap();
        assert_eq!(by_key(store.load().unwrap().all().collect()), by_key(expected));
        assert!(store.commit([delete("any")]).unwrap_err().to_string().contains("older format"));
        assert!(dump(&store.tree()) == golden(name, None) && set_aside(scratch.path()).is_empty());
    }
}

#[test]
fn a_store_of_a_later_format_is_refused_as_newer() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let (store, _) = open(&dir).unwrap();
    let (mut head, key, value) = (entries::Head::default(), [FORMAT + 1, 0, 0, 0, 0], [FORMAT + 1]);
    head.add(&key, &value);
    store.tree().insert(key, &value).unwrap();
    store.tree().insert(entries::HEAD_KEY, head.to_bytes()).unwrap();
    store.tree().flush().unwrap();
    drop(store);
    assert!(matches!(open(&dir), Err(StoreError::Newer { format, .. }) if format == FORMAT + 1));
}

#[test]
fn an_upgrade_that_is_cut_off_at_any_step_is_finished_by_the_next_open() {
    for steps in 0..4 {
        let (scratch, dir) = store_from("store-1.golden");
        let (lock, building) = (Lock::take(&dir).unwrap(), dir.with_extension("building"));
        lock.stage("restored", |new| new.commit(sample_rows::of_format_1().into_iter().map(Write::Put)))
            .unwrap();
        match steps {
            0 | 1 => fs::rename(dir.with_extension("restored"), &building).unwrap(),
            2 => {}
            _ => _ = lock.set_aside("replaced").unwrap(),
        }
        if steps == 0 {
            fs::write(building.join("db"), "half written").unwrap();
        }
        drop(lock);
        assert_eq!(by_key(open(&dir).unwrap().1), by_key(sample_rows::of_format_1()), "after {steps} steps");
        assert_eq!(set_aside(scratch.path()).len(), 1);
    }
}

#[test]
fn format_1s_names_become_types() {
    for (name, value, row) in sample_rows::named_by_strings_in_format_1() {
        let config = bincode::config::standard();
        let bytes = match row {
            Row::Fact(_) => bincode::encode_to_vec((1_u8, 12_u32, name, value), config),
            _ => bincode::encode_to_vec((1_u8, 11_u32, name, value.parse::<u64>().unwrap(), 9_i64), config),
        };
        assert_eq!(decode_all([bytes.unwrap()]), Ok(vec![row]));
    }
}

#[test]
fn a_field_can_be_added_at_the_end_of_a_row() {
    let row = Row::Launch(Launch::whole_hour(Steady(1), RunId::new(Wall(2), 3)));
    let bytes = encode_row(&row).unwrap();
    // The format, the row's array and number, and then the array of the launch's four fields.
    assert_eq!(bytes[..4], [ROW_FORMAT, 0x82, 5, 0x84]);
    let with_fields =
        |count: u8, rest: &[&[u8]]| [&[ROW_FORMAT, 0x82, 5, 0x80 + count], &rest.concat()[..]].concat();
    let (fields, all_but_peer) = (&bytes[4..], &bytes[4..bytes.len() - 1]);

    assert_eq!(
        decode_row(&with_fields(5, &[fields, b"\x81\x63new"])),
        Ok(row.clone()),
        "from a later release"
    );
    assert_eq!(decode_row(&with_fields(3, &[all_but_peer])), Ok(row), "from before the last field was added");
    assert_eq!(
        decode_row(&with_fields(1, &[&[1]])),
        Err(DecodeError::Malformed),
        "a required field is missing"
    );
    assert_eq!(
        decode_row(&with_fields(4, &[fields, &[0]])),
        Err(DecodeError::Malformed),
        "a byte is left over"
    );
}

#[test]
fn a_newer_format_or_kind_of_row_is_not_taken_for_damage() {
    assert_eq!(decode_all([[ROW_FORMAT + 1, 0]]), Err(DecodeError::Newer(ROW_FORMAT + 1)));
    assert_eq!(decode_all([[ROW_FORMAT, 0x81, 0x18, 200]]), Err(DecodeError::Newer(ROW_FORMAT)));
    let mut newer = [Archive::MAGIC, &[2]].concat();
    newer.extend(xxhash_rust::xxh3::xxh3_64(&newer).to_be_bytes());
    assert_eq!(Archive::from_bytes(&newer), Err(ArchiveError::Newer(2)));
}

#[test]
fn the_golden_backups_are_read_whole_and_any_change_is_found() {
    let files = BTreeMap::from([("answer.md".into(), b"yes".to_vec())]);
    let archive = Archive {
        rows: sample_rows::of_format_3_1(),
        folders: BTreeMap::from([(RunId::new(Wall(1), 2), files)]),
    };
    let bytes = archive.to_bytes().unwrap();
    assert!(bytes == golden("backup-1-store-3.1.golden", Some(&bytes)));
    assert_eq!(Archive::from_bytes(&bytes).as_ref(), Ok(&archive));
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 2;
        for bad in [&flipped, &bytes[..at]] {
            assert!(matches!(Archive::from_bytes(bad), Err(ArchiveError::Damaged | ArchiveError::Foreign)));
        }
    }

    for (name, rows) in [
        ("backup-1.golden", sample_rows::of_format_1()),
        ("backup-1-store-2.golden", sample_rows::of_format_2()),
        ("backup-1-store-2.1.golden", sample_rows::of_format_2_1()),
        ("backup-1-store-2.2.golden", sample_rows::of_format_2_2()),
    ] {
        let old = Archive::from_bytes(&golden(name, None)).unwrap();
        assert_eq!((by_key(old.rows), &old.folders), (by_key(rows), &archive.folders));
    }
}
