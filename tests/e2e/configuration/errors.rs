//! A wrong configuration is reported with its line and a fix, and a file from a Windows editor is accepted.

use serde_json::json;

use crate::support::{ODATA, Project, Scene, assert_has};

const VALID: &str = "version: 1
connections:
  erp:
    type: odata
    url: https://erp.example.com/odata
routes:
  items:
    source:
      connection: erp
      entity: Items
      key: Code
    map:
      price: ${round(Price, 2)}
";

fn as_notepad_saves(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn a_mistake_exits_2_with_its_line_and_fix() {
    let mistakes = [
        ("url:", "ulr:", 5, "did you mean `url`?"),
        ("connection: erp", "connection: epr", 9, "did you mean `erp`?"),
        ("round(", "ronud(", 13, "round"),
        ("      key", "\tkey", 11, "spaces"),
    ];
    let project = Project::empty();
    for (right, wrong, line, help) in mistakes {
        let text = VALID.replace(right, wrong);
        for text in [as_notepad_saves(&text), text] {
            project.check_file(text).exits(2).tells(&[&format!("erpsync.yaml:{line}:"), help]);

            let refusal = project.call(&["apply", "--activate", "--json"]).exits(2).json();
            assert!(refusal["error"].is_string(), "{refusal}");
            assert_has(&refusal["problems"][0], json!({"file": "erpsync.yaml", "line": line}));
            assert!(refusal["problems"][0]["mend"].as_str().unwrap().contains(help), "{refusal}");
        }
    }
    assert!(!project.path(".erpsync").exists());
}

#[test]
fn a_file_that_is_missing_empty_or_no_text_exits_2() {
    let project = Project::empty();
    project.call(&["check"]).exits(2).tells(&["erpsync.yaml"]);
    for content in [&b""[..], b"\xff\x00\xfe\x80", b"[1, 2]"] {
        project.check_file(content).exits(2).tells(&["erpsync.yaml"]);
    }
}

#[test]
fn a_refused_file_leaves_the_active_configuration_at_work() {
    let scene = Scene::with_items(ODATA, 2);
    scene.write("erpsync.yaml", "version: 2");
    scene.call(&["apply", "--activate"]).exits(2);
    scene.sync_in_step();
}

#[test]
fn a_file_from_a_windows_editor_works_like_a_clean_one() {
    let scene = Scene::with_items(ODATA, 2);
    let windows = as_notepad_saves(&scene.config(ODATA));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    scene.sync();
    for content in [windows.into_bytes(), utf16] {
        scene.write("erpsync.yaml", content);
        assert_has(&scene.json(&["apply", "--activate"]), json!({"active": true, "warnings": []}));
        scene.items.edit("A-000", json!({"Name": format!("Edit {}", scene.shop.log().len())}));
        assert_has(&scene.catch_up(), json!({"updated": 1}));
    }
}
