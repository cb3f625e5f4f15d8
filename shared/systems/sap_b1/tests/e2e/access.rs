//! Sessions, certificates and `check --connect`.

use std::time::Duration;

use erpsync_sandbox::Fault;
use serde_json::json;

use super::{BERLIN, Firm, ITEMS, PASSWORD, config, is_items};
use crate::support::{Serving, eventually};

const ROUTES: [&str; 3] = ["items", "partners", "orders"];

fn three_routes() -> String {
    format!(
        "{ITEMS}  partners: {{source: {{connection: sap, entity: BusinessPartners}}}}
  orders: {{source: {{connection: sap, entity: Orders}}}}
"
    )
}

fn run_side_by_side(firm: &Firm) {
    for running in ROUTES.map(|route| firm.spawn(&["run", route])) {
        running.wait().exits(0);
    }
}

#[test]
fn processes_and_routes_share_one_login_for_each_company_and_one_renewal() {
    let firm = Firm::of("v2", "partitions: [ACME, BETA]", &three_routes());
    firm.sap.company("BETA", "sync", PASSWORD).add("Items", json!({"ItemCode": "B"}));
    firm.add_item("A");
    firm.sap.options(|options| options.login_time = Duration::from_millis(300));
    run_side_by_side(&firm);
    assert_eq!((firm.sap.logins(), firm.rows("items").len()), (2, 2));

    firm.sap.clock().advance(Duration::from_mins(29));
    run_side_by_side(&firm);
    assert_eq!(firm.sap.logins(), 2);
    firm.sap.clock().advance(Duration::from_mins(31));
    run_side_by_side(&firm);
    assert_eq!(firm.sap.logins(), 4);
}

#[test]
fn a_session_that_expires_between_two_pages_is_renewed_with_or_without_a_route_cookie() {
    for route_cookie in [true, false] {
        let firm = Firm::new(ITEMS);
        firm.sap.options(|options| options.route_cookie = route_cookie);
        (0..250).for_each(|number| firm.add_item(&format!("A{number}")));
        let clock = firm.sap.clock().clone();
        firm.sap.when(is_items).nth(2).then(Fault::before(move |_| clock.advance(Duration::from_hours(1))));
        assert_eq!((firm.sync("items")["inserted"].as_u64(), firm.sap.logins()), (Some(250), 2));
    }
}

#[test]
fn a_worker_logs_in_when_the_session_that_another_left_has_expired_too() {
    let firm = Firm::new(&three_routes());
    let serving = Serving::start(&firm);
    let token = firm.json(&["token", "create", "tests", "--configuration", "read", "--execution", "full"]);
    let bearer = format!("Bearer {}", token["token"].as_str().unwrap());
    let run_in_serve = |count: usize| {
        let headers = [("authorization", &*bearer), ("content-type", "application/json")];
        assert_eq!(serving.request("POST", "/api/v1/routes/items/runs", &headers, r#"{"type":"full"}"#).status, 202);
        let has_ended = |runs: &Vec<serde_json::Value>| runs.len() == count && runs[0]["state"] != "running";
        let runs = eventually("the run ends", || Some(firm.list(&["runs", "items"])).filter(has_ended));
        assert_eq!(runs[0]["state"], "succeeded", "{}", runs[0]);
    };
    run_in_serve(1);
    firm.call(&["check", "--connect"]).exits(0);
    firm.sap.expire_sessions();
    run_in_serve(2);
    assert_eq!(firm.sap.logins(), 3);
}

#[test]
fn a_broken_node_is_left_by_a_new_login() {
    let firm = Firm::new(ITEMS);
    firm.add_item("A");
    firm.sync("items");
    firm.sap.break_node();
    firm.rename("A", "Anvil");
    assert_eq!((firm.catch_up("items"), firm.sap.logins()), ([0, 1], 2));
}

#[test]
fn a_wrong_password_is_tried_once() {
    let firm = Firm::new(&three_routes());
    firm.acme.user("sync", "another", true);
    let ended = firm.call(&["run", "--all"]).exits(1).tells(&["SAP refused the user name or the password for `ACME`"]);
    assert!(!ended.to_string().contains(PASSWORD), "{ended}");
    assert_eq!(firm.sap.logins(), 1);
    firm.acme.user("sync", PASSWORD, true);
    firm.call(&["run", "--all"]).exits(0);
}

#[test]
fn a_login_that_meets_another_or_a_proxys_page_is_repeated() {
    let firm = Firm::new(ITEMS);
    let is_login = |request: &erpsync_sandbox::Request| request.path.ends_with("/Login");
    firm.sap.when(is_login).once().then(Fault::reply(500, &[], r#"{"error":{"code":"299","message":"failed"}}"#));
    firm.sap.when(is_login).nth(2).then(Fault::reply(502, &[("content-type", "text/html")], "<html>Proxy</html>"));
    firm.add_item("A");
    assert_eq!(firm.sync("items")["inserted"], 1);
}

#[test]
fn the_check_names_a_wrong_password_company_or_authorization() {
    for version in ["v1", "v2"] {
        let firm = Firm::of(version, BERLIN, ITEMS);
        let check = || firm.call(&["check", "--connect"]);
        check().exits(0);
        let denial = r#"{"error":{"code":-3000,"message":{"lang":"en-us","value":"No permission"}}}"#;
        firm.sap.when(is_items).then(Fault::reply(403, &[], denial));
        check().exits(1).prints(&["route `items`", "the SAP user lacks the authorization"]);
        firm.acme.user("sync", "another", true);
        check().exits(1).prints(&["SAP refused the user name or the password for `ACME`"]);
        firm.write("erpsync.yaml", config(&firm.root(version), "partitions: [ACNE]", ITEMS));
        check().exits(1).prints(&["SAP has no company database `ACNE`"]);
    }
}

#[test]
fn a_self_signed_certificate_is_trusted_by_file_or_by_fingerprint_and_not_otherwise() {
    let firm = Firm::unconfigured();
    firm.add_item("A");
    let [named, misnamed] = ["127.0.0.1", "sapserver"].map(|name| firm.sap.serve_tls(name).unwrap());
    let check = |url: &str, tls: &str| {
        firm.activate(&config(&format!("{url}/b1s/v2"), &format!("{BERLIN}, {tls}"), ITEMS));
        firm.call(&["check", "--connect"])
    };
    let distrust = ["the server's TLS certificate is not trusted", "`tls.ca_file` or `tls.fingerprint`"];
    firm.write("both.pem", format!("{}{}", named.certificate_pem, misnamed.certificate_pem));
    firm.write("named.pem", &named.certificate_pem);
    let pinned = format!("tls: {{fingerprint: '{}'}}", misnamed.fingerprint);
    check(&named.url, "").exits(1).prints(&distrust);
    check(&misnamed.url, "tls: {ca_file: both.pem}").exits(1).prints(&distrust);
    check(&named.url, &pinned).exits(1).prints(&distrust).prints(&[&named.fingerprint]);
    assert_eq!(firm.sap.logins(), 0);
    for (url, tls) in [(&named.url, "tls: {ca_file: named.pem}"), (&misnamed.url, &*pinned)] {
        check(url, tls).exits(0);
        firm.rename("A", tls.split(':').nth(1).unwrap());
        firm.sync("items");
        assert!(firm.has_all_items());
    }
}
