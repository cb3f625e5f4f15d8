use std::ops::Range;

use erpsync_replica::{Layer, ReplicaLimits, layers_to_merge, spills_to_merge};

fn layer(rows: u64) -> Layer {
    serde_json::from_value(serde_json::json!({"rows": rows, "bytes": rows * 100})).expect("a layer")
}

fn of_spills(spills: &[Layer]) -> Option<Range<usize>> {
    spills_to_merge(spills, &ReplicaLimits::default())
}

/// Adds layers one by one and merges as told. Gives the longest list that stayed, and the rows rewritten.
fn follow(policy: fn(&[Layer]) -> Option<Range<usize>>, sizes: impl Iterator<Item = u64>) -> (usize, u64) {
    let (mut layers, mut longest, mut rewritten) = (Vec::new(), 0, 0);
    for size in sizes {
        layers.push(layer(size));
        while let Some(range) = policy(&layers) {
            assert!(range.len() >= 2);
            let rows = layers[range.clone()].iter().map(Layer::rows).sum();
            layers.splice(range, [layer(rows)]);
            rewritten += rows;
        }
        longest = longest.max(layers.len());
    }
    (longest, rewritten)
}

#[test]
fn the_spills_of_ten_million_rows_are_left_alone() {
    assert_eq!(follow(of_spills, std::iter::repeat_n(50_000, 200)), (200, 0));
}

#[test]
fn fewer_spills_are_read_at_once_if_their_rows_are_large() {
    let spills = |count, row_bytes: u64| {
        vec![serde_json::from_value(serde_json::json!({"rows": 2, "bytes": 2 * row_bytes})).expect("a layer"); count]
    };
    assert_eq!(of_spills(&spills(44, 1 << 20)), None);
    assert_eq!(of_spills(&spills(45, 1 << 20)), Some(0..44));
    assert_eq!(of_spills(&spills(9, 16 << 20)), Some(0..8));
}

#[test]
fn many_spills_stay_few_and_each_row_is_merged_only_a_few_times() {
    let even: fn(u64) -> u64 = |_| 50_000;
    for size in [even, |number| number * 7919 % 50_000, |number| if number % 2 == 0 { 50_000 } else { 0 }] {
        let (longest, rewritten) = follow(of_spills, (0..4000).map(size));
        assert!(longest <= 224);
        assert!(rewritten <= 3 * (0..4000).map(size).sum::<u64>(), "{rewritten} rows");
    }
}

#[test]
fn single_changes_to_a_large_base_make_few_layers_and_little_work() {
    let (longest, rewritten) = follow(layers_to_merge, [10_000_000].into_iter().chain(std::iter::repeat_n(1, 10_000)));
    assert!(longest <= 11, "{longest} layers");
    assert!(rewritten < 15 * 10_000, "{rewritten} rows");
}

#[test]
fn deltas_fold_into_the_base_at_a_tenth_of_its_size_unless_they_are_a_handful() {
    assert_eq!(layers_to_merge(&[10_000, 900, 99].map(layer)), None);
    assert_eq!(layers_to_merge(&[10_000, 900, 100].map(layer)), Some(0..3));
    assert_eq!(layers_to_merge(&[5, 1].map(layer)), None);
    assert_eq!(layers_to_merge(&[5, 1, 1].map(layer)), Some(1..3));
    assert_eq!(layers_to_merge(&[layer(5)]), None);
    assert_eq!(layers_to_merge(&[]), None);
}
