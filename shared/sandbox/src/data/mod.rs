//! Typed tables and queries on them, free of any protocol.

mod entity;
mod query;
mod row;
mod scalar;
mod table;

pub use entity::{Entity, TimestampStyle};
pub(crate) use query::{Comparison, Condition, Operand, Query};
pub(crate) use row::Row;
pub use scalar::Type;
pub(crate) use scalar::{Scalar, epoch_text, plain_text};
pub use table::Table;
