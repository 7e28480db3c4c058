//! What can go wrong between here and GitHub. No message holds the token.

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there is no GitHub token ({0}); set GH_TOKEN, or run `gh auth login`")]
    NoToken(String),
    #[error("GitHub rejects the token (401); set a new GH_TOKEN, or run `gh auth login`")]
    Unauthorized,
    #[error(
        "the GitHub account has changed from {before} to {now}, so the board is held; give the daemon a token of \
         {before} again (GH_TOKEN, or `gh auth switch`), or add \"{before}\" to the watcher's `formerAccounts` to \
         go on as {now}"
    )]
    OtherAccount { before: String, now: String },
    #[error("GitHub's rate limit is used up until {0:.0}; wait, or raise the watcher's `pollIntervalMs`")]
    RateLimited(Timestamp),
    #[error("a token is only sent over https or to this machine; correct the watcher's `apiUrl`")]
    UnsafeUrl,
    #[error("GitHub cannot be reached: {0}")]
    Unreachable(String),
    /// The request was sent, and may have been carried out.
    #[error("GitHub gave no usable answer: {0}")]
    NoAnswer(String),
    #[error("GitHub refuses: {0}")]
    Refused(String),
    #[error(
        "{owner} has no project {project} that the token can see; check `owner`, `project` and the token's \
         `read:project` scope"
    )]
    NoProject { owner: String, project: u32 },
    #[error("the token can see no repository {0}")]
    NoRepository(String),
    /// One thing is at fault, and others may still be read.
    #[error("{0}")]
    Unreadable(String),
}

impl Error {
    /// The gate at which it holds a whole board.
    pub fn gate(&self) -> &'static str {
        match self {
            Self::NoToken(_) | Self::Unauthorized => "github-token",
            Self::OtherAccount { .. } => "github-account",
            Self::RateLimited(_) => "rate-limit",
            _ => "github",
        }
    }
}
