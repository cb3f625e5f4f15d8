//! The adapters: each system's configuration, and the way to its twin's records.

mod erps;
mod magento;
mod plain;

use erpsync_sandbox::Server;
use serde_json::{Value, json};

pub(super) const PAGE_SIZE: usize = 3;
/// More digits than a double holds, and as many as SAP stores.
const LONG_AMOUNT: &str = "1234567890123.456789";

/// One entity, as a user of the system works with it.
pub(super) trait Twin {
    fn server(&self) -> &Server;

    /// Gives the key.
    fn put(&self, record: Value) -> String;

    fn edit(&self, key: &str, changes: Value);

    fn delete(&self, key: &str);

    fn records(&self) -> Vec<Value>;

    /// What the connector did against the system's rules. The plain systems keep no count, and only refuse.
    fn breaches(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub(super) key: &'static str,
    /// What people know a record by. It is the key, unless the system assigns that.
    pub(super) code: &'static str,
    pub(super) name: &'static str,
    /// With a number that has as many digits as the system stores.
    pub(super) amount: (&'static str, &'static str),
}

pub(super) struct System {
    pub(super) twin: Box<dyn Twin>,
    pub(super) kind: &'static str,
    pub(super) url: String,
    /// YAML members, like `source`.
    pub(super) connection: String,
    pub(super) source: String,
    pub(super) partition: String,
    pub(super) secrets: Vec<(&'static str, String)>,
    pub(super) fields: Fields,
    /// A field, a value for it that the system refuses, and a part of the reason that it gives.
    pub(super) refused: (&'static str, Value, &'static str),
    /// Adds what else the system demands of a record.
    pub(super) complete: fn(&mut Value),
}

impl System {
    pub(super) fn record(&self, code: &str, name: &str) -> Value {
        let mut record = json!({self.fields.code: code, self.fields.name: name});
        (self.complete)(&mut record);
        record
    }
}

pub(super) struct SourceAdapter {
    pub(super) system: System,
    pub(super) reads_keys: bool,
    /// Whether it carries its own position, and names deletes.
    pub(super) has_feed: bool,
}

pub(super) struct TargetAdapter {
    pub(super) system: System,
    /// YAML members.
    pub(super) target: &'static str,
    pub(super) upserts: bool,
    pub(super) finds: bool,
}

pub(super) mod sources {
    use super::{SourceAdapter, System, erps, magento, plain};

    fn stamped(system: System) -> SourceAdapter {
        SourceAdapter { system, reads_keys: true, has_feed: false }
    }

    pub(in crate::conformance) fn odata_v4() -> SourceAdapter {
        stamped(plain::odata_v4())
    }

    pub(in crate::conformance) fn odata_v2() -> SourceAdapter {
        stamped(plain::odata_v2())
    }

    pub(in crate::conformance) fn rest() -> SourceAdapter {
        stamped(plain::rest())
    }

    pub(in crate::conformance) fn sap_v2() -> SourceAdapter {
        stamped(erps::sap("v2"))
    }

    pub(in crate::conformance) fn sap_v1() -> SourceAdapter {
        stamped(erps::sap("v1"))
    }

    pub(in crate::conformance) fn exact_sync() -> SourceAdapter {
        SourceAdapter { system: erps::exact("sync/Logistics/Items"), reads_keys: false, has_feed: true }
    }

    pub(in crate::conformance) fn exact_bulk() -> SourceAdapter {
        stamped(erps::exact("bulk/Logistics/Items"))
    }

    pub(in crate::conformance) fn exact_ordinary() -> SourceAdapter {
        stamped(erps::exact("Logistics/Items"))
    }

    pub(in crate::conformance) fn business_central() -> SourceAdapter {
        stamped(erps::business_central())
    }

    pub(in crate::conformance) fn magento_products() -> SourceAdapter {
        stamped(magento::products())
    }

    pub(in crate::conformance) fn magento_orders() -> SourceAdapter {
        stamped(magento::orders())
    }
}

pub(super) mod targets {
    use super::{System, TargetAdapter, erps, magento, plain};

    fn creating(system: System, target: &'static str) -> TargetAdapter {
        TargetAdapter { system, target, upserts: false, finds: true }
    }

    pub(in crate::conformance) fn rest_upsert() -> TargetAdapter {
        let target = "id: '${payload.code}', upsert: 'PUT /items/${id}', delete: 'DELETE /items/${id}'";
        TargetAdapter { system: plain::shop(plain::Ids::Brought), target, upserts: true, finds: false }
    }

    pub(in crate::conformance) fn rest_create() -> TargetAdapter {
        let target = "find: 'GET /items?code=${payload.code}', create: POST /items, update: 'PATCH /items/${id}', \
                      delete: 'DELETE /items/${id}'";
        creating(plain::shop(plain::Ids::Assigned), target)
    }

    pub(in crate::conformance) fn odata() -> TargetAdapter {
        creating(plain::odata_v4(), "entity: Items, match: Code, on_delete: delete")
    }

    pub(in crate::conformance) fn sap() -> TargetAdapter {
        creating(erps::sap("v2"), "entity: Items, on_delete: delete")
    }

    pub(in crate::conformance) fn exact() -> TargetAdapter {
        creating(erps::exact("Logistics/Items"), "entity: Logistics/Items, on_delete: delete")
    }

    pub(in crate::conformance) fn business_central() -> TargetAdapter {
        creating(erps::business_central(), "entity: items, on_delete: delete")
    }

    pub(in crate::conformance) fn magento_products() -> TargetAdapter {
        let target = "entity: products, on_delete: delete";
        TargetAdapter { system: magento::products(), target, upserts: true, finds: false }
    }

    pub(in crate::conformance) fn magento_customers() -> TargetAdapter {
        creating(magento::customers(), "entity: customers, on_delete: delete")
    }
}
