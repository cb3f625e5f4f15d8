//! What an edit to the configuration would delete, move to another id, or overwrite with null.

use std::collections::BTreeSet;
use std::sync::Arc;

use erpsync_core::Key;
use erpsync_core::config::Config;
use erpsync_core::connector::{Outgoing, RemoteError};
use erpsync_replica::{Layer, Row};
use serde_json::Value;

use super::outlets::{Outcome, Outlets};
use super::tally::{Among, Group};
use crate::Engine;
use crate::deliver::{Destination, Link, Pairs, Rows, Upserts, Wanted};
use crate::error::Result;
use crate::partition::Place;

pub(crate) struct Edit<'a> {
    engine: &'a Engine,
    place: Place<'a>,
    config: &'a Config,
    earlier: Arc<Config>,
    target: Result<Option<Upserts>, RemoteError>,
    earlier_target: Option<Upserts>,
}

impl<'a> Edit<'a> {
    /// From the configuration of the revision `earlier` to `config`.
    pub(crate) async fn new(engine: &'a Engine, place: Place<'a>, earlier: u64, config: &'a Config) -> Result<Self> {
        let earlier = engine.config(earlier).await?;
        // With the present connections, whose secrets are the ones that are set, and whose clients are in use.
        let mut readdressed = config.clone();
        let now = readdressed.routes.get_mut(place.route).and_then(|route| route.target.as_mut());
        if let Some((now, before)) = now.zip(earlier.routes.get(place.route).and_then(|route| route.target.as_ref())) {
            now.id.clone_from(&before.id);
        }
        let target = Upserts::of(engine, config, place).await;
        let earlier_target = Upserts::of(engine, &readdressed, place).await.ok().flatten();
        Ok(Self { engine, place, config, earlier, target, earlier_target })
    }

    /// Why it cannot be told yet what the edit does.
    pub(crate) async fn obstacle(&self) -> Result<Option<String>> {
        for route in &self.config.routes[self.place.route].looks_up {
            let partition = self.config.partition_in(&self.config.routes[route], self.place.partition);
            if self.engine.partition(Place { route, partition }).await?.version.is_none() {
                return Ok(Some(format!("route `{route}` has no version to look rows up in")));
            }
        }
        Ok(self.target.as_ref().err().map(ToString::to_string))
    }

    /// The records that it may bear on: the rows, and what the target has kept of deleted ones.
    pub(crate) async fn records(&self, layers: &[Layer], after: Option<&Key>) -> Result<Pairs<'a>> {
        let links = Destination::bound(self.engine, self.config, self.place).await?.map(|to| (self.place, to.target));
        Pairs::open(self.engine, Rows::stored(self.engine, layers, after).await?, links, after).await
    }

    /// For each record, the groups in which it is harmed.
    pub(crate) async fn harms(&self, keys: &[Key], rows: &[Option<Row>]) -> Result<Vec<Vec<Group>>> {
        let earlier = Outlets::new(self.engine, &self.earlier, self.place).await?;
        let outlets = Outlets::new(self.engine, self.config, self.place).await?;
        let (before, after) = (earlier.outcomes(rows).await?, outlets.outcomes(rows).await?);
        let [before_in, now_in] = [&*self.earlier, self.config].map(|config| {
            config.routes[self.place.route].mirror.as_ref().map(|it| (&it.connection, &it.schema, &it.table))
        });
        let is_same_table = before_in == now_in;
        let mut harms = Vec::new();
        for (((key, link), before), after) in keys.iter().zip(outlets.links(keys).await?).zip(&before).zip(&after) {
            let mut groups = outlets.losers(before, after, &link);
            if link.may_exist && outlets.updates() && self.spoils(key, &link, before, after) {
                groups.push(outlets.own(Among::Delivered));
            }
            if is_same_table && before.mirrored.as_ref().zip(after.mirrored.as_ref()).is_some_and(|(a, b)| blanks(a, b))
            {
                groups.push(outlets.own(Among::Rows));
            }
            harms.push(groups);
        }
        // A rule that failed has left its route with whatever that had.
        let failed: BTreeSet<&str> = before.iter().flat_map(|it| &it.dispatched.undecided).copied().collect();
        for place in failed.into_iter().filter_map(|name| outlets.receiver(name)) {
            let theirs = self.engine.replica.find(&self.engine.ready_layers(place).await?, keys).await?;
            for (at, groups) in harms.iter_mut().enumerate().filter(|(at, _)| theirs[*at].is_some()) {
                if before[at].dispatched.undecided.contains(place.route) && after[at].is_taken_from(place.route) {
                    groups.push(Group::new(place, Among::Rows));
                }
            }
        }
        Ok(harms)
    }

    /// Which of these records of the route's own target it harms.
    pub(crate) async fn harms_in_target(&self, keys: &[Key], rows: &[Option<Row>]) -> Result<Vec<bool>> {
        let harms = self.harms(keys, rows).await?;
        Ok(harms.iter().map(|groups| groups.iter().any(|group| group.among == Among::Delivered)).collect())
    }

    fn spoils(&self, key: &Key, link: &Link, before: &Outcome<'_>, after: &Outcome<'_>) -> bool {
        let Some(Wanted::Payload(after)) = &after.wanted else { return false };
        let before = if let Some(Wanted::Payload(before)) = &before.wanted { Some(&before.whole) } else { None };
        let moves = self.target.iter().flatten().any(|target| {
            // The row itself may have moved it, under the earlier rules too.
            let edit_moves = before.zip(self.earlier_target.as_ref()).is_none_or(|(payload, earlier)| {
                let id = earlier.id(key, payload).or(link.id.clone());
                target.move_from(Outgoing { key, payload, id: id.as_ref() }, &after.whole).is_some()
            });
            edit_moves && target.move_of(key, &after.whole, link).is_some()
        });
        let create_only = self.config.routes[self.place.route].target.iter().flat_map(|target| &target.create_only);
        let is_blanked = before.is_some_and(|before| match (before, &after.whole) {
            (Value::Object(before), Value::Object(after)) => after.iter().any(|(name, value)| {
                before.get(name).is_some_and(|old| blanks(old, value)) && create_only.clone().all(|it| it != name)
            }),
            (before, after) => blanks(before, after),
        });
        link.content != Some(after.content) && (moves || is_blanked)
    }
}

/// Whether null stands where a value stood. A field that is no longer mapped was taken out on purpose.
fn blanks(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (before, Value::Null) => !before.is_null(),
        (Value::Object(before), Value::Object(after)) => {
            after.iter().any(|(name, value)| before.get(name).is_some_and(|old| blanks(old, value)))
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).any(|(before, after)| blanks(before, after))
        }
        _ => false,
    }
}
