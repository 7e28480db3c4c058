//! The least-privilege command lines. The prompt is no part of them: it goes to stdin.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::billing::Scrub;
use crate::config::{Billing, ClaudeOptions, CodexOptions, Runner, RunnerOptions, Sandbox};
use crate::core::SessionId;

/// How a CLI starts the MCP server that gives it the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KmServer {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Written into argv and the run's folder, so never a secret.
    pub env: Vec<(String, String)>,
    /// Variables that reach the server through the environment alone.
    pub inherited: Vec<String>,
}

/// Everything needed to start a CLI, with no credential in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandLine {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// Set on top of what the scrub leaves.
    pub env: Vec<(String, String)>,
    pub scrub: Scrub,
    /// The names in the runner's `env`, which no scrub removes.
    #[serde(default)]
    pub runner_env: Vec<String>,
}

pub fn command_line(
    runner: &Runner,
    billing: Billing,
    km: Option<&KmServer>,
    resume: Option<&SessionId>,
) -> CommandLine {
    let mut line = CommandLine {
        program: runner.program.clone(),
        args: Vec::new(),
        cwd: runner.cwd.clone(),
        env: Vec::new(),
        scrub: Scrub::new(billing),
        runner_env: runner.env.names().map(String::from).collect(),
    };
    let resume = resume.map(SessionId::as_str);
    match &runner.options {
        RunnerOptions::Claude(options) => line.claude(runner, options, km, resume),
        RunnerOptions::Codex(options) => line.codex(runner, options, km, resume),
        RunnerOptions::Exec { args } => line.args.clone_from(args),
    }
    line
}

impl CommandLine {
    fn claude(
        &mut self,
        runner: &Runner,
        options: &ClaudeOptions,
        km: Option<&KmServer>,
        resume: Option<&str>,
    ) {
        // Or `@path` in a note would send that file to the model.
        self.env.push(("CLAUDE_CODE_DISABLE_ATTACHMENTS".into(), "1".into()));
        self.push(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]);

        let mut servers = json!({"mcpServers": {}});
        if let Some(km) = km {
            // claude hands its whole environment to the server, so `km.inherited` needs no mention.
            let command = self.unexpanded(&km.program.to_string_lossy());
            let args: Vec<_> = km.args.iter().map(|arg| self.unexpanded(arg)).collect();
            let env: Map<_, _> =
                km.env.iter().map(|(name, value)| (name.clone(), self.unexpanded(value).into())).collect();
            servers["mcpServers"]["km"] = json!({"command": command, "args": args, "env": env});
        }
        self.push(["--mcp-config", &servers.to_string(), "--strict-mcp-config"]);

        if options.inherit_settings {
            self.push(["--setting-sources", "project,local"]);
        } else {
            self.push(["--restricted"]);
        }
        // The user's settings, where an installed plugin is enabled, are never loaded.
        if !options.allowed_plugins.is_empty() {
            let enabled: Value = options.allowed_plugins.iter().map(|id| (id, true)).collect();
            self.push(["--settings", &json!({"enabledPlugins": enabled}).to_string()]);
        }
        // `--allowedTools` only approves. What exists is up to `--tools`, which drops a name with a pattern.
        let rules = options.allowed_tools.iter().map(String::as_str);
        let built_in: BTreeSet<_> = rules
            .clone()
            .map(|rule| rule.split_once('(').map_or(rule, |(tool, _)| tool).trim())
            .filter(|tool| !tool.starts_with("mcp__"))
            .collect();
        let uses_skills = built_in.contains("Skill");
        self.push(["--tools", &Vec::from_iter(built_in).join(","), "--permission-mode", "dontAsk"]);
        // It would take the skills away too.
        if !uses_skills {
            self.push(["--disable-slash-commands"]);
        }
        self.push([
            "--allowedTools",
            &Vec::from_iter(km.map(|_| "mcp__km").into_iter().chain(rules)).join(","),
        ]);
        self.option("--model", runner.model.as_deref());
        self.option("--effort", runner.effort.as_deref());
        self.option("--resume", resume);
    }

    /// claude expands `${NAME}` in a server's config and has no escape for it, so text that holds
    /// one travels as the value of a variable.
    fn unexpanded(&mut self, text: &str) -> String {
        if !text.contains("${") {
            return text.to_owned();
        }
        let name = format!("KM_AGENT_DISPATCH_LITERAL_{}", self.env.len());
        let reference = format!("${{{name}}}");
        self.env.push((name, text.to_owned()));
        reference
    }

    fn codex(
        &mut self,
        runner: &Runner,
        options: &CodexOptions,
        km: Option<&KmServer>,
        resume: Option<&str>,
    ) {
        let sandbox = match options.sandbox {
            Sandbox::ReadOnly => "read-only",
            Sandbox::WorkspaceWrite => "workspace-write",
            Sandbox::DangerFullAccess => "danger-full-access",
        };
        self.push(["exec", "--json", "-s", sandbox, "--skip-git-repo-check"]);
        self.push(["--ignore-user-config", "--ignore-rules", "--disable", "unbounded_connection_retries"]);
        // Without it, a resumed thread works in its old folder.
        self.push(["-C", &runner.cwd.to_string_lossy()]);
        if options.auto_review {
            self.setting("approval_policy", "on-request");
            self.setting("approvals_reviewer", "auto_review");
        } else {
            self.setting("approval_policy", "never");
        }
        if options.sandbox == Sandbox::WorkspaceWrite {
            // Even when empty, or a resumed thread keeps its old roots.
            let roots: Value = options.add_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
            self.setting("sandbox_workspace_write.writable_roots", roots);
            self.setting("sandbox_workspace_write.network_access", options.network_access);
        }
        if let Some(km) = km {
            self.setting("mcp_servers.km.command", km.program.to_string_lossy());
            self.setting("mcp_servers.km.args", km.args.as_slice());
            for (name, value) in &km.env {
                self.setting(&format!("mcp_servers.km.env.{name}"), value.as_str());
            }
            self.setting("mcp_servers.km.env_vars", km.inherited.as_slice());
            self.setting("mcp_servers.km.default_tools_approval_mode", "approve");
            // Without it, a server that fails or starts slowly is left out in silence.
            self.setting("mcp_servers.km.required", true);
        }
        if let Some(effort) = &runner.effort {
            self.setting("model_reasoning_effort", effort.as_str());
        }
        self.option("-m", runner.model.as_deref());
        self.option("resume", resume);
        self.push(["-"]);
    }

    /// A codex override. JSON's strings, booleans and arrays are TOML's, except for a raw DEL.
    fn setting(&mut self, key: &str, value: impl Into<Value>) {
        self.push(["-c", &format!("{key}={}", value.into()).replace('\u{7f}', r"\u007f")]);
    }

    fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.push([flag, value]);
        }
    }

    fn push<const N: usize>(&mut self, words: [&str; N]) {
        self.args.extend(words.map(String::from));
    }
}
