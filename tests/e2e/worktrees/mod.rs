//! A git worktree for each thread, and taking turns without one.

mod making;
mod pruning;
mod replies;
mod turns;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Script, World, mentions};

fn configure(world: &World, cwd: &Path, worktree: Value) {
    let runner = json!({"cwd": cwd, "allowedTools": ["Read", "Edit", "Bash"], "worktree": worktree});
    world.configure(json!({"maxConcurrent": 4, "watchers": [mentions(json!({"runner": runner}))]}));
}

/// With the owner's checkout.
fn world_with(worktree: Value) -> (World, PathBuf) {
    let world = World::new();
    let checkout = world.repository("my site");
    configure(&world, &checkout, worktree);
    (world, checkout)
}

fn does(script: &str) -> Script {
    Script::start().shell(script).answer("Done.")
}

/// Waits for the task's end, and gives the request with the folder that it ran in.
#[track_caller]
fn ask(world: &World, under: &str, text: &str) -> (String, PathBuf) {
    let number = world.agents.count();
    let request = world.notes.add(under, &format!("[[claude]] {text}"));
    world.notes.reach(&request, "done");
    world.wait_for_state(&request, "closed");
    (request, world.agents.run(number).cwd)
}

#[track_caller]
fn error_of(world: &World, request: &str) -> String {
    let error = world.notes.reach(request, "error")["agent:error"].as_str().unwrap().to_owned();
    world.wait_for_state(request, "closed");
    error
}

fn branch(world: &World, tree: &Path) -> String {
    world.sh(tree, "git branch --show-current")
}

fn our_branches(world: &World, checkout: &Path) -> Vec<String> {
    world
        .sh(checkout, "git branch --list 'km/*' --format='%(refname:short)'")
        .lines()
        .map(String::from)
        .collect()
}

/// `lib`, which has the submodule `deep`.
fn add_submodules(world: &World, checkout: &Path) {
    world.repository("deep");
    world.sh(&world.repository("lib"), "git submodule -q add ../deep; git commit -qm Deep");
    world.sh(checkout, "git submodule -q add ../lib 'the lib'; git submodule -q update --init --recursive");
    world.sh(checkout, "git commit -qm Lib");
}
