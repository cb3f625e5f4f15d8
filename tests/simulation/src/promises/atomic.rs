//! Promise 4: a version is whole from the instant it is visible, and never changes.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_core::config::Approach;
use erpsync_engine::{PartitionView, RowsQuery, VersionView};

use super::auditor::{ALL, Rows};
use super::{Promise, ingested, precision};
use crate::plan::{Feed, PartitionRef};
use crate::world::{State, World};

/// Returns the rows of the ready version.
pub(super) async fn check_published(
    world: &World,
    place: PartitionRef,
    partition: &PartitionView,
    before: &Arc<Rows>,
) -> Arc<Rows> {
    let known = world.auditor.version(place) as u64;
    let number = partition.version.unwrap_or(0);
    if number == known {
        return before.clone();
    }
    let rows = world.auditor.rows(place, RowsQuery::default()).await.and_then(|rows| {
        if number == known + 1 { Ok(Arc::new(rows)) } else { Err(format!("it follows version {known}")) }
    });
    let flaw = match &rows {
        Ok(rows) => {
            world.auditor.ledger().versions.entry(place).or_default().push(rows.clone());
            rows.values().for_each(|row| precision::check_row(world, place, row));
            let versions = world.auditor.engine.versions(place.route, Some(place.partition), None, ALL).await;
            let listed = versions.expect("versions can be listed").items;
            let view = listed.into_iter().find(|view| view.version == number).expect("the ready version is listed");
            wrong_counts(&view, partition, before, rows).or_else(|| match world.plan.feed(place) {
                Feed::Read => wrong_row(world, place, &view, partition, before, rows),
                _ => ingested::wrong_row(world, place, rows),
            })
        }
        Err(why) => Some(why.clone()),
    };
    if let Some(flaw) = flaw {
        world.breaks(Promise::Atomic, format!("{place}, version {number}: {flaw}"));
    }
    rows.unwrap_or_else(|_| before.clone())
}

fn wrong_counts(view: &VersionView, partition: &PartitionView, before: &Rows, rows: &Rows) -> Option<String> {
    let inserted = rows.keys().filter(|key| !before.contains_key(key)).count();
    let updated = rows.iter().filter(|(key, row)| before.get(key).is_some_and(|before| before != *row)).count();
    let deleted = before.keys().filter(|key| !rows.contains_key(key)).count();
    let real = [rows.len(), rows.len(), inserted, updated, deleted].map(|count| count as u64);
    let stated = [partition.rows, view.rows, view.inserted, view.updated, view.deleted];
    if stated != real {
        return Some(format!("its rows (twice), inserts, updates and deletes are {real:?}, but it says {stated:?}"));
    }
    (view.version > 1 && rows == before).then(|| "it equals the version before".to_owned())
}

/// What is new was in the source during the read, and a copy has every row that stayed untouched.
fn wrong_row(
    world: &World,
    place: PartitionRef,
    view: &VersionView,
    partition: &PartitionView,
    before: &Rows,
    rows: &Rows,
) -> Option<String> {
    let (table, began) = (world.table(place), partition.checked_at.expect("a read has ended"));
    let is_new = |(key, row): &(_, &String)| before.get(*key) != Some(*row);
    if let Some((_, row)) =
        rows.iter().filter(is_new).find(|(key, row)| !table.states_since(key, began).contains(&Some(row)))
    {
        return Some(format!("the source did not hold {row} during the read"));
    }
    let complete = view.actual == Approach::Copy && table.answered_empty_at < Some(began);
    let mut untouched = table.states().filter(|(_, state)| complete && state.since < began && state.json.is_some());
    let is_held =
        |key: &Key, state: &State| state.may_be_held() && partition.held_deletes > 0 && rows.contains_key(key);
    let (_, lacking) = untouched.find(|(key, state)| rows.get(key) != state.json.as_ref() && !is_held(key, state))?;
    Some(format!("the copy lacks {:?}", lacking.json))
}

pub(crate) async fn check_unchanged(world: &World) {
    let versions = world.auditor.ledger().versions.clone();
    for (place, versions) in versions {
        let oldest = world.auditor.engine.oldest_version(place.route, place.partition).await;
        let oldest = oldest.expect("versions can be listed").unwrap_or(1);
        for (number, first_seen) in (1..).zip(versions).filter(|(number, _)| *number >= oldest) {
            let now = world.auditor.rows(place, RowsQuery { version: Some(number), ..RowsQuery::default() }).await;
            if now.as_ref() != Ok(&*first_seen) {
                world.breaks(Promise::Atomic, format!("{place}: version {number} was {first_seen:?}, and is {now:?}"));
            }
        }
    }
}
