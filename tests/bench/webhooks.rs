//! Measures webhooks under `serve`, from the request to the record in the shop: `bench-webhooks ERPSYNC`.
//!
//! It prints one line of JSON.

#[path = "common/program.rs"]
mod program;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use erpsync_sandbox::{Collection, Entity, Erp, Fault, Shop, Table, TimestampStyle, Type};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::program::Program;

const ROWS: usize = 10_000;
const SINGLE_EVENTS: usize = 200;
const BETWEEN_EVENTS: Duration = Duration::from_millis(100);
const SENDERS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(300);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Bench {
    items: Table,
    products: Collection,
    /// When the shop last took each path.
    arrivals: Arc<Mutex<HashMap<String, Instant>>>,
    client: reqwest::Client,
    hook: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or("usage: bench-webhooks ERPSYNC")?;
    let (erp, shop, folder) = (Erp::start()?, Shop::start()?, tempfile::tempdir()?);
    let entity = Entity::new("Items").key("Code", Type::String).field("Name", Type::String);
    let (items, products) =
        (erp.table("nl", entity.timestamp("At", TimestampStyle::Zoned)), shop.with_client_ids("products"));
    items.fill(ROWS, |row| json!({"Code": code(row), "Name": "first"}));
    let config = include_str!("webhooks.yaml").replace("ERP_URL", erp.url()).replace("SHOP_URL", shop.url());
    std::fs::write(folder.path().join("erpsync.yaml"), config)?;
    let program = Program { path: &path, folder: folder.path() };
    for args in [["apply", "--activate"], ["run", "items"], ["resume", "items"]] {
        program.call(&args)?;
    }
    let arrivals: Arc<Mutex<HashMap<_, _>>> = Arc::default();
    let noted = arrivals.clone();
    shop.when(|_| true).then(Fault::after(move |request| {
        noted.lock().expect("no holder panics").insert(request.path.clone(), Instant::now());
    }));

    let serve = program.serve()?;
    let bench = Bench { items, products, arrivals, client: reqwest::Client::new(), hook: serve.hook.clone() };
    println!("{}", json!({"latencies_ms": bench.one_by_one().await?, "burst": bench.burst().await?}));
    Ok(())
}

fn code(row: usize) -> String {
    format!("IT-{row:05}")
}

impl Bench {
    async fn announce(&self, row: usize) -> Result<()> {
        let event = json!({"entity": "Items", "key": code(row), "operation": "changed"});
        self.client.post(&self.hook).bearer_auth("benchmark").json(&event).send().await?.error_for_status()?;
        Ok(())
    }

    fn has(&self, row: usize, name: &str) -> bool {
        self.products.get(code(row)).is_some_and(|product| product["Name"] == name)
    }

    fn arrival(&self, row: usize) -> Result<Instant> {
        let arrivals = self.arrivals.lock().expect("no holder panics");
        Ok(*arrivals.get(&format!("/api/products/{}", code(row))).ok_or("a record never arrived")?)
    }

    async fn one_by_one(&self) -> Result<Vec<f64>> {
        let mut latencies = Vec::new();
        for row in (0..ROWS).step_by(ROWS / SINGLE_EVENTS) {
            self.items.edit(code(row), json!({"Name": "single"}));
            let sent = Instant::now();
            self.announce(row).await?;
            while !self.has(row, "single") && sent.elapsed() < PATIENCE {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            tokio::time::sleep(BETWEEN_EVENTS).await;
            latencies.push((self.arrival(row)? - sent).as_secs_f64() * 1000.0);
        }
        Ok(latencies)
    }

    async fn burst(&self) -> Result<Value> {
        (0..ROWS).for_each(|row| self.items.edit(code(row), json!({"Name": "burst"})));
        let began = Instant::now();
        stream::iter(0..ROWS).map(|row| self.announce(row)).buffer_unordered(SENDERS).try_collect::<()>().await?;
        let acknowledged = began.elapsed();
        let mut missing: Vec<usize> = (0..ROWS).collect();
        while !missing.is_empty() && began.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_millis(100)).await;
            missing.retain(|&row| !self.has(row, "burst"));
        }
        Ok(json!({
            "events": ROWS,
            "lost": missing.len(),
            "acknowledged_seconds": acknowledged.as_secs_f64(),
            "delivered_seconds": began.elapsed().as_secs_f64(),
        }))
    }
}
