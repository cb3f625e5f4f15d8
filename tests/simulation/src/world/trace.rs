use std::fmt;

use erpsync_core::Digest;
use erpsync_core::platform::Clock;

use super::VirtualClock;

/// What becomes of the lines that describe each operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracing {
    Off,
    Digest,
    Print,
}

pub(crate) struct Trace {
    tracing: Tracing,
    pub lines: u64,
    pub digest: Digest,
}

impl Trace {
    pub(super) fn new(tracing: Tracing) -> Self {
        Self { tracing, lines: 0, digest: Digest(0) }
    }

    pub(super) fn record(&mut self, clock: &VirtualClock, what: fmt::Arguments<'_>) {
        self.lines += 1;
        match self.tracing {
            Tracing::Off => {}
            Tracing::Digest => self.digest = Digest::of(format!("{} {} {what}", self.digest, clock.now()).as_bytes()),
            Tracing::Print => println!("{:.3} {what}", clock.now()),
        }
    }
}
