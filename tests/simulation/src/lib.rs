//! A seeded simulation of the engine on a virtual clock.
//!
//! A seed determines a [`Plan`], from which a [`World`] is built: an ERP, a shop and the engine's storage. Real engines
//! reach that world only through the wrappers in `faults`. The `driver` runs a chaos phase, in which faults are
//! injected, and then a recovery phase. `promises` checks the invariants during both.

mod driver;
mod faults;
mod plan;
mod promises;
mod two_way;
mod world;

pub use driver::{Report, Simulation, simulate, simulate_seed};
pub use faults::{CoveragePoint, Fault};
pub use plan::{ChangeMarker, Dispatch, Feed, Paging, PartitionRef, Plan, RoutePlan, Split, TargetPlan};
pub use promises::Promise;
pub use two_way::{PairPlan, simulate_pair};
pub use world::{Edit, Tracing, World};
