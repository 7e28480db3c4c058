//! The `agent:*` properties: reading what a block shows, and what to write for each status.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::agents;
use crate::core::{
    APPROVAL_NOTE_KEY, Ending, Millis, Observation, PAUSE_NOTE_KEY, Presence, Renames, RunId, SCHEDULE_KEY,
    SessionId, Shown, Status, Task, TaskId, Wall,
};
use crate::util::json;

/// JavaScript's largest date. Within it, sums of times cannot overflow.
const LATEST_TIME: f64 = 8.64e15;
/// A longer list or object is kept as its text, which takes far less memory. None of ours is so long.
const MAX_VALUES_IN_A_PROPERTY: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties(pub Map<String, Value>);

/// From `properties_json`. A block whose properties make no sense has none.
impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let column = Value::deserialize(deserializer)?;
        Ok(Self::parse(column.as_str().unwrap_or_default()).unwrap_or_default())
    }
}

pub fn time(value: &Value) -> Option<Wall> {
    value.as_f64().map(|time| Wall(time.clamp(0.0, LATEST_TIME) as Millis))
}

impl Properties {
    fn parse(text: &str) -> serde_json::Result<Self> {
        let is_long = |text: &str| json::has_more_values(text.as_bytes(), MAX_VALUES_IN_A_PROPERTY);
        if !is_long(text) {
            return json::parse_lossy(text.as_bytes()).map(Self);
        }
        let texts: BTreeMap<String, Box<RawValue>> = json::parse_lossy(text.as_bytes())?;
        let value =
            |text: &str| if is_long(text) { Ok(text.into()) } else { json::parse_lossy(text.as_bytes()) };
        texts.into_iter().map(|(key, text)| Ok((key, value(text.get())?))).collect::<Result<_, _>>().map(Self)
    }

    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn time(&self, key: &str) -> Option<Wall> {
        self.0.get(key).and_then(time)
    }

    pub fn is_reply(&self) -> bool {
        self.0.get("agent:reply").is_some_and(|reply| *reply == true || *reply == 1)
    }

    /// The root of a comment thread, or a highlight. Its text is a quote.
    pub fn is_comment_thread(&self) -> bool {
        let types = self.0.get("types").and_then(Value::as_array);
        types.is_some_and(|types| types.iter().any(|name| name == "annotation:thread"))
    }

    /// Its `agent:*` keys now say where it stands, whatever claude-tasks wrote. Ask Agent removes only the first.
    pub fn is_taken_over(&self) -> bool {
        ["agent:status", "agent:executor", "agent:asked-at"].iter().any(|key| self.0.contains_key(*key))
    }

    /// A task or a reply of claude-tasks that `migrate` has not reached.
    pub fn is_unmigrated(&self) -> bool {
        let is_reply = self.0.get("claude:reply").is_some_and(|reply| *reply == true || *reply == 1);
        is_reply && !self.0.contains_key("agent:reply")
            || !self.text("claude:status").is_empty() && !self.is_taken_over()
    }

    /// A status that we do not know is somebody's way of closing the task.
    pub fn status(&self) -> Status {
        match self.text("agent:status") {
            "" => Status::None,
            "queued" => Status::Queued,
            "running" => Status::Running,
            "error" => Status::Error,
            _ => Status::Done,
        }
    }

    pub fn session(&self, agent: &str) -> Option<SessionId> {
        SessionId::parse(self.text("agent:session").strip_prefix(session_prefix(agent)?)?)
    }

    /// When the app's Retry was pressed, until we have taken that up. One revision of it adds `agent:retry-at` to
    /// the error. The other sets `queued` and removes the activity, which a `queued` of ours always has.
    pub fn retried_at(&self) -> Option<Wall> {
        match self.status() {
            Status::Error => self.time("agent:retry-at").filter(|&at| at > Wall(0)),
            Status::Queued if !self.0.contains_key("agent:activity") => self.time("agent:updated-at"),
            _ => None,
        }
    }

    /// A block keeps the name that its watcher had when it last wrote there.
    pub fn follow(&mut self, renames: &Renames) {
        if let Some(Value::String(name)) = self.0.get_mut("agent:watcher") {
            renames.watcher(name);
        }
    }

    /// The latest Ask Agent or Retry.
    pub fn asked_at(&self) -> Option<Wall> {
        self.time("agent:asked-at").max(self.retried_at())
    }

    /// It has no final status, or one that Retry has set aside.
    pub fn is_pending(&self) -> bool {
        !self.status().is_final() || self.retried_at().is_some()
    }

    pub fn observation(&self, id: &str, presence: Presence) -> Observation {
        let attempts = self.0.get("agent:attempts").and_then(Value::as_u64).unwrap_or(0);
        // Retry is meant for the watcher that failed. To that one it is a cleared status and an ask, as Ask Agent is.
        // To any other the failure stands.
        let (is_retried, status) = match (&presence, self.retried_at(), self.text("agent:watcher")) {
            (Presence::Requested(request), Some(_), failed) if request.watcher == failed => {
                (true, Status::None)
            }
            (Presence::Command(_), Some(_), _) => (true, Status::None),
            (Presence::Requested(_), Some(_), failed) if !failed.is_empty() && attempts > 0 => {
                (false, Status::Error)
            }
            _ => (false, self.status()),
        };
        Observation {
            task: TaskId::from(id),
            presence,
            shown: Shown {
                status,
                since: self.time("agent:updated-at"),
                activity: self.text("agent:activity").to_owned(),
                attempts: attempts.min(1000) as u32,
            },
            stop: status.is_open() && self.time("agent:cancel").is_some(),
            asked_at: if is_retried { self.asked_at() } else { self.time("agent:asked-at") },
            lacks_reply: false,
        }
    }

    /// Every write carries the status and its stamp, so one that lands late is recognized and put right. Each value
    /// has the type that the app declares, so a number is cleared with 0.
    fn with_status(task: &Task, status: &str) -> Self {
        let mut properties = Self::default();
        properties.set("status", status);
        properties.set("updated-at", task.stamp.0);
        properties.set("activity", "");
        properties.set("activity-at", 0);
        properties.set("retry-at", 0);
        // The app offers Retry only where it finds this.
        properties.set("watcher", task.watcher.as_str());
        properties
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(format!("agent:{key}"), value.into());
    }

    /// A queued or running status. A `fresh` one also clears what an earlier ask left behind.
    pub fn open(
        task: &Task,
        status: Status,
        activity: Option<(&str, Wall)>,
        agent: Option<&str>,
        fresh: bool,
    ) -> Self {
        let mut properties =
            Self::with_status(task, if status == Status::Queued { "queued" } else { "running" });
        properties.set("attempts", task.attempts.count);
        if let Some((label, since)) = activity.filter(|(label, _)| !label.is_empty()) {
            properties.set("activity", label);
            properties.set("activity-at", since.0);
        }
        if let Some(agent) = agent {
            properties.set("executor", agent);
        }
        if fresh {
            properties.set("cancel", "");
            properties.set("error", "");
        }
        properties
    }

    /// The status that the task's outcome calls for.
    pub fn closed(task: &Task) -> Self {
        let (status, error) = match task.ending() {
            Some(Ending::Done) => ("done", ""),
            Some(Ending::Failed(cause) | Ending::Postponed(cause)) => ("error", cause.as_str()),
            Some(Ending::Withdrawn) | None => ("", ""),
        };
        let mut properties = Self::with_status(task, status);
        properties.set("error", error);
        properties.set("cancel", "");
        if let Some(session) = task.outcome().and_then(|outcome| outcome.session.as_ref()) {
            let prefix = session_prefix(session.executor.name()).unwrap_or_default();
            let mut options = json!({"version": 1, "executor": session.executor.name()});
            if let Some(model) = &session.model {
                options["model"] = json!(model);
            }
            properties.set("session", format!("{prefix}{}", session.id.as_str()));
            properties.set("resume-options", options);
        }
        properties
    }
}

/// `None` for an agent that has no sessions.
fn session_prefix(agent: &str) -> Option<&'static str> {
    Some(agents::named(agent)?.cli.as_ref()?.session_prefix)
}

/// The `agent:subtreeKey` of the blocks of one reply.
pub fn reply_key(block: &str, run: RunId) -> String {
    format!("reply:{block}:{run}")
}

/// Whether a reply with this key is the one that `run` wrote under `block`. Any reply will do if either is unknown.
pub fn is_key_of_reply(key: Option<&str>, block: &str, run: Option<RunId>) -> bool {
    match (key, run) {
        (Some(key), Some(run)) => key == reply_key(block, run),
        (Some(key), None) => {
            ![PAUSE_NOTE_KEY, SCHEDULE_KEY, APPROVAL_NOTE_KEY].iter().any(|note| key.starts_with(note))
        }
        (None, _) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_long_list_stays_text_and_hides_no_other_property() {
        let samples = json!(vec![0; 5000]);
        let text = json!({"samples": samples, "types": ["annotation:thread"], "agent:status": "done"});
        let properties = Properties::parse(&text.to_string()).unwrap();
        assert_eq!(properties.text("samples"), samples.to_string());
        assert!(properties.is_comment_thread() && properties.status() == Status::Done);
    }
}
