//! A command's round trip through the binary's own bridge, to a tab that answers at once.

use std::net::TcpListener;
use std::time::Duration;
use std::{fs, thread};

use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::World;
use crate::measure::{ms, row, scaled, timed};

const TOKEN: &str = "a-token-for-this-benchmark-and-nothing-else";

/// Somebody who calls a bridge, over a connection that is kept open.
pub struct Program {
    runtime: Runtime,
    http: Client,
    url: String,
    headers: Vec<(&'static str, String)>,
}

impl Program {
    pub fn new(url: &str, token: &str) -> Self {
        Self::with_headers(url, vec![("authorization", format!("Bearer {token}"))])
    }

    fn with_headers(url: &str, headers: Vec<(&'static str, String)>) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        #[allow(deprecated, reason = "it is the provider that the binary has")]
        // An error only says that there is one already.
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { runtime, http, url: url.into(), headers }
    }

    fn call(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        let mut request = self.http.request(method, format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default());
        let answer = self.runtime.block_on(async { request.send().await?.error_for_status()?.bytes().await });
        serde_json::from_slice(&answer.unwrap()).unwrap()
    }

    pub fn round_trip(&self) -> Duration {
        timed(|| {
            let command = json!({ "type": "sql", "mode": "all", "sql": "SELECT 1" });
            let id = self.call(Method::POST, "/runtime/commands", Some(command))["id"].take();
            let path = format!("/runtime/commands/{}?waitMs=10000", id.as_str().unwrap());
            assert_eq!(self.call(Method::GET, &path, None)["status"], "completed");
        })
    }
}

pub fn run() {
    let world = World::with_older_workspace();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = world.command(&["bridge"]);
    let mut bridge =
        world.spawn(command.env_remove("AGENT_RUNTIME_URL").env("AGENT_RUNTIME_PORT", port.to_string()));
    bridge.wait_for_log("listens at");
    let settings: Value =
        serde_json::from_slice(&fs::read(world.path("km/agent-bridge.json")).unwrap()).unwrap();
    let secret = settings["bridgeSecret"].as_str().unwrap().to_owned();

    let url = format!("http://127.0.0.1:{port}");
    let headers = vec![("x-agent-runtime-secret", secret), ("x-agent-runtime-client-id", "tab".into())];
    let tab = Program::with_headers(&url, headers);
    let registration = json!({
        "audience": { "userId": "ada", "workspaceId": "notes" },
        "tokens": [{ "token": TOKEN, "label": "bench", "scope": "read-write", "userId": "ada", "workspaceId": "notes" }],
    });
    tab.call(Method::POST, "/runtime/clients/tab", Some(registration));

    let commands = scaled(2000);
    let answering = thread::spawn(move || {
        for _ in 0..commands {
            let id = tab.call(Method::GET, "/runtime/commands/next?clientId=tab", None)["commandId"].take();
            let path = format!("/runtime/commands/{}/result", id.as_str().unwrap());
            tab.call(Method::POST, &path, Some(json!({ "ok": true, "value": [] })));
        }
    });
    let program = Program::new(&url, TOKEN);
    let mut times: Vec<Duration> = (0..commands).map(|_| program.round_trip()).collect();
    answering.join().unwrap();
    times.sort();
    row("round trip with `waitMs`", [ms(times[commands / 2])]);
    row("the same, 99th percentile", [ms(times[commands * 99 / 100])]);
}
