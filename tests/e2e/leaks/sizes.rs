//! What bounds memory must not change a result. `infra/try-limits` measures the memory itself.

use serde_json::json;

use crate::support::{ODATA, Scene, assert_has};

#[test]
fn records_that_look_up_more_than_fits_together_are_delivered_and_one_that_needs_too_much_fails_alone() {
    let scene = Scene::new(ODATA);
    scene.activate(&format!(
        "version: 1
connections: {{shop: {{type: rest, url: '{}/api'}}}}
routes:
  texts: {{source: {{push: true, key: id}}}}
  items:
    source: {{push: true, key: id}}
    map: {{ids: {{$each: '${{texts}}', $map: \"${{lookup('texts', item).id}}\"}}}}
    target: {{connection: shop, upsert: 'PUT /products/${{id}}'}}
",
        scene.shop.url()
    ));
    let text = "x".repeat(2_400_000);
    let texts: String = (0..29).map(|id| format!("{{\"id\": {id}, \"text\": \"{text}\"}}\n")).collect();
    scene.call_with_input(&["push", "texts"], &texts).exits(0);
    scene.call(&["run", "texts"]).exits(0);
    let items = json!([{"id": "a", "texts": [0, 28]}, {"id": "b", "texts": Vec::from_iter(0..29)}]);
    scene.call_with_input(&["push", "items"], &items.to_string()).exits(0);

    scene.run(&[]).exits(3);
    assert_eq!(json!(scene.products.records()), json!({"a": {"ids": [0, 28]}}));
    let entries = scene.list(&["queue", "list", "items"]);
    assert_has(&entries[0], json!({"key": "b", "status": "failed"}));
    assert!(entries[0]["error"].as_str().unwrap().contains("looks up have more than 64 MiB"), "{entries:?}");
}
