use erpsync_core::store::Expect::{Absent, Anything};
use erpsync_core::store::limits::{BYTES_PER_COMMIT, COLLECTION_BYTES, NAME_BYTES, VALUE_BYTES, WRITES_PER_COMMIT};
use erpsync_core::store::{ItemKey, Revision, StoreError, Write};

use crate::subject::{Subject, contents, delete, everything, key, names, put};

on_every_store!(the_largest_item_is_stored, the_largest_commit_is_stored, one_step_past_any_limit_is_refused_whole);

/// As many writes as a commit may have, of `bytes` together.
fn full_commit(bytes: usize) -> Vec<Write> {
    let mut writes: Vec<_> = (0..WRITES_PER_COMMIT).map(|number| put(&number.to_string(), "", Absent)).collect();
    let room = bytes - writes.iter().map(Write::size).sum::<usize>();
    for (index, write) in writes.iter_mut().enumerate() {
        write.value = Some(vec![7; (room + index) / WRITES_PER_COMMIT]);
    }
    assert_eq!(writes.iter().map(Write::size).sum::<usize>(), bytes);
    writes
}

async fn the_largest_item_is_stored(store: &Subject) {
    let key = ItemKey::new("c".repeat(COLLECTION_BYTES), "ä".repeat(NAME_BYTES / 2));
    let write = Write { key: key.clone(), expect: Absent, value: Some(vec![7; VALUE_BYTES]) };
    store.commit(Revision(u64::MAX), &[write]).await.unwrap();
    assert_eq!(store.get(&key).await.unwrap().unwrap().value.len(), VALUE_BYTES);
}

async fn the_largest_commit_is_stored(store: &Subject) {
    store.commit(Revision(u64::MAX), &full_commit(BYTES_PER_COMMIT)).await.unwrap();
    assert_eq!(names(&**store, &everything()).await.len(), WRITES_PER_COMMIT);
}

async fn one_step_past_any_limit_is_refused_whole(store: &Subject) {
    let beside_a_good_write = |write| vec![put("good", "new", Absent), write];
    let with_key = |key| beside_a_good_write(Write::put(key, &0, Absent));
    let cases = [
        ([full_commit(10_000), vec![put("extra", "", Absent)]].concat(), "101 writes"),
        (full_commit(BYTES_PER_COMMIT + 1), "a commit is larger"),
        (beside_a_good_write(put("a", vec![7; VALUE_BYTES + 1], Absent)), "is larger than 390000"),
        (beside_a_good_write(delete("good", Anything)), "twice"),
        (with_key(key("")), "empty or too long"),
        (with_key(key(&"n".repeat(NAME_BYTES + 1))), "empty or too long"),
        (with_key(ItemKey::new("", "a")), "empty or too long"),
        (with_key(ItemKey::new("c".repeat(COLLECTION_BYTES + 1), "a")), "empty or too long"),
    ];
    for (writes, cause) in cases {
        let outcome = store.commit(Revision(1), &writes).await;
        assert!(matches!(&outcome, Err(StoreError::Refused(why)) if why.contains(cause)), "{cause}: {outcome:?}");
        assert_eq!(contents(&**store).await, "");
    }
}
