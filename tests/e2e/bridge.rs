//! The `bridge` command, and the bridges that other commands start.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

use crate::harness::{World, is_alive, vacant_port, wait_for, wait_until};

/// A free port with no bridge on it yet. Ends the bridges that are started there.
struct Vacancy<'a> {
    world: &'a World,
    port: u16,
}

impl<'a> Vacancy<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, port: vacant_port() }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.world.command(args);
        command.env_remove("AGENT_RUNTIME_URL").env("AGENT_RUNTIME_PORT", self.port.to_string());
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.world.path("km/agent-bridge.log")).unwrap_or_default()
    }

    /// The detached bridges, oldest first.
    fn started(&self) -> Vec<Pid> {
        let pid = |line: &str| Pid::from_raw(line.split_once("(pid ")?.1.strip_suffix(')')?.parse().ok()?);
        self.log().lines().filter_map(pid).collect()
    }

    fn secret(&self) -> String {
        let file: Value =
            serde_json::from_slice(&fs::read(self.world.path("km/agent-bridge.json")).unwrap()).unwrap();
        file["bridgeSecret"].as_str().unwrap().to_owned()
    }

    fn status(&self, path: &str, header: &str) -> u16 {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n{header}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer.split(' ').nth(1).unwrap().parse().unwrap()
    }

    fn accepts(&self, secret: &str) -> bool {
        self.status("/health?detail=1", &format!("x-agent-runtime-secret: {secret}")) == 200
    }
}

impl Drop for Vacancy<'_> {
    fn drop(&mut self) {
        // Only the newest can still have the port.
        if let Some(pid) = self.started().pop() {
            kill_process(pid, Signal::KILL).ok();
        }
    }
}

#[test]
fn the_secret_is_made_once_and_kept_private() {
    let world = World::new();
    let vacancy = Vacancy::new(&world);
    let file = world.write("agent-bridge.json", json!({ "theirs": 1 }));
    let secrets = [(); 2].map(|()| {
        let mut bridge = world.spawn(&mut vacancy.command(&["bridge"]));
        bridge.wait_for_log("listens at");
        let secret = vacancy.secret();
        assert!(vacancy.accepts(&secret) && !vacancy.accepts("another"));
        assert!(!bridge.stderr().contains(&secret));
        secret
    });
    assert_eq!((secrets[0].len(), &secrets[0]), (64, &secrets[1]));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(fs::read_to_string(file).unwrap().contains("theirs"));
}

#[test]
fn variables_name_the_secret_and_more_origins() {
    let world = World::new();
    let vacancy = Vacancy::new(&world);
    let mut command = vacancy.command(&["bridge"]);
    command
        .env("AGENT_RUNTIME_BRIDGE_SECRET", "given")
        .env("AGENT_RUNTIME_ALLOWED_ORIGINS", "https://a.example, https://b.example");
    let mut bridge = world.spawn(&mut command);
    bridge.wait_for_log("listens at");
    assert!(vacancy.accepts("given") && !world.path("km/agent-bridge.json").exists());
    assert_eq!(vacancy.status("/health", "origin: https://b.example"), 200);
    assert_eq!(vacancy.status("/health", "origin: https://c.example"), 403);
}

#[test]
fn a_taken_port_and_a_damaged_secret_file_are_named() {
    let world = World::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let vacancy = Vacancy { world: &world, port: taken.local_addr().unwrap().port() };
    for (content, wanted) in [("{}", "is taken"), ("{\"bridgeSecret\": ", "is not a JSON object")] {
        world.write("agent-bridge.json", content);
        let mut bridge = world.spawn(&mut vacancy.command(&["bridge"]));
        assert!(!bridge.wait().success());
        assert!(bridge.stderr().contains(wanted), "{}", bridge.stderr());
    }
}

#[test]
fn the_daemon_starts_a_bridge_whenever_there_is_none_and_it_outlives_the_daemon() {
    let world = World::new();
    let vacancy = Vacancy::new(&world);
    world.write("agent-bridge.log", "old\n".repeat(300_000));
    let mut daemon = world.spawn(&mut vacancy.command(&[]));
    daemon.wait_for_log("started a bridge");
    let first = wait_for("a bridge", || vacancy.started().pop());
    #[expect(clippy::disallowed_methods, reason = "the bridge leads its session, so the id is not 0")]
    let session = rustix::process::getsid(Some(first));
    assert_eq!(session, Ok(first));
    assert!(!vacancy.log().contains("old\n") && world.path("km/agent-bridge.log.1").exists());

    kill_process(first, Signal::KILL).unwrap();
    wait_until("the bridge to be reaped", || test_kill_process(first).is_err());
    let second = wait_for("another bridge", || vacancy.started().get(1).copied());
    daemon.kill();
    assert!(is_alive(second.as_raw_pid().unsigned_abs()) && vacancy.accepts(&vacancy.secret()));
    assert!(!vacancy.log().contains(&vacancy.secret()));
}

#[test]
fn no_bridge_is_started_for_a_url_or_for_a_question() {
    let world = World::new();
    let vacancy = Vacancy::new(&world);
    let url = format!("http://127.0.0.1:{}", vacancy.port);
    let mut daemon = world.spawn(vacancy.command(&[]).env("AGENT_RUNTIME_URL", url));
    daemon.wait_for_log("no bridge answers");
    daemon.kill();

    let mut explain = world.spawn(&mut vacancy.command(&["explain", "some-block"]));
    explain.wait();
    let said = explain.stdout() + &explain.stderr();
    assert!(said.contains("no bridge answers"), "{said}");
    assert!(!world.path("km/agent-bridge.log").exists());
}

#[test]
fn connect_starts_a_bridge_that_takes_the_secret_in_its_link() {
    let world = World::new();
    let vacancy = Vacancy::new(&world);
    let mut connect = world.spawn(&mut vacancy.command(&["connect", "--force"]));
    connect.wait();
    let link = format!(
        "https://stvad.github.io/knowledge-medium/#?agent-runtime-url=http%3A%2F%2F127.0.0.1%3A{}\
         &agent-runtime-secret={}&agent-runtime-open-tokens=1\n",
        vacancy.port,
        vacancy.secret()
    );
    assert!(connect.stdout().contains(&link), "{}", connect.stdout());
    assert!(vacancy.accepts(&vacancy.secret()) && !connect.stderr().contains("another secret"));
}
