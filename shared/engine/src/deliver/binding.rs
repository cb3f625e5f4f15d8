//! Which target a partition's links were made in. Links have a name, and this ties that name to an address.

use erpsync_core::Digest;
use erpsync_core::config::Route;
use erpsync_core::store::{ItemKey, Range};
use serde::{Deserialize, Serialize};

use super::destination::path;
use crate::address::Address;
use crate::partition::Place;

const EARLIER_KEPT: usize = 20;

/// A target, in digests, since its address may hold a secret.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Site {
    /// Of the connection's address with the path, the company and the store view; or with the table.
    pub address: Digest,
    pub host: Digest,
    /// Of the company and the last plain word of the path, which stay when only the way there changes.
    pub collection: Digest,
}

impl Site {
    /// `partition` is the target's.
    pub(super) fn new(route: &Route, connection: &Address, partition: &str) -> Self {
        let path = route.target.as_ref().map_or("", path);
        let store = route.target.as_ref().and_then(|target| target.store.as_ref());
        let table = route.mirror.as_ref().map(|mirror| (&mirror.schema, &mirror.table));
        let word = path.rsplit('/').find(|segment| !segment.contains(['{', '}']));
        Self {
            address: Digest::of_json(&(connection.below(path).digest(), partition, store, table)),
            host: connection.host(),
            collection: Digest::of_json(&(word, partition, store)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tie {
    pub links: Digest,
    /// `None` if a secret of the address could not be read when the links were first seen.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub(super) present: Tie,
    /// Other systems that the partition has delivered to, the latest last. Their links count again if it goes back.
    earlier: Vec<Tie>,
    pub(super) is_inherited: bool,
    /// The route that took over the links after this one was removed, and so has newer ones.
    pub(super) heir: Option<String>,
    /// The links before the present ones, if those started afresh without a person's word.
    #[serde(default)]
    pub(super) left: Option<Digest>,
    /// The last such links that `link keep` has added to the present ones.
    #[serde(default)]
    pub(super) adopted: Option<Digest>,
}

impl Binding {
    pub(crate) fn item_key(place: Place<'_>) -> ItemKey {
        ItemKey::new(format!("bindings#{}", place.route), place.partition)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: Self::item_key(Place { route, partition: "" }).collection, limit, ..Range::default() }
    }

    pub(super) fn new(links: Digest, site: Option<Site>) -> Self {
        let present = Tie { links, site };
        Self { present, earlier: Vec::new(), is_inherited: false, heir: None, left: None, adopted: None }
    }

    /// With the same links at another address.
    pub(super) fn kept(&self, site: Site) -> Self {
        self.with(Tie { site: Some(site), ..self.present })
    }

    /// With no links. Their name follows from what is stored, so all workers agree on it before it is stored itself.
    pub(super) fn afresh(&self, site: Site) -> Self {
        self.with(Tie { links: Digest::of_json(&(self.present.links, site.address)), site: Some(site) })
    }

    pub(super) fn afresh_unasked(&self, site: Site) -> Self {
        Self { left: Some(self.present.links), ..self.afresh(site) }
    }

    /// Once the links that were left are among the present ones.
    pub(super) fn after_adoption(&self) -> Self {
        let mut binding = Self { is_inherited: true, left: None, adopted: self.left, ..self.clone() };
        binding.earlier.retain(|tie| Some(tie.links) != self.left);
        binding
    }

    /// With the links that were made at this address before, if there are any.
    pub(super) fn returned(&self, site: Site) -> Option<Self> {
        self.earlier.iter().find(|tie| tie.site == Some(site)).map(|tie| self.with(*tie))
    }

    pub(super) fn with(&self, present: Tie) -> Self {
        let mut earlier = self.earlier.clone();
        earlier.push(self.present);
        earlier.retain(|tie| tie.site.is_some() && tie.site != present.site && tie.links != present.links);
        earlier.drain(..earlier.len().saturating_sub(EARLIER_KEPT));
        Self { present, earlier, is_inherited: self.is_inherited, heir: None, left: None, adopted: self.adopted }
    }
}
