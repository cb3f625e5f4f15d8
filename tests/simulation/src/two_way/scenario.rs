//! People edit both systems amid faults. Then both must end equal or in a listed conflict, and traffic must stop.

use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::config::Side;
use erpsync_core::job::{RunType, VerifyMode};
use erpsync_engine::{EntryFilter, EntryStatus, EntryView, RunAction, RunOptions, VerifyCounts};
use tokio::time::sleep;

use super::connector::ONE_TURN;
use super::plan::{ERP, PairPlan, ROUTES, SHOP};
use super::systems::{FIELDS, reference};
use crate::driver::{Report, Simulation, simulate};
use crate::faults::CoveragePoint;
use crate::plan::{SETTLE, pick};
use crate::promises::{Promise, cost};
use crate::world::{Tracing, lock};

const BETWEEN_ACTIONS: Duration = Duration::from_secs(5);
/// Each round of runs carries one step: an edit, what the other system computed from it, and its echo.
const ROUNDS_TO_SETTLE: usize = 4;

pub fn simulate_pair(seed: u64, tracing: Tracing) -> Report {
    simulate(PairPlan::of_seed(seed), tracing, async |simulation| {
        simulation.start_sweeping();
        for route in ROUTES {
            simulation.switch(route, true).await;
        }
        simulation.edit_both_sides().await;
        let rates = std::mem::take(&mut simulation.world.dice().rates);
        simulation.settle_pair().await;
        simulation.decide_unknown_creates().await;
        simulation.check_equal_or_listed().await;
        simulation.check_quiet().await;
        // Choosing for a delete may bring out an edit that the other route had not read.
        for _ in 0..2 {
            if simulation.resolve_some(usize::MAX).await {
                simulation.settle_pair().await;
            }
        }
        simulation.check_equal_or_listed().await;
        if let Some((_, entry)) = simulation.pair_entries().await.pop() {
            simulation.world.breaks(Promise::TwoWay, format!("every conflict was resolved, but {entry:?} is left"));
        }
        simulation.check_quiet().await;
        simulation.world.dice().rates = rates;
        simulation.check_verify().await;
    })
}

impl Simulation {
    async fn edit_both_sides(&self) {
        let world = &*self.world;
        let plan = world.plan.pair.expect("the plan has a pair");
        let (end, mut customers) = (world.now() + world.plan.chaos, (0..).map(|number| format!("c{number}")));
        for (customer, side) in customers.by_ref().take(5).zip([ERP, SHOP].into_iter().cycle()) {
            let is_on_both = plan.systems.iter().all(|system| system.finds) && world.dice().rng.bool();
            lock(&world.pair).prefilled.extend(is_on_both.then(|| customer.clone()));
            for side in [side, 1 - side].into_iter().take(1 + usize::from(is_on_both)) {
                lock(&world.pair).add(side, &customer, world.now());
            }
        }
        while world.now() < end {
            sleep(world.up_to(BETWEEN_ACTIONS)).await;
            let (action, side, field) = {
                let rng = &mut world.dice().rng;
                (rng.u8(..100), rng.usize(..2), rng.usize(..FIELDS[ERP].len()))
            };
            let ids = Vec::from_iter(lock(&world.pair).records[side].keys().copied());
            let id = (!ids.is_empty()).then(|| pick(&mut world.dice().rng, &ids));
            match (action, id) {
                (0..45, Some(id)) => {
                    // A list that is read for one record's turn shows all others, and is not their read-back.
                    let (system, mut systems) = (plan.systems[side], lock(&world.pair));
                    let is_clear = system.answers_at_id
                        || system.reads_by_key
                        || systems.records[side][&id].changed_at + ONE_TURN < world.now();
                    systems.edit((side, id, field), action < 8 && is_clear, world.now());
                }
                (45..50, Some(id)) => lock(&world.pair).delete(side, id),
                (..56, _) => lock(&world.pair).add(side, &customers.next().expect("they never end"), world.now()),
                (56..60, _) => _ = self.resolve_some(1).await,
                _ => {
                    let run_type = if action % 3 == 0 { RunType::Full } else { RunType::Incremental };
                    let routes = if action < 75 { ROUTES.to_vec() } else { vec![ROUTES[side]] };
                    let routes = routes.into_iter().map(str::to_owned).collect();
                    self.start_with(RunOptions { routes, run_type, ..RunOptions::default() }).await;
                }
            }
            if action < 56 {
                world.log(format_args!(
                    "person {action} on {side} {id:?}: {:?}",
                    id.and_then(|id| lock(&world.pair).records[side].get(&id).cloned())
                ));
            }
        }
    }

    async fn pair_entries(&self) -> Vec<(usize, EntryView)> {
        let mut all = Vec::new();
        for (side, route) in ROUTES.into_iter().enumerate() {
            let entries = self.operator.engine.entries(route, &EntryFilter::default(), None, 1000).await;
            all.extend(entries.expect("the operator meets no faults").items.into_iter().map(|entry| (side, entry)));
        }
        all
    }

    /// The customer that a route's key stands for, or stood for.
    fn customer_of(&self, side: usize, key: &Key) -> String {
        lock(&self.world.pair).customers[&(side, key.as_str().parse().expect("keys are ids"))].clone()
    }

    /// Chooses a side for some customers' conflicts, and returns whether there were any.
    async fn resolve_some(&self, most: usize) -> bool {
        let mut conflicts = self.pair_entries().await;
        conflicts.retain(|(_, entry)| entry.status == EntryStatus::Conflict);
        self.world.dice().rng.shuffle(&mut conflicts);
        let mut chosen = std::collections::BTreeSet::new();
        for (side, entry) in conflicts.into_iter().take(most) {
            let (customer, take) =
                (self.customer_of(side, &entry.key), pick(&mut self.world.dice().rng, &[Side::Source, Side::Target]));
            if chosen.insert(customer.clone()) {
                self.world.log(format_args!("operator takes the {take:?} of {entry:?}"));
                self.world.cover(CoveragePoint::ConflictResolved);
                lock(&self.world.pair).resolved.insert(customer);
                let filter = EntryFilter { keys: [entry.key].into(), ..EntryFilter::default() };
                let resolved = self.operator.engine.resolve_conflicts(ROUTES[side], &filter, take, None).await;
                resolved.expect("the operator meets no faults");
            }
        }
        if !chosen.is_empty() {
            self.start_with(RunOptions { all: true, action: RunAction::Deliver, ..RunOptions::default() }).await;
        }
        !chosen.is_empty()
    }

    /// Says what became of the creates that got no answer, where the target has no `find`.
    async fn decide_unknown_creates(&self) {
        let mut unknown = self.pair_entries().await;
        unknown.retain(|(_, entry)| entry.status == EntryStatus::OutcomeUnknown);
        for (side, entry) in &unknown {
            let customer = self.customer_of(*side, &entry.key);
            let id = lock(&self.world.pair).find(1 - side, &customer).map(|(id, _)| id.into());
            self.world.log(format_args!("operator links {entry:?} to {id:?}"));
            // To say that the target lacks it is to have it created.
            lock(&self.world.pair).resolved.extend(id.is_none().then_some(customer));
            let linked = self.operator.engine.set_link(ROUTES[*side], None, entry.key.clone(), id).await;
            linked.expect("the operator meets no faults");
        }
        if !unknown.is_empty() {
            self.settle_pair().await;
        }
    }

    async fn settle_pair(&self) {
        for round in 0..ROUNDS_TO_SETTLE {
            self.finish(&self.start(RunType::Full).await).await;
            sleep(if round < 2 { SETTLE } else { BETWEEN_ACTIONS }).await;
        }
    }

    async fn check_equal_or_listed(&self) {
        let mut listed = Vec::new();
        for (side, entry) in self.pair_entries().await {
            if entry.status != EntryStatus::Conflict {
                self.world.breaks(Promise::TwoWay, format!("{entry:?} stays in the queue"));
            }
            listed.push(self.customer_of(side, &entry.key));
        }
        let systems = lock(&self.world.pair);
        for customer in systems.references().into_iter().filter(|customer| !listed.contains(customer)) {
            if let Some(difference) = systems.difference(&customer) {
                self.world.breaks(Promise::TwoWay, format!("{customer} has no conflict, but {difference}"));
            }
        }
        if !systems.in_window.is_empty() {
            self.world.cover(CoveragePoint::EditedInWindow);
        }
    }

    async fn check_quiet(&self) {
        let before = lock(&self.world.pair).requests;
        for run_type in [RunType::Incremental, RunType::Full] {
            self.finish(&self.start(run_type).await).await;
        }
        self.wait(Promise::Cost, async || cost::open_work(&self.world).await).await;
        let requests = lock(&self.world.pair).requests - before;
        if requests > 0 {
            self.world.breaks(Promise::TwoWay, format!("nobody edits, but two runs make {requests} requests"));
        }
    }

    /// Changes a field that only the ERP's route writes. A verification amid faults must find that, and only that.
    async fn check_verify(&self) {
        let world = &*self.world;
        let ids = Vec::from_iter(lock(&world.pair).records[SHOP].keys().copied());
        ids.iter().step_by(2).for_each(|&id| lock(&world.pair).change_number(id, world.now()));
        let (all, differing) = (ids.len() as u64, ids.len().div_ceil(2) as u64);
        let expected = VerifyCounts { matching: all - differing, differing, ..VerifyCounts::default() };
        // A verification may fail, or be unable to read a record. It may not be wrong.
        let found = self.verify(VerifyMode::Report).await.filter(|found| found.unknown == 0);
        if found.is_some_and(|found| found != expected) {
            world.breaks(Promise::TwoWay, format!("verify finds {found:?}, and not {expected:?}"));
        }
        let repaired = self.verify(VerifyMode::Repair).await.map_or(0, |counts| counts.repaired);
        let systems = || lock(&world.pair);
        let is_equal = |id: &&u64| {
            let customer = reference(SHOP, &systems().records[SHOP][id].row);
            systems().difference(&customer).is_none()
        };
        let equal = ids.iter().step_by(2).filter(is_equal).count() as u64;
        if repaired > equal {
            world.breaks(Promise::TwoWay, format!("verify says that it repaired {repaired}, but {equal} are equal"));
        } else if found.is_some() && repaired == differing && differing > 0 {
            world.cover(CoveragePoint::Repaired);
        }
    }

    async fn verify(&self, mode: VerifyMode) -> Option<VerifyCounts> {
        let routes = vec![ROUTES[ERP].to_owned()];
        let run =
            self.start_with(RunOptions { routes, action: RunAction::Verify, mode, ..RunOptions::default() }).await;
        self.finish(&run).await;
        let ended = self.world.auditor.engine.run_progress(&run).await.expect("the run is stored").run;
        ended.verified.filter(|_| ended.state != erpsync_engine::RunState::Failed)
    }
}
