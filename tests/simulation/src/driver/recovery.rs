//! The recovery phase: faults and edits stop, and each step must achieve what is promised of it.

use erpsync_core::config::Approach;
use erpsync_core::job::RunType;
use erpsync_engine::{RunOptions, RunState, RunTrigger};
use tokio::time::sleep;

use super::{Simulation, drains, loops};
use crate::faults::CoveragePoint;
use crate::plan::SETTLE;
use crate::promises::{
    Promise, acknowledged, atomic, converges, cost, dispatched, idempotent, incremental, ingested, isolation, refreshed,
};

pub(super) async fn run(simulation: &Simulation) {
    let world = &*simulation.world;
    let edition = world.setup().edition;
    world.dice().rates.clear();

    simulation.decide_on_address().await;
    simulation.activate(edition, false).await;
    simulation.resume_all().await;

    world.log(format_args!("recovery: nobody does anything"));
    simulation.wait_until_idle().await;
    deliveries(simulation).await;
    // Another shop gets its records only with each route's next run.
    if world.setup().shop() == 0 {
        converges::check_targets(world, Promise::Progress, None).await;
    }
    if world.plan.event_triggers {
        acknowledged::check_events(world).await;
        refreshed::check(world).await;
    }
    ingested::check_pushed(world).await;
    dispatched::check(world, None).await;
    for run in simulation.runs().await {
        match (run.state, run.trigger) {
            (RunState::Cancelled, _) => world.cover(CoveragePoint::RunCancelled),
            (_, RunTrigger::Schedule) if world.plan.schedule.is_some() => world.cover(CoveragePoint::ScheduleRan),
            _ => {}
        }
    }

    if world.plan.trickles {
        world.log(format_args!("recovery: a trickle run"));
        loops::run_trickle(simulation, RunOptions { all: true, ..RunOptions::default() }).await;
        acknowledged::check_events(world).await;
    }
    for place in world.plan.working_places().filter(|place| world.plan.refresh && place.route == "items") {
        world.move_stock(place.partition, 0);
    }
    if let Some(route) = world.plan.drained_route() {
        world.log(format_args!("recovery: drains"));
        drains::empty_the_queue(simulation, route).await;
    }

    world.log(format_args!("recovery: an incremental run"));
    simulation.wait_until_idle().await;
    let approach = world.plan.trickles.then_some(Approach::Incremental);
    run_with(simulation, RunOptions { approach, ..RunOptions::default() }).await;
    incremental::check(world).await;
    refreshed::check(world).await;
    dispatched::check(world, Some(edition)).await;

    world.log(format_args!("recovery: a full run"));
    run_all(simulation, RunType::Full, false).await;
    simulation.check_converged(edition).await;
    isolation::check_poison_is_listed(world, edition).await;

    world.log(format_args!("recovery: the shop is fixed, and deletes are allowed"));
    world.shop().fixed = true;
    simulation.retry_parked().await;
    run_all(simulation, RunType::Full, true).await;
    // An approval covers what was held before it, and the rest faces the brake by itself.
    if converges::holding_place(world).await.is_some() {
        run_all(simulation, RunType::Full, true).await;
    }
    if let Some(place) = converges::holding_place(world).await {
        world.breaks(Promise::Converges, format!("{place}: deletes are held although they were allowed"));
    }
    simulation.check_converged(edition).await;
    simulation.wait(Promise::Cost, async || cost::open_work(world).await).await;

    if world.plan.trickles {
        loops::prove_and_disprove(simulation).await;
        simulation.wait(Promise::Cost, async || cost::open_work(world).await).await;
        simulation.check_converged(edition).await;
    }

    world.log(format_args!("recovery: the last zombies wake, and the last requests land"));
    sleep(SETTLE).await;
    converges::check_targets(world, Promise::Progress, Some(edition)).await;

    world.log(format_args!("recovery: quiet runs, and every message again"));
    let before = cost::Spent::so_far(world).await;
    idempotent::send_every_message_again(world).await;
    before.check_unchanged(world, Promise::Idempotent).await;
    for run_type in [RunType::Incremental, RunType::Full] {
        run_all(simulation, run_type, false).await;
    }
    simulation.wait(Promise::Cost, async || cost::open_work(world).await).await;
    before.check_unchanged(world, Promise::Cost).await;
    simulation.check_cleaned_up().await;
    atomic::check_unchanged(world).await;
    simulation.wait(Promise::Positions, async || acknowledged::unpublished_outcome(world).await).await;
}

/// A run of everything, and its deliveries. Only a person allows deletes.
async fn run_all(simulation: &Simulation, run_type: RunType, allow_deletes: bool) {
    run_with(simulation, RunOptions { run_type, allow_deletes, ..RunOptions::default() }).await;
}

async fn run_with(simulation: &Simulation, options: RunOptions) {
    let unattended = !options.allow_deletes && simulation.world.dice().rng.bool();
    let run = simulation.start_with(RunOptions { all: true, unattended, ..options }).await;
    isolation::check_results(&simulation.world, &simulation.finish(&run).await);
    simulation.wait_until_idle().await;
    deliveries(simulation).await;
}

async fn deliveries(simulation: &Simulation) {
    simulation.wait(Promise::Isolation, async || isolation::waiting_entry(&simulation.world).await).await;
}
