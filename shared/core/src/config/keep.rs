//! How long a route keeps its versions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A version stays while it is among the latest `versions`, or younger than `days`. The ready one always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keep {
    pub versions: u64,
    pub days: u32,
}

impl Default for Keep {
    fn default() -> Self {
        Self { versions: 10, days: 7 }
    }
}

impl Keep {
    pub fn age(self) -> Duration {
        Duration::from_hours(24) * self.days
    }
}
