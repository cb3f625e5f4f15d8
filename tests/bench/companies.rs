//! Measures a trickle run over many companies, of which few had events: `bench-companies ERPSYNC`.
//!
//! It prints one line of JSON.

#[path = "common/counted.rs"]
mod counted;
#[path = "common/program.rs"]
mod program;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use erpsync_sandbox::{Entity, Erp, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use crate::program::Program;

const COMPANIES: usize = 2_000;
const WITH_EVENTS: usize = 20;
const ROWS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(60);

/// As often as the command line looks at a deployment.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

struct Bench<'a> {
    erp: &'a Erp,
    program: Program<'a>,
    busy: Vec<(String, Table)>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or("usage: bench-companies ERPSYNC")?;
    let (erp, folder) = (Erp::start()?, tempfile::tempdir()?);
    let names: Vec<String> = (0..COMPANIES).map(|number| format!("c{number:04}")).collect();
    let config = include_str!("companies.yaml").replace("ERP_URL", erp.url()).replace("COMPANIES", &names.join(", "));
    std::fs::write(folder.path().join("erpsync.yaml"), config)?;
    let companies: Vec<(String, Table)> = names.into_iter().map(|name| company(&erp, name)).collect();
    let busy = companies.into_iter().step_by(COMPANIES / WITH_EVENTS).collect();
    let bench = Bench { erp: &erp, program: Program { path: &path, folder: folder.path() }, busy };

    bench.program.call(&["apply", "--activate"])?;
    let first_load = bench.timed_run()?;
    let unproven = bench.timed_run()?;
    bench.program.call(&["webhooks", "assume-live"])?;
    bench.edit_and_announce("second").await?;
    let trickle = bench.timed_run()?;
    bench.edit_and_announce("third").await?;
    let run = async |engine: &_| counted::run(engine, WITH_EVENTS as u64, BETWEEN_LOOKS).await;
    let counts = counted::counted(folder.path(), run).await?;
    let runs = json!({"first load": first_load, "unproven": unproven, "live": trickle});
    println!("{}", json!({"companies": COMPANIES, "with_events": WITH_EVENTS, "runs": runs, "counts": counts}));
    Ok(())
}

fn company(erp: &Erp, name: String) -> (String, Table) {
    let entity = Entity::new("Items").key("Code", Type::String).field("Name", Type::String);
    let items = erp.table(&name, entity.timestamp("At", TimestampStyle::Zoned));
    items.fill(ROWS, |row| json!({"Code": format!("IT-{row}"), "Name": "first"}));
    (name, items)
}

impl Bench<'_> {
    fn timed_run(&self) -> Result<Value> {
        self.erp.take_log();
        let began = Instant::now();
        let report = self.program.call(&["run", "items"])?;
        let (seconds, log) = (began.elapsed().as_secs_f64(), self.erp.take_log());
        let asked: BTreeSet<&str> = log.iter().filter_map(|line| line.request.path.split('/').nth(1)).collect();
        Ok(json!({
            "seconds": seconds,
            "requests": log.len(),
            "quiet_companies_asked": asked.iter().filter(|name| self.busy.iter().all(|(busy, _)| busy != *name)).count(),
            "reported": report["partitions"].as_array().map(Vec::len),
            "updated": report["totals"]["updated"],
        }))
    }

    /// Returns once the events are in the inboxes.
    async fn edit_and_announce(&self, name: &str) -> Result<()> {
        let (serve, client, began) = (self.program.serve()?, reqwest::Client::new(), Instant::now());
        for (company, items) in &self.busy {
            items.edit("IT-0", json!({"Name": name}));
            let event = json!({"entity": "Items", "key": "IT-0", "partition": company});
            client.post(&serve.hook).bearer_auth("benchmark").json(&event).send().await?.error_for_status()?;
        }
        while self.program.call(&["status"])?[0]["inbox"]["keys"] != WITH_EVENTS {
            if began.elapsed() > PATIENCE {
                return Err("the events never reached the inboxes".into());
            }
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
        Ok(())
    }
}
