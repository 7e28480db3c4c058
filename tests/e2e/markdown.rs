//! A reply's tables, to-dos, numbers and code, and the owner's edits of it, through streaming and crashes.

use std::fs;

use crossbeam_channel::Receiver;
use km_agent_dispatch::testing::HeldCommand;
use serde_json::{Value, json};

use crate::harness::{Notes, Panel, Script, World, mentions, wait_for, wait_until};

const TABLE: &str = "| City | Days |\n|---|---|\n| Lisbon | 3 |";

fn trip() -> String {
    format!("- [ ] Buy tickets\n  - [x] Save up\n\n{TABLE}\n\n1. Pack\n2. Go")
}

fn trip_blocks(first_box: char) -> [String; 5] {
    [&format!("{first_box} Buy tickets"), "  ☑ Save up", TABLE, "1\\. Pack", "2\\. Go"].map(String::from)
}

/// Every block under the request. One without `agent:reply` starts with `me:`.
fn under(notes: &Notes, request: &str) -> Vec<String> {
    let line = |block: &Value| {
        let properties = &block["properties"];
        let mark = match (properties["types"] == json!(["todo"]), properties["status"].as_str()) {
            _ if properties["agent:reply"] != true => "me: ",
            (true, Some("open")) => "☐ ",
            (true, Some("done")) => "☑ ",
            _ => "",
        };
        "  ".repeat(block["depth"].as_u64().unwrap() as usize - 1) + mark + block["content"].as_str().unwrap()
    };
    notes.subtree(request)[1..].iter().map(line).collect()
}

fn find(notes: &Notes, request: &str, text: &str) -> Option<Value> {
    notes.subtree(request).into_iter().find(|block| block["content"] == text)
}

fn id_of(notes: &Notes, request: &str, text: &str) -> String {
    wait_for(text, || find(notes, request, text))["id"].as_str().unwrap().to_owned()
}

/// Waits until the daemon knows that this block of a draft has been written.
fn streamed(world: &World, request: &str, text: &str) -> String {
    let id = id_of(&world.notes, request, text);
    let sent = world.run_folder(request).join("sent.json");
    wait_until("the note of it", || fs::read_to_string(&sent).unwrap().contains(&id));
    id
}

fn streaming(keys: Value, script: Script) -> World {
    let world = World::new();
    let mut watcher = mentions(keys);
    watcher["streamReply"] = true.into();
    world.configure(json!({ "watchers": [watcher] }));
    world.agents.plan([script]);
    world
}

fn writes_reply(command: &Value) -> bool {
    let is_status = command["properties"].get("agent:status").is_some();
    let is_probe = command["markdown"] == "";
    let kinds = ["reconcile-markdown-subtree", "create-block", "update-block", "move-block", "delete-block"];
    kinds.iter().any(|kind| command["type"] == *kind) && !is_status && !is_probe
}

fn hold_write(notes: &Notes, number: usize) -> Receiver<HeldCommand> {
    let mut seen = 0;
    notes.graph.hold(move |command| {
        seen += usize::from(writes_reply(command));
        writes_reply(command) && seen == number
    })
}

#[test]
fn tables_todos_and_numbers_arrive_as_such_in_both_kinds_of_workspace() {
    for world in [World::new(), World::with_older_workspace()] {
        world.agents.plan([Script::start().answer(&trip())]);
        let _daemon = world.start();
        let request = world.notes.mention("plan the trip");
        world.notes.reach(&request, "done");
        assert_eq!(under(&world.notes, &request), trip_blocks('☐'));
    }
}

#[test]
fn a_plain_reply_is_one_command_and_its_code_links_to_nothing() {
    let world = World::new();
    let notes = &world.notes;
    notes.graph.add_page("x").unwrap();
    world.agents.plan([Script::start().answer("1. see [[x]]\n2. type `[[x]]`\n```\n[[x]]\n```")]);
    let _daemon = world.start();
    let request = notes.mention("how do I link?");
    notes.reach(&request, "done");

    let links = notes.reply_blocks(&request).into_iter().map(|block| block["references"] != json!([]));
    assert_eq!(Vec::from_iter(links), [true, false, false]);
    let key = format!("reply:{request}");
    let names_reply = |command: &&Value| command.to_string().contains(&key);
    assert_eq!(notes.graph.received().iter().filter(names_reply).count(), 1);
}

#[test]
fn a_crash_around_any_write_doubles_nothing_and_unticks_nothing() {
    for (number, is_applied) in (1..=4).flat_map(|number| [(number, false), (number, true)]) {
        let world = World::new();
        let notes = &world.notes;
        world.agents.plan([Script::start().answer(&trip())]);
        let mut daemon = world.start();
        let writes = hold_write(notes, number);
        let request = notes.mention("plan the trip");
        let mut write = wait_for("the write", || writes.try_recv().ok());
        daemon.kill();
        if is_applied {
            write.apply();
        }
        let todo =
            find(notes, &request, "Buy tickets").filter(|block| block["properties"]["status"] == "open");
        assert_eq!(todo.is_some(), number + usize::from(is_applied) > 2);
        todo.iter().for_each(|todo| notes.set(todo["id"].as_str().unwrap(), json!({ "status": "done" })));

        let _daemon = world.start();
        notes.reach(&request, "done");
        let expected = trip_blocks(if todo.is_some() { '☑' } else { '☐' });
        assert_eq!(under(notes, &request), expected, "write {number}, applied: {is_applied}");
    }
}

#[test]
fn what_the_owner_does_to_a_draft_outlasts_a_restart_and_the_answer() {
    let draft = "# Plan\n- first\n- second\n- [ ] call\n- thi";
    let answer = format!("Here it is.\n{draft}rd\n{TABLE}");
    let world = streaming(json!({}), Script::start().stream(draft).gate("go").answer(&answer));
    let notes = &world.notes;
    let mut daemon = world.start();
    let request = notes.mention("list the points");
    let [first, second, call, third] =
        ["first", "second", "call", "thi"].map(|text| streamed(&world, &request, text));
    wait_until("the to-do", || notes.properties(&call)["status"] == "open");
    daemon.kill();
    notes.retype(&first, "first,\nsays Ada ");
    notes.add(&second, "a note");
    notes.set(&call, json!({ "status": "done" }));
    notes.retype(&third, "thi?");

    let _daemon = world.start();
    world.agents.open("go");
    notes.reach(&request, "done");
    let kept = ["# Plan", "  first,\nsays Ada ", "  second", "    me: a note", "  ☑ call", "  thi?"];
    let expected = [&["Here it is."][..], &kept, &["  third", &format!("  {TABLE}")]].concat().join("/");
    assert_eq!(under(notes, &request).join("/"), expected);
}

#[test]
fn an_unsplit_draft_that_is_open_in_an_editor_is_left_and_the_answer_follows() {
    let script = Script::start().stream("so far").gate("go").answer("so far\n\n1. and the rest");
    let world = streaming(json!({ "splitReply": false }), script);
    let _daemon = world.start();
    let request = world.notes.mention("go on");
    Panel::open(&world.notes).edit(&streamed(&world, &request, "so far"));
    world.agents.open("go");
    world.notes.reach(&request, "done");
    assert_eq!(under(&world.notes, &request), ["so far", "so far\n\n1\\. and the rest"]);
}

#[test]
fn a_failed_run_replaces_its_draft_but_for_the_edited_block() {
    let world = streaming(json!({}), Script::start().stream("- a\n- b\n- [ ] c").gate("never"));
    let notes = &world.notes;
    let _daemon = world.start();
    let request = notes.mention("go on");
    notes.retype(&streamed(&world, &request, "b"), "b, mine");
    world.order(&["cancel", &request]);
    notes.reach(&request, "error");
    assert_eq!(under(notes, &request), ["- a\n- b\n- [ ] c\n\n⚠️ cancelled", "b, mine"]);
}

#[test]
fn a_create_that_arrives_late_is_not_doubled_and_a_deleted_block_is_written_again() {
    for is_deleted in [false, true] {
        let world = streaming(json!({}), Script::start().stream("- a").gate("go").answer("- a\n- b"));
        let notes = &world.notes;
        let mut daemon = world.start();
        let request = notes.mention("go on");
        notes.retype(&streamed(&world, &request, "a"), "a, mine");
        let creates = notes.graph.hold(|command| command["type"] == "create-block");
        world.agents.open("go");
        let mut late = wait_for("a create", || creates.try_recv().ok());
        daemon.kill();

        let _daemon = world.start();
        let repeated = wait_for("the create again", || creates.try_recv().ok());
        drop(creates);
        late.apply();
        if is_deleted {
            notes.delete(&id_of(notes, &request, "b"));
        }
        repeated.release().unwrap();
        notes.reach(&request, "done");
        assert_eq!(under(notes, &request), ["a, mine", "b"]);
    }
}
