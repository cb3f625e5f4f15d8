//! Warns of an edit that was never applied, since runs use the stored configuration and not the file.

use std::path::Path;

use erpsync_engine::{ConfigFile, RevisionState, RevisionView};
use jiff::Timestamp;

use crate::client::{Client, Endpoint};
use crate::input::read_file;
use crate::output::tell;

pub(super) async fn warn_of_unapplied_edit(client: &Client) {
    if let Some(name) = edited_file(client).await {
        tell(&format!(
            "warning: `{name}` has changed since it was applied; `erpsync apply --activate` makes the change active"
        ));
    }
}

/// Errors are ignored, since this is only a hint.
async fn edited_file(client: &Client) -> Option<String> {
    // A deployment's configuration may have come from another machine.
    if !client.is_in_process() {
        return None;
    }
    let revisions: Vec<RevisionView> = client.list(Endpoint::new(["config", "revisions"])).await.ok()?;
    let latest = revisions.iter().filter(|it| it.state != RevisionState::Earlier).max_by_key(|it| it.revision)?;
    let path = Path::new(&latest.file);
    // An older file differs because of a rollback, or of an edit in the console.
    if Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()? <= latest.applied_at {
        return None;
    }
    let endpoint = Endpoint::new(["config", "revisions", &latest.revision.to_string()]);
    let applied: ConfigFile = client.get(endpoint).await.ok()?;
    (read_file(path).ok()? != applied.text).then_some(applied.name)
}
