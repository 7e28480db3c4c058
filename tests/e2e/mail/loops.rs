//! Two real daemons whose agents always answer each other.

use serde_json::json;

use super::{Side, pair};
use crate::harness::{Process, Script, wait_for, wait_until};

/// Lets the agents talk until Bob's budget of 3 ends it, and resumes. `interfere` gets each side and daemon while
/// its second run is alive.
fn loop_ends_at_the_budget(interfere: impl Fn(&Side, &mut Process)) {
    let (alice, bob) = pair(json!({"wakeBudget": 3}));
    for side in [&alice, &bob] {
        side.agents.plan([Script::start().answer("answer 0"), Script::start().gate("go").answer("answer 1")]);
    }
    let (mut at_alice, mut at_bob) = (alice.start(), bob.start());
    let thread = alice.open("Where shall we go?");
    for (side, daemon) in [(&bob, &mut at_bob), (&alice, &mut at_alice)] {
        side.agents.run(1);
        interfere(side, daemon);
        side.agents.open("go");
    }

    bob.wait_to_say(&thread, "thread-paused");
    assert_eq!(bob.notice_kinds(1), ["paused"]);
    assert_eq!(alice.notice_kinds(1), ["peer-paused"]);
    assert_eq!(bob.said(&thread), ["answer 0", "answer 1", "answer 2", "thread-paused"]);
    assert_eq!(alice.said(&thread), ["answer 0", "answer 1", "answer 2"]);
    assert_eq!(bob.inspect()["held"].as_array().unwrap().len(), 1);
    assert!(bob.wait_at_gate(&thread, "paused").contains("after 3 runs"));
    assert_eq!(alice.json(&["mail", "inbox"])["threads"][0]["peerPaused"], true);
    assert!(alice.order(&["status"]).contains("by the peer"));

    // Neither the pause nor what is held depends on the process.
    for (side, daemon) in [(&bob, &mut at_bob), (&alice, &mut at_alice)] {
        interfere(side, daemon);
    }
    alice.say(&thread, "update", "One more thing.");
    wait_until("both to be held", || bob.inspect()["held"].as_array().unwrap().len() == 2);
    assert_eq!((alice.agents.count(), bob.agents.count()), (3, 3));

    assert!(bob.objection(&["retry", &thread]).contains("a pause or a budget"));
    assert!(bob.order(&["resume", &thread]).contains("released: 2"));
    let wake = bob.agents.run(3);
    assert!(wake.resumed && wake.session == bob.agents.run(0).session);
    assert!(wake.prompt.find("answer 2").unwrap() < wake.prompt.find("One more thing.").unwrap());

    // Alice's own budget is spent, so her side stops it this time.
    alice.wait_to_say(&thread, "thread-paused");
    bob.wait_to_say(&thread, "thread-resumed");
    assert_eq!(bob.notice_kinds(2), ["paused", "peer-paused"]);
    assert_eq!(alice.notice_kinds(2), ["peer-paused", "paused"]);
    assert_eq!((alice.agents.count(), bob.agents.count()), (3, 4));
    assert_eq!((alice.charged(), bob.charged(), bob.said(&thread).len()), (3, 4, 6));
}

fn kill_and_restart(handle: &str) -> impl Fn(&Side, &mut Process) {
    move |side, daemon| {
        if side.handle == handle {
            daemon.kill();
            *daemon = side.start();
        }
    }
}

#[test]
fn two_agents_are_stopped_at_the_budget() {
    loop_ends_at_the_budget(|_, _| {});
}

#[test]
fn and_so_they_are_when_the_opening_side_is_killed() {
    loop_ends_at_the_budget(kill_and_restart("alice"));
}

#[test]
fn and_when_the_answering_side_is() {
    loop_ends_at_the_budget(kill_and_restart("bob"));
}

#[test]
fn kills_at_random_moments_lose_and_repeat_nothing() {
    let (alice, bob) = pair(json!({"wakeBudget": 8}));
    let (mut daemons, mut random) = ([alice.start(), bob.start()], fastrand::Rng::with_seed(9));
    let (thread, mut kills) = (alice.open("Where shall we go?"), 0);
    wait_for("the pause", || {
        if random.u8(..8) == 0 {
            let which = random.usize(..2);
            daemons[which].kill();
            daemons[which] = [&alice, &bob][which].start();
            kills += 1;
        }
        (alice.said(&thread).len() == 8).then_some(())
    });
    wait_until("the last to be held", || bob.inspect()["held"].as_array().unwrap().len() == 1);
    let answers: Vec<String> = (0..8).map(|n| format!("answer {n}")).collect();
    assert_eq!((&alice.said(&thread)[..], &bob.said(&thread)[..8]), (&answers[..], &answers[..]));
    assert_eq!((alice.agents.count(), bob.agents.count(), alice.charged(), bob.charged()), (8, 8, 8, 8));
    assert!(kills > 0);
}

#[test]
fn a_peers_pause_counts_only_in_a_known_thread_in_order_and_not_from_the_future() {
    let (alice, bob) = pair(json!({}));
    let thread = alice.open("Hello");
    let _daemon = alice.start();
    let tell = |thread: &str, minutes: i64, notice: &str| {
        let at = (crate::harness::now_ms() + minutes * 60_000).unsigned_abs();
        let id = ulid::Ulid::from_parts(at, 0).to_string();
        bob.plant(thread, &id, json!({"intent": "inform", "notice": notice}));
        alice.wait_for_receipt(&id);
        alice.json(&["mail", "read", thread])["peerPaused"] == true
    };
    assert!(!tell("unknown", 0, "thread-paused"));
    assert!(!tell(&thread, 11, "thread-paused"));
    assert!(!tell(&thread, -2, "thread-resumed"));
    assert!(!tell(&thread, -3, "thread-paused"));
    assert!(tell(&thread, -1, "thread-paused"));
    assert!(tell(&thread, 0, "thread-paused"));
    let notices = alice.notices(1);
    assert_eq!((notices.len(), &notices[0]["peer"], &notices[0]["count"]), (1, &json!("bob"), &json!(1)));
    assert_eq!(alice.agents.count(), 0);
}

#[test]
fn a_pause_by_hand_is_told_to_the_peer_even_before_it_has_answered() {
    let (alice, _bob) = pair(json!({}));
    let thread = alice.open("Hello");
    alice.order(&["pause", &thread]);
    let _daemon = alice.start();
    alice.wait_to_say(&thread, "thread-paused");
    alice.order(&["resume", &thread[..12]]);
    alice.wait_to_say(&thread, "thread-resumed");
    assert_eq!(alice.said(&thread), ["thread-paused", "thread-resumed"]);
}
