//! An OData entity, against a shop whose PUT replaces the whole record.

use erpsync_sandbox::{Entity, Erp, Shop, TimestampStyle, Type};
use serde_json::json;

use crate::support::Project;

#[test]
fn an_entity_and_an_upsert_merge_and_go_quiet() {
    let (erp, shop) = (Erp::start().unwrap(), Shop::start().unwrap());
    let fields = Entity::new("Items").key("Code", Type::String).field("Name", Type::String).field("Bin", Type::String);
    let (items, products) =
        (erp.table("nl", fields.timestamp("At", TimestampStyle::Zoned)), shop.with_client_ids("products"));
    let project = Project::with(&format!(
        "version: 1
connections:
  erp: {{type: odata, url: '{}/nl/odata/v4'}}
  shop: {{type: rest, url: '{}/api'}}
routes:
  out:
    source: {{connection: erp, entity: Items, key: Code, changed: At}}
    map: {{sku: '${{Code}}', title: '${{Name}}', place: {{bin: '${{Bin}}'}}}}
    target: {{connection: shop, upsert: 'PUT /products/${{id}}', delete: 'DELETE /products/${{id}}'}}
  back:
    source: {{connection: shop, list: GET /products, key: sku}}
    map: {{Code: '${{sku}}', Name: '${{title}}', Bin: '${{place.bin}}'}}
    target: {{connection: erp, entity: Items, match: [Code], on_delete: delete}}
",
        erp.url(),
        shop.url()
    ));
    let writes_of_runs = || {
        (0..2).for_each(|_| drop(project.call(&["run", "--all"]).exits(0)));
        [erp.take_log(), shop.take_log()].map(|log| log.iter().filter(|it| it.request.method != "GET").count())
    };
    items.put(json!({"Code": "A", "Name": "Anvil", "Bin": "1"}));
    products.insert("B", json!({"sku": "B", "title": "Bolt", "place": {"bin": "2"}}));
    assert_eq!(writes_of_runs(), [1, 1]);

    items.edit("A", json!({"Name": "Large anvil"}));
    products.edit("A", json!({"place": {"bin": "7"}}));
    assert_eq!(writes_of_runs(), [1, 1]);
    assert_eq!(products.get("A"), Some(json!({"sku": "A", "title": "Large anvil", "place": {"bin": "7"}})));
    let in_erp = items.rows().into_iter().map(|item| format!("{} in {}", item["Name"], item["Bin"]));
    assert_eq!(Vec::from_iter(in_erp), [r#""Large anvil" in "7""#, r#""Bolt" in "2""#]);
    assert_eq!(writes_of_runs(), [0, 0]);
}
