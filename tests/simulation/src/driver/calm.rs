//! The second part of a story: faults and edits stop, and each step may do only what it promises.

use erpsync_core::job::RunType;
use erpsync_engine::{RunOptions, RunState, RunTrigger};
use tokio::time::sleep;

use super::Simulation;
use crate::faults::Sight;
use crate::plan::SETTLE;
use crate::promises::{Promise, acknowledged, converges, cost, goes_on, incremental, isolation, repeats, whole};

pub(super) async fn settle(simulation: &Simulation, edition: u32) {
    let world = &*simulation.world;
    world.dice().rates.clear();

    simulation.activate(edition, false).await;
    simulation.resume_all().await;

    world.log(format_args!("calm: nobody does anything"));
    simulation.wait(Promise::Positions, async || acknowledged::unsettled_event(world).await).await;
    simulation.wait(Promise::GoesOn, async || goes_on::unfinished_work(world).await).await;
    deliveries(simulation).await;
    converges::check_targets(world, Promise::GoesOn, None).await;
    acknowledged::check_events(world).await;
    for run in simulation.runs().await {
        match (run.state, run.trigger) {
            (RunState::Cancelled, _) => world.see(Sight::RunCancelled),
            (_, RunTrigger::Schedule) if world.plan.schedule.is_some() => world.see(Sight::ScheduleRan),
            _ => {}
        }
    }

    world.log(format_args!("calm: an incremental run"));
    run(simulation, RunType::Incremental, false).await;
    incremental::check(world).await;

    world.log(format_args!("calm: a full run"));
    run(simulation, RunType::Full, false).await;
    converges::check_versions(world).await;
    converges::check_targets(world, Promise::Converges, Some(edition)).await;
    isolation::check_poison_is_listed(world).await;

    world.log(format_args!("calm: the shop is mended, and deletes are allowed"));
    world.shop().mended = true;
    simulation.retry_parked().await;
    run(simulation, RunType::Full, true).await;
    converges::check_nothing_is_held(world).await;
    converges::check_versions(world).await;
    converges::check_targets(world, Promise::Converges, Some(edition)).await;
    simulation.wait(Promise::Cost, async || cost::open_work(world).await).await;

    world.log(format_args!("calm: the last zombies wake, and the last requests land"));
    sleep(SETTLE).await;
    converges::check_targets(world, Promise::GoesOn, Some(edition)).await;

    world.log(format_args!("calm: quiet runs, and every message again"));
    let before = cost::Spent::so_far(world).await;
    repeats::send_every_message_again(world).await;
    before.check_unchanged(world, Promise::Repeats).await;
    for run_type in [RunType::Incremental, RunType::Full] {
        run(simulation, run_type, false).await;
    }
    simulation.wait(Promise::Cost, async || cost::open_work(world).await).await;
    before.check_unchanged(world, Promise::Cost).await;
    whole::check_unchanged(world).await;
    simulation.wait(Promise::Positions, async || acknowledged::untold_outcome(world).await).await;
}

/// A run of everything, and its deliveries. Only a person allows deletes.
async fn run(simulation: &Simulation, run_type: RunType, allow_deletes: bool) {
    let unattended = !allow_deletes && simulation.world.dice().rng.bool();
    let options = RunOptions { all: true, run_type, allow_deletes, unattended, ..RunOptions::default() };
    let run = simulation.start_with(options).await;
    isolation::check_results(&simulation.world, &simulation.finish(&run).await);
    deliveries(simulation).await;
}

async fn deliveries(simulation: &Simulation) {
    simulation.wait(Promise::Isolation, async || isolation::waiting_entry(&simulation.world).await).await;
}
