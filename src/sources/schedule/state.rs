//! What is stored of a schedule or a reminder, as JSON in its checkpoint. `migrations/README.md` describes it.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use crate::core::{TaskId, Wall};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// Every time up to this one has been dealt with.
    pub settled: Wall,
    /// The config's pattern and zone, for which `settled` holds. A reminder and a disabled schedule have none.
    pub pattern: Option<String>,
    /// What the clock showed at the last of its own times that ran.
    pub last_local: Option<DateTime>,
    pub reminder: Option<Reminder>,
    /// A time that is going to run, and has no task yet. Its block may or may not exist.
    pub starting: Option<Firing>,
    pub last_run: Option<LastRun>,
    /// The latest time, if it has had no run.
    pub passed_over: Option<(Wall, Outcome)>,
}

/// What a run has scheduled. Its checkpoint has the id of its note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reminder {
    pub thread: TaskId,
    /// The note, and each time's block, go under this one.
    pub request: TaskId,
    pub when: When,
    pub prompt: String,
    /// Since when the note has been seen to be deleted.
    pub deleted_at: Option<Wall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum When {
    At(Wall),
    Cron(String),
}

/// One time that runs. It is also the item of that time's task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Firing {
    /// The schedule's name as it was then, or the reminder's id. The block's id is derived from it.
    pub name: String,
    pub due: Wall,
    pub last_run_at: Option<Wall>,
    /// The owner has asked for it with `schedules run`.
    pub is_manual: bool,
    /// A reminder's. A schedule's is in the config, so that Retry follows an edit.
    pub prompt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastRun {
    pub task: TaskId,
    pub due: Wall,
    pub started_at: Wall,
    /// As last seen, since a yearly schedule outlasts its task's row.
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Waiting,
    Running,
    Done,
    Error,
    Cancelled,
    Missed,
    Skipped,
    /// Another machine of the fleet has run it.
    Elsewhere,
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_golden_states_open_whole_and_are_what_we_write() {
        let lines = Vec::from_iter(include_str!("../../../migrations/schedule-1.golden").lines());
        let states = Vec::from_iter(lines.iter().map(|line| serde_json::from_str::<State>(line).unwrap()));
        assert_eq!(Vec::from_iter(states.iter().map(to_json)), lines);
        assert_eq!(states[0].passed_over, Some((Wall(1_798_092_000_000), Outcome::Missed)));
        assert_eq!(states[1].reminder.as_ref().unwrap().when, When::Cron("0 9 * * 1".into()));
    }
}
