//! Random edits and deletes, with the program or its session killed in the middle of loads.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{READ, Reports};
use crate::support::{Running, eventually};

/// More than a load takes in one part, as are the keys of the first round of edits.
const ROWS: usize = 2400;
const FULL: &[&str] = &["run", "items", "--type", "full", "--allow-deletes"];
const WRITING: &str = "FROM pg_stat_activity WHERE application_name = 'erpsync' AND wait_event = 'PgSleep'";
/// Stops a transaction at its last statement, for as long as `gate` has a row.
const GATE: &str = "CREATE TABLE gate (); CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    WHILE EXISTS (TABLE gate) AND new.state IS DISTINCT FROM old.state LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN new; END $$;
    CREATE TRIGGER wait BEFORE UPDATE ON erpsync_versions FOR EACH ROW EXECUTE FUNCTION wait()";
const WATCH: &str =
    r#"SELECT (SELECT version FROM erpsync_versions), count(*), sum("Name"::numeric) FROM items \watch 0.05"#;

fn key(number: usize) -> String {
    format!("K{number:05}")
}

fn churn(reports: &Reports, random: &mut fastrand::Rng, edits: usize) {
    for _ in 0..edits {
        let key = key(random.usize(..ROWS + 500));
        match random.u8(..5) {
            0 if reports.items.get(&*key).is_some() => reports.items.delete(key),
            _ => reports.items.put(json!({"Code": key, "Name": random.u32(..).to_string()})),
        }
    }
}

/// Returns the run once it has written rows that it has not committed.
fn caught_writing(reports: &Reports) -> Running {
    reports.database.sql("INSERT INTO gate DEFAULT VALUES");
    let running = reports.spawn(FULL);
    eventually("the load is under way", || {
        (reports.database.sql(&format!("SELECT count(*) {WRITING}")) == "1").then_some(())
    });
    running
}

fn survives_kills(slice_millis: &str) -> Reports {
    let (mut reports, mut random) = (Reports::new(READ, ""), fastrand::Rng::with_seed(8));
    reports.project.set_variable("ERPSYNC_SLICE_MILLIS", slice_millis);
    (0..ROWS).for_each(|number| reports.items.put(json!({"Code": key(number), "Name": number.to_string()})));
    reports.sync(&[]);
    reports.database.sql(GATE);
    let seen = File::create(reports.path("seen")).expect("a file for the reader");
    let mut reader = reports.database.psql().stdin(Stdio::piped()).stdout(seen).spawn().expect("psql starts");
    writeln!(reader.stdin.as_mut().expect("a pipe"), "{WATCH}").expect("psql takes the query");
    let seen = || fs::read_to_string(reports.path("seen")).expect("the reader's file");
    let has_seen = |version: &str| seen().lines().any(|line| line.starts_with(&format!("{version}|")));

    for (edits, kills_program) in [(4000, false), (40, false), (1600, true)] {
        let shown = reports.shown_version();
        eventually("the reader sees the version", || has_seen(&shown).then_some(()));
        churn(&reports, &mut random, edits);
        let running = caught_writing(&reports);
        if kills_program {
            running.kill();
        } else {
            // Between two sleeps, the session is not found.
            let end = format!("SELECT pg_terminate_backend(pid) {WRITING}");
            eventually("the session is ended", || (reports.database.sql(&end) == "t").then_some(()));
            running.wait().exits(1).tells(&["is not mirrored"]);
        }
        reports.database.sql("DELETE FROM gate");
        assert_eq!(reports.shown_version(), shown);
        churn(&reports, &mut random, 20);
        reports.call(FULL).exits(0);
        reports.assert_in_step();
    }
    eventually("the reader sees the last version", || has_seen("7").then_some(()));
    reader.kill().and_then(|()| reader.wait()).expect("psql ends");

    let seen = seen();
    for line in BTreeSet::from_iter(seen.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'))) {
        let version = line.split('|').next().expect("a version");
        let rows = reports.call(&["rows", "items", "--version", version]).exits(0).stdout;
        let number = |row: &str| {
            let row: Value = serde_json::from_str(row).expect("a row");
            row["Name"].as_str().and_then(|name| name.parse::<u64>().ok()).expect("the name is a number")
        };
        assert_eq!(line, format!("{version}|{}|{}", rows.lines().count(), rows.lines().map(number).sum::<u64>()));
    }
    reports
}

#[test]
fn readers_see_only_whole_versions_whatever_is_killed() {
    survives_kills("60000");
}

#[test]
fn a_load_that_is_too_long_for_one_slice_is_staged_and_goes_on_where_it_stopped() {
    let reports = survives_kills("1");
    let staging = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'erpsync_staging%'";
    assert_eq!(reports.database.sql(staging), "");

    // The second commit of a load fails, after the first has staged a part.
    reports.database.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF old.state LIKE '%after%' AND new.state <> old.state THEN RAISE 'interrupted'; END IF; RETURN new; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON erpsync_versions FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    reports.run(&["--resend"]).exits(1).tells(&["interrupted"]);
    let staged: u64 =
        reports.database.sql(&format!("SELECT count(*) FROM {}", reports.database.sql(staging))).parse().unwrap();
    reports.assert_in_step();
    reports.database.sql("DROP TRIGGER refuse ON erpsync_versions");
    assert!(staged > 0 && staged + reports.sync(&[]) == reports.items.rows().len() as u64, "{staged} were staged");
    reports.assert_in_step();
}

#[test]
fn a_statement_ends_with_the_program_that_sent_it() {
    let reports = Reports::loaded(1);
    reports.database.sql(GATE);
    reports.stock(2);
    caught_writing(&reports).kill();
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'erpsync'";
    eventually("the statement has ended", || (reports.database.sql(sessions) == "0").then_some(()));
}
