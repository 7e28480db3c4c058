//! The smallest whole agent, to copy from. It exists only in tests.
//!
//! Its program takes `--tone TONE`, reads the prompt, and prints `{"says": "…"}`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::findings::{Fields, Findings};
use super::lines::Lines;
use super::reader::{Events, Reader};
use super::steps::Step;
use crate::config::{AgentSettings, Checker, NoKeys, Problem, values};
use crate::core::SessionId;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Example {
    /// example only: how it should sound.
    tone: Option<String>,
}

impl AgentSettings for Example {
    const NAME: &str = "example";
    const PROGRAM_KEY: &str = "exampleBin";

    type FileKeys = NoKeys;
    type Keys = Self;

    fn check(keys: Self, _: NoKeys, checker: Checker) -> Result<Self, Problem> {
        if let Some(tone) = &keys.tone {
            values::argument(tone, &checker.at.child("tone"))?;
        }
        Ok(keys)
    }

    fn writes_files(&self) -> bool {
        false
    }
}

impl Agent for Example {
    const CLI: Option<Cli> = Some(Cli {
        help: &["--help"],
        login: &["login"],
        login_status: &["whoami"],
        login_flags: &[],
        is_plan: |status| status.stdout.starts_with(b"plan"),
        billing_variables: &["EXAMPLE_API_"],
        folder_variables: &[],
        secret_variables: &[],
        shell_script_variable: None,
        resume: "--resume",
        session_prefix: "example:",
        refusals: &[],
        has_server_failed: |_, _, _| false,
        reads_whole_disk: false,
    });

    fn command(&self, line: &mut CommandLine, _: &Launch) {
        line.option("--tone", self.tone.as_deref());
    }

    fn reader(lines: Lines) -> Box<dyn Reader> {
        Stream::reader(lines)
    }

    fn recognizes(start: &str) -> bool {
        start.starts_with(r#"{"says""#)
    }
}

#[derive(Default)]
struct Stream;

impl Events for Stream {
    fn read(&mut self, event: &Value, found: &mut Findings) {
        found.model_is_working();
        found.answer = Some(event.text("says").to_owned());
        found.turn_over = true;
    }

    fn steps(event: &Value, _: &mut Option<SessionId>) -> Vec<Step> {
        Vec::from_iter(Step::said(event.text("says")))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::json;

    use crate::agents::tests::judge;
    use crate::agents::{Ending, command_line, recognize};
    use crate::config::tests::{assert_refused, read, top, with_runner};
    use crate::core::Verdict;

    #[test]
    fn it_is_configured_started_and_understood() {
        let watcher = json!({"kind": "backlinks", "name": "w", "target": "t", "runner": {"executor": "example", "tone": "dry"}});
        let config = read(top(json!({"exampleBin": "/bin/sh", "watchers": [watcher]}))).unwrap();
        let line = command_line(&config.watchers[0].runners[0], config.billing, None, None);
        assert!(line.scrub.removes("EXAMPLE_API_KEY".as_ref()));

        let script = ["-c", r#"printf '{"says": "a %s hello"}' "$2""#, "example"];
        let stdout = Command::new(line.program).args(script).args(line.args).output().unwrap().stdout;
        let agent = recognize(str::from_utf8(&stdout).unwrap()).name();
        let (report, answer) = judge(agent, &stdout, &Ending::Exited { code: 0 }, "");
        assert_eq!((report.verdict, answer.as_str()), (Verdict::Answered, "a dry hello"));
    }

    #[test]
    fn its_keys_are_checked_like_any_others() {
        assert_refused(with_runner(json!({"executor": "example", "tone": "-x"})), "tone: must not start");
        assert_refused(with_runner(json!({"executor": "example", "tnoe": "dry"})), "did you mean `tone`?");
        assert_refused(with_runner(json!({"tone": "dry"})), "tone: is for example only");
    }
}
