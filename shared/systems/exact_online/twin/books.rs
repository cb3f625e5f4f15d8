//! One division's rows, their versions and the log of deletions.

use std::collections::{HashMap, HashSet};

use jiff::civil::DateTime;
use serde_json::{Value, json};

use super::webhooks::Event;
use super::{Family, RESOURCES, Resource, USER_ID, ledger, schema};
use crate::{Clock, Comparison, Condition, Query, Scalar, Table, Type, epoch_text, plain_text};

const FIRST_VERSION: i64 = 9_000_000_000;
const DROP_ON_MOVE: i64 = 100_000_000;

#[derive(Default)]
pub(super) struct Books {
    pub code: u32,
    clock: Clock,
    tables: HashMap<&'static str, Table>,
    /// The same rows by `Timestamp`.
    feeds: HashMap<&'static str, Table>,
    /// The versions of each row that its feed holds.
    versions: HashMap<(&'static str, String), Vec<i64>>,
    first_version: i64,
    version: i64,
    number: u32,
    random: fastrand::Rng,
    pub repeats_keys: bool,
    pub denied: HashSet<&'static str>,
    pub forbidden: Option<String>,
    pub mistaken_for: Option<u32>,
    pub events: Vec<Event>,
    /// Subscriptions whose callback has yet to get the validation post.
    pub unvalidated: Vec<Value>,
}

impl Books {
    pub(super) fn new(code: u32, clock: &Clock) -> Self {
        let tables =
            |family| RESOURCES.iter().map(|it| (it.name, Table::new(it.entity(family), clock.clone()))).collect();
        let first_version = FIRST_VERSION + i64::from(code % 97) * 1000;
        Self {
            code,
            clock: clock.clone(),
            tables: tables(Family::Ordinary),
            feeds: tables(Family::Sync),
            first_version,
            version: first_version,
            random: fastrand::Rng::with_seed(code.into()),
            ..Self::default()
        }
    }

    pub(super) fn table(&self, name: &str) -> &Table {
        &self.tables[schema::resource(name).name]
    }

    pub(super) fn feed(&self, name: &str) -> &Table {
        &self.feeds[name]
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(super) fn wall_clock(&self) -> DateTime {
        schema::zone().to_datetime(self.clock.now())
    }

    pub(super) fn new_guid(&mut self) -> String {
        let hex = format!("{:032x}", self.random.u128(..));
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }

    pub(super) fn new_number(&mut self) -> u32 {
        self.number += 1;
        self.number
    }

    pub(super) fn rows_where(&self, name: &str, field: &str, value: &Value) -> Vec<Value> {
        let table = self.table(name);
        let position = table.entity().position(field).expect("the field is in the schema");
        let value = table.entity().scalar(&json!({field: value}), position);
        let query = Query { filter: Condition::field(position, Comparison::Eq, value), ..Query::default() };
        let mut rows: Vec<_> = table.page(&query, usize::MAX).0.iter().map(|row| row.value()).collect();
        rows.sort_by_key(|row| row["LineNumber"].as_i64());
        rows
    }

    /// Creates a row or merges fields into it, with no event.
    pub(super) fn store(&mut self, resource: &'static Resource, mut fields: Value) -> Value {
        let (key, now) = (resource.key(), epoch_text(self.wall_clock()));
        normalize(resource, &mut fields);
        if fields[key].is_null() {
            fields[key] = self.new_guid().into();
        }
        let old = self.tables[resource.name].get(fields[key].clone());
        let mut row = old.unwrap_or_else(|| json!({"ID": fields[key], "Division": self.code, "Created": now}));
        row["Modified"] = now.into();
        merge(&mut row, fields);
        self.file(resource, &mut row);
        row
    }

    fn file(&mut self, resource: &'static Resource, row: &mut Value) {
        if resource.has_feed() {
            if !self.repeats_keys {
                self.drop_versions(resource, row);
            }
            self.version += 1;
            row["Timestamp"] = self.version.into();
            self.versions.entry((resource.name, plain_text(&row["ID"]))).or_default().push(self.version);
            self.feeds[resource.name].put_verbatim(row.clone());
        }
        self.tables[resource.name].put_verbatim(row.clone());
    }

    fn drop_versions(&mut self, resource: &'static Resource, row: &Value) {
        for version in self.versions.remove(&(resource.name, plain_text(&row["ID"]))).unwrap_or_default() {
            self.feeds[resource.name].delete(version);
        }
    }

    /// Removes a row and logs that, with no event.
    pub(super) fn discard(&mut self, resource: &'static Resource, row: &Value) {
        let key = &row[resource.key()];
        self.tables[resource.name].delete(key.clone());
        self.drop_versions(resource, row);
        if let Some(number) = resource.entity_type {
            let date = epoch_text(self.wall_clock());
            let entry = json!({"EntityType": number, "EntityKey": key, "DeletedBy": USER_ID, "DeletedDate": date});
            self.store(schema::resource("Deleted"), entry);
        }
    }

    pub(super) fn save(&mut self, resource: &'static Resource, fields: Value) -> Value {
        let row = self.store(resource, fields);
        self.announce_row(resource, &row, "Update");
        row
    }

    /// Deleting an order deletes its lines. Deleting a line counts as an update of its order, if that still exists.
    pub(super) fn delete(&mut self, resource: &'static Resource, row: &Value) {
        if resource.name == "SalesOrders" {
            for line in self.rows_where("SalesOrderLines", "OrderID", &row["OrderID"]) {
                self.discard(schema::resource("SalesOrderLines"), &line);
            }
        }
        self.discard(resource, row);
        let header_stays = match resource.name {
            "SalesOrderLines" => true,
            "TransactionLines" => !self.rows_where(resource.name, "EntryID", &row["EntryID"]).is_empty(),
            _ => false,
        };
        self.announce_row(resource, row, if header_stays { "Update" } else { "Delete" });
    }

    pub(super) fn announce_row(&mut self, resource: &Resource, row: &Value, action: &'static str) {
        let of_entry = || ledger::topic(row).filter(|_| resource.name == "TransactionLines").zip(Some("EntryID"));
        if let Some((topic, key)) = resource.topic.or_else(of_entry) {
            self.announce(topic, action, plain_text(&row[key]));
        }
    }

    /// Gives every row a new version, below all that were given out before.
    pub(super) fn regenerate_versions(&mut self) {
        self.first_version -= DROP_ON_MOVE;
        self.version = self.first_version;
        self.versions.clear();
        for resource in &RESOURCES {
            self.feeds[resource.name].clear();
            self.tables[resource.name].rows().iter_mut().for_each(|row| self.file(resource, row));
        }
    }
}

pub(super) fn merge(row: &mut Value, fields: Value) {
    let Value::Object(fields) = fields else { panic!("fields are a JSON object, not {fields}") };
    fields.into_iter().for_each(|(name, value)| row[name] = value);
}

/// Spells values as Exact serves them. What does not fit its type stays, so that tests can store bad rows.
pub(super) fn normalize(resource: &Resource, fields: &mut Value) {
    let zone = schema::zone();
    for (name, value) in fields.as_object_mut().expect("fields are a JSON object") {
        let Some(kind) = resource.kind(name) else { panic!("{} has no field {name}", resource.name) };
        *value = match Scalar::of_json(value, kind, &zone) {
            Scalar::Text(code) if (resource.name, name.as_str()) == ("Accounts", "Code") => {
                format!("{code:>18}").into()
            }
            Scalar::Text(country) if name == "Country" => format!("{country:<3}").into(),
            Scalar::Text(text) => text.into(),
            Scalar::Moment(at) => epoch_text(at).into(),
            Scalar::Boolean(flag) => flag.into(),
            Scalar::Number(number) if kind == Type::Int64 => number.to_plain_string().into(),
            Scalar::Number(number) => number.normalized().to_plain_string().parse().expect("digits are JSON"),
            Scalar::Null | Scalar::Time(_) => continue,
        };
    }
}
