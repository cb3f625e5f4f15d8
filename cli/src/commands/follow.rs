//! Waits for a run, and shows its progress.

use std::time::{Duration, Instant};

use axum::http::Method;
use erpsync_engine::{RunProgress, RunState, RunView};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::client::{Client, Endpoint};
use crate::failure::{Failure, Result};
use crate::output::printable;

/// The shortest and the longest time between two polls.
const POLL_IN_PROCESS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(200));
const POLL_DEPLOYMENT: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));
const BETWEEN_NUDGES: Duration = Duration::from_millis(500);

/// Gives the run once it has ended, or as it is once `stop_waiting` holds.
pub(super) async fn follow(client: &Client, id: &str, stop_waiting: impl Fn(&RunProgress) -> bool) -> Result<RunView> {
    // It draws on standard error, and only on a terminal.
    let style = ProgressStyle::with_template("{spinner} {elapsed} [{bar:24}] {pos}/{len} partitions  {wide_msg}");
    let bar = ProgressBar::new(0)
        .with_style(style.map_err(Failure::failed)?.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    let (shortest, longest) = if client.is_in_process() { POLL_IN_PROCESS } else { POLL_DEPLOYMENT };
    let began = Instant::now();
    let mut nudged = began;
    let mut pause = shortest;
    loop {
        tokio::time::sleep(pause).await;
        let asked = Instant::now();
        let progress: RunProgress = client.get(Endpoint::new(["runs", id])).await?;
        // In this process, a poll competes with the workers for the processor and the store.
        let for_workers = if client.is_in_process() { asked.elapsed() * 4 } else { Duration::ZERO };
        pause = (began.elapsed() / 100).max(for_workers).clamp(shortest, longest);
        // A cancelled run may still correct its totals, for as long as it reports an activity.
        if (progress.run.state != RunState::Running && progress.activity.is_empty()) || stop_waiting(&progress) {
            return Ok(progress.run);
        }
        bar.set_length(progress.partitions);
        bar.set_position(progress.partitions_read);
        bar.set_message(printable(&progress.activity));
        // On a deployment, the tick restarts the jobs of a dead worker. In this process, only a nudge does.
        if client.is_in_process() && nudged.elapsed() >= BETWEEN_NUDGES {
            client.send::<()>(Method::POST, Endpoint::new(["runs", id, "nudge"]), &()).await?;
            nudged = Instant::now();
        }
    }
}
