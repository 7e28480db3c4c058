//! One run of an agent: its folder, the supervisor that owns its process, and its transcript.

pub mod log;
pub mod search;
pub mod spool;
pub mod supervisor;
