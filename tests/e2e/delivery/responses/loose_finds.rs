//! A `find` that gives records which only resemble the one looked up.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::support::{ODATA, Scene, Setup};

/// The shop's record with this SKU.
type RecordWithSku = fn(&str) -> Value;

#[test]
fn another_record_is_not_overwritten_wherever_it_has_the_field() {
    let shapes: [(&str, RecordWithSku); 5] = [
        ("q=${payload.sku}", |sku| json!({"attributes": {"sku": sku}})),
        ("q=${payload.sku}", |sku| json!({"SKU": sku, "parent": {"sku": "A1"}})),
        ("q=${payload.sku}", |sku| json!({"meta_data": [{"key": "sku", "value": sku}]})),
        ("reference=${payload.sku}", |sku| json!({"fields": {"reference": sku}})),
        ("code=${key}", |sku| json!({"code": sku})),
    ];
    for (query, shape) in shapes {
        let target = format!("find: 'GET /orders?{query}', create: POST /orders, update: 'PUT /orders/${{id}}'");
        let scene = Scene::new(Setup { map: "sku: '${Code}'", target: &target, ..ODATA });
        scene.items.put(json!({"Code": "A1"}));
        let run_finding = |skus: &[&str]| {
            let record = |(sku, id): (&&str, u32)| {
                let mut record = shape(sku);
                scene.orders.insert(id, json!({}));
                record["id"] = id.into();
                record
            };
            let matches: Value = skus.iter().zip(1..).map(record).collect();
            scene.shop.clear_faults();
            scene.shop.when(|request| request.method == "GET").then(Fault::reply(200, &[], &matches.to_string()));
            scene.run(&[])
        };
        run_finding(&["A10"]).exits(3);
        assert_eq!(scene.take_writes(), [""; 0], "{query}");
        run_finding(&["A10", "A1"]).exits(0);
        assert_eq!(scene.take_writes(), ["PUT /api/orders/2"], "{query}");
    }
}
