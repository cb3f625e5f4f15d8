use std::collections::BTreeSet;
use std::env;
use std::ops::Range;

use erpsync_simulation::{Fault, Sight, Tracing, simulate_seed};

/// Fixed seeds give every machine the same result.
const USUAL_SEEDS: Range<u64> = 0..20;
/// For what those do not reach. A longer range prints which seed is the first to reach each fault and sight.
const SEEDS_OF_RARE_CASES: [u64; 1] = [64];

fn asked_for() -> Option<(Range<u64>, Tracing)> {
    let number = |text: &str| text.trim().parse::<u64>().expect("a seed is a whole number");
    if let Ok(seed) = env::var("ERPSYNC_SEED") {
        return Some((number(&seed)..number(&seed) + 1, Tracing::Print));
    }
    let seeds = env::var("ERPSYNC_SEEDS").ok()?;
    let (first, end) = seeds.split_once("..").expect("ERPSYNC_SEEDS looks like 0..500");
    assert!(number(first) < number(end), "ERPSYNC_SEEDS={seeds} holds no seed");
    Some((number(first)..number(end), Tracing::Off))
}

#[test]
fn every_seed_keeps_every_promise() {
    let (seeds, tracing) = asked_for().unwrap_or((USUAL_SEEDS, Tracing::Off));
    let is_usual = seeds == USUAL_SEEDS;
    let (mut struck, mut seen, mut broken, mut operations) = (BTreeSet::new(), BTreeSet::new(), Vec::new(), 0);
    for seed in seeds.clone().chain(SEEDS_OF_RARE_CASES.into_iter().filter(|_| is_usual)) {
        let report = simulate_seed(seed, tracing);
        let faults: Vec<_> = report.struck.into_iter().filter(|fault| struck.insert(*fault)).collect();
        let sights: Vec<_> = report.seen.into_iter().filter(|sight| seen.insert(*sight)).collect();
        if !faults.is_empty() || !sights.is_empty() {
            println!("seed {seed} is the first to meet {faults:?} and reach {sights:?}");
        }
        operations += report.operations;
        broken.extend(report.broken.inspect(|broken| println!("{broken}")));
    }
    println!("seeds {seeds:?}: {operations} operations");
    assert!(broken.is_empty(), "{} seeds fail; replay one with ERPSYNC_SEED. First: {}", broken.len(), broken[0]);
    if is_usual {
        let faults: Vec<_> = Fault::RATES.iter().filter(|(fault, _)| !struck.contains(fault)).collect();
        let sights: Vec<_> = Sight::ALL.iter().filter(|sight| !seen.contains(sight)).collect();
        assert!(faults.is_empty() && sights.is_empty(), "no seed met {faults:?} or reached {sights:?}");
    }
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
