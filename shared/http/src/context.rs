//! What a connector is given: its connection, its secrets, and the process's store and clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use erpsync_config::{Scope, Template};
use erpsync_core::config::{Config, Connection, Route, Source, Writes};
use erpsync_core::platform::{Clock, Secrets};
use erpsync_core::store::Db;
use serde_json::{Value, json};

use crate::client::{Leases, Limiter};
use crate::{Fault, RemoteError, Result, Scrubber, refused};

type SecretValues = BTreeMap<String, String>;

/// What all connections in a process share.
#[derive(Clone)]
pub struct Host {
    secrets: Arc<dyn Secrets>,
    leases: Arc<Leases>,
}

impl Host {
    /// `db` needs a seed of its own.
    pub fn new(secrets: Arc<dyn Secrets>, clock: Arc<dyn Clock>, db: Db) -> Self {
        Self { secrets, leases: Arc::new(Leases::new(db, clock)) }
    }

    /// The value of each secret that a connection refers to.
    pub async fn secrets_of(&self, name: &str, connection: &Connection) -> Result<SecretValues> {
        let mut values = BTreeMap::new();
        for secret in erpsync_config::secrets_of(connection) {
            let unreadable = |error| RemoteError::new(Fault::Unreachable, format!("secret `{secret}`: {error}"));
            let Some(value) = self.secrets.get(&secret).await.map_err(unreadable)? else {
                let fix = format!("run `erpsync secret set {secret}` or set ERPSYNC_SECRET_{secret}");
                let message = format!("connection `{name}` needs the secret `{secret}`, which is not set: {fix}");
                return Err(RemoteError::new(Fault::Access, message));
            };
            values.insert(secret, value);
        }
        Ok(values)
    }

    /// The new context keeps the `outdated` one's share of the request limits, unless those have changed.
    pub fn context(
        &self,
        name: &str,
        connection: &Connection,
        secrets: SecretValues,
        outdated: Option<&Context>,
    ) -> Context {
        let limits = |connection: &Connection| (connection.limits, connection.per_partition, connection.timeout);
        let limiter = match outdated {
            Some(outdated) if limits(&outdated.connection) == limits(connection) => outdated.limiter.clone(),
            _ => Arc::new(Limiter::new(name, connection, &self.leases)),
        };
        Context {
            name: name.to_owned(),
            connection: connection.clone(),
            secrets,
            db: self.leases.db.clone(),
            clock: self.leases.clock.clone(),
            host: self.clone(),
            limiter,
        }
    }

    /// Returns the shares of the request limits that no request is using, so that other workers can have them.
    pub async fn release_limits(&self) {
        self.leases.release_idle().await;
    }
}

/// One connection, as it was defined when its connector was made.
pub struct Context {
    pub name: String,
    pub connection: Connection,
    /// Those that the connection refers to, by name.
    pub secrets: SecretValues,
    pub db: Db,
    pub clock: Arc<dyn Clock>,
    pub host: Host,
    pub(crate) limiter: Arc<Limiter>,
}

impl Context {
    /// Fills in one of the connection's templates.
    pub fn text(&self, template: &str, partition: Option<&str>) -> Result<String, String> {
        self.in_scope(partition, |scope| Template::parse(template)?.text(scope)).map_err(|error| error.to_string())
    }

    pub(crate) fn in_scope<T>(&self, partition: Option<&str>, evaluate: impl FnOnce(&Scope) -> T) -> T {
        let secrets = json!(self.secrets);
        let partition = partition.map(Value::from);
        let scope = Scope::new().with("secrets", &secrets);
        evaluate(&match &partition {
            Some(partition) => scope.with("partition", partition),
            None => scope,
        })
    }

    /// The error for a connection whose definition or secrets cannot be used. `cause` may hold secrets.
    pub fn unusable(&self, cause: &str) -> RemoteError {
        let written = erpsync_config::written_in_connection(&self.connection);
        let cause = Scrubber::new(self.secrets.values().cloned().chain(written)).scrub(cause);
        RemoteError::new(Fault::Access, format!("connection `{}`: {cause}", self.name))
    }

    /// The route's source, if it is read from this connection.
    pub fn source_of<'a>(&self, route: &'a Route) -> Option<&'a Source> {
        (route.source.connection == self.name && !route.is_ingested()).then_some(&route.source)
    }

    /// The entity of this connection that the route writes, if it writes one.
    pub fn entity_written_by<'a>(&self, route: &'a Route) -> Option<&'a String> {
        match &route.target.as_ref().filter(|target| target.connection == self.name)?.writes {
            Writes::Entity { entity, .. } => Some(entity),
            _ => None,
        }
    }
}

pub fn connection<'a>(config: &'a Config, name: &str) -> Result<&'a Connection> {
    config.connections.get(name).ok_or_else(|| refused(format!("there is no connection `{name}`")))
}
