//! A typo in the configuration sends nothing.

mod expressions;
mod file_names;
mod unknown_field;
