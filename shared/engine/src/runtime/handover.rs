//! Decides who starts delivery. No other module builds a [`DeliverRequest`].
//!
//! A read requests delivery of what it has queued, unless a manual run waits for it: that run requests delivery itself
//! once all its routes are read. Entries that no run waits for get a pass of their own.

use std::collections::BTreeSet;

use erpsync_core::job::{DeliverRequest, Handover};

use super::{Runtime, Slice, Writer};
use crate::base::{JobId, Lane, ReadRequest, Request, Result, Timestamp};
use crate::records::{PartitionRef, Run};

/// What the run's reads leave to it. `is_alone` says that it reads several partitions of just one route.
pub(crate) fn plan_handover(run: &Run, is_alone: bool) -> Handover {
    // Priorities order only what is queued together, so routes wait for each other. One route's partitions need not.
    Handover { run_delivers: run.is_manual() && !is_alone, run_follows: run.follows(), only_queues: run.only_queues }
}

/// At the end of a read: starts delivery of `lane`, and runs of the `fed` routes, unless its run is there to do so.
pub(crate) async fn hand_over(
    slice: &Slice<'_>,
    place: PartitionRef<'_>,
    read: &ReadRequest,
    lane: Option<Lane>,
    fed: &BTreeSet<String>,
) -> Result<()> {
    if lane.is_none() && fed.is_empty() {
        return Ok(());
    }
    let Handover { run_delivers, run_follows, only_queues } = read.handover;
    let cancelled = slice.job().await?.is_cancelled();
    let awaited = match read.run.as_ref().filter(|_| !cancelled && (run_delivers || run_follows)) {
        Some(run) => slice.runtime.db.record::<Run>(&Run::item_key(run)).await?.is_some_and(|run| run.awaits_reads()),
        None => false,
    };
    if !(awaited && run_follows) {
        Writer::Worker(slice).start_runs_of_fed(place.partition, fed).await?;
    }
    let Some(lane) = lane.filter(|_| !(only_queues || (awaited && run_delivers))) else { return Ok(()) };
    let routes = (read.manual && !cancelled).then(|| place.route.to_owned()).into_iter().collect();
    let request = DeliverRequest { retry_before: None, routes, config: Some(read.config), run: read.run.clone() };
    // A scheduled run has other partitions to attend to meanwhile, so it keeps watching the read.
    let waiting_run = read.run.as_ref().filter(|_| !(read.manual || read.needs_loop()));
    slice.submit_next(&JobId::Deliver(lane), Request::Deliver(request), waiting_run).await
}

/// Whether a run that is still reading will request delivery of this partition afterwards.
pub(crate) async fn is_left_to_run(runtime: &Runtime, run: Option<&str>, place: PartitionRef<'_>) -> Result<bool> {
    let Some(id) = run else { return Ok(false) };
    Ok(runtime.db.record::<Run>(&Run::item_key(id)).await?.is_some_and(|run| {
        run.awaits_reads()
            && !run.only_queues
            && run.routes.iter().any(|route| route == place.route)
            && run.partition.as_ref().is_none_or(|only| only == place.partition)
    }))
}

/// What a run requests of each lane after its reads. `None` if it only watches the delivery that they have started.
pub(crate) fn delivery_of_run(run: &Run) -> Option<Request> {
    let mut request = DeliverRequest { config: Some(run.config), run: Some(run.id.clone()), ..Default::default() };
    if run.is_manual() {
        // 1970 retries no failed entry early, but still ends the lane's own back-off.
        request.retry_before = Some(if run.only_due { Timestamp::UNIX_EPOCH } else { run.created_at });
        request.routes = run.all_routes();
    }
    run.follows().then_some(Request::Deliver(request))
}

/// For entries that a pass has left or woken. It passes on what a manual run has allowed that pass.
pub(crate) fn further_pass(routes: BTreeSet<String>, retry_before: Option<Timestamp>) -> Request {
    Request::Deliver(DeliverRequest { routes, retry_before, ..Default::default() })
}

/// For entries that no run will deliver: those of a cancelled run, or those that waited for `link keep`.
pub(crate) async fn deliver_leftovers(runtime: &Runtime, lane: Lane) -> Result<()> {
    runtime.submit(&JobId::Deliver(lane), further_pass(BTreeSet::new(), None)).await
}
