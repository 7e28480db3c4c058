//! Why a model's provider turns a run away, and drills that check whose fault the machine takes that to be.

use super::*;

/// The model of one watcher, whose runner the others share.
pub const LARGE_MODEL: &str = "large";

#[derive(Default)]
pub struct Provider {
    pub outage_until: Millis,
    pub model_limit_until: Millis,
    /// One model fails, in words that do not say so.
    pub model_overload_until: Millis,
    /// The account is refused, in words that no reader knows.
    pub lapsed_until: Millis,
    /// How each run of these requests ends.
    pub odd_requests: BTreeMap<TaskId, Verdict>,
    /// How each run that resumes these sessions ends.
    pub broken_sessions: BTreeMap<SessionId, Verdict>,
}

impl World {
    /// The verdict on a run in which the model will do no work.
    pub(super) fn refusal(&mut self, task: &Task) -> Option<Verdict> {
        let watcher = self.watcher(&task.watcher);
        let model = watcher.runners.iter().find(|runner| runner.name == task.runner).unwrap().model.clone();
        let Provider { outage_until, model_limit_until, model_overload_until, lapsed_until, .. } =
            self.provider;
        let (time, wall) = (self.time, self.now().wall);
        let mut limit = |until: Millis, model| {
            let resets_at = self.random.bool().then_some(wall + until - time);
            Some(Verdict::Unavailable(Outage { resets_at, model, ..Outage::new("outage") }))
        };
        if time < outage_until {
            limit(outage_until, None)
        } else if time < model_limit_until && model.is_some() {
            limit(model_limit_until, model)
        } else if time < model_overload_until && model.is_some() {
            Some(Verdict::Unavailable(Outage::new("529")))
        } else if time < lapsed_until {
            Some(Verdict::Unexplained { cause: format!("403 for request-{time}") })
        } else {
            let broken = task.resumed().and_then(|session| self.provider.broken_sessions.get(session));
            broken.or(self.provider.odd_requests.get(&task.id)).cloned()
        }
    }

    /// As the readers may take a failure that is one request's or one session's.
    fn odd_verdict(&mut self) -> Verdict {
        match self.random.u8(..3) {
            0 => Verdict::Rejected { cause: "too long".into() },
            1 => Verdict::Unexplained { cause: "400".into() },
            _ => Verdict::Unavailable(Outage::new("429")),
        }
    }

    pub(super) fn spoil_a_request_or_a_session(&mut self) {
        let Some(run) = self.random.choice(self.runs.folders.keys()) else { return };
        let folder = &self.runs.folders[run];
        let (task, session) =
            (folder.task.id.clone(), folder.report.as_ref().and_then(|r| r.session.clone()));
        let verdict = self.odd_verdict();
        match session.filter(|_| self.random.bool()) {
            Some(session) => self.provider.broken_sessions.insert(session, verdict),
            None => self.provider.odd_requests.insert(task, verdict),
        };
    }

    /// One drill, in a world that has healed and has nothing left to do.
    pub(super) fn drill(&mut self) {
        // What is typed while the clock is behind a baseline is history.
        let baselines = self.daemon.machine.as_ref().unwrap().rows().baselines.values();
        self.pass(baselines.map(|baseline| baseline.since - self.now().wall).fold(0, Millis::max));
        let drill = self.random.u8(..7);
        self.policy.runs_per_hour = 200;
        // In a pool, the other requests might all go to a runner that has nothing to do with the fault.
        self.policy.watchers[0].runners.truncate(if drill < 2 { 2 } else { 1 });
        self.feed(Input::Configure(self.policy.clone()));
        let watcher = ["claude", "codex"][self.random.usize(..2)];
        self.answers_a_new_request(watcher);
        match drill {
            0 => self.odd_requests_fail_and_block_nobody(watcher),
            1 => self.a_lapsed_account_holds_the_queue(),
            2 => self.a_broken_session_is_left_behind(watcher),
            5 => self.a_hung_destination_stalls_only_its_own_work(watcher),
            6 => self.a_claim_that_keeps_failing_holds_up_no_other(),
            3 => {
                self.a_models_trouble_spares_the_others(|provider, until| provider.model_limit_until = until)
            }
            _ => self
                .a_models_trouble_spares_the_others(|provider, until| provider.model_overload_until = until),
        }
        self.provider = Provider::default();
        self.settle();
    }

    #[track_caller]
    fn check_status(&mut self, id: &TaskId, status: Status) {
        assert_eq!(self.block(id).properties.status(), status, "{:?}", self.row(id));
    }

    /// In time for a few probes and a run.
    #[track_caller]
    pub(super) fn answers_a_new_request(&mut self, watcher: &str) -> TaskId {
        let id = self.mention(None, watcher);
        self.pass(15 * MINUTE);
        self.check_status(&id, Status::Done);
        id
    }

    fn odd_requests_fail_and_block_nobody(&mut self, watcher: &str) {
        let odd = Vec::from_iter((0..self.random.u8(1..5)).map(|_| self.mention(None, watcher)));
        for id in &odd {
            let verdict = self.odd_verdict();
            self.provider.odd_requests.insert(id.clone(), verdict);
        }
        (0..6).for_each(|_| _ = self.answers_a_new_request(watcher));
        odd.iter().for_each(|id| self.check_status(id, Status::Error));
    }

    fn a_lapsed_account_holds_the_queue(&mut self) {
        self.answers_a_new_request("codex");
        let (span, notices) = (self.random.i64(10 * MINUTE..2 * HOUR), self.ledger.outage_notices);
        self.provider.lapsed_until = self.time + span;
        let queue = Vec::from_iter((0..self.random.u8(3..7)).map(|_| self.mention(None, "codex")));
        self.pass(span);
        assert!(queue.iter().all(|id| self.row(id).unwrap().outcome().is_none()), "the queue has failed");
        assert_eq!(self.ledger.outage_notices, notices + 1);
        self.settle();
        for id in &queue {
            self.check_status(id, Status::Done);
            assert_eq!(self.row(id).unwrap().attempts.count, 1, "{id} is not refunded");
        }
    }

    fn a_broken_session_is_left_behind(&mut self, watcher: &str) {
        let first = self.answers_a_new_request(watcher);
        let session = self.row(&first).unwrap().outcome().unwrap().session.clone().unwrap().id;
        let verdict = self.odd_verdict();
        // What looks like an outage takes other requests to disprove.
        let others = if matches!(verdict, Verdict::Unavailable(_)) { 3 } else { 0 };
        self.provider.broken_sessions.insert(session, verdict);
        let follow_up = self.mention(Some(first), watcher);
        self.pass(15 * MINUTE);
        (0..others).for_each(|_| _ = self.answers_a_new_request(watcher));
        self.check_status(&follow_up, Status::Done);
    }

    fn a_models_trouble_spares_the_others(&mut self, begin: fn(&mut Provider, Millis)) {
        begin(&mut self.provider, self.time + 2 * HOUR);
        self.notes.rows.push(true);
        self.request_sweep(QUERY);
        self.pass(MINUTE);
        (0..4).for_each(|_| _ = self.answers_a_new_request("claude"));
        let rows = self.daemon.machine.as_ref().unwrap().rows();
        assert!(
            rows.open_tasks().any(|task| first_name(&task.watcher) == "rows"),
            "the limited model's task does not wait"
        );
    }
}
