//! What changed between versions, and who did what.

use serde_json::json;

use crate::support::{ODATA, Scene, code, create_token};

#[test]
fn the_difference_of_two_versions_names_rows_and_fields_in_either_direction() {
    let scene = Scene::synced(ODATA, 30);
    scene.items.edit(code(1), json!({"Name": "Axe"}));
    scene.items.put(json!({"Code": "B", "Name": "Bolt"}));
    scene.run_full().exits(0);
    scene.items.delete(code(2));
    scene.run_full().exits(0);

    let changes = |from, to| {
        let rows = scene.list(&["diff", "items", from, to]);
        Vec::from_iter(rows.iter().map(|row| json!([row["key"], row["change"]])))
    };
    assert_eq!(changes("1", "3"), [json!(["A-001", "updated"]), json!(["A-002", "deleted"]), json!(["B", "inserted"])]);
    assert_eq!(changes("3", "2"), [json!(["A-002", "inserted"])]);
    assert!(changes("2", "2").is_empty());
    let fields = &scene.list(&["diff", "items", "1", "2"])[0]["fields"];
    let fields = Vec::from_iter(fields.as_array().unwrap().iter().filter(|it| it["field"] != "ModifiedAt"));
    assert_eq!(fields, [&json!({"field": "Name", "before": "Item 1", "after": "Axe"})]);
    scene.call(&["diff", "items", "1", "9"]).exits(2).tells(&["9"]);
}

#[test]
fn the_audit_lists_what_was_done_and_neither_what_was_refused_nor_a_secret() {
    let scene = Scene::with_items(ODATA, 2);
    scene.run(&["--type", "full", "--allow-deletes"]).exits(0);
    scene.call(&["pause", "items"]).exits(0);
    scene.call(&["pause", "other"]).exits(2);
    let token = create_token(&scene, "read", "read");

    let audit = scene.list(&["audit"]);
    let actions = Vec::from_iter(audit.iter().map(|entry| entry["action"].as_str().unwrap()));
    assert_eq!(actions, ["created_token", "paused", "approved_deletes", "activated"]);
    assert!(audit.iter().all(|entry| entry["actor"] == "command line") && !json!(audit).to_string().contains(&token));
    assert_eq!(scene.list(&["audit", "--limit", "1"]).len(), 1);
}
