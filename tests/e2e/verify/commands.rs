//! What the commands print about verifications, also on a deployment.

use serde_json::{Value, json};

use super::{READABLE, found, tamper, verify};
use crate::support::{Project, Scene, Serving, assert_has, code, create_token};

#[test]
fn the_text_has_the_first_records_and_nothing_that_steers_a_terminal() {
    let scene = Scene::delivered(READABLE, 4);
    tamper(&scene);
    scene.products.edit(code(3), json!({"name": "\u{1b}[2J\u{9b}31m\u{202e}"}));
    (0..25).for_each(|number| scene.products.insert(number, json!({"sku": format!("Y\u{1b}[{number}m")})));
    let text = scene.call(&["verify", "items"]).exits(3).prints(&[
        "differing  name   \"Item 1\"  \"Edited\"",
        "and 9 more records; --json has all.",
        "needs attention: 1 matching, 2 differing, 1 missing, 26 extra.",
    ]);
    let json = verify(&scene, &[]).exits(3);
    assert_eq!(found(&json.json()).len(), 29);
    for ended in [text, json, scene.call(&["trace", "items", "A-003"]), scene.call(&["plan", "--connect"])] {
        assert!(!ended.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{ended}");
    }
    scene.call(&["verify", "items", "--repair"]).exits(0).prints(&["missing, repaired", "26 extra, 3 repaired."]);
    scene.call(&["runs"]).exits(0).prints(&["  repair  ", "  verify  ", "  preview  ", "2 differing, 1 missing"]);
    assert_has(&scene.json(&["audit"])[0], json!({"action": "started", "detail": "repair of items"}));
}

#[test]
fn trace_and_status_tell_sent_from_verified() {
    let scene = Scene::delivered(READABLE, 4);
    let trace = |key| scene.call(&["trace", "items", key]).exits(0);
    tamper(&scene);
    trace("A-001").prints(&["It was sent with the present payload", "has not been verified"]);
    let status = scene.json(&["status"])[0].take();
    assert!(status["sent_at"].is_string() && status["verified"].is_null(), "{status}");

    verify(&scene, &[]).exits(3);
    trace("A-000").prints(&["the target had the present payload", ", matching"]);
    trace("A-001").prints(&["the target differed in `name`", "name   \"Item 1\"  \"Edited\""]);
    trace("A-002").prints(&["the target did not have it"]);
    assert_has(&scene.json(&["status"])[0]["verified"], json!({"matching": 2, "differing": 1, "missing": 1}));
    scene.call(&["status"]).exits(0).prints(&[
        "SENT",
        "VERIFIED",
        "found 2 matching, 1 differing, 1 missing, 1 extra.",
    ]);

    verify(&scene, &["--repair"]).exits(0);
    trace("A-001").prints(&["the target had the present payload"]);
    scene.items.edit(code(0), json!({"Name": "Newer"}));
    scene.sync();
    assert_has(&scene.json(&["trace", "items", "A-000"]), json!({"verified_at": null, "mismatch": null}));
}

#[test]
fn a_deployment_verifies_and_gives_its_findings_in_parts() {
    let scene = Scene::delivered(READABLE, 4);
    tamper(&scene);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "read", "full"));
    let laptop = Project::with_token(&token);
    let report = verify(&laptop, &["--url", serving.url()]).exits(3).json();
    assert_eq!(found(&report), ["differing A-001 name", "missing A-002", "extra X"]);
    laptop.call(&["plan", "--connect", "--url", serving.url()]).exits(0).prints(&["1 would be overwritten"]);

    for path in [format!("/runs/{}/findings", report["run"].as_str().unwrap()), "/routes/items/findings".into()] {
        let (mut records, mut after) = (Vec::new(), String::new());
        loop {
            let part = serving.call(&token, "GET", &format!("{path}?limit=1{after}"), "").body;
            records.extend(part["items"].as_array().expect("a list").iter().cloned());
            let Some(next) = part["next"].as_str() else { break };
            after = format!("&after={}", String::from_iter(url::form_urlencoded::byte_serialize(next.as_bytes())));
        }
        assert_eq!(Value::from(records), report["records"]);
        let missing = serving.call(&token, "GET", &format!("{path}?state=missing"), "").body;
        assert_eq!(missing["items"], json!([report["records"][1]]));
        for wrong in ["state=matching", "after=nonsense"] {
            assert_eq!(serving.call(&token, "GET", &format!("{path}?{wrong}"), "").status, 400);
        }
    }
    let reader = Project::with_token(&create_token(&scene, "none", "read"));
    verify(&reader, &["--url", serving.url()]).exits(2).tells(&["execution `full`"]);
}
