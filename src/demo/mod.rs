//! The main job with nothing installed: the real daemon, in a scratch folder, on the embedded graph.

pub mod agent;
pub mod app;
mod km;
mod samples;
mod sandbox;
mod screen;
mod script;

use std::io::{self, BufRead};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossbeam_channel::{Receiver, TryRecvError};
use serde::Deserialize;
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::sandbox::Sandbox;
pub use self::sandbox::stop_runs;
use self::screen::Block;
use crate::agents;
use crate::dashboard;
use crate::demo::app::EmbeddedGraph;
use crate::util::text::clean_line;

const REQUEST: &str = "what is still open here?";
const FOLLOW_UP: &str = "which of those is due first?";
const NOTES: [&str; 4] = [
    "TODO write the release notes, due 2027-03-12",
    "DONE pick a name",
    "TODO book the venue, due 2027-03-02",
    "TODO record the screencast, due 2027-03-09",
];

const FRAME: Duration = Duration::from_millis(25);
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Nothing competes with the demo's requests, so a request that stays queued has a CLI that cannot work.
const QUEUED_TIMEOUT: Duration = Duration::from_secs(3);

/// The user has had enough, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

pub enum Mode {
    Tour,
    Interactive,
    Dashboard(dashboard::Options),
}

/// With no `executor`, the built-in script answers.
pub fn run(executor: Option<&'static str>, mode: Mode) -> Result<()> {
    let played = Demo::start(executor).and_then(|mut demo| match mode {
        Mode::Tour => demo.tour(),
        Mode::Interactive => demo.converse(),
        Mode::Dashboard(options) => demo.show_dashboard(options),
    });
    played.or_else(|error| if error.is::<Interrupted>() { Ok(()) } else { Err(error) })
}

struct Demo {
    // Declared first, so that the daemon ends before the graph that it talks to.
    sandbox: Sandbox,
    graph: EmbeddedGraph,
    interrupted: Arc<AtomicBool>,
    trigger: &'static str,
    page_id: String,
}

impl Demo {
    fn start(executor: Option<&'static str>) -> Result<Self> {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        screen::say(
            "The real daemon is starting in a scratch folder, on sample notes. Yours are not touched.",
        )?;
        screen::say(&match executor {
            Some(executor) => {
                format!("Your own `{executor}` answers, which counts against your plan.")
            }
            None => {
                "The agent is scripted: no model runs. For a real one, add --executor claude or codex.".into()
            }
        })?;

        let trigger = executor.unwrap_or(agents::DEFAULT);
        let graph = EmbeddedGraph::start()?;
        graph.keep_properties_as_blocks()?;
        graph.add_page(trigger)?;
        let page_id = graph.add_page("Launch plan")?;
        let sandbox = Sandbox::start(&graph, trigger, executor)?;
        let mut demo = Self { sandbox, graph, interrupted, trigger, page_id };
        demo.wait_for("the daemon did not start", |demo| Ok(demo.sandbox.is_watching().then_some(())))?;
        Ok(demo)
    }

    fn tour(&mut self) -> Result<()> {
        let request = self.graph.add_block(&self.page_id, "")?;
        self.add_notes(&request)?;
        screen::heading("You type a request in your notes")?;
        self.ask(&request, REQUEST)??;

        let follow_up = self.graph.add_block(&self.last_reply(&request)?, "")?;
        screen::heading("You follow up under the reply, which resumes the same session")?;
        self.ask(&follow_up, FOLLOW_UP)??;
        self.show_schedule()?;

        let tasks = self.sandbox.stored_tasks()?;
        screen::heading(&format!("Everything was answered; the daemon's store holds {tasks} tasks"))?;
        Ok(screen::say("To type your own, run `km-agent-dispatch demo --interactive`.")?)
    }

    fn show_schedule(&mut self) -> Result<()> {
        let daemon = self.sandbox.client()?;
        let Some(schedule) = daemon.schedules(None, 1)?.pop() else { return Ok(()) };
        screen::heading("A schedule asks while you are away, in the day's note")?;
        screen::say(&format!("{}. `schedules run {}` does it now.", schedule.description, schedule.name))?;
        daemon.run_schedule(schedule.name)?;
        let block = self.wait_for("the schedule has no task", |_| {
            Ok(daemon.schedules(None, 1)?.pop().and_then(|schedule| schedule.last?.task))
        })?;
        self.reach(&block, "done")?;
        let page = self.graph.run(&json!({ "type": "get-block", "id": block }))?;
        Ok(screen::outline(&self.subtree(page["parentId"].as_str().unwrap_or(&block))?)?)
    }

    fn converse(&mut self) -> Result<()> {
        self.add_notes(&self.page_id)?;
        screen::heading("Type a request. Start with > to follow up on the last reply. Ctrl-D ends the demo")?;
        screen::outline(&self.subtree(&self.page_id)?)?;
        let lines = typed_lines();
        let mut last_request: Option<String> = None;
        while let Some(line) = self.read_line(&lines)? {
            let (parent_id, text) = match (line.trim().strip_prefix('>'), &last_request) {
                (Some(text), Some(request)) => (self.last_reply(request)?, text.trim()),
                (text, _) => (self.page_id.clone(), text.unwrap_or(&line).trim()),
            };
            if !text.is_empty() {
                let request = self.graph.add_block(&parent_id, "")?;
                if let Err(failure) = self.ask(&request, text)? {
                    screen::say(&format!("No answer: {failure}"))?;
                }
                last_request = Some(request);
            }
        }
        Ok(())
    }

    /// Types the request into the block and shows what becomes of it. After an inner error, the demo can go on.
    fn ask(&mut self, id: &str, text: &str) -> Result<Result<()>> {
        let link = format!("[[{}]]", self.trigger);
        let content = if text.contains(&link) { text.into() } else { format!("{link} {text}") };
        self.graph.run(&json!({ "type": "update-block", "id": id, "content": content }))?;
        screen::outline(&self.subtree(id)?)?;
        screen::say("")?;
        if !crate::km::links::outside_code(&content, self.trigger) {
            return Ok(Err(anyhow!("{link} inside code is not a request")));
        }

        let began = Instant::now();
        let (mut shown, mut shown_at) = (String::new(), began);
        let request = loop {
            self.next_frame()?;
            let mut blocks = self.subtree(id)?.into_iter();
            let request = blocks.next().context("the request was deleted")?;
            let progress = request.progress(blocks.filter(Block::is_reply).count());
            if progress != shown {
                screen::progress(began.elapsed(), &progress)?;
                (shown, shown_at) = (progress, Instant::now());
            }
            match request.agent("status") {
                "done" | "error" => break request,
                "queued" if shown_at.elapsed() > QUEUED_TIMEOUT => {
                    bail!("the agent cannot run: {}", clean_line(request.agent("activity"), 400))
                }
                _ => {}
            }
        };
        screen::outline(&self.subtree(&self.page_id)?)?;
        Ok(match request.agent("status") {
            "done" => Ok(()),
            _ => Err(anyhow!("the run failed: {}", clean_line(request.agent("error"), 400))),
        })
    }

    fn read_line(&mut self, lines: &Receiver<String>) -> Result<Option<String>> {
        screen::prompt(self.trigger)?;
        loop {
            match lines.try_recv() {
                Ok(line) => return Ok(Some(line)),
                Err(TryRecvError::Disconnected) => return Ok(screen::say("").map(|()| None)?),
                Err(TryRecvError::Empty) => self.next_frame()?,
            }
        }
    }

    fn reach(&mut self, id: &str, status: &str) -> Result<()> {
        self.wait_for(&format!("a sample is not {status}"), |demo| {
            Ok(demo.subtree(id)?.first().filter(|request| request.agent("status") == status).map(drop))
        })
    }

    fn wait_for<T>(&mut self, failure: &str, probe: impl Fn(&Self) -> Result<Option<T>>) -> Result<T> {
        let began = Instant::now();
        loop {
            if let Some(found) = probe(self)? {
                return Ok(found);
            }
            ensure!(began.elapsed() < START_TIMEOUT, "{failure}:\n{}", self.sandbox.log_tail());
            self.next_frame()?;
        }
    }

    /// Lets a moment pass, and fails if there is no point in waiting on.
    fn next_frame(&mut self) -> Result<()> {
        thread::sleep(FRAME);
        self.check()
    }

    fn check(&mut self) -> Result<()> {
        // Ctrl-C reaches the daemon too, so its end is news only if we were not interrupted.
        let daemon = self.sandbox.check_daemon();
        ensure!(!self.interrupted.load(Ordering::Relaxed), Interrupted);
        daemon
    }

    fn add_notes(&self, parent_id: &str) -> Result<()> {
        NOTES.iter().try_for_each(|note| self.graph.add_block(parent_id, note).map(drop))
    }

    /// The last top-level block of the request's reply, or else the request.
    fn last_reply(&self, request_id: &str) -> Result<String> {
        let reply = self.subtree(request_id)?.into_iter().rfind(|block| block.depth == 1 && block.is_reply());
        Ok(reply.map_or_else(|| request_id.into(), |block| block.id))
    }

    fn subtree(&self, root_id: &str) -> Result<Vec<Block>> {
        Ok(Vec::deserialize(self.graph.run(&json!({ "type": "get-subtree", "rootId": root_id }))?)?)
    }
}

/// Reads on a thread, since a blocked read would not notice Ctrl-C.
fn typed_lines() -> Receiver<String> {
    let (sender, lines) = crossbeam_channel::bounded(1);
    thread::spawn(move || {
        let mut typed = io::stdin().lock().split(b'\n').map_while(Result::ok);
        typed.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    lines
}
