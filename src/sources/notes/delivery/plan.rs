//! The fewest changes, block by block, that make a reply whole and leave the owner's blocks as they are.

use std::collections::{HashMap, HashSet, VecDeque};

use super::history::{History, hash};
use super::present::Present;
use crate::km::markdown::{Block, Todo};

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// As its parent's last child, unless it goes `before` a sibling.
    Create { id: String, parent_id: String, before: Option<&'a str>, block: &'a Block },
    /// With only what differs.
    Update { id: &'a str, text: Option<&'a str>, todo: Option<Todo> },
    /// With all that is under it.
    Delete { id: &'a str },
}

#[derive(Default)]
pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// After the steps, the id of the block that stands for each wanted one.
    pub ids: Vec<String>,
}

/// `new_id` names a block from its parent's id and its elder sibling's.
pub fn make<'a>(
    root_id: &str,
    present: &'a [Present],
    wanted: &'a [Block],
    history: &History,
    new_id: impl Fn(&str, &str) -> String,
) -> Plan<'a> {
    let mut unvisited: HashMap<&str, VecDeque<&Present>> = HashMap::new();
    present.iter().for_each(|block| unvisited.entry(&block.parent_id).or_default().push_back(block));
    let places = places(wanted);
    let last_wanted: HashMap<_, _> =
        wanted.iter().enumerate().map(|(at, block)| ((places[at].parent, hash(&block.text)), at)).collect();

    let mut plan = Plan::default();
    for (at, block) in wanted.iter().enumerate() {
        let Place { parent, elder } = places[at];
        let parent_id = parent.map_or(root_id, |parent| &plan.ids[parent]).to_owned();
        let mut none = VecDeque::new();
        let siblings = unvisited.get_mut(parent_id.as_str()).unwrap_or(&mut none);
        let is_wanted_later = |text| last_wanted.get(&(parent, text)).is_some_and(|&last| last > at);
        let id = match take(siblings, block, history, is_wanted_later) {
            Some(found) => {
                let text = (found.text != block.text).then_some(block.text.as_str());
                let todo = block.todo.filter(|_| found.todo != block.todo);
                if found.is_ours && (text.is_some() || todo.is_some()) {
                    plan.steps.push(Step::Update { id: &found.id, text, todo });
                }
                found.id.clone()
            }
            None => {
                let id = new_id(&parent_id, elder.map_or("", |elder| &plan.ids[elder]));
                let before = siblings.front().map(|next| next.id.as_str());
                plan.steps.push(Step::Create { id: id.clone(), parent_id, before, block });
                id
            }
        };
        plan.ids.push(id);
    }
    plan
}

/// The next sibling that stands for the block or may be made into it. Those that are of no use are passed over.
fn take<'a>(
    siblings: &mut VecDeque<&'a Present>,
    block: &Block,
    history: &History,
    is_wanted_later: impl Fn(u64) -> bool,
) -> Option<&'a Present> {
    let wanted = hash(&block.text);
    while let Some(&next) = siblings.front() {
        // An edited block stands for the text that the owner started from.
        let texts = [Some(hash(&next.text)), history.shown_in(&next.id).filter(|_| !next.is_ours)];
        // The app cannot unset a property, so a to-do stays one.
        let can_become = next.is_ours && (next.todo.is_none() || block.todo.is_some());
        let stands_for = texts.contains(&Some(wanted)) && (can_become || !next.is_ours);
        if !stands_for && texts.into_iter().flatten().any(&is_wanted_later) {
            return None;
        }
        siblings.pop_front();
        if stands_for || can_become {
            return Some(next);
        }
    }
    None
}

/// Indexes of other wanted blocks.
#[derive(Clone, Copy)]
struct Place {
    parent: Option<usize>,
    elder: Option<usize>,
}

fn places(wanted: &[Block]) -> Vec<Place> {
    let mut path = Vec::new();
    let place = |(at, block): (usize, &Block)| {
        let elder = path.get(block.depth).copied();
        path.truncate(block.depth);
        let parent = path.last().copied();
        path.push(at);
        Place { parent, elder }
    };
    wanted.iter().enumerate().map(place).collect()
}

impl<'a> Plan<'a> {
    pub fn note_intent(&self, wanted: &[Block], history: &mut History) {
        self.ids.iter().zip(wanted).for_each(|(id, block)| history.note_sent(id, &block.text, block.todo));
        for step in &self.steps {
            if let Step::Update { id, text: Some(_), .. } = step {
                history.forget_shown(id);
            }
        }
    }

    pub fn note_done(&self, wanted: &[Block], history: &mut History) {
        self.ids.iter().zip(wanted).for_each(|(id, block)| history.note_shown(id, &block.text));
    }

    /// Also deletes what is left of the drafts, but for the blocks that hold something of the owner's.
    pub fn prune(&mut self, present: &'a [Present]) {
        let used: HashSet<&str> = self.ids.iter().map(String::as_str).collect();
        let mut spare: HashMap<&str, &Present> =
            present.iter().map(|block| (block.id.as_str(), block)).collect();
        for kept in present {
            if !kept.is_ours || kept.has_other_children || used.contains(kept.id.as_str()) {
                let mut id = kept.id.as_str();
                while let Some(block) = spare.remove(id) {
                    id = &block.parent_id;
                }
            }
        }
        let is_spare = |id: &str| spare.contains_key(id);
        let topmost = present.iter().filter(|block| is_spare(&block.id) && !is_spare(&block.parent_id));
        self.steps.extend(topmost.map(|block| Step::Delete { id: &block.id }));
    }
}
