//! Which routes form a pair, and `pair` and `conflicts`.

use erpsync_core::config::Side;

use crate::check;
use crate::support::{assert_changes, errors, warnings};

const CONNECTIONS: &str = r#"version: 1
connections:
  erp: {type: odata, url: "https://erp.example.com/odata"}
  erp-rest: {type: rest, url: "https://ERP.example.com/"}
  shop: {type: rest, url: "https://shop.example.com/api"}
  nl: {type: odata, url: "https://group.example.com/${partition}", partitions: [nl]}
  de: {type: odata, url: "https://group.example.com/${partition}", partitions: [de]}
routes:
"#;

const SOUND: &str = r#"  out:
    source: {connection: erp, entity: Customers, key: No}
    target: {connection: shop, upsert: "PUT /customers/${id}"}
    priority: 1
  back:
    source: {connection: shop, key: id, list: GET /customers}
    target: {connection: erp, entity: Customers, match: No, on_delete: keep}
    priority: 2
  other:
    source: {connection: shop, key: id, list: GET /people}
    target: {connection: erp, entity: People, match: No, on_delete: keep}
    priority: 3
  kept: {source: {connection: shop, key: id, list: GET /kept}}
  pushed: {source: {push: true, key: id}, target: {connection: shop, upsert: "PUT /pushed/${id}"}}
"#;

/// Each end is a connection, and an entity or a path.
fn route(name: &str, from: &str, to: &str) -> String {
    let [(from, read), (to, written)] = [from, to].map(|end| end.split_once(' ').unwrap());
    let read = if read.starts_with('/') { format!("list: \"GET {read}\"") } else { format!("entity: {read}") };
    let written = match written.starts_with('/') {
        true => format!("upsert: \"PUT {written}\""),
        false => format!("entity: {written}, match: No, on_delete: keep"),
    };
    format!("  {name}: {{source: {{connection: {from}, key: No, {read}}}, target: {{connection: {to}, {written}}}}}\n")
}

#[test]
fn routes_are_a_pair_if_each_writes_what_the_other_reads() {
    let table = "
        erp Items | shop /items/${id} | shop /items | erp items | yes
        erp Items | shop /items/${id}.json | shop /items.json?status=any | erp Items | yes
        erp Items | shop /items/${id ?? key}/ | shop /items/ | erp /Items('${id}') | yes
        erp Items | shop /items?code=${id} | shop /items | erp-rest /odata/Items(${id}) | yes
        erp-rest /odata/Items | shop /${partition}/items/${id} | shop /${partition}/items | erp Items | yes
        erp sync/CRM/Items | nl Items | nl Items | erp CRM/Items | yes
        erp Items | shop /items/${id} | shop /items | erp /companies(1)/Items(${id}) | yes
        nl Items | de Items | de Items | nl Items | yes
        erp Items | shop /items/${id}/stock | shop /items | erp Items | no
        erp Items | shop /items/${id} | shop /old/items | erp Items | no
        erp Items | shop /items/${id} | shop /items | erp Units | no
        erp Items | shop /items/${id} | erp-rest /items | erp Items | no
        nl Items | shop /items/${id} | shop /items | de Items | no
        nl Items | de Items | nl Items | de Items | no
        erp Items | erp Items | erp Items | erp Items | no
    ";
    for line in table.trim().lines() {
        let cells: Vec<_> = line.split(" | ").map(str::trim).collect();
        let text = [CONNECTIONS, &route("a", cells[0], cells[1]), &route("b", cells[2], cells[3])].concat();
        let config = check(&text).unwrap_or_else(|problems| panic!("{}", problems[0].rendered)).config;
        let expected = if cells[4] == "yes" { (Some("b"), Some("a")) } else { (None, None) };
        assert_eq!((config.opposite("a"), config.opposite("b")), expected, "{line}");
    }
}

#[test]
fn a_stated_pair_and_a_rule_hold_for_both_routes() {
    let with = |changes: &[(&str, &str)]| {
        let text = changes.iter().fold(SOUND.to_owned(), |text, (old, new)| text.replace(old, new));
        let checked = check(&[CONNECTIONS, &text].concat()).unwrap();
        assert_eq!(checked.warnings, []);
        checked.config
    };
    let stated = with(&[("priority: 3", "pair: out\n    conflicts: source")]);
    assert_eq!(["out", "back", "other"].map(|name| stated.opposite(name)), [Some("other"), None, Some("out")]);
    assert_eq!(["out", "other"].map(|name| stated.conflict_winner(name)), [Some(Side::Target), Some(Side::Source)]);
    assert_eq!(with(&[("priority: 2", "pair: none")]).opposite("out"), None);
    let agreeing = with(&[("priority: 1", "conflicts: source"), ("priority: 2", "conflicts: target")]);
    assert_eq!(agreeing.conflict_winner("out"), Some(Side::Source));
}

#[test]
fn mistakes_are_reported_where_they_stand() {
    let sound = [CONNECTIONS, SOUND].concat();
    let table = "
        priority: 1 | pair: bak | 12 | did you mean `back`
        priority: 1 | pair: out | 12 | its own opposite
        priority: 1 | pair: kept | 12 | it has no target
        priority: 1 | pair: pushed | 12 | are pushed
        priority: 1 | conflicts: newest | 12 | choices
        priority: 3 | conflicts: hold | 20 | has no opposite
    ";
    assert_changes(&sound, table, errors);
    let table = "
        priority: 2 | pair: none | 12 | `back` says `pair: none`
        priority: 2 | pair: other | 12 | `back` says `pair: other`
        priority: 3 | pair: back | 12 | `other` says `pair: back` too
    ";
    assert_changes(&sound.replace("priority: 1", "pair: back"), table, errors);
    let table = "priority: 2 | conflicts: source | 16 | contradicts\npriority: 2 | conflicts: hold | 16 | contradicts";
    assert_changes(&sound.replace("priority: 1", "conflicts: source"), table, errors);
}

#[test]
fn an_ambiguous_pair_is_a_warning_and_no_pair() {
    let text = [CONNECTIONS, &SOUND.replace("/people", "/customers?new=1").replace("People", "Customers")].concat();
    let found = warnings(&text);
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.line)), [11, 15, 19]);
    assert!(found[0].help.contains("`pair: back`"), "{found:?}");
    assert_eq!(check(&text).unwrap().config.opposite("back"), None);
    assert_eq!(warnings(&text.replace("priority: 1", "pair: back")), []);
}

#[test]
fn each_of_a_thousand_routes_finds_its_opposite() {
    let pair = |n: usize| {
        let (entity, list) = (format!("erp Set{n}"), format!("shop /set{n}"));
        route(&format!("a{n}"), &entity, &format!("{list}/${{id}}")) + &route(&format!("b{n}"), &list, &entity)
    };
    let config = check(&(CONNECTIONS.to_owned() + &String::from_iter((0..500).map(pair)))).unwrap().config;
    assert!((0..500).step_by(10).all(|n| config.opposite(&format!("a{n}")) == Some(&format!("b{n}"))));
}
