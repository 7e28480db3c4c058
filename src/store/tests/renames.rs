//! The sample rows hold every field, so they show whether a rename misses one.

use std::collections::BTreeMap;

use super::sample_rows;
use crate::core::*;

/// The sample rows, with the watcher's own runner in place of a shared one.
fn rows() -> Vec<Row> {
    let (mut rows, own) = (sample_rows::of_format_2_2(), || own_runner_name("claude", "mentions"));
    for row in &mut rows {
        match row {
            Row::Task(task) => (task.runner, task.ask.runners) = (own(), vec![own()]),
            Row::Run(run) => run.runner = own(),
            Row::SessionUsage(usage) => usage.runner = own(),
            Row::Cooldown(cooldown) => cooldown.runner = own(),
            _ => {}
        }
    }
    rows
}

#[test]
fn the_rows_in_memory_give_back_all_that_was_stored() {
    let by_key = |rows: Vec<Row>| BTreeMap::from_iter(rows.into_iter().map(|row| (row.key(), row)));
    let rows = Rows::from_iter(sample_rows::of_format_2_2());
    assert_eq!(by_key(rows.all().collect()), by_key(sample_rows::of_format_2_2()));
}

#[test]
fn a_rename_leaves_the_old_name_only_among_the_former_names() {
    let renames = Renames::between(&[("mentions", 1)], &[("new", 1)]);
    for row in rows().into_iter().map(|row| renames.apply(row)) {
        match row {
            Row::Fact(Fact::Watcher(watcher)) => assert_eq!(watcher.former_names, ["claude", "mentions"]),
            row => assert!(!format!("{row:?}").contains("mentions"), "{row:?}"),
        }
    }
}

#[test]
fn watchers_are_paired_by_identity() {
    let pairs = |before: &[(&str, u64)], after: &[(&str, u64)]| {
        Vec::from_iter(Renames::between(before, after).0.iter().map(|(old, new)| format!("{old}>{new}")))
    };
    assert_eq!(pairs(&[("a", 1), ("b", 2)], &[("b", 1), ("a", 2)]), ["a>b", "b>a"]);
    assert_eq!(pairs(&[("a", 1), ("b", 1)], &[("a", 1), ("c", 1)]), ["b>c"]);
    assert_eq!(pairs(&[("a", 1)], &[("b", 1), ("c", 1)]), ["a>b"]);
    assert!(pairs(&[("a", 1)], &[("a", 1), ("b", 1)]).is_empty());
    assert!(pairs(&[("a", 1)], &[("b", 2)]).is_empty());
    assert_eq!(pairs(&[("a", 1), ("b", 2)], &[("b", 1), ("c", 2)]), ["a>b", "b>c"]);
    assert!(pairs(&[("a", 1)], &[("a", 2), ("split", 1)]).is_empty());
    assert!(pairs(&[("a", 1), ("b", 2)], &[("a", 3), ("b", 1), ("c", 2)]).is_empty());
}

#[test]
fn an_earlier_releases_store_knows_a_watcher_by_its_newest_baseline() {
    let baseline = |name: &str, since| {
        Row::Baseline(Baseline {
            watcher: name.into(),
            fingerprint: Some(1),
            since: Wall(since),
            primed: true,
        })
    };
    let rows = Rows::from_iter([baseline("abandoned", 1), baseline("in use", 2)]);
    let renames = Renames::between(&rows.identities(), &[("new", 1)]);
    assert_eq!(renames.0, BTreeMap::from([("in use".into(), "new".into())]));
}
