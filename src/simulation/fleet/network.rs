//! The way between a machine and etcd. A transaction is sent, lands and is answered at three different times.

use super::*;

/// How long the real client takes to notice that nothing comes back.
const PATIENCE: Millis = 5 * SECOND;

#[derive(Default)]
pub struct Link {
    /// The revision at which it joined, while it is connected.
    session: Option<Revision>,
    pub cut_until: Millis,
    /// A watch brings its changes in order.
    last_change_at: Millis,
    /// Counts the times that it has fallen silent, and been heard again.
    silences: u64,
}

impl World {
    fn reaches_etcd(&self, n: usize) -> bool {
        self.time >= self.nodes[n].link.cut_until.max(self.etcd_down_until)
    }

    pub(super) fn connect(&mut self, n: usize) {
        if !self.reaches_etcd(n) {
            self.feed(n, Input::Fleet(FleetNews::Lost { reason: "etcd cannot be reached".into() }));
            let left = self.nodes[n].link.cut_until.max(self.etcd_down_until) - self.time;
            return self.in_daemon(n, left.min(MINUTE), move |world| world.connect(n));
        }
        let joined = self.etcd.join(&self.nodes[n].name());
        self.send_changes();
        let link = &mut self.nodes[n].link;
        (link.session, link.silences) = (Some(self.etcd.revision), link.silences + 1);
        self.feed(n, Input::Fleet(joined));
    }

    /// Its lease ends, unless it joins again first.
    pub(super) fn fall_silent(&mut self, n: usize) {
        if self.nodes[n].link.session.take().is_none() {
            return;
        }
        let (silences, name) = (self.nodes[n].link.silences, self.nodes[n].name());
        let left = (self.etcd_down_until - self.time).max(0) + self.random.i64(LEASE * 2 / 3..LEASE);
        self.after(left, move |world| {
            if world.nodes[n].link.silences == silences {
                world.etcd.write(vec![(FleetKey::Online(name), None)], world.time);
                world.send_changes();
            }
        });
    }

    /// Until the daemon notices, it goes on with a replica that is behind.
    pub(super) fn disconnect(&mut self, n: usize) {
        if self.nodes[n].link.session.is_some() {
            self.fall_silent(n);
            let noticed_in = (self.nodes[n].asleep_until - self.time).max(0) + self.random.i64(0..PATIENCE);
            self.in_daemon(n, noticed_in, move |world| {
                world.feed(n, Input::Fleet(FleetNews::Lost { reason: "etcd has not answered".into() }));
                world.in_daemon(n, 100, move |world| world.connect(n));
            });
        }
    }

    pub(super) fn partition(&mut self, n: usize, until: Millis) {
        self.nodes[n].link.cut_until = until;
        self.disconnect(n);
    }

    pub(super) fn stop_etcd(&mut self, until: Millis) {
        self.etcd_down_until = until;
        (0..NAMES.len()).for_each(|n| self.disconnect(n));
    }

    pub(super) fn expire_leases(&mut self) {
        self.etcd.expire(self.time);
        self.send_changes();
        self.after(5 * MINUTE, Self::expire_leases);
    }

    pub(super) fn transact(&mut self, n: usize, transaction: Transaction) {
        self.ledger.activity +=
            u64::from(transaction.subject != Subject::Member && !transaction.writes.is_empty());
        let session = transaction.session;
        let is_lost = !transaction.writes.is_empty() && self.chance(self.trouble / 2.0);
        if self.nodes[n].link.session != Some(session) {
            return;
        }
        if is_lost && self.random.bool() {
            return self.disconnect(n);
        }
        // One that is given up on may land long after.
        let longest = if is_lost && self.random.bool() { 2 * MINUTE } else { 10 };
        let delay = self.random.i64(1..longest);
        self.after(delay, move |world| {
            if world.time >= world.etcd_down_until {
                let answer = world.etcd.transact(transaction, world.time);
                world.send_changes();
                let delay = world.random.i64(1..10);
                world.tell(n, session, delay, answer);
            }
        });
        if is_lost {
            self.disconnect(n);
        }
    }

    fn send_changes(&mut self) {
        for change in self.etcd.take_changes() {
            self.log(&change);
            for n in 0..NAMES.len() {
                let Some(session) = self.nodes[n].link.session else { continue };
                let longest = if self.fault() { 3 * SECOND } else { 10 };
                let link = &mut self.nodes[n].link;
                link.last_change_at = link.last_change_at.max(self.time + self.random.i64(1..longest));
                let delay = link.last_change_at - self.time;
                self.tell(n, session, delay, change.clone());
            }
        }
    }

    fn tell(&mut self, n: usize, session: Revision, delay: Millis, news: FleetNews) {
        self.in_daemon(n, delay, move |world| {
            if world.nodes[n].link.session == Some(session) {
                world.feed(n, Input::Fleet(news));
            }
        });
    }
}
