//! Each real CLI edits and commits in a worktree, and a follow-up goes on there.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::stage::Stage;

/// With the owner's checkout.
fn stage_with(runner: Value, subfolder: &str) -> (Stage, PathBuf) {
    let keys = json!({"cwd": format!("~/my site/{subfolder}"), "worktree": true});
    let stage = Stage::start(crate::harness::merged(runner, keys));
    let checkout = stage.world.repository("my site");
    // Where they are by default: claude guards some folders by their names.
    let dir = ".config/knowledge-medium/worktrees";
    stage.world.sh(&stage.world.path(""), &format!("mkdir -p {dir}; ln -s ../{dir} km/worktrees"));
    (stage, checkout)
}

/// The newest commit of the one worktree's branch, and the files that differ from `main`.
fn on_branch(stage: &Stage, checkout: &Path) -> String {
    let branch = stage.world.json(&["worktrees"])[0]["branch"].as_str().unwrap().to_owned();
    stage.world.sh(checkout, &format!("git log -1 --format=%s {branch}; git diff --name-only main {branch}"))
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_edits_and_commits_in_its_worktree() {
    let (stage, checkout) = stage_with(json!({"allowedTools": ["Read", "Edit", "Bash(git:*)"]}), "");
    let before = stage.world.owners_part(&checkout);
    let bash = |command| json!({"tool": "Bash", "input": {"command": command}});
    let write = |file: &Path| json!({"tool": "Write", "input": {"file_path": file, "content": "new\n"}});
    let edit = json!({"tool": "Edit", "input": {"file_path": "a.txt", "old_string": "first", "new_string": "second"}});
    let read = json!({"tool": "Read", "input": {"file_path": "a.txt"}});
    let first = stage.ask("edit it", json!([read, edit, bash("git commit -am Edit"), {"text": "Done."}]));
    assert!(
        first.reply.ends_with("1 commit, 1 file changed, +1 −1 (`a.txt`). Nothing is uncommitted."),
        "{}",
        first.reply
    );

    let steps =
        [write(&checkout.join("b.txt")), write("b.txt".as_ref()), bash("git add . && git commit -m Add")];
    let second = stage.ask_under(&first.id, "add one", steps.into());
    assert_eq!((second.session, on_branch(&stage, &checkout)), (first.session, "Add\na.txt\nb.txt".into()));
    assert_eq!(stage.world.owners_part(&checkout), before);
}

fn codex_commits_from(subfolder: &str) {
    let (stage, checkout) = stage_with(
        json!({"executor": "codex", "sandbox": "workspace-write", "env": {"WITHOUT_TMP": "1"}}),
        subfolder,
    );
    let shell = |command: &str| json!({"tool": "exec_command", "input": {"cmd": command}});
    let first = stage.ask("edit it", json!([shell("echo new >b.txt && git add . && git commit -m Add")]));
    assert!(
        first.reply.ends_with("b.txt`). Nothing is uncommitted."),
        "{}\n{:?}",
        first.reply,
        first.results()
    );

    // This deletes the folder of the branch's ref.
    stage.world.sh(&checkout, "git gc -q");
    let before = stage.world.owners_part(&checkout);
    let outside = r#"shared=$(git rev-parse --git-common-dir); touch "$shared/hooks/x" "$shared/../x"
        git config a.b c; git update-ref refs/heads/main HEAD; git branch km/other/x"#;
    let second = stage.ask_under(
        &first.id,
        "again",
        json!([shell("echo more >>b.txt && git commit -am More"), shell(outside)]),
    );
    assert_eq!(
        (second.session, on_branch(&stage, &checkout)),
        (first.session, format!("More\n{subfolder}b.txt"))
    );
    assert_eq!(stage.world.owners_part(&checkout), before);
    assert_eq!(stage.world.sh(&checkout, "git branch --list 'km/other/*'"), "");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codexs_sandbox_can_commit_in_its_worktree_and_change_nothing_of_the_owners() {
    codex_commits_from("");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codexs_sandbox_can_commit_from_a_subfolder() {
    codex_commits_from("web/");
}
