//! `worktrees`, `worktrees prune`, and the daemon's own pruning.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::*;
use crate::harness::now_ms;

fn entry_for(list: &Value, thread: &str) -> Value {
    list.as_array().unwrap().iter().find(|entry| entry["thread"] == thread).unwrap().clone()
}

#[test]
fn prune_removes_only_what_is_also_elsewhere() {
    let (world, checkout) = world_with(json!({"copy": [".env"]}));
    add_submodules(&world, &checkout);
    world.sh(
        &checkout,
        "echo key >.env; git config status.showUntrackedFiles no; git config diff.ignoreSubmodules all",
    );
    let commit = "git commit -qm Work --allow-empty";
    let cases = [
        ("touch built", "clean", "removed"),
        (&format!("{commit} -m copied; git branch copy"), "unmerged", "branch-kept"),
        (
            &format!("{commit} -m pushed; git update-ref refs/remotes/origin/x HEAD"),
            "unmerged",
            "branch-kept",
        ),
        (commit, "unmerged", "branch-kept"),
        ("rm -rf \"$PWD\"", "branch-only", "removed"),
        ("mkdir -p built/cache; touch built/cache/file; chmod 500 built/cache", "clean", "removed"),
        ("git worktree add -q built/inner -b inner", "uncommitted", "kept"),
        (
            &format!(
                "{commit} -m paused; echo other >a.txt; git rebase -q --autostash -f -x false main || true"
            ),
            "uncommitted",
            "kept",
        ),
        (&format!("cd 'the lib'; {commit} -m left; git switch -q --detach HEAD~"), "unsaved-commits", "kept"),
        ("echo other >a.txt", "uncommitted", "kept"),
        ("echo other >a.txt; git add a.txt; echo first >a.txt", "uncommitted", "kept"),
        ("touch new", "uncommitted", "kept"),
        ("git init -q inner", "uncommitted", "kept"),
        ("git update-index --assume-unchanged a.txt; echo other >a.txt", "uncommitted", "kept"),
        ("echo another key >>.env", "uncommitted", "kept"),
        ("touch 'the lib/deep/new'", "uncommitted", "kept"),
        ("rm -rf 'the lib/.git'", "uncommitted", "kept"),
        (&format!("git switch -q --detach; {commit} -m detached"), "unsaved-commits", "kept"),
        (
            &format!("(cd 'the lib'; {commit}); git update-index 'the lib'; {commit}"),
            "unsaved-commits",
            "kept",
        ),
        ("cd 'the lib'; echo other >a.txt; git stash -q", "unsaved-commits", "kept"),
        ("git worktree lock .", "locked", "kept"),
    ];
    let mut daemon = world.start();
    let trees = cases.map(|(script, ..)| (ask(&world, &world.notes.page, "go"), script));
    let names = trees.each_ref().map(|((_, tree), _)| branch(&world, tree));
    trees.iter().for_each(|((_, tree), script)| _ = world.sh(tree, script));
    daemon.kill();

    let (listed, pruned) = (world.json(&["worktrees"]), world.json(&["worktrees", "prune"]));
    let branches = our_branches(&world, &checkout);
    for ((((thread, tree), script), (_, state, outcome)), name) in trees.iter().zip(cases).zip(names) {
        assert_eq!(entry_for(&listed, thread)["state"], state, "{script}");
        assert_eq!(entry_for(&pruned, thread)["outcome"], outcome, "{script}");
        assert_eq!(
            (tree.exists(), branches.contains(&name)),
            (outcome == "kept", outcome != "removed"),
            "{script}"
        );
    }
    assert_eq!(world.sh(&checkout, "git worktree prune -nv 2>&1"), "");
}

#[test]
fn a_branch_goes_once_it_is_merged_and_a_tree_once_its_thread_is_closed() {
    let (world, checkout) = world_with(json!(true));
    assert_eq!(world.order(&["worktrees"]), "there are no worktrees\n");
    world
        .agents
        .plan([does("git commit -qm Work --allow-empty"), Script::start().gate("go").answer("Done.")]);
    let _daemon = world.start();
    let (thread, tree) = ask(&world, &world.notes.page, "add a footer");
    let (name, path) = (branch(&world, &tree), tree.to_str().unwrap());
    let (listed, page) = (world.json(&["worktrees"])[0].take(), world.order(&["worktrees"]));
    assert_eq!([&listed["thread"], &listed["branch"], &listed["path"]], [&thread, &name, path]);
    assert!(listed["sizeBytes"].as_u64() > Some(0) && listed["ageMs"].as_u64() < Some(60_000));
    assert!([&thread, &name, path, "KiB", "unmerged"].iter().all(|text| page.contains(text)), "{page}");

    let prune = || world.order(&["worktrees", "prune"]);
    world.order(&["pause", "--all"]);
    let follow_up = world.notes.add(&thread, "[[claude]] go on");
    world.wait_at_gate(&follow_up, "paused");
    assert_eq!(prune(), format!("kept {path}: it is in use\n"));
    world.order(&["resume", "--all"]);
    world.agents.run(1);
    assert_eq!(world.json(&["worktrees", "prune"])[0]["state"], "in-use");
    world.agents.open("go");
    world.wait_for_state(&follow_up, "closed");

    assert!(prune().ends_with(&format!(", and kept {name}\n")));
    world.sh(&checkout, &format!("git merge -q {name}; git switch -q {name}"));
    assert_eq!(prune(), format!("kept {name}\n"));
    world.sh(&checkout, "git switch -q main");
    assert_eq!(prune(), format!("finished with {name}: it is merged or deleted\n"));
    assert_eq!(
        (our_branches(&world, &checkout).len(), fs::read_dir(world.path("km/worktrees")).unwrap().count()),
        (0, 0)
    );
}

#[test]
fn what_is_left_in_git_of_a_tree_that_is_gone_is_neither_pruned_nor_replaced() {
    let (world, checkout) = world_with(json!(true));
    add_submodules(&world, &checkout);
    world.sh(&checkout, "git submodule -q deinit --all; git remote add origin \"$PWD\"");
    let _daemon = world.start();
    let commit = "git commit -qm Work --allow-empty";
    for (script, reason) in [
        ("echo staged >a.txt; git add a.txt; git worktree move . ~/mine".into(), "it has been moved"),
        (format!(r#"git switch -q --detach; {commit}; rm -r "$PWD""#), "commits that are on no branch"),
        (
            format!(r#"git submodule -q update --init; (cd 'the lib'; {commit}); rm -r "$PWD""#),
            "are not pushed",
        ),
    ] {
        let (thread, tree) = ask(&world, &world.notes.page, "start");
        world.sh(&tree, &script);
        let pruned = entry_for(&world.json(&["worktrees", "prune"]), &thread);
        assert!(
            pruned["outcome"] == "kept" && pruned["detail"].as_str().unwrap().contains(reason),
            "{pruned}"
        );
        let follow_up = world.notes.add(&thread, "[[claude]] go on");
        assert!(error_of(&world, &follow_up).contains(reason));
        if reason.contains("moved") {
            assert_eq!(world.sh(&world.path("mine"), "git status --porcelain"), "M  a.txt");
            world.sh(&checkout, "git worktree remove --force ~/mine");
        } else {
            world.sh(&checkout, &format!("git worktree remove --force '{}'", tree.display()));
        }
        world.order(&["retry", &follow_up]);
        world.notes.reach(&follow_up, "done");
    }
}

#[test]
fn a_tree_whose_record_is_damaged_is_kept_and_its_thread_returns_to_it() {
    let (world, _) = world_with(json!(true));
    world.agents.plan([does("touch draft")]);
    let _daemon = world.start();
    let (thread, tree) = ask(&world, &world.notes.page, "start");
    fs::write(tree.with_extension("json"), "{\"thr").unwrap();
    assert_eq!(world.json(&["worktrees", "prune"])[0]["state"], "broken");
    assert!(ask(&world, &thread, "go on").1.join("draft").exists());
    assert_eq!(world.json(&["worktrees"])[0]["state"], "uncommitted");
}

#[test]
fn the_daemon_prunes_after_14_idle_days() {
    let (world, _) = world_with(json!(true));
    let mut daemon = world.start();
    // The days since its last run and since the owner last used git in it, and what is left in it.
    let cases = [(13, 15, "true"), (15, 13, "true"), (15, 15, "touch new"), (15, 15, "true")];
    let mut trees = cases.map(|_| ask(&world, &world.notes.page, "go").1);
    // They are gone through in this order, so the last one's removal shows that all have been seen.
    trees.sort();
    daemon.kill();
    for (tree, (run_days, index_days, script)) in trees.iter().zip(cases) {
        let mut record: Value =
            serde_json::from_slice(&fs::read(tree.with_extension("json")).unwrap()).unwrap();
        record["used_at"] = json!(now_ms() - run_days * 86_400_000);
        fs::write(tree.with_extension("json"), record.to_string()).unwrap();
        let index = File::open(world.sh(tree, &format!("{script}; git rev-parse --git-path index"))).unwrap();
        index.set_modified(SystemTime::now() - Duration::from_secs(index_days * 86_400)).unwrap();
    }
    world.start().wait_for_log("removed the idle worktree");
    assert_eq!(trees.map(|tree| tree.exists()), [true, true, true, false]);
}

#[test]
fn doctor_warns_of_their_size_and_of_a_copy_that_git_does_not_ignore() {
    let (world, checkout) = world_with(json!({"copy": [".env", "secret"]}));
    let check = |name: &str| {
        let checks = world.json(&["doctor"]);
        let check = checks.as_array().unwrap().iter().find(|check| check["check"] == name).unwrap().clone();
        format!("{}: {}", check["status"].as_str().unwrap(), check["detail"].as_str().unwrap())
    };
    assert_eq!(check("worktree mentions"), "warn: the checkout has no .env to copy");
    world.sh(&checkout, "touch .env secret");
    assert!(check("worktree mentions").starts_with("warn: git does not ignore secret"));
    world.sh(&checkout, "echo secret >>.gitignore");
    assert!(check("worktree mentions").starts_with("ok: branches start from HEAD"));

    let _daemon = world.start();
    let (_, tree) = ask(&world, &world.notes.page, "go");
    assert!(check("worktrees").starts_with("ok: "));
    File::create(tree.join("built")).unwrap().set_len(6 << 30).unwrap();
    assert!(check("worktrees").starts_with("warn: 6.0 GiB in 1 worktree"));
}
