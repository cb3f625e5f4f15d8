//! Shows what verifications have found: for a run, for a route, and for one record.

use erpsync_core::job::VerifyMode;

use super::foreign_after;
use crate::base::{Deserialize, Error, JobId, JsonSchema, Key, Result, Rfc3339, Serialize, Timestamp};
use crate::dispatcher::Engine;
use crate::records::{
    Finding, LastVerified, Listing, PartitionRef, RecordState, Report, Subtask, VERIFICATIONS, VerifyCounts, configs,
};

/// One call looks through at most this many partitions and records, and gives at most this many bytes.
const PARTITIONS_PER_CALL: usize = 100;
const RECORDS_PER_CALL: usize = 100_000;
const BYTES_PER_CALL: usize = 2 << 20;

/// The last verifications of a route's partitions, taken together.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verified {
    /// When the oldest of them began.
    #[schemars(with = "Rfc3339")]
    pub verified_at: Timestamp,
    /// How many partitions have been verified.
    pub partitions: u64,
    #[serde(flatten)]
    pub counts: VerifyCounts,
}

/// A record that did not match.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct VerifiedRecord {
    pub route: String,
    pub partition: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Default, Serialize, Deserialize)]
struct FindingsCursor {
    /// The item of the last partition whose findings were all given.
    partition: Option<String>,
    in_extras: bool,
    after: Option<Key>,
}

/// A partition's item name, route and name, and the sequence number of its report.
type ReportRef = (String, String, String, u64);

impl FindingsCursor {
    fn parse(after: Option<&str>) -> Result<Self> {
        after.map_or(Ok(Self::default()), serde_json::from_str).map_err(|_| foreign_after())
    }
}

impl Engine {
    /// The records that a run has found not to match, by partition and key. Each partition's extra ones come last.
    #[crate::boxed]
    pub async fn run_findings(
        &self,
        id: &str,
        state: Option<RecordState>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<VerifiedRecord>> {
        let cursor = FindingsCursor::parse(after)?;
        let range = self.stored_run(id).await?.subtasks(VERIFICATIONS, cursor.partition.clone(), PARTITIONS_PER_CALL);
        let reports =
            self.db.range::<Subtask>(&range).await?.into_iter().filter_map(|stored| match stored.record.job {
                JobId::Verify { route, partition } => Some((stored.key.name, route, partition, stored.record.number)),
                _ => None,
            });
        self.findings(reports.collect(), cursor, state, limit).await
    }

    /// The same for the last verification of each of a route's partitions.
    #[crate::boxed]
    pub async fn route_findings(
        &self,
        route: &str,
        state: Option<RecordState>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<VerifiedRecord>> {
        configs::route(&self.active_config().await?.1, route)?;
        let (cursor, mut range) = (FindingsCursor::parse(after)?, LastVerified::of_route(route, PARTITIONS_PER_CALL));
        range.after.clone_from(&cursor.partition);
        let reports = self.db.range::<LastVerified>(&range).await?.into_iter();
        let reports = reports.map(|it| (it.key.name.clone(), route.to_owned(), it.key.name, it.record.sequence));
        self.findings(reports.collect(), cursor, state, limit).await
    }

    async fn findings(
        &self,
        reports: Vec<ReportRef>,
        mut cursor: FindingsCursor,
        state: Option<RecordState>,
        limit: usize,
    ) -> Result<Listing<VerifiedRecord>> {
        let (mut items, mut looked_at, mut bytes) = (Vec::new(), 0, 0);
        let mut has_more = reports.len() == PARTITIONS_PER_CALL;
        'reports: for (name, route, partition, sequence) in reports {
            let report = self.kept_report(PartitionRef { route: &route, partition: &partition }, sequence).await?;
            let piles = report.into_iter().flat_map(|report| [(false, report.findings), (true, report.extras)]);
            for (is_extras, layers) in piles {
                if (cursor.in_extras || state == Some(RecordState::Extra)) && !is_extras {
                    continue;
                }
                cursor.after.take_if(|_| is_extras != cursor.in_extras);
                cursor.in_extras = is_extras;
                let mut scan = self.replica.scan(&layers, cursor.after.as_ref()).await?;
                while let Some(row) = scan.next().await? {
                    if items.len() >= limit || looked_at == RECORDS_PER_CALL || bytes > BYTES_PER_CALL {
                        has_more = true;
                        break 'reports;
                    }
                    (cursor.after, looked_at) = (Some(row.key()), looked_at + 1);
                    if let Some(finding) =
                        Finding::of_row(&row).filter(|it| state.is_none_or(|state| it.state == state))
                    {
                        bytes += row.json().len();
                        items.push(VerifiedRecord { route: route.clone(), partition: partition.clone(), finding });
                    }
                }
            }
            cursor = FindingsCursor { partition: Some(name), ..FindingsCursor::default() };
        }
        let next = has_more.then(|| serde_json::to_string(&cursor).expect("a cursor serializes to JSON"));
        Ok(Listing { items, next })
    }

    /// `None` if the verification has not ended.
    async fn kept_report(&self, place: PartitionRef<'_>, sequence: u64) -> Result<Option<Report>> {
        let is_served = self.job(&place.verify_job()).await?.served >= sequence;
        let report = self.db.read_until(|| self.report(place, sequence), |it| it.is_some() || !is_served).await?;
        if report.is_none() && is_served {
            let kept = Report::KEPT;
            return Err(Error::NotFound(format!("{place} keeps only the records of its last {kept} verifications")));
        }
        Ok(report)
    }

    /// `None` if the route was never verified as a whole.
    #[crate::boxed]
    pub async fn route_verified(&self, route: &str) -> Result<Option<Verified>> {
        let (_, config) = self.active_config().await?;
        let partitions = configs::partitions(&config, route, None)?;
        self.verified(&Vec::from_iter(partitions.into_iter().map(|partition| PartitionRef { route, partition }))).await
    }

    /// `None` if none of the partitions has been verified.
    pub(super) async fn verified(&self, places: &[PartitionRef<'_>]) -> Result<Option<Verified>> {
        let mut all = None::<Verified>;
        for last in
            self.per_partition::<Option<LastVerified>>(places, LastVerified::item_key).await?.into_iter().flatten()
        {
            let (verified_at, counts) = (last.started_at, VerifyCounts::default());
            let all = all.get_or_insert(Verified { verified_at, partitions: 0, counts });
            (all.verified_at, all.partitions) = (all.verified_at.min(verified_at), all.partitions + 1);
            all.counts += last.counts;
        }
        Ok(all)
    }

    /// When the last verification that covered the key began, and what it found unless the record matched in the end.
    /// `None` if the record was not compared, or has changed since.
    pub(super) async fn last_verdict(
        &self,
        place: PartitionRef<'_>,
        key: &Key,
        changed_at: Option<Timestamp>,
    ) -> Result<Option<(Timestamp, Option<Finding>)>> {
        let covers = |Report { request, error, .. }: &Report| {
            request.mode != VerifyMode::Preview
                && error.is_none()
                && (request.keys.is_empty() || request.keys.contains(key))
        };
        let reports = self.db.range::<Report>(&Report::range(place)).await?;
        let Some(report) = reports.into_iter().map(|stored| stored.record).find(covers) else { return Ok(None) };
        let finding = self.row(&report.findings, key).await?.as_ref().and_then(Finding::of_row);
        let was_resent =
            report.request.mode == VerifyMode::Repair && finding.as_ref().is_some_and(Finding::is_mismatch);
        let is_outdated = changed_at >= if was_resent { report.ended_at } else { Some(report.started_at) };
        let was_waiting =
            finding.as_ref().is_some_and(|it| matches!(it.state, RecordState::Queued | RecordState::Parked));
        Ok((!is_outdated && !was_waiting).then_some((report.started_at, finding.filter(|it| !it.repaired))))
    }
}
