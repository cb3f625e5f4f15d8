//! Names, stored records, checked configuration and the traits that adapters implement.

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
pub mod source_time;
pub mod store;

pub use digest::Digest;
pub use key::{Key, KeyError};
