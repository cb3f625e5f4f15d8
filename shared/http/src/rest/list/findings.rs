//! Stores what test requests have shown about a list's paging, so that later runs need not repeat them.

use erpsync_core::config::{self, Connection};
use erpsync_core::store::{Db, Expect, ItemKey, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Finding {
    CountsFromZero,
    CountsFromOne,
    /// It names a next page however far past the end it is asked.
    LinksWithoutEnd,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// Each holds until its time.
    findings: Vec<(Finding, Timestamp)>,
}

/// One for all partitions of a list. A store that fails only makes the probes repeat.
pub(crate) struct FindingStore {
    db: Db,
    key: ItemKey,
}

impl FindingStore {
    pub(crate) fn new(db: Db, connection: &Connection, source: &config::Source) -> Self {
        let list = Digest::of_json(&(&connection.url, &source.list, &source.paging));
        Self { db, key: ItemKey::new(format!("pagings#{}", source.connection), format!("{:032x}", list.0)) }
    }

    pub(super) async fn findings(&self, now: Timestamp) -> Vec<Finding> {
        self.stored().await.into_iter().filter(|(_, until)| now < *until).map(|(finding, _)| finding).collect()
    }

    pub(super) async fn keep(&self, finding: Finding, until: Timestamp) {
        let is_of_links = |finding: Finding| finding == Finding::LinksWithoutEnd;
        let mut findings = self.stored().await;
        findings.retain(|(other, _)| is_of_links(*other) != is_of_links(finding));
        findings.push((finding, until));
        let write = Write::put(self.key.clone(), &Record { findings }, Expect::Anything);
        if let Err(error) = self.db.commit(&[write]).await {
            tracing::debug!(%error, "what a probe has shown could not be stored");
        }
    }

    async fn stored(&self) -> Vec<(Finding, Timestamp)> {
        self.db.record::<Record>(&self.key).await.ok().flatten().map(|record| record.findings).unwrap_or_default()
    }
}
