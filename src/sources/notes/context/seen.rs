//! Which blocks a session has been shown, so that none is paid for again unless it has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::km::outline::{self, Line};
use crate::sources::notes::reads::Block;

/// Of a block that is shown again only to say where a new one is.
pub const REMINDER_CHARS: usize = 80;

/// A hash of each text, by its block's id.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen(BTreeMap<String, u64>);

impl Seen {
    /// Whether the text is new.
    pub fn insert_text(&mut self, id: &str, text: &str) -> bool {
        let hash = xxh3_64(text.as_bytes());
        self.0.insert(id.to_owned(), hash) != Some(hash)
    }

    /// Ticking a to-do counts as a change.
    pub fn insert(&mut self, block: &Block) -> bool {
        self.insert_text(&block.id, &format!("{}\n{}", block.properties.text("status"), block.content))
    }

    /// Of an outline, the blocks that are new and those above them, each with its depth and whether it is new. If any
    /// is, the request is kept too.
    pub fn news<'a>(
        &mut self,
        outline: &[(usize, &'a Block)],
        request: &str,
    ) -> Vec<(usize, &'a Block, bool)> {
        let (mut kept, mut needed_below) = (Vec::new(), 0);
        // Backwards, so that a block is reached after all that is under it.
        for &(depth, block) in outline.iter().rev() {
            let is_request = block.id == request;
            let is_new = !is_request && self.insert(block);
            if is_new || is_request || depth < needed_below {
                kept.push((depth, block, is_new));
                needed_below = depth;
            }
        }
        kept.reverse();
        if kept.iter().any(|(_, _, is_new)| *is_new) { kept } else { Vec::new() }
    }

    /// The same as text, of at most about `max_bytes`. The lines nearest to the request are kept, and the rest stay new.
    pub fn new_lines(&mut self, outline: &[(usize, &Block)], request: &str, max_bytes: usize) -> String {
        let news = self.news(outline, request);
        let middle = news.iter().position(|(_, block, _)| block.id == request).unwrap_or(news.len());
        let mut nearest_first = Vec::from_iter(news.into_iter().enumerate());
        nearest_first.sort_by_key(|(place, _)| place.abs_diff(middle));
        let (mut lines, mut left, mut left_out) = (BTreeMap::new(), max_bytes, 0);
        for (place, (depth, block, is_new)) in nearest_first {
            if left > 0 {
                let line = line(block, depth, if is_new { max_bytes / 2 } else { REMINDER_CHARS });
                left = left.saturating_sub(line.len());
                lines.insert(place, line);
            } else if is_new {
                self.0.remove(&block.id);
                left_out += 1;
            }
        }
        let note = (left_out > 0)
            .then(|| format!("({left_out} more are left out for length. The km tools can read them.)"));
        Vec::from_iter(lines.into_values().chain(note)).join("\n")
    }
}

/// A block as a line of a prompt. Our own bookkeeping is left out, but for the mark of a reply.
pub fn line(block: &Block, depth: usize, max_chars: usize) -> String {
    let mut properties = block.properties.0.clone();
    properties.retain(|key, _| !key.starts_with("agent:") || key == "agent:reply");
    let cut = block.content.char_indices().nth(max_chars).and_then(|(end, _)| block.content.get(..end));
    let cut = cut.map(|start| format!("{start}… [cut short]"));
    let content = cut.as_deref().unwrap_or(&block.content);
    outline::render([Line { id: &block.id, depth, content, properties: Some(&properties) }])
}
