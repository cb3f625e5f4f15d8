//! The data folder: its format, its clean-up, and a full disk.

mod full_disk;
mod retention;
pub(crate) mod stored_format;
