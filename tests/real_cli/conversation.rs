//! A mention, the km tools, a reply and a follow-up.

use serde_json::json;

use crate::stage::{Stage, Turn};

/// It is on another page and in no reply, so only a tool's result can bring it to the model.
const FACT: &str = "brew at 85 degrees";

fn first_turn(stage: &Stage) -> Turn {
    let notes = &stage.world.notes;
    notes.add(&notes.graph.add_page("Pantry").unwrap(), &format!("oolong: {FACT}"));
    let turn = stage.ask(
        "which tea?",
        json!([{ "tool": "mcp__km__search", "input": { "query": "oolong" } }, { "text": "Try the dark one." }]),
    );
    assert_eq!(turn.reply, "Try the dark one.");
    let opening = turn.sent.lines().find(|request| request.contains("which tea?")).unwrap();
    assert!(!opening.contains(FACT), "the prompt gave the fact away");
    assert!(turn.sent.contains(FACT), "the search did not reach the graph:\n{}", turn.sent);
    turn
}

fn answers_and_resumes(executor: &str) {
    let stage = Stage::start(json!({ "executor": executor }));
    let first = first_turn(&stage);

    let notes = &stage.world.notes;
    let block = notes.add(&notes.graph.add_page("Shops").unwrap(), "the stall by the harbour");
    let second = stage.ask_under(
        &first.id,
        "where from?",
        json!([{ "tool": "mcp__km__get_block", "input": { "id": block } }, { "text": "Found {{result}}" }]),
    );
    assert_eq!(second.session, first.session);
    assert!(second.sent.contains(FACT), "the earlier turn was not sent:\n{}", second.sent);
    assert!(second.reply.contains("the stall by the harbour"), "{}", second.reply);
}

fn starts_afresh(executor: &str) {
    let stage = Stage::start(json!({ "executor": executor }));
    let first = first_turn(&stage);
    stage.forget_sessions();

    let second = stage.ask_under(&first.id, "why?", json!([{ "text": "It keeps well." }]));
    assert_eq!(second.reply, "It keeps well.");
    assert_ne!(second.session, first.session);
    assert!(!second.sent.contains(FACT), "the session was not forgotten");
    assert!(second.sent.contains(&first.reply), "the new session was not told the thread:\n{}", second.sent);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_reads_the_graph_replies_and_resumes() {
    answers_and_resumes("claude");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_starts_afresh_when_it_has_forgotten_the_session() {
    starts_afresh("claude");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_reads_the_graph_replies_and_resumes() {
    answers_and_resumes("codex");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_starts_afresh_when_it_has_forgotten_the_session() {
    starts_afresh("codex");
}
