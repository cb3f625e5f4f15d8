//! The connector for the type `sqs`, in programs that link the AWS SDK.
//!
//! Requests go to the SDK's endpoint for the queue's region, or to `AWS_ENDPOINT_URL`. A connection's `url` is only
//! ever a field in their body.

mod address;
mod error;
mod queue;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_aws::Account;
pub use erpsync_aws::Variables;
use erpsync_core::config::Config;
use erpsync_http::{Connector, Context, Factory, Fault, Opening, Queue, RemoteError, Result};

use self::address::Address;
use self::queue::DrainedQueue;

/// The connection type and its factory, for `Registry::with`. Credentials are not looked for until a queue is opened.
///
/// `job_queue` is the URL of erpsync's own queue, which is then refused as a source: a worker's role may take messages
/// from it, so IAM would not stop a drain.
pub fn system(variables: Variables, job_queue: Option<&str>) -> (&'static str, Factory) {
    let job_queue = job_queue.and_then(|url| Address::parse(url, &variables).ok());
    let factory = move |context| -> Arc<dyn Connector> {
        Arc::new(Sqs { context, variables: variables.clone(), job_queue: job_queue.clone() })
    };
    ("sqs", Box::new(factory))
}

struct Sqs {
    context: Arc<Context>,
    variables: Variables,
    job_queue: Option<Address>,
}

impl Sqs {
    fn open(&self) -> Result<DrainedQueue> {
        let Context { name, connection, clock, .. } = &*self.context;
        let fail = |fault, cause: &str| RemoteError::new(fault, format!("connection `{name}`: {cause}"));
        let address = Address::parse(&connection.url, &self.variables).map_err(|cause| fail(Fault::Refused, cause))?;
        if self.job_queue.as_ref().is_some_and(|jobs| jobs.is_same_queue(&address)) {
            return Err(fail(Fault::Refused, "`url` names the queue of erpsync's own jobs, which cannot be drained"));
        }
        let account = Account::in_region(&self.variables, &address.region).map_err(|error| {
            fail(Fault::Access, &format!("{error}; AWS credentials are taken from the environment only"))
        })?;
        Ok(DrainedQueue::new(&account.sdk, connection.timeout, address, clock.clone()))
    }
}

#[async_trait]
impl Connector for Sqs {
    fn queue(&self, _: Opening<'_>) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(self.open()?))
    }

    async fn probe(&self, _: &Config, _: &str) -> Result<()> {
        self.open()?.probe().await
    }
}
