//! Where a path leads, and how much room it takes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// With links followed, as far as the path exists.
pub fn resolved(path: &Path) -> PathBuf {
    let through = |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.ancestors().find_map(through).unwrap_or_else(|| path.to_owned()).components().collect()
}

/// Of all under the folder, in bytes. What cannot be read counts as nothing.
pub fn size(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).min_depth(1).into_iter().filter_map(|file| file.ok()?.metadata().ok());
    files.map(|file| file.len().max(file.blocks() * 512)).fold(0, u64::saturating_add)
}
