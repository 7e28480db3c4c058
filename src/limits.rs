//! The limits that a user can meet. A source or an agent keeps its own in its folder, and a bound that only protects
//! one module's memory stays in that module.

use crate::util::time::{DAY, MINUTE, Millis, SECOND};

// Time.
/// How long finished tasks and runs are kept.
pub const RETENTION: Millis = 30 * DAY;
/// How long another daemon's claim is respected: its longest run, and a little more.
pub const CLAIM_LIFETIME: Millis = 65 * MINUTE;
/// How long an ambient session is given before the task is sent again.
pub const HAND_OVER_LIFETIME: Millis = 30 * MINUTE;
/// How long the owner has to approve or deny.
pub const APPROVAL_LIFETIME: Millis = DAY;
/// The same for a tool call, whose run waits meanwhile. It counts only the time awake.
pub const CALL_APPROVAL_LIFETIME: Millis = 60 * MINUTE;
/// How long a source may be out of reach, with work waiting, before the owner gets a notice.
pub const OBSTACLE_ANNOUNCED_AFTER: Millis = 10 * MINUTE;
/// How long a machine of the fleet may be away with a claim, before the owner gets a notice.
pub const STRANDED_CLAIM_ANNOUNCED_AFTER: Millis = 10 * MINUTE;

/// A write that takes longer is listed as stalled, and a claim that does gives up its slot.
pub const WRITE_DEADLINE: Millis = 10 * SECOND;
/// `--once` stops waiting for a write. Only a file's can last this long: those over the network time out sooner.
pub const WRITE_HANGS_AFTER: Millis = 2 * MINUTE;

// Tasks.
/// For each destination. It serves the owner too, so a backlog is written out a little at a time.
pub const MAX_WRITES_IN_FLIGHT: usize = 8;
/// For each time that the owner asks.
pub const MAX_ATTEMPTS: u32 = 3;
pub const MAX_REQUESTS_IN_A_RUN: usize = 100;
/// Of the new items in one task. It is below the prompt's limit, since a prompt that is too big fails whole.
pub const MAX_BATCH_BYTES: usize = 512 << 10;
pub const MAX_CLAIMS_REMEMBERED: usize = 8;
pub const MAX_FOREIGN_TEXTS_REMEMBERED: usize = 16;

// Peers.
/// Past these, a peer's messages stay with their source until there is room.
pub const MAX_OPEN_IN_THREAD: usize = 200;
pub const MAX_OPEN_FOR_PEER: usize = 500;
/// A peer's id that is further ahead of our clock says nothing of when it was written, and would outrank every
/// honest one.
pub const MAX_CLOCK_LEAD: Millis = 10 * MINUTE;
/// No budget ends the retries of a run that the owner has asked for in a peer's thread.
pub const MAX_EXPLICIT_WAKE_FAILURES: u32 = 8;

// What a run may schedule.
pub const MAX_REMINDERS_IN_A_THREAD: usize = 10;
pub const MAX_REMINDERS: usize = 200;
pub const MIN_REMINDER_GAP: Millis = 15 * MINUTE;
/// The owner must be able to read all of what is planned.
pub const MAX_REMINDER_CHARS: usize = 2000;

// The outbox.
pub const MAX_QUEUED_NOTICES: usize = 50;
pub const MAX_NOTICES_PER_HOUR: usize = 10;
pub const MAX_NOTICE_ATTEMPTS: u32 = 3;
pub const MAX_MESSAGE_ATTEMPTS: u32 = 8;

// The config.
pub const MAX_CONFIG_BYTES: usize = 4 << 20;
pub const MAX_JSON_VALUES_IN_CONFIG: usize = 200_000;
pub const MAX_CONFIG_DEPTH: usize = 16;
pub const MAX_SETTING_BYTES: usize = 1000;
pub const MAX_LIST_ITEMS: usize = 500;
/// The tab takes 64 from one daemon, which needs a few for itself.
pub const MAX_ENABLED_WATCHERS: usize = 60;
pub const MAX_TEMPLATE_BYTES: usize = 100_000;
pub const MAX_NOTICE_CHANNELS: usize = 16;
pub const MAX_INSTANCE_BYTES: usize = 64;
pub const MAX_MCP_SERVERS: usize = 32;
/// Room for a key file or a certificate. It travels in a variable, of which Linux takes 128 KiB.
pub const MAX_MCP_VALUE_BYTES: usize = 32_000;
pub const MAX_SQL_BYTES: usize = 100_000;
pub const MAX_SQL_DEPTH: usize = 100;

// A run.
/// A CLI prints its first line before it asks the model anything. With the time to end it, this is under a minute.
pub const MAX_WAIT_FOR_FIRST_LINE: Millis = 45 * SECOND;
pub const MAX_PROMPT_BYTES: usize = 2 << 20;
pub const MAX_OUTPUT_BYTES: u64 = 512 << 20;
/// Room for a 16 MiB answer with JSON's escapes.
pub const MAX_OUTPUT_LINE_BYTES: usize = 64 << 20;
/// A parsed value is far bigger than its text, so a line's size alone would be a poor bound.
pub const MAX_JSON_VALUES_IN_A_LINE: usize = 200_000;
/// The owner must be able to read all of what is approved.
pub const MAX_APPROVAL_CHARS: usize = 1000;
pub const MAX_APPROVALS_IN_A_RUN: usize = 3;
/// Of a tool call that waits for the owner, with its input.
pub const MAX_CALL_CHARS: usize = 50_000;
pub const MAX_ASKED_CALLS_IN_A_RUN: usize = 100;
pub const MAX_JOURNAL_BYTES: u64 = 64 << 20;
/// How much of a run's request, and of its answer, a search reads.
pub const MAX_SEARCHED_REQUEST_BYTES: usize = 64 << 10;
pub const MAX_SEARCHED_ANSWER_BYTES: usize = 1 << 20;
pub const MAX_SEARCH_CHARS: usize = 500;

// Worktrees.
/// How long a worktree that holds nothing of its own is kept after its last use.
pub const WORKTREE_IDLE_LIFETIME: Millis = 14 * DAY;
/// `doctor` warns from this size on, of all of them together.
pub const WORKTREES_WARNING_BYTES: u64 = 5 << 30;
/// For a git command that only looks. An answer waits for a few of them.
pub const GIT_TIMEOUT: Millis = MINUTE;
/// Room for the index of a million files.
pub const MAX_GIT_OUTPUT_BYTES: usize = 256 << 20;
pub const MAX_PATCH_BYTES: usize = 2 << 20;

// The disk.
/// macOS refuses a higher soft limit, whatever its hard one. Runs inherit it, and it is too low to slow down a program
/// that closes every possible file.
pub const MAX_OPEN_FILES: u64 = 10_240;
pub const MAX_RUN_FOLDERS_BYTES: u64 = 1 << 30;
pub const MAX_NOTICE_LOG_BYTES: u64 = 1 << 20;
pub const MAX_LOG_BYTES: u64 = 10 << 20;

// Files that we are pointed at.
/// A file of tokens or secrets, and any other that holds a few settings.
pub const MAX_SMALL_FILE_BYTES: usize = 1 << 20;
/// Room for the most watchers, each with a cursor of the most rows.
pub const MAX_STATE_FILE_BYTES: usize = 64 << 20;
pub const MAX_JSON_VALUES_IN_STATE_FILE: usize = 1_500_000;
/// Room for all run folders, and as much again for the rows.
pub const MAX_BACKUP_BYTES: usize = 2 << 30;

// The bridge.
pub const MAX_REGISTRATION_BYTES: usize = 1 << 20;
pub const MAX_TAB_EVENT_BYTES: usize = 256 << 10;
/// The bridge takes no body over this, from a program or from the tab.
pub const MAX_BODY_BYTES: usize = 10 << 20;
/// Of a command, and of an answer that is parsed whole.
pub const MAX_JSON_VALUES_IN_A_BODY: usize = 250_000;
