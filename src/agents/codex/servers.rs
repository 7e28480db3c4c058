//! The owner's MCP servers, for codex. It takes them only on its command line, and fills in no variable there.

use reqwest::Url;

use super::setting;
use crate::agents::command::CommandLine;
use crate::agents::servers::{Server, Slot, Transport, VARIABLE_PREFIX, tools_of};
use crate::config::{Key, Problem};

/// As long as claude waits.
const START_WITHIN_SECONDS: u32 = 30;
/// A longer part of a URL's path is taken for a key.
const MAX_PLAIN_WORD_BYTES: usize = 16;
/// codex's own filter, and the only sign that a program did not start. `rmcp` would log what a server sent.
const LOG_FILTER: &str = "error,rmcp=off,opentelemetry_sdk=off,opentelemetry_otlp=off,codex_mcp_startup=warn,\
    codex_mcp::rmcp_client[{server_name}]=warn";

/// Refuses what codex cannot do. `at` is the runner.
pub fn check(server: &Server, allowed_tools: &[String], at: &Key) -> Result<(), Problem> {
    let is_pattern = |tool: &&str| *tool != "*" && tool.contains(['*', '(']);
    if let Some(tool) = tools_of(&server.name, allowed_tools).into_iter().find(is_pattern) {
        let name = &server.name;
        let refusal =
            format!("codex takes no pattern such as `{tool}`; name each tool, or `mcp__{name}` for all");
        return Err(at.child("allowedTools").problem(refusal));
    }
    let at = at.child("mcpServers").child(&server.name);
    match server.transport {
        Transport::Stdio => Ok(()),
        Transport::Sse => Err(at.child("type").problem(r#"codex has no "sse"; use the server's "http" address"#)),
        Transport::Http => at.child("url").require(
            is_plain(server.address()),
            format_args!(
                "codex takes a URL only on its command line, which others can see, so it may have no variable, \
                 login or query, and no word of over {MAX_PLAIN_WORD_BYTES} characters in its path; put the key in \
                 `headers`, or use claude"
            ),
        ),
    }
}

fn is_plain(address: &str) -> bool {
    !address.contains(['$', '@', '?', '#'])
        && Url::parse(address)
            .is_ok_and(|url| url.path().split('/').all(|word| word.len() <= MAX_PLAIN_WORD_BYTES))
}

pub fn add(line: &mut CommandLine, servers: &[&Server], allowed_tools: &[String]) {
    if servers.is_empty() {
        return;
    }
    line.env.push(("RUST_LOG".into(), LOG_FILTER.into()));
    setting(line, "shell_environment_policy.exclude", [format!("{VARIABLE_PREFIX}*"), "RUST_LOG".into()]);
    // Without it, a server that starts slowly is left out in silence. `required` would end the run with the server.
    setting(line, "mcp_optional_startup_grace_ms", (START_WITHIN_SECONDS + 5) * 1000);
    for server in servers {
        let key = |name: &str| format!("mcp_servers.{}.{name}", server.name);
        if server.transport == Transport::Stdio {
            setting(line, &key("command"), "/bin/sh");
            setting(line, &key("args"), ["-c", &script(server)]);
            setting(line, &key("env_vars"), Vec::from_iter(server.variables().map(|(_, name)| name)));
        } else {
            setting(line, &key("url"), server.address());
            let headers = server.variables().filter_map(|(slot, variable)| match slot {
                Slot::Header(name) => Some(format!(r#""{name}"="{variable}""#)),
                _ => None,
            });
            let headers = Vec::from_iter(headers).join(",");
            line.push(["-c", &format!("{}={{{headers}}}", key("env_http_headers"))]);
        }
        setting(line, &key("startup_timeout_sec"), START_WITHIN_SECONDS);
        // The list is the limit. An approval would not be one: some sandboxes and reviewers grant it.
        setting(line, &key("default_tools_approval_mode"), "approve");
        let tools = tools_of(&server.name, allowed_tools);
        if !tools.contains(&"*") {
            setting(line, &key("enabled_tools"), tools);
        }
    }
}

/// Puts the variables in their places. It holds only their names, so the shell reads no value as code.
fn script(server: &Server) -> String {
    let (mut exports, mut words) = (String::new(), String::new());
    for (slot, variable) in server.variables() {
        match slot {
            Slot::Env(name) => exports += &format!(r#"export {name}="${variable}"; "#),
            _ => words += &format!(r#" "${variable}""#),
        }
    }
    format!("{exports}exec{words}")
}

pub fn has_failed(name: &str, _stdout: &str, stderr: &str) -> bool {
    let signs = ["startup failed", "unavailable"]
        .map(|words| format!(r#": MCP server {words} server_name="{name}""#));
    signs.iter().any(|sign| stderr.contains(sign))
}
