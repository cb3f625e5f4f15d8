//! Limits among several processes on one store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::connector::{Connectors, Fault};
use erpsync_core::store::{Item, ItemKey, MemoryStore, Range, Revision, Store, StoreError, Write};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::support::*;

/// One process's way to the store.
#[derive(Default)]
struct Access {
    store: Arc<MemoryStore>,
    reads: AtomicUsize,
    commits: AtomicUsize,
    is_cut: AtomicBool,
    /// Commits are applied, and then fail.
    loses_replies: AtomicBool,
}

impl Access {
    fn another(&self) -> Arc<Self> {
        Arc::new(Self { store: self.store.clone(), ..Self::default() })
    }
}

fn unless(fails: &AtomicBool) -> Result<(), StoreError> {
    if fails.load(SeqCst) { Err(StoreError::Refused("the line is cut".into())) } else { Ok(()) }
}

#[async_trait]
impl Store for Access {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.reads.fetch_add(1, SeqCst);
        unless(&self.is_cut)?;
        let item = self.store.get(key).await;
        // Lets other workers commit in between.
        tokio::task::yield_now().await;
        item
    }

    async fn get_many(&self, _: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        unreachable!("limits are read one by one")
    }

    async fn range(&self, _: &Range) -> Result<Vec<Item>, StoreError> {
        unreachable!("limits are read one by one")
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        self.commits.fetch_add(1, SeqCst);
        unless(&self.is_cut)?;
        self.store.commit(revision, writes).await?;
        unless(&self.loses_replies)
    }
}

async fn plain(limits: &str) -> (Server, Setup, Arc<Access>) {
    let server = Server::always(200, "[]").await;
    let setup = Setup::plain(&server.url, limits);
    (server, setup, Arc::default())
}

/// Reads until that fails, hands back, and gives how many reads passed.
async fn use_up(worker: Arc<Setup>) -> usize {
    for passed in 0.. {
        if let Err(error) = worker.read().await {
            assert!(matches!(error.fault, Fault::Rationed { .. }), "{error}");
            worker.connectors.release().await;
            return passed;
        }
    }
    unreachable!()
}

/// A server that answers only when it is told to.
struct Counter {
    under_way: AtomicUsize,
    most: AtomicUsize,
    answers: Semaphore,
}

impl Counter {
    async fn start(limits: &str) -> (Arc<Self>, Setup, Arc<Access>) {
        let counter = Arc::new(Self { under_way: 0.into(), most: 0.into(), answers: Semaphore::new(0) });
        let shared = counter.clone();
        let handler = move || async move {
            shared.most.fetch_max(shared.under_way.fetch_add(1, SeqCst) + 1, SeqCst);
            shared.answers.acquire().await.unwrap().forget();
            tokio::time::sleep(Duration::from_millis(10)).await;
            shared.under_way.fetch_sub(1, SeqCst);
            "[]"
        };
        (counter, Setup::plain(&serve(axum::Router::new().fallback(handler)).await, limits), Arc::default())
    }

    fn answer_all(&self) {
        self.answers.add_permits(1 << 20);
    }
}

/// Keeps `at_once` reads under way until it is dropped.
fn busy(worker: &Arc<Setup>, at_once: usize) -> JoinSet<()> {
    let read_on = |worker: Arc<Setup>| async move {
        loop {
            worker.read().await.unwrap();
        }
    };
    std::iter::repeat_n(worker.clone(), at_once).map(read_on).collect()
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..6_000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("waited in vain until {what}");
}

/// The slots of each worker in the connection's record.
async fn slots(access: &Access) -> Vec<u64> {
    let Some(item) = access.store.get(&ItemKey::new("limits#system", "connection")).await.unwrap() else {
        return Vec::new();
    };
    let stored: serde_json::Value = serde_json::from_slice(&item.value).unwrap();
    stored["record"]["shares"].as_array().unwrap().iter().map(|share| share["slots"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn workers_together_get_exactly_the_limit_in_each_window() {
    for limits in ["limits: {per_minute: 50}", "limits: {per_day: 999, per_partition: {per_minute: 50}}"] {
        let (server, setup, access) = plain(limits).await;
        let workers = [(); 3].map(|()| setup.worker(&access));
        for window in 1..=2 {
            workers.iter().cycle().take(9).cloned().map(use_up).collect::<JoinSet<_>>().join_all().await;
            assert_eq!(server.seen().len(), window * 50);
            setup.pass(70);
        }
    }
}

#[tokio::test]
async fn short_lived_workers_use_up_only_what_they_send() {
    let (_, setup, access) = plain("limits: {per_day: 100}").await;
    for _ in 0..20 {
        let worker = setup.worker(&access);
        worker.read().await.unwrap();
        worker.read().await.unwrap();
        worker.connectors.release().await;
    }
    assert_eq!(access.commits.load(SeqCst), 40, "one to claim and one to hand back");
    assert_eq!(use_up(setup.worker(&access)).await, 60);
}

#[tokio::test]
async fn a_dead_workers_small_block_counts_until_its_last_request_can_have_landed() {
    let (_, setup, access) = plain("limits: {per_minute: 100}, timeout: 30s").await;
    let doomed = access.another();
    setup.worker(&doomed).read().await.unwrap();
    doomed.is_cut.store(true, SeqCst);
    setup.pass(10 + 30 + 60 - 10);
    assert_eq!(use_up(setup.worker(&access)).await, 96);
    setup.pass(10);
    assert_eq!(use_up(setup.worker(&access)).await, 4);
}

#[tokio::test]
async fn most_requests_make_no_store_call_and_none_does_without_limits() {
    for (limits, most_commits) in [("limits: {concurrency: 16, per_day: 100000}", 10), ("", 0)] {
        let (_, setup, access) = plain(limits).await;
        let worker = setup.worker(&access);
        for _ in 0..200 {
            worker.read().await.unwrap();
        }
        worker.connectors.release().await;
        assert!(access.commits.load(SeqCst) <= most_commits, "{:?}", access.commits);
        assert!(access.reads.load(SeqCst) <= most_commits * 10, "{:?}", access.reads);
    }
}

#[tokio::test]
async fn nothing_is_sent_on_a_claim_that_the_store_did_not_confirm() {
    let (server, setup, access) = plain("limits: {concurrency: 2, per_day: 50}").await;
    let worker = setup.worker(&access);
    for failure in [&access.is_cut, &access.loses_replies] {
        failure.store(true, SeqCst);
        assert!(!assert_fails(worker.upsert().await, Fault::Unreachable, "the line is cut").may_have_applied);
        failure.store(false, SeqCst);
    }
    assert!(server.seen().is_empty());
    worker.read().await.unwrap();

    access.is_cut.store(true, SeqCst);
    setup.pass(10);
    assert_fails(worker.read().await, Fault::Unreachable, "the line is cut");
    access.is_cut.store(false, SeqCst);
    assert_eq!(use_up(worker).await, 49);
}

#[tokio::test]
async fn a_worker_has_every_slot_until_it_shares_with_a_newcomer() {
    let (counter, setup, access) = Counter::start("limits: {concurrency: 16}").await;
    let (first, second) = (setup.worker(&access), setup.worker(&access));
    let _first = busy(&first, 20);
    eventually("all slots are filled", async || counter.under_way.load(SeqCst) == 16).await;
    let _second = busy(&second, 20);
    eventually("the newcomer waits", async || slots(&access).await == [16, 0]).await;
    counter.answer_all();
    eventually("both have half", async || slots(&access).await == [8, 8]).await;
    second.read().await.unwrap();
    assert_eq!(counter.most.load(SeqCst), 16);
}

#[tokio::test]
async fn workers_take_turns_at_a_single_slot() {
    let (counter, setup, access) = Counter::start("limits: {per_partition: {concurrency: 1}}").await;
    let (first, second) = (setup.worker(&access), setup.worker(&access));
    counter.answer_all();
    first.read().await.unwrap();
    let _first = busy(&first, 3);
    setup.pass(2);
    second.read().await.unwrap();
    second.connectors.release().await;
    first.read().await.unwrap();
    assert_eq!(counter.most.load(SeqCst), 1);
}

#[tokio::test]
async fn a_slow_request_keeps_its_slot_beyond_a_lease() {
    let (counter, setup, access) = Counter::start("limits: {concurrency: 1}").await;
    let own = access.another();
    let _slow = busy(&setup.worker(&own), 1);
    eventually("the request arrives", async || counter.under_way.load(SeqCst) == 1).await;
    for _ in 0..2 {
        let commits = own.commits.load(SeqCst);
        setup.pass(6);
        eventually("the share is renewed", async || own.commits.load(SeqCst) > commits).await;
    }
    let _next = busy(&setup.worker(&access), 1);
    eventually("the newcomer waits", async || slots(&access).await == [1, 0]).await;
    assert_eq!(counter.most.load(SeqCst), 1);
}

#[tokio::test]
async fn slots_are_free_once_their_worker_releases_them_idles_or_is_dead_for_a_lease() {
    let (_, setup, access) = plain("limits: {concurrency: 2}").await;
    let own = access.another();
    let worker = setup.worker(&own);
    worker.read().await.unwrap();
    assert_eq!(slots(&access).await, [2]);
    worker.connectors.release().await;
    assert!(slots(&access).await.is_empty());

    worker.read().await.unwrap();
    eventually("the idle share is handed back", async || slots(&access).await.is_empty()).await;

    worker.read().await.unwrap();
    own.is_cut.store(true, SeqCst);
    setup.pass(10);
    setup.worker(&access).read().await.unwrap();
    assert_eq!(slots(&access).await, [2]);
}

#[tokio::test]
async fn a_retry_after_holds_back_the_partition_in_other_workers() {
    for limits in ["limits: {concurrency: 2}", "limits: {per_partition: {per_day: 100}}"] {
        let answer =
            |seen: &Seen| with_header(reply(if seen.index == 0 { 429 } else { 200 }, "[]"), "retry-after", "120");
        let server = Server::start(answer).await;
        let (setup, access) = (Setup::plain(&server.url, limits), Arc::new(Access::default()));
        let (first, second) = (setup.worker(&access), setup.worker(&access));
        let throttled = Fault::Throttled { until: setup.after(120) };
        assert_fails(first.read().await, throttled, "429");
        first.connectors.release().await;
        assert_fails(second.read().await, throttled, "asked for a wait");
        second.first_page("other").await.unwrap();
        setup.pass(120);
        second.read().await.unwrap();
        assert_eq!(server.seen().len(), 3);
    }
}
