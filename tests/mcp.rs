//! `km-agent-dispatch mcp` as a client sees it. The tools' work on a graph is tested in `src/km/mcp`.
#![cfg(test)]

#[path = "e2e/harness/ports.rs"]
mod ports;

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(30);
const CHANNEL_PORT: &str = "KM_AGENT_DISPATCH_CHANNEL_PORT";

struct Server {
    process: Child,
    messages: Receiver<Value>,
    folder: TempDir,
    /// Stands where the bridge would, and answers nothing.
    bridge: TcpListener,
}

impl Server {
    fn start(tokens: Value, variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("agent-token.json"), tokens.to_string()).unwrap();
        let bridge = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_km-agent-dispatch"))
            .arg("mcp")
            .env_clear()
            .envs([("HOME", folder.path()), ("AGENT_RUNTIME_CONFIG_DIR", folder.path())])
            .env("AGENT_RUNTIME_URL", format!("http://{}", bridge.local_addr().unwrap()))
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        std::thread::spawn(move || {
            lines.try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        Self { process, messages, folder, bridge }
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn receive(&self) -> Value {
        self.messages.recv_timeout(PATIENCE).unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": method, "method": method, "params": params}));
        self.receive()
    }

    /// Returns the server's capabilities.
    fn initialize(&mut self) -> Value {
        let client = json!({"name": "test", "version": "1"});
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let mut answer = self.ask("initialize", params);
        self.send(json!({"method": "notifications/initialized"}));
        answer["result"]["capabilities"].take()
    }

    fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let answer = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(answer["result"]["isError"], true, "{answer}");
        answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// As [`Self::close`], for a server that must have left the bridge alone.
    fn finish(self) -> String {
        self.bridge.set_nonblocking(true).unwrap();
        assert_eq!(self.bridge.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "the bridge was asked");
        self.close()
    }

    /// Closes the server's input, and returns what it wrote to standard error.
    fn close(mut self) -> String {
        assert!(self.process.wait().unwrap().success());
        std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap()
    }
}

fn paired() -> Value {
    json!({"token": "of-default"})
}

fn post(port: u16, headers: &str, body: &str) -> u16 {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let request =
        format!("POST / HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n", body.len());
    // The listener may answer and hang up before it has read everything.
    let _ = stream.write_all((request + body).as_bytes());
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}

#[test]
fn the_probe_is_declined_and_the_tools_are_listed_though_the_bridge_is_silent() {
    let mut server = Server::start(paired(), &[]);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    assert_eq!(server.ask("server/discover", json!({"_meta": meta}))["error"]["code"], -32601);
    assert_eq!(server.initialize(), json!({"tools": {}}));
    let listed = server.ask("tools/list", json!({}));
    let summary = |tool: &Value| {
        assert!(tool["description"].is_string() && tool["inputSchema"]["type"] == "object", "{tool}");
        let access = if tool["annotations"]["readOnlyHint"] == true { "reads" } else { "writes" };
        format!("{} {access} {}", tool["name"], tool["inputSchema"]["required"]).replace('"', "")
    };
    let wanted = [
        "get_block reads null",
        "subtree reads null",
        "backlinks reads null",
        "grouped_backlinks reads [ref]",
        "page reads [name]",
        "daily_note reads [date]",
        "search reads [query]",
        "sql_query reads [sql]",
        "guide reads null",
        "memory_index reads [ref]",
        "comments reads null",
        "read_media reads [ref]",
        "recent_changes reads null",
        "block_history reads [id]",
        "list_contributors reads null",
        "create_block writes [parentId,content]",
        "update_block writes [id]",
        "move_block writes [id,parentId,position]",
        "delete_block writes [id]",
        "restore_block writes [id]",
        "append_markdown writes [target,markdown]",
        "edit_block writes [id,old,new]",
        "create_page writes null",
        "add_comment writes [target]",
        "add_media writes [content,filename]",
        "create_contributor writes [name]",
        "read_more reads [cursor]",
    ];
    assert_eq!(listed["result"]["tools"].as_array().unwrap().iter().map(summary).collect::<Vec<_>>(), wanted);
    assert_eq!(server.close(), "");
}

#[test]
fn a_bad_call_is_explained_and_never_reaches_the_bridge() {
    let mut server = Server::start(paired(), &[("KM_MCP_BLOCKED_WIKILINKS", "[]")]);
    server.initialize();
    for (tool, arguments, reason) in [
        ("eval", json!({}), "get_block"),
        ("get_block", json!({"id": 1}), "arguments.id"),
        ("update_block", json!({"id": "b"}), "`content`"),
        (
            "update_block",
            json!({"id": "b", "properties": {}, "replaceProperties": true}),
            "replaceProperties",
        ),
        ("update_block", json!({"id": "b", "properties": {"agent:status": "done"}}), "agent:status"),
        ("move_block", json!({"id": "b", "position": {"kind": "last"}}), "parentId"),
        ("move_block", json!({"id": "b", "parentId": null, "position": {"kind": "after"}}), "siblingId"),
        ("read_more", json!({"cursor": "0-2"}), "no longer kept"),
        ("sql_query", json!({"sql": "DELETE FROM blocks"}), "SELECT"),
    ] {
        let refusal = server.refusal(tool, arguments);
        assert!(refusal.contains(reason), "{refusal}");
    }
    server.finish();
}

#[test]
fn a_broken_list_of_pages_stops_writes() {
    let mut server = Server::start(paired(), &[("KM_MCP_BLOCKED_WIKILINKS", "[claude")]);
    server.initialize();
    assert!(server.refusal("delete_block", json!({"id": "b"})).contains("KM_MCP_BLOCKED_WIKILINKS"));
    assert!(server.finish().contains("KM_MCP_BLOCKED_WIKILINKS"));
}

#[test]
fn the_profile_is_the_named_one_else_the_daemons_else_the_default() {
    let all = json!({"token": "of-default", "profiles": {"agent-dispatch": {"token": "ours"}, "x": {"token": "of-x"}}});
    for (tokens, profile, wanted) in
        [(all.clone(), "x", "of-x"), (all, "", "ours"), (paired(), "", "of-default")]
    {
        let mut server = Server::start(tokens, &[("AGENT_RUNTIME_PROFILE", profile)]);
        server.initialize();
        let (bridge, (sender, headers)) = (server.bridge.try_clone().unwrap(), channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(bridge.accept().unwrap().0).lines().map(Result::unwrap);
            sender.send(lines.find(|line| line.starts_with("authorization")))
        });
        server.refusal("page", json!({"name": "x"}));
        assert_eq!(headers.recv_timeout(PATIENCE).unwrap(), Some(format!("authorization: Bearer {wanted}")));
        server.finish();
    }
}

#[test]
fn only_a_local_program_with_the_secret_reaches_the_session() {
    let port = ports::vacant_port();
    let mut server = Server::start(paired(), &[(CHANNEL_PORT, &port.to_string())]);
    assert_eq!(server.initialize()["experimental"], json!({"claude/channel": {}}));
    let secret = std::fs::read_to_string(server.folder.path().join("agent-dispatch-channel.secret")).unwrap();
    let (secret, json) =
        (format!("x-km-channel-secret: {}\r\n", secret.trim()), "content-type: application/json\r\n");
    let (good, event) = (format!("{secret}{json}"), r#"{"content":"refused"}"#);
    assert_eq!(post(port, json, event), 401);
    assert_eq!(post(port, &format!("x-km-channel-secret: {}\r\n{json}", "0".repeat(64)), event), 401);
    assert_eq!(post(port, &format!("{good}origin: http://localhost\r\n"), event), 403);
    assert_eq!(post(port, &format!("{secret}content-type: text/plain\r\n"), event), 415);
    assert_eq!(post(port, &good, "{}"), 400);
    assert_eq!(post(port, &good, &" ".repeat((10 << 20) + 1)), 413);
    assert_eq!(post(port, &good, r#"{"content":"do it","meta":{"block_id":"b","attempt":1}}"#), 200);
    let notification = server.receive();
    assert_eq!(notification["method"], "notifications/claude/channel");
    assert_eq!(
        notification["params"],
        json!({"content": "do it", "meta": {"block_id": "b", "attempt": "1"}})
    );
    server.finish();
}

#[test]
fn the_tools_outlive_a_channel_that_cannot_listen() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for port in [taken.local_addr().unwrap().port().to_string(), "many".to_owned()] {
        let mut server = Server::start(paired(), &[(CHANNEL_PORT, &port)]);
        assert_eq!(server.initialize(), json!({"tools": {}}));
        assert_eq!(server.ask("tools/list", json!({}))["result"]["tools"][0]["name"], "get_block");
        assert!(server.close().contains("no channel"));
    }
}
