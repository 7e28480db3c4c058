//! The path in a rule such as `Read(docs/**)`. It is written as in `.gitignore`, but `~/` is home and `//` the root.

use std::ffi::OsStr;
use std::iter;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern, PatternError};

pub struct PathRule {
    /// The part before the first wildcard.
    start: PathBuf,
    rest: Pattern,
}

impl PathRule {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let name = text.trim_end_matches('/');
        let path = match text.strip_prefix('/') {
            Some(anchored) => anchored.to_owned(),
            None if name.contains('/') || matches!(name, "~" | "." | "..") => name.to_owned(),
            None => format!("**/{name}"),
        };
        // `docs/**` covers the folder itself, so that it can be searched.
        let folder = path.strip_suffix("**").filter(|folder| folder.ends_with('/'));
        let mut parts = Path::new(folder.unwrap_or(&path)).iter().peekable();
        let is_literal = |part: &&OsStr| !part.to_string_lossy().contains(['*', '?', '[']);
        let start = iter::from_fn(|| parts.next_if(is_literal)).collect();
        Ok(Self { start, rest: Pattern::new(&PathBuf::from_iter(parts).to_string_lossy())? })
    }

    /// Whether it names `file`, which has no link in it, or a folder above.
    pub fn covers(&self, file: &Path, cwd: &Path, home: &Path) -> bool {
        let from_root = Path::new("/").join(&self.start);
        let start = match self.start.strip_prefix("~") {
            Ok(rest) => home.join(rest),
            // People write a full path with one slash.
            Err(_) if from_root.starts_with(cwd) => from_root,
            Err(_) => cwd.join(&self.start),
        };
        let below = start.canonicalize().ok().and_then(|start| file.strip_prefix(start).ok());
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        below.is_some_and(|below| below.ancestors().any(|path| self.rest.matches_path_with(path, options)))
    }
}
