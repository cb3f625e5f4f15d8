//! Every operation gives what a `BTreeMap` gives, whatever the limits and wherever it pauses.

use std::collections::BTreeMap;

use erpsync_core::Key;
use erpsync_replica::{Compare, Layer, Merge, ReplicaLimits, Row};
use futures::executor::block_on;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{Resume, World, keep_later, row, seeded};

type Model = BTreeMap<Key, Row>;

/// Numbers of several lengths, then text, so that key order is not byte order.
fn key(number: u32) -> Key {
    Key::new(if number < 130 { number.to_string() } else { format!("ä-{number}") })
}

/// Scattered rows with tombstones, or a stretch of live rows like a page's, which can be adopted.
fn batch() -> impl Strategy<Value = Vec<Row>> {
    let scattered = (0..200u32, 0..4u32)
        .prop_map(|(number, value)| if value == 3 { Row::tombstone(key(number)) } else { row(key(number), value) });
    let stretch = (0..170u32, 0..50u32, 0..2u32)
        .prop_map(|(start, length, value)| (start..start + length).map(|number| row(key(number), value)).collect());
    prop_oneof![1 => vec(scattered, 0..40), 2 => stretch]
}

fn batches() -> impl Strategy<Value = Vec<Vec<Row>>> {
    vec(batch(), 0..5)
}

fn limits() -> impl Strategy<Value = ReplicaLimits> {
    let segment_bytes = prop_oneof![1..2000u64, 10_000..50_000u64];
    (1..9usize, 30..400usize, segment_bytes, 1..20_000u64, 1..100u64).prop_map(
        |(group_rows, group_bytes, segment_bytes, window_bytes, step_rows)| ReplicaLimits {
            group_rows,
            group_bytes,
            segment_bytes,
            window_bytes,
            step_rows,
            ..ReplicaLimits::default()
        },
    )
}

fn resume() -> impl Strategy<Value = Resume> {
    prop_oneof![Just(Resume::SameProcess), Just(Resume::NewProcess)]
}

/// An arbitrary rule that depends on which row came first.
fn pick(earlier: &Row, later: &Row) -> bool {
    assert_eq!(earlier.key(), later.key());
    assert_ne!(earlier.hash(), later.hash());
    (earlier.hash().0 ^ (later.hash().0 >> 1)) & 1 == 0
}

fn fold(rows: impl IntoIterator<Item = Row>, rule: fn(&Row, &Row) -> bool) -> Model {
    let mut model = Model::new();
    for row in rows {
        if model.get(&row.key()).is_none_or(|kept| kept.hash() == row.hash() || rule(kept, &row)) {
            model.insert(row.key(), row);
        }
    }
    model
}

async fn write_all(world: &World, batches: Vec<Vec<Row>>, mut rule: fn(&Row, &Row) -> bool) -> (Vec<Layer>, Model) {
    let mut layers = Vec::new();
    for batch in &batches {
        layers.push(world.write_with(batch.clone(), &mut rule).await);
    }
    (layers, fold(batches.into_iter().flat_map(|batch| fold(batch, rule).into_values()), rule))
}

fn live<'a>(model: &'a Model, key: &Key) -> Option<&'a Row> {
    model.get(key).filter(|row| !row.is_deleted())
}

async fn assert_seeks_agree(world: &World, layers: &[Layer], model: &Model, probes: &[u32]) {
    let keys: Vec<Key> = probes.iter().copied().map(key).collect();
    let found = world.replica.find(layers, &keys).await.expect("the search succeeds");
    assert_eq!(found, keys.iter().map(|key| live(model, key).cloned()).collect::<Vec<_>>());
    for after in keys.iter().take(3) {
        let mut scan = world.replica.scan(layers, Some(after)).await.expect("the scan opens");
        for expected in model.values().filter(|row| row.key() > *after).map(Some).chain([None]) {
            assert_eq!(scan.next().await.expect("the scan succeeds").as_ref(), expected);
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn scan_and_find_give_the_newest_rows(limits in limits(), batches in batches(), probes in vec(0..220u32, 0..30)) {
        block_on(async {
            let world = World::new(limits);
            let (layers, model) = write_all(&world, batches, keep_later).await;
            assert_seeks_agree(&world, &layers, &model, &probes).await;
            assert_eq!(world.try_read(&layers).await.unwrap(), Vec::from_iter(model.into_values()));
        });
    }

    #[test]
    fn merged_layers_hold_the_newest_rows(
        limits in limits(), batches in batches(), resume in resume(), drop_tombstones: bool,
    ) {
        block_on(async {
            let mut world = World::new(limits);
            let (layers, mut model) = write_all(&world, batches, keep_later).await;
            let merge = Merge::layers(layers, drop_tombstones);
            let merged = world.merge(merge, resume, &mut |_, _| panic!("layers have no repeats")).await;
            model.retain(|_, row| !(drop_tombstones && row.is_deleted()));
            assert_eq!(world.read(&merged).await, Vec::from_iter(model.into_values()));
        });
    }

    #[test]
    fn merged_spills_hold_the_chosen_rows_and_can_be_merged_again(
        limits in limits(), batches in batches(), last in batch(), resume in resume(), probes in vec(0..220u32, 0..30),
    ) {
        block_on(async {
            let mut world = World::new(limits);
            let (spills, model) = write_all(&world, batches, pick).await;
            let first = world.merge(Merge::spills(spills), resume, &mut pick).await;
            assert_eq!(world.read(&first).await, Vec::from_iter(model.values().cloned()));

            let (spill, last) = write_all(&world, vec![last], pick).await;
            let second = world.merge(Merge::spills([vec![first], spill].concat()), resume, &mut pick).await;
            let model = fold(model.into_values().chain(last.into_values()), pick);
            assert_eq!(world.read(&second).await, Vec::from_iter(model.values().cloned()));
            assert_seeks_agree(&world, &[second], &model, &probes).await;
        });
    }

    #[test]
    fn a_comparison_finds_exactly_what_differs(
        limits in limits(), previous in batches(), read in batches(), resume in resume(), complete: bool,
    ) {
        block_on(async {
            let mut world = World::new(limits);
            let (layers, previous) = write_all(&world, previous, keep_later).await;
            let (spills, read) = write_all(&world, read, pick).await;
            let compared = world.compare(Compare::new(layers, spills, complete), resume, &mut pick).await;

            let differs = |row: &&Row| live(&previous, &row.key()) != live(&read, &row.key());
            let changes: Vec<Row> = read.values().filter(differs).cloned().collect();
            let is_absent = |row: &&Row| complete && !row.is_deleted() && !read.contains_key(&row.key());
            assert_eq!(world.read(&compared.changes).await, changes);
            assert_eq!(world.read(&compared.absent).await, Vec::from_iter(previous.values().filter(is_absent).cloned()));

            let inserted = changes.iter().filter(|row| live(&previous, &row.key()).is_none()).count();
            let deleted = changes.iter().filter(|row| row.is_deleted()).count();
            let live_read = read.values().filter(|row| !row.is_deleted()).count();
            assert_eq!(
                [compared.inserted, compared.updated, compared.deleted, compared.read],
                [inserted, changes.len() - inserted - deleted, deleted, live_read].map(|count| count as u64),
            );
        });
    }
}
