use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{kind, line};
use crate::agents::billing::Scrub;
use crate::agents::{billing_report, locate, locate_for};
use crate::config::Billing;
use crate::config::tests::{assert_refused, assert_warns, read, top, with_runner};

#[test]
fn the_scrub_follows_the_billing_mode() {
    let scrubs = [Billing::Subscription, Billing::Api].map(Scrub::new);
    for (name, removed) in [
        ("ANTHROPIC_NOT_INVENTED_YET", [true, false]),
        ("CLAUDE_CODE_USE_MANTLE", [true, false]),
        ("OPENAI_FEDERATION_RULE_ID", [true, false]),
        ("CODEX_API_KEY", [true, false]),
        ("CLAUDE_CODE_OAUTH_TOKEN", [false, false]),
        ("CODEX_HOME", [false, false]),
        ("AGENT_RUNTIME_BRIDGE_SECRET", [true, true]),
        ("KM_AGENT_DISPATCH_CHANNEL_PORT", [true, true]),
    ] {
        assert_eq!(scrubs.each_ref().map(|scrub| scrub.removes(name.as_ref())), removed, "{name}");
    }
}

#[test]
fn the_billing_report_names_the_variables_that_matter() {
    let config = read(top(json!({}))).unwrap();
    let names = ["PATH", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(String::from);
    let wanted = "billing is subscription: runs use the CLI's own login, and do not get ANTHROPIC_API_KEY, OPENAI_API_KEY";
    assert_eq!(billing_report(&config, names.into_iter())[0], wanted);
}

#[test]
fn a_missing_program_names_its_config_key() {
    let path = Some(OsStr::new("/nowhere::/bin"));
    assert_eq!(locate(Path::new("sh"), path).unwrap(), Path::new("/bin/sh"));
    let cause = |agent, program| locate_for(kind(agent), Path::new(program), None).unwrap_err().cause;
    assert_eq!(cause("codex", "codex"), "codex is not on PATH: install it, or set codexBin to its full path");
    assert_eq!(
        cause("claude", "/no/codex-or-claude"),
        "/no/codex-or-claude does not exist: install it, or set claudeBin to its full path"
    );
    assert!(cause("exec", "/").contains("not an executable file"));
}

/// What follows `flag` on the command line of a claude with these rules.
fn claude_option(rules: &[&str], flag: &str) -> Option<String> {
    let args = line(json!({"allowedTools": rules, "cwd": "/my site"}), false).args;
    args.into_iter().skip_while(|arg| arg != flag).nth(1)
}

#[test]
fn a_rule_for_editing_covers_the_write_tool() {
    for (rule, tools, approvals) in [
        ("Edit", "Edit,Write", "mcp__km,Edit,Write"),
        ("Edit(my docs/**)", "Edit,Write", "mcp__km,Edit(my docs/**)"),
        ("Write(docs/**)", "Write", "mcp__km,Edit(docs/**)"),
    ] {
        assert_eq!(claude_option(&[rule], "--tools").unwrap(), tools);
        assert_eq!(claude_option(&[rule], "--allowedTools").unwrap(), approvals);
    }
}

#[test]
fn each_reading_tool_is_held_to_its_paths() {
    for (rules, wanted) in [
        (&["Read", "Grep", "Edit(a)"][..], ""),
        (&["Read(a)", "Read(*)"], ""),
        (&["Read", "Grep(a)"], "Grep a"),
        (&["Grep, Read(a)"], "Read a; Grep a; Glob a"),
        (&["Read(a)", "Edit(b/**)", "Write(c)", "Glob(d)"], "Read a 'b/**'; Grep a 'b/**'; Glob d"),
    ] {
        let settings = claude_option(rules, "--settings");
        let settings: Value = settings.map(|text| text.parse().unwrap()).unwrap_or_default();
        let hooks = settings["hooks"]["PermissionRequest"].as_array().into_iter().flatten();
        let limits = hooks.enumerate().map(|(index, hook)| {
            assert_eq!(settings["permissions"]["ask"][index], hook["matcher"]);
            let command = hook["hooks"][0]["command"].as_str().unwrap();
            let (_, paths) = command.split_once(" read-hook -- '/my site' ").unwrap();
            format!("{} {paths}", hook["matcher"].as_str().unwrap())
        });
        assert_eq!(Vec::from_iter(limits).join("; "), wanted);
    }
}

#[test]
fn a_limit_that_cannot_hold_is_refused_or_warned_of() {
    let with = |rules: &[&str]| with_runner(json!({"allowedTools": rules}));
    assert_refused(with(&["Read(docs/**"]), "allowedTools[0]: `Read(docs/**` is no rule: it does not end");
    assert_refused(top(json!({"defaultAllowedTools": ["Grep(a/**.md)"]})), "like `Grep(docs/**/*.md)`");
    for rules in [&["Bash(git:*)"][..], &["Bash", "Read(docs/**)"]] {
        assert_warns(with(rules), "can read every file in `cwd`");
    }
    for rules in [&["Bash"][..], &["Bash(git:*)", "Read"], &["Read(docs/**)"]] {
        assert_eq!(read(with(rules)).unwrap().warnings, [""; 0]);
    }
}

#[test]
fn codex_gets_the_place_of_its_login_and_no_other_setting() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".codex");
    fs::create_dir(&folder).unwrap();
    for env in [
        json!({"CODEX_HOME": folder}),
        json!({"CODEX_HOME": ".codex"}),
        json!({"CODEX_HOME": "", "HOME": home.path()}),
    ] {
        let args_with = |config: &str| {
            fs::write(folder.join("config.toml"), config).unwrap();
            line(json!({"executor": "codex", "cwd": home.path(), "env": env}), false).args.join(" ")
        };
        let plain = args_with("");
        assert_eq!(args_with("not TOML"), plain);
        let config = "model = 'm'\nsince = 2026-01-01\ncli_auth_credentials_store = 'auto'\n\
                      [features]\napps = true\nsecret_auth_storage = true";
        let added = r#" -c cli_auth_credentials_store="auto" -c features.secret_auth_storage=true -C "#;
        assert_eq!(args_with(config), plain.replace(" -C ", added), "{env}");
    }
}
