//! The files in which runs have asked for approval.

use std::path::Path;
use std::{fs, io};

use super::as_ulid;
use super::mirror::ids_in;
use crate::core::RunId;
use crate::km::mcp::ApprovalRequest;
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::private_file::if_found;

/// Oldest first. A damaged file is passed over.
pub fn filed(folder: &Path) -> io::Result<Vec<(RunId, ApprovalRequest)>> {
    let read = |id| {
        let bytes = input_file::text(&ApprovalRequest::file(folder, id), MAX_SMALL_FILE_BYTES).ok()?;
        serde_json::from_slice(&bytes).ok()
    };
    Ok(ids_in(folder, ".json")?
        .iter()
        .filter_map(|id| as_ulid(id))
        .filter_map(|id| Some((id, read(id)?)))
        .collect())
}

pub fn remove(folder: &Path, id: RunId) -> io::Result<()> {
    if_found(fs::remove_file(ApprovalRequest::file(folder, id))).map(drop)
}
