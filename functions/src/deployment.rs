//! Builds the engine and the webhook receiver on the stack's resources, which environment variables name.

use std::sync::Arc;

use erpsync_aws::{Account, Variables};
use erpsync_core::platform::{JobQueue, PlatformError, Secrets, SystemClock};
use erpsync_core::store::{Db, Store};
use erpsync_engine::{Engine, Meter, Platform, ReadSizes};
use erpsync_systems::Registry;

use crate::metrics::{CountingPublisher, Metrics};

pub struct Deployment {
    pub(crate) variables: Variables,
    pub(crate) account: Account,
    /// Lambda gives a process one invocation at a time, so the counts all belong to the current one.
    pub(crate) meter: Meter,
}

impl Deployment {
    /// Sets up this process: its logs, and its view of the stack.
    pub fn start() -> Result<Self, PlatformError> {
        erpsync_logs::init();
        let variables = Variables::of_process();
        Ok(Self { account: Account::new(&variables)?, variables, meter: Meter::default() })
    }

    pub(crate) fn engine(&self) -> Result<Engine, PlatformError> {
        let (store, secrets, clock) = (self.store()?, self.secrets()?, Arc::new(SystemClock));
        let bus = self.account.event_bus(self.variables.required("ERPSYNC_EVENT_BUS")?);
        let registry = Registry::new(secrets.clone(), clock.clone(), Db::new(store.clone(), seed()?));
        let sqs = erpsync_sqs::system(self.variables.clone(), Some(self.variables.required("ERPSYNC_QUEUE_URL")?));
        Ok(Engine::new(Platform {
            store,
            objects: self.meter.objects(self.account.objects(self.variables.required("ERPSYNC_BUCKET")?)?),
            queue: self.queue()?,
            connectors: Arc::new(registry.with(sqs)),
            secrets,
            clock,
            notices: Some(self.meter.notices(Arc::new(CountingPublisher { bus, metrics: self.metrics() }))),
            systems: erpsync_systems::SYSTEMS,
            seed: seed()?,
            sizes: ReadSizes::default(),
            expiring: erpsync_api::EXPIRING.into(),
        })
        .with_public_url(self.variables.optional("ERPSYNC_PUBLIC_URL").map(str::to_owned)))
    }

    pub(crate) fn hooks(&self) -> Result<erpsync_hooks::Platform, PlatformError> {
        Ok(erpsync_hooks::Platform {
            store: self.store()?,
            secrets: self.secrets()?,
            queue: self.queue()?,
            clock: Arc::new(SystemClock),
            formats: erpsync_systems::WEBHOOK_FORMATS,
            seed: seed()?,
        })
    }

    pub(crate) fn metrics(&self) -> Metrics {
        Metrics { stack: self.variables.optional("ERPSYNC_STACK").unwrap_or("erpsync").to_owned() }
    }

    fn store(&self) -> Result<Arc<dyn Store>, PlatformError> {
        Ok(self.meter.store(Arc::new(self.account.store(self.variables.required("ERPSYNC_TABLE")?))))
    }

    fn queue(&self) -> Result<Arc<dyn JobQueue>, PlatformError> {
        Ok(self.meter.queue(Arc::new(self.account.queue(self.variables.required("ERPSYNC_QUEUE_URL")?))))
    }

    fn secrets(&self) -> Result<Arc<dyn Secrets>, PlatformError> {
        Ok(Arc::new(self.account.secrets(self.variables.required("ERPSYNC_SECRETS_PATH")?, Arc::new(SystemClock))))
    }
}

/// Taken from the operating system, because Lambda's processes can start with the same process id and uptime.
fn seed() -> Result<u64, PlatformError> {
    getrandom::u64().map_err(|error| PlatformError(format!("the system gives no random numbers: {error}")))
}
