//! Requests, objects and the size of what is stored in records.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_replica::{Changes, Compare, Folder, Merge, Replica, ReplicaLimits, Row, RowBatch, RowParser};
use object_store::local::LocalFileSystem;

use crate::support::Resume::{NewProcess, SameProcess};
use crate::support::{SCALED_DOWN, World, keep_later, row, rows};

#[tokio::test]
async fn finding_keys_of_one_group_reads_the_index_a_footer_and_that_group() {
    let world = World::new(SCALED_DOWN);
    let layer = world.write(rows(0..10_000)).await;
    world.store.traffic();
    let found = world.replica.find(&[layer], &["5001", "5000", "5001", "none"].map(Key::new)).await.unwrap();
    assert_eq!(found, [Some(row(5001, 0)), Some(row(5000, 0)), Some(row(5001, 0)), None]);
    let reads = world.store.traffic().reads;
    assert_eq!(reads.len(), 3);
    assert!(reads[2].1.end - reads[2].1.start < 1024, "{reads:?}");
}

#[tokio::test]
async fn finding_every_key_fetches_no_byte_twice_and_several_groups_at_a_time() {
    let world = World::new(SCALED_DOWN);
    let layers = [world.write(rows(0..1600)).await];
    world.store.traffic();
    let keys: Vec<Key> = (0..1600).rev().map(|key| Key::new(key.to_string())).collect();
    assert!(world.replica.find(&layers, &keys).await.unwrap().iter().all(Option::is_some));
    let mut reads = world.store.traffic().reads;
    reads.sort_by_key(|(path, range)| (path.clone(), range.start));
    assert!(reads.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].1.end <= pair[1].1.start));
    assert!(reads.len() < 1600 / SCALED_DOWN.group_rows / 3, "{} requests", reads.len());
}

#[tokio::test]
async fn a_scan_starts_by_seeking() {
    let world = World::new(SCALED_DOWN);
    let layer = world.write(rows(0..10_000)).await;
    world.store.traffic();
    let mut scan = world.replica.scan(&[layer], Some(&Key::new("9000"))).await.unwrap();
    assert_eq!(scan.next().await.unwrap(), Some(row(9001, 0)));
    assert_eq!(world.store.traffic().reads.len(), 3);
}

#[tokio::test]
async fn an_incomplete_comparison_reads_only_around_its_keys() {
    let mut world = World::new(SCALED_DOWN);
    let base = world.write(rows(0..10_000)).await;
    let read = world.write([row(70, 1), row(5000, 0), Row::tombstone(Key::new("9000")), row("new", 0)]).await;
    world.store.traffic();
    let compared =
        world.compare(Compare::new(vec![base.clone()], vec![read], false), SameProcess, &mut keep_later).await;
    assert_eq!([compared.inserted, compared.updated, compared.deleted], [1, 1, 1]);
    let traffic = world.store.traffic();
    // The read, the index, and a footer and a group for each of three keys.
    assert_eq!((traffic.reads.len(), traffic.writes.len()), (8, 1));
    assert!(traffic.bytes_read() < base.bytes() / 10);
}

#[tokio::test]
async fn a_comparison_that_finds_nothing_pauses_but_writes_nothing() {
    let mut world = World::new(ReplicaLimits { step_rows: 500, ..SCALED_DOWN });
    let (base, read) = (world.write(rows(0..3000)).await, world.write(rows(0..3000)).await);
    world.store.traffic();
    let compared = world.compare(Compare::new(vec![base], vec![read], true), SameProcess, &mut keep_later).await;
    assert!(compared.changes.is_empty() && compared.absent.is_empty());
    assert!(world.pauses >= 5);
    assert!(world.store.traffic().writes.is_empty());
}

#[tokio::test]
async fn ordered_spills_are_adopted_even_where_their_ends_overlap() {
    for (overlap, descending) in [(0, false), (1, false), (20, false), (1, true), (20, true)] {
        let mut world = World::new(SCALED_DOWN);
        let mut spills = Vec::new();
        for start in [0, 1200, 2400, 3600] {
            spills.push(world.write(rows(start..start + 1200 + overlap)).await);
        }
        if descending {
            spills.reverse();
        }
        let stored: u64 = spills.iter().map(|spill| spill.bytes()).sum();
        world.store.traffic();
        let compared = world.compare(Compare::new(vec![], spills.clone(), true), SameProcess, &mut keep_later).await;
        let traffic = world.store.traffic();
        let merged = world.merge(Merge::spills(spills), SameProcess, &mut keep_later).await;

        assert_eq!(traffic.segments_written() + world.store.traffic().segments_written(), 0, "overlap {overlap}");
        assert!(traffic.bytes_read() <= if overlap == 0 { 0 } else { stored / 2 }, "{traffic:?}");
        assert_eq!(compared.inserted, u64::from(4800 + overlap));
        assert_eq!(world.read(&compared.changes).await, rows(0..4800 + overlap));
        assert_eq!(world.read(&merged).await, rows(0..4800 + overlap));
    }
}

#[tokio::test]
async fn many_spills_share_their_windows_only_if_they_interleave() {
    for (interleave, windows) in [(true, 1..=2048), (false, 2049..=4096)] {
        let mut world = World::new(SCALED_DOWN);
        let mut spills = Vec::new();
        for spill in 0..64 {
            let keys = (0..200).map(|row| if interleave { row * 64 + spill } else { spill * 200 + row });
            spills.push(world.write(rows(keys)).await);
        }
        let inputs = world.paths().await;
        world.store.traffic();
        world.merge(Merge::layers(spills, true), SameProcess, &mut keep_later).await;
        let reads = world.store.traffic().reads;
        let first_windows = reads.iter().filter(|(path, range)| inputs.contains(path) && range.start < 100);
        let widest = first_windows.map(|(_, range)| range.end - range.start).max();
        assert!(windows.contains(&widest.unwrap()), "{widest:?}");
    }
}

#[tokio::test]
async fn tiny_spills_are_joined_instead_of_adopted() {
    let mut world = World::new(ReplicaLimits::default());
    let mut spills = Vec::new();
    for start in (0..200).step_by(10) {
        spills.push(world.write(rows(start..start + 10)).await);
    }
    let merged = world.merge(Merge::spills(spills), SameProcess, &mut keep_later).await;
    world.replica.remove_unused("rows", &[merged]).await.unwrap();
    assert_eq!(world.paths().await.len(), 1);
}

#[tokio::test]
async fn pauses_leave_no_tiny_segments_in_the_result() {
    for resume in [SameProcess, NewProcess] {
        let mut world = World::new(ReplicaLimits { step_rows: 100, ..SCALED_DOWN });
        let base = world.write(rows(0..2000)).await;
        let read = world.write((0..2000).map(|key| row(key, u32::from(key % 100 == 0)))).await;
        let compared = world.compare(Compare::new(vec![base], vec![read], true), resume, &mut keep_later).await;
        assert!(world.pauses >= 19);
        assert_eq!(compared.updated, 20);
        world.replica.remove_unused("rows", &[compared.changes]).await.unwrap();
        assert_eq!(world.paths().await.len(), 1);
    }
}

#[tokio::test]
async fn layers_and_states_stay_small_with_many_segments_and_the_longest_keys() {
    let mut world = World::new(ReplicaLimits { group_rows: 1, segment_bytes: 1, step_rows: 4, ..SCALED_DOWN });
    for count in [1, 2, 200] {
        let layer = world.write((0..count).map(|key| row(format!("{key:\">512}"), 0))).await;
        assert!(serde_json::to_vec(&layer).unwrap().len() < 1000);
        let merged = world.merge(Merge::layers(vec![layer], true), NewProcess, &mut keep_later).await;
        assert_eq!(world.read(&merged).await.len(), count);
    }
    assert!(world.pauses > 100 && world.largest_state < 16 << 10, "{} bytes", world.largest_state);
}

#[tokio::test]
async fn removal_spares_kept_layers_and_other_folders_and_leaves_no_empty_directories() {
    let root = tempfile::tempdir().unwrap();
    let store = LocalFileSystem::new_with_prefix(root.path()).unwrap().with_automatic_cleanup(true);
    let replica = Replica::new(Arc::new(store)).with_limits(SCALED_DOWN);
    let mut layers = Vec::new();
    for prefix in ["a #ä%/1", "a #ä%/2", "a #ä%2/1"] {
        let mut batch = RowBatch::default();
        rows(0..4000).into_iter().for_each(|row| batch.push(row));
        layers.push(replica.write_batch(&Folder::new(prefix.into()), &mut batch, &mut keep_later).await.unwrap());
    }
    for _ in 0..2 {
        replica.remove_unused("a #ä%", &layers[..1]).await.unwrap();
    }
    for (layer, is_kept) in layers.chunks(1).zip([true, false, true]) {
        assert_eq!(replica.find(layer, &[Key::new("3999")]).await.is_ok(), is_kept);
    }
    replica.remove_unused("a #ä%", &[]).await.unwrap();
    assert_eq!(root.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn every_operation_can_move_between_threads() {
    let work = tokio::spawn(async {
        let mut world = World::new(SCALED_DOWN);
        let spill = world.write(rows(0..3)).await;
        let merged = world.merge(Merge::spills(vec![spill]), NewProcess, &mut keep_later).await;
        let layers =
            [world.compare(Compare::new(vec![], vec![merged], true), NewProcess, &mut keep_later).await.changes];
        (world.read(&layers[0]).await, world.replica.find(&layers, &[Key::new("1")]).await.unwrap())
    });
    assert_eq!(work.await.unwrap(), (rows(0..3), vec![Some(row(1, 0))]));
}

#[tokio::test]
async fn small_changes_to_wide_rows_come_in_parts_of_a_few_megabytes() {
    let (world, mut parser) = (World::new(ReplicaLimits::default()), RowParser::new(&["id".into()], &[], None));
    let wide = |key| format!(r#"{{"id":"{key}","text":"{}"}}"#, "x".repeat(300_000));
    let first = world.write((0..31).map(|key| parser.parse(&wide(key).into()).unwrap().0)).await;
    let to = [first, world.write(rows(0..31)).await];
    let (mut changes, mut seen) = (Changes::open(&world.replica, &to[..1], &to, None).await.unwrap(), Vec::new());
    loop {
        let part = changes.next_part().await.unwrap();
        assert!(part.rows.iter().map(|row| row.before.as_ref().unwrap().json().len()).sum::<usize>() <= 4 << 20);
        seen.extend(part.rows.into_iter().map(|row| row.after.unwrap()));
        let Some(after) = part.more_after else { break };
        assert_eq!(after, seen.last().unwrap().key());
    }
    assert_eq!(seen, world.read(&to[1]).await);
}
