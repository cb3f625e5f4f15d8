//! A seeded simulation of the engine on a virtual clock.
//!
//! A seed gives a [`Plan`]. The plan gives a [`World`]: an ERP, a shop and the engine's storage. Real
//! engines reach that world only through `faults`, the `driver` tells the story, and `promises` judges it.

mod driver;
mod faults;
mod plan;
mod promises;
mod world;

pub use driver::{Report, Simulation, simulate, simulate_seed};
pub use faults::{Fault, Sight};
pub use plan::{Dispatch, Feed, Paging, Place, Plan, RoutePlan, Split, Stamps, TargetPlan};
pub use promises::Promise;
pub use world::{Edit, Tracing, World};
