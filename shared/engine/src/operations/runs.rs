//! Following runs.

use std::time::Duration;

use erpsync_core::config::Approach;
use erpsync_core::job::{JobId, JobUpdate, RunType};
use erpsync_core::store::Range;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::routes::waiting_error;
use super::{Listing, next_after};
use crate::deliver::LaneState;
use crate::error::{Error, Result};
use crate::partition::{Choice, Counts, Place, ReadResult};
use crate::run::{READS, RUNS, Run, RunAction, RunState, RunTotals, RunTrigger, Ticket};
use crate::{Engine, configs};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunView {
    pub run: String,
    pub state: RunState,
    #[serde(rename = "type")]
    pub run_type: RunType,
    pub action: RunAction,
    pub trigger: RunTrigger,
    pub routes: Vec<String>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Once it has ended.
    pub totals: Option<RunTotals>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunProgress {
    #[serde(flatten)]
    pub run: RunView,
    pub partitions: u64,
    pub partitions_read: u64,
    /// What the run is waiting for, in words.
    pub activity: String,
    /// Until when the job that it waits for rests.
    pub waiting_until: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionResult {
    pub route: String,
    pub partition: String,
    #[serde(rename = "type")]
    pub run_type: RunType,
    /// The ready version afterwards.
    pub version: Option<u64>,
    pub requested: Approach,
    pub actual: Approach,
    pub reason: Option<String>,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub queued: u64,
    pub held_deletes: u64,
    /// Records that events named, and that could not be read.
    pub unread: u64,
    pub error: Option<String>,
    /// False while the read is running or waiting.
    pub ended: bool,
    pub warnings: Vec<String>,
}

impl From<Run> for RunView {
    fn from(run: Run) -> Self {
        Self {
            run: run.id,
            state: run.ending.as_ref().map_or(RunState::Running, |ending| ending.state),
            run_type: run.run_type,
            action: run.action,
            trigger: run.trigger,
            routes: run.routes,
            created_at: run.created_at,
            ended_at: run.ending.as_ref().map(|ending| ending.at),
            totals: run.ending.as_ref().map(|ending| ending.totals),
            problems: run.ending.map(|ending| ending.problems).unwrap_or_default(),
        }
    }
}

impl Engine {
    /// Sends messages for a run and for the job that it waits for. Where nothing sweeps, this is how
    /// a job is taken over from a process that died.
    pub async fn nudge(&self, id: &str) -> Result<()> {
        for job in self.stored_run(id).await?.awaiting.into_iter().chain([JobId::Run(id.to_owned())]) {
            self.send(&job, Duration::ZERO).await;
        }
        Ok(())
    }

    pub async fn run_progress(&self, id: &str) -> Result<RunProgress> {
        let run = self.stored_run(id).await?;
        let partitions = run.places(&*self.config(run.config).await?)?.len() as u64;
        let (activity, waiting_until) = match &run.awaiting {
            Some(job) if run.ending.is_none() => self.activity(job, run.created_at).await?,
            _ => (String::new(), None),
        };
        Ok(RunProgress { partitions, partitions_read: run.reads_ended, activity, waiting_until, run: run.into() })
    }

    async fn activity(&self, id: &JobId, since: Timestamp) -> Result<(String, Option<Timestamp>)> {
        let doing = match id {
            JobId::Read { route, partition } => match self.partition(Place { route, partition }).await?.attempt {
                Some(attempt) => format!("{route} ({partition}): {} rows read", attempt.rows_read),
                None => format!("{route} ({partition})"),
            },
            JobId::Deliver(lane) => {
                let state = self.db.get::<LaneState>(&LaneState::item_key(lane)).await?;
                format!(
                    "{}: {} records delivered",
                    lane.connection,
                    state.map_or(0, |state| state.record.delivered_since(since))
                )
            }
            JobId::Run(_) | JobId::Events(_) => String::new(),
        };
        let resting = JobUpdate::read(&self.db, id).await?.job.resting_until(self.now());
        Ok((resting.map_or_else(|| doing.clone(), |until| format!("{doing}, waiting until {until:.0}")), resting))
    }

    /// Runs, newest first.
    pub async fn runs(&self, route: Option<&str>, after: Option<String>, limit: usize) -> Result<Listing<RunView>> {
        if let Some(route) = route {
            configs::route(&self.active_config().await?.1, route)?;
        }
        let page = self
            .db
            .range::<Run>(&Range { collection: RUNS.into(), after, limit, descending: true, ..Range::default() })
            .await?;
        let next = next_after(&page, limit);
        let runs = page.into_iter().map(|stored| stored.record);
        let items = runs.filter(|run| route.is_none_or(|route| run.routes.iter().any(|name| name == route)));
        Ok(Listing { items: items.map(RunView::from).collect(), next })
    }

    /// What came of each partition of a run, so far.
    pub async fn run_results(&self, id: &str, after: Option<String>, limit: usize) -> Result<Listing<PartitionResult>> {
        self.results_of(&self.stored_run(id).await?, after, limit).await
    }

    pub(crate) async fn results_of(
        &self,
        run: &Run,
        after: Option<String>,
        limit: usize,
    ) -> Result<Listing<PartitionResult>> {
        let page = self.db.range::<Ticket>(&run.tickets(READS, after, limit)).await?;
        let (places, keys): (Vec<Place<'_>>, Vec<_>) = (page.iter())
            .filter_map(|stored| match &stored.record {
                Ticket { job: JobId::Read { route, partition }, number, .. } => {
                    Some((Place { route, partition }, *number))
                }
                _ => None,
            })
            .map(|(place, number)| (place, place.result_key(number)))
            .unzip();
        let mut items = Vec::new();
        for (place, stored) in places.into_iter().zip(self.db.get_many::<ReadResult>(&keys).await?) {
            let ended = stored.is_some();
            let result = match stored {
                Some(stored) => stored.record,
                None => self.result_so_far(run, place).await?,
            };
            items.push(PartitionResult {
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
                error: result.error,
                ended,
                warnings: result.warnings,
            });
        }
        Ok(Listing { items, next: next_after(&page, limit) })
    }

    async fn result_so_far(&self, run: &Run, place: Place<'_>) -> Result<ReadResult> {
        let state = self.partition(place).await?;
        let requested = run.requested(configs::route(&*self.config(run.config).await?, place.route)?);
        Ok(ReadResult {
            run_type: run.run_type,
            choice: state
                .attempt
                .map_or(Choice { requested, actual: requested, reason: None }, |attempt| attempt.choice),
            version: state.version,
            counts: Counts::default(),
            queued: 0,
            held_deletes: state.held.map_or(0, |held| held.rows.rows()),
            unread: 0,
            warnings: Vec::new(),
            error: waiting_error(place, &JobUpdate::read(&self.db, &place.read_job()).await?.job),
        })
    }

    pub(super) async fn stored_run(&self, id: &str) -> Result<Run> {
        let stored = self.db.get::<Run>(&Run::item_key(id)).await?;
        Ok(stored.ok_or_else(|| Error::NotFound(format!("there is no run `{id}`")))?.record)
    }
}
