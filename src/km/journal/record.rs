//! Recording a write: what it is meant to do before it is sent, and what it did afterwards.

use serde_json::Value;
use uuid::Uuid;

use super::{BlockState, Change, Journal, JournalError, Op, Stage, block, property_rows};
use crate::core::{Wall, wall_clock};
use crate::km::bridge::{BridgeError, Client};
use crate::km::links::is_uuid;

impl Journal {
    /// Records the bridge command, and only then lets `send` carry it out.
    pub async fn record(
        &self,
        client: &Client,
        command: &Value,
        send: impl Future<Output = Result<Value, BridgeError>>,
    ) -> Result<Value, JournalError> {
        let intent = match intent(client, command).await {
            Err(JournalError::Bridge(error)) if error.is_too_large() => return Err(JournalError::TooLarge),
            intent => intent?,
        };
        // No outline would show it, and no undo could put it back there once it had been moved.
        if let (Op::Restore, Some(state)) = (intent.op, &intent.after)
            && block::is_orphan(client, state).await?
        {
            return Err(JournalError::ParentDeleted(state.parent.clone().unwrap_or_default()));
        }
        let (id, sent_at) = (Uuid::new_v4().to_string(), wall_clock());
        self.append(&id, Stage::Sent, Some(intent.clone())).await?;
        let outcome = send.await;
        // The first line is enough for an undo, so a failure from here on must not fail the write.
        let _ = match &outcome {
            Ok(answer) => self.confirm(client, id, intent, answer, sent_at).await,
            Err(error) if !error.may_have_applied() => self.append(&id, Stage::Void, None).await,
            Err(_) => Ok(()),
        };
        Ok(outcome?)
    }

    /// Reads the block back, since the app adds to some writes: a page's new title changes its alias, for example.
    async fn confirm(
        &self,
        client: &Client,
        mut id: String,
        mut change: Change,
        answer: &Value,
        sent_at: Wall,
    ) -> Result<(), JournalError> {
        let Some(block) = &change.block else {
            for block in block::created_since(client, &ids_in(answer), sent_at).await? {
                let change = Change { block: Some(block.id), after: Some(block.state), ..change.clone() };
                self.append(&id, Stage::Applied, Some(change)).await?;
                id = Uuid::new_v4().to_string();
            }
            return Ok(());
        };
        let Some(meant) = &change.after else { return self.append(&id, Stage::Applied, None).await };
        // Another text is somebody's edit since, which is not the run's to take back.
        let found = block::live(client, block).await?.filter(|found| found.state.content == meant.content);
        let Some(found) = found else { return self.append(&id, Stage::Applied, None).await };
        if change.before.as_ref().is_some_and(|before| before.is_same_as(&found.state)) {
            return self.append(&id, Stage::Void, None).await;
        }
        change.after = Some(found.state);
        self.append(&id, Stage::Applied, Some(change)).await
    }
}

async fn intent(client: &Client, command: &Value) -> Result<Change, JournalError> {
    let text = |key: &str| command[key].as_str().map(str::to_owned);
    let properties = command["properties"].as_object().cloned().unwrap_or_default();
    let change = |op, block, before, after| Change {
        op,
        block,
        before,
        after,
        descendants: Vec::new(),
        property_rows: Vec::new(),
    };
    let Some(id) = text("id") else {
        let content = ["content", "name", "filename", "quote"].into_iter().find_map(text).unwrap_or_default();
        let after = BlockState { content, properties, parent: text("parentId"), ..BlockState::default() };
        let id = command["data"]["id"].as_str().map(str::to_owned);
        return Ok(change(Op::Create, id, None, Some(after)));
    };
    let Some(found) = block::any(client, &id).await? else { return Err(JournalError::NoBlock(id)) };
    let (before, mut after) = (found.state.clone(), found.state);
    let op = match (command["type"].as_str().unwrap_or_default(), found.is_deleted) {
        ("restore-block", true) => return Ok(change(Op::Restore, Some(id), None, Some(after))),
        // The app would move a deleted block, and a later undo would then restore it in the wrong place.
        (_, true) => return Err(JournalError::NoBlock(id)),
        ("delete-block", false) => {
            let under = block::descendants(client, &id).await?.into_iter();
            let descendants = under.map(|block| (block.id, block.state)).collect();
            let property_rows = property_rows::under(client, &id).await?;
            return Ok(Change {
                descendants,
                property_rows,
                ..change(Op::Delete, Some(id), Some(before), None)
            });
        }
        ("move-block", false) => {
            (after.parent, after.previous, after.next) = (text("parentId"), None, None);
            Op::Move
        }
        _ => {
            let edited = || Some(before.content.replacen(&text("old")?, &text("new")?, 1));
            after.content = text("content").or_else(edited).unwrap_or(after.content);
            after.properties.extend(properties);
            Op::Update
        }
    };
    Ok(change(op, Some(id), Some(before), Some(after)))
}

/// Wherever they are in it. The JSON parser has bounded the depth.
fn ids_in(answer: &Value) -> Vec<&str> {
    match answer {
        Value::String(text) if is_uuid(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(ids_in).collect(),
        Value::Object(fields) => fields.values().flat_map(ids_in).collect(),
        _ => Vec::new(),
    }
}
