//! Two peers' threads, the mirror that their messages pass through, and the owner's approvals.

use super::*;
use crate::core::{Job, PeerMessage, Purpose, SendResult, Sweep, Transition, WriteResult};

pub const PEERS: [&str; 2] = ["bob", "carol"];
pub const DEBOUNCE: Millis = 5 * SECOND;

#[derive(Default)]
pub struct Mail {
    messages: BTreeMap<TaskId, Message>,
    threads: BTreeMap<TaskId, Thread>,
    /// Files that runs have left, until the daemon removes them.
    filed: BTreeMap<RunId, Address>,
    asked_at: BTreeMap<RunId, Millis>,
    decided: BTreeSet<TaskId>,
    /// By task: how many more answers may be paid for, and whether one is still owed.
    allowed: BTreeMap<TaskId, u32>,
    owed: BTreeSet<TaskId>,
    answers: BTreeMap<RunId, RunId>,
    paid_at: BTreeMap<Party, Vec<Millis>>,
}

struct Message {
    content: PeerMessage,
    is_settled: bool,
}

#[derive(Default)]
struct Thread {
    /// Of the first and the last message since it was idle.
    arrivals: (Millis, Millis),
    /// No message may wake it before then.
    resting_until: Millis,
    failures: u32,
    session: Option<SessionId>,
    /// A run was refused since the last message's admission, perhaps for its session.
    may_leave_session: bool,
    /// What the peer was last told, unless the telling may have been lost.
    is_told_paused: Option<bool>,
    posted: BTreeSet<RunId>,
    has_paused_for_us: bool,
    /// So its next wake may be a smaller one.
    was_refused: bool,
    /// The owner may have ended its delays, or left them.
    is_hurried: bool,
}

fn address(peer: &str, number: usize) -> Address {
    let party = Party { watcher: MAIL.into(), peer: Some(peer.into()) };
    Address { thread: TaskId::from(format!("{peer}/{number}")), source: MAIL.into(), party }
}

impl World {
    fn thread(&mut self, id: &TaskId) -> &mut Thread {
        self.mail.threads.entry(id.clone()).or_default()
    }

    fn peer_writes(&mut self, address: Address, purpose: Purpose) {
        let id = TaskId::from(format!("{}/{:04}", address.thread, self.mail.messages.len()));
        if purpose == Purpose::Wake {
            self.mail.allowed.insert(id.clone(), 1);
        }
        self.mail
            .messages
            .insert(id.clone(), Message { content: PeerMessage { id, address, purpose }, is_settled: false });
        self.request_sweep(MAIL);
    }

    pub(super) fn act_on_mail(&mut self) {
        let address = address(PEERS[self.random.usize(..2)], self.random.usize(..2));
        let task = self.random.choice(self.mail.allowed.keys()).cloned();
        match (self.random.u8(..14), task) {
            (0, _) => self.peer_writes(address, Purpose::Inform),
            (1 | 2, _) => {
                let lead = [-MINUTE, 0, DAY][self.random.usize(..3)];
                let pause =
                    PeerPause { id: RunId::new(self.now().wall + lead, 0), is_paused: self.random.bool() };
                self.thread(&address.thread).has_paused_for_us |= pause.is_paused;
                self.peer_writes(address, Purpose::Pause(pause));
            }
            (3, _) => self.order(Order::Pause(Scope::Thread(address.thread))),
            (4, _) => self.order(Order::Resume(Scope::Thread(address.thread))),
            (5, Some(task)) => self.order(Order::Cancel(task)),
            (6, _) if self.chance(0.2) => self.order(Order::Cancel(address.thread)),
            (6, Some(task)) => self.order(Order::Retry(task)),
            (7..10, _) if !self.mail.asked_at.is_empty() => {
                let id = *self.random.choice(self.mail.asked_at.keys()).unwrap();
                let decision = if self.random.bool() { Decision::Approved } else { Decision::Denied };
                self.order(Order::Decide(id, decision));
            }
            _ => {
                for _ in 0..self.random.u8(1..5) {
                    let (delay, address) = (self.random.i64(0..3 * DEBOUNCE), address.clone());
                    self.after(delay, |world| world.peer_writes(address, Purpose::Wake));
                }
            }
        }
    }

    /// The tidying that follows a commit may fail, or be cut off by a crash.
    pub(super) fn read_mail(&mut self) -> Sweep {
        let unsettled = self.mail.messages.values().filter(|message| !message.is_settled);
        let mut messages: Vec<PeerMessage> = unsettled.map(|message| message.content.clone()).collect();
        messages
            .iter_mut()
            .for_each(|message| message.address.party.watcher.clone_from(&self.watcher(MAIL).name));
        let filed = self.mail.filed.clone();
        for (&id, address) in &filed {
            self.feed(Input::ApprovalAsked { id, address: address.clone(), text: id.to_string() });
        }
        if !messages.is_empty() {
            self.feed(Input::PeerMessages(messages.clone()));
        }
        if !(messages.is_empty() && filed.is_empty()) && self.fault() && self.daemon.machine.is_some() {
            self.crash();
        }
        let is_mirror_stuck = self.fault();
        if let Some(machine) = self.daemon.machine.as_ref().filter(|_| !is_mirror_stuck) {
            self.mail.filed.clear();
            for message in messages.iter().filter(|message| machine.has_taken(message)) {
                self.mail.messages.get_mut(&message.id).unwrap().is_settled = true;
            }
        }
        Sweep::default()
    }

    pub(super) fn write_mail(&mut self, task: Task, job: Job) {
        let outcome = match job {
            Job::Claim { run, batched, items } => {
                let outcome = self.prepare(&task, run, batched, items);
                self.thread(&task.thread).was_refused |= matches!(outcome, Some(WriteResult::Refused(_)));
                outcome
            }
            Job::Reply { .. } if self.fault() => Some(WriteResult::NotApplied("not mounted".into())),
            Job::Reply { key } => {
                self.send_answer(&task, key);
                None
            }
            _ => None,
        };
        let delay = self.random.i64(1..20);
        self.in_daemon(delay, move |world| {
            if outcome.is_none() && task.state() == State::Delivering {
                world.confirm(&task);
            }
            world.wrote(&task, Ok(outcome.unwrap_or(WriteResult::Applied)));
        });
    }

    fn send_answer(&mut self, task: &Task, key: RunId) {
        let answered = task.outcome().filter(|outcome| outcome.ending == Ending::Done);
        let Some(run) = answered.and_then(|outcome| outcome.text_in) else { return };
        self.record_reply(task);
        self.ledger.activity += 1;
        assert!(self.mail.answers.iter().all(|(&k, &r)| (k == key) == (r == run)), "{run} is not sent once");
        if self.mail.answers.insert(key, run).is_none() && self.runs.agent_loops {
            self.peer_writes(task.address(), Purpose::Wake);
        }
    }

    pub(super) fn post_mail(&mut self, address: Address, message: ThreadMessage) {
        self.ledger.activity += 1;
        let (is_lost, thread) = (self.fault(), self.thread(&address.thread));
        let (key, is_paused) = match message {
            ThreadMessage::Paused { key, .. } => (key, true),
            ThreadMessage::Resumed { key, .. } => (key, false),
        };
        if !is_lost && thread.posted.insert(key) {
            thread.is_told_paused = Some(is_paused);
        }
        let receipt = is_paused.then(|| key.to_string());
        let outcome = if is_lost {
            SendResult::Failed { reached: Vec::new() }
        } else {
            SendResult::Delivered { receipt }
        };
        let topic = Topic::Message { thread: address.thread };
        self.in_daemon(5, |world| world.feed(Input::Sent { topic, outcome }));
    }

    pub(super) fn record_mail_order(&mut self, order: &Order) {
        match order {
            Order::Retry(id) => {
                let Some(task) = self.row(id).filter(|task| task.source == MAIL).cloned() else { return };
                if !task.state().is_queued() {
                    *self.mail.allowed.get_mut(id).unwrap() += 1;
                }
                self.thread(&task.thread).is_hurried = true;
            }
            Order::Decide(id, _) => assert!(
                self.time < self.mail.asked_at[id] + DAY || self.ledger.has_clock_jumped,
                "{id} is decided after it lapsed"
            ),
            Order::Cancel(_)
            | Order::RetryTogether(_)
            | Order::Resume(_)
            | Order::Unpause(_)
            | Order::Pause(_)
            | Order::Rebaseline(_) => {}
        }
    }

    pub(super) fn record_mail_write(&mut self, write: &Write) {
        match write {
            Write::Delete(Key::Pause(Scope::Thread(thread))) if self.mail.threads.contains_key(thread) => {
                self.thread(thread).is_hurried = true;
            }
            Write::Put(Row::Run(run)) if first_name(&run.watcher) == MAIL => {
                if let (Some(task), Some((_, report))) = (self.row(&run.task).cloned(), &run.ended) {
                    self.record_wake_end(&task, report);
                }
            }
            Write::Put(Row::Approval(approval)) if approval.decision.is_some() => {
                assert!(
                    self.mail.decided.insert(approval.task()) || self.ledger.was_damaged,
                    "decided twice"
                );
                *self.mail.allowed.entry(approval.task()).or_default() += 1;
            }
            _ => {}
        }
    }

    pub(super) fn record_mail_damage(&mut self) {
        self.mail.owed.clear();
        // Neither the store nor the mirror now says that these were taken.
        for (id, _) in self.mail.messages.iter().filter(|(_, message)| !message.is_settled) {
            self.mail.allowed.get_mut(id).into_iter().for_each(|allowed| *allowed += 1);
        }
        self.mail.paid_at.clear();
        for thread in self.mail.threads.values_mut() {
            *thread = Thread { has_paused_for_us: thread.has_paused_for_us, ..Thread::default() };
        }
    }

    /// The thread's rows of messages that are not closed.
    fn open_messages(&self, thread: &TaskId) -> Vec<&Task> {
        let rows = self.mail.allowed.keys().filter_map(|id| self.row(id));
        rows.filter(|task| task.thread == *thread && !task.is_closed() && !task.ask.is_explicit()).collect()
    }

    /// Before the commit, so the task's row is still that of the live run.
    fn record_wake_end(&mut self, task: &Task, report: &Report) {
        let (time, is_message) = (self.time, !task.ask.is_explicit());
        let is_adopted = matches!(task.phase(), Phase::Running(process) if process.is_adopted);
        let thread = self.thread(&task.thread);
        thread.may_leave_session |= match &report.verdict {
            Verdict::Unavailable(outage) => outage.cause != "outage",
            verdict => matches!(verdict, Verdict::Rejected { .. } | Verdict::Unexplained { .. }),
        };
        if report.worked
            && matches!(report.verdict, Verdict::Unavailable(_))
            && task.state() != State::Stopping
        {
            thread.session.clone_from(&report.session);
        }
        match report.verdict {
            Verdict::Answered => {
                thread.session.clone_from(&report.session);
                if is_message {
                    (thread.resting_until, thread.failures) = (0, 0);
                }
            }
            _ if task.state() == State::Stopping || is_adopted => {}
            Verdict::SessionUnknown => thread.session = None,
            Verdict::Cancelled | Verdict::Unrecorded { .. } => {}
            _ if is_message && (report.worked || report.verdict == Verdict::Lost) => {
                thread.resting_until = time + (MINUTE << thread.failures.min(4)).min(15 * MINUTE);
                thread.failures += 1;
            }
            _ => {}
        }
    }

    pub(super) fn record_mail_transition(&mut self, task: &Task, transition: &Transition) {
        let (time, is_message, was_damaged) = (self.time, !task.ask.is_explicit(), self.ledger.was_damaged);
        let open = self.open_messages(&task.thread);
        let is_alone = open.iter().all(|other| other.id == task.id);
        let left_behind = open.iter().find(|other| other.state().is_queued()).map(|other| other.id.clone());
        let thread = self.mail.threads.entry(task.thread.clone()).or_default();
        match transition.event {
            Event::Asked(_) if is_message => {
                assert!(self.mail.allowed.contains_key(&task.id), "{} should wake nobody", task.id);
                thread.arrivals = (if is_alone { time } else { thread.arrivals.0 }, time);
                self.mail.owed.insert(task.id.clone());
            }
            Event::Admitted(_) if is_message => {
                if std::mem::take(&mut thread.is_hurried) {
                    (thread.resting_until, thread.failures, thread.arrivals) = (0, 0, (-MINUTE, -MINUTE));
                }
                let (first, last) = thread.arrivals;
                assert!(
                    time >= (last + DEBOUNCE).min(first + 2 * DEBOUNCE),
                    "{} is woken early",
                    task.thread
                );
                assert!(time >= thread.resting_until, "{} is woken during its backoff", task.thread);
                assert!(
                    std::mem::take(&mut thread.was_refused) || left_behind.is_none(),
                    "{left_behind:?} is left behind"
                );
                thread.session.take_if(|_| thread.may_leave_session && task.ask.session.is_none());
                thread.may_leave_session = false;
                assert!(
                    task.ask.session == thread.session || was_damaged,
                    "{} loses its session",
                    task.thread
                );
            }
            // It is cancelled or refused, and so is all that its run carried.
            Event::Cancel | Event::Refused { .. } | Event::Replied | Event::LeaderFinished(_)
                if task.outcome().is_some_and(|o| o.ending != Ending::Done) =>
            {
                self.mail.owed.remove(&task.id);
            }
            _ => {}
        }
    }

    pub(super) fn record_mail_start(&mut self, task: &Task, run: RunId) {
        for id in self.runs.folders[&run].batched.iter().chain([&task.id]) {
            assert!(self.mail.allowed[id] > 0, "{id} is paid for again after its answer");
        }
        if !task.ask.is_explicit() {
            let (at, share) = (self.ledger.charged_at[&run], (self.policy.runs_per_hour as usize / 2).max(1));
            let paid_at = self.mail.paid_at.entry(task.party()).or_default();
            paid_at.push(at);
            paid_at.sort_unstable();
            assert!(
                paid_at.windows(share + 1).all(|runs| runs[share] - runs[0] >= HOUR),
                "a peer has over its share"
            );
            let mut by_all: Vec<Millis> = self.mail.paid_at.values().flatten().copied().collect();
            by_all.sort_unstable();
            let most = self.policy.runs_per_hour as usize * 3 / 4;
            assert!(
                by_all.windows(most + 1).all(|runs| runs[most] - runs[0] >= HOUR),
                "the peers have taken the owner's share"
            );
        }
    }

    pub(super) fn record_mail_end(&mut self, run: RunId, report: &Report) {
        let (task, batched) = (self.runs.folders[&run].task.clone(), self.runs.folders[&run].batched.clone());
        if matches!(report.verdict, Verdict::Answered | Verdict::Unrecorded { .. }) {
            for id in batched.iter().chain([&task.id]) {
                *self.mail.allowed.get_mut(id).unwrap() -= 1;
                self.mail.owed.remove(id);
            }
        }
        if report.worked && self.trouble > 0.0 && self.chance(0.3) {
            let id = RunId::new(self.now().wall, self.random.u128(..));
            self.mail.filed.insert(id, task.address());
            self.mail.asked_at.insert(id, self.time);
            self.request_sweep(MAIL);
        }
    }

    pub(super) fn record_mail_notice(&mut self, kind: NoticeKind, thread: Option<&TaskId>) {
        if let (NoticeKind::PeerPaused, Some(thread)) = (kind, thread) {
            let was_woken = self.runs.folders.values().any(|folder| folder.task.thread == *thread);
            let is_known = was_woken || self.daemon.disk.contains_key(&Key::Conversation(thread.clone()));
            assert!(
                is_known && self.thread(thread).has_paused_for_us,
                "{thread} was not paused by a peer we know"
            );
        }
    }

    pub(super) fn check_that_the_mail_is_served(&self) {
        assert!(self.mail.owed.is_empty(), "{:?} never had an answer", self.mail.owed);
        assert!(self.mail.messages.values().all(|message| message.is_settled) && self.mail.filed.is_empty());
        for (id, thread) in &self.mail.threads {
            assert_ne!(thread.is_told_paused, Some(true), "the peer thinks that {id} is still paused");
        }
    }
}
