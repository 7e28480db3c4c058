//! `logs`: one run's prompt, steps and answer.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::screen::wrap;
use super::words::{cost, plain, relative, span, word};
use super::{Setup, output};
use crate::agents::{Step, StepKind};
use crate::daemon::api::Client;
use crate::daemon::api::wire::{Run, RunOutcome, RunWithFolder};
use crate::run::log::{Reader, repeats};
use crate::run::spool::{Probe, RunFolder};
use crate::util::style::{BAD, FAINT, PLAIN, STRONG, WARNING, paint};
use crate::util::text::{clean_line, escaped};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// A daemon records a run's end at once; with none running, nobody will.
const RECORDED_WITHIN: Duration = Duration::from_secs(5);
/// Of a tool's input or result; `--raw` has the rest.
const MAX_DETAIL_CHARS: usize = 400;
const MAX_INDENT: usize = 60;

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
    let daemon = setup.daemon()?;
    let RunWithFolder { run, folder } = daemon.run(args.id)?;
    let (id, folder) = (&run.id, RunFolder::at(folder.into()));
    if run.outcome == RunOutcome::Handed {
        bail!("{id} was handed to an ambient session, which keeps its own transcript");
    }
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
    let (title, summary_line) = (paint(STRONG, &format!("Run {id}")), wrap(&summary(&run), 2));
    output::text(&format!("{title}\n  {summary_line}\n  task {}\n{}", plain(&run.task), error(&run)))?;
    output::text(&section("Prompt", &reader.prompt()?))?;
    let is_answer_shown = steps(&mut reader, is_live)?;
    if !args.follow || run.ended_at.is_some() {
        return Ok(output::text(&results(&run, &reader, is_answer_shown)?)?);
    }
    let run = once_recorded(&daemon, id)?;
    let end = match run.ended_at {
        None => section("End", "It has ended, and the daemon has yet to record how."),
        Some(_) => section("End", &summary(&run)) + &error(&run),
    };
    Ok(output::text(&(results(&run, &reader, is_answer_shown)? + &end))?)
}

fn once_recorded(daemon: &Client, id: &str) -> anyhow::Result<Run> {
    let began = Instant::now();
    loop {
        let run = daemon.run(id.into())?.run;
        if run.ended_at.is_some() || began.elapsed() > RECORDED_WITHIN {
            return Ok(run);
        }
        sleep(POLL_EVERY);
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
        sleep(POLL_EVERY);
    }
    drain(false)
}

fn raw(mut reader: Reader, is_live: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    // A character may be split between two pieces, so one decoder sees them all.
    let mut decoder =
        io::stdout().is_terminal().then(|| encoding_rs::UTF_8.new_decoder_without_bom_handling());
    follow(is_live, |_| {
        while let Some(mut bytes) = reader.more_raw()? {
            if let Some(decoder) = &mut decoder {
                let mut text =
                    String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
                let _ = decoder.decode_to_string(&bytes, &mut text, false);
                bytes = escaped(&text).into();
            }
            io::stdout().write_all(&bytes)?;
        }
        Ok(())
    })
}

fn summary(run: &Run) -> String {
    let (outcome, started) = (word(&run.shown_outcome()), relative(run.started_at));
    let mut summary = format!("{outcome}, started {started} by {} on {}", run.watcher, run.runner);
    if run.ended_at.is_some() {
        summary += &format!(", took {}, cost {}", span(run.duration_ms), cost(run));
    }
    plain(&summary)
}

fn error(run: &Run) -> String {
    run.error.iter().map(|error| format!("  {}\n", paint(BAD, &wrap(&plain(error), 2)))).collect()
}

/// Prints the steps as they come. True if the last step printed was the answer.
fn steps(reader: &mut Reader, is_live: impl Fn() -> io::Result<bool>) -> io::Result<bool> {
    let mut heading = section("Steps", "");
    let mut print = |step: &Step| output::text(&(std::mem::take(&mut heading) + &describe(step)));
    // The latest step is held back while it may turn out to be the answer.
    let (mut held, mut shown) = (None, None);
    follow(is_live, |is_live| {
        while let Some(steps) = reader.more()? {
            for step in steps {
                held.replace(step).map_or(Ok(()), |earlier| print(&earlier))?;
            }
        }
        if let Some(step) = held.take_if(|_| is_live) {
            print(&step)?;
            shown = Some(step);
        }
        Ok(())
    })?;
    let answer = reader.answer()?;
    let is_answer = |step: &Step| answer.as_ref().is_some_and(|answer| repeats(step, answer));
    let is_shown = held.is_none() && shown.as_ref().is_some_and(is_answer);
    held.filter(|step| !is_answer(step)).map_or(Ok(()), |step| print(&step))?;
    Ok(is_shown)
}

fn describe(step: &Step) -> String {
    let (mark, style) = match step.kind {
        StepKind::Text => return indented(&step.text, wrap),
        StepKind::Tool => ('→', PLAIN),
        StepKind::Result => ('←', if step.name.is_empty() { FAINT } else { BAD }),
        StepKind::Note => ('!', WARNING),
    };
    let line = clean_line(&format!("{} {}", step.name, step.text), MAX_DETAIL_CHARS);
    format!("  {mark} {}\n", paint(style, &wrap(&line, 4)))
}

fn results(run: &Run, reader: &Reader, is_answer_shown: bool) -> io::Result<String> {
    let has_failed = run.ended_at.is_some() && run.outcome != RunOutcome::Done;
    let mut page = String::new();
    if let Some(answer) = reader.answer()? {
        let title = if has_failed { "Partial answer" } else { "Answer" };
        page += &section(title, if is_answer_shown { "(the message above)" } else { &answer });
    }
    if has_failed && let Some(stderr) = reader.stderr()? {
        page += &section("Standard error", &stderr);
    }
    if let Some(command) = reader.resume_command() {
        // Not wrapped, so that the command can be copied.
        page += &(section("Resume by hand", "") + &indented(&command, |line, _| line.into()));
    }
    Ok(page)
}

/// The body is indented, so that no text can pass for a heading.
fn section(title: &str, body: &str) -> String {
    format!("\n{}\n{}", paint(STRONG, title), indented(body, wrap))
}

/// Each line is wrapped under its own indentation.
fn indented(text: &str, wrap: fn(&str, usize) -> String) -> String {
    let line = |line: &str| {
        let words = line.trim_start_matches(' ');
        let indent = if words.is_empty() { 0 } else { (line.len() - words.len()).min(MAX_INDENT) + 2 };
        format!("{:indent$}{}\n", "", wrap(words, indent))
    };
    escaped(text.trim_end()).lines().map(line).collect()
}
