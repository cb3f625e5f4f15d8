//! A target that is written once gets one record for each key. A pushed or drained item may be all that is left
//! of its record, so one that would never be sent, or would displace one that is still to be sent, is parked.

use std::collections::BTreeSet;

use erpsync_core::config::{Config, Feed, Route};
use erpsync_replica::Row;
use serde::de::IgnoredAny;

use super::{Reader, matching_routes};
use crate::Engine;
use crate::deliver::{Aside, Entry, EntryStatus, Judge, Link, Wanted};
use crate::error::Result;
use crate::partition::Place;

const TAKEN: &str = "an earlier record has this key and other content, and the target is written only once. If both \
                     count, `source.key` must tell them apart; if this one is a later state, skip it";
const DISPLACED: &str = "it was not delivered, and a later record with its key has taken its place. If both count, \
                         `source.key` must tell them apart; if that one corrects it, skip this one";

/// Those of a route, and of the routes that it dispatches to, whose target takes no updates.
pub(super) struct WriteOnce<'a>(Vec<Judge<'a>>);

/// What has become of a row in one such target.
enum Fate {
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
    /// `None` if there are none. Dispatched records are judged where they came in.
    pub(super) async fn of(engine: &'a Engine, config: &'a Config, place: Place<'a>) -> Result<Option<Self>> {
        if config.routes[place.route].source.feed == Feed::Dispatched {
            return Ok(None);
        }
        let receivers = |route: &'a Route| Ok(route.dispatch.iter().map(|rule| rule.to.as_str()).collect());
        let mut judges = Vec::new();
        for route in downstream(config, place.route, receivers)? {
            if config.routes[route].target.as_ref().is_some_and(|target| !target.writes.updates()) {
                judges.extend(Judge::new(engine, config, Place { route, ..place }).await?);
            }
        }
        Ok((!judges.is_empty()).then_some(Self(judges)))
    }

    /// Gives whether `later` may replace `earlier`, and parks it if not.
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
        for judge in self.wanting(reader, earlier).await? {
            let wants_both = wanting_later.iter().any(|other| other.place.route == judge.place.route);
            match if is_published { fate(reader.engine, judge, earlier).await? } else { Fate::Waiting } {
                Fate::Rejected => is_rejected = true,
                // Whoever pushes a delivered key again changes that row, and the run says that the change is not sent.
                Fate::Delivered if !wants_both || !reader.route.is_drained() => {}
                Fate::Delivered | Fate::Waiting => {
                    reader.slice.park_clash(reader.place, later, None, TAKEN).await?;
                    return Ok(false);
                }
            }
        }
        // Whoever pushes has seen the refusal, and mends it by pushing again. A queue's sender has not.
        if is_rejected && reader.route.is_drained() {
            reader.slice.park_clash(reader.place, earlier, None, DISPLACED).await?;
        } else if is_rejected {
            reader.warn(format!("`{}` replaces a record with that key which was not delivered", later.key()));
        }
        Ok(true)
    }

    /// Those whose target is meant to get the row.
    async fn wanting(&self, reader: &Reader<'_>, row: &Row) -> Result<Vec<&Judge<'a>>> {
        let place = reader.place;
        let reached = downstream(reader.config, place.route, |route| matching_routes(route, place.partition, row))?;
        let mut wanting = Vec::new();
        for judge in self.0.iter().filter(|judge| reached.contains(judge.place.route)) {
            let judged = judge.all(&[Some(row.clone())]).await?;
            if judged.iter().any(|it| !matches!(it.wanted, Wanted::Unreleased | Wanted::Skipped)) {
                wanting.push(judge);
            }
        }
        Ok(wanting)
    }
}

async fn fate(engine: &Engine, judge: &Judge<'_>, row: &Row) -> Result<Fate> {
    let (db, place, key) = (&engine.db, judge.place, row.key());
    let is_linked = db.get::<IgnoredAny>(&Link::item_key(place, judge.to.target, &key)).await?.is_some();
    Ok(match db.record::<Entry>(&Entry::item_key(place, &key)).await? {
        Some(entry) if entry.attempts > 0 && entry.status != EntryStatus::OutcomeUnknown => Fate::Rejected,
        Some(_) => Fate::Waiting,
        None if is_linked => Fate::Delivered,
        None => match db.record::<Aside>(&Aside::item_key(place, &key)).await? {
            Some(aside) if aside.status == EntryStatus::Skip => Fate::Rejected,
            _ => Fate::Waiting,
        },
    })
}
