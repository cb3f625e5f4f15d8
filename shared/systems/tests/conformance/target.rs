//! What every target does while its system works.

use std::ops::Deref;
use std::sync::Arc;

use erpsync_core::Key;
use erpsync_core::config::Writes;
use erpsync_core::connector::{Connectors, Fault, Operation, Outgoing, RemoteError, Target};
use erpsync_core::target_reader::TargetReader;
use serde_json::Value;

use super::TargetAdapter;
use super::rig::{Rig, error_of, text};
use crate::http::support::{HOSTILE_KEY, all_rows};

pub(super) type Start = fn() -> TargetAdapter;

/// Systems move these on every write.
const VERSIONS: [&str; 2] = ["DataVersion", "Timestamp"];

/// It calls a target as the engine does.
pub(crate) struct Writer {
    pub(super) rig: Rig,
    pub(super) upserts: bool,
    pub(super) finds: bool,
    pub(super) has_etags: bool,
}

impl Deref for Writer {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Writer {
    pub(super) async fn new(adapter: TargetAdapter) -> Self {
        Self::mapping(adapter, "").await
    }

    /// `map` is the route's whole member with a comma after it, or empty.
    pub(crate) async fn mapping(adapter: TargetAdapter, map: &str) -> Self {
        let TargetAdapter { system, target, upserts, finds, has_etags } = adapter;
        let target = format!("{map} target: {{connection: system, {target}}}");
        Self { rig: Rig::new(system, &target).await, upserts, finds, has_etags }
    }

    pub(crate) async fn reader(&self) -> Arc<dyn TargetReader> {
        self.setup.connectors.reader(&self.setup.config, "items", &self.partition, &self.partition).await.unwrap()
    }

    pub(super) async fn listed(&self) -> Result<Vec<Value>, RemoteError> {
        all_rows(&*self.reader().await).await
    }

    /// The record and its ETag.
    pub(super) async fn held(
        &self,
        payload: &Value,
        id: Option<&Value>,
    ) -> Result<Option<(Value, Option<String>)>, RemoteError> {
        let held = self.reader().await.get(Outgoing { key: &self.key(payload), payload, id }).await?;
        Ok(held.map(|held| (serde_json::from_slice(&held.row).unwrap(), held.etag)))
    }

    pub(super) async fn target(&self) -> Result<Arc<dyn Target>, RemoteError> {
        self.setup.connectors.target(&self.setup.config, "items", &self.partition, &self.partition).await
    }

    /// Not the record's code, so that a target cannot pass by mixing the two up.
    pub(super) fn key(&self, payload: &Value) -> Key {
        Key::new(format!("source of {}", payload[self.fields.code]))
    }

    pub(super) async fn write(
        &self,
        how: Operation,
        payload: &Value,
        id: Option<&Value>,
    ) -> Result<Option<Value>, RemoteError> {
        let held = self.target().await?.write(how, Outgoing { key: &self.key(payload), payload, id }).await?;
        Ok(held.id)
    }

    async fn own_id(&self, payload: &Value) -> Option<Value> {
        self.target().await.unwrap().own_id(&self.key(payload), payload).unwrap()
    }

    /// Writes a new record, and gives its id.
    pub(super) async fn create(&self, payload: &Value) -> Result<Value, RemoteError> {
        let (how, own_id) =
            (if self.upserts { Operation::Upsert } else { Operation::Create }, self.own_id(payload).await);
        let answered = self.write(how, payload, own_id.as_ref()).await?;
        Ok(answered.or(own_id).expect("a new record has an id"))
    }

    /// Creates a record of another entity, for this one's records to refer to.
    pub(crate) async fn create_in(&self, other: &str, payload: &Value) -> Value {
        let mut config = self.setup.config.clone();
        let target = config.routes.get_mut("items").unwrap().target.as_mut().unwrap();
        target.writes = Writes::Entity { entity: other.into(), matches: Vec::new(), updates: true };
        let target = self.setup.connectors.target(&config, "items", &self.partition, &self.partition).await.unwrap();
        let operation = if target.capabilities().upserts { Operation::Upsert } else { Operation::Create };
        let (key, id) = (self.key(payload), target.own_id(&self.key(payload), payload).unwrap());
        target.write(operation, Outgoing { key: &key, payload, id: id.as_ref() }).await.unwrap().id.unwrap()
    }

    pub(super) async fn update(&self, payload: &Value, id: &Value) -> Result<(), RemoteError> {
        let how = if self.upserts { Operation::Upsert } else { Operation::Update };
        let answered = self.write(how, payload, Some(id)).await?;
        assert!(answered.as_ref().is_none_or(|it| it == id), "{id} has become {answered:?}");
        Ok(())
    }

    /// With only what the engine keeps of a payload.
    pub(super) async fn delete(&self, payload: &Value, id: &Value) -> Result<(), RemoteError> {
        let target = self.target().await?;
        let record = Outgoing { key: &self.key(payload), payload: &target.recall(payload), id: Some(id) };
        target.write(Operation::Delete, record).await.map(drop)
    }

    pub(super) async fn find(&self, payload: &Value) -> Result<Vec<Value>, RemoteError> {
        let target = self.target().await?;
        let found =
            target.find(Outgoing { key: &self.key(payload), payload: &target.recall(payload), id: None }).await?;
        Ok(found.into_iter().map(|held| held.id.expect("a match has an id")).collect())
    }

    /// Of a record that the system has, without the answer to its create.
    pub(super) async fn id_of(&self, payload: &Value) -> Value {
        match self.own_id(payload).await {
            Some(own_id) => own_id,
            None => self.find(payload).await.unwrap().pop().expect("the record is found"),
        }
    }

    /// A target that cannot find must refuse to, since no match would mean that there is no such record.
    pub(super) async fn assert_finds(&self, payload: &Value, ids: &[&Value]) {
        let found = self.find(payload).await;
        if self.finds {
            assert_eq!(Vec::from_iter(&found.unwrap()), ids);
        } else {
            assert_eq!(error_of(found, "a look-up").fault, Fault::Refused);
        }
    }

    /// The system holds these records and no others. It may store a code in capitals.
    #[track_caller]
    pub(super) fn assert_holds(&self, payloads: &[&Value]) {
        let summary = |records: &[&Value]| {
            let line = |it: &&Value| (text(&it[self.fields.code]).to_uppercase(), text(&it[self.fields.name]));
            let mut lines: Vec<_> = records.iter().map(line).collect();
            lines.sort();
            lines
        };
        assert_eq!(summary(&Vec::from_iter(&self.twin.records())), summary(payloads));
    }

    fn records_without_versions(&self) -> Vec<Value> {
        let mut records = self.twin.records();
        for record in &mut records {
            record.as_object_mut().unwrap().retain(|field, _| !VERSIONS.contains(&field.as_str()));
        }
        records
    }

    /// One record's whole life, beside another that must stay as it is.
    async fn assert_life(&self, code: &str, other_code: &str) {
        let (new, changed) = (self.record(code, "new"), self.record(code, "changed"));
        let other = self.record(other_code, "other");
        let other_id = self.create(&other).await.unwrap();
        self.assert_finds(&new, &[]).await;
        let id = self.create(&new).await.unwrap();
        self.assert_holds(&[&new, &other]);
        self.assert_finds(&new, &[&id]).await;
        self.update(&changed, &id).await.unwrap();
        self.assert_holds(&[&changed, &other]);
        self.delete(&changed, &id).await.unwrap();
        self.assert_holds(&[&other]);
        self.assert_finds(&changed, &[]).await;
        self.assert_finds(&other, &[&other_id]).await;
        self.assert_kept_the_rules();
    }
}

pub(crate) async fn what_it_cannot_do_is_stated_and_refused(start: Start) {
    let writer = Writer::new(start()).await;
    let (capabilities, record) = (writer.target().await.unwrap().capabilities(), writer.record("A", "new"));
    assert!(writer.server().log().is_empty(), "opening made a request");
    assert_eq!((capabilities.upserts, capabilities.finds), (writer.upserts, writer.finds));
    assert!(
        (capabilities.upserts || capabilities.updates) && capabilities.deletes && capabilities.concurrency > 0,
        "{capabilities:?}"
    );
    assert_eq!(writer.own_id(&record).await.is_some(), writer.upserts);
    writer.assert_finds(&record, &[]).await;
    let lacking = if writer.upserts { Operation::Create } else { Operation::Upsert };
    let error = error_of(writer.write(lacking, &record, None).await, "an operation that it lacks");
    assert!(error.fault == Fault::Refused && !error.may_have_applied, "{error:?}");
    writer.assert_holds(&[]);
}

pub(crate) async fn a_record_is_written_found_updated_and_deleted(start: Start) {
    Writer::new(start()).await.assert_life("A-1", "A-10").await;
}

pub(crate) async fn a_hostile_id_addresses_only_its_record(start: Start) {
    for (code, other) in [(HOSTILE_KEY, "O'B"), ("A?B=C&D,(E)", "A"), ("50%25", "50%"), ("A_C", "ABC")] {
        Writer::new(start()).await.assert_life(code, other).await;
    }
}

pub(crate) async fn a_record_that_a_person_made_is_taken_over(start: Start) {
    let writer = Writer::new(start()).await;
    let (key, record) = (writer.add("A"), writer.record("A", "ours"));
    writer.rename(&key, "theirs");
    let id = writer.id_of(&record).await;
    assert_eq!(text(&id), key.as_str());
    writer.update(&record, &id).await.unwrap();
    writer.assert_holds(&[&record]);
    writer.assert_kept_the_rules();
}

pub(crate) async fn a_repeated_write_changes_nothing(start: Start) {
    let writer = Writer::new(start()).await;
    let (id, changed) = (writer.create(&writer.record("A", "new")).await.unwrap(), writer.record("A", "changed"));
    writer.update(&changed, &id).await.unwrap();
    let once = writer.records_without_versions();
    writer.update(&changed, &id).await.unwrap();
    assert_eq!(writer.records_without_versions(), once);
    writer.assert_holds(&[&changed]);
    writer.assert_kept_the_rules();
}

pub(crate) async fn a_record_that_is_gone_is_not_found(start: Start) {
    let writer = Writer::new(start()).await;
    let record = writer.record("A", "new");
    let id = writer.create(&record).await.unwrap();
    writer.twin.delete(&text(&id));
    let is_not_found = |error: &RemoteError| error.fault == Fault::NotFound && !error.may_have_applied;
    let deleted = writer.delete(&record, &id).await;
    assert!(deleted.as_ref().err().is_none_or(is_not_found), "{deleted:?}");
    let updated = writer.update(&record, &id).await;
    if writer.upserts {
        updated.unwrap();
        writer.assert_holds(&[&record]);
    } else {
        assert!(updated.as_ref().is_err_and(is_not_found), "{updated:?}");
        writer.assert_holds(&[]);
    }
}

pub(crate) async fn numbers_keep_every_digit(start: Start) {
    let writer = Writer::new(start()).await;
    let ((field, amount), mut record) = (writer.fields.amount, writer.record("9007199254740993", "new"));
    record[field] = amount.parse().unwrap();
    let id = writer.create(&record).await.unwrap();
    assert_eq!(text(&writer.twin.records()[0][field]), amount);
    writer.assert_holds(&[&record]);
    writer.assert_finds(&record, &[&id]).await;
    writer.assert_finds(&writer.record("9007199254740992", "new"), &[]).await;
    writer.assert_kept_the_rules();
}
