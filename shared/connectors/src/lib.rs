//! OData and REST services, and the named systems, as sources and targets; PostgreSQL as a mirror.
//!
//! [`HttpConnectors`] is the only entry. `http` is the one client, `paging` holds the ways through a
//! list that no system owns, and each protocol and named system has a folder.

mod business_central;
mod erp;
mod exact;
mod gather;
mod http;
mod json;
mod magento;
mod meaning;
mod odata;
mod paging;
mod postgres;
mod rest;
mod sap;
mod system;
mod tls;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use erpsync_core::administration::Administration;
use erpsync_core::config::{Config, Connection, ConnectionKind, Feed, Route, Writes};
use erpsync_core::connector::{Connectors, Fault, Queue, RemoteError, Source, SqsQueues, Target};
use erpsync_core::mirror::Table;
use erpsync_core::platform::{Clock, Secrets};
use erpsync_core::store::Db;
use reqwest::Method;

use crate::http::Claims;
use crate::magento::{MagentoSource, MagentoTarget};
pub use crate::odata::{EntitySet, Outline, SetField, TimeKind};
use crate::odata::{ODataSource, ODataTarget};
use crate::postgres::{Database, PostgresTable, Writers};
use crate::rest::{Memory, RestSource, RestTarget};
use crate::system::{Partition, System};

/// Opens every connection. Limits, sessions and tokens hold among all that share a store.
pub struct HttpConnectors {
    secrets: Arc<dyn Secrets>,
    db: Db,
    claims: Arc<Claims>,
    systems: Mutex<HashMap<String, Arc<System>>>,
    sqs: Option<Box<dyn SqsQueues>>,
}

impl HttpConnectors {
    /// `db` needs a seed of its own.
    pub fn new(secrets: Arc<dyn Secrets>, clock: Arc<dyn Clock>, db: Db) -> Self {
        Self { secrets, claims: Arc::new(Claims::new(db.clone(), clock)), db, systems: Mutex::default(), sqs: None }
    }

    pub fn with_sqs(self, sqs: impl SqsQueues + 'static) -> Self {
        Self { sqs: Some(Box::new(sqs)), ..self }
    }

    fn sqs(&self, name: &str) -> Result<&dyn SqsQueues, RemoteError> {
        self.sqs.as_deref().ok_or_else(|| {
            refused(format!(
                "connection `{name}` is an SQS queue, and this erpsync was built without SQS; \
                 in its source folder, run `cargo install --locked --path cli --features sqs`"
            ))
        })
    }

    async fn open(&self, config: &Config, name: &str, partition: &str) -> Result<Arc<Partition>, RemoteError> {
        self.system(config, name).await?.partition(partition)
    }

    /// A system may quote what it was sent, so its messages are kept free of the credentials written in the route.
    async fn open_for(
        &self,
        route: &Route,
        config: &Config,
        name: &str,
        partition: &str,
    ) -> Result<Arc<Partition>, RemoteError> {
        let opened = self.open(config, name, partition).await?;
        opened.client.scrubber.learn_written(erpsync_config::written_in_route(route));
        Ok(opened)
    }

    async fn system(&self, config: &Config, name: &str) -> Result<Arc<System>, RemoteError> {
        let connection = connection(config, name)?;
        let secrets = self.secrets_of(name, connection).await?;
        let mut systems = lock(&self.systems);
        Ok(match systems.get(name) {
            Some(known) if known.is_made_of(connection, &secrets) => known.clone(),
            outdated => {
                let system = Arc::new(System::new(name, connection, secrets, &self.claims, outdated.map(Arc::as_ref)));
                systems.insert(name.to_owned(), system.clone());
                system
            }
        })
    }

    async fn database(&self, config: &Config, name: &str) -> Result<Database, RemoteError> {
        let connection = connection(config, name)?;
        Database::connect(name, connection, &self.secrets_of(name, connection).await?).await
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
        if source.feed != Feed::Read {
            return Err(refused(format!("route `{name}` cannot be read, since its records are handed in")));
        }
        let connection = connection(config, &source.connection)?;
        let opened = self.open_for(route(config, name)?, config, &source.connection, partition).await?;
        Ok(match connection.kind {
            ConnectionKind::ExactOnline if source.has_change_feed => {
                Arc::new(exact::SyncSource::new(opened.odata.clone(), opened.moves.clone(), source, partition)?)
            }
            ConnectionKind::Magento => {
                Arc::new(MagentoSource::new(opened.shop.clone(), source, partition, connection.zone())?)
            }
            ConnectionKind::Odata
            | ConnectionKind::SapB1
            | ConnectionKind::ExactOnline
            | ConnectionKind::BusinessCentral => {
                Arc::new(ODataSource::new(opened.odata.clone(), source, partition, connection.zone())?)
            }
            ConnectionKind::Rest => {
                let memory = Memory::new(self.db.clone(), connection, source);
                Arc::new(RestSource::new(opened.client.clone(), source, partition, connection.zone(), memory)?)
            }
            ConnectionKind::Sqs | ConnectionKind::Postgres => return Err(refused("this connection cannot be read")),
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
        let opened = self.open_for(route(config, name)?, config, &target.connection, target_partition).await?;
        if let Writes::Entity { entity, matches, .. } = &target.writes {
            if connection(config, &target.connection)?.kind == ConnectionKind::Magento {
                let (shop, db) = (opened.shop.clone(), self.db.clone());
                return Ok(Arc::new(MagentoTarget::new(shop, db, target, entity, matches, partition, concurrency)?));
            }
            let service = opened.odata.clone();
            return Ok(Arc::new(ODataTarget::new(service, target, entity, matches, partition, concurrency)?));
        }
        Ok(Arc::new(RestTarget::new(opened.client.clone(), target, partition, concurrency, config.is_linked_to(name))?))
    }

    async fn table(&self, config: &Config, name: &str) -> Result<Box<dyn Table>, RemoteError> {
        let mirror = route(config, name)?.mirror.as_ref();
        let mirror = mirror.ok_or_else(|| refused(format!("route `{name}` has no table")))?;
        let database = self.database(config, &mirror.connection).await?;
        Ok(Box::new(PostgresTable::open(database, mirror, Writers::of(self, config, name, mirror).await).await?))
    }

    async fn queue(&self, config: &Config, name: &str, partition: &str) -> Result<Arc<dyn Queue>, RemoteError> {
        let source = &route(config, name)?.source;
        let connection = connection(config, &source.connection)?;
        if connection.kind == ConnectionKind::Sqs {
            return self.sqs(&source.connection)?.queue(&source.connection, connection);
        }
        let client = self.open_for(route(config, name)?, config, &source.connection, partition).await?.client.clone();
        rest::queue::open(client, connection, source, (name, partition), &self.db)
    }

    async fn partitions(&self, config: &Config, name: &str) -> Result<Vec<String>, RemoteError> {
        let request = connection(config, name)?.listing.as_ref().and_then(|listing| listing.request.as_ref());
        let Some(request) = request else { return self.companies(config, name).await };
        let (client, url) = self.system(config, name).await?.lister(&request.url)?;
        rest::companies::names(&client, &url, request).await
    }

    async fn probe(&self, config: &Config, name: &str, partition: &str) -> Result<(), RemoteError> {
        let connection = connection(config, name)?;
        if connection.kind == ConnectionKind::Sqs {
            return self.sqs(name)?.probe(name, connection).await;
        }
        if connection.kind == ConnectionKind::Postgres {
            let database = self.database(config, name).await?;
            for (route, definition) in &config.routes {
                let Some(mirror) = definition.mirror.as_ref().filter(|it| it.connection == name) else { continue };
                Writers::of(self, config, route, mirror).await.refuse_same_address(&mirror.table)?;
                postgres::check_rights(&database, mirror).await?;
            }
            return Ok(());
        }
        let opened = self.open(config, name, partition).await?;
        let mut routes = config.routes.iter().filter(|(_, route)| route.source.connection == name);
        let root_is_queue = routes.clone().any(|(_, route)| rest::queue::is_at_root(&route.source));
        let reader = routes.find(|(_, route)| !route.is_handed_in());
        match (connection.kind, reader) {
            (ConnectionKind::Odata, _) | (ConnectionKind::Rest, None) if root_is_queue => {
                rest::probe(&opened.client, Method::OPTIONS).await
            }
            (ConnectionKind::Odata, _) => opened.odata.probe().await,
            (ConnectionKind::SapB1 | ConnectionKind::ExactOnline | ConnectionKind::BusinessCentral, _) => {
                self.check_erp(config, name, partition).await
            }
            (ConnectionKind::Magento, _) => magento::check(&opened.shop, config, name, partition).await,
            (ConnectionKind::Sqs | ConnectionKind::Postgres, _) => Err(refused("this connection speaks no HTTP")),
            (ConnectionKind::Rest, None) => rest::probe(&opened.client, Method::GET).await,
            (ConnectionKind::Rest, Some((route, _))) => {
                self.source(config, route, partition).await?.read_page(None, None).await.map(drop)
            }
        }
    }

    fn administration(&self) -> Option<&dyn Administration> {
        Some(self)
    }

    async fn rest(&self) {
        let systems: Vec<Arc<System>> = lock(&self.systems).values().cloned().collect();
        for system in systems {
            system.rest().await;
        }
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
