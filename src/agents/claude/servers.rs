//! The owner's MCP servers, for claude.

use serde_json::{Value, json};

use crate::agents::findings::Fields;
use crate::agents::servers::{Server, Slot, Transport};

/// Its entry in `--mcp-config`. claude fills in each `${NAME}` from its environment, in one pass.
pub fn entry(server: &Server) -> Value {
    let mut entry = match server.transport {
        Transport::Stdio => json!({"type": "stdio"}),
        Transport::Http => json!({"type": "http"}),
        Transport::Sse => json!({"type": "sse"}),
    };
    let mut args = Vec::new();
    for (slot, variable) in server.variables() {
        let value = Value::from(format!("${{{variable}}}"));
        match slot {
            Slot::Command => entry["command"] = value,
            Slot::Argument => args.push(value),
            Slot::Env(name) => entry["env"][name] = value,
            Slot::Url => entry["url"] = value,
            Slot::Header(name) => entry["headers"][name] = value,
        }
    }
    if !args.is_empty() {
        entry["args"] = args.into();
    }
    entry
}

/// A server that claude will not load, as under a name that it keeps for itself, is not listed at all.
pub fn has_failed(name: &str, stdout: &str, _stderr: &str) -> bool {
    let mut events = stdout.lines().filter(|line| line.contains(r#""mcp_servers""#));
    let init = events.find_map(|line| serde_json::from_str(line).ok());
    init.is_some_and(|init: Value| {
        let is_up = |server: &Value| matches!(server.text("status"), "connected" | "pending");
        !init.list("mcp_servers").iter().any(|server| server["name"] == name && is_up(server))
    })
}
