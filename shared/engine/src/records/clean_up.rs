//! Clean-up tasks, ordered by when they are due, and the records of removed routes.

use super::PartitionRef;
use crate::base::{Deserialize, ItemKey, Range, Serialize, Stored, Timestamp, Write, sortable_time};

const TASKS: &str = "chores";
/// The due time of a task that need not wait, whatever the worker's clock says.
pub(crate) const AT_ONCE: Timestamp = Timestamp::UNIX_EPOCH;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CleanUpTask {
    /// Removes the partition's versions that are past `keep`.
    Versions { route: String, partition: String },
    /// Removes the partition's files that nothing refers to.
    Segments { route: String, partition: String },
    /// Removes the files of large ingested records that nothing refers to.
    #[serde(rename = "handed")]
    Ingested { route: String },
    /// Plans a `Versions` task for each partition of these routes, since `revision` changed their `keep`.
    Keep { revision: u64, routes: Vec<String>, after: Option<String> },
    /// Removes old runs, audit entries and sessions.
    History,
    /// Removes the configurations before a revision, unless something can still use them.
    Configurations { below: u64 },
    /// Removes all that is stored of a route.
    Purge { route: String, progress: PurgeProgress },
}

impl CleanUpTask {
    pub(crate) fn range(limit: usize) -> Range {
        Range::first(TASKS, limit)
    }

    /// The write that plans the task. Equal tasks with the same due time are one item, so this needs no read.
    pub(crate) fn due(&self, at: Timestamp) -> Write {
        Write::overwrite(ItemKey::new(TASKS, format!("{}#{}", sortable_time(at), self.name())), self)
    }

    pub(crate) fn due_at(stored: &Stored<Self>) -> Timestamp {
        let millis = stored.key.name.split_once('#').and_then(|(millis, _)| millis.parse().ok());
        millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(AT_ONCE)
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Versions { route, partition } => format!("versions#{route}#{partition}"),
            Self::Segments { route, partition } => format!("segments#{route}#{partition}"),
            Self::Ingested { route } => format!("handed#{route}"),
            Self::Keep { revision, .. } => format!("keep#{revision}"),
            Self::History => "history".into(),
            Self::Configurations { below } => format!("configurations#{below}"),
            Self::Purge { route, .. } => format!("purge#{route}"),
        }
    }

    /// Equal for tasks that must not be done side by side.
    pub(crate) fn subject(&self) -> String {
        match self {
            Self::Versions { route, partition } | Self::Segments { route, partition } => {
                format!("#{route}#{partition}")
            }
            other => other.name(),
        }
    }

    pub(crate) fn route(&self) -> Option<&str> {
        match self {
            Self::Versions { route, .. }
            | Self::Segments { route, .. }
            | Self::Ingested { route }
            | Self::Purge { route, .. } => Some(route),
            Self::Keep { .. } | Self::History | Self::Configurations { .. } => None,
        }
    }

    pub(crate) fn versions(place: PartitionRef<'_>) -> Self {
        Self::Versions { route: place.route.to_owned(), partition: place.partition.to_owned() }
    }

    pub(crate) fn segments(place: PartitionRef<'_>) -> Self {
        Self::Segments { route: place.route.to_owned(), partition: place.partition.to_owned() }
    }
}

/// Notes that a route has left the configuration. It means nothing while the route is back in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RouteRemoval {
    pub at: Timestamp,
    /// Why its purge has to wait.
    pub error: Option<String>,
}

impl RouteRemoval {
    pub(crate) fn item_key(route: &str) -> ItemKey {
        ItemKey::new("removed-routes", route)
    }

    pub(crate) fn write(route: &str, at: Timestamp) -> Write {
        Write::overwrite(Self::item_key(route), &Self { at, error: None })
    }
}

/// How far a purge has got in the collections that also hold other routes' items.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PurgeProgress {
    pub dependents_after: Option<String>,
    pub senders_after: Option<String>,
    pub runs_after: Option<String>,
    #[serde(rename = "chores_after")]
    pub tasks_after: Option<String>,
    /// Counts deleted files, so that a slice which only deleted files shows progress.
    pub files: u64,
}
