//! A typing error sends nothing.

mod expressions;
mod file_names;
mod unknown_field;
