//! `dispatch` and `refresh`.

use erpsync_core::config::{Dispatch, Feed, NO_CONNECTION, Refresh, RowValue};

use crate::check;
use crate::support::{assert_changes, errors, warnings};

const SOUND: &str = r#"version: 1
connections:
  erp: {type: odata, url: "https://erp.example.com/${partition}", partitions: [nl, be]}
  shop: {type: rest, url: "https://shop.example.com/${partition}", partitions: [be, de, nl]}
routes:
  large:
    target: {connection: shop, partition: "${partition}", upsert: "PUT /large/${id}"}
  orders:
    source: {connection: erp, entity: Orders, key: Id, label: Name, record_url: "https://erp.example.com/${key}"}
    dispatch:
      - {when: "${Country == partition}", to: home}
      - {otherwise: true, to: abroad}
  quotes:
    source: {connection: erp, key: Id, entity: Quotes}
    dispatch: {when: "${Won}", to: [home, abroad]}
  home:
    dispatch: [{when: "${Total > 100}", to: large}]
  abroad:
    source: {label: Country}
  moves:
    source: {connection: erp, entity: Moves, key: No}
    refresh:
      - {route: items, keys: "${pluck(Lines, 'Item')}"}
  items:
    source: {connection: shop, key: sku, list: GET /items, get: "GET /items/${key}"}
    refresh: {route: items, keys: "${parent}"}
"#;

#[test]
fn rules_are_read_in_their_order() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let routes = checked.config.routes;
    let rule = |when: Option<&str>, to: &str| Dispatch { when: when.map(Into::into), to: to.into() };
    assert_eq!(routes["orders"].dispatch, [rule(Some("${Country == partition}"), "home"), rule(None, "abroad")]);
    assert_eq!(routes["quotes"].dispatch, [rule(Some("${Won}"), "home"), rule(Some("${Won}"), "abroad")]);
    assert_eq!(routes["moves"].refresh, [Refresh { route: "items".into(), keys: "${pluck(Lines, 'Item')}".into() }]);
}

#[test]
fn a_dispatch_target_inherits_its_source_through_a_chain() {
    let routes = check(SOUND).unwrap().config.routes;
    for (name, label) in [("home", "Name"), ("large", "Name"), ("abroad", "Country")] {
        let source = &routes[name].source;
        assert_eq!((&source.feed, &*source.connection, &source.entity), (&Feed::Dispatched, "erp", &None));
        assert_eq!(
            (&source.key, &source.record_url),
            (&routes["orders"].source.key, &routes["orders"].source.record_url)
        );
        assert_eq!(source.label, Some(RowValue::Field(label.into())));
    }
}

#[test]
fn a_dispatch_target_may_also_take_pushes() {
    let routes = check(&SOUND.replace("label: Country", "push: true, key: Id")).unwrap().config.routes;
    assert_eq!((&routes["abroad"].source.feed, &*routes["abroad"].source.connection), (&Feed::Push, "erp"));
}

#[test]
fn a_long_chain_below_a_pushed_route_is_read() {
    let chain: String =
        (1..3000).map(|n| format!("  r{n}: {{dispatch: {{otherwise: true, to: r{}}}}}\n", n + 1)).collect();
    let first = "r0: {source: {push: true, key: id}, dispatch: {otherwise: true, to: r1}}";
    let config = check(&format!("version: 1\nroutes:\n  {first}\n{chain}  r3000:\n")).unwrap().config;
    assert_eq!(config.routes["r3000"].source.connection, NO_CONNECTION);
}

#[test]
fn a_wrong_dispatch_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        [be, de, nl] | [de, nl] | 7 | `be` would go to `be`
        ${Country == partition} | Country | 11 | not a condition
        ${Country == partition} | ${lookup('items', key).A} | 11 | only in a route's `map`
        ${Country == partition} | ${secrets.A} | 11 | only in a connection
        otherwise: true | otherwise: false | 12 | can only be `true`
        otherwise: true | otherwise: true, when: "${A}" | 12 | only one of
        otherwise: true | otherwize: true | 12 | did you mean `otherwise`?
        otherwise: true, | | 12 | needs `when` or `otherwise`
        , to: abroad | | 12 | needs `to`
        to: abroad | to: [] | 12 | names no route
        to: abroad | to: "${Country}" | 12 | cannot be computed
        to: large | to: lagre | 17 | did you mean `large`?
        to: large | to: [large, home] | 17 | cycle: home → home
        to: large | to: [large, orders] | 17 | cycle: home → orders → home
        target: { | dispatch: {otherwise: true, to: quotes}\n    target: { | 18 | home → large → quotes → home
        dispatch: [{when: "${Total > 100}", to: large}] | | 7 | unless another route dispatches
        key: Id, entity: Quotes | entity: Quotes | 14 | needs `key`
        connection: erp, key: Id | connection: epr, key: Id | 14 | did you mean `erp`?
        label: Country | connection: erp, entity: A, key: Id | 19 | cannot read a source of its own
        label: Country | key: No | 19 | another `key`
        label: Country | push: true, connection: shop | 19 | another `connection`
        label: Country | ignore: Id | 19 | key field
        label: Country | lable: Country | 19 | did you mean `label`?
        "#,
        errors,
    );
    assert_changes(
        &SOUND.replace("[home, abroad]", "home"),
        r#"
        key: Id, entity: Quotes | key: No, entity: Quotes | 15 | `orders` also dispatches to `home`, and has another `key`
        connection: erp, key: Id, entity: Quotes | push: true, key: Id | 15 | another `connection`
        "#,
        errors,
    );
}

#[test]
fn a_wrong_refresh_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        route: items | route: itmes | 23 | did you mean `items`?
        route: items, | | 23 | needs `route`
        route: items | route: home | 23 | cannot be read again
        , keys: "${pluck(Lines, 'Item')}" | | 23 | needs `keys`
        ${pluck(Lines, 'Item')} | Item | 23 | plain text
        pluck(Lines, 'Item') | link('large', key) | 23 | only in a route's `map`
        ${parent} | ${key} | 26 | refresh itself
        ${parent} | ${sku} | 26 | refresh itself
        items, keys: "${parent}" | moves, keys: "${move}" | 26 | none named `de`
        "#,
        errors,
    );
    let unkeyed = errors(&SOUND.replace(r#", get: "GET /items/${key}""#, ""));
    assert_eq!(
        unkeyed.iter().map(|it| (it.line, it.message.contains("no `get`"))).collect::<Vec<_>>(),
        [(23, true), (26, true)]
    );
}

#[test]
fn routes_may_refresh_each_other() {
    let mutual =
        SOUND.replace("[be, de, nl]", "[be, nl]").replace(r#"items, keys: "${parent}""#, r#"moves, keys: "${key}""#);
    assert_eq!(warnings(&mutual), []);
}

#[test]
fn the_orders_example_checks_cleanly() {
    let checked = check(include_str!("../../../../examples/orders.yaml")).unwrap();
    assert_eq!(checked.warnings, []);
    let orders = &checked.config.routes["orders"];
    assert!(orders.is_drained() && orders.dispatches_to().len() == 3);
}
