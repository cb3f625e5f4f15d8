use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use erpsync_core::store::{Db, Revision, Store, StoreError};
use erpsync_local::SqliteStore;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::subject::{at, contents, put, seed};

async fn locked_by_another_connection() -> (Arc<SqliteStore>, Connection, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = SqliteStore::open(&path).unwrap();
    seed(&store, &["a"]).await;
    let other = Connection::open(path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    (Arc::new(store), other, folder)
}

#[tokio::test]
async fn a_write_lock_that_stays_held_is_busy() {
    let (store, _other, _folder) = locked_by_another_connection().await;
    let outcome = store.commit(Revision(2), &[put("a", "new", at(1))]).await;
    assert!(matches!(&outcome, Err(StoreError::Busy(why)) if why.contains("store.db")), "{outcome:?}");
    assert_eq!(contents(&*store).await, "a=old@1");
}

/// The runtime has one thread, so a commit that blocked it would never see the lock released.
#[tokio::test]
async fn a_commit_waits_for_the_write_lock_while_reads_and_other_tasks_go_on() {
    let (store, other, folder) = locked_by_another_connection().await;
    let (db, writes) = (Db::new(store.clone(), 0), [put("a", "new", at(1))]);
    let mut commit = pin!(db.commit(&writes));
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut commit).await.is_err());

    assert_eq!(contents(&*store).await, "a=old@1");
    assert_eq!(contents(&SqliteStore::open(&folder.path().join("store.db")).unwrap()).await, "a=old@1");

    other.execute_batch("ROLLBACK").unwrap();
    let revision = commit.await.unwrap();
    assert_eq!(contents(&*store).await, format!("a=new@{}", revision.0));
}
