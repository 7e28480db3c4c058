//! Running the `git` program.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::limits::{GIT_TIMEOUT, MAX_GIT_OUTPUT_BYTES};
use crate::util::private_file::read_at_most;
use crate::util::text::last_lines;
use crate::util::time::{SECOND, duration, wait_until};

/// In a daemon that a git hook has started, these would point every command at the owner's checkout.
pub const LOCATION_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// A run may have written the hooks, and we are outside its sandbox.
const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=", "submodule.recurse=false", "core.quotePath=false"];
const MAX_COMPLAINT_CHARS: usize = 200;

pub struct Git {
    folder: PathBuf,
    env: Vec<(&'static str, PathBuf)>,
}

impl Git {
    /// For whichever repository holds the folder.
    pub fn from_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), env: Vec::new() }
    }

    /// For refs and commits, with no files.
    pub fn for_git_dir(git_dir: &Path) -> Self {
        Self::from_folder(git_dir).with("GIT_DIR", git_dir)
    }

    /// For the checkout whose top this is. Without its `.git` that fails, and does not find one further up.
    pub fn for_checkout(top: &Path) -> Self {
        Self::from_folder(top).with("GIT_DIR", &top.join(".git")).with("GIT_WORK_TREE", top)
    }

    pub fn with(mut self, variable: &'static str, path: &Path) -> Self {
        self.env.push((variable, path.to_owned()));
        self
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut git = Command::new("git");
        git.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting])).args(args);
        LOCATION_VARIABLES.into_iter().for_each(|name| _ = git.env_remove(name));
        // Without optional locks, `status` does not rewrite an index.
        git.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]);
        git.envs(self.env.iter().cloned()).current_dir(&self.folder).stdin(Stdio::null());
        git
    }

    /// The output, without its last line break.
    pub fn read(&self, args: &[&str]) -> io::Result<String> {
        self.run(args, &[0]).and_then(|(_, output)| text(output))
    }

    /// The same, for a command that says "there is none" by the exit code 1.
    pub fn find(&self, args: &[&str]) -> io::Result<Option<String>> {
        let (code, output) = self.run(args, &[0, 1])?;
        (code == 0).then(|| text(output)).transpose()
    }

    pub fn commit(&self, name: &str) -> io::Result<Option<String>> {
        self.find(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    /// `None` if `HEAD` is detached.
    pub fn branch(&self) -> io::Result<Option<String>> {
        let head = self.find(&["symbolic-ref", "--quiet", "HEAD"])?;
        Ok(head.and_then(|head| Some(head.strip_prefix("refs/heads/")?.to_owned())))
    }

    pub fn count(&self, commits: &[&str]) -> io::Result<u32> {
        self.read(&[&["rev-list", "--count"], commits, &["--"]].concat())?.parse().map_err(io::Error::other)
    }

    /// The exit code, which is one of `expected`, and the output.
    pub fn run(&self, args: &[&str], expected: &[i32]) -> io::Result<(i32, File)> {
        let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut git = self.command(args);
        // Or a partial clone would fetch what it lacks, by whatever program its config names.
        git.env("GIT_ALLOW_PROTOCOL", "").stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let mut git = git.spawn().map_err(|cause| self.cannot_start(cause))?;
        let name = args.first().unwrap_or(&"");
        if !wait_until(duration(GIT_TIMEOUT), || !matches!(git.try_wait(), Ok(None))) {
            git.kill().and_then(|()| git.wait())?;
            return Err(io::Error::other(format!("git {name} took over {} s", GIT_TIMEOUT / SECOND)));
        }
        stdout.rewind().and(stderr.rewind())?;
        match git.wait()?.code().filter(|code| expected.contains(code)) {
            Some(code) => Ok((code, stdout)),
            None => {
                let complaint = last_lines(&text(stderr)?, MAX_COMPLAINT_CHARS);
                Err(io::Error::other(format!("git {name} failed: {complaint}")))
            }
        }
    }

    fn cannot_start(&self, cause: io::Error) -> io::Error {
        io::Error::other(match cause.kind() {
            ErrorKind::NotFound if self.folder.is_dir() => {
                "git is not on the daemon's PATH; install it, or remove `runner.worktree`".to_owned()
            }
            _ => format!("git cannot start in {}: {cause}", self.folder.display()),
        })
    }
}

/// The entries of an output that `-z` has shaped.
pub fn entries(output: &str) -> impl Iterator<Item = &str> {
    output.split_terminator('\0')
}

/// A list that is cut short could pass for a whole one, so a longer output is an error.
fn text(output: File) -> io::Result<String> {
    let bytes = read_at_most(output, MAX_GIT_OUTPUT_BYTES + 1)?;
    if bytes.len() > MAX_GIT_OUTPUT_BYTES {
        return Err(io::Error::other(format!("git printed over {} MiB", MAX_GIT_OUTPUT_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into_owned())
}
