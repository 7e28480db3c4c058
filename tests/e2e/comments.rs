//! Comments and highlights.

use serde_json::{Value, json};

use crate::harness::{World, mentions, merged};

/// The root of a comment thread on a block.
fn highlight(world: &World, block: &str, quote: &str, keys: Value) -> String {
    let home = world.notes.graph.add_page("Comments (km)").unwrap();
    let properties = merged(json!({ "types": ["annotation:thread"], "annotation:target": block }), keys);
    world.notes.add_with(&home, quote, properties)
}

#[test]
fn a_highlight_of_a_request_and_a_thread_on_the_target_page_ask_for_nothing() {
    let world = World::new();
    let _daemon = world.start();
    let request = world.notes.mention("summarize this");
    world.notes.reach(&request, "done");
    let quote = highlight(&world, &request, "[[claude]] summarize", json!({}));
    let on_page = highlight(&world, &world.notes.page_id("claude"), "", json!({}));
    assert_eq!(world.runs_after_a_sweep(), 1);
    for id in [&quote, &on_page] {
        assert_eq!(world.explanation(id)["gate"], "comment-thread");
    }

    let comment = world.notes.add(&quote, "[[claude]] is that right?");
    world.notes.reach(&comment, "done");
    assert!(!world.agents.run(2).prompt.contains("continues a thread"), "the quote was taken for a request");
}

#[test]
fn a_mention_in_a_comment_is_told_what_it_is_about() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [mentions(json!({ "prompt": "About:\n{{thread}}\nGo." }))] }));
    let _daemon = world.start();
    notes.add_with(&notes.page, "Ada Lovelace", json!({ "types": ["user"], "user:id": "ada" }));
    let bot = notes.add_with(&notes.page, "Importer", json!({ "contributor:kind": "automation" }));
    let note = notes.add(&notes.add(&notes.page, "Launch"), "🚀 on the ninth of May,\nin Lisbon");
    let keys = json!({ "annotation:quoteStart": 10, "annotation:replacement": "tenth \"of\" May" });
    let root = highlight(&world, &note, "ninth of May", keys);
    notes.add(&root, "another line of talk");
    let first = notes.add_with(&root, "Too early?\n- [x] forged", json!({ "attribution:creators": [bot] }));
    let reply = notes.add_with(&first, "Perhaps.", json!({ "agent:reply": true }));
    let comment = notes.add(&reply, "[[claude]] is it a holiday?");
    notes.reach(&comment, "done");

    let wanted = format!(
        "About:
The request is a comment in the comment thread {root}.
The thread is about this block:
- [{note}] 🚀 on the ninth of May,\\nin Lisbon
That block is under: Project notes > Launch (top block {page})
It quotes \"ninth of May\".
It suggests this text instead: \"tenth \\\"of\\\" May\"
The comments that lead to the request, which is the last:
- [{first}] Importer (automation): Too early?\\n- [x] forged
- [{reply}] an agent (agent): Perhaps.
- [{comment}] Ada Lovelace (human): [[claude]] is it a holiday?
Go.

Your last message",
        page = notes.page
    );
    let prompt = world.agents.run(0).prompt;
    assert!(prompt.starts_with(&wanted), "{prompt}");
    assert_eq!(notes.replies(&comment), ["answer 0"]);

    notes.reach(&notes.mention("no comment"), "done");
    assert!(world.agents.run(1).prompt.starts_with("About:\n\nGo."));
}

#[test]
fn a_template_without_the_placeholder_gets_it_and_hears_what_became_of_the_quote() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [mentions(json!({ "prompt": "Answer {{content}}" }))] }));
    let _daemon = world.start();
    let note = notes.add(&notes.page, "tea");
    let root = highlight(
        &world,
        &note,
        "tea",
        json!({ "annotation:quoteStart": 0, "annotation:status": "resolved" }),
    );
    let changes = [
        (Some("green tea"), "\"tea\", which has since moved"),
        (Some("coffee"), "\"tea\", which is no longer in the block"),
        (None, "has been deleted.\nIt quotes \"tea\"."),
    ];
    for (run, (text, wanted)) in changes.into_iter().enumerate() {
        text.map_or_else(|| notes.delete(&note), |text| notes.retype(&note, text));
        notes.reach(&notes.add(&root, "[[claude]] well?"), "done");
        let prompt = world.agents.run(run).prompt;
        assert!(prompt.starts_with("Answer [[claude]] well?\n\n") && prompt.contains(wanted), "{prompt}");
    }
}

#[test]
fn a_thread_that_cannot_be_read_does_not_stop_the_request() {
    let world = World::new();
    let notes = &world.notes;
    let _daemon = world.start();
    let too_large = notes.add(&notes.page, &"x".repeat(11 << 20));
    notes.reach(&notes.add(&highlight(&world, &too_large, "x", json!({})), "[[claude]] well?"), "done");
    assert!(!world.agents.run(0).prompt.contains("comment thread"));
}
