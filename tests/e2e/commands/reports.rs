//! What the commands tell of many companies, their loops and their drift.

use erpsync_sandbox::TimestampStyle;
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, code, item, items};

const TRICKLED: Setup<'static> = Setup {
    erp: "webhook: {scheme: token, secret: '${secrets.HOOK}'}",
    source: "entity: Items, approach: trickle",
    target: "",
    ..ODATA
};

#[test]
fn quiet_companies_share_a_line_of_text_and_json_gives_each_in_order() {
    let names: Vec<String> = (0..24).map(|number| format!("c{number:02}")).collect();
    let scene = Scene::new(Setup { partitions: &names.join(", "), ..TRICKLED });
    let tables: Vec<_> = names.iter().map(|name| scene.erp.table(name, items(TimestampStyle::Zoned))).collect();
    tables.iter().for_each(|table| table.put(item(0)));
    scene.sync();
    for name in names.iter().take(2) {
        assert_eq!(scene.json(&["webhooks", "assume-live", "--partition", name])[0]["partitions"], 1);
    }
    tables[7].put(item(1));

    let fallback = "22 × incremental instead of trickle, since no event has arrived yet";
    let ended = scene.call(&["run", "items"]).exits(0).prints(&["c07", "unchanged in 21", "in 2 partitions: trickle."]);
    assert_eq!(ended.stdout.lines().count(), 6, "{ended}");
    scene.call(&["runs"]).exits(0).prints(&[fallback, "2 × trickle"]);
    let results = scene.run(&[]).exits(0).json()["partitions"].take();
    assert_eq!(Vec::from_iter(results.as_array().unwrap().iter().map(|it| it["partition"].as_str().unwrap())), names);

    scene.call(&["webhooks", "assume-live"]).exits(0).prints(&["Route items is assumed live in 24 partitions."]);
    assert_eq!(scene.call(&["run", "items"]).exits(0).stdout.lines().count(), 2);
}

#[test]
fn a_run_and_the_status_tell_of_drift() {
    let scene = Scene::synced(TRICKLED, 3);
    scene.call(&["webhooks", "assume-live", "items"]).exits(0);
    scene.items.edit_keeping_timestamp(code(1), json!({"Name": "renamed"}));
    let drift = "Drift in route items: events had missed 1 change";
    scene.call(&["run", "items", "--type", "full"]).exits(0).prints(&[&format!("{drift}, in nl.")]);
    scene.call(&["status"]).exits(0).prints(&[drift]);
    assert_has(&scene.partition(), json!({"loop": "live", "missed_by_events": 1}));
    scene.call(&["webhooks", "list"]).exits(0).prints(&["/hooks/erp", "1 change awaits its event"]);
}

#[test]
fn what_a_route_cannot_do_is_refused_with_what_it_would_need() {
    let scene = Scene::new(ODATA);
    assert_eq!(scene.json(&["webhooks", "list"]), json!([]));
    scene.call(&["webhooks", "assume-live"]).exits(2).tells(&["no route collects events"]);
    scene.call(&["webhooks", "assume-live", "items"]).exits(2).tells(&["collects no events"]);
    scene.call(&["webhooks", "list", "item"]).exits(2).tells(&["no route `item`"]);
    scene.call_with_input(&["push", "items"], "{}").exits(2).tells(&["source.push: true"]);
    scene.call(&["run", "items", "--type", "drain"]).exits(2).tells(&["no queue to drain"]);
    scene.call(&["run", "items", "--max-items", "5"]).exits(2).tells(&["--type drain"]);
}
