//! Lists runs, and shows their progress and results.

use std::time::Duration;

use erpsync_core::job::VerifyMode;

use crate::base::{Deserialize, Error, JobId, JsonSchema, Range, Result, Rfc3339, Serialize, Timestamp};
use crate::dispatcher::Engine;
use crate::records::{LaneState, Listing, PartitionRef, READS, RUNS, Run, configs, next_after};
use crate::workers::run::{PartitionResult, RunView, results_of};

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

impl Engine {
    /// Sends messages for a run and for the job that it waits for. Where nothing sweeps, this is how
    /// a job is taken over from a process that died.
    #[crate::boxed]
    pub async fn nudge(&self, id: &str) -> Result<()> {
        for job in self.stored_run(id).await?.awaiting.into_iter().chain([JobId::Run(id.to_owned())]) {
            self.send(&job, Duration::ZERO).await;
        }
        Ok(())
    }

    #[crate::boxed]
    pub async fn run_progress(&self, id: &str) -> Result<RunProgress> {
        let run = self.stored_run(id).await?;
        let config = self.config_of(run.config, run.verify_mode == VerifyMode::Preview).await?;
        let partitions = run.partition_refs(&config)?.len() as u64;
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
            JobId::Read { route, partition } => {
                match self.partition(PartitionRef { route, partition }).await?.attempt {
                    Some(attempt) => format!("{route} ({partition}): {} rows read", attempt.rows_read),
                    None => format!("{route} ({partition})"),
                }
            }
            JobId::Verify { route, partition } => format!("{route} ({partition}): verifying"),
            JobId::Deliver(lane) => {
                let state = self.db.get::<LaneState>(&LaneState::item_key(lane)).await?;
                let delivered = state.map_or(0, |state| state.record.delivered_since(since));
                format!("{}: {delivered} records delivered", lane.connection)
            }
            JobId::Run(_) | JobId::Events(_) | JobId::Upkeep(_) | JobId::CleanUp => String::new(),
        };
        let waiting = self.job(id).await?.waiting_until(self.now());
        Ok((waiting.map_or_else(|| doing.clone(), |until| format!("{doing}, waiting until {until:.0}")), waiting))
    }

    /// Runs, newest first.
    #[crate::boxed]
    pub async fn runs(&self, route: Option<&str>, after: Option<String>, limit: usize) -> Result<Listing<RunView>> {
        if let Some(route) = route {
            configs::route(&self.active_config().await?.1, route)?;
        }
        let range = Range { collection: RUNS.into(), after, limit, descending: true, ..Range::default() };
        let page = self.db.range::<Run>(&range).await?;
        let next = next_after(&page, limit);
        let runs = page.into_iter().map(|stored| stored.record);
        let items = runs.filter(|run| route.is_none_or(|route| run.routes.iter().any(|name| name == route)));
        Ok(Listing { items: items.map(RunView::from).collect(), next })
    }

    /// What came of each partition of a run, so far.
    #[crate::boxed]
    pub async fn run_results(&self, id: &str, after: Option<String>, limit: usize) -> Result<Listing<PartitionResult>> {
        results_of(self, &self.stored_run(id).await?, after, limit).await
    }

    /// Like [`Self::run_results`], without the partitions that needed no read.
    #[crate::boxed]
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

    pub(super) async fn stored_run(&self, id: &str) -> Result<Run> {
        let days = self.periods.runs.as_secs() / 86_400;
        let unknown = || Error::NotFound(format!("there is no run `{id}`; runs are kept for {days} days"));
        self.db.record(&Run::item_key(id)).await?.ok_or_else(unknown)
    }
}
