//! The daemon's side. Unit tests have no built binary, so this test program plays the supervisor.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::agents::{self, command_line};
use crate::config::{self, Billing, Env, Runner};
use crate::core::Wall;
use crate::core::{RUN_VARIABLE, Report, RunId, Verdict};
use crate::run::spool::{Entry, FORMAT, Group, Origin, Probe, RunFolder, RunSpec, Spool};

const PRELUDE: &str = r#"
    echo $$ >> starts
    say() { echo '{"type":"stream_event","event":{"type":"content_block_delta","delta":{"type":"text_delta","text":"'"$1"'"}}}'; }
    restart() { echo '{"type":"stream_event","event":{"type":"message_start"}}'; }
    answer() { echo '{"type":"result","is_error":false,"result":"'"$1"'"}'; }
    gate() { until [ -e "$1" ]; do [ -e starts ] || exit 9; sleep 0.01; done; }
"#;

#[test]
#[ignore = "the other tests run it as their supervisor"]
fn supervisor_process() {
    if let Some(dir) = env::var_os("SUPERVISED_FOLDER") {
        supervise(&RunFolder::at(dir.into())).unwrap();
    }
}

struct World {
    home: TempDir,
    exe: PathBuf,
    spool: Spool,
    folder: RunFolder,
}

impl World {
    fn new(script: &str) -> Self {
        let home = TempDir::new().unwrap();
        let exe = home.path().join("exe");
        let stand_in = format!(
            "#!/bin/sh\nSUPERVISED_FOLDER=$2 exec '{}' --ignored --exact run::supervisor::tests::supervisor_process \"$@\"",
            env::current_exe().unwrap().display()
        );
        // Written by a child: a file that this process has open for writing may refuse to run.
        let write = ["-c", r#"echo "$1" > "$0" && chmod +x "$0""#];
        assert!(Command::new("/bin/sh").args(write).arg(&exe).arg(stand_in).status().unwrap().success());

        let (spool, run) = (Spool::open(&home.path().join("runs")).unwrap(), RunId::new(Wall(1), 1));
        spool.prepare(run, &spec(home.path(), script), "the prompt", &[]).unwrap();
        Self { folder: spool.folder(run), home, exe, spool }
    }

    async fn attend(&self) -> Report {
        let report = attend(&self.exe, self.folder.clone(), Env::default(), drop);
        tokio::time::timeout(Duration::from_secs(60), report).await.expect("the run was never concluded")
    }

    /// Attends until there is text, and then goes away as a killed daemon would.
    async fn start_and_leave(&self) {
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
        tokio::select! {
            report = attend(&self.exe, self.folder.clone(), Env::default(), |_| tell.send(()).unwrap()) => panic!("{report:?}"),
            _ = told.recv() => {}
        }
    }

    fn open(&self, gate: &str) {
        fs::write(self.home.path().join(gate), "").unwrap();
    }

    fn starts(&self) -> usize {
        fs::read_to_string(self.home.path().join("starts")).unwrap_or_default().lines().count()
    }

    fn kill_supervisor(&self) {
        let supervisor = self.folder.group().unwrap().unwrap().supervisor;
        kill_process(Pid::from_raw(supervisor).unwrap(), Signal::KILL).unwrap();
    }
}

fn spec(cwd: &Path, script: &str) -> RunSpec {
    let (timeout_ms, stall_ms) = (60_000, 60_000);
    let runner = Runner { program: "/bin/sh".into(), cwd: cwd.into(), ..config::tests::runner(json!({})) };
    let mut command = command_line(&runner, Billing::Subscription, None, None);
    command.args = vec!["-c".into(), format!("{PRELUDE}{script}")];
    // The tests share a run id, and would end each other's processes.
    command.env.push((RUN_VARIABLE.into(), cwd.display().to_string()));
    let origin = Origin {
        peer: None,
        source: "backlinks".into(),
        task: "block".into(),
        watcher: "mentions".into(),
        thread: "block".into(),
        attempt: 1,
        claimed_at: Wall(1),
        digest: 0,
        asked_at: None,
        split_reply: true,
        model: None,
        resumed: None,
        subscription: true,
        runner: None,
        request: None,
    };
    RunSpec {
        format: FORMAT,
        agent: agents::of(&runner),
        command,
        timeout_ms,
        stall_ms,
        origin,
        worktree: None,
    }
}

#[tokio::test]
async fn a_run_starts_once_however_often_it_is_attended() {
    let world = World::new(r#"answer "got $(cat)""#);
    let (first, second) = tokio::join!(world.attend(), world.attend());
    assert_eq!((&first.verdict, &second, &world.attend().await), (&Verdict::Answered, &first, &first));
    assert_eq!((reply_text(&world.folder).unwrap().as_str(), world.starts()), ("got the prompt", 1));
    assert_eq!(fs::read_to_string(world.folder.entry(Entry::Answer)).unwrap(), "got the prompt");
}

#[tokio::test]
async fn the_text_so_far_can_be_read_at_each_progress() {
    let world = World::new("say one; gate 1; say ' two'; gate 2; restart; say new; gate 3; answer final");
    let mut seen = Vec::new();
    attend(&world.exe, world.folder.clone(), Env::default(), |_| {
        seen.push(reply_text(&world.folder).unwrap());
        world.open(&seen.len().to_string());
    })
    .await;
    assert_eq!(seen, ["one", "one two", "new"]);
    assert_eq!(reply_text(&world.folder).unwrap(), "final");
}

#[tokio::test]
async fn a_live_run_is_adopted_and_can_be_stopped() {
    let world = World::new("say part; gate never");
    world.start_and_leave().await;
    assert_eq!(world.folder.probe().unwrap(), Probe::Alive);
    let report =
        attend(&world.exe, world.folder.clone(), Env::default(), |_| world.folder.request_stop().unwrap())
            .await;
    assert_eq!((report.verdict, report.worked, world.starts()), (Verdict::Cancelled, true, 1));
    assert_eq!(reply_text(&world.folder).unwrap(), "part");
}

#[tokio::test]
async fn a_run_stopped_early_never_starts() {
    let world = World::new("answer paid");
    world.folder.request_stop().unwrap();
    world.folder.request_stop().unwrap();
    assert_eq!((world.attend().await.verdict, world.starts()), (Verdict::Cancelled, 0));
}

#[tokio::test]
async fn a_lost_run_is_ended_and_its_answer_kept() {
    for (script, verdict) in [("say part", Verdict::Lost), ("answer whole; say more", Verdict::Answered)] {
        let world = World::new(&format!("{script}; gate never"));
        world.start_and_leave().await;
        // Before the kill, since a thread of the first attendance may still be there to end the leftovers.
        assert!(world.folder.output_is_held().unwrap());
        world.kill_supervisor();
        assert_eq!(world.attend().await.verdict, verdict);
        assert!(!world.folder.output_is_held().unwrap());
    }
}

#[tokio::test]
async fn a_lost_runs_jobs_are_ended_in_whatever_session() {
    let world = World::new(
        r#"
        job() { perl -MPOSIX -e 'setsid; $| = 1; print "$$\n"; sleep 60' >> jobs 2>&-; }
        touch jobs; (job &); (unset KM_AGENT_DISPATCH_RUN; job) &
        until [ $(wc -l < jobs) = 2 ]; do sleep 0.01; done; say part; gate never"#,
    );
    let jobs_alive = || {
        let (jobs, alive) = (fs::read_to_string(world.home.path().join("jobs")), listing::all(None));
        jobs.unwrap_or_default().lines().filter(|job| alive.contains_key(&job.parse().unwrap())).count()
    };
    world.start_and_leave().await;
    assert!(crate::util::time::wait_until(Duration::from_secs(30), || jobs_alive() == 2));
    world.kill_supervisor();
    assert_eq!(world.attend().await.verdict, Verdict::Lost);
    // A thread of the first attendance may be the one that ends them.
    assert!(crate::util::time::wait_until(Duration::from_secs(30), || jobs_alive() == 0));
}

#[tokio::test]
async fn a_reused_group_id_is_left_alone() {
    let world = World::new("");
    let mut stranger = Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
    drop(world.folder.claim().unwrap());
    let id = stranger.id().try_into().unwrap();
    let session = super::listing::session_of(rustix::process::getpid()).unwrap();

    // After a reboot even both ids can match.
    world.folder.record_group(Group { supervisor: session, id }).unwrap();
    assert_eq!(world.attend().await.verdict, Verdict::Lost);
    // A process that left the group can hold the output.
    let held = fs::File::open(world.folder.entry(Entry::Stdout)).unwrap();
    held.lock().unwrap();
    world.folder.record_group(Group { supervisor: id, id }).unwrap();
    assert_eq!(world.attend().await.verdict, Verdict::Lost);

    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

/// In a new pid namespace the session's leader is out of sight, so its id reads as 0.
#[test]
#[cfg(target_os = "linux")]
fn a_stranger_in_session_zero_is_left_alone() {
    let in_namespace = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--pid", "--fork"]);
        unshare
    };
    if !in_namespace().arg("true").output().is_ok_and(|probe| probe.status.success()) {
        return eprintln!("skipped: no pid namespace can be made here");
    }
    let inner = ["--exact", "run::supervisor::tests::a_reused_group_id_is_left_alone"];
    let output = in_namespace().arg(env::current_exe().unwrap()).args(inner).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

#[tokio::test]
async fn a_run_whose_supervisor_fails_is_an_outage_and_never_starts_later() {
    for exe in ["/no/such/program", "/usr/bin/false"] {
        let world = World::new("answer paid");
        let report = attend(Path::new(exe), world.folder.clone(), Env::default(), drop).await;
        assert!(matches!(report.verdict, Verdict::Unavailable(_)) && !report.worked, "{report:?}");
        // As on a full disk.
        fs::remove_file(world.folder.entry(Entry::Exit)).unwrap();
        assert!(
            Command::new(&world.exe)
                .arg("supervise")
                .arg(world.folder.path())
                .output()
                .unwrap()
                .status
                .success()
        );
        assert!(matches!(world.attend().await.verdict, Verdict::Unavailable(_)));
        assert_eq!(world.starts(), 0);
    }
}

#[tokio::test]
async fn the_answer_outlives_damage_to_every_other_file() {
    let world = World::new("answer paid");
    world.attend().await;
    fs::remove_file(world.folder.entry(Entry::Answer)).unwrap();
    for entry in [Entry::Spec, Entry::Exit, Entry::Group] {
        fs::write(world.folder.entry(entry), "{").unwrap();
    }
    assert_eq!(reply_text(&world.folder).unwrap(), "paid");
    assert_eq!((world.attend().await.verdict, world.starts()), (Verdict::Answered, 1));
}

#[tokio::test]
async fn a_run_whose_folder_is_gone_may_have_answered() {
    let world = World::new("");
    world.folder.remove().unwrap();
    world.folder.remove().unwrap();
    stop(&world.folder).unwrap();
    assert_eq!((world.folder.probe().unwrap(), world.spool.runs().unwrap()), (Probe::Missing, vec![]));
    assert!(matches!(world.attend().await.verdict, Verdict::Unrecorded { .. }));
}

#[tokio::test]
async fn a_run_whose_ending_or_output_is_not_on_record_may_have_answered() {
    let harms: [fn(&RunFolder); 2] = [
        |folder| folder.record_unknown_exit().unwrap(),
        |folder| fs::remove_file(folder.entry(Entry::Stdout)).unwrap(),
    ];
    for harm in harms {
        let world = World::new("say part");
        world.attend().await;
        harm(&world.folder);
        assert!(matches!(world.attend().await.verdict, Verdict::Unrecorded { .. }));
    }
}

#[tokio::test]
async fn a_live_runs_files_come_back_with_its_answer() {
    let harms: [fn(&World); 3] = [
        |world| world.folder.remove().unwrap(),
        |world| fs::rename(world.home.path().join("runs"), world.home.path().join("away")).unwrap(),
        |world| {
            let replace = "cp -R runs copy && mv runs away && rm -rf runs && mv copy runs";
            assert!(
                Command::new("sh").args(["-c", replace]).current_dir(&world.home).status().unwrap().success()
            );
        },
    ];
    for harm in harms {
        let world = World::new("say part; gate 1; say ' more'; gate 2; answer whole");
        world.start_and_leave().await;
        harm(&world);
        let report = attend(&world.exe, world.folder.clone(), Env::default(), |_| {
            match reply_text(&world.folder).unwrap_or_default().as_str() {
                "part more" => world.open("2"),
                _ => world.open("1"),
            }
        });
        assert_eq!((report.await.verdict, world.starts()), (Verdict::Answered, 1));
        assert_eq!(reply_text(&world.folder).unwrap(), "whole");
        assert!(world.folder.spec().is_ok() && world.folder.exit().unwrap().is_some());
    }
}

#[tokio::test]
async fn a_run_is_stopped_where_no_file_can_be_written() {
    // A link to nowhere can be neither created nor found.
    let bar = |world: &World| symlink("/no/such/folder/stop", world.folder.entry(Entry::Stop)).unwrap();
    let live = World::new("say part; gate never");
    live.start_and_leave().await;
    bar(&live);
    stop(&live.folder).unwrap();
    assert_eq!(live.attend().await.verdict, Verdict::Cancelled);

    let unstarted = World::new("answer paid");
    bar(&unstarted);
    stop(&unstarted.folder).unwrap();
    assert_eq!((unstarted.attend().await.worked, unstarted.starts()), (false, 0));
}

#[tokio::test]
async fn a_supervisors_complaint_is_the_cause_of_the_outage() {
    let world = World::new("");
    let Verdict::Unavailable(outage) =
        attend(Path::new("/bin/sh"), world.folder.clone(), Env::default(), drop).await.verdict
    else {
        panic!("it is no outage")
    };
    assert!(outage.cause.contains("supervise:") || outage.cause.contains("open supervise"), "{outage:?}");
}

#[test]
fn a_probe_delays_a_claim_but_does_not_end_it() {
    let world = World::new("");
    let probe = fs::File::open(world.folder.entry(Entry::Lock)).unwrap();
    probe.lock_shared().unwrap();
    thread::scope(|scope| {
        let claim = scope.spawn(|| world.folder.claim().unwrap());
        let since = Instant::now();
        while since.elapsed() < Duration::from_millis(50) {
            assert_eq!(world.folder.probe().unwrap(), Probe::Unstarted);
        }
        probe.unlock().unwrap();
        assert!(claim.join().unwrap().is_some());
    });
}

#[test]
fn a_folder_is_private_and_prepared_once_and_litter_is_cleared() {
    let world = World::new("first");
    let (runs, run) = (world.home.path().join("runs"), RunId::new(Wall(1), 1));
    world.spool.prepare(run, &spec(world.home.path(), "second"), "", &[]).unwrap();
    assert_eq!(world.folder.spec().unwrap(), spec(world.home.path(), "first"));
    assert_eq!(fs::metadata(world.folder.path()).unwrap().permissions().mode() & 0o777, 0o700);

    fs::create_dir_all(runs.join(".aside-crashed/run")).unwrap();
    assert_eq!(Spool::open(&runs).unwrap().runs().unwrap(), [run]);
    assert_eq!(fs::read_dir(runs).unwrap().count(), 1);
}
