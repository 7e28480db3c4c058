//! A sweep: a round of delivery on each line, and the runs' requests for approval.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Mailboxes;
use super::config::{Mailbox, approvals_dir};
use super::delivery::{self, LIMITS};
use super::line::Line;
use super::mail::Folder;
use crate::core::{
    Hold, Input, KILL_SWITCH, Observation, Obstacle, Plan, Presence, State, TaskId, UnreadyItem, wall_clock,
};
use crate::km::approvals::ApprovalFolder;
use crate::km::bridge::Client;
use crate::km::mcp::GraphAccess;
use crate::limits::APPROVAL_LIFETIME;
use crate::sources::tab::switch;
use crate::sources::{Context, Findings, blocking};
use crate::util::private_file;

/// For a share that hangs, or a tab that is frozen.
const PATIENCE: Duration = Duration::from_secs(10);

/// What is wrong with a line.
pub enum Trouble {
    /// Nothing could be sent, so nothing is started.
    Ours(String),
    Theirs(String),
    /// Another machine of the fleet has the mailbox, or may have.
    NotOurs(Hold),
}

impl Mailboxes {
    pub(super) async fn look(&self, plan: Plan) -> Findings {
        let (config, mut findings) = (self.context.config(), Findings::default());
        let mut problems: BTreeMap<String, Vec<String>> = BTreeMap::new();
        self.watch_approvals().await;
        let approvals = self.take_approvals().await;
        for (watcher, trouble) in self.fetch(true).await {
            let problem = match trouble {
                Trouble::Theirs(problem) => problem,
                Trouble::NotOurs(hold) => {
                    let (id, hold) = (watcher.as_str().into(), Some(hold));
                    findings.sweep.unready.push(UnreadyItem { watcher, id, hold });
                    continue;
                }
                Trouble::Ours(reason) => {
                    let obstacle = Obstacle::new("mail-folder", &reason);
                    findings.sweep.obstacles_by_watcher.insert(watcher.clone(), obstacle);
                    reason
                }
            };
            problems.entry(watcher).or_default().push(problem);
        }
        findings.sweep.observations = self.returned(plan.tasks).await;
        let mut notes: Option<Result<Client, Obstacle>> = None;
        for (watcher, mailbox) in config.watchers_of::<Mailbox>() {
            let of_watcher = problems.entry(watcher.name.clone()).or_default();
            of_watcher.extend(
                approvals.as_ref().err().map(|cause| format!("cannot read requests for approval: {cause}")),
            );
            if mailbox.graph != GraphAccess::None {
                if notes.is_none() {
                    notes = Some(self.reach_notes().await);
                }
                if let Some(Err(obstacle)) = &notes {
                    of_watcher.push(obstacle.reason.clone());
                    let obstacle = Obstacle { stops_messages: false, ..obstacle.clone() };
                    findings.sweep.obstacles_by_watcher.entry(watcher.name.clone()).or_insert(obstacle);
                }
            }
            of_watcher.dedup();
        }
        let problems = problems.into_iter().filter(|(_, problems)| !problems.is_empty());
        Findings { problems: problems.map(|(watcher, all)| (watcher, all.join("; "))).collect(), ..findings }
    }

    /// The parked answers whose peers are back in the config.
    async fn returned(&self, tasks: Vec<TaskId>) -> Vec<Observation> {
        let config = self.context.config();
        (self.context)
            .ask(move |machine| {
                let parked = tasks
                    .iter()
                    .filter_map(|id| machine.rows().open_task(id))
                    .filter(|task| task.state() == State::Parked);
                let back = parked.filter(|task| Line::of(&config, &task.thread).is_some());
                back.map(|task| Observation {
                    presence: Presence::Unread,
                    ..Observation::gone(task.id.clone())
                })
                .collect()
            })
            .await
    }

    /// A run that is promised the notes is not paid for while they are out of reach.
    pub(super) async fn reach_notes(&self) -> Result<Client, Obstacle> {
        let reach = async {
            let client = self.tab.connect().await?;
            Ok((switch::halt(&client).await?, client))
        };
        match timeout(PATIENCE, reach).await {
            Ok(Ok((None, client))) => Ok(client),
            Ok(Ok((Some(reason), _))) => Err(Obstacle::new(KILL_SWITCH, reason)),
            Ok(Err(error)) => Err(self.tab.obstacle(&error).await),
            Err(_) => Err(Obstacle::new("no-tab", "the tab does not answer")),
        }
    }

    /// The lines go side by side, so one that is slow holds up no other's mail. Gives the troubles by watcher.
    pub(super) async fn fetch(&self, keep_watching: bool) -> Vec<(String, Trouble)> {
        let (mut lines, mut rounds) = (Line::all(&self.context.config()), JoinSet::new());
        let not_ours = self.context.ask(|machine| machine.watchers_not_ours()).await;
        lines.retain(|line| !not_ours.contains_key(&line.watcher.name));
        self.memory.lock().lines.retain(|name, _| lines.iter().any(|line| line.name() == *name));
        for (place, line) in lines.into_iter().enumerate() {
            let memory = self.memory.lock().lines.entry(line.name()).or_default().clone();
            let (context, changed) = (self.context.clone(), self.changed.clone());
            rounds.spawn(async move {
                let (watcher, peer) = (line.watcher.name.clone(), line.peer.handle.clone());
                // A round that outlasts our patience goes on by itself, or its mail would never reach the store.
                let mut has_begun = false;
                let round = async {
                    let memory = memory.lock_owned().await;
                    has_begun = true;
                    tokio::spawn(fetch_line(context, line, memory, keep_watching, changed.clone())).await
                };
                let round = timeout(PATIENCE, round).await;
                if !has_begun {
                    changed.notify_one();
                }
                let trouble = match round {
                    Ok(Ok(Ok(problem))) => {
                        problem.map(|problem| Trouble::Theirs(format!("from {peer}: {problem}")))
                    }
                    Ok(Ok(Err(reason))) => Some(Trouble::Ours(reason)),
                    Ok(Err(_)) | Err(_) => {
                        Some(Trouble::Theirs(format!("from {peer}: the folders are slow to answer")))
                    }
                };
                (place, trouble.map(|trouble| (watcher, trouble)))
            });
        }
        let in_order: BTreeMap<usize, Option<(String, Trouble)>> =
            rounds.join_all().await.into_iter().collect();
        let not_ours = not_ours.into_iter().map(|(watcher, hold)| (watcher, Trouble::NotOurs(hold)));
        in_order.into_values().flatten().chain(not_ours).collect()
    }

    async fn watch_approvals(&self) {
        let (folder, changed) = (approvals_dir(&self.context.config()), self.changed.clone());
        let kept = self.memory.lock().approvals_watch.take();
        let watch = blocking(move || {
            private_file::create_dir_durably(&folder)?;
            Ok(Folder(folder).watch(kept, &[Vec::new()], &changed))
        });
        let watch = watch.await.ok().flatten();
        self.memory.lock().approvals_watch = watch;
    }

    /// A request's file goes once its row is committed.
    pub(super) async fn take_approvals(&self) -> io::Result<()> {
        let (config, mut taken) = (self.context.config(), Vec::new());
        let folder = ApprovalFolder(approvals_dir(&config));
        let read = folder.clone();
        for (id, request) in blocking(move || read.requests()).await? {
            match Line::of(&config, &request.thread) {
                Some((line, thread)) => {
                    let input =
                        Input::ApprovalAsked { id, address: line.address(thread), text: request.text };
                    self.context.scheduler.tell(input);
                }
                // Its watcher may be back before it lapses.
                None if id.created_at() + APPROVAL_LIFETIME > wall_clock() => continue,
                None => {}
            }
            taken.push(id);
        }
        if taken.is_empty() {
            return Ok(());
        }
        self.context.ask_after_commit(|_| ()).await;
        blocking(move || taken.into_iter().try_for_each(|id| folder.remove(id))).await
    }
}

/// Gives the round's problem, and notifies `changed` if there is more to fetch.
async fn fetch_line(
    context: Arc<Context>,
    line: Line,
    mut memory: OwnedMutexGuard<delivery::Memory>,
    keep_watching: bool,
    changed: Arc<Notify>,
) -> Result<Option<String>, String> {
    let (mirror, on_change) = (line.mirror.clone(), keep_watching.then(|| changed.clone()));
    let cannot = |cause: io::Error| format!("cannot keep mail in {}: {cause}", mirror.0.display());
    let delivered = blocking(move || {
        Ok(line.open().map(|()| (delivery::deliver(&line, LIMITS, &mut memory, on_change.as_ref()), memory)))
    });
    // The lock is kept to the end, so that no other round finds a message on its way between two shelves.
    let (round, memory) = delivered.await.map_err(cannot)??;
    let round = round.map_err(cannot)?;
    let (has_more, problem, mut letters) = (round.has_more, round.problem(), round.letters);
    if !letters.is_empty() {
        context
            .scheduler
            .tell(Input::PeerMessages(letters.iter().map(|(_, _, letter)| letter.clone()).collect()));
        let taken = context.ask_after_commit(move |machine| {
            letters.retain(|(_, _, letter)| machine.has_taken(letter));
            letters
        });
        let (taken, settling) = (taken.await, mirror.clone());
        let settle = move || {
            let _memory = memory;
            taken.iter().try_for_each(|(thread, id, _)| settling.settle(thread, id))
        };
        blocking(settle).await.map_err(cannot)?;
    }
    if has_more {
        changed.notify_one();
    }
    Ok(problem)
}
