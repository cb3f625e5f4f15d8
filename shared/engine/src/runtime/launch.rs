//! Bringing runs into being.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::job::{BackOff, JobId, JobUpdate, Request, RunType};
use erpsync_core::store::{Expect, StoreError, Write};
use serde_json::json;

use super::{Runtime, Writer};
use crate::error::Result;
use crate::records::{LOOK_AGAIN, PartitionRef, Run, RunTrigger, Stage, Subtask, configs};

impl Runtime {
    /// An incremental run over all partitions, not stored yet.
    pub(crate) fn new_run(&self, trigger: RunTrigger, config: u64, routes: Vec<String>) -> Run {
        let now = self.now();
        Run {
            id: format!("{}-{:06x}", now.strftime("%Y%m%d-%H%M%S%3f"), self.db.random() >> 40),
            created_at: now,
            trigger,
            action: Default::default(),
            treatment: None,
            only_queues: false,
            second_looks: 0,
            config,
            routes,
            partition: None,
            run_type: RunType::Incremental,
            approach: None,
            allow_deletes: false,
            approved_deletes: None,
            holds: Default::default(),
            keys: Default::default(),
            only_failed: false,
            only_due: false,
            max_items: None,
            quiet: 0,
            followed: BTreeSet::new(),
            follow_ups: 0,
            asked_more: false,
            passed_over: false,
            delivered_early: false,
            failures: Vec::new(),
            spread: Duration::ZERO,
            stage: Stage::Preparing,
            stage_began: now,
            partitions_done: 0,
            after: None,
            reads_ended: 0,
            awaiting: None,
            ending: None,
        }
    }

    /// Stores runs in one commit with `with`, and asks workers to take them up.
    pub(crate) async fn launch(&self, runs: &[Run], with: Option<Write>) -> Result<(), StoreError> {
        let mut writes = Vec::from_iter(with);
        for run in runs {
            let mut update = JobUpdate::new(JobId::Run(run.id.clone()));
            update.job.submit(Request::Wake, run.created_at);
            writes.extend(update.writes());
            writes.push(Write::put(Run::item_key(&run.id), run, Expect::Absent));
        }
        self.db.commit(&writes).await?;
        for run in runs {
            tracing::info!(
                run = run.id,
                route = run.routes.join(","),
                trigger = json!(run.trigger).as_str(),
                "the run started"
            );
            self.send(&JobId::Run(run.id.clone()), Duration::ZERO).await;
        }
        Ok(())
    }
}

impl Writer<'_> {
    /// Starts a run of each of these routes that is resumed. `partition` is that of the route which fed them.
    pub(crate) async fn start_runs_of_fed(self, partition: &str, routes: &BTreeSet<String>) -> Result<()> {
        for route in routes {
            let (revision, config) = self.runtime().active_config().await?;
            let Some(partition) = config.routes.get(route).map(|other| config.partition_in(other, partition)) else {
                continue;
            };
            if configs::partitions(&config, route, Some(partition)).is_ok()
                && self.runtime().runs_by_itself(&config, route).await?
            {
                self.start_inbox_run(PartitionRef { route, partition }, revision, RunTrigger::Route).await?;
            }
        }
        Ok(())
    }

    /// Asks for the inbox to be read. A read that is asked for already takes it in, and then no run is added.
    ///
    /// The run starts out waiting for its read, which saves the event a hop through the queue.
    pub(crate) async fn start_inbox_run(
        self,
        place: PartitionRef<'_>,
        revision: u64,
        trigger: RunTrigger,
    ) -> Result<Option<String>> {
        let runtime = self.runtime();
        let (job, config) = (place.read_job(), runtime.config(revision).await?);
        loop {
            let run = Run {
                partition: Some(place.partition.to_owned()),
                stage: Stage::AwaitReads,
                awaiting: Some(job.clone()),
                ..runtime.new_run(trigger, revision, vec![place.route.to_owned()])
            };
            let mut read = JobUpdate::read(&runtime.db, &job).await?;
            let mut request = run.read_request(&config, place.route)?;
            let joins = read.job.would_join(&Request::Read(request.clone())).is_some();
            request.run.take_if(|_| joins);
            let number = read.job.submit(Request::Read(request), run.created_at);
            let mut writes = Vec::new();
            if !joins {
                read.job.watchers.push(run.id.clone());
                let (mut own, until) = (JobUpdate::new(JobId::Run(run.id.clone())), run.created_at + LOOK_AGAIN);
                (own.job.back_off, own.job.alarm) =
                    (Some(BackOff { until, not_before: None, trouble: None }), Some(until));
                writes = own.writes();
                writes.push(Write::put(Run::item_key(&run.id), &run, Expect::Absent));
                writes.push(Write::put(run.subtask_key(&job), &Subtask::new(job.clone(), number), Expect::Absent));
            }
            match self.commit([writes, read.writes()].concat()).await {
                Err(error) if error.is_conflict() => continue,
                other => other?,
            }
            if !joins {
                tracing::info!(
                    run = run.id,
                    route = place.route,
                    partition = place.partition,
                    trigger = json!(trigger).as_str(),
                    "the run started"
                );
            }
            if !joins || read.job.is_overlooked(run.created_at) {
                runtime.send(&job, Duration::ZERO).await;
            }
            return Ok((!joins).then_some(run.id));
        }
    }
}
