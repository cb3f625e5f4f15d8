use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobId {
    /// Requests each read of a run, then its deliveries, and records how the run ended.
    Run(String),
    /// Reads one partition of a route into a version, and queues what changed.
    Read { route: String, partition: String },
    /// Compares one partition of a route with what its target holds.
    Verify { route: String, partition: String },
    /// Delivers the queued entries of one lane.
    Deliver(Lane),
    /// Sorts the events of one connection into the inboxes of its routes.
    Events(String),
    /// Keeps one connection's consent and subscriptions alive.
    Upkeep(String),
    /// Removes what is no longer kept.
    CleanUp,
}

/// The entries for one partition of one target connection, and one `lane`. One worker delivers them at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub connection: String,
    pub partition: String,
    /// The `lane` that its routes name in the configuration.
    pub name: Option<String>,
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}#{}", self.connection, self.name.as_deref().unwrap_or_default(), self.partition)
    }
}

/// Unambiguous, because only partition names, which come last, may hold a `#`.
impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(run) => write!(f, "run#{run}"),
            Self::Read { route, partition } => write!(f, "read#{route}#{partition}"),
            Self::Verify { route, partition } => write!(f, "verify#{route}#{partition}"),
            Self::Deliver(lane) => write!(f, "deliver#{lane}"),
            Self::CleanUp => f.write_str("clean-up"),
            Self::Upkeep(connection) => write!(f, "upkeep#{connection}"),
            Self::Events(connection) => write!(f, "events#{connection}#sorting"),
        }
    }
}
