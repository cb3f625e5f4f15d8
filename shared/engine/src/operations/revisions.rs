//! Saving, activating and rolling back configurations.

use erpsync_core::config::Config;
use erpsync_core::configs::SavedConfig;
use erpsync_core::store::{Write, limits};

use super::{Applied, ConfigFile};
use crate::dispatcher::Engine;
use crate::error::{Error, Result};
use crate::workers::activation::{RevisionChange, change_revisions};

/// One commit stores a configuration. The rest of it is for the partitions that systems list.
const STORED_BYTES: usize = limits::BYTES_PER_COMMIT - 400_000;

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
}
