//! The store, objects and secrets of a data folder.

mod files;
mod folder;
mod objects;
mod secrets;
mod sqlite;

pub use folder::DataFolder;
pub use secrets::FileSecrets;
pub use sqlite::SqliteStore;
