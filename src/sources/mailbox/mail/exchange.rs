//! The files that one side keeps for the other: `to/READER/…` in the writer's tree.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::message::parse_json;
use super::{Folder, MAX_MESSAGE_BYTES, MAX_SUBJECT_CHARS, Version, Watch, is_id};
use crate::util::private_file::if_found;
use crate::util::text;

const META: &str = "meta.json";
const RECEIPTS: &str = "receipts.json";
const MAX_META_BYTES: usize = 64 << 10;
const MAX_RECEIPTS_BYTES: usize = 16 << 20;

/// The ids of the messages that have been delivered, by thread.
pub type Receipts = BTreeMap<String, BTreeSet<String>>;

pub struct Exchange {
    pub tree: Folder,
    pub reader: String,
}

/// What a folder holds, without the files that sync tools and editors leave.
#[derive(Default)]
pub struct Listing {
    /// In order.
    pub ids: Vec<String>,
    /// Names that are meant to be ids, and are not.
    pub misnamed: Vec<String>,
    /// How many names were looked at.
    pub names: usize,
}

impl Exchange {
    fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["to", &self.reader], rest].concat()
    }

    /// Fails if the tree itself is missing, as an unmounted share is.
    pub fn threads(&self, max: usize) -> io::Result<Listing> {
        self.tree.list(&[], 0)?;
        self.list(&["threads"], "", max)
    }

    pub fn messages(&self, thread: &str, max: usize) -> io::Result<Listing> {
        self.list(&["threads", thread, "msg"], ".json", max)
    }

    fn list(&self, folder: &[&str], suffix: &str, max: usize) -> io::Result<Listing> {
        let names = if_found(self.tree.list(&self.path(folder), max))?.unwrap_or_default();
        let stems = names.iter().filter_map(|name| name.strip_suffix(suffix)).filter(|stem| !is_litter(stem));
        let (mut ids, misnamed): (Vec<String>, _) = stems.map(str::to_owned).partition(|stem| is_id(stem));
        ids.sort_unstable();
        Ok(Listing { ids, misnamed, names: names.len() })
    }

    pub fn version(&self, thread: &str, id: &str) -> io::Result<Version> {
        self.tree.version(&self.path(&["threads", thread, "msg", &format!("{id}.json")]))
    }

    pub fn read(&self, thread: &str, id: &str) -> io::Result<Vec<u8>> {
        self.tree.read(&self.path(&["threads", thread, "msg", &format!("{id}.json")]), MAX_MESSAGE_BYTES)
    }

    /// The subject goes first, so that it is there when the message is.
    pub fn write(&self, thread: &str, subject: &str, id: &str, message: &[u8]) -> io::Result<()> {
        let meta = self.path(&["threads", thread, META]);
        if self.tree.version(&meta).is_err() {
            self.write_json(&meta, &json!({"v": 1, "threadId": thread, "subject": subject}))?;
        }
        self.tree.write(&self.path(&["threads", thread, "msg", &format!("{id}.json")]), message)
    }

    /// `None` until there is one that can be read.
    pub fn subject(&self, thread: &str) -> Option<String> {
        let meta = self.tree.read(&self.path(&["threads", thread, META]), MAX_META_BYTES).ok()?;
        let subject = text::clean_line(parse_json(&meta)?["subject"].as_str()?, MAX_SUBJECT_CHARS);
        Some(subject).filter(|subject| !subject.is_empty())
    }

    /// A file that is missing or makes no sense holds none.
    pub fn receipts(&self) -> io::Result<Receipts> {
        use ErrorKind::{FileTooLarge, InvalidData, NotFound};
        let file = match self.tree.read(&self.path(&[RECEIPTS]), MAX_RECEIPTS_BYTES) {
            Ok(bytes) => parse_json(&bytes).unwrap_or_default(),
            Err(cause) if matches!(cause.kind(), NotFound | InvalidData | FileTooLarge) => Value::Null,
            Err(cause) => return Err(cause),
        };
        let ids = |thread: &Value| {
            let ids = thread["delivered"].as_array().into_iter().flatten().filter_map(Value::as_str);
            ids.filter(|id| is_id(id)).map(str::to_owned).collect()
        };
        let threads = file["threads"].as_object().into_iter().flatten().filter(|(id, _)| is_id(id));
        Ok(threads.map(|(id, thread)| (id.clone(), ids(thread))).collect())
    }

    pub fn write_receipts(&self, receipts: &Receipts) -> io::Result<()> {
        let threads: Value =
            receipts.iter().map(|(id, ids)| (id.as_str(), json!({"delivered": ids}))).collect();
        self.write_json(&self.path(&[RECEIPTS]), &json!({"v": 1, "threads": threads}))
    }

    fn write_json(&self, file: &[&str], json: &Value) -> io::Result<()> {
        self.tree.write(file, format!("{json:#}\n").as_bytes())
    }

    /// For new threads, new messages in `threads`, and the subjects of the `untitled`.
    pub fn watch<'a>(
        &'a self,
        kept: Option<Watch>,
        threads: impl Iterator<Item = &'a str>,
        untitled: impl Iterator<Item = &'a str>,
        changed: &Arc<Notify>,
    ) -> Option<Watch> {
        let mut folders = vec![self.path(&["threads"])];
        folders.extend(threads.map(|thread| self.path(&["threads", thread, "msg"])));
        folders.extend(untitled.map(|thread| self.path(&["threads", thread])));
        self.tree.watch(kept, &folders, changed)
    }
}

/// Such as `.syncthing.ID`, `~syncthing~ID`, `ID.sync-conflict-…`, `ID 2`, `ID (conflicted copy)`
/// and the Finder's `Icon\r`.
fn is_litter(stem: &str) -> bool {
    stem.starts_with(['~', '@', '#']) || stem.contains(['.', ' ', '(', '\r'])
}
