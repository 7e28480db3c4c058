//! The command line of `codex exec`.

use serde_json::Value;

use super::config::{Codex, Sandbox};
use crate::agents::command::{CommandLine, Launch};

pub fn add_arguments(codex: &Codex, line: &mut CommandLine, &Launch { runner, km, resume }: &Launch) {
    let sandbox = match codex.sandbox {
        Sandbox::ReadOnly => "read-only",
        Sandbox::WorkspaceWrite => "workspace-write",
        Sandbox::DangerFullAccess => "danger-full-access",
    };
    line.push(["exec", "--json", "-s", sandbox, "--skip-git-repo-check"]);
    line.push(["--ignore-user-config", "--ignore-rules", "--disable", "unbounded_connection_retries"]);
    // Without it, a resumed thread works in its old folder.
    line.push(["-C", &runner.cwd.to_string_lossy()]);
    if codex.auto_review {
        setting(line, "approval_policy", "on-request");
        setting(line, "approvals_reviewer", "auto_review");
    } else {
        setting(line, "approval_policy", "never");
    }
    if codex.sandbox == Sandbox::WorkspaceWrite {
        // Even when empty, or a resumed thread keeps its old roots.
        let roots: Value = codex.add_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
        setting(line, "sandbox_workspace_write.writable_roots", roots);
        setting(line, "sandbox_workspace_write.network_access", codex.network_access);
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
    if let Some(effort) = &runner.effort {
        setting(line, "model_reasoning_effort", effort.as_str());
    }
    line.option("-m", runner.model.as_deref());
    line.option("resume", resume);
    line.push(["-"]);
}

/// A codex override. JSON's strings, booleans and arrays are TOML's, except for a raw DEL.
fn setting(line: &mut CommandLine, key: &str, value: impl Into<Value>) {
    line.push(["-c", &format!("{key}={}", value.into()).replace('\u{7f}', r"\u007f")]);
}
