//! Joins a version with its links: what would delivery do to each record?

use erpsync_core::Key;
use erpsync_core::config::Removal;
use erpsync_core::store::{ItemKey, Range};
use erpsync_replica::Row;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::aside::{Aside, Ground};
use super::entry::{Entry, EntryStatus};
use super::judge::{Judge, Wanted};
use super::link::Link;
use super::pairs::{Pairs, Rows};
use crate::Engine;
use crate::error::Result;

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
    pub wanted: Wanted,
    pub effect: Effect,
    /// Whether a turn in the queue would change anything, in the target or in our own records.
    pub needs_turn: bool,
    pub entry: Option<Entry>,
    pub link: Link,
}

pub(crate) struct Join<'a> {
    engine: &'a Engine,
    judge: Judge<'a>,
    pairs: Pairs<'a>,
}

impl<'a> Join<'a> {
    /// `rows` must start behind `after`.
    pub(crate) async fn open(
        engine: &'a Engine,
        judge: Judge<'a>,
        rows: Rows<'a>,
        after: Option<&Key>,
    ) -> Result<Self> {
        let pairs = Pairs::open(engine, rows, Some((judge.place, judge.to.target)), after).await?;
        Ok(Self { engine, judge, pairs })
    }

    /// The next records in key order; none at the end.
    pub(crate) async fn step(&mut self) -> Result<Vec<Joined>> {
        let Some((keys, rows, links)) = self.pairs.step().await? else { return Ok(Vec::new()) };
        let mut judged = self.judge.all(&rows).await?;
        self.judge.hold_back(&keys, &rows, &mut judged).await?;
        let unregistered = self.judge.unregistered(&rows, &judged).await?;
        let mut entries = self.within::<Entry>(Entry::item_key, &keys).await?;
        let mut asides = self.within::<Aside>(Aside::item_key, &keys).await?;
        let mut joined = Vec::new();
        for ((((key, row), link), judged), unregistered) in
            keys.into_iter().zip(rows).zip(links).zip(judged).zip(unregistered)
        {
            let name = Entry::item_key(self.judge.place, &key).name;
            let ground = asides.remove(&name).map(|aside| aside.holds_for);
            let (effect, needs_turn) = match ground {
                Some(ground) if ground == Ground::of_row(row.as_ref()) => (Effect::Leave, false),
                _ => self.effect(&judged.wanted, &link, ground),
            };
            let needs_turn = needs_turn || (!unregistered.is_empty() && !matches!(ground, Some(Ground::Row(_))));
            let entry = entries.remove(&name);
            joined.push(Joined { key, row, wanted: judged.wanted, effect, needs_turn, entry, link });
        }
        Ok(joined)
    }

    fn effect(&self, wanted: &Wanted, link: &Link, ground: Option<Ground>) -> (Effect, bool) {
        let held = link.may_exist || link.creating.is_some();
        let is_settled = ground == self.judge.aside(wanted, held).map(|(_, ground)| ground);
        match (wanted, self.judge.removal(wanted)) {
            (Wanted::Payload(payload), _) if link.content == Some(payload.content) => (Effect::Unchanged, !is_settled),
            (Wanted::Payload(_), _) if !link.may_exist => (Effect::Create, true),
            (Wanted::Payload(_), _) if self.judge.target.writes.updates() => (Effect::Update, true),
            (Wanted::Payload(_), _) => (Effect::Unchanged, true),
            // The partition lists what it holds, and joins again when it lets that go.
            (Wanted::Waits(lack), _) => (Effect::Wait, lack.status != EntryStatus::Held),
            (Wanted::Unfit { .. }, _) => (Effect::Fail, true),
            (_, Some(Removal::Delete)) if held => (Effect::Delete, true),
            (_, Some(Removal::Set(_))) if held && !is_settled => (Effect::Update, true),
            _ => (Effect::Leave, !is_settled),
        }
    }

    /// The items from the first to the last of `keys`, by name. Most records have none, so a range is cheapest.
    async fn within<T: serde::de::DeserializeOwned>(
        &self,
        item_key: fn(crate::partition::Place<'_>, &Key) -> ItemKey,
        keys: &[Key],
    ) -> Result<std::collections::BTreeMap<String, T>> {
        let (db, place) = (&self.engine.db, self.judge.place);
        let keys: Vec<ItemKey> = keys.iter().map(|key| item_key(place, key)).collect();
        let Some(first) = keys.first() else { return Ok(Default::default()) };
        let (collection, prefix) = (first.collection.clone(), format!("{}\t", place.partition));
        let second = db
            .range::<T>(&Range { collection, prefix, after: Some(first.name.clone()), limit: 1, descending: false })
            .await?;
        let none_follows = second.first().is_none_or(|second| Some(&second.key) > keys.last());
        let stored = db.get_many::<T>(if none_follows { &keys[..1] } else { &keys }).await?;
        Ok(stored.into_iter().flatten().map(|stored| (stored.key.name, stored.record)).collect())
    }
}
