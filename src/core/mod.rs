//! The rules, with no I/O: tasks and their transition table, the other rows, and the machine that steps them.

mod approval;
mod authors;
mod cold;
mod command;
mod conversation;
mod fact;
mod fleet;
mod gate;
mod machine;
mod observation;
mod outbox;
mod row;
mod run;
#[cfg(test)]
mod stories;
mod task;
mod time;

pub use approval::*;
pub use authors::*;
pub use cold::*;
pub use command::*;
pub use conversation::*;
pub use fact::*;
pub use fleet::*;
pub use gate::*;
pub use machine::*;
pub use observation::*;
pub use outbox::*;
pub use row::*;
pub use run::*;
pub use task::*;
pub use time::*;

/// While a page of this name exists, nothing starts.
pub const KILL_SWITCH_PAGE: &str = "DISPATCH: OFF";
/// Starts the `agent:subtreeKey` of a pause note, which only the owner may remove.
pub const PAUSE_NOTE_KEY: &str = "pause:";
/// Starts the `agent:subtreeKey` of the note that asks for approval of a call, which only the owner may change.
pub const APPROVAL_NOTE_KEY: &str = "approval:";
/// Starts the `agent:subtreeKey` of the block for a scheduled time, and of a reminder's note.
pub const SCHEDULE_KEY: &str = "schedule:";

/// Set for every run and what it starts, which may then not decide in the owner's place.
pub const RUN_VARIABLE: &str = "KM_AGENT_DISPATCH_RUN";
