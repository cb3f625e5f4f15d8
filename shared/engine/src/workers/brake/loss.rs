//! What harm missing rows, and fields that have vanished or turned null, would do downstream.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::RowValue;
use erpsync_replica::RowParser;

use super::outputs::{Outputs, RowOutcome};
use crate::base::{Config, Key, Result, Row, Template, Value};
use crate::records::{Dependency, DependencyKind, Dependent, Group, PartitionRef, Population};
use crate::runtime::{Pages, Runtime};
use crate::workers::planning::DesiredState;

const DEPENDENTS_PER_STEP: usize = 500;
/// If this many dependents in a row are not harmed by a loss, the others are assumed not to be either.
const HARMLESS_DEPENDENTS: usize = 2000;

pub(crate) struct Losses<'a> {
    runtime: &'a Runtime,
    config: &'a Config,
    place: PartitionRef<'a>,
    outputs: Outputs<'a>,
    parser: RowParser,
    /// The fields whose change means nothing: those of the change marker, and those that are ignored.
    idle: Vec<String>,
}

pub(crate) struct Loss {
    /// The row as it would be had it lost nothing.
    intact: Row,
    /// The row as it was read. `None` if the whole row is missing.
    left: Option<Row>,
    /// Whether the loss is only nulls that came with other changes, as when an order ships.
    looks_ordinary: bool,
    /// The top-level fields in which something is lost.
    pub fields: BTreeSet<String>,
    /// The groups harmed in the route's own outputs. Records that look the row up are checked separately.
    pub harms: Vec<Group>,
}

impl<'a> Losses<'a> {
    pub(crate) async fn new(runtime: &'a Runtime, config: &'a Config, place: PartitionRef<'a>) -> Result<Self> {
        let (outputs, source) = (Outputs::new(runtime, config, place).await?, &config.routes[place.route].source);
        let mut idle = Vec::from_iter(source.ignore.iter().cloned());
        match &source.changed {
            Some(RowValue::Field(name)) => idle.push(name.clone()),
            Some(RowValue::Expression(text)) => {
                idle.extend(Template::parse(text).iter().flat_map(Template::row_fields).map(|field| field.name));
            }
            None => {}
        }
        Ok(Self { runtime, config, place, outputs, parser: RowParser::new(&source.key, &source.ignore, None), idle })
    }

    /// Takes pairs of a row as the version has it and as it was read. A missing row is a tombstone.
    pub(crate) async fn of(&mut self, changes: &[(Row, Row)]) -> Result<Vec<Option<Loss>>> {
        let mut losses: Vec<Option<Loss>> = changes.iter().map(|(old, new)| self.loss(old, new)).collect();
        let (intact, left): (Vec<_>, Vec<_>) =
            losses.iter().flatten().map(|loss| (Some(loss.intact.clone()), loss.left.clone())).unzip();
        let keys: Vec<Key> = intact.iter().flatten().map(Row::key).collect();
        if !keys.is_empty() {
            let before = self.outputs.outcomes(&intact).await?;
            let after = self.outputs.outcomes(&left).await?;
            let look_ordinary: Vec<bool> = losses.iter().flatten().map(|loss| loss.looks_ordinary).collect();
            let harms = harms(&self.outputs, &keys, &before, &after, &look_ordinary).await?;
            losses.iter_mut().flatten().zip(harms).for_each(|(loss, harms)| loss.harms = harms);
        }
        Ok(losses)
    }

    fn loss(&mut self, old: &Row, new: &Row) -> Option<Loss> {
        if new.is_deleted() {
            let fields = BTreeSet::new();
            return Some(Loss { intact: old.clone(), left: None, looks_ordinary: false, fields, harms: Vec::new() });
        }
        let (restored, fields) = restored(old, new)?;
        let intact = self.parser.parse(&restored.to_string().into()).ok().map(|(row, _)| row);
        let intact = intact.filter(|row| row.key() == new.key()).unwrap_or_else(|| old.clone());
        let looks_ordinary = self.clears_as_it_moves_on(old, new, &restored);
        Some(Loss { intact, left: Some(new.clone()), looks_ordinary, fields, harms: Vec::new() })
    }

    fn clears_as_it_moves_on(&self, old: &Row, new: &Row, restored: &Value) -> bool {
        let parse = |row: &Row| serde_json::from_slice::<Value>(row.json());
        let (Ok(Value::Object(mut old)), Ok(new)) = (parse(old), parse(new)) else { return false };
        old.retain(|name, _| !self.idle.contains(name));
        !lacks_field(restored, &new) && moves_on(&old.into(), &new)
    }

    /// Calls `note` with the group of each record that looks the row up and is harmed by its loss.
    pub(crate) async fn of_dependents(&self, loss: &Loss, mut note: impl FnMut(Group)) -> Result<()> {
        let need = Dependency::new(DependencyKind::Row, self.place, loss.intact.key());
        let mut pages = Pages::<Dependent>::new(&self.runtime.db, need.dependents(DEPENDENTS_PER_STEP));
        let mut harmless = 0;
        while harmless < HARMLESS_DEPENDENTS
            && let Some(page) = pages.next().await?
        {
            let mut by_place = BTreeMap::<_, Vec<Key>>::new();
            for dependent in page.iter().map(|stored| &stored.record) {
                let PartitionRef { route, partition } = dependent.partition_ref();
                by_place.entry((route, partition)).or_default().push(dependent.key.clone());
            }
            harmless += page.len();
            for ((route, partition), keys) in by_place {
                if self.config.routes.get(route).is_some_and(|route| route.looks_up.contains(self.place.route)) {
                    for group in self.harms_to_users(PartitionRef { route, partition }, &keys, loss).await? {
                        harmless = 0;
                        note(group);
                    }
                }
            }
        }
        Ok(())
    }

    async fn harms_to_users(&self, place: PartitionRef<'_>, keys: &[Key], loss: &Loss) -> Result<Vec<Group>> {
        let need = &Dependency::new(DependencyKind::Row, self.place, loss.intact.key());
        let rows = self.runtime.ready_rows(place, keys).await?;
        let mut outputs = Outputs::new(self.runtime, self.config, place).await?;
        outputs.planner.iter_mut().for_each(|planner| planner.suppose(need, Some(&loss.intact)));
        let before = outputs.outcomes(&rows).await?;
        outputs.planner.iter_mut().for_each(|planner| planner.suppose(need, loss.left.as_ref()));
        let after = outputs.outcomes(&rows).await?;
        Ok(harms(&outputs, keys, &before, &after, &vec![loss.looks_ordinary; keys.len()]).await?.concat())
    }
}

/// Any difference is harm, since the loss is its only cause. That includes a default that fills in, and a record that
/// is released. If a loss looks ordinary, a mere update counts only towards `NEARLY_ALL`.
async fn harms(
    outputs: &Outputs<'_>,
    keys: &[Key],
    before: &[RowOutcome<'_>],
    after: &[RowOutcome<'_>],
    look_ordinary: &[bool],
) -> Result<Vec<Vec<Group>>> {
    let upserts = if look_ordinary.contains(&true) { outputs.upserts().await } else { Ok(None) };
    let (links, mut harms) = (outputs.links(keys).await?, Vec::new());
    for (at, ((link, before), after)) in links.iter().zip(before).zip(after).enumerate() {
        let may_move = match (&upserts, &after.desired) {
            (Ok(Some(upserts)), Some(DesiredState::Payload(after))) => {
                upserts.move_of(&keys[at], &after.whole, link).is_some()
            }
            (upserts, _) => upserts.is_err(),
        };
        // If the target would see only the loss, as when just a counter changed with it, the loss is not ordinary.
        let sends_only_loss =
            matches!(&before.desired, Some(DesiredState::Payload(it)) if link.content == Some(it.content));
        let is_ordinary = look_ordinary[at] && !may_move && !sends_only_loss;
        let mut groups = outputs.losers(before, after, link);
        let (overwrites, lets_out) = match (&before.desired, &after.desired) {
            (_, Some(DesiredState::Payload(after))) if link.content == Some(after.content) => (false, false),
            (Some(DesiredState::Payload(before)), Some(DesiredState::Payload(after))) => {
                (before.content != after.content, false)
            }
            (Some(DesiredState::Skipped | DesiredState::Unreleased), Some(DesiredState::Payload(_))) => (false, true),
            _ => (false, false),
        };
        let overwrites = overwrites && link.may_exist && outputs.updates();
        groups.extend((overwrites && !is_ordinary).then(|| outputs.own(Population::Delivered)));
        let alters_table = after.mirrored.is_some() && before.mirrored.is_some() && before.mirrored != after.mirrored;
        let is_misrouted =
            !after.dispatched.to.is_subset(&before.dispatched.to) && before.dispatched.undecided.is_empty();
        let harms_rows = lets_out || (alters_table && !is_ordinary) || is_misrouted;
        groups.extend(harms_rows.then(|| outputs.own(Population::Rows)));
        groups.extend((overwrites || alters_table).then(|| outputs.own(Population::Updated)));
        harms.push(groups);
    }
    Ok(harms)
}

pub(crate) fn loses_fields(old: &Row, new: &Row) -> bool {
    restored(old, new).is_some()
}

/// The new row with the old one's lost values put back, and the top-level fields that they are in.
fn restored(old: &Row, new: &Row) -> Option<(Value, BTreeSet<String>)> {
    let parse = |row: &Row| serde_json::from_slice::<serde_json::Map<String, Value>>(row.json()).ok();
    let (old, mut new) = (parse(old)?, parse(new)?);
    let is_lost = |(name, value): &(String, Value)| restore_member(name, value, &mut new);
    let fields: BTreeSet<String> = old.into_iter().filter(is_lost).map(|(name, _)| name).collect();
    (!fields.is_empty()).then(|| (new.into(), fields))
}

fn restore_member(name: &str, old: &Value, new: &mut serde_json::Map<String, Value>) -> bool {
    match new.get_mut(name) {
        Some(new) => restore(old, new),
        // Earlier releases stored the links of OData v2, which are no values.
        None if old.is_null() || old.get("__deferred").is_some() => false,
        None => new.insert(name.to_owned(), old.clone()).is_none(),
    }
}

fn restore(old: &Value, new: &mut Value) -> bool {
    match (old, new) {
        (Value::Null, _) => false,
        (_, new @ Value::Null) => {
            *new = old.clone();
            true
        }
        (Value::Object(old), Value::Object(new)) => {
            old.iter().filter(|(name, value)| restore_member(name, value, new)).count() > 0
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).map(|(old, new)| restore(old, new)).filter(|is_lost| *is_lost).count() > 0
        }
        // Items cannot be paired if the length changed. A value that all items had, and none has now, counts as lost.
        (Value::Array(old), Value::Array(new)) => {
            let (Some(common), mut items) = (old.iter().cloned().reduce(in_both), new.clone()) else { return false };
            let is_lost = !items.is_empty() && items.iter_mut().all(|item| restore(&common, item));
            if is_lost {
                *new = items;
            }
            is_lost
        }
        _ => false,
    }
}

/// The parts of the first value for which the second has a value too.
fn in_both(first: Value, second: Value) -> Value {
    match (first, second) {
        (_, Value::Null) => Value::Null,
        (Value::Object(first), Value::Object(mut second)) => first
            .into_iter()
            .filter_map(|(name, value)| second.remove(&name).map(|other| (name, in_both(value, other))))
            .collect(),
        (first, _) => first,
    }
}

/// Whether `new` lacks a field that `intact` has, rather than having null in it.
fn lacks_field(intact: &Value, new: &Value) -> bool {
    match (intact, new) {
        (Value::Object(intact), Value::Object(new)) => {
            intact.iter().any(|(name, value)| new.get(name).is_none_or(|new| lacks_field(value, new)))
        }
        (Value::Array(intact), Value::Array(new)) => {
            intact.iter().zip(new).any(|(intact, new)| lacks_field(intact, new))
        }
        _ => false,
    }
}

/// Whether a value has changed or been filled in. Times and annotations such as ETags always change, and are ignored.
fn moves_on(old: &Value, new: &Value) -> bool {
    let is_time = |text: &str| {
        text.starts_with("/Date(") || matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..])
    };
    match (old, new) {
        (_, Value::Null) => false,
        (Value::Object(old), Value::Object(new)) => old.iter().any(|(name, old)| {
            !name.contains('@') && !name.starts_with("__") && new.get(name).is_some_and(|new| moves_on(old, new))
        }),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).any(|(old, new)| moves_on(old, new))
        }
        (Value::Array(_), Value::Array(_)) => !restore(old, &mut new.clone()),
        (Value::String(old), Value::String(new)) if is_time(old) && is_time(new) => false,
        _ => old != new,
    }
}
