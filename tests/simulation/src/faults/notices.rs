//! A bus that sometimes takes only a part of what it is given.

use async_trait::async_trait;
use erpsync_core::platform::{OutcomeEvent, OutcomePublisher, PlatformError};

use super::{Fault, Process};
use crate::world::lock;

#[async_trait]
impl OutcomePublisher for Process {
    async fn publish(&self, notices: &[OutcomeEvent]) -> Result<(), PlatformError> {
        self.travel(self.world.plan.longest_request, Some(Fault::DeathBeforeRequest)).await;
        let refused = self.strikes(Fault::NoticeRefused);
        lock(&self.world.heard).notices.extend_from_slice(&notices[usize::from(refused)..]);
        if refused { Err(PlatformError("the bus refuses one".into())) } else { Ok(()) }
    }
}
