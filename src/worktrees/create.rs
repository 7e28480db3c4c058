//! Making a worktree, or making it again. It runs in the supervisor, before the agent.

use std::fs::{self, File};
use std::io::{self, Error};
use std::path::Path;
use std::process::Command;

use super::git::{Git, entries};
use super::inspect;
use super::plan::Plan;
use super::tree::{Base, Record, modified};
use crate::util::disk;
use crate::util::private_file::if_found;
use crate::util::time::wall_clock;

/// Runs the steps that change something or take long, so that Stop and the time limit end them.
pub trait Supervisor {
    /// With the environment that the agent will get.
    fn like_agent(&self, program: &Path) -> Command;

    /// `name` is for the error, which has the step's last lines.
    fn run(&mut self, name: &str, command: &mut Command) -> io::Result<()>;
}

/// Leaves the tree ready for its agent, and returns the lock to hold until the run's end.
///
/// A tree is incomplete until its `setup` has passed. So after a kill at any point, it is cleared and made again.
pub fn prepare(plan: &Plan, supervisor: &mut dyn Supervisor) -> io::Result<File> {
    let (tree, now) = (&plan.tree, wall_clock());
    let lock = tree.lock()?;
    let mut record = match tree.record()? {
        Some(record) => record,
        None => Record {
            thread: plan.thread.clone(),
            request: plan.request.clone(),
            git_dir: plan.repository.git_dir.clone(),
            branch: plan.new_branch(),
            base: Base {
                commit: plan.repository.git().commit(&plan.base)?,
                reference: plan.repository.reference(&plan.base)?,
            },
            created_at: now,
            used_at: now,
            is_incomplete: false,
            copies: Default::default(),
        },
    };
    // This fails unless the folder is empty, and an empty one is as good as gone.
    let _ = fs::remove_dir(tree.path());
    if tree.path().try_exists()? && !record.is_incomplete {
        inspect::check_known(tree, &record)?;
    } else {
        let (state, detail) = inspect::state(tree, &record)?;
        if !state.may_be_pruned() {
            return Err(Error::other(format!(
                "its worktree cannot be made again, since {}; save what you need, and `git worktree remove` it",
                detail.unwrap_or_default()
            )));
        }
        if let Err(cause) = create(plan, &mut record, supervisor) {
            // So that the next try starts from the base as it is then, which may have the fix.
            let _ = tree.remove(record);
            return Err(cause);
        }
    }
    // A sandbox can be given only folders that exist, and git deletes these when it packs refs.
    plan.ref_folders().chain([plan.cwd()]).try_for_each(fs::create_dir_all)?;
    tree.save(&Record { used_at: now, is_incomplete: false, ..record })?;
    Ok(lock)
}

fn create(plan: &Plan, record: &mut Record, supervisor: &mut dyn Supervisor) -> io::Result<()> {
    let (tree, checkout) = (plan.tree.path(), &plan.repository.checkout);
    add(plan, record, supervisor)?;
    supervisor.run("git reset", &mut Git::for_checkout(tree).command(&["reset", "--hard", "--quiet"]))?;
    clone_submodules(checkout, tree, supervisor)?;
    let mut copied = Vec::new();
    for path in &plan.copy {
        if copy(&checkout.join(path), &tree.join(path), tree, supervisor)? {
            copied.push(path);
        }
    }
    if let Some((program, args)) = plan.setup.split_first() {
        // As in a shell, a name without a slash is left for PATH.
        let program = if program.contains('/') { plan.cwd().join(program) } else { program.into() };
        supervisor.run("setup", supervisor.like_agent(&program).args(args).current_dir(plan.cwd()))?;
    }
    record.copies =
        copied.into_iter().filter_map(|path| Some((path.clone(), modified(&tree.join(path))?))).collect();
    Ok(())
}

/// Registers the tree with git, on the thread's branch if it has one. It has no files yet.
fn add(plan: &Plan, record: &mut Record, supervisor: &mut dyn Supervisor) -> io::Result<()> {
    let (tree, git) = (&plan.tree, plan.repository.git());
    tree.clear(record)?;
    // A git that was killed leaves the lock of its branch.
    for folder in plan.ref_folders() {
        for file in if_found(fs::read_dir(folder))?.into_iter().flatten() {
            let file = file?.path();
            if file.extension().is_some_and(|extension| extension == "lock") {
                fs::remove_file(file)?;
            }
        }
    }
    let mut add = git.command(&["worktree", "add", "--quiet", "--no-checkout"]);
    if let Some(branch) = tree.last_branch(record)? {
        let checked_out_at =
            git.read(&["for-each-ref", "--format=%(worktreepath)", &format!("refs/heads/{branch}")])?;
        if !checked_out_at.is_empty() {
            return Err(Error::other(format!(
                "you have {branch} checked out; switch to another branch, and ask again"
            )));
        }
        add.arg("--").arg(tree.path()).arg(&branch);
        record.branch = branch;
    } else {
        let start = plan.repository.start(&plan.base)?;
        record.branch = plan.new_branch();
        add.args(["-b", &record.branch, "--"]).arg(tree.path()).arg(&start);
        record.base = Base { commit: Some(start), reference: plan.repository.reference(&plan.base)? };
    }
    tree.save(record)?;
    // git fails if it finds another worktree half registered, so these take turns.
    let turn = File::open(tree.path().parent().unwrap_or(tree.path()))?;
    turn.lock()?;
    supervisor.run("git worktree add", &mut add)
}

/// Clones those that the owner has checked out, from the owner's copies. `git submodule update` would need the network
/// and a login, and would write to the owner's config.
fn clone_submodules(checkout: &Path, tree: &Path, supervisor: &mut dyn Supervisor) -> io::Result<()> {
    for (path, commit) in inspect::index(&Git::for_checkout(tree))?.submodules {
        let (source, target) = (checkout.join(&path), tree.join(&path));
        if !source.join(".git").exists() {
            continue;
        }
        let name = &format!("the submodule {}", path.display());
        let mut clone =
            Git::from_folder(tree).command(&["clone", "--quiet", "--no-checkout", "--origin=checkout"]);
        supervisor.run(name, clone.arg("--").args([&source, &target]))?;
        let git = Git::for_checkout(&target);
        // Its address, and the settings by which a partial clone fetches what it lacks.
        let of_origin = ["config", "-z", "--local", "--get-regexp", r"^remote\.origin\."];
        let settings = Git::for_checkout(&source).find(&of_origin)?.unwrap_or_default();
        for (key, value) in entries(&settings).filter_map(|entry| entry.split_once('\n')) {
            git.read(&["config", "--add", key, value])?;
        }
        if git.commit(&commit)?.is_none() {
            supervisor.run(name, &mut git.command(&["fetch", "--quiet", "origin", &commit]))?;
        }
        // Or a commit that is on none of the owner's branches would count as made here.
        for commit in git.commit("HEAD")?.iter().chain([&commit]) {
            git.read(&["update-ref", &format!("refs/remotes/cloned/{commit}"), commit])?;
        }
        supervisor.run(name, &mut git.command(&["checkout", "--quiet", "--detach", &commit]))?;
        clone_submodules(&source, &target, supervisor)?;
    }
    Ok(())
}

/// False if the owner has no such file, or the branch has its own.
fn copy(source: &Path, target: &Path, tree: &Path, supervisor: &mut dyn Supervisor) -> io::Result<bool> {
    if !source.exists() || target.symlink_metadata().is_ok() {
        return Ok(false);
    }
    if !disk::resolved(target).starts_with(tree) {
        let path = target.strip_prefix(tree).unwrap_or(target).display();
        return Err(Error::other(format!(
            "a link leads {path} out of the worktree; change `runner.worktree.copy`"
        )));
    }
    fs::create_dir_all(target.parent().unwrap_or(tree))?;
    supervisor.run("copy", Command::new("/bin/cp").arg("-RHp").args([source, target])).map(|()| true)
}
