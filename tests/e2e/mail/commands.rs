//! `mail send`, `mail inbox` and `mail read`, with no daemon.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::pair;

#[test]
fn a_message_goes_from_standard_input_to_the_peers_screen_as_text() {
    let (alice, bob) = pair(json!({}));
    assert_eq!(bob.order(&["mail", "inbox"]), "no mail yet\n");
    let mut send =
        alice.spawn(alice.command(&["mail", "send", "bob", "--new", "日本"]).stdin(Stdio::piped()));
    send.take_stdin().write_all("\u{feff}first\r\n\u{1b}[2Jsecond\r\n".as_bytes()).unwrap();
    assert!(send.wait().success());
    let thread = send.stdout().trim_end().strip_prefix("alice/bob/").unwrap().to_owned();
    assert!(alice.order(&["mail", "read", &thread]).contains("no receipt yet"));

    let inbox = bob.order(&["mail", "inbox"]);
    assert!([&*thread, "alice", "1 unanswered", "日本"].iter().all(|part| inbox.contains(part)), "{inbox}");
    let page = bob.order(&["mail", "read", &thread[..12]]);
    assert!(page.ends_with("\n  first\n  \\u001b[2Jsecond\n") && page.contains("request"), "{page}");
    assert_eq!(alice.json(&["mail", "read", &thread])["messages"][0]["delivered"], true);
    assert_eq!(bob.agents.count(), 0);
}

#[test]
fn a_bad_command_names_its_cause_and_sends_nothing() {
    let (alice, _bob) = pair(json!({}));
    let refusal = |args: &[&str]| alice.objection(&[&["mail"], args].concat());
    assert!(refusal(&["send", "rob", "--new", "s", "text"]).contains("there are: bob"));
    assert!(refusal(&["send", "bob", "--new", "two\nlines", "text"]).contains("one line"));
    assert!(refusal(&["send", "bob", "--new", &"s".repeat(201), "text"]).contains("200 characters"));
    assert!(refusal(&["send", "bob", "--new", "s"]).contains("message is empty"));
    assert!(refusal(&["send", "bob", "--new", "s", &"\u{1}".repeat(50_000)]).contains("256 KiB"));
    assert!(refusal(&["send", "bob", "--thread", "../x", "text"]).contains("`mail inbox`"));
    assert!(refusal(&["read", "nothing"]).contains("no thread"));
    assert!(alice.objection(&["rebaseline", "mail"]).contains("no baseline"));
    fs::write(alice.path("mail/to"), "in the way").unwrap();
    assert!(refusal(&["send", "bob", "--new", "s", "text"]).contains("nothing was sent"));
    assert_eq!(alice.json(&["mail", "inbox"])["threads"], json!([]));
}

#[test]
fn init_needs_no_app_and_doctor_checks_the_folders() {
    let (alice, bob) = pair(json!({}));
    alice.order(&["init", "--no-service"]);
    let report = || alice.cli(&["doctor"]).stdout();
    assert!(report().contains("has no to/alice yet") && report().contains("no watcher reads the notes"));
    fs::remove_dir(bob.path("mail")).unwrap();
    assert!(report().contains("cannot read bob's folder"));
    assert!(alice.objection(&["--once"]).contains("from bob"));
}
