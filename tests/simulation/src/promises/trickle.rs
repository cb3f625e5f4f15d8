//! Promise 2, for webhook loops: a run trickles exactly when its loop is proven, and only a lost event disproves it.

use erpsync_core::config::Approach;
use erpsync_core::platform::{OutcomeEvent, OutcomeKind};
use erpsync_core::store::Write;
use erpsync_engine::{LoopState, PartitionResult, WebhookView};
use jiff::Timestamp;

use super::{Promise, record};
use crate::faults::CoveragePoint;
use crate::plan::PartitionRef;
use crate::world::{World, lock};

pub(crate) async fn loop_of(world: &World, place: PartitionRef) -> WebhookView {
    let listing = world.auditor.engine.webhooks(place.route, Some(place.partition), None, 1).await;
    listing.expect("loops can be listed").items.remove(0)
}

/// An empty answer hides rows from a copy, so that the next finds changes which never happened.
pub(super) fn after_outcome_write(world: &World, write: &Write) {
    let Some(value) = &write.value else { return };
    let OutcomeEvent { kind, detail, .. } = serde_json::from_value(record(value)).expect("notices are readable");
    if kind != OutcomeKind::EventsMissed {
        return;
    }
    let named = |field: &str| detail[field].as_str().expect("the notice names its place");
    let place = world.plan.place(named("route"), named("partition"));
    let lost = lock(&world.event_log).unannounced.iter().filter(|(at, _)| *at == place).count() as u64;
    if !(1..=lost).contains(&detail["missed"].as_u64().unwrap_or(0)) && world.table(place).answered_empty_at.is_none() {
        let how = format!("{place} is suspect for {} missed events, but {lost} rows lack one", detail["missed"]);
        world.breaks(Promise::Incremental, how);
    }
}

/// From here on, what was lost before is no reason to suspect the loop.
pub(crate) fn forget_losses(world: &World, place: PartitionRef) {
    lock(&world.event_log).unannounced.retain(|(at, _)| *at != place);
    world.table(place).answered_empty_at = None;
}

pub(crate) fn unpublished_suspicion(world: &World, place: PartitionRef, since: Timestamp) -> Option<String> {
    let is_it = |OutcomeEvent { kind, at, detail }: &OutcomeEvent| {
        (*kind, *at >= since) == (OutcomeKind::EventsMissed, true)
            && detail["route"] == place.route
            && detail["partition"] == place.partition
    };
    (!lock(&world.event_log).outcomes.iter().any(is_it)).then(|| format!("{place}: the missed events are not told"))
}

/// Whether the next run must trickle. `None` if a failure or a running `grace` leaves that open.
pub(crate) async fn must_trickle(world: &World, place: PartitionRef) -> Option<bool> {
    let (proof, partition) = (loop_of(world, place).await, world.auditor.partition(place).await);
    let proven = proof.state == LoopState::Live && !proof.gap && partition.version.is_some();
    (!proven || (proof.awaited == 0 && partition.error.is_none())).then_some(proven)
}

pub(crate) fn check_approach(world: &World, place: PartitionRef, must_trickle: bool, result: &PartitionResult) {
    let trickled = result.actual == Approach::Trickle;
    let too_many_deletes = result.reason.as_ref().is_some_and(|reason| reason.contains("max_deletes"));
    world.cover(if trickled { CoveragePoint::Trickled } else { CoveragePoint::TrickleFellBack });
    let is_explained = result.requested == Approach::Trickle && result.reason.is_some() != trickled;
    if result.error.is_some() || !is_explained || (trickled != must_trickle && !too_many_deletes) {
        let owed = if must_trickle { "trickle" } else { "fall back" };
        world.breaks(Promise::Incremental, format!("{place} must {owed}, but ends with {result:?}"));
    }
}
