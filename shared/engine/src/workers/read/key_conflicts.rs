//! Settles keys that several routes dispatch to one route. The first route keeps the row, and the others' records are
//! parked until it gives the key up. Ownership is derived from the senders' versions, and is not stored.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use super::Reader;
use super::ingested::Arrival;
use crate::base::{Expect, IgnoredAny, Key, Result, Row, Write};
use crate::records::{DeadLetter, PartitionRef, Version};
use crate::workers::planning::matching_routes;

/// How many of a sender's versions are searched for the row that the receiver holds.
const VERSIONS_SEARCHED: usize = 10;

pub(super) struct KeyConflicts {
    /// For each key, the routes whose ready version and rules send it here, with their rows.
    claims: HashMap<Key, Vec<(String, Row)>>,
    /// The keys of the dead letters among these records, skipped ones too.
    parked: HashSet<Key>,
    /// The keys that more than one route has claimed.
    met: HashSet<Key>,
}

impl KeyConflicts {
    /// `None` if no other route has a claim on any of these keys, and none of them is parked.
    pub(crate) async fn of(reader: &mut Reader<'_>, arrivals: &[Arrival]) -> Result<Option<Self>> {
        let (runtime, config, place) = (reader.runtime, reader.config, reader.place);
        let sent: Vec<(Key, &str)> =
            arrivals.iter().filter_map(|it| Some((it.row.key(), it.from.as_deref()?))).collect();
        if sent.is_empty() {
            return Ok(None);
        }
        let mut claims = HashMap::<Key, Vec<(String, Row)>>::new();
        for (name, sender) in config.routes.iter().filter(|(_, route)| route.dispatches_to().contains(place.route)) {
            let keys: HashSet<&Key> = sent.iter().filter(|(_, from)| from != name).map(|(key, _)| key).collect();
            if keys.is_empty() {
                continue;
            }
            let layers = runtime.ready_layers(PartitionRef { route: name, ..place }).await?;
            let rows = runtime.replica.find(&layers, &Vec::from_iter(keys.into_iter().cloned())).await?;
            for row in rows.into_iter().flatten() {
                if matching_routes(sender, place.partition, &row)?.contains(place.route)
                    && let Ok((own, _)) = reader.rows.read(&Bytes::copy_from_slice(row.json()))
                {
                    claims.entry(row.key()).or_default().push((name.clone(), own));
                }
            }
        }
        let mut parked = HashSet::new();
        let claimed = claims.iter().flat_map(|(key, claims)| claims.iter().map(move |(from, _)| (key, from.as_str())));
        let all = sent.iter().map(|(key, from)| (key, *from)).chain(claimed);
        let names: Vec<Key> = all.map(|(key, from)| DeadLetter::key_from(key, from)).collect();
        for skipped in [false, true] {
            let range = if skipped { DeadLetter::skipped_range } else { DeadLetter::range };
            let item_key = if skipped { DeadLetter::skipped_key } else { DeadLetter::item_key };
            if runtime.has_any(range(place.route, Some(place.partition), None, 1)).await? {
                let items = Vec::from_iter(names.iter().map(|name| item_key(place, name)));
                let found = runtime.db.get_many::<IgnoredAny>(&items).await?;
                parked.extend(names.iter().zip(found).filter(|(_, it)| it.is_some()).map(|(name, _)| name.clone()));
            }
        }
        Ok((!claims.is_empty() || !parked.is_empty()).then(|| Self { claims, parked, met: HashSet::new() }))
    }

    pub(super) fn has_met(&self, key: &Key) -> bool {
        self.met.contains(key)
    }

    /// The row to keep now that `row`, or its delete, has come from the route `from`. `None` leaves `held` as it is.
    pub(super) async fn settle(
        &mut self,
        reader: &Reader<'_>,
        from: &str,
        row: &Row,
        held: Option<&Row>,
    ) -> Result<Option<Row>> {
        let key = row.key();
        let is_parked = |route: &str| self.parked.contains(&DeadLetter::key_from(&key, route));
        let others = self.claims.get(&key).into_iter().flatten().filter(|(route, _)| route != from).cloned();
        let (waiting, holding): (Vec<_>, Vec<_>) = others.partition(|(route, _)| is_parked(route));
        let was_parked = is_parked(from);
        if was_parked || !holding.is_empty() || (row.is_deleted() && !waiting.is_empty()) {
            self.met.insert(key.clone());
        }
        if row.is_deleted() {
            self.free(reader, &key, from).await?;
            // A write-once target would never get the next route's row, so that stays parked for a person.
            let takes_new_owner = reader.route.target.as_ref().is_none_or(|target| target.writes.updates());
            return Ok(match holding.first().or(waiting.first().filter(|_| takes_new_owner)) {
                Some((new_owner, row)) => {
                    self.free(reader, &key, new_owner).await?;
                    Some(row.clone())
                }
                None => (!was_parked).then(|| row.clone()),
            });
        }
        if let (Some((owner, _)), Some(held)) = (holding.first(), held.filter(|held| held.hash() != row.hash())) {
            let is_theirs = holding.iter().any(|(_, theirs)| theirs.hash() == held.hash());
            if was_parked || is_theirs || !has_had(reader, from, held).await? {
                let error = format!(
                    "routes `{owner}` and `{from}` dispatch this key with different content, and the row stays that \
                     of `{owner}`. If both count, dispatch them to separate routes"
                );
                self.parked.insert(DeadLetter::key_from(&key, from));
                return reader.slice.park_clash(reader.place, row, Some(from), &error).await.map(|()| None);
            }
        }
        self.free(reader, &key, from).await?;
        Ok(Some(row.clone()))
    }

    async fn free(&mut self, reader: &Reader<'_>, key: &Key, from: &str) -> Result<()> {
        let name = DeadLetter::key_from(key, from);
        if self.parked.remove(&name) {
            let items = [DeadLetter::item_key(reader.place, &name), DeadLetter::skipped_key(reader.place, &name)];
            reader.slice.commit(items.map(|item| Write::delete(item, Expect::Anything)).into()).await?;
        }
        Ok(())
    }
}

/// Whether one of a route's latest versions has exactly this row. That shows its owner when both routes have changed.
async fn has_had(reader: &Reader<'_>, route: &str, row: &Row) -> Result<bool> {
    let (runtime, place) = (reader.runtime, PartitionRef { route, ..reader.place });
    let latest = runtime.partition(place).await?.version.unwrap_or(0);
    for number in (1..=latest).rev().take(VERSIONS_SEARCHED) {
        let Some(version) = runtime.db.record::<Version>(&place.version_key(number)).await? else { break };
        let found = runtime.replica.find(&version.layers, &[row.key()]).await?;
        if found.into_iter().flatten().any(|own| own.json() == row.json()) {
            return Ok(true);
        }
    }
    Ok(false)
}
