//! What a run of claude has used: the figures of its results, and of the messages that no result covers yet.

use std::collections::VecDeque;

use serde_json::Value;

use crate::agents::findings::{Fields, short_id};
use crate::core::Usage;

/// Far more than are ever written at once.
const MAX_OPEN_MESSAGES: usize = 256;
const API_KEYS: [&str; 4] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];
const MODEL_KEYS: [&str; 4] =
    ["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens"];

/// In the order of the keys.
#[derive(Clone, Copy, Default)]
struct Tokens([u64; 4]);

impl Tokens {
    fn read(figures: &Value, keys: [&str; 4]) -> Self {
        Self(keys.map(|key| figures.count(key)))
    }

    fn merge(mut self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = with(*own, other));
        self
    }

    fn plus(self, other: Self) -> Self {
        self.merge(other, u64::saturating_add)
    }
}

#[derive(Default)]
pub struct Meter {
    booked: Tokens,
    cost_micro_usd: Option<u64>,
    cumulative: bool,
    /// The latest messages since the last result, by id, and the sum of the older ones.
    messages: VecDeque<(String, Tokens)>,
    older: Tokens,
    /// A `message_delta` does not say which message it is of.
    streaming: String,
}

impl Meter {
    /// Takes every event, a sub-agent's too.
    pub fn read(&mut self, event: &Value, usage: &mut Usage) {
        let (inner, is_own) = (&event["event"], event.text("parent_tool_use_id").is_empty());
        match (event.text("type"), inner.text("type")) {
            ("assistant", _) => self.show(event["message"].text("id"), &event["message"]["usage"]),
            ("stream_event", "message_start") => {
                if is_own {
                    short_id(inner["message"].text("id")).clone_into(&mut self.streaming);
                }
                self.show(inner["message"].text("id"), &inner["message"]["usage"]);
            }
            ("stream_event", "message_delta") if is_own => {
                self.show(&self.streaming.clone(), &inner["usage"])
            }
            ("result", _) if is_own => self.book(event),
            _ => return,
        }
        let Tokens([fresh, written, read, output]) = self.booked.plus(self.shown());
        *usage = Usage {
            input_tokens: fresh.saturating_add(written).saturating_add(read),
            cached_input_tokens: read,
            output_tokens: output,
            cost_micro_usd: self.cost_micro_usd,
            cumulative: self.cumulative,
            overage: usage.overage,
        };
    }

    /// Several lines repeat a message's figures, which only grow.
    fn show(&mut self, id: &str, figures: &Value) {
        let (id, tokens) = (short_id(id), Tokens::read(figures, API_KEYS));
        match self.messages.iter_mut().rfind(|(known, _)| known == id) {
            Some((_, so_far)) => *so_far = so_far.merge(tokens, u64::max),
            None => self.messages.push_back((id.to_owned(), tokens)),
        }
        if self.messages.len() > MAX_OPEN_MESSAGES {
            self.older = self.older.plus(self.messages.pop_front().unwrap_or_default().1);
        }
    }

    fn shown(&self) -> Tokens {
        self.messages.iter().fold(self.older, |sum, &(_, tokens)| sum.plus(tokens))
    }

    /// Prefers the figures that cover this run alone; older releases give only the session's totals.
    fn book(&mut self, result: &Value) {
        let sum = |models: &serde_json::Map<_, _>| {
            models.values().map(|model| Tokens::read(model, MODEL_KEYS)).fold(Tokens::default(), Tokens::plus)
        };
        let of_this_run = result["model_usage_since_last_result"].as_object();
        let total_cost = result["total_cost_usd"].as_f64().filter(|&cost| cost > 0.0);
        match (of_this_run, total_cost) {
            (Some(models), _) if sum(models).0 != [0; 4] => {
                self.booked = self.booked.plus(sum(models));
                let costs = models.values().filter_map(|model| model["costUSD"].as_f64()).map(micro);
                self.cost_micro_usd = costs.chain(self.cost_micro_usd).reduce(u64::saturating_add);
            }
            (None, Some(cost)) => {
                let plain = || Tokens::read(&result["usage"], API_KEYS);
                self.booked = result["modelUsage"].as_object().map_or_else(plain, sum);
                (self.cost_micro_usd, self.cumulative) = (Some(micro(cost)), true);
            }
            // The result of a turn that crashed has only zeros.
            _ => self.booked = self.booked.plus(self.shown()),
        }
        self.messages.clear();
        self.older = Tokens::default();
    }
}

fn micro(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}
