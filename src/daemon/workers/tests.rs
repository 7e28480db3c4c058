//! The real scheduler, store and workers, with a source that panics on demand.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::json;

use super::*;
use crate::agents;
use crate::config::Paths;
use crate::core::{Ending, Machine, Plan, Scan};
use crate::daemon::sweeps::Sweeper;
use crate::daemon::{Loaded, startup};
use crate::km::bridge::{Client, Endpoint};
use crate::run::spool::{Entry, Spool};
use crate::sources::{Findings, Source};
use crate::util::runtime;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    Sweep,
    Claim,
    Reply,
}

/// The example source with a bug. Also stands in for the supervisor: a claimed run has its answer at once.
struct Buggy {
    source: Arc<dyn Source>,
    bug: Mutex<Option<Bug>>,
    spool: Spool,
    folder: PathBuf,
}

impl Buggy {
    fn set(&self, bug: Option<Bug>) {
        *self.bug.lock().unwrap() = bug;
    }

    fn reach(&self, place: Bug) {
        let bug = *self.bug.lock().unwrap();
        assert!(bug != Some(place), "broken {place:?}");
    }

    fn ask(&self, name: &str) {
        fs::write(self.folder.join(format!("{name}.txt")), "why?").unwrap();
    }

    fn paid_runs(&self) -> usize {
        let is_paid = |run: &RunId| self.spool.folder(*run).has(Entry::Started).unwrap();
        self.spool.runs().unwrap().into_iter().filter(is_paid).count()
    }

    fn replies(&self) -> Vec<String> {
        let files = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        let replies = files.filter(|file| file.extension().unwrap() == "md");
        replies.map(|file| fs::read_to_string(file).unwrap()).collect()
    }
}

#[async_trait]
impl Source for Buggy {
    fn name(&self) -> &'static str {
        self.source.name()
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        self.reach(Bug::Sweep);
        self.source.sweep(plan).await
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        if let Job::Reply { .. } = job {
            self.reach(Bug::Reply);
        }
        let result = self.source.write(task, job.clone()).await;
        if let Job::Claim { run, .. } = job {
            self.reach(Bug::Claim);
            let folder = self.spool.folder(run);
            let _lock = folder.claim().unwrap().unwrap();
            fs::write(folder.entry(Entry::Stdout), "because").unwrap();
            folder.record_exit(agents::Ending::Exited { code: 0 }).unwrap();
        }
        result
    }
}

/// Plays the story on a daemon with one slot, once the first sweep has set the baseline.
fn play(story: impl AsyncFnOnce(&Daemon, &Buggy)) {
    let home = tempfile::tempdir().unwrap();
    let (paths, folder) = (Paths::new(home.path(), home.path()), home.path().join("in"));
    let runner = json!({"executor": "exec", "argv": ["true"]});
    let watcher = json!({"kind": "example", "name": "w", "folder": "in", "runner": runner});
    fs::create_dir(&folder).unwrap();
    fs::write(paths.config_file(), json!({"maxConcurrent": 1, "watchers": [watcher]}).to_string()).unwrap();
    let loaded = Loaded::read(&paths.config_file(), &paths).unwrap();
    let unused_bridge = Client::new(Endpoint::new("http://127.0.0.1:1", home.path(), "p").unwrap()).unwrap();
    let files = startup::open(&loaded.config).unwrap();
    let played =
        Daemon::with(loaded, unused_bridge, files, runtime::new().unwrap(), async |mut daemon, effects| {
            let (source, spool) =
                (daemon.sweeper("example").unwrap().source.clone(), daemon.context.spool.clone());
            let buggy = Arc::new(Buggy { source, bug: Mutex::default(), spool, folder });
            Arc::get_mut(&mut daemon).unwrap().sweepers = vec![Sweeper::new(buggy.clone())];
            let story = async {
                daemon.sweepers[0].heartbeat.subscribe().wait_for(Option::is_some).await.unwrap();
                story(&daemon, &buggy).await
            };
            tokio::select! {
                () = daemon.sweepers[0].run(&daemon.context) => panic!("the sweeps ended"),
                () = daemon.clone().work(effects) => panic!("the workers ended"),
                told = tokio::time::timeout(Duration::from_secs(60), story) => told.expect("a task is stuck"),
            }
        });
    played.unwrap();
}

async fn until(daemon: &Daemon, is_so: fn(&Machine) -> bool) {
    daemon.request_sweep("example");
    daemon.scheduler.until(is_so).await
}

fn endings(machine: &Machine) -> impl Iterator<Item = Ending> {
    let closed =
        machine.rows().closed_tasks(&Scan::All).filter(|_| machine.rows().open_tasks().next().is_none());
    closed.filter_map(|task| task.ending().cloned())
}

fn is_answered(machine: &Machine) -> bool {
    endings(machine).any(|ending| ending == Ending::Done)
}

#[test]
fn a_panic_in_a_claim_fails_the_request_unpaid_and_frees_the_slot() {
    play(async |daemon, source| {
        source.set(Some(Bug::Claim));
        source.ask("first");
        until(daemon, |machine| {
            endings(machine)
                .any(|ending| matches!(ending, Ending::Failed(cause) if cause.ends_with("broken Claim")))
        })
        .await;
        assert_eq!(source.paid_runs(), 0);

        source.set(None);
        source.ask("second");
        until(daemon, is_answered).await;
        assert_eq!(source.paid_runs(), 1);
    });
}

#[test]
fn a_panic_in_a_reply_says_why_and_keeps_the_answer() {
    play(async |daemon, source| {
        source.set(Some(Bug::Reply));
        source.ask("first");
        until(daemon, |machine| {
            let mut holds =
                machine.rows().open_tasks().filter_map(|task| machine.hold_on(task, machine.now()));
            holds.any(|hold| hold.reason.ends_with("broken Reply"))
        })
        .await;

        source.set(None);
        until(daemon, is_answered).await;
        assert_eq!((source.paid_runs(), source.replies()), (1, vec!["because".to_owned()]));
    });
}

#[test]
fn a_panic_in_a_sweep_is_a_failed_sweep() {
    play(async |daemon, source| {
        source.set(Some(Bug::Sweep));
        source.ask("first");
        daemon.request_sweep("example");
        let mut heartbeats = daemon.sweepers[0].heartbeat.subscribe();
        let failed =
            heartbeats.wait_for(|beat| beat.as_ref().is_some_and(|beat| beat.obstacle.is_some())).await;
        assert!(failed.unwrap().clone().unwrap().obstacle.unwrap().ends_with("broken Sweep"));

        source.set(None);
        until(daemon, is_answered).await;
    });
}
