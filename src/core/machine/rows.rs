//! The rows: the hot ones in memory, with the indexes that keep a transition from growing with them, and the way to the
//! cold ones.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::core::{
    Anchor, Approval, Baseline, Checkpoint, ColdRows, Conversation, Cooldown, Counter, CounterName, Cursor,
    Fact, FactKey, Key, Launch, Millis, NoticeAttempt, OutboxItem, Party, Pause, Predecessor, Report,
    Resumption, Row, Run, RunId, Scan, Scope, SessionId, SessionUsage, Steady, Task, TaskId, Topic, Wakes,
    Wall, Write,
};

/// A place in the queue: oldest request first.
pub type Place = (Wall, TaskId);

pub fn place(task: &Task) -> Place {
    (task.ask.order, task.id.clone())
}

#[derive(Debug, Default)]
pub struct Rows {
    /// Those that are not closed.
    tasks: BTreeMap<TaskId, Box<Task>>,
    pub baselines: BTreeMap<String, Baseline>,
    pub launches: BTreeMap<(Steady, RunId), u32>,
    pub pauses: BTreeMap<Scope, Pause>,
    pub cooldowns: BTreeMap<Key, Cooldown>,
    pub outbox: BTreeMap<Topic, OutboxItem>,
    pub notice_attempts: BTreeMap<RunId, NoticeAttempt>,
    pub counters: BTreeMap<CounterName, Counter>,
    pub facts: BTreeMap<FactKey, Fact>,
    pub conversations: BTreeMap<TaskId, Conversation>,
    pub approvals: BTreeMap<RunId, Approval>,
    pub resumptions: BTreeMap<Scope, Resumption>,
    pub checkpoints: BTreeMap<Key, Checkpoint>,
    pub anchor: Option<Anchor>,
    cold: Box<dyn ColdRows>,
    /// How runs have ended while no daemon was there to book them. Reads show it, and it is not stored.
    pub unseen_ends: BTreeMap<RunId, (Wall, Report)>,

    /// Waiting and held tasks.
    pub(super) queue: BTreeSet<Place>,
    /// Tasks that are not closed, by thread.
    pub(super) open: BTreeSet<(TaskId, Place)>,
    pub(super) slot_holders: BTreeSet<TaskId>,
    /// The slot holders that wait for a write, oldest first.
    pub(super) claims: BTreeSet<(Steady, TaskId)>,
    pub(super) thread_holders: BTreeSet<(TaskId, TaskId)>,
    session_holders: BTreeSet<(SessionId, TaskId)>,
    pub(super) launch_total: u64,
    pub(super) launches_by_peer: BTreeMap<Party, BTreeSet<(Steady, RunId)>>,
    open_by_peer: BTreeMap<Party, BTreeSet<TaskId>>,
}

impl Default for Box<dyn ColdRows> {
    fn default() -> Self {
        Box::new(BTreeMap::new())
    }
}

impl Rows {
    pub fn new(hot: impl IntoIterator<Item = Row>, cold: Box<dyn ColdRows>) -> Self {
        Self { cold, ..Self::from_iter(hot) }
    }

    pub fn apply(&mut self, write: Write) {
        match write {
            Write::Put(row) => self.put(row),
            Write::Delete(key) => self.delete(key),
        }
    }

    pub fn put(&mut self, row: Row) {
        match row {
            Row::Task(task) => {
                self.delete(Key::Task(task.id.clone()));
                if task.is_closed() {
                    return self.cold.apply(Write::Put(Row::Task(task)));
                }
                self.index(&task, true);
                self.tasks.insert(task.id.clone(), task);
            }
            Row::Run(_) | Row::Cursor(_) | Row::BatchItem(_) | Row::Wakes(_) | Row::SessionUsage(_) => {
                self.cold.apply(Write::Put(row));
            }
            Row::Launch(launch) => {
                self.delete(Key::Launch(launch.at, launch.run));
                self.launch_total += u64::from(launch.count);
                self.launches.insert((launch.at, launch.run), launch.count);
                if let Some(peer) = launch.peer {
                    self.launches_by_peer.entry(peer).or_default().insert((launch.at, launch.run));
                }
            }
            Row::Baseline(baseline) => _ = self.baselines.insert(baseline.watcher.clone(), baseline),
            Row::Pause(pause) => _ = self.pauses.insert(pause.scope.clone(), pause),
            Row::Cooldown(cooldown) => {
                _ = self.cooldowns.insert(Key::cooldown(&cooldown.runner, &cooldown.model), cooldown)
            }
            Row::Outbox(item) => _ = self.outbox.insert(item.topic.clone(), item),
            Row::NoticeAttempt(attempt) => _ = self.notice_attempts.insert(attempt.id, attempt),
            Row::Counter(counter) => _ = self.counters.insert(counter.name.clone(), counter),
            Row::Fact(fact) => _ = self.facts.insert(fact.key(), fact),
            Row::Conversation(row) => _ = self.conversations.insert(row.address.thread.clone(), *row),
            Row::Approval(approval) => _ = self.approvals.insert(approval.id, *approval),
            Row::Resumption(row) => _ = self.resumptions.insert(row.scope.clone(), row),
            Row::Checkpoint(row) => _ = self.checkpoints.insert(row.key(), row),
            Row::Anchor(anchor) => self.anchor = Some(anchor),
        }
    }

    fn delete(&mut self, key: Key) {
        match key {
            Key::Task(ref id) => match self.tasks.remove(id) {
                Some(task) => self.index(&task, false),
                None => self.cold.apply(Write::Delete(key)),
            },
            Key::Run(_) | Key::Cursor(_) | Key::BatchItem(..) | Key::Wakes(_) | Key::SessionUsage(_) => {
                self.cold.apply(Write::Delete(key));
            }
            Key::Launch(at, run) => {
                self.launch_total -= self.launches.remove(&(at, run)).map_or(0, u64::from);
                self.launches_by_peer.values_mut().for_each(|launches| _ = launches.remove(&(at, run)));
            }
            Key::Baseline(watcher) => _ = self.baselines.remove(&watcher),
            Key::Pause(scope) => _ = self.pauses.remove(&scope),
            Key::Cooldown(_) | Key::ModelCooldown { .. } => _ = self.cooldowns.remove(&key),
            Key::Outbox(topic) => _ = self.outbox.remove(&topic),
            Key::NoticeAttempt(id) => _ = self.notice_attempts.remove(&id),
            Key::Counter(name) => _ = self.counters.remove(&name),
            Key::Fact(name) => _ = self.facts.remove(&name),
            Key::Conversation(thread) => _ = self.conversations.remove(&thread),
            Key::Approval(id) => _ = self.approvals.remove(&id),
            Key::Resumption(scope) => _ = self.resumptions.remove(&scope),
            Key::Checkpoint { .. } => _ = self.checkpoints.remove(&key),
            Key::Anchor => self.anchor = None,
        }
    }

    fn index(&mut self, task: &Task, present: bool) {
        fn set<T: Ord>(index: &mut BTreeSet<T>, entry: T, present: bool) {
            if present {
                index.insert(entry)
            } else {
                index.remove(&entry)
            };
        }
        set(&mut self.open, (task.thread.clone(), place(task)), present);
        if task.peer.is_some() {
            set(self.open_by_peer.entry(task.party()).or_default(), task.id.clone(), present);
        }
        if task.state().is_queued() {
            set(&mut self.queue, place(task), present);
        }
        if task.state().holds_thread() {
            set(&mut self.thread_holders, (task.thread.clone(), task.id.clone()), present);
        }
        if task.state().is_claim() {
            set(&mut self.claims, (task.current.since(), task.id.clone()), present);
        }
        if task.state().holds_slot() {
            set(&mut self.slot_holders, task.id.clone(), present);
            if let Some(session) = &task.ask.session {
                set(&mut self.session_holders, (session.clone(), task.id.clone()), present);
            }
        }
    }

    /// A copy of each row.
    pub fn all(&self) -> impl Iterator<Item = Row> {
        let launches = self.launches.iter().map(|(&(at, run), &count)| {
            let peer = self.launches_by_peer.iter().find(|(_, launches)| launches.contains(&(at, run)));
            Launch { at, run, count, peer: peer.map(|(peer, _)| peer.clone()) }
        });
        (self.tasks.values().cloned().map(Row::Task))
            .chain(self.scan(&Scan::All))
            .chain(self.baselines.values().cloned().map(Row::Baseline))
            .chain(launches.map(Row::Launch))
            .chain(self.pauses.values().cloned().map(Row::Pause))
            .chain(self.cooldowns.values().cloned().map(Row::Cooldown))
            .chain(self.outbox.values().cloned().map(Row::Outbox))
            .chain(self.notice_attempts.values().cloned().map(Row::NoticeAttempt))
            .chain(self.counters.values().cloned().map(Row::Counter))
            .chain(self.facts.values().cloned().map(Row::Fact))
            .chain(self.conversations.values().cloned().map(Box::new).map(Row::Conversation))
            .chain(self.approvals.values().cloned().map(Box::new).map(Row::Approval))
            .chain(self.resumptions.values().cloned().map(Row::Resumption))
            .chain(self.checkpoints.values().cloned().map(Row::Checkpoint))
            .chain(self.anchor.clone().map(Row::Anchor))
    }

    pub fn scan(&self, scan: &Scan) -> impl Iterator<Item = Row> + use<'_> {
        self.cold.scan(scan)
    }

    /// Open or closed.
    pub fn task(&self, id: &TaskId) -> Option<Cow<'_, Task>> {
        self.open_task(id).map(Cow::Borrowed).or_else(|| match self.cold.get(&Key::Task(id.clone()))? {
            Row::Task(task) => Some(Cow::Owned(*task)),
            _ => None,
        })
    }

    pub fn has_task(&self, id: &TaskId) -> bool {
        self.tasks.contains_key(id) || self.cold.contains(&Key::Task(id.clone()))
    }

    pub fn open_task(&self, id: &TaskId) -> Option<&Task> {
        self.tasks.get(id).map(Box::as_ref)
    }

    pub fn open_tasks(&self) -> impl Iterator<Item = &Task> {
        self.open.iter().filter_map(|(_, (_, id))| self.open_task(id))
    }

    pub fn closed_tasks(&self, scan: &Scan) -> impl Iterator<Item = Task> + use<'_> {
        self.scan(scan).filter_map(|row| if let Row::Task(task) = row { Some(*task) } else { None })
    }

    pub fn run(&self, id: RunId) -> Option<Run> {
        self.as_run(self.cold.get(&Key::Run(id))?)
    }

    pub fn has_run(&self, id: RunId) -> bool {
        self.cold.contains(&Key::Run(id))
    }

    pub fn runs(&self, scan: &Scan) -> impl Iterator<Item = Run> + use<'_> {
        self.scan(scan).filter_map(|row| self.as_run(row))
    }

    /// Newest first.
    pub fn all_runs(&self) -> impl Iterator<Item = Run> {
        self.runs(&Scan::Runs(RunId::MIN..=RunId::MAX))
    }

    fn as_run(&self, row: Row) -> Option<Run> {
        let Row::Run(run) = row else { return None };
        Some(Run { ended: run.ended.or_else(|| self.unseen_ends.get(&run.id).cloned()), ..*run })
    }

    pub fn wakes(&self, thread: &TaskId) -> Option<Wakes> {
        if let Row::Wakes(wakes) = self.cold.get(&Key::Wakes(thread.clone()))? { Some(wakes) } else { None }
    }

    pub(super) fn session_usage(&self, session: &SessionId) -> Option<SessionUsage> {
        match self.cold.get(&Key::SessionUsage(session.clone()))? {
            Row::SessionUsage(usage) => Some(usage),
            _ => None,
        }
    }

    /// Oldest first.
    pub fn open_in<'a>(&'a self, thread: &'a TaskId) -> impl Iterator<Item = &'a Task> {
        self.open
            .range((thread.clone(), (Wall(Millis::MIN), TaskId::default()))..)
            .take_while(move |(other, _)| other == thread)
            .filter_map(|(_, (_, id))| self.open_task(id))
    }

    pub(super) fn open_for(&self, peer: &Party) -> usize {
        self.open_by_peer.get(peer).map_or(0, BTreeSet::len)
    }

    /// Whether another task is using this one's thread or session.
    pub(super) fn is_busy(&self, task: &Task) -> bool {
        fn held<T: Ord + Clone>(index: &BTreeSet<(T, TaskId)>, what: &T) -> bool {
            index.range((what.clone(), TaskId::default())..).next().is_some_and(|(first, _)| first == what)
        }
        held(&self.thread_holders, &task.thread)
            || task.ask.session.as_ref().is_some_and(|session| held(&self.session_holders, session))
    }

    /// The runner's own, and its model's.
    pub(super) fn cooldowns_of(
        &self,
        runner: &str,
        model: &Option<String>,
    ) -> impl Iterator<Item = &Cooldown> {
        self.cooldowns.values().filter(move |cooldown| cooldown.covers(runner, model))
    }

    /// Each with its position.
    pub fn items_of(&self, batch: &TaskId) -> impl Iterator<Item = (u32, String)> + use<'_> {
        let items = self.scan(&Scan::ItemsOf(batch.clone()));
        items.filter_map(
            |row| if let Row::BatchItem(item) = row { Some((item.position, item.text)) } else { None },
        )
    }

    /// One watcher's, or everybody's.
    pub fn cursors(&self, watcher: Option<&str>) -> impl Iterator<Item = Cursor> + use<'_> {
        let cursors = self.scan(&Scan::Cursors(watcher.map(str::to_owned)));
        cursors.filter_map(|row| if let Row::Cursor(cursor) = row { Some(cursor) } else { None })
    }

    pub fn workspace(&self) -> Option<&str> {
        match self.facts.get(&FactKey::Workspace)? {
            Fact::Workspace(id) => Some(id),
            _ => None,
        }
    }

    pub fn link_prefix(&self, group: &str) -> Option<&str> {
        match self.facts.get(&FactKey::LinkPrefix(group.to_owned()))? {
            Fact::LinkPrefix { url, .. } => Some(url),
            _ => None,
        }
    }

    pub fn account(&self, service: &str) -> Option<&str> {
        match self.facts.get(&FactKey::Account(service.to_owned()))? {
            Fact::Account { login, .. } => Some(login),
            _ => None,
        }
    }

    /// Each service, with its login.
    pub fn accounts(&self) -> impl Iterator<Item = (String, String)> {
        self.facts.values().filter_map(|fact| match fact {
            Fact::Account { service, login } => Some((service.clone(), login.clone())),
            _ => None,
        })
    }

    pub fn has_imported(&self, from: Predecessor) -> bool {
        self.facts.contains_key(&FactKey::Imported(from))
    }

    /// Those of the ids that the watcher's cursor lacks, in the same order.
    pub fn unseen(&self, watcher: &str, mut ids: Vec<String>) -> Vec<String> {
        // In sorted order, the store reads each stretch of the cursor once.
        let mut places = Vec::from_iter(0..ids.len());
        places.sort_unstable_by_key(|&place| &ids[place]);
        places.retain(|&place| !self.has_seen(watcher, &ids[place]));
        places.sort_unstable();
        places.into_iter().map(|place| std::mem::take(&mut ids[place])).collect()
    }

    pub fn has_seen(&self, watcher: &str, id: &str) -> bool {
        self.cold.contains(&Key::Cursor(Cursor { watcher: watcher.to_owned(), id: id.to_owned() }))
    }
}

/// With no store behind them.
impl FromIterator<Row> for Rows {
    fn from_iter<I: IntoIterator<Item = Row>>(all: I) -> Self {
        let mut rows = Self::default();
        all.into_iter().for_each(|row| rows.put(row));
        rows
    }
}
