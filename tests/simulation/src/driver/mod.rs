//! Starts workers, acts as the operator, and runs each seed's scenario.

mod addresses;
mod chaos;
mod drains;
mod loops;
mod pushes;
mod readers;
mod recovery;
mod webhooks;
mod workers;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_core::job::{RunType, sortable_time};
use erpsync_core::store::{Expect, ItemKey, Write};
use erpsync_core::{Digest, Key};
use erpsync_engine::{EntryFilter, Error, LoopState, PartitionResult, RunOptions, RunState, RunView};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

pub(crate) use self::chaos::{edit_any_row, edit_row};
use crate::faults::{CoveragePoint, Fault, Worker};
use crate::plan::{Feed, PartitionRef, Plan};
use crate::promises::{
    Promise, acknowledged, converges, cost, deletes, dispatched, ingested, manual, progress, retention, trickle,
};
use crate::world::{Tracing, World, lock};

/// Longer than any back-off of the engine.
const WAIT_LIMIT: Duration = Duration::from_secs(8 * 3600);

/// By then every frozen worker has woken, and every item that one was given shows again.
const ZOMBIES_END: Duration = Duration::from_secs(150);

pub struct Simulation {
    pub world: Arc<World>,
    pub(crate) operator: Worker,
    resumed: Mutex<BTreeSet<String>>,
    /// After a change of address that nobody has decided on: whether the same shop stands behind it.
    undecided: Mutex<Option<bool>>,
}

pub struct Report {
    /// The first promise that was broken, with the seed and the circumstances.
    pub broken: Option<String>,
    /// Of the whole trace, with [`Tracing::Digest`].
    pub digest: Digest,
    pub operations: u64,
    pub injected: BTreeSet<Fault>,
    pub covered: BTreeSet<CoveragePoint>,
}

/// Runs a chaos phase of faults, edits and runs, and then a recovery phase in which everything must converge.
pub fn simulate_seed(seed: u64, tracing: Tracing) -> Report {
    simulate(Plan::of_seed(seed), tracing, async |simulation| {
        simulation.start_sweeping();
        simulation.start_reading(simulation.world.plan.chaos);
        chaos::run(simulation).await;
        recovery::run(simulation).await;
    })
}

/// Runs a scenario in a configured world whose workers listen, and in which nothing sweeps yet.
pub fn simulate(plan: Plan, tracing: Tracing, scenario: impl AsyncFnOnce(&Simulation)) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime starts").block_on(async {
        let (sender, messages) = mpsc::unbounded_channel();
        let (announcer, changes) = mpsc::unbounded_channel();
        let world = Arc::new(World::new(plan, tracing, sender, announcer));
        tokio::spawn(webhooks::announce(world.clone(), changes));
        world.log(format_args!("{:?}", world.plan));
        tokio::spawn(workers::listen(world.clone(), messages));
        let simulation = Simulation {
            operator: Worker::new(&world, 0, false),
            world: world.clone(),
            resumed: Mutex::default(),
            undecided: Mutex::default(),
        };
        simulation.apply(1).await;
        simulation.resume_all().await;
        for place in world.plan.working_places().filter(|place| world.plan.feed(*place) == Feed::Pushed) {
            tokio::spawn(pushes::push(world.clone(), place));
        }
        tokio::select! {
            biased;
            () = world.has_broken.notified() => {}
            () = scenario(&simulation) => {}
        }
        let (trace, dice) = (lock(&world.trace), world.dice());
        Report {
            broken: world.broken(),
            digest: trace.digest,
            operations: trace.lines,
            injected: dice.injected.clone(),
            covered: dice.covered.clone(),
        }
    })
}

impl Simulation {
    pub fn start_sweeping(&self) {
        tokio::spawn(workers::sweep(self.world.clone()));
    }

    pub fn start_reading(&self, time: Duration) {
        tokio::spawn(readers::read_during(self.world.clone(), time));
    }

    /// Activates edition 1 once more, which adds a configuration, and stores an audit entry as the API would.
    pub async fn apply_as_operator(&self) {
        let engine = Worker::new(&self.world, 0, false).engine;
        engine.apply(&self.world.plan.config(1, 0, true), true).await.expect("the operator meets no faults");
        let key = ItemKey::new("audit", format!("{}#{}", sortable_time(engine.now()), engine.db().random()));
        engine.db().commit(&[Write::put(key, &"applied", Expect::Anything)]).await.expect("it can be stored");
    }

    /// Takes a route out of the configuration, and waits for its purge, during which faults are injected at these rates.
    pub async fn purge(&self, route: &str, rates: &[(Fault, f64)]) {
        let (engine, mut plan) = (&self.operator.engine, self.world.plan.clone());
        plan.routes.retain(|other| other.name != route);
        engine.apply(&plan.config(1, 0, true), true).await.expect("the other routes need not that one");
        lock(&self.world.purged).insert(route.to_owned());
        self.world.dice().rates.extend(rates.iter().copied());
        engine.purge(route).await.expect("the route can be purged");
        let left = async || engine.removed_routes(None).await.expect("they can be listed").items.pop();
        self.wait(Promise::Progress, async || left().await.map(|left| format!("{left:?} is left"))).await;
        self.wait(Promise::Cost, async || cost::open_work(&self.world).await).await;
    }

    pub async fn clean_up(&self) {
        self.operator.engine.clean_up().await.expect("the operator meets no faults");
    }

    /// Waits until no version is past `keep`, and no file is left that nothing refers to.
    pub async fn check_cleaned_up(&self) {
        self.wait(Promise::Retention, async || retention::leftover(&self.world).await).await;
    }

    pub fn items(&self) -> Vec<ItemKey> {
        retention::items(&self.world)
    }

    pub async fn files(&self) -> Vec<String> {
        retention::files(&self.world).await
    }

    pub async fn ready_version(&self, place: PartitionRef) -> u64 {
        self.world.auditor.partition(place).await.version.unwrap_or(0)
    }

    /// Activates the configuration with this edition of the mapping. Scenarios begin with edition 1.
    pub async fn apply(&self, edition: u32) {
        self.activate(edition, true).await;
    }

    async fn activate(&self, edition: u32, scheduled: bool) {
        self.world.log(format_args!("operator applies edition {edition}"));
        let config = {
            let mut setup = self.world.setup();
            (setup.edition, setup.since) = (edition, None);
            self.world.plan.config(edition, setup.address(), scheduled)
        };
        let applied = self.operator.engine.apply(&config, true).await;
        applied.unwrap_or_else(|error| panic!("the plan's configuration is refused: {error}"));
        self.world.setup().since = Some(self.world.now());
    }

    /// Skips routes that are not paused, since the run that resuming starts would hide one that never started.
    pub async fn resume_all(&self) {
        for route in self.world.plan.routes.iter().filter(|route| !lock(&self.resumed).contains(route.name)) {
            self.switch(route.name, true).await;
        }
    }

    pub async fn switch(&self, route: &str, on: bool) {
        self.world.log(format_args!("operator switches {route} to {on}"));
        let engine = &self.operator.engine;
        let switched = if on { engine.resume(route).await } else { engine.pause(route).await };
        switched.expect("the operator meets no faults");
        let mut resumed = lock(&self.resumed);
        if on {
            resumed.insert(route.to_owned())
        } else {
            resumed.remove(route)
        };
    }

    pub async fn assume_live(&self, route: &str) {
        self.world.log(format_args!("operator assumes that {route} is live"));
        self.operator.engine.assume_live(route, None, None).await.expect("the operator meets no faults");
    }

    pub async fn loop_state(&self, place: PartitionRef) -> LoopState {
        trickle::loop_of(&self.world, place).await.state
    }

    /// Returns whether the run had not ended yet.
    pub async fn cancel(&self, run: &str) -> bool {
        self.world.log(format_args!("operator cancels {run}"));
        self.operator.engine.cancel(run).await.is_ok()
    }

    /// Returns whether the record had an entry, and the skip was taken.
    pub async fn skip(&self, place: PartitionRef, key: &Key) -> bool {
        self.world.log(format_args!("operator skips {place} {key:?}"));
        let Some(entry) = self.world.auditor.entries(place).await.into_iter().find(|entry| entry.key == *key) else {
            return false;
        };
        // Without the status, it would also skip the row's place among the undispatched.
        let (partition, keys, status) = (Some(entry.partition), [entry.key].into(), Some(entry.status));
        let (filter, version) =
            (EntryFilter { partition, keys, status, ..EntryFilter::default() }, self.world.auditor.version(place));
        // A version whose commit is still showing item by item may not be the one that the person skips a row of.
        let state = ItemKey::new(format!("partitions#{}", place.route), place.partition);
        let version = version.saturating_sub(lock(&self.world.invisible).hides(&state).into());
        let is_skipped = match self.operator.engine.skip_entries(place.route, &filter, None).await {
            Ok(fixed) => fixed.entries > 0,
            Err(Error::Invalid(_)) => false,
            Err(error) => panic!("the operator meets no faults: {error}"),
        };
        if is_skipped {
            manual::after_skip(&self.world, place, key, version);
        }
        is_skipped
    }

    /// Leaves out records that are parked because their key is taken: retrying one could put an old state back.
    pub async fn retry_parked(&self) {
        for place in self.world.plan.places() {
            let mut filter =
                EntryFilter { partition: Some(place.partition.to_owned()), parked: true, ..EntryFilter::default() };
            if ingested::is_written_once(&self.world, place) {
                filter.keys.extend(
                    self.world.auditor.entries(place).await.into_iter().filter(|it| it.parked).map(|it| it.key),
                );
                if filter.keys.is_empty() {
                    continue;
                }
            }
            self.operator.engine.retry_entries(place.route, &filter, None).await.expect("the operator meets no faults");
        }
    }

    pub async fn runs(&self) -> Vec<RunView> {
        self.world.auditor.engine.runs(None, None, 10_000).await.expect("runs can be listed").items
    }

    /// Starts a manual run of every route, and gives its id.
    pub async fn start(&self, run_type: RunType) -> String {
        self.start_with(RunOptions { all: true, run_type, ..RunOptions::default() }).await
    }

    pub async fn start_with(&self, options: RunOptions) -> String {
        self.world.log(format_args!("operator starts {options:?}"));
        if options.allow_deletes {
            deletes::allow(&self.world);
        }
        if options.baseline {
            manual::before_baseline(&self.world, &options);
        }
        self.operator.engine.start_run(options).await.expect("the operator meets no faults").run
    }

    pub async fn state(&self, run: &str) -> RunState {
        self.world.auditor.engine.run_progress(run).await.expect("the run is stored").run.state
    }

    /// Waits for a run to end, and gives what came of each partition.
    pub async fn finish(&self, run: &str) -> Vec<PartitionResult> {
        let running = async || (self.state(run).await == RunState::Running).then(|| format!("run {run} has not ended"));
        self.wait(Promise::Progress, running).await;
        let (mut results, mut after) = (Vec::new(), None);
        loop {
            let page = self.world.auditor.engine.run_results(run, after, 100).await.expect("the run is stored");
            results.extend(page.items);
            after = page.next;
            if after.is_none() {
                return results;
            }
        }
    }

    /// Waits until events, pushes and dispatched records have had their runs, and those have ended.
    pub async fn wait_until_idle(&self) {
        let world = &*self.world;
        let unsettled =
            async || acknowledged::unsettled_event(world).await.or(ingested::unprocessed_record(world).await);
        // One look at both, since a read that is under way can still fill another inbox.
        let unfinished = async || progress::unfinished_work(world).await.or(unsettled().await);
        self.wait(Promise::Positions, unsettled).await;
        self.wait(Promise::Progress, unfinished).await;
    }

    /// Breaks promise 1 unless versions equal the source and the target holds them under this edition.
    pub async fn check_converged(&self, edition: u32) {
        converges::check_versions(&self.world).await;
        dispatched::check(&self.world, Some(edition)).await;
        converges::check_targets(&self.world, Promise::Converges, Some(edition)).await;
    }

    /// Waits until `obstacle` returns `None`. An obstacle that stays breaks the promise.
    pub(crate) async fn wait(&self, promise: Promise, obstacle: impl AsyncFn() -> Option<String>) {
        let began = Instant::now();
        while let Some(obstacle) = obstacle().await {
            if began.elapsed() > WAIT_LIMIT {
                self.world.breaks(promise, format!("after {} hours, {obstacle}", WAIT_LIMIT.as_secs() / 3600));
            }
            sleep(Duration::from_secs(2) + began.elapsed() / 2).await;
        }
    }
}
