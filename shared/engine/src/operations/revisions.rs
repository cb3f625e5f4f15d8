//! Which configuration is the draft, and which is active.

use erpsync_core::config::Config;
use erpsync_core::configs::{Revisions, SavedConfig};
use erpsync_core::store::{Expect, StoreError, Write, limits};

use super::Applied;
use crate::Engine;
use crate::error::{Error, Result};
use crate::switch::Resumed;

const ROLLBACKS_KEPT: usize = 50;

enum Change {
    Draft(SavedConfig),
    ActivateNew(SavedConfig),
    ActivateDraft,
    Rollback,
}

impl Engine {
    pub(super) async fn save_config(&self, file: &str, text: &str, config: Config, activate: bool) -> Result<u64> {
        let saved = SavedConfig { file: file.to_owned(), text: text.to_owned(), applied_at: self.now(), config };
        let change = if activate { Change::ActivateNew(saved) } else { Change::Draft(saved) };
        self.change_revisions(&change).await
    }

    /// Makes the draft the active configuration. Without a draft, the active one stays.
    pub async fn activate(&self) -> Result<Applied> {
        let revision = self.change_revisions(&Change::ActivateDraft).await?;
        Ok(Applied { revision, active: true, warnings: Vec::new() })
    }

    /// Activates a copy of the configuration that was active before. Each call goes one further back.
    pub async fn rollback(&self) -> Result<Applied> {
        let revision = self.change_revisions(&Change::Rollback).await?;
        Ok(Applied { revision, active: true, warnings: Vec::new() })
    }

    /// A route that leaves the configuration stops, and one that enters it is paused.
    async fn pause_routes_that_differ(&self, config: &Config) -> Result<()> {
        let Some((_, active)) = self.configs.active().await? else { return Ok(()) };
        let names = config.routes.keys().chain(active.routes.keys());
        let differing = names.filter(|name| active.routes.contains_key(*name) != config.routes.contains_key(*name));
        let switches: Vec<Write> =
            differing.map(|name| Write::delete(Resumed::item_key(name), Expect::Anything)).collect();
        for switches in switches.chunks(limits::WRITES_PER_COMMIT) {
            self.db.commit(switches).await?;
        }
        Ok(())
    }

    /// Gives the revision that the change is about.
    async fn change_revisions(&self, change: &Change) -> Result<u64> {
        loop {
            let stored = self.db.get::<Revisions>(&Revisions::item_key()).await?;
            let mut revisions = stored.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
            let (next, returns_to) = (revisions.latest + 1, revisions.earlier.last().copied());
            let (revision, mut writes) = match (change, revisions.draft, revisions.active) {
                (Change::Draft(saved) | Change::ActivateNew(saved), ..) => (next, saved.writes(next)),
                (Change::ActivateDraft, None, Some(active)) => return Ok(active),
                (Change::ActivateDraft, None, None) => {
                    return Err(Error::Invalid("there is no draft to activate; run `erpsync apply` first".into()));
                }
                (Change::ActivateDraft, Some(draft), active) if Some(draft) > active => (draft, Vec::new()),
                (Change::ActivateDraft, Some(draft), _) => (next, self.configs.saved(draft).await?.writes(next)),
                (Change::Rollback, ..) => {
                    let nothing = || Error::Invalid("there is no earlier configuration to go back to".into());
                    (next, self.configs.saved(revisions.earlier.pop().ok_or_else(nothing)?).await?.writes(next))
                }
            };
            match (change, revisions.draft, returns_to) {
                (Change::ActivateNew(saved), ..) => self.pause_routes_that_differ(&saved.config).await?,
                (Change::ActivateDraft, Some(stored), _) | (Change::Rollback, _, Some(stored)) => {
                    self.pause_routes_that_differ(&*self.config(stored).await?).await?
                }
                _ => {}
            }
            revisions.latest = revisions.latest.max(revision);
            match change {
                Change::Draft(_) => revisions.draft = Some(revision),
                Change::Rollback => (revisions.active, revisions.activated_at) = (Some(revision), Some(self.now())),
                Change::ActivateNew(_) | Change::ActivateDraft => {
                    revisions.earlier.extend(revisions.active.replace(revision));
                    revisions.earlier.drain(..revisions.earlier.len().saturating_sub(ROLLBACKS_KEPT));
                    (revisions.draft, revisions.activated_at) = (None, Some(self.now()));
                }
            }
            writes.push(Write::put(Revisions::item_key(), &revisions, Expect::unchanged(stored.as_ref())));
            match self.db.commit(&writes).await {
                Err(StoreError::Unexpected { .. }) => continue,
                other => return Ok(other.map(|_| revision)?),
            }
        }
    }
}
