//! A backlinks watcher's keys in the config.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::values::{self, MAX_HOLD, MAX_PAUSE, Within, yes};
use crate::config::{Checker, Problem, SourceSettings, Waits};
use crate::core::Millis;
use crate::sources::Tab;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// The page's name, without brackets.
    target: String,
    /// How long a request must go unedited.
    #[serde(default)]
    quiet_ms: Within<0, MAX_PAUSE, 15_000>,
    /// The shorter wait for a block that the user has left. Never above `quietMs`.
    settle_ms: Option<Within<0, MAX_PAUSE>>,
    /// How long an idle editor inside a request holds it back.
    edit_hold_ms: Option<Within<0, MAX_HOLD>>,
    /// Follow-ups continue their thread's session.
    #[serde(default = "yes")]
    resume: bool,
    /// Show the reply while it is being written.
    #[serde(default)]
    stream_reply: bool,
    /// Shape the reply as an outline of blocks.
    #[serde(default = "yes")]
    split_reply: bool,
    /// The most characters of surrounding, cited and commenting blocks in a prompt.
    #[serde(default)]
    context_chars: Within<0, 200_000, 12_000>,
    /// Give runs the block `Memory` on the target page. `true` creates it, and `false` leaves it out.
    memory: Option<bool>,
    /// The ids of the users who may ask, and `me` for you. Without it, anybody may.
    allow_from: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryUse {
    Never,
    IfItExists,
    Always,
}

/// From the key `memory`.
impl From<Option<bool>> for MemoryUse {
    fn from(key: Option<bool>) -> Self {
        match key {
            None => Self::IfItExists,
            Some(true) => Self::Always,
            Some(false) => Self::Never,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backlinks {
    pub target: String,
    pub quiet_ms: Millis,
    /// Never above `quiet_ms`.
    pub settle_ms: Millis,
    pub edit_hold_ms: Millis,
    pub resume: bool,
    pub stream_reply: bool,
    pub split_reply: bool,
    pub context_chars: usize,
    pub memory: MemoryUse,
    pub allow_from: Option<Vec<String>>,
}

impl SourceSettings for Backlinks {
    const NAME: &str = Tab::BLOCK_SOURCE;
    const DESCRIPTION: &str = "Each new link to a page is a task.";
    const PLACEHOLDERS: &[&str] = &[
        "content",
        "subtree",
        "ancestors",
        "thread",
        "blockId",
        "deepLink",
        "watcherName",
        "target",
        "path",
        "context",
        "around",
        "cited",
        "comments",
        "memory",
        "now",
    ];
    const NEEDS_ANSWERS: bool = false;

    type Keys = Keys;

    fn check(keys: Keys, waits: Waits, Checker { at, .. }: Checker) -> Result<Self, Problem> {
        values::page_name(&keys.target, &at.child("target"))?;
        Ok(Self {
            target: keys.target,
            quiet_ms: keys.quiet_ms.millis(),
            settle_ms: keys.settle_ms.map_or(waits.settle_ms, Within::millis).min(keys.quiet_ms.millis()),
            edit_hold_ms: keys.edit_hold_ms.map_or(waits.edit_hold_ms, Within::millis),
            resume: keys.resume,
            stream_reply: keys.stream_reply,
            split_reply: keys.split_reply,
            context_chars: keys.context_chars.0 as usize,
            memory: keys.memory.into(),
            allow_from: values::lines(keys.allow_from, &at.child("allowFrom"))?,
        })
    }

    fn needs_notes(&self) -> bool {
        true
    }

    fn trigger_page(&self) -> Option<&str> {
        Some(&self.target)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::tests::{assert_refused, backlinks, mention, read, top};

    #[test]
    fn only_the_target_has_no_default() {
        let wanted = Backlinks {
            allow_from: None,
            target: "claude".into(),
            quiet_ms: 15_000,
            settle_ms: 250,
            edit_hold_ms: 120_000,
            resume: true,
            stream_reply: false,
            split_reply: true,
            context_chars: 12_000,
            memory: MemoryUse::IfItExists,
        };
        assert_eq!(read(backlinks(json!({}))).unwrap().watchers[0].settings.get(), Some(&wanted));
    }

    #[test]
    fn waits_come_from_the_watcher_then_the_top_and_settling_is_capped() {
        for (keys, wanted) in [
            (json!({}), (900, 7)),
            (json!({"settleMs": 5, "editHoldMs": 6e3}), (5, 6000)),
            (json!({"quietMs": 0}), (0, 7)),
        ] {
            let config =
                read(top(json!({"settleMs": 900, "editHoldMs": 7, "watchers": [mention(keys)]}))).unwrap();
            let found: &Backlinks = config.watchers[0].settings.get().unwrap();
            assert_eq!((found.settle_ms, found.edit_hold_ms), wanted);
        }
    }

    #[test]
    fn the_target_has_no_brackets() {
        assert_refused(backlinks(json!({"target": "[[claude]]"})), "without brackets: \"claude\"");
    }
}
