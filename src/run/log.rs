//! A run's folder as something to read: its prompt, its steps and its answer.

use std::collections::VecDeque;
use std::fs::File;
use std::io;

use serde::Serialize;

use crate::agents::{Step, StepKind, Steps};
use crate::run::spool::{Entry, RunFolder, RunSpec};
use crate::util::private_file::{if_found, read_at_most};
use crate::util::text::{abridge, shell_word};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 1_000;
const MAX_ENTRIES_BYTES: usize = 2 << 20;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunLog {
    pub prompt: String,
    /// The latest steps, after a note if earlier ones are left out. The answer is not among them.
    pub entries: Vec<Step>,
    pub answer: Option<String>,
    pub resume_command: Option<String>,
    pub stderr: Option<String>,
}

/// The run so far, live or finished.
pub fn read(folder: &RunFolder) -> io::Result<RunLog> {
    let mut reader = Reader::open(folder)?;
    let answer = reader.answer()?;
    let (mut entries, mut bytes, mut dropped) = (VecDeque::new(), 0, 0);
    while let Some(steps) = reader.more()? {
        bytes += steps.iter().map(|step| step.text.len()).sum::<usize>();
        entries.extend(steps);
        while (entries.len() > MAX_ENTRIES || bytes > MAX_ENTRIES_BYTES)
            && let Some(oldest) = entries.pop_front()
        {
            bytes -= oldest.text.len();
            dropped += 1;
        }
    }
    if entries.back().zip(answer.as_ref()).is_some_and(|(last, answer)| repeats(last, answer)) {
        entries.pop_back();
    }
    if dropped > 0 {
        entries.push_front(Step::note(&format!("{dropped} earlier steps are left out")));
    }
    Ok(RunLog {
        prompt: reader.prompt()?,
        entries: entries.into(),
        answer,
        resume_command: reader.resume_command(),
        stderr: reader.stderr()?,
    })
}

/// The step is the answer itself.
pub fn repeats(step: &Step, answer: &str) -> bool {
    step.kind == StepKind::Text && step.text.trim() == Step::new(StepKind::Text, "", answer).text.trim()
}

/// Reads a run's steps as they come.
pub struct Reader {
    folder: RunFolder,
    spec: RunSpec,
    stdout: Option<File>,
    steps: Steps,
}

impl Reader {
    pub fn open(folder: &RunFolder) -> io::Result<Self> {
        let spec = folder.spec()?;
        Ok(Self { folder: folder.clone(), steps: Steps::new(spec.agent), spec, stdout: None })
    }

    /// The steps that the next piece of output completes; `None` when there is no more for now.
    pub fn more(&mut self) -> io::Result<Option<Vec<Step>>> {
        // A plain program's output is its answer, which is shown once.
        if self.spec.agent.cli.is_none() && self.folder.has(Entry::Answer)? {
            return Ok(None);
        }
        Ok(self.more_raw()?.map(|bytes| self.steps.feed(&bytes)))
    }

    /// The next piece of output as the CLI wrote it.
    pub fn more_raw(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.stdout.is_none() {
            self.stdout = if_found(File::open(self.folder.entry(Entry::Stdout)))?;
        }
        let Some(stdout) = &self.stdout else { return Ok(None) };
        let bytes = read_at_most(stdout, CHUNK_BYTES)?;
        Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }

    pub fn prompt(&self) -> io::Result<String> {
        Ok(self.text(Entry::Prompt)?.unwrap_or_default())
    }

    pub fn answer(&self) -> io::Result<Option<String>> {
        Ok(self.text(Entry::Answer)?.filter(|answer| !answer.is_empty()))
    }

    pub fn stderr(&self) -> io::Result<Option<String>> {
        Ok(self.text(Entry::Stderr)?.filter(|text| !text.trim().is_empty()))
    }

    /// For a POSIX shell; known once the output that was read names a session. Without the runner's variables it
    /// would reach another account, and their values may be secrets, so the shell asks for them.
    pub fn resume_command(&self) -> Option<String> {
        let command = &self.spec.command;
        let [cwd, program] = [&command.cwd, &command.program].map(|path| shell_word(&path.to_string_lossy()));
        let verb = self.spec.agent.cli.as_ref()?.resume;
        // No shell can set a name that starts with a digit.
        let names = command.runner_env.iter().filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()));
        let variables: String =
            names.map(|name| format!("{name}=\"${{{name}:?set it as the runner does}}\" ")).collect();
        Some(format!("cd {cwd} && {variables}{program} {verb} {}", self.steps.session()?.as_str()))
    }

    fn text(&self, entry: Entry) -> io::Result<Option<String>> {
        let Some(file) = if_found(File::open(self.folder.entry(entry)))? else { return Ok(None) };
        let bytes = read_at_most(file, MAX_FILE_BYTES + 1)?;
        Ok(Some(abridge(&String::from_utf8_lossy(&bytes), MAX_FILE_BYTES)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agents::command_line;
    use crate::config::{self, Billing};

    #[test]
    fn a_long_run_keeps_its_latest_steps_and_says_the_answer_once() {
        let dir = tempfile::tempdir().unwrap();
        let folder = RunFolder::at(dir.path().into());
        let write = |entry, text: &str| std::fs::write(folder.entry(entry), text).unwrap();
        let runner = config::tests::runner(json!({}));
        let spec = json!({
            "format": 1, "executor": "codex", "timeout_ms": 1, "stall_ms": 1,
            "command": command_line(&runner, Billing::Api, None, None),
            "origin": {
                "source": "", "task": "", "watcher": "", "thread": "", "attempt": 1, "claimed_at": 1,
                "split_reply": true, "subscription": true,
            },
        });
        write(Entry::Spec, &spec.to_string());
        let say = |n| json!({"type": "item.completed", "item": {"type": "agent_message", "text": format!("step {n}")}});
        write(Entry::Stdout, &(1..=1500).map(|n| format!("{}\n", say(n))).collect::<String>());
        let ends =
            |log: RunLog| [log.entries.first(), log.entries.last()].map(|step| step.unwrap().text.clone());

        assert_eq!(ends(read(&folder).unwrap()), ["500 earlier steps are left out", "step 1500"]);
        write(Entry::Answer, "step 1500");
        assert_eq!(ends(read(&folder).unwrap())[1], "step 1499");
    }
}
