//! `inspect` shows the same store with and without a daemon.

use rustix::process::Signal;

use crate::harness::{Script, World, wait_until};

#[test]
fn inspect_works_while_the_daemon_runs_and_after_it_ends() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("yes")]);
    let mut daemon = world.start();
    let request = world.notes.mention("look at me");
    wait_until("a running task", || world.inspect()["tasks"][0]["state"] == "running");
    world.agents.open("go");
    wait_until("a closed task", || world.inspect()["tasks"][0]["state"] == "closed");

    let live = world.inspect();
    assert_eq!(live["tasks"][0]["id"], request);
    for table in ["tasks", "cursors", "baselines", "budgets", "held", "outbox"] {
        assert!(live[table].is_array(), "no list {table} in {live}");
    }
    assert!(daemon.end_with(Signal::TERM).success());
    assert_eq!(world.inspect(), live);
    assert!(world.cli(&["inspect", "baselines"]).stdout().contains("mentions"));
}

#[test]
fn inspect_is_not_fooled_by_the_socket_of_a_killed_daemon() {
    let world = World::new();
    world.start().kill();
    assert_eq!(world.inspect()["baselines"].as_array().unwrap().len(), 1);
}

#[test]
fn an_unknown_table_is_refused_with_the_known_ones() {
    let world = World::new();
    let mut inspect = world.cli(&["inspect", "task-list"]);
    assert!(!inspect.wait().success());
    assert!(inspect.stderr().contains("baselines"));
}
