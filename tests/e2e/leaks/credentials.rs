//! A credential that is typed into the configuration is sent, and shown to nobody who may only read.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{ODATA, Scene, Serving, Setup};

const MAP: &str = "name: '${Name}', password: hunter2-b, login: {apiKey: hunter2-c}, \
    image: 'https://img.example.com/${Code}?access_key=hunter2-d', url_key: '${slug(Name)}', author: Ann, \
    ftp: 'ftp://sync:hunter2-j@files.example.com/x', client_secret: \"${'hunter2-k'}\"";
const TARGET: &str = "upsert: {request: 'PUT /products/${id}?key=hunter2-e', query: {ws_key: hunter2-f}}";

fn config(scene: &Scene, map: &str) -> String {
    let source = "entity: Items, record_url: 'https://erp.example.com/${key}?token=hunter2-g'";
    scene
        .config(Setup { map, target: TARGET, source, ..ODATA })
        .replace("/api'", "/api?access_key=hunter2-a&k=hunter2h1'")
}

#[test]
fn a_token_that_only_reads_sees_no_credential_that_is_written_in_the_file() {
    let scene = Scene::new(ODATA);
    scene.activate(&config(&scene, MAP));
    scene.stock(2);
    let echo = r#"{"message": "hunter2-b is too weak for hunter2-c, hunter2-a, hunter2-e, hunter2-f, hunter2-j and hunter2-k"}"#;
    scene.shop.when(|request| request.path.ends_with("A-001")).then(Fault::reply(422, &[], echo));
    let run = scene.run(&[]).exits(3);
    assert_eq!(scene.products.get("A-000").unwrap()["password"], "hunter2-b");
    assert_eq!(scene.shop.log()[0].request.param("access_key"), Some("hunter2-a"));
    let draft = config(&scene, &format!("{MAP}, more: {{pwd: hunter2-i}}")).replace("hunter2", "hunter2-new");
    scene.draft(draft.replace("name: ", "title: "));

    let token = scene.json(&["token", "create", "reader", "--configuration", "read", "--execution", "read"]);
    let (serving, bearer) = (Serving::start(&scene), format!("Bearer {}", token["token"].as_str().unwrap()));
    let shown = |path: &str| {
        let answer = serving.request("GET", &format!("/api/v1/{path}"), &[("authorization", &bearer)], "");
        assert_eq!(answer.status, 200, "{path}: {}", answer.body);
        assert!(!answer.body.to_string().contains("hunter2"), "{path}: {:#}", answer.body);
        answer.body
    };
    for path in ["config/revisions/2", "config/revisions/3", "routes", "runs", "lanes", "audit", "connections"] {
        shown(path);
    }
    shown(&format!("runs/{}/partitions", run.json()["run"].as_str().unwrap()));
    assert!(shown("plan").to_string().contains("routes.items.map.password"));
    assert_eq!(shown("plan/routes/items?revision=3")["samples"][0]["after"]["password"], "***");
    assert!(shown("routes/items/queue").to_string().contains("*** is too weak"));
    let payload = json!({
        "name": "Item 1", "password": "***", "login": {"apiKey": "***"},
        "image": "https://img.example.com/A-001?access_key=***", "url_key": "item-1", "author": "Ann",
        "ftp": "ftp://sync:***@files.example.com/x", "client_secret": "***"
    });
    assert_eq!(shown("routes/items/trace?key=A-001")["payload"], payload);
}

#[test]
fn an_address_that_cannot_be_reached_is_named_without_its_key() {
    let scene = Scene::new(ODATA);
    scene.erp.when(|_| true).then(Fault::status(403));
    scene.activate(&scene.config(ODATA).replace("/v4'", "/v4/hunter2x7q8w4z6b1?access_key=hunter2&format=json'"));
    for ended in [scene.run(&[]).exits(1), scene.call(&["check", "--connect"]).exits(1)] {
        let all = format!("{}{}", ended.stdout, ended.stderr);
        assert!(
            all.contains("/v4/***/") && all.contains("access_key=***&format=json") && !all.contains("hunter2"),
            "{ended}"
        );
    }
}
