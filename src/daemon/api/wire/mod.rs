//! What crosses the control socket, and what `--json` and the dashboard show.
//!
//! Users' programs read these names in this order, and a command may meet a daemon of another release. So no type of
//! the core's or the store's appears here, and a field that is added needs a default.

mod history;
mod overview;
mod request;
mod status;
mod tables;

pub use history::*;
pub use overview::*;
pub use request::*;
pub use status::*;
pub use tables::*;

pub use crate::sources::mailbox::wire::*;
pub use crate::sources::notes::wire::*;
pub use crate::sources::schedule::wire::*;
pub use crate::worktrees::wire::*;
