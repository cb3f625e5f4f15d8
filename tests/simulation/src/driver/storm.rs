//! The first part of a story: people edit the ERP, start runs and change the mapping, all at once.

use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::job::RunType;
use erpsync_engine::{RunOptions, RunState};
use tokio::time::{Instant, sleep};

use super::Simulation;
use crate::faults::{Fault, Sight};
use crate::plan::{Feed, Place, pick};
use crate::world::{Edit, World};

/// Gives the edition of the mapping that is active at the end.
pub(super) async fn rage(simulation: &Simulation) -> u32 {
    let end = Instant::now() + simulation.world.plan.storm;
    futures::join!(operate(simulation, end), keep_editing(&simulation.world, end)).0
}

async fn operate(simulation: &Simulation, end: Instant) -> u32 {
    let (world, mut edition) = (&simulation.world, 1);
    let mut last_run: Option<String> = None;
    while Instant::now() < end {
        if world.strikes(Fault::MappingChange) {
            // Three editions in turn, forwards or back, so that earlier mappings return.
            edition = (edition + world.dice().rng.u32(0..2)) % 3 + 1;
            simulation.apply(edition).await;
        }
        if let Some(run) = &last_run
            && simulation.state(run).await == RunState::Running
        {
            world.see(Sight::RunsOverlapped);
            if world.strikes(Fault::Cancelled) {
                simulation.cancel(run).await;
            }
        }
        if world.strikes(Fault::Switched) {
            let on = world.dice().rng.bool();
            simulation.switch(any_place(world).route, on).await;
        }
        if let Some(route) = world.plan.routes.first().filter(|route| route.feed == Feed::Read)
            && world.strikes(Fault::AssumedLive)
        {
            simulation.assume_live(route.name).await;
        }
        let drained = world.plan.drained_route().filter(|_| world.dice().rng.bool());
        let max_items = pick(&mut world.dice().rng, &[None, Some(1), Some(5)]);
        last_run = Some(match drained {
            Some(route) => simulation.drain(route, max_items).await,
            None => simulation.start_with(any_run(world)).await,
        });
        let longest = pick(&mut world.dice().rng, &[3, 60, 150]);
        sleep(world.up_to(Duration::from_secs(longest))).await;
    }
    edition
}

fn any_run(world: &World) -> RunOptions {
    let place = any_place(world);
    if world.strikes(Fault::RunByKey) {
        let keys = world.table(place).history.keys().take(3).cloned().collect();
        let (routes, partition) = (vec![place.route.to_owned()], Some(place.partition.to_owned()));
        return RunOptions { routes, partition, keys, ..RunOptions::default() };
    }
    let rng = &mut world.dice().rng;
    let all = rng.u8(..4) > 0;
    RunOptions {
        all,
        routes: if all { Vec::new() } else { vec![place.route.to_owned()] },
        partition: (rng.u8(..5) == 0).then(|| place.partition.to_owned()),
        run_type: if rng.u8(..4) == 0 { RunType::Full } else { RunType::Incremental },
        unattended: rng.bool(),
        resend: rng.u8(..10) == 0,
        ..RunOptions::default()
    }
}

fn any_place(world: &World) -> Place {
    pick(&mut world.dice().rng, &world.plan.places().collect::<Vec<_>>())
}

async fn keep_editing(world: &World, end: Instant) {
    while Instant::now() < end {
        let place = any_place(world);
        let rows = world.plan.route(place).rows;
        if world.strikes(Fault::MassDelete) {
            (0..rows * 2 / 3).for_each(|number| world.edit(place, Edit::Delete(number)));
        } else if world.strikes(Fault::TiedEdits) {
            (0..rows.min(25)).for_each(|_| edit_any_row(world, place));
        } else if world.plan.refresh && world.strikes(Fault::StockMovement) {
            let row = world.dice().rng.usize(..8);
            world.move_stock(place.partition, row);
        } else {
            edit_any_row(world, place);
        }
        sleep(world.up_to(Duration::from_secs(30))).await;
    }
}

/// Half of all edits go to a few rows, so that those change again before they have settled.
pub(crate) fn edit_any_row(world: &World, place: Place) {
    let among = pick(&mut world.dice().rng, &[4, world.plan.route(place).rows + 4]);
    let number = world.dice().rng.usize(..among);
    edit_numbered(world, place, number);
}

pub(crate) fn edit_row(world: &World, place: Place, key: &Key) {
    let number = world.table(place).number_of(key).expect("the engine sends only keys that the ERP has had");
    edit_numbered(world, place, number);
}

fn edit_numbered(world: &World, place: Place, number: usize) {
    let deletes = world.dice().rng.u8(..4) == 0;
    let edit = if deletes {
        Edit::Delete(number)
    } else if world.strikes(Fault::EditWithoutStamp) {
        Edit::WriteWithoutStamp(number)
    } else {
        Edit::Write(number)
    };
    world.edit(place, edit);
}
