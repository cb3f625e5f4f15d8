//! OData and REST systems as sources and targets.
//!
//! [`HttpConnectors`] is the only entry. `http` is the one client, `paging` holds the ways through a
//! list that no system owns, and each protocol has a folder.

mod http;
mod json;
mod odata;
mod paging;
mod rest;
mod system;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use erpsync_core::config::{Config, Connection, ConnectionKind, Route, Writes};
use erpsync_core::connector::{Connectors, Fault, RemoteError, Source, Target};
use erpsync_core::platform::{Clock, Secrets};
use erpsync_core::store::Db;

use crate::http::Claims;
use crate::odata::{ODataSource, ODataTarget};
use crate::rest::{RestSource, RestTarget};
use crate::system::{Partition, System};

/// Opens `odata` and `rest` connections. Stated limits hold among all that share a store.
pub struct HttpConnectors {
    secrets: Arc<dyn Secrets>,
    claims: Arc<Claims>,
    systems: Mutex<HashMap<String, Arc<System>>>,
}

impl HttpConnectors {
    /// `db` needs a seed of its own.
    pub fn new(secrets: Arc<dyn Secrets>, clock: Arc<dyn Clock>, db: Db) -> Self {
        Self { secrets, claims: Arc::new(Claims::new(db, clock)), systems: Mutex::default() }
    }

    async fn open(&self, config: &Config, name: &str, partition: &str) -> Result<Arc<Partition>, RemoteError> {
        let connection = connection(config, name)?;
        let secrets = self.secrets_of(name, connection).await?;
        let mut systems = lock(&self.systems);
        let system = match systems.get(name) {
            Some(known) if known.is_made_of(connection, &secrets) => known.clone(),
            outdated => {
                let system = Arc::new(System::new(name, connection, secrets, &self.claims, outdated.map(Arc::as_ref)));
                systems.insert(name.to_owned(), system.clone());
                system
            }
        };
        drop(systems);
        system.partition(partition)
    }

    async fn secrets_of(&self, name: &str, connection: &Connection) -> Result<BTreeMap<String, String>, RemoteError> {
        let mut values = BTreeMap::new();
        for secret in erpsync_config::secrets_of(connection) {
            let unreadable = |error| RemoteError::new(Fault::Unreachable, format!("secret `{secret}`: {error}"));
            let Some(value) = self.secrets.get(&secret).await.map_err(unreadable)? else {
                let mend = format!("run `erpsync secret set {secret}` or set ERPSYNC_SECRET_{secret}");
                let message = format!("connection `{name}` needs the secret `{secret}`, which is not set: {mend}");
                return Err(RemoteError::new(Fault::Access, message));
            };
            values.insert(secret, value);
        }
        Ok(values)
    }
}

#[async_trait]
impl Connectors for HttpConnectors {
    async fn source(&self, config: &Config, name: &str, partition: &str) -> Result<Arc<dyn Source>, RemoteError> {
        let source = &route(config, name)?.source;
        let connection = connection(config, &source.connection)?;
        let opened = self.open(config, &source.connection, partition).await?;
        Ok(match connection.kind {
            ConnectionKind::Odata => {
                Arc::new(ODataSource::new(opened.odata.clone(), source, partition, connection.zone())?)
            }
            ConnectionKind::Rest => {
                Arc::new(RestSource::new(opened.client.clone(), source, partition, connection.zone())?)
            }
            ConnectionKind::Sqs => return Err(refused("a queue can only be drained")),
        })
    }

    async fn target(
        &self,
        config: &Config,
        name: &str,
        partition: &str,
        target_partition: &str,
    ) -> Result<Arc<dyn Target>, RemoteError> {
        let target = route(config, name)?.target.as_ref();
        let target = target.ok_or_else(|| refused(format!("route `{name}` has no target")))?;
        let concurrency = connection(config, &target.connection)?.concurrency();
        let opened = self.open(config, &target.connection, target_partition).await?;
        if let Writes::Entity { entity, matches, .. } = &target.writes {
            let service = opened.odata.clone();
            return Ok(Arc::new(ODataTarget::new(service, target, entity, matches, partition, concurrency)?));
        }
        Ok(Arc::new(RestTarget::new(opened.client.clone(), target, partition, concurrency, config.is_linked_to(name))?))
    }

    async fn probe(&self, config: &Config, name: &str, partition: &str) -> Result<(), RemoteError> {
        let opened = self.open(config, name, partition).await?;
        let reader = config.routes.iter().find(|(_, route)| route.source.connection == name);
        match (connection(config, name)?.kind, reader) {
            (ConnectionKind::Odata, _) => opened.odata.probe().await,
            (ConnectionKind::Sqs, _) => Err(refused("a queue can only be drained")),
            (ConnectionKind::Rest, None) => rest::probe(&opened.client).await,
            (ConnectionKind::Rest, Some((route, _))) => {
                self.source(config, route, partition).await?.read_page(None, None).await.map(drop)
            }
        }
    }

    async fn rest(&self) {
        self.claims.hand_back().await;
    }
}

fn connection<'a>(config: &'a Config, name: &str) -> Result<&'a Connection, RemoteError> {
    config.connections.get(name).ok_or_else(|| refused(format!("there is no connection `{name}`")))
}

fn route<'a>(config: &'a Config, name: &str) -> Result<&'a Route, RemoteError> {
    config.routes.get(name).ok_or_else(|| refused(format!("there is no route `{name}`")))
}

/// A request that cannot be built.
fn refused(cause: impl ToString) -> RemoteError {
    RemoteError::new(Fault::Refused, cause.to_string())
}

/// What these locks guard is valid after every single step, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
