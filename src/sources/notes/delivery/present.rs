//! The blocks that a reply has in the notes now.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::history::History;
use crate::km::bridge::{BridgeError, Client};
use crate::km::markdown::Todo;

/// Keeps the result under the bridge's 10 MiB. It is more than a reply has, so a text past it is the owner's.
const MAX_TEXT_BYTES: usize = 9 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Present {
    pub id: String,
    pub parent_id: String,
    pub text: String,
    pub todo: Option<Todo>,
    /// It is as we wrote it and no editor is open in it, so it may be changed.
    pub is_ours: bool,
    /// The owner has put blocks under it.
    pub has_other_children: bool,
}

#[derive(Deserialize)]
struct Row {
    id: String,
    parent_id: String,
    text: Option<String>,
    /// JSON, as is `status`.
    types: Option<String>,
    status: Option<String>,
    editors: u64,
    other_children: u64,
}

/// In reading order.
pub async fn read(
    client: &Client,
    parent_id: &str,
    key: &str,
    history: &History,
) -> Result<Vec<Present>, BridgeError> {
    let params = [json!(parent_id), json!(key), json!(MAX_TEXT_BYTES)];
    let rows: Vec<Row> = client.sql(include_str!("present.sql"), &params).await?;
    let mut children: HashMap<String, Vec<Row>> = HashMap::new();
    rows.into_iter().rev().for_each(|row| children.entry(row.parent_id.clone()).or_default().push(row));
    let (mut blocks, mut stack) = (Vec::new(), children.remove(parent_id).unwrap_or_default());
    while let Some(row) = stack.pop() {
        stack.extend(children.remove(&row.id).unwrap_or_default());
        blocks.push(row.judge(history));
    }
    Ok(blocks)
}

impl Row {
    fn judge(self, history: &History) -> Present {
        let types = self.types.as_deref().filter(|&types| types != "[]");
        let is_done = self.status.as_deref() == Some(r#""done""#);
        let todo = (types == Some(r#"["todo"]"#)).then_some(if is_done { Todo::Done } else { Todo::Open });
        let was_sent = self.text.as_ref().is_some_and(|text| history.was_sent(&self.id, text, todo));
        Present {
            is_ours: was_sent && types.is_some() == todo.is_some() && self.editors == 0,
            has_other_children: self.other_children > 0,
            id: self.id,
            parent_id: self.parent_id,
            text: self.text.unwrap_or_default(),
            todo,
        }
    }
}
