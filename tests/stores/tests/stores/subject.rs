//! An empty store of each kind, and shorthand for using one.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use aws_sdk_dynamodb::config::{BehaviorVersion, Builder, Credentials, Region};
use aws_sdk_dynamodb::{Client, Config};
use erpsync_aws::DynamoStore;
use erpsync_core::store::{Expect, ItemKey, MemoryStore, Range, Revision, Store, Write};
use erpsync_local::SqliteStore;
use tokio::net::TcpListener;

pub(crate) const COLLECTION: &str = "things";
pub(crate) const TABLE: &str = "erpsync";

pub(crate) struct Subject {
    store: Arc<dyn Store>,
    connect: Box<dyn Fn() -> Arc<dyn Store> + Send + Sync>,
}

impl Subject {
    fn new(connect: impl Fn() -> Arc<dyn Store> + Send + Sync + 'static) -> Self {
        Self { store: connect(), connect: Box::new(connect) }
    }

    pub(crate) async fn memory() -> Self {
        let store = Arc::new(MemoryStore::default());
        Self::new(move || store.clone())
    }

    pub(crate) async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(move || Arc::new(SqliteStore::open(&folder.path().join("store.db")).unwrap()))
    }

    pub(crate) async fn dynamodb() -> Self {
        let store = dynamo_store(sdk_config(start_dynoxide().await));
        Self::new(move || Arc::new(store.clone()))
    }

    /// The same items as another process would reach them.
    pub(crate) fn connect(&self) -> Arc<dyn Store> {
        (self.connect)()
    }
}

impl Deref for Subject {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

/// Starts a DynamoDB emulator that holds an empty table, and ends with the test's runtime.
pub(crate) async fn start_dynoxide() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(dynoxide::server::serve_on(listener, dynoxide::Database::memory().unwrap()));
    dynamo_store(sdk_config(address)).create_table().await.unwrap();
    address
}

pub(crate) fn sdk_config(address: SocketAddr) -> Builder {
    Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("test", "test", None, None, "tests"))
        .endpoint_url(format!("http://{address}"))
}

pub(crate) fn dynamo_store(config: Builder) -> DynamoStore {
    DynamoStore::new(Client::from_conf(config.build()), TABLE)
}

pub(crate) fn key(name: &str) -> ItemKey {
    ItemKey::new(COLLECTION, name)
}

pub(crate) fn at(revision: u64) -> Expect {
    Expect::Revision(Revision(revision))
}

pub(crate) fn put(name: &str, value: impl Into<Vec<u8>>, expect: Expect) -> Write {
    Write { key: key(name), expect, value: Some(value.into()) }
}

pub(crate) fn delete(name: &str, expect: Expect) -> Write {
    Write::delete(key(name), expect)
}

pub(crate) fn everything() -> Range {
    Range { collection: COLLECTION.into(), limit: usize::MAX, ..Range::default() }
}

/// Stores each name at revision 1 with the value `old`.
pub(crate) async fn seed(store: &dyn Store, names: &[impl AsRef<str>]) {
    for names in names.chunks(100) {
        let writes: Vec<_> = names.iter().map(|name| put(name.as_ref(), "old", Expect::Absent)).collect();
        store.commit(Revision(1), &writes).await.unwrap();
    }
}

pub(crate) async fn names(store: &dyn Store, range: &Range) -> Vec<String> {
    store.range(range).await.unwrap().into_iter().map(|item| item.key.name).collect()
}

/// Every item as `name=value@revision`.
pub(crate) async fn contents(store: &dyn Store) -> String {
    let items = store.range(&everything()).await.unwrap().into_iter();
    let shown = items.map(|item| format!("{}={}@{}", item.key.name, item.value.escape_ascii(), item.revision.0));
    shown.collect::<Vec<_>>().join(" ")
}
