//! A person who keeps reading versions, the older ones too.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::faults::Worker;
use crate::plan::pick;
use crate::promises::retention;
use crate::world::World;

const READER: u64 = u64::MAX - 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) async fn read_during(world: Arc<World>, time: Duration) {
    let (reader, end) = (Worker::new(&world, READER, false), Instant::now() + time);
    while Instant::now() < end {
        sleep(world.up_to(LONGEST_PAUSE)).await;
        let place = pick(&mut world.dice().rng, &world.plan.places().collect::<Vec<_>>());
        retention::check_paged_read(&world, &reader.engine, place).await;
    }
}
