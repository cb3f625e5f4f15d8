//! The ERP's webhook sender, and the process that receives for the engine.

use std::sync::Arc;
use std::time::Duration;

use erpsync_core::events::{self, Event, EventOperation};
use erpsync_core::platform::JobQueue;
use erpsync_core::store::Db;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use crate::faults::{Fault, Worker};
use crate::world::{Change, World, lock};

const RECEIVER: u64 = u64::MAX;
const LATENCY: Duration = Duration::from_millis(300);
const LONGEST_DELAY: Duration = Duration::from_secs(90);
const LATE: Duration = Duration::from_secs(300);

pub(super) async fn announce(world: Arc<World>, mut changes: UnboundedReceiver<Change>) {
    while let Some(change) = changes.recv().await {
        if world.injects(Fault::EventLost) {
            lock(&world.event_log).unannounced.insert((change.place, change.key));
            continue;
        }
        let held_back = if world.injects(Fault::EventLate) { LATE } else { Duration::ZERO };
        for _ in 0..=u8::from(world.injects(Fault::EventDoubled)) {
            lock(&world.event_log).events_under_way += 1;
            tokio::spawn(send(world.clone(), change.clone(), held_back));
        }
    }
}

/// Tries until the event is acknowledged.
async fn send(world: Arc<World>, change: Change, held_back: Duration) {
    let event = Event {
        entity: change.place.route.to_owned(),
        key: change.key.as_str().into(),
        operation: EventOperation::Changed,
        partition: Some(change.place.partition.to_owned()),
        data: Value::Null,
    };
    sleep(held_back).await;
    loop {
        sleep(world.up_to(if world.injects(Fault::EventDelayed) { LONGEST_DELAY } else { LATENCY })).await;
        let worker = Worker::new(&world, RECEIVER, true);
        let seed = world.dice().rng.u64(..);
        let receive = async {
            let db = Db::new(Arc::new(worker.process.clone()), seed);
            if let Some(job) = events::receive(&db, "erp", vec![event.clone()], world.now()).await.ok()? {
                worker.process.send(&job, Duration::ZERO).await.ok()?;
            }
            Some(())
        };
        if worker.survive(None, receive).await.flatten().is_some() {
            break;
        }
    }
    world.log(format_args!("acknowledged: {change:?}"));
    let mut event_log = lock(&world.event_log);
    event_log.events_under_way -= 1;
    event_log.acknowledged.insert(change);
}
