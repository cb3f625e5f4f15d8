//! An ERP and a shop in memory, since requests over a socket cannot follow a virtual clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::administration::{ConsentFlow, Subscription, SubscriptionRequest, SubscriptionState};
use erpsync_core::config::Config;
use erpsync_core::connector::{
    Connectors, Operation, Outgoing, Page, RemoteError, Source, Target, TargetCapabilities, TargetRecord,
};
use erpsync_core::source_time::Position;
use erpsync_core::{Digest, Key};
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

const REQUEST: Duration = Duration::from_millis(200);
const FOR_EACH_ROW: Duration = Duration::from_micros(800);
const ROWS_PER_PAGE: usize = 1000;
/// As long as the position of one of Exact's sync endpoints.
const FEED_POSITION_BYTES: usize = 220;
const TIMESTAMP_BYTES: usize = 60;
/// How long a function keeps what Parameter Store has answered.
const SECRETS_KEPT: Duration = Duration::from_secs(10);

/// What the real connectors' own use of AWS follows from.
#[derive(Default, Serialize)]
pub(crate) struct Traffic {
    source_reads: u64,
    source_requests: u64,
    source_millis: u64,
    pub target_requests: u64,
    secret_reads: u64,
}

#[derive(Default)]
pub(crate) struct State {
    /// By route and partition: the number of each row's last change.
    tables: BTreeMap<(String, String), Vec<u64>>,
    changes: u64,
    secrets_read_at: BTreeMap<&'static str, Instant>,
    pub traffic: Traffic,
}

#[derive(Clone, Default)]
pub(crate) struct Systems(Arc<Mutex<State>>);

impl Systems {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }

    pub(crate) fn add_table(&self, route: &str, partition: &str, rows: usize) {
        self.state().tables.insert((route.into(), partition.into()), vec![0; rows]);
    }

    pub(crate) fn edit(&self, route: &str, partition: &str, row: usize) {
        let state = &mut *self.state();
        state.changes += 1;
        state.tables.get_mut(&(route.into(), partition.into())).expect("the table exists")[row] = state.changes;
    }

    pub(crate) fn use_secrets(&self, names: &[&'static str]) {
        let state = &mut *self.state();
        for name in names {
            if state.secrets_read_at.get(name).is_none_or(|at| at.elapsed() >= SECRETS_KEPT) {
                state.secrets_read_at.insert(name, Instant::now());
                state.traffic.secret_reads += 1;
            }
        }
    }
}

#[async_trait]
impl Connectors for Systems {
    async fn source(&self, config: &Config, route: &str, partition: &str) -> Result<Arc<dyn Source>, RemoteError> {
        let is_feed = config.routes[route].source.has_change_feed;
        self.use_secrets(if is_feed { &["client id", "client secret"] } else { &["ERP token"] });
        Ok(Arc::new(Table { systems: self.clone(), place: (route.into(), partition.into()), is_feed }))
    }

    async fn target(&self, _: &Config, _: &str, _: &str, _: &str) -> Result<Arc<dyn Target>, RemoteError> {
        self.use_secrets(&["shop token"]);
        Ok(Arc::new(self.clone()))
    }

    async fn partitions(&self, _: &Config, _: &str) -> Result<Vec<String>, RemoteError> {
        sleep(REQUEST).await;
        Ok(self.state().tables.keys().map(|(_, partition)| partition.clone()).collect())
    }

    async fn probe(&self, _: &Config, _: &str, _: &str) -> Result<(), RemoteError> {
        Ok(())
    }

    async fn consent(&self, _: &Config, _: &str) -> Result<Arc<dyn ConsentFlow>, RemoteError> {
        Ok(Arc::new(self.clone()))
    }

    /// No subscription lapses.
    async fn subscribe(&self, _: &Config, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>, RemoteError> {
        Ok(wanted.topics.iter().map(|topic| Subscription::new(topic, Ok(SubscriptionState::Kept))).collect())
    }
}

/// Consent has been given.
#[async_trait]
impl ConsentFlow for Systems {
    fn url(&self, redirect_uri: &str, _: &str) -> String {
        redirect_uri.into()
    }

    async fn exchange(&self, _: &str, _: &str) -> Result<(), RemoteError> {
        Ok(())
    }

    async fn why_needed(&self) -> Result<Option<String>, RemoteError> {
        Ok(None)
    }

    async fn keep_alive(self: Arc<Self>) -> Result<(), RemoteError> {
        Ok(())
    }
}

struct Table {
    systems: Systems,
    place: (String, String),
    /// Like a sync endpoint of Exact: it has a request for deletes, and no read by key.
    is_feed: bool,
}

fn row(number: usize, change: u64) -> Bytes {
    let text = Digest::of(&number.to_le_bytes()).0;
    let values = format!(r#""Description":"{text:x}{text:o}","Amount":{change}.50,"Timestamp":{change}"#);
    format!(r#"{{"ID":"{number}",{values},"ModifiedAt":"2027-01-01T00:00:00Z"}}"#).into()
}

impl Table {
    async fn request(&self, begins: bool, rows: usize) {
        let requests = 1 + u32::from(begins && self.is_feed);
        let time = REQUEST * requests + FOR_EACH_ROW * rows as u32;
        sleep(time).await;
        let traffic = &mut self.systems.state().traffic;
        traffic.source_reads += u64::from(begins);
        traffic.source_requests += u64::from(requests);
        traffic.source_millis += time.as_millis() as u64;
    }
}

#[async_trait]
impl Source for Table {
    fn reads_changes(&self) -> bool {
        true
    }

    fn keys_per_read(&self) -> usize {
        if self.is_feed { 0 } else { 20 }
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page, RemoteError> {
        let after: Option<u64> = match since {
            Some(Position::Token(token)) => token.parse().ok(),
            _ => None,
        };
        let first = cursor.and_then(Value::as_u64).unwrap_or(0) as usize;
        let page = {
            let state = self.systems.state();
            let rows = state.tables[&self.place].iter().enumerate().skip(first);
            let mut changed = rows.filter(|(_, change)| Some(**change) > after);
            let rows = changed.by_ref().take(ROWS_PER_PAGE).map(|(number, change)| row(number, *change)).collect();
            let next = changed.next().map(|(number, _)| Value::from(number));
            let width = if self.is_feed { FEED_POSITION_BYTES } else { TIMESTAMP_BYTES };
            let position = next.is_none().then(|| format!("{:0width$}", state.changes));
            Page { rows, next, position, request: "GET /rows".into(), ..Page::default() }
        };
        self.request(cursor.is_none(), page.rows.len()).await;
        Ok(page)
    }

    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, RemoteError> {
        self.request(true, keys.len()).await;
        let state = self.systems.state();
        let find = |key: &Key| key.as_str().parse().ok().map(|at: usize| row(at, state.tables[&self.place][at]));
        Ok(keys.iter().map(find).collect())
    }
}

#[async_trait]
impl Target for Systems {
    fn capabilities(&self) -> TargetCapabilities {
        TargetCapabilities { upserts: true, finds: false, updates: false, deletes: true, concurrency: 4 }
    }

    fn own_id(&self, key: &Key, _: &Value) -> Result<Option<Value>, RemoteError> {
        Ok(Some(key.as_str().into()))
    }

    fn recall(&self, _: &Value) -> Value {
        Value::Null
    }

    async fn find(&self, _: Outgoing<'_>) -> Result<Vec<TargetRecord>, RemoteError> {
        Ok(Vec::new())
    }

    async fn write(&self, _: Operation, _: Outgoing<'_>) -> Result<TargetRecord, RemoteError> {
        sleep(REQUEST).await;
        self.state().traffic.target_requests += 1;
        Ok(TargetRecord::default())
    }
}
