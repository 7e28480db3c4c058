//! Claude Code.

mod ask_for;
mod config;
mod path_rule;
mod read_hook;
mod rules;
mod servers;
mod stream;
#[cfg(test)]
mod tests;

use std::process::Output;

use serde_json::{Map, Value, json};

pub use self::config::Claude;
pub use self::read_hook::ReadRequest;
use self::rules::Rules;
use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::{Events, Reader};
use super::servers::Server;
use crate::config::AgentSettings;
use crate::km::mcp::Permissions;
use crate::util::json::parse_lossy;

/// claude's own instructions promise the model a later turn when a background command ends.
const BACKGROUND_COMMANDS: &str = "Every command that is still running in the background is ended when you give your \
final message, and you get no later turn. If you need a command's result, wait for it before you answer.";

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
        shell_script_variable: Some("CLAUDE_ENV_FILE"),
        resume: "--resume",
        session_prefix: "",
        refusals: stream::REFUSALS,
        has_server_failed: servers::has_failed,
        reads_whole_disk: false,
    });

    fn command(&self, line: &mut CommandLine, &Launch { runner, km, servers, resume }: &Launch) {
        // Or `@path` in a note would send that file to the model.
        line.env.push(("CLAUDE_CODE_DISABLE_ATTACHMENTS".into(), "1".into()));
        line.push(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]);

        let (rules, asking) = (Rules::new(&self.allowed_tools), Rules::new(&self.ask_for));
        let asked = ask_for::tools(&asking);
        // A hook and the owner would both be asked, and the first answer would count.
        let hooks =
            read_hook::hooks(&rules, &runner.cwd).into_iter().filter(|(tool, _)| !asked.contains(tool));
        let (hooked, hooks): (Vec<_>, Vec<_>) = hooks.unzip();

        let mut config = json!({"mcpServers": {}});
        if let Some(km) = km {
            // claude hands its whole environment to the server, so `km.inherited` needs no mention.
            let command = unexpanded(line, &km.program.to_string_lossy());
            let mut args = km.args.clone();
            if self.asks_owner() {
                args.extend(asked.iter().map(|tool| format!("--ask-for={tool}")));
                args.extend(hooked.iter().map(|tool| format!("--leave-to-hook={tool}")));
            }
            let args: Vec<_> = args.iter().map(|arg| unexpanded(line, arg)).collect();
            let env: Map<_, _> =
                km.env.iter().map(|(name, value)| (name.clone(), unexpanded(line, value).into())).collect();
            config["mcpServers"]["km"] = json!({"command": command, "args": args, "env": env});
            if self.asks_owner() {
                config["mcpServers"]["km"]["timeout"] = ask_for::SERVER_TIMEOUT.into();
                line.env.push((ask_for::NO_BACKGROUND_LIMIT.0.into(), ask_for::NO_BACKGROUND_LIMIT.1.into()));
                line.push(["--permission-prompt-tool", &format!("mcp__km__{}", Permissions::NAME)]);
            }
        }
        for server in servers {
            config["mcpServers"][&server.name] = servers::entry(server);
        }
        line.push(["--mcp-config", &config.to_string(), "--strict-mcp-config"]);

        if self.inherit_settings {
            line.push(["--setting-sources", "project,local"]);
        } else {
            line.push(["--restricted"]);
        }
        let mut settings = Map::new();
        let must_ask =
            Vec::from_iter(hooked.into_iter().map(String::from).chain(ask_for::rules(&asking, &rules)));
        if !must_ask.is_empty() {
            settings.insert("permissions".into(), json!({"ask": must_ask}));
        }
        if !hooks.is_empty() {
            settings.insert("hooks".into(), json!({"PermissionRequest": hooks}));
        }
        // `dontAsk` would ask neither a hook nor the owner. In both modes, what nothing approves is denied.
        let mode = if settings.is_empty() { "dontAsk" } else { "default" };
        // The user's settings, where an installed plugin is enabled, are never loaded.
        if !self.allowed_plugins.is_empty() {
            let enabled = self.allowed_plugins.iter().map(|id| (id, true)).collect();
            settings.insert("enabledPlugins".into(), enabled);
        }
        if !settings.is_empty() {
            line.push(["--settings", &Value::Object(settings).to_string()]);
        }
        // `--allowedTools` only approves. What exists is up to `--tools`, which drops a name with a pattern.
        let tools = Vec::from_iter(&rules.tools() | &asking.tools());
        line.push(["--tools", &tools.join(","), "--permission-mode", mode]);
        // It would take the skills away too.
        if !tools.contains(&"Skill") {
            line.push(["--disable-slash-commands"]);
        }
        if tools.contains(&"Bash") {
            line.push(["--append-system-prompt", BACKGROUND_COMMANDS]);
        }
        let approvals = km.map(|_| "mcp__km".to_owned()).into_iter().chain(rules.approvals());
        line.push(["--allowedTools", &Vec::from_iter(approvals).join(",")]);
        line.option("--model", runner.model.as_deref());
        line.option("--effort", runner.effort.as_deref());
        line.option("--resume", resume);
    }

    fn servers(&self) -> &[Server] {
        &self.servers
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
