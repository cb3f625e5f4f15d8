//! `audit`.

use erpsync_engine::{AuditEntry, Listing};

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, or_dash, table, time, word};

pub(super) async fn audit(client: &Client, limit: usize, output: &mut Output) -> Result<Exit> {
    let (mut entries, mut after) = (Vec::<AuditEntry>::new(), None);
    while entries.len() < limit {
        let endpoint = Endpoint::new(["audit"]).with("limit", Some(limit - entries.len())).with("after", after);
        let part: Listing<AuditEntry> = client.get(endpoint).await?;
        entries.extend(part.items);
        after = part.next;
        if after.is_none() {
            break;
        }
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
