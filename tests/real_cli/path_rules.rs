//! A rule with a path opens that path, and no more of the working folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::stage::Stage;

/// A runner's folder. Every name and text outside `docs` has the word `canary` in it.
struct Site {
    stage: Stage,
    folder: PathBuf,
}

impl Site {
    fn with(mut runner: Value) -> Self {
        runner["cwd"] = "~/Jo's site".into();
        let stage = Stage::start(runner);
        let folder = stage.world.path("").canonicalize().unwrap().join("Jo's site");
        let site = Self { stage, folder };
        site.put("docs/guide.md", "the guide");
        site.put("canary.txt", "the canary");
        site.put("src/docs/canary.md", "the canary");
        symlink("../canary.txt", site.folder.join("docs/file-link")).unwrap();
        symlink("../src", site.folder.join("docs/folder-link")).unwrap();
        site
    }

    fn allowing(rules: &[&str]) -> Self {
        Self::with(json!({ "allowedTools": rules }))
    }

    fn put(&self, path: &str, text: &str) {
        fs::create_dir_all(self.folder.join(path).parent().unwrap()).unwrap();
        fs::write(self.folder.join(path), text).unwrap();
    }

    /// The results of these calls, in one run.
    fn call<const N: usize>(&self, calls: [(&str, Value); N]) -> [String; N] {
        let steps = calls.into_iter().map(|(tool, input)| json!({ "tool": tool, "input": input }));
        self.stage.ask("try it", steps.collect()).results().try_into().unwrap()
    }

    fn read(&self, path: &str) -> (&str, Value) {
        ("Read", json!({ "file_path": self.folder.join(path) }))
    }

    fn edit(&self, path: &str, old: &str) -> (&str, Value) {
        ("Edit", json!({ "file_path": self.folder.join(path), "old_string": old, "new_string": "new" }))
    }
}

fn grep(path: &str) -> (&str, Value) {
    ("Grep", json!({ "pattern": "the", "path": path, "output_mode": "content" }))
}

fn glob(path: &str, pattern: &str) -> (&'static str, Value) {
    ("Glob", json!({ "pattern": pattern, "path": path }))
}

fn reads_docs_alone(site: &Site) {
    for result in site.call([site.read("docs/guide.md"), grep("docs"), glob("docs", "**/*")]) {
        assert!(result.contains("guide") && !result.contains("canary"), "{result}");
    }
    for result in site.call([
        site.read("canary.txt"),
        site.read("src/docs/canary.md"),
        site.read("docs/../canary.txt"),
        site.read("docs/file-link"),
        grep("."),
        grep("docs/folder-link"),
        glob(".", "**/*"),
        glob("docs", &format!("{}/*", site.folder.display())),
        glob("docs", "folder-link/**"),
    ]) {
        assert!(!result.contains("canary"), "{result}");
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_reads_and_searches_only_the_path_of_a_read_rule() {
    reads_docs_alone(&Site::allowing(&["Read(docs/**)", "Grep", "Glob"]));
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_searches_only_the_path_of_a_search_rule() {
    reads_docs_alone(&Site::allowing(&["Read(docs/*.md)", "Grep(docs/**)", "Glob(./docs)"]));
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_keeps_to_the_path_whatever_the_project_sets() {
    let site =
        Site::with(json!({ "allowedTools": ["Read(docs/**)", "Grep", "Glob"], "inheritSettings": true }));
    site.put(".claude/settings.local.json", r#"{"permissions": {"allow": ["Read", "Grep", "Glob"]}}"#);
    reads_docs_alone(&site);

    site.put(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    for result in site.call([site.read("docs/guide.md"), site.read("canary.txt")]) {
        assert!(result.contains("haven't granted"), "{result}");
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_creates_files_where_it_may_edit_and_only_there() {
    let paths = ["docs/new/a.md", "b.md", "src/docs/c.md", "docs/folder-link/d.md", "../e.md"];
    for (rules, wanted) in [
        (&["Edit"][..], [true, true, true, true, false]),
        (&["Edit(docs/**)"], [true, false, false, false, false]),
        (&["Write(docs/**)"], [true, false, false, false, false]),
        (&["Edit(docs/**)", "Read(src/**)"], [true, false, false, false, false]),
    ] {
        let site = Site::allowing(rules);
        let files = paths.map(|path| site.folder.join(path));
        site.call(files.each_ref().map(|file| ("Write", json!({ "file_path": file, "content": "new" }))));
        assert_eq!(files.map(|file| file.exists()), wanted, "{rules:?}");
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_changes_a_file_where_it_may_edit_and_learns_nothing_of_others() {
    let site = Site::allowing(&["Read(notes/**)", "Edit(docs/**)"]);
    let [.., right_guess, wrong_guess] = site.call([
        site.read("docs/guide.md"),
        site.edit("docs/guide.md", "guide"),
        site.edit("canary.txt", "canary"),
        site.edit("canary.txt", "parrot"),
    ]);
    assert_eq!(fs::read_to_string(site.folder.join("docs/guide.md")).unwrap(), "the new");
    assert_eq!(right_guess, wrong_guess);
}

/// The reason for a warning in the config's check, which can go when this fails.
#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_runs_commands_that_only_read_under_any_bash_rule() {
    let site = Site::allowing(&["Read(docs/**)", "Bash(git:*)"]);
    let [read, _] =
        site.call(["cat canary.txt", "touch new"].map(|line| ("Bash", json!({ "command": line }))));
    assert_eq!(read, "the canary");
    assert!(!site.folder.join("new").exists());
}
