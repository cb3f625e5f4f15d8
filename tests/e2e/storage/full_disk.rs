//! Writes that fail for lack of space.
//!
//! A limit on file sizes stands in for a full disk, since it needs no privileges. Writes fail halfway as they do there,
//! but with another error, and files can still be created.

use std::fs;

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::export::pushed;
use crate::support::{FIND_CREATE_UPDATE, ODATA, Project, Scene, Serving, Setup, code, eventually};

/// Enough for the store of a small project, and too little for the rows here.
const ROOM: Option<u64> = Some(1_000_000);
const NO_ROOM_FOR_ROWS: &str = "the data folder has no room for a file of rows: File too large";
const NO_ROOM_IN_STORE: &str = "store.db` cannot be written; a quota or a limit on file sizes may be reached";

/// Text that compresses badly.
fn noise(seed: usize, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    std::iter::repeat_with(|| random.alphanumeric()).take(length).collect()
}

fn records(count: usize, length: usize) -> Vec<Value> {
    (0..count).map(|id| json!({"id": format!("{id:03}"), "text": noise(id, length)})).collect()
}

fn write_lines(project: &Project, records: &[Value]) {
    project.write("orders.jsonl", records.iter().map(|record| format!("{record}\n")).collect::<String>());
}

#[test]
fn a_run_without_room_for_its_rows_keeps_the_version_and_the_position() {
    let mut scene = Scene::synced(ODATA, 4);
    let (rows, position) = (scene.rows("items"), scene.partition()["position"].take());
    (0..4).for_each(|number| scene.items.edit(code(number), json!({"Name": noise(number, 400_000)})));

    scene.project.limit_files(ROOM);
    scene.call(&["run", "items"]).exits(1).tells(&[NO_ROOM_FOR_ROWS, "free some space"]);
    assert_eq!((scene.rows("items"), scene.partition()["position"].take()), (rows, position));

    scene.project.limit_files(None);
    scene.sync_in_step();
}

#[test]
fn a_run_whose_store_fills_during_delivery_creates_no_record_twice() {
    let target = FIND_CREATE_UPDATE;
    let mut scene = Scene::with_items(Setup { target, shop: "settle: 1s, limits: {concurrency: 1}", ..ODATA }, 120);
    // Slow answers make for many small commits.
    scene.shop.when(|_| true).then(Fault::before(|_| std::thread::sleep(std::time::Duration::from_millis(5))));

    scene.project.limit_files(ROOM);
    scene.call(&["run", "items"]).exits(1).tells(&[NO_ROOM_IN_STORE]);
    assert!((1..120).contains(&scene.orders.len()), "the store filled at {} records", scene.orders.len());

    scene.project.limit_files(None);
    scene.sync();
    assert_eq!((0..120).map(|number| scene.orders.find("Code", &code(number)).len()).collect::<Vec<_>>(), [1; 120]);
}

#[test]
fn a_push_without_room_fails_and_can_be_repeated() {
    // Small records wait in the store, and a large one in a file of its own.
    for (records, cause) in [(records(40, 40_000), NO_ROOM_IN_STORE), (records(1, 1_500_000), NO_ROOM_FOR_ROWS)] {
        let mut project = pushed("nl");
        let earlier = json!({"id": "earlier"});
        project.call_with_input(&["push", "orders"], &earlier.to_string()).exits(0);
        write_lines(&project, &records);

        project.limit_files(ROOM);
        let refused = project.call(&["push", "orders", "orders.jsonl"]).exits(1).tells(&[cause]);
        assert!(!refused.stdout.contains("Pushed"), "{refused}");

        project.limit_files(None);
        assert_eq!(project.rows("orders"), std::slice::from_ref(&earlier));
        project.call(&["push", "orders", "orders.jsonl"]).exits(0);
        assert!(project.rows("orders") == [records, vec![earlier]].concat(), "the rows differ from those pushed");
    }
}

#[test]
fn a_webhook_without_room_gets_503_and_every_acknowledged_one_is_kept() {
    let setup = Setup { erp: "webhook: {scheme: token, secret: '${secrets.HOOK}'}", ..ODATA };
    let mut scene = Scene::new(setup);
    scene.activate(&format!("{}    triggers: [{{event: changed}}]\n", scene.config(setup)));
    scene.set_secret("HOOK", "open-sesame");
    scene.load(40);
    scene.call(&["resume", "items"]).exits(0);
    // Only its event can show such a change.
    let rename = |scene: &Scene, serving: &Serving, number| {
        scene.items.edit_keeping_timestamp(code(number), json!({"Name": "renamed"}));
        let event = json!({"entity": "Items", "key": code(number)}).to_string();
        serving.request("POST", "/hooks/erp", &[("authorization", "Bearer open-sesame")], &event).status
    };

    scene.project.limit_files(Some(200_000));
    let serving = Serving::start(&scene);
    let mut answers = (0..40).map(|number| (number, rename(&scene, &serving, number)));
    let (refused, status) = answers.find(|(_, status)| *status != 202).expect("the store fills");
    assert!(status == 503 && refused > 0, "event {refused} got {status}");
    let line = serving.await_line("webhook refused");
    assert!(line["cause"].as_str().is_some_and(|cause| cause.contains(NO_ROOM_IN_STORE)), "{line}");
    serving.kill();

    scene.project.limit_files(None);
    let serving = Serving::start(&scene);
    assert_eq!(rename(&scene, &serving, refused), 202);
    let is_renamed = |number| scene.products.get(code(number)).is_some_and(|it| it["Name"] == "renamed");
    eventually("the shop has every change", || (0..=refused).all(is_renamed).then_some(()));
    scene.assert_in_step();
}

#[test]
fn an_export_without_room_names_the_place_and_leaves_the_earlier_file() {
    let mut project = pushed("nl");
    write_lines(&project, &records(3, 500_000));
    project.call(&["push", "orders", "orders.jsonl"]).exits(0);
    fs::create_dir(project.path("out")).expect("a folder");

    for (file, place) in [("out/a.jsonl", "`out/a.jsonl`"), ("out/a.csv", "/out/`"), ("out/a.parquet", "/out/`")] {
        project.write(file, "earlier");
        project.limit_files(ROOM);
        project.call(&["rows", "orders", "--output", file]).exits(1).tells(&[place, "File too large"]);
        assert_eq!(fs::read_to_string(project.path(file)).expect("the earlier file"), "earlier");
        assert_eq!(fs::read_dir(project.path("out")).expect("the folder").count(), 1, "a part was left");

        project.limit_files(None);
        assert_eq!(project.json(&["rows", "orders", "--output", file])["rows"], 3);
        fs::remove_file(project.path(file)).expect("the export");
    }
}
