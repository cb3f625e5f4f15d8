//! Rows that somebody changes in the table.

use serde_json::json;

use super::{READ, Reports};
use crate::support::{assert_has, code};
use crate::verify::assert_finds_and_repairs;

#[test]
fn a_table_is_verified_and_repaired_and_goes_on_following_the_versions() {
    let reports = Reports::loaded(4);
    reports.database.sql(
        r#"UPDATE items SET "Name" = 'Edited' WHERE _key = 'A-001'; DELETE FROM items WHERE _key = 'A-002';
           INSERT INTO items (_partition, _key) VALUES ('nl', 'X'), ('be', 'Y')"#,
    );
    assert_finds_and_repairs(&reports, &["items"], &["differing A-001 Name", "missing A-002", "extra X"]);
    reports.database.sql("DELETE FROM items WHERE _key IN ('X', 'Y')");
    reports.assert_in_step();

    reports.items.edit(code(0), json!({"Name": "Newer"}));
    reports.run(&["--no-deliver"]).exits(0);
    assert_has(&reports.json(&["verify", "items"]), json!({"matching": 3, "queued": 1, "differing": 0}));
    reports.sync(&[]);
    reports.assert_in_step();
}

#[test]
fn a_row_that_cannot_be_mapped_stops_no_other_and_the_draft_is_previewed() {
    let reports = Reports::new(READ, "");
    reports.items.put(json!({"Code": "A", "Name": "12"}));
    reports.items.put(json!({"Code": "B\u{0}", "Name": "13"}));
    reports.items.put(json!({"Code": "C", "Name": "no number"}));
    reports.sync(&[]);
    assert_has(&reports.json(&["verify", "items"]), json!({"matching": 3, "records": []}));

    reports.draft(reports.config(&format!("{READ}, map: {{Name: '${{number(Name) * 12 / number(Name)}}'}}"), ""));
    let target = reports.json(&["plan", "--connect"])["routes"][0]["target"].take();
    assert_has(&target, json!({"matching": 1, "differing": 1, "unknown": 1, "extra": 0}));
}

#[test]
fn a_table_is_verified_in_the_shortest_slices_whatever_its_keys() {
    let mut reports = Reports::new(READ, "");
    for number in 0..700 {
        reports.items.put(json!({"Code": (number * 2).to_string(), "Name": "Even"}));
        reports.items.put(json!({"Code": code(number), "Name": "Text"}));
    }
    reports.sync(&[]);
    reports.database.sql(
        r#"INSERT INTO items (_partition, _key) SELECT 'nl', (n * 2 + 1)::text FROM generate_series(0, 699) AS n;
           UPDATE items SET "Name" = 'Edited' WHERE _key IN ('8', '1000', 'A-600')"#,
    );
    reports.project.set_variable("ERPSYNC_SLICE_MILLIS", "1");
    let counts = json!({"matching": 1397, "differing": 3, "missing": 0, "extra": 700});
    assert_has(&reports.call(&["verify", "items", "--json"]).exits(3).json(), counts);
}
