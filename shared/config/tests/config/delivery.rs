//! The keys that say whether, when and how a record is delivered.

use erpsync_config::{Scope, Template};
use erpsync_core::config::{Removal, Writes};

use crate::support::{assert_changes, errors};
use crate::{check, json};

const SOUND: &str = r#"version: 1
connections:
  erp:
    type: odata
    url: https://erp.example.com/odata
    timezone: Europe/Amsterdam
    enabled: false
    active_until: 2031-05-06
  shop: {type: rest, url: "https://shop.example.com"}
routes:
  items:
    source:
      connection: erp
      entity: Items
      key: Code
      record_url: https://erp.example.com/items/${Code}
    required: [name, stock.qty, extra.any.depth, /a.b, tiers]
    released: ${Status == "Released"}
    skip: ${Price == 0}
    lane: slow
    map:
      name: Item ${Name}
      stock: {qty: "${OnHand}", note: null}
      extra: ${Extra}
      a.b: ${Code}
      tiers: {$each: "${Prices}"}
    target:
      connection: shop
      find: GET /products?code=${key}
      create: POST /products
      update: PATCH /products/${id}
      delete: DELETE /products/${id}
      on_unreleased: {set: {status: 2, note: "$${gone}", stock: {qty: 0.0}}}
      remember: {url: "${response.url}", made: "${status == 201}"}
  orders:
    source: {connection: shop, key: id, list: GET /orders}
    map: {Ref: "${id}", Total: "${total}"}
    target:
      connection: erp
      entity: Orders
      match: Ref
      update: never
      on_delete: keep
      batch: {size: 20}
"#;

#[test]
fn the_keys_are_read_with_their_defaults() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let (connections, routes) = (&checked.config.connections, &checked.config.routes);
    assert!(!connections["erp"].enabled && connections["shop"].enabled);
    assert_eq!(connections["shop"].active_until, None);

    let (items, target) = (&routes["items"], routes["items"].target.as_ref().unwrap());
    let required: Vec<_> = items.required.iter().map(|path| path.join("/")).collect();
    assert_eq!(required, ["name", "stock/qty", "extra/any/depth", "a.b", "tiers"]);
    assert_eq!(items.released.as_deref(), Some("${Status == \"Released\"}"));
    assert_eq!((items.skip.as_deref(), items.lane.as_deref()), (Some("${Price == 0}"), Some("slow")));
    let set = json(r#"{"status": 2, "note": "${gone}", "stock": {"qty": 0.0}}"#);
    assert_eq!(target.on_unreleased, Removal::Set(set.as_object().unwrap().clone()));
    assert_eq!((&target.on_delete, target.batch), (&Removal::Delete, None));
    assert_eq!(target.remember["url"], "${response.url}");

    let target = routes["orders"].target.as_ref().unwrap();
    assert_eq!(target.writes, Writes::Entity { entity: "Orders".into(), matches: vec!["Ref".into()], updates: false });
    assert_eq!((&target.on_delete, &target.on_unreleased, target.batch), (&Removal::Keep, &Removal::Keep, Some(20)));
}

#[test]
fn a_target_deletes_by_default_only_if_it_can() {
    for (old, new, route, expected) in [
        ("delete: DELETE /products/${id}", "", "items", Removal::Keep),
        ("delete: DELETE", "on_delete: Keep\n      delete: DELETE", "items", Removal::Keep),
        ("on_delete: keep", "on_delete: delete", "orders", Removal::Delete),
    ] {
        let config = check(&SOUND.replace(old, new)).unwrap().config;
        assert_eq!(config.routes[route].target.as_ref().unwrap().on_delete, expected, "{new}");
    }
}

#[test]
fn a_date_lasts_through_its_day_in_the_zone_of_the_connection() {
    for (written, end) in [
        ("2031-05-06", "2031-05-06T22:00:00Z"),
        ("2031-12-31", "2031-12-31T23:00:00Z"),
        ("2031-03-30", "2031-03-30T22:00:00Z"),
        ("2031-05-06 18:00", "2031-05-06T16:00:00Z"),
        ("2031-05-06T00:00:00", "2031-05-05T22:00:00Z"),
        ("2031-05-06T18:00:00Z", "2031-05-06T18:00:00Z"),
        ("2031-05-06T18:00-05:00", "2031-05-06T23:00:00Z"),
        ("9999-12-31", "9999-12-30T22:00:00.999999999Z"),
    ] {
        let config = check(&SOUND.replace("2031-05-06", written)).unwrap().config;
        assert_eq!(config.connections["erp"].active_until.unwrap().to_string(), end, "{written}");
    }
    let config = check(&SOUND.replace("timezone: Europe/Amsterdam", "")).unwrap().config;
    assert_eq!(config.connections["erp"].active_until.unwrap().to_string(), "2031-05-07T00:00:00Z");
}

#[test]
fn a_wrong_key_of_a_connection_or_route_gets_one_error() {
    assert_changes(
        SOUND,
        r#"
        enabled: false | enabled: no | 7 | `true` or `false`
        2031-05-06 | 06-05-2031 | 8 | a date or a time
        2031-05-06 | 2031-02-30 | 8 | a date or a time
        2031-05-06 | 2031-05-06T10:00[Asia/Tokyo] | 8 | a date or a time
        https://erp.example.com/items/${Code} | ${Url} | 16 | for every row
        https://erp.example.com/items | javascript://erp.example.com/items | 16 | for every row
        https://erp.example.com/items | /items | 16 | for every row
        https://erp.example.com/items | http${S}://erp.example.com/items | 16 | for every row
        https://erp.example.com/items | https://${Host}/items | 16 | for every row
        example.com/items/${Code} | example.com${Code} | 16 | for every row
        https://erp.example.com/items | https://me:pw@erp.example.com/items | 16 | user name
        /items/${Code} | /items/${secrets.A} | 16 | only in a connection
        [name, | [nmae, | 17 | did you mean `name`?
        [name, | [name, name, | 17 | twice
        [name, | [name.first, | 17 | has no fields
        [name, | [stock.qyt, | 17 | did you mean `qty`?
        [name, | [stock.note, | 17 | never gives `stock.note` a value
        [name, | [tiers.qty, | 17 | the list itself
        [name, | [stock..qty, | 17 | not a path
        /a.b | a.b | 17 | `/a.b`
        ${Status == "Released"} | Status == "Released" | 18 | not a condition
        ${Price == 0} | ${Price = 0} | 19 | `==`
        lane: slow | lane: a#b | 20 | name of a lane
        "#,
        errors,
    );
}

#[test]
fn a_wrong_key_of_a_target_gets_one_error() {
    assert_changes(
        SOUND,
        r#"
        delete: DELETE /products/${id} | on_delete: delete | 32 | has no `delete`
        delete: DELETE /products/${id} | on_delete: remove | 32 | `delete`, `keep`
        delete: DELETE /products/${id} | on_delete: {set: {}} | 32 | needs fields
        delete: DELETE /products/${id} | on_delete: {set: 2} | 32 | needs fields
        delete: DELETE /products/${id} | on_delete: {ste: {a: 1}} | 32 | did you mean `set`?
        delete: DELETE /products/${id} | match: name | 32 | takes no `match`
        delete: DELETE /products/${id} | batch: {size: 5} | 32 | only an odata target with `entity`
        update: PATCH /products/${id} | | 33 | never updates
        update: PATCH /products/${id} | update: never | 31 | leave `update` out
        status: 2 | status: "${Status}" | 33 | a fixed value
        status: 2 | status: "${1 / 0}" | 33 | zero
        ${response.url} | ${respons.url} | 34 | did you mean `response`?
        ${response.url} | response.url | 34 | the same text
        connection: erp\n      entity: Orders | connection: shop\n      entity: Orders | 40 | a rest target takes no `entity`
        entity: Orders | entiy: Orders | 40 | did you mean `entity`?
        entity: Orders | entity: ${key} | 40 | cannot be computed
        match: Ref | match: Rev | 41 | did you mean `Ref`?
        match: Ref | create: POST /Orders | 41 | takes no `create`
        match: Ref | delete: DELETE /Orders(${id}) | 41 | takes no `delete`
        match: Ref | id: ${response.No} | 41 | takes no `id`
        update: never | update: PATCH /Orders(${id}) | 42 | only be `never`
        on_delete: keep | | 39 | needs `on_delete`
        on_delete: keep | on_delete: {set: {Void: true}} | 43 | remove `update: never`
        {size: 20} | {size: 0} | 44 | from 1 to 1000
        {size: 20} | {size: 1001} | 44 | from 1 to 1000
        {size: 20} | {} | 44 | needs `size`
        {size: 20} | 20 | 44 | {size: 20}
        "#,
        errors,
    );
}

#[test]
fn what_cannot_work_as_meant_gets_a_warning() {
    assert_changes(
        SOUND,
        r#"
        match: Ref | | 40 | no `match`
        match: Ref | match: [] | 40 | no `match`
        routes: | routes:\n  copy: {source: {connection: erp, entity: A, key: B}, target: {connection: shop, upsert: "PUT /a/${payload.C}"}} | 11 | go unnoticed
        routes: | routes:\n  copy: {source: {connection: erp, entity: A, key: B}, skip: "${C}"} | 11 | has none
        "#,
        |text| check(text).unwrap().warnings,
    );
}

#[test]
fn a_record_url_keeps_its_fragment_and_encodes_the_row() {
    let row = json(r#"{"Code": "a/b#c d"}"#);
    for (written, expected) in [
        ("https://${partition}.example.com/items/${Code}", "https://nl.example.com/items/a%2Fb%23c%20d"),
        ("http://erp:8000/web?db=1#id=${Code}&view=form", "http://erp:8000/web?db=1#id=a%2Fb%23c%20d&view=form"),
        ("https://erp.example.com#/items?code=${Code}", "https://erp.example.com#/items?code=a%2Fb%23c%20d"),
    ] {
        let config = check(&SOUND.replace("https://erp.example.com/items/${Code}", written)).unwrap().config;
        let template = Template::parse(config.routes["items"].source.record_url.as_ref().unwrap()).unwrap();
        assert_eq!(template.page_url(&Scope::new().with_row(&row).with("partition", &"nl".into())).unwrap(), expected);
    }
}

#[test]
fn every_request_of_a_target_has_a_long_form() {
    let long = r#"{request: POST /call, headers: {X-Key: "${key}"}, body: {item: "${payload}"}, ok: "${response.ok}"}"#;
    let target = |keys: &[&str]| {
        let requests: String = keys.iter().map(|key| format!("      {key}: {long}\n")).collect();
        let text = format!("{}{requests}", &SOUND[..SOUND.find("      find:").unwrap()]);
        check(&text).unwrap().config.routes["items"].target.clone().unwrap()
    };
    let (upserting, creating) = (target(&["upsert", "delete"]), target(&["find", "create", "update", "delete"]));
    let Writes::Upsert(upsert) = upserting.writes else { panic!("{upserting:?}") };
    let Writes::Create { find, create, update, .. } = creating.writes else { panic!("{creating:?}") };
    let deletes = [upserting.delete.unwrap(), creating.delete.unwrap()];
    for request in [upsert, *find.unwrap(), create, *update.unwrap()].into_iter().chain(deletes) {
        assert_eq!((request.headers["X-Key"].as_str(), request.ok.as_deref()), ("${key}", Some("${response.ok}")));
        assert_eq!(request.body, Some(json(r#"{"item": "${payload}"}"#)));
    }
}
