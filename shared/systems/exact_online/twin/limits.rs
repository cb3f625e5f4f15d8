//! Quotas and the error budget.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::ExactOptions;
use crate::Reply;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// What the API was asked for one division.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExactUsage {
    /// Calls with a valid token, throttled ones included.
    pub calls: usize,
    /// Calls that got 429 for the minute or the day.
    pub throttled: usize,
    /// Answers that count against the error budget: 400, 401, 403 and 404.
    pub errors: usize,
    /// Calls refused because the error budget was spent.
    pub blocked: usize,
}

/// Calls within one whole minute or UTC day.
#[derive(Default)]
struct Window {
    reset: i64,
    used: usize,
}

impl Window {
    fn has_room(&mut self, length: i64, limit: usize, now: Timestamp) -> bool {
        let reset = (now.as_millisecond().div_euclid(length) + 1) * length;
        if reset != self.reset {
            *self = Self { reset, used: 0 };
        }
        self.used < limit
    }

    fn describe(&self, reply: Reply, prefix: &str, limit: usize) -> Reply {
        reply
            .header(&format!("{prefix}-Limit"), limit.to_string())
            .header(&format!("{prefix}-Remaining"), limit.saturating_sub(self.used).to_string())
            .header(&format!("{prefix}-Reset"), self.reset.to_string())
    }
}

#[derive(Default)]
struct Budget {
    errors: Vec<Timestamp>,
    blocks: i32,
    blocked_until: Timestamp,
}

/// One division's limits, or those of the calls outside any division.
#[derive(Default)]
pub(super) struct Meter {
    minute: Window,
    day: Window,
    budgets: HashMap<String, Budget>,
    pub usage: ExactUsage,
}

impl Meter {
    pub(super) fn spend(&mut self, options: &ExactOptions, now: Timestamp) -> Result<(), Reply> {
        self.usage.calls += 1;
        let refusal = if !self.day.has_room(DAY, options.calls_a_day, now) {
            self.describe_day(Reply::empty(429), options)
        } else if !self.minute.has_room(MINUTE, options.calls_a_minute, now) {
            self.describe_minute(Reply::empty(429), options)
        } else {
            self.day.used += 1;
            self.minute.used += 1;
            return Ok(());
        };
        self.usage.throttled += 1;
        Err(refusal)
    }

    /// Whether the day has room for one more token call.
    pub(super) fn spend_token_call(&mut self, options: &ExactOptions, now: Timestamp) -> bool {
        let allowed = self.day.has_room(DAY, options.token_calls_a_day, now);
        self.day.used += 1;
        allowed
    }

    pub(super) fn describe(&self, reply: Reply, options: &ExactOptions) -> Reply {
        self.describe_minute(self.describe_day(reply, options), options)
    }

    fn describe_day(&self, reply: Reply, options: &ExactOptions) -> Reply {
        self.day.describe(reply, "X-RateLimit", options.calls_a_day)
    }

    fn describe_minute(&self, reply: Reply, options: &ExactOptions) -> Reply {
        self.minute.describe(reply, "X-RateLimit-Minutely", options.calls_a_minute)
    }

    /// The real answer is undocumented. This one says nothing of when to come back.
    pub(super) fn check_budget(&mut self, endpoint: &str, now: Timestamp) -> Result<(), Reply> {
        if self.budgets.get(endpoint).is_none_or(|budget| now >= budget.blocked_until) {
            return Ok(());
        }
        self.usage.blocked += 1;
        Err(Reply::new(429, "text/plain", "Too many errors"))
    }

    /// Each block lasts an hour longer than the one before.
    pub(super) fn count_error(&mut self, endpoint: String, options: &ExactOptions, now: Timestamp) {
        self.usage.errors += 1;
        let budget = self.budgets.entry(endpoint).or_default();
        budget.errors.retain(|&at| now < at + HOUR);
        budget.errors.push(now);
        if budget.errors.len() >= options.errors_an_hour {
            budget.blocks += 1;
            budget.blocked_until = now + HOUR * budget.blocks;
        }
    }
}
