//! Every kind of damage that sled lets through, in a store that is mostly history, which a start does not decode.

use super::*;

const TASKS: usize = 300;
const COMMITS: usize = 20;

fn store_with_history(dir: &Path) {
    add_finished_tasks(dir, "backlinks", "mentions", &vec![SampleTask::default(); TASKS]).unwrap();
    // The second open writes a snapshot, so the history is not replayed from the log.
    store_with(dir, COMMITS);
}

fn copy_of(dir: &Path) -> (tempfile::TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let copy = scratch.path().join("db");
    for entry in walkdir::WalkDir::new(dir).into_iter().map(Result::unwrap) {
        let to = copy.join(entry.path().strip_prefix(dir).unwrap());
        if entry.file_type().is_dir() { fs::create_dir(to) } else { fs::copy(entry.path(), to).map(drop) }
            .unwrap();
    }
    fs::copy(dir.with_extension("witness"), copy.with_extension("witness")).unwrap();
    (scratch, copy)
}

#[test]
fn damage_is_found_at_the_start_or_harmless() {
    let (mut random, scratch) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
    let whole = scratch.path().join("db");
    store_with_history(&whole);
    let files = fs::read_dir(&whole).unwrap().map(|entry| entry.unwrap());
    let mut names = Vec::from_iter(files.filter(|file| file.path().is_file()).map(|file| file.file_name()));
    names.sort();
    names.extend(vec!["db".into(); 5]);
    let cases = std::env::var("DAMAGE_CASES").map_or(48, |cases| cases.parse().unwrap());
    let mut found = 0;
    for case in 0..cases {
        let (_scratch, dir) = copy_of(&whole);
        let file = dir.join(random.choice(&names).unwrap());
        let mut bytes = fs::read(&file).unwrap();
        // Most of a segment is unused.
        let at = random.choice(Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0))).unwrap();
        match case % 4 {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            _ => bytes.iter_mut().skip(at / 4096 * 4096).take(4096).for_each(|byte| *byte = 0),
        }
        if case % 4 == 3 { fs::remove_file(&file) } else { fs::write(&file, bytes) }.unwrap();
        match Lock::take(&dir).unwrap().open() {
            Ok(store) => assert_eq!(store.rows().unwrap().len(), 2 * TASKS + COMMITS, "case {case}"),
            Err(StoreError::Damaged { .. }) => found += 1,
            Err(error) => panic!("case {case}: {error}"),
        }
    }
    println!("{found} of {cases} cases did damage");
    assert!(found >= cases / 2, "only {found} cases did any damage");
}

#[test]
fn a_lost_or_changed_pack_under_a_current_sequence_is_damage() {
    let scratch = tempfile::tempdir().unwrap();
    let whole = scratch.path().join("db");
    store_with_history(&whole);
    for (table, value) in
        [(b'*', None), (b'R', None), (b'T', Some([3, 0, 0, 0, 0])), (b'd', None), (b'r', None)]
    {
        let (_scratch, dir) = copy_of(&whole);
        let tree = open(&dir).unwrap().0.tree();
        let (key, before) = tree.get_gt([3, table]).unwrap().unwrap();
        tree.compare_and_swap(key, Some(before), value.as_ref().map(|value| &value[..])).unwrap().unwrap();
        tree.flush().unwrap();
        drop(tree);
        assert!(Lock::take(&dir).unwrap().open().err().unwrap().to_string().contains("digest"));
    }
}

#[test]
fn a_read_that_fails_after_the_start_stops_the_next_commit() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    store_with_history(&dir);
    let store = Lock::take(&dir).unwrap().open().unwrap();
    let rows = store.load().unwrap();
    assert_eq!(rows.all_runs().count(), TASKS);
    store.confirm_reads().unwrap();

    let (key, _) = store.tree().get_gt([3, b'R']).unwrap().unwrap();
    store.tree().insert(key, &[3, 9, 0, 0, 0, 0xFF]).unwrap();
    assert!(rows.all_runs().count() < TASKS && !store.have_reads_worked());
    assert!(matches!(store.confirm_reads(), Err(StoreError::Damaged { .. })));
}
