//! A second daemon beside the first.

use std::collections::BTreeSet;
use std::fs;

use km_agent_dispatch::testing::stop_runs;
use serde_json::{Value, json};

use crate::harness::{Process, World, mentions, merged, now_ms, wait_until};
use crate::service::{PLIST, UNIT, calls, command, finish, install_tools};

const OTHER: &str = "km/other.json";

/// Writes a second config: the first, as the instance `other` on the page `[[second]]`, and then these keys.
fn configure_other(world: &World, keys: Value) {
    let first = fs::read_to_string(world.path("km/agent-dispatch.json")).unwrap().parse().unwrap();
    let own = json!({"instance": "other", "watchers": [mentions(json!({"target": "second"}))]});
    world.write("other.json", merged(merged(first, own), keys));
}

fn start_other(world: &World) -> Process {
    let mut daemon = world.spawn(&mut world.command(&["--config", OTHER]));
    daemon.wait_for_log("watching: ");
    let baseline = now_ms();
    wait_until("the clock to pass the baseline", || now_ms() > baseline);
    daemon
}

#[test]
fn each_daemon_has_its_own_files_watches_and_commands() {
    let world = World::new();
    world.notes.add_with(&world.notes.page, "second", json!({"alias": ["second"], "types": ["page"]}));
    world.configure(json!({"pollIntervalMs": 86_400_000}));
    configure_other(&world, json!({}));
    fs::create_dir(world.path("km/agent-dispatch-other")).unwrap();
    world.write("agent-dispatch-other/state.json", json!({"launchTimes": [now_ms()]}));
    let (first, second) = (world.start(), start_other(&world));
    wait_until("both to register", || {
        let registered = world.notes.received("watch-events");
        let consumers =
            BTreeSet::from_iter(registered.iter().filter_map(|command| command["consumer"].as_str()));
        consumers == ["agent-dispatch", "agent-dispatch-other"].into()
    });

    let ids = [world.notes.mention("one"), world.notes.add(&world.notes.page, "[[second]] two")];
    for (id, args, daemon) in [(&ids[0], &[][..], &first), (&ids[1], &["--config", OTHER], &second)] {
        world.notes.reach(id, "done");
        let runs = world.json(&[args, &["runs"]].concat());
        assert!(runs.as_array().unwrap().len() == 1 && runs.to_string().contains(id), "{runs}");
        assert_eq!(world.json(&[args, &["status"]].concat())["daemon"]["pid"], daemon.pid().as_raw_pid());
        assert!(!daemon.stderr().contains("can run twice"));
    }
    assert!(second.stderr().contains("agent-dispatch-other/state.json, which is left as it is"));
    for name in ["daemon.pid", "agent-dispatch.db", "runs", "heartbeats"] {
        assert!(world.path("km/agent-dispatch-other").join(name).exists(), "{name}");
    }
    stop_runs(&world.path("km/agent-dispatch-other/runs")).unwrap();
}

#[test]
fn a_long_name_and_a_state_file_beside_the_firsts_share_nothing() {
    let world = World::new();
    let name = "n".repeat(64);
    configure_other(&world, json!({"instance": name, "statePath": "other-state.json"}));
    let (_first, second) = (world.start(), start_other(&world));
    assert_eq!(world.json(&["--config", OTHER, "status"])["daemon"]["pid"], second.pid().as_raw_pid());
    assert!(world.path(&format!("km/agent-dispatch-{name}/agent-dispatch.db")).exists());
    // Its socket is in /tmp, and goes only with an orderly end.
    { second }.end_with(rustix::process::Signal::TERM);
}

#[test]
fn a_shared_page_and_a_shared_channel_are_warned_of() {
    let world = World::new();
    let watchers = json!([mentions(json!({"delivery": "channel"}))]);
    world.configure(json!({"watchers": watchers, "channelPort": crate::harness::vacant_port()}));
    configure_other(&world, json!({"watchers": watchers}));
    let (_first, mut second) = (world.start(), start_other(&world));
    second.wait_for_log("mentions watches the same as mentions in ");
    second.wait_for_log("give each config its own `channelPort`");
    assert_eq!(world.cli(&["doctor"]).stdout().matches("instances: ").count(), 2);
}

#[test]
fn an_edit_of_the_name_waits_for_a_restart_and_lets_no_twin_start() {
    let world = World::new();
    configure_other(&world, json!({}));
    let mut daemon = start_other(&world);
    configure_other(&world, json!({"instance": "renamed"}));
    daemon.wait_for_log("the edit of instance needs a restart");
    let refusal = world.objection(&["--config", OTHER]);
    assert!(refusal.contains("under its earlier `instance`"), "{refusal}");
    assert!(refusal.contains("km/other.json service uninstall`"), "{refusal}");
    assert_eq!(world.json(&["--config", OTHER, "status"])["daemon"]["pid"], daemon.pid().as_raw_pid());
}

#[test]
fn each_instance_has_its_own_service() {
    for (manager, plain, log) in [
        ("launchd", PLIST, "Logs/km-agent-dispatch-other.log"),
        ("systemd", UNIT, "-fu km-agent-dispatch-other"),
    ] {
        let world = World::new();
        install_tools(&world, "tools");
        let named =
            |name: &str| world.path(&plain.replace("agent-dispatch.", &format!("agent-dispatch-{name}.")));
        let run = |args: &[&str], config: &str, succeeds| {
            // The fake manager knows one job.
            fs::write(world.path("job"), "gone\n").unwrap();
            let args = [args, &["--for", manager, "--config", config]].concat();
            finish(&world, &mut command(&world, &args), succeeds).stdout()
        };
        configure_other(&world, json!({}));
        run(&["service", "install"], "km/agent-dispatch.json", true);
        calls(&world);
        assert!(run(&["service", "install"], OTHER, true).contains(log));
        assert!(fs::read_to_string(named("other")).unwrap().contains("km/other.json"));
        run(&["service", "restart"], OTHER, true);

        configure_other(&world, json!({"instance": "renamed"}));
        let report = run(&["doctor"], OTHER, false);
        assert!(report.contains("is named after an earlier `instance`"), "{report}");
        assert!(report.contains("km/other.json service install`"), "{report}");
        run(&["service", "install"], OTHER, true);
        assert!(named("renamed").exists() && !named("other").exists());

        world.write("other.json", "broken");
        run(&["service", "uninstall"], "km/mistyped.json", false);
        run(&["service", "uninstall"], OTHER, true);
        assert!(!named("renamed").exists() && world.path(plain).exists());
        let asked = calls(&world);
        let mut about_a_job = asked.lines().filter(|call| call.contains("agent-dispatch"));
        assert!(about_a_job.all(|call| call.contains("agent-dispatch-")), "{asked}");
    }
}
