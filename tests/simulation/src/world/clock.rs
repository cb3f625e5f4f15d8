use erpsync_core::platform::Clock;
use jiff::Timestamp;
use tokio::time::Instant;

/// Follows tokio's paused time, which jumps ahead whenever every task waits.
pub(crate) struct VirtualClock {
    start: Timestamp,
    started: Instant,
}

impl VirtualClock {
    pub(crate) fn starting_at(start: Timestamp) -> Self {
        Self { start, started: Instant::now() }
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Timestamp {
        self.start + self.started.elapsed()
    }
}
