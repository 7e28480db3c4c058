//! Just enough of an MCP client for the scripted agent to call the km tools.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Launch {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

pub struct Km {
    server: Child,
    answers: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Km {
    /// Starts the server that the value of claude's `--mcp-config` names `km`.
    pub fn start(mcp_config: &str) -> Result<Self> {
        let config: Value = serde_json::from_str(mcp_config).context("--mcp-config is not inline JSON")?;
        let launch =
            Launch::deserialize(&config["mcpServers"]["km"]).context("--mcp-config has no km server")?;
        let mut command = Command::new(launch.command);
        command.args(launch.args).envs(launch.env).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().context("cannot start the km server")?;
        let answers = BufReader::new(server.stdout.take().context("the km server has no output")?).lines();
        let mut km = Self { server, answers, last_id: 0 };
        let client = json!({ "name": "scripted-agent", "version": env!("CARGO_PKG_VERSION") });
        km.request(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        )?;
        km.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(km)
    }

    /// The text of the tool's answer.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<String> {
        let result = self.request("tools/call", json!({ "name": tool, "arguments": arguments }))?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        ensure!(result["isError"] != true, "the km tool {tool} failed: {text}");
        Ok(text.into())
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.send(&json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }))?;
        loop {
            let message: Value = serde_json::from_str(&self.answers.next().context("the km server left")??)?;
            if message["id"] == self.last_id {
                ensure!(message["error"].is_null(), "the km server refused {method}: {}", message["error"]);
                return Ok(message["result"].clone());
            }
        }
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        let input = self.server.stdin.as_mut().context("the km server has no input")?;
        Ok(input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Km {
    fn drop(&mut self) {
        // Whatever this misses, the supervisor ends with the rest of the run's process group.
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
