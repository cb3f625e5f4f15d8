//! Business Central's API v2.0, and custom APIs beside it. A partition is a company's id.

pub(crate) mod config;
mod dialect;
mod entities;
mod subscriptions;
pub(crate) mod webhook;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_http::odata::{MetadataCache, Service};
use erpsync_http::{
    Clients, Connector, Context, Fault, NO_PARTITION, RemoteError, Result, Subscription, SubscriptionRequest, urls,
};

use self::dialect::Company;

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    BusinessCentral { services: Clients::new(context), metadata: MetadataCache::default() }
}

struct BusinessCentral {
    services: Clients<Service>,
    /// All companies have the same.
    metadata: MetadataCache,
}

#[async_trait]
impl Connector for BusinessCentral {
    fn odata(&self, company: &str) -> Result<Arc<Service>> {
        self.services.get(company, |mut client| {
            let company = Arc::new(Company { id: company.to_owned() });
            client.middleware = Some(company.clone());
            Ok(Service::new(client, company, self.metadata.clone()))
        })
    }

    async fn partitions(&self) -> Result<Vec<String>> {
        companies(&*self.odata(NO_PARTITION)?).await
    }

    async fn probe(&self, config: &Config, partition: &str) -> Result<()> {
        let service = self.odata(partition)?;
        let ids = companies(&service).await?;
        if !ids.iter().any(|id| id.eq_ignore_ascii_case(partition)) {
            let others = ids[..ids.len().min(5)].join(", ");
            let message = format!("this environment shows no company `{partition}`, but [{others}]");
            return Err(RemoteError::new(Fault::Access, message));
        }
        service.check_routes(self.services.context(), config, partition).await
    }

    async fn subscribe(&self, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
        let service = self.odata(wanted.partition)?;
        service.client.scrubber.learn_token(wanted.secret);
        subscriptions::subscribe(&service, wanted).await
    }
}

async fn companies(service: &Service) -> Result<Vec<String>> {
    let (rows, _) = service.list(urls::below(&service.client.base, "companies")).await?;
    let ids: Option<_> = rows.iter().map(|row| row["id"].as_str().map(str::to_owned)).collect();
    ids.ok_or_else(|| RemoteError::new(Fault::Malformed, "a company in the list has no `id`"))
}
