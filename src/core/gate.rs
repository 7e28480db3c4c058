//! Why a task waits. `machine/gates.rs` has the checks, in their order.

use std::borrow::Cow;

use super::Steady;

/// The names of the gates that a source may report too.
pub const KILL_SWITCH: &str = "kill-switch";
pub const RUNNER_COOLDOWN: &str = "runner-cooldown";

/// The reason holds no countdown, since it is written to the task whenever it changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub gate: Gate,
    pub reason: String,
    pub clears_at: Option<Steady>,
}

impl Hold {
    pub fn new(gate: Gate, reason: impl Into<String>, clears_at: Option<Steady>) -> Self {
        Self { gate, reason: reason.into(), clears_at }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gate {
    KillSwitch,
    Starting,
    Disabled,
    Typing,
    NotAllowed,
    NotifyOnly,
    Paused,
    Backoff,
    Stalled,
    Debounce,
    RunnerCooldown,
    ThreadBusy,
    FolderBusy,
    WakeBudget,
    DailyCost,
    RunsPerHour,
    PeerShare,
    MaxConcurrent,
    NoDaemon,
    Handed,
    Parked,
    Undone,
    Approval,
    NoFleet,
    Elsewhere,
    FleetRestored,
    /// A source's own gate, such as `no-tab`, or `explain`'s word for what does not wait, such as `answered`.
    Other(Cow<'static, str>),
}

impl Gate {
    pub fn other(name: impl Into<Cow<'static, str>>) -> Self {
        Self::Other(name.into())
    }

    /// As users' programs see it.
    pub fn name(&self) -> &str {
        match self {
            Self::KillSwitch => KILL_SWITCH,
            Self::Starting => "starting",
            Self::Disabled => "disabled",
            Self::Typing => "typing",
            Self::NotAllowed => "not-allowed",
            Self::NotifyOnly => "notify-only",
            Self::Paused => "paused",
            Self::Backoff => "backoff",
            Self::Stalled => "stalled",
            Self::Debounce => "debounce",
            Self::RunnerCooldown => RUNNER_COOLDOWN,
            Self::ThreadBusy => "thread-busy",
            Self::FolderBusy => "folder-busy",
            Self::WakeBudget => "wake-budget",
            Self::DailyCost => "daily-cost",
            Self::RunsPerHour => "runs-per-hour",
            Self::PeerShare => "peer-share",
            Self::MaxConcurrent => "max-concurrent",
            Self::NoDaemon => "no-daemon",
            Self::Handed => "handed",
            Self::Parked => "parked",
            Self::Undone => "undone",
            Self::Approval => "approval",
            Self::NoFleet => "no-fleet",
            Self::Elsewhere => "elsewhere",
            Self::FleetRestored => "fleet-restored",
            Self::Other(name) => name,
        }
    }
}
