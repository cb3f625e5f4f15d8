//! Who did what.

use erpsync_core::job::sortable_time;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Listing, next_after};
use crate::Engine;
use crate::error::Result;

pub(crate) const AUDIT: &str = "audit";
const DETAIL_CHARACTERS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    /// A token's name, or where the call came from if it needed none.
    pub actor: String,
    pub action: AuditAction,
    pub detail: String,
    pub run: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditAction {
    SavedDraft,
    Activated,
    RolledBack,
    SetSecret,
    CreatedToken,
    RevokedToken,
    AskedForConsent,
    Subscribed,
    Resumed,
    Paused,
    Started,
    ApprovedDeletes,
    Cancelled,
    Retried,
    Skipped,
    Linked,
    KeptLinks,
    ResetLinks,
    AssumedLive,
    Purged,
}

impl Engine {
    /// Newest first. Unless `with_records`, details that name records are left out.
    pub async fn audit(&self, after: Option<String>, limit: usize, with_records: bool) -> Result<Listing<AuditEntry>> {
        let range = Range { collection: AUDIT.into(), after, limit, descending: true, ..Range::default() };
        let page = self.db.range::<AuditEntry>(&range).await?;
        let shown = |entry: AuditEntry| match entry.action {
            AuditAction::Retried | AuditAction::Skipped | AuditAction::Linked if !with_records => {
                AuditEntry { detail: "…".into(), ..entry }
            }
            _ => entry,
        };
        let next = next_after(&page, limit);
        Ok(Listing { next, items: page.into_iter().map(|stored| shown(stored.record)).collect() })
    }

    /// The deed is done, so a failure here must not make the caller repeat it. The log then has the entry.
    pub(super) async fn add_to_audit(&self, mut entry: AuditEntry) {
        entry.detail = entry.detail.chars().take(DETAIL_CHARACTERS).collect();
        let micros = entry.at.subsec_microsecond() % 1000;
        let key = ItemKey::new(AUDIT, format!("{}{micros:03}#{:016x}", sortable_time(entry.at), self.db.random()));
        if let Err(error) = self.db.commit(&[Write::put(key, &entry, Expect::Anything)]).await {
            tracing::error!(%error, ?entry, "an audit entry could not be stored");
        }
    }
}
