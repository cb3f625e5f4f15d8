//! `audit`: who did what.

use erpsync_api::AuditEntry;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, or_dash, table, time, word};

pub(super) async fn audit(client: &Client, limit: usize, output: &mut Output) -> Result<Exit> {
    let endpoint = Endpoint::new(["audit"]).with("limit", Some(limit));
    let entries: Vec<AuditEntry> = if limit > 0 { client.list_up_to(endpoint, limit).await? } else { Vec::new() };
    let row = |entry: &AuditEntry| {
        [
            time(Some(entry.at)),
            entry.actor.clone(),
            word(entry.action),
            or_dash(entry.run.as_ref()),
            entry.detail.clone(),
        ]
    };
    output.show(&entries, |entries| table(["WHEN", "WHO", "DID", "RUN", "WHAT"], entries.iter().map(row)))?;
    Ok(Exit::Done)
}
