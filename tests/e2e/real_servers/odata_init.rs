use reqwest::Method;
use serde_json::json;

use super::server::Server;
use super::{Run, repository, timestamp};
use crate::support::Project;

#[tokio::test]
async fn init_writes_working_routes_from_a_service_and_from_its_saved_metadata() {
    let erp = Server::start("fe-mockserver");
    let (project, saved) = (Project::empty(), repository().join("infra/servers/odata/metadata.xml"));
    project.call(&["init", "--from", erp.url()]).exits(0).prints(&["3 routes, 3 with a change timestamp"]);
    project.call(&["init", "saved.yaml", "--from", saved.to_str().unwrap(), "--service-url", erp.url()]).exits(0);
    let [asked, read] = ["erpsync.yaml", "saved.yaml"].map(|name| std::fs::read_to_string(project.path(name)).unwrap());
    assert_eq!(asked, read);

    project.call(&["apply", "--activate"]).exits(0);
    assert_eq!(Run::incremental(&project).counts(), [54, 0, 0, 0]);
    let line = "OrderLines(OrderNo='SO-2',LineNo=10)";
    erp.send(Method::PATCH, line, json!({"Quantity": 21, "ModifiedAt": timestamp()})).await;
    let run = Run::incremental(&project);
    assert_eq!((run.counts(), run.approach("order-lines")), ([0, 1, 0, 0], &json!("incremental")));
}
