//! The router on a store in memory, with one connection `erp`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::http::Request;
use erpsync_core::configs::{Revisions, SavedConfig};
use erpsync_core::events::{Batch, DueBatch, Event};
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, JobQueue, PlatformError, Secrets};
use erpsync_core::store::{Db, Expect, Item, ItemKey, MemoryStore, Range, Revision, Store, StoreError, Write};
use erpsync_hooks::Platform;
use jiff::Timestamp;
use tower::ServiceExt;

pub(crate) const NOW: i64 = 1_800_000_000;
pub(crate) const EVENT: &str = r#"{"entity": "Items", "key": "Café-1"}"#;
pub(crate) const TOKEN: &str = "hunter2+/=";

#[derive(Default)]
pub(crate) struct World {
    store: MemoryStore,
    commits: Mutex<usize>,
    pub secret: Mutex<Option<String>>,
    pub messages: Mutex<Vec<JobId>>,
    pub store_is_down: AtomicBool,
    pub queue_is_down: AtomicBool,
}

pub(crate) struct Site {
    pub world: Arc<World>,
    router: Router,
}

impl Site {
    pub(crate) async fn with_token(events: &str, trigger: &str) -> Self {
        Self::new(&format!("scheme: token, {events}"), TOKEN, trigger).await
    }

    pub(crate) async fn new(webhook: &str, secret: &str, trigger: &str) -> Self {
        let text = format!(
            r#"version: 1
connections:
  erp: {{type: odata, url: "https://erp.example.com", webhook: {{secret: "${{secrets.HOOK}}", {webhook}}}}}
  shop: {{type: rest, url: "https://shop.example.com"}}
routes:
  items: {{source: {{connection: erp, entity: Items, key: Code}}, triggers: [{{event: changed, {trigger}}}]}}"#
        );
        let config =
            erpsync_config::check(erpsync_systems::SYSTEMS, "", &text, &mut |_| Err(String::new())).unwrap().config;
        let world = Arc::new(World { secret: Mutex::new(Some(secret.into())), ..World::default() });
        let mut writes =
            SavedConfig { file: String::new(), text, files: Default::default(), applied_at: world.now(), config }
                .writes(1);
        let revisions = Revisions { latest: 1, active: Some(1), ..Revisions::default() };
        writes.push(Write::put(Revisions::item_key(), &revisions, Expect::Absent));
        world.store.commit(Revision(0), &writes).await.unwrap();
        let platform = Platform {
            store: world.clone(),
            secrets: world.clone(),
            queue: world.clone(),
            clock: world.clone(),
            formats: &[],
            seed: 1,
        };
        Self { world, router: erpsync_hooks::router(platform) }
    }

    /// Also checks that a refusal stores and sends nothing.
    pub(crate) async fn post(&self, uri: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> (u16, String) {
        let effects = || (*self.world.commits.lock().unwrap(), self.world.messages.lock().unwrap().len());
        let before = effects();
        let request = headers.iter().fold(Request::post(uri), |request, (name, value)| request.header(*name, *value));
        let response = self.router.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap();
        let status = response.status().as_u16();
        assert!(status == 202 || effects() == before, "{status} had an effect");
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8(body.into()).unwrap())
    }

    pub(crate) async fn send(&self, body: impl Into<Body>) -> (u16, String) {
        self.post("/hooks/erp", &[("authorization", &format!("Bearer {TOKEN}"))], body).await
    }

    /// Takes the stored events out.
    pub(crate) async fn take_events(&self) -> Vec<Event> {
        let (db, mut events) = (Db::new(self.world.clone(), 2), Vec::new());
        for stored in db.range::<DueBatch>(&DueBatch::range("erp", 1000)).await.unwrap() {
            let Batch::Received(received) = stored.record.batch else { panic!("not a received batch") };
            events.extend(received);
            db.commit(&[Write::delete(stored.key, Expect::Anything)]).await.unwrap();
        }
        events
    }
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(NOW).unwrap()
    }
}

#[async_trait]
impl Secrets for World {
    async fn get(&self, name: &str) -> Result<Option<String>, PlatformError> {
        Ok(self.secret.lock().unwrap().clone().filter(|_| name == "HOOK"))
    }

    async fn set(&self, _: &str, _: &str) -> Result<(), PlatformError> {
        panic!("receiving a webhook sets no secret")
    }
}

#[async_trait]
impl JobQueue for World {
    async fn send(&self, job: &JobId, _: Duration) -> Result<(), PlatformError> {
        if self.queue_is_down.load(Ordering::Relaxed) {
            return Err(PlatformError("the queue is down".into()));
        }
        self.messages.lock().unwrap().push(job.clone());
        Ok(())
    }
}

#[async_trait]
impl Store for World {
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
        if self.store_is_down.load(Ordering::Relaxed) {
            return Err(StoreError::Unavailable("table-7 is down".into()));
        }
        *self.commits.lock().unwrap() += 1;
        self.store.commit(revision, writes).await
    }
}
