//! Which records must be mapped again when another's link or row changes, or when a target id comes free.

use erpsync_core::store::{Expect, ItemKey, Range, Write};
use erpsync_core::{Digest, Key};
use serde::{Deserialize, Serialize};

use super::PartitionRef;

/// What a record can depend on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dependency {
    pub kind: DependencyKind,
    pub route: String,
    pub partition: String,
    pub key: Key,
}

impl Dependency {
    pub(crate) fn new(kind: DependencyKind, place: PartitionRef<'_>, key: Key) -> Self {
        Self { kind, route: place.route.to_owned(), partition: place.partition.to_owned(), key }
    }

    pub(crate) fn partition_ref(&self) -> PartitionRef<'_> {
        PartitionRef { route: &self.route, partition: &self.partition }
    }

    pub(crate) fn collection(&self) -> String {
        let kind = match self.kind {
            DependencyKind::Link => "link",
            DependencyKind::Row => "row",
            DependencyKind::Id => "id",
            DependencyKind::Address => "address",
            DependencyKind::Holder => "holder",
        };
        format!("dependents#{kind}#{}#{}", self.route, self.partition)
    }

    /// The dependents on this key and on all later ones, in key order.
    pub(crate) fn and_later(&self, limit: usize) -> Range {
        Range { collection: self.collection(), after: Some(self.key.sortable()), limit, ..Range::default() }
    }

    /// A NUL sorts before whatever a longer key goes on with.
    pub(crate) fn dependents(&self, limit: usize) -> Range {
        Range { prefix: format!("{}\0", self.key.sortable()), after: None, ..self.and_later(limit) }
    }

    pub(crate) fn registration(&self, place: PartitionRef<'_>, key: &Key) -> Write {
        let Range { collection, prefix, .. } = self.dependents(0);
        let name = format!("{prefix}{}", Digest::of_json(&(place.route, place.partition, key)));
        let (route, partition) = (place.route.to_owned(), place.partition.to_owned());
        let dependent = Dependent { on: self.key.clone(), route, partition, key: key.clone() };
        Write::put(ItemKey::new(collection, name), &dependent, Expect::Anything)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DependencyKind {
    Link,
    Row,
    /// The `key` is a hash of the id, and the `partition` one of the set that it belongs to.
    Id,
    /// Another record must take or leave an address. The `key` is a hash of that, and the `route` one of the system.
    Address,
    /// No wait: the record holds the address, which is named in the same way.
    Holder,
}

/// It is removed when it is woken, and stored anew when its record is mapped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dependent {
    pub on: Key,
    pub route: String,
    pub partition: String,
    pub key: Key,
}

impl Dependent {
    pub(crate) fn is_of(&self, route: &str) -> bool {
        self.route == route
    }

    pub(crate) fn partition_ref(&self) -> PartitionRef<'_> {
        PartitionRef { route: &self.route, partition: &self.partition }
    }
}
