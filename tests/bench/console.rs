//! The console over a large store, in the present folder.
//!
//! `bench-console PARTITIONS ENTRIES` fills the store, by the `erpsync.yaml` there. `bench-console` prints an address
//! and a token as JSON, and serves until standard input ends. It works on no jobs, so `/counts` has only pages' reads.

#[path = "common/metered.rs"]
mod metered;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use axum::Json;
use axum::routing::get;
use erpsync_api::{Level, NewToken, Operator};
use erpsync_core::job::RunType;
use erpsync_engine::{ConfigFile, Engine, Meter, RunOptions, RunState};
use erpsync_sandbox::{Entity, Erp, Table, Type};
use serde_json::json;
use tokio::net::TcpListener;

/// More than a page of versions, of runs, of tokens and of the audit list.
const SMALL_RUNS: usize = 60;
const EDITS: usize = 200;
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[tokio::main]
async fn main() -> Result<()> {
    let (engine, workers, meter) = metered::open(Path::new("."))?;
    let sizes = env::args().skip(1).map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    match sizes[..] {
        [] => serve(engine, meter).await,
        [partitions, entries] => {
            let operator = Operator { engine: engine.clone(), name: "benchmark".into() };
            // The workers are dropped in the middle of the last run.
            tokio::select! {
                filled = fill(&operator, partitions, entries) => filled,
                worked = workers.work_during(engine, std::future::pending::<()>()) => Ok(worked?),
            }
        }
        _ => Err("usage: bench-console [PARTITIONS ENTRIES]".into()),
    }
}

async fn serve(engine: Arc<Engine>, meter: Meter) -> Result<()> {
    let token = erpsync_api::create_token(&engine, token(format!("pages-{}", fastrand::u32(..)))).await?.token;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", json!({"address": listener.local_addr()?.to_string(), "token": token}));
    let counts = get(move || std::future::ready(Json(meter.take())));
    tokio::spawn(axum::serve(listener, erpsync_api::guarded_router(engine).route("/counts", counts)).into_future());
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
    Ok(())
}

fn token(name: String) -> NewToken {
    NewToken { name, configuration: Level::Full, execution: Level::Full, expires: None }
}

/// Prints the ids of an ended run over all partitions, and of one that is under way.
async fn fill(operator: &Operator, partitions: usize, entries: usize) -> Result<()> {
    let (erp, engine) = (Erp::start()?, &operator.engine);
    erp.odata(|options| options.page_cap = 5_000);
    let names: Vec<String> = (0..partitions).map(|number| format!("c{number:04}")).collect();
    let (last, others) = names.split_last().ok_or("there must be a partition")?;
    for name in others {
        table(&erp, name, "Spread", entries / partitions);
        table(&erp, name, "Heaped", 1);
    }
    let (small, large) = (table(&erp, last, "Spread", entries / partitions), table(&erp, last, "Heaped", entries));
    let text = fs::read_to_string("erpsync.yaml")?.replace("ERP_URL", erp.url()).replace("NAMES", &names.join(", "));
    let file = |text| ConfigFile { name: "erpsync.yaml".into(), text, files: BTreeMap::new() };
    operator.set_secret("HOOK", "benchmark").await?;
    operator.apply(&file(text.clone()), true).await?;

    let of = |route: &str, partition: Option<&String>| RunOptions {
        routes: vec![route.to_owned()],
        partition: partition.cloned(),
        run_type: RunType::Full,
        no_deliver: route == "spread",
        ..RunOptions::default()
    };
    let ended = run(operator, of("spread", None)).await?;
    run(operator, of("heaped", None)).await?;
    for row in (0..entries).step_by((entries / EDITS).max(1)) {
        large.edit(code(row).as_str(), json!({"Name": "Edited"}));
    }
    run(operator, RunOptions { no_deliver: true, ..of("heaped", Some(last)) }).await?;
    for number in 0..SMALL_RUNS {
        small.edit(code(0).as_str(), json!({"Name": format!("Edit {number}")}));
        run(operator, of("spread", Some(last))).await?;
        operator.create_token(token(format!("token-{number}"))).await?;
    }
    operator.apply(&file(text.replace("sku:", "number:")), false).await?;

    let running = operator.start_run(of("spread", None)).await?.run;
    while engine.run_results(&running, None, 1).await?.items.iter().all(|result| !result.ended) {
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    println!("{}", json!({"ended": ended, "running": running}));
    Ok(())
}

fn code(row: usize) -> String {
    format!("IT-{row:06}")
}

fn table(erp: &Erp, company: &str, name: &str, rows: usize) -> Table {
    let table = erp.table(company, Entity::new(name).key("Code", Type::String).field("Name", Type::String));
    table.fill(rows, |row| json!({"Code": code(row), "Name": format!("Article {row}")}));
    table
}

async fn run(operator: &Operator, options: RunOptions) -> Result<String> {
    let id = operator.start_run(options).await?.run;
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let run = operator.engine.run_progress(&id).await?.run;
        match run.state {
            RunState::Running => {}
            RunState::Succeeded | RunState::Attention => return Ok(id),
            state => return Err(format!("a run ended as {state:?}: {:?}", run.problems).into()),
        }
    }
}
