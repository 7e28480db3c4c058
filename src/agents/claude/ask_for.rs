//! What `askFor` becomes on claude's command line.

use std::collections::BTreeSet;

use super::rules::{READING_TOOLS, Rules};
use crate::core::Millis;
use crate::limits::{CALL_APPROVAL_LIFETIME, MAX_ASKED_CALLS_IN_A_RUN};

/// For the km server's calls. It outranks claude's variables for that. A call may wait behind each of the others.
pub const SERVER_TIMEOUT: Millis = CALL_APPROVAL_LIFETIME * (MAX_ASKED_CALLS_IN_A_RUN as Millis + 1);
/// Or claude ends a background sub-agent ten minutes after the main turn, although it waits for the owner.
pub const NO_BACKGROUND_LIMIT: (&str, &str) = ("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS", "0");

/// The tools that the owner is asked about. To claude, a rule with a path for `Edit` or `Write` is one for both.
pub fn tools<'a>(ask_for: &Rules<'a>) -> BTreeSet<&'a str> {
    let mut tools = BTreeSet::from_iter(ask_for.iter().map(|rule| rule.tool));
    if ask_for.iter().any(|rule| rule.tool == "Edit" || rule.tool == "Write" && rule.pattern.is_some()) {
        tools.extend(["Edit", "Write"]);
    }
    tools
}

/// For `permissions.ask`, which outranks every approval. A pattern narrows it only for a tool that is allowed too:
/// claude runs some calls unasked, such as `cat`, and `askFor` alone must not let those through.
pub fn rules(ask_for: &Rules, allowed: &Rules) -> BTreeSet<String> {
    let is_limited = |tool: &str| READING_TOOLS.contains(&tool) && allowed.limit(tool).is_some();
    let allowed_tools = allowed.tools();
    let whole = tools(ask_for).into_iter().filter(|tool| !allowed_tools.contains(tool) || is_limited(tool));
    let listed = Vec::from_iter(ask_for.approvals());
    whole.chain(Rules::new(&listed).iter().map(|rule| rule.text)).map(String::from).collect()
}
