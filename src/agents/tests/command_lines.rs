use std::ffi::OsStr;
use std::path::Path;

use serde_json::json;

use super::kind;
use crate::agents::billing::Scrub;
use crate::agents::{billing_report, locate, locate_for};
use crate::config::Billing;
use crate::config::tests::{read, top};

#[test]
fn the_scrub_follows_the_billing_mode() {
    let scrubs = [Billing::Subscription, Billing::Api].map(Scrub::new);
    for (name, removed) in [
        ("ANTHROPIC_NOT_INVENTED_YET", [true, false]),
        ("CLAUDE_CODE_USE_MANTLE", [true, false]),
        ("OPENAI_FEDERATION_RULE_ID", [true, false]),
        ("CODEX_API_KEY", [true, false]),
        ("CLAUDE_CODE_OAUTH_TOKEN", [false, false]),
        ("CODEX_HOME", [false, false]),
        ("AGENT_RUNTIME_BRIDGE_SECRET", [true, true]),
        ("KM_AGENT_DISPATCH_CHANNEL_PORT", [true, true]),
    ] {
        assert_eq!(scrubs.each_ref().map(|scrub| scrub.removes(name.as_ref())), removed, "{name}");
    }
}

#[test]
fn the_billing_report_names_the_variables_that_matter() {
    let config = read(top(json!({}))).unwrap();
    let names = ["PATH", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(String::from);
    let wanted = "billing is subscription: runs use the CLI's own login, and do not get ANTHROPIC_API_KEY, OPENAI_API_KEY";
    assert_eq!(billing_report(&config, names.into_iter())[0], wanted);
}

#[test]
fn a_missing_program_names_its_config_key() {
    let path = Some(OsStr::new("/nowhere::/bin"));
    assert_eq!(locate(Path::new("sh"), path).unwrap(), Path::new("/bin/sh"));
    let cause = |agent, program| locate_for(kind(agent), Path::new(program), None).unwrap_err().cause;
    assert_eq!(cause("codex", "codex"), "codex is not on PATH: install it, or set codexBin to its full path");
    assert_eq!(
        cause("claude", "/no/codex-or-claude"),
        "/no/codex-or-claude does not exist: install it, or set claudeBin to its full path"
    );
    assert!(cause("exec", "/").contains("not an executable file"));
}
