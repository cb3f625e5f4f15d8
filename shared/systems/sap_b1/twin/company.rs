//! How a test acts as a company's users.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Database, Key, Merge, Refusal, SapChange, Set, SetSchema, State, User, fields, scalar};
use crate::lock;

const BY_HAND: Merge = Merge { replaces_collections: true, privileged: true };

/// One company database. Clones share it.
///
/// A key is given as its value, or as `json!([a, b])` if it is composite. Properties are checked as in a
/// request, but read-only ones can be set, and documents may name partners and items that do not exist.
#[derive(Clone)]
pub struct SapCompany {
    pub(super) state: Arc<Mutex<State>>,
    pub(super) name: String,
}

fn key_of(key: impl Into<Value>) -> Key {
    let key = key.into();
    key.as_array().map_or(std::slice::from_ref(&key), Vec::as_slice).iter().map(scalar).collect()
}

fn merged(database: &Database, set: &str, key: &Key, changes: &Value, merge: Merge) -> Result<Value, Refusal> {
    let mut row = database.row(set, key)?;
    merge.apply(&database.set(set)?.shape.fields, &mut row, changes).map(|()| row)
}

impl SapCompany {
    fn with<T>(&self, action: impl FnOnce(&mut Database) -> Result<T, Refusal>) -> T {
        action(lock(&self.state).database(&self.name)).expect("the company database takes this")
    }

    fn configure(&self, change: impl FnOnce(&mut Database)) {
        change(lock(&self.state).database(&self.name));
    }

    /// Adds or replaces a user, with or without the authorization "Webhook Manipulation".
    pub fn user(&self, name: &str, password: &str, manages_webhooks: bool) {
        let user = User { password: password.into(), manages_webhooks };
        lock(&self.state).users.entry(self.name.clone()).or_default().insert(name.into(), user);
    }

    pub fn enable_webhooks(&self, enabled: bool) {
        self.configure(|database| database.webhooks_enabled = enabled);
    }

    /// Adds fields such as `"U_Ref:50 U_Rank:int U_Weight:double U_Seen:date U_At:time"`, where a number is
    /// the length of a text. A field of one document set appears on all of them.
    pub fn add_fields(&self, set: &str, written: &str) {
        let type_name = self.with(|database| Ok(database.set(set)?.shape.type_name.clone()));
        self.configure(|database| {
            for set in database.sets.values_mut().filter(|set| set.shape.type_name == type_name) {
                Arc::make_mut(&mut set.shape).fields.extend(fields(written));
            }
        });
    }

    /// Adds a set such as `U_OUTBOX`, with the key `Code`, a `Name`, and fields as in [`Self::add_fields`].
    pub fn user_table(&self, set: &str, fields: &str) {
        self.add_table(SetSchema::user_table(set, false), fields);
    }

    /// A [`Self::user_table`] whose `Code` is a number that the system assigns.
    pub fn numbered_user_table(&self, set: &str, fields: &str) {
        self.add_table(SetSchema::user_table(set, true), fields);
    }

    fn add_table(&self, shape: SetSchema, fields: &str) {
        let set = shape.set.clone();
        self.configure(|database| _ = database.sets.insert(set.clone(), Set::new(shape)));
        self.add_fields(&set, fields);
    }

    /// Stands in for the stored procedure: the row that `procedure` returns for a change is inserted into a user table.
    pub fn fill_outbox(&self, set: &str, procedure: impl Fn(&SapChange) -> Option<Value> + Send + Sync + 'static) {
        self.configure(|database| database.outbox = Some((set.into(), Arc::new(procedure))));
    }

    /// Switches an approval template, which turns each POST to a document set into a draft.
    pub fn require_approval(&self, set: &str, required: bool) {
        self.configure(|Database { needs_approval, .. }| {
            _ = if required { needs_approval.insert(set.into()) } else { needs_approval.remove(set) };
        });
    }

    /// Returns the document that the draft becomes. The draft stays, closed.
    pub fn approve(&self, draft: impl Into<Value>) -> Value {
        self.with(|database| database.approve(&key_of(draft)))
    }

    /// Creates a record and gives it. Master data gets no update timestamp, and documents move stock.
    pub fn add(&self, set: &str, row: Value) -> Value {
        self.with(|database| Ok(database.create(set, database.prepare(set, &row, BY_HAND)?)))
    }

    /// Sets some properties, and timestamps the record. An array is the collection's whole new content.
    pub fn edit(&self, set: &str, key: impl Into<Value>, changes: Value) {
        let key = key_of(key);
        self.with(|database| database.update(set, &key, merged(database, set, &key, &changes, BY_HAND)?, "U"));
    }

    /// Sets some properties and merges child rows, with no timestamp, event or outbox row.
    pub fn edit_unnoticed(&self, set: &str, key: impl Into<Value>, changes: Value) {
        let merge = Merge { replaces_collections: false, ..BY_HAND };
        let key = key_of(key);
        self.with(|database| merged(database, set, &key, &changes, merge).map(|row| database.store(set, row)));
    }

    /// Edits a price list, which leaves no trace on the item.
    pub fn set_price(&self, item: &str, price_list: i32, price: Value) {
        self.edit_unnoticed("Items", item, json!({"ItemPrices": [{"PriceList": price_list, "Price": price}]}));
    }

    /// Posts a goods receipt, or an issue if the quantity is negative. The item's timestamp stays.
    pub fn move_stock(&self, item: &str, warehouse: &str, quantity: i64) -> Value {
        let set = if quantity < 0 { "InventoryGenExits" } else { "InventoryGenEntries" };
        let line = json!({"ItemCode": item, "WarehouseCode": warehouse, "Quantity": quantity.abs()});
        self.add(set, json!({"DocumentLines": [line]}))
    }

    pub fn delete(&self, set: &str, key: impl Into<Value>) {
        self.with(|database| database.delete(set, &key_of(key)));
    }

    pub fn cancel(&self, set: &str, key: impl Into<Value>) {
        self.with(|database| database.close(set, &key_of(key), true));
    }

    pub fn get(&self, set: &str, key: impl Into<Value>) -> Option<Value> {
        self.with(|database| Ok(database.set(set)?.rows.get(&key_of(key)).map(|row| Value::clone(row))))
    }

    /// All records of a set, `EventSubscriptions` too, in key order.
    pub fn rows(&self, set: &str) -> Vec<Value> {
        self.with(|database| Ok(database.set(set)?.rows.values().map(|row| Value::clone(row)).collect()))
    }
}
