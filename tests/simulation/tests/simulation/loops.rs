//! Webhook loops and the inbox, in cases that seeds meet rarely.

use std::time::Duration;

use erpsync_core::config::Approach;
use erpsync_core::job::RunType;
use erpsync_engine::{LoopState, RunOptions};
use erpsync_simulation::{Edit, Plan};
use jiff::SignedDuration;
use tokio::time::sleep;

use crate::scenarios::{ITEMS, load, run_scenario};

const PAST_GRACE: Duration = Duration::from_secs(900);

fn trickling(rows: usize) -> Plan {
    let mut plan = Plan { webhooks: true, trickles: true, event_triggers: false, ..Plan::plain(rows) };
    (plan.routes[0].keys_per_read, plan.routes[0].page_size, plan.routes[0].target) = (5, 100, None);
    plan
}

#[test]
fn announced_deletes_that_were_held_are_no_drift_once_they_are_allowed() {
    run_scenario(trickling(30), async |simulation| {
        load(simulation).await;
        simulation.assume_live("items").await;
        (0..20).for_each(|number| simulation.world.edit(ITEMS, Edit::Delete(number)));
        sleep(Duration::from_secs(10)).await;
        let held = &simulation.finish(&simulation.start(RunType::Incremental).await).await[0];
        assert_eq!(held.held_deletes, 20);

        let allow = RunOptions { all: true, allow_deletes: true, ..RunOptions::default() };
        let allowed = &simulation.finish(&simulation.start_with(allow).await).await[0];
        sleep(PAST_GRACE).await;

        assert_eq!((allowed.deleted, allowed.drift.missed_by_events), (20, Some(0)));
        assert_eq!(simulation.loop_state(ITEMS).await, LoopState::Live);
    });
}

#[test]
fn the_read_that_closes_the_gap_tells_earlier_changes_from_later_ones_whatever_the_sources_clock() {
    for skew in [-400, 0, 400] {
        for (lost_first, then) in [(true, LoopState::Live), (false, LoopState::Suspect)] {
            run_scenario(Plan { skew: Some(SignedDuration::from_secs(skew)), ..trickling(3) }, async |simulation| {
                let world = &simulation.world;
                load(simulation).await;
                for is_lost in [lost_first, !lost_first] {
                    if is_lost {
                        world.edit_quietly(ITEMS, Edit::Write(0))
                    } else {
                        world.edit(ITEMS, Edit::Write(1))
                    }
                    sleep(Duration::from_secs(30)).await;
                }
                let result = &simulation.finish(&simulation.start(RunType::Incremental).await).await[0];
                sleep(PAST_GRACE).await;

                assert_eq!((result.actual, result.updated), (Approach::Incremental, 2));
                assert_eq!(simulation.loop_state(ITEMS).await, then, "with a skew of {skew} s");
            });
        }
    }
}

#[test]
fn an_event_that_arrives_behind_the_reader_stays_for_the_next_trickle() {
    let mut plan = Plan { longest_request: Duration::from_secs(2), ..trickling(30) };
    plan.routes[0].page_size = 2;
    run_scenario(plan, async |simulation| {
        simulation.assume_live("items").await;
        let copy = simulation.start(RunType::Full).await;
        sleep(Duration::from_secs(5)).await;
        simulation.world.edit(ITEMS, Edit::WriteKeepingTimestamp(8));
        simulation.finish(&copy).await;

        let result = &simulation.finish(&simulation.start(RunType::Incremental).await).await[0];

        assert_eq!((result.actual, result.updated), (Approach::Trickle, 1));
        simulation.check_converged(1).await;
    });
}
