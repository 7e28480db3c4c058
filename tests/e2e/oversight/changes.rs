//! The journal, `changes` and `undo`.

use serde_json::{Value, json};

use super::{command, texts};
use crate::harness::{Process, Script, World, mentions, tool_call, wait_for};

/// A page to tidy, and a run that waits at the gate `go`.
struct Tidying {
    world: World,
    page: String,
    /// `first`, `second` with a `child`, and `shelf`.
    blocks: [String; 3],
    request: String,
}

fn tidying(script: Script, watcher: Value) -> (Process, Tidying) {
    let world = World::new();
    world.configure(json!({"watchers": [mentions(watcher)]}));
    let page = world.notes.graph.add_page("Untidy").unwrap();
    let blocks = ["first", "second", "shelf"].map(|text| world.notes.add(&page, text));
    world.notes.add(&blocks[1], "child");
    world.agents.plan([script, Script::start().gate("again").answer("Once more.")]);
    let daemon = world.start();
    let request = world.notes.mention("tidy up");
    world.agents.run(0);
    (daemon, Tidying { world, page, blocks, request })
}

fn answers() -> Script {
    Script::start().gate("go").answer("Tidied.")
}

impl Tidying {
    fn edit(&self) {
        let [first, second, shelf] = &self.blocks;
        let calls = [
            tool_call(
                "update_block",
                json!({"id": first, "content": "1st\u{1b}[2J", "properties": {"size": 2}}),
            ),
            tool_call("delete_block", json!({"id": second})),
            tool_call("move_block", json!({"id": first, "parentId": shelf, "position": {"kind": "last"}})),
            tool_call("create_block", json!({"parentId": self.page, "content": "added"})),
        ];
        assert!(self.world.use_tools(0, &calls).iter().all(|answer| answer["isError"] != true));
    }

    fn finish(&self, status: &str) -> Vec<Value> {
        self.world.agents.open("go");
        self.world.notes.reach(&self.request, status);
        self.world.notes.reply_blocks(&self.request)
    }

    fn is_as_before(&self) -> bool {
        texts(&self.world.notes, &self.page) == ["Untidy", "first", "second", "child", "shelf"]
    }
}

#[test]
fn changes_are_recorded_shown_and_undone_with_no_daemon() {
    let (mut daemon, it) = tidying(answers(), json!({}));
    let (world, request, [first, second, shelf]) = (&it.world, it.request.as_str(), &it.blocks);
    daemon.kill();
    it.edit();
    assert!(world.objection(&["undo", request]).contains("stop it first"));
    let mut daemon = world.start();
    let reply = it.finish("done");
    daemon.kill();

    let changes = world.json(&["changes", request]);
    let (added, run) = (changes[3]["block"].as_str().unwrap(), changes[0]["run"].as_str().unwrap());
    assert_eq!(
        reply[1]["content"],
        format!(
            "✏️ 4 changes to your notes: edited (({first})), deleted “second” with 1 block under it, added (({added})). \
             To undo, mention claude under this note, followed by `/undo`, or run `km-agent-dispatch undo {run}`."
        )
    );
    let before = json!({"content": "first", "properties": {}, "parent": it.page, "previous": null});
    assert_eq!(
        (&changes[0]["op"], &changes[0]["before"], &changes[1]["after"]),
        (&json!("update"), &before, &Value::Null)
    );
    let (page, text) = (&it.page, r"1st\u001b[2J");
    assert_eq!(
        world.order(&["changes", run]).trim_end(),
        format!(
            "update {first}\n- first\n+ {text}\n+ (size: 2)\n\ndelete {second}\n- second\n-   child\n\n\
             move {first}\n  {text}\n- (under {page}, first)\n+ (under {shelf}, first)\n\ncreate {added}\n+ added"
        )
    );

    assert_eq!(world.order(&["undo", run]).trim_end(), "Undid 4 changes.");
    assert!(it.is_as_before() && world.notes.properties(first) == json!({}));
    world.notes.restore(added);
    assert_eq!(world.order(&["undo", request]).trim_end(), "All of it has been undone already.");
    assert_eq!(texts(&world.notes, added), ["added"]);
}

#[test]
fn a_failed_or_stopped_run_tells_of_its_changes_too() {
    for is_stopped in [false, true] {
        let (_daemon, it) = tidying(Script::start().stream("Half").gate("go").crash("broken"), json!({}));
        it.edit();
        if is_stopped {
            assert_eq!(command(&it.world, &it.request, "/undo"), "its run has not ended; stop it first");
            assert_eq!(command(&it.world, &it.request, "/stop"), "");
        }
        let reply = it.finish("error");
        assert!(reply.last().unwrap()["content"].as_str().unwrap().starts_with("✏️ 4 changes"), "{reply:?}");
        assert_eq!(command(&it.world, &it.request, "/undo"), "");
        assert!(it.is_as_before());
    }
}

#[test]
fn the_attempts_of_one_ask_are_undone_together() {
    let (_daemon, it) =
        tidying(Script::start().call_km("search").gate("go").hit_usage_limit(3600), json!({}));
    it.edit();
    it.world.agents.open("go");
    it.world.wait_at_gate(&it.request, "runner-cooldown");
    it.world.order(&["retry", &it.request]);
    it.world.use_tool(1, "update_block", json!({"id": it.blocks[0], "content": "later"}));
    it.world.agents.open("again");
    assert!(it.finish("done")[1]["content"].as_str().unwrap().starts_with("✏️ 5 changes"));
    it.world.order(&["undo", &it.request]);
    assert!(it.is_as_before());
}

#[test]
fn undo_under_an_older_reply_is_for_that_one() {
    let (_daemon, it) = tidying(answers(), json!({"runner": {"allowedTools": ["Edit"]}}));
    let (world, notes) = (&it.world, &it.world.notes);
    it.edit();
    let older = it.finish("done")[1]["id"].as_str().unwrap().to_owned();
    world.order(&["retry", &it.request]);
    world.use_tool(1, "create_block", json!({"parentId": it.page, "content": "newer"}));
    world.agents.open("again");
    wait_for("the second reply", || (notes.replies(&it.request).len() == 4).then_some(()));
    notes.retype(&it.blocks[0], "mine");

    assert_eq!(command(world, &older, "/undo"), "");
    assert_eq!(texts(notes, &it.page), ["Untidy", "second", "child", "shelf", "mine", "newer"]);
    let report = texts(notes, &older).pop().unwrap();
    let start = format!("Undid 2 of 4 changes.\n\nLeft (({})): somebody has changed it since.", it.blocks[0]);
    assert!(report.starts_with(&start) && report.ends_with("undo does not cover it."), "{report}");
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn a_mention_that_undo_brings_back_starts_no_run() {
    let (mut daemon, it) = tidying(answers(), json!({}));
    let (world, notes) = (&it.world, &it.world.notes);
    daemon.kill();
    let old = notes.add(&it.blocks[1], "[[claude]] from last year");
    notes.sync("UPDATE blocks SET user_updated_at = 1 WHERE id = ?", json!([old]));
    let _daemon = world.start();
    it.edit();
    it.finish("done");

    world.agents.open("again");
    world.order(&["undo", &it.request]);
    world.wait_at_gate(&old, "restored");
    assert_eq!((world.runs_after_a_sweep(), notes.properties(&old)), (1, json!({})));
    notes.retype(&old, "[[claude]] now");
    notes.reach(&old, "done");
}

#[test]
fn a_run_with_no_journal_is_not_said_to_have_changed_nothing() {
    let (_daemon, it) = tidying(answers(), json!({}));
    assert_eq!(it.finish("done").len(), 1);
    assert_eq!(command(&it.world, &it.request, "/undo"), "no run above it has changed the notes");
    std::fs::remove_file(it.world.run_folder(&it.request).join("journal.jsonl")).unwrap();
    assert!(it.world.order(&["undo", &it.request]).contains("what it changed is unknown"));
    assert!(command(&it.world, &it.request, "/undo").contains("what it changed is unknown"));
}

#[test]
fn undo_reaches_past_a_follow_up_only_if_it_is_not_under_its_reply_and_says_so() {
    let (_daemon, it) = tidying(answers(), json!({}));
    let (world, notes) = (&it.world, &it.world.notes);
    it.edit();
    it.finish("done");
    world.agents.open("again");
    let follow_up = notes.add(&it.request, "[[claude]] thanks");
    notes.reach(&follow_up, "done");
    let reply = notes.reply_blocks(&follow_up).remove(0);
    assert_eq!(
        command(world, reply["id"].as_str().unwrap(), "/undo"),
        "No change to the notes is on record."
    );
    assert_eq!(command(world, &follow_up, "/undo"), "");
    assert_eq!(texts(notes, &follow_up).pop().unwrap(), format!("For (({})): Undid 4 changes.", it.request));
}
