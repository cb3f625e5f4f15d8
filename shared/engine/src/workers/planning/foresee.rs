//! Predicts the ids and remembered values that records will have once they are sent, without making a request.

use std::sync::Arc;

use erpsync_core::connector::Target;

use super::related::Facts;
use super::{DesiredState, Planner};
use crate::base::{Config, Digest, Key, Outgoing, RemoteError, Removal, Result, Scope, Template, Value};
use crate::records::{Dependency, DependencyKind, Link, PartitionRef};
use crate::runtime::Runtime;
use crate::workers::target::{Addressing, Destination};

/// Tells where the records of an upserting route are in the target, and where a new payload would move them.
pub(crate) struct Upserts {
    target: Arc<dyn Target>,
    addressing: Addressing,
}

impl Upserts {
    /// `None` unless the route's records bring their own ids.
    pub(crate) async fn of(
        runtime: &Runtime,
        config: &Config,
        place: PartitionRef<'_>,
    ) -> Result<Option<Self>, RemoteError> {
        let Ok(Some(to)) = Destination::of_records(config, place) else { return Ok(None) };
        let target = runtime.connectors.target(config, place.route, place.partition, &to.lane.partition).await?;
        let written = config.routes[place.route].target.as_ref().filter(|_| target.capabilities().upserts);
        let addressing = written.and_then(|written| Addressing::of(config, place, written, &to.lane).ok());
        Ok(addressing.map(|addressing| Self { target, addressing }))
    }

    pub(crate) fn deletes(&self) -> bool {
        self.target.capabilities().deletes
    }

    pub(crate) fn id(&self, key: &Key, payload: &Value) -> Option<Value> {
        self.target.own_id(key, payload).ok().flatten()
    }

    /// A hash of the address that this payload moves the record to. `None` if it does not move.
    pub(crate) fn move_of(&self, key: &Key, payload: &Value, link: &Link) -> Option<Digest> {
        let now = Outgoing { key, payload: &link.recalled, id: Some(link.id.as_ref().filter(|_| link.may_exist)?) };
        self.move_from(now, payload)
    }

    pub(crate) fn move_from(&self, from: Outgoing<'_>, payload: &Value) -> Option<Digest> {
        let id = self.id(from.key, payload);
        let to = Outgoing { key: from.key, payload, id: id.as_ref().or(from.id) };
        let (old, new) = match self.addressing.of_record(from).zip(self.addressing.of_record(to)) {
            Some((old, new)) if self.addressing.follows_payload => (old.spelled, new.spelled),
            _ => [from.id?, to.id?].map(|id| Digest::of_json(&self.target.canonical_id(id))).into(),
        };
        (old != new).then_some(new)
    }
}

/// Replaces the links among `needs` by their predictions. Their own parents are followed for `depth` more steps.
#[crate::boxed]
pub(super) async fn foresee_links(
    runtime: &Runtime,
    config: &Config,
    facts: &mut Facts,
    needs: &[Dependency],
    depth: u32,
) -> Result<()> {
    for needs in needs.chunk_by(|a, b| (a.kind, &a.route, &a.partition) == (b.kind, &b.route, &b.partition)) {
        let place = needs[0].partition_ref();
        let planner = Planner::new(runtime, config, place).await?.filter(|_| needs[0].kind == DependencyKind::Link);
        let Some(planner) = planner.map(|planner| planner.foreseeing(depth)) else { continue };
        let keys: Vec<Key> = needs.iter().map(|need| need.key.clone()).collect();
        let rows = runtime.ready_rows(place, &keys).await?;
        let target = Upserts::of(runtime, config, place).await.ok().flatten();
        for (need, planned) in needs.iter().zip(planner.all(&rows).await?) {
            let Some(link) = facts.link(need).filter(|link| link.shown.is_some()) else { continue };
            match &planned.desired {
                DesiredState::Payload(payload)
                    if link.content != Some(payload.content) && planner.target.writes.updates() =>
                {
                    let link = after_sending(&planner, target.as_ref(), &need.key, &payload.whole, link);
                    facts.foresee(need, link);
                }
                desired if planner.removal(desired) == Some(&Removal::Delete) => facts.foresee(need, Link::default()),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Predicts a link, assuming that the answer repeats the payload. Other remembered values are unknown, and left out.
fn after_sending(planner: &Planner<'_>, target: Option<&Upserts>, key: &Key, payload: &Value, link: &Link) -> Link {
    let moved_to = target.and_then(|it| it.move_of(key, payload, link).and(it.id(key, payload)));
    let id = moved_to.or(link.shown.clone()).unwrap_or_default();
    let (key, partition) = (Value::from(key.as_str()), Value::from(planner.place.partition));
    let scope = Scope::new().with("payload", payload).with("response", payload).with("id", &id);
    let scope = scope.with("key", &key).with("partition", &partition);
    let remembered = planner.target.remember.iter().filter_map(|(name, text)| {
        let is_id = link.remembered.get(name) == link.shown.as_ref();
        let value = Template::parse(text).ok()?.value(&scope).ok().filter(|value| !value.is_null());
        Some((name.clone(), value.or(is_id.then(|| id.clone()))?))
    });
    Link { remembered: remembered.collect(), shown: Some(id.clone()), ..Link::default() }
}
