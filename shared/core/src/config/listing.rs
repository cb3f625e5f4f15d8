//! `partitions: all`: the system is asked for its companies.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Config, Connection, JsonPath, TemplateText};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// `None` if the connector knows how to list them.
    pub request: Option<ListingRequest>,
    pub except: BTreeSet<String>,
    /// Partitions that the system no longer lists. Their data stays, and they run only when named.
    pub unlisted: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListingRequest {
    /// The whole address, which is on the connection's host.
    pub url: TemplateText,
    pub rows: JsonPath,
    /// Where a row has the partition's name. Empty if the row is the name.
    pub name: JsonPath,
}

impl Listing {
    pub const MOST_PARTITIONS: usize = 10_000;
}

impl Connection {
    /// Adds the partitions that the system lists now, and marks those that it no longer lists.
    pub fn adopt_partitions(&mut self, listed: &BTreeSet<String>) {
        let Some(listing) = &mut self.listing else { return };
        let known: BTreeSet<&String> = self.partitions.iter().chain(listed).collect();
        self.partitions = known.into_iter().filter(|name| !listing.except.contains(*name)).cloned().collect();
        listing.unlisted = self.partitions.iter().filter(|name| !listed.contains(*name)).cloned().collect();
    }

    pub fn is_listed(&self, partition: &str) -> bool {
        self.listing.as_ref().is_none_or(|listing| !listing.unlisted.contains(partition))
    }
}

impl Config {
    /// Takes over what an earlier configuration knew of the same systems' partitions.
    pub fn carry_partitions_from(&mut self, earlier: &Self) {
        for (name, connection) in self.connections.iter_mut().filter(|(_, it)| it.listing.is_some()) {
            if let Some(earlier) = earlier.connections.get(name).filter(|earlier| earlier.url == connection.url) {
                let listed = earlier.partitions.iter().filter(|name| earlier.is_listed(name)).cloned().collect();
                connection.partitions.clone_from(&earlier.partitions);
                connection.adopt_partitions(&listed);
            }
        }
    }
}
