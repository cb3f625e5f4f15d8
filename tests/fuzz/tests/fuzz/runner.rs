//! Runs cases within a budget, and names the one that fails or hangs.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use fastrand::Rng;

/// No case needs a hundredth of this.
const HANG: Duration = Duration::from_secs(60);

/// One try, which its seed alone decides.
pub(crate) struct Case {
    pub random: Rng,
    seed: u64,
    inputs: mpsc::Sender<String>,
}

impl Case {
    /// Notes the input, to be shown if the case fails.
    pub(crate) fn tries(&self, input: impl AsRef<[u8]>) {
        let input = String::from_utf8_lossy(input.as_ref());
        self.inputs.send(format!("ERPSYNC_SEED={} gives {input:.3000}", self.seed)).unwrap();
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// `check` panics on a broken property, and else says what became of its input. Each of `outcomes` must occur, so
/// that a mutator which only makes rubbish is noticed.
pub(crate) fn fuzz(cases: u64, outcomes: &[&str], mut check: impl FnMut(&mut Case) -> &'static str + Send + 'static) {
    let (first, length) = (setting("ERPSYNC_SEED").unwrap_or(0), setting("ERPSYNC_FUZZ_SECONDS"));
    let (inputs, tried) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let (began, mut tally) = (Instant::now(), BTreeMap::<&str, u64>::new());
        let is_due = |seed: &u64| length.map_or(seed - first < cases, |length| began.elapsed().as_secs() < length);
        for seed in (first..).take_while(is_due) {
            *tally
                .entry(check(&mut Case { random: Rng::with_seed(seed), seed, inputs: inputs.clone() }))
                .or_default() += 1;
        }
        tally
    });
    let mut last = String::new();
    loop {
        match tried.recv_timeout(HANG) {
            Ok(input) => last = input,
            Err(RecvTimeoutError::Timeout) => panic!("a case hangs: {last}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let tally = worker.join().unwrap_or_else(|_| panic!("a case failed: {last}"));
    println!("{} cases: {tally:?}", tally.values().sum::<u64>());
    assert!(outcomes.iter().all(|outcome| tally.contains_key(outcome)), "not all of {outcomes:?} occurred");
}
