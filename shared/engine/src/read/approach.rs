//! Picks how to read, from what was asked and what is known.

use erpsync_core::Digest;
use erpsync_core::config::{Approach, Config, Route};
use erpsync_core::connector::Source;
use erpsync_core::job::ReadRequest;

use crate::partition::{Choice, Partition};

/// Changes when rows or positions that were read before no longer mean the same.
pub(crate) fn source_digest(config: &Config, route: &Route) -> Digest {
    let (source, connection) = (&route.source, &config.connections[&route.source.connection]);
    Digest::of_json(&(
        (&connection.url, &connection.timezone),
        (&source.entity, &source.key, &source.fields, &source.expand, &source.filter, &source.ignore),
        (&source.changed, &source.list, &source.rows),
    ))
}

/// A source that cannot be opened counts as able, since the read fails for that anyway.
pub(super) fn choose(
    request: &ReadRequest,
    state: &Partition,
    definition: Digest,
    source: Option<&dyn Source>,
) -> Choice {
    let (actual, reason) = match request.approach {
        Approach::Copy => (Approach::Copy, None),
        _ if request.only_keys && request.keys.is_empty() => (Approach::Trickle, None),
        _ if state.version.is_none() => (Approach::Copy, Some("there is no version yet")),
        _ if state.source != Some(definition) => (Approach::Copy, Some("the definition of the source has changed")),
        Approach::Trickle if source.is_none_or(|source| source.keys_per_read() > 0) => (Approach::Trickle, None),
        requested => {
            let must_copy = why_not_incremental(request, state, source);
            let not_by_key = (requested == Approach::Trickle).then_some("the source cannot be read by key");
            (if must_copy.is_some() { Approach::Copy } else { Approach::Incremental }, not_by_key.or(must_copy))
        }
    };
    Choice { requested: request.approach, actual, reason: reason.map(str::to_owned) }
}

fn why_not_incremental(request: &ReadRequest, state: &Partition, source: Option<&dyn Source>) -> Option<&'static str> {
    if source.is_some_and(|source| !source.reads_changes()) {
        Some("the source cannot be asked for only its changes")
    } else if state.bookmark.is_none() {
        Some("no row has given a change stamp to start from")
    } else if request.allow_deletes && state.held.is_some() {
        Some("held deletes are checked against a complete read before they are allowed")
    } else {
        None
    }
}
