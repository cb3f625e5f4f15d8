//! A commit is applied, but its writer is not told and sends it again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use erpsync_core::store::Expect::{Absent, Anything};
use erpsync_core::store::{Db, Item, ItemKey, Range, Revision, Store, StoreError, Write};

use crate::subject::{Subject, at, contents, delete, put, seed};

on_every_store!(
    a_repeated_create_succeeds,
    a_repeated_update_succeeds,
    a_repeated_transaction_succeeds_and_undoes_no_later_write,
    an_unconditional_put_is_proof_enough,
    a_repeat_is_unexpected_once_all_its_puts_were_replaced,
    a_repeated_delete_is_unexpected_because_it_leaves_no_proof,
);

/// Loses the reply to the first commit, and lets another writer in before the second.
struct LosesFirstReply {
    store: Arc<dyn Store>,
    meanwhile: Vec<Write>,
    has_lost: AtomicBool,
}

#[async_trait]
impl Store for LosesFirstReply {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.store.get(key).await
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        self.store.get_many(keys).await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        self.store.range(range).await
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        if self.has_lost.swap(true, Ordering::SeqCst) {
            return self.store.commit(revision, writes).await;
        }
        self.store.commit(revision, writes).await.unwrap();
        self.store.commit(Revision(3), &self.meanwhile).await.unwrap();
        Err(StoreError::Unavailable("the reply was lost".into()))
    }
}

async fn commit_losing_reply(store: &Subject, writes: &[Write], meanwhile: &[Write]) -> Result<u64, StoreError> {
    let lossy = LosesFirstReply { store: store.connect(), meanwhile: meanwhile.into(), has_lost: false.into() };
    Db::new(Arc::new(lossy), 0).commit(writes).await.map(|revision| revision.0)
}

async fn a_repeated_create_succeeds(store: &Subject) {
    let revision = commit_losing_reply(store, &[put("a", "new", Absent)], &[]).await.unwrap();
    assert_eq!(contents(&**store).await, format!("a=new@{revision}"));
}

async fn a_repeated_update_succeeds(store: &Subject) {
    seed(&**store, &["a"]).await;
    let revision = commit_losing_reply(store, &[put("a", "new", at(1))], &[]).await.unwrap();
    assert_eq!(contents(&**store).await, format!("a=new@{revision}"));
}

async fn a_repeated_transaction_succeeds_and_undoes_no_later_write(store: &Subject) {
    seed(&**store, &["a", "b"]).await;
    let writes = [put("a", "new", at(1)), delete("b", Anything), put("c", "new", Absent)];
    let meanwhile = [put("a", "later", Anything), put("b", "later", Absent)];
    let revision = commit_losing_reply(store, &writes, &meanwhile).await.unwrap();
    assert_eq!(contents(&**store).await, format!("a=later@3 b=later@3 c=new@{revision}"));
}

async fn an_unconditional_put_is_proof_enough(store: &Subject) {
    seed(&**store, &["a"]).await;
    let revision = commit_losing_reply(store, &[delete("a", at(1)), put("b", "new", Anything)], &[]).await.unwrap();
    assert_eq!(contents(&**store).await, format!("b=new@{revision}"));
}

async fn a_repeat_is_unexpected_once_all_its_puts_were_replaced(store: &Subject) {
    let outcome = commit_losing_reply(store, &[put("a", "new", Absent)], &[put("a", "later", Anything)]).await;
    assert_eq!(outcome, Err(StoreError::Unexpected { write: 0 }));
    assert_eq!(contents(&**store).await, "a=later@3");
}

async fn a_repeated_delete_is_unexpected_because_it_leaves_no_proof(store: &Subject) {
    seed(&**store, &["a"]).await;
    assert_eq!(commit_losing_reply(store, &[delete("a", at(1))], &[]).await, Err(StoreError::Unexpected { write: 0 }));
    assert_eq!(contents(&**store).await, "");
}
