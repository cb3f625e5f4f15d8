//! Ways to lose or double a record under a run that says `succeeded`. Each such run is compared with the shop.

use std::time::Duration;

use erpsync_core::job::RunType;
use erpsync_engine::{ReadSizes, RunOptions, RunState};
use erpsync_simulation::{Edit, Fault, PartitionRef, Plan, Simulation, Split, TargetPlan, Tracing, simulate};
use tokio::time::sleep;

use crate::scenarios::{ITEMS, TEN_MINUTES, load, run_scenario};

const SPARES: PartitionRef = PartitionRef { route: "spares", partition: "nl" };
const TARGETS: [TargetPlan; 2] = [TargetPlan::UPSERT, TargetPlan::FIND_AND_CREATE];

fn into(target: TargetPlan, mut plan: Plan) -> Plan {
    plan.routes[0].target = Some(target);
    plan
}

async fn full_run(simulation: &Simulation) -> RunState {
    let run = simulation.start(RunType::Full).await;
    simulation.finish(&run).await;
    simulation.state(&run).await
}

/// Nobody else is assumed to change the target, so this is one loss that the engine cannot see.
#[test]
fn a_run_that_succeeds_while_the_shop_lacks_a_record_breaks_the_promise() {
    let report = simulate(Plan::plain(3), Tracing::Off, async |simulation| {
        load(simulation).await;
        simulation.world.lose_record(ITEMS, 1);
        load(simulation).await;
    });
    assert!(report.broken.is_some_and(|how| how.contains("has succeeded, but")));
}

#[test]
fn rows_that_change_sides_stay_in_the_shop() {
    for (target, lane_per_route) in TARGETS.into_iter().flat_map(|target| [(target, false), (target, true)]) {
        run_scenario(Plan { lane_per_route, ..Plan::plain(10).split_by(Split::Filter, target) }, async |simulation| {
            load(simulation).await;
            (0..6).for_each(|row| simulation.world.edit(if row % 2 == 0 { SPARES } else { ITEMS }, Edit::Write(row)));
            // It brings each row to its new side, and leaves it on the old one too.
            simulation.finish(&simulation.start(RunType::Incremental).await).await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded);
        });
    }
}

#[test]
fn a_record_ends_with_the_values_of_the_route_that_keeps_it() {
    for (target, lane_per_route) in TARGETS.into_iter().flat_map(|target| [(target, false), (target, true)]) {
        run_scenario(Plan { lane_per_route, ..Plan::plain(4).split_by(Split::Filter, target) }, async |simulation| {
            load(simulation).await;
            simulation.world.edit(SPARES, Edit::Write(0));
            simulation.finish(&simulation.start(RunType::Incremental).await).await;
            let stale = RunOptions { routes: vec!["items".into()], resend: true, ..RunOptions::default() };
            simulation.finish(&simulation.start_with(stale).await).await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded);
        });
    }
}

#[test]
fn a_write_that_lands_after_the_other_routes_is_overwritten_once_its_route_lets_go() {
    for seed in 0..3 {
        run_scenario(Plan { seed, ..Plan::plain(4).split_by(Split::Filter, TargetPlan::UPSERT) }, async |simulation| {
            simulation.start_sweeping();
            load(simulation).await;
            simulation.world.force(Fault::RequestLandsLate, 0);
            for side in [ITEMS, SPARES] {
                simulation.world.edit(side, Edit::Write(0));
                simulation.finish(&simulation.start(RunType::Incremental).await).await;
            }
            sleep(TEN_MINUTES).await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded);
        });
    }
}

#[test]
fn a_baseline_of_one_key_fails_without_a_version_and_covers_nothing_of_the_first_copy() {
    let mut plan = Plan::plain(4);
    plan.routes[0].keys_per_read = 1;
    run_scenario(plan, async |simulation| {
        let (routes, keys) = (vec!["items".into()], [simulation.world.key(0)].into());
        let baseline = RunOptions { routes, keys, baseline: true, ..RunOptions::default() };
        let run = simulation.start_with(baseline).await;
        simulation.finish(&run).await;
        assert_eq!(simulation.state(&run).await, RunState::Failed);
        assert_eq!(full_run(simulation).await, RunState::Succeeded);
        assert_eq!(simulation.world.shop_requests(), 4);
    });
}

#[test]
fn a_proxy_that_answers_404_loses_no_delete_and_doubles_no_record() {
    for target in [TargetPlan::UPSERT, TargetPlan::FIND_AND_CREATE, TargetPlan { finds: false, ..TARGETS[1] }] {
        run_scenario(into(target, Plan::plain(4)), async |simulation| {
            simulation.start_sweeping();
            load(simulation).await;
            simulation.world.edit(ITEMS, Edit::Delete(0));
            simulation.world.edit(ITEMS, Edit::Write(1));
            simulation.world.force(Fault::TargetNotFound, 0);
            assert_eq!(full_run(simulation).await, RunState::Attention);
            sleep(TEN_MINUTES).await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded);
        });
    }
}

#[test]
fn rows_that_a_list_leaves_out_stay_while_they_answer_by_key() {
    for fault in [Fault::ListCapped, Fault::PageHidden] {
        let mut plan = Plan { rates: [(fault, 1.0)].into(), ..Plan::plain(6) };
        plan.routes[0].keys_per_read = 1;
        run_scenario(plan, async |simulation| {
            load(simulation).await;
            let run = simulation.start(RunType::Full).await;
            let result = &simulation.finish(&run).await[0];
            assert_eq!((result.deleted, result.held_deletes), (0, 4), "{fault:?}");
            assert_eq!(simulation.state(&run).await, RunState::Attention);
        });
    }
}

#[test]
fn a_baseline_of_one_key_covers_no_change_of_a_run_that_it_waits_beside() {
    run_scenario(Plan { longest_request: Duration::from_secs(2), ..Plan::plain(30) }, async |simulation| {
        let world = &simulation.world;
        load(simulation).await;
        simulation.start(RunType::Full).await;
        sleep(Duration::from_secs(6)).await;
        (8..12).for_each(|row| world.edit(ITEMS, Edit::Write(row)));
        let (routes, keys) = (vec!["items".into()], [world.key(0)].into());
        simulation.start_with(RunOptions { routes, keys, baseline: true, ..RunOptions::default() }).await;
        simulation.finish(&simulation.start(RunType::Incremental).await).await;
        assert_eq!(full_run(simulation).await, RunState::Succeeded);
    });
}

#[test]
fn a_record_that_is_skipped_during_a_pass_is_not_sent() {
    let mut plan = Plan { longest_request: Duration::from_secs(2), ..Plan::plain(30) };
    plan.routes[0].page_size = 100;
    run_scenario(plan, async |simulation| {
        let run = simulation.start(RunType::Full).await;
        sleep(Duration::from_secs(5)).await;
        assert!(simulation.skip(ITEMS, &simulation.world.key(29)).await);
        simulation.finish(&run).await;
        assert_eq!(simulation.state(&run).await, RunState::Succeeded);
    });
}

#[test]
fn another_address_waits_for_a_decision_and_then_neither_loses_nor_doubles_a_record() {
    let target = TargetPlan { finds: false, ..TargetPlan::FIND_AND_CREATE };
    for is_same_shop in [true, false] {
        run_scenario(into(target, Plan::plain(4)), async |simulation| {
            load(simulation).await;
            simulation.change_address(is_same_shop).await;
            simulation.world.edit(ITEMS, Edit::Delete(0));
            assert_eq!(full_run(simulation).await, RunState::Attention);
            simulation.decide_on_address().await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded);
        });
    }
}

/// The shop has no `find`, so a create whose answer was not stored would wait for a person.
#[test]
fn a_store_that_throttles_during_a_pass_drops_no_create() {
    for seconds in [20, 120] {
        let mut plan = Plan { longest_request: Duration::from_secs(2), ..Plan::plain(20) };
        plan.routes[0].page_size = 100;
        run_scenario(into(TargetPlan { finds: false, ..TargetPlan::FIND_AND_CREATE }, plan), async |simulation| {
            simulation.start_sweeping();
            simulation.start(RunType::Full).await;
            while simulation.world.shop_requests() < 4 {
                sleep(Duration::from_millis(100)).await;
            }
            simulation.world.throttle_entries(Duration::from_secs(seconds));
            sleep(TEN_MINUTES).await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded, "after {seconds} seconds");
            assert_eq!(simulation.world.shop_requests(), 20);
        });
    }
}

#[test]
fn runs_end_truthfully_although_every_commit_shows_item_by_item() {
    for seed in 0..10 {
        run_scenario(Plan { seed, rates: [(Fault::TornCommit, 1.0)].into(), ..Plan::plain(3) }, async |simulation| {
            simulation.start_reading(Duration::from_secs(60));
            for row in 0..3 {
                simulation.world.edit(ITEMS, Edit::Write(row));
                simulation.start(RunType::Incremental).await;
                assert_eq!(full_run(simulation).await, RunState::Succeeded);
            }
        });
    }
}

#[test]
fn an_error_of_the_object_store_amid_publishing_names_no_version_that_is_not_stored() {
    let (mut opportunity, mut has_injected) = (0, true);
    while has_injected {
        let mut plan = Plan { sizes: ReadSizes::default(), ..Plan::plain(21) };
        plan.routes[0].page_size = 100;
        run_scenario(plan, async |simulation| {
            simulation.start_sweeping();
            load(simulation).await;
            (0..15).for_each(|row| simulation.world.edit(ITEMS, Edit::Delete(row)));
            assert_eq!(full_run(simulation).await, RunState::Attention);
            simulation.world.edit(ITEMS, Edit::Delete(15));
            simulation.world.edit(ITEMS, Edit::Write(20));
            simulation.world.force(Fault::ObjectStoreError, opportunity);
            assert_ne!(full_run(simulation).await, RunState::Succeeded);
            has_injected = simulation.world.has_injected(Fault::ObjectStoreError);
        });
        opportunity += 1;
    }
    assert!(opportunity > 5);
}

#[test]
fn a_create_that_was_skipped_without_an_answer_holds_up_another_route_only_while_it_may_land() {
    let plan = Plan { lane_per_route: true, ..Plan::plain(0).split_by(Split::Filter, TargetPlan::FIND_AND_CREATE) };
    run_scenario(plan, async |simulation| {
        simulation.start_sweeping();
        simulation.world.edit(ITEMS, Edit::Write(0));
        simulation.world.force(Fault::RequestLost, 0);
        assert_eq!(full_run(simulation).await, RunState::Attention);
        assert!(simulation.skip(ITEMS, &simulation.world.key(0)).await);
        simulation.world.edit(SPARES, Edit::Write(0));
        let only_spares = RunOptions { routes: vec!["spares".into()], ..RunOptions::default() };
        simulation.finish(&simulation.start_with(only_spares.clone()).await).await;
        assert!(simulation.world.entry_writes() < 20);
        sleep(TEN_MINUTES).await;
        let run = simulation.start_with(only_spares).await;
        simulation.finish(&run).await;
        assert_eq!(simulation.state(&run).await, RunState::Succeeded);
    });
}

#[test]
fn a_write_once_record_that_is_found_just_before_another_lane_deletes_it_is_created_again() {
    let target = TargetPlan { updates: false, ..TargetPlan::FIND_AND_CREATE };
    for seed in 0..12 {
        let plan = Plan { seed, lane_per_route: true, longest_request: Duration::from_secs(1), ..Plan::plain(4) };
        run_scenario(plan.split_by(Split::Filter, target), async |simulation| {
            load(simulation).await;
            (0..4).for_each(|row| simulation.world.edit(if row % 2 == 0 { SPARES } else { ITEMS }, Edit::Write(row)));
            load(simulation).await;
            assert_eq!(full_run(simulation).await, RunState::Succeeded);
        });
    }
}

#[test]
fn a_baseline_does_not_cover_a_record_that_an_unanswered_delete_has_removed() {
    let mut plan = into(TargetPlan::FIND_AND_CREATE, Plan::plain(2));
    plan.routes[0].keys_per_read = 1;
    run_scenario(plan, async |simulation| {
        let world = &simulation.world;
        load(simulation).await;
        world.edit(ITEMS, Edit::Delete(0));
        world.force(Fault::ReplyLost, 0);
        world.force(Fault::TargetUnreachable, 1);
        assert_eq!(full_run(simulation).await, RunState::Attention);
        world.edit(ITEMS, Edit::Write(0));
        let (routes, keys) = (vec!["items".into()], [world.key(0)].into());
        let baseline = RunOptions { routes, keys, baseline: true, ..RunOptions::default() };
        simulation.start_sweeping();
        simulation.finish(&simulation.start_with(baseline).await).await;
        sleep(TEN_MINUTES * 3).await;
        assert_eq!(full_run(simulation).await, RunState::Succeeded);
    });
}
