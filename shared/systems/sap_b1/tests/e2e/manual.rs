//! The configurations in the manual, as they stand there.

use erpsync_sandbox::Shop;
use erpsync_sandbox::magento::Magento;
use serde_json::{Value, json};

use super::Firm;
use crate::support::{Serving, eventually};

const MANUAL: &str = include_str!("../../../../../docs/sap-business-one.md");
const OUTBOX: &str = "U_ERPSYNC_OUTBOX";

fn configuration(firm: &Firm, number: usize) -> String {
    let block = MANUAL.split("```yaml\n").nth(number).and_then(|rest| rest.split("```").next());
    block.expect("the manual has this configuration").replace("https://sap.example.com:50000", firm.sap.url())
}

#[test]
fn the_first_configuration_brings_items_and_stock_to_the_shop_and_orders_back() {
    let (firm, shop) = (Firm::unconfigured(), Shop::start().unwrap());
    let products = shop.with_client_ids("products");
    firm.acme.enable_webhooks(true);
    firm.add_item("A");
    firm.acme.set_price("A", 1, json!(3));
    firm.acme.add("Items", json!({"ItemCode": "B", "SalesItem": "tNO"}));
    firm.acme.add("BusinessPartners", json!({"CardCode": "C"}));
    firm.set_secret("SAP_HOOK", "open-sesame");
    let config = configuration(&firm, 1).replace("https://shop.example.com", shop.url());
    firm.activate(&config.replace("public_url: https://sync.example.com\n", ""));
    firm.call(&["check", "--connect"]).exits(0);
    firm.json(&["run", "items", "receipts"]);
    let serving = Serving::start(&firm);
    firm.activate(&config.replace("https://sync.example.com", serving.url()));
    firm.call(&["webhooks", "subscribe"]).exits(0);
    for route in ["items", "receipts", "orders"] {
        firm.call(&["resume", route]).exits(0);
    }

    firm.acme.move_stock("A", "01", 7);
    firm.sap.deliver();
    let product = eventually("the stock arrives", || products.get("A").filter(|product| product["stock"] == 7));
    assert_eq!((&product["price"], products.len()), (&json!(3), 1));
    let order = json!({"number": "W-1", "customer": "C", "due": "2031-05-06", "lines": [{"sku": "A", "quantity": 2}]});
    firm.call_with_input(&["push", "orders"], &order.to_string()).exits(0);
    let order = eventually("the order arrives", || firm.acme.get("Orders", 1));
    assert_eq!((&order["NumAtCard"], &order["DocumentLines"][0]["Quantity"]), (&json!("W-1"), &json!(2)));
}

#[test]
fn the_outbox_configuration_drains_the_user_table_and_reads_what_it_names() {
    let firm = Firm::unconfigured();
    firm.activate(&configuration(&firm, 2));
    ["A", "B", "O'HARA/1"].into_iter().for_each(|code| firm.add_item(code));
    firm.acme.user_table(OUTBOX, "U_Object:30 U_Key:254");
    firm.acme.fill_outbox(OUTBOX, |change| {
        let code = format!("{:032X}", fastrand::u128(..));
        let row = json!({"Code": code, "Name": code, "U_Object": change.object_type, "U_Key": change.key_values});
        ["2", "4", "59"].contains(&change.object_type).then_some(row)
    });
    firm.json(&["run", "partners", "items", "receipts"]);
    for route in ["outbox", "partners", "items", "receipts"] {
        firm.call(&["resume", route]).exits(0);
    }
    let drain = || {
        firm.json(&["run", "outbox", "--type", "drain"]);
        assert_eq!(firm.acme.rows(OUTBOX), [] as [Value; 0]);
        assert!(firm.has_all_items(), "{:#?}", firm.rows("items"));
        assert!(firm.is_in_step("partners", "BusinessPartners", &["CardCode"]));
    };

    (0..150).for_each(|number| firm.rename("O'HARA/1", &format!("Name {number}")));
    firm.acme.delete("Items", "B");
    firm.acme.add("BusinessPartners", json!({"CardCode": "C"}));
    drain();
    firm.rename("O'HARA/1", "Once more");
    drain();
    firm.acme.move_stock("A", "01", 7);
    drain();
    assert!(firm.list(&["versions", "items"])[1..].iter().all(|version| version["actual"] == "trickle"));
}

#[test]
fn the_example_books_orders_from_its_first_day_on_and_dates_them_as_the_shop_does() {
    let (mut firm, shop) = (Firm::unconfigured(), Magento::start().unwrap());
    firm.add_item("A");
    firm.acme.add("BusinessPartners", json!({"CardCode": "WEBSHOP"}));
    let keys = shop.integration();
    for (name, value) in [
        ("CONSUMER_KEY", keys.consumer_key),
        ("CONSUMER_SECRET", keys.consumer_secret),
        ("ACCESS_TOKEN", keys.access_token),
        ("TOKEN_SECRET", keys.access_token_secret),
    ] {
        firm.project.set_variable(&format!("ERPSYNC_SECRET_SHOP_{name}"), &value);
    }
    firm.set_secret("SAP_HOOK", "open-sesame");
    let example =
        include_str!("../../../../../examples/sap-magento.yaml").replace("username: erpsync", "username: sync");
    let example = example.replace("https://sap.example.com:50000", firm.sap.url());
    firm.activate(&example.replace("https://shop.example.com", shop.url()));
    for placed in ["2024-02-01 09:00:00", "2031-05-02 09:00:00"] {
        shop.place_order(json!({"created_at": placed, "items": [{"sku": "A", "price": 5}]}));
    }
    firm.call(&["run", "orders"]).exits(0);
    let [order] = &firm.acme.rows("Orders")[..] else { panic!("one order is booked") };
    assert!(["DocDate", "DocDueDate"].iter().all(|date| order[date].to_string().contains("2031-05-02")), "{order}");
}
