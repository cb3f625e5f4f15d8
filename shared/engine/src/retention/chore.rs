//! What there is to clean up, in the order in which it falls due.

use erpsync_core::config::{Config, Route};
use erpsync_core::job::sortable_time;
use erpsync_core::store::{Expect, ItemKey, Range, Stored, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::purge::Progress;
use super::{AT_ONCE, round_up};
use crate::Engine;
use crate::partition::Place;

const CHORES: &str = "chores";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Chore {
    /// Removes those that are past `keep`.
    Versions {
        route: String,
        partition: String,
    },
    /// Removes the partition's files that nothing refers to.
    Segments {
        route: String,
        partition: String,
    },
    /// The same for the files of large records that were handed in.
    Handed {
        route: String,
    },
    /// Has each partition of these routes looked at, since `revision` gave them another `keep`.
    Keep {
        revision: u64,
        routes: Vec<String>,
        after: Option<String>,
    },
    /// Removes old runs, audit entries and sessions.
    History,
    /// Removes those before a revision, unless something can still ask for them.
    Configurations {
        below: u64,
    },
    Purge {
        route: String,
        progress: Progress,
    },
}

impl Chore {
    pub(super) fn range(limit: usize) -> Range {
        Range { collection: CHORES.into(), limit, ..Range::default() }
    }

    /// Like chores that are due at the same time are one item, so planning one needs no read.
    pub(crate) fn due(&self, at: Timestamp) -> Write {
        Write::put(ItemKey::new(CHORES, format!("{}#{}", sortable_time(at), self.name())), self, Expect::Anything)
    }

    pub(super) fn due_at(stored: &Stored<Self>) -> Timestamp {
        let millis = stored.key.name.split_once('#').and_then(|(millis, _)| millis.parse().ok());
        millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(AT_ONCE)
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Versions { route, partition } => format!("versions#{route}#{partition}"),
            Self::Segments { route, partition } => format!("segments#{route}#{partition}"),
            Self::Handed { route } => format!("handed#{route}"),
            Self::Keep { revision, .. } => format!("keep#{revision}"),
            Self::History => "history".into(),
            Self::Configurations { below } => format!("configurations#{below}"),
            Self::Purge { route, .. } => format!("purge#{route}"),
        }
    }

    /// Equal for chores that must not be done side by side.
    pub(super) fn subject(&self) -> String {
        match self {
            Self::Versions { route, partition } | Self::Segments { route, partition } => {
                format!("#{route}#{partition}")
            }
            other => other.name(),
        }
    }

    pub(super) fn route(&self) -> Option<&str> {
        match self {
            Self::Versions { route, .. }
            | Self::Segments { route, .. }
            | Self::Handed { route }
            | Self::Purge { route, .. } => Some(route),
            Self::Keep { .. } | Self::History | Self::Configurations { .. } => None,
        }
    }

    pub(crate) fn versions(place: Place<'_>) -> Self {
        Self::Versions { route: place.route.to_owned(), partition: place.partition.to_owned() }
    }

    pub(crate) fn segments(place: Place<'_>) -> Self {
        Self::Segments { route: place.route.to_owned(), partition: place.partition.to_owned() }
    }
}

impl Engine {
    /// For a partition that has got a new version. Where days count, an hour more or less does not.
    pub(crate) fn chore_of_version(&self, place: Place<'_>, route: &Route) -> Write {
        Chore::versions(place).due(if route.keep.days == 0 { AT_ONCE } else { self.after_grace() })
    }

    /// For the commit that activates `config` as `revision`.
    pub(crate) fn chores_of_activation(&self, before: Option<&Config>, config: &Config, revision: u64) -> Vec<Write> {
        let mut writes = vec![Chore::History.due(self.next_long_round())];
        let Some(before) = before else { return writes };
        // By then the runs that began under earlier ones are gone.
        let unused_at = round_up(self.next_long_round() + self.periods.runs, self.periods.long_round);
        writes.push(Chore::Configurations { below: revision }.due(unused_at));
        let differs =
            |(name, route): &(&String, &Route)| before.routes.get(*name).is_none_or(|it| it.keep != route.keep);
        let routes: Vec<String> = config.routes.iter().filter(differs).map(|(name, _)| name.clone()).collect();
        writes.extend((!routes.is_empty()).then(|| Chore::Keep { revision, routes, after: None }.due(AT_ONCE)));
        writes
    }
}
