//! Promise 6: nothing is created twice, and a message that comes again changes nothing.

use std::time::Duration;

use serde_json::Value;

use super::Promise;
use crate::plan::PartitionRef;
use crate::world::{Collection, World};

pub(crate) fn before_create(world: &World, place: PartitionRef, collection: Collection, payload: &Value) {
    if let Some(id) = world.shop().find(collection, payload).first() {
        world.breaks(Promise::Idempotent, format!("{place}: {payload} is created, but exists as {id}"));
    }
}

pub(crate) async fn send_every_message_again(world: &World) {
    for job in world.auditor.ledger().leases.keys() {
        world.messages.send(job.clone()).expect("workers listen for as long as the story lasts");
    }
    tokio::time::sleep(Duration::from_secs(60)).await;
}
