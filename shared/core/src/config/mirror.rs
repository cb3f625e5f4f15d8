//! A database table that a route's versions are applied to.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mirror {
    pub connection: String,
    /// `None` means the first on the database's search path.
    pub schema: Option<String>,
    pub table: String,
    /// The stated types by field, in the order written. Only the database's connector knows what a type means.
    pub columns: Vec<(String, Value)>,
    pub partition_column: String,
}
