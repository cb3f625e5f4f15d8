//! Rules that seeds meet too rarely to rely on. The checks at each commit and request apply here too.

use std::time::Duration;

use erpsync_core::config::Approach;
use erpsync_core::job::RunType;
use erpsync_engine::{RunOptions, RunState};
use erpsync_simulation::{
    ChangeMarker, Edit, Fault, Paging, PartitionRef, Plan, RoutePlan, Simulation, TargetPlan, Tracing, simulate,
};
use tokio::time::sleep;

pub(crate) const ITEMS: PartitionRef = PartitionRef { route: "items", partition: "nl" };
pub(crate) const TEN_MINUTES: Duration = Duration::from_secs(600);

pub(crate) fn run_scenario(plan: Plan, scenario: impl AsyncFnOnce(&Simulation)) {
    assert_eq!(simulate(plan, Tracing::Off, scenario).broken, None);
}

pub(crate) async fn load(simulation: &Simulation) {
    simulation.finish(&simulation.start(RunType::Full).await).await;
}

/// Nothing sweeps, so a request that the ending job overlooks would wait for ever.
#[test]
fn a_request_that_arrives_as_a_job_ends_is_not_lost() {
    let mut first_had_ended = Vec::new();
    for delay in (0..2400).step_by(25) {
        run_scenario(Plan { seed: delay, ..Plan::plain(1) }, async |simulation| {
            let first = simulation.start(RunType::Incremental).await;
            sleep(Duration::from_millis(delay)).await;
            first_had_ended.push(simulation.state(&first).await != RunState::Running);
            simulation.world.edit(ITEMS, Edit::Write(0));
            simulation.finish(&simulation.start(RunType::Incremental).await).await;
            simulation.check_converged(1).await;
        });
    }
    assert!(!first_had_ended[0] && first_had_ended.ends_with(&[true]), "the delays must span the whole first run");
}

#[test]
fn a_full_request_merged_with_an_incremental_one_stays_full() {
    for order in [[RunType::Full, RunType::Incremental], [RunType::Incremental, RunType::Full]] {
        run_scenario(Plan { longest_request: Duration::from_secs(2), ..Plan::plain(30) }, async |simulation| {
            simulation.start(RunType::Full).await;
            sleep(Duration::from_secs(4)).await;
            // The read under way has passed these rows, and no incremental read would see the changes.
            simulation.world.edit(ITEMS, Edit::Delete(10));
            simulation.world.edit(ITEMS, Edit::WriteKeepingTimestamp(8));
            for run in [simulation.start(order[0]).await, simulation.start(order[1]).await] {
                let result = &simulation.finish(&run).await[0];
                assert_eq!((result.run_type, result.actual), (RunType::Full, Approach::Copy));
                assert_eq!((result.updated, result.deleted), (1, 1));
            }
            assert_eq!(simulation.world.copies_begun(ITEMS), 2);
            simulation.check_converged(1).await;
        });
    }
}

#[test]
fn a_sweep_picks_up_a_lost_message_and_a_dead_worker() {
    let lost_messages = [(Fault::MessageLost, 0), (Fault::MessageLost, 1)];
    // The first 10 requests read, and the rest deliver.
    let deaths = [(Fault::DeathAfterCommit, 0), (Fault::DeathAfterRequest, 5), (Fault::DeathAfterRequest, 15)];
    for (fault, opportunities) in lost_messages.into_iter().chain(deaths) {
        run_scenario(Plan::plain(20), async |simulation| {
            simulation.world.force(fault, opportunities);
            let run = simulation.start(RunType::Full).await;
            sleep(TEN_MINUTES).await;
            assert_eq!(simulation.state(&run).await, RunState::Running, "{fault:?} after {opportunities}");
            simulation.start_sweeping();
            sleep(Duration::from_secs(90)).await;
            assert_eq!(simulation.state(&run).await, RunState::Succeeded, "{fault:?} after {opportunities}");
            simulation.check_converged(1).await;
        });
    }
}

#[test]
fn the_next_manual_run_continues_an_interrupted_read_and_catches_up() {
    run_scenario(Plan::plain(30), async |simulation| {
        let world = &simulation.world;
        world.force(Fault::DeathAfterRequest, 9);
        simulation.start(RunType::Full).await;
        sleep(TEN_MINUTES).await;
        assert!(world.has_injected(Fault::DeathAfterRequest));
        world.edit(ITEMS, Edit::Write(4));

        let result = &simulation.finish(&simulation.start(RunType::Full).await).await[0];

        assert_eq!(world.copies_begun(ITEMS), 1);
        assert_eq!((result.actual, result.inserted, result.updated), (Approach::Copy, 30, 1));
        assert!(result.warnings[0].starts_with("went on with the read that began at"), "{:?}", result.warnings);
        simulation.check_converged(1).await;
    });
}

#[test]
fn entries_that_a_join_queued_just_before_a_death_are_delivered() {
    for commits in 0..25 {
        run_scenario(Plan::plain(2), async |simulation| {
            load(simulation).await;
            simulation.apply(2).await;
            simulation.finish(&simulation.start(RunType::Incremental).await).await;
            simulation.start_sweeping();
            simulation.world.force(Fault::DeathAfterCommit, commits);
            let nightly = RunOptions { all: true, run_type: RunType::Full, unattended: true, ..RunOptions::default() };
            simulation.finish(&simulation.start_with(nightly).await).await;
            sleep(TEN_MINUTES).await;
            simulation.check_converged(2).await;
        });
    }
}

#[test]
fn an_incremental_read_that_is_interrupted_keeps_the_pages_before() {
    let mut plan = Plan { sizes: Plan::SMALL_SIZES, ..Plan::plain(6) };
    (plan.routes[0].markers, plan.routes[0].paging) = (ChangeMarker::Token, Paging::ByChange);
    run_scenario(plan, async |simulation| {
        load(simulation).await;
        (0..6).for_each(|row| simulation.world.edit(ITEMS, Edit::Write(row)));
        simulation.world.force(Fault::IncrementalReadInterrupted, 0);
        let result = &simulation.finish(&simulation.start(RunType::Incremental).await).await[0];
        assert!(simulation.world.has_injected(Fault::IncrementalReadInterrupted));
        assert_eq!((result.actual, result.updated), (Approach::Incremental, 6));
    });
}

#[test]
fn a_run_that_is_cancelled_as_its_read_ends_leaves_no_entry_waiting() {
    let mut published = Vec::new();
    for delay in (0..1000).step_by(20) {
        run_scenario(Plan { seed: delay, ..Plan::plain(1) }, async |simulation| {
            load(simulation).await;
            simulation.world.edit(ITEMS, Edit::Write(0));
            let run = simulation.start(RunType::Incremental).await;
            sleep(Duration::from_millis(delay)).await;
            simulation.cancel(&run).await;
            sleep(TEN_MINUTES).await;
            published.push(simulation.ready_version(ITEMS).await == 2);
            if published.ends_with(&[true]) {
                simulation.check_converged(1).await;
            }
        });
    }
    assert!(!published[0] && published.ends_with(&[true]), "the delays must span the read");
}

#[test]
fn an_empty_answer_deletes_nothing() {
    run_scenario(Plan::plain(5), async |simulation| {
        load(simulation).await;
        simulation.world.force(Fault::EmptyAnswer, 0);
        let run = simulation.start(RunType::Full).await;
        let result = &simulation.finish(&run).await[0];
        assert_eq!((result.deleted, result.held_deletes), (0, 5));
        assert_eq!(simulation.state(&run).await, RunState::Attention);
    });
}

/// A token moves past both states, so no later read would correct the wrong choice.
#[test]
fn a_row_that_changes_behind_the_reader_ends_in_its_later_state() {
    let cases = [
        (None, None, Edit::Delete(0)),
        (Some(Fault::FutureTimestamp), None, Edit::Write(0)),
        (None, Some(Fault::NullTimestamp), Edit::Write(0)),
    ];
    for (first_stamp, second_stamp, edit) in cases {
        let mut plan = Plan { longest_request: Duration::from_secs(2), ..Plan::plain(20) };
        (plan.routes[0].markers, plan.routes[0].paging) = (ChangeMarker::Token, Paging::ByChange);
        run_scenario(plan, async |simulation| {
            let world = &simulation.world;
            first_stamp.inspect(|fault| world.force(*fault, 0));
            (0..20).for_each(|number| world.edit(ITEMS, Edit::Write(number)));
            let run = simulation.start(RunType::Full).await;
            sleep(Duration::from_secs(4)).await;
            second_stamp.inspect(|fault| world.force(*fault, 0));
            world.edit(ITEMS, edit);
            simulation.finish(&run).await;
            simulation.check_converged(1).await;
        });
    }
}

#[test]
fn a_full_run_lifts_records_that_went_out_under_a_mapping_that_was_taken_back() {
    run_scenario(Plan::plain(3), async |simulation| {
        simulation.start_sweeping();
        simulation.world.force(Fault::TargetUnreachable, 0);
        load(simulation).await;
        simulation.apply(2).await;
        sleep(2 * TEN_MINUTES).await;
        simulation.check_converged(2).await;

        simulation.apply(1).await;
        load(simulation).await;
        simulation.check_converged(1).await;
    });
}

#[test]
fn a_pass_that_is_under_way_takes_up_a_new_mapping() {
    let mut plan = Plan { longest_request: Duration::from_secs(2), ..Plan::plain(30) };
    let items = &mut plan.routes[0];
    (items.page_size, items.target) = (100, items.target.map(|target| TargetPlan { concurrency: 1, ..target }));
    let orders = RoutePlan { name: "orders", rows: 2, ..items.clone() };
    plan.routes.push(orders);
    run_scenario(plan, async |simulation| {
        let first = simulation.start(RunType::Full).await;
        // The pass is among the items, and reaches the orders after the second run has queued them.
        sleep(Duration::from_secs(10)).await;
        assert_eq!(simulation.state(&first).await, RunState::Running);
        simulation.apply(2).await;
        load(simulation).await;
        simulation.check_converged(2).await;
    });
}

#[test]
fn a_full_run_after_applying_the_same_mapping_queues_nothing() {
    run_scenario(Plan::plain(3), async |simulation| {
        load(simulation).await;
        simulation.apply(2).await;
        load(simulation).await;
        simulation.check_converged(2).await;
        let before = simulation.world.entry_writes();
        simulation.apply(2).await;
        load(simulation).await;
        assert_eq!(simulation.world.entry_writes(), before);
    });
}

#[test]
fn a_row_that_returns_after_an_unanswered_delete_gets_its_create_only_fields() {
    // The first request reads, and the second deletes.
    for (fault, opportunities) in [(Fault::DeathAfterRequest, 1), (Fault::RequestLandsLate, 0)] {
        let mut plan = Plan::plain(2);
        plan.routes[0].target = plan.routes[0].target.map(|target| TargetPlan { create_only: true, ..target });
        run_scenario(plan, async |simulation| {
            let world = &simulation.world;
            load(simulation).await;
            world.edit(ITEMS, Edit::Delete(0));
            world.force(fault, opportunities);
            simulation.start(RunType::Full).await;
            sleep(Duration::from_secs(3)).await;
            assert!(world.has_injected(fault));

            world.edit(ITEMS, Edit::Write(0));
            simulation.start_sweeping();
            load(simulation).await;
            sleep(TEN_MINUTES).await;
            simulation.check_converged(1).await;
        });
    }
}

#[test]
fn an_occurrence_starts_one_run_however_ticks_overlap_and_missed_ones_collapse() {
    run_scenario(Plan { schedule: Some("{every: 10m}"), ..Plan::plain(2) }, async |simulation| {
        sleep(3 * TEN_MINUTES + Duration::from_secs(30)).await;
        assert_eq!(simulation.runs().await.len(), 0);
        (0..3).for_each(|_| simulation.start_sweeping());
        sleep(TEN_MINUTES / 2).await;
        assert_eq!(simulation.runs().await.len(), 1);
        sleep(2 * TEN_MINUTES).await;
        assert_eq!(simulation.runs().await.len(), 3);

        simulation.switch("items", false).await;
        sleep(2 * TEN_MINUTES).await;
        simulation.switch("items", true).await;
        sleep(TEN_MINUTES / 5).await;
        assert_eq!(simulation.runs().await.len(), 3);
        simulation.check_converged(1).await;
    });
}

#[test]
fn a_spread_starts_each_partition_at_its_own_moment() {
    let schedule = Some("{every: 1h, spread: 30m}");
    run_scenario(Plan { schedule, partitions: vec!["nl", "de #2", "007"], ..Plan::plain(2) }, async |simulation| {
        simulation.start_sweeping();
        let mut begun_by_minute = Vec::new();
        for _ in 0..95 {
            sleep(Duration::from_secs(60)).await;
            begun_by_minute
                .push(simulation.world.plan.places().map(|place| simulation.world.copies_begun(place)).sum::<u32>());
        }
        assert_eq!(begun_by_minute[58], 0);
        begun_by_minute.dedup();
        assert_eq!(begun_by_minute, [0, 1, 2, 3]);
    });
}

#[test]
fn a_schedule_piles_up_no_runs_behind_a_slow_read() {
    let plan = Plan { schedule: Some("{every: 1m}"), longest_request: Duration::from_secs(60), ..Plan::plain(100) };
    run_scenario(plan, async |simulation| {
        simulation.start_sweeping();
        sleep(TEN_MINUTES + TEN_MINUTES / 2).await;
        let runs = simulation.runs().await;
        let running = runs.iter().filter(|run| run.state == RunState::Running).count();
        assert!(runs.len() > 10 && (1..=3).contains(&running), "{running} of {} are running", runs.len());
        assert!(runs.iter().all(|run| matches!(run.state, RunState::Running | RunState::Merged)), "{runs:?}");
    });
}
