//! Rows that somebody changes in the table.

use serde_json::json;

use super::Reports;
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
