//! Writing records to a target.

mod identity;
mod odata_target;
mod outages;
mod ownership;
mod responses;
mod target_changes;
