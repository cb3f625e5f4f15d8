//! Any JSON API, through requests that the configuration writes out.

pub(crate) mod config;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_http::{Client, Clients, Connector, Context, Opening, Queue, Result, Source, Target, TargetReader, rest};
use reqwest::Method;

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    Rest(Clients::new(context))
}

struct Rest(Clients<Client>);

#[async_trait]
impl Connector for Rest {
    fn source(&self, opening: Opening<'_>) -> Result<Arc<dyn Source>> {
        rest::source(self.0.get(opening.partition, Ok)?, opening)
    }

    fn target(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn Target>> {
        rest::target(self.0.get(partition, Ok)?, opening)
    }

    async fn reader(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn TargetReader>> {
        rest::reader(self.0.get(partition, Ok)?, opening)
    }

    fn queue(&self, opening: Opening<'_>) -> Result<Arc<dyn Queue>> {
        rest::queue(self.0.get(opening.partition, Ok)?, opening, false)
    }

    async fn partitions(&self) -> Result<Vec<String>> {
        rest::partitions(&self.0.factory).await
    }

    /// Reads the first page of a route, if one reads from this connection.
    async fn probe(&self, config: &Config, partition: &str) -> Result<()> {
        let (context, client) = (self.0.context(), self.0.get(partition, Ok)?);
        match config.routes.iter().find(|(_, route)| context.source_of(route).is_some()) {
            Some((route_name, route)) => {
                let source = rest::source(client, Opening { context, config, route_name, route, partition })?;
                source.read_page(None, None).await.map(drop)
            }
            None if rest::root_is_queue(config, &context.name) => rest::probe(&client, Method::OPTIONS).await,
            None => rest::probe(&client, Method::GET).await,
        }
    }
}
