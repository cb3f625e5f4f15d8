//! Bindings record which target a partition's links were made in, by tying each set of links to an address.

use erpsync_core::config::Target;

use super::{Address, PartitionRef};
use crate::base::{Deserialize, Digest, ItemKey, Range, Route, Serialize, Writes};

const EARLIER_KEPT: usize = 20;

/// Identifies a target by digests, since its address may hold a secret.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TargetIdentity {
    /// The connection's address with the path, the partition and the store view, or with the table.
    pub address: Digest,
    pub host: Digest,
    /// The partition and the last fixed word of the path. These stay the same when only the URL of a system changes.
    pub collection: Digest,
}

impl TargetIdentity {
    /// `partition` is the target's.
    pub(crate) fn new(route: &Route, connection: &Address, partition: &str) -> Self {
        let path = route.target.as_ref().map_or("", written_path);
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
pub(crate) struct LinkSet {
    pub links: Digest,
    /// `None` if a secret of the address could not be read when the links were first seen.
    #[serde(rename = "site")]
    pub identity: Option<TargetIdentity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub present: LinkSet,
    /// The link sets of earlier targets, the latest last. One counts again if the partition goes back to its target.
    earlier: Vec<LinkSet>,
    pub is_inherited: bool,
    /// The route that took over the links after this one was removed, and so has newer ones.
    #[serde(rename = "heir")]
    pub new_owner: Option<String>,
    /// The previous set of links, if the present one was started automatically.
    #[serde(default)]
    pub left: Option<Digest>,
    /// The last such set that `link keep` has merged into the present one.
    #[serde(default)]
    pub adopted: Option<Digest>,
}

impl Binding {
    pub(crate) fn item_key(place: PartitionRef<'_>) -> ItemKey {
        ItemKey::new(format!("bindings#{}", place.route), place.partition)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(Self::item_key(PartitionRef { route, partition: "" }).collection, limit)
    }

    pub(crate) fn new(links: Digest, identity: Option<TargetIdentity>) -> Self {
        let present = LinkSet { links, identity };
        Self { present, earlier: Vec::new(), is_inherited: false, new_owner: None, left: None, adopted: None }
    }

    /// This binding with the same links at another address.
    pub(crate) fn kept(&self, identity: TargetIdentity) -> Self {
        self.with(LinkSet { identity: Some(identity), ..self.present })
    }

    /// This binding with a new, empty set of links. Its name is deterministic, so all workers agree on it.
    pub(crate) fn afresh(&self, identity: TargetIdentity) -> Self {
        self.with(LinkSet { links: Digest::of_json(&(self.present.links, identity.address)), identity: Some(identity) })
    }

    pub(crate) fn afresh_automatically(&self, identity: TargetIdentity) -> Self {
        Self { left: Some(self.present.links), ..self.afresh(identity) }
    }

    /// This binding after the links in `left` were merged into the present set.
    pub(crate) fn after_adoption(&self) -> Self {
        let mut binding = Self { is_inherited: true, left: None, adopted: self.left, ..self.clone() };
        binding.earlier.retain(|set| Some(set.links) != self.left);
        binding
    }

    /// This binding with the links that were made at this address before, if there are any.
    pub(crate) fn returned(&self, identity: TargetIdentity) -> Option<Self> {
        self.earlier.iter().find(|set| set.identity == Some(identity)).map(|set| self.with(*set))
    }

    pub(crate) fn with(&self, present: LinkSet) -> Self {
        let mut earlier = self.earlier.clone();
        earlier.push(self.present);
        earlier.retain(|set| set.identity.is_some() && set.identity != present.identity && set.links != present.links);
        earlier.drain(..earlier.len().saturating_sub(EARLIER_KEPT));
        Self { present, earlier, is_inherited: self.is_inherited, new_owner: None, left: None, adopted: self.adopted }
    }
}

/// The entity, or the path that records are first written to. It leaves out `find`, `update` and the query: fixing
/// those must keep the links, or records would be created twice.
pub(crate) fn written_path(target: &Target) -> &str {
    let written = match &target.writes {
        Writes::Upsert(request) | Writes::Create { create: request, .. } => &request.path,
        Writes::Entity { entity, .. } => entity,
    };
    written.split('?').next().unwrap_or_default().trim_end_matches('/')
}
