//! Any OData service, v2 to v4.

pub(crate) mod config;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_http::odata::{MetadataCache, Plain, Service};
use erpsync_http::{Clients, Connector, Context, Result, rest};
use reqwest::Method;

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    OData { services: Clients::new(context), metadata: MetadataCache::default() }
}

struct OData {
    services: Clients<Service>,
    metadata: MetadataCache,
}

#[async_trait]
impl Connector for OData {
    fn odata(&self, partition: &str) -> Result<Arc<Service>> {
        self.services.get(partition, |client| Ok(Service::new(client, Arc::new(Plain), self.metadata.separate())))
    }

    async fn partitions(&self) -> Result<Vec<String>> {
        rest::partitions(&self.services.factory).await
    }

    async fn probe(&self, config: &Config, partition: &str) -> Result<()> {
        let service = self.odata(partition)?;
        if rest::root_is_queue(config, &self.services.context().name) {
            return rest::probe(&service.client, Method::OPTIONS).await;
        }
        service.probe().await
    }
}
