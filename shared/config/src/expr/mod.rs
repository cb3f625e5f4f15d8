//! The expression language: templates, and mappings built from them.

mod budget;
mod dates;
mod error;
mod eval;
mod functions;
pub(crate) mod lints;
mod mapping;
mod number;
mod operators;
mod parser;
mod related;
mod scope;
mod template;
mod tree;
mod url;
mod value;

pub use error::ExprError;
pub(crate) use error::PathSegment;
pub use mapping::Mapping;
pub use related::Related;
pub(crate) use related::{Relation, RouteCall};
pub use scope::{Reads, RowField, Scope};
pub use template::Template;

type Result<T> = std::result::Result<T, ExprError>;

/// How deep brackets, calls and `if` may nest in an expression, and objects and lists in a mapping.
const MAX_NESTING: usize = 64;
