//! Pages, timestamps and deletes.

use std::time::Duration;

use erpsync_sandbox::business_central::BcCompany;
use erpsync_sandbox::{Fault, Shop};
use serde_json::json;

use super::{Firm, ITEMS, number, retitle, stock};
use crate::support::assert_has;

const NOW: &str = "2031-04-05T06:07:08.9Z";

fn items_with(keys: &str) -> String {
    ITEMS.replace("items}", &format!("items, {keys}}}"))
}

#[test]
fn pages_follow_the_links_and_each_asks_for_its_size() {
    let firm = Firm::new(&items_with("paging: {size: 4}"));
    stock(&firm.company, 10);
    for run_type in ["full", "incremental"] {
        assert_has(&firm.sync(run_type), json!({"version": 1}));
        let pages = firm.take_requests("/items");
        assert_eq!(pages.len(), 3);
        for page in pages {
            assert_eq!(page.header("prefer"), Some("odata.maxpagesize=4"));
            assert_eq!(["$top", "$skip", "$orderby"].map(|name| page.param(name)), [None; 3]);
            assert_eq!(page.param("$filter").is_some_and(|it| !it.contains(" or ")), run_type == "incremental");
        }
    }
    firm.assert_in_step();
}

#[test]
fn ties_and_late_commits_arrive_with_the_next_incremental_run() {
    let firm = Firm::new(ITEMS);
    firm.bc.configure(|it| it.page_cap = 3);
    firm.bc.clock().set(NOW);
    stock(&firm.company, 8);
    firm.sync("full");
    retitle(&firm.company, 2, "In the same millisecond");
    firm.company.put("items", json!({"number": "LATE", "lastModifiedDateTime": "2031-04-05T06:04:00.93Z"}));
    firm.bc.clock().advance(Duration::from_hours(1));
    assert_has(&firm.sync("incremental"), json!({"actual": "incremental", "inserted": 1, "updated": 1}));
    firm.assert_in_step();
}

#[test]
fn rows_that_were_never_timestamped_are_loaded_and_give_no_impossible_filter() {
    let firm = Firm::new(ITEMS);
    for index in 0..3 {
        firm.company.put("items", json!({"number": number(index), "lastModifiedDateTime": BcCompany::BLANK_TIMESTAMP}));
    }
    assert_has(&firm.sync("incremental"), json!({"actual": "copy", "inserted": 3}));
    firm.bc.take_log();
    retitle(&firm.company, 1, "Stamped at last");
    assert_has(&firm.sync("incremental"), json!({"actual": "incremental", "updated": 1}));
    let filter = firm.take_requests("/items")[0].param("$filter").unwrap().to_owned();
    assert!(filter.as_str() >= "lastModifiedDateTime ge 1753", "{filter}");
    firm.assert_in_step();
}

#[test]
fn only_a_full_run_finds_a_change_of_stock_or_of_an_expanded_variant() {
    let firm =
        Firm::new(&items_with("fields: [number, inventory], expand: ['itemVariants($select=code,description)']"));
    firm.bc.clock().set(NOW);
    stock(&firm.company, 2);
    let variant = firm.company.put("itemVariants", json!({"itemNumber": number(0), "code": "RED"}));
    firm.bc.clock().advance(Duration::from_hours(1));
    firm.company.put("items", json!({"number": "NEWER"}));
    firm.bc.clock().advance(Duration::from_hours(1));
    firm.sync("full");
    firm.company.edit("itemVariants", &variant, json!({"description": "Crimson"}));
    firm.company.set_inventory(&number(1), 7);
    assert_has(&firm.sync("incremental"), json!({"actual": "incremental", "updated": 0}));
    assert_has(&firm.sync("full"), json!({"updated": 2, "missed_by_incremental": 2}));
    let rows = firm.rows("items");
    let row = |index| rows.iter().find(|row| row["number"] == number(index)).unwrap();
    assert_eq!(row(0)["itemVariants"], json!([{"id": variant, "code": "RED", "description": "Crimson"}]));
    assert_eq!(row(1)["inventory"], 7);
}

#[test]
fn a_row_that_the_pages_lack_is_deleted_only_if_its_key_finds_nothing() {
    let firm = Firm::new(&items_with("filter: blocked eq false"));
    firm.bc.configure(|it| it.page_cap = 4);
    stock(&firm.company, 14);
    firm.sync("full");
    firm.bc.when(|it| it.param("$skiptoken").is_some()).nth(3).then(Fault::EmptyList);
    assert_has(&firm.sync("full"), json!({"deleted": 0}));

    let gone = firm.company.get("items", &number(3)).unwrap();
    firm.company.delete("items", &number(3));
    firm.company.edit("items", &number(4), json!({"blocked": true}));
    assert_has(&firm.sync("incremental"), json!({"deleted": 0}));
    firm.bc.take_log();
    assert_has(&firm.sync("full"), json!({"deleted": 2}));
    let by_key = format!("id eq {}", gone["id"].as_str().unwrap());
    assert!(firm.take_requests("/items").iter().any(|it| it.param("$filter").is_some_and(|it| it.contains(&by_key))));

    let no_endpoint = r#"{"error":{"code":"BadRequest_NotFound","message":"No HTTP resource was found"}}"#;
    firm.bc.when(|it| it.path.contains("/items")).then(Fault::reply(404, &[], no_endpoint));
    firm.call(&["run", "items", "--type", "full"]).exits(1);
    assert_eq!(firm.rows("items").len(), 12);
}

#[test]
fn keys_of_several_fields_are_asked_for_one_by_one() {
    let firm = Firm::new("  items: {source: {connection: bc, entity: itemVariants, key: [itemNumber, code]}}");
    firm.bc.configure(|it| it.page_cap = 2);
    stock(&firm.company, 6);
    let variant = |index| firm.company.put("itemVariants", json!({"itemNumber": number(index), "code": "RED"}));
    let variants: Vec<String> = (0..6).map(variant).collect();
    firm.sync("full");
    variants[..2].iter().for_each(|id| firm.company.delete("itemVariants", id));
    assert_has(&firm.sync("full"), json!({"deleted": 2}));
}

#[test]
fn a_renamed_item_is_the_same_record_and_its_values_arrive_readable_and_exact() {
    let (firm, shop) = (Firm::unconfigured(), Shop::start().unwrap());
    let products = shop.with_client_ids("products");
    let route = "  items:
    source: {connection: bc, entity: items}
    map: {sku: '${number}', kind: '${enum_name(type)}', price: '${unitPrice}'}
    target: {connection: shop, id: '${payload.sku}', upsert: 'PUT /products/${id}', delete: 'DELETE /products/${id}'}";
    let with_shop = format!("  shop: {{type: rest, url: '{}/api'}}\nroutes:", shop.url());
    firm.activate(&firm.config("partitions: all", route).replace("routes:", &with_shop));
    let price: serde_json::Value = "123456789012345.12345".parse().unwrap();
    firm.company.put("items", json!({"number": "OLD", "type": "Non-Inventory", "unitPrice": price}));
    firm.sync("full");
    firm.company.edit("items", "OLD", json!({"number": "NEW"}));
    assert_has(&firm.sync("incremental"), json!({"inserted": 0, "updated": 1, "deleted": 0}));
    assert_eq!(json!(products.records()), json!({"NEW": {"sku": "NEW", "kind": "Non-Inventory", "price": price}}));
}

#[test]
fn companies_share_one_request_for_metadata_whose_outage_fails_no_read() {
    let firm = Firm::unconfigured();
    let other = firm.bc.company("Fabrikam");
    firm.activate(&firm.config(&format!("partitions: [{}, {}]", firm.company.id(), other.id()), ITEMS));
    firm.bc.when(|request| request.path.ends_with("$metadata")).then(Fault::status(403));
    firm.call(&["run", "items"]).exits(0).tells(&["2 partitions", "the fields' types could not be read"]);
    firm.bc.clear_faults();
    firm.bc.take_log();
    for fetches in [1, 0] {
        assert_eq!(firm.sync("incremental")["warnings"], json!([]));
        assert_eq!(firm.take_requests("$metadata").len(), fetches);
    }
}
