//! How a record takes, keeps and gives up its id in the target.

use erpsync_core::Digest;
use serde_json::Value;

use super::link::NOTHING;
use super::owners::id_digest;
use super::record::{Record, Unsettled};

impl Record<'_> {
    /// Equal for all ids that address the same record in the target.
    pub(super) fn digest(&self, id: &Value) -> Digest {
        id_digest(&self.target.canonical_id(id))
    }

    pub(super) async fn claim(&mut self, id: &Value) -> Result<(), Unsettled> {
        self.link.owned = Some(self.reserve(id).await?);
        Ok(())
    }

    /// Keeps the records that are under way beside this one off the id.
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

    /// Gives up its own id if it must wait, or else two records that swap their ids would wait for each other.
    pub(super) async fn reserve_or_let_go(&mut self, id: &Value) -> Result<(), Unsettled> {
        self.reserve(id).await.map(drop).inspect_err(|_| self.let_go())
    }

    /// What stays behind in the target is free for another record to take over.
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
            (self.link.owned, self.reclaimed) = (Some(id), Some(id));
        }
        Ok(())
    }

    /// A delete that is not settled yet holds up the write that is to follow it, which will be to `id`.
    pub(super) async fn remove_before_writing(&mut self, id: Digest) -> Result<(), Unsettled> {
        match self.remove().await {
            Err(Unsettled::SendAgainAt(until)) => {
                let message = format!("it is written anew at {until:.0}, since an unanswered request may land before");
                Err(Unsettled::IdInUse { id, message, until: Some(until) })
            }
            other => other,
        }
    }

    /// Deletes the record under its old id, once it is sure of the new one.
    pub(super) async fn leave_for(&mut self, new: &Value) -> Result<(), Unsettled> {
        let deletes = self.target.abilities().deletes;
        if let Some(doubt) = self.link.doubt.filter(|doubt| deletes && doubt.content != Some(NOTHING)) {
            let message = format!("it keeps its old id until {:.0}, while an unanswered request may land", doubt.until);
            return Err(Unsettled::IdInUse { id: self.digest(new), message, until: Some(doubt.until) });
        }
        self.reclaim().await?;
        if deletes && self.link.id.is_some() {
            self.remove_before_writing(self.digest(new)).await?;
        }
        // Stored now, or the doubt over the next request would keep the old id from others.
        self.let_go();
        Ok(self.store_link().await?)
    }
}
