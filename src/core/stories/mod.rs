//! A short story for each row of the transition table, played on the real machine.

mod oversight;
mod story;

use self::story::{MAX_ATTEMPTS, REACHED, Story};
use crate::core::State::*;
use crate::core::{
    DAY, Effect, Ending, MINUTE, NoticeKind, Order, Outage, Presence, Scope, Shown, Status, TaskId, Verb,
    Verdict, WriteResult, listing,
};

fn pause(_: TaskId) -> Order {
    Order::Pause(Scope::All)
}

fn resume(_: TaskId) -> Order {
    Order::Resume(Scope::All)
}

fn failed(cause: &str) -> Ending {
    Ending::Failed(cause.into())
}

fn too_long() -> Verdict {
    Verdict::Rejected { cause: "too long".into() }
}

fn waiting() -> Story {
    Story::with_watcher("cli").typed()
}

fn held() -> Story {
    waiting().order(pause)
}

fn claiming() -> Story {
    waiting().admitted()
}

fn starting() -> Story {
    claiming().written()
}

fn running() -> Story {
    starting().alive()
}

fn stopping() -> Story {
    running().order(Order::Cancel)
}

fn handing() -> Story {
    Story::with_watcher("ambient").typed().admitted().written()
}

fn handed() -> Story {
    handing().written()
}

fn delivering() -> Story {
    running().run_ends(Verdict::Answered)
}

fn parked() -> Story {
    delivering().deleted().write(WriteResult::NoTarget)
}

fn marking() -> Story {
    delivering().written()
}

fn closed() -> Story {
    marking().written()
}

/// Three requests were held together, and the third, which the story is about, is claimed for them all.
fn batch(watcher: &'static str) -> Story {
    let held =
        Story::with_watcher(watcher).order(pause).typed().about("second").typed().about("third").typed();
    held.order(resume).admitted()
}

fn batched() -> Story {
    batch("cli").about("first")
}

macro_rules! stories {
    ($(fn $name:ident() $body:block)*) => {
        $(#[test] fn $name() $body)*

        #[test]
        fn every_row_of_the_table_has_a_story() {
            $($name();)*
            // That event takes a second machine, so `simulation/fleet/stories.rs` tells of it.
            let rows = listing::rows().into_iter().filter(|row| row.event != "Superseded").collect();
            assert_eq!(Vec::from_iter(REACHED.take().symmetric_difference(&rows)), Vec::<&listing::TableRow>::new());
        }
    };
}

stories! {
    fn a_request_charged_once_and_answered() {
        let story = waiting().is(Waiting, &["BeginAsk"]).charged(0);
        let story = story.admitted().is(Claiming, &["Reserve"]).charged(1);
        let story = story.written().is(Starting, &[]).has_effect(Effect::Attend).alive().is(Running, &[]);
        let story = story.run_ends(Verdict::Answered).is(Delivering, &["CountEnding"]);
        story.written().is(Marking, &[]).written().is(Closed, &[]).ends(Ending::Done).charged(1);
    }

    fn a_restart_in_any_phase_finishes_the_same_run() {
        for story in [starting(), running(), stopping(), delivering(), marking()] {
            let run = story.task().run();
            let story = story.restart().finished().ends(Ending::Done).charged(1);
            assert_eq!(story.task().run(), run);
        }
        claiming().restart().finished().ends(Ending::Done).charged(1);
        stopping().restart().has_effect(Effect::Stop);
    }

    fn a_command_passes_the_kill_switch_and_costs_nothing() {
        let story = running().about("command").commands(Verb::Stop).is(Delivering, &["BeginAsk"]);
        story.finished().ends(Ending::Done).charged(1).about("first").is(Stopping, &[]);
        let story = closed().about("command").commands(Verb::Undo).write(WriteResult::Refused("no".into()));
        story.is(Marking, &[]).finished().ends(failed("no"));
    }

    fn a_pause_holds_a_request_until_it_ends() {
        held().is(Held, &[]).admitted().charged(0).order(resume).is(Claiming, &["Reserve"]);
    }

    fn the_owners_own_ask_passes_a_pause() {
        for story in [waiting as fn() -> Story, held] {
            story().order(Order::Retry).is(Waiting, &["Hurry", "AcceptAuthors"]).order(pause).admitted().charged(1);
            story().ask_agent_pressed().is(Waiting, &["Hurry"]).order(pause).admitted().charged(1);
        }
    }

    fn an_ask_during_a_run_is_served_after_it() {
        for story in [starting(), running(), stopping(), delivering(), marking()] {
            story.between_writes().ask_agent_pressed().finished().is(Waiting, &["BeginAsk"]).charged(1);
        }
        for story in [delivering(), marking(), closed()] {
            story.order(Order::Retry).finished().is(Waiting, &["BeginAsk"]).charged(1);
        }
        running().ask_agent_pressed().run_ends(Verdict::Lost).is(Waiting, &["MakeExplicit"]);
    }

    fn retry_and_cancel_say_why_they_do_nothing() {
        assert_eq!(running().objection(Order::Retry).unwrap(), "first is running; cancel it first");
        assert!(parked().objection(Order::Retry).unwrap().ends_with("restore the block"));
        assert_eq!(marking().objection(Order::Cancel).unwrap(), "first has finished already");
    }

    fn stop_ends_a_task_that_has_no_process() {
        for story in [waiting(), held(), handed()] {
            story.edit(|block| block.stop = true).is(Delivering, &[]).ends(Ending::cancelled());
        }
    }

    fn stop_cancel_or_deletion_signals_a_run() {
        for story in [starting as fn() -> Story, running] {
            story().edit(|block| block.stop = true).is(Stopping, &[]).has_effect(Effect::Stop);
            story().order(Order::Cancel).is(Stopping, &[]).has_effect(Effect::Stop);
            story().deleted().is(Stopping, &[]).has_effect(Effect::Stop);
        }
        stopping().run_ends(Verdict::Lost).is(Delivering, &["CountEnding"]).ends(Ending::cancelled());
    }

    fn stop_is_too_late_for_an_answer() {
        for story in [delivering(), marking()] {
            story.between_writes().edit(|block| block.stop = true).finished().ends(Ending::Done);
        }
    }

    fn cancel_ends_a_task_in_any_other_open_phase() {
        for story in [waiting(), held(), batched(), handing(), handed()] {
            story.order(Order::Cancel).is(Delivering, &[]).ends(Ending::cancelled());
        }
        claiming().order(Order::Cancel).is(Delivering, &["Unreserve"]).charged(0);
        parked().order(Order::Cancel).is(Closed, &["DiscardAnswer"]).ends(Ending::cancelled());
        stopping().ask_agent_pressed().order(Order::Cancel).finished().is(Closed, &[]);
    }

    fn cancel_takes_back_every_earlier_ask_and_retry() {
        for story in [delivering as fn() -> Story, marking] {
            story().order(Order::Retry).order(Order::Cancel).finished().is(Closed, &[]).ends(Ending::Done);
        }
        for story in [waiting(), running(), stopping(), delivering(), marking(), closed()] {
            let story = story.between_writes().ask_agent_pressed_unseen().cancel_typed();
            let story = story.restart().between_writes().after(MINUTE).finished().after(MINUTE).finished();
            assert_eq!(story.state(), Closed);
            story.ask_agent_pressed().is(Waiting, &["BeginAsk"]);
        }
    }

    fn cancel_takes_back_an_ask_that_follows_a_withdrawal() {
        let story = waiting().after(MINUTE).edit(|block| block.presence = Presence::Unrequested).is(Marking, &[]);
        let story = story.between_writes().ask_agent_pressed_unseen().cancel_typed().edit(|_| {}).finished();
        story.after(MINUTE).finished().is(Closed, &[]).ends(Ending::cancelled()).charged(0);
    }

    fn cancel_takes_back_an_ask_that_a_slow_sweep_has_missed() {
        let story = closed().after(MINUTE).ask_agent_pressed_unseen().cancel_typed();
        let asked_at = story.block().asked_at;
        // This read is from before the ask, when the status had only been cleared by hand.
        let story = story.edit(|block| block.asked_at = None).is(Waiting, &["BeginAsk"]);
        story.edit(|block| block.asked_at = asked_at).finished().is(Closed, &[]).ends(Ending::cancelled());
    }

    fn a_run_that_may_have_answered_waits_for_the_owner() {
        let unrecorded = || Verdict::Unrecorded { cause: "full".into() };
        for watcher in ["cli", "board"] {
            let story = Story::with_watcher(watcher).typed().admitted().written().run_ends(unrecorded());
            let story = story.is(Delivering, &["CountEnding"]).ends(Ending::unrecorded("full")).charged(1);
            story.finished().order(Order::Retry).is(Waiting, &["BeginAsk"]);
        }
        stopping().run_ends(unrecorded()).ends(Ending::cancelled());
    }

    fn a_request_that_goes_away_in_the_queue_costs_nothing() {
        for story in [waiting as fn() -> Story, held] {
            let unlink = |story: Story| story.edit(|block| block.presence = Presence::Unrequested);
            unlink(story()).is(Closed, &[]).ends(Ending::Withdrawn);
            unlink(story().after(MINUTE)).is(Marking, &[]).ends(Ending::Withdrawn);
            story().deleted().is(Closed, &[]).ends(Ending::Withdrawn).admitted().charged(0);
            story().marked_elsewhere(Status::Done, 1).is(Closed, &[]).ends(Ending::Done);
        }
    }

    fn another_daemons_claim_is_respected_and_its_attempts_count() {
        for story in [waiting as fn() -> Story, held] {
            let story = story().marked_elsewhere(Status::Running, MAX_ATTEMPTS).admitted().after(64 * MINUTE);
            assert!(story.state().is_queued());
            story.after(2 * MINUTE).is(Delivering, &[]).ends(failed("gave up after 2 attempts")).charged(0);
        }
    }

    fn undoing_a_second_ask_brings_back_the_first_outcome() {
        for story in [closed(), closed().order(pause)] {
            let done = story.block().shown;
            let running = Shown { status: Status::Running, ..done.clone() };
            let story = story.after(MINUTE).edit(|block| block.shown = Shown::default()).after(MINUTE);
            let story = story.edit(|block| block.shown = done).is(Closed, &[]).ends(Ending::Withdrawn);
            story.edit(|block| block.shown = running).is(Marking, &[]).ends(Ending::Done).charged(1);
        }
    }

    fn a_wait_for_a_slot_is_labelled_once_the_queue_stands_still_or_after_ten_seconds() {
        let queue = || {
            let story = Story::with_watcher("cli").admitted().order(pause);
            let story = (10..30).fold(story, |story, n| story.about(&n.to_string()).typed_apart());
            story.order(resume)
        };
        let is_labelled = |story: &Story| story.block().shown.status == Status::Queued;
        assert!(is_labelled(&queue().after(1000)));

        let moving = |turns| (0..turns).fold(queue(), |story, _| story.after(900).queue_moves());
        assert!(!is_labelled(&moving(11)));
        assert!(is_labelled(&moving(12)) && is_labelled(&moving(5).after(1000)));
    }

    fn a_stale_status_is_corrected_once_it_stays() {
        let story = closed().edit(|block| block.shown.status = Status::Running).is(Closed, &[]);
        story.after(MINUTE).is(Marking, &[]).ends(Ending::Done).charged(1);
    }

    fn a_start_that_fails_is_refunded() {
        for story in [claiming as fn() -> Story, handing] {
            story().write(WriteResult::NotApplied("no tab".into())).is(Waiting, &["Unreserve"]).charged(0);
            let refused = story().write(WriteResult::Refused("too big".into()));
            refused.is(Delivering, &["Unreserve"]).ends(failed("too big")).charged(0);
        }
    }

    fn an_outage_is_free_and_a_lost_run_is_not() {
        for story in [starting as fn() -> Story, running] {
            let outage = Verdict::Unavailable(Outage::new("limit"));
            story().run_ends(outage).is(Waiting, &["Refund"]).charged(0);
            story().run_ends(Verdict::Failed { cause: "why".into() }).is(Delivering, &["CountEnding"]).ends(failed("why"));
            let again = story().run_ends(Verdict::Lost).is(Waiting, &[]).admitted().written();
            again.run_ends(Verdict::Lost).ends(failed("gave up after 2 attempts: the run was lost")).charged(2);
        }
    }

    fn a_run_that_is_cut_off_goes_on_in_its_session() {
        let again = |story: Story| story.after(10 * MINUTE).admitted().written();
        let resumed = || again(running().cut_off().is(Waiting, &["ResumeSession"]).restart()).charged(2);
        assert!(resumed().task().resumed().is_some());
        running().cut_off().deleted().typed().is(Waiting, &["BeginAsk", "ResumeSession"]);
        running().cut_off().deleted().order(Order::Retry).is(Waiting, &["BeginAsk", "ResumeSession"]);
        again(resumed().cut_off()).cut_off().ends(failed("gave up after 3 attempts: limit"));

        let afresh = again(resumed().run_ends(too_long()).is(Waiting, &["Refund", "ForgetSession"])).charged(2);
        assert_eq!(afresh.task().resumed(), None);
        afresh.run_ends(too_long()).ends(failed("too long"));
    }

    fn a_source_that_asks_again_by_itself_keeps_the_session_too() {
        let ask_again = |story: Story| story.finished().after(MINUTE).edit(|block| block.shown = Shown::default()).after(MINUTE);
        let story = Story::with_watcher("board").typed().admitted().written().cut_off().ends(Ending::Postponed("limit".into()));
        let story = ask_again(story).is(Waiting, &["BeginAsk", "ResumeSession"]).admitted().written();
        ask_again(story.run_ends(too_long()).ends(Ending::Postponed("too long".into()))).is(Waiting, &["BeginAsk"]);
    }

    fn a_batch_that_is_cut_off_keeps_its_session_under_a_new_leader() {
        let story = batch("cli").written().cut_off().order(pause).about("fourth").typed().order(resume);
        let story = story.after(MINUTE).admitted().is(Claiming, &["Reserve"]);
        assert!(story.task().resumed().is_some());
        let story = story.written().run_ends(Verdict::SessionUnknown).admitted().is(Claiming, &["Reserve"]);
        assert_eq!(story.task().resumed(), None);
    }

    fn a_batch_that_is_cut_off_keeps_its_session_without_its_leader() {
        let story = batch("cli").written().cut_off().deleted().about("second").after(MINUTE).admitted();
        assert!(story.is(Claiming, &["Reserve"]).task().resumed().is_some());
    }

    fn one_unexplained_failure_does_not_cost_a_session() {
        let fails = |story: Story| story.after(10 * MINUTE).admitted().written().run_ends(Verdict::Unexplained { cause: "403".into() });
        fails(fails(running().cut_off()).is(Waiting, &["Refund"])).is(Waiting, &["Refund", "ForgetSession"]);
    }

    fn a_lone_request_that_fails_fails_at_once_and_leaves_no_session() {
        for verdict in [too_long(), Verdict::Unexplained { cause: "too long".into() }] {
            let story = running().run_ends(verdict).is(Delivering, &["CountEnding"]).ends(failed("too long"));
            assert_eq!(story.task().outcome().unwrap().session, None);
        }
    }

    fn a_cost_counts_for_the_day_on_which_its_run_ended() {
        assert_eq!([0, DAY].map(|age| running().after(DAY).cost_today_after_answer(age, 7)), [7, 0]);
    }

    fn an_ambient_session_has_half_an_hour() {
        handing().is(Handing, &[]).written().after(29 * MINUTE).is(Handed, &[]).after(MINUTE).is(Waiting, &[]);
        handed().marked_elsewhere(Status::Done, 1).is(Closed, &[]).ends(Ending::Done);
        handed().deleted().is(Closed, &[]).ends(Ending::cancelled());
        handing().write(WriteResult::Finished).is(Closed, &[]).ends(Ending::Done);
    }

    fn an_answer_waits_for_its_deleted_block() {
        parked().is(Parked, &["NotifyParked"]).typed().is(Delivering, &[]).finished().ends(Ending::Done).charged(1);
        waiting().order(Order::Cancel).write(WriteResult::NoTarget).is(Closed, &[]);
        running().deleted().run_ends(Verdict::Cancelled).write(WriteResult::NoTarget).is(Closed, &["NoteDeleted"]);
    }

    fn a_missing_tab_is_announced_once_when_work_has_waited_for_it() {
        let away = |story: Story, minutes| story.without_tab_for(0).without_tab_for(minutes * MINUTE);
        away(closed(), 60).notified(NoticeKind::NoTab, 0);
        let story = away(away(waiting(), 9).after(0), 9).notified(NoticeKind::NoTab, 0);
        let story = away(away(story, 1).notified(NoticeKind::NoTab, 1), 60).notified(NoticeKind::NoTab, 1);
        away(story.after(0), 10).notified(NoticeKind::NoTab, 2);
        away(delivering(), 10).notified(NoticeKind::NoTab, 1);
    }

    fn a_batch_shares_one_run_and_its_outcome() {
        batched().is(Batched, &[]).about("third").finished().about("first").is(Marking, &[]).ends(Ending::Done).charged(1);
    }

    fn a_retry_of_a_failed_batch_waits_for_all_its_statuses_and_is_one_run() {
        let mut story = batch("cli").written().order(Order::Cancel).run_ends(Verdict::Cancelled);
        for id in ["third", "first", "second"] {
            story = story.about("third");
            assert!(story.objection(Order::Retry).unwrap().contains("still being written"));
            story = story.about(id).finished();
        }
        let story = story.about("third").order(Order::Retry).admitted().is(Claiming, &["Reserve"]).charged(2);
        story.about("first").is(Batched, &[]).about("second").is(Batched, &[]);
    }

    fn a_batch_that_is_too_big_is_split() {
        for story in [batch("cli"), batch("ambient").written()] {
            let story = story.write(WriteResult::Refused("too big".into())).is(Waiting, &["Unreserve", "LimitBatch"]);
            story.about("first").admitted().is(Claiming, &["Reserve"]).charged(1);
        }
    }

    fn a_deleted_leaders_answer_goes_to_the_next_request() {
        let story = batch("cli").written().run_ends(Verdict::Answered).deleted().write(WriteResult::NoTarget);
        let story = story.is(Closed, &["PassAnswer"]).about("second").finished();
        story.ends(Ending::Done).about("first").is(Marking, &[]).ends(Ending::Done).charged(1);
    }

    fn an_answer_that_was_passed_on_and_parked_returns_to_its_restored_block() {
        let delete = |story: Story, id| story.about(id).deleted().write(WriteResult::NoTarget);
        let story = batch("cli").written().run_ends(Verdict::Answered);
        let story = ["third", "second", "first"].into_iter().fold(story, delete).is(Parked, &["NotifyParked"]);
        let story = story.about("third").typed().is(Delivering, &[]).charged(1);
        assert_eq!(story.task().text_in(), story.task().run());
    }

    fn a_lost_store_is_rebuilt_from_the_run_folders() {
        running().lose_store(false).is(Running, &[]).has_effect(Effect::Attend).finished().ends(Ending::Done);
        stopping().lose_store(true).is(Stopping, &[]).has_effect(Effect::Stop);
        closed().lose_store(false).is(Closed, &[]).ends(Ending::Done);
    }

    fn cancel_takes_back_a_retry_that_only_a_lost_store_knew_of() {
        let story = || closed().lose_store(false).after(MINUTE).queued_unseen();
        story().after(MINUTE).is(Waiting, &["BeginAsk"]);
        story().cancel_typed().after(MINUTE).finished().is(Closed, &[]).ends(Ending::cancelled());
    }

    fn a_task_from_a_stale_backup_is_not_run_again() {
        for story in [waiting(), held(), batched(), claiming(), starting(), running(), stopping(), handing(), handed()] {
            let story = story.restore_stale_backup().ends(failed("it was waiting in a restored backup, and may have run since"));
            assert_eq!(story.admitted().state(), Closed);
        }
    }
}
