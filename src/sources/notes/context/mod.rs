//! What the owner sees around a request, within a budget of characters.
//!
//! `read.sql` is a column of the read that brings the request, so it costs no round trip. It walks outwards with a
//! cost for each step, so a page of any size costs the tab about the same: a child costs 1, the block before 20 and the
//! block after 30, and a parent's neighbours come only after all of its children.

mod seen;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

pub use self::seen::{Seen, line};
use super::block_tree::BlockTree;
use super::forest::Forest;
use super::reads::Block;
use crate::core::Status;
use crate::util::text::counted;

pub const SQL: &str = include_str!("read.sql");
/// `read.sql` stops counting a block's children here.
const MAX_CHILDREN_COUNTED: u32 = 1000;
/// A shorter piece of a block is not worth its id.
const MIN_CUT_CHARS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Cited,
    Comments,
    Around,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Excerpt {
    part: Part,
    /// Its place in its part, the nearest first.
    turn: usize,
    /// Of its part, with the blocks that the read has left out.
    part_size: usize,
    children: u32,
    block: Block,
}

/// Each an outline, or empty.
#[derive(Default)]
pub struct Context {
    pub cited: String,
    pub comments: String,
    pub around: String,
    has_media: bool,
}

impl Context {
    /// What the request names comes first, and leaves at least a quarter of the budget to what is around it.
    pub fn new(tree: &BlockTree, budget: usize, seen: &mut Seen) -> Self {
        let mut excerpts = tree.setting.as_ref().map(|setting| setting.excerpts.clone()).unwrap_or_default();
        excerpts.sort_by_key(|excerpt| excerpt.turn);
        hide_other_requests(&mut excerpts, tree);
        let mut left = budget;
        let [cited, comments, around] =
            [(Part::Cited, budget / 2), (Part::Comments, budget / 4), (Part::Around, budget)].map(
                |(part, share)| {
                    let nearest_first =
                        Vec::from_iter(excerpts.iter().filter(|excerpt| excerpt.part == part));
                    // The session may have had only the start of a block that is cited now.
                    let seen = if part == Part::Cited { &mut Seen::default() } else { &mut *seen };
                    let text = outline(&nearest_first, &tree.root.id, share.min(left), seen);
                    left = left.saturating_sub(text.chars().count());
                    text
                },
            );
        let is_media = |excerpt: &Excerpt| excerpt.part == Part::Cited && is_media(&excerpt.block);
        Self { has_media: !cited.is_empty() && excerpts.iter().any(is_media), cited, comments, around }
    }

    /// The parts that have anything, each under a heading.
    pub fn sections(&self) -> Vec<String> {
        let media =
            if self.has_media { " To see an image among them, call read_media with its id." } else { "" };
        let parts = [
            ("The blocks around the request, in the order of the page.".to_owned(), &self.around),
            (format!("The blocks that the request cites.{media}"), &self.cited),
            (
                "Open comments on the request. A thread's first line is what it quotes.".to_owned(),
                &self.comments,
            ),
        ];
        parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(heading, text)| format!("{heading}\n{text}"))
            .collect()
    }
}

/// A neighbour that has a run of its own must not be done twice, and one that a model has refused would make every
/// request near it fail too. A parent has an earlier turn than its children.
fn hide_other_requests(excerpts: &mut Vec<Excerpt>, tree: &BlockTree) {
    let own = BTreeSet::from_iter(tree.ancestors().chain([&*tree.root]).map(|block| &block.id));
    let mut hidden = BTreeSet::new();
    excerpts.retain_mut(|Excerpt { part, block, .. }| {
        let is_under_hidden = block.parent.as_ref().is_some_and(|parent| hidden.contains(parent));
        let is_unanswered = !matches!(block.properties.status(), Status::None | Status::Done);
        if *part != Part::Around || own.contains(&block.id) || !(is_under_hidden || is_unanswered) {
            return true;
        }
        hidden.insert(block.id.clone());
        block.content = "(another request, with no answer yet)".into();
        !is_under_hidden
    });
}

fn is_media(block: &Block) -> bool {
    block.properties.0.contains_key("media:hash")
}

/// As many of the blocks as fit, in reading order, with a note wherever some are left out.
fn outline(nearest_first: &[&Excerpt], request: &str, budget: usize, seen: &mut Seen) -> String {
    let mut left = budget;
    let mut chosen: BTreeMap<&str, (&Excerpt, usize)> = BTreeMap::new();
    for excerpt in nearest_first {
        // So that one long block leaves room for the next.
        let max_chars = if excerpt.block.id == request { 0 } else { (left * 2 / 3).max(MIN_CUT_CHARS) };
        let Some(rest) = left.checked_sub(line(&excerpt.block, 1, max_chars).chars().count()) else { break };
        left = rest;
        chosen.insert(&excerpt.block.id, (excerpt, max_chars));
    }

    let forest = Forest::new(chosen.values().map(|(excerpt, _)| excerpt.block.clone()).collect(), Vec::new());
    let blocks = Vec::from_iter(forest.reading_order());
    let news = seen.news(&blocks, request);
    let mut lines = Vec::new();
    for (depth, block, is_new) in news {
        let Some((excerpt, max_chars)) = chosen.get(block.id.as_str()) else { continue };
        if block.id == request {
            let mark = Block { id: block.id.clone(), content: "(the request)".into(), ..Block::default() };
            lines.push(line(&mark, depth, usize::MAX));
            continue;
        }
        let is_child = |(_, other): &&(usize, &Block)| other.parent.as_ref() == Some(&block.id);
        let hidden = excerpt.children.saturating_sub(blocks.iter().filter(is_child).count() as u32);
        let note = match hidden {
            0 => String::new(),
            _ if excerpt.children == MAX_CHILDREN_COUNTED => {
                " (hundreds of blocks under it are left out)".into()
            }
            _ => format!(" (left out: {} under it)", counted(hidden, "block")),
        };
        lines.push(line(block, depth, if is_new { *max_chars } else { seen::REMINDER_CHARS }) + &note);
    }
    let is_cut = nearest_first.first().is_some_and(|first| first.part_size > chosen.len());
    if is_cut && (!lines.is_empty() || chosen.is_empty()) {
        lines.push("(More is left out for length. The km tools can read it.)".into());
    }
    lines.join("\n")
}
