//! Exact Online as a target.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use super::{ONE, Office};
use crate::support::{Ended, assert_has};
use crate::verify::assert_finds_and_repairs;

const COPIED_ACCOUNTS: &str = "  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts}
    map: {Code: '${number(trim(Code))}', Name: '${Name}'}
    target: {connection: exact, partition: 700002, entity: crm/Accounts, on_delete: delete}";
const ORDERS: &str = "  orders:
    source: {push: true, key: id}
    map:
      YourRef: ${id}
      OrderedBy: ${customer}
      OrderDate: '2031-05-01'
      Description: ${note}
      SalesOrderLines: [{Item: '${item}', Quantity: 2, NetPrice: 19.95}]
    target: {connection: exact, entity: salesorder/SalesOrders, on_delete: keep}";

impl Office {
    fn push_order(&self, id: impl Into<Value>, note: &str) -> Ended {
        let item = self.first.put("Items", json!({"ID": "0b5e7a10-4c2d-4f6e-9a31-7d8c9e0f1a2b", "Code": "A-1"}));
        let order = json!({"id": id.into(), "customer": self.account(0), "item": item, "note": note});
        self.call_with_input(&["push", "orders"], &order.to_string())
    }
}

#[test]
fn an_account_is_matched_by_its_padded_code_and_created_updated_and_deleted() {
    let office = Office::unconfigured();
    office.activate(&office.config("partitions: [700001, 700002]", COPIED_ACCOUNTS));
    let sync = || office.sync(&["accounts", "--partition", "700001"]);
    let copy = || office.second.rows("Accounts").into_iter().find(|row| row["Code"] == format!("{:>18}", 77));
    let key = office.first.put("Accounts", json!({"Code": "77", "Name": "O'Neill & Söhne"}));
    sync();
    assert_eq!(office.second.rows("Accounts").len(), 6);
    assert_eq!(copy().unwrap()["Name"], "O'Neill & Söhne");

    office.first.edit("Accounts", &key, json!({"Name": "renamed"}));
    office.exact.take_log();
    sync();
    assert_eq!(copy().unwrap()["Name"], "renamed");
    assert_eq!(office.requests(|request| request.method == "PUT"), 1);

    office.first.delete("Accounts", &key);
    sync();
    assert_eq!(copy(), None);
    assert_eq!(office.second.usage().errors, 0);
    office.assert_no_breach();
}

#[test]
fn a_sales_order_is_written_once_after_a_dropped_answer() {
    let office = Office::new(ONE, ORDERS);
    office.call(&["resume", "orders"]).exits(0);
    office
        .exact
        .when(|request| request.method == "POST" && request.path.ends_with("/SalesOrders"))
        .once()
        .then(Fault::DropAfterApplying);
    office.push_order(1001, "first");
    office.call(&["queue", "sync"]).exits(0);
    office.push_order(1001, "changed").exits(0);

    let orders = office.first.rows("SalesOrders");
    assert_eq!(orders.len(), 1);
    assert_has(&orders[0], json!({"YourRef": "1001", "Description": "first"}));
    assert_has(&office.first.rows("SalesOrderLines")[0], json!({"Quantity": 2, "NetPrice": 19.95}));
    assert_eq!(office.list(&["queue", "list"]), [Value::Null; 0]);
    office.assert_no_breach();
}

#[test]
fn a_reference_is_text_whatever_it_looks_like() {
    let office = Office::new(ONE, ORDERS);
    office.call(&["resume", "orders"]).exits(0);
    for id in ["7d8c9e0f-4c2d-4f6e-9a31-0b5e7a101a2b", "2031-05-06T12:00:00", "it's"] {
        office.push_order(id, "").exits(0);
    }
    assert_eq!(office.first.rows("SalesOrders").len(), 3);
    office.assert_no_breach();
}

#[test]
fn many_refused_records_do_not_get_the_endpoint_blocked() {
    let route = "  accounts:
    source: {push: true, key: Code}
    target: {connection: exact, entity: crm/Accounts, on_delete: keep}";
    let office = Office::new(ONE, route);
    office.call(&["resume", "accounts"]).exits(0);
    let nameless: Vec<_> = (1..=15).map(|code| json!({"Code": code})).collect();
    office.call_with_input(&["push", "accounts"], &json!(nameless).to_string());
    office.call(&["queue", "sync"]).tells(&["has refused 9 requests"]);
    let usage = office.first.usage();
    assert_eq!((usage.errors, usage.blocked), (9, 0));
    assert_eq!(office.list(&["queue", "list", "--error", "Mandatory: Name"]).len(), 9);
}

#[test]
fn a_record_whose_key_is_not_called_id_is_found_created_updated_and_deleted() {
    let route = "  counts:
    source: {connection: exact, entity: sync/Logistics/Items}
    map: {Description: '${Code}', Status: '${CostPriceStandard}'}
    target: {connection: exact, entity: inventory/StockCounts, match: Description, on_delete: delete}";
    let office = Office::new(ONE, route);
    office.call(&["check", "--connect"]).exits(0);
    let by_hand = office.first.put("StockCounts", json!({"Description": "A"}));
    let items = ["A", "B"].map(|code| office.first.put("Items", json!({"Code": code, "CostPriceStandard": 12})));
    office.sync(&["counts"]);
    office.first.edit("Items", &items[1], json!({"CostPriceStandard": 21}));
    office.sync(&["counts"]);
    let mut counts = office.first.rows("StockCounts");
    counts.sort_by_key(|count| count["Description"].to_string());
    assert_eq!(Value::from_iter(counts.iter().map(|count| count["Status"].clone())), json!([12, 21]));
    assert_eq!(office.first.usage().errors, 0);

    office.first.delete("StockCounts", &by_hand);
    items.iter().for_each(|item| office.first.delete("Items", item));
    office.sync(&["counts"]);
    assert_eq!(office.first.rows("StockCounts").len(), 0);
}

#[test]
fn accounts_are_verified_by_their_padded_codes_and_repaired() {
    let office = Office::new("partitions: [700001, 700002]", COPIED_ACCOUNTS);
    office.sync(&["accounts", "--partition", "700001"]);
    let copy = |index: usize| {
        let code = office.first.rows("Accounts")[index]["Code"].clone();
        let copy = office.second.rows("Accounts").into_iter().find(|row| row["Code"] == code).unwrap();
        copy["ID"].as_str().unwrap().to_owned()
    };
    office.second.edit("Accounts", &copy(0), json!({"Name": "Edited"}));
    office.second.delete("Accounts", &copy(1));
    let extra = office.second.put("Accounts", json!({"Code": "77", "Name": "Theirs"}));
    let mut expected = [format!("differing {} Name", office.account(0)), format!("missing {}", office.account(1))];
    expected.sort_by_key(|line| line.split(' ').nth(1).map(str::to_owned));
    let expected = [&*expected[0], &expected[1], &format!("extra {extra}")];
    assert_finds_and_repairs(&office, &["accounts", "--partition", "700001"], &expected);
    office.assert_no_breach();
}
