use reqwest::Method;
use serde_json::{Value, json};

use super::server::Server;
use super::{ODATA_URL, Run, distinct, example, timestamp};
use crate::support::Project;

#[tokio::test]
async fn versions_follow_an_odata_service() {
    let erp = Server::start("fe-mockserver");
    let project = example("odata-replica.yaml", &[(ODATA_URL, erp.url())]);
    project.call(&["check", "--connect"]).exits(0);

    assert_eq!(Run::incremental(&project).counts(), [54, 0, 0, 0]);
    assert_in_step(&project, &erp).await;
    let first = project.call(&["rows", "products"]).exits(0).stdout;
    assert!(first.lines().next().unwrap().contains(r#""Price":22.21"#), "{first}");

    assert_eq!(Run::incremental(&project).counts(), [0; 4]);
    assert_eq!(Run::full(&project).counts(), [0; 4]);
    assert_eq!(project.list(&["versions", "products"]).len(), 1);

    erp.send(Method::PATCH, "Products('P-005')", json!({"Price": 0.07, "ModifiedAt": timestamp()})).await;
    let new = json!({"Code": "P-100", "Name": "Anvil", "Price": 99.99, "Released": true, "ModifiedAt": timestamp()});
    erp.send(Method::POST, "Products", new).await;
    let line = "OrderLines(OrderNo='SO-2',LineNo=10)";
    erp.send(Method::PATCH, line, json!({"Quantity": 21, "ModifiedAt": timestamp()})).await;
    let (run, mut reads) = erp.during(|| Run::incremental(&project));
    assert_eq!(run.counts(), [1, 2, 0, 0]);
    assert_eq!(
        ["products", "customers", "order-lines"].map(|it| run.approach(it)),
        ["incremental", "copy", "incremental"]
    );
    reads.retain(|read| read.url.path().ends_with("/Products"));
    assert_eq!(distinct(&erp.rows_for(reads).await, "Code"), ["P-005", "P-100"]);
    assert_in_step(&project, &erp).await;

    // Only a full run sees deletes, and an edit that moves no timestamp.
    erp.delete("Products('P-010')").await;
    erp.delete(line).await;
    erp.send(Method::PATCH, "Products('P-011')", json!({"Name": "Renamed quietly"})).await;
    assert_eq!(Run::incremental(&project).counts(), [0; 4]);
    assert_eq!(Run::full(&project).counts(), [0, 1, 2, 0]);
    assert_in_step(&project, &erp).await;
    assert_eq!(project.call(&["rows", "products", "--version", "1"]).exits(0).stdout, first);
}

async fn assert_in_step(project: &Project, erp: &Server) {
    for (route, read) in
        [("products", "Products"), ("customers", "Customers?$select=Id,Name"), ("order-lines", "OrderLines")]
    {
        let source: Vec<Value> = serde_json::from_value(erp.get(read).await["value"].take()).expect("a list of rows");
        assert_eq!(comparable(project.rows(route)), comparable(source), "{route}");
    }
}

fn comparable(rows: Vec<Value>) -> Vec<String> {
    let text = |mut row: Value| {
        row.sort_all_objects();
        row.to_string()
    };
    let mut rows: Vec<_> = rows.into_iter().map(text).collect();
    rows.sort();
    rows
}
