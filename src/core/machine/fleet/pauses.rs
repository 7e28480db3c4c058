//! Keeping the pauses the same on every machine. A stored fact says which pause both sides last had, and so which side
//! has changed since, even if that was while etcd or the daemon was away.

use std::collections::BTreeSet;

use super::Change;
use crate::core::{
    Address, Fact, FactKey, FleetKey, FleetValue, Key, Machine, Party, Pause, Row, Scope, SharedPause,
};

impl Machine {
    pub(super) fn shared_scopes(&self) -> BTreeSet<Scope> {
        let theirs = self.fleet.replica.all_from(FleetKey::Pause(Scope::All));
        let theirs =
            theirs.filter_map(|(key, _)| if let FleetKey::Pause(scope) = key { Some(scope) } else { None });
        let agreed = self.rows.facts.keys();
        let agreed =
            agreed.filter_map(|key| if let FactKey::SharedPause(scope) = key { Some(scope) } else { None });
        self.rows.pauses.keys().chain(theirs).chain(agreed).cloned().collect()
    }

    pub(super) fn share_pause(&mut self, scope: &Scope) -> Option<Change> {
        let (key, fact_key) = (FleetKey::Pause(scope.clone()), FactKey::SharedPause(scope.clone()));
        let agreed = |since| Fact::SharedPause { scope: scope.clone(), since };
        let was_agreed = |since| self.rows.facts.get(&fact_key) == Some(&agreed(since));
        match (self.rows.pauses.get(scope).cloned(), self.fleet.replica.pause(scope).cloned()) {
            _ if self.fleet.replica.is_unreadable(&key) => None,
            (None, None) => {
                if self.rows.facts.contains_key(&fact_key) {
                    self.delete(Key::Fact(fact_key));
                }
                None
            }
            (Some(ours), None) if was_agreed(ours.since) => {
                // The machine that has lifted it takes the note back, if it knows of one.
                let receipt = ours.receipt.clone().filter(|_| self.shared(&ours).receipt.is_none());
                self.lift(vec![Pause { receipt, ..ours }]);
                None
            }
            (Some(ours), None) => Some(Change::swapping(key, Some(FleetValue::Pause(self.shared(&ours))))),
            (None, Some(theirs)) => {
                let pause = local(scope, &theirs);
                let is_our_own = theirs.machine == self.me() && self.rows.has_resumed(&pause);
                if !was_agreed(theirs.since) && !is_our_own {
                    self.put(Row::Pause(pause));
                    return None;
                }
                let mut change = Change::swapping(key, None);
                if let Scope::Thread(thread) = scope {
                    change.writes.push((FleetKey::Wakes(thread.clone()), None));
                }
                Some(change)
            }
            (Some(ours), Some(theirs)) => {
                if !was_agreed(theirs.since) {
                    self.put(Row::Fact(agreed(theirs.since)));
                }
                let receipt = ours.receipt.clone().or(theirs.receipt.clone());
                let merged = Pause { since: theirs.since, receipt, ..ours.clone() };
                let shared = self.shared(&merged);
                if merged != ours {
                    self.put(Row::Pause(merged));
                }
                (theirs.receipt.is_none() && shared.receipt.is_some())
                    .then(|| Change::swapping(key, Some(FleetValue::Pause(shared))))
            }
        }
    }

    fn shared(&self, pause: &Pause) -> SharedPause {
        let address = pause.address.as_ref();
        let peer = address.and_then(|address| address.party.peer.clone());
        SharedPause {
            machine: self.me().into(),
            since: pause.since,
            after_wakes: pause.after_wakes,
            source: address.map(|address| address.source.clone()),
            watcher: address.map(|address| address.party.watcher.clone()),
            // Only the mailbox's own machine writes to a peer.
            receipt: pause.receipt.clone().filter(|_| peer.is_none()),
            peer,
        }
    }
}

fn local(scope: &Scope, shared: &SharedPause) -> Pause {
    let SharedPause { since, after_wakes, source, watcher, peer, receipt, .. } = shared.clone();
    let address = match (scope.clone(), source, watcher) {
        (Scope::Thread(thread), Some(source), Some(watcher)) => {
            Some(Address { thread, source, party: Party { watcher, peer } })
        }
        _ => None,
    };
    Pause { scope: scope.clone(), since, address, after_wakes, receipt }
}
