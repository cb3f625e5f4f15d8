//! Joins a version with its links, to find what delivery would do to each record. Full runs, `plan` and `verify`
//! use it.

use crate::base::{Deserialize, ItemKey, JsonSchema, Key, Range, Removal, Result, Row, Serialize};
use crate::records::{Entry, EntryStatus, ExcludedRecord, ExclusionBasis, Link, PartitionRef};
use crate::workers::brake::hold_back;
use crate::workers::planning::{DesiredState, Paired, Pairs, Payload, Planner, Rows};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Create,
    Update,
    Delete,
    Fail,
    Wait,
    /// Skipped, unreleased or kept.
    Leave,
    Unchanged,
}

pub(crate) struct Joined {
    pub key: Key,
    pub row: Option<Row>,
    pub desired: DesiredState,
    /// See [`Planned::partial`](crate::workers::planning::Planned).
    pub partial: Option<Payload>,
    pub effect: Effect,
    /// Whether delivering it would change anything, in the target or in our own records.
    pub needs_turn: bool,
    pub entry: Option<Entry>,
    pub link: Link,
}

pub(crate) struct Join<'a> {
    planner: Planner<'a>,
    pairs: Pairs<'a>,
}

impl<'a> Join<'a> {
    /// `rows` must start after the key `after`.
    pub(crate) async fn open(planner: Planner<'a>, rows: Rows<'a>, after: Option<&Key>) -> Result<Self> {
        let pairs = Pairs::open(planner.runtime, rows, Some((planner.place, planner.to.target)), after).await?;
        Ok(Self { planner, pairs })
    }

    pub(crate) async fn step(&mut self) -> Result<Vec<Joined>> {
        let Some((keys, rows, links)) = self.pairs.step().await? else { return Ok(Vec::new()) };
        join(&self.planner, (keys, rows, links)).await
    }
}

/// Joins some records, whose `keys` must be sorted.
pub(crate) async fn join_keys(planner: &Planner<'_>, keys: &[Key]) -> Result<Vec<Joined>> {
    let rows = planner.runtime.ready_rows(planner.place, keys).await?;
    join(planner, (keys.to_vec(), rows, planner.runtime.links(planner.place, planner.to.target, keys).await?)).await
}

async fn join(planner: &Planner<'_>, (keys, rows, links): Paired) -> Result<Vec<Joined>> {
    let mut planned = planner.all(&rows).await?;
    hold_back(planner, &keys, &rows, &mut planned).await?;
    let unregistered = planner.unregistered(&rows, &planned).await?;
    let mut entries = within::<Entry>(planner, Entry::item_key, &keys).await?;
    let mut exclusions = within::<ExcludedRecord>(planner, ExcludedRecord::item_key, &keys).await?;
    let mut joined = Vec::new();
    for ((((key, row), link), planned), unregistered) in
        keys.into_iter().zip(rows).zip(links).zip(planned).zip(unregistered)
    {
        let name = Entry::item_key(planner.place, &key).name;
        let basis = exclusions.remove(&name).map(|excluded| excluded.holds_for);
        let (effect, needs_turn) = match basis {
            Some(basis) if basis == ExclusionBasis::of_row(row.as_ref()) => (Effect::Leave, false),
            _ => effect(planner, &planned.desired, &link, basis),
        };
        let needs_turn = needs_turn || (!unregistered.is_empty() && !matches!(basis, Some(ExclusionBasis::Row(_))));
        let entry = entries.remove(&name);
        joined.push(Joined {
            key,
            row,
            desired: planned.desired,
            partial: planned.partial,
            effect,
            needs_turn,
            entry,
            link,
        });
    }
    Ok(joined)
}

fn effect(planner: &Planner<'_>, desired: &DesiredState, link: &Link, basis: Option<ExclusionBasis>) -> (Effect, bool) {
    let held = link.may_exist || link.creating.is_some();
    let is_settled = basis == planner.exclusion(desired, held).map(|(_, basis)| basis);
    match (desired, planner.removal(desired)) {
        (DesiredState::Payload(payload), _) if link.content == Some(payload.content) => {
            (Effect::Unchanged, !is_settled)
        }
        (DesiredState::Payload(_), _) if !link.may_exist => (Effect::Create, true),
        (DesiredState::Payload(_), _) if planner.target.writes.updates() => (Effect::Update, true),
        (DesiredState::Payload(_), _) => (Effect::Unchanged, true),
        // A held record needs no entry: the partition lists what it holds, and joins again when it releases that.
        (DesiredState::Waits(blocker), _) => (Effect::Wait, blocker.status != EntryStatus::Held),
        (DesiredState::Unfit { .. }, _) => (Effect::Fail, true),
        (_, Some(Removal::Delete)) if held => (Effect::Delete, true),
        (_, Some(Removal::Set(_))) if held && !is_settled => (Effect::Update, true),
        _ => (Effect::Leave, !is_settled),
    }
}

/// Reads the items of `keys`, by name. Most records have none, so one range read first checks whether any do.
async fn within<T: serde::de::DeserializeOwned>(
    planner: &Planner<'_>,
    item_key: fn(PartitionRef<'_>, &Key) -> ItemKey,
    keys: &[Key],
) -> Result<std::collections::BTreeMap<String, T>> {
    let (db, place) = (&planner.runtime.db, planner.place);
    let keys: Vec<ItemKey> = keys.iter().map(|key| item_key(place, key)).collect();
    let Some(first) = keys.first() else { return Ok(Default::default()) };
    let (prefix, after) = (format!("{}\t", place.partition), Some(first.name.clone()));
    let second = db.range::<T>(&Range { prefix, after, ..Range::first(&first.collection, 1) }).await?;
    let none_follows = second.first().is_none_or(|second| Some(&second.key) > keys.last());
    let stored = db.get_many::<T>(if none_follows { &keys[..1] } else { &keys }).await?;
    Ok(stored.into_iter().flatten().map(|stored| (stored.key.name, stored.record)).collect())
}
