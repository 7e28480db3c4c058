//! A fleet of one, whose etcd never fails. It takes every source and every fault of this world through the claims.

use super::*;

const NAME: &str = "alone";

impl World {
    pub(super) fn join_a_fleet(&mut self) {
        self.policy.fleet = Some(FleetPolicy { name: NAME.into(), lease_ms: 15 * SECOND });
    }

    pub(super) fn connect_to_etcd(&mut self) {
        if self.policy.fleet.is_some() {
            let joined = self.etcd.join(NAME);
            self.etcd.take_changes();
            self.feed(Input::Fleet(joined));
        }
    }

    pub(super) fn transact(&mut self, transaction: Transaction) {
        self.in_daemon(1, |world| {
            world.etcd.expire(world.time);
            let answer = world.etcd.transact(transaction, world.time);
            let life = world.daemon.life;
            for news in world.etcd.take_changes().into_iter().chain([answer]) {
                if world.daemon.life == life {
                    world.feed(Input::Fleet(news));
                }
            }
        });
    }
}
