//! SIGKILL at each step of a spawn and a delivery. The binary has no crash hooks: the tab holds a command, or
//! the agent waits at a gate.

use std::fs::{self, File};
use std::path::Path;

use km_agent_dispatch::testing::HeldCommand;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{Process, Script, World, is_alive, wait_for, wait_until};

#[derive(Clone, Copy)]
enum Step {
    Claim,
    ReadBack,
    Reply,
    Done,
}

/// What becomes of the command that the daemon was killed waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Lost,
    Applied,
    /// A frozen tab applies it after the next daemon has finished the task.
    Late,
}

/// Starts a daemon, and takes a new request as far as the step.
fn reach(world: &World, step: Step) -> (Process, String, HeldCommand) {
    let daemon = world.start();
    let mut has_claimed = false;
    let held = world.notes.graph.hold(move |command| {
        let status = &command["properties"]["agent:status"];
        has_claimed |= status == "running";
        match step {
            Step::Claim => status == "running",
            // The read of a request's tree. A sweep's is held too, so the claim cannot get past.
            Step::ReadBack => has_claimed && command["sql"].as_str().is_some_and(|sql| sql.contains("down(")),
            Step::Reply => command["final"] == true,
            Step::Done => status == "done",
        }
    });
    let request = world.notes.mention("just once");
    (daemon, request, wait_for("the step's command", || held.try_recv().ok()))
}

#[track_caller]
fn assert_answered(world: &World, request: &str, reply: &str, starts: usize) {
    assert_eq!(world.notes.reach(request, "done")["agent:attempts"], starts);
    world.wait_for_state(request, "closed");
    assert_eq!(world.charged(), starts as u64);
    assert_eq!(world.runs_after_a_sweep(), starts);
    assert_eq!(world.notes.replies(request), [reply]);
}

fn kill_at(step: Step, fate: Fate) {
    let world = World::new();
    let (mut daemon, request, mut command) = reach(&world, step);
    if fate == Fate::Applied {
        command.apply();
    }
    daemon.kill();
    assert_eq!(world.agents.count(), usize::from(matches!(step, Step::Reply | Step::Done)));

    let _daemon = world.start();
    if fate == Fate::Late {
        world.wait_for_state(&request, "closed");
        command.release().unwrap();
    }
    assert_answered(&world, &request, "answer 0", 1);
}

macro_rules! kills {
    ($($name:ident: $step:ident, $fate:ident;)*) => {$(
        #[test]
        fn $name() {
            kill_at(Step::$step, Fate::$fate);
        }
    )*};
}

kills! {
    before_the_claim: Claim, Lost;
    after_the_claim: Claim, Applied;
    with_a_claim_that_lands_late: Claim, Late;
    during_the_read_back: ReadBack, Lost;
    before_the_reply: Reply, Lost;
    after_the_reply: Reply, Applied;
    with_a_reply_that_lands_late: Reply, Late;
    before_done: Done, Lost;
    after_done: Done, Applied;
    with_a_done_that_lands_late: Done, Late;
}

#[test]
fn between_the_commit_and_the_start() {
    let world = World::new();
    let (mut daemon, request, claim) = reach(&world, Step::Claim);
    // Looks like a probe, so each daemon's supervisor waits for it, and then they race.
    let folder = world.run_folder(&request);
    let lock = File::open(folder.join("lock")).unwrap();
    lock.lock_shared().unwrap();
    claim.release().unwrap();
    // It counts as running once its folder is being followed, whether or not a supervisor has it.
    wait_until("the commit", || {
        matches!(world.inspect()["tasks"][0]["state"].as_str(), Some("starting" | "running"))
    });
    daemon.kill();

    let _daemon = world.start();
    assert!(folder.join("ready").exists() && world.agents.count() == 0);
    lock.unlock().unwrap();
    assert_answered(&world, &request, "answer 0", 1);
}

/// A daemon whose first run has printed `text`.
fn running(world: &World, script: Script, text: &str) -> (Process, String, std::path::PathBuf) {
    world.agents.plan([script]);
    let daemon = world.start();
    let request = world.notes.mention("just once");
    world.agents.run(0);
    let folder = world.run_folder(&request);
    wait_until("the output", || fs::read_to_string(folder.join("stdout.jsonl")).unwrap().contains(text));
    (daemon, request, folder)
}

pub fn supervisor_of(folder: &Path) -> Pid {
    let group: Value = serde_json::from_slice(&fs::read(folder.join("group.json")).unwrap()).unwrap();
    Pid::from_raw(group["supervisor"].as_i64().unwrap() as i32).unwrap()
}

fn kill_supervisor(folder: &Path) {
    let pid = supervisor_of(folder);
    kill_process(pid, Signal::KILL).unwrap();
    wait_until("the supervisor's end", || !is_alive(pid.as_raw_pid() as u32));
}

#[test]
fn twice_while_the_run_is_alive() {
    let world = World::new();
    let (mut daemon, request, _) = running(&world, Script::start().gate("go").answer("kept"), "init");
    daemon.kill();
    world.start().kill();
    let _daemon = world.start();
    world.agents.open("go");
    assert_answered(&world, &request, "kept", 1);
}

#[test]
fn and_the_run_ends_with_no_daemon() {
    let world = World::new();
    let (mut daemon, request, folder) = running(&world, Script::start().gate("go").answer("kept"), "init");
    daemon.kill();
    world.agents.open("go");
    wait_until("the run's end", || folder.join("exit.json").exists());
    let _daemon = world.start();
    assert_answered(&world, &request, "kept", 1);
}

fn lose_the_supervisor(script: fn() -> Script, text: &str, reply: &str, starts: usize) {
    for daemon_too in [false, true] {
        let world = World::new();
        let (mut daemon, request, folder) = running(&world, script().gate("never"), text);
        if daemon_too {
            daemon.kill();
        }
        kill_supervisor(&folder);
        let _next = daemon_too.then(|| world.start());
        assert_answered(&world, &request, reply, starts);
        assert!(!is_alive(world.agents.run(0).pid), "the lost run's agent was left running");
    }
}

#[test]
fn of_a_supervisor_with_an_answer_delivers_it() {
    lose_the_supervisor(|| Script::start().answer("paid for"), "success", "paid for", 1);
}

#[test]
fn of_a_supervisor_with_no_answer_is_retried() {
    lose_the_supervisor(|| Script::start().stream("half"), "half", "answer 1", 2);
}
