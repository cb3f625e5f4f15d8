//! Which records must be mapped again when another's link or row changes, or when a target id comes free.

use super::PartitionRef;
use crate::base::{Deserialize, Digest, ItemKey, Key, Range, Serialize, Write};

/// Something that a record can depend on. When it changes, the record is queued again.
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

    /// The dependents on exactly this key. The NUL sorts before any character that a longer key continues with.
    pub(crate) fn dependents(&self, limit: usize) -> Range {
        Range { prefix: format!("{}\0", self.key.sortable()), after: None, ..self.and_later(limit) }
    }

    pub(crate) fn registration(&self, place: PartitionRef<'_>, key: &Key) -> Write {
        let Range { collection, prefix, .. } = self.dependents(0);
        let name = format!("{prefix}{}", Digest::of_json(&(place.route, place.partition, key)));
        let (route, partition) = (place.route.to_owned(), place.partition.to_owned());
        let dependent = Dependent { on: self.key.clone(), route, partition, key: key.clone() };
        Write::overwrite(ItemKey::new(collection, name), &dependent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DependencyKind {
    Link,
    Row,
    /// A target id must come free. `key` is a hash of the id, and `partition` a hash of its set of ids.
    Id,
    /// Another record must take or leave an address. `key` is a hash of the address, and `route` one of the system.
    Address,
    /// Not a wait: it registers that the record holds an address, which is named as for `Address`.
    Holder,
}

/// A record's registration for a dependency. It is removed when the record is woken, and stored when it is mapped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dependent {
    pub on: Key,
    pub route: String,
    pub partition: String,
    pub key: Key,
}

impl Dependent {
    pub(crate) fn partition_ref(&self) -> PartitionRef<'_> {
        PartitionRef { route: &self.route, partition: &self.partition }
    }
}
