//! Counts what sample hours use of AWS, on a virtual clock: `bench-cost idle|shop|companies`.
//!
//! It prints one line of JSON, which `driver/cost.py` scales to a month and prices.

mod cloud;
mod stack;
mod systems;

use std::future::ready;
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::task::LocalSet;
use tokio::time::sleep;

use crate::stack::{DAY, HOUR, MINUTE, Stack};
use crate::systems::Systems;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const SHOP: &str = include_str!("shop.yaml");
const ITEMS: usize = 50_000;
/// What a change costs hardly depends on how many items there are, and the first delivery of all would take long.
const ITEMS_DELIVERED: usize = 1_000;
const CHANGES_AN_HOUR: usize = 200;

const LEDGER: &str = include_str!("../../../examples/exact-ledger.yaml");
const LEDGER_ROUTES: [&str; 3] = ["ledger-lines", "ledger-accounts", "accounts"];
const LEDGER_ROWS: [usize; 3] = [8_000, 200, 300];
/// A `spread` starts 1,500 companies in 60 groups. The sample is one of them.
const COMPANIES: usize = 25;
const QUIET_COMPANIES: usize = 250;
const SITTINGS: usize = 10;
const ENTRIES_PER_SITTING: usize = 12;
const LINES_PER_ENTRY: usize = 3;

const BY_DAY: Duration = Duration::from_mins(10 * 60 + 5);
/// Shortly before the schedules of five o'clock.
const AT_DAWN: Duration = Duration::from_mins(4 * 60 + 52);

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<()> {
    let samples = async {
        match std::env::args().nth(1).as_deref() {
            Some("idle") => Ok(json!({"quiet": quiet(&Stack::deploy(SHOP, &[], Systems::default()).await?).await?})),
            Some("shop") => shop().await,
            Some("companies") => companies().await,
            _ => Err("usage: bench-cost idle|shop|companies".into()),
        }
    };
    println!("{}", LocalSet::new().run_until(samples).await?);
    Ok(())
}

async fn quiet(stack: &Stack) -> Result<Value> {
    stack.sample(BY_DAY, 0, ready(Ok(()))).await
}

async fn catalog(config: &str, items: usize) -> Result<Stack> {
    let systems = Systems::default();
    systems.add_table("items", "default", items);
    Stack::deploy(config, &["items"], systems).await
}

/// The changes come at random, and end in time for the hour's last run.
async fn busy_shop(stack: &Stack, announces: bool) -> Result<Value> {
    let mut random = fastrand::Rng::with_seed(1);
    let changes = (0..CHANGES_AN_HOUR).map(|number| {
        let (wait, row) = ((54 * MINUTE).mul_f64(random.f64()), number * 7 % ITEMS_DELIVERED);
        async move {
            sleep(wait).await;
            stack.systems.edit("items", "default", row);
            if announces { stack.announce("erp", "default", "Items", row).await } else { Ok(()) }
        }
    });
    let busy = stack.sample(BY_DAY, CHANGES_AN_HOUR as u64, async { try_join_all(changes).await.map(drop) }).await?;
    if busy["traffic"]["target_requests"] != CHANGES_AN_HOUR {
        return Err(format!("the shop did not get each change once: {}", busy["traffic"]).into());
    }
    Ok(busy)
}

async fn shop() -> Result<Value> {
    let stack = catalog(SHOP, ITEMS_DELIVERED).await?;
    let polling = SHOP.replace("event: [created, changed, deleted]", "every: 15m").replace("webhook:", "# webhook:");
    // A full run that finds no change delivers nothing, so it needs no target.
    let (without_target, _) = SHOP.split_once("    map:").ok_or("the route has no map")?;
    let mut samples = json!({"quiet": quiet(&stack).await?, "busy": busy_shop(&stack, true).await?});
    let stack = catalog(&polling, ITEMS_DELIVERED).await?;
    samples["quiet, polling"] = quiet(&stack).await?;
    samples["busy, polling"] = busy_shop(&stack, false).await?;
    samples["night"] = catalog(without_target, ITEMS).await?.sample(AT_DAWN, 0, ready(Ok(()))).await?;
    Ok(samples)
}

fn division(number: usize) -> String {
    (700_000 + number).to_string()
}

async fn ledger(companies: usize, rows: [usize; 3]) -> Result<Stack> {
    let systems = Systems::default();
    for (route, rows) in LEDGER_ROUTES.into_iter().zip(rows) {
        (0..companies).for_each(|number| systems.add_table(route, &division(number), rows));
    }
    let config = (LEDGER.replace("Europe/Amsterdam", "UTC").replace(", spread: 1h", "").replace(", spread: 12h", ""))
        // In the long run, as many versions are removed as are made.
        .replace("    triggers:", "    keep: {versions: 1, days: 7}\n    triggers:");
    Stack::deploy(&config, &LEDGER_ROUTES, systems).await?.assume_live().await
}

/// A bookkeeper changes an account, and then books an entry each minute.
async fn sitting(stack: &Stack, number: usize) -> Result<()> {
    let division = division(number);
    sleep(15 * MINUTE * number as u32 / SITTINGS as u32).await;
    stack.systems.edit("accounts", &division, 0);
    stack.announce("exact", &division, "Accounts", 0).await?;
    for entry in 0..ENTRIES_PER_SITTING {
        sleep(MINUTE).await;
        for line in 0..LINES_PER_ENTRY {
            stack.systems.edit("ledger-lines", &division, (entry * LINES_PER_ENTRY + line) * 211);
        }
        stack.announce("exact", &division, "SalesEntries", entry).await?;
    }
    Ok(())
}

async fn companies() -> Result<Value> {
    let stack = ledger(COMPANIES, LEDGER_ROWS).await?;
    let sittings = async { try_join_all((0..SITTINGS).map(|number| sitting(&stack, number))).await.map(drop) };
    let updates = SITTINGS * (1 + ENTRIES_PER_SITTING * LINES_PER_ENTRY);
    Ok(json!({
        "quiet": quiet(&stack).await?,
        "busy": stack.sample(BY_DAY, updates as u64, sittings).await?,
        "morning": stack.sample(AT_DAWN, 0, ready(Ok(()))).await?,
        "sunday": stack.sample(6 * DAY + HOUR + AT_DAWN, 0, ready(Ok(()))).await?,
        "quiet, ten times as many": quiet(&ledger(QUIET_COMPANIES, [1; 3]).await?).await?,
    }))
}
