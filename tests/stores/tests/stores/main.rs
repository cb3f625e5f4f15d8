//! The contract of `Store`, checked on every store, and the failures that are particular to one.

#![cfg(test)]

/// Makes each named case a test on each store.
macro_rules! on_every_store {
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            on_every_store!(@ $case, memory);
            on_every_store!(@ $case, sqlite);
            on_every_store!(@ $case, dynamodb);
        })+
    };
    (@ $case:ident, $store:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $store() {
            super::$case(&crate::subject::Subject::$store().await).await;
        }
    };
}

mod commits;
mod dynamodb;
mod limits;
mod lost_replies;
mod proxy;
mod races;
mod reads;
mod sqlite;
mod subject;
