//! Presets, the split filter, and paging by key.

use erpsync_sandbox::{Fault, LinkForm};
use serde_json::json;

use super::{BERLIN, Firm, ITEMS, is_items};
use crate::support::{assert_has, rows_served};

pub(super) const HOSTILE: [&str; 10] =
    ["O'HARA", "A/B", "A B", "A#1", "A&B=C", "A+B", "\"A\"", "100%", "007", "Ä(1)|?"];

/// More items than are read again for free, last edited in January.
fn stocked(version: &str, connection: &str, zone: &'static str) -> Firm {
    let firm = Firm::of(version, connection, ITEMS);
    firm.sap.options(|options| options.zone = zone);
    firm.sap.clock().set("2031-01-10T10:00:07Z");
    for code in (0..30).map(|number| format!("A{number}")) {
        firm.add_item(&code);
        firm.rename(&code, "Old");
    }
    firm
}

#[test]
fn standard_entities_need_no_key_and_no_timestamp_on_either_root() {
    let item = json!({"ItemCode": "A"});
    let entities = [
        ("Items", item.clone(), "A", "ItemName", "incremental"),
        ("BusinessPartners", json!({"CardCode": "C"}), "C", "CardName", "incremental"),
        ("Orders", json!({"DocumentLines": [item]}), "1", "Comments", "incremental"),
        ("StockTransfers", json!({}), "1", "Comments", "incremental"),
        ("ServiceCalls", json!({}), "1", "Subject", "incremental"),
        ("Warehouses", json!({"WarehouseCode": "W"}), "W", "WarehouseName", "copy"),
        ("ItemGroups", json!({}), "1", "GroupName", "copy"),
        ("PriceLists", json!({}), "1", "PriceListName", "copy"),
        ("U_NOTES", json!({"Code": "N"}), "N", "Name", "copy"),
        ("U_COUNTED", json!({}), "1", "Name", "copy"),
    ];
    let route = |set: &str| format!("  {}: {{source: {{connection: sap, entity: {set}}}}}\n", set.to_lowercase());
    for version in ["v1", "v2"] {
        let firm = Firm::of(version, BERLIN, &String::from_iter(entities.iter().map(|(set, ..)| route(set))));
        firm.acme.user_table("U_NOTES", "");
        firm.acme.numbered_user_table("U_COUNTED", "");
        for (set, row, ..) in &entities {
            firm.acme.add(set, row.clone());
        }
        firm.json(&["run", "--all"]);
        for (set, _, key, field, _) in &entities {
            firm.acme.edit(set, key.parse::<u32>().map_or(json!(key), |key| json!(key)), json!({*field: "Edited"}));
        }
        let run = firm.json(&["run", "--all"]);
        for (set, .., actual) in &entities {
            let result = run["partitions"].as_array().unwrap().iter().find(|it| it["route"] == set.to_lowercase());
            assert_has(result.unwrap(), json!({"actual": actual, "updated": 1}));
        }
    }
}

#[test]
fn an_edit_earlier_in_a_later_day_is_found_and_so_is_a_record_that_was_never_edited() {
    for version in ["v1", "v2"] {
        let firm = stocked(version, BERLIN, "Europe/Berlin");
        let at = |moment: &str| firm.sap.clock().set(format!("2031-05-{moment}+02:00"));
        at("05T18:49:10");
        firm.rename("A1", "Monday");
        at("05T19:30:00");
        firm.sync("items");
        at("05T19:31:00");
        firm.add_item("Evening");
        at("06T09:00:00");
        firm.rename("A2", "Tuesday");
        firm.add_item("Morning");
        firm.sap.take_log();
        assert_eq!(firm.catch_up("items"), [2, 1]);
        let log = firm.sap.take_log();
        let filter = log.iter().find_map(|line| line.request.param("$filter")).unwrap();
        assert!(filter.contains("UpdateDate eq '2031-05-05' and (UpdateTime ge '18:49:00'"), "{filter}");
        assert!(rows_served(&log) < 10 && firm.has_all_items(), "{log:#?}");
    }
}

#[test]
fn no_edit_is_missed_west_or_east_of_utc_whether_or_not_the_zone_is_stated() {
    for (zone, is_stated) in ["Pacific/Honolulu", "Pacific/Auckland"].map(|it| [(it, true), (it, false)]).concat() {
        let stated = if is_stated { format!("timezone: {zone}") } else { String::new() };
        let firm = stocked("v2", &format!("partitions: [ACME], {stated}"), zone);
        firm.sync("items");
        let moments = ["05T09:50:11", "05T10:10:11", "05T12:10:11", "06T00:10:11", "07T23:00:11"];
        for (number, moment) in moments.into_iter().enumerate() {
            firm.sap.clock().set(format!("2031-05-{moment}Z"));
            firm.rename(&format!("A{number}"), "Edited");
            firm.add_item(&format!("B{number}"));
            assert_eq!(firm.catch_up("items"), [1, 1], "{zone} {stated} {moment}");
        }
        firm.sap.take_log();
        assert_eq!(firm.catch_up("items"), [0, 0]);
        assert!(rows_served(&firm.sap.log()) < 20, "the old items were read again");
    }
}

#[test]
fn an_edit_in_the_second_pass_of_a_repeated_hour_is_found() {
    for connection in [BERLIN, "partitions: [ACME]"] {
        let firm = stocked("v2", connection, "Europe/Berlin");
        firm.sap.clock().set("2031-10-26T02:40:05+02:00");
        firm.rename("A1", "First pass");
        firm.sap.clock().set("2031-10-26T02:58:00+02:00");
        firm.sync("items");
        firm.sap.clock().set("2031-10-26T02:05:05+01:00");
        firm.rename("A2", "Second pass");
        firm.sap.clock().set("2031-10-26T04:00:00+01:00");
        assert_eq!(firm.catch_up("items"), [0, 1]);
    }
}

#[test]
fn a_timestamp_that_is_only_a_date_is_read_again_all_day() {
    for (zone, source) in [
        ("Pacific/Honolulu", "entity: StockTransfers"),
        ("Pacific/Auckland", "entity: StockTransfers"),
        ("Pacific/Honolulu", "entity: StockTransfers, changed: UpdateDate"),
    ] {
        let routes = format!("  moves: {{source: {{connection: sap, {source}}}}}\n");
        let firm = Firm::of("v2", &format!("partitions: [ACME], timezone: {zone}"), &routes);
        firm.sap.options(|options| options.zone = zone);
        firm.sap.clock().set("2031-05-05T00:30:00Z");
        (0..30).for_each(|_| drop(firm.acme.add("StockTransfers", json!({}))));
        firm.sync("moves");
        for (entry, moment) in (1..).zip(["05T09:50", "05T11:50", "05T12:10", "06T09:55"]) {
            firm.sap.clock().set(format!("2031-05-{moment}:00Z"));
            firm.acme.edit("StockTransfers", entry, json!({"Comments": "Edited"}));
            assert_eq!(firm.catch_up("moves"), [0, 1], "{zone} {source} {moment}");
        }
    }
}

#[test]
fn a_route_may_name_its_own_timestamp_or_a_growing_key_or_none() {
    for (changed, expected) in [
        ("[U_Day, U_At]", json!({"actual": "incremental", "inserted": 1, "updated": 1})),
        ("DocEntry", json!({"actual": "incremental", "inserted": 1, "updated": 0})),
        ("none", json!({"actual": "copy", "inserted": 1, "updated": 1})),
    ] {
        let firm =
            Firm::new(&format!("  orders: {{source: {{connection: sap, entity: Orders, changed: {changed}}}}}\n"));
        firm.acme.add_fields("Orders", "U_Day:date U_At:time");
        firm.sap.clock().set("2031-05-06T10:00:00Z");
        (0..3).for_each(|_| drop(firm.acme.add("Orders", json!({"U_Day": "2031-05-05", "U_At": "18:49:10"}))));
        firm.sync("orders");
        let later = json!({"U_Day": "2031-05-06", "U_At": "09:00:00"});
        firm.acme.edit_unnoticed("Orders", 1, later.clone());
        firm.acme.add("Orders", later);
        assert_has(&firm.sync("orders"), expected);
    }
}

#[test]
fn rows_that_shift_during_a_read_cost_no_other_row() {
    for (version, link_form) in [("v1", LinkForm::Absolute), ("v2", LinkForm::Relative)] {
        let firm = Firm::of(version, BERLIN, ITEMS);
        firm.sap.options(|it| (it.page_cap, it.link_form, it.stray_ampersand) = (20, link_form, version == "v1"));
        (100..200).for_each(|number| firm.add_item(&format!("A{number}")));
        let acme = firm.acme.clone();
        firm.sap.when(is_items).nth(2).then(Fault::before(move |_| {
            ["A100", "A101", "A119"].into_iter().for_each(|code| acme.delete("Items", code));
        }));
        let acme = firm.acme.clone();
        firm.sap.when(is_items).nth(4).then(Fault::before(move |_| drop(acme.add("Items", json!({"ItemCode": "A0"})))));
        assert_eq!(firm.sync("items")["inserted"], 100);
        assert!(firm.sap.log().iter().all(|line| line.request.param("$skip").is_none()));
        let run = firm.json(&["run", "items", "--type", "full"]);
        assert_has(&run["partitions"][0], json!({"inserted": 1, "deleted": 3}));
        assert!(firm.has_all_items());
    }
}

#[test]
fn composite_and_hostile_keys_are_paged_by_and_read_one_by_one() {
    let firm = Firm::new(&format!("{ITEMS}  prices: {{source: {{connection: sap, entity: SpecialPrices}}}}\n"));
    firm.sap.options(|options| options.page_cap = 2);
    let price = "1234567890123.123456".parse::<serde_json::Number>().unwrap();
    for code in HOSTILE {
        firm.add_item(code);
        for card in ["K'1", "K/2", "K3"] {
            firm.acme.add("SpecialPrices", json!({"ItemCode": code, "CardCode": card, "Price": price}));
        }
    }
    firm.json(&["run", "--all"]);
    assert!(firm.sap.log().iter().all(|line| line.request.param("$skip").is_none()));
    let mut call = vec!["run", "items"];
    for code in HOSTILE {
        firm.acme.edit_unnoticed("Items", code, json!({"ItemName": "Edited"}));
        call.extend(["--key", code]);
    }
    // One field is the whole key, so its `|` needs no escape.
    assert_has(&firm.json(&call)["partitions"][0], json!({"actual": "trickle", "updated": HOSTILE.len()}));
    firm.acme.edit("SpecialPrices", json!(["O'HARA", "K/2"]), json!({"Price": 1}));
    assert_eq!(firm.json(&["run", "prices", "--key", "O'HARA|K/2"])["partitions"][0]["updated"], 1);
    assert!(firm.has_all_items() && firm.is_in_step("prices", "SpecialPrices", &["ItemCode", "CardCode", "Price"]));
}

#[test]
fn stock_prices_and_deletes_are_left_to_the_full_run() {
    let firm = stocked("v2", BERLIN, "Europe/Berlin");
    firm.sap.clock().set("2031-05-04T10:00:05Z");
    firm.rename("A0", "Newest");
    firm.sap.clock().set("2031-05-05T10:00:00Z");
    firm.sync("items");
    firm.acme.move_stock("A1", "01", 5);
    firm.acme.set_price("A2", 1, json!(3));
    firm.acme.delete("Items", "A3");
    assert_eq!(firm.catch_up("items"), [0, 0]);
    assert_has(&firm.json(&["run", "items", "--type", "full"])["partitions"][0], json!({"updated": 2, "deleted": 1}));
}

#[test]
fn metadata_is_fetched_for_the_first_version_and_for_a_new_user_field() {
    let firm = Firm::new(ITEMS);
    firm.add_item("A");
    let run = || {
        let mut result = firm.sync("items");
        let fetches = firm.sap.take_log().iter().filter(|line| line.request.path.ends_with("$metadata")).count();
        assert_eq!(result["warnings"], json!([]));
        (result["schema_changes"].take(), fetches)
    };
    assert_eq!(run(), (json!([]), 1));
    assert_eq!(run(), (json!([]), 0));
    firm.rename("A", "Renamed");
    assert_eq!(run(), (json!([]), 0));
    firm.acme.add_fields("Items", "U_Due:date");
    firm.acme.edit("Items", "A", json!({"U_Due": "2031-05-06"}));
    assert_eq!(run(), (json!([{"field": "U_Due", "change": "appeared", "from": null, "to": "date"}]), 1));
    assert_eq!(run(), (json!([]), 0));
}
