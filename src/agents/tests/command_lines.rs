use std::ffi::OsStr;
use std::path::Path;

use crate::agents::{CommandLine, KmServer, billing_report, command_line, locate, locate_for};
use crate::config::{Billing, ClaudeOptions, CodexOptions, Config, Runner, RunnerOptions, Sandbox};
use crate::core::{Executor, SessionId};

const SESSION: &str = "5472c156-32d0-4df9-b54f-b84086f3bcba";

/// With `tuned`, it also has a model, an effort and a session to resume.
fn line(options: RunnerOptions, billing: Billing, tuned: bool) -> CommandLine {
    let tuning = |value: &str| tuned.then(|| value.to_owned());
    let (model, effort) = (tuning("big"), tuning("high"));
    let runner = Runner {
        name: "claude".into(),
        env: Default::default(),
        program: "cli".into(),
        cwd: "/repo".into(),
        model,
        effort,
        timeout_ms: 1,
        stall_ms: 1,
        options,
    };
    let km = KmServer {
        program: "/bin/km".into(),
        args: vec!["mcp".into()],
        env: vec![("BLOCKED".into(), "\"${HOME}\u{7f}".into())],
        inherited: vec!["TOKEN".into()],
    };
    command_line(&runner, billing, Some(&km), SessionId::parse(SESSION).filter(|_| tuned).as_ref())
}

fn claude(tools: &[&str], inherit_settings: bool) -> RunnerOptions {
    let allowed_tools = tools.iter().map(|&tool| tool.to_owned()).collect();
    RunnerOptions::Claude(ClaudeOptions { allowed_tools, allowed_plugins: Vec::new(), inherit_settings })
}

#[test]
fn a_graph_only_claude_has_no_built_in_tool_and_expands_nothing() {
    let line = line(claude(&[], false), Billing::Subscription, false);
    let wanted = concat!(
        "-p --output-format stream-json --verbose --include-partial-messages --mcp-config ",
        r#"{"mcpServers":{"km":{"command":"/bin/km","args":["mcp"],"env":{"BLOCKED":"${KM_AGENT_DISPATCH_LITERAL_1}"}}}} "#,
        "--strict-mcp-config --restricted --tools  --permission-mode dontAsk --disable-slash-commands ",
        "--allowedTools mcp__km",
    );
    assert_eq!(line.args.join(" "), wanted);
    let env: Vec<_> = line.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(env, ["CLAUDE_CODE_DISABLE_ATTACHMENTS=1", "KM_AGENT_DISPATCH_LITERAL_1=\"${HOME}\u{7f}"]);
}

#[test]
fn claude_gets_each_allowed_tool_by_its_bare_name() {
    let options = claude(&["WebFetch", "Bash(git:*)", "Bash(ls)", "mcp__x__y"], true);
    let wanted = format!(
        "--strict-mcp-config --setting-sources project,local --tools Bash,WebFetch --permission-mode dontAsk \
         --disable-slash-commands --allowedTools mcp__km,WebFetch,Bash(git:*),Bash(ls),mcp__x__y \
         --model big --effort high --resume {SESSION}"
    );
    assert_eq!(line(options, Billing::Api, true).args[7..].join(" "), wanted);
}

#[test]
fn codex_is_sandboxed_and_needs_its_km_server() {
    let mut options = CodexOptions {
        sandbox: Sandbox::ReadOnly,
        add_dirs: vec![],
        network_access: false,
        auto_review: false,
    };
    let wanted = concat!(
        "exec --json -s read-only --skip-git-repo-check --ignore-user-config --ignore-rules ",
        r#"--disable unbounded_connection_retries -C /repo -c approval_policy="never" "#,
        r#"-c mcp_servers.km.command="/bin/km" -c mcp_servers.km.args=["mcp"] "#,
        r#"-c mcp_servers.km.env.BLOCKED="\"${HOME}\u007f" -c mcp_servers.km.env_vars=["TOKEN"] "#,
        r#"-c mcp_servers.km.default_tools_approval_mode="approve" -c mcp_servers.km.required=true -"#,
    );
    assert_eq!(line(RunnerOptions::Codex(options.clone()), Billing::Api, false).args.join(" "), wanted);

    (options.sandbox, options.network_access, options.auto_review) = (Sandbox::WorkspaceWrite, true, true);
    let args = line(RunnerOptions::Codex(options), Billing::Api, true).args.join(" ");
    for part in [
        "-s workspace-write",
        r#"-c approval_policy="on-request" -c approvals_reviewer="auto_review""#,
        "-c sandbox_workspace_write.writable_roots=[] -c sandbox_workspace_write.network_access=true",
        &format!(r#"-c model_reasoning_effort="high" -m big resume {SESSION} -"#),
    ] {
        assert!(args.contains(part), "{part} is not in {args}");
    }
}

#[test]
fn the_scrub_follows_the_billing_mode() {
    let scrubs =
        [Billing::Subscription, Billing::Api].map(|billing| line(claude(&[], false), billing, false).scrub);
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
    let config = Config {
        notify: Vec::new(),
        profile: String::new(),
        workspace_id: None,
        poll_interval_ms: 1,
        push: true,
        max_concurrent: 1,
        runs_per_hour: 1,
        max_daily_cost_micro_usd: None,
        billing: Billing::Subscription,
        channel_port: 1,
        state_path: "/state".into(),
        watchers: vec![],
        warnings: vec![],
    };
    let names = ["PATH", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(String::from);
    let wanted = "billing is subscription: runs use the CLI's own login, and do not get ANTHROPIC_API_KEY, OPENAI_API_KEY";
    assert_eq!(billing_report(&config, names.into_iter()), [wanted]);
}

#[test]
fn a_missing_program_names_its_config_key() {
    let path = Some(OsStr::new("/nowhere::/bin"));
    assert_eq!(locate(Path::new("sh"), path).unwrap(), Path::new("/bin/sh"));
    let cause = |executor, program| locate_for(executor, Path::new(program), None).unwrap_err().cause;
    assert_eq!(
        cause(Executor::Codex, "codex"),
        "codex is not on PATH: install it, or set codexBin to its full path"
    );
    assert_eq!(
        cause(Executor::Claude, "/no/codex-or-claude"),
        "/no/codex-or-claude does not exist: install it, or set claudeBin to its full path"
    );
    assert!(cause(Executor::Exec, "/").contains("not an executable file"));
}
