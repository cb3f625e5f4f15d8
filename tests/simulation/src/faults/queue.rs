//! A job queue that loses, doubles, delays and so reorders its messages.

use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::job::JobId;
use erpsync_core::platform::{JobQueue, PlatformError};

use super::{Fault, Process};

const LATENCY: Duration = Duration::from_millis(30);
const LONGEST_DELAY: Duration = Duration::from_secs(45);

#[async_trait]
impl JobQueue for Process {
    async fn send(&self, job: &JobId, delay: Duration) -> Result<(), PlatformError> {
        self.network_delay(LATENCY, None).await;
        self.log(format_args!("send {job} after {delay:?}"));
        let world = &self.world;
        if world.injects(Fault::MessageLost) {
            return Ok(());
        }
        for _ in 0..=u8::from(world.injects(Fault::MessageDoubled)) {
            let delay = delay + world.up_to(if world.injects(Fault::MessageDelayed) { LONGEST_DELAY } else { LATENCY });
            let (messages, job) = (world.messages.clone(), job.clone());
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                messages.send(job)
            });
        }
        Ok(())
    }
}
