//! Answers the engine's calls by passing each to the connector of the connection that it concerns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use erpsync_core::config::{Config, Feed, Route};
use erpsync_core::connector::Connectors;
use erpsync_core::mirror::Table;
use erpsync_core::platform::{Clock, Secrets};
use erpsync_core::store::Db;
use erpsync_http::odata::Outline;
use erpsync_http::{
    Connector, ConsentFlow, Context, Factory, Host, Opening, Queue, Result, Source, Subscription, SubscriptionRequest,
    Target, TargetReader, connection, lock, refused,
};

/// Opens every connection. Limits, sessions and tokens hold among all registries that share a store.
pub struct Registry {
    host: Host,
    /// By connection type.
    factories: HashMap<&'static str, Factory>,
    /// By connection name.
    opened: Mutex<HashMap<String, Opened>>,
}

type Opened = (Arc<Context>, Arc<dyn Connector>);

impl Registry {
    /// `db` needs a seed of its own.
    pub fn new(secrets: Arc<dyn Secrets>, clock: Arc<dyn Clock>, db: Db) -> Self {
        let factories = crate::factories().into_iter().collect();
        Self { host: Host::new(secrets, clock, db), factories, opened: Mutex::default() }
    }

    /// Replaces the connector of a connection type with one that only some programs link.
    #[must_use]
    pub fn with(mut self, (kind, factory): (&'static str, Factory)) -> Self {
        self.factories.insert(kind, factory);
        self
    }

    /// The entities that an OData connection offers, asked for with the login that a run would use.
    pub async fn outline(&self, config: &Config, name: &str, partition: &str) -> Result<Outline> {
        self.open(config, name).await?.1.odata(partition)?.outline().await
    }

    /// Reads the secrets each time, and makes a new connector if they or the definition have changed.
    async fn open(&self, config: &Config, name: &str) -> Result<Opened> {
        let connection = connection(config, name)?;
        let kind = connection.kind.as_str();
        let factory =
            self.factories.get(kind).ok_or_else(|| refused(format!("there is no connection type `{kind}`")))?;
        let secrets = self.host.secrets_of(name, connection).await?;
        let mut opened = lock(&self.opened);
        match opened.get(name) {
            Some(known) if known.0.connection == *connection && known.0.secrets == secrets => Ok(known.clone()),
            outdated => {
                let context = Arc::new(self.host.context(name, connection, secrets, outdated.map(|it| &*it.0)));
                let new = (context.clone(), factory(context));
                opened.insert(name.to_owned(), new.clone());
                Ok(new)
            }
        }
    }
}

#[async_trait]
impl Connectors for Registry {
    async fn source(&self, config: &Config, route_name: &str, partition: &str) -> Result<Arc<dyn Source>> {
        let route = route(config, route_name)?;
        if route.source.feed != Feed::Read {
            let why = format!("route `{route_name}` cannot be read, since its records are pushed or queued");
            return Err(refused(why));
        }
        let (context, connector) = self.open(config, &route.source.connection).await?;
        connector.source(Opening { context: &context, config, route_name, route, partition })
    }

    async fn target(
        &self,
        config: &Config,
        route_name: &str,
        partition: &str,
        target_partition: &str,
    ) -> Result<Arc<dyn Target>> {
        let route = route(config, route_name)?;
        let target = route.target.as_ref().ok_or_else(|| refused(format!("route `{route_name}` has no target")))?;
        let (context, connector) = self.open(config, &target.connection).await?;
        connector.target(Opening { context: &context, config, route_name, route, partition }, target_partition)
    }

    async fn reader(
        &self,
        config: &Config,
        route_name: &str,
        partition: &str,
        target_partition: &str,
    ) -> Result<Arc<dyn TargetReader>> {
        let route = route(config, route_name)?;
        let name = route.target_connection().ok_or_else(|| refused(format!("route `{route_name}` has no target")))?;
        let (context, connector) = self.open(config, name).await?;
        connector.reader(Opening { context: &context, config, route_name, route, partition }, target_partition).await
    }

    async fn table(&self, config: &Config, route_name: &str) -> Result<Box<dyn Table>> {
        let mirror = route(config, route_name)?.mirror.as_ref();
        let mirror = mirror.ok_or_else(|| refused(format!("route `{route_name}` has no table")))?;
        self.open(config, &mirror.connection).await?.1.table(config, route_name, mirror).await
    }

    async fn queue(&self, config: &Config, route_name: &str, partition: &str) -> Result<Arc<dyn Queue>> {
        let route = route(config, route_name)?;
        let (context, connector) = self.open(config, &route.source.connection).await?;
        connector.queue(Opening { context: &context, config, route_name, route, partition })
    }

    async fn partitions(&self, config: &Config, name: &str) -> Result<Vec<String>> {
        self.open(config, name).await?.1.partitions().await
    }

    async fn probe(&self, config: &Config, name: &str, partition: &str) -> Result<()> {
        self.open(config, name).await?.1.probe(config, partition).await
    }

    async fn consent(&self, config: &Config, name: &str) -> Result<Arc<dyn ConsentFlow>> {
        let (context, connector) = self.open(config, name).await?;
        connector.consent().map_err(|cause| context.unusable(&cause))
    }

    async fn subscribe(&self, config: &Config, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
        self.open(config, wanted.connection).await?.1.subscribe(wanted).await
    }

    async fn release(&self) {
        let connectors = Vec::from_iter(lock(&self.opened).values().map(|(_, connector)| connector.clone()));
        for connector in connectors {
            connector.flush().await;
        }
        self.host.release_limits().await;
    }
}

fn route<'a>(config: &'a Config, name: &str) -> Result<&'a Route> {
    config.routes.get(name).ok_or_else(|| refused(format!("there is no route `{name}`")))
}
