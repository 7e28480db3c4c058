//! Where a path leads, and measuring and deleting a folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::private_file::if_found;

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

/// Also with read-only folders in it, such as Go's modules. Safe to repeat.
pub fn remove_all(folder: &Path) -> io::Result<()> {
    let entries = WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
    for inner in entries.filter(|entry| entry.file_type().is_dir()) {
        // If it is somebody else's, the removal will say so.
        let _ = fs::set_permissions(inner.path(), Permissions::from_mode(0o700));
    }
    if_found(fs::remove_dir_all(folder)).map(drop).map_err(|cause| {
        io::Error::other(format!("cannot delete {}: {cause}; delete it by hand", folder.display()))
    })
}
