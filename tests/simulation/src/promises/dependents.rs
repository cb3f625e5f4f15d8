//! Promise 1, for orders that link to and look up the item with their own key.

use erpsync_core::Key;
use serde_json::Value;

use super::auditor::parse;
use super::{Promise, manual};
use crate::faults::CoveragePoint;
use crate::plan::PartitionRef;
use crate::world::{Shop, World};

fn items(orders: PartitionRef) -> PartitionRef {
    PartitionRef { route: "items", ..orders }
}

fn item_id(world: &World, orders: PartitionRef, key: &Key) -> Option<String> {
    world
        .shop()
        .records(world.collection(items(orders)))
        .find(|(_, record)| Shop::key_of(record) == *key)
        .map(|(id, _)| id.clone())
}

async fn is_queued(world: &World, place: PartitionRef, key: &Key) -> bool {
    world.auditor.entries(place).await.iter().any(|entry| entry.key == *key)
}

/// Whether an order has a reason to wait for its item.
pub(super) async fn lacks_item(world: &World, orders: PartitionRef, key: &Key) -> bool {
    world.cover(CoveragePoint::WaitedForParent);
    let items = items(orders);
    item_id(world, orders, key).is_none()
        || is_queued(world, items, key).await
        || manual::was_skipped_or_baselined(world, items, key)
        || is_unconfirmed(world, items, key).await
}

/// No answer has said that the shop took the item, and it is no longer to be sent.
async fn is_unconfirmed(world: &World, items: PartitionRef, key: &Key) -> bool {
    let target = world.plan.route(items).target.expect("orders depend only on items that have a target");
    let is_to_be_sent = world.auditor.latest(items).get(key).is_some_and(|row| target.always_releases(&parse(row)));
    let trace = world.auditor.engine.trace(items.route, Some(items.partition), key.clone()).await;
    !is_to_be_sent && trace.is_ok_and(|trace| trace.link.is_none_or(|link| link.delivered_at.is_none()))
}

pub(super) async fn check(world: &World, promise: Promise) {
    for orders in world.plan.places().filter(|place| world.plan.depends(place.route)) {
        let Some(target) = world.plan.route(orders).target.filter(|target| target.updates) else { continue };
        let (rows, item_rows) = (world.auditor.latest(orders), world.auditor.latest(items(orders)));
        let records: Vec<_> =
            world.shop().records(world.collection(orders)).map(|(_, record)| record.clone()).collect();
        for record in records {
            let key = Shop::key_of(&record);
            let mirrored = rows.get(&key).is_some_and(|row| target.always_releases(&parse(row)))
                && ![orders, items(orders)]
                    .into_iter()
                    .any(|place| manual::was_skipped_or_baselined(world, place, &key));
            if !mirrored || is_queued(world, orders, &key).await || is_queued(world, items(orders), &key).await {
                continue;
            }
            world.cover(CoveragePoint::DependentChecked);
            let name = item_rows.get(&key).map_or(Value::Null, |row| parse(row)["Name"].take());
            let wanted = (Value::from(item_id(world, orders, &key)), name);
            if (&record["item"], &record["item_name"]) != (&wanted.0, &wanted.1) {
                world.breaks(promise, format!("{orders}: the target has {record:?}, but its item is {wanted:?}"));
            }
        }
    }
}
