//! What the rules in `allowedTools` become on claude's command line, so that each means what it says.

use std::collections::BTreeSet;

/// Inside the working folder, claude lets these read whatever their rules say.
pub const READING_TOOLS: [&str; 3] = ["Read", "Grep", "Glob"];
/// They change nothing themselves.
const HARMLESS_TOOLS: [&str; 7] = ["WebSearch", "WebFetch", "Read", "Grep", "Glob", "Agent", "Skill"];

/// `Tool`, or `Tool(pattern)`.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub text: &'a str,
    pub tool: &'a str,
    pub pattern: Option<&'a str>,
}

impl<'a> Rule<'a> {
    /// As for claude, one entry can hold several, with commas or spaces between them.
    pub fn all_in(entry: &'a str) -> impl Iterator<Item = Self> {
        let mut is_inside = false;
        let separates = move |c| {
            is_inside = c == '(' || is_inside && c != ')';
            !is_inside && matches!(c, ',' | ' ')
        };
        entry.split(separates).map(str::trim).filter(|text| !text.is_empty()).map(Self::parse)
    }

    fn parse(text: &'a str) -> Self {
        let (tool, rest) = text.split_once('(').unwrap_or((text, ""));
        let pattern = rest.strip_suffix(')').unwrap_or(rest);
        Self { text, tool, pattern: Some(pattern).filter(|pattern| !matches!(*pattern, "" | "*")) }
    }
}

pub struct Rules<'a>(Vec<Rule<'a>>);

impl<'a> Rules<'a> {
    pub fn new(entries: &'a [String]) -> Self {
        Self(entries.iter().flat_map(|entry| Rule::all_in(entry)).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rule<'a>> {
        self.0.iter()
    }

    /// The built-in tools that are to exist. `Edit` brings `Write`, which is how a model creates a file.
    pub fn tools(&self) -> BTreeSet<&'a str> {
        let named = self.0.iter().map(|rule| rule.tool).filter(|tool| !tool.starts_with("mcp__"));
        named.chain(self.of("Edit").map(|_| "Write")).collect()
    }

    pub fn can_write(&self) -> bool {
        self.tools().iter().any(|tool| !HARMLESS_TOOLS.contains(tool))
    }

    /// claude approves `Write` by a bare `Write` or by `Edit(path)`, and by neither `Edit` nor `Write(path)`.
    pub fn approvals(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|rule| match (rule.tool, rule.pattern) {
            ("Edit", None) => "Edit,Write".into(),
            ("Write", Some(path)) => format!("Edit({path})"),
            _ => rule.text.into(),
        })
    }

    /// The only paths that one of [`READING_TOOLS`] may read, if it has such a limit.
    pub fn limit(&self, tool: &str) -> Option<Vec<&'a str>> {
        let Some(mut paths) = self.patterns(tool) else {
            // A search shows what is in files, so a limit on reading is a limit on it too.
            return if tool == "Read" { None } else { self.limit("Read") };
        };
        if tool == "Read" {
            // claude changes only a file that it has read.
            paths.extend(self.of("Edit").filter_map(|rule| rule.pattern));
        }
        Some(paths)
    }

    /// Whether a shell would read files that the rules seem to keep from the run.
    pub fn is_undone_by_bash(&self) -> bool {
        let has = |tool| self.of(tool).next().is_some();
        has("Bash") && self.patterns("Read").is_some() || self.patterns("Bash").is_some() && !has("Read")
    }

    /// `None` unless the tool has rules, and each has a pattern.
    fn patterns(&self, tool: &str) -> Option<Vec<&'a str>> {
        self.of(tool).map(|rule| rule.pattern).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
    }

    fn of(&self, tool: &str) -> impl Iterator<Item = &Rule<'a>> {
        self.0.iter().filter(move |rule| rule.tool == tool)
    }
}
