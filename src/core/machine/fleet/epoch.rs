//! Finding out that etcd has lost claims, because it was restored from a snapshot or emptied.

use super::{Change, Link};
use crate::core::{
    Epoch, Fact, FactKey, FleetKey, FleetValue, Key, KnownFleet, Machine, NoticeKind, Party, Revision, Row,
    RunId, Wall,
};

impl Machine {
    pub(super) fn known_fleet(&self) -> Option<&KnownFleet> {
        if let Fact::Fleet(known) = self.rows.facts.get(&FactKey::Fleet)? { Some(known) } else { None }
    }

    /// Every start writes this key too, so a lost claim of this machine's shows in it, whatever etcd has had since.
    fn own_revision(&self) -> Revision {
        self.fleet.replica.revision_of(&FleetKey::Member(self.me().into()))
    }

    pub(super) fn rolled_back_epoch(&self, session: Revision) -> Option<RunId> {
        let known = self.known_fleet()?;
        let lacks_our_write = known.name == self.me() && self.own_revision() < known.written;
        (session <= known.seen || lacks_our_write).then_some(known.epoch)
    }

    /// Whether etcd's history is the one that this machine knows.
    pub(super) fn has_epoch(&self) -> bool {
        let Link::Up { rolled_back, .. } = self.fleet.link else { return false };
        let current = self.fleet.replica.epoch().map(|epoch| epoch.id);
        current.is_some() && current != rolled_back && current == self.known_fleet().map(|known| known.epoch)
    }

    /// Claims from before then may be missing.
    pub fn fleet_restored_at(&self) -> Option<Wall> {
        self.fleet.replica.epoch()?.restored_at
    }

    pub(super) fn remember_revisions(&mut self) {
        if let Some(epoch) = self.known_fleet().map(|known| known.epoch).filter(|_| self.has_epoch()) {
            self.remember_epoch(epoch);
        }
    }

    fn remember_epoch(&mut self, epoch: RunId) {
        let (seen, written) = (self.fleet.replica.revision, self.own_revision());
        let since = self
            .known_fleet()
            .filter(|known| known.epoch == epoch)
            .map_or(self.now.wall, |known| known.since);
        let known = KnownFleet { epoch, seen, name: self.me().into(), written, since };
        if self.known_fleet() != Some(&known) {
            self.put(Row::Fact(Fact::Fleet(known)));
        }
    }

    pub(super) fn settle_epoch(&mut self) -> Option<Change> {
        if self.has_epoch() || self.fleet.replica.is_unreadable(&FleetKey::Epoch) {
            return None;
        }
        let known = self.known_fleet().map(|known| known.epoch);
        // A later epoch that knows of no loss was begun by a new machine, on an etcd that had been emptied.
        let is_successor =
            |epoch: &&Epoch| known.is_none_or(|known| epoch.id > known && epoch.restored_at.is_some());
        let Some(epoch) = self.fleet.replica.epoch().filter(is_successor).cloned() else {
            let begun = self.new_id();
            let id =
                known.map_or(begun, |known| begun.max(RunId::new(known.created_at() + 1, begun.to_bits())));
            let epoch = Epoch {
                id,
                restored_at: known.map(|_| self.now.wall),
                found_by: known.map(|_| self.me().into()),
            };
            return Some(Change::swapping(FleetKey::Epoch, Some(FleetValue::Epoch(epoch))));
        };
        if known.is_some() {
            // A pause that is missing now has not been lifted.
            let shared = self.rows.facts.keys().filter(|key| matches!(key, FactKey::SharedPause(_)));
            Vec::from_iter(shared.cloned()).into_iter().for_each(|key| self.delete(Key::Fact(key)));
        }
        if epoch.found_by.as_deref() == Some(self.me()) && known.is_some() {
            self.notify(NoticeKind::FleetRestored, &Party::default(), None);
        }
        self.remember_epoch(epoch.id);
        self.look_at_fleet_again();
        None
    }
}
