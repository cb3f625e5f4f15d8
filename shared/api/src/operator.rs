//! The operations that change something, each followed by its entry in the audit log.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_core::config::Side;
use erpsync_core::job::VerifyMode;
use erpsync_engine::{
    Applied, AssumedLive, ConfigFile, ConsentView, Engine, EntryFilter, FixedEntries, KeepLinks, Relinked,
    RemovedRoute, ResetLinks, RunAction, RunOptions, RunView, SubscriptionView, Switched,
};
use serde_json::{Value, json};

use crate::access::tokens::{self, CreatedToken, NewToken, TokenView};
use crate::audit::{self, AuditAction, AuditEntry};
use crate::error::{Paged, Result};

/// The engine, used in the name of one caller. The API, the console and the scheduler function all go through it.
#[derive(Clone)]
pub struct Operator {
    pub engine: Arc<Engine>,
    pub name: String,
}

impl Operator {
    async fn log(&self, action: AuditAction, detail: String, run: Option<&String>) {
        let entry = AuditEntry { at: self.engine.now(), actor: self.name.clone(), action, detail, run: run.cloned() };
        audit::add(&self.engine, entry).await;
    }

    pub async fn apply(&self, file: &ConfigFile, activate: bool) -> Result<Applied> {
        let applied = self.engine.apply(file, activate).await?;
        let action = if activate { AuditAction::Activated } else { AuditAction::SavedDraft };
        self.log(action, format!("configuration {}", applied.revision), None).await;
        Ok(applied)
    }

    /// With `seen`, only if that revision is still the draft.
    pub async fn activate(&self, seen: Option<u64>) -> Result<Applied> {
        let applied = self.engine.activate(seen).await?;
        self.log(AuditAction::Activated, format!("configuration {}", applied.revision), None).await;
        Ok(applied)
    }

    /// With `seen`, only if that revision is still the one to go back to.
    pub async fn rollback(&self, seen: Option<u64>) -> Result<Applied> {
        let applied = self.engine.rollback(seen).await?;
        self.log(AuditAction::RolledBack, format!("as configuration {}", applied.revision), None).await;
        Ok(applied)
    }

    pub async fn purge(&self, route: &str) -> Result<RemovedRoute> {
        let removed = self.engine.purge(route).await?;
        self.log(AuditAction::Purged, route.to_owned(), None).await;
        Ok(removed)
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        self.engine.set_secret(name, value).await?;
        self.log(AuditAction::SetSecret, name.to_owned(), None).await;
        Ok(())
    }

    pub async fn create_token(&self, new: NewToken) -> Result<CreatedToken> {
        let detail =
            format!("{} (configuration {}, execution {})", new.name, word(new.configuration), word(new.execution));
        let created = tokens::create_token(&self.engine, new).await?;
        self.log(AuditAction::CreatedToken, detail, None).await;
        Ok(created)
    }

    pub async fn revoke_token(&self, name: &str) -> Result<TokenView> {
        let revoked = tokens::revoke(&self.engine, name).await?;
        self.log(AuditAction::RevokedToken, name.to_owned(), None).await;
        Ok(revoked)
    }

    pub async fn ask_for_consent(&self, connection: &str) -> Result<ConsentView> {
        let consent = self.engine.ask_for_consent(connection).await?;
        self.log(AuditAction::AskedForConsent, connection.to_owned(), None).await;
        Ok(consent)
    }

    pub async fn subscribe(&self, name: &str, only: Option<&str>, after: Option<&str>) -> Paged<SubscriptionView> {
        let part = self.engine.subscribe(name, only, after).await?;
        if after.is_none() {
            self.log(AuditAction::Subscribed, with_partition(name, only), None).await;
        }
        Ok(part)
    }

    pub async fn resume(&self, route: &str) -> Result<Switched> {
        let switched = self.engine.resume(route).await?;
        self.log(AuditAction::Resumed, route.to_owned(), switched.run.as_ref()).await;
        Ok(switched)
    }

    pub async fn pause(&self, route: &str) -> Result<Switched> {
        let switched = self.engine.pause(route).await?;
        self.log(AuditAction::Paused, route.to_owned(), None).await;
        Ok(switched)
    }

    pub async fn start_run(&self, options: RunOptions) -> Result<RunView> {
        let run = self.engine.start_run(options.clone()).await?;
        let kind = match options.action {
            RunAction::Read => format!("{} run", word(options.run_type)),
            RunAction::Remap => "remap".into(),
            RunAction::Deliver => "delivery pass".into(),
            RunAction::Verify if options.mode == VerifyMode::Report => "verification".into(),
            RunAction::Verify => word(options.mode),
        };
        let mode = [(options.resend, ", sending everything again"), (options.baseline, ", as a baseline")];
        let mode: String = mode.into_iter().filter_map(|(holds, words)| holds.then_some(words)).collect();
        let detail =
            format!("{kind} of {}{mode}", with_partition(&run.routes.join(", "), options.partition.as_deref()));
        let (action, detail) = match (options.approved_deletes, options.allow_deletes) {
            (Some(count), _) => (AuditAction::ApprovedDeletes, format!("{count}, by a {detail}")),
            (None, true) => (AuditAction::ApprovedDeletes, detail),
            (None, false) => (AuditAction::Started, detail),
        };
        self.log(action, detail, Some(&run.run)).await;
        Ok(run)
    }

    pub async fn cancel(&self, id: &str) -> Result<RunView> {
        let run = self.engine.cancel(id).await?;
        self.log(AuditAction::Cancelled, run.routes.join(", "), Some(&run.run)).await;
        Ok(run)
    }

    pub async fn retry_entries(
        &self,
        route: &str,
        filter: &EntryFilter,
        after: Option<String>,
    ) -> Result<FixedEntries> {
        let fixed = self.engine.retry_entries(route, filter, after).await?;
        self.log_fixed(AuditAction::Retried, route, filter, fixed.entries, None).await;
        Ok(fixed)
    }

    pub async fn skip_entries(&self, route: &str, filter: &EntryFilter, after: Option<String>) -> Result<FixedEntries> {
        let fixed = self.engine.skip_entries(route, filter, after).await?;
        self.log_fixed(AuditAction::Skipped, route, filter, fixed.entries, None).await;
        Ok(fixed)
    }

    pub async fn resolve_conflicts(
        &self,
        route: &str,
        filter: &EntryFilter,
        take: Side,
        after: Option<String>,
    ) -> Result<FixedEntries> {
        let fixed = self.engine.resolve_conflicts(route, filter, take, after).await?;
        self.log_fixed(AuditAction::Resolved, route, filter, fixed.entries, Some(take)).await;
        Ok(fixed)
    }

    async fn log_fixed(
        &self,
        action: AuditAction,
        route: &str,
        filter: &EntryFilter,
        entries: u64,
        take: Option<Side>,
    ) {
        let keys = filter.keys.iter().map(Key::as_str).collect::<Vec<_>>().join(", ");
        let which = [
            Some(keys).filter(|keys| !keys.is_empty()),
            filter.status.map(word),
            filter.parked.then(|| "parked".into()),
            filter.error.clone(),
        ];
        let which = which.into_iter().flatten().map(|part| format!(": {part}")).collect::<String>();
        if entries > 0 {
            let take = take.map(|side| format!(", taking the {}", word(side))).unwrap_or_default();
            let detail = format!("{entries} of {}{take}{which}", with_partition(route, filter.partition.as_deref()));
            self.log(action, detail, None).await;
        }
    }

    pub async fn set_link(&self, route: &str, partition: Option<&str>, key: Key, id: Option<Value>) -> Result<()> {
        let to = id.as_ref().map_or_else(|| "nothing".into(), Value::to_string);
        let detail = format!("{key} of {} to {to}", with_partition(route, partition));
        self.engine.set_link(route, partition, key, id).await?;
        self.log(AuditAction::Linked, detail, None).await;
        Ok(())
    }

    pub async fn keep_links(&self, route: &str, keep: &KeepLinks, after: Option<&str>) -> Result<Relinked> {
        let relinked = self.engine.keep_links(route, keep, after).await?;
        if relinked.partitions > 0 {
            let from = keep.from.as_ref().map(|from| format!(", from {from}")).unwrap_or_default();
            self.log(AuditAction::KeptLinks, with_partition(route, keep.partition.as_deref()) + &from, None).await;
        }
        Ok(relinked)
    }

    pub async fn reset_links(&self, route: &str, reset: &ResetLinks, after: Option<&str>) -> Result<Relinked> {
        let relinked = self.engine.reset_links(route, reset, after).await?;
        if relinked.partitions > 0 {
            self.log(AuditAction::ResetLinks, with_partition(route, reset.partition.as_deref()), None).await;
        }
        Ok(relinked)
    }

    pub async fn assume_live(&self, route: &str, only: Option<&str>, after: Option<&str>) -> Result<AssumedLive> {
        let assumed = self.engine.assume_live(route, only, after).await?;
        if assumed.partitions > 0 {
            let from = after.map(|after| format!(", after {after}")).unwrap_or_default();
            self.log(AuditAction::AssumedLive, with_partition(route, only) + &from, None).await;
        }
        Ok(assumed)
    }
}

fn with_partition(name: &str, partition: Option<&str>) -> String {
    partition.map_or_else(|| name.to_owned(), |partition| format!("{name} ({partition})"))
}

/// The word that stands for an enum's variant in JSON.
fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}
