//! One block with everything above and below it, and whether it is a request.

use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::forest::{Forest, Place};
use super::oversight::commands::verb_in;
use super::properties::is_key_of_reply;
use super::readiness::Attention;
use super::reads::{Block, Link, Setting};
use super::target::{Target, Trigger, writes_replies};
use crate::config::Delivery;
use crate::core::{Observation, Presence, Request, RunId, SCHEDULE_KEY, SessionId, Status, TaskId, Wall};
use crate::km::links;
use crate::sources::prompt;

/// What the rows know of a block.
#[derive(Clone, Debug)]
pub struct Known {
    pub watcher: String,
    pub asked_at: Option<Wall>,
    pub reply_key: Option<RunId>,
    pub is_open: bool,
    pub is_queued: bool,
    /// Its place in the queue.
    pub order: Wall,
}

impl Known {
    pub fn expects_reply(&self, targets: &[Target]) -> bool {
        targets.iter().all(|target| target.watcher.name != self.watcher || writes_replies(target.watcher))
    }
}

#[derive(Clone, Debug)]
pub struct BlockTree {
    pub root: Arc<Block>,
    /// What is around it was too much to read.
    pub oversize: bool,
    /// What its prompt needs besides, if that was read with it.
    pub setting: Option<Arc<Setting>>,
    /// The user whose token has read it.
    pub owner: Option<String>,
    forest: Arc<Forest>,
    place: Place,
}

/// Why a block that links to a watched page is no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRequest {
    Reply,
    Unmigrated,
    PropertyValue,
    CommentThread,
    NoLink,
    OnlyInCode,
    BeforeBaseline,
}

impl BlockTree {
    pub fn new(forest: &Arc<Forest>, place: Place, root: &Arc<Block>, oversize: bool) -> Self {
        Self { root: root.clone(), oversize, setting: None, owner: None, forest: forest.clone(), place }
    }

    /// The parent first.
    pub fn ancestors(&self) -> impl Iterator<Item = &Block> {
        self.forest.ancestors(self.place)
    }

    /// The root and the blocks under it in reading order, each with its depth.
    pub fn outline(&self) -> impl Iterator<Item = (usize, &Block)> {
        std::iter::once((0, &*self.root)).chain(self.forest.descendants(self.place))
    }

    /// The same, replies and commands aside.
    pub fn request_outline(&self) -> impl Iterator<Item = (usize, &Block)> {
        self.outline().filter(|(depth, block)| {
            !block.properties.is_reply() && (*depth == 0 || verb_in(block).is_none())
        })
    }

    pub fn request_blocks(&self) -> impl Iterator<Item = &Block> {
        self.request_outline().map(|(_, block)| block)
    }

    /// It is the block of a time that has come. A copy is not, since the key holds the id.
    pub fn is_scheduled(&self) -> bool {
        self.root.properties.text("agent:subtreeKey").strip_prefix(SCHEDULE_KEY) == Some(&self.root.id)
    }

    /// The watcher whose request this is: its earlier one if that still applies, else the first in the config.
    /// A row task that gains a link to a watched page becomes a mention.
    pub fn target<'a>(&self, targets: &[Target<'a>], known: Option<&Known>) -> Result<Target<'a>, NoRequest> {
        if self.root.properties.is_reply() {
            return Err(NoRequest::Reply);
        }
        if self.root.properties.is_unmigrated() {
            return Err(NoRequest::Unmigrated);
        }
        if self.root.is_field || self.ancestors().any(|ancestor| ancestor.is_field) {
            return Err(NoRequest::PropertyValue);
        }
        if self.root.properties.is_comment_thread() {
            return Err(NoRequest::CommentThread);
        }
        let properties = &self.root.properties;
        let has_opened_it =
            |target: &&Target| known.is_some_and(|known| known.watcher == target.watcher.name);
        if let Some(target) = targets.iter().find(has_opened_it).filter(|_| self.is_scheduled()) {
            return Ok(*target);
        }
        let earlier = known.map_or(properties.text("agent:watcher"), |known| &known.watcher);
        // A request that has been taken up stays one, even if the baseline has moved past it.
        let is_taken_up = known.is_some_and(|known| known.is_open) || properties.status().is_open();
        let linked: Vec<Target> =
            targets.iter().filter(|target| self.mentions(&self.root, target)).copied().collect();
        let current =
            linked.iter().filter(|target| is_taken_up || target.counts_link_at(self.root.edited_at));
        let by_precedence = |target: &&Target| {
            let mut executors = target.watcher.runners.iter().map(|runner| runner.agent);
            (target.watcher.name != earlier, !executors.any(|name| name == properties.text("agent:executor")))
        };
        let is_its_row = |target: &&Target| {
            matches!(target.trigger, Trigger::Row(_))
                && known.is_some_and(|known| known.is_open)
                && has_opened_it(target)
        };
        current.min_by_key(by_precedence).or_else(|| targets.iter().find(is_its_row)).copied().ok_or_else(
            || {
                let is_referenced = |target: &Target| self.links_from(&self.root, target).next().is_some();
                match (linked.is_empty(), targets.iter().any(is_referenced)) {
                    (false, _) => NoRequest::BeforeBaseline,
                    (true, true) => NoRequest::OnlyInCode,
                    (true, false) => NoRequest::NoLink,
                }
            },
        )
    }

    pub fn observation(
        &self,
        targets: &[Target],
        known: Option<&Known>,
        attention: &Attention,
        now: Wall,
    ) -> Observation {
        if self.root.deleted {
            return Observation::gone(self.root.id.as_str().into());
        }
        let presence = self.target(targets, known).map_or(Presence::Unrequested, |target| {
            let wait = attention.wait_for(self, &target, now);
            if let Some(verb) = verb_in(&self.root).filter(|_| target.backlinks().is_some()) {
                return self.command(verb, target, targets, wait);
            }
            let (session, runners) = self.session(target).unzip();
            Presence::Requested(Request {
                watcher: target.watcher.name.clone(),
                thread: match target.trigger {
                    Trigger::Row(_) if !self.is_scheduled() => self.root.id.as_str().into(),
                    _ => self.thread(targets),
                },
                written_at: self.root.edited_at,
                digest: self.digest(),
                title: self.title(target),
                quiet_in: wait.quiet_in,
                editing_for: wait.editing_for,
                session,
                runners: runners.unwrap_or_default(),
                condition: None,
                foreign: self.foreign_texts(target.allow_from()),
                follow_ups: target.allow_from().map(|_| self.follow_ups()).unwrap_or_default(),
            })
        });
        let lacks_reply = !self.oversize
            && known.is_some_and(|known| known.expects_reply(targets) && !self.has_reply(known.reply_key));
        Observation { lacks_reply, ..self.root.properties.observation(&self.root.id, presence) }
    }

    pub fn request_text(&self) -> String {
        Vec::from_iter(self.request_blocks().map(|block| block.content.as_str())).join("\n")
    }

    /// Without the link, which every request has.
    fn title(&self, target: Target) -> Option<String> {
        let link = target.page().map(|page| format!("[[{page}]]")).unwrap_or_default();
        let text = self.root.content.trim();
        prompt::title(text.strip_prefix(&link).or_else(|| text.strip_suffix(&link)).unwrap_or(text))
    }

    fn has_reply(&self, run: Option<RunId>) -> bool {
        let replies = self.forest.children(self.place).filter(|block| block.properties.is_reply());
        let mut keys =
            replies.map(|reply| reply.properties.0.get("agent:subtreeKey").and_then(Value::as_str));
        keys.any(|key| is_key_of_reply(key, &self.root.id, run))
    }

    fn links_from<'a>(&'a self, block: &'a Block, target: &'a Target) -> impl Iterator<Item = &'a Link> {
        block.links.iter().filter(|link| target.page() == Some(&link.page))
    }

    pub fn mentions(&self, block: &Block, target: &Target) -> bool {
        let counts =
            |link: &Link| !link.field.is_empty() || links::outside_code(&block.content, &link.written_as);
        self.links_from(block, target).any(counts)
    }

    /// Nearest first. One that has no status yet counts, so that a thread's id does not change when it gets one.
    pub fn tasks_above(&self, targets: &[Target]) -> impl Iterator<Item = TaskId> {
        let is_task = move |block: &&Block| {
            let is_new =
                |target: &Target| target.counts_link_at(block.edited_at) && self.mentions(block, target);
            !block.properties.is_reply()
                && !block.properties.is_comment_thread()
                && verb_in(block).is_none()
                && (block.properties.status() != Status::None || targets.iter().any(is_new))
        };
        self.ancestors().filter(is_task).map(|block| block.id.as_str().into())
    }

    /// The topmost task block.
    pub fn thread(&self, targets: &[Target]) -> TaskId {
        self.tasks_above(targets).last().unwrap_or_else(|| self.root.id.as_str().into())
    }

    /// The nearest one, and the runners that could resume it: none are named if all could.
    fn session(&self, target: Target) -> Option<(SessionId, Vec<String>)> {
        let resumes = target.resumes() && target.watcher.delivery == Delivery::Spawn;
        let nearest_first = std::iter::once(&*self.root).chain(self.ancestors());
        let pool = &target.watcher.runners;
        let (session, agent) = nearest_first.filter(|_| resumes).find_map(|block| {
            pool.iter().find_map(|runner| Some((block.properties.session(runner.agent)?, runner.agent)))
        })?;
        let able = pool.iter().filter(|runner| runner.agent == agent);
        let names: Vec<_> = able.map(|runner| runner.name.clone()).collect();
        Some((session, if names.len() == pool.len() { Vec::new() } else { names }))
    }

    pub fn digest(&self) -> u64 {
        let mut digest = Xxh3::new();
        for (depth, block) in self.request_outline() {
            digest.update(&(depth as u64).to_le_bytes());
            digest.update(&(block.content.len() as u64).to_le_bytes());
            digest.update(block.content.as_bytes());
        }
        digest.digest()
    }
}
