//! Commands that are typed in the notes, such as `[[claude]] /stop`.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::core::{APPROVAL_NOTE_KEY, Command, Millis, Observation, Presence, Task, TaskId, Verb, Wall};
use crate::km::links::trim;
use crate::sources::notes::block_tree::BlockTree;
use crate::sources::notes::readiness::Wait;
use crate::sources::notes::reads::{Block, Link};
use crate::sources::notes::target::Target;
use crate::sources::notes::{Backlinks, Mentions};

/// The verb and the text before the link, if the verb is all of the block's text after its link.
fn parse(block: &Block) -> Option<(Verb, &str)> {
    let text = trim(&block.content);
    let (verb, rest) =
        Verb::ALL.into_iter().find_map(|verb| Some((verb, text.strip_suffix(verb.name())?)))?;
    let mut links = (block.links.iter())
        .flat_map(|Link { written_as, .. }| [format!("[[{written_as}]]"), format!("(({written_as}))")]);
    Some((verb, links.find_map(|link| trim(rest).strip_suffix(&link))?))
}

pub fn verb_in(block: &Block) -> Option<Verb> {
    parse(block).map(|(verb, _)| verb)
}

/// It has no other words, so it cannot tell an agent anything.
pub fn is_bare_command(block: &Block) -> bool {
    parse(block).is_some_and(|(_, before)| before.is_empty())
}

impl BlockTree {
    pub fn command(&self, verb: Verb, target: Target, targets: &[Target], wait: Wait) -> Presence {
        let Block { properties, content, edited_at, .. } = &*self.root;
        if !properties.is_pending() {
            return Presence::Unrequested;
        }
        // Any write of ours has named the owner as its last editor. Retry names whoever pressed it.
        let is_marked = properties.time("agent:updated-at").is_some() && properties.retried_at().is_none();
        let refusal = match self.root.authors().into_iter().find(|user| !self.is_owner(user)) {
            Some(_) => Some("only the owner can give commands"),
            None => is_marked.then_some("this block has been a request; write the command in a new one"),
        };
        let question = self.ancestors().find_map(|block| {
            block.properties.text("agent:subtreeKey").strip_prefix(APPROVAL_NOTE_KEY)?.parse().ok()
        });
        let above = self.ancestors().filter(|block| verb_in(block).is_none());
        Presence::Command(Command {
            verb,
            watcher: target.watcher.name.clone(),
            digest: xxh3_64(content.as_bytes()),
            written_at: *edited_at,
            quiet_in: wait.quiet_in,
            editing_for: wait.editing_for,
            above: above.map(|block| block.id.as_str().into()).collect(),
            nearest_task: self.tasks_above(targets).next(),
            question,
            refusal: refusal.map(Into::into),
        })
    }
}

/// The commands that may still be being typed. They are no tasks yet, so no gate counts their time.
#[derive(Default)]
pub struct Unfinished {
    /// When each text will have gone unedited for long enough, by its block and digest.
    quiet_at: BTreeMap<(TaskId, u64), Wall>,
    due_at: Option<Wall>,
}

impl Unfinished {
    /// For one text the wait only shortens, even if its edit time is in the future.
    pub fn update(&mut self, observations: &mut [Observation], now: Wall) {
        let before = std::mem::take(self);
        for Observation { task, presence, .. } in observations {
            let Presence::Command(command) = presence else { continue };
            let (key, quiet_at) = ((task.clone(), command.digest), now + command.quiet_in);
            let quiet_at = before.quiet_at.get(&key).map_or(quiet_at, |&earlier| earlier.min(quiet_at));
            command.quiet_in = quiet_at - now;
            self.quiet_at.insert(key, quiet_at);
            if !command.is_finished() {
                let due_at = quiet_at.max(now + command.editing_for);
                self.due_at = Some(self.due_at.map_or(due_at, |other| other.min(due_at)));
            }
        }
    }

    pub fn next_due_in(&self, now: Wall) -> Option<Millis> {
        self.due_at.map(|due_at| (due_at - now).max(0))
    }
}

impl Mentions {
    /// Its watcher's page, or any other that is watched.
    pub(super) fn page_for_commands(&self, task: &Task) -> Option<String> {
        let config = self.context.config();
        let watchers = config.watchers_of::<Backlinks>();
        watchers.min_by_key(|(watcher, _)| watcher.name != task.watcher).map(|(_, own)| own.target.clone())
    }
}
