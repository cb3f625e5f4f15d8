//! What rows that are missing, or whose fields have vanished or turned null, would do downstream.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::Key;
use erpsync_core::config::Config;
use erpsync_replica::{Row, RowParser};
use serde_json::Value;

use super::outlets::{Outcome, Outlets};
use super::tally::{Among, Group};
use crate::Engine;
use crate::deliver::{Dependent, Need, NeedKind, Wanted};
use crate::error::Result;
use crate::partition::Place;

const DEPENDENTS_PER_STEP: usize = 500;

/// Fields that this many users of a row do not miss are taken to be of no use to the others.
const HARMLESS_DEPENDENTS: usize = 2000;

pub(crate) struct Losses<'a> {
    engine: &'a Engine,
    config: &'a Config,
    place: Place<'a>,
    outlets: Outlets<'a>,
    parser: RowParser,
}

pub(crate) struct Loss {
    /// The row as it would be had it lost nothing.
    intact: Row,
    /// `None` if the whole row is missing.
    left: Option<Row>,
    /// The top-level fields in which something is lost.
    pub fields: BTreeSet<String>,
    /// Those of the route's own outlets. The records that look the row up are asked apart.
    pub harms: Vec<Group>,
}

impl<'a> Losses<'a> {
    pub(crate) async fn new(engine: &'a Engine, config: &'a Config, place: Place<'a>) -> Result<Self> {
        let (outlets, source) = (Outlets::new(engine, config, place).await?, &config.routes[place.route].source);
        Ok(Self { engine, config, place, outlets, parser: RowParser::new(&source.key, &source.ignore, None) })
    }

    /// Takes each row as the version has it and as it was read, which is a tombstone if it is missing.
    pub(crate) async fn of(&mut self, changes: &[(Row, Row)]) -> Result<Vec<Option<Loss>>> {
        let mut losses: Vec<Option<Loss>> = changes.iter().map(|(old, new)| self.loss(old, new)).collect();
        let (intact, left): (Vec<_>, Vec<_>) =
            losses.iter().flatten().map(|loss| (Some(loss.intact.clone()), loss.left.clone())).unzip();
        let keys: Vec<Key> = intact.iter().flatten().map(Row::key).collect();
        if !keys.is_empty() {
            let (before, after) = (self.outlets.outcomes(&intact).await?, self.outlets.outcomes(&left).await?);
            let harms = harms(&self.outlets, &keys, &before, &after).await?;
            losses.iter_mut().flatten().zip(harms).for_each(|(loss, harms)| loss.harms = harms);
        }
        Ok(losses)
    }

    fn loss(&mut self, old: &Row, new: &Row) -> Option<Loss> {
        if new.is_deleted() {
            return Some(Loss { intact: old.clone(), left: None, fields: BTreeSet::new(), harms: Vec::new() });
        }
        let (restored, fields) = restored(old, new)?;
        let intact = self.parser.parse(&restored.to_string().into()).ok().map(|(row, _)| row);
        let intact = intact.filter(|row| row.key() == new.key()).unwrap_or_else(|| old.clone());
        Some(Loss { intact, left: Some(new.clone()), fields, harms: Vec::new() })
    }

    /// Gives `note` the group of each record that looks the row up, and is harmed by its loss.
    pub(crate) async fn of_dependents(&self, loss: &Loss, mut note: impl FnMut(Group)) -> Result<()> {
        let need = Need::new(NeedKind::Row, self.place, loss.intact.key());
        let (mut range, mut harmless) = (need.dependents(DEPENDENTS_PER_STEP), 0);
        while harmless < HARMLESS_DEPENDENTS {
            let page = self.engine.db.range::<Dependent>(&range).await?;
            let mut by_place = BTreeMap::<_, Vec<Key>>::new();
            for dependent in page.iter().map(|stored| &stored.record) {
                let Place { route, partition } = dependent.place();
                by_place.entry((route, partition)).or_default().push(dependent.key.clone());
            }
            harmless += page.len();
            for ((route, partition), keys) in by_place {
                if self.config.routes.get(route).is_some_and(|route| route.looks_up.contains(self.place.route)) {
                    for group in self.harms_to_users(Place { route, partition }, &keys, &need, loss).await? {
                        harmless = 0;
                        note(group);
                    }
                }
            }
            if page.len() < DEPENDENTS_PER_STEP {
                break;
            }
            range.after = page.last().map(|last| last.key.name.clone());
        }
        Ok(())
    }

    async fn harms_to_users(&self, place: Place<'_>, keys: &[Key], need: &Need, loss: &Loss) -> Result<Vec<Group>> {
        let rows = self.engine.replica.find(&self.engine.ready_layers(place).await?, keys).await?;
        let mut outlets = Outlets::new(self.engine, self.config, place).await?;
        outlets.judge.iter_mut().for_each(|judge| judge.suppose(need, Some(&loss.intact)));
        let before = outlets.outcomes(&rows).await?;
        outlets.judge.iter_mut().for_each(|judge| judge.suppose(need, loss.left.as_ref()));
        let after = outlets.outcomes(&rows).await?;
        Ok(harms(&outlets, keys, &before, &after).await?.concat())
    }
}

/// Any difference counts, since the loss is its only cause: also a default that stands in, or a record that is let out.
async fn harms(
    outlets: &Outlets<'_>,
    keys: &[Key],
    before: &[Outcome<'_>],
    after: &[Outcome<'_>],
) -> Result<Vec<Vec<Group>>> {
    let mut harms = Vec::new();
    for ((link, before), after) in outlets.links(keys).await?.iter().zip(before).zip(after) {
        let mut groups = outlets.losers(before, after, link);
        let (overwrites, lets_out) = match (&before.wanted, &after.wanted) {
            (_, Some(Wanted::Payload(after))) if link.content == Some(after.content) => (false, false),
            (Some(Wanted::Payload(before)), Some(Wanted::Payload(after))) => (before.content != after.content, false),
            (Some(Wanted::Skipped | Wanted::Unreleased), Some(Wanted::Payload(_))) => (false, true),
            _ => (false, false),
        };
        groups.extend((overwrites && link.may_exist && outlets.updates()).then(|| outlets.own(Among::Delivered)));
        let alters_table = after.mirrored.is_some() && before.mirrored.is_some() && before.mirrored != after.mirrored;
        let strays = !after.dispatched.to.is_subset(&before.dispatched.to) && before.dispatched.undecided.is_empty();
        groups.extend((lets_out || alters_table || strays).then(|| outlets.own(Among::Rows)));
        harms.push(groups);
    }
    Ok(harms)
}

pub(crate) fn loses_fields(old: &Row, new: &Row) -> bool {
    restored(old, new).is_some()
}

/// The new row with the values put back that the old one had, and the top-level fields that they are in.
fn restored(old: &Row, new: &Row) -> Option<(Value, BTreeSet<String>)> {
    let parse = |row: &Row| serde_json::from_slice::<serde_json::Map<String, Value>>(row.json()).ok();
    let (old, mut new) = (parse(old)?, parse(new)?);
    let is_lost = |(name, value): &(String, Value)| restore_member(name, value, &mut new);
    let fields: BTreeSet<String> = old.into_iter().filter(is_lost).map(|(name, _)| name).collect();
    (!fields.is_empty()).then(|| (new.into(), fields))
}

/// Gives whether anything was put back.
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
        // A list of another length is another value.
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).map(|(old, new)| restore(old, new)).filter(|is_lost| *is_lost).count() > 0
        }
        _ => false,
    }
}
