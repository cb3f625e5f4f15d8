//! What an edit to the configuration would delete, move to another id, or overwrite with null.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::limit::may_hold;
use super::outputs::{Outputs, RowOutcome};
use super::{ALWAYS_ALLOWED, guards_orphans};
use crate::base::{Config, Key, Layer, Mapping, Outgoing, RemoteError, Result, Route, Row, Scope, Value, Writes};
use crate::records::{EntryStatus, Group, Link, PartitionRef, Population};
use crate::runtime::Runtime;
use crate::workers::planning::{Blocker, DesiredState, Pairs, Planned, Planner, Rows, Upserts};
use crate::workers::target::Destination;

pub(crate) struct Edit<'a> {
    runtime: &'a Runtime,
    place: PartitionRef<'a>,
    config: &'a Config,
    earlier: Arc<Config>,
    target: Result<Option<Upserts>, RemoteError>,
    earlier_target: Option<Upserts>,
    /// The `map` before and after, if it has changed.
    maps: Option<[Mapping; 2]>,
    /// The `body` of an update before and after, if there is one.
    bodies: Option<[Mapping; 2]>,
}

impl<'a> Edit<'a> {
    /// The edit from the revision `earlier` to `config`.
    pub(crate) async fn new(
        runtime: &'a Runtime,
        place: PartitionRef<'a>,
        earlier: u64,
        config: &'a Config,
    ) -> Result<Self> {
        let earlier = runtime.config(earlier).await?;
        // The earlier ids are computed with the present connections, since only their secrets are sure to be set.
        let mut readdressed = config.clone();
        let now = readdressed.routes.get_mut(place.route).and_then(|route| route.target.as_mut());
        if let Some((now, before)) = now.zip(earlier.routes.get(place.route).and_then(|route| route.target.as_ref())) {
            now.id.clone_from(&before.id);
        }
        let target = Upserts::of(runtime, config, place).await;
        let earlier_target = Upserts::of(runtime, &readdressed, place).await.ok().flatten();
        let (before, now) = (earlier.routes.get(place.route), config.routes.get(place.route));
        let parsed = |shapes: [Option<Value>; 2]| {
            let [before, now] = shapes.map(|shape| Mapping::parse(&shape?).ok());
            Some([before?, now?])
        };
        let maps = Some([before, now].map(|route| updated_map(route?))).filter(|[a, b]| a != b).and_then(parsed);
        let bodies = parsed([before, now].map(|route| update_body(route?)));
        Ok(Self { runtime, place, config, earlier, target, earlier_target, maps, bodies })
    }

    /// Why the edit's effect cannot be determined yet, if it cannot.
    pub(crate) async fn obstacle(&self) -> Result<Option<String>> {
        for route in &self.config.routes[self.place.route].looks_up {
            if self.runtime.partition(self.place.in_route(self.config, route)).await?.version.is_none() {
                return Ok(Some(format!("route `{route}` has no version to look rows up in")));
            }
        }
        Ok(self.target.as_ref().err().map(ToString::to_string))
    }

    /// The records that the edit may affect: the rows, and the deleted rows whose records the target has kept.
    pub(crate) async fn records(&self, layers: &[Layer], after: Option<&Key>) -> Result<Pairs<'a>> {
        let links = Destination::bound(self.runtime, self.config, self.place).await?.map(|to| (self.place, to.target));
        Pairs::open(self.runtime, Rows::stored(self.runtime, layers, after).await?, links, after).await
    }

    /// For each record, the groups in which it is harmed.
    pub(crate) async fn harms(&self, keys: &[Key], rows: &[Option<Row>]) -> Result<Vec<Vec<Group>>> {
        let earlier = Outputs::new(self.runtime, &self.earlier, self.place).await?;
        let outputs = Outputs::new(self.runtime, self.config, self.place).await?;
        let before = earlier.outcomes(rows).await?;
        let after = outputs.outcomes(rows).await?;
        let [before_in, now_in] = [&*self.earlier, self.config].map(|config| {
            config.routes[self.place.route].mirror.as_ref().map(|it| (&it.connection, &it.schema, &it.table))
        });
        let is_same_table = before_in == now_in;
        let mut harms = Vec::new();
        let records = keys.iter().zip(rows).zip(outputs.links(keys).await?);
        for ((((key, row), link), before), after) in records.zip(&before).zip(&after) {
            let is_built_from_null = row.as_ref().is_some_and(|row| self.builds_from_null(row));
            let mut groups = outputs.losers(before, after, &link);
            if link.may_exist && outputs.updates() && self.harms_record(key, &link, before, after, is_built_from_null) {
                groups.push(outputs.own(Population::Delivered));
            }
            let mirrored = before.mirrored.as_ref().zip(after.mirrored.as_ref());
            if is_same_table && mirrored.is_some_and(|(a, b)| blanks(a, b) || (is_built_from_null && a != b)) {
                groups.push(outputs.own(Population::Rows));
            }
            harms.push(groups);
        }
        // Where a dispatch rule failed, its route has kept the row that it had, and may lose it now.
        let failed: BTreeSet<&str> = before.iter().flat_map(|it| &it.dispatched.undecided).copied().collect();
        for place in failed.into_iter().filter_map(|name| outputs.receiver(name)) {
            let theirs = self.runtime.ready_rows(place, keys).await?;
            for (at, groups) in harms.iter_mut().enumerate().filter(|(at, _)| theirs[*at].is_some()) {
                if before[at].dispatched.undecided.contains(place.route) && after[at].is_taken_from(place.route) {
                    groups.push(Group::new(place, Population::Rows));
                }
            }
        }
        Ok(harms)
    }

    /// For each record, whether the edit harms it in the route's own target.
    async fn harms_in_target(&self, keys: &[Key], rows: &[Option<Row>]) -> Result<Vec<bool>> {
        let harms = self.harms(keys, rows).await?;
        Ok(harms.iter().map(|groups| groups.iter().any(|group| group.among == Population::Delivered)).collect())
    }

    /// Whether the `map` now builds a text or a list from null, where it had a value to build it from.
    fn builds_from_null(&self, row: &Row) -> bool {
        let Some([before, now]) = &self.maps else { return false };
        let Ok(fields) = serde_json::from_slice::<Value>(row.json()) else { return false };
        let (key, partition) = (Value::from(row.key().as_str()), Value::from(self.place.partition));
        let scope = Scope::new().with_row(&fields).with("key", &key).with("partition", &partition);
        now.loses_value(&scope, before, &scope)
    }

    /// Whether an update's `body` now has null, or is built from null, where it had a value.
    fn blanks_body(&self, key: &Key, link: &Link, before: &Value, after: &Value) -> bool {
        let Some([earlier, body]) = &self.bodies else { return false };
        let (key, partition) = (Value::from(key.as_str()), Value::from(self.place.partition));
        let scope = Scope::new().with("key", &key).with("partition", &partition);
        let scope = scope.with("id", link.id.as_ref().unwrap_or(&key));
        let (before, after) = (scope.clone().with("payload", before), scope.with("payload", after));
        let sent = earlier.apply(&before).ok().zip(body.apply(&after).ok());
        sent.is_some_and(|(old, new)| blanks(&old, &new) || (old != new && body.loses_value(&after, earlier, &before)))
    }

    fn harms_record(
        &self,
        key: &Key,
        link: &Link,
        before: &RowOutcome<'_>,
        after: &RowOutcome<'_>,
        is_built_from_null: bool,
    ) -> bool {
        let Some(DesiredState::Payload(after)) = &after.desired else { return false };
        let before = if let Some(DesiredState::Payload(before)) = &before.desired { Some(&before.whole) } else { None };
        let moves = self.target.iter().flatten().any(|target| {
            // The row's own change may have moved the record, which is then not the edit's doing.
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
        let is_emptied = before.is_some_and(|before| {
            (is_built_from_null && *before != after.whole) || self.blanks_body(key, link, before, &after.whole)
        });
        link.content != Some(after.content) && (moves || is_blanked || is_emptied)
    }
}

/// The `map` without the fields that an update leaves out.
fn updated_map(route: &Route) -> Option<Value> {
    let mut map = route.map.clone()?;
    if let Some((fields, target)) = map.as_object_mut().zip(route.target.as_ref()) {
        fields.retain(|name, _| !target.create_only.contains(name));
    }
    Some(map)
}

fn update_body(route: &Route) -> Option<Value> {
    match &route.target.as_ref()?.writes {
        Writes::Upsert(request) => request.body.clone(),
        Writes::Create { update, .. } => update.as_ref()?.body.clone(),
        Writes::Entity { .. } => None,
    }
}

/// Whether null has replaced a value. A field that is no longer mapped does not count: it was removed on purpose.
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

/// Makes records wait for the brake: those that an unchecked edit would harm, and those without a row whose links were
/// taken over and are unchecked.
pub(crate) async fn hold_back(
    planner: &Planner<'_>,
    keys: &[Key],
    rows: &[Option<Row>],
    planned: &mut [Planned],
) -> Result<()> {
    if planner.foresight.is_some() || !may_hold(planner.config, planner.place.route) {
        return Ok(());
    }
    let state = planner.runtime.partition(planner.place).await?;
    if planner.to.awaits_brake(&state.brake) && guards_orphans(planner.config, planner.place.route) {
        let message = match &state.brake.orphans {
            Some(hold) => hold.why.clone(),
            None => "links were taken over, so deletes wait until `erpsync run` has checked them".into(),
        };
        let blocker = Blocker { status: EntryStatus::Held, message, wakes: false };
        for planned in planned.iter_mut().filter(|it| matches!(it.desired, DesiredState::Gone)) {
            planned.desired = DesiredState::Waits(blocker.clone());
        }
    }
    let is_large = state.rows > ALWAYS_ALLOWED || state.brake.edit.is_some();
    let Some(earlier) = state.brake.in_force_instead_of(planner.route).filter(|_| is_large) else { return Ok(()) };
    let message = match &state.brake.edit {
        Some(held) => held.hold.why.clone(),
        None => "an edit would delete, move or send null to it, and waits for the route's next run".into(),
    };
    let blocker = Blocker { status: EntryStatus::Held, message, wakes: false };
    let harmed =
        Edit::new(planner.runtime, planner.place, earlier, planner.config).await?.harms_in_target(keys, rows).await?;
    for (planned, _) in planned.iter_mut().zip(harmed).filter(|(it, is_harmed)| *is_harmed && !it.is_unfit()) {
        planned.desired = DesiredState::Waits(blocker.clone());
    }
    Ok(())
}
