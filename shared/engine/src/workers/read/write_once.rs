//! Guards targets that take each key only once. A pushed or drained item may be the only copy of its record, so one
//! that would never be sent, or would displace one that is still to be sent, is parked.

use std::collections::BTreeSet;

use super::Reader;
use crate::base::{Config, Feed, IgnoredAny, Result, Route, Row};
use crate::records::{Entry, EntryStatus, ExcludedRecord, Link, PartitionRef};
use crate::runtime::Runtime;
use crate::workers::planning::{DesiredState, Planner, matching_routes};

const TAKEN: &str = "an earlier record has this key and other content, and the target is written only once. If both \
                     count, `source.key` must tell them apart; if this one is a later state, skip it";
const DISPLACED: &str = "it was not delivered, and a later record with its key has taken its place. If both count, \
                         `source.key` must tell them apart; if that one corrects it, skip this one";

/// The planners of the write-once targets of a route, and of the routes that it dispatches to.
pub(super) struct WriteOnce<'a>(Vec<Planner<'a>>);

/// What has become of a row in one such target.
enum DeliveryState {
    Waiting,
    Delivered,
    /// The target or the mapping has refused it, or a person has skipped it.
    Rejected,
}

/// The route, and all that `next` leads to from it.
fn downstream<'a>(
    config: &'a Config,
    first: &'a str,
    next: impl Fn(&'a Route) -> Result<BTreeSet<&'a str>>,
) -> Result<BTreeSet<&'a str>> {
    let (mut found, mut open) = (BTreeSet::new(), vec![first]);
    while let Some(name) = open.pop() {
        if found.insert(name) {
            open.extend(next(&config.routes[name])?);
        }
    }
    Ok(found)
}

impl<'a> WriteOnce<'a> {
    /// `None` if there are no such targets. Dispatched records were checked in the route where they first arrived.
    pub(crate) async fn of(runtime: &'a Runtime, config: &'a Config, place: PartitionRef<'a>) -> Result<Option<Self>> {
        if config.routes[place.route].source.feed == Feed::Dispatched {
            return Ok(None);
        }
        let receivers = |route: &'a Route| Ok(route.dispatch.iter().map(|rule| rule.to.as_str()).collect());
        let mut planners = Vec::new();
        for route in downstream(config, place.route, receivers)? {
            if config.routes[route].target.as_ref().is_some_and(|target| !target.writes.updates()) {
                planners.extend(Planner::new(runtime, config, PartitionRef { route, ..place }).await?);
            }
        }
        Ok((!planners.is_empty()).then_some(Self(planners)))
    }

    /// Returns whether `later` may replace `earlier`, and parks it if not.
    pub(super) async fn admits(
        &self,
        reader: &mut Reader<'_>,
        later: &Row,
        earlier: &Row,
        is_published: bool,
    ) -> Result<bool> {
        if later.is_deleted() || later.hash() == earlier.hash() {
            return Ok(true);
        }
        let (wanting_later, mut is_rejected) = (self.wanting(reader, later).await?, false);
        for planner in self.wanting(reader, earlier).await? {
            let wants_both = wanting_later.iter().any(|other| other.place.route == planner.place.route);
            let state = if is_published { delivery_state(planner, earlier).await? } else { DeliveryState::Waiting };
            match state {
                DeliveryState::Rejected => is_rejected = true,
                // Pushing a delivered key again changes that row, and the run reports that the change is not sent.
                DeliveryState::Delivered if !wants_both || !reader.route.is_drained() => {}
                DeliveryState::Delivered | DeliveryState::Waiting => {
                    reader.slice.park_clash(reader.place, later, None, TAKEN).await?;
                    return Ok(false);
                }
            }
        }
        // A client that pushes has seen the refusal, and is correcting it. A queue's sender has not seen it.
        if is_rejected && reader.route.is_drained() {
            reader.slice.park_clash(reader.place, earlier, None, DISPLACED).await?;
        } else if is_rejected {
            reader.warn(format!("`{}` replaces a record with that key which was not delivered", later.key()));
        }
        Ok(true)
    }

    /// The planners whose target should get the row.
    async fn wanting(&self, reader: &Reader<'_>, row: &Row) -> Result<Vec<&Planner<'a>>> {
        let place = reader.place;
        let reached = downstream(reader.config, place.route, |route| matching_routes(route, place.partition, row))?;
        let mut wanting = Vec::new();
        for planner in self.0.iter().filter(|planner| reached.contains(planner.place.route)) {
            let planned = planner.all(&[Some(row.clone())]).await?;
            if planned.iter().any(|it| !matches!(it.desired, DesiredState::Unreleased | DesiredState::Skipped)) {
                wanting.push(planner);
            }
        }
        Ok(wanting)
    }
}

async fn delivery_state(planner: &Planner<'_>, row: &Row) -> Result<DeliveryState> {
    let (db, place, key) = (&planner.runtime.db, planner.place, row.key());
    let is_linked = db.get::<IgnoredAny>(&Link::item_key(place, planner.to.target, &key)).await?.is_some();
    Ok(match db.record::<Entry>(&Entry::item_key(place, &key)).await? {
        Some(entry) if entry.attempts > 0 && entry.status != EntryStatus::OutcomeUnknown => DeliveryState::Rejected,
        Some(_) => DeliveryState::Waiting,
        None if is_linked => DeliveryState::Delivered,
        None => match db.record::<ExcludedRecord>(&ExcludedRecord::item_key(place, &key)).await? {
            Some(excluded) if excluded.status == EntryStatus::Skip => DeliveryState::Rejected,
            _ => DeliveryState::Waiting,
        },
    })
}
