//! The JSON Schema of a timestamp, which `schemars` does not know for this version of `jiff`.

use schemars::JsonSchema;

/// Describes a `Timestamp` field, through `#[schemars(with = "Rfc3339")]`.
#[derive(JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub struct Rfc3339(pub String);
