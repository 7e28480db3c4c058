//! Finding runs with `runs` and `usage`, and what they say of a run that nobody saw end.

use std::fs;

use km_agent_dispatch::testing::{SampleTask, add_finished_tasks};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Script, World, now_ms, wait_until};

const DAY: i64 = 86_400_000;

fn requests(world: &World, filters: &[&str]) -> Vec<String> {
    let runs = world.json(&[&["runs"], filters].concat());
    runs.as_array().unwrap().iter().map(|run| run["request"].as_str().unwrap().into()).collect()
}

fn edit_json(path: std::path::PathBuf, edit: impl FnOnce(&mut Value)) {
    let mut value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut value);
    fs::write(path, value.to_string()).unwrap();
}

#[test]
fn a_search_reads_requests_answers_and_errors_with_or_without_a_daemon() {
    let world = World::new();
    let long = format!("{}Acoustics", "long ".repeat(20));
    world
        .agents
        .plan([Script::start().answer("Take the Old Mill"), Script::start().stream("…").crash("it jammed")]);
    let mut daemon = world.start();
    let first = world.notes.mention("venue");
    world.notes.reach(&first, "done");
    world.notes.reach(&world.notes.mention("scan"), "error");
    world.notes.reach(&world.notes.mention(&long), "done");

    let check = || {
        assert_eq!(requests(&world, &["--search", "MILL venue"]), ["venue"]);
        assert_eq!(requests(&world, &["--search", "jammed"]), ["scan"]);
        assert_eq!(requests(&world, &["--search", "acoustics"]).len(), 1);
        assert_eq!(
            requests(&world, &["--search", "claude", "-n", "1", "--outcome", "failed,lost"]),
            ["scan"]
        );
        assert_eq!(world.json(&["usage", "--by", "day", "--search", "mill"])[0]["runs"], 1);
        for absent in ["outliner", "\"mill old\"", "-x"] {
            assert_eq!(world.order(&["runs", "--search", absent]), "no run matches\n");
        }
    };
    check();
    daemon.kill();
    check();

    // As the first release left it, and then tidied away.
    let folder = world.run_folder(&first);
    edit_json(folder.join("spec.json"), |spec| {
        drop(spec["origin"].as_object_mut().unwrap().remove("request"))
    });
    assert_eq!(requests(&world, &["--search", "outliner mill"]), ["venue"]);
    fs::remove_dir_all(folder).unwrap();
    assert_eq!(requests(&world, &["--search", "venue"]), ["venue"]);
    assert!(world.objection(&["runs", "--search", &"x".repeat(501)]).contains("limit of 500"));
}

#[test]
fn until_includes_the_day_that_it_names() {
    let world = World::new();
    let noon = |days_ago: i64| (now_ms() / DAY - days_ago) * DAY + DAY / 2;
    let date =
        |days_ago| jiff::Timestamp::from_millisecond(noon(days_ago)).unwrap().to_string()[..10].to_owned();
    let sample = |days_ago: i64| SampleTask {
        age_ms: now_ms() - noon(days_ago),
        title: Some(days_ago.to_string()),
        failure: None,
    };
    world.start().kill();
    add_finished_tasks(
        &world.path("km/agent-dispatch.db"),
        "backlinks",
        "mentions",
        &[1, 3, 4, 9].map(sample),
    )
    .unwrap();
    assert_eq!(requests(&world, &["--until", &date(3)]), ["3", "4", "9"]);
    assert_eq!(requests(&world, &["--since", &date(4), "--until", &date(4)]), ["4"]);
    assert_eq!(requests(&world, &["--until", "1w"]), ["9"]);
}

#[test]
fn a_run_that_ends_without_a_daemon_is_shown_as_ended_and_booked_at_its_own_time() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("done")]);
    let mut daemon = world.start();
    let id = world.notes.mention("go on");
    world.agents.run(0);
    daemon.kill();
    assert_eq!(world.json(&["runs"])[0]["outcome"], "running");
    world.agents.open("go");

    let status = world.status_when("its end", |status| status["running"][0]["state"] == "ended");
    let run = world.json(&["runs", "--outcome", "undelivered"])[0].take();
    assert_eq!([&run["outcome"], &run["undelivered"]], ["done", "pending"]);
    assert_eq!(status["running"][0]["elapsedMs"], run["durationMs"]);
    assert!(world.wait_at_gate(&id, "no-daemon").contains("has ended"));
    assert!(world.objection(&["cancel", &id]).contains("has finished already"));

    let _daemon = world.start();
    world.notes.reach(&id, "done");
    let booked = world.json(&["runs", "--outcome", "done"])[0].take();
    assert_eq!([&booked["endedAt"], &booked["undelivered"]], [&run["endedAt"], &Value::Null]);
}

#[test]
fn a_run_that_is_lost_without_a_daemon_ends_when_it_last_wrote() {
    let world = World::new();
    world.agents.plan([Script::start().stream("half").gate("never")]);
    let mut daemon = world.start();
    let id = world.notes.mention("go on");
    let folder = (world.agents.run(0), world.run_folder(&id)).1;
    wait_until("its output", || fs::read_to_string(folder.join("stdout.jsonl")).unwrap().contains("half"));
    daemon.kill();
    let group: Value = serde_json::from_slice(&fs::read(folder.join("group.json")).unwrap()).unwrap();
    let pid = |key: &str| rustix::process::Pid::from_raw(group[key].as_i64().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid("supervisor"), Signal::KILL).unwrap();
    rustix::process::kill_process_group(pid("id"), Signal::KILL).unwrap();

    let written_at =
        jiff::Timestamp::try_from(fs::metadata(folder.join("stdout.jsonl")).unwrap().modified().unwrap());
    let _daemon = world.start();
    world.notes.reach(&id, "done");
    assert_eq!(
        world.json(&["runs", "--outcome", "lost"])[0]["endedAt"],
        json!(format!("{:.3}", written_at.unwrap()))
    );
}
