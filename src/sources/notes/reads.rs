//! The two reads of the graph. A sweep lists the blocks that may need action, however long the history is,
//! and then reads the surroundings of those whose text matters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::{self, DeserializeOwned, Deserializer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::block_tree::BlockTree;
use super::context::{self, Excerpt};
use super::forest::Forest;
use super::memory::{self, Memory};
use super::properties::{Properties, is_key_of_reply};
use crate::core::{RunId, Wall};
use crate::km::bridge::{BridgeError, Client};
use crate::limits::MAX_BODY_BYTES;
use crate::util::json;

pub const CANDIDATES: &str = include_str!("candidates.sql");
pub const SURROUNDINGS: &str = include_str!("surroundings.sql");

/// Of a request and what is under it.
pub const MAX_BLOCKS: i64 = 20_000;
/// Running tasks come first, then the oldest. The rest are for the next sweep.
pub const MAX_CANDIDATES: usize = 5000;
const ROOTS_PER_READ: usize = 200;

/// Page names, each with the time from which its mentions count. A page without one is only looked up.
pub type Pages = BTreeMap<String, Option<Wall>>;

#[derive(Deserialize)]
pub struct Candidates {
    /// Name and id.
    #[serde(deserialize_with = "from_text")]
    pub pages: Vec<(String, String)>,
    #[serde(deserialize_with = "from_text")]
    pub blocks: Vec<Candidate>,
}

#[derive(Deserialize)]
pub struct Candidate {
    pub id: String,
    pub version: Version,
    pub properties: Properties,
    /// Of the replies directly under it. An ambient session's has none, nor has one that was synced without it.
    reply_keys: Vec<Value>,
}

/// Changes with every edit of a block. Whatever SQLite makes of it goes back unchanged.
pub type Version = Value;

impl Candidate {
    pub fn is_deleted(&self) -> bool {
        self.version == -1
    }

    pub fn has_reply(&self, run: Option<RunId>) -> bool {
        self.reply_keys.iter().any(|key| is_key_of_reply(key.as_str(), &self.id, run))
    }
}

#[derive(Default)]
pub struct Surroundings {
    pub pages: Vec<(String, String)>,
    pub editors: Vec<Editor>,
    /// By the root's id. A root that the graph does not have is left out.
    pub trees: BTreeMap<String, BlockTree>,
}

/// Which roots may be about to run, and so need more for their prompts.
#[derive(Default)]
pub struct Wanted<'a> {
    pub roots: &'a [String],
    pub context_chars: usize,
    /// The names of the pages whose memory is read.
    pub memories: Vec<&'a str>,
}

/// What a prompt needs besides the request.
#[derive(Debug)]
pub struct Setting {
    pub excerpts: Vec<Excerpt>,
    /// Each page's id and memory, by its name.
    pub pages: BTreeMap<String, (String, Option<Memory>)>,
}

/// One read of surroundings.
#[derive(Deserialize)]
struct Found {
    /// If not, it has no blocks.
    #[serde(deserialize_with = "flag")]
    fits: bool,
    #[serde(deserialize_with = "from_text")]
    pages: Vec<(String, String)>,
    #[serde(deserialize_with = "from_text")]
    blocks: Vec<Block>,
    #[serde(deserialize_with = "from_text")]
    links: Vec<Link>,
    #[serde(deserialize_with = "from_text")]
    editors: Vec<Editor>,
    /// By root.
    #[serde(default, deserialize_with = "from_text")]
    excerpts: BTreeMap<String, Vec<Excerpt>>,
    /// By the page's name.
    #[serde(default, deserialize_with = "from_text")]
    memories: BTreeMap<String, Memory>,
}

/// How much a read takes in. A request that is too large is read with less, which still shows whether it asks for
/// anything, and is never run.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Everything,
    /// Long texts are cut too.
    NoDescendants,
    RootAlone,
}

impl Reach {
    /// The `LIMIT` of the walk down, and of the walk up.
    fn limits(self) -> (i64, i64) {
        const NONE: i64 = -1;
        match self {
            Self::Everything => (MAX_BLOCKS + 1, NONE),
            Self::NoDescendants => (1, NONE),
            Self::RootAlone => (1, 1),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Block {
    pub id: String,
    pub parent: Option<String>,
    pub order_key: String,
    /// The read went down through it, and not only up.
    #[serde(deserialize_with = "flag")]
    pub is_whole: bool,
    #[serde(deserialize_with = "flag")]
    pub deleted: bool,
    #[serde(deserialize_with = "flag")]
    pub is_field: bool,
    #[serde(deserialize_with = "moment")]
    pub edited_at: Wall,
    pub properties: Properties,
    pub content: String,
    /// Only the read of surroundings has these two.
    #[serde(default)]
    pub created_by: Option<String>,
    #[serde(default)]
    pub updated_by: Option<String>,
    #[serde(skip)]
    pub links: Vec<Link>,
}

/// A reference from a block to one of the pages.
#[derive(Clone, Debug, Deserialize)]
pub struct Link {
    pub from: String,
    pub page: String,
    /// The alias or id that the block uses.
    pub written_as: String,
    /// The property that holds it; empty for the text.
    pub field: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Editor {
    pub block: String,
    #[serde(deserialize_with = "moment")]
    pub moved_at: Wall,
    #[serde(deserialize_with = "moment")]
    pub block_created_at: Wall,
    /// The sibling before the block, if the block is empty.
    pub empty_after: Option<String>,
}

/// `also` are blocks to list whatever they show, unless they still have the version given.
pub async fn candidates(
    client: &Client,
    pages: &Pages,
    also: BTreeMap<&str, &Version>,
) -> Result<Candidates, BridgeError> {
    let params = [json!(client.workspace()), as_text(pages), as_text(also), json!(MAX_CANDIDATES)];
    only_row(client, CANDIDATES, &params).await
}

pub async fn surroundings<'a>(
    client: &Client,
    pages: &Pages,
    roots: &'a [String],
    for_prompts: &Wanted<'_>,
) -> Result<Surroundings, BridgeError> {
    let mut all = Surroundings::default();
    let mut wanted: BTreeSet<&str> = roots.iter().map(String::as_str).collect();
    let part = |roots: &[&'a str]| (roots.to_vec(), Reach::Everything);
    let mut unread: Vec<_> =
        Vec::from_iter(wanted.iter().copied()).chunks(ROOTS_PER_READ).map(part).collect();
    while let Some((mut roots, reach)) = unread.pop() {
        // A root that is under another has come with it.
        roots.retain(|root| wanted.contains(root));
        if roots.is_empty() {
            continue;
        }
        let (down, up) = reach.limits();
        // The query counts the text itself, since the bridge takes seconds to refuse a result.
        let limits = [json!(down), json!(up), json!(MAX_BODY_BYTES)];
        let mut params = [[json!(client.workspace()), as_text(pages), as_text(&roots)], limits].concat();
        let mut sql = SURROUNDINGS.to_owned();
        let starting = Vec::from_iter(for_prompts.roots.iter().filter(|root| roots.contains(&root.as_str())));
        if !starting.is_empty() && reach == Reach::Everything {
            sql += &format!(", ({}) excerpts, ({}) memories", context::SQL, memory::SQL);
            params.extend([
                as_text(starting),
                json!(for_prompts.context_chars),
                as_text(&for_prompts.memories),
            ]);
        }
        match only_row::<Found>(client, &sql, &params).await {
            Ok(mut found) if found.fits => {
                let page = |(name, id): &(String, String)| {
                    (name.clone(), (id.clone(), found.memories.get(name).cloned()))
                };
                let forest = Arc::new(Forest::new(found.blocks, found.links));
                for (place, root) in forest.blocks() {
                    let excerpts = found.excerpts.remove(&root.id);
                    // One that needs its setting is read again by itself, if this read did not ask for that.
                    let is_complete = excerpts.is_some()
                        || !for_prompts.roots.contains(&root.id)
                        || roots.contains(&&*root.id);
                    if root.is_whole && is_complete && wanted.remove(root.id.as_str()) {
                        let mut tree = BlockTree::new(&forest, place, root, reach != Reach::Everything);
                        tree.setting = excerpts.map(|excerpts| {
                            Setting { excerpts, pages: found.pages.iter().map(page).collect() }.into()
                        });
                        all.trees.insert(root.id.clone(), tree);
                    }
                }
                (all.pages, all.editors) = (found.pages, found.editors);
            }
            Err(error) if !error.is_too_large() => return Err(error),
            _ if roots.len() > 1 => unread.extend(roots.chunks(roots.len().div_ceil(2)).map(part)),
            _ if reach == Reach::Everything => unread.push((roots, Reach::NoDescendants)),
            _ if reach == Reach::NoDescendants => unread.push((roots, Reach::RootAlone)),
            _ => {}
        }
    }
    Ok(all)
}

/// A parameter for `json_each`.
fn as_text(value: impl Serialize) -> Value {
    serde_json::to_string(&value).unwrap_or_default().into()
}

pub async fn only_row<T: DeserializeOwned>(
    client: &Client,
    sql: &str,
    params: &[Value],
) -> Result<T, BridgeError> {
    client.sql(sql, params).await?.pop().ok_or_else(|| BridgeError::BadAnswer("a query gave no row".into()))
}

/// A column that holds JSON.
pub fn from_text<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    json::parse_lossy(String::deserialize(deserializer)?.as_bytes()).map_err(de::Error::custom)
}

pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(Value::deserialize(deserializer)? == 1)
}

/// SQLite keeps whatever a device wrote, and one odd time must not stop the sweep.
fn moment<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Wall, D::Error> {
    Ok(super::properties::time(&Value::deserialize(deserializer)?).unwrap_or_default())
}
