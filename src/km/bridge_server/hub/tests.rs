use serde_json::value::to_raw_value;

use super::commands::{KEEP_DELIVERED_MS, KEEP_ENDED_MS, MAX_ENDED, MAX_HELD_BYTES, MAX_OPEN};
use super::events::MAX_EVENTS;
use super::tabs::MAX_TABS;
use super::*;

fn open_tab(hub: &mut Hub, client_id: &str, workspace_id: &str, focused_at: Option<Millis>) {
    open_tab_at(hub, client_id, workspace_id, focused_at, 0);
}

fn open_tab_at(
    hub: &mut Hub,
    client_id: &str,
    workspace_id: &str,
    focused_at: Option<Millis>,
    now_ms: Millis,
) {
    let registration = json!({
        "audience": { "userId": "ada", "workspaceId": workspace_id },
        "focusedAt": focused_at,
        "tokens": [{ "token": "t", "userId": "ada" }],
    });
    hub.tabs.register(client_id, &registration, now_ms).unwrap();
}

fn hub() -> Hub {
    let mut hub = Hub::default();
    open_tab(&mut hub, "tab", "w", None);
    hub
}

fn submit(hub: &mut Hub, body: &RawValue) -> Result<String, Refusal> {
    let submission =
        Submission { token: "t", kind: "ping", workspace_id: None, known_to_only_read: false, body };
    hub.submit(submission, 0).map(|(id, _)| id)
}

fn ping(hub: &mut Hub) -> Result<String, Refusal> {
    submit(hub, &to_raw_value(&json!({ "type": "ping" })).unwrap())
}

fn answered(hub: &mut Hub, result: Option<Box<RawValue>>) -> String {
    let id = ping(hub).unwrap();
    hub.commands.deliver("tab", 0).unwrap();
    hub.commands.complete(&id, "tab", result, 0).unwrap();
    hub.expire(0);
    id
}

fn record(hub: &Hub, id: &str) -> Value {
    json!(hub.record(id, Reader::Token("t"), 0).ok())
}

#[test]
fn a_command_goes_to_its_workspace_or_else_to_the_tab_last_focused() {
    let mut hub = Hub::default();
    open_tab(&mut hub, "a", "home", Some(1));
    open_tab(&mut hub, "b", "work", Some(2));
    open_tab(&mut hub, "c", "home", None);
    for (workspace, tab) in [(Some("home"), "a"), (Some("work"), "b"), (Some("closed"), "b"), (None, "b")] {
        assert_eq!(hub.tabs.route("t", workspace, 0).unwrap().client_id, tab);
    }
    hub.forget_tab("a", 0);
    assert_eq!(hub.tabs.route("t", Some("home"), 0).unwrap().client_id, "c");
}

#[test]
fn a_registration_revokes_what_it_omits_and_skips_what_is_malformed() {
    let mut hub = hub();
    let tokens = json!([7, { "token": "" }, { "token": "odd", "scope": "admin" }, { "token": "new" }]);
    hub.tabs.register("tab", &json!({ "audience": { "userId": "ada" }, "tokens": tokens }), 0).unwrap();
    assert_eq!(
        ["t", "", "odd", "new"].map(|t| hub.tabs.route(t, None, 0).is_ok()),
        [false, false, false, true]
    );
}

#[test]
fn a_silent_tab_loses_its_tokens_and_pending_commands_but_may_still_answer() {
    let mut hub = hub();
    let (taken, waiting) = (ping(&mut hub).unwrap(), ping(&mut hub).unwrap());
    hub.commands.deliver("tab", 0).unwrap();
    hub.tabs.mark_seen("tab", 5);
    assert!(!hub.expire(FORGOTTEN_AFTER_MS + 5));
    assert!(hub.expire(FORGOTTEN_AFTER_MS + 6));
    assert_eq!(ping(&mut hub), Err(Refusal::UnknownToken));
    assert_eq!(record(&hub, &waiting)["status"], "failed");
    assert_eq!(record(&hub, &waiting)["result"]["error"]["name"], "ClientGone");
    for result in [1, 2] {
        hub.commands.complete(&taken, "tab", to_raw_value(&result).ok(), 0).unwrap();
        assert_eq!(record(&hub, &taken)["result"], 1);
    }
}

#[test]
fn a_tab_that_is_polling_gets_what_a_dead_one_never_took() {
    let mut hub = Hub::default();
    open_tab(&mut hub, "dead", "w", Some(9));
    let (taken, waiting) = (ping(&mut hub).unwrap(), ping(&mut hub).unwrap());
    hub.commands.deliver("dead", 0).unwrap();
    for (client_id, workspace_id) in [("new", "w"), ("elsewhere", "other")] {
        open_tab_at(&mut hub, client_id, workspace_id, None, 1);
        hub.tabs.open_poll(client_id, 1);
    }
    assert!(!hub.expire(REROUTED_AFTER_MS));

    let later = REROUTED_AFTER_MS + 1;
    assert!(hub.expire(later));
    assert_eq!(hub.tabs.route("t", Some("w"), later).unwrap().client_id, "new");
    assert!(hub.commands.deliver("new", later).unwrap().contains(&waiting));
    assert_eq!(record(&hub, &taken)["status"], "delivered");
    hub.expire(DISCONNECTED_AFTER_MS + 1);
    assert_eq!(record(&hub, &taken)["result"]["error"]["name"], "ClientGone");
}

#[test]
fn no_command_is_handed_to_another_workspace() {
    let mut hub = hub();
    let waiting = ping(&mut hub).unwrap();
    open_tab_at(&mut hub, "elsewhere", "other", None, 1);
    hub.tabs.open_poll("elsewhere", 1);
    hub.expire(DISCONNECTED_AFTER_MS + 1);
    assert_eq!(record(&hub, &waiting)["targetClientId"], "tab");
    hub.expire(FORGOTTEN_AFTER_MS + 1);
    assert_eq!(record(&hub, &waiting)["status"], "failed");
}

#[test]
fn a_tab_is_connected_while_it_polls_and_for_a_little_longer() {
    let mut hub = hub();
    let is_connected =
        |hub: &Hub, now_ms| json!(hub.tabs.route("t", None, now_ms).unwrap())["connected"] == true;
    hub.tabs.open_poll("tab", 0);
    assert!(is_connected(&hub, 50_000));
    hub.tabs.close_poll("tab", 50_000);
    assert_eq!([0, 1].map(|more| is_connected(&hub, 50_000 + DISCONNECTED_AFTER_MS + more)), [true, false]);
}

#[test]
fn records_are_forgotten_in_time() {
    let mut hub = hub();
    let (ended, delivered) = (answered(&mut hub, None), ping(&mut hub).unwrap());
    hub.commands.deliver("tab", 0).unwrap();
    for (id, age_ms) in [(ended, KEEP_ENDED_MS), (delivered, KEEP_DELIVERED_MS)] {
        hub.expire(age_ms);
        assert!(hub.commands.get(&id).is_some());
        hub.expire(age_ms + 1);
        assert!(hub.commands.get(&id).is_none());
    }
}

#[test]
fn counts_are_bounded() {
    let mut hub = hub();
    let ids: Vec<_> = (0..=MAX_ENDED).map(|_| answered(&mut hub, None)).collect();
    assert!(hub.commands.get(&ids[0]).is_none() && hub.commands.get(&ids[1]).is_some());

    assert_eq!((0..=MAX_OPEN).filter(|_| ping(&mut hub).is_ok()).count(), MAX_OPEN);

    for _ in 0..=MAX_EVENTS {
        hub.publish("tab", RawValue::NULL.to_owned(), 0).unwrap();
    }
    assert_eq!(json!(hub.events_after("t", Some(0), 0).unwrap())["events"][0]["seq"], 2);

    let opened = (0..MAX_TABS).filter(|n| hub.tabs.register(&n.to_string(), &json!({}), 0).is_ok());
    assert_eq!(opened.count(), MAX_TABS - 1);
    open_tab(&mut hub, "tab", "still welcome", None);
}

#[test]
fn bytes_are_bounded() {
    let mut hub = hub();
    let eighth = RawValue::from_string(format!(r#"{{"x":"{}"}}"#, "x".repeat(MAX_HELD_BYTES / 8))).unwrap();
    let ids: Vec<_> = (0..8).map(|_| answered(&mut hub, Some(eighth.clone()))).collect();
    assert!(hub.commands.get(&ids[0]).is_none() && hub.commands.get(&ids[1]).is_some());
    assert_eq!((0..8).filter(|_| submit(&mut hub, &eighth).is_ok()).count(), 7);
}

#[test]
fn events_are_read_only_by_their_user() {
    let mut hub = hub();
    let other = json!({ "audience": { "userId": "other" }, "tokens": [{ "token": "o" }] });
    hub.tabs.register("other", &other, 0).unwrap();
    hub.publish("other", RawValue::NULL.to_owned(), 0).unwrap();
    assert_eq!(
        ["t", "o"].map(|token| hub.events_after(token, Some(0), 0).unwrap().is_empty()),
        [true, false]
    );
}
