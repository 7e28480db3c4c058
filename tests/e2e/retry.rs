//! The app's Retry button, and other daemons' claims.

use serde_json::{Value, json};

use crate::harness::{Notes, Script, World, mentions, merged, now_ms};

const MINUTE_MS: i64 = 60_000;

/// The two revisions of the button.
const BUTTONS: [fn(&Notes, &str); 2] = [
    |notes, id| notes.set(id, json!({ "agent:retry-at": now_ms() })),
    |notes, id| {
        let mut properties = notes.properties(id);
        for key in ["agent:error", "agent:activity", "agent:activity-at", "agent:cancel"] {
            properties.as_object_mut().unwrap().remove(key);
        }
        let queued = json!({ "agent:status": "queued", "agent:updated-at": now_ms() });
        notes.replace_properties(id, merged(properties, queued));
    },
];

/// As another daemon leaves a request that has used up its attempts.
fn failed_elsewhere(world: &World, watcher: &str) -> String {
    let failed = json!({
        "agent:status": "error", "agent:error": "gave up", "agent:watcher": watcher, "agent:attempts": 3,
        "agent:updated-at": now_ms() - MINUTE_MS,
    });
    world.notes.add_with(&world.notes.page, "[[claude]] try", failed)
}

#[track_caller]
fn assert_offers_retry(properties: &Value) {
    let keys = ["agent:watcher", "agent:watcher-kind", "agent:retry-at"].map(|key| &properties[key]);
    assert_eq!(keys, [&json!("mentions"), &json!("backlinks"), &json!(0)]);
}

#[test]
fn retry_runs_a_failed_request_again_and_keeps_the_old_reply() {
    for press in BUTTONS {
        let world = World::new();
        world.agents.plan([Script::start().crash("fell over")]);
        let _daemon = world.start();
        let id = world.notes.mention("try");
        assert_offers_retry(&world.notes.reach(&id, "error"));
        press(&world.notes, &id);
        assert_eq!(world.notes.reach(&id, "done")["agent:retry-at"], 0);
        assert!(
            matches!(&world.notes.replies(&id)[..], [old, new] if old.contains("fell over") && new == "answer 1")
        );
        assert_eq!(world.runs_after_a_sweep(), 2);
    }
}

#[test]
fn retry_is_the_owners_ask_even_for_a_failure_that_has_no_row() {
    for press in BUTTONS {
        let world = World::new();
        world.configure(json!({ "watchers": [mentions(json!({ "quietMs": 600_000 }))] }));
        let id = failed_elsewhere(&world, "mentions");
        let _daemon = world.start();
        world.order(&["pause", "--all"]);
        press(&world.notes, &id);
        assert_eq!(world.notes.reach(&id, "done")["agent:attempts"], 1);
    }
}

#[test]
fn a_retry_that_has_to_wait_says_why_and_one_that_is_cancelled_can_be_pressed_again() {
    let world = World::new();
    let id = failed_elsewhere(&world, "mentions");
    world.write("DISPATCH-OFF", "");
    let _daemon = world.start();
    BUTTONS[0](&world.notes, &id);
    assert_eq!(world.notes.reach(&id, "queued")["agent:retry-at"], 0);
    world.order(&["cancel", &id]);
    assert_offers_retry(&world.notes.reach(&id, "error"));
}

#[test]
fn a_retry_of_another_watchers_failure_is_left_to_that_watcher() {
    let world = World::new();
    let _daemon = world.start();
    for (probes, press) in BUTTONS.into_iter().enumerate() {
        let id = failed_elsewhere(&world, "elsewhere");
        press(&world.notes, &id);
        let pressed = world.notes.properties(&id);
        assert_eq!((world.runs_after_a_sweep(), world.notes.properties(&id)), (probes, pressed));
        assert_eq!(world.explanation(&id)["gate"], "other-watcher");
    }
}

#[test]
fn another_daemons_claim_is_left_for_65_minutes() {
    let world = World::new();
    let _daemon = world.start();
    let [fresh, stale] = [63, 66].map(|minutes| {
        let claim = json!({ "agent:status": "running", "agent:updated-at": now_ms() - minutes * MINUTE_MS });
        world.notes.add_with(&world.notes.page, "[[claude]] running elsewhere", claim)
    });
    world.notes.reach(&stale, "done");
    assert!(world.wait_at_gate(&fresh, "backoff").contains("65 minutes"));
    assert_eq!(world.agents.count(), 1);
}
