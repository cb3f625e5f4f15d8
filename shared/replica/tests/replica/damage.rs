//! Damaged files and failed requests give errors, never wrong rows.

use erpsync_core::Digest;
use erpsync_replica::{Compare, Error, Layer, ReplicaLimits, StepResult};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::support::{SCALED_DOWN, World, keep_later, row, rows};

async fn content(world: &World, path: &Path) -> Vec<u8> {
    world.store.get(path).await.expect("it exists").bytes().await.expect("it is readable").to_vec()
}

async fn assert_refused(world: &World, layers: &[Layer], path: &Path, content: Vec<u8>) -> String {
    world.store.put(path, content.into()).await.expect("the write succeeds");
    match world.try_read(layers).await {
        Err(error @ Error::Damaged { .. }) if error.to_string().contains(path.as_ref()) => error.to_string(),
        other => panic!("{path} gave {other:?}"),
    }
}

#[tokio::test]
async fn a_change_to_any_byte_of_a_segment_is_noticed() {
    let world = World::new(SCALED_DOWN);
    let layers = [world.write(rows(0..20)).await];
    let path = &world.paths().await[0];
    let sound = content(&world, path).await;
    // Nothing reads the leading "PAR1".
    for place in 4..sound.len() {
        let mut damaged = sound.clone();
        damaged[place] ^= 1;
        assert_refused(&world, &layers, path, damaged).await;
    }
}

#[tokio::test]
async fn a_segment_or_index_that_is_cut_short_changed_or_missing_is_named() {
    let world = World::new(ReplicaLimits { segment_bytes: 1, ..SCALED_DOWN });
    let layers = [world.write(rows(0..160)).await];
    let paths = world.paths().await;
    assert!(paths.iter().any(|path| path.extension() == Some("json")));
    for path in &paths {
        let sound = content(&world, path).await;
        for damaged in [Vec::new(), sound[..sound.len() / 2].to_vec(), vec![b'0'; sound.len()]] {
            assert_refused(&world, &layers, path, damaged).await;
        }
        world.store.delete(path).await.unwrap();
        assert!(world.try_read(&layers).await.unwrap_err().to_string().contains(path.as_ref()));
        world.store.put(path, sound.into()).await.unwrap();
    }
}

#[tokio::test]
async fn a_segment_in_a_newer_format_asks_for_an_upgrade() {
    let world = World::new(SCALED_DOWN);
    let mut layer = serde_json::to_value(world.write(rows(0..3)).await).unwrap();
    let path = &world.paths().await[0];
    let mut newer = content(&world, path).await;
    let name = newer.windows(14).position(|bytes| bytes == b"erpsync.format").unwrap();
    let version = name + newer[name..].iter().position(|&byte| byte == b'1').unwrap();
    newer[version] = b'2';
    let segment = &mut layer["pieces"][0]["segment"];
    let footer = &newer[newer.len() - segment["footer_size"].as_u64().unwrap() as usize..];
    segment["footer_checksum"] = Digest::of(footer).to_string().into();

    let message = assert_refused(&world, &[serde_json::from_value(layer).unwrap()], path, newer).await;
    assert!(message.ends_with("it is in format 2, and this erpsync reads format 1; upgrade erpsync"), "{message}");
}

#[tokio::test]
async fn nothing_is_removed_while_a_kept_index_is_unreadable() {
    let world = World::new(ReplicaLimits { segment_bytes: 1, ..SCALED_DOWN });
    let layer = world.write(rows(0..160)).await;
    let before = world.paths().await;
    world.store.fail_once_after(0);
    assert!(world.replica.remove_unused("rows", &[layer]).await.is_err());
    assert_eq!(world.paths().await, before);
}

#[tokio::test]
async fn a_step_or_scan_can_be_repeated_after_any_request_fails() {
    for requests in 0..12 {
        let world = World::new(ReplicaLimits { step_rows: 50, window_bytes: 600, ..SCALED_DOWN });
        let changed: Vec<_> = (0..200).map(|key| row(key, 1)).collect();
        let compare =
            Compare::new(vec![world.write(rows(0..210)).await], vec![world.write(changed.clone()).await], true);
        let mut comparer = world.replica.comparer(&world.folder, compare);
        let mut failures = 0;
        world.store.fail_once_after(requests);
        let compared = loop {
            match comparer.step(&mut keep_later).await {
                Ok(StepResult::Done(compared)) => break compared,
                Ok(StepResult::Paused(_)) => {}
                Err(_) => failures += 1,
            }
        };
        assert_eq!((compared.updated, compared.read, compared.absent.rows()), (200, 200, 10));

        let mut scan = world.replica.scan(&[compared.changes], None).await.unwrap();
        let mut scanned = Vec::new();
        world.store.fail_once_after(requests);
        while let Some(outcome) = scan.next().await.transpose() {
            outcome.map_or_else(|_| failures += 1, |row| scanned.push(row));
        }
        assert_eq!((scanned, failures), (changed, 2));
    }
}
