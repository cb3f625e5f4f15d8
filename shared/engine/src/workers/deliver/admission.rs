//! Whether a partition may be delivered now: its links must belong to the target, and its route must not be paused.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::Mutex;

use super::{FIRST_PAUSE, LONGEST_PAUSE, LanePass};
use crate::base::{Digest, Request, Result, Timestamp, Write};
use crate::records::{Binding, PartitionRef, TargetIdentity};
use crate::runtime::Slice;
use crate::workers::target::{BindingState, Bindings};

const TERM: Duration = Duration::from_secs(1);

/// The links and the target that a partition was admitted with.
#[derive(PartialEq)]
pub(super) struct AdmittedTarget(Digest, Option<TargetIdentity>);

impl LanePass<'_> {
    /// Checks that the partition's links belong to its target. `None` if its entries have to wait.
    ///
    /// Only the lane's worker rebinds links automatically, so no record is under way when it finds that there are none.
    pub(super) async fn admit(&self, place: PartitionRef<'_>) -> Result<Option<AdmittedTarget>> {
        let bindings = Bindings::new(self.slice.runtime, self.config, place.route).await?;
        let wait = |pause: Duration| {
            self.health.note_due(Some(self.now() + pause));
            Ok(None)
        };
        retry_on_conflict!(async {
            let Some((status, expect)) = bindings.to_change(place.partition).await? else { return Ok(None) };
            // A secret may be changed back at any time without waking the lane, so it checks again later.
            if status.hold().is_some() || bindings.hold_of_parents(&[place.partition]).await?.is_some() {
                return wait(LONGEST_PAUSE);
            }
            if status.state != BindingState::Same && !bindings.is_current(place.partition, &status).await? {
                return wait(FIRST_PAUSE);
            }
            if status.identity.is_some() && status.stored.as_ref() != Some(status.binding()) {
                self.slice.commit(vec![Write::put(Binding::item_key(place), status.binding(), expect)]).await?;
            }
            Ok(Some(AdmittedTarget(status.links(), status.identity)))
        })
    }

    /// Whether the target is still the admitted one. A secret or a person can change it while it is being opened.
    pub(super) async fn still_admits(&self, place: PartitionRef<'_>, admission: AdmittedTarget) -> Result<bool> {
        let status = Bindings::new(self.slice.runtime, self.config, place.route).await?.one(place.partition).await?;
        let holds = status
            .is_some_and(|it| it.state == BindingState::Same && AdmittedTarget(it.links(), it.identity) == admission);
        self.health.note_due((!holds).then(|| self.now() + FIRST_PAUSE));
        Ok(holds)
    }
}

pub(super) async fn is_permitted(slice: &Slice<'_>, route: &str) -> Result<bool> {
    Ok(slice.runtime.is_resumed(route).await? || requested_routes(slice).await?.contains(route))
}

/// The routes that a manual run is having delivered, even if they are paused.
pub(super) async fn requested_routes(slice: &Slice<'_>) -> Result<BTreeSet<String>> {
    Ok(match slice.job().await?.current.filter(|queued| queued.requesters > 0).map(|queued| queued.request) {
        Some(Request::Deliver(request)) => request.routes,
        _ => BTreeSet::new(),
    })
}

/// A yes from [`is_permitted`] that is checked again now and then, since a page can take a slow target minutes.
pub(super) struct Permit {
    until: Mutex<Option<Timestamp>>,
}

impl Permit {
    pub(super) fn given_at(now: Timestamp) -> Self {
        Self { until: Mutex::new(Some(now + TERM)) }
    }

    pub(super) async fn holds(&self, slice: &Slice<'_>, route: &str) -> Result<bool> {
        let mut until = self.until.lock().await;
        if until.is_some_and(|until| until <= slice.runtime.now()) {
            *until = is_permitted(slice, route).await?.then(|| slice.runtime.now() + TERM);
        }
        Ok(until.is_some())
    }
}
