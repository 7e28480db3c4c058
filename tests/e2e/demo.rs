//! `demo` shows the main job, and leaves nothing behind.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Script, World, is_alive};

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, after)) => after,
        None => panic!("{part:?} is missing or out of order in:\n{text}"),
    });
}

#[track_caller]
fn assert_no_trace(world: &World) {
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0, "the scratch folder is still there");
    assert!(world.notes.graph.received().is_empty(), "the demo reached the user's own notes");
}

#[test]
fn the_scripted_agent_answers_a_request_its_follow_up_and_a_schedule() {
    let world = World::new();
    let mut demo = world.spawn(world.command(&["demo"]).env("AGENT_RUNTIME_TOKEN", "the user's own"));
    assert!(demo.wait().success());
    assert_in_order(
        &demo.stdout(),
        &[
            "scripted",
            "[[claude]] what is still open here?  [done]",
            "↳ 3 of these 4 notes are open",
            "[[claude]] which of those is due first?  [done]",
            "↳ Of the 3 that I listed, this is due first: book the venue",
            "⏰ briefing (",
            "↳ Your open to-dos, the most urgent first",
            "↳ book the venue",
            "↳ record the screencast",
            "holds 3 tasks",
        ],
    );
    assert!(!demo.stdout().contains('\x1b'));
    assert_eq!((demo.stderr().as_str(), world.agents.count()), ("", 0));
    assert_no_trace(&world);
}

#[test]
fn the_user_can_type_requests() {
    let world = World::new();
    let mut demo = world.spawn(world.command(&["demo", "--interactive"]).stdin(Stdio::piped()));
    demo.take_stdin().write_all(b"\nthe \x1b[2J screencast?\n> which is first?\n").unwrap();
    assert!(demo.wait().success());
    assert_in_order(&demo.stdout(), &["“screencast” and found 1", "due first: record the screencast"]);
    assert!(!demo.stdout().contains('\x1b'));
    assert_no_trace(&world);
}

#[test]
fn an_executor_is_found_on_the_path() {
    let world = World::new();
    let mut demo = world.cli(&["demo", "--executor", "codex"]);
    assert!(demo.wait().success());
    assert_in_order(&demo.stdout(), &["Your own `codex`", "↳ answer 0", "↳ answer 1"]);
    let follow_up = world.agents.run(1);
    assert!(follow_up.resumed && follow_up.executor == "codex");
}

#[test]
fn a_failed_run_fails_the_demo() {
    let world = World::new();
    world.agents.plan([Script::start().crash("the model fell over")]);
    let mut demo = world.cli(&["demo", "--executor", "claude"]);
    assert!(!demo.wait().success());
    assert!(demo.stderr().contains("the model fell over"));
    assert_no_trace(&world);
}

#[test]
fn a_missing_executor_is_named() {
    let world = World::new();
    let mut demo =
        world.spawn(world.command(&["demo", "--executor", "claude"]).env("PATH", world.path("tmp")));
    assert!(!demo.wait().success());
    assert_in_order(&demo.stderr(), &["cannot run", "claude"]);
}

#[test]
fn ctrl_c_leaves_no_run_behind() {
    let world = World::new();
    world.agents.plan([Script::start().gate("never")]);
    let mut demo = world.spawn(&mut world.command(&["demo", "--executor", "claude"]));
    let pid = world.agents.run(0).pid;
    assert!(demo.end_with(Signal::INT).success());
    assert!(!is_alive(pid));
    assert_no_trace(&world);
}
