//! The words that the stories are told in: the real machine, one block in the notes, and virtual time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::core::listing::{self, TableRow};
use crate::core::*;

thread_local! {
    /// The rows of the table that this thread's stories have passed through.
    pub static REACHED: RefCell<BTreeSet<TableRow>> = RefCell::default();
}

pub const MAX_ATTEMPTS: u32 = 2;

pub struct Story {
    machine: Machine,
    now: Now,
    disk: BTreeMap<Key, Row>,
    /// The task that the story is about. All tasks are in one thread.
    id: TaskId,
    watcher: &'static str,
    blocks: BTreeMap<TaskId, Observation>,
    /// The writes that wait for their result. Those that only show a status are applied at once.
    writes: BTreeMap<TaskId, (Box<Task>, Job)>,
    effects: Vec<Effect>,
    question: Option<RunId>,
    /// Of each task's last transition.
    actions: BTreeMap<TaskId, Vec<String>>,
}

fn report(verdict: Verdict, worked: bool) -> Report {
    let session = SessionId::parse(&uuid::Uuid::nil().to_string());
    Report { verdict, session, worked, has_text: worked, usage: Usage::default(), denied: None }
}

fn policy() -> Policy {
    let watcher = |name: &str, executor| WatcherPolicy {
        name: name.into(),
        source: "notes".into(),
        identity: name.len() as u64,
        has_baseline: false,
        destination: name.into(),
        runners: vec![RunnerPolicy {
            name: name.into(),
            executor,
            model: None,
            subscription: true,
            folders: Vec::new(),
        }],
        shows_status: true,
        counts_attempts: name == "board",
        max_attempts: MAX_ATTEMPTS,
        wake_budget: 10,
        notify_only: false,
        allow_from: Some(Vec::new()),
        stream_reply: false,
        batch_size: 1,
        task_source: None,
        reads_switch: false,
        is_exclusive: false,
        peers: Vec::new(),
        debounce_ms: 0,
    };
    let cli = || Some(Executor::new("cli"));
    let watchers = vec![watcher("cli", cli()), watcher("board", cli()), watcher("ambient", None)];
    Policy { max_concurrent: 1, runs_per_hour: 20, watchers, ..Policy::default() }
}

impl Story {
    /// The kill switch is on, so that a request waits until the story admits it.
    pub fn with_watcher(watcher: &'static str) -> Self {
        let now = Now { wall: Wall(DAY), steady: Steady(DAY), awake: Awake(0) };
        let story = Self {
            machine: Machine::new(Rows::default(), now, 0),
            now,
            disk: BTreeMap::new(),
            id: "first".into(),
            watcher,
            blocks: BTreeMap::new(),
            writes: BTreeMap::new(),
            effects: Vec::new(),
            question: None,
            actions: BTreeMap::new(),
        };
        story.restart()
    }

    /// Everything but the committed rows is forgotten.
    pub fn restart(mut self) -> Self {
        let rows = Rows::from_iter(self.disk.values().cloned());
        self.machine = Machine::new(rows, self.now, 1 + self.disk.len() as u64);
        (self.writes, self.effects) = Default::default();
        self.input(Input::Configure(policy())).switch(true).sweep()
    }

    /// The store is lost, and the task's run is found in its folder.
    pub fn lose_store(mut self, was_stopped: bool) -> Self {
        let task = self.task().clone();
        let orphan = Orphan {
            run: task.run().unwrap(),
            address: task.address(),
            delivered: task.delivered_outcome(),
            task: task.id,
            runner: task.runner,
            executor: Executor::new("cli"),
            model: None,
            resumed: None,
            subscription: true,
            attempt: task.attempts.count,
            stamp: task.attempts.claims[0],
            digest: task.ask.digest,
            asked_at: task.ask.asked_at,
            was_stopped,
        };
        let blocks = std::mem::take(&mut self.blocks);
        self.disk.clear();
        Self { blocks, ..self.restart().input(Input::Adopt(orphan)) }
    }

    /// As `restore` does, with no daemon running.
    pub fn restore_stale_backup(mut self) -> Self {
        let mut task = self.task().clone();
        let from = task.state();
        task.apply(&Event::MayHaveRun, &Rules::without_limits(self.now)).unwrap();
        REACHED
            .with_borrow_mut(|reached| reached.insert(listing::row(from, &Event::MayHaveRun, task.state())));
        self.disk.insert(Key::Task(self.id.clone()), Row::Task(Box::new(task)));
        self.blocks.clear();
        self.restart()
    }

    fn input(mut self, input: Input) -> Self {
        (self.now.wall, self.now.steady) = (self.now.wall + 1, self.now.steady + 1);
        let step = self.machine.step(self.now, input);
        for write in step.writes {
            match write {
                Write::Put(row) => self.disk.insert(row.key(), row),
                Write::Delete(key) => self.disk.remove(&key),
            };
        }
        for Transition { task, from, event, result } in step.transitions {
            let Ok((to, actions)) = result else { continue };
            REACHED.with_borrow_mut(|reached| reached.insert(listing::row(from, &event, to)));
            self.actions.insert(task, actions.iter().map(listing::name).collect());
        }
        for effect in step.effects {
            match effect {
                Effect::Write { task, job } => _ = self.writes.insert(task.id.clone(), (task, job)),
                effect => self.effects.push(effect),
            }
        }
        match self.writes.iter().find(|(_, (_, job))| matches!(job, Job::Show { .. })) {
            Some((id, _)) => {
                let id = id.clone();
                self.finish_write(id, WriteResult::Applied)
            }
            None => self,
        }
    }

    fn finish_write(mut self, id: TaskId, outcome: WriteResult) -> Self {
        let (task, job) = self.writes.remove(&id).expect("a write is under way");
        let status = match job {
            Job::Show { status, activity, .. } => Some((status, activity)),
            Job::Claim { .. } => Some((Status::Running, String::new())),
            Job::Mark { .. } => match task.ending() {
                Some(Ending::Done) => Some((Status::Done, String::new())),
                Some(Ending::Withdrawn) => Some((Status::None, String::new())),
                _ => Some((Status::Error, String::new())),
            },
            _ => None,
        };
        if let (Some((status, activity)), WriteResult::Applied) = (status, &outcome) {
            let shown = Shown { status, since: Some(task.stamp), activity, attempts: task.attempts.count };
            self.blocks.get_mut(&id).unwrap().shown = shown;
        }
        self.input(Input::Wrote { task: id, outcome })
    }

    fn switch(self, is_on: bool) -> Self {
        self.input(Input::Switch(is_on.then(|| "off".into())))
    }

    fn sweep(self) -> Self {
        let (ticket, observations) =
            (self.machine.plan("notes").ticket, self.blocks.values().cloned().collect());
        self.input(Input::Swept(Sweep { source: "notes".into(), ticket, observations, ..Sweep::default() }))
    }

    /// Time passes, and then a sweep finds no tab.
    pub fn without_tab_for(mut self, span: Millis) -> Self {
        self.now =
            Now { wall: self.now.wall + span, steady: self.now.steady + span, awake: self.now.awake + span };
        let obstacle =
            Some(Obstacle { notice: Some(NoticeKind::NoTab), ..Obstacle::new("no-tab", "closed") });
        self.input(Input::Swept(Sweep { source: "notes".into(), obstacle, ..Sweep::default() }))
    }

    /// How many occurrences of this notice have been sent or wait in the outbox.
    #[track_caller]
    pub fn notified(self, wanted: NoticeKind, times: u32) -> Self {
        let items = self.machine.rows().outbox.values();
        let of_kind = items.filter(|item| matches!(item.topic, Topic::Notice { kind, .. } if kind == wanted));
        assert_eq!(of_kind.map(|item| item.count + item.sending).sum::<u32>(), times);
        self
    }

    fn request(&self, digest: u64) -> Presence {
        Presence::Requested(Request {
            watcher: self.watcher.into(),
            thread: "first".into(),
            written_at: self.now.wall,
            digest,
            title: None,
            quiet_in: 0,
            editing_for: 0,
            session: None,
            runners: Vec::new(),
            condition: None,
            foreign: Vec::new(),
            follow_ups: Vec::new(),
        })
    }

    pub fn about(self, id: &str) -> Self {
        Self { id: id.into(), ..self }
    }

    /// The block changes, and a sweep sees that.
    pub fn edit(mut self, change: impl FnOnce(&mut Observation)) -> Self {
        change(self.blocks.entry(self.id.clone()).or_insert(Observation::gone(self.id.clone())));
        self.sweep()
    }

    /// The block is typed, or restored.
    pub fn typed(self) -> Self {
        let presence = self.request(0);
        self.edit(|block| block.presence = presence)
    }

    /// The block is typed as a command, under the first.
    pub fn commands(self, verb: Verb) -> Self {
        self.commands_at(verb, 0)
    }

    /// The same, and it was written this long before it is seen.
    pub fn commands_at(self, verb: Verb, age: Millis) -> Self {
        let command = Command {
            verb,
            watcher: self.watcher.into(),
            digest: 0,
            written_at: self.now.wall - age,
            quiet_in: 0,
            editing_for: 0,
            above: vec!["first".into()],
            nearest_task: None,
            question: None,
            refusal: None,
        };
        self.edit(|block| block.presence = Presence::Command(command))
    }

    /// What a sweep finds of those who may not ask: their names, each with the digest of a text.
    pub fn last_edited_by(self, users: &[(&str, u64)]) -> Self {
        let foreign =
            users.iter().map(|&(user, digest)| ForeignText { user: user.into(), digest, is_root: true });
        let Presence::Requested(request) = self.request(0) else { unreachable!() };
        self.edit(|block| {
            block.presence = Presence::Requested(Request { foreign: foreign.collect(), ..request })
        })
    }

    /// The run's folder has one question, which is asked when this is first called.
    pub fn call_is(mut self, state: CallState) -> Self {
        let (run, id) =
            (self.task().run().unwrap(), *self.question.get_or_insert(RunId::new(self.now.wall, 1)));
        let questions = vec![Question { id, state, text: Some("Bash {}".into()) }];
        self.input(Input::Progress { run, progress: Progress { questions, ..Progress::default() } })
    }

    /// The write under way shows the question like this.
    #[track_caller]
    pub fn shows_call(self, wanted: CallState) -> Self {
        let job = &self.writes[&self.id].1;
        assert!(matches!(job, Job::Question { state, .. } if *state == wanted), "{job:?}");
        self.written()
    }

    /// The decisions that have been sent to the run since the last restart.
    pub fn answers(&self) -> Vec<Decision> {
        let decision = |effect: &Effect| {
            if let Effect::Answer { decision, .. } = effect { Some(*decision) } else { None }
        };
        self.effects.iter().filter_map(decision).collect()
    }

    pub fn approvals(&self) -> usize {
        self.machine.rows().approvals.len()
    }

    /// The request is typed as a thread of its own.
    pub fn typed_apart(self) -> Self {
        let Presence::Requested(request) = self.request(0) else { unreachable!() };
        let presence = Presence::Requested(Request { thread: self.id.clone(), ..request });
        self.edit(|block| block.presence = presence)
    }

    /// The task that has the slot is answered, and the next one takes that.
    pub fn queue_moves(self) -> Self {
        let id = self.id.clone();
        let holder =
            self.machine.rows().open_tasks().find(|task| task.state().holds_slot()).unwrap().id.clone();
        let written = |story: Self| story.finish_write(holder.clone(), WriteResult::Applied);
        let answered = written(self.about(holder.as_str())).run_ends(Verdict::Answered);
        written(written(answered)).about(id.as_str())
    }

    pub fn deleted(self) -> Self {
        self.edit(|block| *block = Observation::gone(block.task.clone()))
    }

    pub fn ask_agent_pressed(self) -> Self {
        self.ask_agent_pressed_unseen().sweep()
    }

    /// With other text, and the app clears a final status.
    pub fn ask_agent_pressed_unseen(mut self) -> Self {
        let (presence, now) = (self.request(1), self.now.wall);
        let block = self.blocks.get_mut(&self.id).unwrap();
        (block.presence, block.asked_at) = (presence, Some(now));
        block.shown = Some(block.shown.clone()).filter(|shown| shown.status.is_open()).unwrap_or_default();
        self
    }

    /// As a retry left it, which no row records.
    pub fn queued_unseen(mut self) -> Self {
        let shown = Shown { status: Status::Queued, since: Some(self.now.wall - 1), ..Shown::default() };
        self.blocks.get_mut(&self.id).unwrap().shown = shown;
        self
    }

    /// Whether or not it finds something to end.
    pub fn cancel_typed(self) -> Self {
        let order = Order::Cancel(self.id.clone());
        self.input(Input::Order(order))
    }

    /// Another program writes a status.
    pub fn marked_elsewhere(self, status: Status, attempts: u32) -> Self {
        let since = Some(self.now.wall + SECOND);
        self.edit(|block| block.shown = Shown { status, since, attempts, ..Shown::default() })
    }

    pub fn order(self, order: fn(TaskId) -> Order) -> Self {
        let order = order(self.id.clone());
        assert_eq!(self.machine.objection(&order, self.now), None);
        self.input(Input::Order(order))
    }

    pub fn objection(&self, order: fn(TaskId) -> Order) -> Option<String> {
        self.machine.objection(&order(self.id.clone()), self.now)
    }

    pub fn admitted(self) -> Self {
        self.switch(false)
    }

    /// The task's write ends like this. Unless it is a claim, whatever is queued next stays queued.
    pub fn write(self, outcome: WriteResult) -> Self {
        let (id, goes_on) =
            (self.id.clone(), matches!(outcome, WriteResult::Applied) && self.state() == State::Claiming);
        self.switch(!goes_on).finish_write(id, outcome).switch(true)
    }

    pub fn written(self) -> Self {
        self.write(WriteResult::Applied)
    }

    /// A sweep that overlaps a write is dropped, so this one fails first.
    pub fn between_writes(self) -> Self {
        if self.writes.contains_key(&self.id) {
            self.write(WriteResult::NotApplied("no tab".into()))
        } else {
            self
        }
    }

    pub fn alive(self) -> Self {
        let run = self.task().run().unwrap();
        self.input(Input::Progress { run, progress: Progress::default() })
    }

    pub fn run_ends(self, verdict: Verdict) -> Self {
        let worked = verdict == Verdict::Answered;
        self.reports(verdict, worked)
    }

    /// A limit ends the run in the middle of its work.
    pub fn cut_off(self) -> Self {
        self.reports(Verdict::Unavailable(Outage::new("limit")), true)
    }

    fn reports(self, verdict: Verdict, worked: bool) -> Self {
        let run = self.task().run().unwrap();
        self.input(Input::Ended { run, at: None, report: report(verdict, worked) })
    }

    /// The run answered this long ago, at a cost. Gives what the day's budget then counts.
    pub fn cost_today_after_answer(self, age: Millis, cost_micro_usd: u64) -> u64 {
        let (run, at) = (self.task().run().unwrap(), Some(self.now.wall - age));
        let usage = Usage { cost_micro_usd: Some(cost_micro_usd), ..Usage::default() };
        let story =
            self.input(Input::Ended { run, at, report: Report { usage, ..report(Verdict::Answered, true) } });
        story.machine.cost_today(story.now.steady).map_or(0, |(cost, _)| cost)
    }

    pub fn after(mut self, span: Millis) -> Self {
        self.now =
            Now { wall: self.now.wall + span, steady: self.now.steady + span, awake: self.now.awake + span };
        self.input(Input::Tick).sweep()
    }

    /// Writes and runs succeed until the task is closed, or queued again.
    pub fn finished(self) -> Self {
        match self.state() {
            State::Closed | State::Waiting => self,
            state if state.has_process() => self.run_ends(Verdict::Answered).finished(),
            _ if self.writes.contains_key(&self.id) => self.written().finished(),
            _ => self.after(MINUTE).written().finished(),
        }
    }

    pub fn task(&self) -> &Task {
        let Row::Task(task) = &self.disk[&Key::Task(self.id.clone())] else { unreachable!() };
        task
    }

    pub fn state(&self) -> State {
        self.task().state()
    }

    pub fn block(&self) -> Observation {
        self.blocks[&self.id].clone()
    }

    #[track_caller]
    pub fn is(self, state: State, actions: &[&str]) -> Self {
        assert_eq!(
            (self.state(), self.actions[&self.id].iter().map(String::as_str).collect()),
            (state, actions.to_vec())
        );
        self
    }

    #[track_caller]
    pub fn ends(self, ending: Ending) -> Self {
        assert_eq!(self.task().ending(), Some(&ending));
        self
    }

    #[track_caller]
    pub fn charged(self, runs: u64) -> Self {
        assert_eq!(self.machine.launches_in_hour(self.now.steady), runs);
        self
    }

    /// For the task's run, since the last restart.
    #[track_caller]
    pub fn has_effect(self, effect: fn(RunId) -> Effect) -> Self {
        assert!(self.effects.contains(&effect(self.task().run().unwrap())), "{:?}", self.effects);
        self
    }
}
