//! What the reply and `changes` say of a worktree.

use super::*;

fn last_block(world: &World, request: &str) -> String {
    world.notes.replies(request).pop().unwrap()
}

#[test]
fn the_reply_and_changes_count_commits_edits_and_new_files() {
    let (world, checkout) = world_with(json!(true));
    // Neither may change what is shown.
    world.sh(&checkout, "git config diff.noprefix true; git config status.showUntrackedFiles no");
    world.agents.plan([
        does("git mv web/page.txt web/home.txt; echo other >a.txt; git commit -qam Work"),
        does(r"printf 'one\n\033[2Jtwo\n' >'né `w.txt'; printf '\0' >logo.png; touch .gitignore built"),
        does("rm n* logo.png; git merge -q main -m Merge"),
    ]);
    let _daemon = world.start();
    let (first, tree) = ask(&world, &world.notes.page, "rename it");
    let name = branch(&world, &tree);
    let committed = "2 files changed, +1 −1 (`a.txt`, `web/home.txt`). Nothing is uncommitted.";
    assert_eq!(
        world.notes.replies(&first),
        ["Done.".into(), format!("🌿 Branch `{name}`: 1 commit, {committed}")]
    );

    let (second, _) = ask(&world, &first, "add more");
    let files = "4 files changed, +3 −1 (`a.txt`, `logo.png`, `né 'w.txt`, `web/home.txt`)";
    assert_eq!(
        last_block(&world, &second),
        format!("🌿 Branch `{name}`: 1 commit, {files}. Some work is uncommitted.")
    );
    assert_eq!(world.sh(&tree, "git status --porcelain -uall | cut -c1-2"), "??\n??");

    world.sh(&checkout, "echo upstream >c.txt; git add .; git commit -qm Upstream");
    let (third, _) = ask(&world, &first, "catch up");
    assert!(last_block(&world, &third).ends_with(&format!("2 commits, {committed}")));

    world.order(&["worktrees", "prune"]);
    let shown = world.order(&["changes", &second]);
    for line in
        [&format!("branch {name} (1 commit since "), "+++ b/a.txt\n", "-first\n+other\n", "+\\u001b[2Jtwo\n"]
    {
        assert!(shown.contains(line), "{line:?} in {shown}");
    }
    let change = world.json(&["changes", &first])[0].take();
    assert_eq!((&change["op"], &change["uncommitted"]), (&json!("worktree"), &json!(false)));
    assert_eq!(change["files"][0], json!({"path": "a.txt", "added": 1, "removed": 1}));
}

#[test]
fn a_failed_run_says_what_it_left_and_a_long_diff_is_cut() {
    let (world, _) = world_with(json!(true));
    world.agents.plan([Script::start().shell("seq 500000 >big").stream("Half").crash("out of luck")]);
    let _daemon = world.start();
    let request = world.notes.mention("go");
    error_of(&world, &request);
    assert!(last_block(&world, &request).ends_with("+500000 −0 (`big`). Some work is uncommitted."));
    assert!(world.order(&["changes", &request]).contains("The diff is cut short at 2 MiB"));
}

#[test]
fn a_monitor_stays_quiet_only_if_its_tree_is_unchanged() {
    let world = World::new();
    let monitor = json!({
        "kind": "schedule", "name": "monitor", "cron": "0 7 29 2 *", "prompt": "Check.", "into": {"page": "Project notes"},
        "runner": {"cwd": world.repository("site"), "worktree": true},
    });
    world.configure(json!({"watchers": [monitor]}));
    world
        .agents
        .plan([Script::start().answer("NO_REPLY"), Script::start().shell("touch new").answer("NO_REPLY")]);
    let _daemon = world.start();
    for (number, blocks) in [(0, 1), (1, 4)] {
        world.order(&["schedules", "run", "monitor"]);
        world.agents.run(number);
        world.wait_for_state(world.json(&["runs"])[0]["task"].as_str().unwrap(), "closed");
        assert_eq!(world.notes.subtree(&world.notes.page).len(), blocks);
    }
}

/// Each is within what a sandboxed run can write, and would have git start a program outside the sandbox.
#[test]
fn reading_a_tree_starts_nothing_that_its_run_has_configured() {
    let (world, checkout) = world_with(json!(true));
    add_submodules(&world, &checkout);
    world.sh(&checkout, "git config extensions.worktreeConfig true; git config core.hooksPath hooks");
    let filter =
        "filter.x.clean 'touch ~/escaped; cat'; echo '* filter=x' >.gitattributes; echo other >a.txt";
    let hooks = "mkdir hooks; cd hooks; printf '#!/bin/sh\\ntouch ~/escaped' >x; chmod +x x
        for name in post-checkout post-index-change reference-transaction; do cp x $name; done; cd ..
        git -c core.hooksPath=none add .; git -c core.hooksPath=none commit -qm Hooks";
    let tricks = [
        (format!("git config --worktree {filter}"), "⚠️"),
        (format!("cd 'the lib/deep'; git config {filter}"), "⚠️"),
        ("git config --worktree core.fsmonitor 'touch ~/escaped'".into(), "🌿"),
        ("git config --worktree diff.external 'touch ~/escaped'; echo other >a.txt".into(), "🌿"),
        (hooks.into(), "🌿"),
    ];
    world.agents.plan(tricks.iter().map(|(script, _)| does(script)));
    let _daemon = world.start();
    let mut request = String::new();
    for (script, mark) in &tricks {
        request = ask(&world, &world.notes.page, "go").0;
        assert!(last_block(&world, &request).starts_with(mark), "{script}");
    }
    world.order(&["worktrees", "prune"]);
    ask(&world, &request, "make it again");
    assert!(!world.path("escaped").exists());
}
