use erpsync_core::store::Expect::Absent;
use erpsync_core::store::{Db, Expect, StoreError, Write};
use futures::future::try_join_all;

use crate::subject::{Subject, key};

const WRITERS: u64 = 4;
const ROUNDS: i64 = 15;

on_every_store!(one_of_many_creators_wins, racing_increments_are_all_counted, racing_transfers_move_whole_amounts);

async fn race<F>(store: &Subject, writer: impl Fn(Db, u64) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let writers: Vec<_> = (0..WRITERS).map(|number| writer(Db::new(store.connect(), number), number)).collect();
    try_join_all(writers.into_iter().map(tokio::spawn)).await.unwrap()
}

/// Adds to each named balance in one commit, reading again until no other writer is in between.
async fn add(db: &Db, amounts: &[(&str, i64)]) {
    let keys: Vec<_> = amounts.iter().map(|(name, _)| key(name)).collect();
    for _ in 0..1000 {
        let read = db.get_many::<i64>(&keys).await.unwrap();
        let writes = amounts.iter().zip(&read).map(|((name, amount), stored)| {
            let balance = stored.as_ref().map_or(0, |stored| stored.record);
            Write::put(key(name), &(balance + amount), Expect::unchanged(stored.as_ref()))
        });
        match db.commit(&writes.collect::<Vec<_>>()).await {
            Ok(_) => return,
            Err(error) => assert!(matches!(error, StoreError::Unexpected { .. }), "{error}"),
        }
    }
    panic!("a writer lost more races than the others made commits");
}

async fn balance(store: &Subject, name: &str) -> i64 {
    Db::new(store.connect(), WRITERS).get(&key(name)).await.unwrap().unwrap().record
}

async fn one_of_many_creators_wins(store: &Subject) {
    let outcomes = race(store, |db, number| async move {
        db.commit(&[Write::put(key("lease"), &number, Absent)]).await.map(|_| number.cast_signed())
    });
    let (won, lost): (Vec<_>, Vec<_>) = outcomes.await.into_iter().partition(Result::is_ok);
    assert_eq!(won, [Ok(balance(store, "lease").await)]);
    assert!(lost.iter().all(|outcome| *outcome == Err(StoreError::Unexpected { write: 0 })), "{lost:?}");
}

async fn racing_increments_are_all_counted(store: &Subject) {
    race(store, |db, _| async move {
        for _ in 0..ROUNDS {
            add(&db, &[("counter", 1)]).await;
        }
    })
    .await;
    assert_eq!(balance(store, "counter").await, WRITERS.cast_signed() * ROUNDS);
}

async fn racing_transfers_move_whole_amounts(store: &Subject) {
    // The writers overlap in one item only, so a conflict fails one write of a commit and not the other.
    let transfers = [("a", "b", 1), ("b", "c", 10), ("c", "a", 100), ("b", "a", 1000)];
    race(store, |db, number| async move {
        let (from, to, amount) = transfers[number as usize];
        for _ in 0..ROUNDS {
            add(&db, &[(from, -amount), (to, amount)]).await;
        }
    })
    .await;
    let balances = [balance(store, "a").await, balance(store, "b").await, balance(store, "c").await];
    assert_eq!(balances, [1099, -1009, -90].map(|per_round| per_round * ROUNDS));
}
