//! OpenAI's Codex CLI.

mod config;
mod login;
mod servers;
mod stream;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::config::Codex;
use self::config::Sandbox;
use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::{Events, Reader};
use super::servers::Server;
use super::trouble::Cause;

impl Agent for Codex {
    const CLI: Option<Cli> = Some(Cli {
        help: &["exec", "--help"],
        login: &["login"],
        login_status: &["login", "status"],
        login_flags: &[],
        is_plan: |status| String::from_utf8_lossy(&status.stderr).contains("using ChatGPT"),
        billing_variables: &[
            "CODEX_ACCESS_TOKEN",
            "CODEX_API_KEY",
            "CODEX_EXEC_SERVER_",
            "CODEX_REFRESH_TOKEN_",
            "OPENAI_",
        ],
        folder_variables: &["CODEX_HOME"],
        secret_variables: &[],
        shell_script_variable: None,
        resume: "resume",
        session_prefix: "codex:",
        refusals: &[
            (Cause::TooOld, &["unknown feature flag"]),
            (Cause::SessionUnknown, &["no rollout found"]),
        ],
        has_server_failed: servers::has_failed,
        reads_whole_disk: true,
    });

    fn command(&self, line: &mut CommandLine, &Launch { runner, km, servers, resume }: &Launch) {
        let sandbox = match self.sandbox {
            Sandbox::ReadOnly => "read-only",
            Sandbox::WorkspaceWrite => "workspace-write",
            Sandbox::DangerFullAccess => "danger-full-access",
        };
        line.push(["exec", "--json", "-s", sandbox, "--skip-git-repo-check"]);
        line.push(["--ignore-user-config", "--ignore-rules", "--disable", "unbounded_connection_retries"]);
        for (key, value) in login::settings(runner, &self.home) {
            setting(line, key, value);
        }
        // Without it, a resumed thread works in its old folder.
        line.push(["-C", &runner.cwd.to_string_lossy()]);
        if self.auto_review {
            setting(line, "approval_policy", "on-request");
            setting(line, "approvals_reviewer", "auto_review");
        } else {
            setting(line, "approval_policy", "never");
        }
        if self.sandbox == Sandbox::WorkspaceWrite {
            // Even when empty, or a resumed thread keeps its old roots.
            let roots: Value = runner.add_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
            setting(line, "sandbox_workspace_write.writable_roots", roots);
            setting(line, "sandbox_workspace_write.network_access", self.network_access);
        }
        if let Some(km) = km {
            setting(line, "mcp_servers.km.command", km.program.to_string_lossy());
            setting(line, "mcp_servers.km.args", km.args.as_slice());
            for (name, value) in &km.env {
                setting(line, &format!("mcp_servers.km.env.{name}"), value.as_str());
            }
            setting(line, "mcp_servers.km.env_vars", km.inherited.as_slice());
            setting(line, "mcp_servers.km.default_tools_approval_mode", "approve");
            // Without it, a server that fails or starts slowly is left out in silence.
            setting(line, "mcp_servers.km.required", true);
        }
        servers::add(line, servers, &self.allowed_tools);
        if runner.model.is_some() {
            // What every model that codex knows has. Another would get only 12,000 bytes of a km result.
            setting(line, "tool_output_token_limit", 10_000);
        }
        if let Some(effort) = &runner.effort {
            setting(line, "model_reasoning_effort", effort.as_str());
        }
        line.option("-m", runner.model.as_deref());
        line.option("resume", resume);
        line.push(["-"]);
    }

    fn servers(&self) -> &[Server] {
        &self.servers
    }

    fn reader(lines: Lines) -> Box<dyn Reader> {
        stream::Stream::reader(lines)
    }

    fn recognizes(start: &str) -> bool {
        start.contains(r#""thread.started""#)
    }
}

/// A codex override. JSON's strings, booleans and arrays are TOML's, except for a raw DEL.
fn setting(line: &mut CommandLine, key: &str, value: impl Into<Value>) {
    line.push(["-c", &format!("{key}={}", value.into()).replace('\u{7f}', r"\u007f")]);
}
