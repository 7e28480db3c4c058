//! The limits that a user can meet. A source or an agent keeps those of its own in its folder.

use crate::util::time::{DAY, MINUTE, Millis};

/// How long finished tasks and runs are kept.
pub const RETENTION: Millis = 30 * DAY;
/// How long another daemon's claim is respected: its longest run, and a little more.
pub const CLAIM_LIFETIME: Millis = 65 * MINUTE;
/// How long an ambient session is given before the task is sent again.
pub const HAND_OVER_LIFETIME: Millis = 30 * MINUTE;
/// How long the owner has to approve or deny.
pub const APPROVAL_LIFETIME: Millis = DAY;

pub const MAX_REQUESTS_IN_A_RUN: usize = 100;
/// Of the new items in one task. It is below the prompt's limit, since a prompt that is too big fails whole.
pub const MAX_BATCH_BYTES: usize = 512 << 10;
pub const MAX_CLAIMS_REMEMBERED: usize = 8;

/// Past these, a peer's messages stay with their source until there is room.
pub const MAX_OPEN_IN_THREAD: usize = 200;
pub const MAX_OPEN_FOR_PEER: usize = 500;
/// A peer's id that is further ahead of our clock says nothing of when it was written, and would outrank every
/// honest one.
pub const MAX_CLOCK_LEAD: Millis = 10 * MINUTE;
/// No budget ends the retries of a run that the owner has asked for in a peer's thread.
pub const MAX_EXPLICIT_WAKE_FAILURES: u32 = 8;

pub const MAX_QUEUED_NOTICES: usize = 50;
pub const MAX_NOTICES_PER_HOUR: usize = 10;
pub const MAX_NOTICE_ATTEMPTS: u32 = 3;
pub const MAX_MESSAGE_ATTEMPTS: u32 = 8;
