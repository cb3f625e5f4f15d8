use std::time::Duration;

use erpsync_sandbox::TimestampStyle;
use serde_json::json;

use super::server::output_of;
use super::{PUSHED, READ, Reports};
use crate::support::{Serving, age_store, code, eventually, item, items};

const FULL: &[&str] = &["--type", "full"];

#[test]
fn only_the_changes_of_a_version_are_written() {
    let reports = Reports::new(READ, "");
    reports.stock(30);
    assert_eq!(reports.sync(&[]), 30);
    reports.assert_in_step();
    let first = reports.database.sql("SELECT DISTINCT xmin::text FROM items");

    reports.items.edit(code(3), json!({"Name": "Edited"}));
    reports.items.put(item(30));
    reports.items.delete(code(4));
    assert_eq!(reports.sync(FULL), 3);
    reports.assert_in_step();
    let rewritten = format!("SELECT _key FROM items WHERE xmin::text <> '{first}' ORDER BY 1");
    assert_eq!(reports.database.sql(&rewritten), "A-003\nA-030");
    let with_version = "SELECT count(*) FROM items JOIN erpsync_versions v ON items.xmin::text = v.xmin::text";
    assert_eq!(reports.database.sql(with_version), "2");

    assert_eq!([reports.sync(&[]), reports.sync(FULL), reports.sync(&["--resend"])], [0, 0, 30]);
    reports.run(&["--baseline"]).exits(2).tells(&["takes no --baseline"]);
    reports
        .call(&["trace", "items", "A-003"])
        .exits(0)
        .prints(&["It is in the ready version. Table `items` has taken the ready version"]);
    reports.activate(&reports.config(READ, "columns: {Name: varchar(80)}"));
    reports.call(&["trace", "items", "A-003"]).exits(0).prints(&["The next run brings table `items` in line"]);
}

#[test]
fn a_table_that_fell_behind_takes_the_net_change_at_once() {
    let reports = Reports::loaded(30);
    for name in ["One", "Two", "Three"] {
        reports.items.edit(code(1), json!({"Name": name}));
        reports.sync(&["--no-deliver"]);
    }
    assert_eq!(reports.shown_version(), "1");
    assert_eq!(reports.json(&["queue", "sync"])["totals"]["delivered"], 1);
    reports.assert_in_step();
}

#[test]
fn a_table_that_was_restored_or_damaged_is_made_whole_by_the_next_run() {
    let reports = Reports::loaded(20);
    let dump = |flags: &[&str]| output_of(reports.database.program("pg_dump").arg("--clean").args(flags));
    let backups = [dump(&[]), dump(&["--table", "items"])];
    reports.items.edit(code(1), json!({"Name": "After the backup"}));
    reports.items.delete(code(2));
    reports.sync(FULL);

    let damage = [
        "TRUNCATE items",
        "DROP TABLE items",
        "DROP TABLE erpsync_versions",
        r#"ALTER TABLE items DROP "Name""#,
        r#"ALTER TABLE items RENAME "Name" TO old"#,
    ];
    for statements in backups.iter().map(String::as_str).chain(damage) {
        reports.write("damage.sql", statements);
        output_of(reports.database.psql().arg("--file").arg(reports.path("damage.sql")));
        assert_eq!(reports.sync(&[]), 19, "{statements}");
        reports.assert_in_step();
    }
    reports.database.sql("DELETE FROM items WHERE _key = 'A-007'");
    assert_eq!(reports.sync(FULL), 19);
    reports.assert_in_step();
}

#[test]
fn an_outage_holds_up_no_read_and_serve_catches_up_unasked() {
    let reports = Reports::loaded(5);
    reports.database.sql("ALTER DATABASE postgres SET default_transaction_read_only = on");
    reports.items.edit(code(1), json!({"Name": "During the outage"}));
    let failed = reports.run(&[]).exits(1).tells(&["is not mirrored", "read-only"]).json();
    assert_eq!(failed["partitions"][0]["version"], 2);
    assert!(failed["partitions"][0]["error"].is_string(), "{failed:#}");
    reports.call(&["status"]).exits(0).prints(&["read-only"]);

    let mend = "ALTER DATABASE postgres RESET default_transaction_read_only";
    output_of(reports.database.psql().args(["-c", "SET default_transaction_read_only = off", "-c", mend]));
    let _serving = Serving::start(&reports);
    reports.call(&["resume", "items"]).exits(0);
    eventually("the table catches up", || (reports.shown_version() == "2").then_some(()));
    reports.assert_in_step();
}

#[test]
fn a_secret_that_names_another_database_has_that_one_loaded() {
    let mut reports = Reports::loaded(2);
    let same = format!(
        "{}{}application_name=other",
        reports.database.url(),
        if reports.database.url().contains('?') { '&' } else { '?' }
    );
    reports.project.set_variable("ERPSYNC_SECRET_DATABASE", &same);
    assert_eq!(reports.json(&["plan"])["routes"][0]["notes"], json!([]));

    reports.database = super::Postgres::start();
    reports.project.set_variable("ERPSYNC_SECRET_DATABASE", reports.database.url());
    reports.call(&["plan"]).exits(0).prints(&["its table is loaded afresh, with 2 rows"]);
    assert_eq!(reports.sync(&[]), 2);
    reports.assert_in_step();
}

#[test]
fn partitions_share_a_table_and_one_that_fails_stops_only_itself() {
    let reports = Reports::new(READ, "");
    let target = "partition_column: company, columns: {Name: varchar(8)}";
    reports.activate(&reports.config(READ, target).replace("[nl]", "[de, nl]"));
    reports.stock(2);
    let german = reports.erp.table("de", items(TimestampStyle::Zoned));
    german.put(json!({"Code": code(0), "Name": "Rather a long name"}));

    let ended = reports.run(&[]).exits(1).tells(&["partition `de`", "column `Name` is varchar(8)", "key `A-000`"]);
    assert_eq!(ended.json()["totals"]["failed_partitions"], 1);
    assert_eq!(reports.json(&["partitions", "items"])[0]["state"], "failed");
    assert_eq!(reports.database.sql("SELECT company, _key FROM items ORDER BY 1, 2"), "nl|A-000\nnl|A-001");

    german.edit(code(0), json!({"Name": "Short"}));
    reports.sync(&[]);
    let query = "SELECT company, count(*), min(version) FROM items JOIN erpsync_versions ON company = partition GROUP BY 1 ORDER BY 1";
    assert_eq!(reports.database.sql(query), "de|1|2\nnl|2|1");
}

#[test]
fn the_hourly_check_refills_the_table_of_a_quiet_route() {
    let reports = Reports::new(READ, "");
    reports.stock(3);
    reports.call(&["resume", "items"]).exits(0);
    reports.sync(&[]);
    reports.database.sql("TRUNCATE items");
    reports.erp.take_log();
    age_store(&reports, Duration::from_mins(61));
    let runs = reports.list(&["runs"]);

    let _serving = Serving::start(&reports);

    eventually("the rows are back", || (reports.database.sql("SELECT count(*) FROM items") == "3").then_some(()));
    reports.assert_in_step();
    assert_eq!((reports.erp.take_log().len(), reports.list(&["runs"])), (0, runs));
}

#[test]
fn a_run_fails_where_the_table_cannot_be_checked() {
    let reports = Reports::loaded(2);
    reports.database.sql("TRUNCATE items; ALTER TABLE erpsync_versions RENAME state TO other");
    reports.run(&[]).exits(1).tells(&["is not mirrored", "\"state\" does not exist"]);
    reports.database.sql("ALTER TABLE erpsync_versions RENAME other TO state");
    assert_eq!(reports.sync(&[]), 2);

    reports.database.sql("DROP TABLE items; ALTER DATABASE postgres SET default_transaction_read_only = on");
    reports.run(&[]).exits(1).tells(&["is not mirrored yet", "read-only"]);
}

#[test]
fn a_staged_load_that_was_refused_gives_way_to_the_version_that_fixes_it() {
    let mut reports = Reports::new(PUSHED, "");
    let mut records = Vec::from_iter((0..2100).map(|number| json!({"Code": format!("A{number}"), "Size": 1})));
    records.push(json!({"Code": "Z", "Size": "XL"}));
    reports.call_with_input(&["push", "items"], &json!(records).to_string()).exits(0);
    reports.sync(&["--no-deliver"]);
    reports.project.set_variable("ERPSYNC_SLICE_MILLIS", "1");
    reports.run(&[]).exits(1).tells(&["\"XL\" of key `Z`"]);
    assert_eq!(reports.database.sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'erpsync_staging%'"), "1");
    reports.push(r#"{"Code": "Z", "Size": 2}"#).exits(0);
    assert_eq!(reports.database.sql(r#"SELECT sum("Size") FROM items"#), "2102");
}
