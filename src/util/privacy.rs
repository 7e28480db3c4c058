//! macOS's privacy controls. A terminal has usually been given leave, and a service has not.

use std::io;
use std::path::Path;

use rustix::io::Errno;

use super::disk::resolved;

pub const ALLOW_FOLDERS: &str = "allow km-agent-dispatch in System Settings > Privacy & Security > Files & Folders \
    or Full Disk Access, or use a folder that macOS does not guard";
/// `osascript` posts in Script Editor's name, which is listed only once it has asked.
pub const ALLOW_NOTICES: &str = "run `display notification \"hello\"` once in Script Editor, and allow Script \
    Editor in System Settings > Notifications";

/// Each from the home folder, unless it is absolute.
const GUARDED: [(&str, &str); 6] = [
    ("Desktop", "Desktop"),
    ("Documents", "Documents"),
    ("Downloads", "Downloads"),
    ("Library/Mobile Documents", "iCloud Drive"),
    ("Library/CloudStorage", "cloud storage"),
    ("/Volumes", "network and removable volumes"),
];

/// The controls answer EPERM, where a file's mode gives EACCES.
pub fn is_denial(error: &io::Error) -> bool {
    cfg!(any(target_os = "macos", test)) && Errno::from_io_error(error) == Some(Errno::PERM)
}

/// Adds the setting to an error that the controls caused. For any use of a path that the user chose.
pub fn explain(error: impl Into<io::Error>) -> io::Error {
    match error.into() {
        error if is_denial(&error) => io::Error::new(error.kind(), format!("{error}; {ALLOW_FOLDERS}")),
        error => error,
    }
}

/// Fails only if the controls deny the folder. They let it be looked at, so it has to be opened.
pub fn check(folder: &Path) -> io::Result<()> {
    match folder.read_dir() {
        Err(error) if is_denial(&error) => Err(explain(error)),
        _ => Ok(()),
    }
}

/// The name of the guarded place that `path` is in, or leads to through links.
pub fn guarded_place(path: &Path, home: &Path) -> Option<&'static str> {
    let (path, home) = (resolved(path), resolved(home));
    // The usual file system ignores case.
    let lower = |path: &Path| path.as_os_str().to_ascii_lowercase();
    let holds = |folder: &str| Path::new(&lower(&path)).starts_with(lower(&home.join(folder)));
    GUARDED.into_iter().find(|(folder, _)| holds(folder)).map(|(_, name)| name)
}

/// Runs `work` on a thread that Linux refuses every file with EPERM, as the controls would.
#[cfg(all(test, target_os = "linux"))]
#[expect(unsafe_code, reason = "rustix cannot install a seccomp filter")]
pub fn denied<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    use libc::*;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_openat as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let confined = || {
        let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // SAFETY: the kernel copies the filter during the call, and both calls affect only this thread.
        unsafe {
            assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize), 0);
            assert_eq!(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER as usize, &raw const filter), 0);
        }
        work()
    };
    std::thread::scope(|scope| scope.spawn(confined).join().expect("the work does not panic"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_controls_own_error_names_the_setting() {
        assert!(explain(Errno::PERM).to_string().ends_with(ALLOW_FOLDERS));
        assert_eq!(explain(Errno::PERM).kind(), io::ErrorKind::PermissionDenied);
        assert_eq!(Errno::from_io_error(&explain(Errno::ACCESS)), Some(Errno::ACCESS));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_folder_that_is_there_can_still_be_denied() {
        let folder = tempfile::tempdir().unwrap();
        assert!(check(folder.path()).is_ok() && check(&folder.path().join("missing")).is_ok());
        assert!(denied(|| folder.path().is_dir() && check(folder.path()).is_err()));
    }

    #[test]
    fn a_guarded_place_is_known_through_links_and_before_it_exists() {
        let home = tempfile::tempdir().unwrap();
        let (home, cloud) = (home.path(), home.path().join("Library/Mobile Documents/x"));
        std::fs::create_dir_all(&cloud).unwrap();
        std::os::unix::fs::symlink(cloud, home.join("mail")).unwrap();
        for (path, place) in [
            ("mail/new/bob", Some("iCloud Drive")),
            ("documents", Some("Documents")),
            ("/Volumes/share/mail", Some("network and removable volumes")),
            ("Documents-old", None),
            ("code/Desktop", None),
            ("", None),
        ] {
            assert_eq!(guarded_place(&home.join(path), home), place, "{path}");
        }
    }
}
