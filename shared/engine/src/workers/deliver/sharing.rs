//! How a record takes and gives up its id and address in the target, without duplicating or removing another's.

use erpsync_core::connector::Operation;

use super::record::{RecordDelivery, Unsettled};
use super::register::{Holder, RecordAddresses};
use crate::base::{Digest, Error, ItemKey, Key, Outgoing, Removal, Result, Timestamp, Treatment, Value};
use crate::records::{Entry, EntryChange, EntryStatus, EntryType, Instruction, Link, NOTHING, PartitionRef};
use crate::workers::target::{RecordAddress, id_digest};

impl<'a> RecordDelivery<'a> {
    pub(super) fn addresses(&self) -> RecordAddresses {
        self.register.addresses(self.target, self.key, &self.link)
    }

    async fn holders(&self, address: Option<RecordAddress>) -> Result<Vec<Holder<'a>>, Error> {
        let Some(address) = address else { return Ok(Vec::new()) };
        self.register.holders(self.target, self.key, address).await
    }

    /// Claims an address, unless another row of the route has it. Returns whether the target has a record there.
    pub(super) async fn move_in(
        &mut self,
        wanted: Outgoing<'_>,
        address: Option<RecordAddress>,
    ) -> Result<bool, Unsettled> {
        let Some(address) = address else { return Ok(false) };
        let mut exists = false;
        for holder in self.holders(Some(address)).await? {
            let is_same = self.is_held_by(wanted, &holder).await?;
            if is_same && holder.is_active() && holder.route == self.register.place.route {
                // Or else two records that swap their addresses would wait for each other.
                self.let_go();
                let message =
                    format!("its record in the target belongs to {}", described(holder.partition_ref(), &holder.key));
                return Err(self.wait_for(address, message, None));
            }
            exists |= is_same && holder.link.delivered_at.is_some() && !holder.is_undecided;
        }
        Ok(exists)
    }

    /// Waits while another record of this route, or one being created, has the same look-up. Returns how many others
    /// do.
    pub(super) async fn require_own_lookup(&mut self, address: Option<RecordAddress>) -> Result<usize, Unsettled> {
        let Some(address) = address else { return Ok(0) };
        let (now, mut holders) = (self.now(), self.holders(Some(address)).await?);
        // Once a create can no longer take effect, `find` shows its outcome.
        holders
            .retain(|it| (it.is_exact || it.is_respelled) && it.link.creating.as_ref().is_none_or(|it| it.until > now));
        for holder in &holders {
            let other = described(holder.partition_ref(), &holder.key);
            if let Some(create) = &holder.link.creating {
                let entry = Entry::item_key(holder.partition_ref(), &holder.key);
                self.notes.waits_on_entry = (!self.is_skipped_amid_create(&entry, holder).await?).then_some(entry);
                let message = format!("{other}, which is found by the same values, is being created");
                return Err(self.wait_for(address, message, Some(create.until)));
            }
            if holder.is_exact && holder.is_active() && holder.route == self.register.place.route {
                let message = format!("the record that is found by its values belongs to {other}");
                return Err(self.wait_for(address, message, None));
            }
        }
        Ok(holders.len())
    }

    /// Whether another route has a link to a record that is found by these values.
    pub(super) async fn is_linked_elsewhere(&self, payload: &Value) -> Result<bool, Error> {
        let wanted = Outgoing { key: self.key, payload: &self.target.recall(payload), id: None };
        let lookup =
            self.register.addresses_of(self.target, wanted).lookup.filter(|_| self.register.has_other_routes());
        Ok(self.holders(lookup).await?.iter().any(|holder| holder.is_exact && holder.link.may_exist))
    }

    /// Whether the holder's entry has left the queue with its create still pending, so that waiting for it is useless.
    async fn is_skipped_amid_create(&self, entry: &ItemKey, holder: &Holder<'_>) -> Result<bool, Error> {
        let db = &self.slice.runtime.db;
        Ok(db.record::<Entry>(entry).await?.is_none()
            && db.record::<Link>(&holder.link_key).await?.is_some_and(|link| link.creating.is_some()))
    }

    /// Postpones a removal while a queued row is about to take the record over.
    pub(super) async fn await_successor(&mut self, removal: &Removal) -> Result<(), Unsettled> {
        let (own, RecordAddresses { record, lookup }) = (self.register.place, self.addresses());
        for address in record.into_iter().chain(lookup) {
            for successor in self.successors.of(address.loose) {
                if successor.exact != address.exact && successor.manner != self.register.addressing.manner {
                    continue;
                }
                let is_own_route = successor.route == own.route;
                // A record that is written once can only be replaced by deleting it.
                let is_replaced = !self.register.settings.writes.updates()
                    && self.link.content.is_some_and(|content| content != successor.content);
                let entry = Entry::item_key(successor.partition_ref(), &successor.key);
                if is_replaced || entry == Entry::item_key(own, self.key) || !self.is_pending(&entry).await? {
                    continue;
                }
                if !self.sharers(removal).await?.is_empty() {
                    return Ok(());
                }
                if is_own_route {
                    self.let_go();
                }
                self.notes.waits_on_entry = Some(entry);
                let other = described(successor.partition_ref(), &successor.key);
                let message = format!("it is not removed, since {other} is to take its record over");
                return Err(self.wait_for(address, message, None));
            }
        }
        Ok(())
    }

    async fn is_pending(&self, entry: &ItemKey) -> Result<bool, Error> {
        let entry = self.slice.runtime.db.record::<Entry>(entry).await?;
        // A row that is in conflict has a record of its own.
        let is_placed = |status| matches!(status, EntryStatus::Successful | EntryStatus::Conflict);
        Ok(entry.is_some_and(|entry| entry.kind == EntryType::Synchronize && !is_placed(entry.status)))
    }

    /// Leaves the record alone if another row still wants it. Returns whether it did.
    pub(super) async fn leave_to_others(&mut self, removal: &Removal) -> Result<bool, Unsettled> {
        let sharers = self.sharers(removal).await?;
        let Some(first) = sharers.first() else { return Ok(false) };
        if let Some(address) = self.addresses().record.filter(|_| sharers.iter().all(|it| it.is_undecided)) {
            let message = format!(
                "it is not removed while {} may share its record; say `link keep` or `link reset` for that route",
                described(first.partition_ref(), &first.key)
            );
            return Err(self.wait_for(address, message, None));
        }
        // Stored first, so that of two records which withdraw at once, at least one sees that the other has.
        self.link.withdrawn = true;
        self.store_link().await?;
        let sharers = self.sharers(removal).await?;
        for sharer in &sharers {
            if self.link.deleting {
                self.send_again(sharer, Instruction::Restore).await?;
            } else if self.link.may_have_overwritten(&sharer.link) {
                self.send_again(sharer, Instruction::Treat(Treatment::Resend)).await?;
            }
        }
        match self.link.unconfirmed {
            Some(unconfirmed) if !sharers.is_empty() => Err(Unsettled::SendAgainAt(unconfirmed.until)),
            _ => Ok(!sharers.is_empty()),
        }
    }

    /// Deletes the record, unless another row still wants it.
    pub(crate) async fn remove(&mut self) -> Result<(), Unsettled> {
        if !self.leave_to_others(&Removal::Delete).await? {
            let recalled = self.link.recalled.clone();
            let sent = self.send(Operation::Delete, &recalled, NOTHING).await;
            if self.link.deleting {
                self.restore_others(&Removal::Delete).await?;
            }
            sent?;
            // This route's records avoid the id while an earlier delete may take effect. Other routes cannot know.
            if let Some(unconfirmed) = self.link.unconfirmed.filter(|_| self.register.has_other_routes()) {
                (self.link.content, self.link.delivered_at) = (None, None);
                return Err(Unsettled::SendAgainAt(unconfirmed.until));
            }
        }
        let unconfirmed = self.link.unconfirmed;
        self.link.clear();
        self.link.unconfirmed = unconfirmed;
        Ok(())
    }

    /// Queues the rows whose record a removal may have hit: those that came meanwhile, or spell the address otherwise.
    pub(super) async fn restore_others(&mut self, removal: &Removal) -> Result<(), Unsettled> {
        for holder in self.holders(self.addresses().record).await? {
            if !holder.is_active() || !removes_alike(&holder, removal, self.register.settings.store.as_ref()) {
                continue;
            }
            if *removal != Removal::Delete {
                self.send_again(&holder, Instruction::Treat(Treatment::Resend)).await?;
            } else if holder.is_exact || self.link.unconfirmed.is_some() || !self.still_shows(&holder).await {
                self.send_again(&holder, Instruction::Restore).await?;
            }
        }
        Ok(())
    }

    /// The rows that still want this very record, and would remove it in the same way.
    async fn sharers(&self, removal: &Removal) -> Result<Vec<Holder<'a>>, Unsettled> {
        let mut sharers = Vec::new();
        for holder in self.holders(self.addresses().record).await? {
            if holder.is_active()
                && removes_alike(&holder, removal, self.register.settings.store.as_ref())
                && self.is_held_by(outgoing(self.key, &self.link), &holder).await?
            {
                sharers.push(holder);
            }
        }
        Ok(sharers)
    }

    /// Whether the holder has this same record. Two stores may look alike, so only one account is compared.
    async fn is_held_by(&self, record: Outgoing<'_>, holder: &Holder<'_>) -> Result<bool, Unsettled> {
        let other = outgoing(&holder.key, &holder.link);
        Ok(holder.is_exact || (holder.is_respelled && self.is_same_record(record, other).await?))
    }

    /// Whether the holder's record still exists. It asks the holder's own target, which may be another account.
    async fn still_shows(&self, holder: &Holder<'_>) -> bool {
        let (connectors, config) = (&self.slice.runtime.connectors, self.register.config);
        let Ok(target) = connectors.target(config, &holder.route, &holder.partition, &holder.lane.partition).await
        else {
            return false;
        };
        let _turn = self.requests.acquire().await;
        target.fingerprint(outgoing(&holder.key, &holder.link)).await.is_ok_and(|shown| shown.is_some())
    }

    /// Whether the target shows one record at two addresses that are spelled differently. False if it cannot tell.
    pub(super) async fn is_same_record(&self, one: Outgoing<'_>, other: Outgoing<'_>) -> Result<bool, Unsettled> {
        let _turn = self.requests.acquire().await;
        let Some(first) = self.target.fingerprint(one).await? else { return Ok(false) };
        Ok(self.target.fingerprint(other).await? == Some(first))
    }

    /// A fingerprint of what the target shows at the address, if anything can be read there.
    pub(super) async fn read(&self, record: Outgoing<'_>) -> Option<Digest> {
        let _turn = self.requests.acquire().await;
        self.target.fingerprint(record).await.ok().flatten()
    }

    async fn send_again(&mut self, holder: &Holder<'_>, instruction: Instruction) -> Result<(), Error> {
        self.notes.woke_others = true;
        let change = EntryChange { instruction: Some(instruction), ..EntryChange::again(holder.key.clone()) };
        self.waker.queue(holder.partition_ref(), &[change]).await
    }

    fn wait_for(&mut self, address: RecordAddress, message: String, until: Option<Timestamp>) -> Unsettled {
        self.notes.waits_for = Some(self.register.waiting_for(address.loose));
        Unsettled::IdInUse { id: address.loose, message, until }
    }
}

/// Whether the holder would remove the record in the same way. A route that only sets fields cannot block a delete.
fn removes_alike(holder: &Holder<'_>, removal: &Removal, store: Option<&String>) -> bool {
    let target = holder.target;
    let is_its_rule = target.on_delete == *removal || target.on_unreleased == *removal;
    match removal {
        Removal::Delete => is_its_rule || target.delete.is_some(),
        _ => is_its_rule && target.store.as_ref() == store,
    }
}

pub(super) fn outgoing<'a>(key: &'a Key, link: &'a Link) -> Outgoing<'a> {
    Outgoing { key, payload: &link.recalled, id: link.id.as_ref() }
}

fn described(place: PartitionRef<'_>, key: &Key) -> String {
    format!("`{key}` of {place}")
}

impl RecordDelivery<'_> {
    /// Equal for all ids that address the same record in the target.
    pub(crate) fn digest(&self, id: &Value) -> Digest {
        id_digest(&self.target.canonical_id(id))
    }

    pub(super) async fn claim(&mut self, id: &Value) -> Result<(), Unsettled> {
        self.link.owned = Some(self.reserve(id).await?);
        Ok(())
    }

    /// Reserves the id against the other records that are under way.
    async fn reserve(&self, id: &Value) -> Result<Digest, Unsettled> {
        let digest = self.digest(id);
        if self.link.owned != Some(digest)
            && let Some(owner) = self.owners.claim(digest, self.key).await?
        {
            let message = format!("the target id {id} belongs to `{}` of partition `{}`", owner.key, owner.partition);
            return Err(Unsettled::IdInUse { id: digest, message, until: owner.until });
        }
        Ok(digest)
    }

    /// Releases its own id if it must wait, or else two records that swap their ids would wait for each other.
    pub(super) async fn reserve_or_let_go(&mut self, id: &Value) -> Result<(), Unsettled> {
        self.reserve(id).await.map(drop).inspect_err(|_| self.let_go())
    }

    /// Releases the id, so that another record can take over what stays in the target.
    pub(super) fn let_go(&mut self) {
        if self.link.owned.take().is_some() {
            self.link.content = None;
        }
    }

    /// Makes sure that the link's id is this record's, and drops a link whose id has gone to another.
    pub(super) async fn reclaim(&mut self) -> Result<(), Unsettled> {
        let Some(id) = self.link.id.as_ref().map(|id| self.digest(id)) else { return Ok(()) };
        if self.owners.claim(id, self.key).await?.is_some() {
            self.link.clear();
            self.stored_claim.take_if(|stored| *stored == id);
        } else {
            (self.link.owned, self.notes.reclaimed) = (Some(id), Some(id));
        }
        Ok(())
    }

    /// Deletes the record before it is written to `id`. An unconfirmed delete makes that write wait.
    pub(super) async fn remove_before_writing(&mut self, id: Digest) -> Result<(), Unsettled> {
        match self.remove().await {
            Err(Unsettled::SendAgainAt(until)) => {
                let message = format!("it is written anew at {until:.0}, since an unanswered request may land before");
                Err(Unsettled::IdInUse { id, message, until: Some(until) })
            }
            other => other,
        }
    }

    /// Deletes the record under its old id. Call it once the new id is reserved.
    pub(super) async fn leave_for(&mut self, new: &Value) -> Result<(), Unsettled> {
        let deletes = self.target.capabilities().deletes;
        if let Some(unconfirmed) =
            self.link.unconfirmed.filter(|unconfirmed| deletes && unconfirmed.content != Some(NOTHING))
        {
            let message =
                format!("it keeps its old id until {:.0}, while an unanswered request may land", unconfirmed.until);
            return Err(Unsettled::IdInUse { id: self.digest(new), message, until: Some(unconfirmed.until) });
        }
        self.reclaim().await?;
        if deletes && self.link.id.is_some() {
            self.remove_before_writing(self.digest(new)).await?;
        }
        // Stored now, or the next unconfirmed write would keep the old id from other records.
        self.let_go();
        Ok(self.store_link().await?)
    }
}
