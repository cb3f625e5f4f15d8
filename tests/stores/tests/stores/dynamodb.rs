//! What the store sends to DynamoDB, and what it makes of failures on the wire.

use std::iter::repeat_n;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use erpsync_aws::DynamoStore;
use erpsync_core::store::Expect::Absent;
use erpsync_core::store::{Db, Revision, Store, StoreError, Write};

use crate::proxy::{Fault, Proxy};
use crate::subject::{TABLE, at, contents, delete, dynamo_store, everything, key, put, sdk_config, seed};

/// A store that holds `a` and `b`, and whose SDK makes this many attempts at a call.
async fn behind_proxy(attempts: u32) -> (DynamoStore, Arc<Proxy>) {
    let proxy = Proxy::start().await;
    let retries = RetryConfig::standard().with_max_attempts(attempts).with_max_backoff(Duration::from_millis(5));
    let store = dynamo_store(sdk_config(proxy.address).retry_config(retries));
    seed(&store, &["a", "b"]).await;
    proxy.inject([]);
    (store, proxy)
}

fn update_both() -> [Write; 2] {
    [put("a", "new", at(1)), put("b", "new", at(1))]
}

#[tokio::test]
async fn only_several_writes_pay_for_a_transaction() {
    let (store, proxy) = behind_proxy(1).await;
    store.commit(Revision(2), &update_both()).await.unwrap();
    store.commit(Revision(3), &[put("c", "new", Absent)]).await.unwrap();
    store.commit(Revision(4), &[delete("c", at(3))]).await.unwrap();
    assert_eq!(proxy.operations(), ["TransactWriteItems", "PutItem", "DeleteItem"]);
}

/// The emulator never reads stale data, so only the requests can show this.
#[tokio::test]
async fn every_read_asks_for_strong_consistency() {
    let (store, proxy) = behind_proxy(1).await;
    store.get(&key("a")).await.unwrap();
    store.range(&everything()).await.unwrap();
    store.get_many(&[key("a")]).await.unwrap();
    let [get, query, batch] = proxy.bodies().try_into().unwrap();
    for request in [&get, &query, &batch["RequestItems"][TABLE]] {
        assert_eq!(request["ConsistentRead"], true, "{request}");
    }
}

#[tokio::test]
async fn the_sdks_retry_of_a_put_recognises_its_first_attempt() {
    for fault in [Fault::AppliedThenDropped, Fault::AppliedThen500] {
        let (store, proxy) = behind_proxy(2).await;
        proxy.inject([fault]);
        assert_eq!(store.commit(Revision(2), &[put("a", "new", at(1))]).await, Ok(()));
        assert_eq!(proxy.operations(), ["PutItem"; 2]);
        assert_eq!(contents(&store).await, "a=new@2 b=old@1");
    }
}

#[tokio::test]
async fn a_transaction_whose_reply_was_lost_succeeds_whoever_retries_it() {
    // The SDK's own retry keeps the request's token; with one attempt, `Db` retries under a new one.
    for attempts in [2, 1] {
        for fault in [Fault::AppliedThenDropped, Fault::AppliedThen500] {
            let (store, proxy) = behind_proxy(attempts).await;
            proxy.inject([fault]);
            let Revision(revision) = Db::new(Arc::new(store.clone()), 0).commit(&update_both()).await.unwrap();
            let [first, second] = proxy.bodies().try_into().unwrap();
            assert_eq!(first["ClientRequestToken"] == second["ClientRequestToken"], attempts == 2);
            assert_eq!(contents(&store).await, format!("a=new@{revision} b=new@{revision}"));
        }
    }
}

#[tokio::test]
async fn an_answer_that_leaves_the_outcome_open_is_unavailable() {
    for fault in [Fault::AppliedThenDropped, Fault::AppliedThen500, Fault::Rejected("TransactionInProgressException")] {
        let (store, proxy) = behind_proxy(1).await;
        proxy.inject([fault.clone()]);
        let outcome = store.commit(Revision(2), &update_both()).await;
        assert!(matches!(outcome, Err(StoreError::Unavailable(_))), "{fault:?}: {outcome:?}");
    }
}

#[tokio::test]
async fn a_timeout_is_unavailable() {
    let (_, proxy) = behind_proxy(1).await;
    let timeouts = TimeoutConfig::builder().operation_timeout(Duration::from_millis(200)).build();
    let store = dynamo_store(sdk_config(proxy.address).timeout_config(timeouts));
    proxy.inject([Fault::AppliedThenSilent]);
    let outcome = store.commit(Revision(2), &update_both()).await;
    assert!(matches!(&outcome, Err(StoreError::Unavailable(why)) if why.contains("200ms")), "{outcome:?}");
}

#[tokio::test]
async fn a_client_without_time_limits_still_gives_up_on_a_silent_connection() {
    let (store, proxy) = behind_proxy(2).await;
    proxy.inject([Fault::AppliedThenSilent]);
    assert_eq!(store.commit(Revision(2), &[put("a", "new", at(1))]).await, Ok(()));
    assert_eq!(proxy.operations(), ["PutItem"; 2]);
}

#[tokio::test]
async fn throttling_after_a_lost_reply_does_not_claim_that_nothing_was_applied() {
    for fault in [Fault::AppliedThenDropped, Fault::AppliedThen500] {
        let (store, proxy) = behind_proxy(2).await;
        proxy.inject([fault, Fault::Rejected("ThrottlingException")]);
        let outcome = store.commit(Revision(2), &[put("a", "new", at(1))]).await;
        assert!(matches!(&outcome, Err(StoreError::Unavailable(why)) if why.contains("Throttling")), "{outcome:?}");
        assert_eq!(contents(&store).await, "a=new@2 b=old@1");
    }
}

#[tokio::test]
async fn conflicts_and_throttling_of_plain_calls_are_busy() {
    let (store, proxy) = behind_proxy(1).await;
    let codes = [
        "TransactionConflictException",
        "ProvisionedThroughputExceededException",
        "ThrottlingException",
        "RequestLimitExceeded",
    ];
    for code in codes {
        proxy.inject(repeat_n(Fault::Rejected(code), 5));
        let errors = [
            store.commit(Revision(2), &[put("a", "new", at(1))]).await.unwrap_err(),
            store.commit(Revision(2), &[delete("a", at(1))]).await.unwrap_err(),
            store.get(&key("a")).await.unwrap_err(),
            store.get_many(&[key("a")]).await.unwrap_err(),
            store.range(&everything()).await.unwrap_err(),
        ];
        for error in errors {
            assert_eq!(error, StoreError::Busy(format!("DynamoDB table `erpsync`: {code}: injected")));
        }
    }
}

#[tokio::test]
async fn a_cancelled_transaction_is_classified_by_its_reasons() {
    let (store, proxy) = behind_proxy(1).await;
    let busy = |code| StoreError::Busy(format!("DynamoDB table `erpsync`: {code}"));
    let invalid =
        "DynamoDB table `erpsync`: TransactionCanceledException: Transaction cancelled [None, ValidationError]";
    let cases: [(&[&str], _); 6] = [
        (&["None", "TransactionConflict"], busy("TransactionConflict")),
        (&["ThrottlingError", "None"], busy("ThrottlingError")),
        (&["None", "ProvisionedThroughputExceeded"], busy("ProvisionedThroughputExceeded")),
        (&["ConditionalCheckFailed", "TransactionConflict"], busy("TransactionConflict")),
        (&["None", "ConditionalCheckFailed"], StoreError::Unexpected { write: 1 }),
        (&["None", "ValidationError"], StoreError::Refused(invalid.into())),
    ];
    for (reasons, expected) in cases {
        proxy.inject([Fault::Cancelled(reasons)]);
        assert_eq!(store.commit(Revision(2), &update_both()).await, Err(expected));
    }
}

#[tokio::test]
async fn a_commit_through_db_outlasts_conflicts_and_throttling() {
    let (store, proxy) = behind_proxy(1).await;
    let conflict = Fault::Cancelled(&["None", "TransactionConflict"]);
    proxy.inject([conflict.clone(), Fault::Rejected("ThrottlingException"), conflict]);
    let Revision(revision) = Db::new(Arc::new(store.clone()), 0).commit(&update_both()).await.unwrap();
    assert_eq!(proxy.operations().len(), 4);
    assert_eq!(contents(&store).await, format!("a=new@{revision} b=new@{revision}"));
}

#[tokio::test]
async fn unprocessed_keys_are_asked_for_again_and_never_taken_for_absent() {
    let (store, proxy) = behind_proxy(1).await;
    seed(&store, &["d"]).await;
    let keys = ["d", "c", "b", "a"].map(key);
    proxy.inject([Fault::ReadsOnly(1), Fault::ReadsOnly(0), Fault::ReadsOnly(2)]);
    let found: Vec<_> = store.get_many(&keys).await.unwrap().iter().map(Option::is_some).collect();
    assert_eq!(found, [true, false, true, true]);
    assert_eq!(proxy.operations(), ["BatchGetItem"; 4]);

    proxy.inject(repeat_n(Fault::ReadsOnly(0), 10));
    assert!(matches!(store.get_many(&keys).await, Err(StoreError::Busy(_))));
}

#[tokio::test]
async fn a_missing_table_or_right_is_refused_by_name() {
    let (store, proxy) = behind_proxy(1).await;
    proxy.inject([Fault::Rejected("AccessDeniedException")]);
    let denied = StoreError::Refused("DynamoDB table `erpsync`: AccessDeniedException: injected".into());
    assert_eq!(store.get(&key("a")).await, Err(denied));

    let store = DynamoStore::new(Client::from_conf(sdk_config(proxy.emulator).build()), "missing");
    let outcome = store.get(&key("a")).await;
    assert!(
        matches!(&outcome, Err(StoreError::Refused(why)) if why.contains("`missing`: ResourceNotFound")),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn creating_the_table_again_keeps_its_items() {
    let (store, _proxy) = behind_proxy(1).await;
    store.create_table().await.unwrap();
    assert_eq!(contents(&store).await, "a=old@1 b=old@1");
}
