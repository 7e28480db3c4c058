//! Whose fault a failure is, where one run cannot tell and the runner's other runs can.
//!
//! The CLIs' messages keep changing, so a failure may be unknown, or look like an outage and be one request's. Neither
//! may fail the whole queue or hold it for ever.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::core::{Report, Run, TaskId, Verdict};

/// Days of probes, and still quick to go through.
const MAX_RUNS_COMPARED: usize = 1_000;
/// This many different requests that fail alike are the account's fault.
const REQUESTS_TO_BLAME_ACCOUNT: usize = 3;
/// A request is to blame for an outage once others have succeeded between its failures this often. Once may be chance.
const ROUNDS_TO_BLAME_REQUEST: usize = 2;

/// What a failure of no known cause comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    Request,
    Account,
    /// Another request has to show it.
    Undecided,
}

/// Finished runs to compare, newest first.
pub(super) struct History(Vec<(TaskId, Report)>);

impl History {
    /// Takes the runs newest first.
    pub fn of(runs: impl Iterator<Item = Run>) -> Self {
        let mut runs: Vec<Run> = runs.take(MAX_RUNS_COMPARED).collect();
        // Ids follow the wall clock, which may have been set back.
        runs.sort_by_key(|run| Reverse(run.admitted_at));
        Self(runs.into_iter().filter_map(|run| Some((run.task, run.ended?.1))).collect())
    }

    /// Whether the task's outages are its own: it keeps failing while others succeed.
    pub fn singles_out(&self, task: &TaskId) -> bool {
        // Another request that failed too shows a real outage, unless that one may be odd as well.
        let shows_outage = |(other, report): &&(TaskId, Report)| {
            other != task && is_turned_away(report) && !self.is_suspect(other)
        };
        rounds(task, self.0.iter().take_while(|run| !shows_outage(run))) >= ROUNDS_TO_BLAME_REQUEST
    }

    /// For the task's latest run, which was unexplained. `may_wait` says that it is worth another run to find out.
    pub fn blame(&self, task: &TaskId, cause: &str, may_wait: bool) -> Blame {
        let fails_alike = |report: &Report| matches!(&report.verdict, Verdict::Unexplained { cause: other } if is_alike(cause, other));
        let since_success = self.0.iter().take_while(|(_, report)| !is_success(report));
        let failing: BTreeSet<&TaskId> =
            since_success.filter(|(_, report)| fails_alike(report)).map(|(task, _)| task).collect();
        let witnesses = failing.into_iter().filter(|task| !self.is_suspect(task));
        let own = self.0.iter().filter(|(other, _)| other == task).map(|(_, report)| report);
        let own =
            Vec::from_iter(own.take_while(|report| matches!(report.verdict, Verdict::Unexplained { .. })));
        // The third time settles it even if the words keep changing.
        let keeps_failing = own.len() > 2 || own.get(1).is_some_and(|before| fails_alike(before));
        if witnesses.take(REQUESTS_TO_BLAME_ACCOUNT).count() == REQUESTS_TO_BLAME_ACCOUNT {
            Blame::Account
        } else if !may_wait || keeps_failing {
            Blame::Request
        } else {
            Blame::Undecided
        }
    }

    /// The task has failed both before and after another's success.
    pub fn is_suspect(&self, task: &TaskId) -> bool {
        rounds(task, self.0.iter()) > 0
    }
}

/// How often others have succeeded between two of the task's latest failures.
fn rounds<'a>(task: &TaskId, runs: impl Iterator<Item = &'a (TaskId, Report)>) -> usize {
    let (mut rounds, mut other_succeeded) = (0, false);
    for (owner, report) in runs.skip_while(|(owner, _)| owner != task) {
        if owner != task {
            other_succeeded |= is_success(report);
        } else if may_be_own_fault(report) {
            rounds += usize::from(std::mem::take(&mut other_succeeded));
        } else {
            break;
        }
    }
    rounds
}

/// The account and the model are in order, whatever became of the request.
fn is_success(report: &Report) -> bool {
    report.worked && !is_turned_away(report)
}

pub(super) fn is_turned_away(report: &Report) -> bool {
    matches!(report.verdict, Verdict::Unavailable(_) | Verdict::Unexplained { .. })
}

/// A limit with a stated end is surely a limit.
fn may_be_own_fault(report: &Report) -> bool {
    let is_stated = matches!(&report.verdict, Verdict::Unavailable(outage) if outage.resets_at.is_some());
    is_turned_away(report) && !report.worked && !is_stated
}

/// The same but for ids, times and counts. A number that may be a status still tells two causes apart.
pub(super) fn is_alike(one: &str, other: &str) -> bool {
    fn words(cause: &str) -> impl Iterator<Item = &str> {
        let is_status = |word: &str| matches!(word.parse(), Ok(400..600_u16));
        cause
            .split_whitespace()
            .filter(move |word| is_status(word) || !word.contains(|c: char| c.is_ascii_digit()))
    }
    words(one).eq(words(other))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{Outage, Usage, Wall};

    /// A word for each run, oldest first: the task, and then `+` for an answer, `-` for an outage, `!` for a limit
    /// with a stated end, or `?` and a cause for an unexplained failure.
    fn judged<T>(runs: &str, judge: impl Fn(&History, &TaskId) -> T) -> T {
        let run = |word: &str| {
            let verdict = match &word[1..] {
                "+" => Verdict::Answered,
                "-" => Verdict::Unavailable(Outage::new("")),
                "!" => Verdict::Unavailable(Outage { resets_at: Some(Wall(0)), ..Outage::new("") }),
                cause => Verdict::Unexplained { cause: cause.into() },
            };
            let (worked, usage) = (verdict == Verdict::Answered, Usage::default());
            (
                word[..1].into(),
                Report { verdict, session: None, worked, has_text: worked, usage, denied: None },
            )
        };
        let runs: Vec<(TaskId, Report)> = runs.split(' ').rev().map(run).collect();
        judge(&History(runs.clone()), &runs[0].0)
    }

    #[test]
    fn an_outage_is_the_requests_only_if_it_alone_keeps_failing() {
        let is_singled_out = |runs| judged(runs, |history, task| history.singles_out(task));
        for runs in ["a- b+ a- c+ a-", "a- a- b+ c+ a- a- d+ a-", "a- z- b+ a- z- c+ z- a-"] {
            assert!(is_singled_out(runs), "{runs}");
        }
        for runs in [
            "a- a- a- a- a-",
            "a- b+ c+ a- a-",
            "a! b+ a! c+ a!",
            "a- b+ a- a+ c+ a-",
            // A rate limit that lets one request through at a time.
            "a- b- c- c+ a- b- b+ a-",
            "a- b+ a- c- d+ a- e- f+ a-",
        ] {
            assert!(!is_singled_out(runs), "{runs}");
        }
    }

    #[test]
    fn three_requests_that_fail_alike_are_the_accounts_fault() {
        for (runs, alone, in_company) in [
            ("a?", Blame::Request, Blame::Undecided),
            ("a? b?", Blame::Request, Blame::Undecided),
            ("a? b? c?", Blame::Account, Blame::Account),
            ("a? b? c? a? a?", Blame::Account, Blame::Account),
            ("a? b? a?", Blame::Request, Blame::Request),
            ("a?x a?", Blame::Request, Blame::Undecided),
            ("a?x a?y a?", Blame::Request, Blame::Request),
            ("a?x b? c?", Blame::Request, Blame::Undecided),
            ("a? b? d+ c?", Blame::Request, Blame::Undecided),
            ("a? b? c? d+ a? b? c?", Blame::Request, Blame::Request),
        ] {
            let blame = |company| judged(runs, |history, task| history.blame(task, "?", company));
            assert_eq!((blame(false), blame(true)), (alone, in_company), "{runs}");
        }
    }

    #[test]
    fn ids_do_not_tell_causes_apart_and_statuses_do() {
        assert!(is_alike("exit 1: 403 no (req_01Ab9) for 56m", "exit 1: 403 no (req_77zz) for 5m"));
        assert!(!is_alike("exit 1: 403 no", "exit 1: 400 no"));
    }
}
