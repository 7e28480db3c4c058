//! The owner's repository, which is only ever read, but for our own branches.

use std::io::{self, Error};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::tree::NAMESPACE;
use crate::config::Runner;
use crate::util::{disk, privacy};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// The top of the owner's checkout.
    pub checkout: PathBuf,
    /// What all its worktrees share.
    pub git_dir: PathBuf,
    /// The way from the top to the runner's `cwd`.
    pub subfolder: PathBuf,
}

impl Repository {
    /// Each error reads "cause; fix".
    pub fn at(cwd: &Path) -> io::Result<Self> {
        privacy::check(cwd)?;
        if !cwd.is_dir() {
            return Err(Error::other("`runner.cwd` is not a folder; create it, or change the key"));
        }
        if checkout_of(cwd).is_none() {
            return Err(Error::other(
                "`runner.cwd` is not in a git repository; point it at a checkout, or remove `runner.worktree`",
            ));
        }
        let found = Git::from_folder(cwd).read(&[
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-common-dir",
            "--show-prefix",
        ])?;
        // An older git prints the option that it does not know.
        let [checkout, git_dir, subfolder] = Vec::from_iter(found.split('\n'))[..] else {
            return Err(Error::other("git is too old for `runner.worktree`; install 2.34 or later"));
        };
        Ok(Self { checkout: checkout.into(), git_dir: git_dir.into(), subfolder: subfolder.into() })
    }

    pub fn git(&self) -> Git {
        Git::for_checkout(&self.checkout)
    }

    /// The commit that a new branch starts from.
    pub fn start(&self, base: &str) -> io::Result<String> {
        let git = self.git();
        let Some(commit) = git.commit(base)? else {
            return Err(Error::other(match git.commit("HEAD")? {
                None => "the repository at `runner.cwd` has no commit; make a first one".to_owned(),
                Some(_) => format!(
                    "the repository at `runner.cwd` has no `{base}`; fetch or create it, or change `runner.worktree.base`"
                ),
            }));
        };
        if git.commit(&format!("refs/heads/{NAMESPACE}"))?.is_some() {
            return Err(Error::other(format!(
                "the repository's branch `{NAMESPACE}` keeps git from making branches under `{NAMESPACE}/`; rename it"
            )));
        }
        let folder = format!("{commit}:{}", self.subfolder.display());
        match git.find(&["rev-parse", "--verify", "--quiet", &folder])? {
            Some(_) => Ok(commit),
            None => Err(Error::other(format!(
                "`{base}` has no folder {}; commit a file in it, or change `runner.cwd`",
                self.subfolder.display()
            ))),
        }
    }

    /// The branch or tag that `base` names now. `HEAD` may be on another by the next run.
    pub fn reference(&self, base: &str) -> io::Result<Option<String>> {
        let full_name =
            ["rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", base];
        Ok(self.git().find(&full_name)?.filter(|name| name.starts_with("refs/")))
    }

    /// Turns a path from the runner's `cwd` into one from the top.
    pub fn locate(&self, copied: &Path) -> io::Result<PathBuf> {
        let mut path = self.subfolder.clone();
        let stays_inside = copied.components().all(|part| match part {
            Component::Normal(name) => {
                path.push(name);
                !name.eq_ignore_ascii_case(".git")
            }
            Component::ParentDir => path.pop(),
            _ => true,
        });
        Some(path).filter(|path| stays_inside && path.file_name().is_some()).ok_or_else(|| {
            let copied = copied.display();
            Error::other(format!("{copied} is not a file of the checkout; change `runner.worktree.copy`"))
        })
    }
}

/// The checkouts in which the runner's runs have to take turns.
pub fn checkouts_written_by(runner: &Runner) -> Vec<PathBuf> {
    let folders = runner.worktree.is_none().then_some(&runner.cwd).into_iter().chain(&runner.add_dirs);
    folders
        .filter(|_| runner.writes_files && !runner.shares_folder)
        .filter_map(|dir| checkout_of(dir))
        .collect()
}

/// Without git, which a user who has no `worktree` need not have.
fn checkout_of(folder: &Path) -> Option<PathBuf> {
    disk::resolved(folder).ancestors().find(|top| top.join(".git").exists()).map(Path::to_owned)
}
