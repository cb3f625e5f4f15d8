//! Customers that a pair of routes syncs both ways, while people edit them on both sides.
//!
//! It shares the workers, the store and their faults with the other seeds, and has two systems of its own.

mod connector;
mod plan;
mod scenario;
mod systems;

pub(crate) use self::connector::PairConnector;
pub use self::plan::PairPlan;
pub use self::scenario::simulate_pair;
pub(crate) use self::systems::Systems;
