//! `resume`, `pause` and `cancel`.

use std::time::{Duration, Instant};

use erpsync_core::platform::{Clock, SystemClock};
use erpsync_engine::{RunState, RunView, Switched};

use super::follow::follow;
use super::results::{left_waiting, summary};
use super::run::{RunReport, report_problems};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, word};

/// The longest back-off that `resume` waits for, and how long `cancel` waits.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(super) async fn resume(client: &Client, route: &str, output: &mut Output) -> Result<Exit> {
    let switched: Switched = client.post(Endpoint::new(["routes", route, "resume"])).await?;
    let mut lines = vec![format!("Route {route} is active.")];
    match &switched.run {
        // There may be no other process to do the work.
        Some(id) if client.is_in_process() => {
            let run =
                follow(client, id, |progress| progress.waiting_until > Some(SystemClock.now() + LONGEST_WAIT)).await?;
            let report = RunReport::of(client, run).await?;
            report_problems(&report);
            lines.extend(left_waiting(&report));
            lines.push(match report.run.state {
                RunState::Running => format!("Run {id} has to wait; `erpsync serve` or `erpsync run` continues it."),
                _ => summary(&report.run),
            });
        }
        Some(id) => lines.push(format!("Run {id} processes what was collected.")),
        None => {}
    }
    output.done(&switched, |_| lines)
}

pub(super) async fn pause(client: &Client, route: &str, output: &mut Output) -> Result<Exit> {
    let switched: Switched = client.post(Endpoint::new(["routes", route, "pause"])).await?;
    output.done(&switched, |_| vec![format!("Route {route} is paused.")])
}

pub(super) async fn cancel(client: &Client, id: &str, output: &mut Output) -> Result<Exit> {
    client.post::<RunView>(Endpoint::new(["runs", id, "cancel"])).await?;
    let began = Instant::now();
    let run = follow(client, id, |now| now.run.state != RunState::Running || began.elapsed() >= LONGEST_WAIT).await?;
    let outcome = match run.state {
        RunState::Cancelled => format!("Run {id} is cancelled."),
        RunState::Running => format!("Run {id} is asked to end, but has not yet; `erpsync runs` shows when it has."),
        state => format!("Run {id} ended before it could be cancelled: {}.", word(state)),
    };
    output.show(&run, |_| vec![outcome])?;
    Ok(if run.state == RunState::Running { Exit::Failed } else { Exit::Done })
}
