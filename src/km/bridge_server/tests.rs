use reqwest::Method;
use serde_json::{Value, json};

use super::*;
use crate::limits::MAX_BODY_BYTES;

const TAB_ID: &str = "22d5903c-77ed-49a8-923f-3240a83120ec";

type Headers<'a> = &'a [(&'a str, &'a str)];
const TAB: Headers = &[(SECRET_HEADER, "secret"), (CLIENT_HEADER, TAB_ID)];
const WRITER: Headers = &[("authorization", "Bearer writer")];
const READER: Headers = &[("authorization", "Bearer reader")];
const STRANGER: Headers = &[("authorization", "Bearer stranger")];

struct Server {
    bridge: Bridge,
    url: String,
    client: reqwest::Client,
}

impl Server {
    async fn start() -> Self {
        let allowed_origins = vec!["https://notes.example".into()];
        let bridge = Bridge::new(Options { secret: "secret".into(), allowed_origins, allow_network: false });
        let listener = bridge.bind(([127, 0, 0, 1], 0).into()).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(bridge.clone().serve(listener));
        let server = Self { bridge, url, client: crate::util::https::local().build().unwrap() };
        let registration = json!({
            "audience": { "userId": "ada", "workspaceId": "d0cdb3b4-70ac-576b-a830-4e6e6ae84a59" },
            "tokens": [
                { "token": "writer", "label": "dispatch", "scope": "read-write" },
                { "token": "reader", "scope": "read-only" },
            ],
        });
        let answer = server.post(&format!("/runtime/clients/{TAB_ID}"), TAB, registration).await;
        assert_eq!(answer, (200, json!({ "ok": true })));
        server
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        headers: Headers<'_>,
        body: String,
    ) -> reqwest::Response {
        let request = self.client.request(method, format!("{}{path}", self.url)).body(body);
        headers
            .iter()
            .fold(request, |request, &(name, value)| request.header(name, value))
            .send()
            .await
            .unwrap()
    }

    async fn get(&self, path: &str, headers: Headers<'_>) -> (u16, Value) {
        parsed(self.send(Method::GET, path, headers, String::new()).await).await
    }

    async fn get_text(&self, path: &str, headers: Headers<'_>) -> String {
        self.send(Method::GET, path, headers, String::new()).await.text().await.unwrap()
    }

    async fn post(&self, path: &str, headers: Headers<'_>, body: impl ToString) -> (u16, Value) {
        parsed(self.send(Method::POST, path, headers, body.to_string()).await).await
    }

    async fn take(&self) -> String {
        self.get_text(&format!("/runtime/commands/next?clientId={TAB_ID}"), TAB).await
    }

    /// The path of a command that the tab has taken.
    async fn delivered(&self) -> String {
        let (_, accepted) = self.post("/runtime/commands", WRITER, json!({ "type": "ping" })).await;
        self.take().await;
        format!("/runtime/commands/{}", accepted["id"].as_str().unwrap())
    }
}

async fn parsed(response: reqwest::Response) -> (u16, Value) {
    (response.status().as_u16(), crate::util::json::parse_lossy(&response.bytes().await.unwrap()).unwrap())
}

/// Clocks, new ids and the wording of errors are compared by their JSON type alone.
fn stable(value: &Value) -> Value {
    let varies = |key: &str| key.ends_with("At") || ["clientLastSeen", "id", "error"].contains(&key);
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, v)| {
                (key, if varies(key) { json!([v.is_number(), v.is_string()]) } else { stable(v) })
            })
            .collect(),
        Value::Array(items) => items.iter().map(stable).collect(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn every_recorded_route_answers_as_the_real_bridge_did() {
    let recorded: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/bridge/http.json")).unwrap();
    let server = Server::start().await;
    let (small, large) = (server.delivered().await, server.delivered().await);
    server.post(&format!("{small}/result"), TAB, json!({ "ok": true, "value": null })).await;
    assert_eq!(server.post(&format!("{large}/result"), TAB, " ".repeat(MAX_BODY_BYTES + 1)).await.0, 413);

    for (route, real) in recorded.as_object().unwrap() {
        let (status, body) = match route.as_str() {
            "POST /runtime/commands" => {
                server.post("/runtime/commands", WRITER, json!({ "type": "ping" })).await
            }
            "GET /runtime/whoami, unknown token" => server.get("/runtime/whoami", STRANGER).await,
            "GET /runtime/commands/ID" => server.get(&small, WRITER).await,
            "GET /runtime/commands/ID, result over 10 MiB" => server.get(&large, WRITER).await,
            "GET /runtime/commands/ID, unknown" => server.get("/runtime/commands/nope", WRITER).await,
            "GET /runtime/events/next?afterSeq=0" => {
                let published = server.post("/runtime/events", TAB, &real["body"]["events"][0]["event"]);
                let (page, published) = tokio::join!(server.get(&route[4..], WRITER), published);
                assert_eq!(published, (202, json!({ "ok": true, "seq": 1 })));
                page
            }
            _ => server.get(&route[4..], WRITER).await,
        };
        assert_eq!(stable(&json!({ "status": status, "body": body })), stable(real), "{route}");
    }
}

#[tokio::test]
async fn commands_results_and_events_pass_untouched() {
    let server = Server::start().await;
    let odd = r#""cut":"\ud83d", "big":12345678901234567890123,"n":1.50"#;
    let (_, accepted) =
        server.post("/runtime/commands", WRITER, format!(" {{\"type\":\"new\",{odd}}}\n")).await;
    let id = accepted["id"].as_str().unwrap();
    assert_eq!(server.take().await, format!(r#"{{"type":"new",{odd},"commandId":"{id}"}}"#));

    server.post(&format!("/runtime/commands/{id}/result"), TAB, format!("{{{odd}}}")).await;
    assert!(server.get_text(&format!("/runtime/commands/{id}"), WRITER).await.contains(odd));
    server.post("/runtime/events", TAB, format!("{{{odd}}}")).await;
    assert!(server.get_text("/runtime/events/next?afterSeq=0", WRITER).await.contains(odd));
}

#[tokio::test]
async fn wait_ms_answers_when_the_result_is_in() {
    let server = Server::start().await;
    let path = server.delivered().await;
    let waiting = format!("{path}?waitMs=60000");
    let ((_, record), ()) = tokio::join!(server.get(&waiting, WRITER), async {
        assert_eq!(server.get(&format!("{path}?waitMs=20"), WRITER).await.1["status"], "delivered");
        server.post(&format!("{path}/result"), TAB, json!({ "ok": true, "value": 7 })).await;
    });
    assert_eq!(record["result"]["value"], 7);
    let idle = format!("/runtime/commands/next?clientId={TAB_ID}&timeoutMs=1");
    assert_eq!(server.get(&idle, TAB).await, (200, Value::Null));
}

#[tokio::test]
async fn each_route_wants_its_own_credential() {
    let server = Server::start().await;
    let path = server.delivered().await;
    for (headers, status) in [(WRITER, 200), (TAB, 200), (READER, 403), (STRANGER, 401), (&[], 401)] {
        assert_eq!(server.get(&path, headers).await.0, status);
    }
    let result = format!("{path}/result");
    for headers in [WRITER, &[(SECRET_HEADER, "secreT")], &[(SECRET_HEADER, "")]] {
        for path in ["/runtime/clients/x", "/runtime/events", &result] {
            assert_eq!(server.post(path, headers, "{}").await.0, 401, "{path}");
        }
        for path in ["/runtime/commands/next?clientId=x", "/health?detail=1"] {
            assert_eq!(server.get(path, headers).await.0, 401, "{path}");
        }
    }
    let other_tab = &[(SECRET_HEADER, "secret"), (CLIENT_HEADER, "other")];
    assert_eq!(server.post(&result, other_tab, "{}").await.0, 403);
    assert_eq!(server.post("/runtime/events", other_tab, "{}").await.0, 409);

    let detail = server.get_text("/health?detail=1", TAB).await;
    assert!(detail.contains(TAB_ID) && detail.contains("ping") && !detail.contains("writer"), "{detail}");
}

#[tokio::test]
async fn a_read_only_token_only_reads() {
    let server = Server::start().await;
    for (command, status) in [
        (r#"{"type":"get-block"}"#, 202),
        (r#"{"type":"sql","sql":"SELECT 1"}"#, 202),
        (r#"{"type":"sql","sql":"SELECT 1","mode":"execute"}"#, 403),
        (r#"{"type":"sql","sql":"WITH x AS (SELECT 1) DELETE FROM blocks"}"#, 403),
        (r#"{"type":"update-block"}"#, 403),
        (r#"{"type":"ping","type":"delete-block"}"#, 403),
    ] {
        assert_eq!(server.post("/runtime/commands", READER, command).await.0, status, "{command}");
    }
}

#[tokio::test]
async fn bad_requests_are_refused_with_a_reason() {
    let server = Server::start().await;
    let huge = " ".repeat(MAX_BODY_BYTES + 1);
    for (body, wanted) in [("", 400), ("[]", 400), ("{}", 400), (r#"{"type":1}"#, 400), (&huge, 413)] {
        let (status, answer) = server.post("/runtime/commands", WRITER, body).await;
        assert_eq!((status, answer["error"].is_string()), (wanted, true));
    }
    assert_eq!(server.get("/runtime/events/next?afterSeq=x", WRITER).await.0, 400);
    assert_eq!(server.get("/nowhere", WRITER).await.0, 404);
}

#[tokio::test]
async fn only_known_origins_and_loopback_hosts_get_in() {
    let server = Server::start().await;
    for origin in
        ["http://localhost:5173", "http://[::1]:1", "https://stvad.github.io", "https://notes.example"]
    {
        for (method, status) in [(Method::OPTIONS, 204), (Method::GET, 401)] {
            let response = server.send(method, "/runtime/whoami", &[("origin", origin)], String::new()).await;
            assert_eq!(response.status(), status);
            assert_eq!(response.headers()["access-control-allow-origin"], origin);
            let allowed = response.headers()["access-control-allow-headers"].to_str().unwrap();
            assert!(allowed.contains(SECRET_HEADER) && allowed.contains(CLIENT_HEADER));
        }
    }
    for header in [
        ("origin", "null"),
        ("origin", "http://localhost.example"),
        ("origin", "https://stvad.github.io.example"),
        ("host", "127.0.0.1.example:8787"),
    ] {
        assert_eq!(server.get("/health", &[header]).await.0, 403, "{header:?}");
    }
}

#[tokio::test]
async fn an_address_beyond_loopback_needs_consent() {
    let error = Bridge::new(Options::default()).bind(([0, 0, 0, 0], 0).into()).await.unwrap_err();
    assert!(error.to_string().contains("AGENT_RUNTIME_ALLOW_NETWORK"));
}

#[tokio::test]
async fn a_tab_that_hangs_up_its_poll_is_gone_at_once_with_what_it_held() {
    let server = Server::start().await;
    let held = server.delivered().await;
    let is_polling = async {
        while !server.bridge.with_hub(|hub, _| hub.tabs.are_all_polling()) {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        command = server.take() => panic!("{command}"),
        () = is_polling => {}
    }
    let (_, record) = server.get(&format!("{held}?waitMs=30000"), WRITER).await;
    assert_eq!(record["result"]["error"]["name"], "ClientGone");
    assert_eq!(server.get("/runtime/whoami", WRITER).await.0, 401);
}

#[tokio::test]
async fn a_read_only_token_may_send_the_later_commands_that_only_read() {
    let server = Server::start().await;
    let reading =
        ["view-outline", "view-memory-index", "comments", "block-history", "resolve-block-id", "read-media"];
    let others = ["watch-events", "add-comment", "append-markdown", "create-page", "preview"];
    for (kinds, status) in [(&reading[..], 202), (&others[..], 403)] {
        for kind in kinds {
            assert_eq!(
                server.post("/runtime/commands", READER, json!({ "type": kind })).await.0,
                status,
                "{kind}"
            );
        }
    }
}
