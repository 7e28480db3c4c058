//! The rules for a watcher's runner.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde_json::Value;

use super::error::{Key, Problem};
use super::values::{self, Places, Within, each};
use super::{CHANNEL_RUNNER, ClaudeOptions, CodexOptions, Env, Runner, RunnerOptions, Sandbox, raw};
use crate::core::{Executor, MINUTE, Millis};

const CLI_STALL: Millis = 6 * MINUTE;

/// What the top of the file gives to every runner.
pub struct Runners<'a> {
    places: &'a Places<'a>,
    claude: PathBuf,
    codex: PathBuf,
    default_tools: &'a [String],
    named: BTreeMap<&'a str, Runner>,
}

impl<'a> Runners<'a> {
    pub fn new(
        file: &'a raw::File,
        places: &'a Places,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        let at = |name| Key::default().child(name);
        each(&file.default_allowed_tools, &at("defaultAllowedTools"), values::argument)?;
        let mut runners = Self {
            places,
            claude: places.program(file.claude_bin.as_deref().unwrap_or("claude"), &at("claudeBin"))?,
            codex: places.program(file.codex_bin.as_deref().unwrap_or("codex"), &at("codexBin"))?,
            default_tools: &file.default_allowed_tools,
            named: BTreeMap::new(),
        };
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
        let executor = runner.executor().name();
        let has_common_login = |other: &Runner| {
            other.executor() == runner.executor()
                && other.executor() != Executor::Exec
                && other.env.is_empty()
        };
        if has_common_login(runner) && self.named.get(executor).is_none_or(has_common_login) {
            executor.to_owned()
        } else {
            format!("{executor}@{watcher}")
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
        let (program, options) = match raw.executor {
            raw::Executor::Claude => {
                (self.claude.clone(), RunnerOptions::Claude(self.claude(raw, at, warnings)?))
            }
            raw::Executor::Codex => {
                (self.codex.clone(), RunnerOptions::Codex(self.codex(raw, at, warnings)?))
            }
            raw::Executor::Exec => self.exec(raw, at)?,
        };
        let is_exec = matches!(options, RunnerOptions::Exec { .. });
        for (name, is_set) in [("argv", raw.argv.is_some()), ("command", raw.command.is_some())] {
            at.child(name).require(is_exec || !is_set, r#"needs "executor": "exec""#)?;
        }
        // Most programs say nothing until they end.
        let default_stall = if is_exec { raw.timeout_ms.millis() } else { CLI_STALL };
        Ok(Runner {
            name,
            program,
            cwd: self.places.path(raw.cwd.as_deref().unwrap_or("~"), &at.child("cwd"))?,
            model: raw.model.clone(),
            effort: raw.effort.clone(),
            timeout_ms: raw.timeout_ms.millis(),
            stall_ms: raw.stall_ms.map_or(default_stall, Within::millis),
            env: self.env(raw.env.as_ref(), &at.child("env"))?,
            options,
        })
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
            let in_home = |rest| format!("{}/{rest}", self.places.paths.home.display());
            Ok((name.clone(), value.strip_prefix("~/").map_or_else(|| value.to_owned(), in_home)))
        };
        variables.iter().map(check).collect::<Result<_, _>>().map(Env)
    }

    fn exec(&self, raw: &raw::Runner, at: &Key) -> Result<(PathBuf, RunnerOptions), Problem> {
        let cli_keys = [("model", raw.model.is_some()), ("effort", raw.effort.is_some())];
        for (name, is_set) in cli_keys.into_iter().chain(claude_keys(raw)).chain(codex_keys(raw)) {
            at.child(name)
                .require(!is_set, "means nothing to exec; put the program's own options in `argv`")?;
        }
        let (argv, at) = match (&raw.argv, &raw.command) {
            (Some(argv), None) => (argv, at.child("argv")),
            (None, Some(argv)) => (argv, at.child("command")),
            (Some(_), Some(_)) => {
                return Err(at.child("command").problem("is another name for `argv`; keep one"));
            }
            (None, None) => return Err(at.problem("needs the key `argv`: the program and its arguments")),
        };
        each(argv, &at, |word, at| at.require(!word.contains('\0'), "must not hold a NUL"))?;
        let (program, args) = argv.split_first().ok_or_else(|| at.problem("is empty; name a program"))?;
        Ok((self.places.program(program, &at.item(0))?, RunnerOptions::Exec { args: args.to_vec() }))
    }

    fn claude(
        &self,
        raw: &raw::Runner,
        at: &Key,
        warnings: &mut Vec<Problem>,
    ) -> Result<ClaudeOptions, Problem> {
        // Ignoring one of these would let the user trust a sandbox that is not there.
        for (name, is_set) in codex_keys(raw) {
            at.child(name).require(!is_set, r#"is for codex only; remove it, or set "executor": "codex""#)?;
        }
        each(&raw.allowed_tools, &at.child("allowedTools"), values::argument)?;
        let at_plugins = at.child("allowedPlugins");
        each(&raw.allowed_plugins, &at_plugins, values::line)?;
        for (index, _) in raw.allowed_plugins.iter().enumerate().filter(|(_, id)| !id.contains('@')) {
            let fix = "loads nothing without its marketplace; write it as `claude plugin list` does: name@marketplace";
            warnings.push(at_plugins.item(index).problem(fix));
        }
        let mut seen = HashSet::new();
        let tools = self.default_tools.iter().chain(&raw.allowed_tools).filter(|&tool| seen.insert(tool));
        Ok(ClaudeOptions {
            allowed_tools: tools.cloned().collect(),
            allowed_plugins: raw.allowed_plugins.clone(),
            inherit_settings: raw.inherit_settings,
        })
    }

    fn codex(
        &self,
        raw: &raw::Runner,
        at: &Key,
        warnings: &mut Vec<Problem>,
    ) -> Result<CodexOptions, Problem> {
        for (name, is_set) in claude_keys(raw) {
            if is_set {
                warnings.push(
                    at.child(name).problem("is ignored: it is for claude only, and this runner is codex"),
                );
            }
        }

        let sandbox = match raw.sandbox {
            None | Some(raw::Sandbox::ReadOnly) => Sandbox::ReadOnly,
            Some(raw::Sandbox::WorkspaceWrite) => Sandbox::WorkspaceWrite,
            Some(raw::Sandbox::DangerFullAccess) => {
                warnings.push(at.child("sandbox").problem(
                    "danger-full-access is no sandbox: any text that a run reads can have it run any command as \
                     you; prefer workspace-write",
                ));
                Sandbox::DangerFullAccess
            }
        };
        let network_access = raw.network_access.unwrap_or(false);
        let add_dirs = raw.add_dirs.as_deref().unwrap_or_default();
        let add_dirs = each(add_dirs, &at.child("addDirs"), |dir, at| self.places.path(dir, at))?;
        for (name, is_allowed) in [
            ("networkAccess", !network_access || sandbox == Sandbox::WorkspaceWrite),
            ("addDirs", add_dirs.is_empty() || sandbox != Sandbox::ReadOnly),
        ] {
            at.child(name).require(is_allowed, r#"needs "sandbox": "workspace-write""#)?;
        }

        let on_request = raw.approval_policy == Some(raw::ApprovalPolicy::OnRequest);
        let auto_review = raw.approvals_reviewer.is_some();
        at.child("approvalPolicy").require(
            auto_review || !on_request,
            r#"needs "approvalsReviewer": "auto_review", as nobody is there to answer"#,
        )?;
        at.child("approvalsReviewer")
            .require(on_request || !auto_review, r#"needs "approvalPolicy": "on-request""#)?;
        Ok(CodexOptions { sandbox, add_dirs, network_access, auto_review })
    }
}

/// Each with whether it is set.
fn claude_keys(raw: &raw::Runner) -> [(&'static str, bool); 3] {
    [
        ("allowedTools", !raw.allowed_tools.is_empty()),
        ("allowedPlugins", !raw.allowed_plugins.is_empty()),
        ("inheritSettings", raw.inherit_settings),
    ]
}

fn codex_keys(raw: &raw::Runner) -> [(&'static str, bool); 5] {
    [
        ("sandbox", raw.sandbox.is_some()),
        ("addDirs", raw.add_dirs.is_some()),
        ("networkAccess", raw.network_access.is_some()),
        ("approvalPolicy", raw.approval_policy.is_some()),
        ("approvalsReviewer", raw.approvals_reviewer.is_some()),
    ]
}
