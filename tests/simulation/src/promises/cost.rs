//! Promise 10: a quiet route makes no version, entry or target request, and leaves nothing to wake up for.

use erpsync_core::job::{ALARMS, Job, JobUpdate};
use erpsync_core::store::{Db, Range, Store, Write};

use super::{Promise, record};
use crate::world::World;

#[derive(Debug, PartialEq)]
pub(crate) struct Spent {
    versions: u64,
    entry_writes: u64,
    target_requests: u64,
}

impl Spent {
    pub(crate) async fn so_far(world: &World) -> Self {
        let mut versions = 0;
        for place in world.plan.places() {
            versions += world.auditor.partition(place).await.version.unwrap_or(0);
        }
        Self { versions, entry_writes: world.auditor.entry_writes(), target_requests: world.shop().requests }
    }

    pub(crate) async fn check_unchanged(&self, world: &World, promise: Promise) {
        let now = Self::so_far(world).await;
        if now != *self {
            world.breaks(promise, format!("nothing has changed, but {self:?} became {now:?}"));
        }
    }
}

/// Each manual run looks again at a create whose outcome is unknown, and notes that it did.
pub(super) fn is_asked_for(entry: &Write) -> bool {
    entry
        .value
        .as_deref()
        .map(record)
        .is_some_and(|entry| entry["status"] == "outcome_unknown" && entry["parked"] == true)
}

pub(crate) async fn open_work(world: &World) -> Option<String> {
    let alarms = world.store.range(&Range { collection: ALARMS.into(), limit: 1, ..Range::default() }).await;
    if let Some(alarm) = alarms.expect("memory answers").first() {
        return Some(format!("the alarm {} is left", alarm.key.name));
    }
    let keys: Vec<_> = world.auditor.ledger().leases.keys().map(JobUpdate::key).collect();
    let jobs = Db::new(world.store.clone(), 0).get_many::<Job>(&keys).await.expect("jobs are readable");
    let has_work = |job: &Job| job.is_open() || job.pending.is_some() || job.current.is_some();
    let open = jobs.into_iter().flatten().find(|job| has_work(&job.record))?;
    Some(format!("{} has work left: {:?}", open.key.collection, open.record))
}
