//! The runs, reads and verifications that have not ended, found by their alarms.

use erpsync_core::job::{ALARMS, VerifyRequest};

use super::removal::whole;
use crate::base::{JobId, ReadRequest, Request, Result};
use crate::records::Run;
use crate::runtime::{Pages, Runtime};

pub(crate) struct OpenWork {
    pub job: JobId,
    /// The revision of the configuration that it uses.
    pub config: u64,
    pub routes: Vec<String>,
}

impl OpenWork {
    /// Calls `take` for each. A job whose alarm moves meanwhile can come twice, or be missed.
    pub(crate) async fn each(runtime: &Runtime, mut take: impl FnMut(Self)) -> Result<()> {
        let mut pages = Pages::<JobId>::new(&runtime.db, whole(ALARMS));
        while let Some(alarms) = pages.next().await? {
            for job in alarms.iter().map(|alarm| &alarm.record) {
                match job {
                    JobId::Run(id) => {
                        let run = runtime.db.record::<Run>(&Run::item_key(id)).await?;
                        if let Some(run) = run.filter(|run| run.ending.is_none()) {
                            let routes = Vec::from_iter(run.all_routes());
                            take(Self { job: job.clone(), config: run.config, routes });
                        }
                    }
                    JobId::Read { route, .. } | JobId::Verify { route, .. } => {
                        let read = runtime.job(job).await?;
                        for queued in read.waiting().chain(&read.current) {
                            if let Request::Read(ReadRequest { config, .. })
                            | Request::Verify(VerifyRequest { config, .. }) = queued.request
                            {
                                take(Self { job: job.clone(), config, routes: vec![route.clone()] });
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
