//! Carrying a finished run's folder in a backup.

use std::collections::BTreeMap;
use std::{fs, io};

use super::{Entry, Probe, Spool};
use crate::core::RunId;
use crate::util::private_file::if_found;

/// Never `ready`, so that a copy cannot start.
const CARRIED: [Entry; 13] = [
    Entry::Spec,
    Entry::Prompt,
    Entry::Items,
    Entry::Lock,
    Entry::Started,
    Entry::Stop,
    Entry::Stdout,
    Entry::Stderr,
    Entry::Journal,
    Entry::Exit,
    Entry::Worktree,
    Entry::Answer,
    Entry::Delivered,
];

impl Spool {
    /// The run's files by name, if it was started and is over.
    pub fn copy_out(&self, run: RunId) -> io::Result<Option<BTreeMap<String, Vec<u8>>>> {
        let folder = self.folder(run);
        if !matches!(folder.probe()?, Probe::Exited | Probe::Lost) || !folder.has(Entry::Started)? {
            return Ok(None);
        }
        let mut files = BTreeMap::new();
        for entry in CARRIED {
            files.extend(if_found(fs::read(folder.entry(entry)))?.map(|bytes| (entry.name().into(), bytes)));
        }
        Ok(Some(files))
    }

    /// A folder that exists knows more, and is left as it is.
    pub fn copy_in(&self, run: RunId, files: &BTreeMap<String, Vec<u8>>) -> io::Result<()> {
        self.create(run, CARRIED.into_iter().filter_map(|entry| Some((entry, &files.get(entry.name())?[..]))))
    }
}
