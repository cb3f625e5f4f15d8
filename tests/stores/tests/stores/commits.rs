use erpsync_core::store::Expect::{Absent, Anything};
use erpsync_core::store::{Item, Revision, StoreError};

use crate::subject::{Subject, at, contents, delete, key, put, seed};

on_every_store!(
    values_and_revisions_come_back_exactly,
    a_write_applies_only_when_its_expectation_holds,
    a_commit_applies_its_puts_and_deletes_together,
    one_failed_expectation_stops_every_write_and_is_named,
    of_several_failed_expectations_the_first_is_named,
    an_empty_commit_succeeds,
);

async fn values_and_revisions_come_back_exactly(store: &Subject) {
    let mut expect = Absent;
    for (revision, value) in [(0, vec![]), (u64::MAX, (0..=255).collect()), (10_u64.pow(19), b"10.50".to_vec())] {
        store.commit(Revision(revision), &[put("a", value.clone(), expect)]).await.unwrap();
        let seen_elsewhere = store.connect().get(&key("a")).await.unwrap();
        assert_eq!(seen_elsewhere, Some(Item { key: key("a"), revision: Revision(revision), value }));
        expect = at(revision);
    }
}

async fn a_write_applies_only_when_its_expectation_holds(store: &Subject) {
    let cases = [
        (true, Anything, true),
        (true, Absent, false),
        (true, at(1), true),
        (true, at(9), false),
        (false, Anything, true),
        (false, Absent, true),
        (false, at(1), false),
    ];
    for (exists, expect, holds) in cases {
        for (write, after) in [(put("a", "new", expect), Some(Revision(2))), (delete("a", expect), None)] {
            // On DynamoDB, one write and several are different requests.
            for writes in [vec![write.clone()], vec![write, delete("other", Anything)]] {
                let before = if exists { put("a", "old", Anything) } else { delete("a", Anything) };
                store.commit(Revision(1), &[before]).await.unwrap();
                let outcome = store.commit(Revision(2), &writes).await;
                let found = store.get(&key("a")).await.unwrap().map(|item| item.revision);
                let refused = (Err(StoreError::Unexpected { write: 0 }), exists.then_some(Revision(1)));
                assert_eq!((outcome, found), if holds { (Ok(()), after) } else { refused }, "{exists} {writes:?}");
            }
        }
    }
}

async fn a_commit_applies_its_puts_and_deletes_together(store: &Subject) {
    seed(&**store, &["a", "b", "c", "d"]).await;
    let writes = [put("a", "new", at(1)), delete("b", at(1)), put("c", "new", Anything), put("e", "new", Absent)];
    store.commit(Revision(2), &writes).await.unwrap();
    assert_eq!(contents(&**store).await, "a=new@2 c=new@2 d=old@1 e=new@2");
}

async fn one_failed_expectation_stops_every_write_and_is_named(store: &Subject) {
    seed(&**store, &["a", "b"]).await;
    for failing in 0..3 {
        let mut writes = [put("a", "new", at(1)), delete("b", at(1)), put("c", "new", Absent)];
        writes[failing].expect = at(9);
        assert_eq!(store.commit(Revision(2), &writes).await, Err(StoreError::Unexpected { write: failing }));
        assert_eq!(contents(&**store).await, "a=old@1 b=old@1");
    }
}

async fn of_several_failed_expectations_the_first_is_named(store: &Subject) {
    let writes = [put("z", "new", Anything), put("y", "new", at(9)), delete("x", at(9))];
    assert_eq!(store.commit(Revision(2), &writes).await, Err(StoreError::Unexpected { write: 1 }));
}

async fn an_empty_commit_succeeds(store: &Subject) {
    assert_eq!(store.commit(Revision(1), &[]).await, Ok(()));
}
