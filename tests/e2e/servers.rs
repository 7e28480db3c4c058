//! The owner's own MCP servers, with fake CLIs. `tests/real_cli/servers.rs` has the real ones.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Script, World, mentions, now_ms, wait_until};
use crate::service::{command, finish, install_tools};

fn runner(executor: &str) -> Value {
    let calendar = json!({"command": "calendar", "args": ["hush-arg"], "env": {"KEY": "${OWNERS_KEY}"}});
    let url = if executor == "claude" { "http://127.0.0.1/hush-url" } else { "http://127.0.0.1/mcp" };
    let web = json!({"type": "http", "url": url, "headers": {"X-Key": "hush-header"}});
    json!({
        "executor": executor,
        "mcpServers": {"calendar": calendar, "web": web},
        "allowedTools": ["mcp__calendar", "mcp__web"],
    })
}

#[test]
fn secrets_reach_the_cli_by_its_environment_alone_however_a_run_ends() {
    for executor in ["claude", "codex"] {
        let world = World::new();
        world.configure(json!({"watchers": [mentions(json!({"runner": runner(executor)}))]}));
        world.agents.plan([Script::start().gate("never"), Script::start().gate("never")]);
        let mut daemon =
            world.spawn(world.command(&[]).env("OWNERS_KEY", "hush-env").env("RUST_LOG", "debug"));
        daemon.wait_for_log("watching: ");
        let baseline = now_ms();
        wait_until("the clock to pass the baseline", || now_ms() > baseline);

        let cancelled = world.notes.mention("one");
        let run = world.agents.run(0);
        for secret in ["hush-arg", "hush-env", "hush-header"] {
            assert!(
                run.env.iter().any(|(name, value)| name.contains("_MCP_") && value == secret),
                "{secret}"
            );
        }
        assert!(!run.argv.join(" ").contains("hush"), "{:?}", run.argv);
        world.order(&["cancel", &cancelled]);
        world.notes.reach(&cancelled, "error");

        let lost = world.notes.mention("two");
        world.agents.run(1);
        let group: Value =
            fs::read_to_string(world.run_folder(&lost).join("group.json")).unwrap().parse().unwrap();
        let supervisor = Pid::from_raw(group["supervisor"].as_i64().unwrap().try_into().unwrap());
        kill_process(supervisor.unwrap(), Signal::KILL).unwrap();
        world.notes.reach(&lost, "done");

        for args in
            [&["inspect"][..], &["status", "--json"], &["doctor"], &["logs", &lost], &["backup", "km/backup"]]
        {
            world.cli(args);
        }
        let mut grep = Command::new("grep");
        let holders = grep.args(["-rl", "hush", "km", "logs"]).current_dir(world.path("")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&holders.stdout), "km/agent-dispatch.json\n");
        assert!(world.path("km/backup").exists());
    }
}

#[test]
fn the_reply_names_a_server_that_lacks_a_variable_and_one_that_failed() {
    let world = World::new();
    world.configure(json!({"watchers": [mentions(json!({"runner": runner("claude")}))]}));
    let _daemon = world.start();
    let id = world.notes.mention("what is on?");
    world.notes.reach(&id, "done");
    let replies = world.notes.replies(&id);
    assert_eq!(replies[0], "answer 0");
    assert!(
        replies[1].contains("did not start: `calendar` (`OWNERS_KEY` is not set), `web`."),
        "{replies:?}"
    );
    assert!(!world.agents.run(0).argv.join(" ").contains(r#""calendar""#));
}

#[test]
fn a_peer_is_not_told_of_a_failed_server_but_the_log_is() {
    let world = World::new();
    let watcher = json!({
        "kind": "mailbox", "name": "mail", "handle": "me", "dir": "~/mail", "debounceMs": 0,
        "peers": [{"handle": "bob", "dir": "~/bob"}], "runner": runner("claude"),
    });
    world.configure(json!({"watchers": [watcher]}));
    let message = json!({"messageId": "m", "contextId": "t", "parts": [{"text": "free?"}], "metadata": {"intent": "ask"}});
    for folder in ["mail", "bob/to/me/threads/t/msg"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    fs::write(world.path("bob/to/me/threads/t/msg/m.json"), message.to_string()).unwrap();
    let mut daemon = world.start();
    daemon.wait_for_log("did not start: `calendar`");
    let answer = || world.json(&["mail", "read", "t"])["messages"][1]["text"].clone();
    wait_until("the answer", || !answer().is_null());
    assert_eq!(answer(), "answer 0");
}

#[test]
fn doctor_and_install_find_a_missing_variable_and_a_missing_program() {
    let world = World::new();
    install_tools(&world, "tools");
    world.configure(json!({"watchers": [mentions(json!({"runner": runner("claude")}))]}));
    let check = |variable: &str| {
        let mut doctor = world.spawn(command(&world, &["doctor", "--json"]).env(variable, "hush-env"));
        doctor.wait();
        let checks: Vec<Value> = serde_json::from_str(&doctor.stdout()).unwrap();
        let check = checks.into_iter().find(|check| check["check"] == "mcp calendar").unwrap();
        format!("{} {}", check["status"], check["detail"])
    };
    assert_eq!(check("ANOTHER"), r#""fail" "it needs OWNERS_KEY, which is not set""#);
    assert_eq!(check("OWNERS_KEY"), r#""fail" "its `command` is not on PATH""#);
    std::os::unix::fs::symlink("/bin/sh", world.path("tools/calendar")).unwrap();
    assert!(check("OWNERS_KEY").starts_with(r#""ok" "found at"#));

    let install =
        finish(&world, command(&world, &["service", "install"]).env("OWNERS_KEY", "hush-env"), true);
    assert!(install.stderr().contains("the service does not get OWNERS_KEY"), "{}", install.stderr());
    assert!(
        check("OWNERS_KEY").contains("which is not set"),
        "the service's variables are the ones that count"
    );
}
