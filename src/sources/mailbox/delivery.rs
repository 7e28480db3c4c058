//! One round of copying a peer's new messages into the mirror, and writing their receipts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use tokio::sync::Notify;

use super::line::Line;
use super::mail::{self, Exchange, Flaw, Intent, Message, PauseNotice, Receipts, Shelf, Version, Watch};
use crate::core::{PeerMessage, PeerPause, Purpose, wall_clock};
use crate::limits::{MAX_OPEN_FOR_PEER, MAX_OPEN_IN_THREAD, RETENTION};
use crate::util::text;

/// What is kept of one peer, and how much of its folder one round looks at.
#[derive(Clone, Copy)]
pub struct Limits {
    pub threads: usize,
    pub messages: usize,
    pub bytes: u64,
    pub names_listed: usize,
    pub files_read: usize,
}

pub const LIMITS: Limits =
    Limits { threads: 2_000, messages: 50_000, bytes: 256 << 20, names_listed: 100_000, files_read: 500 };
const MAX_TROUBLES_NAMED: usize = 3;
const MAX_THREADS_WATCHED: usize = 1_000;

/// What one round leaves for the next.
#[derive(Default)]
pub struct Memory {
    /// Bad files by thread and id, so that they are read again only once they have changed.
    rejected: BTreeMap<(String, String), (Version, Option<String>)>,
    watch: Option<Watch>,
}

#[derive(Default)]
pub struct Round {
    /// Each with its thread's and its own id. They are on the shelf `New`.
    pub letters: Vec<(String, String, PeerMessage)>,
    /// The first things that went wrong, and how many more did.
    troubles: Vec<String>,
    unnamed: usize,
    limit: Option<String>,
    /// It stopped short, and another round should follow at once.
    pub has_more: bool,
}

impl Round {
    pub fn problem(&self) -> Option<String> {
        let more = (self.unnamed > 0).then(|| format!("and {} more", self.unnamed));
        let all = self.limit.iter().chain(&self.troubles).cloned().chain(more);
        all.reduce(|all, next| format!("{all}; {next}"))
    }

    fn report(&mut self, place: &str, cause: impl std::fmt::Display) {
        if self.troubles.len() < MAX_TROUBLES_NAMED {
            self.troubles.push(format!("{}: {cause}", text::clean_line(place, 200)));
        } else {
            self.unnamed += 1;
        }
    }
}

struct Delivery<'a> {
    line: &'a Line,
    theirs: Exchange,
    limits: Limits,
    /// The peer's messages in the mirror.
    kept: Receipts,
    kept_count: usize,
    /// Added up only when something is new.
    kept_bytes: Option<u64>,
    receipts: Receipts,
    rejected_before: BTreeMap<(String, String), (Version, Option<String>)>,
    memory: &'a mut Memory,
    round: Round,
}

/// Fails only if our own files do. Whatever is wrong with the peer's is in the round's problem.
pub fn deliver(
    line: &Line,
    limits: Limits,
    memory: &mut Memory,
    changed: Option<&Arc<Notify>>,
) -> io::Result<Round> {
    let mut delivery = Delivery {
        line,
        theirs: line.theirs(),
        limits,
        kept: Receipts::new(),
        kept_count: 0,
        kept_bytes: None,
        receipts: line.ours().receipts()?,
        rejected_before: std::mem::take(&mut memory.rejected),
        memory,
        round: Round::default(),
    };
    delivery.take_stock()?;
    for thread in delivery.threads(changed) {
        delivery.fetch_thread(&thread)?;
    }
    delivery.resend()?;
    delivery.finish()
}

impl Delivery<'_> {
    /// Also offers again what an earlier round could not hand to the store.
    fn take_stock(&mut self) -> io::Result<()> {
        let mirror = &self.line.mirror;
        for thread in mirror.threads()? {
            let unsettled = mirror.ids(&thread, Shelf::New)?;
            let room =
                MAX_OPEN_IN_THREAD.min((2 * MAX_OPEN_FOR_PEER).saturating_sub(self.round.letters.len()));
            for id in unsettled.iter().take(room) {
                match mirror.read(&thread, Shelf::New, id) {
                    Ok(message) => self.offer(&thread, id, &message),
                    Err(cause) => self.round.report(&format!("the mirror's {thread}/new/{id}.json"), cause),
                }
            }
            let ids: BTreeSet<String> =
                unsettled.into_iter().chain(mirror.ids(&thread, Shelf::In)?).collect();
            self.kept_count += ids.len();
            self.kept.insert(thread, ids);
        }
        Ok(())
    }

    /// Those in the mirror come first and by name, so that no flood of others can crowd them out.
    fn threads(&mut self, changed: Option<&Arc<Notify>>) -> Vec<String> {
        let max = 2 * self.limits.threads;
        let listing = self
            .theirs
            .threads(max)
            .map_err(|cause| self.round.report(&self.line.peer.dir.to_string_lossy(), cause));
        let (is_readable, listing) = (listing.is_ok(), listing.unwrap_or_default());
        listing.misnamed.iter().for_each(|name| self.round.report(&format!("threads/{name}"), NOT_AN_ID));
        if listing.names == max {
            self.round.limit =
                Some(format!("its folder has over {max} threads, and the rest are not looked at"));
        }
        let unknown = listing.ids.iter().filter(|thread| !self.kept.contains_key(*thread));
        let threads: Vec<String> = self.kept.keys().rev().chain(unknown).cloned().collect();
        if let Some(changed) = changed {
            let watched = threads.iter().take(MAX_THREADS_WATCHED).map(String::as_str);
            let untitled = watched.clone().filter(|thread| self.line.mirror.subject(thread).is_none());
            self.memory.watch = self.theirs.watch(self.memory.watch.take(), watched, untitled, changed);
            // A thread that came before the watch began has raised no event.
            self.round.has_more |= self.theirs.threads(max).is_ok_and(|again| again.ids != listing.ids);
        }
        if is_readable { threads } else { Vec::new() }
    }

    fn fetch_thread(&mut self, thread: &str) -> io::Result<()> {
        // One thread gets half of what is left, so that it cannot hide all the others.
        let max = self.limits.names_listed.div_ceil(2);
        let listing = match self.theirs.messages(thread, max) {
            Ok(listing) => listing,
            Err(cause) => {
                self.round.report(&format!("threads/{thread}"), cause);
                return Ok(());
            }
        };
        self.limits.names_listed -= listing.names;
        if listing.names == max {
            self.round.limit =
                Some("its folder has more files than are looked at; ask the peer to remove some".into());
        }
        for name in &listing.misnamed {
            self.round.report(&format!("threads/{thread}/msg/{name}.json"), NOT_AN_ID);
        }
        for id in &listing.ids {
            if !self.kept.get(thread).is_some_and(|kept| kept.contains(id)) && self.has_room_for(thread)? {
                self.fetch(thread, id)?;
            }
        }
        if self.kept.contains_key(thread)
            && self.line.mirror.subject(thread).is_none()
            && let Some(subject) = self.theirs.subject(thread)
        {
            self.line.mirror.keep_subject(thread, &subject)?;
        }
        Ok(())
    }

    fn has_room_for(&mut self, thread: &str) -> io::Result<bool> {
        let Limits { threads, messages, bytes, .. } = self.limits;
        let limit = if !self.kept.contains_key(thread) && self.kept.len() >= threads {
            format!("{threads} threads")
        } else if self.kept_count >= messages {
            format!("{messages} messages")
        } else if self.kept_bytes()? >= bytes {
            format!("{} MiB", bytes >> 20)
        } else {
            return Ok(true);
        };
        self.round.limit = Some(format!(
            "its mail is at the limit of {limit}, so more is not delivered; have the peer remove old threads, and \
             move them out of {}",
            self.line.mirror.0.display()
        ));
        Ok(false)
    }

    fn kept_bytes(&mut self) -> io::Result<u64> {
        if let Some(bytes) = self.kept_bytes {
            return Ok(bytes);
        }
        let mut bytes = 0;
        for thread in self.kept.keys() {
            let items = self.line.mirror.items(thread)?;
            bytes += items.iter().filter(|item| item.shelf != Shelf::Out).map(|item| item.bytes).sum::<u64>();
        }
        Ok(*self.kept_bytes.insert(bytes))
    }

    fn fetch(&mut self, thread: &str, id: &str) -> io::Result<()> {
        let (bytes, message) = match self.read(thread, id) {
            Ok(found) => found,
            Err(cause) => {
                let place = format!("threads/{thread}/msg/{id}.json");
                cause.into_iter().for_each(|cause| self.round.report(&place, cause));
                return Ok(());
            }
        };
        // A receipt without a copy: this is a new machine, or the owner has cleared the mirror.
        let is_history = self.receipts.get(thread).is_some_and(|ids| ids.contains(id));
        self.line.mirror.keep(thread, if is_history { Shelf::In } else { Shelf::New }, id, &bytes)?;
        self.kept.entry(thread.to_owned()).or_default().insert(id.to_owned());
        self.kept_count += 1;
        self.kept_bytes = self.kept_bytes.map(|kept| kept + bytes.len() as u64);
        if !is_history {
            self.offer(thread, id, &message);
        }
        Ok(())
    }

    /// The error is what to report, if anything.
    fn read(&mut self, thread: &str, id: &str) -> Result<(Vec<u8>, Message), Option<String>> {
        let unreadable = |cause: io::Error| (cause.kind() != ErrorKind::NotFound).then(|| cause.to_string());
        let (key, version) =
            ((thread.to_owned(), id.to_owned()), self.theirs.version(thread, id).map_err(unreadable)?);
        let cause = match self.rejected_before.remove(&key) {
            Some((before, cause)) if before == version => cause,
            _ if self.limits.files_read == 0 => {
                self.round.has_more = true;
                return Err(None);
            }
            _ => {
                self.limits.files_read -= 1;
                match self.theirs.read(thread, id).map(|bytes| (Message::parse(&bytes, thread, id), bytes)) {
                    Ok((Ok(message), bytes)) => return Ok((bytes, message)),
                    Ok((Err(Flaw::Copy), _)) => None,
                    Ok((Err(flaw), _)) => Some(flaw.to_string()),
                    Err(cause) if cause.kind() == ErrorKind::FileTooLarge => Some(cause.to_string()),
                    // It may pass with no change to the file, so it is not remembered, and takes no other's turn.
                    Err(cause) => {
                        self.limits.files_read += 1;
                        return Err(unreadable(cause));
                    }
                }
            }
        };
        self.memory.rejected.insert(key, (version, cause.clone()));
        Err(cause)
    }

    fn offer(&mut self, thread: &str, id: &str, message: &Message) {
        let purpose = match (message.notice, mail::as_ulid(id)) {
            _ if message.wakes() => Purpose::Wake,
            (Some(notice), Some(id)) => {
                Purpose::Pause(PeerPause { id, is_paused: notice == PauseNotice::ThreadPaused })
            }
            (None, _) if message.intent == Some(Intent::Inform) => Purpose::Inform,
            _ => Purpose::Unknown,
        };
        let letter =
            PeerMessage { id: self.line.task(thread, id), address: self.line.address(thread), purpose };
        self.round.letters.push((thread.to_owned(), id.to_owned(), letter));
    }

    /// Puts back what has no receipt and is missing from our folder, as after a write under a share that was not
    /// mounted.
    fn resend(&mut self) -> io::Result<()> {
        let (Ok(_), Ok(receipts), ours) = (self.theirs.threads(0), self.theirs.receipts(), self.line.ours())
        else {
            return Ok(());
        };
        let is_recent =
            |id: &String| mail::as_ulid(id).is_some_and(|id| id.created_at() + RETENTION > wall_clock());
        for thread in self.kept.keys() {
            for id in self.line.mirror.ids(thread, Shelf::Out)?.into_iter().filter(is_recent) {
                if !receipts.get(thread).is_some_and(|ids| ids.contains(&id))
                    && ours.version(thread, &id).is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
                    && let Err(cause) = self.line.publish(thread, &id)
                {
                    self.round.report(&format!("our message {thread}/{id}"), cause);
                }
            }
        }
        Ok(())
    }

    /// Receipts are only ever added to, since they also say what must not wake anybody again.
    fn finish(mut self) -> io::Result<Round> {
        let mut receipts = self.receipts.clone();
        for (thread, ids) in self.kept.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            receipts.entry(thread).or_default().extend(ids);
        }
        if receipts != self.receipts
            && let Err(cause) = self.line.ours().write_receipts(&receipts)
        {
            self.round
                .report(&format!("cannot write receipts in {}", self.line.mailbox.dir.display()), cause);
        }
        Ok(self.round)
    }
}

const NOT_AN_ID: &str = "its name is not an id of up to 64 letters, digits, `_` and `-`";

#[cfg(test)]
mod tests;
