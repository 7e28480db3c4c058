//! The daemon's side of a run: start it if need be, follow it, and conclude.
//!
//! The waits happen on plain threads, which, unlike tokio's blocking pool, never hold up an exit.

use std::fs;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use jiff::tz::TimeZone;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::family::Family;
use super::group::{GRACE, ProcessGroup};
use super::output::{DraftFile, Tail, stderr_tail};
use super::{failed_servers, listing, runner_env};
use crate::agents::Ending;
use crate::config::Env;
use crate::core::{Progress, RUN_VARIABLE, Report, Usage, Verdict};
use crate::run::spool::{Entry, Probe, RunFolder};
use crate::util::{panic, private_file};
use crate::worktrees::Summary;

const TAIL_EVERY: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(1);

enum Update {
    Progress(Progress),
    Over(io::Result<Report>),
}

/// Sees a run through from whatever state its folder is in. Safe to repeat, and to drop: the run goes on.
pub async fn attend(
    exe: &Path,
    folder: RunFolder,
    env: Env,
    mut on_progress: impl FnMut(Progress) + Send,
) -> Report {
    let mut warned = false;
    loop {
        match attend_once(exe.to_owned(), folder.clone(), env.clone(), &mut on_progress).await {
            Ok(report) => return report,
            // A failed read says nothing about the run, and calling it lost could pay for it twice.
            Err(error) if !warned => {
                tracing::warn!(
                    "cannot follow the run in {}, and will keep trying: {error}",
                    folder.path().display()
                );
                warned = true;
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

async fn attend_once(
    exe: PathBuf,
    folder: RunFolder,
    env: Env,
    mut on_progress: impl FnMut(Progress),
) -> io::Result<Report> {
    let (updates, mut inbox) = unbounded_channel();
    thread::Builder::new().name("run-tail".into()).spawn(move || {
        let _ = updates.send(Update::Over(follow(exe, &folder, env, &updates)));
    })?;
    loop {
        match inbox.recv().await {
            Some(Update::Progress(progress)) => on_progress(progress),
            Some(Update::Over(report)) => return report,
            None => return Err(io::Error::other("its reader stopped")),
        }
    }
}

fn follow(
    exe: PathBuf,
    folder: &RunFolder,
    env: Env,
    updates: &UnboundedSender<Update>,
) -> io::Result<Report> {
    let (tell_end, end) = crossbeam_channel::bounded(1);
    let awaited = folder.clone();
    thread::Builder::new()
        .name("run-wait".into())
        .spawn(move || tell_end.send(run_to_end(&exe, &awaited, &env)))?;
    fail_on_panic(|| read_output(folder, &end, updates), &end, updates)
}

/// The same output would make a reader panic again. So the run keeps its slot until it is over, and then fails.
fn fail_on_panic(
    read: impl FnOnce() -> io::Result<Report>,
    end: &Receiver<io::Result<()>>,
    updates: &UnboundedSender<Update>,
) -> io::Result<Report> {
    let bug = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(report) => return report,
        Err(bug) => panic::describe(bug),
    };
    let activity = "its output cannot be read".to_owned();
    let _ = updates.send(Update::Progress(Progress { activity, ..Progress::default() }));
    // If the channel is closed, the reader has taken the end from it already.
    end.recv().unwrap_or(Ok(()))?;
    let cause = format!("its output is only in `logs --raw`, because of {bug}");
    Ok(Report {
        verdict: Verdict::Unrecorded { cause },
        session: None,
        worked: true,
        has_text: false,
        usage: Usage::default(),
        denied: None,
    })
}

fn read_output(
    folder: &RunFolder,
    end: &Receiver<io::Result<()>>,
    updates: &UnboundedSender<Update>,
) -> io::Result<Report> {
    // Looked up now, while no answer waits for it.
    let zone = TimeZone::system();
    let mut tail = Tail::open(folder)?;
    let (mut draft, mut reported) = (DraftFile::default(), None::<Progress>);
    loop {
        match end.recv_timeout(TAIL_EVERY) {
            Ok(ended) => break ended?,
            Err(RecvTimeoutError::Timeout) if !updates.is_closed() => {}
            Err(_) => return Err(io::Error::other("it is no longer awaited")),
        }
        let transcript = tail.catch_up()?;
        let mut progress = Progress { questions: folder.approvals().questions()?, ..transcript.progress() };
        if progress.activity.is_empty() && folder.has(Entry::Preparing)? {
            progress.activity = "Setting up its worktree".into();
        }
        if progress.text_version != reported.as_ref().map_or(0, |reported| reported.text_version) {
            draft.update(folder, transcript);
        }
        // The first report is the sign of life, even of a run that has said nothing.
        if reported.replace(progress.clone()).as_ref() != Some(&progress) {
            let _ = updates.send(Update::Progress(progress));
        }
    }

    // How its last question ended, which the report does not say.
    let questions = folder.approvals().questions()?;
    if !questions.is_empty() {
        let _ = updates.send(Update::Progress(Progress { questions, ..reported.unwrap_or_default() }));
    }
    let (report, text) = tail.conclude(zone)?;
    // A query has no reply to say it in, and a peer is not told.
    if let Some(failed) = failed_servers(folder) {
        tracing::warn!("run {}: {failed}", folder.path().file_name().unwrap_or_default().display());
    }
    // On a full disk the text is still in the output, where `reply_text` finds it.
    if report.has_text && !folder.has(Entry::Answer)? {
        let _ = private_file::replace(&folder.entry(Entry::Answer), text.as_bytes());
    }
    let _ = fs::remove_file(folder.entry(Entry::Draft));
    if let Err(cause) = summarize_worktree(folder) {
        tracing::warn!("cannot note the worktree's changes in {}: {cause}", folder.path().display());
    }
    Ok(report)
}

/// The task still holds its thread, so no other run has touched the tree.
fn summarize_worktree(folder: &RunFolder) -> io::Result<()> {
    let Some(plan) = folder.spec().ok().and_then(|spec| spec.worktree) else { return Ok(()) };
    let never_started =
        folder.exit()?.is_some_and(|exit| matches!(exit.ending, Ending::Misconfigured { .. }));
    if never_started || folder.has(Entry::Worktree)? {
        return Ok(());
    }
    Summary::take(&plan).map_or(Ok(()), |summary| folder.record_worktree(&summary))
}

/// Returns once nothing of the run is alive, and nothing can start.
fn run_to_end(exe: &Path, folder: &RunFolder, env: &Env) -> io::Result<()> {
    loop {
        match folder.probe()? {
            Probe::Exited => return Ok(()),
            // Its lock has been deleted or replaced, and it is about to put that back.
            Probe::Missing | Probe::Lost if !listing::supervisors_of(folder.path()).is_empty() => {
                thread::sleep(RETRY_AFTER);
            }
            Probe::Missing | Probe::Lost => return end_leftovers(folder),
            Probe::Alive => folder.wait_for_supervisor()?,
            Probe::Unstarted => {
                let complaint = run_supervisor(exe, folder, env);
                // A supervisor spawned before a restart may yet turn up, after the task has been retried.
                if folder.revoke()? {
                    let cause = format!("a run's supervisor could not start: {complaint}");
                    // The revocation stands even if there is no room for its reason.
                    let _ = folder.record_exit(Ending::Unavailable { cause });
                }
            }
        }
    }
}

/// Ends what a dead supervisor left running.
fn end_leftovers(folder: &RunFolder) -> io::Result<()> {
    let mut family =
        folder.spec().map_or_else(|_| Some(Family::by_name_of(folder)), |spec| Family::of(&spec));
    if let Some(group) = ProcessGroup::left_by(folder)? {
        // The agent's children are known by their parent only while it lives.
        family.as_mut().map(Family::look);
        group.end(GRACE, || {});
    }
    if let Some(family) = &mut family {
        family.end(GRACE);
    }
    Ok(())
}

/// Waits for a new supervisor to end, and returns what to say if it turns out not to have started.
fn run_supervisor(exe: &Path, folder: &RunFolder, env: &Env) -> String {
    match spawn_supervisor(exe, folder, env).and_then(|mut supervisor| supervisor.wait()) {
        Ok(status) => stderr_tail(folder).ok().filter(|said| !said.is_empty()).unwrap_or(status.to_string()),
        Err(error) => format!("{}: {error}", exe.display()),
    }
}

/// Its complaints go to the run's own log. A pipe would cost the daemon an open file for as long as the run lasts.
fn spawn_supervisor(exe: &Path, folder: &RunFolder, env: &Env) -> io::Result<Child> {
    let log = private_file::append(&folder.entry(Entry::Stderr))?;
    let mut command = Command::new(exe);
    command.arg("supervise").arg(folder.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    // If a run started this daemon, its mark must not make the other runs look like its leftovers.
    command.env_remove(RUN_VARIABLE).envs(runner_env::wrap(env)).spawn()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_panics_says_so_and_fails_the_run_once_it_is_over() {
        let ((tell_end, end), (updates, mut inbox)) = (crossbeam_channel::bounded(1), unbounded_channel());
        let reader = thread::spawn(move || fail_on_panic(|| panic!("a bad line"), &end, &updates));
        let shown = inbox.blocking_recv();
        assert!(matches!(shown, Some(Update::Progress(shown)) if shown.activity.contains("cannot be read")));
        tell_end.send(Ok(())).expect("the run was concluded while it was alive");
        let report = reader.join().unwrap().unwrap();
        assert!(matches!(report.verdict, Verdict::Unrecorded { cause } if cause.ends_with("a bad line")));
        assert!(report.worked, "it may have been paid for, so it is not refunded");
    }
}
