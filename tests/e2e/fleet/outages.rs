//! When etcd is away, loses its leader, or is not what it was.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::{Script, vacant_port};

#[test]
fn without_etcd_nothing_starts_and_everything_says_why() {
    let (world, endpoint) = (World::new(), format!("http://127.0.0.1:{}", vacant_port()));
    world.configure(json!({ "fleet": { "endpoints": [endpoint], "name": "laptop" } }));
    let _daemon = world.start();
    let request = world.notes.mention("are you there?");
    let reason = world.wait_at_gate(&request, "no-fleet");
    assert!(reason.starts_with(&format!("etcd at {endpoint} cannot be reached")), "{reason}");
    let fleet =
        json!({"name": "laptop", "connected": false, "reason": reason, "restoredAt": null, "machines": []});
    assert_eq!(world.json(&["status"])["fleet"], fleet);
    assert_eq!(fleet_checks(&world)[0]["status"], "fail");
    assert_eq!((world.agents.count(), world.notes.properties(&request)), (0, json!({})));
}

#[test]
#[ignore = "needs etcd"]
fn three_members_survive_the_loss_of_their_leader() {
    let mut etcd = Etcd::start(3);
    let leader = etcd.leader();
    // One machine talks to the leader, and the other to a follower.
    let [laptop, desktop] = [("laptop", 0), ("desktop", 1)].map(|(name, offset)| {
        let endpoints = [0, 1, 2].map(|n| etcd.url((leader + offset + n) % 3));
        join(World::new(), etcd.fleet(name, json!({ "endpoints": endpoints, "leaseMs": 15_000 })), json!({}))
    });
    let both = [&laptop, &desktop];
    let mut requests = Vec::from_iter((0..12).map(|n| add(&both, &format!("[[claude]] before {n}"))));
    wait_until("the first runs", || runs(&both) >= 2);
    etcd.kill(leader);
    requests.extend((0..8).map(|n| add(&both, &format!("[[claude]] after {n}"))));

    requests.iter().for_each(|request| answered_once(&both, request));
    assert_eq!(runs(&both), requests.len());
    for machine in both {
        let status = machine.json(&["status"]);
        assert_eq!(status["budgets"]["runsPerHour"]["used"], requests.len());
        assert_eq!(status["fleet"]["restoredAt"], Value::Null);
    }
    let statuses = Vec::from_iter(fleet_checks(&laptop).into_iter().map(|mut check| check["status"].take()));
    assert_eq!(statuses, ["warn", "ok", "ok", "ok"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_restored_etcd_is_named_and_what_it_has_lost_is_not_run_again() {
    let mut etcd = Etcd::start(1);
    let [mut laptop, desktop] = laptop_and_desktop(&etcd, json!({}));
    let (data, snapshot) = (etcd.data_dir(0), laptop.path("snapshot"));
    etcd.kill(0);
    assert!(Command::new("cp").arg("-a").arg(&data).arg(&snapshot).status().unwrap().success());
    etcd.resume();

    laptop.agents.plan([Script::start().gate("never")]);
    let request = add(&[&laptop], "[[claude]] a long job");
    laptop.agents.run(0);
    desktop.notes.receive(&request, &desktop.notes.page, "[[claude]] a long job");
    desktop.wait_at_gate(&request, "elsewhere");
    laptop.daemon.kill();
    etcd.kill(0);
    fs::remove_dir_all(&data).and_then(|()| fs::rename(&snapshot, &data)).unwrap();
    etcd.resume();

    assert!(desktop.wait_at_gate(&request, "fleet-restored").contains("restored or emptied"));
    let notices = desktop.path("km/agent-dispatch-notices.log");
    wait_until("the notice", || fs::read_to_string(&notices).is_ok_and(|log| log.contains("fleet-restored")));
    assert_eq!(desktop.runs_after_a_sweep(), 0);
    desktop.order(&["retry", &request]);
    desktop.notes.reach(&request, "done");
}

#[test]
#[ignore = "needs etcd"]
fn keys_that_are_deleted_under_a_running_daemon_count_as_a_loss() {
    let etcd = Etcd::start(1);
    let laptop = join(World::new(), etcd.fleet("laptop", json!({})), json!({}));
    etcd.ctl(0, &["del", "--prefix", "/km-agent-dispatch/"]);
    laptop.status_when("it has noticed", |status| status["fleet"]["restoredAt"].is_string());
    assert_eq!(laptop.runs_after_a_sweep(), 0);
}

#[test]
#[ignore = "needs etcd"]
fn a_compaction_is_named_and_loses_nothing() {
    let mut etcd = Etcd::start(1);
    let [mut laptop, desktop] = laptop_and_desktop(&etcd, json!({}));
    laptop.daemon.signal(Signal::STOP);
    desktop.status_when("it is away", |status| status["fleet"]["machines"][1]["online"] == false);
    let request = add(&[&laptop, &desktop], "[[claude]] meanwhile");
    desktop.notes.reach(&request, "done");
    // A restart drops the changes that were on their way to the sleeper.
    etcd.kill(0);
    etcd.resume();
    let written: Value = serde_json::from_str(&etcd.ctl(0, &["put", "other", "", "-w", "json"])).unwrap();
    etcd.ctl(0, &["compact", &written["header"]["revision"].to_string()]);
    laptop.daemon.signal(Signal::CONT);
    laptop.daemon.wait_for_log("etcd has compacted");
    answered_once(&[&laptop, &desktop], &request);
    assert_eq!(laptop.runs_after_a_sweep(), 0);
}

#[test]
#[ignore = "needs etcd"]
fn a_second_machine_with_one_name_is_told_so_and_starts_nothing() {
    let etcd = Etcd::start(1);
    let mut first = join(World::new(), etcd.fleet("laptop", json!({})), json!({}));
    let second = World::new();
    second.configure(json!({ "fleet": etcd.fleet("laptop", json!({})) }));
    let _daemon = second.start();
    let request = second.notes.mention("whose is this?");
    wait_until("the reason", || {
        second.wait_at_gate(&request, "no-fleet").contains("another machine named laptop")
    });
    assert_eq!(fleet_checks(&second)[1]["fix"], "give each its own `fleet.name`");
    assert_eq!(fleet_checks(&first)[1]["status"], "ok");

    first.daemon.kill();
    second.notes.reach(&request, "done");
}
