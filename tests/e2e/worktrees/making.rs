//! Making a thread's tree, and finding it again.

use std::fs;

use super::*;
use crate::harness::{is_alive, wait_for, wait_until};

#[test]
fn threads_work_side_by_side_and_leave_the_owners_checkout_alone() {
    let (world, checkout) = world_with(json!(true));
    world.sh(&checkout, "echo staged >a.txt; git add a.txt; echo unsaved >a.txt; echo new >b.txt");
    let before = world.owners_part(&checkout);
    let work = || Script::start().gate("go").shell("echo $$ >>a.txt; git commit -qam Work").answer("Done.");
    world.agents.plan([work(), work()]);
    // As if a git hook had started the daemon.
    let _daemon = world.start_as(world.command(&[]).env("GIT_INDEX_FILE", checkout.join(".git/index")));
    let first = world.notes.mention("Fix the *login* bug!");
    let one = world.agents.run(0);
    let second = world.notes.mention("--upload-pack=$(touch owned) ../x.lock @{1}");
    let other = world.agents.run(1);
    world.agents.open("go");

    for (request, run, name) in
        [(first, one, "/fix-the-login-bug"), (second, other, "/upload-pack-touch-owned-x-lock-1")]
    {
        world.notes.reach(&request, "done");
        assert!(branch(&world, &run.cwd).ends_with(name) && !run.cwd.starts_with(&checkout));
        assert_eq!(world.sh(&run.cwd, "git show HEAD:a.txt"), format!("first\n{}", run.pid));
        assert!(run.prompt.starts_with("Your folder is a git worktree"));
    }
    assert_eq!(world.owners_part(&checkout), before);
}

#[test]
fn a_follow_up_finds_its_tree_or_else_its_branch() {
    let (world, checkout) = world_with(json!({"setup": ["sh", "-c", "echo set up >>built"]}));
    world.agents.plan([does("echo work >b.txt; git add b.txt; git commit -qm Work; echo half >draft")]);
    let mut daemon = world.start();
    let (first, tree) = ask(&world, &world.notes.page, "start");
    let name = branch(&world, &tree);
    daemon.kill();
    let _daemon = world.start();
    assert_eq!(ask(&world, &first, "go on").1, tree);
    assert_eq!(world.sh(&tree, "cat draft built"), "half\nset up");

    for way in
        [r#"git worktree remove --force "$tree""#, r#"rm -r "$tree""#, r#"rm -r "${tree%/*}""#, "prune"]
    {
        match way {
            "prune" => world.order(&["worktrees", way]),
            _ => world.sh(&checkout, &format!("tree='{}'; {way}", tree.display())),
        };
        assert!(!tree.exists(), "{way}");
        assert_eq!(ask(&world, &first, "and again").1, tree);
        assert_eq!(
            (branch(&world, &tree), world.sh(&tree, "cat b.txt built")),
            (name.clone(), "work\nset up".into())
        );
        let run = world.agents.run(world.agents.count() - 1);
        assert!(run.resumed && run.session == world.agents.run(0).session);
    }
}

#[test]
fn a_tree_is_made_again_on_a_branch_that_its_agent_made_and_never_on_the_base() {
    let (world, checkout) = world_with(json!(true));
    world.agents.plan([does("git switch -qc feature; git commit -qm Work --allow-empty")]);
    let _daemon = world.start();
    let (first, tree) = ask(&world, &world.notes.page, "start");
    world.order(&["worktrees", "prune"]);
    assert!(!tree.exists() && our_branches(&world, &checkout).is_empty());
    assert_eq!(branch(&world, &ask(&world, &first, "go on").1), "feature");

    let (second, tree) = ask(&world, &world.notes.page, "other");
    let name = branch(&world, &tree);
    world.sh(&checkout, "git switch -qc elsewhere");
    world.sh(&tree, "git commit -qm Work --allow-empty; git switch -q main");
    world.order(&["worktrees", "prune"]);
    world.sh(&checkout, &format!("git switch -q {name}"));
    let follow_up = world.notes.add(&second, "[[claude]] go on");
    assert!(error_of(&world, &follow_up).starts_with(&format!("you have {name} checked out")));
    world.sh(&checkout, "git switch -q --detach");
    let (again, _) = ask(&world, &second, "go on");
    assert!(world.notes.replies(&again)[1].contains(&format!("`{name}`: 1 commit,")));
}

#[test]
fn base_copy_and_setup_apply_in_a_subfolder() {
    let (world, checkout) = world_with(json!(true));
    world.sh(
        &checkout,
        r#"printf '#!/bin/sh\ncat .env ../.env built/x >built/seen; echo "$1 $OWN" >>built/seen' >web/setup"#,
    );
    world.sh(
        &checkout,
        "chmod +x web/setup; git add .; git commit -qm Setup; git tag v1; git commit -qm Later --allow-empty",
    );
    world.sh(
        &checkout,
        "echo top >.env; cd web; ln -s ../.env .env; mkdir built; echo x >built/x; echo unsaved >page.txt",
    );
    let worktree = json!({"base": "v1", "setup": ["./setup", "a b"], "copy": [".env", "../.env", "built/", "page.txt", "none"]});
    let runner = json!({"cwd": checkout.join("web"), "worktree": worktree, "env": {"OWN": "own"}});
    world.configure(json!({"watchers": [mentions(json!({"runner": runner}))]}));
    let _daemon = world.start();

    let (_, cwd) = ask(&world, &world.notes.page, "go");
    assert_eq!(world.sh(&cwd, "git rev-parse --show-prefix; git log -1 --format=%s"), "web/\nSetup");
    assert_eq!(world.sh(&cwd, "cat built/seen page.txt"), "top\ntop\nx\na b own\npage");
}

#[test]
fn submodules_come_from_the_owners_copies_and_one_can_be_the_repository() {
    let (world, checkout) = world_with(json!(true));
    add_submodules(&world, &checkout);
    // As if they were on a server that cannot be reached.
    world.sh(&world.path(""), "rm -rf lib deep");
    let (before, mut daemon) = (world.owners_part(&checkout), world.start());
    let (request, tree) = ask(&world, &world.notes.page, "go");
    assert_eq!(world.sh(&tree, "cat 'the lib/deep/a.txt'; git status --porcelain"), "first");
    assert!(world.sh(&tree, "git -C 'the lib' remote get-url origin").ends_with("/lib"));
    assert!(
        world.notes.replies(&request).pop().unwrap().ends_with("no file changed. Nothing is uncommitted.")
    );

    daemon.kill();
    configure(&world, &checkout.join("the lib"), json!(true));
    let _daemon = world.start();
    let (_, inner) = ask(&world, &world.notes.page, "go");
    assert_eq!(world.sh(&inner, "cat deep/a.txt; git status --porcelain"), "first");
    world.order(&["worktrees", "prune"]);
    assert!(!tree.exists() && !inner.exists());
    assert_eq!(
        (world.owners_part(&checkout), world.sh(&checkout, "git status --porcelain")),
        (before, "".into())
    );
}

#[test]
fn a_sparse_and_partial_clone_gets_the_files_that_it_needs() {
    let (world, origin) = world_with(json!(true));
    add_submodules(&world, &origin);
    world.sh(&origin, "git config --global uploadpack.allowFilter true; git tag old");
    world.sh(&world.path("lib"), "echo second >a.txt; git commit -qam Second");
    world.sh(&origin, "git -C 'the lib' pull -q; git commit -qam Second");
    let clone = r#"git clone -q --filter=blob:none --also-filter-submodules --recurse-submodules "file://$HOME/my site" clone"#;
    world.sh(&world.path(""), &format!("{clone}; git -C clone sparse-checkout set --skip-checks 'the lib'"));
    configure(&world, &world.path("clone"), json!({"base": "old"}));
    world.agents.plan([does("test ! -e web; mkdir docs; cp 'the lib/a.txt' docs/new")]);
    let _daemon = world.start();
    let (request, tree) = ask(&world, &world.notes.page, "go");
    assert_eq!(world.sh(&tree, "cat docs/new; rm -r docs"), "first");
    assert!(world.notes.replies(&request)[1].contains("1 file changed, +1 −0 (`docs/new`)"));
    assert_eq!(world.json(&["worktrees"])[0]["state"], "clean");
}

#[test]
fn a_failed_setup_pays_no_agent_leaves_nothing_and_a_retry_has_the_fix() {
    let script = "test -e lockfile && exit; seq 500; echo no lockfile >&2; exit 3";
    let (world, checkout) = world_with(json!({"setup": ["sh", "-c", script]}));
    let _daemon = world.start();
    let request = world.notes.mention("go");
    let error = error_of(&world, &request);
    assert!(
        error.starts_with("setup failed (exit status: 3): 4") && error.ends_with("500 | no lockfile"),
        "{error}"
    );
    assert!(world.order(&["logs", &request]).contains("no lockfile"));
    assert_eq!((world.agents.count(), our_branches(&world, &checkout).len()), (0, 0));
    assert_eq!(fs::read_dir(world.path("km/worktrees")).unwrap().count(), 0);

    world.sh(&checkout, "touch lockfile; git add .; git commit -qm Fix");
    world.order(&["retry", &request]);
    world.notes.reach(&request, "done");
}

#[test]
fn a_setup_is_shown_outlives_the_daemon_and_ends_at_stop_or_the_time_limit() {
    let waits = json!({"setup": ["sh", "-c", "echo $$ >~/pid.new; mv ~/pid.new ~/pid; until [ -e ~/go ]; do sleep 0.02; done"]});
    let (world, checkout) = world_with(waits.clone());
    let setup = || {
        let pid = wait_for("the setup", || fs::read_to_string(world.path("pid")).ok());
        fs::remove_file(world.path("pid")).unwrap();
        pid.trim().parse().unwrap()
    };
    let mut daemon = world.start();
    let (stopped, pid) = (world.notes.mention("one"), setup());
    wait_until("the activity", || {
        world.notes.properties(&stopped)["agent:activity"] == "Setting up its worktree"
    });
    world.order(&["cancel", &stopped]);
    assert_eq!((error_of(&world, &stopped), is_alive(pid)), ("cancelled".into(), false));

    let (survives, _) = (world.notes.mention("two"), setup());
    daemon.kill();
    fs::write(world.path("go"), "").unwrap();
    world.agents.run(0);
    fs::remove_file(world.path("go")).unwrap();
    let runner = json!({"cwd": checkout, "worktree": waits, "timeoutMs": 3000});
    world.configure(json!({"watchers": [mentions(json!({"runner": runner}))]}));
    let _daemon = world.start();
    world.notes.reach(&survives, "done");

    let (late, pid) = (world.notes.mention("three"), setup());
    assert_eq!((error_of(&world, &late), is_alive(pid)), ("setup ran past `runner.timeoutMs`".into(), false));
    assert_eq!((world.agents.count(), our_branches(&world, &checkout).len()), (1, 1));
}

/// A `git` in front of the real one kills the supervisor after its Nth command, and leaves what a killed git would.
#[test]
fn a_kill_after_any_step_is_repaired() {
    let (world, checkout) =
        world_with(json!({"copy": [".env"], "setup": ["git", "config", "-f", "built", "--add", "a.b", "c"]}));
    world.repository("lib");
    world.sh(&checkout, "git submodule -q add ../lib; git commit -qm Lib; echo key >.env");
    let git = r#"
        PATH=/usr/bin:/bin git "$@"; code=$?
        grep -q "\"supervisor\":$PPID," ~/km/runs/*/group.json 2>/dev/null && left=$(cat ~/left 2>/dev/null) || exit $code
        [ "$left" = 0 ] || { echo $((left - 1)) >~/left; exit $code; }
        rm ~/left
        for record in $(grep -l '"is_incomplete": true' ~/km/worktrees/*.json); do
            name=$(basename "$record" .json) shared=~/"my site/.git"
            (cd "$shared/worktrees/$name" && : >commondir && touch locked index.lock) 2>/dev/null
            touch "$shared/refs/heads/km/${name##*-}/go.lock" 2>/dev/null
        done
        kill -9 $PPID"#;
    world.agents.install_script("git", git);
    let (before, _daemon) = (world.owners_part(&checkout), world.start());
    let mut kills = 0;
    loop {
        fs::write(world.path("left"), kills.to_string()).unwrap();
        let (_, tree) = ask(&world, &world.notes.page, "go");
        assert_eq!(
            world.sh(&tree, "git status --porcelain; cat .env lib/a.txt; git config -f built --get-all a.b"),
            "key\nfirst\nc"
        );
        if world.path("left").exists() {
            break;
        }
        kills += 1;
    }
    assert!(kills > 10, "{kills}");
    assert_eq!((world.agents.count(), our_branches(&world, &checkout).len()), (kills + 1, kills + 1));
    assert_eq!(world.owners_part(&checkout), before);
}

#[test]
fn a_repository_that_will_not_do_is_named_by_doctor_and_on_the_request() {
    let (world, checkout) = world_with(json!(true));
    world.sh(&world.path(""), "mkdir plain empty 'my site/new'; git -C empty init -q");
    world.sh(&world.repository("taken"), "git branch km");
    for (cwd, worktree, cause, fix) in [
        (world.path("plain"), json!(true), "is not in a git repository", "point it at a checkout"),
        (world.path("missing"), json!(true), "is not a folder", "create it"),
        (world.path("empty"), json!(true), "has no commit", "make a first one"),
        (checkout.clone(), json!({"base": "origin/main"}), "has no `origin/main`", "fetch or create it"),
        (checkout.join("new"), json!(true), "has no folder new/", "commit a file in it"),
        (
            checkout.clone(),
            json!({"copy": ["../x"]}),
            "is not a file of the checkout",
            "change `runner.worktree.copy`",
        ),
        (world.path("taken"), json!(true), "branch `km` keeps git", "rename it"),
        (world.path(""), json!(true), "inside the checkout", "set `statePath`"),
    ] {
        if cwd == world.path("") {
            world.sh(&cwd, "git init -q");
        }
        configure(&world, &cwd, worktree);
        let checks = world.json(&["doctor"]);
        let check =
            checks.as_array().unwrap().iter().find(|check| check["check"] == "worktree mentions").unwrap();
        assert_eq!(check["status"], "fail", "{check}");
        assert!(
            check["detail"].as_str().unwrap().contains(cause) && check["fix"].as_str().unwrap().contains(fix),
            "{check}"
        );

        let _daemon = world.start();
        let error = error_of(&world, &world.notes.mention("go"));
        assert!(error.contains(cause) && error.contains(fix), "{error}");
    }
    assert_eq!((world.agents.count(), world.charged()), (0, 0));
}

#[test]
fn a_tree_that_git_has_forgotten_is_neither_used_nor_removed() {
    let (world, checkout) = world_with(json!(true));
    let _daemon = world.start();
    let (first, tree) = ask(&world, &world.notes.page, "start");
    world.sh(&checkout, "rm -r .git/worktrees");
    let error = error_of(&world, &world.notes.add(&first, "[[claude]] go on"));
    assert!(error.starts_with("git no longer knows this worktree"), "{error}");
    assert_eq!(world.json(&["worktrees", "prune"])[0]["state"], "broken");
    assert!(tree.join("a.txt").exists() && world.agents.count() == 1);
}

#[test]
fn a_copy_does_not_follow_a_link_that_a_run_has_committed() {
    let (world, checkout) = world_with(json!({"copy": ["web/.env"]}));
    world.sh(&checkout, "echo key >web/.env; mkdir ~/outside");
    world.agents.plan([does("rm -r web; ln -s ~/outside web; git add -A; git commit -qm Link")]);
    let _daemon = world.start();
    let (first, _) = ask(&world, &world.notes.page, "start");
    world.order(&["worktrees", "prune"]);
    assert!(
        error_of(&world, &world.notes.add(&first, "[[claude]] go on"))
            .starts_with("a link leads web/.env out")
    );
    assert!(!world.path("outside/.env").exists() && our_branches(&world, &checkout).len() == 1);
}
