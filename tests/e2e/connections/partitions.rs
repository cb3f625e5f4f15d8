//! Many companies on one connection.

use erpsync_sandbox::{Fault, TimestampStyle};
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, item, items};

#[test]
fn one_failing_partition_stops_no_other() {
    let names: Vec<String> = (0..60).map(|number| format!("c{number:02}")).collect();
    let target = "id: '${partition}-${key}', upsert: 'PUT /products/${id}'";
    let scene = Scene::new(Setup { partitions: &names.join(", "), erp: "limits: {concurrency: 3}", target, ..ODATA });
    for name in &names {
        scene.erp.table(name, items(TimestampStyle::Zoned)).put(item(0));
    }
    let broken = scene.erp.when(|request| request.path.starts_with("/c07/")).then(Fault::status(403));

    let report = scene.run(&[]).exits(1).tells(&["partition `c07`", "403"]).json();
    assert_has(&report["totals"], json!({"partitions": 60, "failed_partitions": 1, "inserted": 59, "delivered": 59}));
    assert_eq!(report["partitions"].as_array().unwrap().len(), 60);
    assert_eq!((scene.products.len(), scene.rows("items").len()), (59, 59));
    assert!(scene.erp.peak_concurrency() <= 3);
    assert_has(&scene.json(&["status"])[0]["partitions"], json!({"ready": 59, "failed": 1}));
    let failed = scene.list(&["partitions", "items", "--state", "failed"]);
    assert!(matches!(&failed[..], [only] if only["partition"] == "c07"), "{failed:?}");

    broken.clear();
    scene.erp.take_log();
    assert_has(&scene.run(&["--partition", "c07"]).exits(0).json()["totals"], json!({"partitions": 1, "delivered": 1}));
    assert!(scene.erp.log().iter().all(|line| line.request.path.starts_with("/c07/")));
    assert!(scene.products.get("c07-A-000").is_some());
}

#[test]
fn rows_come_from_every_partition_whatever_order_the_file_lists_them_in() {
    let scene = Scene::with_items(Setup { partitions: "nl, be, '10', '9'", target: "", ..ODATA }, 1);
    for (number, name) in ["be", "10", "9"].into_iter().enumerate() {
        scene.erp.table(name, items(TimestampStyle::Zoned)).put(item(number + 1));
    }
    scene.sync();
    assert_eq!(scene.rows("items").len(), 4);
    assert_eq!(scene.list(&["partitions", "items"]).len(), 4);
    assert_eq!(scene.list(&["versions", "items"]).len(), 4);
    assert_eq!(scene.list(&["rows", "items", "--partition", "nl"]), scene.items.rows());
}
