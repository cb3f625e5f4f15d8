use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, mpsc};
use std::{env, panic, thread};

use erpsync_simulation::{CoveragePoint, Fault, Report, Tracing, simulate_pair, simulate_seed};

/// Few, to keep the everyday loop short. infra/test asks for more.
const USUAL_SEEDS: Range<u64> = 0..8;
/// So many seeds meet every fault and reach every coverage point several times, however a change reshuffles them.
const ENOUGH_TO_COVER: u64 = 500;
const SEEDS_PER_PROGRESS_LINE: u64 = 100;

fn number(text: &str) -> u64 {
    text.trim().parse().unwrap_or_else(|_| panic!("`{text}` is no whole number"))
}

fn asked_for() -> Option<(Range<u64>, Tracing)> {
    if let Ok(seed) = env::var("ERPSYNC_SEED") {
        return Some((number(&seed)..number(&seed) + 1, Tracing::Print));
    }
    let seeds = env::var("ERPSYNC_SEEDS").ok()?;
    let (first, end) = seeds.split_once("..").expect("ERPSYNC_SEEDS looks like 0..500");
    assert!(number(first) < number(end), "ERPSYNC_SEEDS={seeds} holds no seed");
    Some((number(first)..number(end), Tracing::Off))
}

fn threads() -> u64 {
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    env::var("ERPSYNC_THREADS").map_or(cores, |threads| number(&threads).max(1))
}

#[derive(Default)]
struct Tally {
    seeds: u64,
    operations: u64,
    /// In how many seeds.
    injected: BTreeMap<Fault, u64>,
    covered: BTreeMap<CoveragePoint, u64>,
    broken: BTreeMap<u64, String>,
}

impl Tally {
    /// No report means a panic.
    fn add(&mut self, seed: u64, report: Option<Report>) {
        let broken = report.map_or(Some(format!("seed {seed} panics")), |report| {
            report.injected.into_iter().for_each(|fault| *self.injected.entry(fault).or_default() += 1);
            report.covered.into_iter().for_each(|point| *self.covered.entry(point).or_default() += 1);
            self.operations += report.operations;
            report.broken
        });
        self.broken.extend(broken.inspect(|broken| println!("{broken}")).map(|broken| (seed, broken)));
        self.seeds += 1;
    }

    fn print_progress(&self) {
        println!("{} seeds, {} operations, {} failed", self.seeds, self.operations, self.broken.len());
    }

    fn check_coverage(&self, is_expected: fn(&str) -> bool) {
        if self.seeds < ENOUGH_TO_COVER {
            return;
        }
        let faults = Fault::RATES.iter().map(|(fault, _)| (self.injected.get(fault), format!("{fault:?}")));
        let coverage_points = CoveragePoint::ALL.iter().map(|point| (self.covered.get(point), format!("{point:?}")));
        let mut counts: Vec<_> =
            faults.chain(coverage_points).map(|(seeds, name)| (*seeds.unwrap_or(&0), name)).collect();
        counts.retain(|(_, name)| is_expected(name));
        counts.sort();
        println!("the rarest faults and sights, with their seeds: {:?}", &counts[..5]);
        counts.retain(|(seeds, _)| *seeds == 0);
        assert!(counts.is_empty(), "no seed met or reached {counts:?}");
    }
}

#[test]
fn every_seed_keeps_every_promise() {
    run_seeds(simulate_seed).check_coverage(|name| !is_of_pairs(name));
}

#[test]
fn every_seed_of_a_pair_ends_equal_or_in_a_conflict() {
    run_seeds(simulate_pair)
        .check_coverage(|name| is_of_pairs(name) || ["ReplyLost", "DeathAfterRequest"].contains(&name));
}

fn is_of_pairs(coverage_point: &str) -> bool {
    ["ConflictResolved", "EditedInWindow", "Repaired"].contains(&coverage_point)
}

fn run_seeds(simulate: fn(u64, Tracing) -> Report) -> Tally {
    let (seeds, tracing) = asked_for().unwrap_or((USUAL_SEEDS, Tracing::Off));
    let (seeds, mut tally) = (&Mutex::new(seeds), Tally::default());
    let next_seed = || seeds.lock().expect("taking a seed cannot panic").next();
    thread::scope(|scope| {
        let (sender, reports) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, threads() as usize) {
            scope.spawn(move || {
                while let Some(seed) = next_seed() {
                    let report = panic::catch_unwind(|| simulate(seed, tracing)).ok();
                    sender.send((seed, report)).expect("the tally waits for every thread");
                }
            });
        }
        for (seed, report) in reports {
            if tally.seeds > 0 && tally.seeds.is_multiple_of(SEEDS_PER_PROGRESS_LINE) {
                tally.print_progress();
            }
            tally.add(seed, report);
        }
    });
    tally.print_progress();
    if let Some(first) = tally.broken.values().next() {
        panic!("{} seeds fail; replay one with ERPSYNC_SEED. First: {first}", tally.broken.len());
    }
    tally
}

#[test]
fn a_seed_replays_operation_for_operation() {
    let digests = [2, 4, 6].map(|seed| {
        let [first, second] = [(); 2].map(|()| simulate_seed(seed, Tracing::Digest));
        assert_eq!((first.operations, first.digest), (second.operations, second.digest), "seed {seed}");
        first.digest
    });
    assert_eq!(BTreeSet::from(digests).len(), 3, "different seeds must give different traces");
}
