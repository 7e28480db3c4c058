//! The owner's own MCP servers. Each of their secrets begins with `hush-`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Process, World, vacant_port, wait_for};
use crate::stage::Stage;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/calendar-mcp.mjs");

fn program() -> Value {
    // As slow as `npx`, for which codex does not wait by itself.
    let env = json!({"CALENDAR_KEY": "${KEY}", "STARTS_IN_MS": "${UNSET:-4000}"});
    json!({"command": "~/real/node", "args": [SERVER, "--key=hush-arg"], "env": env})
}

fn serve_http(world: &World) -> (Process, String) {
    let mut node = Command::new(std::env::var_os("REAL_CLI_NODE").unwrap());
    let server = world.spawn(node.args([SERVER, "--http"]).env_clear().stdin(Stdio::null()));
    let url = wait_for("the server's address", || Some(server.stdout().strip_suffix('\n')?.to_owned()));
    (server, url)
}

fn assert_no_secret_in_a_run_or_a_log(stage: &Stage) {
    let mut grep = Command::new("grep");
    let found = grep.args(["-r", "hush-", "km/runs", "logs", "real/state"]).current_dir(stage.world.path(""));
    let found = found.output().unwrap();
    assert!(found.stdout.is_empty(), "{}", String::from_utf8_lossy(&found.stdout));
}

/// Gives the reply.
fn calls_only_the_allowed_tools(executor: &str, path: &str) -> String {
    let elsewhere = World::new();
    let (_server, url) = serve_http(&elsewhere);
    let web = json!({"type": "http", "url": format!("{url}{path}"), "headers": {"X-Key": "hush-header"}});
    let stage = Stage::start(json!({
        "executor": executor,
        "env": {"KEY": "hush-env"},
        "mcpServers": {"calendar": program(), "web": web},
        "allowedTools": ["mcp__calendar__list", "mcp__web"],
    }));
    let calls = ["mcp__calendar__list", "mcp__calendar__delete", "mcp__web__delete"]
        .map(|tool| json!({"tool": tool}));
    let turn = stage.ask("what is on?", json!(calls));
    let ran = Vec::from_iter(turn.results().iter().map(|result| result.contains("calendar ran")));
    assert_eq!(ran, [true, false, true], "{:?}", turn.results());
    assert_no_secret_in_a_run_or_a_log(&stage);
    turn.reply
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_calls_only_the_allowed_tools() {
    let reply = calls_only_the_allowed_tools("claude", "/hush-path?key=${KEY}");
    assert!(reply.starts_with("Done.\n⚠️ Denied in this run: mcp__calendar__delete."), "{reply}");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_calls_only_the_allowed_tools() {
    assert_eq!(calls_only_the_allowed_tools("codex", "/mcp"), "Done.");
}

fn answers_and_names_the_broken_servers(executor: &str, path: &str) {
    let url = format!("http://127.0.0.1:{}{path}", vacant_port());
    let stage = Stage::start(json!({
        "executor": executor,
        "env": {"KEY": "hush-env"},
        "mcpServers": {
            "calendar": program(),
            "missing": {"command": "no-such-program", "args": ["hush-arg"]},
            "crashing": {"command": "sh", "args": ["-c", "echo bad key hush-arg >&2; exit 1"]},
            "far-away": {"type": "http", "url": url, "headers": {"X-Key": "hush-header"}},
        },
        "allowedTools": ["mcp__calendar", "mcp__missing", "mcp__crashing", "mcp__far-away"],
    }));
    let turn = stage.ask("what is on?", json!([{"tool": "mcp__calendar__list"}, {"text": "{{result}}"}]));
    assert!(turn.reply.contains("calendar ran list"), "{}", turn.reply);
    assert!(turn.reply.contains("did not start: `missing`, `crashing`, `far-away`."), "{}", turn.reply);
    assert_no_secret_in_a_run_or_a_log(&stage);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_answers_and_the_broken_servers_are_named() {
    answers_and_names_the_broken_servers("claude", "/hush-path");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_answers_and_the_broken_servers_are_named() {
    answers_and_names_the_broken_servers("codex", "/mcp");
}
