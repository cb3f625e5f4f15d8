//! Picks how to read, from what was asked and what is known.

use erpsync_core::Digest;
use erpsync_core::config::{Approach, Config, Route};
use erpsync_core::job::ReadRequest;

use crate::partition::{Choice, Partition};

/// Changes when rows or positions that were read before no longer mean the same.
pub(super) fn source_digest(config: &Config, route: &Route) -> Digest {
    let (source, connection) = (&route.source, &config.connections[&route.source.connection]);
    Digest::of_json(&(
        (&connection.url, &connection.timezone),
        (&source.entity, &source.key, &source.fields, &source.expand, &source.filter, &source.ignore),
        (&source.changed, &source.list, &source.rows),
    ))
}

pub(super) fn choose(request: &ReadRequest, state: &Partition, source: Digest, reads_changes: bool) -> Choice {
    let must_copy = if request.approach == Approach::Copy {
        None
    } else if state.version.is_none() {
        Some("there is no version yet")
    } else if !reads_changes {
        Some("the source cannot be asked for only its changes")
    } else if state.source != Some(source) {
        Some("the definition of the source has changed")
    } else if state.bookmark.is_none() {
        Some("no row has given a change stamp to start from")
    } else if request.allow_deletes && state.held.is_some() {
        Some("held deletes are checked against a complete read before they are allowed")
    } else {
        None
    };
    Choice {
        requested: request.approach,
        actual: if must_copy.is_some() { Approach::Copy } else { request.approach },
        reason: must_copy.map(str::to_owned),
    }
}
