//! `link`, `links` and `lookup`.

use erpsync_config::{Related, Scope, Template};
use serde_json::{Value, json};

use crate::check;
use crate::support::{assert_changes, errors};

const SOUND: &str = r#"version: 1
connections:
  erp: {type: odata, url: "https://erp.example.com/${partition}", partitions: [nl, be]}
  pim: {type: odata, url: "https://pim.example.com/${partition}", partitions: [be, de, nl]}
  shop: {type: rest, url: "https://shop.example.com"}
routes:
  items:
    priority: 20
    source: {connection: erp, entity: Items, key: Code}
    released: ${lookup("brands", Brand).Active}
    skip: ${lookup("texts", key) == null}
    map:
      category: ${link("categories", Category)}
      parts: {$each: "${Parts}", $map: "${links('items', item.Codes)}"}
      path: /${lower(link("categories", Category, "url"))}
    target: {connection: shop, upsert: "PUT /products/${id}"}
  categories:
    priority: 10
    source: {connection: erp, entity: Categories, key: Code}
    map: {parent: "${link('categories', Parent)}"}
    target: {connection: shop, upsert: "PUT /categories/${id}", remember: {url: "${response.url}"}}
  brands:
    source: {connection: shop, key: id, list: GET /brands}
  texts:
    source: {connection: pim, entity: Texts, key: Code}
"#;

#[test]
fn a_route_knows_which_routes_it_names() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let named = checked.config.routes.iter().map(|(name, it)| (name, json!([it.links_to, it.looks_up])));
    let expected = json!({
        "brands": [[], []],
        "categories": [["categories"], []],
        "items": [["categories", "items"], ["brands", "texts"]],
        "texts": [[], []],
    });
    assert_eq!(named.collect::<Value>(), expected);
}

#[test]
fn a_call_that_cannot_be_answered_gets_one_error() {
    assert_changes(
        SOUND,
        r#"
        "brands" | "brnads" | 10 | did you mean `brands`?
        'items' | 'item' | 14 | did you mean `items`?
        "categories", Category) | categories, Category) | 13 | in quotes
        "categories", Category) | "cate" + "gories", Category) | 13 | cannot be computed
        "categories", Category) | "categories") | 13 | link(route, key[, remembered])
        "categories", Category) | "brands", Category) | 13 | has no target
        "url")) | "uri")) | 15 | did you mean `url`?
        "url")) | Field)) | 15 | third argument
        item.Codes) | item.Codes, 'url') | 14 | add `remember:
        Brand) | Brand, "url") | 10 | lookup(route, key)
        [be, de, nl] | [de, nl] | 11 | none named `be`
        /products/${id} | /products/${link('items', key)} | 16 | only in a route's `map`
        ${response.url} | ${lookup('brands', key)} | 21 | only in a route's `map`
        entity: Items, | entity: Items, label: "${lookup('brands', Brand)}", | 9 | only in a route's `map`
        PUT /categories | PUT categories | 21 | does not start with `/`
        "#,
        errors,
    );
}

#[test]
fn linking_to_a_route_that_comes_later_in_the_lane_gets_a_warning() {
    let lines = |priority: &str| {
        let warnings = check(&SOUND.replace("priority: 10", priority)).unwrap().warnings;
        assert!(warnings.iter().all(|warning| warning.help.contains("`priority` above 30")), "{warnings:?}");
        warnings.iter().map(|warning| warning.line).collect::<Vec<_>>()
    };
    assert_eq!(lines("priority: 30"), [13, 15]);
    assert!(lines("priority: 20").is_empty());
    assert!(lines("priority: 30\n    lane: tree").is_empty());
}

/// Answers with the question.
struct Echo;

impl Related for Echo {
    fn link(&self, route: &str, key: &Value, field: Option<&str>, many: bool) -> Result<Value, String> {
        Ok(json!([route, key, field, many]))
    }

    fn row(&self, route: &str, key: &Value) -> Result<Value, String> {
        if key == "bad" { Err("no such key".into()) } else { Ok(json!({"route": route, "key": key})) }
    }
}

#[test]
fn each_key_is_asked_for_unless_it_is_null_or_empty() {
    let value = |text: &str| Template::parse(&format!("${{{text}}}"))?.value(&Scope::new().with_related(&Echo));
    for (text, expected) in [
        ("link('a', 7)", json!(["a", 7, null, false])),
        ("link('a', ['x', 1], 'url')", json!(["a", ["x", 1], "url", false])),
        ("links('a', ['x', null])", json!([["a", "x", null, true], null])),
        ("links('a', [])", json!([])),
        ("lookup('a', 'x').key", json!("x")),
        ("[link('a', null), link('a', ''), links('a', null), lookup('a', null).key]", json!([null, null, null, null])),
    ] {
        assert_eq!(value(text).unwrap(), expected, "{text}");
    }
    for (text, part) in [("links('a', 'x')", "list"), ("lookup('a', 'bad')", "no such key")] {
        assert!(value(text).unwrap_err().to_string().contains(part), "{text}");
    }
}
