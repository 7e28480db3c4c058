//! Pairing, with the token piped in.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Process, World};

fn connect(world: &World, args: &[&str], typed: &str) -> Process {
    let mut process = world.spawn(world.command(&["connect"]).args(args).stdin(Stdio::piped()));
    // It may end without reading.
    writeln!(process.take_stdin(), "{typed}").ok();
    process.wait();
    process
}

fn tokens(world: &World) -> Value {
    serde_json::from_slice(&fs::read(world.path("km/agent-token.json")).unwrap()).unwrap()
}

#[test]
fn a_token_is_saved_privately_under_the_configs_profile_beside_what_was_there() {
    let world = World::new();
    let token = world.notes.graph.token();
    world.configure(json!({ "profile": "work" }));
    let file = world.write(
        "agent-token.json",
        json!({ "theirs": 1, "profiles": { "other": { "token": "t" }, "work": { "token": "revoked", "note": 2 } } }),
    );
    let mut process = connect(&world, &[], &format!(" {token}\r"));
    assert!(process.wait().success(), "{}", process.stderr());
    let saved = tokens(&world);
    let work = json!({ "token": token, "note": 2, "savedAt": saved["profiles"]["work"]["savedAt"].as_i64().unwrap() });
    assert_eq!(saved, json!({ "theirs": 1, "profiles": { "other": { "token": "t" }, "work": work } }));
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!(process.stdout() + &process.stderr()).contains(token));
}

#[test]
fn a_working_token_is_replaced_only_by_force_and_a_read_only_one_is_warned_of() {
    let world = World::new();
    fs::remove_file(world.path("km/agent-dispatch.json")).unwrap();
    let read_only = world.notes.graph.read_only_token();
    let kept = connect(&world, &[], read_only);
    assert_eq!(
        (kept.stdout().as_str(), kept.stderr().as_str()),
        ("Profile agent-dispatch is already paired.\n", "")
    );

    let mut forced = connect(&world, &["--force"], read_only);
    assert!(forced.wait().success() && forced.stderr().contains("read-only"));
    assert_eq!(tokens(&world)["profiles"]["agent-dispatch"]["token"], read_only);
}

#[test]
fn a_bad_token_saves_nothing() {
    let world = World::new();
    let before = tokens(&world);
    for (typed, wanted) in
        [("", "no token was given"), ("two words", "not a token"), ("0123", "no open tab knows")]
    {
        let mut process = connect(&world, &["--force"], typed);
        assert!(!process.wait().success() && process.stderr().contains(wanted), "{}", process.stderr());
        assert_eq!(tokens(&world), before);
    }
}

#[test]
fn a_damaged_token_file_is_left_alone() {
    let world = World::new();
    for content in ["{\"profiles\": ", "{\"profiles\": []}"] {
        let file = world.write("agent-token.json", content);
        let mut process = connect(&world, &["--profile", "p"], world.notes.graph.token());
        assert!(!process.wait().success() && process.stderr().contains("move it away"));
        assert_eq!(fs::read_to_string(file).unwrap(), content);
    }
}
