//! Chooses a read's approach (trickle, incremental or copy) from what was requested and what is known.

use erpsync_core::connector::Source;

use crate::base::{Approach, Config, Digest, ReadRequest, Route, Timestamp};
use crate::records::{ApproachChoice, LoopState, Partition, PartitionRef, Rescan, WebhookLoop};

/// Fewer keys are always read by key, which is quick and moves the least data.
const KEYS_WORTH_COMPARING: u64 = 100;
const HELD_ARE_CHECKED: &str = "held rows are checked against a complete read before they are allowed";

/// A digest of the source's definition. When it changes, earlier rows and positions are no longer valid.
pub(crate) fn source_digest(config: &Config, route: &Route) -> Digest {
    let (source, connection) = (&route.source, &config.connections[&route.source.connection]);
    Digest::of_json(&(
        (&connection.url, &connection.timezone),
        (&source.entity, &source.key, &source.fields, &source.expand, &source.filter, &source.ignore),
        (&source.changed, &source.list, &source.rows),
    ))
}

pub(crate) struct ReadFacts<'a> {
    pub config: &'a Config,
    pub place: PartitionRef<'a>,
    pub state: &'a Partition,
    /// This and `inbox`, the number of keys in the inbox, count only for a request that needs the loop.
    pub webhook_loop: &'a WebhookLoop,
    pub inbox: u64,
    pub rescan: Option<Rescan>,
    pub now: Timestamp,
    pub requested: Approach,
}

/// Chooses the approach. A source that cannot be opened is assumed capable, since the read will fail anyway.
pub(crate) fn choose(request: &ReadRequest, known: &ReadFacts<'_>, source: Option<&dyn Source>) -> ApproachChoice {
    let (route, state) = (&known.config.routes[known.place.route], known.state);
    let (actual, reason) = match known.requested {
        Approach::Trickle if route.is_ingested() => (Approach::Trickle, None),
        _ if route.is_ingested() => {
            (Approach::Trickle, Some("records are pushed, drained or dispatched, so there is nothing to read again"))
        }
        Approach::Copy => (Approach::Copy, None),
        _ if request.only_keys() && request.keys().is_empty() => (Approach::Trickle, None),
        _ if state.version.is_none() => (Approach::Copy, Some("there is no version yet")),
        _ if state.source != Some(source_digest(known.config, route)) => {
            (Approach::Copy, Some("the definition of the source has changed"))
        }
        _ if !request.only_keys() && known.rescan == Some(Rescan::Everything) => {
            (Approach::Copy, Some("events have told of deletes without naming the records, or have been missed"))
        }
        requested => {
            let must_copy = why_not_incremental(request, state, source);
            let wider = if must_copy.is_some() { Approach::Copy } else { Approach::Incremental };
            match (requested, why_not_trickle(request, known, source, wider)) {
                (Approach::Trickle, None) => (Approach::Trickle, None),
                (Approach::Trickle, reason) => (wider, reason),
                _ => (wider, must_copy),
            }
        }
    };
    ApproachChoice { requested: known.requested, actual, reason: reason.map(str::to_owned) }
}

fn why_not_trickle(
    request: &ReadRequest,
    known: &ReadFacts<'_>,
    source: Option<&dyn Source>,
    wider: Approach,
) -> Option<&'static str> {
    if !request.only_keys() && known.rescan.is_some() {
        return Some("events have told of changes without naming the records");
    }
    let keys_per_read = source.map_or(1, |source| source.keys_per_read() as u64);
    if keys_per_read == 0 && (!request.needs_loop() || known.inbox > 0 || !request.keys().is_empty()) {
        return Some("the source cannot be read by key");
    }
    if !request.needs_loop() {
        return None;
    }
    let ReadFacts { state, webhook_loop, inbox, .. } = *known;
    let expires = source.and_then(Source::position_lifetime).zip(state.checked_at);
    let wider_requests = match wider {
        Approach::Copy => state.copy_pages,
        _ => inbox * state.copy_pages / state.rows.max(inbox).max(1) + 1,
    };
    let reasons = [
        (!known.config.has_loop(known.place.route), "the route collects no events"),
        (webhook_loop.state == LoopState::Unproven, "no event has arrived yet, so the webhook loop is unproven"),
        (
            webhook_loop.state == LoopState::Suspect,
            "events were missed, so the webhook loop is suspect until a new one arrives",
        ),
        (
            webhook_loop.has_gap_after(state.wider_read),
            "the webhook loop has just become live, and this read closes the gap before it",
        ),
        (state.failure.is_some(), "the last wider read failed"),
        (request.allows_deletes() && state.held_deletes() > 0, HELD_ARE_CHECKED),
        (
            expires.is_some_and(|(lifetime, read_at)| known.now >= read_at + lifetime / 2),
            "the position would soon be older than the source's log of deletes",
        ),
        (
            inbox >= KEYS_WORTH_COMPARING && inbox.div_ceil(keys_per_read.max(1)) > wider_requests,
            "the inbox names so many records that this read takes fewer requests",
        ),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

fn why_not_incremental(request: &ReadRequest, state: &Partition, source: Option<&dyn Source>) -> Option<&'static str> {
    if source.is_some_and(|source| !source.reads_changes()) {
        Some("the source cannot be asked for only its changes")
    } else if state.bookmark.is_none() {
        Some("no row has given a change marker to start from")
    } else if request.allows_deletes() && state.held_deletes() > 0 {
        Some(HELD_ARE_CHECKED)
    } else {
        None
    }
}
