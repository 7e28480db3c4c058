//! Commands in the notes.

use serde_json::json;

use super::{add_as, command, outcome};
use crate::harness::{Script, World, mentions};

#[test]
fn commands_steer_a_thread_for_free_and_pass_the_gates() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({"maxConcurrent": 1}));
    world.agents.plan([Script::start().answer("One."), Script::start().gate("never")]);
    let _daemon = world.start();
    let request = notes.mention("first");
    notes.reach(&request, "done");
    assert_eq!(command(&world, &request, "/pause"), "");
    let follow_up = notes.add(&request, "[[claude]] second");
    world.wait_at_gate(&follow_up, "paused");
    assert_eq!(command(&world, &follow_up, "/resume"), "");
    world.agents.run(1);

    let switch = notes.graph.add_page("DISPATCH: OFF").unwrap();
    assert_eq!(command(&world, &request, "/stop"), "");
    assert_eq!(outcome(notes, &follow_up), "cancelled");
    assert_eq!((command(&world, &follow_up, "  /retry\n"), world.charged()), (String::new(), 2));
    notes.delete(&switch);
    let again = world.agents.run(2).prompt;
    assert!(again.contains("[[claude]] second\n\n"), "{again}");
}

#[test]
fn other_text_after_a_slash_is_a_request_and_a_command_needs_a_task() {
    let world = World::new();
    world.configure(json!({}));
    let _daemon = world.start();
    assert_eq!(command(&world, &world.notes.page, "/stop"), "write /stop under the request that it is for");
    for text in ["/stop the presses", "/help", "and /stop", "/stopped"] {
        assert_eq!(command(&world, &world.notes.page, text), "");
    }
    assert_eq!(world.runs_after_a_sweep(), 4);
}

#[test]
fn a_command_waits_until_it_is_finished_whatever_the_poll_interval() {
    let world = World::new();
    world.configure(json!({"pollIntervalMs": 600_000, "watchers": [mentions(json!({"quietMs": 1500}))]}));
    let _daemon = world.start();
    let typed = world.notes.mention("/stop");
    world.wait_at_gate(&typed, "typing");
    assert_eq!(world.notes.properties(&typed), json!({}));
    world.notes.reach(&typed, "error");
}

#[test]
fn only_the_owner_gives_commands() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({}));
    world.agents.plan([Script::start().gate("go").answer("Done.")]);
    let mut daemon = world.start();
    let request = notes.mention("long job");
    // Two requests of the same millisecond run in the order of their ids.
    notes.reach(&request, "running");
    let queued = notes.add(&request, "[[claude]] and then");
    notes.reach(&queued, "queued");
    daemon.kill();
    let of_eve = add_as(notes, "eve", &request, "[[claude]] /stop");
    // Whoever made this edit, our label may have replaced their name.
    notes.retype(&queued, "[[claude]] /stop");

    let _daemon = world.start();
    assert_eq!(outcome(notes, &of_eve), "only the owner can give commands");
    assert!(outcome(notes, &queued).ends_with("write the command in a new one"));
    world.agents.open("go");
    notes.reach(&request, "done");
}
