//! Reaches the configured systems: their addresses, sources, partition lists and webhook URLs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use erpsync_core::config::Listing;
use erpsync_core::connector::Source;

use super::Runtime;
use crate::base::{Config, Digest, Fault, RemoteError, Result, Route, Template, json};
use crate::records::{Address, ConnectionAddresses, PartitionRef, is_credential_secret, secrets_of, selectors};

impl Runtime {
    pub(crate) async fn target_addresses(&self, config: &Config, route: &Route) -> Option<ConnectionAddresses> {
        self.addresses(config, route.target_connection()?, selectors(config, route)).await
    }

    /// `None` if a secret that they use cannot be read. Opening the connection then fails too, and reports why.
    async fn addresses(
        &self,
        config: &Config,
        connection: &str,
        selectors: Vec<(String, Template)>,
    ) -> Option<ConnectionAddresses> {
        let connection = config.connections.get(connection)?;
        let template = Template::parse(&connection.url).ok()?;
        let mut secrets = BTreeMap::new();
        let mut names = secrets_of(&template);
        names.extend(selectors.iter().flat_map(|(_, value)| secrets_of(value)));
        for name in names {
            let value = self.secrets.get(&name).await.ok()??;
            secrets.insert(name, value);
        }
        let credentials = secrets.iter().filter(|(name, _)| is_credential_secret(name));
        Some(ConnectionAddresses {
            locate: self.systems.capabilities(connection).locate,
            template,
            is_whole: connection.url.starts_with("${"),
            credentials: credentials.map(|(_, value)| value.clone()).collect(),
            secrets: json!(secrets),
            selectors,
        })
    }

    pub(crate) async fn address(&self, config: &Config, connection: &str, partition: &str) -> Option<Address> {
        self.addresses(config, connection, Vec::new()).await?.of(partition)
    }

    /// The digest of the source's address. `None` if a secret is missing, or the route ingests its records.
    pub(crate) async fn source_address(&self, config: &Config, place: PartitionRef<'_>) -> Option<Digest> {
        let route = config.routes.get(place.route).filter(|route| !route.is_ingested())?;
        Some(self.address(config, &route.source.connection, place.partition).await?.digest())
    }

    pub(crate) async fn source(
        &self,
        config: &Config,
        place: PartitionRef<'_>,
    ) -> Result<Arc<dyn Source>, RemoteError> {
        if config.routes[place.route].is_ingested() {
            return Err(RemoteError::new(Fault::Refused, "the route's records are pushed, drained or dispatched"));
        }
        self.connectors.source(config, place.route, place.partition).await
    }

    pub(crate) async fn listed_partitions(&self, config: &Config, name: &str) -> Result<BTreeSet<String>, String> {
        let fail = |cause: &str| format!("connection `{name}` could not list its partitions: {cause}");
        let listed = self.connectors.partitions(config, name).await.map_err(|error| fail(&error.message))?;
        let except = config.connections[name].listing.iter().flat_map(|listing| &listing.except);
        let mut listed = BTreeSet::from_iter(listed);
        if listed.is_empty() {
            return Err(fail("it lists none, which may be for lack of rights"));
        }
        except.for_each(|name| _ = listed.remove(name));
        if listed.len() > Listing::MOST_PARTITIONS {
            return Err(fail(&format!("it lists more than {}", Listing::MOST_PARTITIONS)));
        }
        match listed.iter().find_map(|name| Some((name, erpsync_config::partition_name_fault(name)?))) {
            Some((name, fault)) => Err(fail(&format!("{:?}: {fault}", name.chars().take(100).collect::<String>()))),
            None => Ok(listed),
        }
    }

    pub(crate) fn public_url<'a>(&'a self, config: &'a Config) -> Option<&'a str> {
        Some(config.public_url.as_ref().or(self.public_url.as_ref())?.trim_end_matches('/'))
    }

    pub(crate) fn webhook_url(&self, config: &Config, connection: &str) -> Option<String> {
        let public_url = self.public_url(config)?;
        config.connections[connection].webhook.as_ref().map(|_| format!("{public_url}/hooks/{connection}"))
    }
}
