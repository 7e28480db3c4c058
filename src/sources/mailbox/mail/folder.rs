//! A folder that a sync tool carries. Somebody else can put anything in it, so no link inside it is followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use notify::{RecursiveMode, Watcher};
use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;
use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64;

use crate::util::file_id::FileId;
use crate::util::privacy;
use crate::util::private_file::{read_at_most, sync};

const A_FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// One person's tree of files. The root is the owner's choice, and may be a link. A path below it is a list of
/// names; one that is missing fails with `NotFound`.
pub struct Folder(pub PathBuf);

/// Differs whenever the file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

/// The watching ends when this is dropped.
pub struct Watch {
    _watcher: notify::RecommendedWatcher,
    folders: BTreeMap<PathBuf, Option<FileId>>,
    /// One of the folders has gone or could not be watched. A new one may have the same path and id.
    is_broken: Arc<AtomicBool>,
}

impl Folder {
    /// The umask decides who else can read a new folder, as on a network share the peer must.
    fn enter(&self, path: &[&str], create: bool) -> io::Result<File> {
        let root = openat(CWD, &self.0, A_FOLDER, Mode::empty()).map_err(privacy::explain)?;
        path.iter().try_fold(File::from(root), |parent, name| {
            if create {
                match mkdirat(&parent, *name, Mode::from_raw_mode(0o777)) {
                    Ok(()) => sync(&parent)?,
                    Err(Errno::EXIST) => {}
                    Err(cause) => return Err(cause.into()),
                }
            }
            let folder = openat(&parent, *name, A_FOLDER | OFlags::NOFOLLOW, Mode::empty());
            folder.map(File::from).map_err(|cause| match cause {
                Errno::LOOP | Errno::NOTDIR => refusal("a link or a file is in the place of a folder"),
                cause => cause.into(),
            })
        })
    }

    fn open_file(&self, path: &[&str]) -> io::Result<File> {
        let (name, folder) = path.split_last().ok_or(ErrorKind::InvalidInput)?;
        // Without NONBLOCK, a named pipe would be waited on for ever.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match openat(self.enter(folder, false)?, *name, flags, Mode::empty()) {
            Err(Errno::LOOP) => return Err(refusal("it is a link, and links are not followed")),
            file => File::from(file?),
        };
        if file.metadata()?.is_file() { Ok(file) } else { Err(refusal("it is not a plain file")) }
    }

    /// For each path, as much of it as is there.
    fn existing(&self, paths: &[Vec<&str>]) -> BTreeMap<PathBuf, Option<FileId>> {
        let deepest = |path: &Vec<&str>| {
            let found =
                (0..=path.len()).rev().map(|end| &path[..end]).find(|part| self.enter(part, false).is_ok());
            let inside = found.map(|part| part.iter().fold(self.0.clone(), |path, name| path.join(name)));
            inside.or_else(|| self.0.ancestors().find(|folder| folder.is_dir()).map(PathBuf::from))
        };
        paths.iter().filter_map(deepest).map(|path| (path.clone(), FileId::at(&path).ok())).collect()
    }

    /// Up to `max` names, in any order.
    pub fn list(&self, folder: &[&str], max: usize) -> io::Result<Vec<String>> {
        let names = Dir::new(self.enter(folder, false)?)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names
            .filter(|name: &io::Result<String>| !matches!(name.as_deref(), Ok("." | "..")))
            .take(max)
            .collect()
    }

    pub fn version(&self, file: &[&str]) -> io::Result<Version> {
        let found = self.open_file(file)?.metadata()?;
        // Sync tools set the time of modification, but cannot set that of the last change.
        let marks = (found.ino(), found.len(), found.mtime(), found.ctime(), found.ctime_nsec());
        Ok(Version(xxh3_64(format!("{marks:?}").as_bytes())))
    }

    /// Fails with `FileTooLarge` past `max_bytes`.
    pub fn read(&self, file: &[&str], max_bytes: usize) -> io::Result<Vec<u8>> {
        let bytes = read_at_most(self.open_file(file)?, max_bytes + 1)?;
        if bytes.len() > max_bytes {
            let limit = format!("it is over the limit of {} KiB", max_bytes >> 10);
            return Err(io::Error::new(ErrorKind::FileTooLarge, limit));
        }
        Ok(bytes)
    }

    /// Whole or not at all, with the folders above it.
    pub fn write(&self, file: &[&str], bytes: &[u8]) -> io::Result<()> {
        let (name, folder) = file.split_last().ok_or(ErrorKind::InvalidInput)?;
        let (folder, staged) = (self.enter(folder, true)?, format!(".{name}.{}.tmp", super::new_ulid()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(&folder, &staged, flags, Mode::from_raw_mode(0o666))?);
        let written = (file.write_all(bytes))
            .and_then(|()| sync(&file))
            .and_then(|()| Ok(renameat(&folder, &staged, &folder, *name)?));
        if written.is_err() {
            let _ = unlinkat(&folder, &staged, AtFlags::empty());
        }
        written.and_then(|()| sync(&folder))
    }

    /// Notifies when an entry of one of the folders changes, or one of them appears, as far as it can tell.
    /// Not recursive, since the peer could then use up the system's watches.
    ///
    /// `kept` is the last call's, which stays if the folders are the same.
    pub fn watch(&self, kept: Option<Watch>, folders: &[Vec<&str>], changed: &Arc<Notify>) -> Option<Watch> {
        let watched = self.existing(folders);
        if kept
            .as_ref()
            .is_some_and(|kept| kept.folders == watched && !kept.is_broken.load(Ordering::Relaxed))
        {
            return kept;
        }
        let is_broken = Arc::new(AtomicBool::new(false));
        let (on_loss, own) = (is_broken.clone(), watched.clone());
        // Without the root, a folder above it is watched, in which much else may happen.
        let (on_event, awaited) = (changed.clone(), Some(self.0.clone()).filter(|root| !root.is_dir()));
        let matters = move |path: &PathBuf| {
            awaited.as_ref().is_none_or(|root| root.iter().any(|name| Some(name) == path.file_name()))
        };
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Our own reads are events too.
            let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
            if event.need_rescan()
                || event.kind.is_remove() && event.paths.iter().any(|path| own.contains_key(path))
            {
                on_loss.store(true, Ordering::Relaxed);
            }
            if event.need_rescan() || event.paths.iter().any(&matters) {
                on_event.notify_one();
            }
        })
        .ok()?;
        let mut paths = watcher.paths_mut();
        let failures =
            watched.keys().filter(|path| paths.add(path, RecursiveMode::NonRecursive).is_err()).count();
        is_broken.fetch_or(failures > 0, Ordering::Relaxed);
        paths.commit().ok()?;
        if self.existing(folders) != watched {
            changed.notify_one();
        }
        Some(Watch { _watcher: watcher, folders: watched, is_broken })
    }
}

fn refusal(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_watch_is_kept_until_its_folders_change() {
        let (root, changed) = (tempfile::tempdir().unwrap(), Arc::new(Notify::new()));
        let (folder, inner) = (Folder(root.path().into()), root.path().join("in"));
        let renew = |watch: Watch| {
            let before = watch.is_broken.clone();
            let watch = folder.watch(Some(watch), &[vec!["in"]], &changed).unwrap();
            (Arc::ptr_eq(&before, &watch.is_broken), watch)
        };
        let (is_kept, watch) = renew(folder.watch(None, &[vec!["in"]], &changed).unwrap());
        assert!(is_kept);

        std::fs::create_dir(&inner).unwrap();
        changed.notified().await;
        let (is_kept, watch) = renew(watch);
        assert!(!is_kept, "the folder has appeared");
        std::fs::write(inner.join("file"), "").unwrap();
        changed.notified().await;
        let (is_kept, watch) = renew(watch);
        assert!(is_kept, "a file is no reason");

        std::fs::remove_dir_all(&inner).and_then(|()| std::fs::create_dir(&inner)).unwrap();
        while !watch.is_broken.load(Ordering::Relaxed) {
            changed.notified().await;
        }
        assert!(!renew(watch).0, "another folder has taken its place");
    }

    #[test]
    fn a_root_that_macos_denies_names_the_setting() {
        let root = tempfile::tempdir().unwrap();
        let error = privacy::denied(|| Folder(root.path().into()).list(&["to"], 1)).unwrap_err();
        assert!(error.to_string().ends_with(privacy::ALLOW_FOLDERS), "{error}");
    }
}
