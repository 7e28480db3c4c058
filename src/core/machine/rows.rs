//! The rows in memory, with the indexes that keep a transition from growing with them.

use std::collections::{BTreeMap, BTreeSet};

use crate::core::{
    Anchor, Approval, Baseline, BatchItem, Checkpoint, Conversation, Cooldown, Counter, CounterName, Cursor,
    Fact, FactKey, Key, Launch, Millis, NoticeAttempt, OutboxItem, Party, Pause, Predecessor, Resumption,
    Row, Run, RunId, Scope, SessionId, SessionUsage, State, Steady, Task, TaskId, Topic, Wakes, Wall, Write,
};

/// A place in the queue: oldest request first.
pub type Place = (Wall, TaskId);

pub fn place(task: &Task) -> Place {
    (task.ask.order, task.id.clone())
}

#[derive(Debug, Default)]
pub struct Rows {
    pub tasks: BTreeMap<TaskId, Box<Task>>,
    pub runs: BTreeMap<RunId, Box<Run>>,
    pub baselines: BTreeMap<String, Baseline>,
    pub cursors: BTreeMap<String, BTreeSet<String>>,
    pub batch_items: BTreeMap<(TaskId, u32), String>,
    pub launches: BTreeMap<(Steady, RunId), u32>,
    pub wakes: BTreeMap<TaskId, Wakes>,
    pub pauses: BTreeMap<Scope, Pause>,
    pub cooldowns: BTreeMap<Key, Cooldown>,
    pub outbox: BTreeMap<Topic, OutboxItem>,
    pub notice_attempts: BTreeMap<RunId, NoticeAttempt>,
    pub counters: BTreeMap<CounterName, Counter>,
    pub facts: BTreeMap<FactKey, Fact>,
    pub session_usage: BTreeMap<SessionId, SessionUsage>,
    pub conversations: BTreeMap<TaskId, Conversation>,
    pub approvals: BTreeMap<RunId, Approval>,
    pub resumptions: BTreeMap<Scope, Resumption>,
    pub checkpoints: BTreeMap<Key, Checkpoint>,
    pub anchor: Option<Anchor>,

    /// Waiting and held tasks.
    pub(super) queue: BTreeSet<Place>,
    /// Tasks that are not closed, by thread.
    pub(super) open: BTreeSet<(TaskId, Place)>,
    pub(super) slot_holders: BTreeSet<TaskId>,
    /// The slot holders that wait for a write, oldest first.
    pub(super) claims: BTreeSet<(Steady, TaskId)>,
    thread_holders: BTreeSet<(TaskId, TaskId)>,
    session_holders: BTreeSet<(SessionId, TaskId)>,
    pub(super) launch_total: u64,
    pub(super) launches_by_peer: BTreeMap<Party, BTreeSet<(Steady, RunId)>>,
    open_by_peer: BTreeMap<Party, BTreeSet<TaskId>>,
}

impl Rows {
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
                self.index(&task, true);
                self.tasks.insert(task.id.clone(), task);
            }
            Row::Launch(launch) => {
                self.delete(Key::Launch(launch.at, launch.run));
                self.launch_total += u64::from(launch.count);
                self.launches.insert((launch.at, launch.run), launch.count);
                if let Some(peer) = launch.peer {
                    self.launches_by_peer.entry(peer).or_default().insert((launch.at, launch.run));
                }
            }
            Row::Run(run) => _ = self.runs.insert(run.id, run),
            Row::Baseline(baseline) => _ = self.baselines.insert(baseline.watcher.clone(), baseline),
            Row::Cursor(cursor) => _ = self.cursors.entry(cursor.watcher).or_default().insert(cursor.id),
            Row::BatchItem(item) => _ = self.batch_items.insert((item.batch, item.position), item.text),
            Row::Wakes(wakes) => _ = self.wakes.insert(wakes.thread.clone(), wakes),
            Row::Pause(pause) => _ = self.pauses.insert(pause.scope.clone(), pause),
            Row::Cooldown(cooldown) => {
                _ = self.cooldowns.insert(Key::cooldown(&cooldown.runner, &cooldown.model), cooldown)
            }
            Row::Outbox(item) => _ = self.outbox.insert(item.topic.clone(), item),
            Row::NoticeAttempt(attempt) => _ = self.notice_attempts.insert(attempt.id, attempt),
            Row::Counter(counter) => _ = self.counters.insert(counter.name.clone(), counter),
            Row::Fact(fact) => _ = self.facts.insert(fact.key(), fact),
            Row::SessionUsage(usage) => _ = self.session_usage.insert(usage.session.clone(), usage),
            Row::Conversation(row) => _ = self.conversations.insert(row.address.thread.clone(), *row),
            Row::Approval(approval) => _ = self.approvals.insert(approval.id, *approval),
            Row::Resumption(row) => _ = self.resumptions.insert(row.scope.clone(), row),
            Row::Checkpoint(row) => _ = self.checkpoints.insert(row.key(), row),
            Row::Anchor(anchor) => self.anchor = Some(anchor),
        }
    }

    fn delete(&mut self, key: Key) {
        match key {
            Key::Task(id) => {
                if let Some(task) = self.tasks.remove(&id) {
                    self.index(&task, false);
                }
            }
            Key::Launch(at, run) => {
                self.launch_total -= self.launches.remove(&(at, run)).map_or(0, u64::from);
                self.launches_by_peer.values_mut().for_each(|launches| _ = launches.remove(&(at, run)));
            }
            Key::Run(run) => _ = self.runs.remove(&run),
            Key::Baseline(watcher) => _ = self.baselines.remove(&watcher),
            Key::Cursor(cursor) => {
                _ = self.cursors.get_mut(&cursor.watcher).map(|ids| ids.remove(&cursor.id))
            }
            Key::BatchItem(batch, position) => _ = self.batch_items.remove(&(batch, position)),
            Key::Wakes(thread) => _ = self.wakes.remove(&thread),
            Key::Pause(scope) => _ = self.pauses.remove(&scope),
            Key::Cooldown(_) | Key::ModelCooldown { .. } => _ = self.cooldowns.remove(&key),
            Key::Outbox(topic) => _ = self.outbox.remove(&topic),
            Key::NoticeAttempt(id) => _ = self.notice_attempts.remove(&id),
            Key::Counter(name) => _ = self.counters.remove(&name),
            Key::Fact(name) => _ = self.facts.remove(&name),
            Key::SessionUsage(session) => _ = self.session_usage.remove(&session),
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
        if task.state() != State::Closed {
            set(&mut self.open, (task.thread.clone(), place(task)), present);
            if task.peer.is_some() {
                set(self.open_by_peer.entry(task.party()).or_default(), task.id.clone(), present);
            }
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
        let cursors = self.cursors.iter().flat_map(|(watcher, ids)| {
            ids.iter().map(|id| Cursor { watcher: watcher.clone(), id: id.clone() })
        });
        let items = self.batch_items.iter().map(|((batch, position), text)| BatchItem {
            batch: batch.clone(),
            position: *position,
            text: text.clone(),
        });
        let launches = self.launches.iter().map(|(&(at, run), &count)| {
            let peer = self.launches_by_peer.iter().find(|(_, launches)| launches.contains(&(at, run)));
            Launch { at, run, count, peer: peer.map(|(peer, _)| peer.clone()) }
        });
        (self.tasks.values().cloned().map(Row::Task))
            .chain(self.runs.values().cloned().map(Row::Run))
            .chain(self.baselines.values().cloned().map(Row::Baseline))
            .chain(cursors.map(Row::Cursor))
            .chain(items.map(Row::BatchItem))
            .chain(launches.map(Row::Launch))
            .chain(self.wakes.values().cloned().map(Row::Wakes))
            .chain(self.pauses.values().cloned().map(Row::Pause))
            .chain(self.cooldowns.values().cloned().map(Row::Cooldown))
            .chain(self.outbox.values().cloned().map(Row::Outbox))
            .chain(self.notice_attempts.values().cloned().map(Row::NoticeAttempt))
            .chain(self.counters.values().cloned().map(Row::Counter))
            .chain(self.facts.values().cloned().map(Row::Fact))
            .chain(self.session_usage.values().cloned().map(Row::SessionUsage))
            .chain(self.conversations.values().cloned().map(Box::new).map(Row::Conversation))
            .chain(self.approvals.values().cloned().map(Box::new).map(Row::Approval))
            .chain(self.resumptions.values().cloned().map(Row::Resumption))
            .chain(self.checkpoints.values().cloned().map(Row::Checkpoint))
            .chain(self.anchor.clone().map(Row::Anchor))
    }

    pub fn task(&self, id: &TaskId) -> Option<&Task> {
        self.tasks.get(id).map(Box::as_ref)
    }

    pub fn open_tasks(&self) -> impl Iterator<Item = &Task> {
        self.open.iter().filter_map(|(_, (_, id))| self.task(id))
    }

    /// Oldest first.
    pub fn open_in<'a>(&'a self, thread: &'a TaskId) -> impl Iterator<Item = &'a Task> {
        self.open
            .range((thread.clone(), (Wall(Millis::MIN), TaskId::default()))..)
            .take_while(move |(other, _)| other == thread)
            .filter_map(|(_, (_, id))| self.task(id))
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

    pub fn items_of<'a>(&'a self, batch: &TaskId) -> impl Iterator<Item = (u32, &'a String)> + use<'a> {
        self.batch_items
            .range((batch.clone(), 0)..=(batch.clone(), u32::MAX))
            .map(|((_, at), text)| (*at, text))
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

    pub fn has_seen(&self, watcher: &str, id: &str) -> bool {
        self.cursors.get(watcher).is_some_and(|ids| ids.contains(id))
    }
}

impl Extend<Row> for Rows {
    fn extend<I: IntoIterator<Item = Row>>(&mut self, rows: I) {
        rows.into_iter().for_each(|row| self.put(row));
    }
}
