//! The notes, as a server and each machine's copy have them. A change reaches the server late, and the others later still.
//! Properties are written and read by the real source's code.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::node::Folder;
use super::*;
use crate::sources::Properties;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub thread: TaskId,
    pub kind: Kind,
    pub text: u64,
    pub is_unlinked: bool,
    pub edited_at: Wall,
    pub properties: Properties,
    pub replies: BTreeSet<RunId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Mention,
    /// A query finds it.
    Row,
    /// The block of a schedule's time.
    Time,
    /// Under this request.
    Command(Verb, TaskId),
}

/// Of one block.
#[derive(Clone, Debug)]
struct Change {
    id: TaskId,
    before: Option<Block>,
    after: Block,
    author: usize,
}

#[derive(Default)]
pub struct Server {
    log: Vec<Change>,
    /// As with properties that are blocks. Otherwise a write replaces all of a block's properties.
    pub merges_keys: bool,
    /// The schedule's times that have come.
    pub times: Vec<TaskId>,
}

#[derive(Default)]
pub struct Replica {
    /// With its own changes, whether or not the server has them yet.
    pub blocks: BTreeMap<TaskId, Block>,
    synced: BTreeMap<TaskId, Block>,
    downloaded: usize,
    unsynced: VecDeque<Change>,
    uploaded: usize,
    is_syncing: bool,
    pub stalled_until: Millis,
}

impl Change {
    fn apply(&self, blocks: &mut BTreeMap<TaskId, Block>, merges_keys: bool) {
        let (Some(before), Some(block)) = (&self.before, blocks.get_mut(&self.id)) else {
            return drop(blocks.insert(self.id.clone(), self.after.clone()));
        };
        let after = &self.after;
        if (before.text, before.is_unlinked) != (after.text, after.is_unlinked) {
            (block.text, block.is_unlinked) = (after.text, after.is_unlinked);
        }
        let (old, new) = (&before.properties.0, &after.properties.0);
        if merges_keys {
            block.properties.0.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
            // A status is written with its stamp, even where this copy had the same status before.
            let is_status = old.get("agent:updated-at") != new.get("agent:updated-at");
            let is_written = |(key, value): &(String, Value)| {
                old.get(key) != Some(value)
                    || is_status && ["agent:status", "agent:activity", "agent:retry-at"].contains(&&key[..])
            };
            block.properties.0.extend(Map::clone(new).into_iter().filter(is_written));
        } else if old != new {
            block.properties = after.properties.clone();
        }
        block.replies.extend(&after.replies);
        block.edited_at = after.edited_at;
    }
}

impl World {
    /// On this machine's copy. A block that it lacks is created.
    pub(super) fn change(&mut self, n: usize, id: &TaskId, change: impl FnOnce(&mut Block)) {
        let edited_at = self.now(n).wall;
        let replica = &mut self.nodes[n].replica;
        let before = replica.blocks.get(id).cloned();
        let block = replica.blocks.entry(id.clone()).or_default();
        change(block);
        block.edited_at = edited_at;
        replica.unsynced.push_back(Change { id: id.clone(), before, after: block.clone(), author: n });
        self.ledger.activity += 1;
        self.request_sweep(n);
        self.sync_soon(n);
    }

    fn sync_soon(&mut self, n: usize) {
        if !std::mem::replace(&mut self.nodes[n].replica.is_syncing, true) {
            let delay = (self.nodes[n].replica.stalled_until - self.time).max(0)
                + self.random.i64(0..self.sync_delay);
            self.on_node(n, delay, Box::new(move |world| world.sync(n)));
        }
    }

    /// Uploads everything, and downloads some or all of what there is.
    fn sync(&mut self, n: usize) {
        let (replica, server) = (&mut self.nodes[n].replica, &mut self.server);
        let has_news = replica.uploaded < replica.unsynced.len();
        server.log.extend(replica.unsynced.range(replica.uploaded..).cloned());
        (replica.uploaded, replica.is_syncing) = (replica.unsynced.len(), false);
        let end = if self.random.bool() {
            server.log.len()
        } else {
            self.random.usize(replica.downloaded..=server.log.len())
        };
        for change in &server.log[replica.downloaded..end] {
            change.apply(&mut replica.synced, server.merges_keys);
            if change.author == n {
                replica.unsynced.pop_front();
                replica.uploaded -= 1;
            }
        }
        replica.downloaded = end;
        replica.blocks = replica.synced.clone();
        replica.unsynced.iter().for_each(|change| change.apply(&mut replica.blocks, server.merges_keys));
        let is_behind = end < server.log.len();
        self.request_sweep(n);
        (0..NAMES.len())
            .filter(|&other| if other == n { is_behind } else { has_news })
            .for_each(|other| self.sync_soon(other));
    }

    pub(super) fn poll(&mut self, n: usize) {
        self.request_sweep(n);
        self.in_daemon(n, if self.trouble > 0.0 { MINUTE } else { 4 * MINUTE }, move |world| world.poll(n));
    }

    pub(super) fn request_sweep(&mut self, n: usize) {
        if self.nodes[n].machine.is_some() && !std::mem::replace(&mut self.nodes[n].is_sweep_due, true) {
            let delay = self.random.i64(5..300);
            self.in_daemon(n, delay, move |world| world.sweep(n));
        }
    }

    fn has_tab(&self, n: usize) -> bool {
        self.time >= self.nodes[n].tab_closed_until
    }

    fn sweep(&mut self, n: usize) {
        self.nodes[n].is_sweep_due = false;
        let (plan, blocks) = (self.machine(n).plan(NOTES), &self.nodes[n].replica.blocks);
        let obstacle = (!self.has_tab(n)).then(|| Obstacle::new("no-tab", "no tab"));
        let empty = |source: &str| Sweep {
            source: source.into(),
            ticket: plan.ticket,
            obstacle: obstacle.clone(),
            ..Sweep::default()
        };
        let (mut notes, mut rows) = (empty(NOTES), empty(QUERY));
        if obstacle.is_none() {
            let pending =
                blocks.iter().filter(|(_, block)| block.kind != Kind::Row && block.properties.is_pending());
            let ids = BTreeSet::from_iter(pending.map(|(id, _)| id).chain(&plan.tasks));
            notes.observations = ids.into_iter().map(|id| self.observation(n, id)).collect();
            let found = blocks.iter().filter(|(_, block)| block.kind == Kind::Row);
            let items = found.map(|(id, _)| (id.to_string(), id.to_string())).collect();
            let watcher = self.nodes[n].policy.watchers[1].name.clone();
            rows.arrivals.push(Arrivals { baseline: plan.baselines[&watcher].clone(), watcher, items });
        }
        self.feed(n, Input::Swept(notes));
        self.feed(n, Input::Swept(rows));
        if self.has_tab(n) {
            self.server.times.clone().into_iter().for_each(|id| self.start_time(n, id));
        }
    }

    /// As the schedules' source does.
    fn start_time(&mut self, n: usize, id: TaskId) {
        let key = Key::Checkpoint { watcher: "briefing".into(), id: id.to_string() };
        if self.nodes[n].machine.as_ref().is_none_or(|machine| machine.rows().checkpoints.contains_key(&key))
        {
            return;
        }
        self.feed(n, Input::WantTurn { id: id.clone(), source: SCHEDULE.into(), watcher: "briefing".into() });
        let turn = match self.nodes[n].machine.as_ref().map(|machine| machine.turn(&id)) {
            None | Some(Turn::Undecided(_)) => return,
            Some(turn) => turn,
        };
        if turn == Turn::Ours && !self.nodes[n].replica.blocks.contains_key(&id) {
            self.change(n, &id, |block| (block.kind, block.thread) = (Kind::Time, id.clone()));
        }
        let (watcher, source) = ("briefing".into(), SCHEDULE.into());
        let after =
            Some(Checkpoint { watcher, id: id.to_string(), source, state: String::new(), tasks: Vec::new() });
        let opens = Some(NewTask { id, source: NOTES.into(), text: "time".into() });
        self.feed(n, Input::Checkpoint(CheckpointUpdate { before: None, after, opens }.into()));
    }

    fn observation(&self, n: usize, id: &TaskId) -> Observation {
        let (blocks, row) = (&self.nodes[n].replica.blocks, self.machine(n).rows().task(id));
        let Some(block) = blocks.get(id) else {
            let presence = if row.is_some_and(|task| task.state().is_queued()) {
                Presence::Gone
            } else {
                Presence::Unread
            };
            return Observation { presence, ..Observation::gone(id.clone()) };
        };
        let session = |id| blocks.get(id)?.properties.session("claude");
        let presence = match &block.kind {
            Kind::Command(verb, under) if block.properties.is_pending() => Presence::Command(Command {
                verb: *verb,
                watcher: "claude".into(),
                digest: 0,
                written_at: block.edited_at,
                quiet_in: 0,
                editing_for: 0,
                above: vec![under.clone()],
                nearest_task: Some(under.clone()),
                question: None,
                refusal: None,
            }),
            Kind::Command(..) => Presence::Unread,
            _ if block.is_unlinked || block.kind == Kind::Time && row.is_none() => Presence::Unrequested,
            kind => Presence::Requested(Request {
                watcher: if *kind == Kind::Time { "briefing" } else { "claude" }.into(),
                thread: block.thread.clone(),
                written_at: block.edited_at,
                digest: block.text,
                title: None,
                quiet_in: 0,
                editing_for: 0,
                session: session(id).or_else(|| session(&block.thread)),
                runners: Vec::new(),
                condition: None,
                foreign: Vec::new(),
                follow_ups: Vec::new(),
            }),
        };
        let lacks_reply = row.is_some_and(|task| match task.attempts.reply_key {
            Some(key) => !block.replies.contains(&key),
            None => block.replies.is_empty(),
        });
        Observation { lacks_reply, ..block.properties.observation(id.as_str(), presence) }
    }

    pub(super) fn write(&mut self, n: usize, task: Task, job: Job) {
        let delay = self.random.i64(1..40);
        self.in_daemon(n, delay, move |world| {
            let outcome = if world.has_tab(n) {
                world.land(n, &task, job)
            } else {
                WriteResult::NotApplied("no tab".into())
            };
            world.in_daemon(n, delay, move |world| world.feed(n, Input::Wrote { task: task.id, outcome }));
        });
    }

    fn land(&mut self, n: usize, task: &Task, job: Job) -> WriteResult {
        let id = &task.id;
        let is_block = task.source == NOTES;
        if is_block && !self.nodes[n].replica.blocks.contains_key(id) {
            return WriteResult::NoTarget;
        }
        let looks_first = matches!(job, Job::Claim { .. })
            || matches!(job, Job::Show { first: true, .. }) && task.state().is_queued();
        if let Some(seen) =
            (is_block && looks_first).then(|| self.observation(n, id)).filter(|seen| !task.is_as_seen(seen))
        {
            return WriteResult::Changed(seen.into());
        }
        let properties = match job {
            Job::Claim { run, batched, items } => {
                let asks = if is_block {
                    [vec![id.clone()], batched].concat()
                } else {
                    items.into_iter().map(TaskId::from).collect()
                };
                self.nodes[n].folders.insert(run, Folder { asks, is_started: false, report: None });
                Properties::open(task, Status::Running, None, None, true)
            }
            Job::Show { status, activity, first } => {
                Properties::open(task, status, Some((&activity, self.now(n).wall)), None, first)
            }
            Job::Reply { key } => {
                task.text_in().map(|run| self.ledger.undelivered.remove(&run));
                is_block.then(|| self.change(n, id, |block| _ = block.replies.insert(key)));
                return WriteResult::Applied;
            }
            Job::Mark { .. } => Properties::closed(task),
            Job::Hand { .. } | Job::Stream { .. } | Job::Question { .. } => {
                unreachable!("no simulated run does that")
            }
        };
        if is_block {
            self.ledger.writers.entry(id.clone()).or_default().insert(n);
            self.change(n, id, |block| block.properties.0.extend(properties.0));
        }
        WriteResult::Applied
    }
}
