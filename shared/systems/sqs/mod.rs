//! An Amazon SQS queue as a source.
//!
//! The AWS SDK takes minutes to build, so the real connector is a crate of its own, in `client/`. A program that links
//! it puts it in place of the one here, which only says how to get it.

pub(crate) mod config;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_http::{Connector, Context, Opening, Queue, RemoteError, Result, refused};

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    NotBuilt(refused(format!(
        "connection `{}` is an SQS queue, and this erpsync was built without SQS; \
         in its source folder, run `cargo install --locked --path cli --features sqs`",
        context.name
    )))
}

struct NotBuilt(RemoteError);

#[async_trait]
impl Connector for NotBuilt {
    fn queue(&self, _: Opening<'_>) -> Result<Arc<dyn Queue>> {
        Err(self.0.clone())
    }

    async fn probe(&self, _: &Config, _: &str) -> Result<()> {
        Err(self.0.clone())
    }
}
