//! `logs`: one run's prompt, steps and answer.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::Value;

use super::Setup;
use super::screen::{Screen, Tone};
use super::words::{cost, plain, relative, span};
use crate::agents::{Step, StepKind};
use crate::daemon::api::Request;
use crate::run::log::{Reader, repeats};
use crate::run::spool::{Probe, RunFolder};
use crate::util::text::{clean_line, escaped};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A daemon records a run's end at once; with none running, nobody will.
const RECORDED_WITHIN: Duration = Duration::from_secs(5);
/// Of a tool's input or result; `--raw` has the rest.
const MAX_DETAIL_CHARS: usize = 400;
const DEEPEST_INDENT: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or a task's id or link for its latest run. A unique prefix is enough
    id: String,
    /// Keep printing until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Print the agent's own JSON lines
    #[arg(long)]
    raw: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let run = setup.send(&Request::Run { id: args.id })?;
    let id = plain(&run["id"]);
    if run["outcome"] == "handed" {
        bail!("{id} was handed to an ambient session, which keeps its own transcript");
    }
    let folder = RunFolder::at(run["folder"].as_str().unwrap_or_default().into());
    let mut reader = match Reader::open(&folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            bail!("{id} has no folder: it has not started yet, or its files have been cleared away")
        }
        reader => reader.with_context(|| format!("cannot read the run {id}"))?,
    };
    let is_live = || Ok(args.follow && matches!(folder.probe()?, Probe::Alive | Probe::Unstarted));
    if args.raw {
        return Ok(raw(reader, is_live)?);
    }
    let mut page = Page { screen: Screen::of_stdout(), has_steps: false };
    page.heading(&run)?;
    page.section("Prompt", &reader.prompt()?)?;
    let is_answer_shown = page.steps(&mut reader, is_live)?;
    if !(args.follow && run["endedAt"].is_null()) {
        return Ok(page.results(&run, &reader, is_answer_shown)?);
    }
    let run = once_recorded(setup, &id)?;
    page.results(&run, &reader, is_answer_shown)?;
    if run["endedAt"].is_null() {
        return Ok(page.section("End", "It has ended, and the daemon has yet to record how.")?);
    }
    page.section("End", &summary(&run))?;
    Ok(page.error(&run)?)
}

fn once_recorded(setup: &Setup, id: &str) -> anyhow::Result<Value> {
    let began = Instant::now();
    loop {
        let run = setup.send(&Request::Run { id: id.into() })?;
        if !run["endedAt"].is_null() || began.elapsed() > RECORDED_WITHIN {
            return Ok(run);
        }
        sleep(LOOK_EVERY);
    }
}

/// Calls `drain` until the run is over, and once after that.
fn follow(
    is_live: impl Fn() -> io::Result<bool>,
    mut drain: impl FnMut(bool) -> io::Result<()>,
) -> io::Result<()> {
    while is_live()? {
        drain(true)?;
        io::stdout().flush()?;
        sleep(LOOK_EVERY);
    }
    drain(false)
}

fn raw(mut reader: Reader, is_live: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    let (mut out, mut pending) = (io::stdout(), Vec::new());
    let is_terminal = out.is_terminal();
    follow(is_live, |_| {
        while let Some(bytes) = reader.more_raw()? {
            if is_terminal {
                pending.extend(bytes);
                // A character may be split between two pieces.
                let unfinished = pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
                let whole = Vec::from_iter(pending.drain(..pending.len() - unfinished));
                out.write_all(escaped(&String::from_utf8_lossy(&whole)).as_bytes())?;
            } else {
                out.write_all(&bytes)?;
            }
        }
        Ok(())
    })
}

fn summary(run: &Value) -> String {
    let [watcher, runner, outcome] = ["watcher", "runner", "outcome"].map(|key| plain(&run[key]));
    let mut summary = format!("{outcome}, started {} by {watcher} on {runner}", relative(&run["startedAt"]));
    if !run["endedAt"].is_null() {
        summary += &format!(", took {}, cost {}", span(&run["durationMs"]), cost(run));
    }
    summary
}

#[derive(Clone, Copy)]
struct Page {
    screen: Screen,
    has_steps: bool,
}

impl Page {
    fn heading(&self, run: &Value) -> io::Result<()> {
        let (mut out, screen) = (io::stdout(), self.screen);
        writeln!(out, "{}", screen.paint(Tone::Strong, &format!("Run {}", plain(&run["id"]))))?;
        writeln!(out, "  {}\n  task {}", screen.fold(&summary(run), 2), plain(&run["task"]))?;
        self.error(run)
    }

    fn error(&self, run: &Value) -> io::Result<()> {
        if run["error"].is_null() {
            return Ok(());
        }
        let error = self.screen.fold(&plain(&run["error"]), 2);
        writeln!(io::stdout(), "  {}", self.screen.paint(Tone::Bad, &error))
    }

    /// True if the last step that it printed was the answer.
    fn steps(&mut self, reader: &mut Reader, is_live: impl Fn() -> io::Result<bool>) -> io::Result<bool> {
        // The latest step is held back while it may turn out to be the answer.
        let (mut held, mut shown) = (None, None);
        follow(is_live, |is_live| {
            while let Some(steps) = reader.more()? {
                for step in steps {
                    held.replace(step).map_or(Ok(()), |earlier| self.step(&earlier))?;
                }
            }
            if let Some(step) = held.take_if(|_| is_live) {
                self.step(&step)?;
                shown = Some(step);
            }
            Ok(())
        })?;
        let answer = reader.answer()?;
        let is_answer = |step: &Step| answer.as_ref().is_some_and(|answer| repeats(step, answer));
        let is_shown = held.is_none() && shown.as_ref().is_some_and(is_answer);
        held.filter(|step| !is_answer(step)).map_or(Ok(()), |step| self.step(&step))?;
        Ok(is_shown)
    }

    fn results(&self, run: &Value, reader: &Reader, is_answer_shown: bool) -> io::Result<()> {
        let has_failed = !run["endedAt"].is_null() && run["outcome"] != "done";
        if let Some(answer) = reader.answer()? {
            let title = if has_failed { "Partial answer" } else { "Answer" };
            self.section(title, if is_answer_shown { "(the message above)" } else { &answer })?;
        }
        if has_failed && let Some(stderr) = reader.stderr()? {
            self.section("Standard error", &stderr)?;
        }
        // Never folded, so that it can be copied.
        let mut unfolded = *self;
        unfolded.screen.width = None;
        reader.resume_command().map_or(Ok(()), |command| unfolded.section("Resume by hand", &command))
    }

    /// The body is indented, so that no text can pass for a heading.
    fn section(&self, title: &str, body: &str) -> io::Result<()> {
        writeln!(io::stdout(), "\n{}", self.screen.paint(Tone::Strong, title))?;
        self.indented(body)
    }

    fn step(&mut self, step: &Step) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_steps, true) {
            self.section("Steps", "")?;
        }
        let (mark, tone) = match step.kind {
            StepKind::Text => return self.indented(&step.text),
            StepKind::Tool => ('→', Tone::Plain),
            StepKind::Result => ('←', if step.name.is_empty() { Tone::Faint } else { Tone::Bad }),
            StepKind::Note => ('!', Tone::Warning),
        };
        let line = clean_line(&format!("{} {}", step.name, step.text), MAX_DETAIL_CHARS);
        writeln!(io::stdout(), "  {mark} {}", self.screen.paint(tone, &self.screen.fold(&line, 4)))
    }

    /// Each line is folded under its own indentation.
    fn indented(&self, text: &str) -> io::Result<()> {
        let mut out = io::stdout().lock();
        escaped(text.trim_end()).lines().try_for_each(|line| {
            let words = line.trim_start_matches(' ');
            let indent =
                if words.is_empty() { 0 } else { (line.len() - words.len()).min(DEEPEST_INDENT) + 2 };
            writeln!(out, "{:indent$}{}", "", self.screen.fold(words, indent))
        })
    }
}
