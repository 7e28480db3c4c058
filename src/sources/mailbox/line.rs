//! One watcher's line to one peer, and the ids that its threads and messages have as tasks.

use std::io;

use super::NAME;
use super::config::{Mailbox, Peer, mirror_dir};
use super::mail::{Exchange, Folder, MAX_SUBJECT_CHARS, Message, Mirror, Shelf, is_id};
use crate::config::{Config, Watcher};
use crate::core::{Address, Party, RunId, TaskId};
use crate::util::{privacy, private_file, text};

#[derive(Clone, Debug)]
pub struct Line {
    pub watcher: Watcher,
    pub mailbox: Mailbox,
    pub peer: Peer,
    pub mirror: Mirror,
}

impl Line {
    pub fn all(config: &Config) -> Vec<Self> {
        let lines = config.watchers_of::<Mailbox>().flat_map(|(watcher, mailbox)| {
            mailbox.peers.iter().map(move |peer| Self::new(config, watcher, mailbox, peer.clone()))
        });
        lines.collect()
    }

    fn new(config: &Config, watcher: &Watcher, mailbox: &Mailbox, peer: Peer) -> Self {
        let mirror = Mirror(mirror_dir(config, mailbox, &peer));
        Self { watcher: watcher.clone(), mailbox: mailbox.clone(), peer, mirror }
    }

    /// The line that `HANDLE/PEER/THREAD` is on, and its own id there. An answer is still owed on a disabled one.
    pub fn of<'a>(config: &Config, thread: &'a TaskId) -> Option<(Self, &'a str)> {
        let [handle, peer, thread] = thread.as_str().split('/').collect::<Vec<&str>>().try_into().ok()?;
        is_id(thread).then_some(())?;
        config.watchers.iter().chain(&config.disabled_watchers).find_map(|watcher| {
            let mailbox = watcher.settings.get::<Mailbox>().filter(|mailbox| mailbox.handle == handle)?;
            let peer = mailbox.peers.iter().find(|other| other.handle == peer)?;
            Some((Self::new(config, watcher, mailbox, peer.clone()), thread))
        })
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.mailbox.handle, self.peer.handle)
    }

    pub fn address(&self, thread: &str) -> Address {
        Address {
            thread: TaskId::from(format!("{}/{thread}", self.name())),
            source: NAME.into(),
            party: Party { watcher: self.watcher.name.clone(), peer: Some(self.peer.handle.clone()) },
        }
    }

    /// By which the owner knows the thread.
    pub fn title(&self, thread: &str) -> String {
        let subject = text::clean_line(&self.mirror.subject(thread).unwrap_or_default(), MAX_SUBJECT_CHARS);
        format!("{}: {}", self.peer.handle, if subject.is_empty() { "(no subject)" } else { &subject })
    }

    pub fn task(&self, thread: &str, message: &str) -> TaskId {
        TaskId::from(format!("{}/{thread}/{message}", self.name()))
    }

    /// What the peer has written for us.
    pub fn theirs(&self) -> Exchange {
        Exchange { tree: Folder(self.peer.dir.clone()), reader: self.mailbox.handle.clone() }
    }

    /// What we have written for the peer.
    pub fn ours(&self) -> Exchange {
        Exchange { tree: Folder(self.mailbox.dir.clone()), reader: self.peer.handle.clone() }
    }

    /// Creates our folder on first use only: one that is missing later may be a share that is not mounted, and
    /// what was written in its place would reach nobody.
    pub fn open(&self) -> Result<(), String> {
        let (dir, mirror) = (&self.mailbox.dir, &self.mirror.0);
        if self.mirror.is_first_use() {
            std::fs::create_dir_all(dir)
                .map_err(privacy::explain)
                .map_err(|cause| format!("cannot create {}: {cause}", dir.display()))?;
            private_file::create_dir_durably(mirror)
                .map_err(|cause| format!("cannot create {}: {cause}", mirror.display()))?;
        }
        match self.ours().tree.list(&[], 0) {
            Ok(_) => Ok(()),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Err(format!("cannot open {}: {cause}", dir.display()))
            }
            Err(cause) => Err(format!("cannot open {}: {cause}; mount or create it", dir.display())),
        }
    }

    /// Sends the same file however often it is called with one key, and gives its id.
    pub fn send(&self, thread: &str, key: RunId, message: &Message) -> io::Result<String> {
        let id = self.mirror.keep_once(thread, key, message)?;
        self.publish(thread, &id).map(|()| id)
    }

    /// The same, but a failure leaves nothing that a later round would send after all.
    pub fn send_now_or_never(&self, thread: &str, key: RunId, message: &Message) -> io::Result<String> {
        let id = self.mirror.keep_once(thread, key, message)?;
        self.publish(thread, &id).inspect_err(|_| _ = self.mirror.discard(thread, &id)).map(|()| id)
    }

    pub fn publish(&self, thread: &str, id: &str) -> io::Result<()> {
        let (subject, bytes) = (self.mirror.subject(thread), self.mirror.bytes(thread, Shelf::Out, id)?);
        self.ours().write(thread, &subject.unwrap_or_default(), id, &bytes).map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot write in {}: {cause}", self.mailbox.dir.display()))
        })
    }
}
