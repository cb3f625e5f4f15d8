//! Connections of the type `sqs`.

mod address;
mod error;
mod queue;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Connection;
use erpsync_core::connector::{Fault, Queue, RemoteError, SqsQueues};
use erpsync_core::platform::Clock;

use self::address::Address;
use self::queue::DrainedQueue;
use crate::{Account, Variables};

/// Requests go to the SDK's endpoint for the queue's region, or to `AWS_ENDPOINT_URL`. A connection's `url`
/// is only ever a field in their body.
pub struct SqsConnector {
    variables: Variables,
    clock: Arc<dyn Clock>,
    job_queue: Option<Address>,
}

impl SqsConnector {
    /// Credentials are not looked for until a queue is opened.
    pub fn new(variables: Variables, clock: Arc<dyn Clock>) -> Self {
        Self { variables, clock, job_queue: None }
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

#[async_trait]
impl SqsQueues for SqsConnector {
    fn queue(&self, name: &str, connection: &Connection) -> Result<Arc<dyn Queue>, RemoteError> {
        Ok(Arc::new(self.open(name, connection)?))
    }

    async fn probe(&self, name: &str, connection: &Connection) -> Result<(), RemoteError> {
        self.open(name, connection)?.probe().await
    }
}
