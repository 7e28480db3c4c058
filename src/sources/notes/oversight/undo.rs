//! `undo` and `/undo`.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::changes::{self, Work, unreadable};
use super::wire::{self, NO_CHANGE};
use crate::core::{Cursor, Input, Machine, RunId, Task, TaskId, Wall, WriteResult};
use crate::km::bridge::{BridgeError, Client};
use crate::km::journal::{JournalError, Left, Op, Undo};
use crate::km::mcp::link_detector;
use crate::run::spool::Probe;
use crate::sources::notes::block_tree::BlockTree;
use crate::sources::notes::note::{link, preview};
use crate::sources::notes::target::Target;
use crate::sources::notes::writes::Outcome;
use crate::sources::notes::{Mentions, Properties};
use crate::sources::reply::Reply;
use crate::util::text::counted;

const STILL_RUNNING: &str = "its run has not ended; stop it first";
const MAX_NAMED_IN_NOTES: usize = 50;

impl Mentions {
    pub async fn undo(&self, task: &TaskId, run: Option<RunId>) -> Result<wire::Undone, String> {
        let work = self.work_of(task, run).await.map_err(unreadable)?;
        if self.is_at_work(task).await {
            return Err(format!("{task} cannot be undone: {STILL_RUNNING}"));
        }
        let undo = async {
            match work.is_empty() {
                true => Ok(Undo::default()),
                false => self.take_back(&self.tab.connect().await?, task, &work).await,
            }
        };
        let undo = undo.await.map_err(|error| format!("{error}; undo again to go on"))?;
        let name = |left: &Left| {
            format!("{} “{}”", left.block.as_deref().unwrap_or("a block"), preview(&left.content))
        };
        Ok(wire::Undone { lines: report(&undo, &work, name, usize::MAX) })
    }

    /// The reply to `/undo`, which says what has come of it.
    pub(in crate::sources::notes) async fn undo_as_told(
        &self,
        client: &Client,
        command: &Task,
        key: RunId,
    ) -> Outcome {
        let config = self.context.config();
        let targets = self.targets(&config);
        let id = command.id.to_string();
        let Some(tree) = self.read_trees(client, &targets, std::slice::from_ref(&id)).await?.remove(&id)
        else {
            return Ok(WriteResult::NoTarget);
        };
        for (nearer, task) in tree.tasks_above(&targets).enumerate() {
            let run = run_of_reply(&tree, &task);
            let work = match self.work_of(&task, run).await {
                Ok(work) => work,
                Err(cause) => return Ok(WriteResult::Refused(unreadable(cause))),
            };
            // In each of these cases, an older task's changes are surely not meant.
            match (work.is_empty(), work.caveat()) {
                _ if self.is_at_work(&task).await => return Ok(WriteResult::Refused(STILL_RUNNING.into())),
                (true, Some(caveat)) => return Ok(WriteResult::Refused(format!("{NO_CHANGE} {caveat}"))),
                (true, None) if run.is_some() => return Ok(WriteResult::Refused(NO_CHANGE.into())),
                (true, None) => continue,
                (false, _) => {}
            }
            let undo = match self.take_back(client, &task, &work).await {
                Err(JournalError::Bridge(error)) => return Err(error),
                Err(error) => return Ok(WriteResult::NotApplied(error.to_string())),
                Ok(undo) => undo,
            };
            let name = |left: &Left| {
                left.block.as_deref().map_or_else(|| format!("“{}”", preview(&left.content)), link)
            };
            let about = if nearer > 0 { format!("For {}: ", link(task.as_str())) } else { String::new() };
            let text = about + &report(&undo, &work, name, MAX_NAMED_IN_NOTES).join("\n\n");
            return self.deliver(client, command, key, &Reply { text, split: false }, true).await;
        }
        Ok(WriteResult::Refused("no run above it has changed the notes".into()))
    }

    async fn is_at_work(&self, task: &TaskId) -> bool {
        let task = task.clone();
        let has_run = move |machine: &Machine| machine.rows().task(&task)?.phase().run();
        let Some(run) = self.context.ask(has_run).await else { return false };
        // With no daemon, the row may be older than the run's end.
        !matches!(self.context.spool.folder(run).probe(), Ok(Probe::Exited | Probe::Lost))
    }

    async fn take_back(&self, client: &Client, task: &TaskId, work: &Work) -> Result<Undo, JournalError> {
        let _turn = self.undoing.lock().await;
        // Another undo may have gone first.
        let work = self.work_of(task, work.runs.last().map(|(run, _)| *run)).await?;
        self.pass_over_requests(client, &work).await?;
        let mut undo = Undo::default();
        for (run, records) in work.runs.iter().rev() {
            undo.take_back(client, &self.context.spool.folder(*run).journal(), records).await?;
        }
        Ok(undo)
    }

    /// A restored block has a new edit time, so an unanswered request would look new.
    async fn pass_over_requests(&self, client: &Client, work: &Work) -> Result<(), BridgeError> {
        let deletes = Vec::from_iter(work.changes().filter(|change| change.op == Op::Delete));
        if deletes.is_empty() {
            return Ok(());
        }
        let config = self.context.config();
        let is_mention =
            link_detector(client, &Vec::from_iter(config.trigger_pages().map(str::to_owned))).await?;
        let roots = deletes.iter().filter_map(|change| change.block.as_ref().zip(change.before.as_ref()));
        let under = deletes.iter().flat_map(|change| &change.descendants).map(|(id, state)| (id, state));
        let (mut seen, targets) = (Vec::new(), Target::all(&config, |_| Some(Wall::default())));
        for (id, state) in roots.chain(under) {
            let properties = Properties(state.properties.clone());
            // A row's task and a scheduled one have no link.
            let is_request = properties.status().is_open() || is_mention(&state.content, &state.properties);
            if is_request && properties.is_pending() && !properties.is_reply() {
                let item = fingerprint(id, &state.content, &properties);
                seen.extend(
                    targets
                        .iter()
                        .map(|target| Cursor { watcher: target.watcher.name.clone(), id: item.clone() }),
                );
            }
        }
        self.context.scheduler.tell(Input::Seen(seen));
        self.context.ask_after_commit(|_| ()).await;
        Ok(())
    }

    /// Those of the trees that an undo has brought back, and that nobody has edited or asked for since.
    pub(in crate::sources::notes) async fn restored<'a>(
        &self,
        trees: impl Iterator<Item = &'a BlockTree>,
    ) -> BTreeSet<String> {
        let item = |tree: &BlockTree| fingerprint(&tree.root.id, &tree.root.content, &tree.root.properties);
        let items = Vec::from_iter(trees.map(|tree| (tree.root.id.clone(), item(tree))));
        if items.is_empty() {
            return BTreeSet::new();
        }
        let find = move |machine: &Machine| {
            let (rows, policy) = (machine.rows(), machine.policy());
            let watchers = || policy.watchers.iter().chain(&policy.disabled);
            let is_seen = |item: &str| watchers().any(|watcher| rows.has_seen(&watcher.name, item));
            items.into_iter().filter(|(_, item)| is_seen(item)).map(|(id, _)| id).collect()
        };
        self.context.ask(find).await
    }
}

/// It is stored, so it must not change.
fn fingerprint(id: &str, content: &str, properties: &Properties) -> String {
    format!("restored {id} {:x} {}", xxh3_64(content.as_bytes()), properties.asked_at().unwrap_or_default().0)
}

/// Under one of several replies, the command is for that one.
fn run_of_reply(tree: &BlockTree, task: &TaskId) -> Option<RunId> {
    tree.ancestors().find_map(|block| {
        let key = block.properties.text("agent:subtreeKey");
        let key = key.strip_prefix("reply:").or_else(|| key.strip_prefix(changes::KEY))?;
        key.strip_prefix(task.as_str())?.strip_prefix(':')?.parse().ok()
    })
}

fn report(undo: &Undo, work: &Work, name: impl Fn(&Left) -> String, max_named: usize) -> Vec<String> {
    let total = work.changes().count() as u32;
    let mut lines = vec![match undo.undone + undo.undone_earlier {
        _ if total == 0 => NO_CHANGE.to_owned(),
        undone if undone == total && undo.undone == 0 => "All of it has been undone already.".to_owned(),
        undone if undone == total => format!("Undid {}.", counted(total, "change")),
        undone => format!("Undid {undone} of {}.", counted(total, "change")),
    }];
    lines.extend(
        undo.left.iter().take(max_named).map(|left| format!("Left {}: {}.", name(left), left.reason)),
    );
    let unnamed = undo.left.len().saturating_sub(max_named);
    lines
        .extend((unnamed > 0).then(|| format!("Left {unnamed} more, which `km-agent-dispatch undo` names.")));
    lines.extend(work.caveat().map(Into::into));
    lines
}
