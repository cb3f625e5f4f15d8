//! The sweep finds jobs whose message was lost, whose worker died, or whose back-off is over.

use std::time::Duration;

use erpsync_core::job::{ALARMS, MESSAGE_GRACE};

use super::lease::Lease;
use super::{Pages, Runtime, doubling_delay};
use crate::base::{JobId, JobUpdate, Range, Result, Timestamp, sortable_time};
use crate::error::was_applied;

const ALARMS_PER_READ: usize = 100;
const LONGEST_BETWEEN_REMINDERS: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug)]
pub enum OpenJobs {
    All,
    /// At least every job that has just got a request, or whose back-off is over.
    DueSoon,
}

impl Runtime {
    /// Sends messages for open jobs without waiting for their alarms. This is for an in-process queue, whose messages
    /// are free and are lost with the process.
    #[crate::boxed]
    pub async fn wake_jobs(&self, which: OpenJobs) -> Result<()> {
        let range = match which {
            OpenJobs::All => Range { after: None, ..alarms_until(self.now()) },
            OpenJobs::DueSoon => alarms_until(self.now() + MESSAGE_GRACE),
        };
        let mut pages = Pages::<JobId>::new(&self.db, range);
        while let Some(alarms) = pages.next().await? {
            for alarm in &alarms {
                self.send(&alarm.record, Duration::ZERO).await;
            }
        }
        Ok(())
    }

    /// Sends a message for each overdue job, until `deadline`. Returns how many it sent.
    #[crate::boxed]
    pub async fn sweep(&self, deadline: Timestamp) -> Result<u64> {
        let mut sent = 0;
        let mut pages = Pages::<JobId>::new(&self.db, alarms_until(self.now()));
        while let Some(alarms) = pages.next().await? {
            for alarm in &alarms {
                sent += u64::from(self.remind(&alarm.record).await?);
            }
            if self.now() >= deadline {
                break;
            }
        }
        Ok(sent)
    }

    async fn remind(&self, id: &JobId) -> Result<bool> {
        let mut update = JobUpdate::read(&self.db, id).await?;
        if !update.job.is_open() {
            return Ok(false);
        }
        let waiting = update.job.waiting_until(self.now());
        let abandoned = waiting.is_none() && !Lease::is_held(self, id).await?;
        update.job.reminders += u32::from(abandoned);
        let pause = doubling_delay(MESSAGE_GRACE, update.job.reminders, LONGEST_BETWEEN_REMINDERS);
        update.job.alarm = Some(waiting.unwrap_or(self.now() + pause));
        // Whoever has changed the job meanwhile has also set its alarm.
        was_applied(self.db.commit(&update.writes()).await)?;
        if abandoned {
            self.send(id, Duration::ZERO).await;
        }
        Ok(abandoned)
    }
}

/// The alarms up to a time, latest first.
fn alarms_until(at: Timestamp) -> Range {
    // `$` sorts just after the `#` that ends an alarm's time.
    Range { after: Some(format!("{}$", sortable_time(at))), descending: true, ..Range::first(ALARMS, ALARMS_PER_READ) }
}
