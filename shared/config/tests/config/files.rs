use std::time::Duration;

use erpsync_config::{is_secret_name, secrets_of};
use erpsync_core::config::{Approach, PagingStyle, RowValue, Tls, Writes};

use crate::check;

pub(crate) const FULL: &str = r#"version: 1
connections:
  erp:
    type: odata
    url: https://erp.example.com/${partition}/odata
    partitions: [007, 1.50]
    auth: {type: basic, username: sync, password: "${secrets.ERP}"}
    limits: {concurrency: 4, per_minute: 600, per_partition: {per_day: 5000}}
    timezone: europe/amsterdam
    tls: {ca_file: ca.pem}
  shop:
    type: rest
    url: http://127.0.0.1:8000/api
    headers: {X-Api-Key: "${secrets.SHOP}"}
    timeout: 90s
routes:
  items:
    source: &items {connection: erp, entity: Items, key: Code, changed: "${ModifiedAt}", paging: {size: 50}}
    map:
      price: 19.90
      code: "007"
      bare: 007
      active: true
      total: >
        ${Price
          * 2}
    target:
      connection: shop
      id: ${payload.code}
      upsert: PUT /products/${id}
      create_only: price
  prices:
    priority: 5
    source: {<<: *items, entity: Prices, key: [Code, List], max_deletes: 0.5%}
  orders:
    source:
      connection: shop
      key: id
      changed: ${datetime(updated ?? created)}
      approach: incremental
      rows: /data/a~1b
      list: {request: GET /orders, query: {after: "${since}", f: [id, total]}, ok: "${!response.error}"}
      get: GET /orders/${key}
      paging: {type: page, param: p, size_param: s, size: 100}
    target:
      connection: erp
      partition: "007"
      find: GET /Orders?ref=${key}
      rows: d.results
      create: {request: POST /Orders, body: {lines: {$each: "${payload.lines}", $map: "${item.sku}"}}}
      delete: DELETE /Orders(${id})
"#;

#[test]
fn connections_are_read_with_their_defaults() {
    let checked = check(FULL).unwrap();
    assert_eq!(checked.warnings, []);
    let (erp, shop) = (&checked.config.connections["erp"], &checked.config.connections["shop"]);
    assert_eq!(erp.partitions, ["007", "1.50"]);
    assert_eq!(shop.partitions, ["default"]);
    assert_eq!((erp.limits.per_minute, erp.per_partition.per_day), (Some(600), Some(5000)));
    assert_eq!([erp.settle, erp.timeout, shop.timeout], [600, 60, 90].map(Duration::from_secs));
    assert_eq!(erp.timezone.as_deref(), Some("Europe/Amsterdam"));
    assert!(matches!(&erp.tls, Tls::Authorities { pem } if pem.contains("BEGIN")));
    assert_eq!([secrets_of(erp), secrets_of(shop)], [["ERP".into()].into(), ["SHOP".into()].into()]);
}

#[test]
fn routes_are_read_with_their_defaults() {
    let routes = check(FULL).unwrap().config.routes;
    let (items, prices, orders) = (&routes["items"], &routes["prices"], &routes["orders"]);
    let map = r#"{"price":19.90,"code":"007","bare":"007","active":true,"total":"${Price\n  * 2}"}"#;
    assert_eq!(items.map.as_ref().unwrap().to_string(), map);
    assert_eq!(items.target.as_ref().unwrap().partition, "default");
    assert_eq!((items.priority, items.source.max_deletes, items.source.overlap.as_secs()), (100, 2000, 300));
    assert_eq!((prices.priority, prices.source.max_deletes, prices.source.page_size), (5, 50, Some(50)));
    assert_eq!(prices.source.entity.as_deref(), Some("Prices"));
    assert_eq!(prices.source.changed, Some(RowValue::Field("ModifiedAt".into())));
    assert_eq!(orders.source.approach, Some(Approach::Incremental));
    assert_eq!(orders.source.rows, ["data", "a/b"]);
    assert_eq!(orders.source.list.as_ref().unwrap().query[2], ("f".into(), "total".into()));
    assert_eq!(
        orders.source.paging.as_ref().unwrap().style,
        PagingStyle::Page { param: "p".into(), start: 1, start_is_stated: false }
    );
    let writes = &orders.target.as_ref().unwrap().writes;
    assert!(matches!(writes, Writes::Create { rows, update: None, .. } if rows == &["d", "results"]));
}

#[test]
fn a_file_as_people_save_it_works_like_a_clean_one() {
    let shouted = FULL.replace("type: odata", "type: OData").replace("PUT", "put").replace("90s", "90S");
    let saved = format!("\u{feff}{}\r\n", shouted.replace("ta\n", "ta \t\n\n").replace('\n', "\r\n"));
    assert_eq!(check(&saved).unwrap().config, check(FULL).unwrap().config);
}

#[test]
fn a_fingerprint_is_read_in_each_common_form() {
    let digits = "ab".repeat(32);
    for written in [digits.clone(), ["AB"; 32].join(":"), format!("SHA256:{digits}")] {
        let checked = check(&FULL.replace("ca_file: ca.pem", &format!("fingerprint: '{written}'"))).unwrap();
        assert_eq!(checked.config.connections["erp"].tls, Tls::Fingerprint(digits.clone()));
    }
}

#[test]
fn secret_names_suit_environment_variables() {
    assert_eq!(
        ["_a1", "", "1a", "a-b", "ä", &"a".repeat(129)].map(is_secret_name),
        [true, false, false, false, false, false]
    );
}

#[test]
fn the_example_in_the_manual_is_sound() {
    let manual = include_str!("../../../../docs/configuration.md");
    let example = manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(check(example).unwrap().warnings, []);
}
