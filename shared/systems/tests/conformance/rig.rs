//! A twin with the connectors that talk to it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::connector::RemoteError;
use erpsync_core::store::MemoryStore;
use erpsync_sandbox::{Fault, Request, Script, Server};
use serde_json::{Value, json};

use super::System;
use crate::http::support::Setup;

pub(super) const HOUR: u32 = 3600;

pub(crate) struct Rig {
    pub(super) system: System,
    pub(super) setup: Arc<Setup>,
    store: Arc<MemoryStore>,
}

impl Rig {
    /// `target` is the route's whole member, or empty.
    pub(super) async fn new(system: System, target: &str) -> Self {
        let store = Arc::new(MemoryStore::default());
        let setup = Setup::new(system.kind, &system.url, &system.connection, &system.source, target).worker(&store);
        for (name, value) in &system.secrets {
            setup.set_secret(name, value).await;
        }
        system.twin.server().clock().set(setup.after(0));
        Self { system, setup, store }
    }

    /// It shares only the store.
    pub(super) fn another_process(&self) -> Arc<Setup> {
        self.setup.worker(&self.store)
    }

    pub(super) fn server(&self) -> &Server {
        self.twin.server()
    }

    /// Moves both clocks.
    pub(super) fn pass(&self, seconds: u32) {
        self.setup.pass(seconds.into());
        self.server().clock().advance(Duration::from_secs(seconds.into()));
    }

    pub(super) fn add(&self, code: &str) -> Key {
        Key::new(self.twin.put(self.record(code, "new")))
    }

    pub(super) fn rename(&self, key: &Key, name: &str) {
        self.twin.edit(key.as_str(), json!({self.fields.name: name}));
    }

    /// Lets logins and `$metadata` pass.
    pub(super) fn strike_records(&self, fault: Fault) -> Script {
        self.server().when(concerns_records).then(fault)
    }

    pub(super) fn strike_writes(&self, fault: Fault) -> Script {
        self.server().when(|request| request.method != "GET" && concerns_records(request)).then(fault)
    }

    pub(super) async fn spoil_secrets(&mut self) {
        for (name, value) in &mut self.system.secrets {
            *value = format!("wrong-{}", value.chars().rev().collect::<String>());
            self.setup.set_secret(name, value).await;
        }
    }

    /// The configured ones, and the tokens and sessions that requests have carried.
    fn secrets(&self) -> Vec<String> {
        let carried = self.server().log().into_iter().filter_map(|exchange| {
            let header = |name| exchange.request.header(name);
            let token = header("authorization").and_then(|it| it.strip_prefix("Bearer ").or(it.strip_prefix("Basic ")));
            let session = header("cookie").and_then(|it| it.split("; ").find_map(|it| it.strip_prefix("B1SESSION=")));
            token.or(session).map(str::to_owned)
        });
        let mut secrets: Vec<String> = self.secrets.iter().map(|(_, value)| value.clone()).chain(carried).collect();
        secrets.sort();
        secrets.dedup();
        secrets
    }

    /// From now on, each request gets an error that quotes every secret, as a careless gateway's would.
    pub(super) fn echo_secrets(&self) {
        let message = format!("Cannot handle {}", self.secrets().join(" and "));
        let body = json!({"error": {"code": "Echo", "message": message}, "error_description": message});
        self.server().clear_faults();
        self.server().when(|_| true).then(Fault::reply(422, &[], &body.to_string()));
    }

    #[track_caller]
    pub(super) fn assert_hides_secrets(&self, shown: &impl std::fmt::Debug) {
        let shown = format!("{shown:?}");
        for secret in self.secrets() {
            let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            assert!(!shown.contains(&secret) && !shown.contains(&encoded), "`{secret}` is in {shown}");
        }
    }

    #[track_caller]
    pub(super) fn assert_kept_the_rules(&self) {
        assert_eq!(self.twin.violations(), Vec::<String>::new());
    }
}

impl Deref for Rig {
    type Target = System;

    fn deref(&self) -> &System {
        &self.system
    }
}

fn concerns_records(request: &Request) -> bool {
    !["/Login", "/token", "/$metadata"].iter().any(|end| request.path.ends_with(end))
}

/// Some systems write numbers as text.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[track_caller]
pub(super) fn error_of<T: std::fmt::Debug>(outcome: Result<T, RemoteError>, cause: &str) -> RemoteError {
    outcome.expect_err(&format!("{cause} should be an error"))
}
