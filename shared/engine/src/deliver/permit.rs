//! Whether a route may be delivered, which `pause` and `cancel` can change during a pass.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::job::Request;
use jiff::Timestamp;
use tokio::sync::Mutex;

use crate::error::Result;
use crate::jobs::Slice;

const TERM: Duration = Duration::from_secs(1);

pub(super) async fn may_deliver(slice: &Slice<'_>, route: &str) -> Result<bool> {
    Ok(slice.engine.is_resumed(route).await? || asked_routes(slice).await?.contains(route))
}

/// The routes that a person is having delivered.
pub(super) async fn asked_routes(slice: &Slice<'_>) -> Result<BTreeSet<String>> {
    Ok(match slice.job().await?.current.filter(|ask| ask.askers > 0).map(|ask| ask.request) {
        Some(Request::Deliver(request)) => request.routes,
        _ => BTreeSet::new(),
    })
}

/// A yes from [`may_deliver`] that is asked again now and then, since a slow target takes minutes over a page.
pub(super) struct Permit {
    /// `None` once it is withdrawn.
    until: Mutex<Option<Timestamp>>,
}

impl Permit {
    pub(super) fn given_at(now: Timestamp) -> Self {
        Self { until: Mutex::new(Some(now + TERM)) }
    }

    pub(super) async fn holds(&self, slice: &Slice<'_>, route: &str) -> Result<bool> {
        let mut until = self.until.lock().await;
        if until.is_some_and(|until| until <= slice.engine.now()) {
            *until = may_deliver(slice, route).await?.then(|| slice.engine.now() + TERM);
        }
        Ok(until.is_some())
    }
}
