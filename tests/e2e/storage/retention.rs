//! `keep`, the clean-up, and the data of removed routes.

use std::fs;

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::support::{
    Item, ODATA, Project, Scene, Serving, Setup, assert_has, code, end_all_waits, eventually, is_page, objects,
    rewrite, stored,
};

const TWO: &str = "    keep: {versions: 2, days: 0}\n";
const OTHER: &str = "  other: {source: {connection: erp, entity: Items, key: Code}}\n";

/// Five items, and `count` versions of them.
fn with_versions(keep: &str, count: usize) -> Scene {
    let scene = Scene::extended(ODATA, keep);
    scene.stock(5);
    for version in 1..=count {
        scene.items.edit(code(0), json!({"Name": format!("Edition {version}")}));
        scene.sync();
    }
    scene
}

fn versions(project: &Project) -> Vec<u64> {
    project.list(&["versions", "items"]).iter().map(|it| it["version"].as_u64().expect("a number")).collect()
}

fn without_items(scene: &Scene) -> String {
    format!("{}{OTHER}", scene.config(ODATA).split_once("  items:\n").expect("the route").0)
}

/// One round finds what is unused, and the next deletes it.
fn let_hours_pass(project: &Project) {
    for _ in 0..2 {
        end_all_waits(project);
        project.call(&["clean-up"]).exits(0);
    }
}

#[test]
fn runs_alone_remove_versions_past_keep_and_their_files_only_after_the_grace() {
    let scene = with_versions(TWO, 6);
    assert_eq!(versions(&scene), [5, 6]);
    for call in [&["rows", "items", "--version", "4"][..], &["diff", "items", "4", "6"]] {
        let told = ["version 4 of route `items`, partition `nl` is no longer kept; the oldest is 5"];
        assert_eq!(scene.call(call).exits(2).tells(&told).stdout, "");
    }
    assert_eq!(scene.list(&["diff", "items", "5", "6"]).len(), 1);
    let changes = scene.json(&["trace", "items", &code(0)])["versions"].take();
    assert_eq!([&changes[0]["change"], &changes[1]["change"]], ["present", "updated"]);
    scene.call(&["trace", "items", "gone"]).exits(2).tells(&["versions before 5 are no longer kept"]);
    let (files, fifth) = (objects(&scene).len(), scene.call(&["rows", "items", "--version", "5"]).exits(0).stdout);
    assert_eq!(files, 6);
    scene.call(&["clean-up"]).exits(0).prints(&["Nothing is due."]);

    for _ in 0..2 {
        end_all_waits(&scene);
        scene.sync();
    }

    assert!(objects(&scene).len() <= 3, "{:?}", objects(&scene));
    assert_eq!(scene.call(&["rows", "items", "--version", "5"]).exits(0).stdout, fifth);
    scene.assert_in_step();
}

#[test]
fn a_late_file_of_a_worker_that_was_replaced_before_its_first_checkpoint_is_removed() {
    let scene = Scene::with_items(ODATA, 5);
    let_hours_pass(&scene);
    let first_page = scene.erp.when(is_page).once().then(Fault::Hang);
    let replaced = scene.spawn_until(&["run", "items"], &first_page);
    replaced.kill();
    // It saves one before its first request, too soon to be caught there.
    let forget = "DELETE FROM items WHERE collection LIKE 'read#%' AND CAST(name AS TEXT) = 'checkpoint'";
    assert_eq!(stored::open(&scene).execute(forget, []), Ok(1));
    scene.sync();
    let needed = objects(&scene);

    // Had it only stood still, it would now write into its own folder of the same read.
    let segment = scene.path(".erpsync/objects").join(&needed[0]);
    let its_folder = segment.parent().unwrap().with_file_name("1-00000000");
    fs::create_dir(&its_folder).unwrap();
    fs::copy(&segment, its_folder.join("000000.parquet")).unwrap();
    let_hours_pass(&scene);

    assert_eq!(objects(&scene), needed);
    scene.assert_in_step();
}

#[test]
fn young_versions_stay_whatever_their_number_and_serve_applies_a_lowered_keep() {
    let scene = with_versions("    keep: {versions: 1}\n", 4);
    let_hours_pass(&scene);
    assert_eq!(versions(&scene), [1, 2, 3, 4]);
    rewrite(&scene, |item| {
        if item.collection.starts_with("versions#") && item.value["record"]["number"] == 1 {
            item.value["record"]["created_at"] = json!("2001-01-01T00:00:00Z");
        }
    });
    let_hours_pass(&scene);
    assert_eq!(versions(&scene), [2, 3, 4]);

    let _serving = Serving::start(&scene);
    scene.activate_as_planned(scene.config(ODATA) + "    keep: {versions: 1, days: 0}\n", "`keep` is lowered");
    eventually("only the ready version is left", || (versions(&scene) == [4]).then_some(()));
    scene.assert_in_step();
}

#[test]
fn old_runs_audit_entries_and_configurations_go_and_leave_nothing_behind() {
    let scene = with_versions("", 3);
    scene.draft(scene.config(Setup { map: "a: b", ..ODATA }));
    scene.activate(&scene.config(ODATA));
    let old = scene.list(&["runs"])[0]["run"].as_str().unwrap().to_owned();
    rewrite(&scene, |item| match item.collection.split('#').next().unwrap() {
        "runs" => item.value["record"]["created_at"] = json!("2001-01-01T00:00:00Z"),
        "results" => item.value["record"]["ended_at"] = json!("2001-01-01T00:00:00Z"),
        "audit" => item.name.replace_range(..4, "0000"),
        _ => {}
    });
    end_all_waits(&scene);

    let young = scene.run(&[]).exits(0).json()["run"].take();

    assert_eq!(Vec::from_iter(scene.list(&["runs"]).iter().map(|it| &it["run"])), [&young]);
    assert_eq!(Vec::from_iter(scene.list(&["audit"]).iter().map(|it| &it["run"])), [&young]);
    scene.call(&["cancel", &old]).exits(2).tells(&["runs are kept for 30 days"]);
    let names = |kind: &str| -> Vec<String> {
        let of_kind = stored::items(&scene).into_iter().filter(|item| item.collection.starts_with(kind));
        of_kind.map(|item| format!("{} {}", item.collection, item.name)).collect()
    };
    assert!([names("run#"), names("tickets#")].concat().iter().all(|name| name.contains(young.as_str().unwrap())));
    assert_eq!(names("results#").len(), 2);
    // The draft that was never active is gone, and what `rollback` goes back to stays.
    assert_eq!(
        names("config"),
        [1, 2, 4]
            .map(|it| format!("config {it:010}#000"))
            .into_iter()
            .chain(["config revisions".into()])
            .collect::<Vec<_>>()
    );
    scene.call(&["rollback"]).exits(0);
}

#[test]
fn the_file_of_a_large_record_stays_while_it_waits_and_goes_once_it_is_in_a_version() {
    let project = Project::with("version: 1\nroutes:\n  orders: {source: {push: true, key: Id}}\n");
    let record = json!({"Id": 1, "Note": "x".repeat(60_000)});
    let handed = || objects(&project).iter().filter(|path| path.starts_with("rows/orders/handed")).count();
    project.call_with_input(&["push", "orders"], &record.to_string()).exits(0);
    let_hours_pass(&project);
    assert_eq!(handed(), 1);

    project.call(&["run", "orders"]).exits(0);
    let_hours_pass(&project);

    assert_eq!((handed(), project.rows("orders")), (0, vec![record]));
}

#[test]
fn a_partition_that_cannot_be_cleaned_up_is_named_and_holds_up_no_other() {
    let scene = with_versions("", 3);
    scene.activate(&format!("{}{TWO}{}", scene.config(ODATA), OTHER.replace("}}", "}, keep: {versions: 1, days: 0}}")));
    rewrite(&scene, |item| {
        if item.collection == "versions#items#nl" && item.value["record"]["number"] == 1 {
            item.value["format"] = json!(2);
        }
    });
    scene.call(&["run", "other"]).exits(0);
    scene.items.edit(code(1), json!({"Name": "Axe"}));

    scene.call(&["run", "other"]).exits(0).tells(&["warning: clean-up failed", "versions#items#nl"]);

    assert_eq!(scene.list(&["versions", "other"]).len(), 1);
    scene.call(&["clean-up"]).exits(1).tells(&["needs a newer erpsync"]);
}

#[test]
fn a_removed_route_keeps_its_data_and_goes_on_from_it_when_it_is_back() {
    let scene = with_versions("", 3);
    scene.activate(&(scene.config(ODATA) + TWO));
    scene.activate_as_planned(
        without_items(&scene),
        "Route items is removed. Its data is kept until `erpsync purge items`",
    );
    let_hours_pass(&scene);
    assert_has(&scene.json(&["removed"])[0], json!({"route": "items", "partitions": 1, "rows": 5, "purging": false}));

    scene.activate_as_planned(scene.config(ODATA), "goes on from the data that was kept");
    scene.take_writes();
    scene.items.edit(code(1), json!({"Name": "Axe"}));
    scene.catch_up();

    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001"]);
    assert_eq!(versions(&scene), [1, 2, 3, 4]);
    scene.call(&["removed"]).exits(0).prints(&["No removed route holds data."]);
}

#[test]
fn a_purge_removes_all_of_a_removed_route_and_touches_no_other_route_or_system() {
    let scene = with_versions(OTHER, 2);
    scene.call(&["run", "--all"]).exits(0);
    // Links in a second target, a record that fails, one that is skipped, and a look-up in the other route.
    let moved = Setup { map: "n: '${lookup(\"other\", Code).Name}'", target: "create: POST /orders", ..ODATA };
    scene.activate(&format!("{}    skip: ${{Code == 'A-003'}}\n{OTHER}", scene.config(moved)));
    scene.orders.refuse("no", |order| order["n"] == "Item 2");
    scene.run(&[]).exits(3);
    scene.call(&["purge", "items"]).exits(2).tells(&["is in the active configuration"]);
    scene.call(&["purge", "itmes"]).exits(2).tells(&["no data of a route `itmes` is kept"]);
    scene.activate(&without_items(&scene));
    let (rows, _) = (scene.rows("other"), (scene.erp.take_log(), scene.shop.take_log()));

    scene.call(&["purge", "items"]).exits(0).prints(&["Route items is purged: 5 rows in 1 partition."]);

    let mut left = stored::items(&scene);
    left.retain(|item| !["audit", "config"].contains(&&*item.collection) && format!("{item:?}").contains("items"));
    assert!(matches!(&left[..], [run] if run.value["record"]["routes"] == json!(["items", "other"])), "{left:#?}");
    assert!(!scene.path(".erpsync/objects/rows/items").exists());
    assert!(scene.erp.take_log().is_empty() && scene.shop.take_log().is_empty());
    assert_eq!((scene.rows("other"), scene.list(&["removed"])), (rows, Vec::<Value>::new()));
    assert_has(&scene.json(&["audit"])[0], json!({"action": "purged", "detail": "items"}));

    scene.activate(&scene.config(ODATA));
    assert_has(&scene.sync(), json!({"version": 1, "actual": "copy", "inserted": 5}));
    assert_eq!(scene.take_writes().len(), 5);
}

#[test]
fn records_that_look_up_a_purged_route_follow_it_when_it_is_back() {
    let scene = with_versions(OTHER, 1);
    scene.call(&["run", "other"]).exits(0);
    scene.activate(&(scene.config(Setup { map: "n: '${lookup(\"other\", Code).Name}'", ..ODATA }) + OTHER));
    scene.call(&["remap", "items"]).exits(0);
    scene.activate(&scene.config(ODATA));
    scene.call(&["purge", "other"]).exits(0);
    scene.call(&["rollback"]).exits(0);
    scene.items.edit(code(1), json!({"Name": "Axe"}));
    scene.take_writes();

    scene.call(&["run", "other"]).exits(0);
    scene.call(&["queue", "sync", "items"]).exits(0);

    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001"]);
}

#[test]
fn a_purge_waits_for_a_run_to_be_cancelled_and_an_unfinished_one_keeps_the_name_taken() {
    let scene = with_versions("", 1);
    let hold = scene.erp.when(is_page).once().then(Fault::Hang);
    let running = scene.spawn_until(&["run", "items"], &hold);
    // `cancel` does not wait as long as a killed worker's lease lasts.
    let is_free = |item: &Item| item.name == "lease" && item.value["record"]["expires_at"].is_null();
    eventually("the run rests", || {
        stored::items(&scene).into_iter().find(|it| it.collection.starts_with("run#") && is_free(it))
    });
    running.kill();
    let run = scene.list(&["runs"])[0]["run"].as_str().unwrap().to_owned();
    scene.activate(&without_items(&scene));
    scene.call(&["purge", "items"]).exits(2).tells(&[&format!("erpsync cancel {run}")]);
    scene.call(&["cancel", &run]).exits(0);

    // A link that leads to itself cannot be listed.
    let segment = scene.path(".erpsync/objects").join(&objects(&scene)[0]);
    let obstacle = segment.with_file_name("loop");
    std::os::unix::fs::symlink(".", &obstacle).unwrap();
    scene.call(&["purge", "items"]).exits(1).tells(&["the purge has stopped"]);
    assert_eq!(scene.json(&["removed"])[0]["purging"], true);
    scene.call(&["rollback"]).exits(2).tells(&["route `items` is being purged"]);

    fs::remove_file(obstacle).unwrap();
    scene.call(&["purge", "items"]).exits(0);
    scene.call(&["clean-up"]).exits(0);
    assert!(objects(&scene).is_empty());
    scene.call(&["rollback"]).exits(0);
    assert_eq!(scene.sync()["version"], 1);
}
