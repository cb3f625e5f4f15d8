//! A process that runs an engine, and that can die or stand still between any two operations.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_core::connector::{Connectors, Queue, RemoteError, Source, Target};
use erpsync_core::job::JobId;
use erpsync_core::platform::{PlatformError, Secrets};
use erpsync_core::target_reader::TargetReader;
use erpsync_engine::{Engine, Platform};
use futures::FutureExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::Fault;
use super::objects::Objects;
use super::source::ErpSource;
use super::target::ShopTarget;
use crate::promises::Promise;
use crate::two_way::PairConnector;
use crate::world::{World, lock};

const PAST_THE_LEASE: Duration = Duration::from_secs(16);
const LONGEST_EXTRA_FREEZE: Duration = Duration::from_secs(70);

/// Far above what any seed needs. It turns an endless loop into a failure.
const MAX_OPERATIONS: u64 = 1_000_000;

/// The engine's store, job queue and connectors.
#[derive(Clone)]
pub(crate) struct Process {
    pub world: Arc<World>,
    pub id: u64,
    /// An operator's process is slow like any other, but meets no fault in itself or the store.
    is_faulty: bool,
    killed: Arc<Notify>,
    invocation: Arc<Mutex<Invocation>>,
}

/// One call of the engine.
#[derive(Default)]
pub(super) struct Invocation {
    job: Option<JobId>,
    /// Set at most once, which keeps a zombie's requests within `settle`.
    frozen_until: Option<Instant>,
    pub store_down_until: Option<Instant>,
}

pub(crate) struct Worker {
    pub engine: Engine,
    pub process: Process,
}

impl Worker {
    pub(crate) fn new(world: &Arc<World>, id: u64, is_faulty: bool) -> Self {
        let process =
            Process { world: world.clone(), id, is_faulty, killed: Arc::default(), invocation: Arc::default() };
        let seed = world.dice().rng.u64(..);
        let engine = Engine::new(Platform {
            store: Arc::new(process.clone()),
            objects: Arc::new(Objects(process.clone())),
            queue: Arc::new(process.clone()),
            secrets: Arc::new(process.clone()),
            clock: world.clock.clone(),
            connectors: Arc::new(process.clone()),
            notices: Some(Arc::new(process.clone())),
            systems: erpsync_config::Systems::GENERIC,
            seed,
            sizes: world.plan.sizes,
            expiring: world.plan.expiring.into(),
        })
        .with_periods(world.plan.periods);
        Self { engine, process }
    }

    /// Returns `None` if the process died meanwhile.
    pub(crate) async fn survive<T>(&self, job: Option<JobId>, call: impl Future<Output = T>) -> Option<T> {
        let process = &self.process;
        *process.invocation() = Invocation { job, ..Invocation::default() };
        let ended = tokio::select! {
            biased;
            () = process.killed.notified() => return None,
            ended = AssertUnwindSafe(call).catch_unwind() => ended,
        };
        ended.inspect_err(|_| process.world.breaks(Promise::Progress, "the engine panicked".into())).ok()
    }
}

impl Process {
    pub(super) fn invocation(&self) -> std::sync::MutexGuard<'_, Invocation> {
        lock(&self.invocation)
    }

    pub(crate) fn job(&self) -> Option<JobId> {
        self.invocation().job.clone()
    }

    pub(crate) fn log(&self, what: fmt::Arguments<'_>) {
        self.world.log(format_args!("w{} {what}", self.id));
    }

    pub(crate) fn injects(&self, fault: Fault) -> bool {
        self.is_faulty && self.world.injects(fault)
    }

    /// Takes the time of one way over the network, or never returns if `death` is injected.
    pub(crate) async fn network_delay(&self, longest: Duration, death: Option<Fault>) {
        if lock(&self.world.trace).lines > MAX_OPERATIONS {
            self.world.breaks(Promise::Progress, format!("work goes on after {MAX_OPERATIONS} operations"));
            return self.die().await;
        }
        if death.is_some_and(|death| self.injects(death)) {
            return self.die().await;
        }
        if death.is_some() && self.invocation().frozen_until.is_none() && self.injects(Fault::Freeze) {
            self.invocation().frozen_until =
                Some(Instant::now() + PAST_THE_LEASE + self.world.up_to(LONGEST_EXTRA_FREEZE));
        }
        sleep(self.world.up_to(longest)).await;
        let frozen_until = self.invocation().frozen_until;
        if let Some(until) = frozen_until {
            sleep_until(until).await;
        }
    }

    async fn die(&self) {
        self.log(format_args!("dies"));
        self.killed.notify_one();
        std::future::pending().await
    }
}

#[async_trait]
impl Connectors for Process {
    async fn source(&self, _: &Config, route: &str, partition: &str) -> Result<Arc<dyn Source>, RemoteError> {
        if let Some(system) = PairConnector::of(self, route, false) {
            return Ok(system);
        }
        Ok(Arc::new(ErpSource { process: self.clone(), place: self.world.plan.place(route, partition) }))
    }

    async fn target(
        &self,
        config: &Config,
        route: &str,
        partition: &str,
        _: &str,
    ) -> Result<Arc<dyn Target>, RemoteError> {
        if let Some(system) = PairConnector::of(self, route, true) {
            return Ok(system);
        }
        Ok(Arc::new(ShopTarget::new(self.clone(), config, self.world.plan.place(route, partition))))
    }

    async fn reader(&self, _: &Config, route: &str, _: &str, _: &str) -> Result<Arc<dyn TargetReader>, RemoteError> {
        Ok(PairConnector::of(self, route, true).expect("only a pair's targets are read back"))
    }

    async fn queue(&self, _: &Config, route: &str, partition: &str) -> Result<Arc<dyn Queue>, RemoteError> {
        Ok(Arc::new(ErpSource { process: self.clone(), place: self.world.plan.place(route, partition) }))
    }

    async fn probe(&self, _: &Config, _: &str, _: &str) -> Result<(), RemoteError> {
        unreachable!("no story checks a connection")
    }
}

#[async_trait]
impl Secrets for Process {
    async fn get(&self, _: &str) -> Result<Option<String>, PlatformError> {
        unreachable!("no plan has secrets")
    }

    async fn set(&self, _: &str, _: &str) -> Result<(), PlatformError> {
        unreachable!("no plan has secrets")
    }
}
