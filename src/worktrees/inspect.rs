//! What a worktree holds that is nowhere else.

use std::fs;
use std::io::{self, Error};
use std::path::PathBuf;

use super::git::{Git, entries};
use super::tree::{Record, Tree, modified, unmerged_commits};
use super::wire::State;
use crate::util::text::counted;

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
    pub git: Git,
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
    let trusted = filters(&Git::of(&record.git_dir))?;
    let (mut found, mut tops) = (Vec::new(), vec![tree.path().canonicalize()?]);
    while let Some(top) = tops.pop() {
        let git = Git::at(&top);
        if entries(&filters(&git)?).any(|filter| !entries(&trusted).any(|known| known == filter)) {
            return Err(Error::other(
                "its git config has a filter that yours does not; read that config before you run git in it",
            ));
        }
        let index = index(&git)?;
        let folders = index.submodules.iter().filter_map(|(path, _)| top.join(path).canonicalize().ok());
        tops.extend(folders.filter(|sub| sub.starts_with(&top) && *sub != top && sub.join(".git").exists()));
        found.push(Checkout { git, index });
    }
    Ok(found)
}

/// Whether a file is changed, staged or untracked. An ignored one does not count.
pub fn has_uncommitted_work(checkouts: &[Checkout]) -> io::Result<bool> {
    for Checkout { git, index } in checkouts {
        // git does not look into the folder of a submodule that is not checked out.
        let has_strays = |folder: PathBuf| {
            !folder.join(".git").exists()
                && fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some())
        };
        let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"];
        if index.submodules.iter().map(|(path, _)| git.folder().join(path)).any(has_strays)
            || !git.read(&status)?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a tree that no run is using.
pub fn state(tree: &Tree, record: &Record) -> io::Result<Finding> {
    let own_git_dir = tree.own_git_dir(&record.git_dir);
    if record.is_incomplete {
        return Ok((State::Incomplete, None));
    }
    if own_git_dir.join("locked").exists() {
        return Ok((State::Locked, Some("`git worktree lock` holds it".into())));
    }
    let has_folder = tree.path().try_exists()?;
    if has_folder && let Some(finding) = work_in_folder(&checkouts(tree, record)?, record)? {
        return Ok(finding);
    }
    if !own_git_dir.try_exists()? {
        return Ok((State::Removed, None));
    }
    let git = Git::of(&own_git_dir);
    Ok(match unmerged_commits(&git, "HEAD")? {
        1.. if git.count(&["HEAD", "--not", "--branches", "--tags", "--remotes"])? > 0 => {
            (State::Detached, Some("its HEAD has commits that are on no branch".into()))
        }
        _ if !has_folder => (State::Removed, None),
        0 => (State::Clean, None),
        commits => (State::Unmerged, Some(format!("{} only on its branch", counted(commits, "commit")))),
    })
}

fn work_in_folder(checkouts: &[Checkout], record: &Record) -> io::Result<Option<Finding>> {
    let uncommitted = |detail| Ok(Some((State::Uncommitted, Some(detail))));
    if has_uncommitted_work(checkouts)? {
        return uncommitted("it has uncommitted or untracked files".into());
    }
    for (position, Checkout { git, index }) in checkouts.iter().enumerate() {
        let (top, is_submodule) = (git.folder(), position > 0);
        // A sparse checkout marks the files that it leaves out in the same way.
        if let Some(file) = index.overlooked.iter().find(|file| top.join(file).exists()) {
            return uncommitted(format!("git has been told to overlook changes to {}", file.display()));
        }
        if is_submodule && git.count(&["--exclude=refs/tags/*", "--all", "--not", "--remotes"])? > 0 {
            let name = top.file_name().unwrap_or_default().display();
            return Ok(Some((State::Detached, Some(format!("the submodule {name} has unpushed commits")))));
        }
        let mut copies = record.copies.iter().filter(|_| !is_submodule);
        if let Some((file, _)) =
            copies.find(|(file, then)| modified(&top.join(file)).is_some_and(|now| now != **then))
        {
            return uncommitted(format!("its copy of {} has been changed", file.display()));
        }
    }
    Ok(None)
}
