//! The life of one webhook loop: proven, trusted, late, disproven and restored. Workers, the store and messages
//! keep failing meanwhile.

use std::time::Duration;

use erpsync_core::job::RunType;
use erpsync_engine::{LoopState, PartitionResult, RunOptions};
use tokio::time::sleep;

use super::{Simulation, ZOMBIES_END};
use crate::faults::{CoveragePoint, Fault};
use crate::plan::{Feed, GRACE, PartitionRef, pick};
use crate::promises::{Promise, converges, trickle};
use crate::world::{Edit, World};

/// No scenario deletes this row, so that the source can always prove the deletes of others.
const LASTING_ROW: usize = 4;

/// It begins with versions that equal the source, and no work open.
pub(super) async fn prove_and_disprove(simulation: &Simulation) {
    let world = &*simulation.world;
    let place = pick(&mut world.dice().rng, &Vec::from_iter(trickling_places(world)));
    let scenario = LoopScenario { simulation, world, place };
    trickle::forget_losses(world, place);
    world.dice().rates = world.plan.rates.clone();
    world.dice().rates.retain(|fault, _| Fault::ONLY_DELAY.contains(fault));

    scenario.announce([Edit::Write(LASTING_ROW)]).await;
    scenario.trickle(None).await;
    scenario.follow_shuffled_events().await;
    scenario.stay_quiet().await;
    scenario.wait_for_a_late_event().await;
    scenario.lose_an_event().await;
    scenario.restore().await;
    world.dice().rates.clear();
}

fn trickling_places(world: &World) -> impl Iterator<Item = PartitionRef> {
    world.plan.working_places().filter(|place| world.plan.feed(*place) == Feed::Read)
}

/// A run that requests `trickle`, in which each partition must take the approach that its loop calls for.
pub(super) async fn run_trickle(simulation: &Simulation, options: RunOptions) -> Vec<PartitionResult> {
    let (world, mut owed) = (&*simulation.world, Vec::new());
    let is_run = |place: &PartitionRef| options.all || options.routes.iter().any(|route| route == place.route);
    for place in trickling_places(world).filter(is_run) {
        owed.extend(trickle::must_trickle(world, place).await.map(|must| (place, must)));
    }
    let results = simulation.finish(&simulation.start_with(options).await).await;
    for (place, must_trickle) in owed {
        trickle::check_approach(world, place, must_trickle, place.result_in(&results));
    }
    results
}

struct LoopScenario<'a> {
    simulation: &'a Simulation,
    world: &'a World,
    place: PartitionRef,
}

impl LoopScenario<'_> {
    async fn follow_shuffled_events(&self) {
        self.world.log(format_args!("loop: a series of events"));
        let any_edit = |_| {
            let rng = &mut self.world.dice().rng;
            pick(rng, &[Edit::Write, Edit::WriteKeepingTimestamp, Edit::Delete])(rng.usize(..LASTING_ROW))
        };
        self.announce((0..8).map(any_edit)).await;
        self.trickle(Some(true)).await;
    }

    async fn stay_quiet(&self) {
        self.world.log(format_args!("loop: an empty inbox"));
        sleep(ZOMBIES_END).await;
        let before = self.world.table(self.place).requests;
        self.trickle(Some(true)).await;
        let made = self.world.table(self.place).requests - before;
        if made > 0 {
            self.world.breaks(Promise::Cost, format!("{} is live and quiet, but made {made} requests", self.place));
        }
    }

    async fn wait_for_a_late_event(&self) {
        self.world.log(format_args!("loop: a late event"));
        self.world.force(Fault::EventLate, 0);
        self.world.edit(self.place, Edit::Write(LASTING_ROW));
        self.full_run().await;
        if trickle::loop_of(self.world, self.place).await.awaited > 0 {
            self.world.cover(CoveragePoint::LateEventAwaited);
        }
        sleep(GRACE).await;
        self.simulation.wait_until_idle().await;
        self.trickle(Some(true)).await;
    }

    async fn lose_an_event(&self) {
        let (world, place, began) = (self.world, self.place, self.world.now());
        world.log(format_args!("loop: a lost event"));
        self.simulation.wait_until_idle().await;
        world.force(Fault::EventLost, 0);
        world.edit(place, Edit::WriteKeepingTimestamp(LASTING_ROW));
        let result = self.full_run().await;
        self.expect(result.drift.missed_by_events == Some(1), format!("one event was lost, but it says {result:?}"));
        sleep(GRACE).await;
        let proof = trickle::loop_of(world, place).await;
        let after_grace = proof.state == LoopState::Suspect && proof.since >= Some(began + GRACE);
        self.expect(after_grace, format!("an event was lost at {began}, but the loop is {proof:?}"));
        self.simulation.wait(Promise::Incremental, async || trickle::unpublished_suspicion(world, place, began)).await;
        world.cover(CoveragePoint::LoopSuspect);
        self.trickle(Some(false)).await;
    }

    /// A change from while the loop was suspect shows whether the gap is really read.
    async fn restore(&self) {
        self.world.log(format_args!("loop: a new event"));
        self.world.edit_quietly(self.place, Edit::Write(LASTING_ROW + 1));
        sleep(Duration::from_secs(1)).await;
        self.announce([Edit::Write(LASTING_ROW)]).await;
        self.trickle(Some(false)).await;
        let proof = trickle::loop_of(self.world, self.place).await;
        self.expect(proof.awaited == 0, format!("a change in the gap is owed no event, but the loop is {proof:?}"));
        self.trickle(Some(true)).await;
    }

    async fn announce(&self, edits: impl IntoIterator<Item = Edit>) {
        for edit in edits {
            self.world.edit(self.place, edit);
            sleep(self.world.up_to(Duration::from_secs(2))).await;
        }
        self.simulation.wait_until_idle().await;
    }

    async fn trickle(&self, must_trickle: Option<bool>) {
        let results = run_trickle(self.simulation, self.options(RunType::Incremental)).await;
        if let Some(must_trickle) = must_trickle {
            trickle::check_approach(self.world, self.place, must_trickle, self.place.result_in(&results));
        }
        converges::check_version(self.world, self.place, Promise::Incremental).await;
    }

    async fn full_run(&self) -> PartitionResult {
        let options = RunOptions { partition: Some(self.place.partition.to_owned()), ..self.options(RunType::Full) };
        let results = self.simulation.finish(&self.simulation.start_with(options).await).await;
        converges::check_version(self.world, self.place, Promise::Converges).await;
        self.place.result_in(&results).clone()
    }

    /// Only a manual run gives up on a failing partition at once.
    fn options(&self, run_type: RunType) -> RunOptions {
        let unattended = self.world.plan.failing.is_none() && self.world.dice().rng.bool();
        RunOptions { routes: vec![self.place.route.to_owned()], run_type, unattended, ..RunOptions::default() }
    }

    fn expect(&self, holds: bool, otherwise: String) {
        if !holds {
            self.world.breaks(Promise::Incremental, format!("{}: {otherwise}", self.place));
        }
    }
}
