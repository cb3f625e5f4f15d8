//! Following runs.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::Rfc3339;
use erpsync_core::config::Approach;
use erpsync_core::job::{Job, JobId, JobUpdate, RunType};
use erpsync_core::store::Range;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::partitions::waiting_error;
use super::{Listing, next_after};
use crate::deliver::LaneState;
use crate::error::{Error, Result};
use crate::fields::SchemaChange;
use crate::partition::{Choice, Drift, Partition, Place, ReadResult};
use crate::run::{READS, RUNS, Run, RunAction, RunApproach, RunState, RunTotals, RunTrigger, Selection, Ticket};
use crate::{Engine, configs};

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
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunProgress {
    #[serde(flatten)]
    pub run: RunView,
    pub partitions: u64,
    pub partitions_read: u64,
    /// The read partitions whose webhook loop is live and whose inbox was empty.
    pub partitions_quiet: u64,
    /// What the run is waiting for, in words. A cancelled run that has one may still correct its totals.
    pub activity: String,
    /// When the back-off of the job that it waits for ends.
    #[schemars(with = "Option<Rfc3339>")]
    pub waiting_until: Option<Timestamp>,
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
    pub(super) fn new(place: Place<'_>, result: ReadResult, ended: bool) -> Self {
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
            approaches: run.ending.as_ref().map(|ending| ending.approaches.clone()).unwrap_or_default(),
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
            Some(job) if run.ending.is_none() || run.is_stopping(self.now()) => {
                self.activity(job, run.created_at).await?
            }
            _ => (String::new(), None),
        };
        Ok(RunProgress {
            partitions,
            partitions_read: (run.reads_ended + run.quiet).min(partitions),
            partitions_quiet: run.quiet,
            activity,
            waiting_until,
            run: run.into(),
        })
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
            JobId::Run(_) | JobId::Events(_) | JobId::Upkeep(_) | JobId::CleanUp => String::new(),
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

    /// Like [`Self::run_results`], without the partitions that needed no read.
    pub async fn read_results(
        &self,
        id: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<Listing<PartitionResult>> {
        let mut part = self.run_results(id, after.filter(|after| after.starts_with(READS)), limit).await?;
        part.next.take_if(|next| !next.starts_with(READS));
        Ok(part)
    }

    /// First the partitions that were read, and then those that needed no read.
    pub(crate) async fn results_of(
        &self,
        run: &Run,
        after: Option<String>,
        limit: usize,
    ) -> Result<Listing<PartitionResult>> {
        if after.as_ref().is_some_and(|after| !after.starts_with(READS)) {
            return self.quiet_results(run, after).await;
        }
        let page = self.db.range::<Ticket>(&run.tickets(READS, after, limit)).await?;
        let next = next_after(&page, limit).or((run.quiet > 0).then(|| "0".to_owned()));
        let tickets: Vec<Ticket> = page.into_iter().map(|stored| stored.record).collect();
        let places: Vec<Place<'_>> = tickets.iter().filter_map(Ticket::place).collect();
        let results = self.results(&tickets).await?;
        let open: Vec<&Ticket> =
            tickets.iter().zip(&results).filter(|(_, result)| result.is_none()).map(|(ticket, _)| ticket).collect();
        let mut so_far = self.results_so_far(run, &open).await?.into_iter();
        let items = places.into_iter().zip(results).filter_map(|(place, result)| {
            let ended = result.is_some();
            Some(PartitionResult::new(place, result.or_else(|| so_far.next())?, ended))
        });
        let items = items.collect();
        Ok(Listing { items, next })
    }

    async fn quiet_results(&self, run: &Run, after: Option<String>) -> Result<Listing<PartitionResult>> {
        let page = self.db.range::<Selection>(&Selection::range(run, after, SELECTIONS_PER_PAGE)).await?;
        let mut items = Vec::new();
        for Selection { route, quiet, .. } in page.iter().map(|stored| &stored.record) {
            // The run may have followed records into one of them since.
            let followed = quiet.keys().filter(|_| run.followed.contains(route));
            let keys: Vec<_> =
                followed.map(|partition| run.ticket_key(&Place { route, partition }.read_job())).collect();
            let mut tickets = self.db.get_many::<Ticket>(&keys).await?.into_iter();
            for (partition, &(version, held_deletes)) in quiet.iter().filter(|_| tickets.next().flatten().is_none()) {
                let choice = Choice { requested: Approach::Trickle, actual: Approach::Trickle, reason: None };
                let result = ReadResult::unchanged(run.run_type, choice, Some(version), held_deletes);
                items.push(PartitionResult::new(Place { route, partition }, result, true));
            }
        }
        Ok(Listing { items, next: next_after(&page, SELECTIONS_PER_PAGE) })
    }

    /// For each ticket of a read, its result once it has ended, with those of the tickets before it.
    pub(crate) async fn results(&self, tickets: &[Ticket]) -> Result<Vec<Option<ReadResult>>> {
        let results = self.stored_results(tickets).await?;
        let open = tickets.iter().zip(&results).enumerate().filter(|(_, (_, result))| result.is_none());
        let (open, places): (Vec<usize>, Vec<Place<'_>>) =
            open.filter_map(|(index, (ticket, _))| Some((index, ticket.place()?))).unzip();
        if open.is_empty() {
            return Ok(results);
        }
        // The commit that serves a ticket also stores its result.
        let jobs: Vec<Job> = self.of_places(&places, Place::job_key).await?;
        let served = open.into_iter().zip(jobs).filter(|(index, job)| job.served >= tickets[*index].number);
        let served: Vec<usize> = served.map(|(index, _)| index).collect();
        if served.is_empty() {
            return Ok(results);
        }
        let has_all = |results: &Vec<Option<ReadResult>>| served.iter().all(|index| results[*index].is_some());
        self.db.read_until(|| self.stored_results(tickets), has_all).await
    }

    async fn stored_results(&self, tickets: &[Ticket]) -> Result<Vec<Option<ReadResult>>> {
        let keys = tickets.iter().flat_map(|ticket| {
            let numbers = std::iter::once(&ticket.number).chain(ticket.earlier.iter().rev());
            numbers.filter_map(|number| Some(ticket.place()?.result_key(*number)))
        });
        let mut stored = self.db.get_many::<ReadResult>(&keys.collect::<Vec<_>>()).await?.into_iter();
        let with_earlier = |ticket: &Ticket| {
            let mut result = stored.next().flatten().map(|stored| stored.record);
            for earlier in stored.by_ref().take(ticket.earlier.len()).flatten() {
                result.iter_mut().for_each(|result| result.include(&earlier.record));
            }
            result.map(|result| ReadResult { error: result.error.or_else(|| ticket.mirror_error.clone()), ..result })
        };
        Ok(tickets.iter().map(with_earlier).collect())
    }

    async fn results_so_far(&self, run: &Run, tickets: &[&Ticket]) -> Result<Vec<ReadResult>> {
        let places = &Vec::from_iter(tickets.iter().filter_map(|ticket| ticket.place()));
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let config = self.config(run.config).await?;
        let states: Vec<Partition> = self.of_places(places, Place::state_key).await?;
        let jobs: Vec<Job> = self.of_places(places, Place::job_key).await?;
        let mut results = Vec::new();
        for (((place, ticket), state), job) in places.iter().zip(tickets).zip(states).zip(jobs) {
            let requested = run.requested(configs::route(&config, place.route)?);
            let choice = state.attempt.as_ref().map(|attempt| attempt.choice.clone());
            let choice = choice.unwrap_or(Choice { requested, actual: requested, reason: None });
            let unchanged = ReadResult::unchanged(run.run_type, choice, state.version, state.held_deletes());
            let mut result = ReadResult { error: waiting_error(*place, &job), ..unchanged };
            if job.current.iter().map(|ask| ask.ticket).chain([job.served]).any(|number| number == ticket.number) {
                self.add_done_so_far(*place, ticket.number, &mut result).await?;
            }
            results.push(result);
        }
        Ok(results)
    }

    pub(super) async fn stored_run(&self, id: &str) -> Result<Run> {
        let stored = self.db.get::<Run>(&Run::item_key(id)).await?;
        let days = self.periods.runs.as_secs() / 86_400;
        Ok(stored
            .ok_or_else(|| Error::NotFound(format!("there is no run `{id}`; runs are kept for {days} days")))?
            .record)
    }
}
