//! Has each of a CLI's shells note its id, which is also the session of any job that it leaves.
//!
//! Most shells are gone before a listing could see them, and on macOS their jobs may show no other sign of the run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use crate::run::spool::{Entry, RunFolder, create_private};
use crate::util::text::shell_word;

pub struct Shells(BufReader<File>);

impl Shells {
    /// Writes the script that the CLI is to run before each command.
    pub fn prepare(folder: &RunFolder) -> io::Result<Self> {
        let list = folder.entry(Entry::Shells);
        create_private(&list)?;
        // No command may fail for it.
        let script =
            format!("{{ echo $$ >> {}; }} 2>/dev/null || true\n", shell_word(&list.to_string_lossy()));
        create_private(&folder.entry(Entry::ShellScript))?.write_all(script.as_bytes())?;
        Ok(Self(BufReader::new(File::open(list)?)))
    }

    /// Each is given once, since an old id may have been reused.
    pub fn new_ids(&mut self) -> impl Iterator<Item = i32> {
        (&mut self.0).lines().map_while(Result::ok).filter_map(|line| line.parse().ok()).filter(|&id| id > 1)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn each_shell_that_runs_the_script_is_given_once() {
        let dir = tempfile::Builder::new().prefix("it's a folder").tempdir().unwrap();
        let folder = RunFolder::at(dir.path().into());
        let mut shells = Shells::prepare(&folder).unwrap();
        for _ in 0..2 {
            let mut shell = Command::new("/bin/sh").arg(folder.entry(Entry::ShellScript)).spawn().unwrap();
            shell.wait().unwrap();
            assert_eq!(Vec::from_iter(shells.new_ids()), [shell.id().cast_signed()]);
        }
    }
}
