//! A board of issues, read through the real gates. Its markers are the only memory of attempts.

use super::*;
use crate::core::{Job, Plan, Sweep, WriteResult};
use crate::sources::board::rules::{Facts, Glyph, Marker, Rules};

const MAX_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct Board {
    issues: BTreeMap<TaskId, Issue>,
}

#[derive(Default)]
struct Issue {
    facts: Facts,
    is_closed: bool,
    /// Since it was last reopened: the paid runs that used an attempt.
    paid_runs: Vec<RunId>,
}

fn rules() -> Rules<'static> {
    Rules {
        todo: "Todo",
        runners: vec!["claude", "codex"],
        max_attempts: MAX_ATTEMPTS,
        settle_ms: 10 * SECOND,
    }
}

impl World {
    fn issue(&mut self, id: &TaskId) -> &mut Issue {
        self.board.issues.get_mut(id).unwrap()
    }

    /// GitHub's clock is true time.
    fn comment(&mut self, id: &TaskId, glyph: Glyph, run: Option<RunId>) {
        let at = Wall(self.time);
        self.ledger.activity += 1;
        self.issue(id).facts.markers.push(Marker { glyph, run, at });
    }

    pub(super) fn open_issue(&mut self) -> TaskId {
        let lane = self.random.bool().then(|| "codex".into());
        let facts =
            Facts { status: Some("Todo".into()), lane, created_at: Wall(self.time), ..Facts::default() };
        let id = TaskId::from(format!("issue {}", self.board.issues.len()));
        self.board.issues.insert(id.clone(), Issue { facts, ..Issue::default() });
        self.request_sweep(BOARD);
        id
    }

    pub(super) fn act_on_board(&mut self) {
        let (time, action) = (self.time, self.random.u8(..6));
        let Some(id) = self.random.choice(self.board.issues.keys()).filter(|_| action > 1).cloned() else {
            return drop(self.open_issue());
        };
        let issue = self.issue(&id);
        match action {
            _ if issue.is_closed => {
                *issue = Issue {
                    facts: Facts { reopened_at: Some(Wall(time + 1)), ..issue.facts.clone() },
                    ..Issue::default()
                };
            }
            2 | 3 => issue.is_closed = true,
            4 if issue.facts.people.pop().is_none() => issue.facts.people.push("someone".into()),
            4 => {}
            _ => self.order(Order::Cancel(id)),
        }
        self.request_sweep(BOARD);
    }

    fn observe_issue(&self, id: &TaskId, claiming: Option<RunId>) -> Observation {
        let issue = &self.board.issues[id];
        let facts = claiming.map_or_else(|| issue.facts.clone(), |run| issue.facts.without(run));
        let request = Request {
            foreign: Vec::new(),
            follow_ups: Vec::new(),
            watcher: self.watcher(BOARD).name.clone(),
            thread: id.clone(),
            written_at: facts.created_at + EPOCH,
            digest: 0,
            title: None,
            quiet_in: 0,
            editing_for: 0,
            session: None,
            runners: rules().pinned(&facts).map(str::to_owned).into_iter().collect(),
            condition: rules().first_hold(&facts, Wall(self.time)),
        };
        let presence = if issue.is_closed { Presence::Gone } else { Presence::Requested(request) };
        Observation { presence, ..Observation::gone(id.clone()) }
    }

    pub(super) fn read_board(&mut self, _: &Plan) -> Sweep {
        let ids: Vec<TaskId> = self.board.issues.keys().cloned().collect();
        for id in &ids {
            let facts = &self.board.issues[id].facts;
            let is_void = |run: &RunId| {
                !self.runs.folders[run].is_started && !self.daemon.disk.contains_key(&Key::Run(*run))
            };
            if let Some(run) = facts.unended_run().filter(is_void) {
                self.comment(id, Glyph::Limited, Some(run));
            } else if rules().needs_giving_up(facts, Wall(self.time)) {
                self.comment(id, Glyph::GaveUp, None);
            }
        }
        Sweep {
            observations: ids.iter().map(|id| self.observe_issue(id, None)).collect(),
            ..Sweep::default()
        }
    }

    /// Every comment follows a read that has not found it.
    pub(super) fn write_to_board(&mut self, task: Task, job: Job) {
        let (id, run) = (task.id.clone(), if let Job::Reply { key } = job { Some(key) } else { task.run() });
        let read =
            move |world: &mut Self| (world.observe_issue(&id, run), world.board.issues[&id].facts.clone());
        self.command(read, move |world, found| {
            let (seen, facts) = match found {
                Ok(found) => found,
                Err(_) => return world.wrote(&task, Ok(WriteResult::NotApplied("no answer".into()))),
            };
            let glyph = match job {
                Job::Claim { .. } if !task.is_as_seen(&seen) => {
                    return world.wrote(&task, Ok(WriteResult::Changed(Box::new(seen))));
                }
                Job::Claim { run, batched, items } => match world.prepare(&task, run, batched, items) {
                    Some(outcome) => return world.wrote(&task, Ok(outcome)),
                    None => Some(Glyph::Started).filter(|&glyph| !facts.has(glyph, run)),
                },
                Job::Reply { key } => Some(match task.outcome().unwrap().ending {
                    Ending::Done => Glyph::Finished,
                    Ending::Postponed(_) => Glyph::Limited,
                    ref ending if ending.waits_for_owner() => Glyph::NeedsPerson,
                    _ => Glyph::Failed,
                })
                .filter(|_| !facts.has_end_of(key)),
                _ => None,
            };
            let (landing, is_reply) = (task.clone(), task.state() == State::Delivering);
            let post = move |world: &mut Self| {
                glyph.into_iter().for_each(|glyph| world.comment(&landing.id, glyph, run));
                is_reply.then(|| world.record_reply(&landing));
            };
            world.command(post, move |world, posted| {
                (is_reply && posted.is_ok()).then(|| world.confirm(&task));
                world.wrote(&task, posted.map(|()| WriteResult::Applied));
            });
        });
    }

    pub(super) fn record_board_start(&mut self, task: &Task, run: RunId) {
        let reopened_at = self.issue(&task.id).facts.reopened_at;
        let markers = &self.board.issues[&task.id].facts.markers;
        let announced =
            markers.iter().find(|marker| marker.run == Some(run)).expect("a run starts before its ▶");
        if Some(announced.at) < reopened_at {
            return;
        }
        let mut paid_runs = std::mem::take(&mut self.issue(&task.id).paid_runs);
        let report = |run: &RunId| self.runs.folders[run].report.as_ref().map(|report| &report.verdict);
        paid_runs.retain(|run| !matches!(report(run), Some(Verdict::Unavailable(_))));
        let is_answered = paid_runs
            .iter()
            .any(|run| matches!(report(run), Some(Verdict::Answered | Verdict::Unrecorded { .. })));
        paid_runs.push(run);
        assert!(!is_answered, "{} runs again after its answer", task.id);
        assert!(paid_runs.len() <= MAX_ATTEMPTS as usize, "{} has a fourth attempt", task.id);
        let issue = self.issue(&task.id);
        assert!(
            issue.facts.lane.as_ref().is_none_or(|lane| *lane == task.runner),
            "{} leaves its lane",
            task.id
        );
        issue.paid_runs = paid_runs;
    }

    pub(super) fn check_that_the_board_is_served(&self) {
        for (id, issue) in self.board.issues.iter().filter(|(_, issue)| !issue.is_closed) {
            assert!(
                rules().first_hold(&issue.facts, Wall(self.time)).is_some(),
                "{id} is eligible, and has no run"
            );
            assert!(issue.facts.unended_run().is_none(), "{id} is left at ▶");
            assert!(
                self.row(id).is_some_and(|task| task.condition().is_some()),
                "{id} does not say why it waits"
            );
        }
    }
}
