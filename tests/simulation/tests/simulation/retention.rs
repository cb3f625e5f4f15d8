//! Clean-up over hours, and purges. The checks at each removal and each fetch of a file apply here too.

use std::collections::BTreeMap;
use std::time::Duration;

use erpsync_core::config::Keep;
use erpsync_core::job::RunType;
use erpsync_engine::RunOptions;
use erpsync_simulation::{Edit, Fault, PartitionRef, Plan, RoutePlan, Simulation};
use tokio::time::sleep;

use crate::scenarios::{ITEMS, load, run_scenario};

const MINUTE: Duration = Duration::from_secs(60);
const ORDERS: PartitionRef = PartitionRef { route: "orders", partition: "nl" };

fn keeping(versions: u64, plan: Plan) -> Plan {
    Plan { keep: Keep { versions, days: 0 }, ..plan }
}

/// The items, by the first word of their collections, and the files.
async fn stored_counts(simulation: &Simulation) -> BTreeMap<String, usize> {
    let mut stored_counts = BTreeMap::from([("files".to_owned(), simulation.files().await.len())]);
    for item in simulation.items() {
        *stored_counts.entry(item.collection.split('#').take(1).collect()).or_default() += 1;
    }
    stored_counts
}

#[test]
fn storage_stops_growing_under_a_steady_trickle() {
    let rates = [(Fault::DeathAfterObjectWrite, 0.01), (Fault::DeathAfterCommit, 0.002), (Fault::Freeze, 0.002)];
    let mut plan = Plan { webhooks: true, schedule: Some("{every: 5m}"), rates: rates.into(), ..Plan::plain(20) };
    (plan.routes[0].keys_per_read, plan.periods.runs, plan.expiring[1].keep) = (5, 10 * MINUTE, 10 * MINUTE);
    run_scenario(keeping(3, plan), async |simulation| {
        simulation.start_sweeping();
        simulation.start_reading(75 * MINUTE);
        // The most that there was of each kind, in each of three spans of 25 minutes.
        let mut peaks = [(); 3].map(|()| BTreeMap::<String, usize>::new());
        for change in 0..150 {
            simulation.world.edit(ITEMS, Edit::Write(change % 20));
            simulation.apply_as_operator().await;
            sleep(MINUTE / 2).await;
            for (kind, count) in stored_counts(simulation).await {
                let peak = peaks[change / 50].entry(kind).or_default();
                *peak = count.max(*peak);
            }
        }
        assert!(simulation.ready_version(ITEMS).await > 110);
        for (kind, last) in &peaks[2] {
            let before = peaks[..2].iter().filter_map(|span| span.get(kind)).copied().max().unwrap_or_default();
            assert!(*last <= before + 6, "`{kind}` grows from {before} to {last}: {peaks:?}");
        }
    });
}

#[test]
fn a_version_stays_for_its_days_and_then_goes_with_no_further_run() {
    let mut plan = Plan { keep: Keep { versions: 2, days: 1 }, ..Plan::plain(3) };
    plan.periods = Default::default();
    run_scenario(plan, async |simulation| {
        simulation.start_sweeping();
        for _ in 0..4 {
            simulation.world.edit(ITEMS, Edit::Write(0));
            load(simulation).await;
        }
        sleep(23 * 60 * MINUTE).await;
        assert_eq!(stored_counts(simulation).await["versions"], 4);
        sleep(2 * 60 * MINUTE + 5 * MINUTE).await;
        assert_eq!(stored_counts(simulation).await["versions"], 2);
    });
}

/// Clean-up reads only a partition's oldest 100 versions.
#[test]
fn files_of_the_versions_that_clean_up_does_not_read_stay() {
    let mut plan = keeping(105, Plan::plain(2));
    plan.routes[0].target = None;
    run_scenario(plan, async |simulation| {
        for _ in 0..115 {
            simulation.world.edit(ITEMS, Edit::Write(0));
            load(simulation).await;
        }
        let before = simulation.files().await.len();
        simulation.start_sweeping();
        simulation.check_cleaned_up().await;
        assert!(simulation.files().await.len() < before);
    });
}

#[test]
fn held_deletes_keep_their_files_when_the_version_that_had_them_is_gone() {
    run_scenario(keeping(1, Plan { sizes: Plan::SMALL_SIZES, ..Plan::plain(40) }), async |simulation| {
        simulation.start_sweeping();
        load(simulation).await;
        (0..30).for_each(|number| simulation.world.edit(ITEMS, Edit::Delete(number)));
        load(simulation).await;
        // So many changes fold into a new base.
        (40..110).for_each(|number| simulation.world.edit(ITEMS, Edit::Write(number)));
        let result = &simulation.finish(&simulation.start(RunType::Incremental).await).await[0];
        assert_eq!((result.version, result.held_deletes), (Some(2), 30));
        simulation.check_cleaned_up().await;

        let allow = RunOptions { all: true, run_type: RunType::Full, allow_deletes: true, ..RunOptions::default() };
        assert_eq!(simulation.finish(&simulation.start_with(allow).await).await[0].deleted, 30);
        simulation.check_cleaned_up().await;
    });
}

#[test]
fn a_read_that_outlasts_the_grace_keeps_its_files() {
    let mut plan = keeping(1, Plan { longest_request: 2 * MINUTE, ..Plan::plain(16) });
    plan.routes[0].target = None;
    run_scenario(plan, async |simulation| {
        for _ in 0..2 {
            simulation.world.edit(ITEMS, Edit::Write(0));
            load(simulation).await;
        }
        let run = simulation.start(RunType::Full).await;
        sleep(2 * MINUTE).await;
        simulation.start_sweeping();
        simulation.finish(&run).await;
        simulation.check_converged(1).await;
    });
}

/// A `refresh` looks at each changed row as it was in the version before.
#[test]
fn a_read_that_dies_after_publishing_finds_the_version_before_when_it_goes_on() {
    let mut died_after_publishing = false;
    for commits in 4..16 {
        let mut plan = keeping(1, Plan { refresh: true, ..Plan::plain(2) });
        (plan.routes[0].keys_per_read, plan.routes[0].target) = (5, None);
        plan.routes.push(RoutePlan { name: "orders", ..plan.routes[0].clone() });
        run_scenario(plan, async |simulation| {
            for _ in 0..2 {
                simulation.world.edit(ORDERS, Edit::Write(0));
                load(simulation).await;
            }
            simulation.world.edit(ORDERS, Edit::Write(0));
            simulation.world.force(Fault::DeathAfterCommit, commits);
            let run =
                simulation.start_with(RunOptions { routes: vec!["orders".into()], ..RunOptions::default() }).await;
            sleep(MINUTE).await;
            simulation.clean_up().await;
            sleep(MINUTE).await;
            let kept = simulation.items().iter().filter(|it| it.collection == "versions#orders#nl").count();
            died_after_publishing |= kept == 2 && simulation.ready_version(ORDERS).await == 3;

            simulation.start_sweeping();
            simulation.finish(&run).await;
            simulation.check_cleaned_up().await;
        });
    }
    assert!(died_after_publishing, "the deaths must span the commit that publishes");
}

#[test]
fn a_purge_outlasts_deaths_and_short_slices_and_leaves_nothing_of_the_route() {
    for seed in 0..3 {
        let mut plan = Plan { seed, dependent_orders: true, partitions: vec!["nl", "de #2"], ..Plan::plain(60) };
        plan.routes[0].page_size = 100;
        plan.routes.push(RoutePlan { name: "orders", ..plan.routes[0].clone() });
        run_scenario(plan, async |simulation| {
            simulation.start_sweeping();
            load(simulation).await;
            (0..50).for_each(|number| simulation.world.edit(ORDERS, Edit::Write(number)));
            simulation.switch("orders", false).await;
            let queue = RunOptions { routes: vec!["orders".into()], no_deliver: true, ..RunOptions::default() };
            simulation.finish(&simulation.start_with(queue).await).await;
            let of_items = |items: Vec<erpsync_core::store::ItemKey>| {
                Vec::from_iter(items.into_iter().filter(|it| it.collection.starts_with("links#items")))
            };
            let links = of_items(simulation.items());

            // With more deaths hardly a slice ends, and each then waits for a reminder 15 minutes later.
            let rates = [(Fault::DeathBeforeCommit, 0.04), (Fault::DeathAfterCommit, 0.04), (Fault::ShortSlice, 0.9)];
            simulation.purge("orders", &rates).await;

            assert!(simulation.world.has_injected(Fault::ShortSlice));
            let (holders, items): (Vec<_>, Vec<_>) =
                simulation.items().into_iter().partition(|it| it.collection.starts_with("dependents#holder#"));
            assert_eq!(holders.len(), 120, "only the items still hold records in the shop");
            let left = items.into_iter().map(|it| format!("{it:?}")).chain(simulation.files().await);
            let left: Vec<String> = left.filter(|it| it.contains("orders") || it.contains("dependents#")).collect();
            assert!(left.is_empty(), "{left:?}");
            assert_eq!((links.len(), &links), (120, &of_items(simulation.items())));
        });
    }
}
