//! `read`, `on_mismatch` and `run: verify`.

use erpsync_core::config::PagingStyle;

use crate::support::{assert_changes, errors, warnings};
use crate::{check, json};

const SOUND: &str = r#"version: 1
connections:
  erp: {type: odata, url: "https://erp.example.com/odata"}
  shop: {type: rest, url: "https://shop.example.com"}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: Modified}
    map: {sku: "${Code}", price: "${Price}"}
    target:
      connection: shop
      upsert: PUT /products/${id}
      on_mismatch: repair
      read:
        list: GET /products
        get: GET /products/${id}
        rows: data
        paging: {type: page, param: page}
        id: ${sku}
        map: {price: "${cents / 100}"}
    triggers:
      - {cron: "0 4 * * 0", run: verify}
      - {every: 1d, run: full}
  bare:
    source: {connection: erp, entity: Units, key: Code}
    target: {connection: shop, upsert: "PUT /units/${id}"}
  known:
    source: {connection: shop, key: id, list: GET /orders}
    target: {connection: erp, entity: Orders, match: Ref, on_delete: keep, on_mismatch: repair}
    triggers: {every: 1d, run: verify}
"#;

#[test]
fn how_a_target_is_read_is_kept_apart_from_how_it_is_written() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let route = &checked.config.routes["items"];
    let read = route.verification.read.as_ref().unwrap();
    assert_eq!([&read.list, &read.get].map(|it| &*it.as_ref().unwrap().path), ["/products", "/products/${id}"]);
    assert!(matches!(read.paging.as_ref().unwrap().style, PagingStyle::Page { .. }));
    assert_eq!((&read.rows[..], read.id.as_deref()), (&["data".to_owned()][..], Some("${sku}")));
    assert_eq!(read.map, Some(json(r#"{"price": "${cents / 100}"}"#)));
    assert!(route.verification.repairs && !checked.config.routes["bare"].verification.repairs);
    assert_eq!(Vec::from_iter(route.schedules.iter().map(|it| it.verifies)), [true, false]);
    let other = check(&SOUND.replace("rows: data", "rows: items").replacen("repair", "report", 1)).unwrap();
    assert_eq!(other.config.routes["items"].target, route.target);
}

#[test]
fn mistakes_are_reported_where_they_stand() {
    let table = r#"
        on_mismatch: repair | on_mismatch: fix | 12 | choices
        list: GET /products | list: DELETE /products | 14 | method
        list: GET /products | list: GET /products?since=${since} | 14 | `since` is not known
        list: GET /products | # | 17 | takes no `paging`
        get: GET /products/${id} | get: GET /products/1 | 15 | which record
        rows: data | row: data | 16 | did you mean `rows`
        page, param: page}\n        id: ${sku} | key, param: after}\n        id: ${a}-${b} | 17 | one field
        id: ${sku} | id: sku | 18 | the same id
        id: ${sku} | id: ${secrets.A} | 18 | only in a connection
        {price: "${cents / 100}"} | {prize: "${cents}"} | 19 | did you mean `price`
        {price: "${cents / 100}"} | ${cents} | 19 | the payload's fields
        run: verify} | run: verify, approach: copy} | 21 | takes no `approach`
        run: verify} | run: verify, max_items: 5} | 21 | takes no `max_items`
        cron: "0 4 * * 0", run | event: changed, run | 21 | takes no `run`
        units/${id}"} | units/${id}", read: GET /units} | 25 | keys of its own
        units/${id}"} | units/${id}", read: {rows: data}} | 25 | needs `list` or `get`
        units/${id}"} | units/${id}", on_mismatch: repair} | 25 | add `read`
        units/${id}"} | units/${id}"}\n    triggers: {every: 1d, run: verify} | 26 | add `read`
        target: {connection: shop, upsert: "PUT /units/${id}"} | triggers: {every: 1d, run: verify} | 25 | needs a target
        match: Ref | match: Ref, read: {list: GET /Orders} | 28 | with `entity` takes no `read`
    "#;
    assert_changes(SOUND, table, errors);
}

#[test]
fn a_schedule_that_verifies_is_no_read_of_the_source() {
    assert_changes(SOUND, "1d, run: full | 1h | 22 | no full run stands behind", warnings);
    assert_eq!(warnings(&SOUND.replace("      - {every: 1d, run: full}\n", "")), []);
    let pushed = SOUND.replace("{connection: shop, key: id, list: GET /orders}", "{push: true, key: id}");
    assert_eq!(warnings(&pushed), []);
}

#[test]
fn a_credential_in_a_read_is_hidden() {
    let list = "list: {request: 'GET /products?token=in-the-query', headers: {X-Api-Key: in-a-header}}";
    let text = SOUND.replace("list: GET /products", list);
    let checked = check(&text).unwrap();
    let mut hidden = erpsync_config::written_in_route(&checked.config.routes["items"]);
    hidden.sort();
    assert_eq!(hidden, ["in-a-header", "in-the-query"]);
    let differences = erpsync_config::differences(SOUND, &text);
    let shown = format!(
        "{:?} {differences:?} {}",
        checked.warnings,
        erpsync_config::without_credentials(crate::SYSTEMS, &text)
    );
    assert!(checked.warnings.len() == 1 && hidden.iter().all(|secret| !shown.contains(secret)), "{shown}");
}
