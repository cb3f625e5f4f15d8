//! Reads and checks erpsync.yaml, and evaluates its expressions.
//!
//! ```
//! use erpsync_config::{Scope, Template};
//!
//! let row = serde_json::from_str(r#"{"Price": 19.90}"#)?;
//! let total = Template::parse("${Price * 3}")?.value(&Scope::new().with_row(&row))?;
//! assert_eq!(total.to_string(), "59.70");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod credentials;
mod expr;
mod file;
mod schedule;
mod secrets;
mod suggest;
pub mod systems;
mod unknown_fields;

pub use credentials::{concealed, concealed_address, is_credential, written_in_connection, written_in_route};
pub use expr::{ExprError, Mapping, Reads, Related, RowField, Scope, Template};
pub use file::{
    Checked, Difference, MAX_FILE_BYTES, Problem, SCHEMA, check, differences, is_sensitive, partition_name_fault,
    without_credentials,
};
pub use schedule::next_occurrence;
pub use secrets::{is_secret_name, secrets_of};
pub use suggest::choose_from;
pub use unknown_fields::{Typo, delivered_fields, typo, unknown_fields};
