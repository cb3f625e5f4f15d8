//! Counts, as log lines in CloudWatch's embedded metric format.

use std::io::Write;

use async_trait::async_trait;
use erpsync_aws::EventBus;
use erpsync_core::platform::{Clock, OutcomeEvent, OutcomeKind, OutcomePublisher, PlatformError, SystemClock};
use serde_json::{Value, json};

/// Each combination of dimensions is billed as a metric, so the stack is the only one.
pub(crate) struct Metrics {
    pub stack: String,
}

impl Metrics {
    /// Bypasses the logger, since `_aws` must be at the top of the line whatever the log level is.
    pub(crate) fn count(&self, counts: &[(&str, u64)]) {
        let names: Vec<Value> = counts.iter().map(|(name, _)| json!({"Name": name, "Unit": "Count"})).collect();
        let mut line = json!({
            "_aws": {
                "Timestamp": SystemClock.now().as_millisecond(),
                "CloudWatchMetrics": [{"Namespace": "erpsync", "Dimensions": [["Stack"]], "Metrics": names}],
            },
            "Stack": self.stack,
        });
        counts.iter().for_each(|(name, count)| line[name] = (*count).into());
        // A count that cannot be written is no reason to fail the work that it counts.
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

/// Counts the runs that ended and the loops that missed events, once the bus has taken their notices.
pub(crate) struct CountingPublisher {
    pub bus: EventBus,
    pub metrics: Metrics,
}

#[async_trait]
impl OutcomePublisher for CountingPublisher {
    async fn publish(&self, notices: &[OutcomeEvent]) -> Result<(), PlatformError> {
        self.bus.publish(notices).await?;
        for run in notices.iter().filter(|notice| notice.kind == OutcomeKind::RunEnded) {
            let is = |state: &str| u64::from(run.detail["state"] == state);
            self.metrics.count(&[("RunsFailed", is("failed")), ("RunsNeedingAttention", is("attention"))]);
        }
        let missed = notices.iter().filter(|notice| notice.kind == OutcomeKind::EventsMissed).count();
        if missed > 0 {
            self.metrics.count(&[("EventsMissed", missed as u64)]);
        }
        Ok(())
    }
}
