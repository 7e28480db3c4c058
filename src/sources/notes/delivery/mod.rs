//! Writes a reply under a block, so that it can be repeated from any point and overwrites nothing of the owner's.
//!
//! One `reconcile-markdown-subtree` writes a whole outline, but sets every text by position and makes no table or to-do.
//! So it is used while it can spoil nothing, and what it leaves undone is done block by block.

mod history;
mod plan;
mod present;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};
use uuid::Uuid;

use self::history::History;
use self::plan::Step;
use self::present::Present;
use crate::core::WriteResult;
use crate::km::bridge::{Author, BridgeError, Client};
use crate::km::markdown::{self, Outline, Todo};
use crate::run::spool::RunFolder;
use crate::sources::blocking;
use crate::sources::reply::Reply;
use crate::util::derived_id;

/// Where a reply goes.
pub struct ReplyPlace<'a> {
    pub parent_id: &'a str,
    /// The `agent:subtreeKey` of its blocks.
    pub key: &'a str,
    /// Keeps what has been sent. The same for every write with this key.
    pub folder: RunFolder,
}

/// Writes a draft, or with `is_final` the whole reply. An error that is a missing block means the parent.
pub async fn write_reply(
    client: &Client,
    place: ReplyPlace<'_>,
    reply: &Reply,
    is_final: bool,
) -> Result<WriteResult, BridgeError> {
    let text = if is_final { &reply.text } else { markdown::without_open_code(&reply.text) };
    let outline = Outline::new(text, reply.split);
    if outline.blocks.is_empty() && !is_final {
        return Ok(WriteResult::Applied);
    }
    let folder = place.folder.clone();
    let saved = blocking(move || History::load(&folder)).await;
    // With an empty history, every old draft is left alone.
    let saved = saved.unwrap_or_else(|_| Some(History::default()));
    let history = saved.clone().unwrap_or_default();
    match (Delivery { client, place, outline: &outline, is_final, history, saved }).write().await {
        Ok(()) => Ok(WriteResult::Applied),
        Err(Stopped::Bridge(error)) => Err(error),
        Err(Stopped::ForNow(reason)) => Ok(WriteResult::NotApplied(reason)),
    }
}

#[derive(Debug, thiserror::Error)]
enum Stopped {
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error("{0}")]
    ForNow(String),
}

struct Delivery<'a> {
    client: &'a Client,
    place: ReplyPlace<'a>,
    outline: &'a Outline,
    is_final: bool,
    history: History,
    /// The history as it is on disk.
    saved: Option<History>,
}

impl Delivery<'_> {
    async fn write(mut self) -> Result<(), Stopped> {
        let outline = self.outline;
        let is_plain = outline.blocks.iter().all(|block| outline.is_plain(block));
        if is_plain && self.is_final && self.saved.is_none() {
            return self.reconcile().await;
        }
        for block in &outline.blocks {
            self.history.note_sent("", &outline.first_text(&block.text), None);
            self.history.note_sent("", &block.text, None);
        }
        let mut present = if self.saved.is_some() { self.read().await? } else { Vec::new() };
        let can_be_reset = |block: &Present| {
            block.is_ours && block.todo.is_none() && outline.first_text(&block.text) == block.text
        };
        if present.iter().all(can_be_reset) {
            let changing = present.iter().zip(&outline.blocks).filter(|(old, new)| old.text != new.text);
            changing.for_each(|(old, _)| self.history.forget_shown(&old.id));
            self.save().await?;
            self.reconcile().await?;
            self.save().await?;
            if is_plain {
                return Ok(());
            }
            present = self.read().await?;
        }

        // A repeated create gets the same id, so the app refuses it if the first was only late.
        let key = self.place.key;
        let same_id =
            |parent: &str, elder: &str| derived_id::from(&format!("{key} {parent} {elder}")).to_string();
        match self.amend(&present, same_id).await {
            // If the block with that id is still not in its place, the owner has moved or deleted it.
            Err(Stopped::Bridge(error)) if error.is_duplicate_id() => {
                let present = self.read().await?;
                self.amend(&present, |_, _| Uuid::new_v4().to_string()).await
            }
            outcome => outcome,
        }
    }

    async fn read(&self) -> Result<Vec<Present>, BridgeError> {
        present::read(self.client, self.place.parent_id, self.place.key, &self.history).await
    }

    async fn reconcile(&mut self) -> Result<(), Stopped> {
        let command = json!({
            "type": "reconcile-markdown-subtree",
            "parentId": self.place.parent_id,
            "key": self.place.key,
            "markdown": self.outline.markdown(),
            "shape": self.outline.shape(),
            "final": self.is_final,
            "properties": {"agent:reply": true},
        });
        let written = self.client.write(command, Author::Reply).await?;
        let ids = written["ids"].as_array().filter(|ids| ids.len() == self.outline.blocks.len());
        for (id, block) in ids.into_iter().flatten().filter_map(Value::as_str).zip(&self.outline.blocks) {
            self.history.note_shown(id, &self.outline.first_text(&block.text));
        }
        Ok(())
    }

    async fn amend(
        &mut self,
        present: &[Present],
        new_id: impl Fn(&str, &str) -> String,
    ) -> Result<(), Stopped> {
        let wanted = &self.outline.blocks;
        let mut plan = plan::make(self.place.parent_id, present, wanted, &self.history, new_id);
        if self.is_final {
            plan.prune(present);
        }
        plan.note_intent(wanted, &mut self.history);
        self.save().await?;
        for command in plan.steps.iter().flat_map(|step| commands(step, self.place.key)) {
            match self.client.write(command, Author::Reply).await {
                // It need not be the parent that is gone. The next try finds out.
                Err(error) if error.is_missing_block() => {
                    return Err(Stopped::ForNow("a block of the reply has just been deleted".into()));
                }
                written => written?,
            };
        }
        plan.note_done(wanted, &mut self.history);
        self.save().await
    }

    /// A draft that cannot be noted is not sent, since it could not be told from an edit. An answer always is.
    async fn save(&mut self) -> Result<(), Stopped> {
        if self.saved.as_ref() == Some(&self.history) {
            return Ok(());
        }
        let (history, folder) = (self.history.clone(), self.place.folder.clone());
        match blocking(move || history.save(&folder).map(|()| history)).await {
            Ok(history) => self.saved = Some(history),
            Err(cause) if self.is_final => tracing::debug!("cannot note what a reply has sent: {cause}"),
            Err(cause) => return Err(Stopped::ForNow(format!("cannot write to the run's folder: {cause}"))),
        }
        Ok(())
    }
}

fn commands(step: &Step, key: &str) -> Vec<Value> {
    match step {
        Step::Create { id, parent_id, before, block } => {
            let mut properties = block.todo.map_or_else(Map::new, Todo::properties);
            properties.extend([("agent:reply".into(), true.into()), ("agent:subtreeKey".into(), key.into())]);
            let create = json!({
                "type": "create-block", "parentId": parent_id, "content": block.text,
                "properties": properties, "data": {"id": id},
            });
            let place = |sibling| {
                let position = json!({"kind": "before", "siblingId": sibling});
                json!({"type": "move-block", "id": id, "parentId": parent_id, "position": position})
            };
            [create].into_iter().chain(before.map(place)).collect()
        }
        Step::Update { id, text, todo } => {
            let mut update = json!({"type": "update-block", "id": id});
            if let Some(text) = text {
                update["content"] = json!(text);
            }
            if let Some(todo) = todo {
                update["properties"] = todo.properties().into();
            }
            vec![update]
        }
        Step::Delete { id } => vec![json!({"type": "delete-block", "id": id})],
    }
}
