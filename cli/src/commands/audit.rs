//! `audit`.

use erpsync_engine::AuditEntry;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, or_dash, table, time, word};

pub(super) async fn audit(client: &Client, limit: usize, output: &mut Output) -> Result<Exit> {
    let mut entries = Vec::<AuditEntry>::new();
    if limit > 0 {
        let take = |part| {
            entries.extend(part);
            Ok(entries.len() < limit)
        };
        client.each_part::<AuditEntry>(Endpoint::new(["audit"]).with("limit", Some(limit)), take).await?;
        entries.truncate(limit);
    }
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
