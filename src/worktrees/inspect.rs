//! What a worktree holds that is nowhere else.

use std::fs;
use std::io::{self, Error};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::git::{Git, entries};
use super::tree::{Record, Tree, modified};
use super::wire::State;
use crate::util::disk;
use crate::util::private_file::if_found;
use crate::util::text::counted;

/// While one of these is in a git folder, work is under way, and may have changes put aside.
const OPERATIONS: [&str; 5] = ["rebase-merge", "rebase-apply", "MERGE_HEAD", "MERGE_AUTOSTASH", "sequencer"];

/// A state, and what the owner needs to know about it.
pub type Finding = (State, Option<String>);

#[derive(Default)]
pub struct Index {
    /// Each with its commit.
    pub submodules: Vec<(PathBuf, String)>,
    /// Files whose changes git has been told to overlook.
    overlooked: Vec<PathBuf>,
}

/// The tree itself, or a submodule in it.
pub struct Checkout {
    git: Git,
    git_dir: PathBuf,
    index: Index,
}

pub fn index(git: &Git) -> io::Result<Index> {
    let mut index = Index::default();
    for entry in entries(&git.read(&["ls-files", "-z", "-v", "--stage"])?) {
        let (fields, path) = entry.split_once('\t').unwrap_or_default();
        match Vec::from_iter(fields.split(' '))[..] {
            [_, "160000", commit, _] => index.submodules.push((path.into(), commit.into())),
            ["h" | "s" | "S", ..] => index.overlooked.push(path.into()),
            _ => {}
        }
    }
    Ok(index)
}

pub fn check_known(tree: &Tree, record: &Record) -> io::Result<()> {
    if tree.path().join(".git").exists() && tree.own_git_dir(&record.git_dir).exists() {
        return Ok(());
    }
    Err(Error::other(
        "git no longer knows this worktree; save what you need from its folder, which `worktrees` names, and delete that",
    ))
}

/// The tree, and then its submodules.
///
/// git runs a filter's program to compare a file. A run can change where its tree's config comes from, and we are outside
/// its sandbox. So a filter that the owner's repository does not have is an error.
pub fn checkouts(tree: &Tree, record: &Record) -> io::Result<Vec<Checkout>> {
    check_known(tree, record)?;
    let filters = |git: &Git| {
        git.find(&["config", "-z", "--get-regexp", r"^(filter|lfs\.extension)\."])
            .map(Option::unwrap_or_default)
    };
    let trusted = filters(&record.git())?;
    let (mut found, mut tops) = (Vec::new(), vec![tree.path().canonicalize()?]);
    while let Some(top) = tops.pop() {
        let git = Git::for_checkout(&top);
        if entries(&filters(&git)?).any(|filter| !entries(&trusted).any(|known| known == filter)) {
            return Err(Error::other(
                "its git config has a filter that yours does not; read that config before you run git in it",
            ));
        }
        let index = index(&git)?;
        let folders = index.submodules.iter().filter_map(|(path, _)| top.join(path).canonicalize().ok());
        tops.extend(folders.filter(|sub| sub.starts_with(&top) && *sub != top && sub.join(".git").exists()));
        let git_dir = git.read(&["rev-parse", "--absolute-git-dir"])?.into();
        found.push(Checkout { git, git_dir, index });
    }
    Ok(found)
}

/// Whether a file is changed, staged or untracked. An ignored one does not count.
pub fn has_uncommitted_work(checkouts: &[Checkout]) -> io::Result<bool> {
    for Checkout { git, git_dir, index } in checkouts {
        // git does not look into the folder of a submodule that is not checked out.
        let has_strays = |folder: PathBuf| {
            !folder.join(".git").exists()
                && fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some())
        };
        let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"];
        if index.submodules.iter().map(|(path, _)| git.folder().join(path)).any(has_strays)
            || OPERATIONS.iter().any(|name| git_dir.join(name).exists())
            || !git.read(&status)?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a tree that no run is using.
pub fn state(tree: &Tree, record: &Record) -> io::Result<Finding> {
    if record.is_incomplete {
        return Ok((State::Incomplete, None));
    }
    let (own_git_dir, has_folder) = (tree.own_git_dir(&record.git_dir), tree.path().try_exists()?);
    if !has_folder && !own_git_dir.try_exists()? {
        return Ok((State::BranchOnly, None));
    }
    if let Some(reason) = taken_by_owner(tree, &own_git_dir)? {
        return Ok((State::Locked, Some(reason.into())));
    }
    let checkouts = if has_folder { checkouts(tree, record)? } else { Vec::new() };
    if let Some(work) = work_in_files(&checkouts, record)? {
        return Ok((State::Uncommitted, Some(work)));
    }
    if let Some(commits) = unsaved_commits(&own_git_dir, &checkouts)? {
        return Ok((State::UnsavedCommits, Some(commits.into())));
    }
    if !has_folder {
        return Ok((State::BranchOnly, None));
    }
    let tip = Git::for_git_dir(&own_git_dir).read(&["rev-parse", "--verify", "HEAD"])?;
    Ok(match record.unmerged_commits(&tip)? {
        0 => (State::Clean, None),
        commits => (State::Unmerged, Some(format!("{} not merged", counted(commits, "commit")))),
    })
}

fn taken_by_owner(tree: &Tree, own_git_dir: &Path) -> io::Result<Option<&'static str>> {
    if own_git_dir.join("locked").exists() {
        return Ok(Some("`git worktree lock` holds it"));
    }
    let link = if_found(fs::read_to_string(own_git_dir.join("gitdir")))?;
    let place = link.map(|link| disk::resolved(&own_git_dir.join(link.trim_end())));
    let is_moved = place.is_some_and(|place| place.is_file() && place != tree.path().join(".git"));
    Ok(is_moved.then_some("it has been moved to where `git worktree list` shows"))
}

fn work_in_files(checkouts: &[Checkout], record: &Record) -> io::Result<Option<String>> {
    let Some(top) = checkouts.first().map(|tree| tree.git.folder()) else { return Ok(None) };
    if has_uncommitted_work(checkouts)? {
        return Ok(Some("it has uncommitted or untracked work".into()));
    }
    for Checkout { git, index, .. } in checkouts {
        // A sparse checkout marks the files that it leaves out in the same way.
        if let Some(file) = index.overlooked.iter().find(|file| git.folder().join(file).exists()) {
            return Ok(Some(format!("git has been told to overlook changes to {}", file.display())));
        }
    }
    for (file, then) in &record.copies {
        if modified(&top.join(file)).is_some_and(|now| now != *then) {
            return Ok(Some(format!("its copy of {} has been changed", file.display())));
        }
    }
    // Agents keep worktrees of their own in an ignored folder.
    let listed = record.git().read(&["worktree", "list", "--porcelain"])?;
    let mut others = listed.lines().filter_map(|line| line.strip_prefix("worktree ")).map(Path::new);
    let inner = others.find(|other| other.starts_with(top) && *other != top && other.exists());
    Ok(inner.map(|inner| format!("it holds the worktree {}", inner.display())))
}

fn unsaved_commits(own_git_dir: &Path, checkouts: &[Checkout]) -> io::Result<Option<&'static str>> {
    if Git::for_git_dir(own_git_dir).count(&["HEAD", "--not", "--branches", "--tags", "--remotes"])? > 0 {
        return Ok(Some("its HEAD has commits that are on no branch"));
    }
    // `git submodule update` keeps its clones here, whether or not they are checked out.
    let kept = WalkDir::new(own_git_dir.join("modules")).into_iter().flatten().map(|entry| entry.into_path());
    let kept = kept.filter(|folder| folder.join("HEAD").is_file() && folder.join("objects").is_dir());
    for git_dir in checkouts.iter().skip(1).map(|submodule| submodule.git_dir.clone()).chain(kept) {
        // git fails if the folder that the clone's config names is gone.
        let git = Git::for_git_dir(&git_dir).with("GIT_WORK_TREE", &git_dir);
        // The log counts, since a submodule's commits are often on no branch, and only the outer commits name them.
        if git.count(&["--exclude=refs/tags/*", "--all", "--reflog", "--not", "--remotes"])? > 0 {
            return Ok(Some("a submodule has commits that are not pushed"));
        }
    }
    Ok(None)
}
