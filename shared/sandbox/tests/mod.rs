//! The simulated ERP and shop, through their own HTTP interfaces.

mod companies;
mod odata;
mod odata_writes;
mod queue;
mod rest;
mod server;
mod shop;

use erpsync_sandbox::{Entity, Erp, Table, TimestampStyle, Type};
use serde_json::{Value, json};

const HOSTILE: &str = "O'B/1 #2+ä%";
const HOSTILE_IN_URL: &str = "O'B%2F1%20%232%2B%C3%A4%25";

/// Items 1 to 5 in company `nl`, all timestamped at noon.
fn five_items() -> (Erp, Table) {
    let erp = Erp::start().unwrap();
    erp.clock().set("2031-05-06T12:00:00Z");
    let entity = Entity::new("Items").key("Id", Type::Int32).field("Name", Type::String);
    let items = erp.table("nl", entity.timestamp("At", TimestampStyle::Zoned));
    items.fill(5, |n| json!({"Id": n + 1, "Name": format!("item {}", n + 1)}));
    (erp, items)
}

async fn get(url: impl AsRef<str>) -> (u16, Value) {
    let reply = reqwest::Client::new().get(url.as_ref()).header("accept", "application/json").send().await.unwrap();
    (reply.status().as_u16(), reply.json().await.unwrap())
}

fn ids(rows: &Value) -> Vec<u64> {
    rows.as_array().unwrap().iter().map(|row| row["Id"].as_u64().unwrap()).collect()
}
