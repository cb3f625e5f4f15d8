//! The engine as the Lambda functions drive it: a tick each minute, and an invocation for each webhook and message.

use std::sync::Arc;
use std::time::Duration;

use erpsync_core::configs::Configs;
use erpsync_core::events::{self, Event, EventOperation};
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, JobQueue};
use erpsync_core::store::Db;
use erpsync_engine::{ConfigFile, Engine, Meter, Platform, ReadSizes, RunOptions, RunState};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use object_store::ObjectStore;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{interval, sleep};

use crate::Result;
use crate::cloud::{self, Cloud};
use crate::systems::Systems;

pub(crate) const MINUTE: Duration = Duration::from_mins(1);
pub(crate) const HOUR: Duration = Duration::from_hours(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);

/// As in template.yaml and the worker.
const WORKERS: usize = 5;
const SLICE: Duration = MINUTE;
/// The CPU time of an invocation, which the virtual clock does not see.
const COMPUTING: Duration = Duration::from_millis(10);

/// Each sample has these to itself, so that all it leaves behind expires before the next.
const BETWEEN_SAMPLES: Duration = Duration::from_hours(6 * 7 * 24);
const A_MONDAY: &str = "2027-01-04T00:00:00Z";

struct Function {
    engine: Arc<Engine>,
    meter: Meter,
}

pub(crate) struct Stack {
    pub systems: Systems,
    cloud: Arc<Cloud>,
    bucket: Arc<dyn ObjectStore>,
    routes: &'static [&'static str],
    operator: Function,
    scheduler: Function,
    worker: Function,
    webhook: (Meter, Db, Configs, Arc<dyn JobQueue>),
}

impl Stack {
    /// Activates the configuration and loads its routes.
    pub(crate) async fn deploy(config: &str, routes: &'static [&'static str], systems: Systems) -> Result<Self> {
        let (sender, messages) = unbounded_channel();
        let cloud = Arc::new(Cloud::new(A_MONDAY.parse()?, sender));
        let bucket: Arc<dyn ObjectStore> = Arc::new(cloud::bucket());
        let [operator, scheduler, worker] = [1, 2, 3].map(|seed| {
            let meter = Meter::default();
            let platform = Platform {
                store: meter.store(cloud.clone()),
                objects: meter.objects(bucket.clone()),
                queue: meter.queue(cloud.clone()),
                notices: Some(meter.notices(cloud.clone())),
                secrets: cloud.clone(),
                clock: cloud.clone(),
                connectors: Arc::new(systems.clone()),
                systems: erpsync_config::Systems::GENERIC,
                seed,
                sizes: ReadSizes::default(),
                expiring: erpsync_api::EXPIRING.into(),
            };
            Function { engine: Arc::new(Engine::new(platform)), meter }
        });
        tokio::task::spawn_local(work(worker.engine.clone(), worker.meter.clone(), messages));
        let meter = Meter::default();
        let db = Db::new(meter.store(cloud.clone()), 4);
        let webhook = (meter.clone(), db.clone(), Configs::new(db), meter.queue(cloud.clone()));
        let stack = Self { systems, cloud, bucket, routes, operator, scheduler, worker, webhook };

        let (engine, name) = (&stack.operator.engine, "erpsync.yaml".into());
        engine.apply(&ConfigFile { name, text: config.into(), files: Default::default() }, true).await?;
        for route in routes {
            let id = engine.start_run(RunOptions { routes: vec![(*route).into()], ..Default::default() }).await?.run;
            while engine.run_progress(&id).await?.run.state == RunState::Running {
                sleep(MINUTE).await;
                stack.tick().await?;
            }
        }
        stack.check_runs().await?;
        stack.clean_up().await?;
        Ok(stack)
    }

    pub(crate) async fn assume_live(self) -> Result<Self> {
        for route in self.routes {
            let mut after = None;
            while let Some(next) = self.operator.engine.assume_live(route, None, after.as_deref()).await?.next {
                after = Some(next);
            }
        }
        Ok(self)
    }

    /// The usage of one hour that begins so long after a Monday's midnight, and of cleaning up after it.
    /// Its runs must have updated so many rows.
    pub(crate) async fn sample(
        &self,
        at: Duration,
        updates: u64,
        acts: impl Future<Output = Result<()>>,
    ) -> Result<Value> {
        let (engine, monday) = (&self.operator.engine, A_MONDAY.parse::<Timestamp>()?);
        let samples_past = self.cloud.now().duration_since(monday).unsigned_abs().div_duration_f64(BETWEEN_SAMPLES);
        let begins = monday + BETWEEN_SAMPLES * samples_past.ceil() as u32 + at;
        self.sleep_until(begins - MINUTE).await;
        self.tick().await?;
        for route in self.routes {
            engine.resume(route).await?;
        }
        self.sleep_until(begins).await;
        let before = self.take_counts().await?;
        let ticks = async {
            let mut minutes = interval(MINUTE);
            for _ in 0..60 {
                minutes.tick().await;
                self.tick().await?;
            }
            Ok(())
        };
        tokio::try_join!(ticks, acts)?;
        self.sleep_until(begins + HOUR).await;
        let mut counts = self.take_counts().await?;
        let updated = self.check_runs().await?;
        if updated < updates {
            return Err(format!("the runs updated {updated} rows instead of {updates}").into());
        }
        for route in self.routes {
            engine.pause(route).await?;
        }
        self.clean_up().await?;
        counts["clean-up"] = json!(self.worker.meter.take());
        counts["stored before"] = before["stored"].clone();
        Ok(counts)
    }

    /// What the webhook function does with a request that it has verified.
    pub(crate) async fn announce(&self, connection: &str, partition: &str, entity: &str, row: usize) -> Result<()> {
        let (meter, db, configs, queue) = &self.webhook;
        let event = Event {
            entity: entity.into(),
            key: row.to_string().into(),
            operation: EventOperation::Changed,
            partition: Some(partition.into()),
            data: Value::Null,
        };
        self.systems.use_secrets(&["webhook secret"]);
        let receive = async {
            sleep(COMPUTING).await;
            configs.active().await?;
            if let Some(job) = events::receive(db, connection, vec![event], self.cloud.now()).await? {
                queue.send(&job, Duration::ZERO).await?;
            }
            Ok(())
        };
        meter.invocation(receive).await
    }

    async fn tick(&self) -> Result<()> {
        let Function { engine, meter } = &self.scheduler;
        let tick = async {
            sleep(COMPUTING).await;
            engine.tick(engine.now() + MINUTE / 2).await
        };
        Ok(meter.invocation(tick).await.map(drop)?)
    }

    /// Versions expire after 7 days and runs after 30. Files take two further rounds.
    async fn clean_up(&self) -> Result<()> {
        for wait in [2 * HOUR, 8 * DAY, 2 * HOUR, 24 * DAY] {
            sleep(wait).await;
            self.tick().await?;
            sleep(HOUR).await;
        }
        Ok(())
    }

    /// Gives how many rows the runs that are kept have updated.
    async fn check_runs(&self) -> Result<u64> {
        let runs = self.operator.engine.runs(None, None, 1000).await?.items;
        match runs.iter().find(|run| !matches!(run.state, RunState::Succeeded | RunState::Merged)) {
            Some(run) => Err(format!("a run did not succeed: {}", json!(run)).into()),
            None => Ok(runs.iter().filter_map(|run| Some(run.totals.as_ref()?.updated)).sum()),
        }
    }

    async fn take_counts(&self) -> Result<Value> {
        let sizes: Vec<u64> = self.bucket.list(None).map_ok(|object| object.size).try_collect().await?;
        Ok(json!({
            "scheduler": self.scheduler.meter.take(),
            "webhook": self.webhook.0.take(),
            "worker": self.worker.meter.take(),
            "traffic": std::mem::take(&mut self.systems.state().traffic),
            "stored": {"table_bytes": self.cloud.table_bytes(), "bucket_bytes": sizes.iter().sum::<u64>(), "files": sizes.len()},
        }))
    }

    async fn sleep_until(&self, at: Timestamp) {
        sleep(Duration::try_from(at.duration_since(self.cloud.now())).unwrap_or_default()).await;
    }
}

async fn work(engine: Arc<Engine>, meter: Meter, mut messages: UnboundedReceiver<JobId>) {
    let invoke = async |job: JobId| {
        sleep(COMPUTING).await;
        // The run that this leaves unfinished fails the sample.
        let worked = engine.work(&job, engine.now() + SLICE).await;
        meter.message(worked.inspect_err(|error| eprintln!("{job}: {error}")).is_ok());
    };
    let messages = stream::poll_fn(|context| messages.poll_recv(context));
    messages.for_each_concurrent(WORKERS, |job| meter.invocation(invoke(job))).await;
}
