//! The tools that change the notes. Each resolves its names, passes the guard, and only then writes.

use serde_json::{Value, json};

use super::names::{self, Among};
use super::pages::{self, Place};
use super::{ToolError, Tools, if_supported};
use crate::km::bridge::{Author, BridgeError};
use crate::km::links::trim;
use crate::km::mcp::call::{Position, Write, command};
use crate::km::mcp::guard::{Change, Refusal};

impl Tools {
    pub(super) async fn write(&self, call: Write) -> Result<Value, ToolError> {
        let command = match &call {
            Write::CreateBlock { parent_id, content, properties } => {
                let place = names::place(&self.client, parent_id).await?;
                self.check(&[Change::Create {
                    parent: place.id(),
                    content,
                    properties: properties.as_ref(),
                }])
                .await?;
                let command = with(command("create-block", &call), "parentId", self.ensure(place).await?);
                // The journal needs the id before the write.
                with(command, "data", json!({"id": uuid::Uuid::new_v4().to_string()}))
            }
            Write::UpdateBlock { id, content, properties, expected_content } => {
                let id = self.live_id(id).await?;
                let (content, properties) = (content.as_deref(), properties.as_ref());
                self.check(&[Change::Update { id: &id, content, properties }]).await?;
                // An older app ignores `expectedContent`.
                if let Some(expected) = expected_content
                    && self.text_of(&id).await? != *expected
                {
                    return Err(ToolError::Stale);
                }
                with(command("update-block", &call), "id", id)
            }
            Write::MoveBlock { id, parent_id, position } => {
                self.prepare_move(id, parent_id.as_deref(), position).await?
            }
            Write::DeleteBlock { id } => {
                let id = self.live_id(id).await?;
                self.check(&[Change::Delete { id: &id }]).await?;
                json!({"type": "delete-block", "id": id})
            }
            Write::RestoreBlock { id } => {
                let id = names::id(&self.client, id, Among::Deleted).await?;
                self.check(&[Change::Restore { id: &id }]).await?;
                json!({"type": "restore-block", "id": id})
            }
            Write::AppendMarkdown { target, markdown, position, shape } => {
                return self.append(target, markdown, *position, *shape).await;
            }
            Write::EditBlock { id, old, new } => return self.edit(id, old, new).await,
            Write::CreatePage { name, date } => {
                let place = match date {
                    Some(date) => pages::by_date(&self.client, date).await?,
                    None => pages::by_name(&self.client, name.as_deref().unwrap_or_default()).await?,
                };
                let is_new = matches!(place, Place::Missing(_));
                return Ok(json!({"id": self.ensure(place).await?, "created": is_new}));
            }
            Write::AddComment { target, quote, content, replacement, .. } => {
                let mut changes =
                    Vec::from_iter([content, replacement].into_iter().flatten().map(|new| Change::text(new)));
                changes.extend(quote.as_deref().map(Change::Quote));
                self.check(&changes).await?;
                with(command("add-comment", &call), "target", self.live_id(target).await?)
            }
            Write::AddMedia { content, filename, mime } => {
                let texts = std::iter::once(filename).chain(mime).map(|text| Change::text(text));
                self.check(&Vec::from_iter(texts)).await?;
                let command = json!({"type": "add-media", "base64": content, "filename": filename});
                mime.iter().fold(command, |command, mime| with(command, "mime", mime.as_str()))
            }
            Write::CreateContributor { name, role, .. } => {
                self.check(&[Change::Name(trim(name)), Change::text(role.as_deref().unwrap_or_default())])
                    .await?;
                command("create-contributor", &call)
            }
        };
        self.send(command).await
    }

    pub(in crate::km::mcp) async fn check(&self, changes: &[Change<'_>]) -> Result<(), Refusal> {
        match &self.guard {
            Some(guard) => guard.check(&self.client, changes).await,
            None => Ok(()),
        }
    }

    /// `exactIds` keeps a later app from taking an id that the guard has checked for the start of another.
    pub(super) async fn send(&self, command: Value) -> Result<Value, ToolError> {
        self.record(&command, self.client.write(with(command.clone(), "exactIds", true), Author::Tool)).await
    }

    /// Every write goes through here.
    pub(super) async fn record(
        &self,
        command: &Value,
        send: impl Future<Output = Result<Value, BridgeError>>,
    ) -> Result<Value, ToolError> {
        match &self.journal {
            Some(journal) => Ok(journal.record(&self.client, command, send).await?),
            None => Ok(send.await?),
        }
    }

    async fn prepare_move(
        &self,
        id: &str,
        parent: Option<&str>,
        position: &Position,
    ) -> Result<Value, ToolError> {
        let id = self.live_id(id).await?;
        let place = match parent {
            Some(parent) => Some(names::place(&self.client, parent).await?),
            None => None,
        };
        let sibling_id = match position.sibling_id.as_deref().filter(|_| position.kind.needs_sibling()) {
            Some(sibling) => Some(self.live_id(sibling).await?),
            None => None,
        };
        let mut changes = vec![Change::Move { id: &id, parent: place.as_ref().and_then(Place::id) }];
        changes.extend(sibling_id.as_deref().map(|sibling| Change::Reorder { sibling }));
        self.check(&changes).await?;
        let parent_id = match place {
            Some(place) => Some(self.ensure(place).await?),
            None => None,
        };
        let position = Position { kind: position.kind, sibling_id };
        Ok(json!({"type": "move-block", "id": id, "parentId": parent_id, "position": position}))
    }

    async fn edit(&self, id: &str, old: &str, new: &str) -> Result<Value, ToolError> {
        let id = self.live_id(id).await?;
        let before = self.text_of(&id).await?;
        let problem = match (before.find(old), before.rfind(old)) {
            (None, _) => {
                Some("`old` is not in the block's text; read the block, and copy the passage exactly")
            }
            (first, last) if first != last => Some("`old` occurs more than once; add some text around it"),
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(ToolError::BadCall(problem.into())))?;
        // `new` alone can be half a link, which the text around it completes.
        let after = before.replacen(old, new, 1);
        self.check(&[Change::Update { id: &id, content: Some(&after), properties: None }]).await?;
        let edit = json!({"type": "edit-block", "id": id, "old": old, "new": new});
        if let Some(edited) = if_supported(self.send(edit).await)? {
            return Ok(edited);
        }
        let update = json!({"type": "update-block", "id": id, "content": after, "expectedContent": before});
        self.send(update).await
    }

    async fn live_id(&self, text: &str) -> Result<String, ToolError> {
        names::id(&self.client, text, Among::Live).await
    }

    async fn text_of(&self, id: &str) -> Result<String, ToolError> {
        Ok(names::live_block(&self.client, id).await?["content"].as_str().unwrap_or_default().into())
    }
}

fn with(mut command: Value, key: &str, value: impl Into<Value>) -> Value {
    command[key] = value.into();
    command
}
