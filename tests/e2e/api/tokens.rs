//! Tokens, and what the API answers with and without them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::support::{JsonResponse, ODATA, Project, Scene, Serving, assert_has, create_token, eventually, files_in};

const CONFIGURE: &str = "configuration `full`";
const READ: &str = "execution `read`";
const EXECUTE: &str = "execution `full`";
const PLAN: &str = "configuration `read` and execution `read`";
const REVIEW: &str = "configuration `read`";
const EITHER: &str = "configuration `read` or execution `read`";

const ENDPOINTS: [(&str, &str, &str); 52] = [
    ("POST", "/clean-up", EXECUTE),
    ("GET", "/removed-routes", EITHER),
    ("POST", "/routes/items/purge", CONFIGURE),
    ("GET", "/config/revisions", REVIEW),
    ("GET", "/config/revisions/1", REVIEW),
    ("GET", "/audit", EITHER),
    ("GET", "/routes/items/diff", READ),
    ("GET", "/records", READ),
    ("GET", "/lanes", READ),
    ("PUT", "/config", CONFIGURE),
    ("POST", "/config/check", CONFIGURE),
    ("POST", "/config/activate", CONFIGURE),
    ("POST", "/config/rollback", CONFIGURE),
    ("PUT", "/secrets/KEY", CONFIGURE),
    ("GET", "/connections", EITHER),
    ("POST", "/connections/erp/subscribe", CONFIGURE),
    ("POST", "/connections/erp/consent", CONFIGURE),
    ("GET", "/connections/erp/consent", CONFIGURE),
    ("PUT", "/connections/erp/consent", CONFIGURE),
    ("GET", "/tokens", CONFIGURE),
    ("POST", "/tokens", CONFIGURE),
    ("DELETE", "/tokens/other", CONFIGURE),
    ("GET", "/runs", READ),
    ("POST", "/runs", EXECUTE),
    ("GET", "/runs/1", READ),
    ("GET", "/runs/1/partitions", READ),
    ("POST", "/runs/1/nudge", EXECUTE),
    ("POST", "/runs/1/cancel", EXECUTE),
    ("GET", "/routes", READ),
    ("POST", "/routes/items/runs", EXECUTE),
    ("POST", "/routes/items/resume", EXECUTE),
    ("POST", "/routes/items/pause", EXECUTE),
    ("GET", "/routes/items/partitions", READ),
    ("GET", "/routes/items/versions", READ),
    ("GET", "/routes/items/rows", READ),
    ("GET", "/routes/items/export", READ),
    ("GET", "/routes/items/queue", READ),
    ("POST", "/routes/items/queue/retry", EXECUTE),
    ("POST", "/routes/items/queue/skip", EXECUTE),
    ("GET", "/routes/items/trace", READ),
    ("PUT", "/routes/items/link", EXECUTE),
    ("DELETE", "/routes/items/link", EXECUTE),
    ("POST", "/routes/items/links/keep", EXECUTE),
    ("POST", "/routes/items/links/reset", EXECUTE),
    ("POST", "/routes/items/records", EXECUTE),
    ("POST", "/routes/items/records/check", EXECUTE),
    ("GET", "/routes/items/webhooks", READ),
    ("POST", "/routes/items/webhooks/assume-live", EXECUTE),
    ("GET", "/webhooks", READ),
    ("GET", "/queues", READ),
    ("GET", "/plan", PLAN),
    ("GET", "/plan/routes/items", PLAN),
];

fn folder_holds(folder: &Path, text: &str) -> bool {
    let read = |file| std::fs::read(folder.join(file)).expect("a file");
    files_in(folder).into_iter().any(|file| String::from_utf8_lossy(&read(file)).contains(text))
}

#[test]
fn no_path_under_api_answers_without_a_valid_token() {
    let project = Project::empty();
    let serving = Serving::start(&project);
    let token = create_token(&project, "full", "full");
    let known = ENDPOINTS.map(|(_, path, _)| format!("/api/v1{path}"));
    let unknown = ["/api", "/api/", "/api/v2/runs", "/api/v1/nothing", "/api//v1/runs"];
    for path in known.iter().map(String::as_str).chain(unknown) {
        for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
            assert_eq!(serving.request(method, path, &[], "").status, 401, "{method} {path}");
        }
    }
    for wrong in [format!("Bearer {token}0"), format!("Basic {token}"), "Bearer".to_owned(), token.clone()] {
        let answer = serving.request("GET", "/api/v1/runs", &[("authorization", &wrong)], "");
        assert_eq!((answer.status, answer.body["error"].is_string()), (401, true));
    }
    assert_eq!(serving.call(&token, "GET", "/runs", "").status, 200);
    assert_eq!(["/healthz", "/nothing"].map(|path| serving.request("GET", path, &[], "").status), [200, 404]);

    let mut stream = TcpStream::connect(serving.url().trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(b"PUT /api/v1/config HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1000\r\n\r\n").unwrap();
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).expect("the answer does not wait for the body");
    assert_eq!(&status_line, b"HTTP/1.1 401");
}

#[test]
fn each_endpoint_needs_its_permission_and_no_other() {
    let scene = Scene::new(ODATA);
    let serving = Serving::start(&scene);
    let tokens: [(&str, &str, &[&str]); 6] = [
        ("none", "none", &[]),
        ("read", "none", &[REVIEW, EITHER]),
        ("full", "none", &[CONFIGURE, REVIEW, EITHER]),
        ("none", "read", &[READ, EITHER]),
        ("read", "read", &[READ, PLAN, REVIEW, EITHER]),
        ("read", "full", &[READ, EXECUTE, PLAN, REVIEW, EITHER]),
    ];
    for (configuration, execution, has) in tokens {
        let token = create_token(&scene, configuration, execution);
        for (method, path, needs) in ENDPOINTS {
            let JsonResponse { status, body } = serving.call(&token, method, path, "");
            let case = format!("{configuration}/{execution}: {method} {path}: {status} {body}");
            if has.contains(&needs) {
                assert!(
                    [200, 400, 404].contains(&status) && body["error"] != "nothing is known by that name",
                    "{case}"
                );
            } else {
                assert!(status == 403 && body["error"].as_str().unwrap().contains(needs), "{case}");
            }
        }
    }
}

#[test]
fn a_token_is_shown_once_stored_as_a_hash_and_ends_when_revoked() {
    let project = Project::empty();
    let token = create_token(&project, "none", "read");
    let random = token.strip_prefix("erpsync_").unwrap();
    assert_eq!(random.len(), 64);
    assert!(folder_holds(&project.path(".erpsync"), "none-read") && !folder_holds(&project.path(".erpsync"), random));
    project.call(&["token", "create", "none-read", "--execution", "full"]).exits(2).tells(&["already"]);
    project.call(&["token", "create", "two words", "--execution", "full"]).exits(2).tells(&["name"]);
    project.call(&["token", "create", "powerless"]).exits(2).tells(&["--execution"]);
    let listed = project.json(&["token", "list"]);
    assert_has(&listed[0], json!({"name": "none-read", "configuration": "none", "execution": "read"}));
    assert!(listed[1].is_null() && !listed.to_string().contains(random));

    let serving = Serving::start(&project);
    assert_eq!(serving.call(&token, "GET", "/runs", "").status, 200);
    project.call(&["token", "revoke", "none-read"]).exits(0);
    project.call(&["token", "revoke", "none-read"]).exits(2);
    let successor = create_token(&project, "none", "read");
    assert_eq!([token, successor].map(|token| serving.call(&token, "GET", "/runs", "").status), [401, 200]);
}

#[test]
fn a_run_is_accepted_and_a_bad_request_is_refused_in_json() {
    let scene = Scene::with_items(ODATA, 2);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "full", "full"));
    for (method, path, body, status) in [
        ("POST", "/routes/items/runs", "{", 400),
        ("POST", "/routes/items/runs", r#"{"type": "sideways"}"#, 422),
        ("POST", "/routes/other/runs", "{}", 404),
        ("POST", "/routes/items/queue/skip", "{}", 400),
        ("POST", "/routes/items/queue/retry", r#"{"key": "A-000"}"#, 422),
        ("PUT", "/routes/items/link", r#"{"key": "A-000"}"#, 422),
        ("GET", "/routes/items/queue?status=odd", "", 400),
        ("GET", "/routes/items/trace?key=", "", 400),
        ("GET", "/runs?limit=many", "", 400),
        ("GET", "/runs/%FF", "", 400),
        ("DELETE", "/runs", "", 405),
        ("GET", "/nothing", "", 404),
        ("PUT", "/secrets/KEY", r#""bare-secret""#, 400),
    ] {
        let answer = serving.call(&token, method, path, body);
        assert_eq!(answer.status, status, "{method} {path}");
        assert!(!answer.body["error"].as_str().unwrap().contains("bare-secret"));
    }

    let started = serving.call(&token, "POST", "/routes/items/runs", r#"{"type":"full"}"#);
    assert_eq!((started.status, &started.body["type"]), (202, &json!("full")));
    let run = format!("/runs/{}", started.body["run"].as_str().unwrap());
    eventually("it ends", || (serving.call(&token, "GET", &run, "").body["state"] == "succeeded").then_some(()));
    scene.assert_in_step();
}
