//! How a test acts as a division's users.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Books, DIVISIONS, ExactJournal, ExactUsage, Twin, normalize, schema};
use crate::{lock, plain_text};

/// One company, as a user of Exact Online works in it. Clones share it.
///
/// A `resource` is the last part of an endpoint's path, such as `Accounts`, `TransactionLines` or `SalesOrders`.
/// `Deleted` and `WebhookSubscriptions` can be inspected. Dates may be given as ISO text.
#[derive(Clone)]
pub struct ExactDivision {
    pub(super) twin: Arc<Twin>,
    pub(super) code: u32,
}

impl ExactDivision {
    fn books<T>(&self, work: impl FnOnce(&mut Books) -> T) -> T {
        work(lock(&self.twin.state).divisions.get_mut(&self.code).expect("the division was not removed"))
    }

    /// Adds six journals, five GL accounts, customers, and balanced sales entries of three lines. Queues no events.
    pub fn seed(&self, accounts: usize, entries: usize) {
        self.books(|books| books.seed(accounts, entries));
    }

    /// Creates a row, or sets fields of the one with its key. Returns the key, which is generated if there is none.
    pub fn put(&self, resource: &str, fields: Value) -> String {
        let resource = schema::resource(resource);
        plain_text(&self.books(|books| books.save(resource, fields))[resource.key()])
    }

    /// Sets some fields of a row that exists.
    pub fn edit(&self, resource: &str, key: &str, mut fields: Value) {
        self.existing(resource, key);
        fields[schema::resource(resource).key()] = key.into();
        self.put(resource, fields);
    }

    pub fn delete(&self, resource: &str, key: &str) {
        let row = self.existing(resource, key);
        self.books(|books| books.delete(schema::resource(resource), &row));
    }

    fn existing(&self, resource: &str, key: &str) -> Value {
        self.get(resource, key).unwrap_or_else(|| panic!("{resource} has no row {key}"))
    }

    pub fn get(&self, resource: &str, key: &str) -> Option<Value> {
        self.books(|books| books.table(resource).get(key))
    }

    /// All rows in key order, with `Timestamp` as a number.
    pub fn rows(&self, resource: &str) -> Vec<Value> {
        self.books(|books| books.table(resource).rows())
    }

    /// Books `TransactionLines` such as `{"AmountDC": 12.5}`, numbered from 0, with one event. Returns the `EntryID`.
    pub fn post_entry(&self, journal: ExactJournal, lines: impl IntoIterator<Item = Value>) -> String {
        let lines = lines.into_iter().collect();
        self.books(|books| {
            let lines = books.book(journal, lines);
            let first = lines.first().expect("an entry has lines");
            books.announce_row(schema::resource("TransactionLines"), first, "Update");
            plain_text(&first["EntryID"])
        })
    }

    /// Deletes all lines of an entry, with one event.
    pub fn delete_entry(&self, entry_id: &str) {
        let resource = schema::resource("TransactionLines");
        let lines = self.books(|books| books.rows_where(resource.name, "EntryID", &entry_id.into()));
        self.books(|books| {
            lines.iter().for_each(|line| books.discard(resource, line));
            books.announce_row(resource, lines.first().expect("the entry exists"), "Delete");
        });
    }

    /// Sets fields of its row in `system/Divisions`. With a `BlockingStatus` above 0, its data gets 403.
    pub fn describe(&self, mut fields: Value) {
        normalize(&DIVISIONS, &mut fields);
        lock(&self.twin.state).directory.edit_keeping_timestamp(self.code, fields);
    }

    /// Sets `DivisionMoveDate`, and gives every row a new `Timestamp`, lower than all before.
    pub fn move_database(&self) {
        self.regenerate("DivisionMoveDate");
    }

    /// Like [`ExactDivision::move_database`], but sets `DivisionHRLinkUnlinkDate`.
    pub fn relink_hr(&self) {
        self.regenerate("DivisionHRLinkUnlinkDate");
    }

    fn regenerate(&self, date_field: &str) {
        self.describe(json!({date_field: self.books(|books| books.wall_clock()).to_string()}));
        self.books(Books::regenerate_versions);
    }

    /// While on, a row that changes keeps its earlier versions in the sync feed, so that its key comes twice.
    pub fn repeat_keys(&self, on: bool) {
        self.books(|books| books.repeats_keys = on);
    }

    /// Without rights, the resource's lists are empty, writes get 403, and `UserHasRights` says false.
    pub fn set_rights(&self, resource: &str, granted: bool) {
        let name = schema::resource(resource).name;
        self.books(|books| if granted { books.denied.remove(name) } else { books.denied.insert(name) });
    }

    /// Answers 403 with a `Reason` header such as `LicenseExpired`, until it is given `None`.
    pub fn forbid(&self, reason: Option<&str>) {
        self.books(|books| books.forbidden = reason.map(str::to_owned));
    }

    /// Answers reads with the rows of another division, until it is given `None`.
    pub fn answer_with_rows_of(&self, other: Option<u32>) {
        self.books(|books| books.mistaken_for = other);
    }

    pub fn usage(&self) -> ExactUsage {
        lock(&self.twin.state).meter(Some(self.code)).usage
    }
}
