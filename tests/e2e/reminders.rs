//! The km tool `schedule`.

use serde_json::{Value, json};

use crate::harness::{Process, Script, World, mentions, now_ms, wait_for, wait_until};

fn in_ms(span: i64) -> String {
    jiff::Timestamp::from_millisecond(now_ms() + span).unwrap().to_string()
}

/// With run 0 waiting at the gate `go`. Also gives its request.
fn asked(world: &World, later: impl IntoIterator<Item = Script>) -> (Process, String) {
    world.agents.plan([Script::start().gate("go").answer("will do")].into_iter().chain(later));
    let daemon = world.start();
    let request = world.notes.mention("check the build again later");
    world.agents.run(0);
    (daemon, request)
}

fn call(world: &World, run: usize, tool: &str, arguments: Value) -> Result<String, String> {
    let answer = world.use_tool(run, tool, arguments);
    let text = answer["content"][0]["text"].as_str().unwrap().to_owned();
    if answer["isError"] == true { Err(text) } else { Ok(text) }
}

/// The id of its note.
fn remind(world: &World, arguments: Value) -> String {
    let answer = call(world, 0, "schedule", arguments).unwrap();
    answer.split_once("The note ").unwrap().1[..36].to_owned()
}

fn names(world: &World) -> Vec<Value> {
    world.json(&["schedules"]).as_array().unwrap().iter().map(|listed| listed["name"].clone()).collect()
}

#[test]
fn it_is_taken_with_no_daemon_and_comes_once_as_a_follow_up() {
    let world = World::new();
    let (mut daemon, request) = asked(&world, []);
    daemon.kill();
    let arguments = json!({ "at": in_ms(4000), "prompt": "Check [[Build]] again." });
    let note = remind(&world, arguments);
    let text = world.notes.subtree(&note)[0]["content"].take();
    assert!(
        text.as_str().unwrap().ends_with("unless you delete this note first:\nCheck [[Build]] again."),
        "{text}"
    );

    world.agents.open("go");
    let _daemon = world.start();
    let later = world.agents.run(1);
    assert_eq!((later.resumed, later.session), (true, world.agents.run(0).session));
    assert!(later.prompt.contains("What you wrote down for it:\nCheck [[Build]] again."), "{}", later.prompt);
    wait_until("the later answer", || world.notes.replies(&request).contains(&"  answer 1".to_owned()));
    let budgets = world.inspect()["budgets"].take();
    let wakes = budgets
        .as_array()
        .unwrap()
        .iter()
        .find(|budget| budget["kind"] == "thread" && budget["id"] == request);
    assert_eq!((&wakes.unwrap()["runs"], names(&world)), (&json!(2), Vec::new()));
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn a_spent_wake_budget_holds_it() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "wakeBudget": 1 }))] }));
    let (_daemon, request) = asked(&world, []);
    remind(&world, json!({ "at": in_ms(3000), "prompt": "Check." }));
    world.agents.open("go");
    let status = world.status_when("a held follow-up", |status| status["heldCount"] == 1);
    assert_eq!((&status["pauses"][0]["id"], world.agents.count()), (&json!(request), 1));
}

#[test]
fn one_whose_watcher_has_gone_says_so() {
    let world = World::new();
    let (mut daemon, _) = asked(&world, []);
    daemon.kill();
    let note = remind(&world, json!({ "at": in_ms(3000), "prompt": "Check." }));
    world.configure(json!({ "watchers": [mentions(json!({ "name": "other", "target": "other" }))] }));
    let _daemon = world.start();
    let is_listed = |line: &Value| line["id"] == note && line["gate"] == "disabled";
    world.status_when("the reminder", |status| status["waiting"].as_array().unwrap().iter().any(is_listed));
}

#[test]
fn deleting_the_note_cancels_it_and_undo_brings_it_back() {
    let world = World::new();
    let (_daemon, _) = asked(&world, []);
    let [cancelled, _] = [("Never.", 4000), ("Soon.", 4500)]
        .map(|(prompt, span)| remind(&world, json!({ "at": in_ms(span), "prompt": prompt })));
    world.notes.delete(&cancelled);
    world.agents.open("go");
    assert!(world.agents.run(1).prompt.contains("for it:\nSoon."));
    wait_until("an empty list", || names(&world).is_empty());
    assert_eq!(world.runs_after_a_sweep(), 2);

    world.notes.restore(&cancelled);
    assert!(world.agents.run(3).prompt.contains("for it:\nNever."));
}

#[test]
fn a_bad_call_schedules_nothing() {
    let world = World::new();
    let (_daemon, request) = asked(&world, []);
    let tomorrow = in_ms(86_400_000);
    for (arguments, wanted) in [
        (json!({ "prompt": "x" }), "give either `at` or `cron`"),
        (json!({ "prompt": "x", "at": tomorrow, "cron": "0 9 * * *" }), "give either `at` or `cron`"),
        (json!({ "prompt": " ", "at": tomorrow }), "`prompt` must have 1 to 2000"),
        (json!({ "prompt": "x", "when": tomorrow }), "bad call"),
        (json!({ "prompt": "x", "at": "tomorrow at 9" }), "write it as 2027-03-01T09:00"),
        (json!({ "prompt": "x", "at": in_ms(-1000) }), "`at` has passed; it is "),
        (json!({ "prompt": "x", "at": "9000-01-01" }), "10 years ahead"),
        (json!({ "prompt": "x", "cron": "0,14 9 * * *" }), "may not repeat within 15 minutes"),
        (json!({ "prompt": "x", "cron": "0 9 31 4 *" }), "never comes"),
        (json!({ "prompt": "ask [[claude]]", "at": tomorrow }), "could start another agent"),
        (json!({ "prompt": "[[DISPATCH: OFF]]", "at": tomorrow }), "could start another agent"),
    ] {
        let refusal = call(&world, 0, "schedule", arguments).unwrap_err();
        assert!(refusal.contains(wanted), "{refusal}");
    }
    assert_eq!((names(&world), world.notes.subtree(&request).len()), (Vec::new(), 1));

    world.agents.open("go");
    world.notes.reach(&request, "done");
    let late = call(&world, 0, "schedule", json!({ "prompt": "x", "at": tomorrow }));
    assert!(late.unwrap_err().contains("this run has ended"));
}

#[test]
fn a_thread_has_ten_and_a_repeated_call_is_one() {
    let world = World::new();
    let (_daemon, _) = asked(&world, []);
    let yearly = |n: u32| json!({ "cron": "0 9 29 2 *", "prompt": format!("Number {n}.") });
    let notes = Vec::from_iter((0..10).map(|n| remind(&world, yearly(n))));
    assert_eq!((remind(&world, yearly(3)), names(&world).len()), (notes[3].clone(), 10));
    assert!(call(&world, 0, "schedule", yearly(10)).unwrap_err().contains("limit of 10"));

    call(&world, 0, "delete_block", json!({ "id": notes[0] })).unwrap();
    remind(&world, yearly(10));
}

#[test]
fn a_follow_up_cannot_loop_and_may_stay_quiet() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "streamReply": true }))] }));
    let (_daemon, request) =
        asked(&world, [Script::start().stream("looking").gate("again").answer("NO_REPLY")]);
    remind(&world, json!({ "at": in_ms(3000), "prompt": "Check." }));
    world.agents.open("go");
    let soon = call(&world, 1, "schedule", json!({ "at": in_ms(60_000), "prompt": "Check." }));
    assert!(soon.unwrap_err().contains("may not repeat within 15 minutes"));
    let pattern = call(&world, 1, "schedule", json!({ "cron": "0 9 * * *", "prompt": "Check." }));
    assert!(pattern.unwrap_err().contains("use `at`"));

    wait_until("the draft", || world.notes.replies(&request).contains(&"  looking".to_owned()));
    world.agents.open("again");
    wait_until("only the note and the first reply", || world.notes.subtree(&request).len() == 3);
}

#[test]
fn the_other_tools_cannot_forge_or_disguise_one() {
    let world = World::new();
    let (_daemon, request) = asked(&world, []);
    let note = remind(&world, json!({ "cron": "0 9 29 2 *", "prompt": "Check." }));
    let copy = world.notes.subtree(&note).remove(0);
    let forged = json!({ "parentId": request, "content": copy["content"], "properties": copy["properties"] });
    assert!(call(&world, 0, "create_block", forged).unwrap_err().contains("agent:subtreeKey"));
    let away = json!({ "id": note, "parentId": world.notes.page, "position": { "kind": "last" } });
    for (tool, arguments) in [
        ("update_block", json!({ "id": note, "content": "nothing to see" })),
        ("edit_block", json!({ "id": note, "old": "Check", "new": "Rest" })),
        ("move_block", away),
    ] {
        assert!(call(&world, 0, tool, arguments).unwrap_err().contains("may only delete it"), "{tool}");
    }
    world.notes.delete(&note);
    assert!(
        call(&world, 0, "restore_block", json!({ "id": note })).unwrap_err().contains("may only delete it")
    );
    wait_until("an empty list", || names(&world).is_empty());
}

#[test]
fn a_schedules_run_may_come_back_once_but_add_no_pattern() {
    let world = World::new();
    let watcher =
        json!({ "kind": "schedule", "name": "watch", "cron": "0 7 29 2 *", "prompt": "Watch the build." });
    world.configure(json!({ "watchers": [watcher] }));
    world.agents.plan([Script::start().gate("go").answer("building")]);
    let _daemon = world.start();
    world.order(&["schedules", "run", "watch"]);
    let repeating = call(&world, 0, "schedule", json!({ "cron": "0 9 * * *", "prompt": "Look." }));
    assert!(repeating.unwrap_err().contains("repeats already"));
    remind(&world, json!({ "at": in_ms(3000), "prompt": "Look." }));
    world.agents.open("go");
    let later = world.agents.run(1);
    assert!(later.resumed && later.prompt.contains("for it:\nLook."), "{}", later.prompt);
    let threads = wait_for("both runs", || Some(world.json(&["runs"])).filter(|runs| runs[1].is_object()));
    assert_eq!(threads[0]["thread"], threads[1]["thread"]);
}
