//! Taking changes back, newest first.
//!
//! Each step looks at its block before it writes, and is marked in the journal afterwards. So an undo that was
//! interrupted goes on where it stopped, and a second one does nothing.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::block::{self, Block};
use super::{BlockState, Change, Journal, JournalError, Op, Record, Stage, property_rows};
use crate::core::SCHEDULE_KEY;
use crate::km::bridge::{Author, BridgeError, Client};

/// What has come of it so far.
#[derive(Debug, Default)]
pub struct Undo {
    pub undone: u32,
    pub undone_earlier: u32,
    pub left: Vec<Left>,
}

/// A block that stays as it is.
#[derive(Debug)]
pub struct Left {
    pub block: Option<String>,
    /// Its text, as the run left it.
    pub content: String,
    pub reason: String,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("it is a reminder, which would start a run; ask for it again")]
    Reminder,
    #[error("somebody has changed it since")]
    Changed,
    #[error("somebody has deleted it since")]
    Deleted,
    #[error("there are blocks or comments under it that have to stay")]
    HasChildren,
    #[error("the block that it was under is gone")]
    NoParent,
    #[error("the app did not say which block it made")]
    NoId,
}

impl Undo {
    /// For several runs, take the newest journal first.
    pub async fn take_back(
        &mut self,
        client: &Client,
        journal: &Journal,
        records: &[Record],
    ) -> Result<(), JournalError> {
        for record @ Record { id, stage, change } in records.iter().rev() {
            if *stage == Stage::Undone {
                self.undone_earlier += 1;
                continue;
            }
            // What stays must not lose its history either.
            if change.block.is_some() && self.left.iter().any(|left| left.block == change.block) {
                continue;
            }
            match self.revert(client, journal, record).await {
                Ok(()) => {
                    journal.append(id, Stage::Undone, None).await?;
                    self.undone += 1;
                }
                Err(Failure::Bridge(error)) if !error.would_recur() => return Err(error.into()),
                Err(Failure::Journal(error)) => return Err(error),
                Err(failure) => self.leave(change.block.as_deref(), change.content(), &failure),
            }
        }
        Ok(())
    }

    fn leave(&mut self, block: Option<&str>, content: &str, why: &Failure) {
        self.left.push(Left {
            block: block.map(Into::into),
            content: content.into(),
            reason: why.to_string(),
        });
    }

    async fn revert(&mut self, client: &Client, journal: &Journal, record: &Record) -> Result<(), Failure> {
        let Record { stage, change, .. } = record;
        let id = change.block.as_deref().ok_or(Failure::NoId)?;
        match (&change.before, &change.after, block::live(client, id).await?) {
            (None, Some(after), Some(now)) => remove(client, &now, after).await,
            (None, ..) => Ok(()),
            (Some(before), None, None) if is_reminder(before) => Err(Failure::Reminder),
            (Some(before), None, None) => {
                require_parent(client, before).await?;
                journal.append(&record.id, Stage::Restoring, None).await?;
                self.bring_back(client, id, before, change).await
            }
            (Some(before), None, Some(_)) if *stage == Stage::Restoring => {
                self.bring_back(client, id, before, change).await
            }
            // Somebody else has restored it, so what is missing under it now is their choice.
            (Some(before), None, Some(now)) => {
                let is_whole = block::descendants(client, id).await?.len() >= change.descendants.len();
                if is_whole && !now.state.has_changed_since(before) { Ok(()) } else { Err(Failure::Changed) }
            }
            (Some(_), Some(_), None) => Err(Failure::Deleted),
            (Some(before), Some(after), Some(now)) if change.op == Op::Move => {
                move_back(client, &now, before, after).await
            }
            (Some(before), Some(after), Some(now)) => rewrite(client, now, before, after).await,
        }
    }

    /// The app restores one block at a time.
    async fn bring_back(
        &mut self,
        client: &Client,
        id: &str,
        before: &BlockState,
        Change { descendants, property_rows, .. }: &Change,
    ) -> Result<(), Failure> {
        let descendants = descendants.iter().map(|(id, state)| (id.as_str(), state));
        let mut passed_over = HashSet::new();
        for (id, state) in std::iter::once((id, before)).chain(descendants) {
            if is_reminder(state) {
                self.leave(Some(id), &state.content, &Failure::Reminder);
            }
            if is_reminder(state)
                || state.parent.as_deref().is_some_and(|parent| passed_over.contains(parent))
            {
                passed_over.insert(id);
                continue;
            }
            let Some(now) = block::any(client, id).await? else { continue };
            if now.is_deleted {
                restore(client, id).await?;
            }
            // It keeps its order key, but its siblings may have got new ones.
            if now.state.parent == state.parent && now.state.previous != state.previous {
                put_in_place(client, id, state).await?;
            }
        }
        for rows in property_rows {
            for id in property_rows::missing(client, rows).await? {
                restore(client, &id).await?;
            }
        }
        Ok(())
    }
}

fn is_reminder(state: &BlockState) -> bool {
    let key = state.properties.get("agent:subtreeKey").and_then(Value::as_str);
    key.is_some_and(|key| key.starts_with(SCHEDULE_KEY)) && state.properties.contains_key("agent:reply")
}

async fn restore(client: &Client, id: &str) -> Result<(), Failure> {
    write(client, json!({"type": "restore-block", "id": id})).await
}

async fn remove(client: &Client, now: &Block, after: &BlockState) -> Result<(), Failure> {
    if now.state.has_changed_since(after) {
        return Err(Failure::Changed);
    }
    if now.has_children {
        return Err(Failure::HasChildren);
    }
    write(client, json!({"type": "delete-block", "id": now.id})).await
}

async fn rewrite(
    client: &Client,
    now: Block,
    before: &BlockState,
    after: &BlockState,
) -> Result<(), Failure> {
    let keys = Vec::from_iter(before.differing_keys(after));
    let is_as_before = |key: &&String| now.state.properties.get(*key) == before.properties.get(*key);
    if now.state.content == before.content && keys.iter().all(is_as_before) {
        return Ok(());
    }
    if now.state.has_changed_since(after) {
        return Err(Failure::Changed);
    }
    let mut command = json!({
        "type": "update-block", "id": now.id, "content": before.content, "expectedContent": now.state.content,
    });
    // A merge cannot unset a property. But only a merge is sure to keep what others set meanwhile.
    let must_unset = keys.iter().any(|key| !before.properties.contains_key(*key));
    let mut properties = if must_unset { now.state.properties } else { Map::new() };
    for key in keys {
        match before.properties.get(key) {
            Some(value) => properties.insert(key.clone(), value.clone()),
            None => properties.shift_remove(key),
        };
    }
    (command["properties"], command["replaceProperties"]) = (properties.into(), must_unset.into());
    write(client, command).await
}

async fn move_back(
    client: &Client,
    now: &Block,
    before: &BlockState,
    after: &BlockState,
) -> Result<(), Failure> {
    let Block { id, state, .. } = now;
    if state.parent == before.parent && (state.parent != after.parent || state.previous == before.previous) {
        return Ok(());
    }
    // A new block on one side is no change of this one.
    let is_reordered = [(&state.previous, &after.previous), (&state.next, &after.next)]
        .iter()
        .all(|(now, then)| now != then)
        && (after.previous.is_some() || after.next.is_some());
    if state.has_changed_since(after) || is_reordered {
        return Err(Failure::Changed);
    }
    require_parent(client, before).await?;
    put_in_place(client, id, before).await
}

async fn require_parent(client: &Client, state: &BlockState) -> Result<(), Failure> {
    if block::is_orphan(client, state).await? { Err(Failure::NoParent) } else { Ok(()) }
}

/// Beside one of its old neighbours, if any is still there.
async fn put_in_place(client: &Client, id: &str, place: &BlockState) -> Result<(), Failure> {
    let mut position = json!({"kind": if place.previous.is_none() { "first" } else { "last" }});
    for (kind, sibling) in [("after", &place.previous), ("before", &place.next)] {
        let Some(sibling) = sibling else { break };
        if block::live(client, sibling).await?.is_some_and(|found| found.state.parent == place.parent) {
            position = json!({"kind": kind, "siblingId": sibling});
            break;
        }
    }
    write(client, json!({"type": "move-block", "id": id, "parentId": place.parent, "position": position}))
        .await
}

async fn write(client: &Client, mut command: Value) -> Result<(), Failure> {
    command["exactIds"] = true.into();
    Ok(client.write(command, Author::Bookkeeping).await.map(drop)?)
}
