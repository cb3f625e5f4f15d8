//! SAP Business One, through its Service Layer. A partition is a company database.

pub(crate) mod config;
mod dialect;
mod entities;
mod session;
mod subscriptions;
pub(crate) mod webhook;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_http::odata::{MetadataCache, Service};
use erpsync_http::{Clients, Connector, Context, Result, Subscription, SubscriptionRequest};

use self::dialect::ServiceLayer;
use self::session::{LoginQueue, Session};

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    SapB1 { companies: Clients::new(context), metadata: MetadataCache::default(), logins: LoginQueue::default() }
}

struct SapB1 {
    companies: Clients<Company>,
    metadata: MetadataCache,
    logins: LoginQueue,
}

struct Company {
    service: Arc<Service>,
    session: Arc<Session>,
}

impl SapB1 {
    fn company(&self, name: &str) -> Result<Arc<Company>> {
        self.companies.get(name, |mut client| {
            let session = Arc::new(Session::new(&self.companies.factory, &client, name, self.logins.clone())?);
            client.login = Some(session.clone());
            client.middleware = Some(session.clone());
            let service = Service::new(client, Arc::new(ServiceLayer), self.metadata.separate());
            Ok(Company { service: Arc::new(service), session })
        })
    }
}

#[async_trait]
impl Connector for SapB1 {
    fn odata(&self, partition: &str) -> Result<Arc<Service>> {
        Ok(self.company(partition)?.service.clone())
    }

    async fn probe(&self, config: &Config, partition: &str) -> Result<()> {
        let Company { service, session } = &*self.company(partition)?;
        session.verify(&service.client).await?;
        service.check_routes(self.companies.context(), config, partition).await
    }

    async fn subscribe(&self, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
        let service = self.odata(wanted.partition)?;
        service.client.scrubber.learn_token(wanted.secret);
        subscriptions::subscribe(&service, wanted).await
    }
}
