//! What a program that was built without the AWS SDK says about an `sqs` connection.

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::administration::Administration;
use erpsync_core::config::{Config, ConnectionKind};
use erpsync_core::connector::{Connectors, Fault, Queue, RemoteError, Source, Target};
use erpsync_core::mirror::Table;

pub(super) struct WithoutSqs<C>(pub C);

fn refuse_sqs(config: &Config, name: &str) -> Result<(), RemoteError> {
    if config.connections.get(name).is_none_or(|connection| connection.kind != ConnectionKind::Sqs) {
        return Ok(());
    }
    let message = format!(
        "connection `{name}` is an SQS queue, and this erpsync was built without SQS; \
         in its source folder, run `cargo install --locked --path cli --features sqs`"
    );
    Err(RemoteError::new(Fault::Refused, message))
}

#[async_trait]
impl<C: Connectors> Connectors for WithoutSqs<C> {
    async fn queue(&self, config: &Config, route: &str, partition: &str) -> Result<Arc<dyn Queue>, RemoteError> {
        config.routes.get(route).map_or(Ok(()), |route| refuse_sqs(config, &route.source.connection))?;
        self.0.queue(config, route, partition).await
    }

    async fn probe(&self, config: &Config, connection: &str, partition: &str) -> Result<(), RemoteError> {
        refuse_sqs(config, connection)?;
        self.0.probe(config, connection, partition).await
    }

    async fn source(&self, config: &Config, route: &str, partition: &str) -> Result<Arc<dyn Source>, RemoteError> {
        self.0.source(config, route, partition).await
    }

    async fn target(
        &self,
        config: &Config,
        route: &str,
        partition: &str,
        target_partition: &str,
    ) -> Result<Arc<dyn Target>, RemoteError> {
        self.0.target(config, route, partition, target_partition).await
    }

    async fn table(&self, config: &Config, route: &str) -> Result<Box<dyn Table>, RemoteError> {
        self.0.table(config, route).await
    }

    async fn partitions(&self, config: &Config, connection: &str) -> Result<Vec<String>, RemoteError> {
        self.0.partitions(config, connection).await
    }

    fn administration(&self) -> Option<&dyn Administration> {
        self.0.administration()
    }

    async fn rest(&self) {
        self.0.rest().await;
    }
}

#[cfg(test)]
mod tests {
    use crate::installation::local_platform;

    #[tokio::test]
    async fn a_drain_and_a_probe_say_how_to_get_sqs() {
        let text = "version: 1\nconnections: {q: {type: sqs, url: 'http://127.0.0.1/123456789012/orders'}}\n\
                    routes: {orders: {source: {connection: q, key: Id}}}";
        let config = erpsync_config::check("erpsync.yaml", text, &mut |_| unreachable!()).unwrap().config;
        let folder = tempfile::tempdir().unwrap();
        let Ok((platform, _workers)) = local_platform(folder.path()) else { panic!("the data folder did not open") };

        let drain = platform.connectors.queue(&config, "orders", "default").await.map(drop);
        for outcome in [drain, platform.connectors.probe(&config, "q", "default").await] {
            assert!(outcome.unwrap_err().message.contains("--features sqs"));
        }
    }
}
