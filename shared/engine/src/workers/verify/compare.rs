//! Maps the rows, sorts them by id, and walks them beside the target's listing.

use std::collections::BTreeSet;

use erpsync_replica::Scan;
use futures::future::try_join_all;

use super::expected::{Expected, sort_key};
use super::progress::{Pile, Step};
use super::table::table_row;
use super::{Interruption, Verifier};
use crate::base::{Digest, IgnoredAny, ItemKey, Key, Result, Row, Value};
use crate::records::{Finding, PartitionRef, RecordState, configs, is_same, written_path};
use crate::workers::planning::TableMapper;
use crate::workers::target::{Bindings, BoundTarget, Owners, id_digest, may_share};

const IDS_PER_STEP: usize = 500;

/// What some ids have come to. It is added to the worksheet as a whole.
#[derive(Default)]
struct Compared {
    matching: u64,
    /// Each with whether the listing has it.
    suspects: Vec<(Expected, bool)>,
    /// The same for a table.
    suspect_rows: Vec<(Key, bool)>,
    extras: Vec<(Key, Value)>,
}

/// A scan that shows its next row.
struct Peeking {
    scan: Scan,
    /// Set if the scan is of a version, whose rows go to a table.
    mapper: Option<TableMapper>,
    next: Option<Row>,
}

impl Peeking {
    async fn of(scan: Scan, mapper: Option<TableMapper>) -> Result<Self> {
        let mut peeking = Self { scan, mapper, next: None };
        peeking.next = peeking.read().await?;
        Ok(peeking)
    }

    async fn read(&mut self) -> Result<Option<Row>> {
        loop {
            match (self.scan.next().await?, &self.mapper) {
                (Some(row), Some(_)) if row.is_deleted() => {}
                (Some(row), Some(mapper)) => return Ok(Some(table_row(mapper, &row))),
                (row, _) => return Ok(row),
            }
        }
    }

    /// The part of the next row's key that is made of its id.
    fn id(&self) -> Option<Key> {
        let key = self.next.as_ref()?.key();
        Some(Key::new(key.as_str().split_inclusive('\0').next()?))
    }

    async fn take(&mut self, id: &Key) -> Result<Option<Row>> {
        if self.id().as_ref() != Some(id) {
            return Ok(None);
        }
        let following = self.read().await?;
        Ok(std::mem::replace(&mut self.next, following))
    }
}

fn key_in_sort_key(sort_key: &Key) -> Key {
    Key::new(sort_key.as_str().split_once('\0').map_or("", |(_, key)| key))
}

/// Whether a listing is known to have each of a payload's fields. One that no record has shown so far may be left out
/// of the list, so its absence is no null. `known` collects those that were shown.
fn is_listed_whole(payload: &Value, shown: &Value, known: &mut Value) -> bool {
    let Some(fields) = payload.as_object().filter(|_| shown.is_object() || known.is_object()) else { return true };
    let mut is_whole = true;
    for (name, inner) in fields {
        if shown.get(name).is_some() && known.get(name).is_none() {
            known[name] = Value::Null;
        }
        is_whole &= known.get_mut(name).is_some_and(|known| is_listed_whole(inner, &shown[name], known));
    }
    is_whole
}

impl Verifier<'_, '_> {
    fn has_listing_to_compare(&self) -> bool {
        self.is_whole() && self.reader.listing().is_some()
    }

    pub(super) async fn map_rows(&mut self, after: Option<Key>) -> Result<(), Interruption> {
        if !self.is_whole() {
            let keys = self.sheet.progress.report.request.keys.iter().filter(|key| Some(*key) > after.as_ref());
            let mut named = self.subject.of_keys(&Vec::from_iter(keys.cloned())).await?;
            for expected in named.iter_mut().filter(|it| it.payload.is_none() && !it.facts.is_excluded) {
                expected.error.get_or_insert("the ready version has no row with this key".into());
            }
            self.take_expected(&mut named).await?;
        } else if let Some(mut records) = self.subject.records_after(after.as_ref()).await? {
            while let step @ [_, ..] = &mut self.subject.next(&mut records).await?[..] {
                self.take_expected(step).await?;
            }
        }
        let compares = self.has_listing_to_compare();
        self.sheet.enter(if compares { Step::Comparing { after: None } } else { Step::Repairing { after: None } }).await
    }

    async fn take_expected(&mut self, all: &mut [Expected]) -> Result<(), Interruption> {
        let sorts = self.has_listing_to_compare();
        let asks = !sorts || all.iter().any(|expected| self.subject.must_find(expected));
        for batch in all.chunks_mut(if asks { self.reads_per_batch() } else { usize::MAX }) {
            let unlinked = batch.iter_mut().filter(|expected| expected.id.is_none());
            try_join_all(unlinked.map(|expected| self.subject.locate(expected))).await.map_err(Interruption::Target)?;
            let is_comparable = |expected: &&Expected| expected.payload.is_some() && expected.id.is_some();
            let read = Vec::from_iter(batch.iter().filter(|_| !sorts).filter(is_comparable));
            for (expected, finding) in read.iter().zip(self.confirm(&read).await?) {
                self.sheet.add(expected.key.clone(), finding);
            }
            for expected in batch.iter() {
                if !is_comparable(&expected) {
                    self.add_uncompared(expected);
                }
                if let Some(id) = expected.id.as_ref().filter(|_| sorts) {
                    self.sheet.push_json(Pile::Mapped, self.subject.sort_key(id, Some(&expected.key)), expected);
                }
            }
            self.sheet.reach(Step::Mapping { after: batch.last().map(|last| last.key.clone()) }).await?;
        }
        Ok(())
    }

    fn add_uncompared(&mut self, expected: &Expected) {
        let state = match (expected.waits, &expected.payload, &expected.error) {
            (Some(state), ..) => state,
            (None, Some(_), _) => RecordState::Missing,
            (None, None, Some(_)) => RecordState::Unknown,
            (None, None, None) => {
                return self.sheet.progress.report.counts.excluded += u64::from(expected.facts.is_excluded);
            }
        };
        self.sheet.add(expected.key.clone(), Some(expected.finding(state)));
    }

    pub(super) async fn compare(&mut self, after: Option<Key>) -> Result<(), Interruption> {
        let replica = &self.slice.runtime.replica;
        let mut listed =
            Peeking::of(replica.scan(&self.sheet.layers(Pile::Listed), after.as_ref()).await?, None).await?;
        let mut mapped = if self.subject.target.is_some() {
            Peeking::of(replica.scan(&self.sheet.layers(Pile::Mapped), after.as_ref()).await?, None).await?
        } else {
            let (layers, after) =
                (self.slice.runtime.ready_layers(self.place).await?, after.as_ref().map(key_in_sort_key));
            Peeking::of(replica.scan(&layers, after.as_ref()).await?, Some(self.subject.table_mapper().await?)).await?
        };
        let (mut other_owners, mut listed_fields) = (None, Value::Null);
        while listed.next.is_some() || mapped.next.is_some() {
            let (mut compared, mut last) = (Compared::default(), None);
            for _ in 0..IDS_PER_STEP {
                let id = listed.id().into_iter().chain(mapped.id()).min();
                let suspects = compared.suspects.len() + compared.suspect_rows.len();
                let Some(id) = id.filter(|_| suspects < self.reads_per_batch()) else { break };
                let held = listed.take(&id).await?;
                let mut is_known = false;
                last = Some(id.clone());
                while let Some(row) = mapped.take(&id).await? {
                    (is_known, last) = (true, Some(row.key()));
                    self.compare_one(&row, held.as_ref(), &mut listed_fields, &mut compared);
                }
                let extra = held.filter(|_| !is_known).and_then(|row| self.reader.id_in(row.json()).ok());
                // A table's version is resumed by key, so the place must have one.
                if let Some(key) = extra.as_ref().and_then(Value::as_str).filter(|_| mapped.mapper.is_some()) {
                    last = Some(sort_key(key, Some(&Key::new(key))));
                }
                compared.extras.extend(extra.map(|extra| (id, extra)));
            }
            if !compared.extras.is_empty() && other_owners.is_none() {
                other_owners = Some(self.owners_in_collection().await?);
            }
            self.add_compared(compared, other_owners.as_ref().unwrap_or(&BTreeSet::new())).await?;
            self.sheet.reach(Step::Comparing { after: last }).await?;
        }
        self.sheet.enter(Step::Repairing { after: None }).await
    }

    fn compare_one(&self, mapped: &Row, held: Option<&Row>, listed_fields: &mut Value, compared: &mut Compared) {
        if self.subject.target.is_none() {
            if held.is_some_and(|held| self.table_holds(mapped, held)) {
                compared.matching += 1;
            } else {
                compared.suspect_rows.push((key_in_sort_key(&mapped.key()), held.is_some()));
            }
            return;
        }
        let expected: Expected = serde_json::from_slice(mapped.json()).expect("this job has written the row");
        let Some(payload) = &expected.payload else { return };
        let shown = |held: &Row| self.reader.as_payload(&serde_json::from_slice(held.json()).ok()?, payload).ok();
        let mut is_telling = |shown: &Value| is_listed_whole(payload, shown, listed_fields) || !self.reader.gets();
        if held.and_then(shown).is_some_and(|shown| is_telling(&shown) && is_same(payload, &shown)) {
            compared.matching += 1;
        } else {
            compared.suspects.push((expected, held.is_some()));
        }
    }

    async fn add_compared(
        &mut self,
        compared: Compared,
        owners: &BTreeSet<(&str, Digest)>,
    ) -> Result<(), Interruption> {
        let Compared { matching, mut suspects, suspect_rows, mut extras } = compared;
        let (keys, are_listed): (Vec<Key>, Vec<bool>) = suspect_rows.into_iter().unzip();
        let rows = if keys.is_empty() { Vec::new() } else { self.subject.of_keys(&keys).await? };
        let (mapped, unmapped): (Vec<_>, Vec<_>) =
            rows.into_iter().zip(are_listed).partition(|it| it.0.payload.is_some());
        suspects.extend(mapped);
        let findings = self.confirm(&Vec::from_iter(suspects.iter().map(|(expected, _)| expected))).await?;
        for &(route, ids) in owners {
            let owners = Owners::new(self.slice.runtime, PartitionRef { route, partition: "" }, ids);
            let item = |(_, id): &(Key, Value)| owners.item_key(id_digest(&self.subject.canonical_id(id)));
            let items: Vec<ItemKey> = extras.iter().map(item).collect();
            let mut owned = self.slice.runtime.db.get_many::<IgnoredAny>(&items).await?.into_iter();
            extras.retain(|_| owned.next().flatten().is_none());
        }
        self.sheet.progress.report.counts.matching += matching;
        unmapped.iter().for_each(|(expected, _)| self.add_uncompared(expected));
        for ((expected, is_listed), mut finding) in suspects.into_iter().zip(findings) {
            if let Some(finding) = finding.as_mut().filter(|it| is_listed && it.state == RecordState::Missing) {
                finding.state = RecordState::Unknown;
                finding.error =
                    Some("the target lists it, but a read of it alone finds nothing; check `read.get`".into());
            }
            let is_there = finding.as_ref().is_none_or(|finding| finding.state == RecordState::Differing);
            // One that was created after the listing began need not be in it.
            let is_old =
                expected.waits.is_none() && !expected.is_delivered_since(self.sheet.progress.report.started_at);
            self.sheet.progress.unlisted += u64::from(is_there && !is_listed && is_old);
            self.sheet.add(expected.key, finding);
        }
        for (place, id) in extras {
            self.sheet.progress.report.counts.count(RecordState::Extra);
            self.sheet.push_json(Pile::Extras, place, &Finding::new(None, Some(id), RecordState::Extra));
        }
        Ok(())
    }
}

impl<'a> Verifier<'a, '_> {
    /// The sets of ids of the other routes and partitions that write to this collection. Their records are not extra.
    async fn owners_in_collection(&self) -> Result<BTreeSet<(&'a str, Digest)>> {
        let (config, mut sets) = (self.config, BTreeSet::new());
        let Some(own) = self.subject.planner().await? else { return Ok(sets) };
        for (route, settings) in &config.routes {
            let Some(target) = &settings.target else { continue };
            let is_same_path =
                (&target.connection, written_path(target)) == (&own.target.connection, written_path(own.target));
            if is_same_path || may_share(config, own.target, target) {
                let partitions = configs::partitions(config, route, None)?;
                let statuses = Bindings::new(self.slice.runtime, config, route).await?.many(&partitions).await?;
                for (partition, status) in partitions.into_iter().zip(statuses) {
                    let to = BoundTarget::new(config, PartitionRef { route, partition }, &status);
                    let is_other = (route.as_str(), partition) != (self.place.route, self.place.partition);
                    sets.extend(
                        (is_other && to.lane.partition == own.to.lane.partition).then_some((route.as_str(), to.ids)),
                    );
                }
            }
        }
        Ok(sets)
    }
}
