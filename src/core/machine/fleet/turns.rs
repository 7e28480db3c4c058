//! Claims on what has no task yet: a typed command before it is obeyed, and a block before its source creates it.

use super::Change;
use super::holds::ClaimState;
use crate::core::{
    Ask, Command, FleetKey, Gate, Hold, MINUTE, Machine, Millis, Observation, Served, Steady, Subject, Task,
    TaskId, UnreadyItem, Verb,
};

/// Its source has not asked for this long, so it no longer wants to know.
const FORGOTTEN_AFTER: Millis = 5 * MINUTE;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Turn {
    Ours,
    /// Another machine has dealt with it, or has begun to and is away.
    Theirs,
    Undecided(Hold),
}

#[derive(Debug)]
pub(super) struct Wanted {
    /// What it would be as a task. Its source is swept when the turn changes.
    task: Task,
    /// The task that a command is about. The machine that has served that one is the one to obey.
    about: Option<TaskId>,
    turn: Turn,
    /// For `explain`.
    item: UnreadyItem,
    /// The step in which it was last wanted.
    wanted_in: u64,
    forget_at: Steady,
}

impl Machine {
    /// Whether this machine is to create the block of a task. `Input::WantTurn` has that decided.
    pub fn turn(&self, id: &TaskId) -> Turn {
        match self.fleet.turns.get(id) {
            _ if !self.is_in_fleet() => Turn::Ours,
            Some(wanted) => wanted.turn.clone(),
            // Its task has a claim of its own to win.
            None if self.rows.open_task(id).is_some() => Turn::Ours,
            None => Turn::Undecided(self.no_fleet().unwrap_or_else(undecided)),
        }
    }

    pub(in crate::core::machine) fn want_turn(&mut self, mut task: Task, about: Option<TaskId>) {
        if !self.is_in_fleet() {
            return;
        }
        let (id, forget_at) = (task.id.clone(), self.now.steady + FORGOTTEN_AFTER);
        let before = self.fleet.turns.remove(&id);
        task.stamp = before.as_ref().map_or(self.now.wall, |before| before.task.stamp);
        let item = UnreadyItem { watcher: task.watcher.clone(), id: id.clone(), hold: None };
        let turn = before.as_ref().map_or_else(|| self.turn(&id), |before| before.turn.clone());
        if let Some(before) = before {
            self.fleet.timers.remove(&(before.forget_at, Subject::Task(id.clone())));
        }
        self.fleet.timers.insert((forget_at, Subject::Task(id.clone())));
        self.fleet
            .turns
            .insert(id.clone(), Wanted { task, about, turn, item, wanted_in: self.tick, forget_at });
        self.update_turn(&id);
        self.fleet.due.insert(Subject::Task(id));
    }

    /// Whether this machine is the one to obey. Every machine sees the command, and `/retry` must not pay twice.
    pub(in crate::core::machine) fn wins_command(
        &mut self,
        task: &Task,
        command: &Command,
        observation: &Observation,
    ) -> bool {
        let runs_here = |id: &TaskId| self.rows.open_task(id).is_some_and(|task| task.state().has_process());
        // These spend nothing, and a run that is here must be stoppable without etcd.
        let is_for_our_run = matches!(command.verb, Verb::Stop | Verb::Approve | Verb::Deny)
            && command.above.iter().any(runs_here);
        if !self.is_in_fleet() || is_for_our_run && self.fleet_trouble().is_some() {
            return true;
        }
        let ask = Ask {
            digest: command.digest,
            asked_at: observation.asked_at,
            command: Some(command.verb),
            ..Ask::default()
        };
        let watcher = command.watcher.clone();
        self.want_turn(Task { ask, watcher, fleet: None, ..task.clone() }, command.nearest_task.clone());
        self.turn(&task.id) == Turn::Ours
    }

    /// A command that a whole sweep has not found has its status, or is gone.
    pub(in crate::core::machine) fn forget_finished_commands(&mut self, source: &str, ticket: u64) {
        if self.is_reachable(source) {
            let is_finished = |_: &TaskId, it: &mut Wanted| {
                it.task.ask.command.is_some() && it.task.source == source && it.wanted_in <= ticket
            };
            let finished = self.fleet.turns.extract_if(.., is_finished);
            self.fleet.due.extend(finished.map(|(id, _)| Subject::Task(id)));
        }
    }

    /// The commands that wait for their turn, or are left to another machine.
    pub(in crate::core::machine) fn undecided_commands(&self) -> impl Iterator<Item = &UnreadyItem> {
        let commands = self.fleet.turns.values().filter(|wanted| wanted.task.ask.command.is_some());
        commands.map(|wanted| &wanted.item).filter(|item| item.hold.is_some())
    }

    pub(super) fn keys_of_turn(&self, id: &TaskId) -> Vec<FleetKey> {
        let ids = self.fleet.turns.get(id).into_iter().flat_map(|wanted| [Some(id), wanted.about.as_ref()]);
        ids.flatten().cloned().map(FleetKey::Claim).collect()
    }

    pub(super) fn update_turn(&mut self, id: &TaskId) {
        let Some(wanted) = self.fleet.turns.get(id) else { return };
        if wanted.forget_at <= self.now.steady || self.rows.open_task(id).is_some() {
            self.fleet.turns.remove(id);
            return;
        }
        let turn = self.decide_turn(wanted).unwrap_or_else(|| Turn::Undecided(undecided()));
        if turn != wanted.turn && !matches!(turn, Turn::Undecided(_)) {
            self.request_sweep(&wanted.task.source.clone());
        }
        if let Some(wanted) = self.fleet.turns.get_mut(id) {
            wanted.item.hold = if let Turn::Undecided(hold) = &turn { Some(hold.clone()) } else { None };
            wanted.turn = turn;
        }
    }

    /// `None` if it is there for the taking.
    fn decide_turn(&self, Wanted { task, about, .. }: &Wanted) -> Option<Turn> {
        let replica = &self.fleet.replica;
        let wait_for =
            |name: &str| Turn::Undecided(Hold::new(Gate::Elsewhere, format!("it is left to {name}"), None));
        if let Some(hold) = self.no_fleet() {
            return Some(Turn::Undecided(hold));
        }
        if !self.keys_of_turn(&task.id).iter().all(|key| replica.knows(key)) {
            return Some(Turn::Undecided(undecided()));
        }
        let served = |id: &TaskId| replica.claim(id)?.served.as_ref();
        if task.ask.command.is_some() {
            let is_same =
                |served: &&Served| served.digest == task.hex_digest() && served.asked_at >= task.ask.asked_at;
            if let Some(served) = served(&task.id).filter(is_same) {
                return Some(if served.machine == self.me() { Turn::Ours } else { Turn::Theirs });
            }
            let served = served(about.as_ref()?).filter(|served| served.machine != self.me())?;
            let is_there = self.is_running(served) || self.can_serve(&served.machine, &task.watcher);
            // No other machine has the run's journal.
            let is_only_its = task.ask.command == Some(Verb::Undo) && served.run.is_some();
            return (is_there || is_only_its).then(|| wait_for(&served.machine));
        }
        match self.claim_state(task, &task.id) {
            ClaimState::Served(it) if it.ended_at.is_some() || !replica.is_online(&it.machine) => {
                Some(Turn::Theirs)
            }
            ClaimState::Free if self.holds_claim(task, &task.id) => Some(Turn::Ours),
            ClaimState::Free => {
                // A machine that could not run it leaves it to one that can, if there is one.
                let able =
                    replica.members().map(|(name, _)| name).find(|name| self.can_serve(name, &task.watcher));
                let able = able.filter(|_| !self.can_serve(self.me(), &task.watcher));
                self.shown_by_another(task).or(able).map(wait_for)
            }
            _ => self.hold_of_claim(task, &task.id).map(Turn::Undecided),
        }
    }

    pub(super) fn take_turn(&mut self, id: &TaskId) -> Option<Change> {
        let wanted = self.fleet.turns.get(id).filter(|wanted| self.decide_turn(wanted).is_none())?;
        let mut task = wanted.task.clone();
        task.stamp = self.fleet.replica.claim(id).map_or(task.stamp, |claim| task.stamp.max(claim.stamp + 1));
        self.fleet.turns.get_mut(id)?.task.stamp = task.stamp;
        if task.ask.command.is_some() {
            return Some(Change::of_claim(id, self.claim_as_served(&task, id, None)));
        }
        Some(self.claim_to_wait(&task))
    }
}

fn undecided() -> Hold {
    Hold::new(Gate::Starting, "the fleet has not decided yet which machine takes it", None)
}
