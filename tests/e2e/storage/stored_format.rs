//! The data folder in `tests/data/format-1`, which every release must open and go on from.

use std::fs;
use std::path::{Path, PathBuf};

use erpsync_sandbox::{Erp, Shop, TimestampStyle};
use serde_json::{Value, json};

use crate::support::{
    FIND_CREATE_UPDATE, NOW, Project, Scene, Serving, assert_has, code, end_all_waits, files_in, items, rewrite, stored,
};

/// The folder has only the hash of its token. The test puts that of this one in its place.
const TOKEN: (&str, &str) = ("erpsync_example", "43f6b95e2303a38de4171343916f03aab73b909d66e1580bfef15a2bb0e1419d");

fn committed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/format-1")
}

pub(crate) fn copy(from: &Path, to: &Path, files: impl IntoIterator<Item = PathBuf>) {
    for file in files {
        fs::create_dir_all(to.join(&file).parent().expect("a folder")).expect("the folder is made");
        fs::copy(from.join(&file), to.join(&file)).expect("the file is copied");
    }
}

/// The ports are secrets, so that none is stored, and the systems count as the same ones on any.
fn config() -> String {
    format!(
        "version: 1
connections:
  erp: {{type: odata, url: 'http://127.0.0.1:${{secrets.ERP_PORT}}/${{partition}}/odata/v4', partitions: [nl]}}
  shop: {{type: rest, url: 'http://127.0.0.1:${{secrets.SHOP_PORT}}/api'}}
routes:
  items:
    source: {{connection: erp, entity: Items, key: Code, changed: ModifiedAt}}
    map: {{Code: '${{Code}}', Name: '${{Name}}'}}
    target: {{connection: shop, {FIND_CREATE_UPDATE}}}
  sales:
    source: {{push: true, key: Id}}
    refresh: [{{route: items, keys: '${{Item}}'}}]
"
    )
}

fn scene() -> Scene {
    let (erp, shop, mut project) = (Erp::start().expect("the ERP"), Shop::start().expect("the shop"), Project::empty());
    erp.clock().set(NOW);
    for (name, url) in [("ERPSYNC_SECRET_ERP_PORT", erp.url()), ("ERPSYNC_SECRET_SHOP_PORT", shop.url())] {
        project.set_variable(name, url.rsplit_once(':').expect("a port").1);
    }
    let (products, orders) = (shop.with_client_ids("products"), shop.with_assigned_ids("orders"));
    orders.refuse("this name is taken", |record| record["Name"] == "Refused");
    let scene = Scene { items: erp.table("nl", items(TimestampStyle::Zoned)), erp, shop, products, orders, project };
    scene.stock(30);
    scene
}

/// What happens in the ERP before version 2, before version 3, and before the deletes that are held.
fn edit(scene: &Scene, step: usize) {
    match step {
        0 => scene.items.edit(code(1), json!({"Name": "Axe"})),
        1 => {
            scene.items.delete(code(2));
            scene.items.put(json!({"Code": "B", "Name": "Refused"}));
        }
        _ => (18..30).for_each(|number| scene.items.delete(code(number))),
    }
}

fn sales() -> [Value; 2] {
    let first = format!(r#"{{"Id":1,"Item":"{}","Total":12345678901234567.89}}"#, code(3));
    [serde_json::from_str(&first).expect("JSON"), json!({"Id": 2, "Note": "x".repeat(50_001)})]
}

#[test]
#[ignore = "writes tests/data/format-1; run it through infra/write-data-folder"]
fn write_the_data_folder() {
    let scene = scene();
    scene.activate(&config());
    scene.sync();
    edit(&scene, 0);
    scene.sync();
    edit(&scene, 1);
    scene.run_full().exits(3);
    (0..5).for_each(|_| _ = scene.call(&["queue", "sync"]).exits(3));
    edit(&scene, 2);
    scene.run_full().exits(3);
    scene.call_with_input(&["push", "sales"], &sales()[0].to_string()).exits(0);
    scene.call(&["run", "sales"]).exits(0);
    scene.call_with_input(&["push", "sales"], &sales()[1].to_string()).exits(0);
    scene.call(&["token", "create", "reports", "--execution", "read"]).exits(0);

    let (written, mut files) = (scene.path(".erpsync"), files_in(&scene.path(".erpsync")));
    files.retain(|file| file != Path::new(".gitignore"));
    for file in &files {
        assert!(file == Path::new("store.db") || file.starts_with("objects"), "{file:?}");
        let content = String::from_utf8_lossy(&fs::read(written.join(file)).unwrap()).into_owned();
        for private in [scene.erp.url(), scene.shop.url(), "erpsync_", scene.path("").to_str().unwrap()] {
            assert!(!content.contains(private), "{file:?} holds {private}");
        }
    }
    fs::create_dir_all(committed()).and_then(|()| fs::remove_dir_all(committed())).unwrap();
    copy(&written, &committed(), files);
}

#[test]
fn a_folder_of_format_1_opens_with_all_that_it_holds_and_a_run_goes_on_from_it() {
    let scene = scene();
    copy(&committed(), &scene.path(".erpsync"), files_in(&committed()));
    assert!(stored::items(&scene).iter().all(|item| item.value["format"] == 1));

    // All looking comes before the first run, whose clean-up removes the runs that have grown old by now.
    for (step, version) in ["1", "2", "3"].into_iter().enumerate() {
        assert_eq!(scene.list(&["rows", "items", "--version", version]), scene.items.rows(), "version {version}");
        edit(&scene, step);
    }
    assert_eq!(scene.list(&["diff", "items", "1", "3"]).len(), 3);
    assert_eq!(scene.list(&["rows", "items", "--held"]).len(), 12);
    assert_has(&scene.partition(), json!({"state": "ready", "version": 3, "rows": 30, "held_deletes": 12}));
    let parked = scene.list(&["queue", "list"]);
    assert_eq!(parked.len(), 1);
    assert_has(&parked[0], json!({"key": "B", "status": "failed", "attempts": 6, "parked": true}));
    let inboxes =
        Vec::from_iter(scene.list(&["status"]).iter().map(|it| json!([it["inbox"]["keys"], it["inbox"]["records"]])));
    assert_eq!(inboxes, [json!([1, 0]), json!([0, 1])]);
    assert_eq!(scene.list(&["runs"]).len(), 10);
    assert_eq!(scene.list(&["audit"]).last().unwrap()["action"], "activated");
    let link = scene.json(&["trace", "items", &code(5)])["link"].take();
    assert_eq!(link["current"], true);

    rewrite(&scene, |item| {
        if item.collection == "token-hashes" {
            item.name = TOKEN.1.into();
        }
    });
    let id = link["id"].to_string().replace('"', "");
    scene.orders.insert(&id, json!({"Code": code(5), "Name": "Item 5"}));
    scene.items.edit(code(5), json!({"Name": "Saw"}));
    end_all_waits(&scene);

    let result = scene.run(&[]).exits(3).json()["partitions"][0].take();

    assert_has(&result, json!({"actual": "incremental", "version": 4, "inserted": 0, "updated": 1, "unread": 0}));
    let requests =
        Vec::from_iter(scene.shop.take_log().iter().map(|it| format!("{} {}", it.request.method, it.request.path)));
    assert_eq!(requests, [format!("PUT /api/orders/{id}")]);
    assert_eq!(scene.json(&["status"])[0]["inbox"]["keys"], 0);
    scene.call(&["run", "sales"]).exits(0);
    assert_eq!(scene.rows("sales"), sales());
    scene.call(&["clean-up"]).exits(0);
    assert_eq!(scene.list(&["diff", "items", "1", "4"]).len(), 4);

    let (serving, bearer) = (Serving::start(&scene), format!("Bearer {}", TOKEN.0));
    let status = |path| serving.request("GET", path, &[("authorization", &bearer)], "").status;
    assert_eq!([status("/api/v1/routes"), status("/api/v1/tokens")], [200, 403]);
}
