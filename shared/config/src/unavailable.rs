//! Names that are reserved for features which this version lacks. They are refused, never ignored.

pub(crate) const FUNCTIONS: &[&str] = &["link", "links", "lookup"];

pub(crate) const CONNECTION_TYPES: &[&str] =
    &["sap-b1", "exact-online", "business-central", "magento", "sqs", "postgres"];
pub(crate) const CONNECTION_KEYS: &[&str] = &["enabled", "active_until"];
pub(crate) const WEBHOOK_KEYS: &[&str] = &["grace"];
pub(crate) const ROUTE_KEYS: &[&str] = &["required", "released", "skip", "lane", "dispatch", "refresh", "keep"];
pub(crate) const TRIGGER_KEYS: &[&str] = &["max_items"];
pub(crate) const RUN_TYPES: &[&str] = &["drain"];
pub(crate) const SOURCE_KEYS: &[&str] = &["next", "ack", "push", "record_url"];
pub(crate) const APPROACHES: &[&str] = &["trickle"];
pub(crate) const TARGET_KEYS: &[&str] = &[
    "entity",
    "match",
    "on_delete",
    "on_unreleased",
    "remember",
    "store",
    "stores",
    "batch",
    "table",
    "columns",
    "partition_column",
];

pub(crate) fn message(name: &str) -> String {
    format!("`{name}` is not available in this version")
}
