//! A run's km server, used as its CLI would.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};

use serde_json::{Value, json};

use super::{Process, World, wait_for};

impl World {
    /// The km server, as run N's CLI would start it.
    fn km_server(&self, run: usize) -> Command {
        let argv = self.agents.run(run).argv;
        let config = &argv[argv.iter().position(|word| word == "--mcp-config").unwrap() + 1];
        let km = serde_json::from_str::<Value>(config).unwrap()["mcpServers"]["km"].take();
        let mut command =
            self.command(&Vec::from_iter(km["args"].as_array().unwrap().iter().filter_map(Value::as_str)));
        command
            .envs(km["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        command
    }

    pub fn use_tools(&self, run: usize, requests: &[(&str, Value)]) -> Vec<Value> {
        ask_server(&mut self.km_server(run), requests).split_off(1)
    }

    /// For a call that does not return at once.
    pub fn begin_call(&self, run: usize, tool: &str, arguments: Value) -> PendingCall {
        let mut server = self.spawn(self.km_server(run).stdin(Stdio::piped()));
        let mut input = server.take_stdin();
        lines(&[tool_call(tool, arguments)]).for_each(|line| writeln!(input, "{line}").unwrap());
        PendingCall { server, _input: input }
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
    let mut answers = Vec::new();
    for line in lines(requests) {
        writeln!(input, "{line}").unwrap();
        answers
            .push(serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["result"].take());
    }
    drop(input);
    assert!(server.wait().unwrap().success());
    answers
}

/// `initialize`, and then the requests.
fn lines(requests: &[(&str, Value)]) -> impl Iterator<Item = Value> {
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let all = [("initialize", hello)].into_iter().chain(requests.iter().cloned()).enumerate();
    all.map(|(id, (method, params))| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
}

pub struct PendingCall {
    server: Process,
    _input: ChildStdin,
}

impl PendingCall {
    /// The JSON that is the result's text, if that has come.
    pub fn result(&self) -> Option<Value> {
        let answer: Value = self.server.stdout().lines().nth(1)?.parse().ok()?;
        answer["result"]["content"][0]["text"].as_str()?.parse().ok()
    }

    #[track_caller]
    pub fn wait(&self) -> Value {
        wait_for("the call's result", || self.result())
    }
}

pub fn tool_call(name: &str, arguments: Value) -> (&'static str, Value) {
    ("tools/call", json!({"name": name, "arguments": arguments}))
}
