//! A run's questions to its owner, as files. The daemon may not be running when one is asked.
//!
//! A peer's agent asks and ends its turn. A tool call waits: its asker holds a lock on the file, and looks for a
//! decision beside it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::core::{CallState, Decision, Question, RunId, TaskId, wall_clock};
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::private_file::{self, acquired, if_found};

const LAPSED: &str = "lapsed";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// Empty for a tool call, which is in its run's folder.
    pub thread: TaskId,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct ApprovalFolder(pub PathBuf);

impl ApprovalFolder {
    fn file(&self, id: RunId, extension: &str) -> PathBuf {
        self.0.join(format!("{id}.{extension}"))
    }

    pub fn ask(&self, request: &ApprovalRequest) -> io::Result<RunId> {
        let id = RunId::new(wall_clock(), uuid::Uuid::new_v4().as_u128());
        private_file::create_dir_durably(&self.0)?;
        private_file::create(&self.file(id, "json"), &serde_json::to_vec(request)?)?;
        Ok(id)
    }

    /// The question counts as waiting for as long as the result is kept.
    pub fn hold(&self, id: RunId) -> io::Result<File> {
        let file = File::open(self.file(id, "json"))?;
        file.lock()?;
        Ok(file)
    }

    /// Oldest first.
    pub fn ids(&self) -> io::Result<Vec<RunId>> {
        let mut ids = Vec::new();
        for entry in if_found(fs::read_dir(&self.0))?.into_iter().flatten() {
            let name = entry?.file_name();
            ids.extend(name.to_str().and_then(|name| name.strip_suffix(".json")?.parse::<RunId>().ok()));
        }
        ids.sort_unstable();
        Ok(ids)
    }

    /// Oldest first. A damaged file is passed over.
    pub fn requests(&self) -> io::Result<Vec<(RunId, ApprovalRequest)>> {
        Ok(self.ids()?.into_iter().filter_map(|id| Some((id, self.request(id)?))).collect())
    }

    fn request(&self, id: RunId) -> Option<ApprovalRequest> {
        serde_json::from_slice(&input_file::text(&self.file(id, "json"), MAX_SMALL_FILE_BYTES).ok()?).ok()
    }

    pub fn remove(&self, id: RunId) -> io::Result<()> {
        if_found(fs::remove_file(self.file(id, "json"))).map(drop)
    }

    /// `None` lets it lapse. The first word stands, so a yes and a lapse cannot both count.
    pub fn settle(&self, id: RunId, decision: Option<Decision>) -> io::Result<()> {
        match private_file::create(
            &self.file(id, "decision"),
            decision.map_or(LAPSED, Decision::name).as_bytes(),
        ) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    pub fn state(&self, id: RunId) -> io::Result<CallState> {
        // In this order, since the asker lets go as soon as it has read the decision.
        let is_held = match if_found(File::open(self.file(id, "json")))? {
            Some(file) => !acquired(file.try_lock_shared())?,
            None => false,
        };
        Ok(match if_found(fs::read(self.file(id, "decision")))? {
            None if is_held => CallState::Waiting,
            word => [Decision::Approved, Decision::Denied]
                .into_iter()
                .find(|decision| word.as_deref() == Some(decision.name().as_bytes()))
                .map_or(CallState::Lapsed, CallState::Decided),
        })
    }

    /// Only one that waits comes with its text.
    pub fn questions(&self) -> io::Result<Vec<Question>> {
        let question = |id| {
            let state = self.state(id)?;
            let request = (state == CallState::Waiting).then(|| self.request(id)).flatten();
            Ok(Question { id, state, text: request.map(|request| request.text) })
        };
        self.ids()?.into_iter().map(question).collect()
    }

    pub fn has_waiting(&self) -> io::Result<bool> {
        Ok(self.ids()?.into_iter().any(|id| matches!(self.state(id), Ok(CallState::Waiting))))
    }
}
