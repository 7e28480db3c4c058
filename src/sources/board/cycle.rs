//! A sweep: reading the boards that are due, and posting the markers that no task owes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::warn;

use super::github::{Client, Error, IssueName};
use super::rules::{Glyph, Marker};
use super::survey::{SeenIssue, Standing, Survey, WatchedBoard};
use super::{Boards, markers, switch};
use crate::config::Watcher;
use crate::core::{
    AbandonedRun, Fact, Input, KILL_SWITCH, NoticeKind, Observation, Obstacle, Plan, Presence, RunId, TaskId,
    UnreadyItem, duration, wall_clock,
};
use crate::run::spool::Entry;
use crate::sources::{Findings, blocking};

/// What is kept of a watcher between two reads of its board.
pub struct Cycle {
    /// The settings that it was read with.
    pub watcher: Watcher,
    began: Instant,
    rest: Duration,
    pub trouble: Option<Error>,
    halt: Option<String>,
    problem: Option<String>,
}

/// The tasks to look at, each with its watcher's name.
type Tracked = BTreeMap<TaskId, String>;

impl Boards {
    pub(super) async fn sweep_boards(&self, plan: Plan) -> Findings {
        let config = self.context.config();
        let boards: Vec<WatchedBoard> = WatchedBoard::all(&config).collect();
        let mut surveys = Vec::new();
        for &watched in &boards {
            if self.is_due(watched) {
                surveys.extend(self.read(watched).await.map(|read| (watched, read)));
            }
        }

        let mut findings = Findings::default();
        if !surveys.is_empty() {
            let mut tracked = self.tracked(plan.tasks).await;
            tracked.retain(|_, owner| boards.iter().any(|watched| watched.watcher.name == *owner));
            for (watched, (client, survey)) in surveys {
                findings
                    .sweep
                    .observations
                    .extend(self.observe(&client, watched, survey, &mut tracked).await);
            }
        }

        let (halt, cycles) = (self.halt(), self.cycles.lock());
        for WatchedBoard { watcher: Watcher { name, .. }, board } in boards {
            let Some(cycle) = cycles.get(name) else { continue };
            if matches!(cycle.trouble, Some(Error::OtherAccount { .. })) {
                // Its issues are not read, so the board is listed in their place.
                findings.sweep.unready.push(UnreadyItem {
                    watcher: name.clone(),
                    id: TaskId::from(board.name()),
                    hold: None,
                });
            }
            let problem = cycle.trouble.as_ref().map(Error::to_string).or_else(|| cycle.problem.clone());
            let halted = halt.clone().map(|reason| Obstacle::new(KILL_SWITCH, reason));
            let obstacle = halted.or_else(|| cycle.trouble.as_ref().map(obstacle));
            findings.problems.extend(problem.map(|problem| (name.clone(), problem)));
            findings.sweep.obstacles_by_watcher.extend(obstacle.map(|obstacle| (name.clone(), obstacle)));
        }
        findings
    }

    /// Why every board watcher is halted, if they are.
    pub(super) fn halt(&self) -> Option<String> {
        switch::file(&self.context.paths).or_else(|| {
            let (config, cycles) = (self.context.config(), self.cycles.lock());
            WatchedBoard::all(&config).find_map(|watched| cycles.get(&watched.watcher.name)?.halt.clone())
        })
    }

    fn is_due(&self, watched: WatchedBoard) -> bool {
        let is_fresh =
            |cycle: &Cycle| cycle.watcher == *watched.watcher && cycle.began.elapsed() < cycle.rest;
        !self.cycles.lock().get(&watched.watcher.name).is_some_and(is_fresh)
    }

    async fn read(&self, watched: WatchedBoard<'_>) -> Option<(Client, Survey)> {
        let (name, began) = (&watched.watcher.name, Instant::now());
        let survey = match self.client(watched.board).await {
            Ok(client) => watched.survey(&client).await.map(|survey| (client, survey)),
            Err(error) => Err(error),
        };
        let rest = match &survey {
            Err(Error::RateLimited(until)) => {
                began.elapsed() + until.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO)
            }
            _ => duration(watched.board.poll_interval_ms.millis()),
        };
        let mut cycles = self.cycles.lock();
        let (trouble, halt, problem) = match &survey {
            Ok((_, survey)) => (None, survey.halt.clone(), survey.problem()),
            // A switch that cannot be read stays as it was last seen.
            Err(error) => (Some(error.clone()), cycles.remove(name).and_then(|before| before.halt), None),
        };
        cycles.insert(
            name.clone(),
            Cycle { watcher: watched.watcher.clone(), began, rest, trouble, halt, problem },
        );
        survey.ok()
    }

    async fn tracked(&self, ids: Vec<TaskId>) -> Tracked {
        (self.context)
            .ask(move |machine| {
                let tasks = ids.iter().filter_map(|id| machine.rows().task(id));
                tasks.map(|task| (task.id.clone(), task.watcher.clone())).collect()
            })
            .await
    }

    /// An issue that two watchers want stays with the one that has it, or else goes to the first.
    async fn observe(
        &self,
        client: &Client,
        watched: WatchedBoard<'_>,
        survey: Survey,
        tracked: &mut Tracked,
    ) -> Vec<Observation> {
        let name = &watched.watcher.name;
        let mut unseen: BTreeSet<TaskId> =
            tracked.iter().filter(|(_, owner)| *owner == name).map(|(id, _)| id.clone()).collect();
        let (mut observations, mut addresses) = (Vec::new(), BTreeMap::new());
        for mut seen in survey.issues {
            if unseen.remove(&seen.id) || seen.is_requested() && !tracked.contains_key(&seen.id) {
                tracked.insert(seen.id.clone(), name.clone());
                self.post_due_marker(client, watched, &mut seen).await;
                addresses.extend(
                    IssueName::parse(seen.id.as_str())
                        .map(|issue| issue.repository())
                        .zip(seen.issue.url.rsplit_once('/').map(|(all, _)| all.to_owned())),
                );
                observations.push(watched.observation(&seen.id, &seen));
            }
        }
        for id in unseen {
            observations.extend(self.look_for(client, watched, id, survey.hidden == 0).await);
        }
        self.remember(addresses).await;
        observations
    }

    /// A list can shift between two pages, so missing from it proves nothing.
    async fn look_for(
        &self,
        client: &Client,
        watched: WatchedBoard<'_>,
        id: TaskId,
        list_is_whole: bool,
    ) -> Option<Observation> {
        match client.look_up(watched.board, IssueName::parse(id.as_str())?).await {
            Ok(Some(found)) => Some(watched.observation(&id, &watched.see(&found.item, &found.details))),
            Ok(None) => Some(Observation::gone(id)),
            Err(Error::NoRepository(_)) if list_is_whole => {
                Some(Observation { presence: Presence::Unrequested, ..Observation::gone(id) })
            }
            Err(_) => None,
        }
    }

    async fn remember(&self, mut facts: BTreeMap<String, String>) {
        let news = self.context.ask(move |machine| {
            facts.retain(|name, value| machine.rows().link_prefix(name) != Some(value));
            facts
        });
        for (group, url) in news.await {
            self.context.scheduler.tell(Input::Remember(Fact::LinkPrefix { group, url }));
        }
    }

    /// A post that fails is made again in the next cycle, if that does not find it.
    async fn post_due_marker(&self, client: &Client, watched: WatchedBoard<'_>, seen: &mut SeenIssue) {
        let Standing::Todo(facts) = &mut seen.standing else { return };
        let abandoned = match facts.unended_run() {
            Some(run) => self.abandoned(&seen.id, run).await.map(|how| (how, run)),
            None => None,
        };
        let watcher = watched.watcher.name.clone();
        let (glyph, run, text) = match abandoned {
            Some((AbandonedRun::NeverStarted, run)) => {
                (Glyph::Limited, Some(run), "This run never started, so it used no attempt.".to_owned())
            }
            // With the run's id, it would keep that run's late answer from being posted.
            Some((AbandonedRun::TakenOver, _)) => {
                (Glyph::Failed, None, "Another machine takes over from the run above.".to_owned())
            }
            None if watched.rules().needs_giving_up(facts, wall_clock())
                && self.context.ask(move |machine| machine.speaks_for(&watcher)).await =>
            {
                let attempts = facts.attempts();
                (
                    Glyph::GaveUp,
                    None,
                    format!("Given up after {attempts} attempt(s). Close and reopen it to start over."),
                )
            }
            _ => return,
        };
        if watched.board.dry_run
            || self.halt().is_some()
            || self.context.ask(|machine| machine.halt().is_some()).await
        {
            return;
        }
        match client.comment(&seen.issue.id, &markers::word(glyph, &text, run)).await {
            Ok(()) => {
                let at = facts.markers.last().map(|marker| marker.at).unwrap_or_default();
                facts.markers.push(Marker { glyph, run, at });
            }
            Err(error) => {
                warn!("{}: {}: cannot post {}: {error}", watched.watcher.name, seen.id, glyph.sign())
            }
        }
    }

    async fn abandoned(&self, id: &TaskId, run: RunId) -> Option<AbandonedRun> {
        if self.is_void(run).await {
            return Some(AbandonedRun::NeverStarted);
        }
        let id = id.clone();
        self.context.ask(move |machine| machine.abandoned_run(&id, run)).await
    }

    /// Whether we announced the run and then let it go. One with no folder here may be another daemon's.
    async fn is_void(&self, run: RunId) -> bool {
        if self.context.ask(move |machine| machine.rows().has_run(run)).await {
            return false;
        }
        let folder = self.context.spool.folder(run);
        blocking(move || Ok(folder.has(Entry::Spec)? && !folder.has(Entry::Started)?)).await.unwrap_or(false)
    }
}

fn obstacle(error: &Error) -> Obstacle {
    let notice = matches!(error, Error::OtherAccount { .. }).then_some(NoticeKind::AccountChanged);
    Obstacle { notice, ..Obstacle::new(error.gate(), error) }
}
