//! For a source's tests: one watcher and the real machine, with no daemon, store or supervisor.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::watch;

use super::{Context, Scheduler, Source, Tab};
use crate::agents::{Ending, Transcript};
use crate::config::{self, Paths};
use crate::core::{Effect, Input, Machine, Now, Report, Rows, RunId, Sweep};
use crate::km::bridge::{Client, Endpoint};
use crate::run::spool::{Entry, Spool};

pub struct Harness {
    pub context: Arc<Context>,
    source: Arc<dyn Source>,
    scheduler: Inline,
    _home: TempDir,
}

/// The machine, and the effects that it has asked for.
#[derive(Clone)]
struct Inline(Arc<Mutex<(Machine, VecDeque<Effect>)>>);

impl Inline {
    fn next_effect(&self) -> Option<Effect> {
        self.0.lock().unwrap().1.pop_front()
    }
}

impl Scheduler for Inline {
    fn tell(&self, input: Input) {
        let (machine, effects) = &mut *self.0.lock().unwrap();
        effects.extend(machine.step(Now::default(), input).effects);
    }

    fn consult(&self, question: super::Question) {
        question(&self.0.lock().unwrap().0)();
    }

    fn after_commit(&self, then: Box<dyn FnOnce() + Send>) {
        then();
    }
}

impl Harness {
    /// The home folder is a scratch one, and relative paths start there.
    pub fn new(watcher: Value) -> Self {
        let home = tempfile::tempdir().unwrap();
        let (paths, file) =
            (Paths::new(home.path(), home.path()), json!({"watchers": [watcher]}).to_string());
        let config = config::parse(file.as_bytes(), &paths.config_file(), &paths, &super::kinds()).unwrap();
        let machine = Machine::new(Rows::default(), Now::default(), 0);
        let scheduler = Inline(Arc::new(Mutex::new((machine, VecDeque::new()))));
        scheduler.tell(Input::Configure(super::policy(&config)));

        let bridge = Client::new(Endpoint::from_env(&paths, &config.profile).unwrap()).unwrap();
        let start = super::of(&config.watchers[0]).start;
        let context = Arc::new(Context {
            spool: Spool::open(&config.runs_dir()).unwrap(),
            config: watch::channel(Arc::new(config)).1,
            config_file: paths.config_file(),
            paths,
            exe: "km-agent-dispatch".into(),
            scheduler: Box::new(scheduler.clone()),
        });
        let source = start(context.clone(), Arc::new(Tab::new(context.clone(), bridge)));
        Self { context, source, scheduler, _home: home }
    }

    /// Sweeps once, and carries out all that follows. Gives the runs that it has made.
    pub async fn sweep(&self) -> Vec<RunId> {
        let (name, mut runs) = (self.source.name(), Vec::new());
        let plan = self.context.ask(move |machine| machine.plan(name)).await;
        let (ticket, sweep) = (plan.ticket, self.source.sweep(plan).await.sweep);
        self.scheduler.tell(Input::Swept(Sweep { source: name.into(), ticket, ..sweep }));
        while let Some(effect) = self.scheduler.next_effect() {
            self.scheduler.tell(match effect {
                Effect::Write { task, job } => {
                    Input::Wrote { outcome: self.source.write(&task, job).await, task: task.id }
                }
                Effect::Attend(run) => {
                    runs.push(run);
                    Input::Ended { run, at: None, report: self.run(run) }
                }
                _ => continue,
            });
        }
        runs
    }

    fn run(&self, run: RunId) -> Report {
        let folder = self.context.spool.folder(run);
        let (spec, prompt) = (folder.spec().unwrap(), File::open(folder.entry(Entry::Prompt)).unwrap());
        assert!(spec.agent.cli.is_none(), "a test must not start an installed CLI; use the agent `exec`");
        let output =
            Command::new(spec.command.program).args(spec.command.args).stdin(prompt).output().unwrap();
        let mut transcript = Transcript::new(spec.agent);
        transcript.feed(&output.stdout);
        let ending = Ending::Exited { code: output.status.code().unwrap() };
        let (report, answer) = transcript.conclude(&ending, "", &jiff::ZonedDateTime::now());
        fs::write(folder.entry(Entry::Answer), answer).unwrap();
        report
    }
}
