//! Bulk and ordinary endpoints, and Exact's dates.

use erpsync_sandbox::Shop;
use serde_json::{Value, json};

use super::{MINUTE, ONE, Office};
use crate::support::assert_has;

#[test]
fn they_are_read_by_timestamp_and_by_key_and_a_full_run_finds_deletes() {
    for entity in ["bulk/CRM/Accounts", "crm/Accounts"] {
        let office = Office::new(ONE, &format!("  accounts: {{source: {{connection: exact, entity: {entity}}}}}"));
        office.exact.options(|options| (options.bulk_page, options.ordinary_page) = (2, 2));
        assert_eq!(office.sync(&["accounts"])["inserted"], 5);

        office.let_pass(MINUTE);
        office.first.edit("Accounts", &office.account(0), json!({"Name": "renamed"}));
        office.first.delete("Accounts", &office.account(1));
        assert_has(&office.sync(&["accounts"]), json!({"actual": "incremental", "updated": 1, "deleted": 0}));
        assert_eq!(office.sync(&["accounts", "--type", "full"])["deleted"], 1);
        office.first.edit("Accounts", &office.account(2), json!({"Name": "by key"}));
        assert_eq!(office.sync(&["accounts", "--key", &office.account(2)])["updated"], 1);
        office.assert_in_step("accounts", "Accounts", "Name");

        office.first.set_rights("Accounts", false);
        assert_eq!(office.run(&["accounts", "--type", "full"]).exits(3).json()["partitions"][0]["held_deletes"], 4);
        assert_eq!(office.first.usage().errors, 0);
        office.assert_no_breach();
    }
}

#[test]
fn an_endpoint_without_presets_takes_its_fields_and_a_filter() {
    let source = "entity: financial/Journals, fields: [Code, Description], filter: \"Code eq '70'\"";
    let office = Office::new(ONE, &format!("  journals: {{source: {{connection: exact, {source}}}}}"));
    assert_eq!(office.sync(&["journals"])["inserted"], 1);
    assert_eq!(office.rows("journals")[0]["Description"], "Sales");
    office.assert_no_breach();
}

#[test]
fn order_lines_have_no_timestamp_outside_their_sync_endpoint() {
    for (family, approach) in [("bulk/", "copy"), ("", "copy"), ("sync/", "incremental")] {
        let source = format!("entity: {family}SalesOrder/SalesOrderLines, fields: [Quantity]");
        let office = Office::new(ONE, &format!("  lines: {{source: {{connection: exact, {source}}}}}"));
        let line = office.first.put("SalesOrderLines", json!({"Quantity": 1}));
        office.sync(&["lines"]);
        office.first.edit("SalesOrderLines", &line, json!({"Quantity": 2}));
        assert_has(&office.sync(&["lines"]), json!({"actual": approach, "updated": 1}));
        assert_has(&office.rows("lines")[0], json!({"Quantity": 2, "Division": 700_001}));
        office.assert_no_breach();
    }
}

#[test]
fn dates_keep_their_wall_clock_time_in_expressions() {
    let (office, shop) = (Office::unconfigured(), Shop::start().unwrap());
    let customers = shop.with_client_ids("customers");
    let routes = r#"  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts, fields: [Code, StartDate, Modified]}
    skip: ${StartDate == null}
    map:
      code: ${trim(Code)}
      since: ${format_date(StartDate, "%d-%m-%Y %H:%M")}
      changed: ${datetime(Modified)}
    target: {connection: shop, upsert: 'PUT /customers/${id}'}"#;
    let with_shop = format!("  shop: {{type: rest, url: '{}/api'}}\nroutes:", shop.url());
    office.activate(&office.config(ONE, routes).replace("routes:", &with_shop));
    office.first.put("Accounts", json!({"Code": "77", "Name": "Dated", "StartDate": "2025-07-01"}));
    office.sync(&["accounts"]);
    let written: Vec<_> = customers.records().into_values().collect();
    assert_eq!(written, [json!({"code": "77", "since": "01-07-2025 00:00", "changed": "2031-05-06T14:00:00"})]);
}

#[test]
fn endpoints_without_a_division_or_a_timestamp_are_read() {
    let endpoints = [
        ("sync/Documents/DocumentAttachments", "FileName"),
        ("sync/Payroll/BankAccounts", "Description"),
        ("sync/Manufacturing/MaterialIssues", "Quantity"),
        ("documents/DocumentAttachments", "FileName"),
        ("bulk/Documents/DocumentAttachments", "FileName"),
        ("manufacturing/MaterialIssues", "Quantity"),
        ("manufacturing/BillOfMaterialMaterials", "Quantity"),
    ];
    let routes = endpoints.iter().enumerate().map(|(number, (entity, field))| {
        format!("  r{number}: {{source: {{connection: exact, entity: {entity}, fields: [{field}]}}}}\n")
    });
    let office = Office::new(ONE, &routes.collect::<String>());
    for resource in ["DocumentAttachments", "BankAccounts", "MaterialIssues", "BillOfMaterialMaterials"] {
        office.first.put(resource, json!({}));
    }
    assert_eq!(office.run(&["--all"]).exits(0).json()["totals"]["inserted"], endpoints.len());
    assert_eq!(office.first.usage().errors, 0);
    office.assert_no_breach();
}

#[test]
fn a_padded_country_is_kept_as_written_and_trimmed_as_the_manual_says() {
    let route = "  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts}
    dispatch: [{when: '${trim(Country) == \"NL\"}', to: dutch}]
  dutch: {}";
    let office = Office::new(ONE, route);
    office.sync(&["accounts"]);
    office.sync(&["dutch"]);
    assert_eq!(Value::from_iter(office.rows("dutch").iter().map(|row| row["Country"].clone())), json!(vec!["NL "; 5]));
}
