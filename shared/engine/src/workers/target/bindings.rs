//! Whether a route's target is still the one that its links were made in, and what follows if it is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::{BoundTarget, Destination};
use crate::base::{Config, Digest, Expect, IgnoredAny, Range, Result, Route, StoreError, Write, Writes, limits};
use crate::records::{
    Binding, ConnectionAddresses, Link, LinkSet, Partition, PartitionRef, RouteRemoval, TargetIdentity, configs,
};
use crate::runtime::{Pages, Runtime, get_adjacent};

const REMOVED_PER_READ: usize = 100;

pub(crate) struct BindingStatus {
    pub to: Destination,
    pub state: BindingState,
    /// `None` if a secret of the address cannot be read. Nothing can be sent then, and the target counts as unchanged.
    pub identity: Option<TargetIdentity>,
    pub stored: Option<Binding>,
    /// The stored binding, or else the one that the active configuration implies.
    pub known: Binding,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BindingState {
    Same,
    /// The target has changed, and it is safe to follow automatically. The next pass stores this binding.
    Moved(Box<Binding>),
    Held(LinkHold),
}

/// Why a person must decide whether the links are still valid.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LinkHold {
    Address,
    /// These removed routes have delivered to what may be the same target.
    Takeover(Vec<String>),
}

impl LinkHold {
    pub(crate) fn explain(&self, route: &str) -> String {
        let (why, from) = match self {
            Self::Address => (
                "its target has another address than the one it has delivered to: the `url`, a secret in it, the \
                 `partition`, the path, or a header or parameter that names a company has changed"
                    .to_owned(),
                String::new(),
            ),
            Self::Takeover(routes) => (
                format!("its target may be the one that the removed route `{}` delivered to", routes.join("` or `")),
                format!(" --from {}", if let [only] = &routes[..] { only } else { "OLD_ROUTE" }),
            ),
        };
        format!(
            "delivery of route `{route}` is held, since {why}. If it is the same system, run \
             `erpsync link keep {route}{from}`, and the links go along. If it is another, run \
             `erpsync link reset {route}`, and links start afresh"
        )
    }
}

impl BindingStatus {
    /// The binding that applies now. A held route reads and queues as if its target were the same.
    pub(crate) fn binding(&self) -> &Binding {
        if let BindingState::Moved(binding) = &self.state { binding } else { &self.known }
    }

    pub(crate) fn links(&self) -> Digest {
        self.binding().present.links
    }

    /// Whether links were started afresh automatically, so that `link keep` can still adopt the old ones.
    pub(crate) fn has_left_links(&self) -> bool {
        self.known.left.is_some()
    }

    pub(crate) fn hold(&self) -> Option<&LinkHold> {
        if let BindingState::Held(hold) = &self.state { Some(hold) } else { None }
    }

    /// The target as it would be after `link reset`, which is the worst case of a hold. `None` if nothing is held.
    pub(crate) fn after_reset(&self, config: &Config, place: PartitionRef<'_>) -> Option<BoundTarget> {
        let links = self.known.afresh(self.hold().and(self.identity)?).present.links;
        Some(BoundTarget::with_links(config, place, self.to.lane.clone(), links))
    }
}

/// Checks the bindings of one route's partitions, under a configuration that need not be the active one.
pub(crate) struct Bindings<'a> {
    pub runtime: &'a Runtime,
    pub config: &'a Config,
    pub name: &'a str,
    pub route: &'a Route,
    addresses: Option<ConnectionAddresses>,
    active: OnceCell<Option<(Arc<Config>, Option<ConnectionAddresses>)>>,
    removed: OnceCell<Vec<String>>,
}

async fn addresses(runtime: &Runtime, config: &Config, route: &str) -> Option<ConnectionAddresses> {
    runtime.target_addresses(config, config.routes.get(route)?).await
}

fn identity(route: &Route, addresses: Option<&ConnectionAddresses>, to: &Destination) -> Option<TargetIdentity> {
    Some(TargetIdentity::new(route, &addresses?.of(&to.lane.partition)?, &to.lane.partition))
}

impl<'a> Bindings<'a> {
    pub(crate) async fn new(runtime: &'a Runtime, config: &'a Config, name: &'a str) -> Result<Self> {
        let (route, addresses) = (configs::route(config, name)?, addresses(runtime, config, name).await);
        Ok(Self { runtime, config, name, route, addresses, active: OnceCell::new(), removed: OnceCell::new() })
    }

    /// `None` for a route without a target or a mirror.
    pub(crate) async fn one(&self, partition: &str) -> Result<Option<BindingStatus>> {
        Ok(self.many(&[partition]).await?.pop())
    }

    /// One for each partition, or none at all for a route without a target or a mirror.
    pub(crate) async fn many(&self, partitions: &[&str]) -> Result<Vec<BindingStatus>> {
        if self.route.target_connection().is_none() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(partitions.iter().map(|partition| Binding::item_key(self.partition_ref(partition))));
        let mut statuses = Vec::new();
        for (partition, stored) in partitions.iter().zip(get_adjacent(&self.runtime.db, &keys).await?) {
            statuses.extend(self.assess(partition, stored).await?);
        }
        Ok(statuses)
    }

    /// Like `one`, but also returns the condition for a write that replaces the binding.
    pub(crate) async fn to_change(&self, partition: &str) -> Result<Option<(BindingStatus, Expect)>> {
        let stored = self.runtime.db.get::<Binding>(&Binding::item_key(self.partition_ref(partition))).await?;
        let expect = Expect::unchanged(stored.as_ref());
        Ok(self.assess(partition, stored.map(|stored| stored.record)).await?.map(|status| (status, expect)))
    }

    pub(crate) fn partition_ref<'p>(&'p self, partition: &'p str) -> PartitionRef<'p> {
        PartitionRef { route: self.name, partition }
    }

    async fn assess(&self, partition: &str, stored: Option<Binding>) -> Result<Option<BindingStatus>> {
        let place = self.partition_ref(partition);
        let Some(to) = Destination::of(self.config, place)? else { return Ok(None) };
        let now = identity(self.route, self.addresses.as_ref(), &to);
        let mut known = match &stored {
            Some(stored) => stored.clone(),
            None => self.implied(place).await?.unwrap_or_else(|| self.first_binding(&to, now)),
        };
        if known.present.identity.is_none() && known.present.links == to.first_links(self.config, self.route) {
            known.present.identity = now;
        }
        let mut status = BindingStatus { to, state: BindingState::Same, identity: now, stored, known };
        if let Some(now) = now {
            status.state = self.state(partition, &status, now).await?;
        }
        Ok(Some(status))
    }

    async fn state(&self, partition: &str, status: &BindingStatus, now: TargetIdentity) -> Result<BindingState> {
        let (place, known) = (self.partition_ref(partition), &status.known);
        let is_outdated = known.new_owner.as_ref().is_some_and(|new_owner| !self.config.routes.contains_key(new_owner));
        if self.route.target.is_some() && (status.stored.is_none() || is_outdated) {
            let routes = self.predecessors(place.partition, status, now).await?;
            if !routes.is_empty() && (is_outdated || !self.has_links(place, known).await?) {
                return Ok(BindingState::Held(LinkHold::Takeover(routes)));
            }
        }
        if known.present.identity == Some(now) {
            return Ok(BindingState::Same);
        }
        if let Some(returned) = known.returned(now) {
            return Ok(BindingState::Moved(returned.into()));
        }
        // A table records which version it shows, so a mirror never needs a person's decision.
        let asks = self.route.target.is_some() && self.is_risky(known, now) && self.has_links(place, known).await?;
        Ok(if asks {
            BindingState::Held(LinkHold::Address)
        } else {
            BindingState::Moved(known.afresh_automatically(now).into())
        })
    }

    /// Whether a person must decide: it is probably the same system, or starting afresh could duplicate every record.
    fn is_risky(&self, before: &Binding, now: TargetIdentity) -> bool {
        !self.finds_records() || before.present.identity.is_none_or(|before| before.host == now.host)
    }

    fn finds_records(&self) -> bool {
        self.route.target.as_ref().is_none_or(|target| match &target.writes {
            Writes::Upsert(_) => true,
            Writes::Create { find, .. } => find.is_some(),
            Writes::Entity { matches, .. } => !matches.is_empty(),
        })
    }

    /// Whether the target has records that can be found only through their links.
    pub(crate) async fn depends_on_links(&self, partition: &str) -> Result<bool> {
        if self.finds_records() {
            return Ok(false);
        }
        let Some(status) = self.one(partition).await? else { return Ok(false) };
        self.has_links(self.partition_ref(partition), status.binding()).await
    }

    pub(super) async fn has_links(&self, place: PartitionRef<'_>, binding: &Binding) -> Result<bool> {
        self.runtime.has_any(Link::range(place, binding.present.links, None, 1)).await
    }

    fn first_binding(&self, to: &Destination, identity: Option<TargetIdentity>) -> Binding {
        Binding::new(to.first_links(self.config, self.route), identity)
    }

    /// Links without a binding were made under the active configuration, since each activation binds those before it.
    async fn implied(&self, place: PartitionRef<'_>) -> Result<Option<Binding>> {
        let Some((active, addresses)) = self.active().await? else { return Ok(None) };
        let (Some(route), Ok(Some(to))) = (active.routes.get(place.route), Destination::of(active, place)) else {
            return Ok(None);
        };
        Ok(Some(Binding::new(to.first_links(active, route), identity(route, addresses.as_ref(), &to))))
    }

    async fn active(&self) -> Result<&Option<(Arc<Config>, Option<ConnectionAddresses>)>> {
        let read = async || -> Result<_> {
            let Some((_, active)) = self.runtime.configs.active().await? else { return Ok(None) };
            let addresses = addresses(self.runtime, &active, self.name).await;
            Ok(Some((active, addresses)))
        };
        self.active.get_or_try_init(read).await
    }

    /// Whether this configuration leads to the same target as the active one. A run keeps an older one until it ends.
    pub(crate) async fn is_current(&self, partition: &str, status: &BindingStatus) -> Result<bool> {
        let active = self.implied(self.partition_ref(partition)).await?;
        Ok(active.is_some_and(|active| active.present.identity == status.identity))
    }

    /// The routes that have data, and that this configuration lacks.
    pub(super) async fn removed(&self) -> Result<&Vec<String>> {
        let read = async || -> Result<_> {
            let mut names = Vec::from_iter(self.active().await?.iter().flat_map(|it| it.0.routes.keys().cloned()));
            let range = Range::first(RouteRemoval::item_key("").collection, REMOVED_PER_READ);
            let mut pages = Pages::<IgnoredAny>::new(&self.runtime.db, range);
            while let Some(page) = pages.next().await? {
                names.extend(page.into_iter().map(|stored| stored.key.name));
            }
            names.retain(|name| !self.config.routes.contains_key(name));
            names.sort();
            names.dedup();
            Ok(names)
        };
        self.removed.get_or_try_init(read).await
    }

    /// The binding of a removed route that has links. If none is stored, they are found only for the same target.
    pub(super) async fn left_by(&self, old: PartitionRef<'_>, status: &BindingStatus) -> Result<Option<Binding>> {
        let stored = self.runtime.db.record::<Binding>(&Binding::item_key(old)).await?;
        let binding = stored.unwrap_or_else(|| self.first_binding(&status.to, status.identity));
        Ok(self.has_links(old, &binding).await?.then_some(binding))
    }

    async fn predecessors(&self, partition: &str, status: &BindingStatus, now: TargetIdentity) -> Result<Vec<String>> {
        let (mut new_owners, first) = (BTreeMap::new(), status.to.first_links(self.config, self.route));
        for route in self.removed().await? {
            let Some(old) = self.left_by(PartitionRef { route, partition }, status).await? else { continue };
            let LinkSet { links, identity } = old.present;
            let is_alike = identity.map_or(links == first, |identity| identity.collection == now.collection);
            if (is_alike && self.is_risky(&old, now)) || status.known.new_owner.as_ref() == Some(route) {
                new_owners.insert(route.clone(), old.new_owner);
            }
        }
        // Of a route that was renamed more than once, only the last name has its present links.
        let latest = new_owners.iter().filter(|(_, next)| next.as_ref().is_none_or(|it| !new_owners.contains_key(it)));
        Ok(latest.map(|(route, _)| route.clone()).collect())
    }

    async fn explain_hold(&self, partitions: &[&str], statuses: &[BindingStatus]) -> Result<Option<String>> {
        match statuses.iter().find_map(BindingStatus::hold) {
            Some(hold) => Ok(Some(hold.explain(self.name))),
            None => self.hold_of_parents(partitions).await,
        }
    }

    /// The hold of a route that this one links to. While that is held, its ids may belong to another system.
    pub(crate) async fn hold_of_parents(&self, partitions: &[&str]) -> Result<Option<String>> {
        let Self { runtime, config, name, .. } = *self;
        for parent in self.route.links_to.iter().filter(|parent| *parent != name) {
            let bindings = Bindings::new(runtime, config, parent).await?;
            let theirs = BTreeSet::from_iter(partitions.iter().map(|own| config.partition_in(bindings.route, own)));
            let known = config.connections[&bindings.route.source.connection].partitions.iter().map(String::as_str);
            let theirs = Vec::from_iter(known.filter(|partition| theirs.contains(partition)));
            if let Some(hold) = bindings.many(&theirs).await?.iter().find_map(BindingStatus::hold) {
                return Ok(Some(format!("route `{name}` uses the ids of `{parent}`, and {}", hold.explain(parent))));
            }
        }
        Ok(None)
    }

    /// Stores bindings for links that have none, as after an upgrade, so that a later change of target is noticed.
    async fn bind(&self, partitions: &[&str], statuses: &[BindingStatus]) -> Result<()> {
        let unbound =
            partitions.iter().zip(statuses).filter(|(_, it)| it.stored.is_none() && it.state == BindingState::Same);
        let (places, unbound): (Vec<_>, Vec<_>) =
            unbound.map(|(partition, it)| (self.partition_ref(partition), it)).unzip();
        let states: Vec<Partition> = self.runtime.per_partition(&places, PartitionRef::state_key).await?;
        let mut writes = Vec::new();
        for ((place, status), state) in places.into_iter().zip(unbound).zip(states) {
            if state.rows > 0 && (self.route.mirror.is_some() || self.has_links(place, &status.known).await?) {
                writes.push(Write::put(Binding::item_key(place), &status.known, Expect::Absent));
            }
        }
        for mut writes in writes.chunks(limits::WRITES_PER_COMMIT).map(<[Write]>::to_vec) {
            while !writes.is_empty() {
                match self.runtime.db.commit(&writes).await {
                    Err(StoreError::Unexpected { write }) => _ = writes.remove(write),
                    other => writes = other.map(|_| Vec::new())?,
                }
            }
        }
        Ok(())
    }
}

/// Why the route's delivery waits for a person, if it does. `only` is a partition.
pub(crate) async fn delivery_hold(
    runtime: &Runtime,
    config: &Config,
    route: &str,
    only: Option<&str>,
) -> Result<Option<String>> {
    let partitions = configs::partitions(config, route, only)?;
    let bindings = Bindings::new(runtime, config, route).await?;
    bindings.explain_hold(&partitions, &bindings.many(&partitions).await?).await
}

/// Like [`delivery_hold`] under the active configuration, but it first stores the bindings that the route lacks.
pub(crate) async fn bind_links(runtime: &Runtime, route: &str, only: Option<&str>) -> Result<Option<String>> {
    let Some((_, config)) = runtime.configs.active().await? else { return Ok(None) };
    let Ok(partitions) = configs::partitions(&config, route, only) else { return Ok(None) };
    let bindings = Bindings::new(runtime, &config, route).await?;
    let statuses = bindings.many(&partitions).await?;
    bindings.bind(&partitions, &statuses).await?;
    bindings.explain_hold(&partitions, &statuses).await
}

/// Stores all missing bindings. Call it before the active configuration or a secret changes.
pub(crate) async fn bind_all_links(runtime: &Runtime) -> Result<()> {
    let Some((_, config)) = runtime.configs.active().await? else { return Ok(()) };
    for route in config.routes.keys() {
        bind_links(runtime, route, None).await?;
    }
    Ok(())
}
