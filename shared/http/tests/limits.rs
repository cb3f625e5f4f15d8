use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use erpsync_core::connector::Fault;
use tokio::task::JoinSet;

use super::support::*;

#[tokio::test]
async fn no_window_holds_more_requests_than_the_limit() {
    let server = Server::always(200, "[]").await;
    let setup = Setup::plain(&server.url, "limits: {per_minute: 2, per_day: 3}");
    setup.read().await.unwrap();
    setup.pass(40);
    setup.first_page("other").await.unwrap();
    assert_fails(setup.read().await, Fault::Rationed { until: setup.after(20) }, "`per_minute`");
    setup.pass(19);
    setup.read().await.expect("a wait of a second is slept");
    // A day's requests are counted in groups, which end with the last request that the ledger has heard of.
    let refused = setup.read().await.map(drop).unwrap_err();
    let day_later = setup.after(86_400 - 59)..=setup.after(86_400);
    assert!(matches!(refused.fault, Fault::Rationed { until } if day_later.contains(&until)), "{refused}");
    assert!(refused.message.contains("`per_day`"), "{refused}");
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn a_partition_has_its_own_limit_which_outlives_a_changed_secret() {
    let server = Server::always(200, "[]").await;
    let setup = Setup::plain(&server.url, "limits: {per_partition: {per_minute: 1}}, headers: {K: '${secrets.K}'}");
    setup.set_secret("K", "first").await;
    setup.first_page("a").await.unwrap();
    setup.first_page("b").await.unwrap();
    setup.set_secret("K", "second").await;
    assert_fails(setup.first_page("a").await, Fault::Rationed { until: setup.after(60) }, "`per_minute`");
}

#[tokio::test]
async fn no_more_requests_are_under_way_than_allowed() {
    for (limits, allowed) in
        [("", 4), ("limits: {concurrency: 2}", 2), ("limits: {per_partition: {concurrency: 6}}", 6)]
    {
        let counts = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0), tokio::sync::Barrier::new(allowed)));
        let shared = counts.clone();
        let handler = move || async move {
            let (under_way, most, all_there) = &*shared;
            most.fetch_max(under_way.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            all_there.wait().await;
            tokio::time::sleep(Duration::from_millis(20)).await;
            under_way.fetch_sub(1, Ordering::SeqCst);
            "[]"
        };
        let setup = Arc::new(Setup::plain(&serve(axum::Router::new().fallback(handler)).await, limits));
        let reads = std::iter::repeat_n(setup, 12).map(|setup| async move { setup.read().await.is_ok() });
        assert_eq!(reads.collect::<JoinSet<_>>().join_all().await, [true; 12]);
        assert_eq!(counts.1.load(Ordering::SeqCst), allowed);
    }
}

#[tokio::test]
async fn a_long_retry_after_holds_back_its_partition_only() {
    for (status, stated, seconds) in
        [(429, "120", 120), (503, "Thu, 01 Jan 2026 00:05:00 GMT", 300), (429, "9999999999999999999999", 86_400)]
    {
        let server = Server::start(move |seen| {
            let answer = with_header(reply(if seen.index == 0 { status } else { 200 }, "[]"), "retry-after", stated);
            with_header(answer, "date", "Thu, 01 Jan 2026 00:00:00 GMT")
        })
        .await;
        let setup = Setup::plain(&server.url, "");
        let throttled = Fault::Throttled { until: setup.after(seconds) };
        assert!(!assert_fails(setup.upsert().await, throttled, &status.to_string()).may_have_applied);
        assert_fails(setup.read().await, throttled, "asked for a wait");
        let page = setup.first_page("other").await.unwrap();
        assert_eq!(page.clock.unwrap().to_string(), "2026-01-01T00:00:00Z");
        setup.pass(seconds);
        setup.read().await.unwrap();
        assert_eq!(server.seen().len(), 3);
    }
}

#[tokio::test]
async fn a_429_that_stays_is_a_wait() {
    let setup = Setup::plain(&Server::always(429, "").await.url, "");
    assert_fails(setup.read().await, Fault::Throttled { until: setup.after(10) }, "429");
}
