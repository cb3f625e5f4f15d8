//! Which divisions are read.

use serde_json::{Value, json};

use super::{ACCOUNTS, BOTH, Office, SECOND};

fn divisions(report: &Value) -> Vec<&str> {
    report["partitions"]
        .as_array()
        .expect("the report lists partitions by name")
        .iter()
        .map(|it| it["partition"].as_str().expect("the report lists partitions by name"))
        .collect()
}

#[test]
fn all_means_the_active_divisions_that_are_not_excepted() {
    let office = Office::new("partitions: {all: true, except: [700002]}", ACCOUNTS);
    office.exact.options(|options| options.ordinary_page = 2);
    let [archived, inactive, _] = [700_003, 700_004, 700_005].map(|code| office.exact.division(code));
    archived.describe(json!({"Status": 2}));
    inactive.describe(json!({"Status": 0}));
    assert_eq!(divisions(&office.run(&["accounts"]).exits(0).json()), ["700001", "700005"]);

    // The user has opened a division outside the consent.
    office.exact.options(|options| (options.current_division, options.checks_division_in_listing) = (Some(9), true));
    office.exact.division(700_006).seed(1, 0);
    assert_eq!(divisions(&office.run(&["accounts"]).exits(0).json()), ["700001", "700005", "700006"]);
    assert_eq!(office.rows("accounts").len(), 6);
    assert_eq!([&office.second, &archived, &inactive].map(|it| it.usage().calls), [0; 3]);
    office.assert_no_breach();
}

#[test]
fn rows_of_another_division_are_refused() {
    let routes = format!("{ACCOUNTS}\n  bulk: {{source: {{connection: exact, entity: bulk/CRM/Accounts}}}}");
    let office = Office::new(BOTH, &routes);
    office.first.answer_with_rows_of(Some(SECOND));
    for route in ["accounts", "bulk"] {
        office.run(&[route]).exits(1).tells(&["a record of division 700002, not of 700001"]);
        assert_eq!(office.list(&["rows", route, "--partition", "700002"]).len(), 5);
    }
    office.first.answer_with_rows_of(None);
    office.sync(&["accounts"]);
    office.assert_in_step("accounts", "Accounts", "Name");
    office.assert_no_breach();
}

#[test]
fn a_division_that_is_being_copied_waits_and_costs_no_error() {
    let office = Office::new(BOTH, ACCOUNTS);
    office.first.describe(json!({"BlockingStatus": 1}));
    office.run(&["accounts"]).exits(1).tells(&["division 700001 is blocked"]);
    let partitions = office.list(&["partitions", "accounts"]);
    assert_eq!([&partitions[0]["state"], &partitions[1]["state"]], ["waiting", "ready"]);
    assert_eq!(office.first.usage().errors, 0);
}
