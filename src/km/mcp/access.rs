//! What a run may do with the notes.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename = "Graph", rename_all = "lowercase")]
pub enum GraphAccess {
    #[default]
    None,
    Read,
    Write,
}

impl GraphAccess {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}
