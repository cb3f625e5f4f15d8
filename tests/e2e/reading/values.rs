//! Keys and numbers arrive exactly as the source has them.

use erpsync_sandbox::{Entity, TimestampStyle, Type};
use serde_json::json;

use crate::support::{FIND_CREATE_UPDATE, ODATA, REST, Scene, Setup, assert_has, code};

#[test]
fn numbers_through_floats() {
    const AMOUNT: &str = "12345678901234567.89";
    const KEYS: [&str; 2] = ["9007199254740992", "9007199254740993"];
    for setup in [ODATA, REST] {
        let entity = Entity::new("Items").key("Code", Type::Int64).field("Amount", Type::Decimal);
        let setup = Setup { map: "id: '${Code}', amount: '${Amount}'", ..setup };
        let scene = Scene::of(entity.timestamp("ModifiedAt", TimestampStyle::Zoned), setup);
        for key in KEYS {
            scene.items.put(serde_json::from_str(&format!(r#"{{"Code": {key}, "Amount": {AMOUNT}}}"#)).unwrap());
        }
        assert_has(&scene.sync(), json!({"inserted": 2}));

        let printed = scene.call(&["rows", "items"]).exits(0).stdout;
        for key in KEYS {
            assert!(printed.contains(&format!(r#""Code":{key},"Amount":{AMOUNT}"#)), "{printed}");
            assert_eq!(scene.products.get(key).unwrap().to_string(), format!(r#"{{"id":{key},"amount":{AMOUNT}}}"#));
        }
    }
}

#[test]
fn key_that_is_hostile_to_urls() {
    const KEY: &str = "O'B/1 #2+ä%";
    let source = "list: 'GET /Items?since=${since}', get: 'GET /Items/${key}', rows: data, \
        paging: {type: offset, param: offset}";
    let creating = Setup { target: FIND_CREATE_UPDATE, ..ODATA };
    for setup in [ODATA, Setup { source, ..REST }, creating] {
        let scene = Scene::new(setup);
        let records = if setup.target == FIND_CREATE_UPDATE { &scene.orders } else { &scene.products };
        scene.stock(5);
        scene.cap_pages(2);
        scene.items.put(json!({"Code": KEY, "Name": "First"}));
        scene.sync();
        assert_eq!(scene.rows("items"), scene.items.rows());

        scene.items.edit(KEY, json!({"Name": "Second"}));
        scene.sync();
        let found = records.find("Code", KEY);
        assert!(matches!(&found[..], [only] if only["Name"] == "Second"), "{found:?}");
        assert_eq!(scene.products.get(KEY).is_some(), setup.target != FIND_CREATE_UPDATE);

        scene.items.delete(KEY);
        scene.run_full().exits(0);
        assert_eq!(scene.rows("items"), scene.items.rows());
        assert_eq!((records.find("Code", KEY).len(), records.len()), (0, 5));
        assert_eq!(records.find("Code", &code(0)).len(), 1);
    }
}

#[test]
fn a_key_of_several_fields_is_paged_looked_up_and_deleted() {
    for service in ["odata/v4", "odata/v2"] {
        let entity = Entity::new("Items").key("Code", Type::String).key("Line", Type::Int64);
        let scene = Scene::of(entity.timestamp("ModifiedAt", TimestampStyle::Zoned), ODATA);
        scene.activate(&scene.config(Setup { service, ..ODATA }).replace("key: Code", "key: [Code, Line]"));
        scene.items.fill(9, |number| json!({"Code": format!("a|{}", number / 3), "Line": number % 3}));
        scene.cap_pages(2);
        assert_has(&scene.sync(), json!({"inserted": 9}));
        scene.take_writes();

        scene.items.delete(json!(["a|1", 2]));
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes(), [r"DELETE /api/products/a\|1|2"]);
        assert_eq!(scene.products.len(), 8);
    }
}
