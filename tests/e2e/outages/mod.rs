//! An outage is told from records that the target refuses.

mod mending;
mod trial;
