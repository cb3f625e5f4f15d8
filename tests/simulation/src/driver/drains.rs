//! The drains of the recovery phase: one that stops at `max_items`, and one that empties the queue.

use erpsync_core::job::RunType;
use erpsync_engine::RunOptions;
use tokio::time::sleep;

use super::{Simulation, ZOMBIES_END};
use crate::faults::CoveragePoint;
use crate::promises::{Promise, ingested};

const MAX_ITEMS: usize = 2;

pub(super) async fn empty_the_queue(simulation: &Simulation, route: &str) {
    let world = &*simulation.world;
    let places = Vec::from_iter(world.plan.working_places().filter(|place| place.route == route));
    sleep(ZOMBIES_END).await;
    let before = Vec::from_iter(places.iter().map(|place| world.outbox(*place).items.len()));
    let results = simulation.finish(&simulation.drain(route, Some(MAX_ITEMS as u64)).await).await;
    for (&place, before) in places.iter().zip(before) {
        let (taken, told) = (before - world.outbox(place).items.len(), place.result_in(&results).drained);
        if before > MAX_ITEMS {
            world.cover(CoveragePoint::DrainStoppedAtMaxItems);
        }
        if taken != before.min(MAX_ITEMS) || told != taken as u64 {
            let how = format!("a drain of at most {MAX_ITEMS} took {taken} of {before} items, and says {told}");
            world.breaks(Promise::Converges, format!("{place}: {how}"));
        }
    }
    simulation.finish(&simulation.drain(route, None).await).await;
    for place in places {
        ingested::check_drained(world, place).await;
    }
}

impl Simulation {
    /// Starts a drain, as a person or as a schedule, and gives its id.
    pub async fn drain(&self, route: &str, max_items: Option<u64>) -> String {
        let (routes, unattended) = (vec![route.to_owned()], self.world.dice().rng.bool());
        self.start_with(RunOptions { routes, run_type: RunType::Drain, max_items, unattended, ..Default::default() })
            .await
    }
}
