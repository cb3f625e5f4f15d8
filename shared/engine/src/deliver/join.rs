//! Joins a version with its links: what would delivery do to each record?

use std::collections::VecDeque;

use erpsync_core::Key;
use erpsync_core::config::Removal;
use erpsync_core::store::{ItemKey, Range};
use erpsync_replica::{Row, Scan};
use serde::{Deserialize, Serialize};

use super::aside::{Aside, Ground};
use super::entry::Entry;
use super::judge::{Judge, Wanted};
use super::link::Link;
use crate::Engine;
use crate::error::Result;

const RECORDS_PER_STEP: usize = 500;
const BYTES_PER_STEP: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
}

pub(crate) struct Join<'a> {
    engine: &'a Engine,
    judge: Judge<'a>,
    scan: Scan,
    row: Option<Row>,
    links: VecDeque<(Key, Link)>,
    /// `None` once all links are read.
    more_links: Option<Range>,
}

impl<'a> Join<'a> {
    pub(crate) async fn open(
        engine: &'a Engine,
        judge: Judge<'a>,
        version: Option<u64>,
        after: Option<&Key>,
    ) -> Result<Self> {
        let scan = engine.replica.scan(&engine.layers_or_later(judge.place, version).await?, after).await?;
        let ItemKey { collection, .. } = Link::item_key(judge.place, judge.to.target, &Key::new(""));
        let links = Range { collection, after: after.map(Key::sortable), limit: RECORDS_PER_STEP, ..Range::default() };
        let mut join = Self { engine, judge, scan, row: None, links: VecDeque::new(), more_links: Some(links) };
        join.next_row().await?;
        Ok(join)
    }

    /// The next records in key order; none at the end.
    pub(crate) async fn step(&mut self) -> Result<Vec<Joined>> {
        let (mut keys, mut rows, mut links, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
        while keys.len() < RECORDS_PER_STEP
            && bytes < BYTES_PER_STEP
            && let Some((key, row, link)) = self.next_pair().await?
        {
            bytes += row.as_ref().map_or(0, |row| row.json().len());
            keys.push(key);
            rows.push(row);
            links.push(link);
        }
        let judged = self.judge.all(&rows).await?;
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
            joined.push(Joined { key, row, wanted: judged.wanted, effect, needs_turn, entry: entries.remove(&name) });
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
            (Wanted::Waits(_), _) => (Effect::Wait, true),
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

    async fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            let next = self.scan.next().await?;
            if next.as_ref().is_none_or(|row| !row.is_deleted()) {
                return Ok(std::mem::replace(&mut self.row, next));
            }
        }
    }

    async fn next_pair(&mut self) -> Result<Option<(Key, Option<Row>, Link)>> {
        if let Some(range) = self.more_links.take_if(|_| self.links.is_empty()) {
            let page = self.engine.db.range::<Link>(&range).await?;
            let after = page.last().filter(|_| page.len() == range.limit).map(|last| last.key.name.clone());
            self.more_links = after.is_some().then_some(Range { after, ..range });
            self.links = page.into_iter().map(|stored| (Key::from_sortable(&stored.key.name), stored.record)).collect();
        }
        let in_version = self.row.as_ref().map(Row::key);
        let Some(key) = in_version.iter().chain(self.links.front().map(|(key, _)| key)).min().cloned() else {
            return Ok(None);
        };
        let link = self.links.pop_front_if(|(linked, _)| *linked == key).map(|(_, link)| link).unwrap_or_default();
        let row = if in_version.as_ref() == Some(&key) { self.next_row().await? } else { None };
        Ok(Some((key, row, link)))
    }
}
