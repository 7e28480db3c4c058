//! Which worktree a run gets. It is settled before the run starts, since the agent's command line names it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::repository::Repository;
use super::tree::Tree;
use crate::config::WorktreeSettings;
use crate::util::disk;

/// Goes before the prompt of a session's first run.
pub const PREFACE: &str = "\
Your folder is a git worktree that is yours alone, on a branch of its own. Work there, stay on that branch, and leave the \
repository's other checkouts alone.\n\n";

const ID_LEN: usize = 10;
const MAX_SLUG_CHARS: usize = 40;

/// A part of the run's spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub(super) tree: Tree,
    pub(super) repository: Repository,
    pub(super) thread: String,
    /// The start of its text.
    pub(super) request: Option<String>,
    pub(super) base: String,
    pub(super) setup: Vec<String>,
    /// From the top of the checkout.
    pub(super) copy: Vec<PathBuf>,
}

impl Plan {
    /// Changes nothing. `dir` holds the worktrees. An error is for the owner, and reads "cause; fix".
    pub fn new(
        dir: &Path,
        cwd: &Path,
        settings: &WorktreeSettings,
        thread: &str,
        request: Option<String>,
    ) -> io::Result<Self> {
        let (dir, repository) = (disk::resolved(dir), Repository::at(cwd)?);
        if dir.starts_with(&repository.checkout) {
            return Err(io::Error::other(
                "the worktrees would be inside the checkout at `runner.cwd`; set `statePath` to a file outside it",
            ));
        }
        // Two daemons may serve one thread in one repository, and must not take each other's tree.
        let id = xxh3_64(format!("{}\0{}\0{thread}", dir.display(), repository.git_dir.display()).as_bytes());
        let name = repository.checkout.file_name().unwrap_or_default().to_string_lossy();
        let name = slug(&name, |c| c.is_ascii_alphanumeric()).unwrap_or_else(|| "tree".into());
        let tree = Tree(dir.join(format!("{name}-{:0ID_LEN$x}", id >> (64 - 4 * ID_LEN))));
        // A thread that has its branch needs the base no more.
        if tree.record()?.is_none() && tree.branches(&repository.git_dir)?.is_empty() {
            repository.start(&settings.base)?;
        }
        Ok(Self {
            copy: settings.copy.iter().map(|path| repository.locate(path)).collect::<Result<_, _>>()?,
            tree,
            repository,
            thread: thread.to_owned(),
            request,
            base: settings.base.clone(),
            setup: settings.setup.clone(),
        })
    }

    /// Where the agent works.
    pub fn cwd(&self) -> PathBuf {
        self.tree.path().join(&self.repository.subfolder).components().collect()
    }

    /// What a commit writes to. The whole of `.git` would let a run add a hook, or move the owner's branches.
    pub fn git_folders(&self) -> Vec<PathBuf> {
        let git_dir = &self.repository.git_dir;
        let shared = ["objects", "lfs", "reftable"].map(|name| git_dir.join(name));
        let mut folders = Vec::from_iter(shared.into_iter().filter(|folder| folder.is_dir()));
        folders.push(self.tree.own_git_dir(git_dir));
        folders.extend(self.ref_folders());
        folders
    }

    /// Those of the tree's branches and their logs. A repository in the reftable format has none.
    pub(super) fn ref_folders(&self) -> impl Iterator<Item = PathBuf> {
        let git_dir = &self.repository.git_dir;
        let has_ref_files = git_dir.join("refs/heads").is_dir();
        let folder = |refs| git_dir.join(refs).join(self.tree.branch_prefix());
        ["refs/heads", "logs/refs/heads"].map(folder).into_iter().filter(move |_| has_ref_files)
    }

    /// For a thread that has none yet.
    pub(super) fn new_branch(&self) -> String {
        let name = self.request.as_ref().and_then(|request| slug(request, char::is_alphanumeric));
        format!("{}/{}", self.tree.branch_prefix(), name.as_deref().unwrap_or("work"))
    }
}

/// The first words, in lower case and with hyphens between them. No other sign of the text is left.
fn slug(text: &str, is_letter: fn(char) -> bool) -> Option<String> {
    let mut words = text.split(|c| !is_letter(c)).filter(|word| !word.is_empty());
    let mut slug = String::from_iter(words.next()?.chars().take(MAX_SLUG_CHARS));
    for word in words {
        if slug.chars().count() + word.chars().count() >= MAX_SLUG_CHARS {
            break;
        }
        slug.extend(["-", word]);
    }
    Some(slug.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slug_keeps_only_the_first_words() {
        for (text, wanted) in [
            ("Fix the *login* bug!", Some("fix-the-login-bug")),
            ("--upload-pack=$(touch x) ../a.lock @{1}", Some("upload-pack-touch-x-a-lock-1")),
            ("Исправь вход, 修正して", Some("исправь-вход-修正して")),
            ("one two three four five six seven eight nine", Some("one-two-three-four-five-six-seven-eight")),
            (&"x".repeat(300), Some(&"x".repeat(40))),
            ("?! 🙂", None),
        ] {
            assert_eq!(slug(text, char::is_alphanumeric).as_deref(), wanted);
        }
    }
}
