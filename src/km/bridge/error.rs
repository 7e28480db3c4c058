//! Why a command has no value, and whether it may have taken effect all the same.

use crate::limits::MAX_JSON_VALUES_IN_A_BODY;

/// A standing condition gives an equal error on every try, so that a log can say it once.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BridgeError {
    #[error("{0}")]
    BadSetting(String),
    #[error(
        "no bridge answers at {url}; start one with `km-agent-dispatch bridge`, or correct AGENT_RUNTIME_URL"
    )]
    NoBridge { url: String },
    #[error("profile {profile} is not paired ({cause}); run `km-agent-dispatch connect --profile {profile}`")]
    NotPaired { profile: String, cause: String },
    #[error(
        "no app tab is connected with this token; open Knowledge Medium in the browser, or if it is open, \
         pair again with `km-agent-dispatch connect --force`"
    )]
    NoTab,
    #[error("the token is read-only; pair a read-write one with `km-agent-dispatch connect --force`")]
    ReadOnly,
    #[error("this build of the app does not accept the command `{command}`; reload the tab to update it")]
    Unsupported { command: String },
    /// `ran` tells a result that was too large from a command that was.
    #[error("{}", if *.ran { "the result is over the bridge's limit of 10 MiB; ask for less" }
                  else { "the command is over the bridge's limit of 10 MiB; send less" })]
    TooLarge { ran: bool },
    #[error("the result is over the limit of {MAX_JSON_VALUES_IN_A_BODY} JSON values; ask for less")]
    TooManyValues,
    #[error("the app refused: {message}")]
    Refused { name: String, message: String },
    #[error("{cause}, so the command may or may not have run; check that the app's tab is open and awake")]
    Unknown { cause: &'static str },
    #[error("the bridge's answer makes no sense ({0}); check that no other program has taken its port")]
    BadAnswer(String),
}

impl BridgeError {
    /// False only when the command is known to have changed nothing.
    pub fn may_have_applied(&self) -> bool {
        match self {
            Self::Unknown { .. } | Self::BadAnswer(_) | Self::TooManyValues => true,
            Self::TooLarge { ran } => *ran,
            Self::BadSetting(_)
            | Self::NoBridge { .. }
            | Self::NotPaired { .. }
            | Self::NoTab
            | Self::ReadOnly
            | Self::Unsupported { .. }
            | Self::Refused { .. } => false,
        }
    }

    /// Refused because the block, or its parent, is unknown or deleted.
    pub fn is_missing_block(&self) -> bool {
        let Self::Refused { name, message } = self else { return false };
        // Most refusals are a plain `Error`, and only their words tell them apart.
        let words: Vec<&str> = message.split(' ').collect();
        matches!(name.as_str(), "ParentDeletedError" | "ParentNotFoundError" | "BlockNotFoundError")
            || matches!(words.as_slice(), [.., "block" | "parent", _id, "not", "found"])
    }

    /// Refused because a block has that id already, even a deleted one.
    pub fn is_duplicate_id(&self) -> bool {
        matches!(self, Self::Refused { name, .. } if name == "DuplicateIdError")
    }

    /// The bridge, the token or the tab is missing: any other command would fail too.
    pub fn is_disconnected(&self) -> bool {
        matches!(self, Self::BadSetting(_) | Self::NoBridge { .. } | Self::NotPaired { .. } | Self::NoTab)
    }

    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported { .. })
    }

    /// Sending the same command again would fail in the same way.
    pub fn would_recur(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::TooLarge { .. } | Self::BadAnswer(_))
    }

    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::TooLarge { .. } | Self::TooManyValues)
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::ReadOnly)
    }
}
