//! The private copy of all mail with one peer. Prompts are made from it, so the peer cannot change a message
//! once it has been delivered.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use super::{Message, as_ulid, is_id};
use crate::core::{RunId, SECOND, Wall, wall_clock};
use crate::limits::MAX_CLOCK_LEAD;
use crate::util::private_file::{self, if_found};

const SUBJECT: &str = "subject.txt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// From the peer, and not yet known to be in the store.
    New,
    /// From the peer. It never wakes anybody anew.
    In,
    Out,
}

/// A message that is kept, without its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub id: String,
    pub shelf: Shelf,
    /// When it was written, as far as can be believed.
    pub at: Wall,
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Mirror(pub PathBuf);

impl Mirror {
    fn shelf(&self, thread: &str, shelf: Shelf) -> PathBuf {
        self.0.join(thread).join(match shelf {
            Shelf::New => "new",
            Shelf::In => "in",
            Shelf::Out => "out",
        })
    }

    fn file(&self, thread: &str, shelf: Shelf, id: &str) -> PathBuf {
        self.shelf(thread, shelf).join(format!("{id}.json"))
    }

    /// Of our handle, with any peer.
    pub fn is_first_use(&self) -> bool {
        self.0.parent().is_some_and(|mirrors| !mirrors.exists())
    }

    pub fn threads(&self) -> io::Result<Vec<String>> {
        ids_in(&self.0, "")
    }

    /// In order.
    pub fn ids(&self, thread: &str, shelf: Shelf) -> io::Result<Vec<String>> {
        ids_in(&self.shelf(thread, shelf), ".json")
    }

    /// Oldest first.
    pub fn items(&self, thread: &str) -> io::Result<Vec<Item>> {
        let mut items: Vec<Item> = Vec::new();
        for shelf in [Shelf::New, Shelf::In, Shelf::Out] {
            for id in self.ids(thread, shelf)? {
                // It may have just been settled, and is then found on the next shelf.
                let Some(file) = if_found(self.file(thread, shelf, &id).metadata())? else { continue };
                let kept_at = Wall(file.mtime() * SECOND + file.mtime_nsec() / 1_000_000);
                let stated =
                    as_ulid(&id).map(|id| id.created_at()).filter(|&at| at <= kept_at + MAX_CLOCK_LEAD);
                items.push(Item { id, shelf, at: stated.unwrap_or(kept_at), bytes: file.len() });
            }
        }
        items.sort_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
        items.dedup_by(|a, b| a.id == b.id && a.shelf != Shelf::Out && b.shelf != Shelf::Out);
        Ok(items)
    }

    pub fn read(&self, thread: &str, shelf: Shelf, id: &str) -> io::Result<Message> {
        let bytes = match self.bytes(thread, shelf, id) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && shelf == Shelf::New => {
                self.bytes(thread, Shelf::In, id)
            }
            bytes => bytes,
        };
        Message::parse(&bytes?, thread, id).map_err(|flaw| io::Error::new(ErrorKind::InvalidData, flaw))
    }

    pub fn bytes(&self, thread: &str, shelf: Shelf, id: &str) -> io::Result<Vec<u8>> {
        fs::read(self.file(thread, shelf, id))
    }

    pub fn keep(&self, thread: &str, shelf: Shelf, id: &str, bytes: &[u8]) -> io::Result<()> {
        private_file::create_dir_durably(&self.shelf(thread, shelf))?;
        private_file::replace(&self.file(thread, shelf, id), bytes)
    }

    /// From `New` to `In`. Not synced: one that a power cut moves back is offered again, which is harmless.
    pub fn settle(&self, thread: &str, id: &str) -> io::Result<()> {
        private_file::create_dir_durably(&self.shelf(thread, Shelf::In))?;
        if_found(fs::rename(self.file(thread, Shelf::New, id), self.file(thread, Shelf::In, id))).map(drop)
    }

    /// Keeps a message of ours once for each key, and gives its id. That follows every id in the thread, so both
    /// sides see one order though their clocks differ.
    pub fn keep_once(&self, thread: &str, key: RunId, message: &Message) -> io::Result<String> {
        let (now, items) = (wall_clock(), self.items(thread)?);
        let id_at = |at| RunId::new(at, xxh3_128(key.to_string().as_bytes())).to_string();
        let has_key = |item: &&Item| as_ulid(&item.id).is_some_and(|id| id_at(id.created_at()) == item.id);
        if let Some(kept) = items.iter().filter(|item| item.shelf == Shelf::Out).find(has_key) {
            return Ok(kept.id.clone());
        }
        let latest = items.iter().map(|item| item.at).filter(|&at| at < now + MAX_CLOCK_LEAD).max();
        let id = id_at(latest.map_or(now, |latest| now.max(latest + 1)));
        self.keep(thread, Shelf::Out, &id, &message.to_bytes(thread, &id)).map(|()| id)
    }

    /// Takes back a message of ours that could not be sent, and its thread if that leaves it empty.
    pub fn discard(&self, thread: &str, id: &str) -> io::Result<()> {
        fs::remove_file(self.file(thread, Shelf::Out, id))?;
        if self.items(thread)?.is_empty() { fs::remove_dir_all(self.0.join(thread)) } else { Ok(()) }
    }

    pub fn subject(&self, thread: &str) -> Option<String> {
        fs::read_to_string(self.0.join(thread).join(SUBJECT)).ok()
    }

    pub fn keep_subject(&self, thread: &str, subject: &str) -> io::Result<()> {
        private_file::create_dir_durably(&self.0.join(thread))?;
        private_file::replace(&self.0.join(thread).join(SUBJECT), subject.as_bytes())
    }
}

/// In order. A missing folder has none.
fn ids_in(folder: &Path, suffix: &str) -> io::Result<Vec<String>> {
    let mut ids = Vec::new();
    for entry in if_found(fs::read_dir(folder))?.into_iter().flatten() {
        let name = entry?.file_name();
        ids.extend(
            name.to_str()
                .and_then(|name| name.strip_suffix(suffix))
                .filter(|id| is_id(id))
                .map(str::to_owned),
        );
    }
    ids.sort_unstable();
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{DAY, MINUTE};
    use crate::sources::mailbox::mail::{Intent, Role, new_ulid};

    #[test]
    fn a_key_gives_one_message_which_follows_a_peer_whose_clock_is_ahead() {
        let scratch = tempfile::tempdir().unwrap();
        let mirror = Mirror(scratch.path().join("bob"));
        let message =
            Message { role: Role::Agent, intent: Some(Intent::Answer), notice: None, text: "hi".into() };
        let [ahead, absurd] = [MINUTE, DAY].map(|lead| RunId::new(wall_clock() + lead, 0).to_string());
        for id in [&ahead, &absurd] {
            mirror.keep("t", Shelf::In, id, &message.to_bytes("t", id)).unwrap();
        }
        let keys = [new_ulid(), new_ulid()];
        let [first, second, again] = [0, 1, 0].map(|n| mirror.keep_once("t", keys[n], &message).unwrap());
        assert_eq!(again, first);
        assert!(ahead < first && first < second && second < absurd);
        let order: Vec<String> = mirror.items("t").unwrap().into_iter().map(|item| item.id).collect();
        assert_eq!(order, [absurd, ahead, first, second]);
    }
}
