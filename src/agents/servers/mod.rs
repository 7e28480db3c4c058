//! The owner's own MCP servers.
//!
//! Any value of a server's may be a secret. So a command line holds only the name of a variable for each, and the values
//! travel as a runner's `env` does: through the environment, and never through a file.

mod config;
#[cfg(test)]
mod tests;

use std::{env, fmt};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(super) use self::config::{Unchecked, check, tools_of};
use crate::config::{Env, Runner};

pub(super) const VARIABLE_PREFIX: &str = "KM_AGENT_DISPATCH_MCP_";

#[derive(PartialEq)]
pub struct Server {
    pub name: String,
    pub(super) transport: Transport,
    /// As the config has them, with `${NAME}` not yet filled in. The command or the URL is the first.
    values: Vec<(Slot, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    Stdio,
    Http,
    Sse,
}

/// What a value is for.
#[derive(Debug, PartialEq)]
pub(super) enum Slot {
    Command,
    Argument,
    Env(String),
    Url,
    Header(String),
}

/// A server that a run was meant to have, as the run's folder records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub name: String,
    /// A variable that it needs and that was not set, so the CLI was not told of it.
    pub unset: Option<String>,
}

pub fn of(runner: &Runner) -> &[Server] {
    (super::of(runner).servers)(runner)
}

/// The runner's `env`, and the values of its servers.
pub fn run_env(runner: &Runner) -> Env {
    let ready = of(runner).iter().filter_map(|server| Some((server, server.expanded(&runner.env).ok()?)));
    runner.env.with(ready.flat_map(|(server, values)| server.variables().map(|(_, name)| name).zip(values)))
}

impl Server {
    /// The variable that carries each value. The names change with the server's shape, so a run that was prepared
    /// before an edit of the config lacks its variables, and does not get a value in the wrong place.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&Slot, String)> {
        let shape = xxh3_64(format!("{self:?}").as_bytes());
        let slots = self.values.iter().map(|(slot, _)| slot).enumerate();
        slots.map(move |(index, slot)| (slot, format!("{VARIABLE_PREFIX}{shape:016X}_{index}")))
    }

    /// The command or the URL, as the config has it.
    pub(super) fn address(&self) -> &str {
        self.values.first().map_or("", |(_, value)| value)
    }

    /// The first variable that it needs, and that neither the runner nor this process has.
    pub fn unset(&self, own: &Env) -> Option<&str> {
        self.expanded(own).err()
    }

    /// Every variable that its values name.
    pub fn named_variables(&self) -> impl Iterator<Item = &str> {
        let references = self.values.iter().flat_map(|(_, text)| {
            std::iter::successors(Reference::first_in(text), |found| Reference::first_in(found.after))
        });
        references.map(|reference| reference.name)
    }

    /// For a server that is a program: the program, and the PATH that it has of its own.
    pub fn program(&self, own: &Env) -> Option<(String, Option<String>)> {
        let value = |wanted: Slot| {
            let (_, text) = self.values.iter().find(|(slot, _)| *slot == wanted)?;
            expand(text, own).ok()
        };
        Some((value(Slot::Command)?, value(Slot::Env("PATH".into()))))
    }

    fn expanded(&self, own: &Env) -> Result<Vec<String>, &str> {
        self.values.iter().map(|(_, text)| expand(text, own)).collect()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let slots = Vec::from_iter(self.values.iter().map(|(slot, _)| slot));
        formatter.debug_tuple("Server").field(&self.name).field(&self.transport).field(&slots).finish()
    }
}

/// `${NAME}` or `${NAME:-default}`, and the text around it.
struct Reference<'a> {
    before: &'a str,
    name: &'a str,
    default: Option<&'a str>,
    after: &'a str,
}

impl<'a> Reference<'a> {
    fn first_in(text: &'a str) -> Option<Self> {
        text.match_indices("${").find_map(|(at, mark)| {
            let (inside, after) = text[at + mark.len()..].split_once('}')?;
            let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
            is_variable_name(name).then_some(Self { before: &text[..at], name, default, after })
        })
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// In one pass, so a value that holds `${` stays as it is. Fails with the name of a variable that is not set.
fn expand<'a>(mut text: &'a str, own: &Env) -> Result<String, &'a str> {
    let mut expanded = String::new();
    while let Some(Reference { before, name, default, after }) = Reference::first_in(text) {
        let value = own.get(name).map(String::from).or_else(|| env::var(name).ok());
        expanded.extend([before, value.as_deref().or(default).ok_or(name)?]);
        text = after;
    }
    Ok(expanded + text)
}
