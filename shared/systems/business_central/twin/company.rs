//! How a test acts as a company's users.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::field::BLANK_TIMESTAMP;
use super::service::Environment;
use super::{Books, Outcome, Set};
use crate::lock;

/// A company as its users see it. Clones share it, so one can move into a fault's closure.
///
/// The sets are `items`, `itemVariants`, `itemCategories`, `customers`, `salesOrders`, `salesOrderLines`,
/// `salesInvoices` and `salesInvoiceLines`. A `key` is a record's id, or its number or code.
///
/// The business rules apply, and breaking one panics. Read-only fields may be set: an earlier
/// `lastModifiedDateTime` makes a late commit, and [`BcCompany::BLANK_TIMESTAMP`] a row that was never timestamped.
#[derive(Clone)]
pub struct BcCompany {
    pub(super) environment: Arc<Environment>,
    pub(super) id: String,
}

impl BcCompany {
    pub const BLANK_TIMESTAMP: &str = BLANK_TIMESTAMP;

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Creates a record, with any variants or lines nested in it, and gives its id.
    pub fn put(&self, set: &str, record: Value) -> String {
        self.with(set, |books, set, now| books.create(set, fields(record), now))
    }

    /// Sets some fields, and timestamps this record but not its parent. A new `number` renames it.
    pub fn edit(&self, set: &str, key: &str, changes: Value) {
        self.with(set, |books, set, now| books.update(set, &id_of(books, set, key), &fields(changes), now));
    }

    pub fn delete(&self, set: &str, key: &str) {
        self.with(set, |books, set, now| books.delete(set, &id_of(books, set, key), now));
    }

    /// Moves stock, which neither timestamps the item nor notifies anyone.
    pub fn set_inventory(&self, item: &str, quantity: impl Into<Value>) {
        self.with("items", |books, set, _| {
            let quantity = set.field("inventory")?.accept(&quantity.into())?;
            books.store.recalculate(set, &id_of(books, set, item), "inventory", quantity)
        });
    }

    /// Ships and invoices an order, which removes it and lowers the stock. Returns the invoice's id.
    pub fn post_order(&self, key: &str) -> String {
        self.with("salesOrders", |books, set, now| books.post(&id_of(books, set, key), now))
    }

    pub fn get(&self, set: &str, key: &str) -> Option<Value> {
        self.with(set, |books, set, _| {
            Ok(books.store.get(set, &id_of(books, set, key)).ok().map(|it| it.value.clone()))
        })
    }

    /// All records, in the order of the API.
    pub fn rows(&self, set: &str) -> Vec<Value> {
        self.with(set, |books, set, _| Ok(books.store.all(set).map(|record| record.value.clone()).collect()))
    }

    fn with<T>(&self, set: &str, act: impl FnOnce(&mut Books, &'static Set, Timestamp) -> Outcome<T>) -> T {
        let mut state = lock(&self.environment.state);
        let now = state.clock.now();
        let books = state.companies.get_mut(&self.id).expect("the company has not been removed");
        let outcome = Set::named(set).and_then(|set| act(books, set, now));
        state.publish();
        outcome.unwrap_or_else(|failure| panic!("{set}: {}", failure.message))
    }
}

fn id_of(books: &Books, set: &Set, key: &str) -> String {
    books.store.find(set, &key.to_uppercase()).map_or(key, |record| record.text("id")).to_owned()
}

fn fields(record: Value) -> Map<String, Value> {
    let Value::Object(fields) = record else { panic!("a record is a JSON object, not {record}") };
    fields
}
