//! Carries out `link keep` and `link reset`: a person's decision on whether a target is still the same system.

use super::destination::ids;
use super::footprint::footprint_write;
use super::{BindingState, BindingStatus, Bindings, BoundTarget, LinkHold, Owners};
use crate::base::{Digest, Error, Expect, Feed, Key, Result, Timestamp, Value, Write, limits};
use crate::records::{Binding, ExcludedRecord, ExclusionBasis, Link, LinkSet, PartitionRef, TargetIdentity};

/// Each link is copied with its id's owner and its exclusion. The binding and the footprint need room too.
const LINKS_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 3) / 3;

#[derive(Clone, Copy)]
pub(crate) enum Decision<'a> {
    /// `from` names the removed route whose links it takes over.
    Keep { from: Option<&'a str> },
    /// With `force`, also where the address is the same.
    Reset { force: bool },
}

pub(crate) enum Decided {
    Nothing,
    Done,
    /// Links up to this one have been copied, and more follow.
    Partly(String),
}

impl Bindings<'_> {
    /// Refuses a decision that does not apply. Returns the removed route that the links come from, if any.
    pub(crate) async fn check(
        &self,
        partition: &str,
        status: &BindingStatus,
        decision: Decision<'_>,
    ) -> Result<Option<String>> {
        let (name, place) = (self.name, self.partition_ref(partition));
        if status.identity.is_none() {
            let connection = &status.to.lane.connection;
            return Err(Error::Invalid(format!(
                "route `{name}`: a secret in the `url` of connection `{connection}` is not set, or gives no address"
            )));
        }
        match (decision, status.hold()) {
            (Decision::Keep { from: Some(route) }, hold) => {
                if !self.removed().await?.iter().any(|removed| removed == route) {
                    return Err(Error::Invalid(format!(
                        "--from takes a route that has left the configuration, and `{route}` is none; \
                         `erpsync removed` lists them"
                    )));
                }
                let is_new =
                    matches!(hold, Some(LinkHold::Takeover(_))) || !self.has_links(place, &status.known).await?;
                let has_any = is_new && self.left_by(PartitionRef { route, partition }, status).await?.is_some();
                Ok(has_any.then(|| route.to_owned()))
            }
            (Decision::Keep { from: None }, Some(LinkHold::Takeover(routes))) => match &routes[..] {
                [only] => Ok(Some(only.clone())),
                _ => Err(Error::Invalid(format!(
                    "route `{name}` can take over the links of `{}`; say which with --from",
                    routes.join("` or `")
                ))),
            },
            _ => Ok(None),
        }
    }

    /// Carries the decision one commit further. `after` comes from an earlier [`Decided::Partly`].
    pub(crate) async fn decide(&self, partition: &str, decision: Decision<'_>, after: Option<&str>) -> Result<Decided> {
        retry_on_conflict!(async {
            let Some((status, expect)) = self.to_change(partition).await? else { return Ok(Decided::Nothing) };
            let from = self.check(partition, &status, decision).await?;
            let (Some(identity), place) = (status.identity, self.partition_ref(partition)) else {
                return Ok(Decided::Nothing);
            };
            let store =
                |binding: Binding| (vec![Write::put(Binding::item_key(place), &binding, expect)], Decided::Done);
            let (writes, decided) = match (decision, &status.state, from) {
                (_, _, Some(route)) => {
                    self.inherit(PartitionRef { route: &route, partition }, &status, identity, expect, after).await?
                }
                (Decision::Keep { from: None }, BindingState::Same, _) if status.has_left_links() => {
                    self.adopt(place, &status, expect, after).await?
                }
                (Decision::Keep { from: Some(_) }, ..)
                | (Decision::Keep { .. } | Decision::Reset { force: false }, BindingState::Same, _) => {
                    return Ok(Decided::Nothing);
                }
                (Decision::Keep { .. }, ..) => store(status.known.kept(identity)),
                // Links that were made at this same address belong to this system, so they are used again.
                (Decision::Reset { force: false }, BindingState::Moved(binding), _) => {
                    let mut binding = Binding::clone(binding);
                    binding.left = None;
                    store(binding)
                }
                (Decision::Reset { .. }, ..) => store(status.binding().afresh(identity)),
            };
            self.runtime.db.commit(&writes).await?;
            Ok(decided)
        })
    }

    /// Copies the next links of a removed route, which keeps its own. They take effect when the last commit binds them.
    async fn inherit(
        &self,
        old: PartitionRef<'_>,
        status: &BindingStatus,
        identity: TargetIdentity,
        expect: Expect,
        after: Option<&str>,
    ) -> Result<(Vec<Write>, Decided)> {
        let (db, place) = (&self.runtime.db, self.partition_ref(old.partition));
        let mut left = self.left_by(old, status).await?.ok_or_else(|| Error::missing(format!("the links of {old}")))?;
        let links = Digest::of_json(&(status.known.present.links, old.route, left.present.links));
        let to = BoundTarget::with_links(self.config, place, status.to.lane.clone(), links);
        let range = Link::range(old, left.present.links, after.map(str::to_owned), LINKS_PER_COMMIT);
        let page = db.range::<Link>(&range).await?;
        let (mut writes, mut last) = (vec![footprint_write(self.runtime, self.config, place, &to)], None);
        for link in &page {
            let copies =
                self.copies(old, left.present.links, &to, &Key::from_sortable(&link.key.name), &link.record).await?;
            let bytes: usize = writes.iter().chain(&copies).map(Write::size).sum();
            if bytes > limits::BYTES_PER_COMMIT - limits::VALUE_BYTES {
                break;
            }
            // Two links name one id where its owner has changed.
            writes.retain(|write| copies.iter().all(|copy| copy.key != write.key));
            writes.extend(copies);
            last = Some(&link.key.name);
        }
        let key = Binding::item_key(place);
        if let Some(last) = last {
            // This changes nothing, but fails if another call has finished the copy, after which links change.
            writes.push(match &status.stored {
                Some(stored) => Write::put(key, stored, expect),
                None => Write::delete(key, expect),
            });
            return Ok((writes, Decided::Partly(last.clone())));
        }
        let mut binding = status.known.with(LinkSet { links, identity: Some(identity) });
        binding.is_inherited = true;
        writes.push(Write::put(key, &binding, expect));
        left.new_owner = Some(self.name.to_owned());
        writes.push(Write::overwrite(Binding::item_key(old), &left));
        Ok((writes, Decided::Done))
    }

    /// Merges the next links from the previous address into the present set, for the records that have none there.
    async fn adopt(
        &self,
        place: PartitionRef<'_>,
        status: &BindingStatus,
        expect: Expect,
        after: Option<&str>,
    ) -> Result<(Vec<Write>, Decided)> {
        let (runtime, known, to) = (self.runtime, &status.known, BoundTarget::new(self.config, place, status));
        let left = known.left.ok_or_else(|| Error::missing(format!("the earlier links of {place}")))?;
        let range = Link::range(place, left, after.map(str::to_owned), LINKS_PER_COMMIT);
        let page = runtime.db.range::<Link>(&range).await?;
        let (mut writes, mut last) = (vec![footprint_write(runtime, self.config, place, &to)], None);
        for old in page {
            let bytes: usize = writes.iter().map(Write::size).sum();
            if last.is_some() && bytes + 3 * limits::VALUE_BYTES > limits::BYTES_PER_COMMIT {
                break;
            }
            let item = Link::item_key(place, to.target, &Key::from_sortable(&old.key.name));
            last = Some(old.key.name);
            let present = runtime.db.get::<Link>(&item).await?;
            let is_in_use = |link: &Link| link.may_exist || link.creating.is_some() || link.owned.is_some();
            if !old.record.may_exist || present.as_ref().is_some_and(|present| is_in_use(&present.record)) {
                continue;
            }
            if let Some(id) = old.record.owned {
                let claim = Owners::new(runtime, place, to.ids).item_key(id);
                // Another row owns the target's record by now.
                if writes.iter().any(|write| write.key == claim) || runtime.db.get::<Value>(&claim).await?.is_some() {
                    continue;
                }
                let owner = self.owner(place, left, id).await?;
                writes.extend(owner.map(|owner| Write::put(claim, &owner, Expect::Absent)));
            }
            // The record may have been written and deleted at the new address meanwhile.
            let link = Link { content: None, ..old.record };
            writes.push(Write::put(item, &link, Expect::unchanged(present.as_ref())));
        }
        let (binding, decided) = match last {
            Some(last) => (known.clone(), Decided::Partly(last)),
            None => (known.after_adoption(), Decided::Done),
        };
        writes.push(Write::put(Binding::item_key(place), &binding, expect));
        Ok((writes, decided))
    }

    /// The owner of an id in the given set of links.
    async fn owner(&self, old: PartitionRef<'_>, links: Digest, id: Digest) -> Result<Option<Value>> {
        // The old configuration may be gone, and with it whether its partitions had ids of their own.
        let keys =
            [None, Some(old.partition)].map(|apart| Owners::new(self.runtime, old, ids(links, apart)).item_key(id));
        Ok(self.runtime.db.get_many::<Value>(&keys).await?.into_iter().flatten().next().map(|owner| owner.record))
    }

    /// The writes that copy one link with its id's owner and its exclusion. `links` names the old set.
    async fn copies(
        &self,
        old: PartitionRef<'_>,
        links: Digest,
        to: &BoundTarget,
        key: &Key,
        link: &Link,
    ) -> Result<Vec<Write>> {
        let (runtime, place) = (self.runtime, self.partition_ref(old.partition));
        let mut writes = vec![Write::overwrite(Link::item_key(place, to.target, key), link)];
        if let Some(id) = link.owned {
            let owner = self.owner(old, links, id).await?;
            let item = Owners::new(runtime, place, to.ids).item_key(id);
            writes.extend(owner.map(|owner| Write::overwrite(item, &owner)));
        }
        let skipped = runtime.db.record::<ExcludedRecord>(&ExcludedRecord::item_key(old, key)).await?;
        let skipped = skipped.filter(|excluded| matches!(excluded.holds_for, ExclusionBasis::Row(_)));
        let excluded = skipped.or_else(|| self.cannot_be_read_again(old.partition, key, runtime.now()));
        writes.extend(excluded.map(|excluded| Write::overwrite(ExcludedRecord::item_key(place, key), &excluded)));
        Ok(writes)
    }

    /// Excludes a record that was pushed or drained into the old route, so that its absence is not taken for a delete.
    fn cannot_be_read_again(&self, partition: &str, key: &Key, since: Timestamp) -> Option<ExcludedRecord> {
        (self.route.is_ingested() && self.route.source.feed != Feed::Dispatched)
            .then(|| ExcludedRecord::skipped(partition.to_owned(), key.clone(), None, since))
    }
}
