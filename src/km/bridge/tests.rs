//! The client against a bridge that follows a script, to reach the failures that a real one seldom shows.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use super::channel::{self, ChannelError};
use super::*;
use crate::util::json::parse_lossy;

/// A status and a body, or `None` to hang up.
type Reply = Option<(u16, String)>;

struct Scripted {
    client: Client,
    port: u16,
    folder: TempDir,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Scripted {
    /// Stops listening when the script ends.
    async fn start(script: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let (log, script) = (requests.clone(), script.into_iter());
        tokio::spawn(async move {
            for reply in script {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
                let length =
                    head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; length.unwrap_or(0)];
                stream.read_exact(&mut body).await.unwrap();
                log.lock().unwrap().push((head, serde_json::from_slice(&body).unwrap_or_default()));
                if let Some((status, body)) = reply {
                    let answer =
                        format!("HTTP/1.1 {status} -\r\nconnection: close\r\nlocation: /\r\n\r\n{body}");
                    let _ = stream.write_all(answer.as_bytes()).await;
                }
            }
        });
        let folder = TempDir::new().unwrap();
        let endpoint = Endpoint::new(&format!("http://127.0.0.1:{port}/"), folder.path(), "p").unwrap();
        let scripted = Self { client: Client::new(endpoint).unwrap(), port, folder, requests };
        scripted.pair("first");
        scripted
    }

    fn pair(&self, token: &str) {
        let tokens = json!({"profiles": {"p": {"token": token}}});
        std::fs::write(self.folder.path().join("agent-token.json"), tokens.to_string()).unwrap();
    }

    async fn ping(&self) -> Result<Value, BridgeError> {
        self.client.read(json!({"type": "ping"})).await
    }

    fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }
}

fn recorded(route: &str) -> Reply {
    let routes: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/bridge/http.json")).unwrap();
    Some((routes[route]["status"].as_u64().unwrap() as u16, routes[route]["body"].to_string()))
}

fn accepted() -> Reply {
    recorded("POST /runtime/commands")
}

fn completed() -> Reply {
    recorded("GET /runtime/commands/ID")
}

fn ok(body: Value) -> Reply {
    Some((200, body.to_string()))
}

fn status(status: u16) -> Reply {
    Some((status, "{}".into()))
}

#[tokio::test]
async fn every_recorded_result_is_understood() {
    let cases: Vec<Value> =
        parse_lossy(include_bytes!("../../../tests/fixtures/bridge/commands.json")).unwrap();
    let (mut missing, mut unsupported) = (Vec::new(), Vec::new());
    for case in &cases {
        let finished = ok(json!({"status": "completed", "result": case["result"]}));
        let bridge = Scripted::start([accepted(), finished]).await;
        match bridge.client.read(case["command"].clone()).await {
            Ok(value) => assert_eq!(json!({"ok": true, "value": value}), case["result"]),
            Err(error) => {
                assert!(!error.may_have_applied() && !error.is_disconnected(), "{error}");
                missing.extend(case["note"].as_str().filter(|_| error.is_missing_block()));
                unsupported.extend(case["note"].as_str().filter(|_| error.is_unsupported()));
            }
        }
    }
    let wanted = [
        "update-block of an unknown id",
        "reconcile under an unknown parent",
        "update-block of a deleted block",
        "reconcile under a deleted parent",
    ];
    assert_eq!((missing, unsupported), (wanted.to_vec(), vec!["unknown command"]));
}

#[tokio::test]
async fn identity_and_events_are_read_as_recorded() {
    let events = |query| recorded(&format!("GET /runtime/events/next{query}"));
    let script =
        [recorded("GET /runtime/whoami"), events(""), events("?afterSeq=0"), events("?afterSeq=999")];
    let bridge = Scripted::start(script).await;
    let me = bridge.client.whoami().await.unwrap();
    assert!(me.connected && !me.read_only && me.workspace_id.unwrap().starts_with("d0cdb3b4"));
    let event = Event { consumer: "agent-dispatch".into(), watcher: "mentions".into() };
    for (after, events, next_seq, reset) in
        [(None, vec![], 0, false), (Some(0), vec![event], 1, false), (Some(999), vec![], 1, true)]
    {
        assert_eq!(bridge.client.next_events(after).await, Ok(Events { events, next_seq, reset }));
    }
    assert!(bridge.requests()[3].0.contains("afterSeq=999"));
}

#[tokio::test]
async fn a_result_is_awaited_through_a_dropped_poll_and_a_slow_upload() {
    let half_a_pair = r#"{"status":"completed","result":{"ok":true,"value":"cut \ud83d"}}"#;
    let [pending, delivered, uploading] =
        ["pending", "delivered", "completed"].map(|s| ok(json!({"status": s})));
    let script = [accepted(), pending, None, delivered, uploading, Some((200, half_a_pair.into()))];
    let bridge = Scripted::start(script).await;
    assert_eq!(bridge.ping().await, Ok(json!("cut \u{fffd}")));
    assert!(
        bridge.requests()[1..].iter().all(|(head, _)| head.starts_with("GET") && head.contains("?waitMs="))
    );
}

#[tokio::test]
async fn a_failure_says_whether_the_command_may_have_run() {
    let gone = |delivered_at: Value| {
        let result = json!({"ok": false, "error": {"name": "ClientGone", "message": "gone"}});
        ok(json!({"status": "failed", "deliveredAt": delivered_at, "result": result}))
    };
    let too_large = recorded("GET /runtime/commands/ID, result over 10 MiB");
    let many = json!({"ok": true, "value": vec![0; 250_001]});
    for (script, wanted, may_have_applied) in [
        (vec![status(401)], "NoTab", false),
        (vec![status(503)], "NoTab", false),
        (vec![status(403)], "ReadOnly", false),
        (vec![status(413)], "TooLarge", false),
        (vec![accepted(), gone(Value::Null)], "NoTab", false),
        (vec![accepted(), gone(json!(1))], "Unknown", true),
        (vec![None, accepted(), completed()], "Unknown", true),
        (vec![accepted()], "Unknown", true),
        (vec![accepted(), status(401)], "Unknown", true),
        (vec![accepted(), status(404)], "Unknown", true),
        (vec![accepted(), ok(json!({"status": "delivered"})), completed()], "Unknown", true),
        (vec![accepted(), too_large], "TooLarge", true),
        (vec![accepted(), Some((200, " ".repeat(21 << 20)))], "TooLarge", true),
        (vec![accepted(), ok(json!({"status": "completed", "result": many}))], "TooManyValues", true),
        (vec![status(307), accepted(), completed()], "BadAnswer", true),
        (vec![Some((200, "<html>".into()))], "BadAnswer", true),
        (vec![accepted(), ok(json!([]))], "BadAnswer", true),
    ] {
        let mut bridge = Scripted::start(script).await;
        bridge.client.timeouts = Timeouts { result: Duration::ZERO, upload: Duration::ZERO };
        let error = bridge.ping().await.unwrap_err();
        assert!(format!("{error:?}").starts_with(wanted), "{error:?} is not {wanted}");
        assert_eq!(error.may_have_applied(), may_have_applied, "{error:?}");
    }
}

#[tokio::test]
async fn a_command_that_cannot_be_sent_has_not_run() {
    // Bound and not listening, so that no other test can take the port.
    let (socket, folder) = (TcpSocket::new_v4().unwrap(), TempDir::new().unwrap());
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let client = Client::new(Endpoint::new(&url, folder.path(), "p").unwrap().with_token("t")).unwrap();
    let error = client.write(json!({"type": "create-block"}), Author::Reply).await.unwrap_err();
    assert!(
        matches!(error, BridgeError::NoBridge { .. }) && error.is_disconnected() && !error.may_have_applied(),
        "{error:?}"
    );
    let huge = json!({"type": "create-block", "content": "x".repeat(10 << 20)});
    assert_eq!(client.write(huge, Author::Reply).await, Err(BridgeError::TooLarge { ran: false }));
}

#[tokio::test]
async fn the_token_is_read_when_needed_and_again_after_a_401() {
    let bridge = Scripted::start([accepted(), completed(), status(401), accepted(), completed()]).await;
    bridge.pair("");
    assert!(matches!(bridge.ping().await, Err(BridgeError::NotPaired { .. })));
    for token in ["old", "new"] {
        bridge.pair(token);
        bridge.ping().await.unwrap();
    }
    let is_new: Vec<_> = bridge.requests().iter().map(|(head, _)| head.contains("Bearer new")).collect();
    assert_eq!(is_new, [false, false, false, true, true]);
}

#[tokio::test]
async fn a_write_names_its_workspace_and_contributor() {
    for (author, wanted) in [
        (Author::Bookkeeping, json!({"workspaceId": "w 1", "contributorId": null, "undoable": false})),
        (Author::Reply, json!({"workspaceId": "w 1", "contributorId": "robot", "undoable": false})),
        (Author::Tool, json!({"workspaceId": "w 1", "contributorId": "robot"})),
    ] {
        let bridge = Scripted::start([accepted(), completed()]).await;
        let saved = bridge.folder.path().join("agent-contributors");
        std::fs::create_dir(&saved).unwrap();
        std::fs::write(saved.join("%5B%22p%22%2C%22w%201%22%5D.json"), r#"{"contributorId":"robot"}"#)
            .unwrap();
        bridge.client.in_workspace("w 1").write(json!({}), author).await.unwrap();
        assert_eq!(bridge.requests()[0].1, wanted);
    }
}

#[test]
fn a_child_finds_the_same_bridge_but_is_given_no_token() {
    let from = |folder: &str, variables: &[(&str, &str)]| {
        let lookup = |name: &str| {
            let name = name.strip_prefix("AGENT_RUNTIME_")?;
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        };
        Endpoint::from_variables(folder.as_ref(), "p", lookup)
    };
    assert_eq!(from("/c", &[("URL", "")]).unwrap().url(), "http://127.0.0.1:8787");
    for bad in [("PORT", "many"), ("URL", "localhost:1"), ("URL", "http://ada:secret@localhost")] {
        assert!(matches!(from("/c", &[bad]), Err(BridgeError::BadSetting(_))), "{bad:?}");
    }
    let variables = [("HOST", "::1"), ("PORT", "9"), ("TOKEN", "secret"), ("CONTRIBUTOR_ID", "none")];
    let parent = from("/c", &variables).unwrap();
    assert!(parent.is_paired() && parent.contributor(Some("w")).is_none());
    let given = Client::new(parent).unwrap().in_workspace("w").child_env();
    let given: Vec<_> = given.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let wanted = [
        "URL=http://[::1]:9",
        "CONFIG_DIR=/c",
        "PROFILE=p",
        "TOKEN_FILE=/c/agent-token.json",
        "CONTRIBUTOR_DIR=/c/agent-contributors",
        "CONTRIBUTOR_ID=none",
        "WORKSPACE=w",
    ];
    assert_eq!(given, wanted.map(|variable| format!("AGENT_RUNTIME_{variable}")));
}

#[tokio::test]
async fn a_channel_event_carries_the_secret_and_only_strings() {
    let listener = Scripted::start([status(200), status(401), None]).await;
    let file = listener.folder.path().join("new/secret");
    let post = async || {
        channel::post(listener.port, &file, "do", json!({"attempt": 1, "id": "b", "no": null})).await
    };
    post().await.unwrap();
    let secret = std::fs::read_to_string(&file).unwrap();
    assert_eq!((secret.len(), file.metadata().unwrap().permissions().mode() & 0o777), (65, 0o600));
    let (head, body) = &listener.requests()[0];
    assert!(head.contains(&format!("x-km-channel-secret: {}", secret.trim())));
    assert_eq!(*body, json!({"content": "do", "meta": {"attempt": "1", "id": "b"}}));
    assert!(matches!(post().await, Err(ChannelError::WrongSecret { .. })));
    assert!(post().await.unwrap_err().may_have_arrived());
    std::fs::write(&file, "\n").unwrap();
    assert!(matches!(post().await, Err(ChannelError::Secret { .. })));
}
