//! Sums up a run whose reads and deliveries have had their turn.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use erpsync_core::job::{JobId, JobUpdate};
use erpsync_core::store::Stored;

use super::record::{DELIVERIES, Ending, Run, RunAction, RunApproach, RunState, RunTotals, Stage, Ticket};
use crate::Engine;
use crate::deliver::LaneState;
use crate::error::Result;

const PAGE: usize = 100;
const MOST_PROBLEMS: usize = 10;
const MOST_APPROACHES: usize = 20;

pub(super) async fn sum_up(engine: &Engine, run: &Run) -> Result<Ending> {
    let (mut totals, mut any_ended) = (RunTotals::default(), false);
    let (mut after, mut approaches) = (None, BTreeMap::<_, u64>::new());
    loop {
        let page = engine.results_of(run, after, PAGE).await?;
        for partition in page.items {
            totals.partitions += 1;
            totals.failed_partitions += u64::from(partition.error.is_some() || (!partition.ended && run.by_person()));
            any_ended |= partition.ended;
            totals.inserted += partition.inserted;
            totals.updated += partition.updated;
            totals.deleted += partition.deleted;
            totals.held_deletes += partition.held_deletes;
            totals.unread += partition.unread;
            totals.drained += partition.drained;
            totals.missed_by_events += partition.drift.missed_by_events.unwrap_or(0);
            totals.missed_by_incremental += partition.drift.missed_by_incremental.unwrap_or(0);
            totals.schema_changes += partition.schema_changes.len() as u64;
            if run.action == RunAction::Read {
                *approaches.entry((partition.requested, partition.actual, partition.reason)).or_default() += 1;
            }
        }
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    let mut holds = Vec::new();
    for route in &run.all_routes() {
        holds.extend(engine.bind_links(route, run.partition.as_deref().filter(|_| run.routes.contains(route))).await?);
        let depth = engine.queue_depth(route, run.partition.as_deref().filter(|_| run.routes.contains(route))).await?;
        // Where nobody waits for the run, entries that are not tried yet are no reason to call a person.
        totals.left_in_queue += if run.by_person() && !run.only_queues { depth.undelivered } else { depth.failing };
    }
    holds.truncate(MOST_PROBLEMS);
    let problems = [run.failures.clone(), holds.clone(), sum_up_lanes(engine, run, &mut totals).await?].concat();
    let state = if run.stage == Stage::Cancelling {
        RunState::Cancelled
    } else if totals.failed_partitions > 0 || !run.failures.is_empty() {
        RunState::Failed
    } else if totals.partitions > 0 && !any_ended {
        RunState::Merged
    } else if totals.held_deletes + totals.left_in_queue + totals.unread > 0 || !holds.is_empty() {
        RunState::Attention
    } else {
        RunState::Succeeded
    };
    let approach = |((requested, actual, reason), partitions)| RunApproach { requested, actual, reason, partitions };
    let mut approaches: Vec<RunApproach> = approaches.into_iter().map(approach).collect();
    approaches.sort_by_key(|approach| Reverse(approach.partitions));
    approaches.truncate(MOST_APPROACHES);
    Ok(Ending { at: engine.now(), state, totals, problems, approaches })
}

async fn sum_up_lanes(engine: &Engine, run: &Run, totals: &mut RunTotals) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let mut after = None;
    loop {
        let tickets = engine.db.range::<Ticket>(&run.tickets(DELIVERIES, after, PAGE)).await?;
        for ticket in &tickets {
            let JobId::Deliver(lane) = &ticket.record.job else { continue };
            let job = JobUpdate::read(&engine.db, &ticket.record.job).await?.job;
            // The commit that serves a ticket also stores the pass's counts.
            let (key, is_served) = (LaneState::item_key(lane), job.served >= ticket.record.number);
            let is_whole = |state: &Option<Stored<LaneState>>| {
                !is_served || state.as_ref().map_or(0, |state| state.record.served) >= ticket.record.number
            };
            let state = engine.db.read_until(|| engine.db.get::<LaneState>(&key), is_whole).await?;
            let state = state.map(|stored| stored.record).unwrap_or_default();
            totals.delivered += state.delivered_since(run.created_at);
            totals.unsent_changes += state.unsent_since(run.created_at);
            problems.extend(job.rest.and_then(|rest| {
                let (connection, partition) = (&lane.connection, &lane.partition);
                Some(format!(
                    "delivery to `{connection}`, partition `{partition}`, is paused until {:.0}: {}",
                    rest.until, rest.trouble?
                ))
            }));
            problems.truncate(MOST_PROBLEMS);
        }
        if tickets.len() < PAGE {
            return Ok(problems);
        }
        after = tickets.last().map(|ticket| ticket.key.name.clone());
    }
}
