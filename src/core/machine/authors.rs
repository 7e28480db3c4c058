//! Refusing a request that was written or edited by somebody who may not ask.

use super::Machine;
use crate::core::{Authors, Event, ForeignText, Gate, Hold, NoticeKind, Queued, Request, Steady, Task};

impl Machine {
    /// The row has to remember them, since our own next write will name the owner as the last editor.
    pub(super) fn note_authors(&mut self, task: &mut Task, request: &Request) {
        let follow_ups = request.follow_ups.iter().filter_map(|id| self.rows.task(id));
        let hidden = follow_ups.flat_map(|other| other.ask.refused().to_vec()).filter(|text| text.is_root);
        let hidden = hidden.map(|text| ForeignText { is_root: false, ..text });
        let mut authors = task.ask.authors.take().unwrap_or_default();
        authors.update(request.foreign.iter().cloned().chain(hidden).collect());
        task.ask.authors = Some(authors).filter(|authors| *authors != Authors::default());
        self.save(task);
    }

    /// Whether only `retry` or the config can let it go, whatever becomes of the blocks under it.
    pub(super) fn is_refused_for_good(&self, task: &Task) -> bool {
        task.ask.refused().iter().any(|text| text.is_root)
            && not_allowed(self, task, self.now.steady).is_some()
    }

    /// It gets no status. But one that we have written before must not go on giving a false reason.
    pub(super) fn refuse(&mut self, mut task: Task, queued: Queued, hold: Hold) {
        let is_labelled = self.shows(&task).is_some_and(|(status, _)| status.is_open());
        // A write would make the owner its last editor, and hide the stranger from the fleet's other machines.
        self.label(&task, (is_labelled && !self.is_in_fleet()).then_some(hold.reason));
        if !queued.is_announced {
            self.fire(&mut task, Event::Updated(Queued { is_announced: true, ..queued }));
            self.notify(NoticeKind::NotAllowed, &task.party(), None);
        }
    }
}

pub(super) fn not_allowed(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let allowed = machine.policy.watcher(&task.watcher)?.allow_from.as_ref()?;
    let user = &task.ask.refused().iter().find(|text| !allowed.contains(&text.user))?.user;
    let reason =
        format!("the user {user} has written or edited it, and is not in allowFrom; `retry` runs it");
    Some(Hold::new(Gate::NotAllowed, reason, None))
}
