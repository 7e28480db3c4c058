//! Requests for approval on their way from a run to the daemon, which may not be running: a file each.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::mirror::ids_in;
use super::{as_ulid, new_ulid};
use crate::core::{RunId, TaskId};
use crate::util::private_file::{self, if_found};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub thread: TaskId,
    pub text: String,
}

pub fn file(folder: &Path, request: &Request) -> io::Result<()> {
    private_file::create_dir_durably(folder)?;
    private_file::create(&path(folder, new_ulid()), &serde_json::to_vec(request)?)
}

/// Oldest first. A damaged file is passed over.
pub fn filed(folder: &Path) -> io::Result<Vec<(RunId, Request)>> {
    let read = |id: RunId| Some((id, serde_json::from_slice(&fs::read(path(folder, id)).ok()?).ok()?));
    Ok(ids_in(folder, ".json")?.iter().filter_map(|id| read(as_ulid(id)?)).collect())
}

pub fn remove(folder: &Path, id: RunId) -> io::Result<()> {
    if_found(fs::remove_file(path(folder, id))).map(drop)
}

fn path(folder: &Path, id: RunId) -> PathBuf {
    folder.join(format!("{id}.json"))
}
