//! Commands, calls that wait for approval, and authors who may not ask.

use super::*;
use crate::core::{CallState, Decision, HOUR, SECOND};

const APPROVED: CallState = CallState::Decided(Decision::Approved);

fn asking() -> Story {
    running().call_is(CallState::Waiting).shows_call(CallState::Waiting)
}

fn refused() -> Story {
    Story::with_watcher("cli").last_edited_by(&[("eve", 1)]).admitted()
}

#[test]
fn a_command_acts_once_through_a_restart_and_an_undo_of_its_status() {
    let story =
        closed().about("command").commands(Verb::Retry).about("first").admitted().finished().charged(2);
    let story = story.restart().about("command").finished().edit(|block| block.shown = Shown::default());
    let story = story.after(MINUTE).is(Marking, &[]).finished().admitted().charged(2);
    assert_eq!((story.block().shown.status, story.about("first").state()), (Status::Done, Closed));
}

#[test]
fn a_command_that_fits_nothing_fails_with_the_reason() {
    for (story, verb, reason) in [
        (closed(), Verb::Stop, "nothing above it waits or runs"),
        (running(), Verb::Retry, "first is running; cancel it first"),
        (running(), Verb::Approve, "nothing in this thread waits for approval"),
    ] {
        story.about("command").commands(verb).finished().ends(failed(reason)).charged(1);
    }
}

#[test]
fn a_request_that_is_typed_on_into_a_command_never_runs() {
    closed()
        .about("command")
        .typed()
        .commands(Verb::Pause)
        .admitted()
        .finished()
        .ends(Ending::Done)
        .charged(1);
}

#[test]
fn a_yes_reaches_its_run_also_after_a_crash() {
    let story =
        asking().notified(NoticeKind::Approval, 1).about("command").commands(Verb::Approve).about("first");
    assert_eq!(story.answers(), [Decision::Approved]);
    let story = story.restart().call_is(CallState::Waiting);
    assert_eq!(story.answers(), [Decision::Approved]);
    assert_eq!(story.call_is(APPROVED).shows_call(APPROVED).call_is(APPROVED).approvals(), 0);
}

#[test]
fn a_yes_that_was_written_before_the_question_does_not_count() {
    let story = asking().about("command").commands_at(Verb::Approve, SECOND);
    assert!(story.answers().is_empty());
    story.ends(failed("the question came after you wrote this; read it, and write /approve again"));
}

#[test]
fn a_call_waits_for_as_long_as_its_folder_says() {
    let story =
        asking().after(9 * HOUR).about("command").commands(Verb::Approve).ends(Ending::Done).about("first");
    story.call_is(CallState::Lapsed).shows_call(CallState::Lapsed);
}

#[test]
fn the_end_of_a_run_closes_its_question_before_the_reply() {
    let story = asking().run_ends(Verdict::Cancelled).shows_call(CallState::Lapsed);
    assert_eq!((story.state(), story.approvals()), (Delivering, 0));
}

#[test]
fn a_refused_request_gets_no_write_and_one_notice() {
    let story = refused().after(HOUR).restart().admitted().after(MINUTE).charged(0);
    assert_eq!(story.notified(NoticeKind::NotAllowed, 1).block().shown, Shown::default());
}

#[test]
fn a_refusal_outlasts_the_editors_name() {
    refused().last_edited_by(&[]).restart().admitted().charged(0);
    running().last_edited_by(&[("eve", 1)]).finished().ask_agent_pressed().admitted().charged(1);
}

#[test]
fn retry_accepts_the_text_that_was_seen_and_no_other() {
    refused().order(Order::Retry).is(Claiming, &["Reserve"]);
    let edited = Story::with_watcher("cli").last_edited_by(&[("eve", 1)]).order(Order::Retry);
    edited.last_edited_by(&[("eve", 2)]).admitted().charged(0);
}

#[test]
fn retry_of_a_finished_request_accepts_what_is_read_next() {
    closed().order(Order::Retry).last_edited_by(&[("eve", 1)]).admitted().charged(2);
    let story = closed().order(Order::Retry).admitted().written().last_edited_by(&[("eve", 1)]);
    story.run_ends(Verdict::Lost).admitted().charged(2).notified(NoticeKind::NotAllowed, 1);
}
