mod copies;
mod damage;
mod formats;
mod renames;
mod sample_rows;
mod scans;

use std::fs;

use super::*;
use crate::core::*;

fn fact(name: &str, value: &str) -> Row {
    Row::Fact(Fact::LinkPrefix { group: name.into(), url: value.into() })
}

fn delete(name: &str) -> Write {
    Write::Delete(Key::Fact(FactKey::LinkPrefix(name.into())))
}

fn open(dir: &Path) -> Result<(Store, Vec<Row>), StoreError> {
    let store = Lock::take(dir)?.open()?;
    let rows = store.rows()?;
    Ok((store, rows))
}

fn store_with(dir: &Path, commits: usize) {
    let (mut store, _) = open(dir).unwrap();
    for n in 0..commits {
        store.commit([Write::Put(fact(&n.to_string(), &"value ".repeat(20)))]).unwrap();
    }
}

#[test]
fn rows_of_any_size_are_replaced_and_deleted_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let (mut store, _) = open(&dir).unwrap();
    let long = "日本".repeat(40_000);
    store.commit(["a", "ab", "b", "c"].map(|name| Write::Put(fact(name, &long)))).unwrap();
    let changes = [fact("a", "first"), fact("a", "short")].map(Write::Put);
    store.commit(changes.into_iter().chain([delete("b")])).unwrap();
    drop(store);
    assert_eq!(open(&dir).unwrap().1, [fact("a", "short"), fact("c", &long), fact("ab", &long)]);
}

#[test]
fn a_second_user_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let _first = open(&dir).unwrap();
    assert!(matches!(Lock::try_take(&dir), Err(StoreError::Locked(_))));
}

#[test]
fn an_interrupted_open_is_no_damage() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("conf"), "segment_size").unwrap();
    store_with(&dir, 3);
    fs::write(dir.join("snap.FFFFFFFFFFFFFFFF.generating"), "").unwrap();
    assert_eq!(open(&dir).unwrap().1.len(), 3);
}

#[test]
fn starting_over_keeps_the_old_folder_and_counts_only_once_committed() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    store_with(&dir, 2);
    let (store, aside) = Lock::take(&dir).unwrap().start_over("damaged").unwrap();
    assert!(aside.unwrap().join("db").exists());
    drop(store);
    assert!(matches!(open(&dir), Err(StoreError::Damaged { .. })));

    let (mut store, _) = Lock::take(&dir).unwrap().start_over("again").unwrap();
    store.commit([Write::Put(fact("new", ""))]).unwrap();
    drop(store);
    assert_eq!(open(&dir).unwrap().1, [fact("new", "")]);
}
