//! `demo` with no name: the real engine between a sandbox ERP and a sandbox shop, in a temporary data folder.

use erpsync_core::job::RunType;
use erpsync_engine::{ConfigFile, PartitionResult};
use erpsync_sandbox::{Collection, Entity, Erp, Shop, Table, TimestampStyle, Type};
use serde::Serialize;
use serde_json::{Value, json};

use super::runner::plain;
use super::succeeding_run;
use crate::args::{DeliveryArgs, RunArgs};
use crate::client::Client;
use crate::commands::configure::save;
use crate::commands::run::RunReport;
use crate::failure::{Exit, Failure, Result};
use crate::installation::Installation;
use crate::output::{Output, count, or_dash, word};

const CONFIG: &str = include_str!("first_steps.yaml");

const ITEMS: &str = r#"[
    {"Code": "A-100", "Name": "Desk lamp", "Price": 19.90},
    {"Code": "A-200", "Name": "Office chair", "Price": 149.00},
    {"Code": "A-300", "Name": "Bookshelf", "Price": 89.50},
    {"Code": "A-400", "Name": "Whiteboard", "Price": 42.00}
]"#;

#[derive(Serialize)]
struct Step {
    step: &'static str,
    run: RunReport,
    /// As the shop logged them.
    shop_requests: Vec<String>,
    shop_products: Vec<Value>,
}

struct Demo<'a> {
    client: &'a Client,
    output: &'a mut Output,
    shop: &'a Shop,
    products: Collection,
    steps: Vec<Step>,
}

pub(super) async fn demo(output: &mut Output) -> Result<Exit> {
    let (erp, shop) = (Erp::start().map_err(Failure::failed)?, Shop::start().map_err(Failure::failed)?);
    let entity =
        Entity::new("Items").key("Code", Type::String).field("Name", Type::String).field("Price", Type::Decimal);
    let items = erp.table("nl", entity.timestamp("ModifiedAt", TimestampStyle::Zoned));
    serde_json::from_str::<Vec<Value>>(ITEMS).map_err(Failure::failed)?.into_iter().for_each(|item| items.put(item));

    let text = CONFIG.replace("ERP_URL", erp.url()).replace("SHOP_URL", shop.url());
    output.say("A sandbox ERP and a sandbox shop are running on this machine. This configuration joins them:")?;
    output.say("")?;
    text.lines().try_for_each(|line| output.say(&format!("    {line}")))?;

    let folder = tempfile::tempdir().map_err(Failure::failed)?;
    let installation = Installation::Folder(folder.path().to_owned());
    let steps = installation.open(async |client| {
        save(client, &ConfigFile { name: "erpsync.yaml".into(), text, files: Default::default() }, true).await?;
        let mut demo =
            Demo { client, output, shop: &shop, products: shop.with_client_ids("products"), steps: Vec::new() };
        demo.scenario(&items).await?;
        Ok(demo.steps)
    });
    let steps = steps.await?;
    let closing = "To sync your own systems, `erpsync init` writes a configuration to start from.";
    output.done(&json!({"steps": steps}), |_| vec![String::new(), closing.to_owned()])
}

impl Demo<'_> {
    async fn scenario(&mut self, items: &Table) -> Result<()> {
        self.step("first load", "The ERP has four items, and the shop none.", RunType::Incremental).await?;
        items.edit("A-200", json!({"Price": 129}));
        self.step("edit", "In the ERP, the price of A-200 drops to 129.", RunType::Incremental).await?;
        items.delete("A-300");
        self.step("delete", "A-300 is deleted. That leaves no timestamp, so it takes a full run.", RunType::Full)
            .await?;
        self.step("quiet run", "Nothing changes.", RunType::Incremental).await
    }

    async fn step(&mut self, name: &'static str, story: &str, run_type: RunType) -> Result<()> {
        let delivery = DeliveryArgs { routes: vec!["items".into()], ..DeliveryArgs::default() };
        let run = succeeding_run(self.client, &RunArgs { delivery, run_type, ..RunArgs::default() }).await?;
        let log = self.shop.take_log();
        let mut shop_requests =
            Vec::from_iter(log.iter().map(|it| format!("{} {}", it.request.method, it.request.path)));
        shop_requests.sort();
        let shop_products = self.products.records().into_values().collect();
        let step = Step { step: name, run, shop_requests, shop_products };
        let flag = if matches!(run_type, RunType::Full) { " --type full" } else { "" };
        self.output.say("")?;
        self.output.say(&format!("{}. {name}: {story}", self.steps.len() + 1))?;
        self.output.say(&format!("   $ erpsync run items{flag}"))?;
        self.output.say_all(&describe(&step))?;
        self.steps.push(step);
        self.output.flush()
    }
}

fn describe(step: &Step) -> Vec<String> {
    let read =
        step.run.partitions.iter().map(|PartitionResult { actual, version, inserted, updated, deleted, .. }| {
            let made = if inserted + updated + deleted == 0 { "still version" } else { "version" };
            let changes = format!("{inserted} inserted, {updated} updated, {deleted} deleted");
            format!("   read ({}): {made} {}, with {changes}", word(actual), or_dash(*version))
        });
    let sent = match step.shop_requests.len() as u64 {
        0 => "   the shop got no request".to_owned(),
        many => format!("   the shop got {}: {}", count(many, "request", "requests"), step.shop_requests.join(", ")),
    };
    let held = step.shop_products.iter().map(|product| format!("{} at {}", plain(&product["sku"]), product["price"]));
    read.chain([sent, format!("   the shop now holds {}", held.collect::<Vec<_>>().join(", "))]).collect()
}
