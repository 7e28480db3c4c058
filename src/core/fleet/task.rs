//! What a task's row remembers for the fleet, and how one ask is told from the next on machines that sync late.
//!
//! An ask has no id, so a machine goes by what it has seen. Say that the laptop has served a block under the stamp 10, and
//! written `done` with the stamp 12. The desktop now finds that block without a status:
//!
//! | The desktop has seen | It is |
//! |---|---|
//! | Nothing more | The same ask, whose status has not synced |
//! | That `done`, or its stamp beside a cleared status | A new ask, since 12 is past 10 |
//! | An `agent:asked-at` that the claim lacks | A new ask, if the text differs or it is from after the answer |

use super::Served;
use crate::core::{RunId, Task, Wall};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetState {
    /// The latest ask that is known to be over.
    pub ended: Option<EndedAsk>,
    /// The stamp under which this machine has claimed the current ask.
    pub claimed: Option<Wall>,
    /// The last run that was admitted and then never started.
    pub unstarted: Option<RunId>,
    /// It has an ending but has had no run, so it must win the claim before it writes.
    pub needs_claim: bool,
    /// Another machine has closed it, and is the one to correct its status.
    pub is_closed_elsewhere: bool,
    /// The owner has run `retry` here, so it does not wait for the machine that has its thread's session.
    pub is_wanted_here: bool,
    /// The stamp of the stranded claim that the owner has had a notice of.
    pub announced: Option<Wall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedAsk {
    /// Of its claim, or of a later status.
    pub stamp: Wall,
    /// The latest explicit ask that was known by then.
    pub asked_at: Option<Wall>,
}

impl EndedAsk {
    /// A sleeper's final status can have a later stamp than the next ask's claim, but not that ask's time.
    fn includes(self, served: &Served) -> bool {
        self.stamp == served.stamp || self.stamp > served.stamp && self.asked_at >= served.asked_at
    }
}

impl Task {
    pub fn fleet(&self) -> &FleetState {
        static NONE: FleetState = FleetState {
            ended: None,
            claimed: None,
            unstarted: None,
            needs_claim: false,
            is_closed_elsewhere: false,
            is_wanted_here: false,
            announced: None,
        };
        self.fleet.as_deref().unwrap_or(&NONE)
    }

    pub fn fleet_mut(&mut self) -> &mut FleetState {
        self.fleet.get_or_insert_default()
    }

    /// Every ask that was claimed up to this stamp, and asked for up to this time, is over.
    pub fn note_ended(&mut self, stamp: Wall, asked_at: Option<Wall>) {
        let before = self.fleet().ended.unwrap_or(EndedAsk { stamp, asked_at });
        self.fleet_mut().ended =
            Some(EndedAsk { stamp: stamp.max(before.stamp), asked_at: asked_at.max(before.asked_at) });
    }

    pub fn hex_digest(&self) -> String {
        format!("{:016x}", self.ask.digest)
    }

    /// Whether this task's ask is a later one than that. An edit alone is none, and neither is asking twice for one text
    /// while its answer is on the way.
    pub fn is_asked_after(&self, served: &Served) -> bool {
        let asked_at = self.ask.asked_at;
        let wants_more =
            self.hex_digest() != served.digest || served.ended_at.is_some_and(|at| asked_at > Some(at));
        self.fleet().ended.is_some_and(|ended| ended.includes(served))
            || asked_at > served.asked_at && wants_more
    }
}
