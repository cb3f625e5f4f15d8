//! Names that are reserved for features which this version lacks. They are refused, never ignored.

pub(crate) const CONNECTION_TYPES: &[&str] = &["postgres"];
pub(crate) const ROUTE_KEYS: &[&str] = &["keep"];
pub(crate) const TARGET_KEYS: &[&str] = &["table", "columns", "partition_column"];

pub(crate) fn message(name: &str) -> String {
    format!("`{name}` is not available in this version")
}
