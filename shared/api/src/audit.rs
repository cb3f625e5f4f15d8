//! The audit log: who did what, and when. Entries are written by [`Operator`](crate::Operator).

use erpsync_core::Rfc3339;
use erpsync_core::job::sortable_time;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use erpsync_engine::{Engine, Listing};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::{Caller, Permission};
use crate::error::Paged;

pub(crate) const AUDIT: &str = "audit";
const DETAIL_CHARACTERS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    #[schemars(with = "Rfc3339")]
    pub at: Timestamp,
    /// A token's name, or where the call came from if it needed none.
    pub actor: String,
    pub action: AuditAction,
    pub detail: String,
    pub run: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    Resolved,
    Linked,
    KeptLinks,
    ResetLinks,
    AssumedLive,
    Purged,
}

/// Newest first. Details that name records are hidden from a caller who may not see rows.
pub(crate) async fn list(engine: &Engine, caller: &Caller, after: Option<String>, limit: usize) -> Paged<AuditEntry> {
    let with_records = caller.has(Permission::ExecutionRead);
    let range = Range { collection: AUDIT.into(), after, limit, descending: true, ..Range::default() };
    let page = engine.db().range::<AuditEntry>(&range).await?;
    let shown = |entry: AuditEntry| match entry.action {
        AuditAction::Retried | AuditAction::Skipped | AuditAction::Resolved | AuditAction::Linked if !with_records => {
            AuditEntry { detail: "…".into(), ..entry }
        }
        _ => entry,
    };
    Ok(Listing::of_range(page, limit, shown))
}

/// The action has already happened, so a failure here must not make the caller repeat it. The entry is logged instead.
pub(crate) async fn add(engine: &Engine, mut entry: AuditEntry) {
    entry.detail = entry.detail.chars().take(DETAIL_CHARACTERS).collect();
    let micros = entry.at.subsec_microsecond() % 1000;
    let key = ItemKey::new(AUDIT, format!("{}{micros:03}#{:016x}", sortable_time(entry.at), engine.db().random()));
    if let Err(error) = engine.db().commit(&[Write::put(key, &entry, Expect::Anything)]).await {
        tracing::error!(%error, ?entry, "an audit entry could not be stored");
    }
}
