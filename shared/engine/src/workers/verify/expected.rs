//! Works out what the target should hold for each row, and under which id.

use std::sync::Arc;

use erpsync_core::connector::Target;

use super::Interruption;
use crate::base::{
    Config, Deserialize, Digest, Fault, Key, Outgoing, RemoteError, Result, Row, Serialize, Timestamp, Value,
};
use crate::records::{Entry, FieldDifference, Finding, Instruction, MirrorLag, PartitionRef, RecordState};
use crate::runtime::Runtime;
use crate::workers::join::{Effect, Join, Joined, join_keys};
use crate::workers::planning::{DesiredState, Planner, Rows, TableMapper};
use crate::workers::target::{Bindings, opposite_entry};

/// What the target should hold for one row.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Expected {
    pub key: Key,
    pub id: Option<Value>,
    /// The fields to compare. `None` if the record only counts as known, and so not as extra.
    pub payload: Option<Value>,
    /// The payload with its `create_only` fields, if it has any. A look-up may need them.
    pub whole: Option<Value>,
    /// `Queued` or `Parked`, if a change is on its way.
    pub waits: Option<RecordState>,
    /// Changes with each delivery.
    pub delivery: Digest,
    pub delivered_at: Option<Timestamp>,
    /// Why it cannot be compared, or why its change has not arrived.
    pub error: Option<String>,
    #[serde(skip)]
    pub facts: RowFacts,
}

#[derive(Debug, Default)]
pub(super) struct RowFacts {
    pub is_excluded: bool,
    /// Whether the target may have the record although its link names none.
    pub may_be_unlinked: bool,
    /// Whether the link is of this very payload.
    pub is_sent: bool,
}

impl Expected {
    fn of(key: Key, id: Option<Value>) -> Self {
        let facts = RowFacts::default();
        Self {
            key,
            id,
            payload: None,
            whole: None,
            waits: None,
            delivery: Digest(0),
            delivered_at: None,
            error: None,
            facts,
        }
    }

    pub(super) fn outgoing(&self) -> Outgoing<'_> {
        let payload = self.whole.as_ref().or(self.payload.as_ref()).unwrap_or(&Value::Null);
        Outgoing { key: &self.key, payload, id: self.id.as_ref() }
    }

    pub(super) fn is_delivered_since(&self, since: Timestamp) -> bool {
        self.delivered_at >= Some(since)
    }

    pub(super) fn finding(&self, state: RecordState) -> Finding {
        Finding { error: self.error.clone(), ..Finding::new(Some(self.key.clone()), self.id.clone(), state) }
    }
}

/// The partition whose rows are verified.
pub(super) struct Subject<'a> {
    runtime: &'a Runtime,
    config: &'a Config,
    place: PartitionRef<'a>,
    is_preview: bool,
    /// `None` for a table.
    pub target: Option<Arc<dyn Target>>,
}

impl<'a> Subject<'a> {
    /// What may keep a record from matching after it was sent again.
    pub(super) fn why_unrepaired(&self, state: RecordState) -> String {
        if state == RecordState::Missing {
            return "the target still does not show it; check whether `read` leaves such records out".into();
        }
        let edited = self
            .config
            .opposite(self.place.route)
            .map(|route| format!("has an edit that a run of `{route}` brings back, or "));
        format!("it still does not match; the target {}ignores or changes what it is sent", edited.unwrap_or_default())
    }

    pub(super) async fn open(
        runtime: &'a Runtime,
        config: &'a Config,
        place: PartitionRef<'a>,
        is_preview: bool,
    ) -> Result<Self, Interruption> {
        let mut subject = Self { runtime, config, place, is_preview, target: None };
        if let Some(planner) = subject.planner().await? {
            let target = runtime.connectors.target(config, place.route, place.partition, &planner.to.lane.partition);
            subject.target = Some(target.await.map_err(Interruption::Target)?);
        }
        Ok(subject)
    }

    pub(super) async fn planner(&self) -> Result<Option<Planner<'a>>> {
        let Some(mut planner) = Planner::new(self.runtime, self.config, self.place).await? else { return Ok(None) };
        if self.is_preview {
            let status =
                Bindings::new(self.runtime, self.config, self.place.route).await?.one(self.place.partition).await?;
            planner.to = status.and_then(|status| status.after_reset(self.config, self.place)).unwrap_or(planner.to);
            planner = planner.foreseeing(0);
        }
        Ok(Some(planner))
    }

    pub(super) async fn table_mapper(&self) -> Result<TableMapper> {
        let version = self.runtime.partition(self.place).await?.version.unwrap_or(0);
        TableMapper::new(self.config, self.place, self.runtime.declared_types(self.place, version).await?)
    }

    pub(super) fn canonical_id(&self, id: &Value) -> Value {
        self.target.as_ref().map_or_else(|| id.clone(), |target| target.canonical_id(id))
    }

    pub(super) fn sort_key(&self, id: &Value, key: Option<&Key>) -> Key {
        match self.canonical_id(id) {
            Value::String(text) => sort_key(&text, key),
            other => sort_key(&other.to_string(), key),
        }
    }

    /// Goes through the rows in key order. `None` for a table.
    pub(super) async fn records_after(&self, after: Option<&Key>) -> Result<Option<Box<Join<'a>>>> {
        let Some(planner) = self.planner().await? else { return Ok(None) };
        let rows = Rows::stored(self.runtime, &self.runtime.ready_layers(self.place).await?, after).await?;
        Ok(Some(Join::open(planner, rows, after).await?.into()))
    }

    /// The next few hundred, or none at the end.
    pub(super) async fn next(&self, records: &mut Join<'_>) -> Result<Vec<Expected>> {
        Ok(records.step().await?.into_iter().map(|it| self.of_record(it)).collect())
    }

    /// What is expected just now. `keys` must be sorted.
    pub(super) async fn of_keys(&self, keys: &[Key]) -> Result<Vec<Expected>> {
        let Some(planner) = self.planner().await? else {
            let rows = self.runtime.ready_rows(self.place, keys).await?;
            return self.of_table(keys.iter().cloned().zip(rows).collect()).await;
        };
        let mut all: Vec<Expected> =
            join_keys(&planner, keys).await?.into_iter().map(|it| self.of_record(it)).collect();
        if self.is_preview {
            return Ok(all);
        }
        // A read publishes its version before it queues the changes.
        let is_read = self.runtime.needs_of_read(self.place).await?.version_before;
        for expected in all.iter_mut().filter(|expected| expected.waits.is_none()) {
            expected.waits = (is_read && !expected.facts.is_sent).then_some(RecordState::Queued);
            if let Some(entry) =
                opposite_entry(self.runtime, self.config, (self.place, planner.to.target), &expected.key).await?
            {
                (expected.waits, expected.error) = (waiting_state(&entry), entry.error);
            }
        }
        Ok(all)
    }

    fn of_record(&self, Joined { key, row, desired, effect, entry, link, partial, .. }: Joined) -> Expected {
        let mut expected = Expected::of(key, link.id.clone().filter(|_| link.may_exist));
        let payload = match desired {
            _ if effect == Effect::Leave => None,
            DesiredState::Payload(payload) => Some(payload),
            DesiredState::Waits(_) if self.is_preview && partial.is_some() => partial,
            DesiredState::Waits(blocker) => return self.unmapped(expected, blocker.message, entry),
            DesiredState::Unfit { message, .. } => return self.unmapped(expected, message, entry),
            DesiredState::Gone | DesiredState::Skipped | DesiredState::Unreleased => None,
        };
        expected.facts = RowFacts {
            is_excluded: payload.is_none() && row.is_some(),
            may_be_unlinked: link.may_exist || link.content.is_some() || link.creating.is_some(),
            is_sent: payload.as_ref().is_some_and(|payload| link.content == Some(payload.content)),
        };
        expected.delivered_at = link.delivered_at;
        expected.delivery = Digest::of_json(&(link.content, link.delivered_at));
        if let Some(entry) = entry.filter(|_| !self.is_preview) {
            (expected.waits, expected.error) = (waiting_state(&entry), entry.error);
        }
        if let Some(payload) = payload {
            let (compared, whole) = payload.into_parts();
            (expected.payload, expected.whole) = (Some(compared), whole);
        }
        // The fields that wait for another record were mapped as null.
        expected.payload.iter_mut().filter(|_| effect == Effect::Wait).for_each(drop_nulls);
        expected
    }

    /// A row that gives no payload. If it only waits in the queue for another record, it is on its way.
    fn unmapped(&self, expected: Expected, why: String, entry: Option<Entry>) -> Expected {
        let waits = entry.filter(|entry| !self.is_preview && entry.attempts == 0).and_then(|it| waiting_state(&it));
        Expected { waits, error: Some(why), ..expected }
    }

    async fn of_table(&self, rows: Vec<(Key, Option<Row>)>) -> Result<Vec<Expected>> {
        let (runtime, mapper) = (self.runtime, self.table_mapper().await?);
        let delivery = Digest::of_json(&runtime.partition(self.place).await?.version);
        let is_read = runtime.needs_of_read(self.place).await?.version_before;
        let waits = match runtime.db.record::<MirrorLag>(&MirrorLag::item_key(self.place)).await? {
            _ if self.is_preview => None,
            Some(MirrorLag { error: Some(_), .. }) => Some(RecordState::Parked),
            lag => (lag.is_some() || is_read).then_some(RecordState::Queued),
        };
        let expected = |(key, row): (Key, Option<Row>)| {
            let mapped = row.map(|row| serde_json::from_slice(&mapper.json(&row)?).map_err(|error| error.to_string()));
            let (payload, error) = mapped.transpose().map_or_else(|error| (None, Some(error)), |it| (it, None));
            let (id, waits) = (Some(key.as_str().into()), waits.filter(|_| error.is_none()));
            Expected { payload, error, waits, delivery, ..Expected::of(key, id) }
        };
        Ok(rows.into_iter().map(expected).collect())
    }

    /// The id of another record that `find` matches, if the linked one is gone or has other values in what `find` reads.
    pub(super) async fn found_elsewhere(&self, expected: &Expected, finding: &Finding) -> Option<Value> {
        let (target, record) = (self.target.as_ref().filter(|it| it.capabilities().finds)?, expected.outgoing());
        let sought = target.recall(record.payload);
        let is_sought =
            |it: &FieldDifference| it.field.split('.').next().is_some_and(|name| sought.get(name).is_some());
        if finding.state != RecordState::Missing && !finding.fields.iter().any(is_sought) {
            return None;
        }
        let ids = Vec::from_iter(target.find(record).await.ok()?.into_iter().filter_map(|found| found.id));
        let is_linked = |id: &Value| record.id.is_some_and(|own| self.sort_key(own, None) == self.sort_key(id, None));
        ids.first().filter(|_| !ids.iter().any(is_linked)).cloned()
    }

    /// Whether the id of a record must be asked for with `find`.
    pub(super) fn must_find(&self, expected: &Expected) -> bool {
        expected.id.is_none()
            && expected.payload.is_some()
            && self.target.as_ref().is_some_and(|target| target.capabilities().finds)
    }

    /// Gives a record without a link the id that delivery would use. One that stays without an id is not in the target,
    /// unless it has no payload any more.
    pub(super) async fn locate(&self, expected: &mut Expected) -> Result<(), RemoteError> {
        let Some(target) = self.target.as_ref().filter(|_| expected.id.is_none() && expected.payload.is_some()) else {
            return Ok(());
        };
        let (record, unknown) = (expected.outgoing(), |why: &str| RemoteError::new(Fault::Refused, why));
        let id = if self.must_find(expected) {
            match target.find(record).await {
                Ok(found) if found.len() > 1 => {
                    Err(unknown("`find` matches several records; say which with `link set`"))
                }
                Ok(mut found) => Ok(found.pop().and_then(|found| found.id)),
                Err(error) if error.fault == Fault::NotFound => Ok(None),
                Err(error) => Err(error),
            }
        } else if expected.facts.may_be_unlinked && !target.capabilities().upserts {
            Err(unknown("its id in the target is unknown; add `find` or `match` to `target`"))
        } else {
            target.own_id(record.key, record.payload)
        };
        match id {
            Ok(id) => expected.id = id,
            Err(error) if error.fault.may_concern_one_record() => {
                (expected.payload, expected.error) = (None, Some(error.message));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Sorts a listed record, which has no `key`, just before the rows that have its id.
pub(super) fn sort_key(id: &str, key: Option<&Key>) -> Key {
    // The separator must not be in the id. Escaping it so keeps the order.
    let id = match id.contains(['\0', '\x01']) {
        true => Key::new(id.replace('\x01', "\x01\x02").replace('\0', "\x01\x01")),
        false => Key::new(id),
    };
    Key::new([&*id.sortable(), "\0", key.map_or("", Key::as_str)].concat())
}

/// A repair that has not worked is no change that excuses a difference, and one that was refused is not on its way.
fn waiting_state(entry: &Entry) -> Option<RecordState> {
    let is_repair = matches!(entry.instruction, Some(Instruction::Repair | Instruction::Recreate));
    (!is_repair).then_some(if entry.parked || entry.attempts > 0 { RecordState::Parked } else { RecordState::Queued })
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.values_mut().for_each(drop_nulls);
        fields.retain(|_, inner| !inner.is_null());
    }
}
