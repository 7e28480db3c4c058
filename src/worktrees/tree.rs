//! One worktree: its folder, and beside that its record and its lock. `migrations/worktrees.md` describes them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::Git;
use crate::util::disk;
use crate::util::file_id::FileId;
use crate::util::private_file::{self, acquired, if_found};
use crate::util::time::{SECOND, Wall};

/// Starts the name of each branch of ours.
pub const NAMESPACE: &str = "km";

/// Its folder is named `REPOSITORY-ID`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tree(pub PathBuf);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub thread: String,
    pub request: Option<String>,
    pub git_dir: PathBuf,
    /// The one that it was last seen on.
    pub branch: String,
    pub base: Base,
    pub created_at: Wall,
    pub used_at: Wall,
    /// It is being made or removed, so nothing in its folder is anybody's work.
    pub is_incomplete: bool,
    /// The files that `copy` brought, each with its [`modified`] time once the tree was ready.
    pub copies: BTreeMap<PathBuf, (i64, i64)>,
}

/// What a branch started from, as far as that is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub commit: Option<String>,
    /// Such as `refs/heads/main`.
    pub reference: Option<String>,
}

impl Record {
    pub fn git(&self) -> Git {
        Git::for_git_dir(&self.git_dir)
    }

    /// The commit that the branch started from, and the one that its base has got to since.
    pub fn base_commits(&self) -> io::Result<Vec<String>> {
        let names = [&self.base.commit, &self.base.reference].into_iter().flatten();
        names.filter_map(|name| self.git().commit(name).transpose()).collect()
    }

    /// The commits that the base lacks, even if they are pushed: a follow-up will need them. The base's own count too,
    /// if it has been rewritten and they are on no tag or branch but ours.
    pub fn unmerged_commits(&self, tip: &str) -> io::Result<u32> {
        let (git, bases) = (self.git(), self.base_commits()?);
        let not_in_base =
            git.count(&Vec::from_iter([tip, "--not"].into_iter().chain(bases.iter().map(String::as_str))))?;
        let ours = format!("--exclude={NAMESPACE}/*");
        Ok(not_in_base.max(git.count(&[tip, "--not", &ours, "--branches", "--tags", "--remotes"])?))
    }
}

impl Tree {
    /// Every tree that has a folder or a record in `dir`.
    pub fn all_in(dir: &Path) -> io::Result<Vec<Self>> {
        let mut trees = Vec::new();
        for entry in if_found(fs::read_dir(dir))?.into_iter().flatten() {
            let path = entry?.path();
            if path.is_dir() && path.extension().is_none() {
                trees.push(Self(path));
            } else if path.extension().is_some_and(|extension| extension == "json") {
                trees.push(Self(path.with_extension("")));
            }
        }
        trees.sort();
        trees.dedup();
        Ok(trees)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn name(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// Its branches have a folder of refs to themselves, so a sandbox can be given that and no other.
    pub fn branch_prefix(&self) -> String {
        format!("{NAMESPACE}/{}", self.name().rsplit('-').next().unwrap_or_default())
    }

    /// Where git keeps the tree's `HEAD` and index.
    pub fn own_git_dir(&self, git_dir: &Path) -> PathBuf {
        git_dir.join("worktrees").join(self.name())
    }

    /// Those under its prefix, with the latest commit first.
    pub fn branches(&self, git_dir: &Path) -> io::Result<Vec<String>> {
        let refs = format!("refs/heads/{}/", self.branch_prefix());
        let list = ["for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2)", &refs];
        Ok(Git::for_git_dir(git_dir).read(&list)?.lines().map(String::from).collect())
    }

    /// The branch to make it again from. An agent may have gone on in one of its own naming.
    pub fn last_branch(&self, record: &Record) -> io::Result<Option<String>> {
        let ours = self.branches(&record.git_dir)?;
        let is_in_use = match record.git().commit(&format!("refs/heads/{}", record.branch))? {
            Some(tip) => ours.contains(&record.branch) || record.unmerged_commits(&tip)? > 0,
            None => false,
        };
        Ok(if is_in_use { Some(record.branch.clone()) } else { ours.into_iter().next() })
    }

    /// A damaged record counts as one that was never written.
    pub fn record(&self) -> io::Result<Option<Record>> {
        let bytes = if_found(fs::read(self.0.with_added_extension("json")))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub fn save(&self, record: &Record) -> io::Result<()> {
        private_file::replace(&self.0.with_added_extension("json"), &serde_json::to_vec_pretty(record)?)
    }

    /// The owner may work in it too, which shows in its index.
    pub fn used_at(&self, record: &Record) -> Wall {
        let index = modified(&self.own_git_dir(&record.git_dir).join("index"));
        index.map_or(record.used_at, |(seconds, _)| record.used_at.max(Wall(seconds.saturating_mul(SECOND))))
    }

    /// Held for the whole of a run, and by whoever looks into the tree or removes it.
    pub fn lock(&self) -> io::Result<File> {
        loop {
            if let Some(lock) = self.lock_with(|file| file.lock().map(|()| true))? {
                return Ok(lock);
            }
        }
    }

    pub fn try_lock(&self) -> io::Result<Option<File>> {
        self.lock_with(|file| acquired(file.try_lock()))
    }

    /// The holder before us may have deleted the file, and then its lock keeps nobody out.
    fn lock_with(&self, take: impl Fn(&File) -> io::Result<bool>) -> io::Result<Option<File>> {
        let path = self.0.with_added_extension("lock");
        private_file::create_parent(&path)?;
        let file = private_file::append(&path)?;
        Ok((take(&file)? && FileId::of(&file)?.is_at(&path)).then_some(file))
    }

    /// Deletes the folder and git's note of it, whatever they hold, so its state must allow that. Safe to repeat after a kill.
    ///
    /// `git worktree remove` would refuse a tree with submodules, or one that git has only half made.
    pub fn clear(&self, record: &mut Record) -> io::Result<()> {
        let own_git_dir = self.own_git_dir(&record.git_dir);
        if !record.is_incomplete {
            if let Ok(Some(branch)) = Git::for_git_dir(&own_git_dir).branch() {
                record.branch = branch;
            }
            record.is_incomplete = true;
        }
        self.save(record)?;
        // Moved first, so that nobody goes on working in what is left if this fails.
        let aside = self.0.with_added_extension("removing");
        disk::remove_all(&aside)?;
        if_found(fs::rename(&self.0, &aside))?;
        disk::remove_all(&own_git_dir).and(disk::remove_all(&aside))
    }

    /// Clears the tree, and deletes those of its branches that are merged. Gives the branch that is kept, if any,
    /// and the record stays as long as that does.
    pub fn remove(&self, mut record: Record) -> io::Result<Option<String>> {
        self.clear(&mut record)?;
        if record.git_dir.exists() {
            for branch in self.branches(&record.git_dir)? {
                if record.unmerged_commits(&format!("refs/heads/{branch}"))? == 0 {
                    // git refuses if the owner has the branch checked out, and then it stays.
                    record.git().find(&["branch", "--delete", "--force", &branch])?;
                }
            }
            if let Some(branch) = self.last_branch(&record)? {
                self.save(&Record { branch: branch.clone(), is_incomplete: false, ..record })?;
                return Ok(Some(branch));
            }
        }
        for extension in ["json", "lock"] {
            if_found(fs::remove_file(self.0.with_added_extension(extension)))?;
        }
        Ok(None)
    }
}

/// In seconds and nanoseconds. `None` unless it is a file.
pub fn modified(file: &Path) -> Option<(i64, i64)> {
    let file = fs::symlink_metadata(file).ok().filter(fs::Metadata::is_file)?;
    Some((file.mtime(), file.mtime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_format_1_is_read_whole() {
        let golden = include_str!("../../migrations/worktree-1.golden");
        let record: Record = serde_json::from_str(golden).unwrap();
        assert_eq!(serde_json::to_string_pretty(&record).unwrap(), golden.trim_end());
    }
}
