//! The platform on one machine: a data folder with the store in SQLite, and objects and secrets in files. The command
//! line uses it where a deployment uses `erpsync-aws`.

mod files;
mod folder;
mod objects;
mod secrets;
mod sqlite;

pub use folder::DataFolder;
pub use secrets::FileSecrets;
pub use sqlite::SqliteStore;
