//! What one watcher makes of its board's issues.

use std::collections::BTreeSet;

use super::github::{Client, Details, Error, Fields, Item, Reference, Summary};
use super::markers::{self, is_among};
use super::names::{self, Misses};
use super::rules::{Facts, GATES, Rules};
use super::{Board, switch};
use crate::config::{Config, Watcher};
use crate::core::{Condition, Millis, Observation, Presence, Request, TaskId, Wall, wall_clock};
use crate::sources::prompt;

pub const DRY_RUN: &str = "dry-run";
const UNREADABLE: &str = "unreadable";

#[derive(Clone, Copy)]
pub struct WatchedBoard<'a> {
    pub watcher: &'a Watcher,
    pub board: &'a Board,
}

pub struct SeenIssue {
    pub id: TaskId,
    pub issue: Summary,
    pub standing: Standing,
}

pub enum Standing {
    Closed,
    /// It asks for nothing, for this reason.
    Aside(String),
    Unreadable(Error),
    Todo(Box<Facts>),
}

pub struct Survey {
    pub issues: Vec<SeenIssue>,
    /// Why the board's own kill switch holds, if it does.
    pub halt: Option<String>,
    /// Items that may be waiting, but do not even show which issue they are.
    pub hidden: usize,
    pub misses: Misses,
}

impl<'a> WatchedBoard<'a> {
    pub fn of(watcher: &'a Watcher) -> Option<Self> {
        Some(Self { watcher, board: watcher.settings.get()? })
    }

    pub fn all(config: &'a Config) -> impl Iterator<Item = Self> {
        config.watchers.iter().filter_map(Self::of)
    }

    pub fn rules(&self) -> Rules<'a> {
        Rules {
            todo: &self.board.status_value,
            runners: self.watcher.runners.iter().map(|runner| runner.name.as_str()).collect(),
            max_attempts: self.board.max_attempts.0,
            settle_ms: self.board.settle_ms(),
        }
    }

    /// Lists the board, and reads further only those issues that pass the first gate.
    pub async fn survey(&self, client: &Client) -> Result<Survey, Error> {
        let mut listing = client.list(self.board).await?;
        // An item that is moved between two pages is on both.
        let mut listed = BTreeSet::new();
        listing.items.retain(|item| listed.insert(item.issue.id.clone()));
        let on_board = listing.items.iter().filter(|item| !matches!(item.fields, Ok(None)));
        let halt = on_board.filter_map(|item| switch::issue(&item.issue)).next();
        let may_wait =
            |fields: &&Option<Fields>| fields.as_ref().is_none_or(|fields| self.not_todo(fields).is_none());
        let hidden = listing.hidden.iter().filter(may_wait).count();

        let (mut issues, mut todo) = (Vec::new(), Vec::new());
        for item in &listing.items {
            match self.screen(item) {
                Ok(_) => todo.push(item),
                Err(standing) => issues.push(SeenIssue::new(&item.issue, standing)),
            }
        }
        let ids: Vec<&str> = todo.iter().map(|item| item.issue.id.as_str()).collect();
        let details = client.details(&ids).await?;
        issues.extend(todo.iter().zip(&details).map(|(item, details)| self.see(item, details)));
        Ok(Survey { issues, halt, hidden, misses: names::misses(self.watcher, self.board, &listing) })
    }

    pub fn see(&self, item: &Item, details: &Result<Details, Error>) -> SeenIssue {
        let standing = match (self.screen(item), details) {
            (Err(standing), _) => standing,
            (Ok(_), Err(error)) => Standing::Unreadable(error.clone()),
            (Ok(fields), Ok(details)) => Standing::Todo(Box::new(self.facts(&item.issue, fields, details))),
        };
        SeenIssue::new(&item.issue, standing)
    }

    /// The fields of an issue whose details matter, or else how it stands.
    fn screen<'i>(&self, item: &'i Item) -> Result<&'i Fields, Standing> {
        match &item.fields {
            _ if !item.issue.reference.is_open() => Err(Standing::Closed),
            _ if switch::issue(&item.issue).is_some() => Err(Standing::Aside("it is the kill switch".into())),
            Err(error) => Err(Standing::Unreadable(error.clone())),
            Ok(None) => Err(Standing::Aside("it is not on the board, or is archived".into())),
            Ok(Some(fields)) => self.not_todo(fields).map_or(Ok(fields), |why| Err(Standing::Aside(why))),
        }
    }

    fn not_todo(&self, fields: &Fields) -> Option<String> {
        let (hold, _) =
            self.rules().first_hold(&Facts { status: fields.status.clone(), ..Facts::default() }, Wall(0))?;
        (hold.gate == GATES[0]).then_some(hold.reason)
    }

    fn facts(&self, issue: &Summary, fields: &Fields, details: &Details) -> Facts {
        let open = |all: &[Reference]| {
            all.iter().filter(|other| other.is_open()).map(Reference::to_string).collect()
        };
        let Board { accounts, hold_labels, .. } = self.board;
        let held = details.labels.iter().filter(|label| is_among(label, hold_labels));
        Facts {
            status: fields.status.clone(),
            lane: fields.lane.clone(),
            created_at: issue.created_at,
            reopened_at: details.reopened_at,
            parent: details.parent.as_ref().map(|parent| (parent.to_string(), parent.is_open())),
            open_blockers: open(&details.blockers),
            has_sub_issues: !details.sub_issues.is_empty(),
            open_sub_issues: open(&details.sub_issues),
            people: details.assignees.iter().filter(|login| !is_among(login, accounts)).cloned().collect(),
            hold_labels: held.cloned().collect(),
            markers: markers::read(&details.comments, &self.board.marker_accounts()),
        }
    }

    /// What keeps the issue from starting, as far as the board can tell.
    pub fn hold(&self, standing: &Standing) -> Option<(Condition, Option<Millis>)> {
        let hold = |gate: &str, reason: &str| {
            (Condition { gate: gate.into(), reason: reason.into(), after_runner: gate == DRY_RUN }, None)
        };
        match standing {
            Standing::Closed => Some(hold(GATES[0], "it is closed")),
            Standing::Aside(reason) => Some(hold(GATES[0], reason)),
            Standing::Unreadable(error) => Some(hold(UNREADABLE, &format!("it cannot be read: {error}"))),
            Standing::Todo(facts) => self
                .rules()
                .first_hold(facts, wall_clock())
                .or_else(|| self.board.dry_run.then(|| hold(DRY_RUN, "it would start, but dryRun is on"))),
        }
    }

    /// As the task `id`, which is not the issue's own name once its repository has been renamed.
    pub fn observation(&self, id: &TaskId, seen: &SeenIssue) -> Observation {
        let requested = |pinned: Option<&str>| {
            Presence::Requested(Request {
                foreign: Vec::new(),
                follow_ups: Vec::new(),
                watcher: self.watcher.name.clone(),
                thread: id.clone(),
                written_at: seen.issue.created_at,
                digest: 0,
                title: prompt::title(&seen.issue.title),
                quiet_in: 0,
                editing_for: 0,
                session: None,
                runners: pinned.map(str::to_owned).into_iter().collect(),
                condition: self.hold(&seen.standing),
            })
        };
        let presence = match &seen.standing {
            Standing::Closed => Presence::Gone,
            _ if seen.id != *id => Presence::Unrequested,
            Standing::Aside(_) => Presence::Unrequested,
            Standing::Unreadable(_) => requested(None),
            Standing::Todo(facts) => requested(self.rules().pinned(facts)),
        };
        Observation { presence, ..Observation::gone(id.clone()) }
    }
}

impl SeenIssue {
    fn new(issue: &Summary, standing: Standing) -> Self {
        Self { id: TaskId::from(issue.reference.to_string()), issue: issue.clone(), standing }
    }

    pub fn is_requested(&self) -> bool {
        matches!(self.standing, Standing::Todo(_) | Standing::Unreadable(_))
    }
}

impl Survey {
    pub fn problem(&self) -> Option<String> {
        let hidden = (self.hidden > 0).then(|| {
            format!(
                "{} item(s) cannot be read, and are held; give the token access to their repositories",
                self.hidden
            )
        });
        self.misses.problems.iter().cloned().chain(hidden).reduce(|all, next| format!("{all}; {next}"))
    }
}
