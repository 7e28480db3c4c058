use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::agents::tests::line;
use crate::config::tests::{assert_warns, read, runner, with_runner};

fn keys(executor: &str, server: Value) -> Value {
    json!({"executor": executor, "mcpServers": {"cal": server}, "allowedTools": ["mcp__cal"]})
}

#[test]
fn variables_are_filled_in_once_and_a_default_stands_in_for_an_unset_one() {
    let own = runner(json!({"env": {"A": "${B}", "B": "b", "EMPTY": "", "PATH": "/own"}})).env;
    for (text, wanted) in [
        ("x${A}y${B}", Ok("x${B}yb")),
        ("${PATH} ${CARGO_PKG_NAME}", Ok("/own km-agent-dispatch")),
        ("${KM_UNSET:-a:-b}${B:-c}${EMPTY:-d}${KM_UNSET:-}", Ok("a:-bb")),
        ("$B ${} ${1} ${a b} ${${B}} ${B", Ok("$B ${} ${1} ${a b} ${b} ${B")),
        ("${B}${KM_UNSET}", Err("KM_UNSET")),
    ] {
        assert_eq!(expand(text, &own), wanted.map(String::from), "{text}");
    }
}

#[test]
fn a_faulty_server_is_refused_by_its_key_and_no_value_is_quoted() {
    let web = |url: &str| json!({"type": "http", "url": url});
    let refused = |runner: Value, wanted: &str| {
        let error = read(with_runner(runner)).expect_err(wanted);
        assert!(error.contains(wanted) && !error.contains("hush"), "wanted {wanted:?} in {error:?}");
    };
    for (executor, server, wanted) in [
        ("claude", json!("hush"), "mcpServers.cal: must be an object"),
        ("claude", json!({"args": ["hush"]}), "cal: needs the key `command`"),
        ("claude", json!({"command": "c", "args": "hush"}), "cal.args: must be a list"),
        ("claude", json!({"command": "c", "args": ["hush\0"]}), "cal.args[0]: must not hold a NUL"),
        ("claude", json!({"command": "c", "args": ["hush".repeat(8001)]}), "limit of 32000 bytes"),
        ("claude", json!({"command": "c", "env": {"KEY=hush": ""}}), "cal.env: a variable's name"),
        ("claude", json!({"command": "c", "env": {"KEY": ["hush"]}}), "cal.env.KEY: must be a string"),
        ("claude", json!({"command": "c", "headers": {}}), "cal.headers: unknown key"),
        ("claude", json!({"url": "https://a/hush"}), r#"add "type": "http""#),
        ("claude", json!({"type": "hush"}), "cal.type: must be"),
        ("claude", web("ftp://a/hush"), "cal.url: must be an https://"),
        (
            "claude",
            json!({"type": "sse", "url": "http://a", "headers": {"Key: hush": ""}}),
            "a header's name",
        ),
        ("codex", json!({"type": "sse", "url": "https://a/hush"}), r#"cal.type: codex has no "sse""#),
        ("codex", web("https://a/mcp?key=hush"), "cal.url: codex takes a URL only"),
        ("codex", web("https://me:hush@a/mcp"), "cal.url: codex takes a URL only"),
        ("codex", web("https://a/hush0123456789abcdef/mcp"), "cal.url: codex takes a URL only"),
        ("codex", web("https://a/${KEY}"), "cal.url: codex takes a URL only"),
    ] {
        refused(keys(executor, server), wanted);
    }
    let server = json!({"command": "c", "env": {"KEY": "hush"}});
    for (name, wanted) in
        [("km", "own server"), ("km_", "end with `_`"), ("a__b", "`__`"), ("a.b", "only letters")]
    {
        refused(json!({"mcpServers": {name: server}}), wanted);
    }
    let many: Value = (0..33).map(|number| (format!("s{number}"), server.clone())).collect();
    refused(json!({"mcpServers": many}), "limit of 32 servers");
    refused(
        json!({"executor": "exec", "argv": ["a"], "mcpServers": {"cal": server}}),
        "means nothing to exec",
    );
    let pattern =
        json!({"executor": "codex", "mcpServers": {"cal": server}, "allowedTools": ["mcp__cal__get_*"]});
    refused(pattern, "allowedTools: codex takes no pattern such as `get_*`");
}

#[test]
fn codex_gets_only_the_tools_that_are_allowed() {
    let with = |allowed: &[&str]| json!({"executor": "codex", "mcpServers": {"cal": {"command": "c"}}, "allowedTools": allowed});
    let args = |allowed| line(with(allowed), false).args.join(" ");
    assert!(args(&["mcp__cal__a, mcp__cal__b", "mcp__call__c"]).contains(r#"cal.enabled_tools=["a","b"]"#));
    for all in [&["mcp__cal__a", "mcp__cal"][..], &["mcp__cal__*"]] {
        assert!(args(all).contains("mcp_servers.cal.command") && !args(all).contains("enabled_tools"));
    }
    assert!(!args(&["mcp__call"]).contains("mcp_servers.cal"));
    assert_warns(with_runner(with(&["mcp__call"])), "mcpServers.cal: none of its tools is allowed");
}

#[test]
fn the_shell_that_starts_a_server_for_codex_reads_no_value_as_code() {
    let awkward = "a  'b' \"$(echo c)\" `d` * \\\n$HOME";
    let print = r#"printf '%s|' "$KEY" "$0" "$@""#;
    let keys = keys(
        "codex",
        json!({"command": "/bin/sh", "args": ["-c", print, awkward, "", "~/x"], "env": {"KEY": awkward}}),
    );
    let args = line(keys.clone(), false).args;
    let args = args.iter().find_map(|arg| arg.strip_prefix("mcp_servers.cal.args=")).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(serde_json::from_str::<Vec<String>>(args).unwrap()).envs(run_env(&runner(keys)).iter());
    let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    assert_eq!(printed, format!("{awkward}|{awkward}||/home/u/x|"));
}

#[test]
fn a_run_that_was_prepared_for_another_shape_of_a_server_lacks_its_variables() {
    let with = |args: &[&str]| keys("claude", json!({"command": "c", "args": args}));
    let prepared = line(with(&["--key=old"]), false).runner_env;
    let has_them = |args| prepared.iter().all(|name| run_env(&runner(with(args))).get(name).is_some());
    assert!(has_them(&["--key=new"]));
    assert!(!has_them(&["--key=new", "--read-only"]));
}
