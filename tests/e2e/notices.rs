//! Notices reach the log and the owner's channels.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Script, World, is_alive, mentions, wait_for, wait_until};

const LOG: &str = "km/agent-dispatch-notices.log";

fn written(world: &World, file: &str) -> String {
    wait_for(file, || fs::read_to_string(world.path(file)).ok().filter(|text| text.ends_with('\n')))
}

fn logged(world: &World) -> Vec<Value> {
    written(world, LOG).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/s3cret", listener.local_addr().unwrap());
    (listener, url)
}

/// Answers one POST, and returns its body.
fn receive(listener: &TcpListener, status: &str) -> Value {
    let (mut stream, _) = wait_for("a webhook call", || listener.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /s3cret HTTP/1.1");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
    write!(stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").unwrap();
    body
}

#[test]
fn a_notice_reaches_every_channel_without_note_text_or_secrets() {
    let world = World::new();
    let ((hook, url), (proxy, proxy_url)) = (listen(), listen());
    for name in ["notify-send", "osascript"] {
        world.agents.install_script(name, r#"printf '%s\n' "$@" > args; mv args desktop"#);
    }
    let exec = ["sh", "-c", "env > part; mv part env"];
    world.configure(json!({ "runsPerHour": 1, "notify": { "desktop": true, "exec": exec, "webhook": url } }));
    let mut command = world.command(&[]);
    command.env("AGENT_RUNTIME_BRIDGE_SECRET", "dummy").env("AGENT_RUNTIME_TOKEN", world.notes.graph.token());
    let mut daemon = world.spawn(command.env("ALL_PROXY", proxy_url));
    daemon.wait_for_log("watching: ");
    world.notes.reach(&world.notes.mention("first"), "done");
    world.notes.mention("my diagnosis");

    let body = receive(&hook, "200 OK");
    let (title, text) = (body["title"].as_str().unwrap(), body["text"].as_str().unwrap());
    assert_eq!(body["kind"], "budget-exhausted");
    assert!(text.contains("runsPerHour") && !body.to_string().contains("diagnosis"), "{body}");
    assert!(proxy.accept().is_err());
    assert_eq!(logged(&world)[0]["text"], text);
    assert!(written(&world, "desktop").ends_with(&format!("--\n{title}\n{text}\n")));
    daemon.wait_for_log(text);

    let env = written(&world, "env");
    let mut ours: Vec<_> = env.lines().filter_map(|line| line.strip_prefix("KM_")).collect();
    ours.sort_unstable();
    let (title, text) = (format!("NOTICE_TITLE={title}"), format!("NOTICE_TEXT={text}"));
    assert_eq!(
        ours,
        ["NOTICE=budget-exhausted", "NOTICE_COUNT=1", &text, &title, "PEER=", "THREAD=", "WATCHER=mentions"]
    );
    assert!(!env.contains("BRIDGE_SECRET") && !env.contains("RUNTIME_TOKEN"), "{env}");
}

#[test]
fn channels_that_hang_hold_up_nothing() {
    let world = World::new();
    let ((_silent, silent_url), (hook, url)) = (listen(), listen());
    let hangs = json!({ "exec": ["sh", "-c", "sleep 300 & echo $! > pid; wait"], "webhook": silent_url });
    world.configure(json!({ "notify": [hangs, { "webhook": url }] }));
    world.agents.plan([0; 3].map(|_| Script::start().stream("half").crash("broken")));
    let mut daemon = world.start();
    for _ in 0..3 {
        world.notes.reach(&world.notes.mention("go"), "error");
    }
    let sleeper = written(&world, "pid").trim().parse().unwrap();
    assert_eq!(receive(&hook, "200 OK")["kind"], "failing");
    assert_eq!(logged(&world)[0]["kind"], "failing");
    world.notes.reach(&world.notes.mention("again"), "done");
    assert!(is_alive(sleeper));

    daemon.end_with(Signal::TERM);
    wait_until("the hung program to be killed", || !is_alive(sleeper));
}

#[test]
fn a_redirect_is_a_failure_that_is_logged_without_the_url() {
    let world = World::new();
    let ((hook, url), (elsewhere, other_url), (closed, closed_url)) = (listen(), listen(), listen());
    world.configure(json!({ "notifyOnly": true, "notify": [{ "webhook": url }, { "webhook": closed_url }] }));
    let mut daemon = world.start();
    world.notes.mention("go");
    receive(&hook, &format!("307 Temporary Redirect\r\nlocation: {other_url}"));
    drop(wait_for("a webhook call", || closed.accept().ok()));
    daemon.wait_for_log("redirects are not followed");
    daemon.wait_for_log("error sending request");
    assert!(elsewhere.accept().is_err());
    assert!(!daemon.stderr().contains("s3cret") && !world.inspect().to_string().contains("s3cret"));
}

#[test]
fn notify_only_folds_a_backlog_and_starts_nothing() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "notifyOnly": true }))] }));
    world.start().end_with(Signal::TERM);
    let requests = ["one", "two", "three"].map(|text| world.notes.mention(text));
    let _daemon = world.start();
    let notice = &logged(&world)[0];
    assert_eq!((&notice["kind"], &notice["count"]), (&json!("needs-you"), &json!(3)));
    assert!(notice["text"].as_str().unwrap().contains("(3 times)"));
    for request in requests {
        world.notes.reach(&request, "queued");
    }
    assert_eq!(world.agents.count(), 0);
}
