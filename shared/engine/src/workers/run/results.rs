//! A run and the results of its reads, as the API and the outcome events show them.

use std::collections::BTreeSet;

use erpsync_core::job::VerifyMode;

use crate::base::{Approach, Deserialize, Job, JsonSchema, Result, Rfc3339, RunType, Serialize, Timestamp};
use crate::records::{
    ApproachChoice, Drift, Listing, Partition, PartitionRef, READS, ReadResult, Run, RunAction, RunApproach, RunState,
    RunTotals, RunTrigger, SchemaChange, Selection, Subtask, VerifyCounts, configs, next_after,
};
use crate::runtime::Runtime;

const SELECTIONS_PER_PAGE: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct RunView {
    pub run: String,
    pub state: RunState,
    #[serde(rename = "type")]
    pub run_type: RunType,
    pub action: RunAction,
    pub trigger: RunTrigger,
    pub routes: Vec<String>,
    #[schemars(with = "Rfc3339")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<Rfc3339>")]
    pub ended_at: Option<Timestamp>,
    /// Given once the run has ended.
    pub totals: Option<RunTotals>,
    pub problems: Vec<String>,
    /// Given once the run has ended, the most used first.
    #[serde(default)]
    pub approaches: Vec<RunApproach>,
    /// Given for a run that verifies.
    #[serde(default)]
    pub mode: Option<VerifyMode>,
    /// What such a run has found, once it has ended.
    #[serde(default)]
    pub verified: Option<VerifyCounts>,
    /// What else it has to say, such as why it repaired nothing.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl From<Run> for RunView {
    fn from(run: Run) -> Self {
        let Run { id, run_type, action, trigger, routes, created_at, ending, verify_mode, .. } = run;
        let verified = ending.as_ref().and_then(|ending| ending.verified);
        let notes = ending.as_ref().map(|ending| ending.notes.clone()).unwrap_or_default();
        let (state, ended_at, totals, problems, approaches) = match ending {
            Some(ending) => (ending.state, Some(ending.at), Some(ending.totals), ending.problems, ending.approaches),
            None => (RunState::Running, None, None, Vec::new(), Vec::new()),
        };
        Self {
            run: id,
            state,
            run_type,
            action,
            trigger,
            routes,
            created_at,
            ended_at,
            totals,
            problems,
            approaches,
            mode: (action == RunAction::Verify).then_some(verify_mode),
            verified,
            notes,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionResult {
    pub route: String,
    pub partition: String,
    #[serde(rename = "type")]
    pub run_type: RunType,
    /// The ready version afterwards.
    pub version: Option<u64>,
    pub requested: Approach,
    pub actual: Approach,
    /// Why `actual` differs from `requested`.
    pub reason: Option<String>,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub queued: u64,
    pub held_deletes: u64,
    /// Records that events named, and that could not be read.
    pub unread: u64,
    /// Items that were taken off the route's queue.
    pub drained: u64,
    /// The routes that it dispatched records to, or asked to refresh some.
    pub fed: BTreeSet<String>,
    #[serde(flatten)]
    pub drift: Drift,
    /// Each is reported once, and a read lists at most 50.
    pub schema_changes: Vec<SchemaChange>,
    pub error: Option<String>,
    /// False while the read is running or waiting.
    pub ended: bool,
    pub warnings: Vec<String>,
}

impl PartitionResult {
    pub(crate) fn new(place: PartitionRef<'_>, result: ReadResult, ended: bool) -> Self {
        Self {
            route: place.route.to_owned(),
            partition: place.partition.to_owned(),
            run_type: result.run_type,
            version: result.version,
            requested: result.choice.requested,
            actual: result.choice.actual,
            reason: result.choice.reason,
            inserted: result.counts.inserted,
            updated: result.counts.updated,
            deleted: result.counts.deleted,
            queued: result.queued,
            held_deletes: result.held_deletes,
            unread: result.unread,
            drained: result.drained,
            fed: result.fed,
            drift: result.drift,
            schema_changes: result.schema_changes,
            error: result.error,
            ended,
            warnings: result.warnings,
        }
    }
}

/// Says why a read job waits, if it does.
pub(crate) fn waiting_error(place: PartitionRef<'_>, job: &Job) -> Option<String> {
    let back_off = job.back_off.as_ref()?;
    Some(format!("{place}: waiting until {:.0}: {}", back_off.until, back_off.trouble.as_ref()?))
}

/// A page of a run's results: first the partitions that were read, and then those that needed no read.
pub(crate) async fn results_of(
    runtime: &Runtime,
    run: &Run,
    after: Option<String>,
    limit: usize,
) -> Result<Listing<PartitionResult>> {
    if after.as_ref().is_some_and(|after| !after.starts_with(READS)) {
        return quiet_results(runtime, run, after).await;
    }
    let page = runtime.db.range::<Subtask>(&run.subtasks(READS, after, limit)).await?;
    let next = next_after(&page, limit).or((run.quiet > 0).then(|| "0".to_owned()));
    let subtasks: Vec<Subtask> = page.into_iter().map(|stored| stored.record).collect();
    let places: Vec<PartitionRef<'_>> = subtasks.iter().filter_map(Subtask::partition_ref).collect();
    let results = ended_results(runtime, &subtasks).await?;
    let open: Vec<&Subtask> =
        subtasks.iter().zip(&results).filter(|(_, result)| result.is_none()).map(|(subtask, _)| subtask).collect();
    let mut so_far = results_so_far(runtime, run, &open).await?.into_iter();
    let items = places.into_iter().zip(results).filter_map(|(place, result)| {
        let ended = result.is_some();
        Some(PartitionResult::new(place, result.or_else(|| so_far.next())?, ended))
    });
    Ok(Listing { items: items.collect(), next })
}

async fn quiet_results(runtime: &Runtime, run: &Run, after: Option<String>) -> Result<Listing<PartitionResult>> {
    let page = runtime.db.range::<Selection>(&Selection::range(run, after, SELECTIONS_PER_PAGE)).await?;
    let mut items = Vec::new();
    for Selection { route, quiet, .. } in page.iter().map(|stored| &stored.record) {
        // The run may have followed records into one of them since.
        let followed = quiet.keys().filter(|_| run.followed.contains(route));
        let keys: Vec<_> =
            followed.map(|partition| run.subtask_key(&PartitionRef { route, partition }.read_job())).collect();
        let mut subtasks = runtime.db.get_many::<Subtask>(&keys).await?.into_iter();
        for (partition, &(version, held_deletes)) in quiet.iter().filter(|_| subtasks.next().flatten().is_none()) {
            let choice = ApproachChoice::default();
            let result = ReadResult::unchanged(run.run_type, choice, Some(version), held_deletes);
            items.push(PartitionResult::new(PartitionRef { route, partition }, result, true));
        }
    }
    Ok(Listing { items, next: next_after(&page, SELECTIONS_PER_PAGE) })
}

async fn stored_results(runtime: &Runtime, subtasks: &[Subtask]) -> Result<Vec<Option<ReadResult>>> {
    let keys = subtasks.iter().flat_map(|subtask| {
        let numbers = std::iter::once(&subtask.number).chain(subtask.earlier.iter().rev());
        numbers.filter_map(|number| Some(subtask.partition_ref()?.result_key(*number)))
    });
    let mut stored = runtime.db.get_many::<ReadResult>(&keys.collect::<Vec<_>>()).await?.into_iter();
    let with_earlier = |subtask: &Subtask| {
        let mut result = stored.next().flatten().map(|stored| stored.record);
        for earlier in stored.by_ref().take(subtask.earlier.len()).flatten() {
            result.iter_mut().for_each(|result| result.include(&earlier.record));
        }
        result.map(|result| ReadResult { error: result.error.or_else(|| subtask.mirror_error.clone()), ..result })
    };
    Ok(subtasks.iter().map(with_earlier).collect())
}

async fn results_so_far(runtime: &Runtime, run: &Run, subtasks: &[&Subtask]) -> Result<Vec<ReadResult>> {
    let places = &Vec::from_iter(subtasks.iter().filter_map(|subtask| subtask.partition_ref()));
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let config = runtime.config(run.config).await?;
    let states: Vec<Partition> = runtime.per_partition(places, PartitionRef::state_key).await?;
    let jobs: Vec<Job> = runtime.per_partition(places, PartitionRef::job_key).await?;
    let mut results = Vec::new();
    for (((place, subtask), state), job) in places.iter().zip(subtasks).zip(states).zip(jobs) {
        let requested = run.requested(configs::route(&config, place.route)?);
        let choice = state.attempt.as_ref().map(|attempt| attempt.choice.clone());
        let choice = choice.unwrap_or(ApproachChoice { requested, actual: requested, reason: None });
        let unchanged = ReadResult::unchanged(run.run_type, choice, state.version, state.held_deletes());
        let mut result = ReadResult { error: waiting_error(*place, &job), ..unchanged };
        if job.current.iter().map(|queued| queued.sequence).chain([job.served]).any(|number| number == subtask.number) {
            runtime.add_done_so_far(*place, subtask.number, &mut result).await?;
        }
        results.push(result);
    }
    Ok(results)
}

/// For each read subtask, its result if it has ended, combined with those of its earlier requests.
pub(crate) async fn ended_results(runtime: &Runtime, subtasks: &[Subtask]) -> Result<Vec<Option<ReadResult>>> {
    let results = stored_results(runtime, subtasks).await?;
    let open = subtasks.iter().zip(&results).enumerate().filter(|(_, (_, result))| result.is_none());
    let (open, places): (Vec<usize>, Vec<PartitionRef<'_>>) =
        open.filter_map(|(index, (subtask, _))| Some((index, subtask.partition_ref()?))).unzip();
    if open.is_empty() {
        return Ok(results);
    }
    // The commit that serves a request also stores its result, but its items can become visible one by one.
    let jobs: Vec<Job> = runtime.per_partition(&places, PartitionRef::job_key).await?;
    let served = open.into_iter().zip(jobs).filter(|(index, job)| job.served >= subtasks[*index].number);
    let served: Vec<usize> = served.map(|(index, _)| index).collect();
    if served.is_empty() {
        return Ok(results);
    }
    let has_all = |results: &Vec<Option<ReadResult>>| served.iter().all(|index| results[*index].is_some());
    runtime.db.read_until(|| stored_results(runtime, subtasks), has_all).await
}
