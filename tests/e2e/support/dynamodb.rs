//! An engine whose store is DynamoDB, which the program reaches with `--url`.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use erpsync_api::{Level, NewToken};
use erpsync_aws::{Account, Variables};
use erpsync_core::platform::SystemClock;
use erpsync_core::store::{Db, Store};
use erpsync_engine::{Engine, LocalWorkers, Platform, ReadSizes};
use erpsync_local::DataFolder;
use erpsync_systems::Registry;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// The API, the workers and a DynamoDB emulator, which all end with the runtime.
pub(super) struct Deployment {
    url: String,
    token: String,
    _runtime: Runtime,
}

impl Deployment {
    pub(super) fn start(project: &Path) -> Self {
        let runtime = Runtime::new().expect("a runtime");
        let (url, token) = runtime.block_on(async {
            let (engine, workers) = engine(empty_table().await, &project.join("host"));
            let admin =
                NewToken { name: "admin".into(), configuration: Level::Full, execution: Level::Full, expires: None };
            let token = erpsync_api::create_token(&engine, admin).await.expect("a first token").token;
            let (listener, url) = listen().await;
            tokio::spawn(axum::serve(listener, erpsync_api::guarded_router(engine.clone())).into_future());
            tokio::spawn(workers.serve_until(engine, std::future::pending()));
            (url, token)
        });
        Self { url, token, _runtime: runtime }
    }

    pub(super) fn direct(&self, program: &mut Command) {
        program.args(["--url", &self.url]).env("ERPSYNC_TOKEN", &self.token);
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("its address"));
    (listener, url)
}

async fn empty_table() -> Arc<dyn Store> {
    let (listener, url) = listen().await;
    tokio::spawn(dynoxide::server::serve_on(listener, dynoxide::Database::memory().expect("an empty database")));
    let variables = [
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_ENDPOINT_URL", &url),
    ];
    let variables = Variables(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
    let store = Account::new(&variables).expect("the variables suffice").store("erpsync");
    store.create_table().await.expect("the table is made");
    Arc::new(store)
}

/// Rows and secrets stay in a folder.
fn engine(store: Arc<dyn Store>, folder: &Path) -> (Arc<Engine>, LocalWorkers) {
    let DataFolder { objects, secrets, .. } = DataFolder::open(folder).expect("a data folder");
    let ((queue, workers), clock) = (LocalWorkers::new(), Arc::new(SystemClock));
    let connectors = Registry::new(secrets.clone(), clock.clone(), Db::new(store.clone(), 1));
    let platform = Platform {
        store,
        objects,
        queue: Arc::new(queue),
        connectors: Arc::new(connectors),
        secrets,
        clock,
        notices: None,
        systems: erpsync_systems::SYSTEMS,
        seed: 2,
        sizes: ReadSizes::default(),
        expiring: erpsync_api::EXPIRING.into(),
    };
    (Arc::new(Engine::new(platform)), workers)
}
