//! A run's km server, used as its CLI would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::World;

impl World {
    /// Starts the km server as run N's CLI would, and gives its answers to these requests.
    pub fn use_tools(&self, run: usize, requests: &[(&str, Value)]) -> Vec<Value> {
        let argv = self.agents.run(run).argv;
        let config = &argv[argv.iter().position(|word| word == "--mcp-config").unwrap() + 1];
        let km = serde_json::from_str::<Value>(config).unwrap()["mcpServers"]["km"].take();
        let mut command =
            self.command(&Vec::from_iter(km["args"].as_array().unwrap().iter().filter_map(Value::as_str)));
        command
            .envs(km["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        ask_server(&mut command, requests).split_off(1)
    }

    pub fn use_tool(&self, run: usize, tool: &str, arguments: Value) -> Value {
        self.use_tools(run, &[tool_call(tool, arguments)]).remove(0)
    }
}

/// An MCP server's answers to `initialize`, and then to these requests.
pub fn ask_server(command: &mut Command, requests: &[(&str, Value)]) -> Vec<Value> {
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let mut answers = Vec::new();
    for (id, (method, params)) in [("initialize", hello)].iter().chain(requests).enumerate() {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
            .unwrap();
        answers
            .push(serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["result"].take());
    }
    drop(input);
    assert!(server.wait().unwrap().success());
    answers
}

pub fn tool_call(name: &str, arguments: Value) -> (&'static str, Value) {
    ("tools/call", json!({"name": name, "arguments": arguments}))
}
