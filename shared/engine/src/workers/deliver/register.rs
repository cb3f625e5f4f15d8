//! The register of who holds each address in a target, over all routes and lanes.
//!
//! A record is registered in the commit that stores its link, which comes before its first request. Whoever removes a
//! record reads the register before and after, so of two lanes that race, one always sees the other. The register only
//! says where to look: the link decides whether a record still holds the address.

use erpsync_core::config;
use erpsync_core::connector::Target;

use super::DEPENDENTS_PER_READ;
use crate::base::{
    Config, Deserialize, Digest, Expect, ItemKey, Key, Lane, Outgoing, Range, Result, Serialize, Write, limits,
};
use crate::records::{Dependency, DependencyKind, Dependent, Link, PartitionRef, configs};
use crate::runtime::Slice;
use crate::workers::planning::Payload;
use crate::workers::target::{Addressing, Bindings, BoundTarget, Owners, RecordAddress, address_dependency, may_share};

/// Each link has up to two addresses. The lease and the progress take a write each.
const LINKS_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 2) / 2;

/// The address at which a record is removed, and the one by which it is looked up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RecordAddresses {
    pub record: Option<RecordAddress>,
    pub lookup: Option<RecordAddress>,
}

impl RecordAddresses {
    pub(super) fn loose(self) -> impl Iterator<Item = Digest> {
        self.record.into_iter().chain(self.lookup).map(|address| address.loose)
    }
}

/// Another record whose address is, or may be, the one that was asked about.
pub(super) struct Holder<'a> {
    pub route: String,
    pub partition: String,
    pub key: Key,
    pub link_key: ItemKey,
    pub link: Link,
    pub target: &'a config::Target,
    /// Whether it is certainly the same record.
    pub is_exact: bool,
    /// Whether only the spelling of its name differs. If neither is true, it may be in another company's store.
    pub is_respelled: bool,
    /// Whether its route waits for `link keep` or `link reset`, so that its link may be to another system.
    pub is_undecided: bool,
    pub lane: Lane,
}

impl Holder<'_> {
    pub(crate) fn partition_ref(&self) -> PartitionRef<'_> {
        PartitionRef { route: &self.route, partition: &self.partition }
    }

    /// Whether its row still wants the record.
    pub(super) fn is_active(&self) -> bool {
        let Link { withdrawn, deleting, owned, id, .. } = &self.link;
        !withdrawn && !deleting && (owned.is_some() || id.is_none())
    }
}

/// How far a partition's links are registered. Registration starts again when its addressing changes.
#[derive(Serialize, Deserialize)]
struct RegisterProgress {
    rule: Digest,
    after: Option<String>,
    done: bool,
    /// A digest of the addressing of the partitions that may share its records, when they were last all registered.
    siblings: Option<Digest>,
}

/// The register, as one partition of a route sees it.
pub(super) struct Register<'a> {
    pub slice: &'a Slice<'a>,
    pub config: &'a Config,
    pub place: PartitionRef<'a>,
    pub settings: &'a config::Target,
    pub lane: Lane,
    links: Digest,
    ids: Digest,
    pub addressing: Addressing,
}

impl<'a> Register<'a> {
    pub(super) fn new(
        slice: &'a Slice<'a>,
        config: &'a Config,
        place: PartitionRef<'a>,
        settings: &'a config::Target,
        to: &BoundTarget,
    ) -> Result<Self> {
        let addressing = Addressing::of(config, place, settings, &to.lane)?;
        Ok(Self { slice, config, place, settings, lane: to.lane.clone(), links: to.target, ids: to.ids, addressing })
    }

    /// The routes whose records can have the same addresses, this one included.
    pub(super) fn sharing_routes(&self) -> impl Iterator<Item = &'a str> {
        let (config, own) = (self.config, self.settings);
        let shares = move |route: &config::Route| route.target.as_ref().is_some_and(|it| may_share(config, own, it));
        config.routes.iter().filter(move |(_, route)| shares(route)).map(|(name, _)| name.as_str())
    }

    pub(super) fn has_other_routes(&self) -> bool {
        self.sharing_routes().any(|route| route != self.place.route)
    }

    /// The addresses that a link holds.
    pub(super) fn addresses(&self, target: &dyn Target, key: &Key, link: &Link) -> RecordAddresses {
        match &link.creating {
            _ if link.may_exist => {
                self.addresses_of(target, Outgoing { key, payload: &link.recalled, id: link.id.as_ref() })
            }
            Some(create) => RecordAddresses {
                record: None,
                ..self.addresses_of(target, Outgoing { key, payload: &create.lookup, id: None })
            },
            None => RecordAddresses::default(),
        }
    }

    /// The addresses that a payload will hold, as far as they are known before the target has answered.
    pub(super) fn wanted_addresses(&self, target: &dyn Target, key: &Key, payload: &Payload) -> RecordAddresses {
        let id = target.own_id(key, &payload.whole).ok().flatten().filter(|_| target.capabilities().upserts);
        let wanted =
            self.addresses_of(target, Outgoing { key, payload: &target.recall(&payload.whole), id: id.as_ref() });
        RecordAddresses { record: wanted.record.filter(|_| id.is_some()), ..wanted }
    }

    pub(super) fn addresses_of(&self, target: &dyn Target, record: Outgoing<'_>) -> RecordAddresses {
        let id = record.id.map(|id| target.canonical_id(id));
        let own_id = target.own_id(record.key, record.payload).ok().flatten();
        RecordAddresses {
            record: self.addressing.of_record(Outgoing { id: id.as_ref(), ..record }),
            lookup: self.addressing.of_lookup(Outgoing { id: own_id.as_ref(), ..record }),
        }
    }

    /// Moves a record from some addresses to others.
    pub(crate) fn writes(&self, key: &Key, from: RecordAddresses, to: RecordAddresses) -> Vec<Write> {
        let only_in = |one: RecordAddresses, other: RecordAddresses| {
            one.loose().filter(move |it| other.loose().all(|own| own != *it))
        };
        let item = |address| self.need(DependencyKind::Holder, address).registration(self.place, key);
        let left = only_in(from, to).map(|address| Write::delete(item(address).key, Expect::Anything));
        left.chain(only_in(to, from).map(item)).collect()
    }

    /// All records but `key` that have this address, in any spelling.
    pub(super) async fn holders(
        &self,
        target: &dyn Target,
        key: &Key,
        address: RecordAddress,
    ) -> Result<Vec<Holder<'a>>> {
        let (runtime, mut holders) = (self.slice.runtime, Vec::new());
        let registered = self.need(DependencyKind::Holder, address.loose).dependents(DEPENDENTS_PER_READ);
        for stored in runtime.db.range::<Dependent>(&registered).await? {
            let Dependent { route, partition, key: other, .. } = stored.record;
            let place = PartitionRef { route: &route, partition: &partition };
            if (place.route, place.partition, &other) == (self.place.route, self.place.partition, key) {
                continue;
            }
            // The route may have left the configuration.
            let Some(settings) = self.config.routes.get(&route).and_then(|it| it.target.as_ref()) else { continue };
            let Some(status) = Bindings::new(runtime, self.config, &route).await?.one(&partition).await? else {
                continue;
            };
            let to = BoundTarget::new(self.config, place, &status);
            let theirs = Register::new(self.slice, self.config, place, settings, &to)?;
            let link_key = theirs.link_key(&other);
            let Some(link) = runtime.db.record::<Link>(&link_key).await? else { continue };
            let RecordAddresses { record, lookup } = theirs.addresses(target, &other, &link);
            let held = record.into_iter().chain(lookup).find(|held| held.loose == address.loose);
            if let Some(held) = held.filter(|_| theirs.addressing.system == self.addressing.system) {
                let is_exact = held.exact == address.exact;
                let is_respelled = !is_exact && theirs.addressing.manner == self.addressing.manner;
                holders.push(Holder {
                    route,
                    partition,
                    key: other,
                    link_key,
                    link,
                    target: settings,
                    is_exact,
                    is_respelled,
                    is_undecided: status.hold().is_some() && to.target != self.links,
                    lane: to.lane,
                });
            }
        }
        Ok(holders)
    }

    /// The dependency of a record that waits for another to take or leave the address.
    pub(super) fn waiting_for(&self, address: Digest) -> Dependency {
        self.need(DependencyKind::Address, address)
    }

    /// Registers the partition's links, if that is not done yet. Returns false if time ran out first.
    pub(super) async fn catch_up(&self, target: &dyn Target) -> Result<bool> {
        Ok(self.register_links(target).await?.done)
    }

    /// Does the same for all partitions that may share its records. No record is removed before that is done.
    pub(super) async fn catch_up_with_siblings(&self, target: &dyn Target) -> Result<bool> {
        let mut siblings = Vec::new();
        for route in self.sharing_routes() {
            let Some(settings) = &self.config.routes[route].target else { continue };
            let mut partitions = configs::partitions(self.config, route, None)?;
            partitions.retain(|partition| {
                (route, *partition) != (self.place.route, self.place.partition)
                    && (settings.partition != "${partition}" || *partition == self.lane.partition)
            });
            if partitions.is_empty() {
                continue;
            }
            let statuses = Bindings::new(self.slice.runtime, self.config, route).await?.many(&partitions).await?;
            for (partition, status) in partitions.into_iter().zip(statuses) {
                let place = PartitionRef { route, partition };
                let to = BoundTarget::new(self.config, place, &status);
                siblings.push(Register::new(self.slice, self.config, place, settings, &to)?);
            }
        }
        siblings.retain(|sibling| sibling.addressing.system == self.addressing.system);
        if siblings.is_empty() {
            return Ok(true);
        }
        let rules: Vec<_> = siblings.iter().map(|it| (it.place.route, it.place.partition, it.rule())).collect();
        let (rules, own) = (Some(Digest::of_json(&rules)), self.register_links(target).await?);
        if own.siblings != rules {
            for sibling in &siblings {
                if self.slice.runtime.has_any(sibling.links(1)).await? && !sibling.catch_up(target).await? {
                    return Ok(false);
                }
            }
            let progress = RegisterProgress { siblings: rules, ..own };
            self.slice.commit(vec![Write::overwrite(self.progress_key(), &progress)]).await?;
        }
        Ok(true)
    }

    async fn register_links(&self, target: &dyn Target) -> Result<RegisterProgress> {
        let (db, rule) = (&self.slice.runtime.db, self.rule());
        let stored =
            db.record::<RegisterProgress>(&self.progress_key()).await?.filter(|progress| progress.rule == rule);
        let mut progress = stored.unwrap_or(RegisterProgress { rule, after: None, done: false, siblings: None });
        while !progress.done {
            let range = Range { after: progress.after.take(), ..self.links(LINKS_PER_COMMIT) };
            let links = if self.addressing.names_records() { db.range::<Link>(&range).await? } else { Vec::new() };
            let mut writes = Vec::new();
            for link in &links {
                let key = Key::from_sortable(&link.key.name);
                let addresses = self.addresses(target, &key, &link.record);
                writes.extend(self.writes(&key, RecordAddresses::default(), addresses));
            }
            progress.after = links.get(LINKS_PER_COMMIT - 1).map(|last| last.key.name.clone());
            progress.done = progress.after.is_none();
            writes.push(Write::overwrite(self.progress_key(), &progress));
            self.slice.commit(writes).await?;
            if self.slice.out_of_time() {
                break;
            }
        }
        Ok(progress)
    }

    pub(crate) fn links(&self, limit: usize) -> Range {
        Link::range(self.place, self.links, None, limit)
    }

    pub(super) fn link_key(&self, key: &Key) -> ItemKey {
        Link::item_key(self.place, self.links, key)
    }

    fn progress_key(&self) -> ItemKey {
        Owners::new(self.slice.runtime, self.place, self.ids).note_key(&format!("registered\t{}", self.place.partition))
    }

    fn need(&self, kind: DependencyKind, address: Digest) -> Dependency {
        address_dependency(kind, self.addressing.system, address)
    }

    fn rule(&self) -> Digest {
        Digest::of_json(&(self.addressing.rule, self.links, self.place.route))
    }
}
