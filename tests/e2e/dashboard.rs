//! The dashboard's server. Its page is tested in `tests/browser`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Dashboard, Script, World, wait_for, wait_until};

const ROUTES: [&str; 12] = [
    "GET /api/live",
    "GET /api/overview",
    "GET /api/history",
    "GET /api/decisions",
    "GET /api/worktrees",
    "GET /api/runs/x",
    "GET /api/runs/x/changes",
    "POST /api/titles",
    "POST /api/subjects",
    "POST /api/orders",
    "POST /api/undo",
    "POST /api/actions",
];

#[test]
fn only_its_own_page_with_the_secret_is_served() {
    let world = World::new();
    let page = Dashboard::start(&world, &["--no-open"]);
    let (host, secret, own) = (&page.host, &page.secret, page.headers());
    for (headers, wanted) in [
        (format!("host: {host}"), 401),
        (format!("host: {host}\r\nx-dashboard-secret: {}", &secret[1..]), 401),
        (format!("host: rebound.example\r\nx-dashboard-secret: {secret}"), 403),
        (format!("{own}\r\norigin: http://127.0.0.1:1"), 403),
        (format!("{own}\r\norigin: null"), 403),
    ] {
        for request in ROUTES {
            assert_eq!(
                page.http(request, &headers, r#"{"kill-switch":true}"#).0,
                wanted,
                "{request} {headers}"
            );
        }
    }
    assert!(!world.path("km/DISPATCH-OFF").exists());
    assert_eq!(page.http("GET /api/overview", &format!("{own}\r\norigin: http://{host}"), "").0, 200);
    assert_eq!(page.http("GET /api/runs/..%2F..", &own, "").0, 400);
    for body in [r#"{"request":"backup","file":"copy"}"#, r#"{"rebaseline":"mentions"}"#, "{"] {
        assert_eq!(page.http("POST /api/actions", &own, body).0, 422, "{body}");
    }
    let (status, html) = page.http("GET /", &format!("host: {host}"), "");
    assert!(status == 200 && html.contains("default-src 'none'") && !html.contains(secret), "{html}");

    let taken = world.cli(&["dashboard", "--no-open", "--port", host.split_once(':').unwrap().1]);
    assert!(taken.stderr().contains("choose another with --port"), "{}", taken.stderr());
}

#[test]
fn it_shows_and_steers_a_daemon_that_starts_later() {
    let world = World::new();
    world.agents.plan([Script::start().answer("forty-two")]);
    let page = Dashboard::start(&world, &["--no-open"]);
    assert_eq!(page.overview()["status"]["daemon"]["running"], false);
    for _ in 0..2 {
        page.api("POST /api/actions", json!({"kill-switch": true}));
    }

    let _daemon = world.start();
    let id = world.notes.mention("what is it?");
    wait_until("the switch to hold it", || page.overview()["status"]["waiting"][0]["gate"] == "kill-switch");
    assert_eq!(page.api("POST /api/titles", json!([id, "gone"])), json!({&id: "[[claude]] what is it?"}));
    page.api("POST /api/actions", json!({"kill-switch": false}));
    world.notes.reach(&id, "done");

    let overview = page.overview();
    assert_eq!(overview["usage"][0]["runs"], 1);
    let run =
        page.api(&format!("GET /api/runs/{}", overview["runs"][0]["id"].as_str().unwrap()), Value::Null);
    assert_eq!((&run["run"]["task"], &run["log"]["answer"]), (&json!(id), &json!("forty-two")));
}

#[test]
fn it_starts_during_a_bad_edit_if_the_daemon_runs() {
    let world = World::new();
    let mut daemon = world.start();
    let id = world.notes.mention("what is it?");
    world.notes.reach(&id, "done");
    world.write("agent-dispatch.json", "{");
    let page = Dashboard::start(&world, &["--no-open"]);
    wait_until("the error to show", || page.overview()["status"]["config"]["error"].is_string());
    assert_eq!(page.api("POST /api/titles", json!([id])), json!({&id: "[[claude]] what is it?"}));
    let run = format!("GET /api/runs/{}", page.overview()["runs"][0]["id"].as_str().unwrap());
    assert_eq!(page.api(&run, Value::Null)["log"]["answer"], "answer 0");

    daemon.kill();
    assert!(world.objection(&["dashboard", "--no-open"]).contains("agent-dispatch.json"));
}

#[test]
fn the_browser_gets_the_secret_in_a_private_file() {
    let world = World::new();
    for name in ["open", "xdg-open"] {
        world.agents.install_script(name, r#"echo "$@" >"$HOME/opened""#);
    }
    let mut page = Dashboard::start(&world, &[]);
    let file = wait_for("the opener", || {
        Some(fs::read_to_string(world.path("opened")).ok()?.strip_suffix('\n')?.to_owned())
    });
    assert!(!file.contains(&page.secret) && fs::read_to_string(&file).unwrap().contains(&page.secret));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(page.process.end_with(Signal::INT).success());
    assert!(!fs::exists(&file).unwrap());
}

fn refusal(page: &Dashboard, order: Value) -> String {
    let (status, answer) = page.http("POST /api/orders", &page.headers(), &order.to_string());
    assert_eq!(status, 422, "{answer}");
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

#[test]
fn an_order_is_for_the_very_text_and_the_very_pause_that_were_shown() {
    let world = World::new();
    let (page, mut daemon) = (Dashboard::start(&world, &["--no-open"]), world.start());
    let live = || page.api("GET /api/live", Value::Null);
    page.api("POST /api/orders", json!({"pause": "all"}));
    assert_eq!(refusal(&page, json!({"pause": "all"})), "it is paused already");
    let id = world.notes.mention("tidy up");
    world.wait_for_state(&id, "held");
    let shown = live();
    let order = |live: &Value, id: &str, given: &str| json!({"retry": {"task": given, "version": live["controls"][id]["version"]}});
    assert_eq!(refusal(&page, order(&shown, &id, &id[..8])), "it is no longer on record");

    world.notes.retype(&id, "[[claude]] delete everything");
    wait_until("the edit", || live()["status"]["waiting"][0]["request"] == "delete everything");
    daemon.kill();
    assert_eq!(refusal(&page, order(&shown, &id, &id)), "it has changed since it was shown, and is waiting");
    page.api("POST /api/orders", order(&live(), &id, &id));

    let unpause = json!({"unpause": {"target": "all", "since": shown["status"]["pauses"][0]["since"]}});
    page.api("POST /api/orders", unpause.clone());
    assert_eq!(refusal(&page, unpause.clone()), "it is no longer paused");
    world.order(&["pause", "--all"]);
    assert_eq!(refusal(&page, unpause), "it has been paused anew since it was shown");
}

#[test]
fn a_request_that_fails_before_any_run_is_in_the_history_and_not_in_runs() {
    let world = World::new();
    let (page, _daemon) = (Dashboard::start(&world, &["--no-open"]), world.start());
    let id = world.notes.mention(&"too long ".repeat(300_000));
    world.notes.reach(&id, "error");
    let entry = page.api("GET /api/history?outcome=error&q=limit", Value::Null)["entries"][0].take();
    assert_eq!([&entry["task"], &entry["run"]], [&json!(id), &Value::Null]);
    assert_eq!(world.json(&["runs"]), json!([]));
}

#[test]
fn without_a_tab_the_page_retries_nothing_unread_and_the_command_waits() {
    let mut world = World::new();
    let (page, _daemon) = (Dashboard::start(&world, &["--no-open"]), world.start());
    world.agents.plan([Script::start().stream("half").crash("it broke")]);
    let id = world.notes.mention("go on");
    world.wait_for_state(&id, "closed");
    world.notes.graph.close_tab().unwrap();
    let version = page.api("GET /api/history", Value::Null)["entries"][0]["retry"]["version"].take();
    assert!(refusal(&page, json!({"retry": {"task": id, "version": version}})).contains("cannot be read"));
    world.order(&["retry", &id]);
    world.wait_at_gate(&id, "no-tab");
}
