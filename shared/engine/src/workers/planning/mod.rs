//! Works out what should become of a row: its payload, its table row, or the routes that it is dispatched to.
//!
//! It writes nothing. Delivery, the brake, `plan` and `trace` all use it, so they agree with each other.

mod foresee;
mod pairs;
mod payload;
mod planner;
mod related;
mod rules;
mod table;

pub(crate) use self::foresee::Upserts;
pub(crate) use self::pairs::{Paired, Pairs, Rows};
pub(crate) use self::payload::Payload;
pub(crate) use self::planner::{DesiredState, Planned, Planner};
pub(crate) use self::related::Blocker;
pub(crate) use self::rules::{DispatchResult, DispatchRules, Extract, matching_routes};
pub(crate) use self::table::TableMapper;
