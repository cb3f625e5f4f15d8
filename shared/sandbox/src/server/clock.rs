//! A clock that a test can set.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;

use crate::lock;

/// A server's time, for timestamps, tokens and the `Date` header. It is the real time until it is set.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Mutex<Option<Timestamp>>>);

impl Clock {
    #[expect(clippy::disallowed_methods, reason = "a simulated system has a clock of its own")]
    pub fn now(&self) -> Timestamp {
        lock(&self.0).unwrap_or_else(Timestamp::now)
    }

    /// Stops the clock at a moment such as `2031-05-06T12:00:00Z`.
    pub fn set(&self, moment: impl ToString) {
        *lock(&self.0) = Some(moment.to_string().parse().expect("the moment is ISO 8601 with an offset"));
    }

    /// Stops the clock this much later than it stands now.
    pub fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }

    pub fn follow_real_time(&self) {
        *lock(&self.0) = None;
    }
}
