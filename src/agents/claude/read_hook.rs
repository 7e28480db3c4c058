//! Holds claude's reading tools to the paths in their rules. claude is told to ask before each use of such a tool, and
//! this program answers as a hook. Nobody else allows it, so if the hook fails or is switched off, nothing is
//! read.

use std::env;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::path_rule::PathRule;
use super::rules::{READING_TOOLS, Rules};
use crate::util::text::shell_word;

/// Each tool that has a limit, with its hook.
pub fn hooks(rules: &Rules, cwd: &Path) -> Vec<(&'static str, Value)> {
    let hook = |tool| {
        let (paths, program, cwd) = (rules.limit(tool)?, own_program(), cwd.to_string_lossy());
        let words = [&program, "read-hook", "--", &cwd].into_iter().chain(paths).map(shell_word);
        let command = Vec::from_iter(words).join(" ");
        Some((tool, json!({"matcher": tool, "hooks": [{"type": "command", "command": command}]})))
    };
    READING_TOOLS.into_iter().filter_map(hook).collect()
}

/// After an update has replaced the file, Linux adds a remark to its name.
fn own_program() -> String {
    let program = env::current_exe().unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
    program.to_string_lossy().trim_end_matches(" (deleted)").to_owned()
}

/// What claude asks the hook.
#[derive(Deserialize)]
pub struct ReadRequest {
    /// Where claude is now, which a shell command can change.
    cwd: PathBuf,
    #[serde(flatten)]
    call: Call,
}

#[derive(Deserialize)]
#[serde(tag = "tool_name", content = "tool_input")]
enum Call {
    Read { file_path: PathBuf },
    Grep { path: Option<PathBuf> },
    Glob { path: Option<PathBuf>, pattern: String },
}

impl ReadRequest {
    /// The hook's output. The rules' `paths` start from `cwd`, the runner's.
    pub fn answer(&self, paths: &[String], cwd: &Path, home: &Path) -> Value {
        let mut rules = paths.iter().filter_map(|path| PathRule::parse(path).ok());
        let decision = if self.target().is_some_and(|file| rules.any(|rule| rule.covers(&file, cwd, home))) {
            json!({"behavior": "allow"})
        } else {
            let message = format!(
                "This tool may read only {}, from {}. Give the full path of something that exists there. To \
                 search, give such a folder as `path`, and any pattern relative to it.",
                paths.join(", "),
                cwd.display()
            );
            json!({"behavior": "deny", "message": message})
        };
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
    }

    /// The file or folder that would be read, with links followed. `None` also where claude might take the path
    /// for another than the system does.
    fn target(&self) -> Option<PathBuf> {
        let path = match &self.call {
            Call::Read { file_path } => file_path,
            // Such a pattern takes the place of `path`.
            Call::Glob { pattern, .. } if pattern.trim_start().starts_with(['/', '~']) => return None,
            Call::Glob { pattern, .. } if pattern.split('/').any(|part| part == "..") => return None,
            Call::Grep { path } | Call::Glob { path, .. } => path.as_ref().unwrap_or(&self.cwd),
        };
        let is_plain = !path.starts_with("~")
            && !path.components().any(|part| part == Component::ParentDir)
            && path.to_str().is_some_and(|text| text == text.trim());
        self.cwd.join(path).canonicalize().ok().filter(|_| is_plain)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_call_is_allowed_only_if_all_that_it_reads_is_covered() {
        let home = tempfile::tempdir().unwrap();
        let cwd = home.path().join("site");
        for file in ["docs/a.md", "docs/old/b.txt", "docs2/c.txt", "src/docs/d.md", "secret"] {
            fs::create_dir_all(cwd.join(file).parent().unwrap()).unwrap();
            fs::write(cwd.join(file), "").unwrap();
        }
        symlink("../secret", cwd.join("docs/out")).unwrap();
        symlink("docs/old", cwd.join("in")).unwrap();
        let read = |path: &str| ("Read", json!({"file_path": path}));
        let grep = |path: Option<&str>| ("Grep", json!({"path": path, "pattern": "/"}));
        let glob = |pattern: &str| ("Glob", json!({"path": "docs", "pattern": pattern}));

        for (rule, (tool, input), wanted) in [
            ("docs/**", read("docs/old/b.txt"), "allow"),
            ("docs/**", read("docs2/c.txt"), "deny"),
            ("docs/**", read("src/docs/d.md"), "deny"),
            ("docs/**", read("docs/out"), "deny"),
            ("docs/**", read("docs/missing"), "deny"),
            ("docs/**", read("in/../a.md"), "deny"),
            ("docs/**", grep(Some("docs")), "allow"),
            ("docs/**", grep(None), "deny"),
            ("docs/**", glob("**/*.md"), "allow"),
            ("docs/**", glob("/**"), "deny"),
            ("docs/**", glob("../*"), "deny"),
            ("**", grep(None), "allow"),
            ("**", grep(home.path().to_str()), "deny"),
            ("//**", grep(home.path().to_str()), "allow"),
            ("docs/", read("src/docs/d.md"), "allow"),
            ("./docs", read("src/docs/d.md"), "deny"),
            ("/docs", read("docs/a.md"), "allow"),
            ("*.md", read("src/docs/d.md"), "allow"),
            ("*.md", grep(Some("docs")), "deny"),
            ("docs/*.txt", read("docs/old/b.txt"), "deny"),
            ("docs/**/*.txt", read("docs/old/b.txt"), "allow"),
            ("*/docs/**", grep(Some("src/docs")), "allow"),
            ("~/site/docs/**", read("docs/a.md"), "allow"),
            ("~/docs/**", read("docs/a.md"), "deny"),
            (&format!("{}/docs/**", cwd.display()), read("docs/a.md"), "allow"),
            (&format!("{}/docs/**", cwd.display()), read("secret"), "deny"),
            (&format!("/{}/docs/**", cwd.display()), read("docs/a.md"), "allow"),
        ] {
            let request = json!({"cwd": cwd, "tool_name": tool, "tool_input": input});
            let request: ReadRequest = serde_json::from_value(request).unwrap();
            let answer = request.answer(&[rule.into()], &cwd, home.path());
            assert_eq!(answer["hookSpecificOutput"]["decision"]["behavior"], wanted, "{rule}: {input}");
        }
    }
}
