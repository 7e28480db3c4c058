//! The world's own record of what was asked, paid for and delivered, and the checks against it.

use super::*;
use crate::core::{Notice, Transition};

#[derive(Default)]
pub struct Ledger {
    /// Counts writes to the notes and starts.
    pub activity: u64,
    /// When each block was last read for a write.
    pub read_at: BTreeMap<TaskId, Millis>,
    /// Runs in which no model worked.
    pub free_runs: BTreeSet<RunId>,
    pub has_clock_jumped: bool,
    pub was_damaged: bool,
    accounts: BTreeMap<TaskId, Account>,
    /// When each run's charge was committed.
    pub charged_at: BTreeMap<RunId, Millis>,
    paid_at: Vec<Millis>,
    /// By thread and UTC day, since the thread was last resumed.
    wakes: BTreeMap<(TaskId, Millis), u32>,
    handed: BTreeSet<RunId>,
    /// Answers that are neither in the notes nor discarded by the owner.
    undelivered: BTreeSet<RunId>,
    replied: BTreeSet<RunId>,
    /// By watcher and row: the batch that has it.
    batch_of: BTreeMap<(String, String), TaskId>,
    prompted: BTreeSet<(String, String)>,
    seen: BTreeSet<(String, String)>,
    history: BTreeSet<(String, String)>,
    held: BTreeSet<TaskId>,
    notices_at: Vec<Millis>,
    pub outage_notices: u32,
}

#[derive(Default)]
struct Account {
    asked_at: Millis,
    /// `cancel` has been typed since the last ask, and the store has not been lost.
    is_cancelled: bool,
    /// When the first paid run of the latest served ask read the request.
    served_at: Option<Millis>,
    paid_runs: u32,
    /// That ask has succeeded, failed for good or been stopped.
    is_settled: bool,
    /// The session in which an outage cut off its last paid run, unless that is lost or broken.
    cut_off: Option<SessionId>,
}

impl Ledger {
    pub fn was_handed(&self, run: RunId) -> bool {
        self.handed.contains(&run)
    }
}

impl World {
    fn account(&mut self, id: &TaskId) -> &mut Account {
        self.ledger.accounts.entry(id.clone()).or_default()
    }

    pub(super) fn record_ask(&mut self, id: &TaskId) {
        self.account(id).asked_at = self.time;
        self.account(id).is_cancelled = false;
    }

    /// A request that comes back unanswered is asked anew, and so is one that comes back with no status.
    pub(super) fn record_return(&mut self, id: &TaskId) {
        let account = self.account(id);
        if !account.is_settled || account.served_at <= Some(account.asked_at) {
            self.record_ask(id);
        }
    }

    fn failed_with(&self, leader: &TaskId) -> Vec<TaskId> {
        let rows = self.daemon.machine.as_ref().map(|machine| machine.rows());
        let Some((rows, leader)) = rows.zip(self.row(leader)) else { return Vec::new() };
        rows.failed_with(leader).into_iter().map(|task| task.id).collect()
    }

    pub(super) fn record_order(&mut self, order: &Order) {
        self.record_mail_order(order);
        match order {
            Order::Retry(id) => {
                self.record_ask(id);
                for earlier in self.failed_with(id) {
                    self.record_mail_order(&Order::Retry(earlier.clone()));
                    self.record_ask(&earlier);
                }
            }
            Order::Cancel(id) => {
                let parked = self.row(id).filter(|task| task.state() == State::Parked);
                if let Some(run) = parked.and_then(|task| task.run()) {
                    self.ledger.undelivered.remove(&run);
                }
            }
            _ => {}
        }
    }

    /// Documented limits: a status that was cleared by hand has no time, nor has a request that comes back; and a
    /// clock that jumps gives a wrong one.
    pub(super) fn record_cancel(&mut self, id: &TaskId) {
        let (Some(block), Some(task)) = (self.notes.blocks.get(id), self.row(id)) else { return };
        let is_dated = block
            .properties
            .asked_at()
            .is_some_and(|at| Some(at) > task.ask.asked_at && at < self.now().wall);
        let was_withdrawn = task.ending() == Some(&Ending::Withdrawn);
        let has_no_time = (block.properties.status() == Status::None || was_withdrawn) && !is_dated;
        let is_recent = block.properties.asked_at() >= Some(self.now().wall);
        self.account(id).is_cancelled = !has_no_time && !is_recent && !self.ledger.has_clock_jumped;
    }

    /// Undo or sync has taken away the time of the ask that was cancelled, so a withdrawn request has none again.
    pub(super) fn record_lost_ask(&mut self, id: &TaskId) {
        if self.row(id).and_then(Task::ending) == Some(&Ending::Withdrawn) {
            self.account(id).is_cancelled = false;
        }
    }

    pub(super) fn record_damage(&mut self) {
        self.record_mail_damage();
        self.ledger.was_damaged = true;
        self.ledger.held.clear();
        self.ledger
            .accounts
            .values_mut()
            .for_each(|account| (account.cut_off, account.is_cancelled) = (None, false));
        self.ledger.wakes.clear();
        self.ledger.notices_at.clear();
    }

    pub(super) fn record_write(&mut self, write: &Write) {
        self.record_mail_write(write);
        match write {
            Write::Put(Row::Launch(launch)) => _ = self.ledger.charged_at.insert(launch.run, self.time),
            Write::Delete(Key::Wakes(thread)) => self.ledger.wakes.retain(|(other, _), _| other != thread),
            Write::Put(Row::Cursor(Cursor { watcher, id })) => {
                let is_primed = matches!(&self.daemon.disk[&Key::Baseline(watcher.clone())], Row::Baseline(b) if b.primed);
                let set = if is_primed { &mut self.ledger.seen } else { &mut self.ledger.history };
                set.insert((first_name(watcher).to_owned(), id.clone()));
            }
            Write::Put(Row::BatchItem(item)) if !self.clock.blocks.contains_key(&item.batch) => {
                let watcher = first_name(&self.row(&item.batch).unwrap().watcher).to_owned();
                let earlier = self.ledger.batch_of.insert((watcher, item.text.clone()), item.batch.clone());
                assert!(earlier.is_none() || self.ledger.was_damaged, "a row is in two batches: {item:?}");
                assert!(item.position < 3, "a batch is too big");
            }
            _ => {}
        }
    }

    pub(super) fn record_transition(&mut self, transition: &Transition, to: State) {
        let Transition { task: id, from, event, .. } = transition;
        if let Some(task) = self.row(id).filter(|task| task.source == MAIL).cloned() {
            self.record_mail_transition(&task, transition);
        }
        if to == State::Held {
            assert!(self.ledger.held.insert(id.clone()), "{id} is held twice");
        } else if *from == State::Held {
            assert!(self.ledger.held.remove(id), "{id} is released twice");
        }
        // Whoever asks again after an answer, a failure or a Stop wants a new start.
        if self.row(id).and_then(Task::ending).is_some_and(|ending| *ending != Ending::Withdrawn) {
            self.account(id).cut_off = None;
        }
        // Undo or a late write has withdrawn the ask, and sync may bring it back.
        if *event == Event::Undone {
            self.record_return(id);
        }
        if matches!(event, Event::Claimed { .. }) {
            let task = self.row(id).unwrap();
            let scopes =
                [Scope::All, Scope::Watcher(task.watcher.clone()), Scope::Thread(task.thread.clone())];
            let is_paused = scopes.into_iter().any(|scope| self.daemon.disk.contains_key(&Key::Pause(scope)));
            assert!(!self.is_switched_off, "{id} starts while the kill switch is on");
            assert!(!is_paused || task.ask.is_explicit(), "{id} starts while it is paused");
            assert!(!self.policy.watcher(&task.watcher).unwrap().notify_only, "{id} starts under notifyOnly");
        }
    }

    pub(super) fn record_start(&mut self, run: RunId, is_paid: bool) {
        let folder = &self.runs.folders[&run];
        let (task, read_at, batched) = (folder.task.clone(), folder.read_at, folder.batched.clone());
        assert!(!folder.is_started, "{run} starts twice");
        let row = self.row(&task.id).filter(|row| row.run() == Some(run) && row.state().has_process());
        assert!(row.is_some() && self.ledger.charged_at.contains_key(&run), "{run} starts before its commit");
        let alive: Vec<_> = self.runs.folders.values().filter(|other| other.is_alive()).collect();
        assert!(alive.len() < self.policy.max_concurrent as usize, "too many runs are alive");
        let writes = |task: &Task| {
            let mut runners = self.watcher(&task.watcher).runners.iter();
            runners.any(|runner| runner.name == task.runner && !runner.folders.is_empty())
        };
        for other in alive {
            assert!(!(writes(&task) && writes(&other.task)), "two runs write in one checkout");
            assert_ne!(other.task.thread, task.thread, "two runs are alive in one thread");
            assert!(
                folder.resumed().is_none() || other.resumed() != folder.resumed(),
                "two runs share a session"
            );
        }
        if !is_paid {
            return;
        }
        self.record_payment(run);
        if task.source == BOARD {
            return self.record_board_start(&task, run);
        } else if task.source == MAIL {
            return self.record_mail_start(&task, run);
        }

        let account = self.account(&task.id);
        assert!(!account.is_cancelled, "{} runs after `cancel`", task.id);
        assert!(
            account.cut_off.as_ref().is_none_or(|session| task.resumed() == Some(session)),
            "{} repeats the work of a run that was cut off",
            task.id
        );
        // A claim that started nothing can be found later, and be counted as an attempt.
        if task.attempts.count == 1
            || (account.is_settled || account.paid_runs == 3) && account.served_at <= Some(account.asked_at)
        {
            assert!(account.served_at <= Some(account.asked_at), "{} is paid for again, unasked", task.id);
            *account = Account {
                served_at: Some(read_at),
                asked_at: account.asked_at,
                cut_off: account.cut_off.take(),
                ..Account::default()
            };
        }
        assert!(!account.is_settled, "{} runs again after a success or a Stop", task.id);
        account.paid_runs += 1;
        assert!(account.paid_runs <= 3, "{} has a fourth attempt", task.id);
        assert!(batched.len() < 100 && !batched.contains(&task.id));
    }

    /// A hand-over may be repeated after a crash, and is one payment however often it is.
    pub(super) fn record_hand_over(&mut self, run: RunId) {
        self.ledger.activity += 1;
        if self.ledger.handed.insert(run) {
            self.record_payment(run);
        }
    }

    fn record_payment(&mut self, run: RunId) {
        let (folder, at) = (&self.runs.folders[&run], self.ledger.charged_at[&run]);
        self.ledger.paid_at.push(at);
        self.ledger.paid_at.sort_unstable();
        let too_many = self.policy.runs_per_hour as usize + 1;
        let is_over = self.ledger.paid_at.windows(too_many).any(|runs| runs[too_many - 1] - runs[0] < HOUR);
        assert!(!is_over, "the hourly budget is exceeded");

        let task = &folder.task;
        if !task.ask.is_explicit() && !self.ledger.has_clock_jumped {
            let wakes = self.ledger.wakes.entry((task.thread.clone(), (EPOCH + at) / DAY)).or_default();
            *wakes += 1;
            // One run that was charged before a resume may start after it.
            let most = self.policy.watchers.iter().map(|watcher| watcher.wake_budget).max().unwrap() + 1;
            assert!(*wakes <= most, "the wake budget of {} is exceeded", task.thread);
        }
        for item in folder.items.iter().filter(|_| task.source == QUERY) {
            let is_first = self.ledger.prompted.insert((first_name(&task.watcher).to_owned(), item.clone()));
            let goes_on = task.attempts.cut_off.is_some();
            assert!(is_first || goes_on || self.ledger.was_damaged, "row {item} is paid for twice");
        }
    }

    pub(super) fn record_stop(&mut self, run: RunId) {
        let id = self.runs.folders[&run].task.id.clone();
        self.account(&id).is_settled = true;
    }

    pub(super) fn record_end(&mut self, run: RunId, report: &Report) {
        let id = self.runs.folders[&run].task.id.clone();
        self.account(&id).is_settled |=
            matches!(report.verdict, Verdict::Answered | Verdict::Failed { .. } | Verdict::Unrecorded { .. });
        for id in self.runs.folders[&run].batched.clone().iter().chain([&id]) {
            match report.verdict {
                Verdict::Unavailable(_) if report.worked => {
                    self.account(id).cut_off.clone_from(&report.session)
                }
                Verdict::Lost => {}
                Verdict::Unavailable(Outage { ref cause, .. }) if cause == "outage" => {}
                _ => self.account(id).cut_off = None,
            }
        }
        if self.runs.folders[&run].task.source == MAIL {
            self.record_mail_end(run, report);
        }
        if report.verdict == Verdict::Answered {
            self.ledger.undelivered.insert(run);
        }
    }

    pub(super) fn record_reply(&mut self, task: &Task) {
        if let Some(run) = task.text_in() {
            self.ledger.undelivered.remove(&run);
            self.ledger.replied.insert(run);
        }
    }

    pub(super) fn record_notice(&mut self, notice: &Notice) {
        let Some(Row::Outbox(item)) = self.daemon.disk.get(&Key::Outbox(notice.topic.clone())) else {
            panic!("a notice goes out before its attempt is committed");
        };
        assert!((1..=3).contains(&item.attempts) && notice.count > 0);
        self.ledger.activity += 1;
        self.record_mail_notice(notice.kind, notice.thread.as_ref());
        self.ledger.notices_at.push(self.time);
        self.ledger.outage_notices += u32::from(notice.kind == NoticeKind::RunnerUnavailable);
        let in_hour = self.ledger.notices_at.iter().filter(|&&at| at + HOUR > self.time).count();
        assert!(in_hour <= 10, "over 10 notices in an hour");
    }

    pub(super) fn check_that_no_answer_is_lost(&self) {
        for run in &self.ledger.undelivered {
            let folder = &self.runs.folders[run];
            let rows = folder.batched.iter().chain([&folder.task.id]).filter_map(|id| self.row(id));
            let is_kept = |task: &Task| {
                task.state().has_process() || matches!(task.state(), State::Delivering | State::Parked)
            };
            assert!(rows.filter(|task| task.run() == Some(*run)).any(is_kept), "the answer of {run} is lost");
        }
    }

    pub(super) fn check_that_done_follows_its_reply(&self, task: &Task) {
        let outcome = task.outcome().unwrap();
        if let (Ending::Done, Some(run)) = (&outcome.ending, outcome.text_in) {
            assert!(self.ledger.replied.contains(&run), "{} is done before its reply", task.id);
        }
    }

    pub(super) fn check_that_explain_agrees(&self) {
        let (Some(machine), now) = (&self.daemon.machine, self.now()) else { return };
        for task in machine.rows().open_tasks().filter(|task| task.state().is_queued()) {
            assert!(machine.hold_on(task, now).is_some(), "{} waits, and explain knows no reason", task.id);
        }
    }

    /// The blocks that ask for something, and show no final status.
    fn unanswered(&self) -> impl Iterator<Item = &notes::Block> {
        let baselines = &self.daemon.machine.as_ref().unwrap().rows().baselines;
        // A documented limit: Retry is for the watcher that the block names, and undo may have removed that name.
        let is_for_nobody = |block: &notes::Block| {
            block.shown().status.is_final() && !block.properties.0.contains_key("agent:watcher")
        };
        self.notes
            .blocks
            .values()
            .filter(move |block| self.is_candidate(block, baselines) && !is_for_nobody(block))
    }

    pub(super) fn check_that_waiting_work_says_why(&self) {
        let machine = self.daemon.machine.as_ref().unwrap();
        for block in self.unanswered() {
            let task = self.row(&block.id).unwrap_or_else(|| panic!("{block:?} has no row"));
            let hold =
                machine.hold_on(task, self.now()).unwrap_or_else(|| panic!("{block:?} is stuck: {task:?}"));
            let shown = block.shown();
            assert_eq!((shown.status, &shown.activity), (Status::Queued, &hold.reason), "{}", block.id);
        }
    }

    pub(super) fn check_that_finished_rows_are_gone(&self) {
        let is_open = |id: &TaskId| self.row(id).is_some_and(|task| !task.is_closed());
        for row in self.daemon.disk.values() {
            let is_needed = match row {
                Row::Task(task) => is_open(&task.id),
                Row::Run(run) => is_open(&run.task),
                Row::BatchItem(item) => is_open(&item.batch),
                // One for each watcher, runner or row of a query.
                Row::Baseline(_) | Row::Cooldown(_) | Row::Cursor(_) | Row::Anchor(_) => true,
                Row::Fact(Fact::Watcher(_) | Fact::Fleet(_) | Fact::Owner(_)) => true,
                _ => false,
            };
            assert!(is_needed, "{row:?} is kept for ever");
        }
    }

    pub(super) fn check_that_everything_is_finished(&self) {
        let rows = self.daemon.machine.as_ref().unwrap().rows();
        assert!(self.unanswered().next().is_none(), "{:?} is unanswered", self.unanswered().next());
        for task in rows.open_tasks().filter(|task| task.condition().is_none()) {
            assert!(
                task.state() == State::Parked && self.notes.blocks[&task.id].is_deleted,
                "{task:?} is still open"
            );
        }
        assert!(self.ledger.held.is_empty() && rows.outbox.is_empty());
        for watcher in ["rows", "ambient rows"].map(String::from) {
            for (row, _) in self.notes.rows.iter().enumerate().filter(|(_, is_present)| **is_present) {
                let key = (watcher.clone(), row.to_string());
                assert!(
                    self.ledger.batch_of.contains_key(&key) || self.ledger.history.contains(&key),
                    "{key:?} is dropped"
                );
            }
        }
        assert!(
            self.ledger.seen.iter().all(|key| self.ledger.batch_of.contains_key(key)),
            "a seen row has no batch"
        );
    }
}
