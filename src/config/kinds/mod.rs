//! What the config has to be told about sources and agents, since it names none of them.

mod agent;
mod source;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::agent::{AgentKeys, AgentSettings};
pub use self::source::{SourceKeys, SourceSettings, Waits};
use super::error::{Key, Problem};
use super::raw;
use super::values::Places;

/// The sources and agents that a file may name.
pub struct Kinds {
    pub sources: Vec<&'static SourceKeys>,
    pub agents: Vec<&'static AgentKeys>,
    /// For a runner that names none.
    pub default_agent: &'static str,
}

/// What a check has at hand besides its keys.
pub struct Checker<'a> {
    /// The object that holds the keys.
    pub at: &'a Key,
    pub places: &'a Places<'a>,
    pub warnings: &'a mut Vec<Problem>,
}

#[derive(Deserialize, JsonSchema)]
pub struct NoKeys {}

type Object = Map<String, Value>;
type Checked<T = ()> = Result<T, Problem>;

fn read<T: DeserializeOwned>(keys: &Object, at: &Key) -> Checked<T> {
    raw::read(keys.clone().into(), at)
}

/// Checked settings, of a type that only their source or agent knows.
#[derive(Clone, Debug)]
pub struct Settings(Arc<dyn AnySettings>);

trait AnySettings: Any + Debug + Send + Sync {
    fn equals(&self, other: &Settings) -> bool;
}

impl<T: Any + Debug + PartialEq + Send + Sync> AnySettings for T {
    fn equals(&self, other: &Settings) -> bool {
        other.get() == Some(self)
    }
}

impl Settings {
    fn new(settings: impl AnySettings) -> Self {
        Self(Arc::new(settings))
    }

    /// `None` if they are of another type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        (*self.0).equals(other)
    }
}
