//! The tick, which does whatever has become due with time: schedules, sweeps and clean-up.

use erpsync_core::config::Schedule;

use super::Engine;
use crate::base::{Digest, Expect, Range, Result, Route, Serialize, Stored, Timestamp, Write, limits};
use crate::error::was_applied;
use crate::records::{RESUMED, Resumed, Run, RunAction, RunTrigger};
use crate::runtime::Pages;

const ROUTES_PER_READ: usize = 500;
/// A run takes three writes, and the switch one. Further runs start with the next tick.
const RUNS_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 1) / 3;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Ticked {
    pub runs: Vec<String>,
    /// Messages that were sent again for overdue jobs.
    pub reminders: u64,
}

impl Engine {
    /// Starts the schedules and clean-up that are due, and picks up what workers dropped. Ticks may overlap or repeat.
    #[crate::boxed]
    pub async fn tick(&self, deadline: Timestamp) -> Result<Ticked> {
        // Each part runs even if an earlier one has failed.
        let runs = self.start_due_schedules().await;
        let reminders = self.sweep(deadline).await;
        let clean_up = self.start_due_clean_up().await;
        self.publish_leftover_outcomes(deadline).await.and(clean_up)?;
        Ok(Ticked { runs: runs?, reminders: reminders? })
    }

    async fn start_due_schedules(&self) -> Result<Vec<String>> {
        let revisions = self.configs.revisions().await?;
        let Some(revision) = revisions.active else { return Ok(Vec::new()) };
        let config = self.config(revision).await?;
        let range = Range::first(RESUMED, ROUTES_PER_READ);
        let (mut started, mut failure) = (Vec::new(), None);
        let mut pages = Pages::<Resumed>::new(&self.db, range);
        while let Some(page) = pages.next().await? {
            for switch in &page {
                if let Some(route) = config.routes.get(&switch.key.name)
                    && config.obstacle(&route.source.connection, self.now()).is_none()
                {
                    match self.start_due(route, switch, revision, revisions.activated_at).await {
                        Ok(runs) => started.extend(runs),
                        Err(error) => failure = Some(error),
                    }
                }
            }
        }
        failure.map_or(Ok(started), Err)
    }

    /// Starts a route's due schedules. The commit that stores the runs also advances the switch, so none starts twice.
    async fn start_due(
        &self,
        route: &Route,
        switch: &Stored<Resumed>,
        revision: u64,
        activated_at: Option<Timestamp>,
    ) -> Result<Vec<String>> {
        let now = self.now();
        let mut next = Resumed { since: switch.record.since, dealt_with: Default::default() };
        let mut runs = Vec::new();
        for schedule in &route.schedules {
            let due = switch.record.next_occurrence(schedule, activated_at).is_some_and(|at| at <= now)
                && runs.len() < RUNS_PER_COMMIT;
            let until = if due { now } else { switch.record.counts_from(schedule, activated_at) };
            if next.dealt_with.insert(Digest::of_json(schedule), until).is_none() && due {
                let run = self.new_run(RunTrigger::Schedule, revision, vec![switch.key.name.clone()]);
                let Schedule { run_type, approach, spread, max_items, verifies, .. } = *schedule;
                let action = if verifies { RunAction::Verify } else { RunAction::Read };
                runs.push(Run { action, run_type, approach, spread, max_items, ..run });
            }
        }
        if next.dealt_with == switch.record.dealt_with {
            return Ok(Vec::new());
        }
        let next = Write::put(switch.key.clone(), &next, Expect::Revision(switch.revision));
        // A conflict means that another tick was first, or that the route was paused.
        let started = was_applied(self.launch(&runs, Some(next)).await)?;
        Ok(runs.into_iter().filter(|_| started).map(|run| run.id).collect())
    }
}
