//! Sources, targets and queues whose requests the configuration writes out, one by one.

mod extract;
mod list;
mod lookup;
mod partitions;
mod queue;
mod request;
mod source;
mod target;
mod text_body;

use erpsync_core::config::Config;
use reqwest::Method;

pub use self::extract::Remember;
pub use self::queue::queue;
use self::source::RestSource;
pub use self::source::source;
pub use self::target::{reader, target};
use crate::{Call, Client, ClientFactory, Result, refused};

/// Sends the request that the connection's `partitions` names.
pub async fn partitions(factory: &ClientFactory) -> Result<Vec<String>> {
    let context = &factory.context;
    let request = context.connection.listing.as_ref().and_then(|listing| listing.request.as_ref());
    let request = request.ok_or_else(|| refused("this connection has no list of partitions"))?;
    let (client, url) = factory.for_partition_list(&request.url).map_err(|cause| context.unusable(&cause))?;
    partitions::names(&client, &url, request).await
}

/// Whether a GET of the connection's own address would take an item from the queue of some route.
pub fn root_is_queue(config: &Config, connection: &str) -> bool {
    config.routes.values().any(|route| route.source.connection == connection && queue::is_at_root(&route.source))
}

/// Many APIs have nothing at their root, so only a refusal of the credentials or an outage fails.
pub async fn probe(client: &Client, method: Method) -> Result<()> {
    let reply = client.send(Call { method, ..Call::get(client.base.clone()) }).await?;
    if matches!(reply.status.as_u16(), 401 | 403 | 500 | 502..) { Err(reply.failure()) } else { Ok(()) }
}
