//! A client that pushes a place's changes in their order, each until it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use erpsync_engine::Error;
use tokio::time::sleep;

use crate::faults::{CoveragePoint, Fault, Worker};
use crate::plan::PartitionRef;
use crate::promises::{Promise, ingested};
use crate::world::{ItemKind, World};

const API: u64 = u64::MAX - 1;
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub(super) async fn push(world: Arc<World>, place: PartitionRef) {
    loop {
        sleep(world.up_to(LONGEST_PAUSE)).await;
        let waiting = world.outbox(place).items.clone();
        let Some(kind) = waiting.front().map(|item| item.kind) else { continue };
        let alike = waiting.into_iter().take_while(|item| item.kind == kind);
        let records: Vec<_> = alike.take(world.plan.route(place).page_size).map(|item| item.content).collect();
        world.log(format_args!("push {place} {kind:?} {records:?}"));
        let worker = Worker::new(&world, API, true);
        let push = worker.engine.push(place.route, Some(place.partition), &records, kind == ItemKind::Delete);
        match worker.survive(None, push).await {
            Some(Ok(_)) if world.injects(Fault::PushReplyLost) => world.cover(CoveragePoint::PushRepeated),
            Some(Ok(_)) => {
                world.outbox(place).items.drain(..records.len());
                for record in records.iter().filter(|_| kind == ItemKind::Row) {
                    ingested::check_durable(&world, place, record).await;
                }
            }
            None | Some(Err(Error::Store(_))) => world.cover(CoveragePoint::PushRepeated),
            Some(Err(error)) => return world.breaks(Promise::Progress, format!("{place}: a push failed: {error}")),
        }
    }
}
