//! Swaps and compaction.

use super::*;

#[test]
fn a_crash_in_a_swap_leaves_the_old_store_or_the_new() {
    for steps in 0..3 {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().join("db");
        store_with(&dir, 3);
        let lock = Lock::take(&dir).unwrap();
        lock.stage("restored", |new| new.commit([Write::Put(fact("new", "row"))])).unwrap();
        match steps {
            0 => fs::rename(dir.with_extension("restored"), dir.with_extension("building")).unwrap(),
            1 => {}
            _ => _ = lock.set_aside("replaced").unwrap(),
        }
        drop(lock);
        assert_eq!(open(&dir).unwrap().1.len(), if steps == 0 { 3 } else { 1 });
        assert!(!dir.with_extension("building").exists());
    }
}

#[test]
fn compaction_gives_space_back_and_keeps_every_row() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let (mut store, _) = open(&dir).unwrap();
    // Random, so that it does not compress.
    let mut random = fastrand::Rng::with_seed(1);
    let long = String::from_iter((0..4000).map(|_| random.alphanumeric()));
    store.commit((0..2500).map(|n| Write::Put(fact(&n.to_string(), &long)))).unwrap();
    store.commit((1..2500).map(|n| delete(&n.to_string()))).unwrap();
    drop(store);
    let (store, _) = open(&dir).unwrap();
    assert!(store.is_bloated());
    store.lock.clone().compact(store).unwrap();
    let (store, rows) = open(&dir).unwrap();
    assert_eq!(rows, [fact("0", &long)]);
    assert!(!store.is_bloated());
}

#[test]
#[ignore = "a measurement: run it with --nocapture"]
fn size_under_churn() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    for start in 0..10 {
        let (mut store, _) = open(&dir).unwrap();
        for n in start * 2000..(start + 1) * 2000 {
            let old = delete(&format!("{:08}", n - 1000));
            store.commit([Write::Put(fact(&format!("{n:08}"), &"x".repeat(400))), old]).unwrap();
        }
        println!("start {start}: {} KiB", store.tree().size_on_disk().unwrap() >> 10);
        assert_eq!(store.rows().unwrap().len(), 1000);
    }
}
