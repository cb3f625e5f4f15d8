//! Any OData service, v2 to v4.

pub(crate) mod config;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_core::connector::{Queue, RemoteError, Source, Target};
use erpsync_http::client::Clients;
use erpsync_http::odata::{MetadataCache, Outline, Plain, Service};
use erpsync_http::{Connector, Context, Opening, rest};
use reqwest::Method;

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    OData { services: Clients::new(context), metadata: MetadataCache::default() }
}

struct OData {
    services: Clients<Service>,
    metadata: MetadataCache,
}

impl OData {
    fn service(&self, partition: &str) -> Result<Arc<Service>, RemoteError> {
        self.services.get(partition, |client| Ok(Service::new(client, Arc::new(Plain), self.metadata.separate())))
    }
}

#[async_trait]
impl Connector for OData {
    fn source(&self, opening: Opening<'_>) -> Result<Arc<dyn Source>, RemoteError> {
        self.service(opening.partition)?.source(opening)
    }

    fn target(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn Target>, RemoteError> {
        self.service(partition)?.target(opening)
    }

    fn queue(&self, opening: Opening<'_>) -> Result<Arc<dyn Queue>, RemoteError> {
        self.service(opening.partition)?.queue(opening)
    }

    async fn outline(&self, partition: &str) -> Result<Outline, RemoteError> {
        self.service(partition)?.outline().await
    }

    async fn partitions(&self) -> Result<Vec<String>, RemoteError> {
        rest::partitions(&self.services.factory).await
    }

    async fn probe(&self, config: &Config, partition: &str) -> Result<(), RemoteError> {
        let service = self.service(partition)?;
        if rest::root_is_queue(config, &self.services.context().name) {
            return rest::probe(&service.client, Method::OPTIONS).await;
        }
        service.probe().await
    }
}
