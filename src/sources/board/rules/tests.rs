use super::Glyph::*;
use super::*;

const NOW: Wall = Wall(1000);

fn rules() -> Rules<'static> {
    Rules { todo: "Todo", runners: vec!["fast", "slow"], max_attempts: 3, settle_ms: 100 }
}

fn run(number: u128) -> RunId {
    RunId::new(Wall(0), number)
}

/// An eligible issue with these markers, one a millisecond. Run 0 stands for a person.
fn marked(markers: &[(Glyph, u128)]) -> Facts {
    let marker = |(&(glyph, number), at)| Marker { glyph, run: (number > 0).then(|| run(number)), at };
    Facts {
        status: Some("todo".into()),
        markers: markers.iter().zip((0..).map(Wall)).map(marker).collect(),
        ..Facts::default()
    }
}

fn gate(facts: &Facts) -> Option<usize> {
    rules().first_hold(facts, NOW).map(|(hold, _)| number(&hold.gate).unwrap())
}

fn failures(count: u128) -> Vec<(Glyph, u128)> {
    (1..=count).flat_map(|run| [(Started, run), (Failed, run)]).collect()
}

#[test]
fn the_gates_hold_in_order_and_open_one_by_one() {
    let some = || vec!["x".to_owned()];
    let mut facts = Facts {
        status: None,
        lane: Some("other".into()),
        created_at: NOW - 1,
        parent: Some(("x".into(), false)),
        open_blockers: some(),
        open_sub_issues: some(),
        people: some(),
        hold_labels: some(),
        ..marked(&[vec![(GaveUp, 0)], failures(3), vec![(Finished, 0)]].concat())
    };
    type Remedy = fn(&mut Facts);
    let remedies: [(usize, Remedy); 11] = [
        (1, |facts| facts.status = Some("Todo".into())),
        (2, |facts| facts.lane = Some(" ".into())),
        (3, |facts| facts.parent = None),
        (4, |facts| facts.open_blockers.clear()),
        (6, |facts| _ = facts.markers.pop()),
        (7, |facts| facts.markers.truncate(5)),
        (8, |facts| facts.markers.clear()),
        (9, |facts| facts.people.clear()),
        (9, |facts| facts.hold_labels.clear()),
        (11, |facts| facts.open_sub_issues.clear()),
        (12, |facts| facts.created_at = NOW - 100),
    ];
    for (wanted, remedy) in remedies {
        assert_eq!(gate(&facts), Some(wanted));
        assert_eq!(rules().first_hold(&facts, NOW).unwrap().0.after_runner, wanted > 10);
        assert!(!rules().needs_giving_up(&facts, NOW), "it has its ⏸ or is under the cap");
        remedy(&mut facts);
    }
    assert_eq!(gate(&facts), None);
}

#[test]
fn a_lane_pins_a_runner() {
    let facts = Facts { lane: Some(" Slow ".into()), ..marked(&[]) };
    assert_eq!((gate(&facts), rules().pinned(&facts)), (None, Some("slow")));
}

#[test]
fn only_an_issue_without_family_settles() {
    let new = || Facts { created_at: NOW - 30, ..marked(&[]) };
    assert_eq!(rules().first_hold(&new(), NOW).unwrap().1, Some(70));
    assert_eq!(gate(&Facts { parent: Some(("x".into(), true)), ..new() }), None);
    assert_eq!(gate(&Facts { has_sub_issues: true, ..new() }), None);
}

#[test]
fn the_last_marker_decides() {
    for last in [Started, Finished, DidNothing, NeedsPerson] {
        assert_eq!(gate(&marked(&[(Started, 1), (last, 1)])), Some(6));
        assert_eq!(gate(&marked(&[(Started, 1), (last, 1), (Failed, 0)])), None);
    }
}

#[test]
fn the_cap_asks_for_one_pause_marker() {
    assert_eq!(gate(&marked(&failures(2))), None);
    assert!(rules().needs_giving_up(&marked(&failures(3)), NOW));
    assert!(!rules().needs_giving_up(&marked(&[failures(3), vec![(GaveUp, 0)]].concat()), NOW));
    assert!(!rules().needs_giving_up(&marked(&[failures(2), vec![(Started, 3)]].concat()), NOW));
}

#[test]
fn reopening_starts_over() {
    let markers = [failures(3), vec![(GaveUp, 0), (Finished, 0)]].concat();
    let reopened = |at| Facts { reopened_at: Some(Wall(at)), ..marked(&markers) };
    assert_eq!((gate(&reopened(8)), reopened(8).attempts()), (None, 0));
    assert_eq!(gate(&reopened(7)), Some(6));
}

#[test]
fn a_limit_gives_its_attempt_back() {
    let facts = marked(&[failures(2), vec![(Started, 3), (Limited, 3)]].concat());
    assert_eq!((gate(&facts), facts.attempts()), (None, 2));
}

#[test]
fn a_late_copy_changes_nothing() {
    let restarted = marked(&[(Started, 1), (Failed, 1), (Started, 1)]);
    assert_eq!((gate(&restarted), restarted.attempts(), restarted.unended_run()), (None, 1, None));
    let answered = marked(&[(Started, 1), (Failed, 1), (Started, 2), (Finished, 2), (Failed, 1)]);
    assert_eq!(gate(&answered), Some(6));
}

#[test]
fn a_claim_is_not_held_by_its_own_marker() {
    let facts = marked(&[(Started, 1)]);
    assert_eq!(facts.unended_run(), Some(run(1)));
    assert_eq!((gate(&facts.without(run(1))), gate(&facts.without(run(2)))), (None, Some(6)));
}
