//! `examples/sap-magento.yaml`.

use erpsync_sandbox::Fault;
use erpsync_sandbox::magento::Magento;
use erpsync_sandbox::sap_b1::{SapB1, SapCompany};
use serde_json::{Value, json};

use super::runner::{Runner, plain};
use crate::failure::{Failure, Result};

const EXAMPLE: (&str, &str) = ("sap-magento.yaml", include_str!("../../../../examples/sap-magento.yaml"));
/// From when the example books orders.
const FIRST_DAY: &str = "2026-12-01";
const PASSWORD: &str = "a password of the sandbox";

/// Each with its names, its price and its stock.
const ITEMS: [(&str, &str, &str, u32, i64); 3] = [
    ("A-100", "Schreibtischlampe", "Desk lamp", 20, 12),
    ("A-200", "Bürostuhl", "Office chair", 149, 4),
    ("B/300 XL", "Regal", "Bookshelf", 89, 7),
];

pub(super) async fn scenario(runner: &mut Runner<'_>) -> Result<()> {
    let (sap, shop) = (SapB1::start().map_err(Failure::failed)?, Magento::start().map_err(Failure::failed)?);
    let company = company(&sap);
    shop.add_store_view("en", 1);
    let secrets = [("SAP_PASSWORD", PASSWORD), ("SAP_HOOK", "a key of the sandbox")];
    shop.place_order(json!({"items": [{"sku": "A-100", "price": 18}], "created_at": "2019-03-04 10:00:00"}));
    let today = shop.clock().now().strftime("%F").to_string();
    let own = [("https://sap.example.com:50000", sap.url()), (FIRST_DAY, &today)];
    runner.activate_with(&shop, EXAMPLE, &own, &secrets).await?;
    let products =
        || json!({"the_shop_holds": shop.products().iter().map(|it| describe(&shop, it)).collect::<Value>()});

    let seen = json!({"subscriptions": runner.subscribe().await?});
    runner.report_step("set-up", "SAP tries erpsync's address, and takes its subscription.", seen)?;

    runner.resume_all().await?;
    runner.run(json!({"all": true})).await?;
    runner.report_step("first load", "SAP has three items. The shop has none, and an old order.", products())?;

    company.edit("Items", "A-200", json!({"ItemPrices": [{"PriceList": 1, "Price": 129}]}));
    let has_dropped = || shop.product("A-200").is_some_and(|it| it["price"].as_f64() == Some(129.0));
    runner.until("the price had dropped", has_dropped).await?;
    runner.report_step("an event", "The price of A-200 drops to 129, and SAP says so.", products())?;

    company.move_stock("A-100", "01", 30);
    runner.until("the stock had risen", || stock_of(&shop, "A-100").as_f64() == Some(42.0)).await?;
    let story = "30 of A-100 come in, which leaves no trace on the item itself.";
    runner.report_step("a goods receipt", story, products())?;

    company.set_price("B/300 XL", 1, json!(95));
    runner.run(json!({"routes": ["items"], "type": "full"})).await?;
    let story = "A price list is edited. No timestamp changes and no event comes.";
    runner.report_step("the nightly run", story, products())?;

    let order = shop.place_order(json!({"items": [{"sku": "A-100", "qty_ordered": 2}]}));
    shop.place_order(json!({"items": [{"sku": "A-200"}, {"sku": "B/300 XL"}]}));
    sap.when(|request| request.method == "POST" && request.path.ends_with("/Orders"))
        .once()
        .then(Fault::DropAfterApplying);
    runner.run(json!({"routes": ["orders"]})).await?;
    let story = "Two orders are placed. SAP takes one of them, and then drops the connection.";
    runner.report_step("orders", story, orders(&company))?;

    shop.change_order(order, json!({"status": "processing", "customer_lastname": "Buyer"}));
    runner.run(json!({"routes": ["orders"], "resend": true})).await?;
    runner.report_step("none twice", "An order changes, and somebody has all orders sent again.", orders(&company))?;

    let seen = json!({"logins": sap.logins(), "broken_rules": ([sap.violations(), shop.violations()].concat())});
    runner.report_step("totals", "All routes share one session.", seen)?;
    runner.finish().await
}

fn company(sap: &SapB1) -> SapCompany {
    let company = sap.company("ACME", "erpsync", PASSWORD);
    company.enable_webhooks(true);
    company.add("BusinessPartners", json!({"CardCode": "WEBSHOP", "CardName": "Web shop"}));
    for (code, name, foreign_name, price, stock) in ITEMS {
        let prices = json!([{"PriceList": 1, "Price": price}]);
        let item = json!({"ItemCode": code, "ItemName": name, "ForeignName": foreign_name, "ItemPrices": prices});
        company.add("Items", item);
        company.move_stock(code, "01", stock);
    }
    sap.drop_events();
    sap.options(|options| options.delivers_by_itself = true);
    company
}

fn stock_of(shop: &Magento, sku: &str) -> Value {
    shop.source_items().into_iter().find(|row| row["sku"] == sku).map(|row| row["quantity"].clone()).unwrap_or_default()
}

fn describe(shop: &Magento, product: &Value) -> String {
    let sku = plain(&product["sku"]);
    let name = plain(&shop.product_in("en", &sku).unwrap_or_default()["name"]);
    format!("{sku} ({name} at {}; {} in stock)", product["price"], stock_of(shop, &sku))
}

fn orders(company: &SapCompany) -> Value {
    let mut references: Vec<String> = company.rows("Orders").iter().map(|order| plain(&order["NumAtCard"])).collect();
    references.sort();
    json!({"orders_in_sap": references})
}
