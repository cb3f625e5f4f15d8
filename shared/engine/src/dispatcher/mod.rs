//! The [`Engine`], and what sets its workers going: a job's message, the tick, and the workers of a single process.

mod local;
mod tick;

use std::ops::Deref;

use futures::future::BoxFuture;

pub use self::local::{LocalQueue, LocalWorkers};
pub use self::tick::Ticked;
use crate::base::{Job, JobId, Result, Timestamp};
use crate::runtime::{Periods, Platform, Runtime, Slice, SliceEnd, Worker};
use crate::workers::{deliver, events, read, retention, run, upkeep, verify};

/// The engine's entry point. Workers call [`Engine::work`] and [`Engine::tick`], and the API calls its operations.
pub struct Engine(Runtime);

impl Deref for Engine {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.0
    }
}

impl Engine {
    pub fn new(platform: Platform) -> Self {
        Self(Runtime::new(platform))
    }

    /// Where webhooks come in, unless the configuration says otherwise.
    #[must_use]
    pub fn with_public_url(self, public_url: Option<String>) -> Self {
        Self(Runtime { public_url, ..self.0 })
    }

    #[must_use]
    pub fn with_periods(self, periods: Periods) -> Self {
        Self(Runtime { periods, ..self.0 })
    }

    /// Works on a job until it is done, has to wait, or `deadline` has passed, and requests its own continuation.
    /// The step under way at the deadline is finished, so leave a margin.
    ///
    /// It does nothing if the job has no work now or another worker holds it.
    #[crate::boxed]
    pub async fn work(&self, id: &JobId, deadline: Timestamp) -> Result<()> {
        let take_request: Option<fn(&mut Job)> = match id {
            JobId::Run(_) => Some(run::take_request),
            JobId::Events(_) | JobId::Upkeep(_) | JobId::CleanUp => Some(|job| job.pending = None),
            JobId::Read { .. } | JobId::Verify { .. } | JobId::Deliver(_) => None,
        };
        self.work_one_slice(id, deadline, Worker { take_request, work: dispatch }).await
    }
}

fn dispatch<'a>(slice: &'a Slice<'a>, job: Job) -> BoxFuture<'a, Result<SliceEnd>> {
    match slice.id {
        JobId::Run(id) => Box::pin(run::work(slice, job, id)),
        JobId::Read { route, partition } => Box::pin(read::work(slice, job, route, partition)),
        JobId::Verify { route, partition } => Box::pin(verify::work(slice, job, route, partition)),
        JobId::Deliver(lane) => Box::pin(deliver::work(slice, job, lane)),
        JobId::Events(connection) => Box::pin(events::work(slice, connection)),
        JobId::Upkeep(connection) => Box::pin(upkeep::work(slice, connection)),
        JobId::CleanUp => Box::pin(retention::work(slice)),
    }
}
