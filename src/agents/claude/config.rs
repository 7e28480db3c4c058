//! claude's keys in the config.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::path_rule::PathRule;
use super::rules::{READING_TOOLS, Rule, Rules};
use crate::agents::servers::{self, Server};
use crate::config::values::{self, each};
use crate::config::{AgentSettings, Checker, Key, Problem};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileKeys {
    /// Tools of every claude run, besides the km tools.
    #[serde(default = "web_tools")]
    default_allowed_tools: Vec<String>,
}

fn web_tools() -> Vec<String> {
    vec!["WebSearch".into(), "WebFetch".into()]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// Tools on top of `defaultAllowedTools`. For codex, only those of `mcpServers`.
    #[serde(default)]
    allowed_tools: Vec<String>,
    /// claude only: tools whose calls each wait for your approval, even if they are allowed too.
    #[serde(default)]
    ask_for: Vec<String>,
    /// Your own MCP servers, by name, as Claude Code takes them. Their tools need `allowedTools`.
    mcp_servers: Option<servers::Unchecked>,
    /// claude only: installed plugins to load, each as `name@marketplace`.
    #[serde(default)]
    allowed_plugins: Vec<String>,
    /// claude only: load the project's settings and CLAUDE.md.
    #[serde(default)]
    inherit_settings: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Claude {
    /// Begins with `defaultAllowedTools`.
    pub allowed_tools: Vec<String>,
    pub ask_for: Vec<String>,
    pub allowed_plugins: Vec<String>,
    pub inherit_settings: bool,
    pub servers: Vec<Server>,
}

impl AgentSettings for Claude {
    const NAME: &str = "claude";
    const PROGRAM_KEY: &str = "claudeBin";

    type FileKeys = FileKeys;
    type Keys = Keys;

    fn check_file(file: &FileKeys) -> Result<(), Problem> {
        let at = Key::default().child("defaultAllowedTools");
        each(&file.default_allowed_tools, &at, check_rules).map(drop)
    }

    fn check(keys: Keys, file: FileKeys, Checker { at, places, warnings }: Checker) -> Result<Self, Problem> {
        each(&keys.allowed_tools, &at.child("allowedTools"), check_rules)?;
        each(&keys.ask_for, &at.child("askFor"), check_rules)?;
        let at_plugins = at.child("allowedPlugins");
        each(&keys.allowed_plugins, &at_plugins, values::line)?;
        for (index, _) in keys.allowed_plugins.iter().enumerate().filter(|(_, id)| !id.contains('@')) {
            let fix = "loads nothing without its marketplace; write it as `claude plugin list` does: name@marketplace";
            warnings.push(at_plugins.item(index).problem(fix));
        }
        let mut seen = HashSet::new();
        let tools = file.default_allowed_tools.iter().chain(&keys.allowed_tools);
        let allowed_tools: Vec<_> = tools.filter(|&tool| seen.insert(tool)).cloned().collect();
        if Rules::new(&allowed_tools).is_undone_by_bash() {
            warnings.push(at.child("allowedTools").problem(
                "with Bash under any pattern, commands such as `cat` can read every file in `cwd`; remove Bash, \
                 or set `cwd` to a folder that the run may read and allow `Read` with no path",
            ));
        }
        let servers = servers::check(
            keys.mcp_servers,
            &[&allowed_tools[..], &keys.ask_for].concat(),
            places,
            at,
            warnings,
        )?;
        let Keys { ask_for, allowed_plugins, inherit_settings, .. } = keys;
        Ok(Self { allowed_tools, ask_for, allowed_plugins, inherit_settings, servers })
    }

    fn writes_files(&self) -> bool {
        [&self.allowed_tools, &self.ask_for].into_iter().any(|rules| Rules::new(rules).can_write())
    }

    fn asks_owner(&self) -> bool {
        !self.ask_for.is_empty()
    }

    /// `askFor` promises a check. The other keys only give rights, so a run is safe without them.
    fn misplaced(at: &Key, other: &str, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
        let cannot_ask = format!(
            r#"is for claude only, since {other} cannot wait for you; remove it, or set "executor": "claude""#
        );
        at.require(!at.is_named("askFor"), cannot_ask)?;
        warnings.push(at.problem(format!("is ignored: it is for claude only, and this runner is {other}")));
        Ok(())
    }
}

fn check_rules(entry: &str, at: &Key) -> Result<(), Problem> {
    values::argument(entry, at)?;
    for Rule { text, tool, pattern } in Rule::all_in(entry).filter(|rule| READING_TOOLS.contains(&rule.tool))
    {
        let refuse =
            |why| at.problem(format!("`{text}` is no rule: {why}; write it like `{tool}(docs/**/*.md)`"));
        if text != tool && !text.ends_with(')') {
            return Err(refuse("it does not end with `)`"));
        }
        pattern.map(PathRule::parse).transpose().map_err(|error| refuse(error.msg))?;
    }
    Ok(())
}
