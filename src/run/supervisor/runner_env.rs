//! A runner's `env` on its way from the config to the agent. The values may be secrets, so they travel in
//! the supervisor's environment and never through the folder. A prefix keeps them from acting on the supervisor.

use std::env;
use std::ffi::{OsStr, OsString};

use crate::config::Env;

const PREFIX: &str = "KM_AGENT_DISPATCH_RUNNER_";

pub fn wrap(env: &Env) -> impl Iterator<Item = (String, &str)> {
    env.iter().map(|(name, value)| (format!("{PREFIX}{name}"), value))
}

pub fn is_wrapped(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

/// Fails with the first name that has no value: without it, the run might bill another account.
pub fn received(names: &[String]) -> Result<Vec<(&str, OsString)>, &str> {
    let names = names.iter().map(String::as_str);
    names.map(|name| Ok((name, env::var_os(format!("{PREFIX}{name}")).ok_or(name)?))).collect()
}
