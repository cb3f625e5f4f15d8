//! Connections of the type `sqs`.

mod address;
mod error;
mod queue;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::administration::Administration;
use erpsync_core::config::{Config, Connection, ConnectionKind};
use erpsync_core::connector::{Connectors, Fault, Queue, RemoteError, Source, Target};
use erpsync_core::mirror::Table;
use erpsync_core::platform::Clock;

use self::address::Address;
use self::queue::DrainedQueue;
use crate::{Account, Variables};

/// Serves `sqs` connections, and leaves all others to `inner`.
///
/// Requests go to the SDK's endpoint for the queue's region, or to `AWS_ENDPOINT_URL`. A connection's `url`
/// is only ever a field in their body.
pub struct SqsConnectors<C> {
    inner: C,
    variables: Variables,
    clock: Arc<dyn Clock>,
    job_queue: Option<Address>,
}

impl<C> SqsConnectors<C> {
    /// Credentials are not looked for until a queue is opened.
    pub fn new(inner: C, variables: Variables, clock: Arc<dyn Clock>) -> Self {
        Self { inner, variables, clock, job_queue: None }
    }

    /// A worker's role may take messages from the job queue, so IAM would not stop a drain of it.
    pub fn sparing_job_queue(self, url: &str) -> Self {
        Self { job_queue: Address::parse(url, &self.variables).ok(), ..self }
    }

    fn open(&self, name: &str, connection: &Connection) -> Result<DrainedQueue, RemoteError> {
        let fail = |fault, cause: &str| RemoteError::new(fault, format!("connection `{name}`: {cause}"));
        let address = Address::parse(&connection.url, &self.variables).map_err(|cause| fail(Fault::Refused, cause))?;
        if self.job_queue.as_ref().is_some_and(|jobs| jobs.is_same_queue(&address)) {
            return Err(fail(Fault::Refused, "`url` names the queue of erpsync's own jobs, which cannot be drained"));
        }
        let account = Account::in_region(&self.variables, &address.region).map_err(|error| {
            fail(Fault::Access, &format!("{error}; AWS credentials are taken from the environment only"))
        })?;
        Ok(DrainedQueue::new(&account.sdk, connection.timeout, address, self.clock.clone()))
    }
}

fn sqs_connection<'a>(config: &'a Config, name: &str) -> Option<&'a Connection> {
    config.connections.get(name).filter(|connection| connection.kind == ConnectionKind::Sqs)
}

#[async_trait]
impl<C: Connectors> Connectors for SqsConnectors<C> {
    async fn queue(&self, config: &Config, route: &str, partition: &str) -> Result<Arc<dyn Queue>, RemoteError> {
        if let Some(name) = config.routes.get(route).map(|route| &route.source.connection)
            && let Some(connection) = sqs_connection(config, name)
        {
            return Ok(Arc::new(self.open(name, connection)?));
        }
        self.inner.queue(config, route, partition).await
    }

    async fn probe(&self, config: &Config, name: &str, partition: &str) -> Result<(), RemoteError> {
        match sqs_connection(config, name) {
            Some(connection) => self.open(name, connection)?.probe().await,
            None => self.inner.probe(config, name, partition).await,
        }
    }

    async fn source(&self, config: &Config, route: &str, partition: &str) -> Result<Arc<dyn Source>, RemoteError> {
        self.inner.source(config, route, partition).await
    }

    async fn target(
        &self,
        config: &Config,
        route: &str,
        partition: &str,
        target_partition: &str,
    ) -> Result<Arc<dyn Target>, RemoteError> {
        self.inner.target(config, route, partition, target_partition).await
    }

    async fn table(&self, config: &Config, route: &str) -> Result<Box<dyn Table>, RemoteError> {
        self.inner.table(config, route).await
    }

    async fn partitions(&self, config: &Config, connection: &str) -> Result<Vec<String>, RemoteError> {
        self.inner.partitions(config, connection).await
    }

    fn administration(&self) -> Option<&dyn Administration> {
        self.inner.administration()
    }

    async fn rest(&self) {
        self.inner.rest().await;
    }
}
