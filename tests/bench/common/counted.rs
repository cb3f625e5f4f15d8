//! Runs whose use of the store and the queue is counted.

#[path = "metered.rs"]
mod metered;

use std::path::Path;
use std::time::Duration;

use erpsync_engine::{Engine, RunOptions, RunState, Usage};

use crate::Result;

/// Works on the jobs that `calls` asks for, and gives the counts.
pub(crate) async fn counted(folder: &Path, calls: impl AsyncFnOnce(&Engine) -> Result<()>) -> Result<Usage> {
    let (engine, workers, meter) = metered::open(folder)?;
    workers.work_during(engine.clone(), calls(&engine)).await??;
    Ok(meter.take())
}

/// Runs the route `items`, which must update so many rows. Each look at the run counts among the reads.
pub(crate) async fn run(engine: &Engine, updates: u64, between_looks: Duration) -> Result<()> {
    let id = engine.start_run(RunOptions { routes: vec!["items".into()], ..RunOptions::default() }).await?.run;
    loop {
        tokio::time::sleep(between_looks).await;
        let run = engine.run_progress(&id).await?.run;
        match (run.state, run.totals) {
            (RunState::Running, _) => {}
            (RunState::Succeeded, Some(totals)) if totals.updated == updates => return Ok(()),
            ended => return Err(format!("the run ended with {ended:?}").into()),
        }
    }
}
