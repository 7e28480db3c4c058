//! codex's keys in the config.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agents::servers::{self, Server};
use crate::config::values::{self, each};
use crate::config::{AgentSettings, Checker, NoKeys, Problem};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// Tools on top of `defaultAllowedTools`. For codex, only those of `mcpServers`.
    #[serde(default)]
    allowed_tools: Vec<String>,
    /// Your own MCP servers, by name, as Claude Code takes them. Their tools need `allowedTools`.
    mcp_servers: Option<servers::Unchecked>,
    /// codex only: what its shell commands may do. By default, `read-only`.
    sandbox: Option<Sandbox>,
    /// codex only: more folders to write in. Not with `read-only`.
    add_dirs: Option<Vec<String>>,
    /// codex only: let its shell commands use the network. Needs `workspace-write`.
    network_access: Option<bool>,
    /// codex only: `on-request` needs `approvalsReviewer`. By default, `never`.
    approval_policy: Option<ApprovalPolicy>,
    /// codex only: who answers requests for approval.
    approvals_reviewer: Option<ApprovalsReviewer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum ApprovalPolicy {
    Never,
    OnRequest,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ApprovalsReviewer {
    AutoReview,
}

#[derive(Debug, PartialEq)]
pub struct Codex {
    pub sandbox: Sandbox,
    pub add_dirs: Vec<PathBuf>,
    pub network_access: bool,
    /// `approvalPolicy: "on-request"` with `approvalsReviewer: "auto_review"`.
    pub auto_review: bool,
    /// The user's, where codex has its folder by default.
    pub home: PathBuf,
    /// Only those with an allowed tool.
    pub servers: Vec<Server>,
    pub allowed_tools: Vec<String>,
}

impl AgentSettings for Codex {
    const NAME: &str = "codex";
    const PROGRAM_KEY: &str = "codexBin";

    type FileKeys = NoKeys;
    type Keys = Keys;

    fn check(keys: Keys, _: NoKeys, Checker { at, places, warnings }: Checker) -> Result<Self, Problem> {
        let sandbox = keys.sandbox.unwrap_or(Sandbox::ReadOnly);
        if sandbox == Sandbox::DangerFullAccess {
            warnings.push(at.child("sandbox").problem(
                "danger-full-access is no sandbox: any text that a run reads can have it run any command as \
                 you; prefer workspace-write",
            ));
        }
        let network_access = keys.network_access.unwrap_or(false);
        let add_dirs = keys.add_dirs.unwrap_or_default();
        let add_dirs = each(&add_dirs, &at.child("addDirs"), |dir, at| places.path(dir, at))?;
        for (name, is_allowed) in [
            ("networkAccess", !network_access || sandbox == Sandbox::WorkspaceWrite),
            ("addDirs", add_dirs.is_empty() || sandbox != Sandbox::ReadOnly),
        ] {
            at.child(name).require(is_allowed, r#"needs "sandbox": "workspace-write""#)?;
        }

        let on_request = keys.approval_policy == Some(ApprovalPolicy::OnRequest);
        let auto_review = keys.approvals_reviewer.is_some();
        at.child("approvalPolicy").require(
            auto_review || !on_request,
            r#"needs "approvalsReviewer": "auto_review", as nobody is there to answer"#,
        )?;
        at.child("approvalsReviewer")
            .require(on_request || !auto_review, r#"needs "approvalPolicy": "on-request""#)?;

        let allowed_tools = keys.allowed_tools;
        each(&allowed_tools, &at.child("allowedTools"), values::line)?;
        if allowed_tools.iter().any(|tool| !tool.starts_with("mcp__")) {
            let ignored = "is ignored, but for the tools of `mcpServers`: codex's own follow `sandbox`";
            warnings.push(at.child("allowedTools").problem(ignored));
        }
        let mut servers = servers::check(keys.mcp_servers, &allowed_tools, places, at, warnings)?;
        servers.iter().try_for_each(|server| super::servers::check(server, &allowed_tools, at))?;
        // codex lets a run read the resources of every server that it has started.
        servers.retain(|server| !servers::tools_of(&server.name, &allowed_tools).is_empty());
        let home = places.paths.home.clone();
        Ok(Self { sandbox, add_dirs, network_access, auto_review, home, servers, allowed_tools })
    }

    fn writes_files(&self) -> bool {
        self.sandbox != Sandbox::ReadOnly || self.auto_review
    }

    fn add_dirs(&self) -> &[PathBuf] {
        &self.add_dirs
    }
}
