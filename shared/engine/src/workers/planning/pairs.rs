//! Walks a partition's rows and links side by side.

use std::collections::VecDeque;

use erpsync_replica::Scan;

use super::DispatchRules;
use crate::base::{Config, Digest, Key, Layer, Range, Result, Row};
use crate::records::{Dispatched, Link, PartitionRef, configs};
use crate::runtime::Runtime;

const RECORDS_PER_STEP: usize = 500;
const BYTES_PER_STEP: usize = 8 << 20;

/// Rows in key order, tombstones included.
pub(crate) struct Rows<'a> {
    scan: Scan,
    next: Option<Row>,
    senders: Vec<DispatchSource<'a>>,
}

/// A route that has yet to dispatch by its new rules.
struct DispatchSource<'a> {
    rules: DispatchRules<'a>,
    to: &'a str,
    rows: Rows<'a>,
    next: Option<Row>,
}

impl<'a> Rows<'a> {
    pub(crate) async fn stored(runtime: &Runtime, layers: &[Layer], after: Option<&Key>) -> Result<Self> {
        let mut scan = runtime.replica.scan(layers, after).await?;
        Ok(Self { next: scan.next().await?, scan, senders: Vec::new() })
    }

    /// The rows that the partition has once the dispatch rules of `config` are applied to all that is stored.
    #[crate::boxed]
    pub(crate) async fn foreseen(
        runtime: &'a Runtime,
        config: &'a Config,
        place: PartitionRef<'a>,
        after: Option<Key>,
    ) -> Result<Self> {
        let own = configs::route(config, place.route)?;
        let mut rows = Self::stored(runtime, &runtime.ready_layers(place).await?, after.as_ref()).await?;
        for (name, route) in config.routes.iter().filter(|(name, _)| own.is_ingested() && *name != place.route) {
            let partitions = configs::partitions(config, name, None)?;
            let feeds = |partition: &&str| config.partition_in(own, partition) == place.partition;
            for partition in partitions.into_iter().filter(feeds) {
                let sender = PartitionRef { route: name, partition };
                let (before, now) = (runtime.partition(sender).await?.dispatched, Dispatched::of(route));
                let names_it =
                    |rules: &Option<Dispatched>| rules.as_ref().is_some_and(|it| it.to.contains(place.route));
                // Only present rules are followed recursively, since former ones could form a cycle with them.
                let mut theirs = match (names_it(&before), names_it(&now)) {
                    (_, true) => Self::foreseen(runtime, config, sender, after.clone()).await?,
                    (true, _) => Self::stored(runtime, &runtime.ready_layers(sender).await?, after.as_ref()).await?,
                    _ => continue,
                };
                if before != now || !theirs.senders.is_empty() {
                    let (rules, next) = (DispatchRules::new(route, partition)?, theirs.next().await?);
                    rows.senders.push(DispatchSource { rules, to: place.route, rows: theirs, next });
                }
            }
        }
        Ok(rows)
    }

    async fn next(&mut self) -> Result<Option<Row>> {
        if self.senders.is_empty() { self.next_stored().await } else { self.next_dispatched().await }
    }

    async fn next_stored(&mut self) -> Result<Option<Row>> {
        Ok(std::mem::replace(&mut self.next, self.scan.next().await?))
    }

    #[crate::boxed]
    async fn next_dispatched(&mut self) -> Result<Option<Row>> {
        let heads = self.next.iter().chain(self.senders.iter().flat_map(|sender| &sender.next));
        let Some(key) = heads.map(Row::key).min() else { return Ok(None) };
        let mut own =
            if self.next.as_ref().is_some_and(|row| row.key() == key) { self.next_stored().await? } else { None };
        let mut given = None;
        for sender in &mut self.senders {
            let Some(row) = sender.next.take_if(|row| row.key() == key) else { continue };
            sender.next = sender.rows.next().await?;
            let dispatch = sender.rules.evaluate(&row);
            if dispatch.to.contains(sender.to) {
                given = Some(row);
            } else if !dispatch.undecided.contains(sender.to) {
                own = None;
            }
        }
        Ok(Some(given.or(own).unwrap_or_else(|| Row::tombstone(key))))
    }
}

/// For each record, its key, its row unless that is gone, and its link.
pub(crate) type Paired = (Vec<Key>, Vec<Option<Row>>, Vec<Link>);

pub(crate) struct Pairs<'a> {
    runtime: &'a Runtime,
    rows: Rows<'a>,
    row: Option<Row>,
    links: VecDeque<(Key, Link)>,
    /// `None` once all links are read.
    more_links: Option<Range>,
}

impl<'a> Pairs<'a> {
    /// `links` names the partition and the target whose links are read, if any are.
    pub(crate) async fn open(
        runtime: &'a Runtime,
        rows: Rows<'a>,
        links: Option<(PartitionRef<'_>, Digest)>,
        after: Option<&Key>,
    ) -> Result<Self> {
        let more_links =
            links.map(|(place, target)| Link::range(place, target, after.map(Key::sortable), RECORDS_PER_STEP));
        let mut pairs = Self { runtime, rows, row: None, links: VecDeque::new(), more_links };
        pairs.next_row().await?;
        Ok(pairs)
    }

    /// The next few hundred records in key order, or `None` at the end.
    pub(crate) async fn step(&mut self) -> Result<Option<Paired>> {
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
        Ok((!keys.is_empty()).then_some((keys, rows, links)))
    }

    async fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            let next = self.rows.next().await?;
            if next.as_ref().is_none_or(|row| !row.is_deleted()) {
                return Ok(std::mem::replace(&mut self.row, next));
            }
        }
    }

    async fn next_pair(&mut self) -> Result<Option<(Key, Option<Row>, Link)>> {
        if let Some(range) = self.more_links.take_if(|_| self.links.is_empty()) {
            let page = self.runtime.db.range::<Link>(&range).await?;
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
