//! The chaos phase: users edit the ERP, start runs and change the configuration, all at once and amid faults.

use std::cell::RefCell;
use std::sync::atomic::Ordering;
use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::job::RunType;
use erpsync_engine::{RunOptions, RunState};
use tokio::time::{Instant, sleep, timeout_at};

use super::Simulation;
use crate::faults::{CoveragePoint, Fault};
use crate::plan::{Feed, PartitionRef, pick};
use crate::world::{Edit, World};

const LONGEST_EDIT_PAUSE: Duration = Duration::from_secs(200);

/// The id of the run that was last started manually.
type LastRun = RefCell<Option<String>>;

pub(super) async fn run(simulation: &Simulation) {
    let (end, last_run) = (Instant::now() + simulation.world.plan.chaos, LastRun::default());
    futures::join!(
        operate(simulation, &last_run, end),
        interfere_with_passes(simulation, &last_run, end),
        keep_editing(&simulation.world, end)
    );
}

async fn operate(simulation: &Simulation, last_run: &LastRun, end: Instant) {
    let world = &simulation.world;
    while Instant::now() < end {
        if world.dice().rng.bool() {
            simulation.decide_on_address().await;
        }
        if world.injects(Fault::AddressChange) {
            let is_same_shop = world.dice().rng.bool();
            simulation.change_address(is_same_shop).await;
        }
        if world.injects(Fault::MappingChange) {
            // Three editions in turn, forwards or back, so that earlier mappings return.
            let edition = (world.setup().edition + world.dice().rng.u32(0..2)) % 3 + 1;
            simulation.apply(edition).await;
        }
        if let Some(run) = running(simulation, last_run).await {
            world.cover(CoveragePoint::RunsOverlapped);
            if world.injects(Fault::Cancelled) {
                simulation.cancel(&run).await;
            }
        }
        if world.injects(Fault::Switched) {
            let on = world.dice().rng.bool();
            simulation.switch(any_place(world).route, on).await;
        }
        if let Some(route) = world.plan.routes.first().filter(|route| route.feed == Feed::Read)
            && world.injects(Fault::AssumedLive)
        {
            simulation.assume_live(route.name).await;
        }
        if world.injects(Fault::EditsPaused) {
            run_without_edits(simulation, end).await;
        }
        let drained = world.plan.drained_route().filter(|_| world.dice().rng.bool());
        let max_items = pick(&mut world.dice().rng, &[None, Some(1), Some(5)]);
        let run = match drained {
            Some(route) => simulation.drain(route, max_items).await,
            None => simulation.start_with(any_run(world)).await,
        };
        last_run.replace(Some(run));
        let longest = pick(&mut world.dice().rng, &[3, 60, 150]);
        sleep(world.up_to(Duration::from_secs(longest))).await;
    }
}

async fn running(simulation: &Simulation, last_run: &LastRun) -> Option<String> {
    let run = last_run.borrow().clone()?;
    (simulation.state(&run).await == RunState::Running).then_some(run)
}

/// Returns a full run a quiet source, so that its result can be compared with the target.
async fn run_without_edits(simulation: &Simulation, phase_ends: Instant) {
    let end = phase_ends.min(Instant::now() + LONGEST_EDIT_PAUSE);
    simulation.world.edits_paused.store(true, Ordering::Relaxed);
    let run = simulation.start(RunType::Full).await;
    while Instant::now() < end && simulation.state(&run).await == RunState::Running {
        sleep(Duration::from_secs(5)).await;
    }
    simulation.world.edits_paused.store(false, Ordering::Relaxed);
}

/// A second person, who acts just as the shop gets a write.
async fn interfere_with_passes(simulation: &Simulation, last_run: &LastRun, end: Instant) {
    let world = &simulation.world;
    while timeout_at(end, world.is_written.notified()).await.is_ok() {
        let place = world.shop().last_writer.expect("the shop was written to");
        if world.injects(Fault::SkippedInPass) {
            let entries = world.auditor.entries(place).await;
            let chosen = world.dice().rng.choice(entries);
            if let Some(entry) = chosen {
                simulation.skip(place, &entry.key).await;
            }
        } else if world.injects(Fault::CancelledInPass)
            && let Some(run) = running(simulation, last_run).await
        {
            simulation.cancel(&run).await;
        }
    }
}

/// Without an upsert or a `find`, a baseline leads to doubled records, as the person has asked for. A route that
/// dispatches takes no baseline by itself.
fn takes_baseline(world: &World, place: PartitionRef) -> bool {
    world.plan.route(place).target.is_some_and(|target| target.upserts || target.finds)
        && world.plan.dispatch.is_none_or(|dispatch| dispatch.from != place.route)
}

fn any_run(world: &World) -> RunOptions {
    let place = any_place(world);
    let baseline = takes_baseline(world, place) && world.injects(Fault::Baseline);
    if world.injects(Fault::RunByKey) || (baseline && world.dice().rng.bool()) {
        let keys = world.table(place).history.keys().take(3).cloned().collect();
        let (routes, partition) = (vec![place.route.to_owned()], Some(place.partition.to_owned()));
        return RunOptions { routes, partition, keys, baseline, ..RunOptions::default() };
    }
    let rng = &mut world.dice().rng;
    let all = !baseline && rng.u8(..4) > 0;
    RunOptions {
        all,
        routes: if all { Vec::new() } else { vec![place.route.to_owned()] },
        partition: (rng.u8(..5) == 0).then(|| place.partition.to_owned()),
        run_type: if rng.u8(..4) == 0 { RunType::Full } else { RunType::Incremental },
        unattended: rng.bool(),
        resend: !baseline && rng.u8(..10) == 0,
        baseline,
        ..RunOptions::default()
    }
}

fn any_place(world: &World) -> PartitionRef {
    pick(&mut world.dice().rng, &world.plan.places().collect::<Vec<_>>())
}

async fn keep_editing(world: &World, end: Instant) {
    while Instant::now() < end {
        let place = any_place(world);
        let rows = world.plan.route(place).rows;
        if world.edits_paused.load(Ordering::Relaxed) {
            world.log(format_args!("nobody edits"));
        } else if world.injects(Fault::MassDelete) {
            (0..rows * 2 / 3).for_each(|number| world.edit(place, Edit::Delete(number)));
        } else if world.injects(Fault::TiedEdits) {
            (0..rows.min(25)).for_each(|_| edit_any_row(world, place));
        } else if world.plan.refresh && world.injects(Fault::StockMovement) {
            let row = world.dice().rng.usize(..8);
            world.move_stock(place.partition, row);
        } else {
            edit_any_row(world, place);
        }
        sleep(world.up_to(Duration::from_secs(30))).await;
    }
}

/// Half of all edits go to a few rows, so that those change again before they have settled.
pub(crate) fn edit_any_row(world: &World, place: PartitionRef) {
    let among = pick(&mut world.dice().rng, &[4, world.plan.route(place).rows + 4]);
    let number = world.dice().rng.usize(..among);
    edit_numbered(world, place, number);
}

pub(crate) fn edit_row(world: &World, place: PartitionRef, key: &Key) {
    let number = world.table(place).number_of(key).expect("the engine sends only keys that the ERP has had");
    edit_numbered(world, place, number);
}

fn edit_numbered(world: &World, place: PartitionRef, number: usize) {
    if world.edits_paused.load(Ordering::Relaxed) {
        return;
    }
    let deletes = world.dice().rng.u8(..4) == 0;
    let edit = if deletes {
        Edit::Delete(number)
    } else if world.injects(Fault::EditKeepingTimestamp) {
        Edit::WriteKeepingTimestamp(number)
    } else {
        Edit::Write(number)
    };
    world.edit(place, edit);
}
