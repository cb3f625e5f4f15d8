//! Creates runs, and builds the read requests that they make.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::job::{Continuation, ReadScope};

use super::{Runtime, Writer, plan_handover};
use crate::base::{
    BackOff, Config, Deletes, Expect, JobId, JobUpdate, ReadRequest, Request, Result, RunType, StoreError, Write, json,
};
use crate::records::{POLL_INTERVAL, PartitionRef, Run, RunAction, RunTrigger, Stage, Subtask, configs};

/// A drain without `max_items` stops here, so that a queue which never runs dry still gets versions.
const DEFAULT_MAX_ITEMS: u64 = 100_000;

impl Runtime {
    /// A new incremental run over all partitions, not stored yet.
    pub(crate) fn new_run(&self, trigger: RunTrigger, config: u64, routes: Vec<String>) -> Run {
        let now = self.now();
        let id = format!("{}-{:06x}", now.strftime("%Y%m%d-%H%M%S%3f"), self.db.random() >> 40);
        Run { id, created_at: now, trigger, config, routes, stage_began: now, ..Run::default() }
    }

    /// Stores runs in one commit together with `with`, and sends their messages.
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
            log_start(run, None);
            self.send(&JobId::Run(run.id.clone()), Duration::ZERO).await;
        }
        Ok(())
    }
}

impl Writer<'_> {
    /// Starts a run of each of these routes that is resumed. `partition` is the one that fed them.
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

    /// Requests a read of the inbox, with a run of its own unless it merges into a read that is already requested.
    ///
    /// The run starts out waiting for its read, which saves the event one trip through the job queue.
    pub(crate) async fn start_inbox_run(
        self,
        place: PartitionRef<'_>,
        revision: u64,
        trigger: RunTrigger,
    ) -> Result<Option<String>> {
        let runtime = self.runtime();
        let (job, config) = (place.read_job(), runtime.config(revision).await?);
        retry_on_conflict!(async {
            let run = Run {
                partition: Some(place.partition.to_owned()),
                stage: Stage::AwaitReads,
                awaiting: Some(job.clone()),
                ..runtime.new_run(trigger, revision, vec![place.route.to_owned()])
            };
            let mut read = JobUpdate::read(&runtime.db, &job).await?;
            let mut request = read_request(&run, &config, place.route)?;
            let joins = read.job.would_join(&Request::Read(request.clone())).is_some();
            request.run.take_if(|_| joins);
            let number = read.job.submit(Request::Read(request), run.created_at);
            let mut writes = Vec::new();
            if !joins {
                read.job.watchers.push(run.id.clone());
                let (mut own, until) = (JobUpdate::new(JobId::Run(run.id.clone())), run.created_at + POLL_INTERVAL);
                (own.job.back_off, own.job.alarm) =
                    (Some(BackOff { until, not_before: None, trouble: None }), Some(until));
                writes = own.writes();
                writes.push(Write::put(Run::item_key(&run.id), &run, Expect::Absent));
                writes.push(Write::put(run.subtask_key(&job), &Subtask::new(job.clone(), number), Expect::Absent));
            }
            self.commit([writes, read.writes()].concat()).await?;
            if !joins {
                log_start(&run, Some(place.partition));
            }
            if !joins || read.job.is_overlooked(run.created_at) {
                runtime.send(&job, Duration::ZERO).await;
            }
            Ok((!joins).then_some(run.id))
        })
    }
}

fn log_start(run: &Run, partition: Option<&str>) {
    let trigger = json!(run.trigger);
    tracing::info!(
        run = run.id,
        route = run.routes.join(","),
        partition,
        trigger = trigger.as_str(),
        "the run started"
    );
}

pub(crate) fn read_request(run: &Run, config: &Config, name: &str) -> Result<ReadRequest> {
    let route = configs::route(config, name)?;
    let remaps = run.action == RunAction::Remap;
    let joins = remaps || (run.treatment.is_some() && run.keys.is_empty());
    let only_keys = remaps || !run.keys.is_empty() || (run.action == RunAction::Deliver && !route.is_ingested());
    let is_alone = run.routes.len() == 1 && configs::partitions(config, name, run.partition.as_deref())?.len() > 1;
    let needs_loop = matches!(run.trigger, RunTrigger::Person | RunTrigger::Schedule);
    let may_continue = run.is_manual() && run.keys.is_empty() && !joins;
    let unapproved = if run.allow_deletes { Deletes::Allowed } else { Deletes::Held };
    Ok(ReadRequest {
        run_type: run.run_type,
        scope: match only_keys {
            true => ReadScope::Keys(run.keys.clone()),
            false => ReadScope::Partition { approach: run.requested(route), needs_loop, keys: BTreeSet::new() },
        },
        drains: (run.run_type == RunType::Drain || (run.only_failed && route.is_drained()))
            .then(|| run.max_items.unwrap_or(DEFAULT_MAX_ITEMS)),
        joins,
        treatment: run.treatment,
        deletes: run.approved_deletes.map_or(unapproved, Deletes::Approved),
        config: run.config,
        manual: run.is_manual(),
        continuation: if may_continue { Continuation::Accepted } else { Continuation::Refused },
        handover: plan_handover(run, is_alone),
        run: Some(run.id.clone()),
    })
}
