//! One run: its transcript, its changes, and taking those back.

use std::io::ErrorKind;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::Api;
use crate::core::RunId;
use crate::daemon::api::NoAnswer;
use crate::daemon::api::wire::{Changes, RunOutcome, RunWithFolder, Undone};
use crate::km::journal::Stage;
use crate::run::log::{self, RunLog};
use crate::run::search;
use crate::run::spool::RunFolder;
use crate::sources::notes::diff::Section;

/// Of all of a run's diffs together. `changes` prints the rest.
const MAX_DIFF_LINES: usize = 5000;

#[derive(Serialize)]
pub struct RunPage {
    run: RunWithFolder,
    /// As the history shows it.
    outcome: RunOutcome,
    /// As it was when the run began.
    request: Option<String>,
    #[serde(flatten)]
    log: Log,
}

#[derive(Serialize)]
enum Log {
    #[serde(rename = "log")]
    Read(RunLog),
    #[serde(rename = "logError")]
    Unreadable(String),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diffs {
    sections: Vec<Section>,
    lines_left_out: usize,
    caveat: Option<String>,
    /// How many changes an undo would take back.
    undoable: usize,
}

#[derive(Deserialize)]
pub struct Undo {
    run: RunId,
    /// As it was shown.
    undoable: usize,
}

impl Api {
    pub(super) fn run(&self, id: RunId) -> Result<RunPage> {
        let run = self.daemon.run(id.into())?;
        let folder = RunFolder::at(run.folder.clone().into());
        let log = match log::read(&folder) {
            Ok(log) => Log::Read(log),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Log::Unreadable("its folder has been tidied away".into())
            }
            Err(error) => Log::Unreadable(error.to_string()),
        };
        Ok(RunPage { outcome: run.run.shown_outcome(), run, request: search::request(&folder), log })
    }

    pub(super) fn changes(&self, id: RunId) -> Result<Diffs> {
        let changes = self.daemon.changes(id.into())?;
        let (mut sections, mut room, mut lines_left_out) = (Vec::new(), MAX_DIFF_LINES, 0);
        for mut section in changes.sections() {
            lines_left_out += section.lines.len().saturating_sub(room);
            section.lines.truncate(room);
            room -= section.lines.len();
            sections.push(section);
        }
        Ok(Diffs { sections, lines_left_out, undoable: undoable(&changes), caveat: changes.caveat })
    }

    pub(super) fn undo(&self, Undo { run, undoable: shown }: Undo) -> Result<Undone> {
        let (task, changes) = (self.daemon.run(run.into())?.run.task, self.daemon.changes(run.into())?);
        ensure!(undoable(&changes) == shown, "its changes are no longer those that were shown");
        let undone = self.daemon.undo(run.into()).map_err(|error| match error.is::<NoAnswer>() {
            true => error,
            false => anyhow!(format!("{error:#}").replace(&task, "it")),
        })?;
        // The page shows no ids, and each of these is followed by its block's text.
        let blocks = changes.changes.iter().flat_map(|change| {
            change.block.iter().chain(change.descendants.iter().map(|under| &under.block))
        });
        let without_ids =
            |line: String| blocks.clone().fold(line, |line, id| line.replacen(&format!(" {id} “"), " “", 1));
        Ok(Undone { lines: undone.lines.into_iter().map(without_ids).collect() })
    }
}

fn undoable(changes: &Changes) -> usize {
    changes.changes.iter().filter(|change| !matches!(change.state, Stage::Undone | Stage::Void)).count()
}
