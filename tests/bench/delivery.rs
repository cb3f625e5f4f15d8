//! An ERP, and a shop that times what it is sent: `bench-delivery LATENCY_MS ENTITY=ROWS...`.
//!
//! It prints one line of JSON with both addresses. Then it answers each line of standard input with
//! what the shop has seen since the one before.

use std::collections::HashSet;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, io, mem};

use erpsync_sandbox::{Entity, Erp, Fault, Shop, Type};
use serde_json::json;

const USAGE: &str = "usage: bench-delivery LATENCY_MS ENTITY=ROWS...";

/// In seconds since the start.
#[derive(Default)]
struct Times {
    arrivals: Vec<f64>,
    answers: Vec<f64>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let (erp, shop, mut args) = (Erp::start()?, Shop::start()?, env::args().skip(1));
    shop.set_latency(Duration::from_millis(args.next().ok_or(USAGE)?.parse()?));
    shop.with_client_ids("products");
    erp.odata(|options| options.page_cap = 5_000);
    for arg in args {
        let (name, rows) = arg.split_once('=').ok_or(USAGE)?;
        let entity = Entity::new(name).key("Code", Type::String).field("Name", Type::String);
        erp.table("nl", entity).fill(rows.parse()?, |row| json!({"Code": format!("IT-{row:06}"), "Name": "An item"}));
    }
    let (began, times) = (Instant::now(), Arc::new(Mutex::new(Times::default())));
    let (on_arrival, on_answer) = (times.clone(), times.clone());
    let arrives = shop.when(move |_| {
        on_arrival.lock().expect("no holder panics").arrivals.push(began.elapsed().as_secs_f64());
        true
    });
    arrives.then(Fault::after(move |_| {
        on_answer.lock().expect("no holder panics").answers.push(began.elapsed().as_secs_f64());
    }));

    println!("{}", json!({"erp": erp.url(), "shop": shop.url()}));
    for line in io::stdin().lines() {
        line?;
        let Times { arrivals, answers } = mem::take(&mut *times.lock().expect("no holder panics"));
        let log = shop.take_log();
        let accepted = log.iter().filter(|exchange| matches!(exchange.status, Some(200..300)));
        let seen = json!({
            "requests": log.len(),
            "records": accepted.map(|exchange| &exchange.request.path).collect::<HashSet<_>>().len(),
            "seconds": answers.last().unwrap_or(&0.0) - arrivals.first().unwrap_or(&0.0),
            "busy_seconds": answers.iter().sum::<f64>() - arrivals.iter().sum::<f64>(),
            "most_at_once": shop.peak_concurrency(),
        });
        println!("{seen}");
    }
    Ok(())
}
