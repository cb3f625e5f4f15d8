//! Reading a source into versions.

mod bad_replies;
mod completeness;
mod deletes;
mod fields;
mod keys;
mod odata_v2;
mod paging;
mod timestamps;
mod values;
