//! The world's own books, which trust nothing that a machine or etcd says.

use super::notes::Kind;
use super::*;

#[derive(Default)]
pub struct Ledger {
    pub blocks: u32,
    /// Counts writes and runs.
    pub activity: u64,
    /// By request or row: the times that the user has asked and had no run for it yet.
    credit: BTreeMap<TaskId, u32>,
    /// The machine whose run broke off. It may try the same ask again, and no other may.
    broken_off: BTreeSet<(TaskId, usize)>,
    /// When, on which machine, and for what.
    pub payments: Vec<(Millis, usize, Vec<TaskId>)>,
    pub undelivered: BTreeSet<RunId>,
    pub notices: Vec<(usize, NoticeKind)>,
    /// The machines that have written a status to each block.
    pub writers: BTreeMap<TaskId, BTreeSet<usize>>,
}

impl World {
    pub(super) fn record_ask(&mut self, id: &TaskId) {
        *self.ledger.credit.entry(id.clone()).or_default() += 1;
    }

    pub(super) fn record_payment(&mut self, n: usize, run: RunId) {
        let (ledger, asks) = (&mut self.ledger, self.nodes[n].folders[&run].asks.clone());
        for id in asks.iter().filter(|id| !ledger.broken_off.remove(&(TaskId::clone(id), n))) {
            let credit = ledger.credit.entry(id.clone()).or_default();
            *credit = credit.checked_sub(1).unwrap_or_else(|| panic!("{} pays twice for {id}", NAMES[n]));
        }
        ledger.payments.push((self.time, n, asks));
        ledger.activity += 1;
    }

    pub(super) fn record_end(&mut self, n: usize, run: RunId) {
        let folder = &self.nodes[n].folders[&run];
        let Some(report) = &folder.report else { return };
        match report.verdict {
            Verdict::Answered => _ = self.ledger.undelivered.insert(run),
            Verdict::Unavailable(_) if !report.worked => {}
            Verdict::Lost | Verdict::Unavailable(_) => {
                self.ledger.broken_off.extend(folder.asks.iter().map(|id| (id.clone(), n)));
            }
            _ => {}
        }
    }

    pub(super) fn runs_of(&self, id: &TaskId) -> Vec<usize> {
        self.ledger.payments.iter().filter(|(.., asks)| asks.contains(id)).map(|(_, n, _)| *n).collect()
    }

    pub(super) fn hold(&self, n: usize, id: &TaskId) -> Option<Hold> {
        self.machine(n).hold_on(self.machine(n).rows().open_task(id)?, self.now(n))
    }

    fn open_tasks(&self) -> Vec<(usize, TaskId)> {
        let of_node = |n| self.machine(n).rows().open_tasks().map(move |task| (n, task.id.clone()));
        (0..NAMES.len()).flat_map(of_node).collect()
    }

    pub(super) fn check_that_waiting_work_says_why(&self) {
        for (n, id) in self.open_tasks() {
            let gate = self.hold(n, &id).map(|hold| hold.gate);
            assert!(
                matches!(gate, Some(Gate::Paused | Gate::Elsewhere)),
                "{id} waits on {} for {gate:?}",
                NAMES[n]
            );
        }
        let scopes = |n: usize| Vec::from_iter(self.machine(n).rows().pauses.keys());
        assert!(scopes(0) == scopes(1) && scopes(1) == scopes(2), "the machines have different pauses");
    }

    /// A documented limit: an ask that a late sync has made look like an answered one waits, and says so.
    pub(super) fn retry_what_only_the_owner_can(&mut self) {
        while let Some((n, id)) = self.open_tasks().pop() {
            let hold = self.hold(n, &id);
            let is_known_limit = hold.as_ref().is_some_and(|hold| hold.reason.contains("has finished it"));
            assert!(is_known_limit, "{id} is left on {}: {hold:?}", NAMES[n]);
            assert_eq!(self.order(n, Order::Retry(id.clone())), None);
            self.settle();
            assert!(
                self.hold(n, &id).is_none_or(|hold| hold.gate == Gate::Paused),
                "`retry` has not moved {id}"
            );
        }
    }

    pub(super) fn check_that_everything_is_finished(&self) {
        assert_eq!(self.ledger.undelivered, BTreeSet::new(), "a paid answer is lost");
        let blocks = &self.nodes[0].replica.blocks;
        assert!(self.nodes.iter().all(|node| node.replica.blocks == *blocks), "the notes have not synced");
        for (id, block) in blocks {
            match block.kind {
                Kind::Row => assert!(!self.runs_of(id).is_empty(), "{id} has had no run"),
                _ => assert!(
                    block.properties.status().is_final() || block.is_unlinked,
                    "{id} is left as {block:?}"
                ),
            }
        }
        assert!(self.server.times.iter().all(|id| !self.runs_of(id).is_empty()), "a time has had no run");
        assert!(!self.etcd.keys().any(|key| matches!(key, FleetKey::Run(_))), "a reservation is left");

        // A charge is made a moment before its run starts, or a sleep before. One such run can be early for each slot.
        let early: u32 = self.nodes.iter().map(|node| node.policy.max_concurrent).sum();
        let most = (self.nodes[0].policy.runs_per_hour + early) as usize;
        for runs in self.ledger.payments.windows(most + 1) {
            assert!(
                runs[most].0 - runs[0].0 >= HOUR,
                "the machines have overspent the hour from {}",
                runs[0].0
            );
        }
    }

    /// Once all is well, each way of asking leads to exactly one more run.
    pub(super) fn drill(&mut self) {
        self.pass(DAY / 8);
        let n = self.random.usize(..NAMES.len());
        let answered = self.nodes[n]
            .replica
            .blocks
            .iter()
            .filter(|(_, block)| block.kind == Kind::Mention && !block.is_unlinked);
        let answered = Vec::from_iter(answered.map(|(id, _)| id.clone()));
        let Some(id) = self.random.choice(answered) else { return };
        let (before, way) = (self.runs_of(&id).len(), self.random.u8(..3));
        self.log((NAMES[n], "drill", way, &id));
        match way {
            0 if self.machine(n).rows().has_task(&id) => {
                assert_eq!(self.order(n, Order::Retry(id.clone())), None)
            }
            1 if !self.runs_of(&id).is_empty() => _ = self.type_command(n, Verb::Retry, &id),
            _ => self.ask_agent(n, &id),
        }
        self.settle();
        assert_eq!(self.runs_of(&id).len(), before + 1, "asking again for {id}");
        assert_eq!(self.open_tasks(), []);
    }
}
