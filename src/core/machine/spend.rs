//! What runs have used, and the day's cost.

use super::Machine;
use crate::core::{CounterName, DAY, Report, Row, SessionUsage, Steady, Usage, Wall};
use crate::limits::RETENTION;

impl Machine {
    /// Books the run, and gives its own share of the usage. That stays `cumulative` only if it resumed a
    /// session whose earlier total is unknown.
    pub(super) fn book_usage(
        &mut self,
        runner: &str,
        ended_at: Wall,
        report: &Report,
        resumed: bool,
    ) -> Usage {
        let reported = report.usage;
        let before = report.session.as_ref().and_then(|session| self.rows.session_usage(session));
        // Totals that have fallen were counted anew, and subtracting would hide what the run cost.
        let has_fallen = |before: &Usage| reported.cumulative && reported.input_tokens < before.input_tokens;
        let resumed = resumed && before.is_none();
        let before = before.map(|usage| usage.total).filter(|before| !has_fallen(before));
        let own = match before {
            Some(before) if reported.cumulative => combine(reported, before, u64::saturating_sub),
            _ => Usage { cumulative: reported.cumulative && resumed, ..reported },
        };
        if let Some(session) = report.session.clone() {
            let total = combine(own, before.unwrap_or_default(), u64::saturating_add);
            self.put(Row::SessionUsage(SessionUsage {
                runner: runner.to_owned(),
                session,
                total,
                expires_at: self.now.steady + RETENTION,
            }));
        }
        let is_todays = ended_at.0.div_euclid(DAY) == self.now.wall.0.div_euclid(DAY);
        if let Some(cost) = own.cost_micro_usd.filter(|&cost| cost > 0 && is_todays) {
            let now = self.now.steady;
            let (so_far, day_ends_at) = self.own_cost_today(now).unwrap_or((0, self.end_of_day()));
            self.set_counter(CounterName::DailyCost, so_far.saturating_add(cost), day_ends_at - now);
        }
        own
    }

    /// In millionths of a dollar, with the end of that day.
    pub fn cost_today(&self, now: Steady) -> Option<(u64, Steady)> {
        let costs = self.own_cost_today(now).into_iter().chain(self.others_cost_today(now));
        costs.reduce(|(own, ends_at), (others, _)| (own.saturating_add(others), ends_at))
    }

    pub(super) fn own_cost_today(&self, now: Steady) -> Option<(u64, Steady)> {
        let counter =
            self.rows.counters.get(&CounterName::DailyCost).filter(|counter| counter.expires_at > now)?;
        Some((counter.value, counter.expires_at))
    }

    /// When the day's budget will have room again, if it has none.
    pub(super) fn day_is_spent(&self, now: Steady) -> Option<Steady> {
        let (limit, (cost, day_ends_at)) = (self.policy.max_daily_cost_micro_usd?, self.cost_today(now)?);
        (cost >= limit).then_some(day_ends_at)
    }
}

fn combine(usage: Usage, other: Usage, with: fn(u64, u64) -> u64) -> Usage {
    Usage {
        input_tokens: with(usage.input_tokens, other.input_tokens),
        cached_input_tokens: with(usage.cached_input_tokens, other.cached_input_tokens),
        output_tokens: with(usage.output_tokens, other.output_tokens),
        cost_micro_usd: match (usage.cost_micro_usd, other.cost_micro_usd) {
            (None, None) => None,
            (cost, other) => Some(with(cost.unwrap_or(0), other.unwrap_or(0))),
        },
        cumulative: false,
        overage: usage.overage,
    }
}
