//! What a worktree holds at the end of a run, and the paragraph that tells the owner.

use std::fs::{self, File};
use std::io;

use serde::{Deserialize, Serialize};

use super::git::{Git, entries};
use super::inspect;
use super::plan::Plan;
use super::tree::Record;
use super::wire::{ChangedFile, Diff};
use crate::limits::MAX_PATCH_BYTES;
use crate::util::private_file::read_at_most;
use crate::util::text::{clean_line, counted};

const MAX_LISTED: usize = 5;
const MAX_NAME_CHARS: usize = 80;
const MAX_CAUSE_CHARS: usize = 300;

/// Kept in the run's folder, so that it outlasts the tree and later runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summary {
    Diff(Diff),
    Unreadable { branch: String, cause: String },
}

impl Summary {
    /// `None` if the run never had its tree.
    pub fn take(plan: &Plan) -> Option<Self> {
        let record =
            plan.tree.record().ok()?.filter(|record| !record.is_incomplete && plan.tree.path().exists())?;
        Some(match diff(plan, &record) {
            Ok(diff) => Self::Diff(diff),
            Err(cause) => Self::Unreadable { branch: record.branch, cause: cause.to_string() },
        })
    }

    pub fn is_news(&self) -> bool {
        !matches!(self, Self::Diff(diff) if diff.commits == 0 && diff.files.is_empty() && !diff.uncommitted)
    }

    /// In markdown. It does not say where the tree is, since a board's comment can be public.
    pub fn paragraph(&self) -> String {
        let diff = match self {
            Self::Diff(diff) => diff,
            Self::Unreadable { branch, cause } => {
                let cause = clean_line(cause, MAX_CAUSE_CHARS);
                return format!("⚠️ The worktree of the branch {} cannot be read: {cause}", code(branch));
            }
        };
        let branch =
            diff.branch.as_ref().map_or("On no branch".into(), |name| format!("Branch {}", code(name)));
        let sum = |lines: fn(&ChangedFile) -> Option<u32>| {
            diff.files.iter().filter_map(lines).map(u64::from).sum::<u64>()
        };
        let mut names = Vec::from_iter(diff.files.iter().take(MAX_LISTED).map(|file| code(&file.path)));
        names.extend((diff.files.len() > MAX_LISTED).then(|| "and more".into()));
        let files = match diff.files.len() {
            0 => "no file changed".into(),
            count => format!(
                "{} changed, +{} −{} ({})",
                counted(count as u32, "file"),
                sum(|file| file.added),
                sum(|file| file.removed),
                names.join(", ")
            ),
        };
        let rest = if diff.uncommitted { "Some work is uncommitted" } else { "Nothing is uncommitted" };
        format!("🌿 {branch}: {}, {files}. {rest}.", counted(diff.commits, "commit"))
    }
}

fn code(name: &str) -> String {
    format!("`{}`", clean_line(&name.replace('`', "'"), MAX_NAME_CHARS))
}

fn diff(plan: &Plan, record: &Record) -> io::Result<Diff> {
    let uncommitted = inspect::has_uncommitted_work(&inspect::checkouts(&plan.tree, record)?)?;
    let git = Git::for_checkout(plan.tree.path());
    let base = base(&git, record)?;

    // git compares only files that an index lists, so the untracked ones are added to a copy of it.
    let scratch = tempfile::tempdir()?;
    let (index, copy) = (plan.tree.own_git_dir(&record.git_dir).join("index"), scratch.path().join("index"));
    fs::copy(&index, &copy)?;
    // By its time git knows which files may have changed within the same second.
    File::options().write(true).open(&copy)?.set_modified(fs::metadata(index)?.modified()?)?;
    let git = git.with("GIT_INDEX_FILE", &copy);
    // Or a file that was only touched would count as changed.
    git.run(&["update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"], &[0, 1])?;
    if uncommitted {
        // What cannot be added, such as a new repository with no commit, is only left out of the diff.
        git.run(&["add", "--all", "--sparse", "--intent-to-add", "--ignore-errors"], &[0, 1, 128])?;
    }

    // Unlike `git diff`, this follows none of the user's settings, and starts no program to show a file.
    let compare = ["diff-index", "--ignore-submodules=dirty", "--find-renames", &base];
    let files = changed_files(&git.read(&[&compare[..], &["--numstat", "-z", "--"]].concat())?);
    let (_, patch) = git.run(&[&compare[..], &["--patch", "--"]].concat(), &[0])?;
    Ok(Diff {
        branch: git.branch()?,
        commits: git.count(&["HEAD", "--not", &base])?,
        base,
        uncommitted,
        files,
        is_cut_short: patch.metadata()?.len() > MAX_PATCH_BYTES as u64,
        patch: String::from_utf8_lossy(&read_at_most(patch, MAX_PATCH_BYTES)?).into_owned(),
    })
}

/// As for a pull request: what the branch has taken in from its base since it started is not its change.
fn base(git: &Git, record: &Record) -> io::Result<String> {
    let bases = record.base_commits()?;
    let args = Vec::from_iter(["merge-base", "HEAD"].into_iter().chain(bases.iter().map(String::as_str)));
    let shared = if bases.is_empty() { None } else { git.find(&args)? };
    shared.ok_or_else(|| io::Error::other("it has no commit in common with its base"))
}

fn changed_files(numstat: &str) -> Vec<ChangedFile> {
    let (mut entries, mut files) = (entries(numstat), Vec::new());
    while let Some(entry) = entries.next() {
        let [added, removed, path] = Vec::from_iter(entry.splitn(3, '\t'))[..] else { continue };
        // A renamed file's old and new names follow as entries of their own.
        let path = if path.is_empty() { entries.nth(1).unwrap_or_default() } else { path };
        files.push(ChangedFile {
            path: path.into(),
            added: added.parse().ok(),
            removed: removed.parse().ok(),
        });
    }
    files
}
