//! The words that every layer shares. Types that derive `Serialize` are stored with bincode: see
//! `migrations/README.md` before changing one.

mod conversation;
mod machine;
mod observation;
mod outbox;
mod row;
mod run;
mod task;
mod time;

pub use conversation::*;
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

/// Set for every run and what it starts, which may then not decide in the owner's place.
pub const RUN_VARIABLE: &str = "KM_AGENT_DISPATCH_RUN";
