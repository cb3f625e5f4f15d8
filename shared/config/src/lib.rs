//! Reads and checks erpsync.yaml, and evaluates its expressions.
//!
//! [`check`] turns the file's text into erpsync-core's `Config`, or into problems with their lines and columns. What
//! only one type of connection takes is declared by its [`system::System`]. The engine and the connectors evaluate
//! the configuration's `${…}` expressions with [`Template`] and [`Mapping`].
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
mod suggest;
pub mod system;
mod unknown_fields;

pub use credentials::{
    concealed, concealed_address, is_credential, is_secret_name, secrets_of, written_in_connection, written_in_route,
};
pub use expr::{ExprError, Mapping, Reads, Related, RowField, Scope, Template};
pub use file::schema::schema;
pub use file::{
    Checked, Difference, MAX_FILE_BYTES, Problem, check, differences, is_sensitive, partition_name_fault,
    without_credentials,
};
pub use schedule::next_occurrence;
pub use suggest::choose_from;
pub use system::Systems;
pub use unknown_fields::{Typo, delivered_fields, typo, unknown_fields};
