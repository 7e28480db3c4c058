//! The owner's git repositories.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::World;

impl World {
    /// A checkout on `main`, with `a.txt`, `web/page.txt` and a `.gitignore` in its one commit.
    pub fn repository(&self, name: &str) -> PathBuf {
        let settings = "[user]\nname = Ada\nemail = ada@example.com\n[protocol \"file\"]\nallow = always\n";
        fs::write(self.path(".gitconfig"), settings).unwrap();
        let top = self.path("").canonicalize().unwrap().join(name);
        fs::create_dir_all(&top).unwrap();
        self.sh(
            &top,
            "mkdir web; echo first >a.txt; echo page >web/page.txt; printf '.env\\nbuilt\\n' >.gitignore",
        );
        self.sh(&top, "git init -qb main; git add .; git commit -qm Start");
        top
    }

    /// Runs a script that must succeed, and gives what it prints.
    #[track_caller]
    pub fn sh(&self, folder: &Path, script: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(folder).env_clear();
        let output = shell.env("PATH", "/usr/bin:/bin").env("HOME", self.path("")).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// All that is the owner's in a checkout: its files, its index, its config, and the branches that are not ours.
    pub fn owners_part(&self, top: &Path) -> String {
        let files = "find . -name .git -prune -o -type f -exec cksum {} + | sort";
        let branches = "git for-each-ref | grep -v refs/heads/km/";
        self.sh(top, &format!("{files}; cksum .git/index .git/HEAD .git/config; ls .git/hooks; {branches}"))
    }
}
