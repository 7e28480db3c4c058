//! Pools of runners, their variables, and any program as one.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Script, World, mentions, wait_until};

/// One watcher, whose pool is `a` and then `b`.
fn pool(a: Value, b: Value) -> World {
    let world = World::new();
    let watchers = [mentions(json!({ "runners": ["a", "b"] }))];
    world.configure(json!({ "maxConcurrent": 4, "runners": { "a": a, "b": b }, "watchers": watchers }));
    world
}

fn two_accounts() -> World {
    pool(json!({ "env": { "ACCOUNT": "a" } }), json!({ "env": { "ACCOUNT": "b" } }))
}

fn account(world: &World, run: usize) -> String {
    world.agents.run(run).env["ACCOUNT"].clone()
}

fn shell(script: &str) -> Value {
    json!({ "executor": "exec", "argv": ["sh", "-c", script] })
}

fn with_runner(runner: Value) -> World {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "runner": runner }))] }));
    world
}

/// Keeps `a` busy while `b` answers a request, which it returns once both are idle.
fn answered_by_b(world: &World) -> String {
    world.agents.plan([Script::start().gate("first").answer("slow")]);
    let first = world.notes.mention("one");
    world.agents.run(0);
    let second = world.notes.mention("two");
    world.notes.reach(&second, "done");
    world.agents.open("first");
    world.notes.reach(&first, "done");
    second
}

#[test]
fn the_least_busy_runner_takes_a_task_and_keeps_its_thread() {
    let world = two_accounts();
    let _daemon = world.start();
    let thread = answered_by_b(&world);
    world.notes.reach(&world.notes.add(&thread, "[[claude]] and then?"), "done");
    world.notes.reach(&world.notes.mention("something new"), "done");

    assert_eq!([0, 1, 2, 3].map(|run| account(&world, run)), ["a", "b", "b", "a"]);
    assert_eq!(world.agents.run(2).session, world.agents.run(1).session);
}

#[test]
fn in_a_mixed_pool_a_thread_stays_with_its_executor() {
    let world = pool(json!({}), json!({ "executor": "codex" }));
    let _daemon = world.start();
    let thread = answered_by_b(&world);
    let follow_up = world.notes.reach(&world.notes.add(&thread, "[[claude]] and then?"), "done");

    assert_eq!([0, 1, 2].map(|run| world.agents.run(run).executor), ["claude", "codex", "codex"]);
    assert!(world.agents.run(2).resumed);
    assert_eq!(follow_up["agent:executor"], "codex");
}

#[test]
fn a_runner_at_its_limit_is_passed_over() {
    let world = two_accounts();
    world.agents.plan([Script::start().hit_usage_limit(3600)]);
    let _daemon = world.start();
    assert_eq!(world.notes.reach(&world.notes.mention("one"), "done")["agent:attempts"], 1);
    world.notes.reach(&world.notes.mention("two"), "done");

    assert_eq!([0, 1, 2].map(|run| account(&world, run)), ["a", "b", "b"]);
    assert_eq!(world.charged(), 2);
}

#[test]
fn a_task_waits_while_every_runner_is_at_its_limit() {
    let world = two_accounts();
    world.agents.plan([(); 2].map(|()| Script::start().hit_usage_limit(3600)));
    let _daemon = world.start();
    let request = world.notes.mention("one");
    wait_until("two cooldowns", || world.inspect()["cooldowns"].as_array().unwrap().len() == 2);

    assert!(world.wait_at_gate(&request, "runner-cooldown").contains("limit"));
    assert_eq!((world.charged(), world.agents.count()), (0, 2));
}

fn files_holding(dir: &Path, text: &str) -> Vec<String> {
    let search = |entry: fs::DirEntry| match fs::read(entry.path()) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(text) => {
            vec![entry.file_name().into_string().unwrap()]
        }
        Err(_) if entry.path().is_dir() => files_holding(&entry.path(), text),
        _ => Vec::new(),
    };
    fs::read_dir(dir).unwrap().map(Result::unwrap).flat_map(search).collect()
}

#[test]
fn a_runners_env_outlasts_the_scrub_and_stays_off_the_disk() {
    let secret = "sk-kept-in-the-config";
    let world =
        with_runner(json!({ "env": { "ANTHROPIC_API_KEY": secret, "CLAUDE_CONFIG_DIR": "~/second" } }));
    let mut daemon = world.spawn(world.command(&[]).env("ANTHROPIC_AUTH_TOKEN", "inherited"));
    daemon.wait_for_log("watching: ");
    daemon.wait_for_log("runner claude@mentions sets ANTHROPIC_API_KEY");
    world.notes.reach(&world.notes.mention("who pays?"), "done");

    let env = world.agents.run(0).env;
    let holders: Vec<_> = env.iter().filter(|(_, value)| *value == secret).map(|(name, _)| name).collect();
    assert_eq!(holders, ["ANTHROPIC_API_KEY"]);
    assert_eq!(Path::new(&env["CLAUDE_CONFIG_DIR"]), world.path("second"));
    assert!(!env.contains_key("ANTHROPIC_AUTH_TOKEN"));
    assert_eq!(files_holding(&world.path("km"), secret), ["agent-dispatch.json"]);
    assert_eq!(files_holding(&world.path("logs"), secret), [""; 0]);
}

#[test]
fn a_bad_runner_is_refused_without_quoting_a_secret() {
    for (keys, complaint) in [
        (json!({ "runner": { "env": "KEY=hush" } }), "env: must be an object"),
        (json!({ "runner": { "env": { "KEY=hush": "" } } }), "env: a variable's name"),
        (json!({ "runner": { "env": { "KEY": ["hush"] } } }), "env.KEY: must be a string"),
        (json!({ "runner": { "executor": "exec" } }), "needs the key `argv`"),
        (json!({ "runner": { "executor": "exec", "command": [] } }), "command: is empty"),
        (
            json!({ "runner": { "executor": "exec", "argv": ["x"], "sandbox": "read-only" } }),
            "means nothing to exec",
        ),
        (json!({ "runner": { "argv": ["x"] } }), r#"needs "executor": "exec""#),
        (json!({ "runners": ["c"] }), "`c` is not in the top-level `runners`, which has a"),
        (json!({ "runners": ["a", "a"] }), "is listed twice"),
        (json!({ "runners": [] }), "runners: is empty"),
        (json!({ "runners": ["a"], "runner": {} }), "keep one"),
        (json!({ "runners": ["a"], "delivery": "channel" }), "starts no run"),
    ] {
        let world = World::new();
        world.configure(json!({ "runners": { "a": {} }, "watchers": [mentions(keys)] }));
        let stderr = world.cli(&[]).stderr();
        assert!(stderr.contains(complaint) && !stderr.contains("hush"), "{complaint}: {stderr}");
    }
}

#[test]
fn exec_reads_the_prompt_and_its_stdout_is_the_answer() {
    let world =
        with_runner(shell(r"grep -q 'the question' && printf 'caf\303' && sleep 0.3 && printf '\251'"));
    let _daemon = world.start();
    let request = world.notes.mention("the question");

    assert_eq!(world.notes.reach(&request, "done")["agent:executor"], "exec");
    assert_eq!(world.notes.replies(&request), ["café"]);
    assert_eq!(world.order(&["logs", &request]).matches("café").count(), 1);
}

#[test]
fn exec_has_answered_only_if_it_exits_with_0() {
    for (script, error) in [
        ("printf half; echo 'no luck' >&2; exit 3", "exit 3: no luck"),
        ("printf half; exit 255", "exit 255: half"),
        ("printf half; kill -9 $$", "killed by signal 9: exec ended without an answer"),
    ] {
        let world = with_runner(shell(script));
        let _daemon = world.start();
        let request = world.notes.mention("try");
        assert_eq!(world.notes.reach(&request, "error")["agent:error"], error);
        assert_eq!(world.notes.replies(&request), [format!("half\n\n⚠️ {error}")]);
    }
}

#[test]
fn the_output_of_a_lost_exec_run_is_no_answer() {
    let script = "if mkdir once; then printf half; kill -9 $PPID; exec sleep 60; else printf whole; fi";
    let world = with_runner(shell(script));
    let _daemon = world.start();
    let request = world.notes.mention("try");
    assert_eq!(world.notes.reach(&request, "done")["agent:attempts"], 2);
    assert_eq!(world.notes.replies(&request), ["whole"]);
}

#[test]
fn an_exec_outage_is_free_and_the_next_runner_answers() {
    let missing = json!({ "executor": "exec", "command": ["no-such-program"] });
    for away in [shell("echo later; exit 75"), shell("echo 'no route' >&2; exit 255"), missing] {
        let world = pool(away, shell("printf here"));
        let _daemon = world.start();
        let request = world.notes.mention("anyone?");
        assert_eq!(world.notes.reach(&request, "done")["agent:attempts"], 1);
        assert_eq!(world.notes.replies(&request), ["here"]);
        assert_eq!((world.charged(), &world.inspect()["cooldowns"][0]["runner"]), (1, &json!("a")));
    }
}

#[test]
fn a_run_without_a_sandbox_is_warned_of_at_the_start_and_by_doctor() {
    let world = World::new();
    let runner = json!({ "executor": "codex", "sandbox": "danger-full-access" });
    world.configure(json!({ "watchers": [mentions(json!({ "runner": runner }))] }));
    let daemon = world.start();
    world.notes.mention("anything");
    assert!(world.agents.run(0).argv.join(" ").contains("-s danger-full-access"));
    for said in [daemon.stderr(), world.cli(&["doctor"]).stdout()] {
        assert!(said.contains("danger-full-access is no sandbox"), "{said}");
    }
}
