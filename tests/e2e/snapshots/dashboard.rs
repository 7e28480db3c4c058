//! Every route of the dashboard.

use std::fs;

use serde_json::{Value, json};

use super::{Redactor, pin};
use crate::busy_day::{self, id};
use crate::harness::{Dashboard, World};

const ASSETS: [&str; 9] = [
    "/",
    "/style.css",
    "/icon.svg",
    "/main.js",
    "/dom.js",
    "/format.js",
    "/overview.js",
    "/usage.js",
    "/transcript.js",
];

/// The request, and the answer's status, type and body.
fn exchange(world: &World, page: &Dashboard, request: &str, headers: &str, body: &str) -> String {
    let (status, answer) = page.http(request, headers, body);
    let (head, content) = answer.split_once("\r\n\r\n").unwrap();
    let kind = head.lines().find_map(|line| line.strip_prefix("content-type: ")).unwrap_or("(no type)");
    let content = match kind {
        "application/json" => Redactor::new(world).json(serde_json::from_str(content).unwrap()),
        _ => content.to_owned(),
    };
    format!("> {}\n{status} {kind}\n{content}\n\n", format!("{request} {body}").trim_end())
}

#[test]
fn on_a_busy_day() {
    let world = World::new();
    let mut daemon = busy_day::build(&world, []);
    let page = Dashboard::start(&world, &["--no-open"]);
    let ask = |request: &str, body: &str| exchange(&world, &page, request, &page.headers(), body);
    let show = |name: &str, text: String| pin(name, &Redactor::new(&world).text(&text));
    let run = |name: &str| {
        let folder = world.run_folder(&id(name));
        ask(&format!("GET /api/runs/{}", folder.file_name().unwrap().display()), "")
    };

    show("dashboard_overview", ask("GET /api/overview", ""));
    show(
        "dashboard_history",
        ["GET /api/history", "GET /api/decisions", "GET /api/worktrees"].map(|get| ask(get, "")).concat(),
    );
    fs::remove_dir_all(world.run_folder(&id("coded"))).unwrap();
    show("dashboard_runs", ["follow-up", "failed", "running", "handed", "coded"].map(run).concat());
    show("dashboard_titles", ask("POST /api/titles", &json!([id("answered"), id("parked")]).to_string()));

    let approvals = world.inspect()["approvals"].take();
    let act = |actions: &[Value]| -> String {
        actions.iter().map(|action| ask("POST /api/actions", &action.to_string())).collect()
    };
    let with_a_daemon = act(&[
        json!({"pause": {"thread": id("coded")}}),
        json!({"resume": {"thread": id("coded")}}),
        json!({"pause": {"watcher": "coding"}}),
        json!({"resume": {"watcher": "coding"}}),
        json!({"kill-switch": true}),
        json!({"retry": id("coded")}),
        json!({"cancel": id("parked")}),
        json!({"approve": approvals[1]["id"]}),
        json!({"deny": approvals[2]["id"]}),
        json!({"approve": approvals[0]["id"]}),
        json!({"cancel": id("answered")}),
        json!({"pause": {"watcher": "nobody"}}),
    ]);
    daemon.kill();
    let without = act(&[json!({"pause": "all"}), json!({"resume": "all"}), json!({"kill-switch": false})]);
    show("dashboard_actions", with_a_daemon + &without);
}

#[test]
fn assets_and_refusals() {
    let world = World::new();
    let page = Dashboard::start(&world, &["--no-open"]);
    let (host, own) = (format!("host: {}", page.host), page.headers());

    let head = |path: &str| {
        let (_, answer) = page.http(&format!("GET {path}"), &host, "");
        let (head, content) = answer.split_once("\r\n\r\n").unwrap();
        assert!(!content.is_empty(), "{path}");
        let mut lines: Vec<&str> = head.lines().collect();
        lines.retain(|line| !line.starts_with("date:") && !line.starts_with("content-length:"));
        lines[1..].sort_unstable();
        format!("> GET {path}\n{}\n\n", lines.join("\n"))
    };
    pin("dashboard_assets", &ASSETS.map(head).concat());

    let mut text = String::new();
    for (who, headers) in [
        ("no secret", host.clone()),
        ("a wrong secret", format!("{host}\r\nx-dashboard-secret: wrong")),
        ("another host", format!("host: other.example\r\nx-dashboard-secret: {}", page.secret)),
        ("another origin", format!("{own}\r\norigin: http://other.example")),
    ] {
        text += &format!("# With {who}\n\n");
        for request in ["GET /api/overview", "GET /api/runs/x", "POST /api/titles", "POST /api/actions"] {
            text += &exchange(&world, &page, request, &headers, "");
        }
    }
    text += "# From its own page\n\n";
    for (request, body) in [
        ("GET /nothing", ""),
        ("POST /", ""),
        ("POST /api/overview", ""),
        ("GET /api/actions", ""),
        ("GET /api/runs/x", ""),
        ("GET /api/runs/01ARZ3NDEKTSV4RRFFQ69G5FAV", ""),
        ("POST /api/titles", "{}"),
        ("POST /api/actions", "{"),
        ("POST /api/actions", r#"{"rebaseline":"mentions"}"#),
    ] {
        text += &exchange(&world, &page, request, &own, body);
    }
    pin("dashboard_refusals", &Redactor::new(&world).text(&text));
}
