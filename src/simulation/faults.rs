//! What breaks from outside. Crashes within a step, lost acknowledgements and late writes are in `daemon` and `tab`.

use super::*;

impl World {
    pub(super) fn break_something(&mut self) {
        let span = [5 * SECOND, 3 * MINUTE, 40 * MINUTE][self.random.usize(..3)];
        let until = self.time + self.random.i64(0..span);
        let fault = self.random.u8(..41);
        self.log(("fault", fault, until));
        match fault {
            0 | 1 => self.crash(),
            2..5 => {
                self.random.choice(self.alive_runs()).into_iter().for_each(|run| self.kill_supervisor(run))
            }
            5 | 6 => self.reboot(),
            7 | 8 => self.tab.closed_until = until,
            9 | 10 => self.tab.frozen_until = until,
            11 | 12 => self.tab.doubled_until = until,
            13 | 14 => self.tab.bridge_life += 1,
            15 | 16 => self.provider.outage_until = until,
            17 => self.runs.program_missing_until = until,
            18 | 19 => self.tab.channel_down_until = until,
            20 | 21 => self.sleep(3 * (until - self.time)),
            22 | 23 => {
                self.wall_skew += self.random.i64(-DAY / 4..2 * DAY);
                self.ledger.has_clock_jumped = true;
            }
            24 => self.provider.model_limit_until = until,
            25 | 26 => self.provider.lapsed_until = until,
            27..30 => self.spoil_a_request_or_a_session(),
            30 | 31 => {
                let source = [NOTES, BOARD, MAIL][self.random.usize(..3)];
                self.hang(source, until);
            }
            32..35 => self.rename_watchers(),
            35 => self.disable_a_watcher(until),
            36 | 37 => self.fill_disk(),
            38 | 39 => {
                self.random.choice(self.alive_runs()).into_iter().for_each(|run| self.delete_folder(run))
            }
            _ => self.damage_store(),
        }
    }

    fn reboot(&mut self) {
        self.crash();
        self.alive_runs().into_iter().for_each(|run| self.kill_supervisor(run));
    }

    /// The daemon leaves at its next commit, and the runs go on with nowhere to write.
    fn fill_disk(&mut self) {
        self.alive_runs().into_iter().for_each(|run| self.cut_output(run));
        if self.random.bool() {
            self.crash();
        }
    }

    /// Everything on this machine stands still, the tab too.
    pub(super) fn sleep(&mut self, span: Millis) {
        self.time += span;
        self.slept += span;
        let agenda = std::mem::take(&mut self.agenda).into_iter();
        self.agenda = agenda.map(|((at, order), action)| ((at + span, order), action)).collect();
    }

    pub(super) fn damage_store(&mut self) {
        // A documented limit: a lost store takes the watchers' earlier names with it.
        // And in a fleet, an ask that the new store cannot tell from a served one waits for `retry`.
        if self.renamings > 0 || self.policy.fleet.is_some() {
            return;
        }
        self.crash();
        self.daemon.disk.clear();
        self.daemon.is_damaged = true;
        self.record_damage();
    }

    pub(super) fn heal(&mut self) {
        self.log("healed");
        self.trouble = 0.0;
        self.provider.odd_requests.clear();
        self.provider.broken_sessions.clear();
        self.start_daemon();
    }
}
