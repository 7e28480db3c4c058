//! A folder for each run, through which the daemon and the run's supervisor talk.
//! `migrations/run-folder.md` describes the files.

mod copies;
mod folder;
mod records;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use folder::{Entry, Probe, RunFolder};
pub use records::{Exit, FORMAT, Group, Origin, RunSpec};

use crate::core::RunId;
use crate::util::private_file;

/// Starts the name of a folder that is half built or half removed.
const ASIDE: &str = ".aside-";

#[derive(Clone, Debug)]
pub struct Spool {
    dir: PathBuf,
}

impl Spool {
    /// Also clears what a crash left half done, so only the owner of the store may call it.
    pub fn open(dir: &Path) -> io::Result<Self> {
        let dir = std::path::absolute(dir)?;
        private_file::create_dir(&dir)?;
        private_file::sync_parent(&dir)?;
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(ASIDE) {
                // Litter that will not go is no reason to stop work.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(Self { dir })
    }

    /// Changes nothing on the disk.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn folder(&self, run: RunId) -> RunFolder {
        RunFolder::at(self.dir.join(run.to_string()))
    }

    /// Oldest first.
    pub fn runs(&self) -> io::Result<Vec<RunId>> {
        let mut runs = Vec::new();
        for entry in private_file::if_found(fs::read_dir(&self.dir))?.into_iter().flatten() {
            runs.extend(entry?.file_name().to_str().and_then(|name| name.parse::<RunId>().ok()));
        }
        runs.sort_unstable();
        Ok(runs)
    }

    /// Makes the folder of a run that is ready to start.
    pub fn prepare(&self, run: RunId, spec: &RunSpec, prompt: &str, items: &[String]) -> io::Result<()> {
        let spec = serde_json::to_vec_pretty(spec)?;
        let items = (!items.is_empty()).then(|| serde_json::to_vec(items)).transpose()?;
        let empty = [Entry::Lock, Entry::Ready, Entry::Stdout, Entry::Stderr, Entry::Journal];
        let empty = empty.map(|entry| (entry, &[][..]));
        self.create(
            run,
            empty
                .into_iter()
                .chain([(Entry::Spec, &spec[..]), (Entry::Prompt, prompt.as_bytes())])
                .chain(items.as_deref().map(|items| (Entry::Items, items))),
        )
    }

    /// Makes the run's folder, whole or not at all. One that exists is left as it is.
    fn create<'a>(&self, run: RunId, files: impl Iterator<Item = (Entry, &'a [u8])>) -> io::Result<()> {
        let folder = self.folder(run);
        if folder.path().try_exists()? {
            return Ok(());
        }
        private_file::create_dir_again(&self.dir)?;
        let aside = tempfile::Builder::new().prefix(ASIDE).tempdir_in(&self.dir)?;
        let staged = RunFolder::at(aside.path().join("run"));
        private_file::create_dir(staged.path())?;
        for (entry, bytes) in files {
            let mut file = create_private(&staged.entry(entry))?;
            // An empty file is only a name, which is synced with its folder.
            if !bytes.is_empty() {
                file.write_all(bytes)?;
                private_file::sync(&file)?;
            }
        }
        private_file::sync(&File::open(staged.path())?)?;
        match fs::rename(staged.path(), folder.path()) {
            Err(error) if !folder.path().exists() => Err(error),
            _ => private_file::sync_parent(folder.path()),
        }
    }
}

/// Opens an empty file that only its owner can read.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}
