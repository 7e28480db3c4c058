//! Puts back the files of a live run that have been deleted or replaced.
//!
//! The agent goes on writing to the output that it was given, even once that has no name. The supervisor has the same
//! files open, so it can copy them to where the daemon looks.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};

use tempfile::NamedTempFile;

use crate::run::spool::{Entry, RunFolder};
use crate::util::file_id::FileId;
use crate::util::private_file;

/// The lock comes first, so that the daemon takes the run for alive while the rest is missing.
const KEPT: [Entry; 7] =
    [Entry::Lock, Entry::Started, Entry::Spec, Entry::Group, Entry::Prompt, Entry::Stdout, Entry::Stderr];

pub struct Keeper<'a> {
    folder: &'a RunFolder,
    files: Vec<Kept>,
}

struct Kept {
    entry: Entry,
    original: File,
    copy: Option<File>,
}

impl<'a> Keeper<'a> {
    pub fn open(folder: &'a RunFolder) -> io::Result<Self> {
        let open = |entry| Ok(Kept { entry, original: File::open(folder.entry(entry))?, copy: None });
        Ok(Self { folder, files: KEPT.into_iter().map(open).collect::<io::Result<_>>()? })
    }

    /// After this the folder has all that the agent has written so far.
    pub fn put_back(&mut self) -> io::Result<()> {
        self.files.iter_mut().try_for_each(|file| file.put_back(self.folder))
    }

    pub fn sync_copies(&self) -> io::Result<()> {
        self.files.iter().filter_map(|file| file.copy.as_ref()).try_for_each(private_file::sync)
    }
}

impl Kept {
    fn put_back(&mut self, folder: &RunFolder) -> io::Result<()> {
        let path = folder.entry(self.entry);
        if FileId::of(&self.original)?.is_at(&path) {
            return Ok(());
        }
        match &self.copy {
            Some(copy) if FileId::of(copy)?.is_at(&path) => append_rest(&self.original, copy),
            _ => {
                folder.create_again()?;
                let staged = NamedTempFile::new_in(folder.path())?;
                staged.as_file().lock()?;
                append_rest(&self.original, staged.as_file())?;
                self.copy = Some(staged.persist(path)?);
                Ok(())
            }
        }
    }
}

fn append_rest(mut original: &File, mut copy: &File) -> io::Result<()> {
    original.seek(SeekFrom::Start(copy.stream_position()?))?;
    io::copy(&mut original, &mut copy).map(drop)
}
