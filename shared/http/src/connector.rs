//! The trait that a system implements.

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::{self, Config, Mirror, Route};
use erpsync_core::mirror::Table;

use crate::odata::Service;
use crate::{
    ConsentFlow, Context, Queue, Result, Source, Subscription, SubscriptionRequest, Target, TargetReader, refused, rest,
};

/// Makes the connector of one connection. It cannot fail and makes no request.
pub type Factory = Box<dyn Fn(Arc<Context>) -> Arc<dyn Connector> + Send + Sync>;

/// One connection to a system. Only [`Connector::probe`] is required; what is left out is refused.
///
/// A process keeps a connector until the connection's definition or one of its secrets changes, so it is the place for
/// clients, logins and caches. Many tasks call it at once. Other processes have connectors of their own, and share only
/// the store. The configuration has been checked, and no error may hold a secret.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Makes no request.
    fn source(&self, opening: Opening<'_>) -> Result<Arc<dyn Source>> {
        self.odata(opening.partition)?.source(opening)
    }

    /// Makes no request. `opening` has the source's partition; `partition` is the one that receives the records.
    fn target(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn Target>> {
        self.odata(partition)?.target(opening)
    }

    /// Reads back the route's target or table. The arguments are those of [`Connector::target`].
    async fn reader(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn TargetReader>> {
        self.odata(partition)?.reader(opening).await
    }

    /// Makes no request.
    fn queue(&self, opening: Opening<'_>) -> Result<Arc<dyn Queue>> {
        rest::queue(self.odata(opening.partition)?.client.clone(), opening, true)
    }

    /// A system that speaks OData implements this in place of the four methods above. It makes no request.
    fn odata(&self, _partition: &str) -> Result<Arc<Service>> {
        Err(refused("a connection of this type cannot be used in this way"))
    }

    /// Connects to the database, and creates the route's table if it is missing.
    async fn table(&self, _config: &Config, _route: &str, _mirror: &Mirror) -> Result<Box<dyn Table>> {
        Err(refused("this connection has no tables"))
    }

    /// Every partition that the system lists, or an error. Never only some of them.
    async fn partitions(&self) -> Result<Vec<String>> {
        Err(refused("this connection has no list of partitions"))
    }

    /// Tests the address and the credentials, and if it can, the rights that the routes need. It changes nothing.
    async fn probe(&self, config: &Config, partition: &str) -> Result<()>;

    /// For a system that needs a person's OAuth consent. Secrets are removed from the error.
    fn consent(&self) -> Result<Arc<dyn ConsentFlow>, String> {
        Err("its system asks for no consent".into())
    }

    /// Makes the system send the events of one partition. It is safe to repeat, and answers for each topic.
    async fn subscribe(&self, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
        Err(refused(format!("erpsync cannot subscribe with the system of connection `{}`", wanted.connection)))
    }

    /// Stores what only this process holds, such as a new single-use token. The process may end or be frozen next.
    async fn flush(&self) {}
}

/// The route and partition that a source, target or queue is opened for.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub context: &'a Context,
    pub config: &'a Config,
    pub route_name: &'a str,
    pub route: &'a Route,
    /// Of the route's source.
    pub partition: &'a str,
}

impl<'a> Opening<'a> {
    pub fn target(self) -> Result<&'a config::Target> {
        self.route.target.as_ref().ok_or_else(|| refused(format!("route `{}` has no target", self.route_name)))
    }
}
