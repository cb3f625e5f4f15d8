//! Plans clean-up tasks, and starts the clean-up job when one is due.

use std::time::Duration;

use super::Runtime;
use crate::base::{Config, JobId, Request, Result, Route, Timestamp, Write};
use crate::records::{AT_ONCE, CleanUpTask, PartitionRef};

impl Runtime {
    /// A due time by which every slice that is running now has ended.
    pub(crate) fn after_grace(&self) -> Timestamp {
        round_up(self.now() + self.periods.grace, self.periods.short_round)
    }

    pub(crate) fn next_long_round(&self) -> Timestamp {
        round_up(self.now() + self.periods.grace, self.periods.long_round)
    }

    pub(crate) async fn next_task_at(&self) -> Result<Option<Timestamp>> {
        Ok(self.db.range::<CleanUpTask>(&CleanUpTask::range(1)).await?.first().map(CleanUpTask::due_at))
    }

    /// Starts the clean-up job if a task is due. A job that is open already is left to the sweep.
    pub(crate) async fn start_due_clean_up(&self) -> Result<()> {
        if self.next_task_at().await?.is_some_and(|at| at <= self.now()) {
            let job = self.job(&JobId::CleanUp).await?;
            if !job.is_open() || job.is_overlooked(self.now()) {
                self.submit(&JobId::CleanUp, Request::Wake).await?;
            }
        }
        Ok(())
    }

    /// The task to store when a partition gets a new version. If `keep` counts days, it need not run at once.
    pub(crate) fn task_of_version(&self, place: PartitionRef<'_>, route: &Route) -> Write {
        CleanUpTask::versions(place).due(if route.keep.days == 0 { AT_ONCE } else { self.after_grace() })
    }

    /// The tasks for the commit that activates `config` as `revision`.
    pub(crate) fn tasks_of_activation(&self, before: Option<&Config>, config: &Config, revision: u64) -> Vec<Write> {
        let mut writes = vec![CleanUpTask::History.due(self.next_long_round())];
        let Some(before) = before else { return writes };
        // By then the runs that began under earlier ones are gone.
        let unused_at = round_up(self.next_long_round() + self.periods.runs, self.periods.long_round);
        writes.push(CleanUpTask::Configurations { below: revision }.due(unused_at));
        let differs =
            |(name, route): &(&String, &Route)| before.routes.get(*name).is_none_or(|it| it.keep != route.keep);
        let routes: Vec<String> = config.routes.iter().filter(differs).map(|(name, _)| name.clone()).collect();
        writes.extend((!routes.is_empty()).then(|| CleanUpTask::Keep { revision, routes, after: None }.due(AT_ONCE)));
        writes
    }
}

pub(crate) fn round_up(at: Timestamp, round: Duration) -> Timestamp {
    let round = round.as_secs().max(1).cast_signed();
    Timestamp::from_second((at.as_second() / round + 1) * round).unwrap_or(at)
}
