//! Names that are reserved for features which this version lacks. They are refused, never ignored.

pub(crate) const CONNECTION_TYPES: &[&str] =
    &["sap-b1", "exact-online", "business-central", "magento", "sqs", "postgres"];
pub(crate) const WEBHOOK_KEYS: &[&str] = &["grace"];
pub(crate) const ROUTE_KEYS: &[&str] = &["dispatch", "refresh", "keep"];
pub(crate) const TRIGGER_KEYS: &[&str] = &["max_items"];
pub(crate) const RUN_TYPES: &[&str] = &["drain"];
pub(crate) const SOURCE_KEYS: &[&str] = &["next", "ack", "push"];
pub(crate) const APPROACHES: &[&str] = &["trickle"];
pub(crate) const TARGET_KEYS: &[&str] = &["store", "stores", "table", "columns", "partition_column"];
pub(crate) const BATCH_KEYS: &[&str] = &["async"];

pub(crate) fn message(name: &str) -> String {
    format!("`{name}` is not available in this version")
}
