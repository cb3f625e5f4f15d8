//! Promise 8: numbers arrive digit for digit, in versions and in the target.

use serde_json::Value;

use super::Promise;
use super::auditor::parse;
use crate::plan::PartitionRef;
use crate::world::{AMOUNTS, World};

pub(super) fn check_row(world: &World, place: PartitionRef, row: &str) {
    check(world, place, &parse(row)["Amount"], "the version");
}

pub(crate) fn check_payload(world: &World, place: PartitionRef, payload: &Value) {
    check(world, place, &payload["amount"], "the target");
}

fn check(world: &World, place: PartitionRef, amount: &Value, receiver: &str) {
    if !amount.as_number().is_some_and(|number| AMOUNTS.contains(&number.as_str())) {
        world.breaks(Promise::Precision, format!("{place}: {receiver} gets {amount}, which the source never wrote"));
    }
}
