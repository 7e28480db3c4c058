//! An open store goes on taking commits after its files have been deleted or replaced, and nobody would ever read them.

use std::path::{Path, PathBuf};

use tracing::warn;

use super::open::beside;
use super::{Lock, Store, StoreError};
use crate::util::file_id::FileId;

/// What [`Store::keep_place`] looks after.
pub fn own_files(dir: &Path) -> [PathBuf; 2] {
    [dir.to_owned(), beside(dir, "lock")]
}

impl Store {
    /// Writes the store again if it alone has been deleted. Fails if another has taken its place, or if its lock has
    /// gone with it: then another process may be using that place.
    pub fn keep_place(&mut self) -> Result<(), StoreError> {
        let (dir, tree_file) = (self.dir.clone(), self.dir.join("db"));
        let is_at = |file, path: &PathBuf| FileId::of(file).is_ok_and(|id| id.is_at(path));
        match (is_at(&self.file, &tree_file), is_at(&self.lock.file, &beside(&dir, "lock"))) {
            (true, true) => {}
            // Until this works, sled's own lock keeps others out.
            (true, false) => self.lock = Lock::try_take(&dir).unwrap_or_else(|_| self.lock.clone()),
            (false, true) if !tree_file.exists() => {
                self.lock.replace(self.rows()?)?;
                let written = self.lock.open()?;
                // The machine reads through the table that it has.
                self.table.0.lock().move_to(written.tree());
                *self = Self { table: self.table.clone(), ..written };
                warn!("the store {} was deleted, and has been written again", dir.display());
            }
            (false, _) => return Err(StoreError::Replaced(dir)),
        }
        Ok(())
    }
}
