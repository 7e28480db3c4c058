//! A message, as the JSON of A2A 1.0. What it is for is in its `metadata`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::util::json;

pub const MAX_MESSAGE_BYTES: usize = 256 << 10;
pub const MAX_SUBJECT_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub role: Role,
    /// `None` if it has none that we know.
    pub intent: Option<Intent>,
    pub notice: Option<PauseNotice>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Person,
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    Request,
    Ask,
    Answer,
    Update,
    Inform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PauseNotice {
    ThreadPaused,
    ThreadResumed,
}

/// None of these quotes the file, so all are fit for a log.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it is not whole JSON; it may still be syncing")]
    NotJson,
    #[error("its `{0}` is not the one in its path")]
    Misplaced(&'static str),
    /// Some sync tools name a conflict's copy by adding to the name.
    #[error("it is a copy of another message")]
    Copy,
    #[error("its `parts` is not a list")]
    NoParts,
}

impl Message {
    pub fn wakes(&self) -> bool {
        self.intent.is_some_and(|intent| intent != Intent::Inform)
    }

    pub fn parse(bytes: &[u8], thread: &str, id: &str) -> Result<Self, Flaw> {
        let message = parse_json(bytes).ok_or(Flaw::NotJson)?;
        // Protobuf's JSON allows both spellings.
        let field =
            |name: &str, or: &str| message[name].as_str().or(message[or].as_str()).unwrap_or_default();
        for (key, own, in_path) in [
            ("messageId", field("messageId", "message_id"), id),
            ("contextId", field("contextId", "context_id"), thread),
        ] {
            match in_path.strip_prefix(own) {
                Some("") => {}
                Some(added) if !own.is_empty() && added.starts_with(['-', '_']) => return Err(Flaw::Copy),
                _ => return Err(Flaw::Misplaced(key)),
            }
        }
        let parts: &[Value] = match &message["parts"] {
            Value::Array(parts) => parts,
            Value::Null => &[],
            _ => return Err(Flaw::NoParts),
        };
        let intent = Intent::deserialize(&message["metadata"]["intent"]).ok();
        let notice = PauseNotice::deserialize(&message["metadata"]["notice"]).ok();
        Ok(Self {
            role: if message["role"] == "ROLE_AGENT" || message["role"] == 2 {
                Role::Agent
            } else {
                Role::Person
            },
            intent,
            notice: notice.filter(|_| intent == Some(Intent::Inform)),
            text: parts.iter().map(part_as_text).collect::<Vec<String>>().join("\n\n"),
        })
    }

    pub fn to_bytes(&self, thread: &str, id: &str) -> Vec<u8> {
        let mut message = json!({
            "messageId": id,
            "contextId": thread,
            "role": if self.role == Role::Agent { "ROLE_AGENT" } else { "ROLE_USER" },
            "parts": [{"text": self.text}],
            "metadata": {"intent": self.intent},
        });
        if let Some(notice) = self.notice {
            message["metadata"]["notice"] = json!(notice);
        }
        format!("{message:#}\n").into_bytes()
    }
}

/// A file that an editor has saved may start with a byte order mark.
pub(super) fn parse_json(bytes: &[u8]) -> Option<Value> {
    json::parse_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok()
}

fn part_as_text(part: &Value) -> String {
    match (part["text"].as_str(), part["url"].as_str(), &part["data"]) {
        (Some(text), ..) => text.to_owned(),
        (None, Some(url), _) => format!("[a file, which was not fetched: {url}]"),
        (None, None, Value::Null) => "[a part that is not text]".to_owned(),
        (None, None, data) => data.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_message_must_be_where_it_says_it_is() {
        let parse = |thread, id| Message::parse(br#"{"messageId": "m", "context_id": "t"}"#, thread, id);
        assert_eq!(parse("t", "m").map(|message| message.wakes()), Ok(false));
        assert_eq!(parse("t", "m-LAPTOP"), Err(Flaw::Copy));
        assert_eq!(parse("t", "m2"), Err(Flaw::Misplaced("messageId")));
        assert_eq!(parse("u", "m"), Err(Flaw::Misplaced("contextId")));
    }

    proptest! {
        #![proptest_config(crate::util::seeded::config())]

        #[test]
        fn any_text_comes_back_and_no_cut_or_damaged_file_panics(text: String, at: prop::sample::Index, byte: u8) {
            let message = Message { role: Role::Agent, intent: Some(Intent::Answer), notice: None, text };
            let mut bytes = message.to_bytes("t", "m");
            prop_assert_eq!(Message::parse(&bytes, "t", "m"), Ok(message));
            let at = at.index(bytes.len() - 1);
            prop_assert_eq!(Message::parse(&bytes[..at], "t", "m"), Err(Flaw::NotJson));
            bytes[at] = byte;
            let _ = Message::parse(&bytes, "t", "m");
        }
    }
}
