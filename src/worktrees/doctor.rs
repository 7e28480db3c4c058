//! `doctor`'s checks: each runner's repository, and the room that the worktrees take.

use std::path::Path;

use super::plan::Plan;
use super::tree::Tree;
use crate::config::{Config, WorktreeSettings};
use crate::limits::WORKTREES_WARNING_BYTES;
use crate::util::check::Check;
use crate::util::disk;
use crate::util::text::{self, counted};

pub fn doctor(config: &Config) -> Vec<Check> {
    let (dir, mut checks) = (config.worktrees_dir(), Vec::new());
    for watcher in config.watchers.iter().filter(|watcher| !watcher.notify_only) {
        for runner in &watcher.runners {
            let name = format!("worktree {}", watcher.name);
            checks.extend(
                runner.worktree.as_ref().map(|settings| repository(&name, &dir, &runner.cwd, settings)),
            );
        }
    }
    checks.dedup_by(|one, other| (&one.name, &one.detail) == (&other.name, &other.detail));
    checks.extend(size(&dir));
    checks
}

fn repository(name: &str, dir: &Path, cwd: &Path, settings: &WorktreeSettings) -> Check {
    let Plan { repository, copy, .. } = match Plan::new(dir, cwd, settings, "", None) {
        Ok(plan) => plan,
        Err(cause) => return Check::error(name, cause, "make `git status` work in `runner.cwd`"),
    };
    for path in copy {
        let is_ignored = || repository.git().find(&["check-ignore", "--", &format!("./{}", path.display())]);
        if !repository.checkout.join(&path).exists() {
            let detail = format!("the checkout has no {} to copy", path.display());
            return Check::warn(name, detail, "create it, or change `runner.worktree.copy`");
        } else if is_ignored().is_ok_and(|ignored| ignored.is_none()) {
            let detail = format!("git does not ignore {}, so an agent may commit its copy", path.display());
            return Check::warn(name, detail, "add it to .gitignore, or change `runner.worktree.copy`");
        }
    }
    Check::ok(name, format!("branches start from {} of {}", settings.base, repository.checkout.display()))
}

fn size(dir: &Path) -> Option<Check> {
    const NAME: &str = "worktrees";
    let count = match Tree::all_in(dir) {
        Ok(trees) => trees.iter().filter(|tree| tree.path().exists()).count(),
        Err(cause) => {
            let detail = format!("cannot read {}: {cause}", dir.display());
            return Some(Check::fail(NAME, detail, "check that folder's permissions"));
        }
    };
    let bytes = disk::size(dir);
    let detail =
        format!("{} in {}, at {}", text::bytes(bytes), counted(count as u32, "worktree"), dir.display());
    (count > 0).then(|| match bytes {
        ..WORKTREES_WARNING_BYTES => Check::ok(NAME, detail),
        _ => Check::warn(NAME, detail, "run `km-agent-dispatch worktrees prune`, and look at what it keeps"),
    })
}
