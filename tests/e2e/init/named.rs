//! Addresses of SAP Business One and Business Central.

use erpsync_sandbox::business_central::BusinessCentral;
use erpsync_sandbox::sap_b1::SapB1;
use serde_json::{Value, json};

use super::{first_run, written};
use crate::support::{Project, assert_has};

fn route<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["routes"].as_array().expect("a list").iter().find(|it| it["route"] == name).expect("the route is there")
}

#[test]
fn a_service_layer_gets_a_sap_connection_and_saps_own_timestamps() {
    let sap = SapB1::start().unwrap();
    let acme = sap.company("ACME", "sync", "s3cret-of-sync");
    acme.add("Items", json!({"ItemCode": "A-1", "ItemName": "New"}));
    for path in ["v2/$metadata", "v1/Items"] {
        let (mut project, url) = (Project::empty(), format!("{}/b1s/{path}", sap.url()));
        project.set_variable("ERPSYNC_SECRET_ERP_PASSWORD", "s3cret-of-sync");
        project.call(&["init", "--from", &url]).exits(2).tells(&["--partition COMPANY_DATABASE and --username"]);
        let flags = ["--partition", "ACME", "--username", "sync", "--timezone", "Europe/Berlin"];
        let report = project.json(&[&["init", "--from", &url], &flags[..]].concat());
        assert_has(route(&report, "items"), json!({"key": ["ItemCode"], "changed": ["UpdateDate", "UpdateTime"]}));
        assert!(written(&project).contains("type: sap-b1"));
        first_run(&project);

        acme.edit("Items", "A-1", json!({"ItemName": path}));
        assert_has(&project.json(&["run", "items"])["partitions"][0], json!({"actual": "incremental", "updated": 1}));
    }
    assert_eq!(sap.violations(), [""; 0]);
}

#[test]
fn business_central_gets_all_its_companies_or_the_one_in_the_address() {
    let bc = BusinessCentral::start().unwrap();
    let companies = ["Cronus", "Fabrikam"].map(|name| bc.company(name));
    companies.iter().for_each(|company| drop(company.put("items", json!({"number": "A-1", "displayName": "Anvil"}))));
    let (options, token_url) = (bc.options(), bc.token_url());
    let one = format!("{}/companies({})/items", bc.api_url(), companies[1].id());
    for (url, items, choice) in [(bc.api_url(), 2, &[][..]), (one, 1, &["--entity", "*"])] {
        let mut project = Project::empty();
        project.set_variable("ERPSYNC_SECRET_ERP_CLIENT_SECRET", &options.client_secret);
        project.call(&["init", "--from", &url]).exits(2).tells(&["--client-id"]);
        let call = ["init", "--from", &url, "--client-id", &options.client_id, "--token-url", &token_url];
        let report = project.json(&[&call, choice].concat());
        assert_has(route(&report, "items"), json!({"key": ["id"], "changed": ["lastModifiedDateTime"]}));
        assert_eq!(written(&project).contains("`salesOrderLines` is left out"), !choice.is_empty());
        first_run(&project);
        assert_eq!(project.rows("items").len(), items);
    }
    assert_eq!(bc.violations(), [""; 0]);
}
