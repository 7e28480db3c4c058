//! Mentions in comments. A comment thread lives on a page of its own, so a comment's ancestors do not lead to
//! the block that it is about. `{{thread}}` says which block that is.

use std::collections::BTreeMap;
use std::iter;

use serde::Deserialize;
use serde_json::{Value, json};

use super::block_tree::BlockTree;
use super::prompts;
use super::properties::Properties;
use super::reads::{self, Block, flag, from_text};
use crate::km::bridge::{BridgeError, Client};
use crate::km::outline::{self, Line};
use crate::util::text::{abridge, clean_line};

const SQL: &str = include_str!("comments.sql");
const MAX_TEXT_BYTES: usize = 20_000;
const MAX_PATH_STEP_CHARS: usize = 100;
const MAX_NAME_CHARS: usize = 80;

#[derive(Deserialize)]
struct Lookup {
    /// The annotated block and its ancestors.
    #[serde(deserialize_with = "from_text")]
    path: Vec<Step>,
    /// By comment.
    #[serde(deserialize_with = "from_text")]
    authors: BTreeMap<String, Author>,
}

#[derive(Deserialize)]
struct Step {
    id: String,
    parent: Option<String>,
    #[serde(deserialize_with = "flag")]
    deleted: bool,
    content: String,
}

#[derive(Deserialize)]
struct Author {
    /// The name and the properties of the contributor that the comment credits, if any.
    contributor: Option<String>,
    profile: Properties,
    /// Whose tab wrote it.
    user: String,
}

/// The value of `{{thread}}`. It is empty outside a comment thread, and if the app refuses the lookup.
pub async fn describe(client: &Client, tree: &BlockTree) -> Result<String, BridgeError> {
    let mut path: Vec<&Block> = iter::once(&*tree.root).chain(tree.ancestors()).collect();
    path.reverse();
    let Some(at) = path.iter().rposition(|block| block.properties.is_comment_thread()) else {
        return Ok(String::new());
    };
    let (root, comments) = (path[at], &path[at + 1..]);
    let ids: Value = comments.iter().map(|comment| comment.id.as_str()).collect();
    let params =
        [json!(client.workspace()), json!(root.properties.text("annotation:target")), json!(ids.to_string())];
    match reads::only_row(client, SQL, &params).await {
        Ok(lookup) => Ok(render(root, comments, lookup)),
        // After any other error, waiting is better than paying for half a prompt.
        Err(error) if error.would_recur() => {
            tracing::warn!("{} runs without its comment thread: {error}", tree.root.id);
            Ok(String::new())
        }
        Err(error) => Err(error),
    }
}

fn render(root: &Block, comments: &[&Block], Lookup { path, authors }: Lookup) -> String {
    // Each step is taken out as it is reached, which ends a cycle of parents.
    let mut steps: BTreeMap<&str, &Step> = path.iter().map(|step| (step.id.as_str(), step)).collect();
    let first = steps.remove(root.properties.text("annotation:target"));
    let path: Vec<&Step> = iter::successors(first, |step| steps.remove(step.parent.as_deref()?)).collect();
    let target = path.first().filter(|target| !target.deleted);
    let mut lines =
        vec![format!("The request is a comment in the comment thread {}.", clean_line(&root.id, 100))];
    match target {
        Some(target) => {
            lines.push(format!("The thread is about this block:\n{}", line(&target.id, &target.content)));
            if let [_, above @ ..] = path.as_slice()
                && let Some(top) = above.last()
            {
                let steps =
                    prompts::path(above.iter(), |step| clean_line(&step.content, MAX_PATH_STEP_CHARS));
                lines.push(format!(
                    "That block is under: {} (top block {})",
                    steps.join(" > "),
                    clean_line(&top.id, 100)
                ));
            }
        }
        None => lines.push(format!(
            "The block that it is about, {}, has been deleted.",
            clean_line(root.properties.text("annotation:target"), 100)
        )),
    }
    if !root.content.is_empty() {
        let change = target.map_or("", |target| change_of_quote(root, &target.content));
        lines.push(format!("It quotes {}{change}.", quoted(&root.content)));
    }
    if let Some(replacement) = root.properties.0.get("annotation:replacement").and_then(Value::as_str) {
        lines.push(format!("It suggests this text instead: {}", quoted(replacement)));
    }
    lines.push("The comments that lead to the request, which is the last:".into());
    lines.extend(comments.iter().map(|comment| {
        line(&comment.id, &format!("{}: {}", byline(comment, authors.get(&comment.id)), comment.content))
    }));
    lines.join("\n")
}

fn change_of_quote(root: &Block, text: &str) -> &'static str {
    // The app counts in UTF-16 code units, as JavaScript does.
    let start = root.properties.0.get("annotation:quoteStart").and_then(Value::as_u64);
    let is_in_place = start.and_then(|start| usize::try_from(start).ok()).is_none_or(|start| {
        let mut rest = text.encode_utf16().skip(start);
        root.content.encode_utf16().all(|unit| rest.next() == Some(unit))
    });
    match (text.contains(&root.content), is_in_place) {
        (false, _) => ", which is no longer in the block",
        (true, false) => ", which has since moved within the block",
        (true, true) => "",
    }
}

/// A reply that credits nobody was written through the user's tab, and is the agent's all the same.
fn byline(comment: &Block, author: Option<&Author>) -> String {
    let contributor = author.and_then(|author| author.contributor.as_deref());
    let kind = author.map(|author| author.profile.text("contributor:kind")).filter(|kind| !kind.is_empty());
    let (name, usual_kind) = if comment.properties.is_reply() {
        ("an agent", "agent")
    } else {
        (author.map_or("somebody", |author| &author.user), "human")
    };
    let [name, kind] = [contributor.unwrap_or(name), kind.unwrap_or(usual_kind)]
        .map(|text| clean_line(text, MAX_NAME_CHARS));
    format!("{name} ({kind})")
}

fn line(id: &str, text: &str) -> String {
    outline::render([Line { id, depth: 0, content: &abridge(text, MAX_TEXT_BYTES), properties: None }])
}

/// On one line, so that it cannot pass for a comment.
fn quoted(text: &str) -> String {
    crate::util::text::escaped(&json!(abridge(text, MAX_TEXT_BYTES)).to_string())
}
