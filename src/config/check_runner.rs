//! The rules for a watcher's runner.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::SchemaGenerator;
use serde_json::Value;

use super::error::{Key, Problem};
use super::values::{self, Places, Within, each};
use super::{AgentKeys, CHANNEL_RUNNER, Checker, Env, Kinds, Runner, check_worktree, raw, schema};
use crate::core::own_runner_name;
use crate::core::{MINUTE, Millis};

const CLI_STALL: Millis = 6 * MINUTE;

/// What the top of the file gives to every runner.
pub struct Runners<'a> {
    file: &'a raw::File,
    kinds: &'a Kinds,
    places: &'a Places<'a>,
    /// Each CLI's program, by its agent's name.
    clis: BTreeMap<&'static str, PathBuf>,
    named: BTreeMap<&'a str, Runner>,
}

impl<'a> Runners<'a> {
    pub fn new(
        file: &'a raw::File,
        kinds: &'a Kinds,
        places: &'a Places,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        let at = |name| Key::default().child(name);
        let mut runners = Self { file, kinds, places, clis: BTreeMap::new(), named: BTreeMap::new() };
        for agent in &kinds.agents {
            (agent.check_file)(&file.rest)?;
            if agent.is_cli {
                let (given, at) = (file.rest.get(agent.program_key), at(agent.program_key));
                let given: Option<String> = raw::read(given.cloned().unwrap_or_default(), &at)?;
                runners.clis.insert(agent.name, places.program(given.as_deref().unwrap_or(agent.name), &at)?);
            }
        }
        for (name, raw) in &file.runners {
            let at = at("runners").child(name);
            values::word(name, "_.-", &at)?;
            at.require(name != CHANNEL_RUNNER, "is the ambient session's name; choose another")?;
            // A board's lanes are matched without case.
            if let Some(twin) = runners.named.keys().find(|other| other.eq_ignore_ascii_case(name)) {
                return Err(at.problem(format!("differs from `{twin}` only in case; rename one")));
            }
            let runner = runners.check(name.clone(), raw, &at, warnings)?;
            runners.named.insert(name, runner);
        }
        Ok(runners)
    }

    /// The runners of the watcher at `at`. Never empty.
    pub fn of(
        &self,
        watcher: &raw::Watcher,
        at: &Key,
        warnings: &mut Vec<Problem>,
    ) -> Result<Vec<Runner>, Problem> {
        let Some(names) = &watcher.runners else {
            let default = raw::Runner::default();
            let raw = watcher.runner.as_ref().unwrap_or(&default);
            let mut runner = self.check(String::new(), raw, &at.child("runner"), warnings)?;
            runner.name = self.inline_name(&runner, &watcher.name);
            return Ok(vec![runner]);
        };
        let at = at.child("runners");
        at.require(watcher.runner.is_none(), "cannot go with `runner`; keep one")?;
        at.require(!names.is_empty(), "is empty; name a runner, or remove it")?;
        each(names, &at, |name, at| {
            at.require(names.iter().filter(|&other| other == name).count() == 1, "is listed twice")?;
            self.named.get(name).cloned().ok_or_else(|| {
                let known = Vec::from_iter(self.named.keys().copied()).join(", ");
                let known = if known.is_empty() { "none" } else { &known };
                at.problem(format!("`{name}` is not in the top-level `runners`, which has {known}"))
            })
        })
    }

    /// Runners with one name share a cooldown, which is right only if they share a login.
    fn inline_name(&self, runner: &Runner, watcher: &str) -> String {
        let agent = runner.agent;
        let has_common_login =
            |other: &Runner| other.agent == agent && self.clis.contains_key(agent) && other.env.is_empty();
        if has_common_login(runner) && self.named.get(agent).is_none_or(has_common_login) {
            agent.to_owned()
        } else {
            own_runner_name(agent, watcher)
        }
    }

    fn check(
        &self,
        name: String,
        raw: &raw::Runner,
        at: &Key,
        warnings: &mut Vec<Problem>,
    ) -> Result<Runner, Problem> {
        if let Some(model) = &raw.model {
            values::argument(model, &at.child("model"))?;
        }
        if let Some(effort) = &raw.effort {
            values::argument(effort, &at.child("effort"))?;
            values::word(effort, "_-", &at.child("effort"))?;
        }
        let agent = self.agent(raw, at)?;
        self.others_keys(agent, raw, at, warnings)?;
        let checked =
            (agent.check)(&raw.rest, &self.file.rest, Checker { at, places: self.places, warnings })?;
        let program = checked.program.or_else(|| self.clis.get(agent.name).cloned());
        // Most programs say nothing until they end.
        let default_stall = if agent.is_cli { CLI_STALL } else { raw.timeout_ms.millis() };
        Ok(Runner {
            name,
            agent: agent.name,
            program: program.unwrap_or_else(|| agent.name.into()),
            cwd: self.places.path(raw.cwd.as_deref().unwrap_or("~"), &at.child("cwd"))?,
            worktree: check_worktree::check(raw.worktree.as_ref(), self.places, &at.child("worktree"))?,
            writes_files: checked.writes_files,
            add_dirs: checked.add_dirs,
            shares_folder: raw.share_folder,
            model: raw.model.clone(),
            effort: raw.effort.clone(),
            timeout_ms: raw.timeout_ms.millis(),
            stall_ms: raw.stall_ms.map_or(default_stall, Within::millis),
            env: self.env(raw.env.as_ref(), &at.child("env"))?,
            asks_owner: checked.asks_owner,
            settings: checked.settings,
        })
    }

    fn agent(&self, raw: &raw::Runner, at: &Key) -> Result<&'static AgentKeys, Problem> {
        let name = raw.executor.0.as_deref().unwrap_or(self.kinds.default_agent);
        self.kinds.agents.iter().copied().find(|agent| agent.name == name).ok_or_else(|| {
            let mut known = Vec::from_iter(self.kinds.agents.iter().map(|agent| agent.name));
            known.sort_unstable();
            at.child("executor")
                .problem(format!("cannot be `{name}`, expected one of `{}`", known.join("`, `")))
        })
    }

    /// The keys that are not for this agent. One that is `null`, or has its default, passes.
    fn others_keys(
        &self,
        agent: &AgentKeys,
        raw: &raw::Runner,
        at: &Key,
        warnings: &mut Vec<Problem>,
    ) -> Result<(), Problem> {
        let refuse =
            |name: &str| agent.refuses_other_keys.map_or(Ok(()), |why| Err(at.child(name).problem(why)));
        for (name, value) in [("model", &raw.model), ("effort", &raw.effort)] {
            value.as_ref().map_or(Ok(()), |_| refuse(name))?;
        }
        let keys_of = |agent: &AgentKeys| schema::properties((agent.schema)(&mut SchemaGenerator::default()));
        let own = keys_of(agent);
        for other in self.kinds.agents.iter().filter(|other| other.name != agent.name) {
            (other.check_types)(&raw.rest, at)?;
            for (name, rules) in keys_of(other) {
                let is_set = raw.rest.get(&name).is_some_and(|value| *value != rules["default"]);
                if is_set && !own.contains_key(&name) {
                    refuse(&name)?;
                    (other.misplaced)(&at.child(&name), agent.name, warnings)?;
                }
            }
        }
        Ok(())
    }

    fn env(&self, raw: Option<&Value>, at: &Key) -> Result<Env, Problem> {
        let Some(raw) = raw else { return Ok(Env::default()) };
        let variables =
            raw.as_object().ok_or_else(|| at.problem(r#"must be an object: {"NAME": "value"}"#))?;
        let check = |(name, value): (&String, &Value)| {
            // Not under its own key, which the message would quote: it may be a whole `NAME=secret`.
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            at.require(is_name, "a variable's name may hold only letters, digits and `_`")?;
            let at = at.child(name);
            let value = value.as_str().ok_or_else(|| at.problem("must be a string"))?;
            at.require(!value.contains('\0'), "must not hold a NUL")?;
            Ok((name.clone(), self.places.with_home(value)))
        };
        variables.iter().map(check).collect::<Result<_, _>>().map(Env)
    }
}
