//! `partitions: all`.

use erpsync_config::{differences, secrets_of};
use erpsync_core::config::{Listing, ListingRequest};

use crate::check;
use crate::support::{assert_changes, errors, warnings};

const SOUND: &str = r#"version: 1
connections:
  erp:
    type: odata
    url: https://erp.example.com/${partition}/odata
    partitions:
      all: true
      url: https://erp.example.com/companies?token=${secrets.LIST}
      field: Name
      except: [demo, 007]
    webhook: {scheme: token, secret: "${secrets.HOOK}", events: {partition: nl}}
  crm:
    type: rest
    url: https://crm.example.com/${partition}
    partitions: {all: true, url: "https://CRM.example.com:443/tenants", rows: d.all}
  shop: {type: rest, url: "https://shop.example.com/${partition}", partitions: [nl, be]}
  bank: {type: rest, url: "https://bank.example.com"}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code}
    map: {owner: "${lookup('people', Owner).name}", rate: "${lookup('rates', Currency).rate}"}
    target: {connection: crm, partition: "${partition}", upsert: "PUT /items/${id}"}
  people:
    source: {connection: crm, key: id, list: GET /people}
    target: {connection: shop, partition: nl, upsert: "PUT /people/${id}"}
  rates:
    source: {connection: bank, key: id, list: GET /rates}
    target: {connection: erp, partition: holding, upsert: "PUT /Rates(${id})"}
  stock:
    source: {connection: shop, key: sku, list: GET /stock}
    refresh: {route: items, keys: "${sku}"}
"#;

#[test]
fn a_listing_is_read_with_its_defaults() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let (erp, crm) = (&checked.config.connections["erp"], &checked.config.connections["crm"]);
    let url = "https://erp.example.com/companies?token=${secrets.LIST}".into();
    let request = ListingRequest { url, rows: Vec::new(), name: vec!["Name".into()] };
    let except = ["demo".into(), "007".into()].into();
    assert_eq!(erp.listing, Some(Listing { request: Some(request), except, ..Listing::default() }));
    assert_eq!(secrets_of(erp), ["LIST".into()].into());
    let request = crm.listing.as_ref().unwrap().request.as_ref().unwrap();
    assert!(request.rows == ["d", "all"] && request.name.is_empty() && crm.partitions.is_empty());
}

#[test]
fn a_wrong_listing_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        all: true | all: false | 7 | can only be `true`
        all: true | # | 8 | needs `all`
        url: https://erp.example.com/comp | # | 7 | `{all: true, url:
        url: https://erp.example.com/comp | ulr: https://erp.example.com/comp | 8 | did you mean `url`?
        https://erp.example.com/companies | /companies | 8 | not an http
        erp.example.com/companies | other.example.com/companies | 8 | connection's host
        erp.example.com/companies | erp.example.com:8443/companies | 8 | connection's host
        erp.example.com/${partition} | ${partition}.example.com | 8 | connection's host
        /companies | /${partition}/companies | 8 | cannot read `partition`
        field: Name | field: a..b | 9 | path of field names
        [demo, 007] | demo, test | 10 | write a list
        [demo, 007] | [demo, "a\u0007"] | 10 | control
        partition: nl} | partition: demo} | 11 | not in `except`
        {all: true, url: "https://CRM.example.com:443/tenants", rows: d.all} | ALL | 15 | `{all: true, url:
        type: rest | type: rest\n    auth: {type: basic, username: "${partition}", password: "${secrets.A}"} | 14 | no credentials
        https://crm | ftp://crm | 14 | not an http
        partition: "${partition}", | | 22 | needs `partition`
        partition: nl, | partition: de, | 25 | records would go to `de`
        partition: nl, | partition: "${partition}", | 25 | a new one would go
        partition: holding | partition: demo | 28 | not in `except`
        partition: holding | partition: "${partition}" | 28 | `default` would go to `default`
        GET /rates} | GET /rates}\n    map: {a: "${lookup('items', id)}"} | 28 | none named `default`
        [demo, 007] | [demo, be] | 31 | none named `be`
        "#,
        errors,
    );
}

#[test]
fn unknown_partitions_count_as_several() {
    assert_changes(
        SOUND,
        r#"
        ${secrets.LIST} | abc | 8 | credential
        lookup('rates' | lookup('stock' | 21 | `stock` may lack some
        "#,
        warnings,
    );
    let alike = warnings(&SOUND.replace("/${partition}/odata", ""));
    assert_eq!(alike.iter().map(|warning| warning.line).collect::<Vec<_>>(), [20, 28]);
}

#[test]
fn listed_partitions_may_be_sorted_into_a_target_s_own() {
    let sorted = r#"partition: "${if partition == 'be' { 'be' } else { 'nl' }}","#;
    assert_eq!(warnings(&SOUND.replace("partition: nl,", sorted)), []);
}

#[test]
fn a_difference_shows_exceptions_but_not_the_address() {
    let shown = |old: &str, new: &str| {
        let changed = SOUND.replace(old, new);
        differences(SOUND, &changed).into_iter().filter_map(|difference| difference.after).collect::<Vec<_>>()
    };
    assert_eq!(shown("[demo, 007]", "[demo]"), ["[demo]"]);
    assert_eq!(shown("${secrets.LIST}", "hunter2"), ["…"]);
    assert_eq!(shown("[nl, be]", "{all: true, url: 'https://shop.example.com/hunter2'}"), ["…"]);
}
