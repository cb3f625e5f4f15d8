//! Saves, activates and rolls back configurations, and lists the stored ones.

use erpsync_core::configs::SavedConfig;
use futures::future::try_join_all;

use super::{Applied, ConfigFile};
use crate::base::{Config, Deserialize, Error, JsonSchema, Result, Rfc3339, Serialize, Timestamp, Write, limits};
use crate::dispatcher::Engine;
use crate::workers::activation::{RevisionChange, change_revisions};

/// One commit stores a configuration. The rest of it is for the partitions that systems list.
const STORED_BYTES: usize = limits::BYTES_PER_COMMIT - 400_000;
const EARLIER_LISTED: usize = 10;

impl Engine {
    pub(super) async fn save_config(&self, file: &ConfigFile, config: Config, activate: bool) -> Result<u64> {
        let ConfigFile { name, text, files } = file.clone();
        let saved = SavedConfig { file: name, text, files, applied_at: self.now(), config };
        let bytes: usize = saved.writes(0).iter().map(Write::size).sum();
        if bytes > STORED_BYTES {
            return Err(Error::Invalid(format!(
                "with its files, the configuration takes {bytes} bytes to store, and the limit is {STORED_BYTES}"
            )));
        }
        let change = if activate { RevisionChange::ActivateNew(saved) } else { RevisionChange::Draft(saved) };
        change_revisions(self, &change).await
    }

    /// Makes the draft the active configuration. Without a draft, the active one stays.
    #[crate::boxed]
    pub async fn activate(&self, seen: Option<u64>) -> Result<Applied> {
        let revision = change_revisions(self, &RevisionChange::ActivateDraft(seen)).await?;
        Ok(Applied { revision, active: true, warnings: Vec::new() })
    }

    /// Activates a copy of the configuration that was active before. Each call goes one further back.
    #[crate::boxed]
    pub async fn rollback(&self, seen: Option<u64>) -> Result<Applied> {
        let revision = change_revisions(self, &RevisionChange::Rollback(seen)).await?;
        Ok(Applied { revision, active: true, warnings: Vec::new() })
    }

    #[crate::boxed]
    pub async fn is_configured(&self) -> Result<bool> {
        Ok(self.configs.revisions().await?.active.is_some())
    }

    /// The routes of the active configuration, if there is one.
    #[crate::boxed]
    pub async fn route_names(&self) -> Result<Vec<String>> {
        Ok(self.configs.active().await?.iter().flat_map(|(_, config)| config.routes.keys().cloned()).collect())
    }

    /// The draft, the active one, and then the next few that `rollback` would go to.
    #[crate::boxed]
    pub async fn config_history(&self) -> Result<Vec<RevisionView>> {
        let revisions = self.configs.revisions().await?;
        let present = [(revisions.draft, RevisionState::Draft), (revisions.active, RevisionState::Active)];
        let earlier = revisions.earlier.iter().rev().take(EARLIER_LISTED).map(|it| (Some(*it), RevisionState::Earlier));
        let view = async |revision, state| {
            let SavedConfig { file, applied_at, config, .. } = self.configs.saved(revision).await?;
            Ok(RevisionView { revision, state, file, applied_at, routes: config.routes.len() as u64 })
        };
        try_join_all(present.into_iter().chain(earlier).filter_map(|(revision, state)| Some(view(revision?, state))))
            .await
    }

    /// Unless `as_written`, a credential that is written in the text is cut out.
    #[crate::boxed]
    pub async fn config_file(&self, revision: u64, as_written: bool) -> Result<ConfigFile> {
        if !(1..=self.configs.revisions().await?.latest).contains(&revision) {
            return Err(Error::NotFound(format!("there is no configuration {revision}")));
        }
        if !self.has_any(SavedConfig::parts(revision)).await? {
            return Err(Error::NotFound(format!("configuration {revision} is no longer kept")));
        }
        let SavedConfig { file, text, files, .. } = self.configs.saved(revision).await?;
        let text = if as_written { text } else { erpsync_config::without_credentials(self.systems, &text) };
        Ok(ConfigFile { name: file, text, files })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Revision")]
pub struct RevisionView {
    pub revision: u64,
    pub state: RevisionState,
    pub file: String,
    #[schemars(with = "Rfc3339")]
    pub applied_at: Timestamp,
    pub routes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RevisionState {
    Draft,
    Active,
    Earlier,
}
