//! A company database, and the business logic that applies to changes by users and through the API alike.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde_json::{Value, json};

use super::delivery::Feed;
use super::{Kind, Merge, Refusal, SetSchema, amount, blank, number, rows, scalar};
use crate::{Scalar, plain_text};

pub(super) type Key = Vec<Scalar>;
pub(super) type Procedure = Arc<dyn Fn(&SapChange) -> Option<Value> + Send + Sync>;

/// What `SBO_SP_PostTransactionNotice` is called with.
#[derive(Clone, Debug)]
pub struct SapChange {
    /// Counts from 1, as a database sequence would.
    pub number: u64,
    pub object_type: &'static str,
    /// `A`, `U`, `D`, `C` or `L`.
    pub transaction_type: &'static str,
    /// Database column names, separated by tabs.
    pub key_columns: &'static str,
    pub key_values: String,
}

#[derive(Clone)]
pub(super) struct Set {
    pub shape: Arc<SetSchema>,
    pub rows: BTreeMap<Key, Arc<Value>>,
    last_number: i64,
}

impl Set {
    pub(super) fn new(shape: SetSchema) -> Self {
        Self { shape: Arc::new(shape), rows: BTreeMap::new(), last_number: 0 }
    }

    pub(super) fn key_of(&self, row: &Value) -> Key {
        self.shape.key().iter().map(|field| scalar(&row[&field.name])).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct Database {
    pub name: String,
    pub sets: BTreeMap<String, Set>,
    /// The moment of the change under way.
    pub now: Timestamp,
    pub wall_clock: DateTime,
    pub needs_approval: BTreeSet<String>,
    pub outbox: Option<(String, Procedure)>,
    pub webhooks_enabled: bool,
    /// By the subscription's id.
    pub feeds: BTreeMap<String, Feed>,
    pub changes: u64,
}

impl Database {
    pub(super) fn new(name: &str) -> Self {
        let sets = SetSchema::standard().map(|shape| (shape.set.clone(), Set::new(shape))).collect();
        Self { name: name.into(), sets, ..Self::default() }
    }

    pub(super) fn set(&self, name: &str) -> Result<&Set, Refusal> {
        self.sets.get(name).ok_or_else(Refusal::unknown_path)
    }

    pub(super) fn row(&self, set: &str, key: &Key) -> Result<Value, Refusal> {
        self.set(set)?.rows.get(key).map(|row| Value::clone(row)).ok_or_else(Refusal::not_found)
    }

    /// Changes no timestamp, and queues no event.
    pub(super) fn store(&mut self, set: &str, row: Value) {
        let set = self.sets.get_mut(set).expect("the set exists");
        set.last_number = set.last_number.max(row[&set.shape.fields[0].name].as_i64().unwrap_or(0));
        set.rows.insert(set.key_of(&row), Arc::new(row));
    }

    /// The checked row that `body` would create.
    pub(super) fn prepare(&self, name: &str, body: &Value, merge: Merge) -> Result<Value, Refusal> {
        let set = self.set(name)?;
        let (shape, first) = (&set.shape, &set.shape.fields[0]);
        let mut row = blank(&shape.fields);
        merge.apply(&shape.fields, &mut row, body)?;
        if matches!(first.kind, Kind::Int) && row[&first.name].is_null() {
            row[&first.name] = (set.last_number + 1).into();
        }
        if let Some(field) = shape.key().iter().find(|field| row[&field.name].is_null() || row[&field.name] == "") {
            return Err(Refusal::invalid(format!("Code undefined [{}]", field.name)));
        }
        if set.rows.contains_key(&set.key_of(&row)) {
            return Err(Refusal::new(400, -10, "This entry already exists"));
        }
        let mut timestamps =
            self.timestamps(&["CreateDate", "CreationDate", "DocDate", "CreateTime", "CreationTime", "DocTime"]);
        timestamps.extend([("DataVersion", json!(1)), ("DocNum", json!(row["DocEntry"].as_i64().map(|it| it + 1000)))]);
        if shape.is_document() {
            timestamps.extend(self.timestamps(&["UpdateDate", "UpdateTime"]));
        }
        for (name, value) in timestamps {
            if row.get(name).is_some_and(Value::is_null) {
                row[name] = value;
            }
        }
        Ok(row)
    }

    pub(super) fn create(&mut self, set: &str, mut row: Value) -> Value {
        let shape = self.sets[set].shape.clone();
        self.complete(&shape, &mut row);
        self.store(set, row.clone());
        self.post_stock(set, &row, 1);
        self.announce(&shape, &row, "A");
        row
    }

    /// Timestamps and stores a changed row.
    pub(super) fn update(&mut self, set: &str, key: &Key, mut row: Value, action: &'static str) -> Result<(), Refusal> {
        let (shape, old) = (self.set(set)?.shape.clone(), self.row(set, key)?);
        shape.key().iter().for_each(|field| row[&field.name] = old[&field.name].clone());
        let version = ("DataVersion", json!(old["DataVersion"].as_i64().map(|version| version + 1)));
        for (name, value) in self.timestamps(&["UpdateDate", "UpdateTime", "UpdatedTime"]).into_iter().chain([version])
        {
            if shape.has(name) {
                row[name] = value;
            }
        }
        if row["DocumentLines"] != old["DocumentLines"] && row["DocTotal"] == old["DocTotal"] {
            row["DocTotal"] = Value::Null;
        }
        self.complete(&shape, &mut row);
        self.post_stock(set, &old, -1);
        self.post_stock(set, &row, 1);
        self.announce(&shape, &row, action);
        self.store(set, row);
        Ok(())
    }

    pub(super) fn delete(&mut self, name: &str, key: &Key) -> Result<(), Refusal> {
        let set = self.sets.get_mut(name).ok_or_else(Refusal::unknown_path)?;
        let shape = set.shape.clone();
        if shape.is_document() && name != "Drafts" {
            return Err(Refusal::not_allowed());
        }
        let row = set.rows.remove(key).ok_or_else(Refusal::not_found)?;
        self.announce(&shape, &row, "D");
        Ok(())
    }

    fn timestamps(&self, names: &[&'static str]) -> Vec<(&'static str, Value)> {
        let format = |name: &str| if name.ends_with("Date") { "%F" } else { "%T" };
        names.iter().map(|name| (*name, self.wall_clock.strftime(format(name)).to_string().into())).collect()
    }

    /// Fills in what the system works out by itself.
    fn complete(&self, shape: &SetSchema, row: &mut Value) {
        let code = row["CardCode"].clone();
        children(row, "BPAddresses").for_each(|address| address["BPCode"] = code.clone());
        if shape.type_name != "Document" {
            return;
        }
        if let Some(own) = self.object_code(&shape.set) {
            row["DocObjectCode"] = own.into();
        }
        for line in children(row, "DocumentLines") {
            let price = if line["UnitPrice"].is_null() { &line["Price"] } else { &line["UnitPrice"] };
            if !price.is_null() {
                let share = (amount(&json!(100)) - amount(&line["DiscountPercent"])) / 100;
                let total: bigdecimal::BigDecimal = amount(price) * amount(&line["Quantity"]) * share;
                line["LineTotal"] = number(&total.round(2));
            }
        }
        if row["DocTotal"].is_null() {
            row["DocTotal"] = number(&rows(&row["DocumentLines"]).iter().map(|line| amount(&line["LineTotal"])).sum());
        }
    }

    fn announce(&mut self, shape: &SetSchema, row: &Value, transaction_type: &'static str) {
        if shape.object_type.is_empty() {
            return;
        }
        self.changes += 1;
        let values: Vec<_> = shape.key().iter().map(|field| plain_text(&row[&field.name])).collect();
        let (object_type, key_columns, key_values) = (shape.object_type, shape.key_columns, values.join("\t"));
        let change = SapChange { number: self.changes, object_type, transaction_type, key_columns, key_values };
        if let Some((table, procedure)) = self.outbox.clone()
            && let Some(entry) = procedure(&change)
        {
            let entry = self.prepare(&table, &entry, Merge::default()).expect("the procedure's row fits its table");
            self.store(&table, entry);
        }
        self.queue_event(shape, row, &change);
    }
}

pub(super) fn children<'a>(row: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    row.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten()
}
