//! The prompt for a mention.

use std::collections::BTreeSet;

use super::block_tree::{BlockTree, Target};
use super::reads::Block;
use crate::config::Delivery;
use crate::km::outline::{self, Line};
use crate::limits::MAX_PROMPT_BYTES;
use crate::sources::prompt;
use crate::util::{template, text};

const MAX_ANCESTORS_SHOWN: usize = 500;
const MAX_ANCESTOR_CHARS: usize = 500;
/// Earlier replies and the thread so far are context, and are dropped before they crowd out the request.
const MAX_CONTEXT_BYTES: usize = MAX_PROMPT_BYTES / 4;

const DEFAULT: &str = "\
The user has left you a request in their Knowledge Medium notes, an outliner, by linking to the page \"{{target}}\".

The request (block {{blockId}}, {{deepLink}}):
{{content}}

It sits under:
{{ancestors}}

The request with everything beneath it, a block a line:
{{subtree}}

Do what it asks. The km tools read, search and edit the notes; edit them only where the request calls for it. \
Nobody can answer a question during this run, so make a sensible assumption and say so. Never write a link to \
\"{{target}}\", since that would start another run.";

const REPLY_NOTE: &str =
    "Your last message is placed under the request as the reply, so do not write it with a tool.";

const OUTLINE_NOTE: &str = "It becomes one block for each line or bullet, nested by indentation and headings, \
so shape it as a nested Markdown list, with the main points at the top level.";

const CLOSE_OUT: &str = "\
Nothing that you say in this session reaches the notes. To finish this task, use the km tools:
1. create_block with parentId \"{{blockId}}\", your answer as content, and properties {\"agent:reply\": true}.
2. update_block with id \"{{blockId}}\" and properties {\"agent:status\": \"done\"}. If you could not do it, \
set \"agent:status\" to \"error\" and \"agent:error\" to the reason.
A task that is left open is sent again after 30 minutes.";

pub struct Mention<'a> {
    pub tree: &'a BlockTree,
    pub target: Target<'a>,
    pub workspace: &'a str,
    /// Held requests that this run answers too, oldest first.
    pub earlier: Vec<&'a BlockTree>,
    /// The whole thread, for a run that has no session to remember it by.
    pub thread: Option<&'a BlockTree>,
    /// What a mention in a comment is about; empty for any other.
    pub comment_thread: &'a str,
}

pub fn render(mention: &Mention) -> String {
    let Mention { tree, target, .. } = mention;
    let (id, subtree) = (tree.root.id.as_str(), subtree(tree));
    let ancestors = path(tree.ancestors(), |block| text::clean_line(&block.content, MAX_ANCESTOR_CHARS));
    let values = [
        ("content", tree.root.content.as_str()),
        ("subtree", &subtree),
        ("ancestors", &Vec::from_iter(ancestors.iter().map(|step| format!("- {step}"))).join("\n")),
        ("blockId", id),
        ("deepLink", &format!("#{}/{id}", mention.workspace)),
        ("target", &target.settings.target),
        ("thread", mention.comment_thread),
    ];
    let mut parts = Vec::new();
    if !mention.earlier.is_empty() {
        let note = |tree: &BlockTree| {
            if tree.oversize {
                "\n(This one is too large to show whole. Read it with the km tools.)"
            } else {
                ""
            }
        };
        // One may be under another, and is then named again without all that is under it.
        let (mut earlier, mut shown) = (Vec::new(), BTreeSet::new());
        for tree in &mention.earlier {
            let new = tree.request_outline().filter(|(depth, block)| shown.insert(&block.id) || *depth == 0);
            earlier.push(lines(new) + note(tree));
        }
        parts.push(format!(
            "These requests were made while this thread was paused, oldest first. Answer them too, in the same \
             reply as the latest one, which follows them.\n{}",
            earlier.join("\n")
        ));
    }
    parts.push(prompt::render(target.watcher, DEFAULT, prompt::FROM_NOTES, &values));
    let own_template = target.watcher.prompt.as_deref().unwrap_or_default();
    if !mention.comment_thread.is_empty() && template::placeholders(own_template).all(|name| name != "thread")
    {
        parts.push(mention.comment_thread.to_owned());
    }
    if let Some(thread) = mention.thread {
        let so_far = lines(thread.outline());
        parts.push(format!(
            "This continues a thread. It reads so far:\n{}",
            text::prefix(&so_far, MAX_CONTEXT_BYTES)
        ));
    }
    parts.push(match target.watcher.delivery {
        Delivery::Channel => template::render(CLOSE_OUT, &[("blockId", id)]),
        Delivery::Spawn if target.settings.split_reply => format!("{REPLY_NOTE} {OUTLINE_NOTE}"),
        Delivery::Spawn => REPLY_NOTE.to_owned(),
    });
    parts.join("\n\n")
}

/// The way down to a block, from its ancestors with the parent first. A very long one keeps its top and its end.
pub fn path<T>(mut ancestors: impl Iterator<Item = T>, show: impl Fn(T) -> String) -> Vec<String> {
    let mut steps: Vec<String> = ancestors.by_ref().take(MAX_ANCESTORS_SHOWN).map(&show).collect();
    if let Some((left_out, top)) = ancestors.enumerate().last() {
        steps.extend((left_out > 0).then(|| format!("({left_out} more)")));
        steps.push(show(top));
    }
    steps.reverse();
    steps
}

fn subtree(tree: &BlockTree) -> String {
    let whole = lines(tree.outline());
    if whole.len() <= MAX_CONTEXT_BYTES { whole } else { lines(tree.request_outline()) }
}

/// Our own bookkeeping is left out, but for the mark of a reply.
fn lines<'a>(blocks: impl Iterator<Item = (usize, &'a Block)>) -> String {
    let line = |(depth, block): (usize, &Block)| {
        let mut properties = block.properties.0.clone();
        properties.retain(|key, _| !key.starts_with("agent:") || key == "agent:reply");
        outline::render([Line {
            id: &block.id,
            depth,
            content: &block.content,
            properties: Some(&properties),
        }])
    };
    Vec::from_iter(blocks.map(line)).join("\n")
}
