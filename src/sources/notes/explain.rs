//! Blocks that are no open task: saying why, and asking for one by hand.

use std::collections::BTreeMap;

use serde_json::json;

use super::block_tree::{BlockTree, Known, NoRequest};
use super::oversight::commands::verb_in;
use super::target::{Target, Trigger};
use super::{Mentions, NAME, near_misses};
use crate::config::Config;
use crate::core::{Baseline, Gate, Machine, Millis, Status, Task, TaskId, Wall, wall_clock};
use crate::km::bridge::{Author, BridgeError};
use crate::sources::{Explanation, RequestNow};
use crate::util::text;

/// The baseline of a watcher that has never started: everything is before it.
const NOT_STARTED: Wall = Wall(Millis::MAX);

impl Mentions {
    pub(super) async fn tree_of(&self, id: &TaskId) -> Result<Option<BlockTree>, BridgeError> {
        Ok(self.trees_of(&[id.to_string()]).await?.remove(id.as_str()))
    }

    async fn trees_of(&self, ids: &[String]) -> Result<BTreeMap<String, BlockTree>, BridgeError> {
        // No sweep has brought the baselines if no daemon is running.
        let mut plan = self.context.ask(|machine| machine.plan(NAME)).await;
        let config = self.context.config();
        for watcher in config.watchers.iter().map(|watcher| watcher.name.clone()) {
            let unset = Baseline { watcher, fingerprint: None, since: NOT_STARTED, primed: false };
            plan.baselines.entry(unset.watcher.clone()).or_insert(unset);
        }
        self.cache.lock().begin_sweep(&plan, &self.context.config());
        let client = self.tab.connect().await?;
        self.read_trees(&client, &self.targets(&config), ids).await
    }

    pub(super) async fn explain_block(&self, id: &TaskId) -> Result<Option<Explanation>, BridgeError> {
        let (tree, config) = (self.tree_of(id).await?, self.context.config());
        let Some(tree) = tree else { return Ok(None) };
        let found = explain(&tree, &self.targets(&config));
        Ok(Some(match &*found.gate {
            "no-link" => self.passed_over_row(id).await.or_else(|| disabled(&tree, &config)).unwrap_or(found),
            "unseen" if !self.restored(std::iter::once(&tree)).await.is_empty() => {
                let reason = "`undo` has brought it back, which starts no run; edit it, or `retry`";
                Explanation { gate: "restored".into(), reason: reason.into(), ..found }
            }
            "other-watcher" => disabled(&tree, &config).unwrap_or(found),
            _ => found,
        }))
    }

    async fn passed_over_row(&self, id: &TaskId) -> Option<Explanation> {
        const REASON: &str =
            "its row is no task: the block is older than the baseline, or has had Ask Agent pressed";
        let id = id.clone();
        let seen_by = move |machine: &Machine| {
            let mut of_rows =
                machine.policy().watchers.iter().filter(|watcher| watcher.task_source.is_some());
            let watcher = of_rows.find(|watcher| machine.rows().has_seen(&watcher.name, id.as_str()))?;
            (!machine.rows().has_task(&id)).then(|| watcher.name.clone())
        };
        let watcher = Some(self.context.ask(seen_by).await?);
        Some(Explanation { watcher, gate: "before-baseline".into(), reason: REASON.into() })
    }

    pub(super) async fn requests_now(&self, tasks: &[Task]) -> Result<Vec<RequestNow>, BridgeError> {
        let trees = self.trees_of(&Vec::from_iter(tasks.iter().map(|task| task.id.to_string()))).await?;
        let config = self.context.config();
        let targets = self.targets(&config);
        let now = |task: &Task| {
            let Some(tree) = trees.get(task.id.as_str()).filter(|tree| !tree.root.deleted) else {
                return RequestNow::Withdrawn("its block is deleted; restore the block first".into());
            };
            // A disabled watcher's request waits, and says so.
            let is_enabled = config.watchers.iter().any(|watcher| watcher.name == task.watcher);
            if is_enabled && tree.target(&targets, Some(&Known { is_open: true, ..task.into() })).is_err() {
                let reason = "its block no longer asks for an agent; link it to the watched page again";
                return RequestNow::Withdrawn(reason.into());
            }
            match tree.digest() {
                digest if digest == task.ask.digest => RequestNow::Unchanged,
                digest => RequestNow::Edited { digest, text: tree.request_text() },
            }
        };
        Ok(tasks.iter().map(now).collect())
    }

    /// Writes what the app's Ask Agent does, so the block takes the ordinary path.
    pub(super) async fn ask_agent(
        &self,
        id: &TaskId,
    ) -> Result<Option<Result<&'static str, String>>, BridgeError> {
        let (Some(tree), config) = (self.tree_of(id).await?, self.context.config()) else {
            return Ok(None);
        };
        let targets = self.targets(&config);
        if tree.root.deleted || !matches!(tree.target(&targets, None), Ok(_) | Err(NoRequest::BeforeBaseline))
        {
            return Ok(Some(Err(format!("{id} is no request: {}", explain(&tree, &targets).reason))));
        }
        let mut mentioned = targets.iter().filter(|target| tree.mentions(&tree.root, target));
        if mentioned.all(|target| matches!(target.trigger, Trigger::Link { since: NOT_STARTED, .. })) {
            return Ok(Some(Err(format!("the watcher of {id} has never run; start the daemon first"))));
        }
        let properties = json!({"agent:status": "", "agent:attempts": 0, "agent:asked-at": wall_clock()});
        let command = json!({"type": "update-block", "id": id.as_str(), "properties": properties});
        self.tab.connect().await?.write(command, Author::Bookkeeping).await?;
        Ok(Some(Ok(NAME)))
    }
}

pub fn explain(tree: &BlockTree, targets: &[Target]) -> Explanation {
    let properties = &tree.root.properties;
    let target = tree.target(targets, None);
    let claimant = Some(text::clean_line(properties.text("agent:watcher"), 100))
        .filter(|name| !name.is_empty() && properties.status() != Status::None);
    let is_ours = |name: &String| targets.iter().any(|target| target.watcher.name == *name);
    let (gate, mut reason) = match (target, properties.status()) {
        _ if tree.root.deleted => ("deleted", "it is deleted".into()),
        (Err(NoRequest::Reply), _) => {
            ("reply", "it is an agent's reply, and a reply never starts a run".into())
        }
        (_, status) if claimant.as_ref().is_some_and(|name| !is_ours(name)) => {
            let name = claimant.as_deref().unwrap_or_default();
            let so_far = if status.is_final() { "has already answered it" } else { "has claimed it" };
            ("other-watcher", format!("another watcher, {name}, which is not in this config, {so_far}"))
        }
        (Ok(_), Status::Error) if properties.is_pending() => {
            ("unseen", "Retry has been pressed, and no sweep has reached it yet".into())
        }
        (_, Status::Done) if verb_in(&tree.root).is_some() => {
            ("answered", "it is a command, and has been carried out".into())
        }
        (_, Status::Done) => ("answered", "it is already answered; `retry` asks again".into()),
        (_, Status::Error) => (
            "failed",
            format!(
                "it failed ({}); `retry` asks again",
                text::clean_line(properties.text("agent:error"), 300)
            ),
        ),
        (Ok(_), _) => ("unseen", "it is a request that no sweep has reached yet".into()),
        (Err(NoRequest::BeforeBaseline), _) => (
            "before-baseline",
            "it was last edited before the watcher's baseline; edit it, or `retry`".into(),
        ),
        (Err(NoRequest::Unmigrated), _) => {
            ("unmigrated", "only claude-tasks has marked it; stop the daemon and run `migrate`".into())
        }
        (Err(NoRequest::OnlyInCode), _) => ("only-in-code", "its link is only inside code".into()),
        (Err(NoRequest::PropertyValue), _) => ("property-value", "it is the value of a property".into()),
        (Err(NoRequest::CommentThread), _) => (
            "comment-thread",
            "it is a highlight or the root of a comment thread; a mention in a comment is a request".into(),
        ),
        (Err(NoRequest::NoLink), _) => {
            let pages = || targets.iter().filter_map(Target::page);
            match near_misses::in_text(&tree.root.content, pages()) {
                Some(found) => ("near-miss", found.reason),
                None if pages().next().is_none() => {
                    ("no-link", "no running daemon has taken it as a row".into())
                }
                None => {
                    let links = Vec::from_iter(pages().map(|name| format!("[[{name}]]")));
                    ("no-link", format!("it links to no watched page ({})", links.join(", ")))
                }
            }
        }
    };
    let watcher = claimant.or_else(|| Some(target.ok()?.watcher.name.clone()));
    let others =
        targets.iter().filter(|other| watcher.as_ref().is_some_and(|name| *name != other.watcher.name));
    for other in others.filter(|other| tree.mentions(&tree.root, other)) {
        reason += &format!("; to {} it is another watcher's, since a block is one task", other.watcher.name);
    }
    Explanation { watcher, gate: gate.into(), reason }
}

/// No read looks for a disabled watcher's page, so this goes by the block's text.
fn disabled(tree: &BlockTree, config: &Config) -> Option<Explanation> {
    let is_linked = |page: &String| tree.root.content.contains(&format!("[[{page}]]"));
    let watcher =
        config.disabled_watchers.iter().find(|watcher| watcher.trigger_page.iter().any(is_linked))?;
    let (gate, reason) = (Gate::Disabled.name().into(), "its watcher is disabled".into());
    Some(Explanation { watcher: Some(watcher.name.clone()), gate, reason })
}
