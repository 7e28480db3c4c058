//! Folders that are late, half synced or away, and peers that come and go.

use std::fs;

use serde_json::json;

use super::pair;
use crate::harness::Script;
use crate::vanishing::lose_the_finished_run;

#[test]
fn a_half_synced_file_is_reported_and_then_delivered() {
    let (alice, bob) = pair(json!({}));
    let _daemon = bob.start();
    let folder = alice.path("mail/to/bob/threads/t/msg");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("half.json"), r#"{"messageId": "ha"#).unwrap();
    bob.status_when("the report", |status| status["sweeps"][0]["problems"].to_string().contains("half.json"));
    alice.plant("t", "half", json!({"intent": "ask"}));
    bob.wait_to_say("t", "answer 0");
    bob.status_when("no problem", |status| status["sweeps"][0]["problems"] == json!({}));
}

#[test]
fn an_answer_waits_for_a_folder_that_is_gone_and_survives_the_store() {
    let (alice, bob) = pair(json!({"pollIntervalMs": 100}));
    bob.agents
        .plan([Script::start().answer("old"), Script::start().gate("go").answer(&"long ".repeat(80_000))]);
    let mut daemon = bob.start();
    let thread = alice.open("one");
    bob.wait_to_say(&thread, "old");
    alice.say(&thread, "ask", "two");
    bob.agents.run(1);
    fs::rename(bob.path("mail"), bob.path("unmounted")).unwrap();
    bob.agents.open("go");
    assert!(bob.wait_at_gate(&thread, "backoff").contains("cannot write in"));
    assert!(!bob.path("mail").exists());

    daemon.kill();
    fs::write(bob.path("km/agent-dispatch.db/db"), "damage").unwrap();
    fs::rename(bob.path("unmounted"), bob.path("mail")).unwrap();
    let _daemon = bob.start();
    bob.wait_until_idle();
    let said = bob.said(&thread);
    assert!(said.len() == 2 && said[1].ends_with("This answer is cut short.") && bob.agents.count() == 2);
    assert_eq!(alice.json(&["mail", "read", &thread])["count"], 4);
}

#[test]
fn a_peers_folder_is_noticed_when_it_first_appears() {
    let (alice, bob) = pair(json!({}));
    fs::remove_dir(alice.path("mail")).unwrap();
    let _daemon = bob.start();
    bob.wait_to_say(&alice.open("hello"), "answer 0");
}

#[test]
fn a_new_peer_does_not_recreate_a_folder_that_is_away_and_informs_wait_for_it() {
    let (alice, bob) = pair(json!({}));
    let thread = bob.open("hello");
    fs::rename(bob.path("mail"), bob.path("unmounted")).unwrap();
    let peers =
        json!([{"handle": "carol", "dir": "~/carol"}, {"handle": "alice", "dir": alice.path("mail")}]);
    bob.watch(json!({}), json!({"peers": peers}));
    bob.order(&["pause", &thread]);
    assert!(bob.objection(&["--once"]).contains("mount or create it"));
    assert!(!bob.path("mail").exists());
    assert_eq!(bob.inspect()["outbox"][0]["attempts"], 0);
}

#[test]
fn an_inform_that_fails_is_left_to_the_outbox_alone() {
    let (_alice, bob) = pair(json!({}));
    let thread = bob.open("hello");
    let folder = bob.path(&format!("mail/to/alice/threads/{thread}/msg"));
    fs::remove_dir_all(&folder).unwrap();
    fs::write(&folder, "in the way").unwrap();
    bob.order(&["pause", &thread]);
    bob.cli(&["--once"]);
    assert_eq!(bob.inspect()["outbox"][0]["attempts"], 1);
    fs::remove_file(&folder).unwrap();
    assert_eq!(bob.json(&["mail", "read", &thread])["count"], 1);
}

#[test]
fn an_answer_is_sent_although_its_mailbox_has_been_disabled() {
    let (alice, bob) = pair(json!({}));
    bob.agents.plan([Script::start().gate("go").answer("paid for")]);
    let thread = alice.open("one");
    let mut daemon = bob.start();
    bob.agents.run(0);
    daemon.kill();
    bob.watch(json!({}), json!({"disabled": true}));
    bob.agents.open("go");
    bob.order(&["--once"]);
    assert_eq!(bob.said(&thread), ["paid for"]);
}

#[test]
fn a_wake_that_may_have_answered_says_so_and_waits_for_a_retry() {
    let (alice, bob) = pair(json!({}));
    bob.agents.plan([Script::start().gate("go").answer("lost"), Script::start().answer("again")]);
    let thread = alice.open("one");
    let mut daemon = bob.start();
    bob.agents.run(0);
    let message = bob.inspect()["tasks"][0]["id"].as_str().unwrap().to_owned();
    lose_the_finished_run(&bob, &mut daemon, &message);

    let _daemon = bob.start();
    assert_eq!(bob.notice_kinds(1), ["may-have-answered"]);
    assert!(bob.wait_at_gate(&message, "failed").contains("it may have answered"));
    bob.order(&["retry", &message]);
    bob.wait_to_say(&thread, "again");
}

#[test]
fn an_answer_for_a_peer_who_was_removed_is_parked_until_it_is_back() {
    let (alice, bob) = pair(json!({}));
    bob.agents.plan([Script::start().gate("go").answer("paid for")]);
    let thread = alice.open("one");
    alice.say(&thread, "ask", "two");
    let mut daemon = bob.start();
    bob.agents.run(0);
    bob.watch(json!({}), json!({"peers": [{"handle": "carol", "dir": "~/carol"}]}));
    daemon.wait_for_log("applied the edited config");
    bob.agents.open("go");
    assert_eq!(bob.notice_kinds(1), ["parked"]);
    bob.wait_at_gate(&thread, "parked");
    bob.watch(json!({}), json!({}));
    bob.wait_until_idle();
    assert_eq!((bob.said(&thread), bob.agents.count()), (vec!["paid for".to_owned()], 1));
}

#[test]
fn a_renamed_mailbox_keeps_its_pause_its_messages_and_its_sessions() {
    let (alice, bob) = pair(json!({}));
    let mut daemon = bob.start();
    let thread = alice.open("one");
    bob.wait_to_say(&thread, "answer 0");
    bob.order(&["pause", "--watcher", "mail"]);
    alice.say(&thread, "ask", "two");
    bob.wait_at_gate(&thread, "paused");
    bob.watch(json!({}), json!({"name": "post"}));
    daemon.wait_for_log("is now named post");
    assert_eq!(bob.wait_at_gate(&thread, "paused"), "the watcher post is paused");
    bob.order(&["resume", "--watcher", "post"]);
    bob.wait_to_say(&thread, "answer 1");
    assert!(bob.agents.run(1).resumed);
}
