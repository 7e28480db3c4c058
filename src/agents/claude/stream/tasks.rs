//! Whether claude's background tasks will bring another turn.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::agents::findings::{Fields, short_id};

const MAX_TASKS: usize = 1_000;

#[derive(Default)]
pub struct Tasks {
    awaited: BTreeSet<String>,
    /// A task has ended, and the model has not been told yet.
    has_news: bool,
}

impl Tasks {
    /// Takes the main agent's events.
    pub fn read(&mut self, event: &Value) {
        let id = |task: &Value| short_id(task.text("task_id")).to_owned();
        match (event.text("type"), event.text("subtype")) {
            ("system", "background_tasks_changed") => {
                let awaited = event.list("tasks").iter().filter(|task| is_awaited(task));
                self.awaited = awaited.take(MAX_TASKS).map(id).collect();
            }
            ("system", "task_started") if is_awaited(event) && self.awaited.len() < MAX_TASKS => {
                self.awaited.insert(id(event));
            }
            ("system", "task_notification") => {
                self.awaited.remove(&id(event));
                self.has_news |= event["status"] != "stopped"
                    && event["ambient"] != true
                    && event["owned_by_subagent"] != true;
            }
            ("system", "init") => self.has_news = false,
            ("stream_event", _) if event["event"]["type"] == "message_start" => self.has_news = false,
            _ => {}
        }
    }

    pub fn may_bring_a_turn(&self) -> bool {
        self.has_news || !self.awaited.is_empty()
    }
}

/// An ambient task is the CLI's own housekeeping, and a shell command may be a server that never ends.
fn is_awaited(task: &Value) -> bool {
    task["ambient"] != true && task["task_type"] != "local_bash"
}
