//! Serves an ERP and a shop until standard input closes: `sandbox-server ERP_TOKEN SHOP_TOKEN`.
//!
//! It prints their addresses as a line of JSON, and then answers each line of JSON with another.

use std::error::Error;
use std::{env, io};

use erpsync_sandbox::{Auth, Entity, Erp, Fault, Script, Server, Shop, TimestampStyle, Type};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Put(Vec<Value>),
    Clear,
    PageSize(usize),
    /// The ERP never answers this request, counted from now.
    HangAt(usize),
    Look,
}

fn main() -> Result<(), Box<dyn Error>> {
    let tokens: Vec<String> = env::args().skip(1).collect();
    let [erp_token, shop_token] = &tokens[..] else { return Err("usage: sandbox-server ERP_TOKEN SHOP_TOKEN".into()) };

    let (erp, shop) = (Erp::start()?, Shop::start()?);
    erp.set_auth(Auth::bearer(erp_token));
    shop.set_auth(Auth::bearer(shop_token));
    let entity = Entity::new("Items").key("Code", Type::String).field("Name", Type::String);
    let items = erp.table("nl", entity.timestamp("ModifiedAt", TimestampStyle::Zoned));
    let products = shop.with_client_ids("products");
    let sales = shop.with_assigned_ids("sales");
    // Nobody can tell whether an order was created.
    shop.with_assigned_ids("orders");
    shop.when(|request| request.path == "/api/orders").then(Fault::FailAfterApplying);
    let mut hang: Option<Script> = None;

    println!("{}", json!({"erp": erp.url(), "shop": shop.url()}));
    for line in io::stdin().lines() {
        match serde_json::from_str(&line?)? {
            Command::Put(rows) => rows.into_iter().for_each(|row| items.put(row)),
            Command::Clear => items.clear(),
            Command::PageSize(rows) => erp.odata(|options| options.page_cap = rows),
            Command::HangAt(request) => hang = Some(erp.when(|_| true).nth(request).then(Fault::Hang)),
            Command::Look => {}
        }
        let state = json!({
            "products": products.records(),
            "sales": sales.records(),
            "erp_requests": requests(&erp),
            "shop_requests": requests(&shop),
            "hanging": hang.as_ref().is_some_and(|script| script.hits() > 0),
        });
        println!("{state}");
    }
    Ok(())
}

fn requests(server: &Server) -> Vec<String> {
    let requests = server.log().into_iter().map(|exchange| exchange.request);
    requests.map(|request| format!("{} {}?{}", request.method, request.path, request.raw_query)).collect()
}
