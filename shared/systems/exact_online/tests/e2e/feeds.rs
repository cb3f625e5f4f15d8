//! Sync endpoints and their feed of deletes.

use erpsync_sandbox::Fault;
use erpsync_sandbox::exact_online::{ExactDivision, ExactSyncOrder};
use serde_json::json;

use super::{ACCOUNTS, DAY, MINUTE, ONE, Office, assert_says, is_for_accounts};
use crate::support::{assert_has, rows_served};

impl Office {
    fn loaded() -> Self {
        let office = Self::new(ONE, ACCOUNTS);
        office.sync(&["accounts"]);
        office
    }

    fn rename(&self, index: usize, name: &str) {
        self.first.edit("Accounts", &self.account(index), json!({"Name": name}));
    }

    #[track_caller]
    fn assert_accounts_in_step(&self) {
        self.assert_in_step("accounts", "Accounts", "Name");
        self.assert_no_breach();
    }
}

#[test]
fn the_usual_entities_need_no_fields_even_in_an_empty_division() {
    let entities = ["Financial/TransactionLines", "Financial/GLAccounts", "CRM/Accounts", "Logistics/Items"];
    let route = |(number, entity)| format!("  r{number}: {{source: {{connection: exact, entity: sync/{entity}}}}}\n");
    let office = Office::new("partitions: all", &entities.iter().enumerate().map(route).collect::<String>());
    office.exact.division(700_000);
    office.first.put("Items", json!({"Code": "A-1", "Description": "Anvil", "CostPriceStandard": 12.5}));
    office.call(&["check", "--connect"]).exits(0);
    office.run(&["--all"]).exits(0);
    office.assert_in_step("r0", "TransactionLines", "AmountDC");
    office.assert_in_step("r1", "GLAccounts", "Code");
    office.assert_in_step("r2", "Accounts", "Code");
    office.assert_in_step("r3", "Items", "CostPriceStandard");
    office.assert_no_breach();
}

#[test]
fn edits_and_deletes_come_without_a_copy_and_a_quiet_feed_gives_no_rows() {
    let office = Office::loaded();
    office.rename(0, "renamed");
    office.first.delete("Accounts", &office.account(1));
    office.first.put("Accounts", json!({"Name": "new"}));
    let passing = office.first.put("Accounts", json!({"Name": "passing"}));
    office.first.delete("Accounts", &passing);
    assert_has(
        &office.sync(&["accounts"]),
        json!({"actual": "incremental", "inserted": 1, "updated": 1, "deleted": 1}),
    );
    office.assert_accounts_in_step();

    for _ in 0..2 {
        office.let_pass(6 * MINUTE);
        assert_eq!(office.sync(&["accounts"])["version"], 2);
    }
    office.exact.take_log();
    office.sync(&["accounts"]);
    assert_eq!(rows_served(&office.exact.log()), 1, "only the division itself is listed");
}

#[test]
fn a_record_that_is_deleted_and_made_again_stays() {
    let office = Office::loaded();
    let [back, gone] = [0, 1].map(|index| office.account(index));
    for key in [&back, &gone] {
        office.first.delete("Accounts", key);
        office.first.put("Accounts", json!({"ID": key, "Name": "again"}));
    }
    office.first.delete("Accounts", &gone);
    assert_has(&office.sync(&["accounts"]), json!({"actual": "incremental", "updated": 1, "deleted": 1}));

    // This time it happens between the read of the deletes and that of the rows.
    let first = office.first.clone();
    office.exact.when(is_for_accounts).once().then(Fault::before(move |_| {
        first.delete("Accounts", &back);
        first.put("Accounts", json!({"ID": back, "Name": "once more"}));
    }));
    for _ in 0..3 {
        office.let_pass(6 * MINUTE);
        assert_eq!(office.sync(&["accounts"])["deleted"], 0);
    }
    office.assert_accounts_in_step();
}

#[test]
fn the_latest_of_a_repeated_key_counts_in_any_order() {
    for order in [ExactSyncOrder::Ascending, ExactSyncOrder::ReversedPages, ExactSyncOrder::Descending] {
        let office = Office::new(ONE, ACCOUNTS);
        office.exact.options(|options| (options.sync_order, options.sync_page) = (order, 2));
        office.first.repeat_keys(true);
        for round in ["copy", "incremental"] {
            (0..3).for_each(|number| office.rename(0, &format!("{order:?} {round} {number}")));
            assert_eq!(office.sync(&["accounts"])["actual"], round);
            office.assert_accounts_in_step();
        }
    }
}

#[test]
fn an_edit_during_a_read_of_falling_pages_is_found_next_time() {
    let office = Office::new(ONE, ACCOUNTS);
    office.exact.options(|options| (options.sync_order, options.sync_page) = (ExactSyncOrder::Descending, 2));
    let oldest = office.first.rows("Accounts").into_iter().min_by_key(|row| row["Timestamp"].as_i64()).unwrap();
    let first = office.first.clone();
    office.exact.when(is_for_accounts).nth(2).then(Fault::before(move |_| {
        first.put("Accounts", json!({"ID": oldest["ID"], "Name": "moved to the front"}));
    }));
    assert_eq!(office.sync(&["accounts"])["inserted"], 4);
    assert_has(&office.sync(&["accounts"]), json!({"actual": "incremental", "inserted": 1}));
    office.assert_accounts_in_step();
}

#[test]
fn a_position_older_than_the_log_of_deletes_leads_to_a_copy() {
    let mut office = Office::loaded();
    office.first.delete("Accounts", &office.account(0));
    office.let_pass(70 * DAY);
    office.give_new_token();
    let result = office.sync(&["accounts"]);
    assert_has(&result, json!({"actual": "copy", "deleted": 1}));
    assert_says(&result["reason"], "55 days");
    assert_eq!(office.sync(&["accounts"])["actual"], "incremental");
    office.assert_accounts_in_step();
}

#[test]
fn a_moved_or_relinked_division_is_copied_anew() {
    let office = Office::loaded();
    for (index, regenerate) in [ExactDivision::move_database, ExactDivision::relink_hr].into_iter().enumerate() {
        regenerate(&office.first);
        office.rename(index, "after the move");
        let result = office.sync(&["accounts"]);
        assert_has(&result, json!({"actual": "copy", "inserted": 0, "deleted": 0}));
        assert_says(&result["reason"], "moved");
        office.assert_accounts_in_step();
    }
    office.rename(2, "later");
    assert_has(&office.sync(&["accounts"]), json!({"actual": "incremental", "updated": 1}));
    office.assert_accounts_in_step();
}

#[test]
fn lost_rights_delete_nothing_and_what_changed_meanwhile_comes_later() {
    let office = Office::loaded();
    office.first.set_rights("Accounts", false);
    office.rename(0, "unseen");
    assert_eq!(office.sync(&["accounts"])["version"], 1);
    office.run(&["accounts", "--type", "full", "--allow-deletes"]).exits(1).tells(&["no right to read"]);
    assert_eq!(office.rows("accounts").len(), 5);

    office.first.set_rights("Accounts", true);
    office.sync(&["accounts"]);
    office.assert_accounts_in_step();
}
