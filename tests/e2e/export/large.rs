//! Exports of many parts, from a deployment.

use std::fs;

use serde_json::{Value, json};

use super::{push, pushed, read_csv, read_parquet};
use crate::support::{ODATA, Project, Scene, Serving, Setup, code, create_token};

/// What a Lambda may answer, with the body as a JSON string.
const LAMBDA_BYTES: usize = 6_000_000;

/// The part that follows `before`, which must fit a Lambda's answer.
fn part_after(serving: &Serving, token: &str, route: &str, before: Option<&Value>) -> Value {
    let after = before.map(|part| ("after", part["next"].as_str().expect("a part follows")));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(after).finish();
    let path = format!("/api/v1/routes/{route}/export?{query}");
    let answer = serving.get_as(token, &path);
    assert_eq!(answer.status, 200, "{}", answer.body);
    assert!(json!(answer.body.to_string()).to_string().len() < LAMBDA_BYTES);
    answer.body
}

#[test]
fn a_deployment_gives_the_same_files_even_of_a_row_that_no_answer_holds() {
    let scene = Scene::new(Setup { target: "", ..ODATA });
    let names = ["short".to_owned(), "é\"xxxxxxxxxxxx".repeat(400_000), "after".to_owned()];
    scene.items.fill(names.len(), |number| json!({"Code": code(number), "Name": names[number]}));
    scene.sync();
    let (token, serving, mut laptop) = (create_token(&scene, "none", "read"), Serving::start(&scene), Project::empty());
    laptop.set_variable("ERPSYNC_TOKEN", &token);

    for file in ["items.jsonl", "items.csv", "items.parquet"] {
        assert_eq!(laptop.json(&["rows", "items", "--output", file, "--url", serving.url()])["rows"], 3);
    }
    scene.call(&["rows", "items", "--output", "items.parquet"]).exits(0);
    assert!(fs::read(laptop.path("items.parquet")).unwrap() == fs::read(scene.path("items.parquet")).unwrap());
    let text = |file| fs::read_to_string(laptop.path(file)).unwrap();
    assert!(read_csv(&text("items.csv"))[1..].iter().map(|row| &row[1]).eq(&names));
    assert!(
        text("items.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).eq(scene.items.rows())
    );
    assert!(read_parquet(&laptop, "items.parquet")[1][1] == format!("\"{}\"", names[1]));

    let first = part_after(&serving, &token, "items", None);
    assert_eq!(part_after(&serving, &token, "items", Some(&first))["items"][0]["piece"]["last"], false);
}

#[test]
fn a_partition_stays_at_the_version_that_its_export_began_with() {
    let project = pushed("nl");
    let rows = (1..=3).map(|id| json!({"id": id, "state": "old", "text": "\\".repeat(600_000)}));
    push(&project, "nl", &Value::from_iter(rows).to_string());
    let (token, serving) = (create_token(&project, "none", "read"), Serving::start(&project));

    let first = part_after(&serving, &token, "orders", None);
    assert_eq!(first["items"][0]["rows"].as_array().unwrap().len(), 2);
    push(&project, "nl", r#"[{"id": 3, "state": "new"}, {"id": 4}]"#);
    let second = part_after(&serving, &token, "orders", Some(&first));
    let (rest, next) = (&second["items"][0], &second["next"]);
    assert_eq!((&rest["version"], &rest["rows"][0]["row"]["state"], next), (&json!(1), &json!("old"), &Value::Null));
    assert_eq!(rest["rows"].as_array().unwrap().len(), 1);
}
