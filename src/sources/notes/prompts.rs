//! The prompt for a mention.

use super::block_tree::{BlockTree, Target};
use super::reads::Block;
use crate::config::Delivery;
use crate::km::outline::{self, Line};
use crate::limits::MAX_PROMPT_BYTES;
use crate::sources::prompt;
use crate::util::{template, text};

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
    let ancestors = tree
        .ancestors
        .iter()
        .map(|block| format!("- {}", text::clean_line(&block.content, MAX_ANCESTOR_CHARS)));
    let values = [
        ("content", tree.root.content.as_str()),
        ("subtree", &subtree),
        ("ancestors", &ancestors.collect::<Vec<String>>().join("\n")),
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
        let earlier: Vec<String> =
            mention.earlier.iter().map(|tree| lines(tree.request_blocks()) + note(tree)).collect();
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
        let so_far = lines(std::iter::once(&thread.root).chain(&thread.descendants));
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

fn subtree(tree: &BlockTree) -> String {
    let whole = lines(std::iter::once(&tree.root).chain(&tree.descendants));
    if whole.len() <= MAX_CONTEXT_BYTES { whole } else { lines(tree.request_blocks()) }
}

/// Our own bookkeeping is left out, but for the mark of a reply.
fn lines<'a>(blocks: impl Iterator<Item = &'a Block>) -> String {
    let shown = |block: &'a Block| {
        let mut properties = block.properties.0.clone();
        properties.retain(|key, _| !key.starts_with("agent:") || key == "agent:reply");
        (block, properties)
    };
    let blocks: Vec<_> = blocks.map(shown).collect();
    outline::render(blocks.iter().map(|(block, properties)| Line {
        id: &block.id,
        depth: usize::try_from(block.depth).unwrap_or(0),
        content: &block.content,
        properties: Some(properties),
    }))
}
