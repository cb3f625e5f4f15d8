//! A table, and how a test changes its rows.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::Value;

use super::row::RowId;
use super::{Entity, Query, Row, Scalar, Type};
use crate::{Clock, lock};

/// One entity's rows in one company. Clones share the rows, so one can move into a fault's closure.
///
/// A key is given as its value, or as `json!([a, b])` if it is composite.
#[derive(Clone)]
pub struct Table {
    entity: Arc<Entity>,
    clock: Clock,
    rows: Arc<Mutex<BTreeMap<RowId, Arc<Row>>>>,
    revision: Arc<AtomicU64>,
    last_key: Arc<AtomicU64>,
}

impl Table {
    pub(crate) fn new(entity: Entity, clock: Clock) -> Self {
        assert!(entity.key_len > 0, "{} needs a key", entity.name);
        Self {
            entity: Arc::new(entity),
            clock,
            rows: Arc::default(),
            revision: Arc::default(),
            last_key: Arc::default(),
        }
    }

    /// Creates or replaces a row, timestamped by the clock.
    pub fn put(&self, row: Value) {
        self.put_at(row, self.clock.now());
    }

    /// Like [`Table::put`], timestamped at a moment such as `2031-05-06T12:00:00Z`: a tie or a late commit.
    pub fn put_at(&self, mut row: Value, moment: impl ToString) {
        let moment: Timestamp = moment.to_string().parse().expect("the moment is ISO 8601 with an offset");
        self.entity.write_timestamp(&mut row, moment);
        self.put_verbatim(row);
    }

    /// Creates or replaces a row with whatever timestamp it brings, null or none included.
    pub fn put_verbatim(&self, row: Value) {
        self.store(&row, 0);
    }

    /// Puts rows `0..count`.
    pub fn fill(&self, count: usize, row: impl FnMut(usize) -> Value) {
        (0..count).map(row).for_each(|row| self.put(row));
    }

    /// Adds a timestamped row and replaces none, even if its key is taken or missing.
    pub fn append(&self, mut row: Value) {
        self.entity.write_timestamp(&mut row, self.clock.now());
        self.store(&row, self.next_revision());
    }

    /// Sets some fields of a row, and timestamps it.
    pub fn edit(&self, key: impl Into<Value>, changes: Value) {
        self.change(&key.into(), changes, Some(self.clock.now()));
    }

    /// Sets some fields of a row. Its timestamp stays, unless it is among them.
    pub fn edit_keeping_timestamp(&self, key: impl Into<Value>, changes: Value) {
        self.change(&key.into(), changes, None);
    }

    /// Deletes the row with this key; of several, the last one added.
    pub fn delete(&self, key: impl Into<Value>) {
        self.remove(&self.existing(&key.into()));
    }

    pub fn clear(&self) {
        lock(&self.rows).clear();
    }

    pub fn get(&self, key: impl Into<Value>) -> Option<Value> {
        self.find(self.key(&key.into())).map(|row| row.value())
    }

    /// All rows, in key order.
    pub fn rows(&self) -> Vec<Value> {
        lock(&self.rows).values().map(|row| row.value()).collect()
    }

    pub(crate) fn entity(&self) -> &Entity {
        &self.entity
    }

    pub(crate) fn find(&self, key: Vec<Scalar>) -> Option<Arc<Row>> {
        let key: Arc<[Scalar]> = key.into();
        lock(&self.rows).range((key.clone(), 0)..=(key, u64::MAX)).next_back().map(|(_, row)| row.clone())
    }

    pub(crate) fn remove(&self, row: &Row) {
        lock(&self.rows).remove(&row.id);
    }

    /// A value for a generated key that no row has, and that was not given out before.
    pub(crate) fn next_key(&self, kind: Type) -> Value {
        loop {
            let number = self.last_key.fetch_add(1, Ordering::SeqCst) + 1;
            let key = match kind {
                Type::Guid => format!("5a4db0c5-0000-4000-8000-{number:012x}").into(),
                Type::String => number.to_string().into(),
                _ => Value::from(number),
            };
            if self.find(self.key(&key)).is_none() {
                return key;
            }
        }
    }

    /// Returns a function that restores the rows to their present state.
    pub(crate) fn rollback(&self) -> impl FnOnce() {
        let before = lock(&self.rows).clone();
        move || *lock(&self.rows) = before
    }

    /// At most `limit` rows, and whether more follow.
    pub(crate) fn page(&self, query: &Query, limit: usize) -> (Vec<Arc<Row>>, bool) {
        let mut rows = query.run(&self.entity, &lock(&self.rows), limit.saturating_add(1));
        let more = rows.len() > limit;
        rows.truncate(limit);
        (rows, more)
    }

    /// How many rows pass the query's filter.
    pub(crate) fn count(&self, query: &Query) -> usize {
        lock(&self.rows).values().filter(|row| query.matches(&self.entity, row)).count()
    }

    fn change(&self, key: &Value, changes: Value, timestamp: Option<Timestamp>) {
        let Value::Object(changes) = changes else { panic!("changes are a JSON object, not {changes}") };
        let old = self.existing(key);
        let mut value = old.value();
        changes.into_iter().for_each(|(name, changed)| value[name] = changed);
        if let Some(moment) = timestamp {
            self.entity.write_timestamp(&mut value, moment);
        }
        let new = Row::new(&self.entity, &value, old.id.1, self.next_revision());
        let mut rows = lock(&self.rows);
        rows.remove(&old.id);
        rows.insert(new.id.clone(), Arc::new(new));
    }

    fn store(&self, value: &Value, repeat: u64) {
        let row = Row::new(&self.entity, value, repeat, self.next_revision());
        assert!(
            repeat > 0 || !row.id.0.contains(&Scalar::Null),
            "only `append` takes a row with no valid key: {value}"
        );
        lock(&self.rows).insert(row.id.clone(), Arc::new(row));
    }

    fn next_revision(&self) -> u64 {
        self.revision.fetch_add(1, Ordering::SeqCst) + 1
    }

    fn existing(&self, key: &Value) -> Arc<Row> {
        self.find(self.key(key)).unwrap_or_else(|| panic!("{} has no row {key}", self.entity.name))
    }

    fn key(&self, key: &Value) -> Vec<Scalar> {
        let parts = key.as_array().map_or(std::slice::from_ref(key), Vec::as_slice);
        let typed = parts.iter().zip(&self.entity.fields);
        typed.map(|(part, (_, kind))| Scalar::of_json(part, *kind, &self.entity.zone)).collect()
    }
}
