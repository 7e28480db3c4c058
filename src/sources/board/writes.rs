//! A task's two comments. Each follows a read that has not found it.

use super::github::{Error, IssueName};
use super::rules::{Facts, Glyph};
use super::survey::{Standing, WatchedBoard};
use super::{Boards, markers, prompts};
use crate::core::{RunId, Task, WriteResult};
use crate::sources::launch;
use crate::sources::reply::{self, Fit};

impl Boards {
    pub(super) async fn claim(&self, task: &Task, run: RunId) -> Result<(), WriteResult> {
        let config = self.context.config();
        let watched = WatchedBoard::of(launch::watcher_of(&config, task)?).ok_or_else(no_board)?;
        let name = name_of(task)?;
        self.unless_halted()?;
        let client = self.client(watched.board).await.map_err(|error| self.unread(task, error))?;
        let found = client.look_up(watched.board, name).await.map_err(|error| self.unread(task, error))?;
        let found = found.ok_or(WriteResult::NoTarget)?;

        let mut seen = watched.see(&found.item, &found.details);
        let mut is_announced = false;
        if let Standing::Todo(facts) = &mut seen.standing {
            is_announced = facts.has(Glyph::Started, run);
            **facts = facts.without(run);
        }
        let observation = watched.observation(&task.id, &seen);
        if !task.is_as_seen(&observation) {
            return Err(WriteResult::Changed(Box::new(observation)));
        }

        let prompt = prompts::build(&client, watched.watcher, name, &found, run).await;
        let prompt = prompt.map_err(|error| self.unread(task, error))?;
        let request = format!("{}\n{}", found.item.issue.title, found.body);
        let options = launch::Options { request, ..launch::Options::default() };
        launch::prepare(&self.context, task, run, prompt, options).await?;
        self.unless_halted()?;
        if !is_announced {
            let body =
                markers::word(Glyph::Started, &format!("A run has started on {}.", task.runner), Some(run));
            client.comment(&seen.issue.id, &body).await.map_err(unposted)?;
        }
        self.unless_halted()
    }

    pub(super) async fn reply(&self, task: &Task, key: RunId) -> Result<(), WriteResult> {
        let reply = reply::finished(&self.context, task, Fit(markers::MAX_ANSWER_BYTES)).await?;
        let (Some(mut reply), Some(outcome)) = (reply, task.outcome()) else { return Ok(()) };
        reply.add(reply::worktree(&self.context, task).await.map(|summary| summary.paragraph()));

        // An answer is still owed when its watcher has been disabled, or taken out of the config.
        let configured = self.context.config().enabled_or_not(&task.watcher).cloned();
        let watcher = configured.or_else(|| Some(self.cycles.lock().get(&task.watcher)?.watcher.clone()));
        let board = watcher.as_ref().and_then(WatchedBoard::of).ok_or_else(no_board)?.board;
        let unsent = |error: Error| WriteResult::NotApplied(error.to_string());
        let client = self.client(board).await.map_err(unsent)?;
        let found = client.conversation(name_of(task)?).await.map_err(unsent)?;
        let (issue_id, comments) = found.ok_or(WriteResult::NoTarget)?;
        let facts = Facts { markers: markers::read(&comments, &board.marker_accounts()), ..Facts::default() };
        if !facts.has_end_of(key) {
            let body = markers::ending(&outcome.ending, task.run() == Some(key), &reply.text, key);
            client.comment(&issue_id, &body).await.map_err(unposted)?;
        }
        reply::confirm(&self.context, task).await;
        Ok(())
    }

    fn unless_halted(&self) -> Result<(), WriteResult> {
        self.halt().map_or(Ok(()), |reason| Err(WriteResult::NotApplied(reason)))
    }

    /// Trouble that is not one issue's holds the watcher until its next cycle, or the whole queue would try in turn.
    fn unread(&self, task: &Task, error: Error) -> WriteResult {
        let reason = error.to_string();
        if !matches!(error, Error::Unreadable(_) | Error::NoRepository(_))
            && let Some(cycle) = self.cycles.lock().get_mut(&task.watcher)
        {
            cycle.trouble = Some(error);
        }
        WriteResult::NotApplied(reason)
    }
}

fn name_of(task: &Task) -> Result<IssueName<'_>, WriteResult> {
    IssueName::parse(task.id.as_str()).ok_or(WriteResult::NoTarget)
}

fn no_board() -> WriteResult {
    WriteResult::NotApplied("its board watcher is no longer in the config".into())
}

fn unposted(error: Error) -> WriteResult {
    match error {
        Error::NoAnswer(_) => WriteResult::Unknown(error.to_string()),
        _ => WriteResult::NotApplied(error.to_string()),
    }
}
