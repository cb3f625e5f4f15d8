use erpsync_sandbox::exact_online::{ExactJournal, ExactOnline};
use serde_json::json;

use super::server::Postgres;
use crate::support::Project;

const EXAMPLE: &str = include_str!("../../../../../examples/exact-ledger-postgres.yaml");

#[test]
fn the_ledger_of_exact_online_gets_real_dates_and_numerics() {
    let (exact, database, mut project) = (ExactOnline::start().unwrap(), Postgres::start(), Project::empty());
    exact.clock().set("2031-05-06T12:00:00Z");
    let divisions = [700_001, 700_002].map(|code| exact.division(code));
    divisions.iter().for_each(|division| division.seed(3, 2));
    for (name, value) in [
        ("EXACT_CLIENT_ID", ExactOnline::CLIENT_ID),
        ("EXACT_CLIENT_SECRET", ExactOnline::CLIENT_SECRET),
        ("EXACT_WEBHOOK_SECRET", ExactOnline::WEBHOOK_SECRET),
        ("REFRESH", &exact.issue_refresh_token()),
        ("REPORTS_URL", database.url()),
    ] {
        project.set_variable(&format!("ERPSYNC_SECRET_{name}"), value);
    }
    project.activate(
        &EXAMPLE.replace(
            "https://start.exactonline.nl",
            &format!("{}\n    refresh_token: ${{secrets.REFRESH}}", exact.url()),
        ),
    );
    project.call(&["run", "--all"]).exits(0);

    let lines = [0.1, 0.2, -0.3]
        .map(|amount| json!({"AmountDC": amount, "GLAccount": divisions[1].rows("GLAccounts")[0]["ID"]}));
    let entry = divisions[1].post_entry(ExactJournal::Bank, lines);
    divisions[0].delete_entry(divisions[0].rows("TransactionLines")[0]["EntryID"].as_str().unwrap());
    project.call(&["run", "--all"]).exits(0);

    let columns = database.columns("exact.ledger_lines");
    for column in ["AmountDC numeric", "Date date", "Modified timestamp without time zone", "EntryID uuid"] {
        assert!(columns.contains(&column.to_owned()), "no {column} in {columns:?}");
    }
    let booked = format!(
        r#"SELECT division, "Date", sum("AmountDC"), max("Modified") FROM exact.ledger_lines WHERE "EntryID" = '{entry}' GROUP BY 1, 2"#
    );
    assert_eq!(database.sql(&booked), "700002|2031-05-06|0.0|2031-05-06 14:00:00");
    let joined = r#"SELECT count(*) FROM exact.ledger_lines l JOIN exact.ledger_accounts a
        ON (a.division, a."ID") = (l.division, l."GLAccount")"#;
    let in_exact: usize = divisions.iter().map(|division| division.rows("TransactionLines").len()).sum();
    assert_eq!(database.sql(joined), in_exact.to_string());
}
