//! The tool `schedule`. The daemon keeps what is scheduled, where no other tool reaches.

use std::sync::Arc;

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Tools;
use super::definition::request_tool;
use super::guard::Change;
use crate::limits::{MAX_REMINDER_CHARS, MAX_REMINDERS_IN_A_THREAD, MIN_REMINDER_GAP};
use crate::util::time::MINUTE;

pub const NAME: &str = "schedule";

/// The tool's arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReminderRequest {
    pub at: Option<String>,
    pub cron: Option<String>,
    pub prompt: String,
}

/// Asks the daemon, and blocks until it has answered. Either outcome is a text for the model.
pub struct Reminders(pub Arc<dyn Fn(ReminderRequest) -> Result<String, String> + Send + Sync>);

impl Reminders {
    pub fn tool() -> Tool {
        let description = format!(
            "Come back to this thread later: for a reminder, or to check something again. Give `at` or `cron`. A \
             note under the request tells the user when and what, and deleting the note cancels it. At that time \
             you get `prompt` as a follow-up, and your answer goes into the thread. Each follow-up costs the user \
             a run, so schedule only what was asked for. A thread can have {MAX_REMINDERS_IN_A_THREAD}, and none \
             may repeat within {} minutes.",
            MIN_REMINDER_GAP / MINUTE
        );
        let schema = json!({
            "type": "object",
            "properties": {
                "at": {
                    "type": "string",
                    "description": "Once, at a time such as 2027-03-01T09:00. Without an offset it is the user's local time.",
                },
                "cron": {
                    "type": "string",
                    "description": "Again and again, in the user's local time: `0 9 * * 1-5` is 09:00 on weekdays.",
                },
                "prompt": {
                    "type": "string",
                    "maxLength": MAX_REMINDER_CHARS,
                    "description": "What to do then. The user reads it too.",
                },
            },
            "required": ["prompt"],
            "additionalProperties": false,
        });
        request_tool(NAME, description, &schema)
    }

    pub async fn request(&self, graph: &Tools, arguments: Value) -> Result<String, String> {
        let request: ReminderRequest =
            serde_path_to_error::deserialize(arguments).map_err(|error| format!("bad call: {error}"))?;
        // The prompt becomes the text of a note.
        graph
            .check(&[Change::text(&request.prompt)])
            .await
            .map_err(|why| format!("nothing was scheduled: {why}"))?;
        let ask_daemon = self.0.clone();
        tokio::task::spawn_blocking(move || ask_daemon(request)).await.map_err(|error| error.to_string())?
    }
}
