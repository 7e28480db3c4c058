//! One look at the graph: the new mentions, and the tasks that are open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;

use super::block_tree::{BlockTree, Known};
use super::reads::{self, Candidate, Version};
use super::target::{Target, writes_replies};
use super::unlinked::Unlinked;
use super::{Cache, Mentions, NAME, recent};
use crate::config::{Config, Delivery};
use crate::core::{
    Machine, Observation, Obstacle, Plan, Presence, Seen, Sweep, TaskId, UnreadyItem, wall_clock,
};
use crate::km::bridge::{Author, BridgeError, Client};
use crate::sources::tab::{Watch, switch};

const BLOCKS_WATCH: &str = "SELECT b.id || b.updated_at AS id FROM json_each(?) j \
    CROSS JOIN blocks b ON b.id = j.value WHERE b.deleted = 0";

/// An ancestor's move can turn a block into a request without touching it.
const PASSED_OVER_FOR: Duration = Duration::from_secs(120);
/// A backlog's trees are read so many at a time, and only what they show is kept.
const TREES_AT_ONCE: usize = 500;

/// By block: its version when it was last read, and what that found.
pub(super) type Read = BTreeMap<TaskId, (Version, Seen)>;

/// What a sweep has by the time that it reads trees.
struct Reading<'a> {
    client: &'a Client,
    targets: &'a [Target<'a>],
    known: &'a BTreeMap<String, Known>,
    ticket: u64,
}

impl Cache {
    pub(super) fn begin_sweep(&mut self, plan: &Plan, config: &Arc<Config>) {
        if self.baselines != plan.baselines || self.config.as_ref() != Some(config) {
            self.read.clear();
            self.unlinked.rows_version = None;
        }
        if self.passed_over_since.is_none_or(|since| since.elapsed() > PASSED_OVER_FOR) {
            self.read.retain(|_, (_, seen)| !matches!(seen, Seen::Whole(found) if found.request().is_none()));
            self.passed_over_since = Some(Instant::now());
        }
        (self.baselines, self.renames) = (plan.baselines.clone(), plan.renames.clone());
        self.config = Some(config.clone());
        self.recent.forget_stale();
    }
}

impl Mentions {
    pub(super) async fn look(&self, plan: Plan) -> Result<Sweep, BridgeError> {
        let client = self.tab.connect().await?;
        let config = self.context.config();
        self.cache.lock().begin_sweep(&plan, &config);
        let targets = self.targets(&config);
        let read = std::mem::take(&mut self.cache.lock().read);
        let mut settled = self.settled(read).await;
        let mut unlinked = self.unlinked(plan.rows_version).await;

        let by_id = plan.tasks.iter().map(TaskId::as_str).chain(plan.receipts.iter().map(String::as_str));
        let versions = settled.iter().map(|(id, (version, _))| (id.as_str(), version));
        let rows = unlinked.finished.iter().map(|(id, version)| (id.as_str(), version));
        let also = rows.chain(by_id.map(|id| (id, &Version::Null))).chain(versions).collect();
        let mut found =
            reads::candidates(&client.unhurried(plan.is_routine), &super::pages(&targets), also).await?;
        self.watch(&client, &targets, &found.pages, &[&plan.receipts[..], &unlinked.scheduled].concat());
        let is_whole = found.blocks.len() < reads::MAX_CANDIDATES;
        let pause_notes = found.blocks.extract_if(.., |block| plan.receipts.contains(&block.id));
        let lost_receipts = pause_notes.filter(Candidate::is_deleted).map(|note| note.id).collect();
        let obstacles_by_watcher = self.check_replies(&client, &targets, !found.blocks.is_empty()).await?;

        let listed: BTreeSet<TaskId> = found.blocks.iter().map(|block| block.id.as_str().into()).collect();
        let is_absent = |id: &TaskId| is_whole && !listed.contains(id) && !settled.contains_key(id.as_str());
        let absent: Vec<TaskId> = plan.tasks.into_iter().filter(is_absent).collect();
        let (known, mut observations) = if listed.is_empty() && absent.is_empty() {
            Default::default()
        } else {
            self.context.ask(move |machine| look_up(machine, &listed, absent)).await
        };

        // An observation takes all its facts from one read, because the owner may undo between the two.
        let (mut to_read, mut new, mut queued) = (Vec::new(), Vec::new(), Vec::new());
        for block in found.blocks {
            settled.remove(block.id.as_str());
            unlinked
                .finished
                .entry(block.id.clone())
                .and_modify(|version| version.clone_from(&block.version));
            if block.is_deleted() {
                observations.push(Observation::gone(block.id.as_str().into()));
            } else if text_matters(&block, known.get(&block.id)) {
                match known.get(&block.id).filter(|known| known.is_open) {
                    None => new.push(block.id.clone()),
                    // Its label says that it waits for something, which a routine sweep has not changed.
                    Some(_) if plan.is_routine && block.properties.status().is_open() => {}
                    Some(known) => queued.push((known.order, block.id.clone())),
                }
                to_read.push((block.id, block.version));
            } else {
                let lacks_reply = known
                    .get(&block.id)
                    .is_some_and(|known| known.expects_reply(&targets) && !block.has_reply(known.reply_key));
                observations.push(Observation {
                    lacks_reply,
                    ..block.properties.observation(&block.id, Presence::Unread)
                });
            }
        }

        // Those that may start at once come with what their prompts need, which spares their claims a read.
        queued.sort();
        let ahead = recent::read_ahead(&config);
        let starting = Vec::from_iter(
            new.into_iter().take(ahead).chain(queued.into_iter().take(ahead).map(|(_, id)| id)),
        );
        let reading = Reading { client: &client, targets: &targets, known: &known, ticket: plan.ticket };
        observations.extend(self.read_in_parts(reading, to_read, &starting, &mut settled).await?);
        let (mut cache, now) = (self.cache.lock(), wall_clock());
        (cache.read, cache.unlinked) = (settled, unlinked);
        cache.commands.update(&mut observations, now);
        let unready = Vec::from_iter(observations.iter().filter_map(
            |Observation { task, presence, .. }| match presence {
                Presence::Command(command) if !command.is_finished() => {
                    Some(UnreadyItem { watcher: command.watcher.clone(), id: task.clone(), hold: None })
                }
                _ => None,
            },
        ));
        self.is_awaiting_author
            .store(observations.iter().any(is_unfinished) || !unready.is_empty(), Ordering::Relaxed);
        Ok(Sweep {
            unready,
            observations,
            obstacles_by_watcher,
            halt: super::halt(&found.pages),
            lost_receipts,
            ..Sweep::default()
        })
    }

    /// Gives the observations that it has not handed on, and adds to `settled` what it has read.
    async fn read_in_parts(
        &self,
        Reading { client, targets, known, ticket }: Reading<'_>,
        mut to_read: Vec<(String, Version)>,
        starting: &[String],
        settled: &mut Read,
    ) -> Result<Vec<Observation>, BridgeError> {
        let mut observations = Vec::new();
        // Those that may start come last, so that their trees are still fresh when the sweep ends.
        to_read.sort_by_key(|(id, _)| starting.contains(id));
        let mut parts = to_read.rchunks(TREES_AT_ONCE).rev().peekable();
        while let Some(part) = parts.next() {
            let (read_at, roots) = (Instant::now(), Vec::from_iter(part.iter().map(|(id, _)| id.clone())));
            let trees = self.read_for_prompts(client, targets, &roots, starting).await?;
            let mut found = self.observe_trees(&trees, targets, known).await;
            let versions = BTreeMap::from_iter(part.iter().map(|(id, version)| (id.as_str(), version)));
            let mut seen = Read::from_iter(found.iter().filter_map(|observation| {
                let version = Version::clone(versions.get(observation.task.as_str())?);
                Some((observation.task.clone(), (version, Seen::Whole(observation.clone().into()))))
            }));
            if parts.peek().is_some() {
                let requests =
                    found.extract_if(.., |found| found.request().is_some() && !is_unfinished(found));
                let (source, observations) = (NAME.into(), requests.collect());
                self.context.hand_on(Sweep { source, ticket, observations, ..Sweep::default() }).await;
                seen = self.settled(seen).await;
            } else {
                self.cache.lock().recent.add(read_at, trees);
            }
            observations.extend(found);
            settled.extend(seen);
        }
        Ok(observations)
    }

    async fn observe_trees(
        &self,
        trees: &BTreeMap<String, BlockTree>,
        targets: &[Target<'_>],
        known: &BTreeMap<String, Known>,
    ) -> Vec<Observation> {
        let is_new = |tree: &&BlockTree| known.get(&tree.root.id).is_none_or(|known| !known.is_open);
        let restored = self.restored(trees.values().filter(is_new)).await;
        let (mut cache, now) = (self.cache.lock(), wall_clock());
        if !cache.has_pointed_to_migrate && trees.values().any(|tree| tree.root.properties.is_unmigrated()) {
            cache.has_pointed_to_migrate = true;
            tracing::warn!(
                "blocks that only claude-tasks has marked are passed over; stop the daemon and run \
                 `km-agent-dispatch migrate`"
            );
        }
        let observe = |(id, tree): (&String, &BlockTree)| {
            let mut observation = tree.observation(targets, known.get(id), &cache.attention, now);
            if restored.contains(id) && observation.presence != Presence::Gone {
                observation.presence = Presence::Unrequested;
            }
            observation
        };
        trees.iter().map(observe).collect()
    }

    /// Those of the blocks that need no reading until they change.
    async fn settled(&self, mut read: Read) -> Read {
        if read.is_empty() {
            return read;
        }
        let keep_settled = move |machine: &Machine| {
            let has_taken_in = machine.has_taken_in();
            read.retain(|id, (_, seen)| has_taken_in(id, seen));
            read
        };
        self.context.ask(keep_settled).await
    }

    async fn unlinked(&self, rows_version: u64) -> Unlinked {
        let known = self.cache.lock().unlinked.clone();
        if known.rows_version == Some(rows_version) {
            return known;
        }
        self.context.ask(move |machine| known.renewed(machine, rows_version)).await
    }

    /// A build that cannot take a reply is found out before one is paid for. The check replies under a block that
    /// cannot exist, which a build that knows the command refuses for that reason.
    async fn check_replies(
        &self,
        client: &Client,
        targets: &[Target<'_>],
        has_work: bool,
    ) -> Result<BTreeMap<String, Obstacle>, BridgeError> {
        let replying = || {
            targets
                .iter()
                .filter(|target| target.watcher.delivery == Delivery::Spawn && writes_replies(target.watcher))
        };
        let known = self.cache.lock().takes_replies.clone();
        let verdict = match known {
            _ if replying().next().is_none() => Ok(()),
            Some(verdict) if verdict.is_ok() || !has_work => verdict,
            _ => {
                let nowhere = uuid::Uuid::nil().to_string();
                let command = json!({"type": "reconcile-markdown-subtree", "parentId": nowhere, "key": "check", "markdown": ""});
                let verdict = match client.write(command, Author::Bookkeeping).await {
                    Ok(_) | Err(BridgeError::Refused { .. }) => Ok(()),
                    Err(error) if error.is_unsupported() => Err(error),
                    Err(error) => return Err(error),
                };
                self.cache.lock().takes_replies.insert(verdict).clone()
            }
        };
        let obstacle = verdict.err().map(|error| Obstacle::new("tab-too-old", error));
        Ok(replying().filter_map(|target| Some((target.watcher.name.clone(), obstacle.clone()?))).collect())
    }

    /// A page that is missing is watched for, and takes nothing from the others. `blocks` are those that link to none.
    fn watch(&self, client: &Client, targets: &[Target], pages: &[(String, String)], blocks: &[String]) {
        let mut watches = Vec::new();
        let mut missing = Vec::new();
        for (watcher, settings) in
            targets.iter().filter_map(|target| Some((target.watcher, target.backlinks()?)))
        {
            match pages.iter().find(|(name, _)| *name == settings.target) {
                Some((_, id)) => watches.push(Watch::always(
                    json!({"kind": "backlinks", "name": watcher.name, "targetId": id, "settleMs": settings.settle_ms}),
                )),
                None => missing.push(settings.target.clone()),
            }
        }
        let names: Vec<&str> = targets.iter().filter_map(Target::page).collect();
        watches.push(switch::watch(client, NAME, &names));
        watches.extend((!blocks.is_empty()).then(|| {
            Watch::always(json!({
                "kind": "sql", "name": "dispatch: blocks", "sql": BLOCKS_WATCH,
                "params": [json!(blocks).to_string()], "tables": ["blocks"], "settleMs": 0,
            }))
        }));
        watches.push(Watch::editors(client, &self.is_awaiting_author));
        self.tab.watch(NAME, watches);

        let mut cache = self.cache.lock();
        for name in missing.iter().filter(|name| !cache.missing_pages.contains(name)) {
            tracing::warn!(
                "the page \"{name}\" does not exist yet; the app makes it when you first link to it"
            );
        }
        cache.missing_pages = missing;
    }
}

/// What the rows know of the listed blocks, and which of the absent ones count as gone. A block that is missing
/// altogether may be a tab that is still syncing. That is reason enough to forget a request, which is found
/// again, and not to stop a run.
fn look_up(
    machine: &Machine,
    listed: &BTreeSet<TaskId>,
    absent: Vec<TaskId>,
) -> (BTreeMap<String, Known>, Vec<Observation>) {
    let task = |id: &TaskId| machine.rows().task(id);
    let known = listed.iter().filter_map(task).map(|task| (task.id.to_string(), Known::from(&*task)));
    let gone = absent.into_iter().filter(|id| task(id).is_some_and(|task| task.state().is_queued()));
    (known.collect(), gone.map(Observation::gone).collect())
}

/// While a task is being served only its properties are of interest, unless the owner has asked again.
fn text_matters(block: &Candidate, known: Option<&Known>) -> bool {
    match known {
        Some(known) if known.is_queued || block.properties.asked_at() > known.asked_at => true,
        Some(known) if known.is_open => false,
        _ => block.properties.is_pending(),
    }
}

fn is_unfinished(observation: &Observation) -> bool {
    observation.request().is_some_and(|request| request.quiet_in > 0 || request.editing_for > 0)
}
