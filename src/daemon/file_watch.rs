//! Hearing that one of a few files has changed, come or gone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Even with a watch, since some file systems announce nothing.
pub fn look_again_after(is_watched: bool) -> Duration {
    Duration::from_secs(if is_watched { 60 } else { 1 })
}

/// Watches the folders, since a file may be replaced, or not be there yet.
pub fn watch(files: &[PathBuf], changed: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let files: Vec<PathBuf> =
        files.iter().flat_map(|file| [Some(file.clone()), file.canonicalize().ok()]).flatten().collect();
    let folders: BTreeSet<&Path> = files.iter().filter_map(|file| file.parent()).collect();
    // A folder that is moved away says nothing of the files in it.
    let paths = files.iter().map(PathBuf::as_path).chain(folders.iter().copied());
    let names: BTreeSet<_> = paths.filter_map(|path| Some(path.file_name()?.to_owned())).collect();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let is_ours = |path: &PathBuf| path.file_name().is_some_and(|name| names.contains(name));
        // Our own read of the file is an event too.
        if event
            .is_ok_and(|event| !matches!(event.kind, EventKind::Access(_)) && event.paths.iter().any(is_ours))
        {
            changed.notify_one();
        }
    })?;
    for folder in folders {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
