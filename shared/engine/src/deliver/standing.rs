//! Whether a route's target is still the one that its links were made in, and what follows if it is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use erpsync_core::config::{Config, Route, Writes};
use erpsync_core::store::{Expect, Range, StoreError, Write, limits};
use erpsync_core::{Digest, Key};
use serde::de::IgnoredAny;
use tokio::sync::OnceCell;

use super::binding::{Binding, Site};
use super::destination::{Bound, Destination};
use super::link::Link;
use crate::address::Addresses;
use crate::error::Result;
use crate::partition::{Partition, Place};
use crate::retention::Removed;
use crate::{Engine, configs, neighbours};

const REMOVED_PER_READ: usize = 100;

pub(crate) struct Standing {
    pub to: Destination,
    pub state: State,
    /// `None` if a secret of the address cannot be read. Nothing can be sent then, and the target counts as unchanged.
    pub(super) site: Option<Site>,
    pub(super) stored: Option<Binding>,
    /// The stored one, or else the one that the active configuration implies.
    pub(super) known: Binding,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    Same,
    /// The target is another one, and nothing can go wrong by that. The next pass stores this binding.
    Moved(Box<Binding>),
    Held(Hold),
}

/// Why a person must say whether the links count.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    Address,
    /// These removed routes have delivered to what may be the same target.
    Takeover(Vec<String>),
}

impl Hold {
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

impl Standing {
    /// The binding that counts now. A held route reads and queues as if its target were the same.
    pub(super) fn binding(&self) -> &Binding {
        if let State::Moved(binding) = &self.state { binding } else { &self.known }
    }

    pub(super) fn links(&self) -> Digest {
        self.binding().present.links
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.binding().is_inherited
    }

    /// Whether links have started afresh without a person's word, so that `link keep` can still take the old ones.
    pub(crate) fn has_left_links(&self) -> bool {
        self.known.left.is_some()
    }

    pub(crate) fn hold(&self) -> Option<&Hold> {
        if let State::Held(hold) = &self.state { Some(hold) } else { None }
    }

    /// The most that can come of a hold, which is what `link reset` makes of it.
    pub(crate) fn after_reset(&self, config: &Config, place: Place<'_>) -> Option<Bound> {
        let links = self.known.afresh(self.hold().and(self.site)?).present.links;
        Some(Bound::with_links(config, place, self.to.lane.clone(), links))
    }
}

/// Looks at the partitions of one route, under a configuration that need not be the active one.
pub(crate) struct Survey<'a> {
    pub(super) engine: &'a Engine,
    pub(super) config: &'a Config,
    pub(super) name: &'a str,
    pub(super) route: &'a Route,
    addresses: Option<Addresses>,
    /// Only a partition without a binding needs these.
    active: OnceCell<Option<(Arc<Config>, Option<Addresses>)>>,
    removed: OnceCell<Vec<String>>,
}

async fn addresses(engine: &Engine, config: &Config, route: &str) -> Option<Addresses> {
    engine.target_addresses(config, config.routes.get(route)?).await
}

fn site(route: &Route, addresses: Option<&Addresses>, to: &Destination) -> Option<Site> {
    Some(Site::new(route, &addresses?.of(&to.lane.partition)?, &to.lane.partition))
}

impl<'a> Survey<'a> {
    pub(crate) async fn new(engine: &'a Engine, config: &'a Config, name: &'a str) -> Result<Self> {
        let (route, addresses) = (configs::route(config, name)?, addresses(engine, config, name).await);
        Ok(Self { engine, config, name, route, addresses, active: OnceCell::new(), removed: OnceCell::new() })
    }

    /// `None` for a route without a target or a mirror.
    pub(crate) async fn one(&self, partition: &str) -> Result<Option<Standing>> {
        Ok(self.many(&[partition]).await?.pop())
    }

    /// One for each partition, or none at all for a route without a target or a mirror.
    pub(crate) async fn many(&self, partitions: &[&str]) -> Result<Vec<Standing>> {
        if self.route.target_connection().is_none() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(partitions.iter().map(|partition| Binding::item_key(self.place(partition))));
        let mut standings = Vec::new();
        for (partition, stored) in partitions.iter().zip(neighbours::get_many(&self.engine.db, &keys).await?) {
            standings.extend(self.judge(partition, stored).await?);
        }
        Ok(standings)
    }

    /// For a change: also gives the condition on which the binding is still as it was read.
    pub(super) async fn to_change(&self, partition: &str) -> Result<Option<(Standing, Expect)>> {
        let stored = self.engine.db.get::<Binding>(&Binding::item_key(self.place(partition))).await?;
        let expect = Expect::unchanged(stored.as_ref());
        Ok(self.judge(partition, stored.map(|stored| stored.record)).await?.map(|standing| (standing, expect)))
    }

    pub(super) fn place<'p>(&'p self, partition: &'p str) -> Place<'p> {
        Place { route: self.name, partition }
    }

    async fn judge(&self, partition: &str, stored: Option<Binding>) -> Result<Option<Standing>> {
        let place = self.place(partition);
        let Some(to) = Destination::of(self.config, place)? else { return Ok(None) };
        let now = site(self.route, self.addresses.as_ref(), &to);
        let mut known = match &stored {
            Some(stored) => stored.clone(),
            None => self.implied(place).await?.unwrap_or_else(|| self.first_binding(&to, now)),
        };
        if known.present.site.is_none() && known.present.links == to.first_links(self.config, self.route) {
            known.present.site = now;
        }
        let mut standing = Standing { to, state: State::Same, site: now, stored, known };
        if let Some(now) = now {
            standing.state = self.state(place, &standing, now).await?;
        }
        Ok(Some(standing))
    }

    async fn state(&self, place: Place<'_>, standing: &Standing, now: Site) -> Result<State> {
        let known = &standing.known;
        let is_outdated = known.heir.as_ref().is_some_and(|heir| !self.config.routes.contains_key(heir));
        if self.route.target.is_some() && (standing.stored.is_none() || is_outdated) {
            let routes = self.forerunners(place.partition, standing, now).await?;
            if !routes.is_empty() && (is_outdated || !self.has_links(place, known).await?) {
                return Ok(State::Held(Hold::Takeover(routes)));
            }
        }
        if known.present.site == Some(now) {
            return Ok(State::Same);
        }
        if let Some(returned) = known.returned(now) {
            return Ok(State::Moved(returned.into()));
        }
        // A table tells by itself which version it shows, so a mirror never has to ask.
        let asks = self.route.target.is_some() && self.is_risky(known, now) && self.has_links(place, known).await?;
        Ok(if asks { State::Held(Hold::Address) } else { State::Moved(known.afresh_unasked(now).into()) })
    }

    /// Whether it is likely the same system, or starting afresh would create every record again if it is.
    fn is_risky(&self, before: &Binding, now: Site) -> bool {
        !self.finds_records() || before.present.site.is_none_or(|before| before.host == now.host)
    }

    fn finds_records(&self) -> bool {
        self.route.target.as_ref().is_none_or(|target| match &target.writes {
            Writes::Upsert(_) => true,
            Writes::Create { find, .. } => find.is_some(),
            Writes::Entity { matches, .. } => !matches.is_empty(),
        })
    }

    /// Whether the target has records that only their links lead to.
    pub(crate) async fn depends_on_links(&self, partition: &str) -> Result<bool> {
        if self.finds_records() {
            return Ok(false);
        }
        let Some(standing) = self.one(partition).await? else { return Ok(false) };
        self.has_links(self.place(partition), standing.binding()).await
    }

    pub(super) async fn has_links(&self, place: Place<'_>, binding: &Binding) -> Result<bool> {
        let collection = Link::item_key(place, binding.present.links, &Key::new("")).collection;
        self.engine.has_any(Range { collection, ..Range::default() }).await
    }

    fn first_binding(&self, to: &Destination, site: Option<Site>) -> Binding {
        Binding::new(to.first_links(self.config, self.route), site)
    }

    /// Links without a binding were made under the active configuration, since each activation binds those before it.
    async fn implied(&self, place: Place<'_>) -> Result<Option<Binding>> {
        let Some((active, addresses)) = self.active().await? else { return Ok(None) };
        let (Some(route), Ok(Some(to))) = (active.routes.get(place.route), Destination::of(active, place)) else {
            return Ok(None);
        };
        Ok(Some(Binding::new(to.first_links(active, route), site(route, addresses.as_ref(), &to))))
    }

    async fn active(&self) -> Result<&Option<(Arc<Config>, Option<Addresses>)>> {
        let read = async || -> Result<_> {
            let Some((_, active)) = self.engine.configs.active().await? else { return Ok(None) };
            let addresses = addresses(self.engine, &active, self.name).await;
            Ok(Some((active, addresses)))
        };
        self.active.get_or_try_init(read).await
    }

    /// Whether this configuration leads where the active one does. A run keeps an older one to its end.
    pub(super) async fn is_current(&self, partition: &str, standing: &Standing) -> Result<bool> {
        Ok(self.implied(self.place(partition)).await?.is_some_and(|active| active.present.site == standing.site))
    }

    /// The routes that have data, and that this configuration lacks.
    pub(super) async fn removed(&self) -> Result<&Vec<String>> {
        let read = async || -> Result<_> {
            let mut names = Vec::from_iter(self.active().await?.iter().flat_map(|it| it.0.routes.keys().cloned()));
            let collection = Removed::item_key("").collection;
            let mut range = Range { collection, limit: REMOVED_PER_READ, ..Range::default() };
            loop {
                let page = self.engine.db.range::<IgnoredAny>(&range).await?;
                range.after = page.get(range.limit - 1).map(|last| last.key.name.clone());
                names.extend(page.into_iter().map(|stored| stored.key.name));
                if range.after.is_none() {
                    break;
                }
            }
            names.retain(|name| !self.config.routes.contains_key(name));
            names.sort();
            names.dedup();
            Ok(names)
        };
        self.removed.get_or_try_init(read).await
    }

    /// The binding of a removed route, if that has links. Without a stored one, only the same target can be told.
    pub(super) async fn left_by(&self, old: Place<'_>, standing: &Standing) -> Result<Option<Binding>> {
        let stored = self.engine.db.record::<Binding>(&Binding::item_key(old)).await?;
        let binding = stored.unwrap_or_else(|| self.first_binding(&standing.to, standing.site));
        Ok(self.has_links(old, &binding).await?.then_some(binding))
    }

    async fn forerunners(&self, partition: &str, standing: &Standing, now: Site) -> Result<Vec<String>> {
        let (mut heirs, first) = (BTreeMap::new(), standing.to.first_links(self.config, self.route));
        for route in self.removed().await? {
            let Some(old) = self.left_by(Place { route, partition }, standing).await? else { continue };
            let is_alike =
                old.present.site.map_or(old.present.links == first, |site| site.collection == now.collection);
            if (is_alike && self.is_risky(&old, now)) || standing.known.heir.as_ref() == Some(route) {
                heirs.insert(route.clone(), old.heir);
            }
        }
        // Of a route that was renamed more than once, only the last name has its present links.
        let latest = heirs.iter().filter(|(_, heir)| heir.as_ref().is_none_or(|heir| !heirs.contains_key(heir)));
        Ok(latest.map(|(route, _)| route.clone()).collect())
    }

    /// Stores the bindings that links lack, as those of an earlier release do, so that a later change shows.
    async fn bind(&self, partitions: &[&str], standings: &[Standing]) -> Result<()> {
        let unbound = partitions.iter().zip(standings).filter(|(_, it)| it.stored.is_none() && it.state == State::Same);
        let (places, unbound): (Vec<_>, Vec<_>) = unbound.map(|(partition, it)| (self.place(partition), it)).unzip();
        let states: Vec<Partition> = self.engine.of_places(&places, Place::state_key).await?;
        let mut writes = Vec::new();
        for ((place, standing), state) in places.into_iter().zip(unbound).zip(states) {
            if state.rows > 0 && (self.route.mirror.is_some() || self.has_links(place, &standing.known).await?) {
                writes.push(Write::put(Binding::item_key(place), &standing.known, Expect::Absent));
            }
        }
        for mut writes in writes.chunks(limits::WRITES_PER_COMMIT).map(<[Write]>::to_vec) {
            while !writes.is_empty() {
                match self.engine.db.commit(&writes).await {
                    Err(StoreError::Unexpected { write }) => _ = writes.remove(write),
                    other => writes = other.map(|_| Vec::new())?,
                }
            }
        }
        Ok(())
    }
}

impl Engine {
    /// Why the route's delivery waits for a person, if it does. `only` is a partition.
    pub(crate) async fn hold(&self, config: &Config, route: &str, only: Option<&str>) -> Result<Option<String>> {
        let partitions = configs::partitions(config, route, only)?;
        let standings = Survey::new(self, config, route).await?.many(&partitions).await?;
        self.explain_hold(config, route, &partitions, &standings).await
    }

    /// As [`Engine::hold`] under the active configuration, and binds the route's links on the way.
    pub(crate) async fn bind_links(&self, route: &str, only: Option<&str>) -> Result<Option<String>> {
        let Some((_, config)) = self.configs.active().await? else { return Ok(None) };
        let Ok(partitions) = configs::partitions(&config, route, only) else { return Ok(None) };
        let survey = Survey::new(self, &config, route).await?;
        let standings = survey.many(&partitions).await?;
        survey.bind(&partitions, &standings).await?;
        self.explain_hold(&config, route, &partitions, &standings).await
    }

    /// Call it before the active configuration or a secret changes.
    pub(crate) async fn bind_all_links(&self) -> Result<()> {
        let Some((_, config)) = self.configs.active().await? else { return Ok(()) };
        for route in config.routes.keys() {
            self.bind_links(route, None).await?;
        }
        Ok(())
    }

    async fn explain_hold(
        &self,
        config: &Config,
        route: &str,
        partitions: &[&str],
        standings: &[Standing],
    ) -> Result<Option<String>> {
        match standings.iter().find_map(Standing::hold) {
            Some(hold) => Ok(Some(hold.explain(route))),
            None => self.hold_of_parents(config, route, partitions).await,
        }
    }

    /// The ids that `link` gives may be those of another system for as long as their route is held.
    pub(super) async fn hold_of_parents(
        &self,
        config: &Config,
        route: &str,
        partitions: &[&str],
    ) -> Result<Option<String>> {
        for parent in config.routes[route].links_to.iter().filter(|parent| *parent != route) {
            let survey = Survey::new(self, config, parent).await?;
            let theirs = BTreeSet::from_iter(partitions.iter().map(|own| config.partition_in(survey.route, own)));
            let known = config.connections[&survey.route.source.connection].partitions.iter().map(String::as_str);
            let theirs = Vec::from_iter(known.filter(|partition| theirs.contains(partition)));
            if let Some(hold) = survey.many(&theirs).await?.iter().find_map(Standing::hold) {
                return Ok(Some(format!("route `{route}` uses the ids of `{parent}`, and {}", hold.explain(parent))));
            }
        }
        Ok(None)
    }
}
