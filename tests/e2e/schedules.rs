//! Schedules in the config.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::harness::{Script, World, mentions, merged, now_ms, wait_for, wait_until};

/// Its time comes once in four years, so only `schedules run` starts it.
fn briefing(keys: Value) -> Value {
    let base = json!({
        "kind": "schedule", "name": "briefing", "cron": "0 7 29 2 *", "timezone": "UTC",
        "prompt": "Plan the day.", "into": { "page": "Project notes" },
    });
    merged(base, keys)
}

fn world_with(keys: Value) -> World {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({})), briefing(keys)] }));
    world
}

fn listed(world: &World) -> Value {
    world.json(&["schedules"])[0].take()
}

/// Runs it by hand, and gives the id of that time's block.
fn run_now(world: &World) -> String {
    let before = listed(world)["last"]["task"].take();
    world.order(&["schedules", "run", "briefing"]);
    let task = wait_for("its task", || {
        Some(listed(world)["last"]["task"].take()).filter(|id| id.is_string() && *id != before)
    });
    task.as_str().unwrap().to_owned()
}

fn wait_for_outcome(world: &World, outcome: &str) {
    wait_until(outcome, || listed(world)["last"]["outcome"] == outcome);
}

#[test]
fn a_time_starts_without_a_poll_and_later_ones_are_skipped_while_it_runs() {
    let world = World::new();
    let watchers = [briefing(json!({ "cron": "* * * * * *" }))];
    world.configure(json!({ "watchers": watchers, "pollIntervalMs": 3_600_000, "runsPerHour": 10_000 }));
    world.agents.plan([Script::start().gate("go").answer("first"), Script::start().gate("never")]);
    let _daemon = world.start();
    assert!(world.agents.run(0).prompt.contains("The last run: there has been none"));
    wait_for_outcome(&world, "skipped");
    assert_eq!((world.agents.count(), world.notes.subtree(&world.notes.page).len()), (1, 2));

    world.agents.open("go");
    let second = world.agents.run(1);
    assert!(!second.resumed && !second.prompt.contains("there has been none"), "{}", second.prompt);
}

#[test]
fn its_block_has_stop_and_retry_and_a_mention_under_it_resumes() {
    let world = World::new();
    let notes = &world.notes;
    // Only a push can bring the news in time.
    world.configure(
        json!({ "watchers": [mentions(json!({})), briefing(json!({}))], "pollIntervalMs": 3_600_000 }),
    );
    world.agents.plan([Script::start().gate("never")]);
    let _daemon = world.start();
    let block = run_now(&world);
    world.agents.run(0);
    assert!(world.objection(&["schedules", "run", "briefing"]).contains("still open"));
    notes.set(&block, json!({ "agent:cancel": now_ms() }));
    let stopped = notes.reach(&block, "error");
    assert_eq!([&stopped["agent:watcher"], &stopped["agent:watcher-kind"]], ["briefing", "backlinks"]);
    wait_for_outcome(&world, "cancelled");

    notes.set(&block, json!({ "agent:retry-at": now_ms() }));
    notes.reach(&block, "done");
    assert!(world.agents.run(1).prompt.contains("Plan the day."));
    notes.reach(&notes.add(&block, "[[claude]] and tomorrow?"), "done");
    assert_eq!(
        (world.agents.run(2).resumed, world.agents.run(2).session),
        (true, world.agents.run(1).session)
    );
    assert!(notes.subtree(&block)[0]["content"].as_str().unwrap().starts_with("⏰ briefing ("));
}

#[test]
fn the_day_is_counted_in_its_zone_and_a_missing_note_or_page_is_created() {
    // Whatever the hour, one of the two zones is on another date than UTC.
    for (zone, day, offset) in [("Pacific/Kiritimati", "tomorrow", 1), ("Pacific/Pago_Pago", "yesterday", -1)]
    {
        let world = world_with(json!({ "timezone": zone, "into": { "daily": day }, "memory": true }));
        let _daemon = world.start();
        let block = run_now(&world);
        world.notes.reach(&block, "done");
        let due: jiff::Timestamp = listed(&world)["last"]["at"].as_str().unwrap().parse().unwrap();
        let date = TimeZone::get(zone).unwrap().to_datetime(due).date() + jiff::Span::new().days(offset);
        assert_eq!(world.notes.subtree(&block)[0]["parentId"], world.notes.page_id(&date.to_string()));

        let memory = &world.notes.subtree(&world.notes.page_id("briefing"))[1];
        assert!(
            world
                .agents
                .run(0)
                .prompt
                .contains(&format!("Your memory is the block {}", memory["id"].as_str().unwrap()))
        );
    }
    let world = world_with(json!({ "into": { "page": "Log" } }));
    let _daemon = world.start();
    let block = run_now(&world);
    assert_eq!(world.notes.subtree(&block)[0]["parentId"], world.notes.page_id("Log"));
}

#[test]
fn a_paused_time_says_why_and_is_made_up_once() {
    let world = World::new();
    let due = jiff::Timestamp::from_millisecond(now_ms() + 5000).unwrap().strftime("%S %M %H * * *");
    // Neither a poll nor a later time can start it.
    world.configure(
        json!({ "watchers": [briefing(json!({ "cron": due.to_string() }))], "pollIntervalMs": 3_600_000 }),
    );
    world.order(&["pause", "--watcher", "briefing"]);
    let _daemon = world.start();
    let status = world.status_when("a time that waits", |status| status["waitingCount"] == 1);
    assert_eq!([&status["waiting"][0]["id"], &status["waiting"][0]["gate"]], ["briefing", "paused"]);
    assert_eq!(listed(&world)["waiting"], "the watcher briefing is paused");
    assert_eq!(world.notes.subtree(&world.notes.page).len(), 1, "nothing is written for it yet");

    world.order(&["resume", "--watcher", "briefing"]);
    wait_for_outcome(&world, "done");
    assert_eq!((world.agents.count(), world.notes.subtree(&world.notes.page).len()), (1, 3));
}

#[test]
fn a_machine_that_travels_west_does_not_repeat_a_local_time() {
    let world = World::new();
    let watcher = briefing(json!({ "cron": "* * * * * *", "timezone": null }));
    world.configure(json!({ "watchers": [watcher], "runsPerHour": 10_000 }));
    let mut daemon = world.spawn(world.command(&[]).env("TZ", "Asia/Tokyo"));
    world.agents.run(0);
    daemon.kill();
    let mut listing = world.spawn(world.command(&["schedules", "--json"]).env("TZ", "UTC"));
    assert!(listing.wait().success());
    let listed: Value = serde_json::from_str(&listing.stdout()).unwrap();
    let [last, next] = [&listed[0]["last"]["at"], &listed[0]["next"][0]]
        .map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second());
    assert_eq!((next - last + 1800) / 3600, 9);
}

#[test]
fn a_disabled_schedule_has_no_time_to_make_up() {
    let world = World::new();
    let every_second = |name: &str, disabled: bool| {
        briefing(
            json!({ "name": name, "cron": "* * * * * *", "disabled": disabled, "into": { "page": name } }),
        )
    };
    world.configure(json!({ "watchers": [every_second("on", false), every_second("off", true)] }));
    let _daemon = world.start();
    world.agents.run(1);
    let waiting = world.json(&["explain"]);
    assert!(waiting.as_array().unwrap().iter().all(|line| line["watcher"] != "off"), "{waiting}");
    assert_eq!(world.json(&["schedules"])[1]["last"], Value::Null);
}

#[test]
fn a_run_by_hand_waits_for_a_daemon_and_passes_a_pause() {
    let world = world_with(json!({}));
    world.order(&["pause", "--all"]);
    assert!(world.objection(&["schedules", "run", "brief"]).contains("there are: briefing"));
    world.order(&["schedules", "run", "briefing"]);
    assert_eq!(listed(&world)["last"]["outcome"], "waiting");
    assert!(world.objection(&["schedules", "run", "briefing"]).contains("about to start"));
    assert!(world.cli(&["status"]).stdout().contains("waits: "));
    let _daemon = world.start();
    wait_for_outcome(&world, "done");
    assert_eq!(world.agents.count(), 1);
}

#[test]
fn no_reply_leaves_nothing_unless_there_is_more_to_see() {
    let world = world_with(json!({}));
    let notes = &world.notes;
    world.agents.plan([Script::start().answer("NO_REPLY"), Script::start().gate("go").answer("NO_REPLY")]);
    let _daemon = world.start();
    let quiet = run_now(&world);
    wait_for_outcome(&world, "done");
    assert_eq!(notes.subtree(&notes.page).len(), 1);
    assert!(
        world.order(&["logs", &quiet]).contains("NO_REPLY") && world.json(&["runs"])[0]["outcome"] == "done"
    );

    let kept = run_now(&world);
    world.agents.run(1);
    notes.add(&kept, "my own thought");
    world.agents.open("go");
    notes.reach(&kept, "done");
    assert_eq!(notes.replies(&kept), ["Nothing to report."]);
    assert_eq!(notes.subtree(&notes.page).len(), 4);
}

#[test]
fn a_mention_that_is_answered_no_reply_is_not_deleted() {
    let world = world_with(json!({}));
    world.agents.plan([Script::start().answer("NO_REPLY")]);
    let _daemon = world.start();
    let request = world.notes.mention("say NO_REPLY");
    world.notes.reach(&request, "done");
    assert_eq!(world.notes.replies(&request), ["NO_REPLY"]);
}

#[test]
fn a_renamed_schedule_keeps_its_past_and_a_removed_one_does_not() {
    let world = world_with(json!({}));
    let _daemon = world.start();
    world.notes.reach(&run_now(&world), "done");
    let become_ = |watcher: Value| {
        world.configure(json!({ "watchers": [&watcher] }));
        world.status_when("the new config", |status| {
            status["watchers"] == json!([{ "name": watcher["name"], "kind": watcher["kind"] }])
        });
    };
    become_(briefing(json!({ "name": "morning" })));
    wait_for_outcome(&world, "done");
    become_(mentions(json!({})));
    world.runs_after_a_sweep();
    become_(briefing(json!({ "name": "morning" })));
    wait_until("a new schedule", || listed(&world)["name"] == "morning");
    assert_eq!(listed(&world)["last"], Value::Null);
}

#[test]
fn the_times_are_listed_without_a_daemon() {
    let world = world_with(json!({ "cron": "0 7 * * 1-5", "timezone": "Europe/Berlin" }));
    let args = ["schedules", "--from", "2027-03-26T06:00:00Z", "-n", "2"];
    let wanted = json!([{
        "name": "briefing", "watcher": "briefing", "cron": "0 7 * * 1-5", "timezone": "Europe/Berlin",
        "description": "At 07:00, on Monday, Tuesday, Wednesday, Thursday, and Friday",
        "next": ["2027-03-29T05:00:00.000Z", "2027-03-30T05:00:00.000Z"],
        "last": null, "waiting": null, "prompt": null, "link": null,
    }]);
    assert_eq!(world.json(&args), wanted);
    let page = world.order(&args);
    assert!(
        page.contains("Mon 2027-03-29 07:00:00 CEST") && page.contains("Tue 2027-03-30 07:00:00 CEST"),
        "{page}"
    );
    assert!(world.objection(&["schedules", "--from", "monday"]).contains("--from is no time"));
    assert_eq!(world.json(&["status"])["schedules"][0]["name"], "briefing");
    assert!(world.cli(&["status"]).stdout().contains("Scheduled (1)"));
}
