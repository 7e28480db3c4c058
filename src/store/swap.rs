//! Putting another store in this one's place. The new one is built beside it, and one rename decides: a
//! crash before that changes nothing, and after it the next open finishes the job.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::open::beside;
use super::packs::{Changes, Pack};
use super::{Lock, Store, StoreError, Witness};
use crate::core::{Millis, Row, Write, wall_clock};
use crate::util::private_file;

const BUILDING: &str = "building";
/// Also for an upgrade, so that any release can finish the swap.
const RESTORED: &str = "restored";
const COMPACTED: &str = "compacted";
const REPLACED: &str = "replaced";
const REASONS_TO_SET_ASIDE: [&str; 2] = ["damaged", REPLACED];
const ENTRIES_COPIED_AT_ONCE: usize = 4000;
const KEPT_ASIDE: usize = 3;
/// sled works in segments of 512 KiB, so a small store is mostly slack.
const SLACK_BYTES: u64 = 8 << 20;
const MAX_BYTES_PER_LIVE_BYTE: u64 = 8;

impl Lock {
    /// Makes these rows the store, whatever state it was in. Returns where the old one is kept.
    pub fn replace(&self, rows: Vec<Row>) -> Result<Option<PathBuf>, StoreError> {
        self.stage(RESTORED, |new| new.commit(rows.into_iter().map(Write::Put)))?;
        self.finish_swap().map_err(|cause| StoreError::io(&self.dir, cause))
    }

    /// Writes the same rows into fresh files, which the next open takes up.
    pub fn compact(&self, store: Store) -> Result<(), StoreError> {
        self.stage(COMPACTED, move |new| store.copy_to(new).map_err(|cause| StoreError::io(&self.dir, cause)))
    }

    pub(super) fn stage(
        &self,
        name: &str,
        fill: impl FnOnce(&mut Store) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let io = |cause: io::Error| StoreError::io(&self.dir, cause);
        let building = Self { dir: beside(&self.dir, BUILDING), ..self.clone() };
        let build = || {
            let mut store = building.open_unchecked()?;
            store.head.sequence = Witness::open(&beside(&self.dir, "witness")).map_err(io)?.read();
            fill(&mut store)?;
            drop(store);
            let staged = beside(&self.dir, name);
            sync_all_in(&building.dir)
                .and_then(|()| fs::rename(&building.dir, &staged))
                .and_then(|()| private_file::sync_parent(&staged))
                .map_err(io)
        };
        self.finish_swap().map_err(io)?;
        // The trouble is with the new folder, and must not get the store in use set aside.
        let built = build().map_err(|error| match error {
            StoreError::Damaged { cause, .. } => {
                io(io::Error::other(format!("a new copy cannot be built: {cause}")))
            }
            error => error,
        });
        built.and(self.clear_building().map_err(io))
    }

    pub(super) fn finish_swap(&self) -> io::Result<Option<PathBuf>> {
        self.clear_building()?;
        let mut kept = None;
        for name in [COMPACTED, RESTORED] {
            let staged = beside(&self.dir, name);
            if !staged.try_exists()? {
                continue;
            }
            if name == RESTORED {
                kept = self.set_aside(REPLACED)?;
            } else {
                unless_missing(fs::remove_dir_all(&self.dir))?;
            }
            fs::rename(&staged, &self.dir)?;
            private_file::sync_parent(&self.dir)?;
        }
        Ok(kept)
    }

    fn clear_building(&self) -> io::Result<()> {
        let building = beside(&self.dir, BUILDING);
        unless_missing(fs::remove_file(beside(&building, "witness")))?;
        unless_missing(fs::remove_dir_all(building))
    }

    /// `None` if there is no folder to move.
    pub(super) fn set_aside(&self, reason: &str) -> io::Result<Option<PathBuf>> {
        let aside = beside(&self.dir, &format!("{reason}-{}", wall_clock().0));
        match fs::rename(&self.dir, &aside) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            moved => moved.map(|()| Some(aside)),
        }
    }
}

impl Store {
    /// A stretch at a time, since the process would keep the memory that all its rows had taken.
    fn copy_to(&self, new: &mut Self) -> io::Result<()> {
        let (tree, mut changes) = (self.tree(), Changes::new());
        for pack in Pack::all(&tree) {
            changes.extend(pack?.entries().map(|(key, value)| (key.to_vec(), Some(value.to_vec()))));
            if changes.len() >= ENTRIES_COPIED_AT_ONCE {
                new.write(std::mem::take(&mut changes))?;
            }
        }
        new.write(changes)
    }

    /// Whether its files are much larger than its rows. sled reuses space, and seldom gives any back.
    pub fn is_bloated(&self) -> bool {
        let live = self.bytes_at_open;
        self.tree().size_on_disk().is_ok_and(|size| size > SLACK_BYTES + MAX_BYTES_PER_LIVE_BYTE * live)
    }
}

/// Removes all but the newest few of the stores that were set aside beside `dir`.
pub fn prune_set_aside(dir: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (dir.parent(), dir.file_name().and_then(|name| name.to_str())) else {
        return Ok(());
    };
    let set_aside_at = |path: &Path| -> Option<Millis> {
        let suffix = path.file_name()?.to_str()?.strip_prefix(name)?.strip_prefix('.')?;
        let (reason, at) = suffix.split_once('-')?;
        at.parse().ok().filter(|_| REASONS_TO_SET_ASIDE.contains(&reason))
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(parent)? {
        let path = entry?.path();
        found.extend(set_aside_at(&path).map(|at| (at, path)));
    }
    found.sort();
    found.iter().rev().skip(KEPT_ASIDE).try_for_each(|(_, path)| fs::remove_dir_all(path))
}

fn sync_all_in(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        private_file::sync(&File::open(entry?.path())?)?;
    }
    private_file::sync(&File::open(dir)?)
}

fn unless_missing(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
