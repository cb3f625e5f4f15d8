use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::server::{Request, Server};
use super::{ODATA_URL, Run, TRYTON_URL, example, timestamp};
use crate::verify::found;

const PARTIES: &str = "model/party.party";
const TEMPLATES: &str = "model/product.template";
const HARBOUR: &str = "b3fa7aa7-e1fa-49d7-8c7e-134f5dfbd3d1";
const CAFE: &str = "5fec898f-bcfb-4050-acab-1a6bc69d4bd8";
const RIVER: &str = "0b21fbac-7825-4d68-8792-3986bb968a43";
const NEWCOMER: &str = "11111111-2222-4333-8444-555555555555";
const KILOGRAM: u64 = 2;

#[tokio::test]
async fn tryton_follows_an_odata_service() {
    let (erp, tryton) = (Server::start("fe-mockserver"), Server::start("tryton"));
    let project = example("odata-to-tryton.yaml", &[(ODATA_URL, erp.url()), (TRYTON_URL, tryton.url())]);
    project.set_secret("TRYTON_TOKEN", tryton.token());
    project.call(&["check", "--connect"]).exits(0);

    // Tryton has one customer already, which is updated and not doubled.
    let known = json!({"code": HARBOUR, "name": "Old name"});
    let harbour = format!("{PARTIES}/{}", tryton.send(Method::POST, PARTIES, known).await["id"]);
    assert_eq!(Run::incremental(&project).counts(), [38, 0, 0, 38]);
    assert_eq!(party(&tryton, HARBOUR).await.unwrap()["name"], "Harbour Supplies");
    let cafe = party(&tryton, CAFE).await.unwrap();
    assert_eq!(cafe["name"], "Café Zürich");
    let templates = templates(&tryton).await;
    for source in erp.get("Products").await["value"].as_array().unwrap() {
        let held: Vec<_> = templates.iter().filter(|template| template["code"] == source["Code"]).collect();
        let held: Vec<_> = held.iter().map(|it| json!([it["name"], it["list_price"]["decimal"]])).collect();
        let expected = (source["Released"] == true).then(|| json!([source["Name"], source["Price"].to_string()]));
        assert_eq!(held, Vec::from_iter(expected), "{source}");
    }

    let (counts, requests) = tryton.during(|| [Run::incremental(&project).counts(), Run::full(&project).counts()]);
    assert_eq!((counts, requests.len()), ([[0; 4]; 2], 0));

    // Edits leave the `create_only` fields alone: Tryton would refuse the code, and its users chose the unit.
    let bolt = format!("{TEMPLATES}/{}", template(&tryton, "P-001").await.unwrap()["id"]);
    tryton.send(Method::PUT, &bolt, json!({"default_uom": KILOGRAM})).await;
    erp.send(Method::PATCH, "Products('P-001')", json!({"Price": 1234567890.12, "ModifiedAt": timestamp()})).await;
    erp.send(Method::PATCH, &format!("Customers({CAFE})"), json!({"Name": "Café Genève", "ModifiedAt": timestamp()}))
        .await;
    erp.send(Method::POST, "Customers", json!({"Id": NEWCOMER, "Name": "Newcomer", "ModifiedAt": timestamp()})).await;
    let (run, requests) = tryton.during(|| Run::incremental(&project));
    assert_eq!(run.counts(), [1, 2, 0, 3]);
    assert_eq!([run.approach("customers"), run.approach("products")], ["incremental"; 2]);
    assert_eq!(methods(requests), ["GET", "POST", "PUT", "PUT"]);
    let edited = template(&tryton, "P-001").await.unwrap();
    assert_eq!(edited["list_price"]["decimal"], "1234567890.12");
    assert_eq!(edited["default_uom"], KILOGRAM);
    let renamed = party(&tryton, CAFE).await.unwrap();
    assert_eq!((&renamed["id"], &renamed["name"]), (&cafe["id"], &json!("Café Genève")));
    assert_eq!(party(&tryton, NEWCOMER).await.unwrap()["name"], "Newcomer");

    // What was removed in Tryton comes back with its next edit.
    tryton.delete(&bolt).await;
    erp.send(Method::PATCH, "Products('P-001')", json!({"Name": "Long bolt", "ModifiedAt": timestamp()})).await;
    assert_eq!(Run::incremental(&project).counts(), [0, 1, 0, 1]);
    assert_eq!(template(&tryton, "P-001").await.unwrap()["name"], "Long bolt");

    // Tryton refuses edits to a deactivated party. That holds up no other record, and passes when it is active again.
    tryton.send(Method::PUT, &harbour, json!({"active": false})).await;
    erp.send(Method::PATCH, &format!("Customers({HARBOUR})"), json!({"Name": "Harbour", "ModifiedAt": timestamp()}))
        .await;
    erp.send(Method::PATCH, "Products('P-003')", json!({"Name": "Short bolt", "ModifiedAt": timestamp()})).await;
    project.call(&["run", "--all"]).exits(3);
    let [entry]: [Value; 1] = project.list(&["queue", "list"]).try_into().unwrap();
    assert_eq!(entry["key"], HARBOUR);
    assert!(entry["error"].as_str().unwrap().contains("not allowed to modify"), "{entry}");
    assert_eq!(template(&tryton, "P-003").await.unwrap()["name"], "Short bolt");
    tryton.send(Method::PUT, &harbour, json!({"active": true})).await;
    assert_eq!(Run::incremental(&project).counts(), [0, 0, 0, 1]);
    assert_eq!(party(&tryton, HARBOUR).await.unwrap()["name"], "Harbour");

    // A delete, and a product that leaves the filter.
    erp.delete(&format!("Customers({RIVER})")).await;
    erp.send(Method::PATCH, "Products('P-002')", json!({"Released": false, "ModifiedAt": timestamp()})).await;
    assert!(party(&tryton, RIVER).await.is_some());
    let (run, requests) = tryton.during(|| Run::full(&project));
    assert_eq!(run.counts(), [0, 0, 2, 2]);
    assert_eq!(methods(requests), ["DELETE", "DELETE"]);
    assert_eq!((party(&tryton, RIVER).await, template(&tryton, "P-002").await), (None, None));

    let (run, requests) = tryton.during(|| Run::incremental(&project));
    assert_eq!((run.counts(), requests.len()), ([0; 4], 0));
}

#[tokio::test]
async fn verify_finds_and_repairs_just_what_was_changed_in_tryton() {
    let (erp, tryton) = (Server::start("fe-mockserver"), Server::start("tryton"));
    let project = example("odata-to-tryton.yaml", &[(ODATA_URL, erp.url()), (TRYTON_URL, tryton.url())]);
    project.set_secret("TRYTON_TOKEN", tryton.token());
    Run::incremental(&project);
    let verify =
        |flags: &[&str], status| project.call(&[&["verify", "--all", "--json"], flags].concat()).exits(status).json();
    // Tryton's own company and sample products are extra from the start.
    let before = verify(&[], 0);
    assert_eq!([&before["matching"], &before["extra"]], [38, 121]);

    let bolt = format!("{TEMPLATES}/{}", template(&tryton, "P-001").await.unwrap()["id"]);
    tryton.send(Method::PUT, &bolt, json!({"list_price": "0.01", "default_uom": KILOGRAM})).await;
    let nut = format!("{TEMPLATES}/{}", template(&tryton, "P-003").await.unwrap()["id"]);
    tryton.delete(&nut).await;
    let cafe = format!("{PARTIES}/{}", party(&tryton, CAFE).await.unwrap()["id"]);
    tryton.send(Method::PUT, &cafe, json!({"name": "Closed"})).await;
    let river = format!("{PARTIES}/{}", party(&tryton, RIVER).await.unwrap()["id"]);
    tryton.delete(&river).await;
    let changed = [bolt, nut, cafe, river];
    let added = tryton.send(Method::POST, PARTIES, json!({"code": "WALK-IN", "name": "Walk-in"})).await;

    let new_in = |report: &Value| {
        let known = before["records"].as_array().unwrap();
        let new = report["records"].as_array().unwrap().iter().filter(|record| !known.contains(record));
        found(&json!({"records": Vec::from_iter(new)}))
    };
    let (report, requests) = tryton.during(|| verify(&[], 3));
    let extra = format!("extra {}", added["id"]);
    let (river, cafe) = (format!("missing {RIVER}"), format!("differing {CAFE} name"));
    assert_eq!(new_in(&report), [&*river, &cafe, &extra, "differing P-001 list_price", "missing P-003"]);
    assert!(methods(requests).iter().all(|method| method == "GET"));

    let (report, mut requests) = tryton.during(|| verify(&["--repair"], 0));
    assert_eq!(report["repaired"], 4);
    requests.retain(|request| request.method != "GET");
    // A missing record is first updated under its old id, so that it cannot be doubled.
    let path = |method: &str, path: &str| format!("{method} /erp/rest/{path}");
    let sent = BTreeSet::from_iter(requests.iter().map(|it| format!("{} {}", it.method, it.url.path())));
    let creates = [PARTIES, TEMPLATES].map(|model| path("POST", model));
    assert_eq!(sent, changed.iter().map(|record| path("PUT", record)).chain(creates).collect());
    assert_eq!(methods(requests).iter().filter(|method| *method == "POST").count(), 2);
    assert_eq!(template(&tryton, "P-001").await.unwrap()["default_uom"], KILOGRAM);
    assert_eq!(party(&tryton, CAFE).await.unwrap()["name"], "Café Zürich");
    assert!(party(&tryton, RIVER).await.is_some() && party(&tryton, "WALK-IN").await.is_some());

    let after = verify(&[], 0);
    assert_eq!((&after["matching"], new_in(&after)), (&json!(38), vec![extra]));
}

async fn party(tryton: &Server, code: &str) -> Option<Value> {
    with_code(list(tryton, &format!("{PARTIES}?f=code&f=name")).await, code)
}

async fn template(tryton: &Server, code: &str) -> Option<Value> {
    with_code(templates(tryton).await, code)
}

async fn templates(tryton: &Server) -> Vec<Value> {
    list(tryton, &format!("{TEMPLATES}?f=code&f=name&f=list_price&f=default_uom")).await
}

async fn list(tryton: &Server, path: &str) -> Vec<Value> {
    serde_json::from_value(tryton.get(path).await).expect("a list of records")
}

fn with_code(mut records: Vec<Value>, code: &str) -> Option<Value> {
    records.retain(|record| record["code"] == code);
    assert!(records.len() <= 1, "{code} is doubled: {records:?}");
    records.pop()
}

fn methods(requests: Vec<Request>) -> Vec<String> {
    let mut methods: Vec<_> = requests.into_iter().map(|request| request.method).collect();
    methods.sort();
    methods
}
