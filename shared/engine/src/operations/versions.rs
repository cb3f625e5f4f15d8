//! Listing a route's versions.

use super::foreign_after;
use crate::base::{Approach, Deserialize, JsonSchema, Range, Result, Rfc3339, Serialize, Timestamp};
use crate::dispatcher::Engine;
use crate::records::{ApproachChoice, Counts, Listing, PartitionRef, Version, configs, next_after};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VersionState {
    Loading,
    Ready,
    Obsolete,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Version")]
pub struct VersionView {
    pub partition: String,
    pub version: u64,
    pub state: VersionState,
    #[schemars(with = "Rfc3339")]
    pub created_at: Timestamp,
    pub requested: Approach,
    pub actual: Approach,
    /// Why `actual` differs from `requested`.
    pub reason: Option<String>,
    /// While loading, and after a failure: the rows read so far.
    pub rows: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub error: Option<String>,
}

impl Engine {
    /// One partition's `limit` versions up to the number `newest`, newest first.
    #[crate::boxed]
    pub async fn versions_up_to(
        &self,
        route: &str,
        partition: &str,
        newest: u64,
        limit: u64,
    ) -> Result<Vec<VersionView>> {
        let before = PartitionRef { route, partition }.version_key(newest.saturating_sub(limit)).name;
        let listed =
            self.versions(route, Some(partition), Some(&format!("{partition}#{before}")), limit as usize + 1).await?;
        let is_wanted = |view: &VersionView| {
            view.version <= newest || matches!(view.state, VersionState::Loading | VersionState::Failed)
        };
        Ok(listed.items.into_iter().filter(is_wanted).rev().collect())
    }

    /// A route's versions, by partition and number. A read that is under way, or that failed last,
    /// follows them with the number that it would take.
    #[crate::boxed]
    pub async fn versions(
        &self,
        route: &str,
        only: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<VersionView>> {
        let (_, config) = self.active_config().await?;
        let (from, mut after) = match after.map(|after| after.rsplit_once('#')) {
            Some(Some((partition, name))) => (partition, Some(name.to_owned())),
            Some(None) => return Err(foreign_after()),
            None => ("", None),
        };
        let mut items = Vec::new();
        for partition in configs::partitions(&config, route, only)?.into_iter().filter(|name| *name >= from) {
            let place = PartitionRef { route, partition };
            let state = self.partition(place).await?;
            let after = after.take().filter(|_| partition == from);
            let range = Range { collection: place.version_key(0).collection, after, limit, ..Range::default() };
            let mut page = self.db.range::<Version>(&range).await?;
            page.retain(|stored| Some(stored.record.number) <= state.version);
            let view = |version, state, created_at, ApproachChoice { requested, actual, reason }| VersionView {
                partition: partition.to_owned(),
                version,
                state,
                created_at,
                requested,
                actual,
                reason,
                rows: 0,
                inserted: 0,
                updated: 0,
                deleted: 0,
                error: None,
            };
            let more = next_after(&page, limit);
            for Version { number, created_at, choice, rows, counts, .. } in page.into_iter().map(|it| it.record) {
                let state = if Some(number) == state.version { VersionState::Ready } else { VersionState::Obsolete };
                let Counts { inserted, updated, deleted } = counts;
                items.push(VersionView { rows, inserted, updated, deleted, ..view(number, state, created_at, choice) });
            }
            if let Some(name) = more {
                return Ok(Listing { items, next: Some(format!("{partition}#{name}")) });
            }
            items.extend(state.attempt.map(|attempt| {
                let shown = if attempt.error.is_some() { VersionState::Failed } else { VersionState::Loading };
                let number = state.version.unwrap_or(0) + 1;
                let view = view(number, shown, attempt.started_at, attempt.choice);
                VersionView { rows: attempt.rows_read, error: attempt.error, ..view }
            }));
            if items.len() >= limit {
                let next = configs::partitions(&config, route, only)?.into_iter().find(|name| *name > partition);
                return Ok(Listing { items, next: next.map(|next| format!("{next}#0")) });
            }
        }
        Ok(Listing { items, next: None })
    }
}
