//! What a system gives the suite: its configuration, and access to its twin's records.

use erpsync_sandbox::Server;
use serde_json::{Value, json};

pub(crate) const PAGE_SIZE: usize = 3;
/// More digits than a double holds, and as many as SAP stores.
pub(crate) const LONG_AMOUNT: &str = "1234567890123.456789";

/// One entity, as a user of the system works with it.
pub(crate) trait Twin {
    fn server(&self) -> &Server;

    /// Returns the key.
    fn put(&self, record: Value) -> String;

    fn edit(&self, key: &str, changes: Value);

    fn delete(&self, key: &str);

    fn records(&self) -> Vec<Value>;

    /// What the connector did against the system's rules. The plain systems keep no count, and only refuse.
    fn violations(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Fields {
    pub(crate) key: &'static str,
    /// What people know a record by. It is the key, unless the system assigns that.
    pub(crate) code: &'static str,
    pub(crate) name: &'static str,
    /// With a number that has as many digits as the system stores.
    pub(crate) amount: (&'static str, &'static str),
}

pub(crate) struct System {
    pub(crate) twin: Box<dyn Twin>,
    pub(crate) kind: &'static str,
    pub(crate) url: String,
    /// YAML members, like `source`.
    pub(crate) connection: String,
    pub(crate) source: String,
    pub(crate) partition: String,
    pub(crate) secrets: Vec<(&'static str, String)>,
    pub(crate) fields: Fields,
    /// A field, a value for it that the system refuses, and a part of the reason that it gives.
    pub(crate) refused: (&'static str, Value, &'static str),
    /// Adds what else the system demands of a record.
    pub(crate) complete: fn(&mut Value),
}

impl System {
    pub(crate) fn record(&self, code: &str, name: &str) -> Value {
        let mut record = json!({self.fields.code: code, self.fields.name: name});
        (self.complete)(&mut record);
        record
    }
}

pub(crate) struct SourceAdapter {
    pub(crate) system: System,
    pub(crate) reads_keys: bool,
    /// Whether it carries its own position, and names deletes.
    pub(crate) has_feed: bool,
}

pub(crate) struct TargetAdapter {
    pub(crate) system: System,
    /// YAML members.
    pub(crate) target: &'static str,
    pub(crate) upserts: bool,
    pub(crate) finds: bool,
    pub(crate) has_etags: bool,
}

impl SourceAdapter {
    /// A source that is read by change timestamps, and can read by key.
    pub(crate) fn timestamped(system: System) -> Self {
        Self { system, reads_keys: true, has_feed: false }
    }
}

impl TargetAdapter {
    /// A target that finds a record, and then creates or updates it.
    pub(crate) fn creating(system: System, target: &'static str) -> Self {
        Self { system, target, upserts: false, finds: true, has_etags: false }
    }

    pub(crate) fn with_etags(self) -> Self {
        Self { has_etags: true, ..self }
    }
}

/// Defines `$name`, a [`Twin`] of one entity set in a company that has `edit`, `delete` and `rows`.
macro_rules! entity_set {
    ($name:ident($system:ty, $company:ty), $set:literal, $put:expr) => {
        struct $name($system, $company);

        impl crate::conformance::Twin for $name {
            fn server(&self) -> &erpsync_sandbox::Server {
                &self.0
            }

            fn put(&self, record: Value) -> String {
                $put(&self.1, $set, record)
            }

            fn edit(&self, key: &str, changes: Value) {
                self.1.edit($set, key, changes);
            }

            fn delete(&self, key: &str) {
                self.1.delete($set, key);
            }

            fn records(&self) -> Vec<Value> {
                self.1.rows($set)
            }

            fn violations(&self) -> Vec<String> {
                self.0.violations()
            }
        }
    };
}
pub(crate) use entity_set;
