//! Refusing a request that was written or edited by somebody who may not ask.

use super::Machine;
use crate::core::{Event, Gate, Hold, NoticeKind, Queued, Request, Steady, Task};
use crate::limits::MAX_FOREIGN_TEXTS_REMEMBERED;

impl Machine {
    /// The row has to remember them, since our own next write will name the owner as the last editor.
    pub(super) fn note_authors(&mut self, task: &mut Task, request: &Request) {
        let unseen = Vec::from_iter(task.ask.unseen(request).map(|text| (text.clone(), false)));
        if !unseen.is_empty() {
            let seen = task.ask.foreign.get_or_insert_default();
            seen.splice(..0, unseen);
            seen.truncate(MAX_FOREIGN_TEXTS_REMEMBERED);
            self.save(task);
        }
    }

    /// Nothing is written to such a request.
    pub(super) fn is_refused(&self, task: &Task) -> bool {
        not_allowed(self, task, self.now.steady).is_some()
    }

    pub(super) fn announce_refusal(&mut self, mut task: Task, queued: Queued) {
        if !queued.is_announced {
            self.fire(&mut task, Event::Updated(Queued { is_announced: true, ..queued }));
            self.notify(NoticeKind::NotAllowed, &task.party(), None);
        }
    }
}

pub(super) fn not_allowed(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let allowed = machine.policy.watcher(&task.watcher)?.allow_from.as_ref()?;
    let user = &task.ask.unaccepted().find(|text| !allowed.contains(&text.user))?.user;
    let reason =
        format!("the user {user} has written or edited it, and is not in allowFrom; `retry` runs it");
    Some(Hold::new(Gate::NotAllowed, reason, None))
}
