//! The types and traits that every other crate builds on: record keys, the key-value [`store`], jobs, webhook events,
//! the checked configuration, and the traits that sources, targets and platforms implement. It does no I/O itself.

pub mod administration;
pub mod config;
pub mod configs;
pub mod connector;
pub mod consent;
mod digest;
pub mod events;
pub mod fields;
pub mod job;
mod key;
pub mod mirror;
pub mod platform;
mod rfc3339;
pub mod source_time;
pub mod store;
pub mod target_reader;

pub use digest::Digest;
pub use key::{Key, KeyError};
pub use rfc3339::Rfc3339;
