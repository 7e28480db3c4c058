//! Every process that a run has started, in whatever group or session.
//!
//! No one sign finds them all. macOS gives an orphan to launchd, and hides the environment of Apple's own programs.
//! So a process belongs if it has the run's variable, if it belonged at the last look, or if its parent or the
//! founder of its session belongs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpid, kill_process};

use super::group::AFTER_KILL;
use super::listing::{self, Process};
use crate::core::RUN_VARIABLE;
use crate::run::spool::{RunFolder, RunSpec};
use crate::util::time::wait_until;

pub struct Family {
    /// The run's variable, as an environment holds it.
    mark: Option<OsString>,
    /// The caller is the supervisor. A daemon is no member, even if this very run started it.
    is_ancestor: bool,
    /// When each member started, by its id. A dead one stays while its session lasts: until then its id is not reused.
    members: BTreeMap<i32, u64>,
}

impl Family {
    /// `None` for a plain program: what it detaches, such as ssh's shared connection, is its owner's choice.
    pub fn of(spec: &RunSpec) -> Option<Self> {
        let run = spec.command.env.iter().find(|(name, _)| name == RUN_VARIABLE);
        let mark = run.map(|(name, run)| format!("{name}={run}").into());
        spec.agent.cli.is_some().then(|| Self { mark, is_ancestor: false, members: BTreeMap::new() })
    }

    /// For a run whose spec is gone. Its folder is named after it.
    pub fn by_name_of(folder: &RunFolder) -> Self {
        let mark = folder.path().file_name().map(|run| format!("{RUN_VARIABLE}={}", run.display()).into());
        Self { mark, is_ancestor: false, members: BTreeMap::new() }
    }

    pub fn with_own_descendants(self) -> Self {
        Self { is_ancestor: true, ..self }
    }

    /// Takes in the sessions of shells that have ended unseen. One that is alive is found by its parent.
    pub fn add_sessions(&mut self, founders: impl Iterator<Item = i32>) {
        for founder in founders {
            self.members.entry(founder).or_insert(u64::MAX);
        }
    }

    /// Notes who belongs, and returns those that are alive.
    pub fn look(&mut self) -> Vec<i32> {
        self.find(getpid().as_raw_pid(), &listing::all(self.mark.as_deref()))
    }

    /// SIGTERM, then SIGKILL for whatever outlasts `grace`.
    pub fn end(&mut self, grace: Duration) {
        if self.signal(Signal::TERM) > 0 && !wait_until(grace, || self.look().is_empty()) {
            // Again and again, since a member may fork between the look and the signal.
            wait_until(AFTER_KILL, || self.signal(Signal::KILL) == 0);
        }
    }

    fn signal(&mut self, signal: Signal) -> usize {
        let members = self.look().into_iter().filter_map(Pid::from_raw);
        members.filter(|&member| kill_process(member, signal).is_ok()).count()
    }

    fn find(&mut self, caller: i32, processes: &BTreeMap<i32, Process>) -> Vec<i32> {
        self.members.retain(|id, started| match processes.get(id) {
            Some(process) => process.started == *started,
            None => processes.values().any(|process| process.session == Some(*id)),
        });
        let is_kin = |members: &BTreeMap<i32, u64>, process: &Process| {
            let mut elders = [process.parent, process.session].into_iter().flatten();
            process.is_marked
                || elders.any(|id| members.contains_key(&id) || (self.is_ancestor && id == caller))
        };
        loop {
            let known = self.members.len();
            for (&id, process) in processes {
                if id != caller && is_kin(&self.members, process) {
                    self.members.insert(id, process.started);
                }
            }
            if self.members.len() == known {
                return self.members.keys().copied().filter(|id| processes.contains_key(id)).collect();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    const CALLER: i32 = 10;
    const MARKED: bool = true;

    fn family() -> Family {
        Family { mark: None, is_ancestor: false, members: BTreeMap::new() }
    }

    /// Each row has an id, a parent, a session and whether it is marked.
    fn table(started: u64, rows: &[(i32, i32, i32, bool)]) -> BTreeMap<i32, Process> {
        let process = |&(id, parent, session, is_marked)| {
            (id, Process { parent: Some(parent), session: Some(session), started, is_marked })
        };
        rows.iter().map(process).collect()
    }

    #[test]
    fn descendants_belong_and_so_does_an_orphan_in_a_session_that_one_founded() {
        let mut family = family().with_own_descendants();
        let first =
            [(CALLER, 1, 10, false), (30, CALLER, 10, false), (20, 30, 20, false), (40, 1, 40, false)];
        assert_eq!(family.find(CALLER, &table(0, &first)), [20, 30]);
        assert_eq!(family.find(CALLER, &table(0, &[(21, 1, 20, false), (41, 1, 40, false)])), [21]);
    }

    #[test]
    fn the_session_of_a_shell_that_was_never_seen_belongs_unless_its_id_is_a_strangers_now() {
        let mut family = family();
        family.add_sessions([20, 30].into_iter());
        let rows = [(21, 1, 20, false), (30, 1, 30, false), (31, 30, 30, false)];
        assert_eq!(family.find(CALLER, &table(0, &rows)), [21]);
    }

    #[test]
    fn a_reused_id_does_not_belong() {
        let mut family = family();
        assert_eq!(family.find(CALLER, &table(0, &[(20, 1, 20, MARKED), (30, 1, 30, MARKED)])), [20, 30]);
        assert!(family.find(CALLER, &table(5, &[(20, 1, 20, false), (21, 20, 20, false)])).is_empty());
        assert!(family.find(CALLER, &table(9, &[(31, 1, 30, false)])).is_empty());
    }

    /// As when `open` has launchd start an app with the run's environment.
    #[test]
    fn a_member_does_not_bring_in_a_session_that_a_stranger_founded() {
        let rows = [(1, 0, 1, false), (20, 1, 1, MARKED), (21, 1, 1, false)];
        assert_eq!(family().find(CALLER, &table(0, &rows)), [20]);
    }

    #[test]
    fn a_daemon_that_the_run_started_spares_itself_and_its_other_runs() {
        let rows = [(5, 1, 5, MARKED), (CALLER, 5, 5, MARKED), (20, CALLER, 20, false), (21, 20, 20, false)];
        assert_eq!(family().find(CALLER, &table(0, &rows)), [5]);
    }

    /// As on macOS: nobody adopts the job, and its environment tells nothing.
    #[test]
    fn a_job_that_was_seen_once_is_ended_after_its_shell_has_gone() {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "env -i /bin/sh -c 'echo $$; exec sleep 60' & read line"]);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(shell.stdout.take().unwrap()).lines();
        let job: i32 = said.next().unwrap().unwrap().parse().unwrap();

        let mut family = family();
        let founder = i32::try_from(shell.id()).unwrap();
        family.members.insert(founder, listing::all(None)[&founder].started);
        assert!(family.look().contains(&job));
        shell.wait().unwrap();
        assert_eq!(family.look(), [job]);
        family.end(Duration::from_secs(30));
        assert!(!listing::all(None).contains_key(&job));
    }
}
