//! A bus that sometimes takes only a part of what it is given.

use async_trait::async_trait;
use erpsync_core::platform::{OutcomeEvent, OutcomePublisher, PlatformError};

use super::{Fault, Process};
use crate::world::lock;

#[async_trait]
impl OutcomePublisher for Process {
    async fn publish(&self, outcomes: &[OutcomeEvent]) -> Result<(), PlatformError> {
        self.network_delay(self.world.plan.longest_request, Some(Fault::DeathBeforeRequest)).await;
        let refused = self.injects(Fault::OutcomeRefused);
        lock(&self.world.event_log).outcomes.extend_from_slice(&outcomes[usize::from(refused)..]);
        if refused { Err(PlatformError("the bus refuses one".into())) } else { Ok(()) }
    }
}
