//! `demo`: the real engine between simulated systems, in a temporary data folder.

mod business_central_magento;
mod exact_ledger;
mod firm;
mod first_steps;
mod live;
mod runner;
mod sap_magento;

use erpsync_engine::RunState;
use serde::Serialize;

use self::runner::Runner;
use super::run::{RunReport, run_to_end};
use crate::args::DemoName;
use crate::client::Client;
use crate::failure::{Exit, Failure, Result};
use crate::output::Output;

pub(super) async fn demo(name: Option<DemoName>, listen: Option<&str>, output: &mut Output) -> Result<Exit> {
    match name {
        None if listen.is_some() => Runner::start(live::scenario, listen, output).await,
        None => first_steps::demo(output).await,
        Some(DemoName::SapMagento) => Runner::start(sap_magento::scenario, listen, output).await,
        Some(DemoName::ExactLedger) => Runner::start(exact_ledger::scenario, listen, output).await,
        Some(DemoName::BusinessCentralMagento) => {
            Runner::start(business_central_magento::scenario, listen, output).await
        }
    }
}

async fn succeeding_run(client: &Client, options: &impl Serialize) -> Result<RunReport> {
    let report = run_to_end(client, options).await?;
    if report.run.state == RunState::Succeeded {
        return Ok(report);
    }
    let causes = report.partitions.iter().filter_map(|result| result.error.clone()).chain(report.run.problems);
    Err(Failure::failed(format!("a run of the demo did not succeed: {}", causes.collect::<Vec<_>>().join("; "))))
}
