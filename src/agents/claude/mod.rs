//! Claude Code.

mod config;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::process::Output;

use serde_json::{Map, Value, json};

pub use self::config::Claude;
use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::{Events, Reader};
use crate::util::json::parse_lossy;

impl Agent for Claude {
    const CLI: Option<Cli> = Some(Cli {
        help: &["--help"],
        login: &["auth", "login"],
        login_status: &["auth", "status"],
        login_flags: &["--restricted"],
        is_plan,
        // `CLAUDE_CODE_OAUTH_TOKEN` matches none on purpose: it is the plan's own token.
        billing_variables: &["ANTHROPIC_", "CLAUDE_CODE_API_KEY", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_USE_"],
        folder_variables: &["CLAUDE_CONFIG_DIR"],
        secret_variables: &["CLAUDE_CODE_OAUTH_TOKEN"],
        resume: "--resume",
        session_prefix: "",
        refusals: stream::REFUSALS,
        reads_whole_disk: false,
    });

    fn command(&self, line: &mut CommandLine, &Launch { runner, km, resume }: &Launch) {
        // Or `@path` in a note would send that file to the model.
        line.env.push(("CLAUDE_CODE_DISABLE_ATTACHMENTS".into(), "1".into()));
        line.push(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]);

        let mut servers = json!({"mcpServers": {}});
        if let Some(km) = km {
            // claude hands its whole environment to the server, so `km.inherited` needs no mention.
            let command = unexpanded(line, &km.program.to_string_lossy());
            let args: Vec<_> = km.args.iter().map(|arg| unexpanded(line, arg)).collect();
            let env: Map<_, _> =
                km.env.iter().map(|(name, value)| (name.clone(), unexpanded(line, value).into())).collect();
            servers["mcpServers"]["km"] = json!({"command": command, "args": args, "env": env});
        }
        line.push(["--mcp-config", &servers.to_string(), "--strict-mcp-config"]);

        if self.inherit_settings {
            line.push(["--setting-sources", "project,local"]);
        } else {
            line.push(["--restricted"]);
        }
        // The user's settings, where an installed plugin is enabled, are never loaded.
        if !self.allowed_plugins.is_empty() {
            let enabled: Value = self.allowed_plugins.iter().map(|id| (id, true)).collect();
            line.push(["--settings", &json!({"enabledPlugins": enabled}).to_string()]);
        }
        // `--allowedTools` only approves. What exists is up to `--tools`, which drops a name with a pattern.
        let rules = self.allowed_tools.iter().map(String::as_str);
        let built_in: BTreeSet<_> = rules
            .clone()
            .map(|rule| rule.split_once('(').map_or(rule, |(tool, _)| tool).trim())
            .filter(|tool| !tool.starts_with("mcp__"))
            .collect();
        let uses_skills = built_in.contains("Skill");
        line.push(["--tools", &Vec::from_iter(built_in).join(","), "--permission-mode", "dontAsk"]);
        // It would take the skills away too.
        if !uses_skills {
            line.push(["--disable-slash-commands"]);
        }
        line.push([
            "--allowedTools",
            &Vec::from_iter(km.map(|_| "mcp__km").into_iter().chain(rules)).join(","),
        ]);
        line.option("--model", runner.model.as_deref());
        line.option("--effort", runner.effort.as_deref());
        line.option("--resume", resume);
    }

    fn reader(lines: Lines) -> Box<dyn Reader> {
        stream::Stream::reader(lines)
    }

    fn recognizes(start: &str) -> bool {
        start.is_empty() || start.contains("{\"")
    }
}

fn is_plan(status: &Output) -> bool {
    let status: Value = parse_lossy(&status.stdout).unwrap_or_default();
    matches!(status["authMethod"].as_str(), Some("claude.ai" | "oauth_token"))
}

/// claude expands `${NAME}` in a server's config and has no escape for it, so text that holds
/// one travels as the value of a variable.
fn unexpanded(line: &mut CommandLine, text: &str) -> String {
    if !text.contains("${") {
        return text.to_owned();
    }
    let name = format!("KM_AGENT_DISPATCH_LITERAL_{}", line.env.len());
    let reference = format!("${{{name}}}");
    line.env.push((name, text.to_owned()));
    reference
}
