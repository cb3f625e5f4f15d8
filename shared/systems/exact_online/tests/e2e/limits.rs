//! Quotas, the error budget and the nightly maintenance.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use erpsync_sandbox::Fault;
use erpsync_sandbox::exact_online::ExactMaintenance;
use serde_json::json;

use super::{ACCOUNTS, DAY, MINUTE, ONE, Office, is_for_accounts};
use crate::support::eventually;

#[test]
fn a_read_waits_for_the_next_minute_rather_than_for_a_429() {
    let office = Office::new(ONE, ACCOUNTS);
    office.exact.options(|options| (options.calls_a_minute, options.sync_page) = (4, 1));
    // Each minute is in its last second, and ends only when the client pauses.
    let (clock, last_request) = (office.exact.clock().clone(), Mutex::new(Instant::now()));
    clock.advance(Duration::from_secs(59));
    office.exact.when(is_for_accounts).then(Fault::before(move |request| {
        let before = std::mem::replace(&mut *last_request.lock().unwrap(), Instant::now());
        if request.param("$skiptoken").is_some() && before.elapsed() >= Duration::from_secs(1) {
            clock.advance(MINUTE);
        }
    }));
    assert_eq!(office.sync(&["accounts"])["inserted"], 5);
    assert_eq!(office.first.usage().calls, 7);
    office.assert_no_breach();
}

#[test]
fn a_division_out_of_calls_waits_for_tomorrow_and_holds_up_no_other() {
    let office = Office::new("partitions: all", ACCOUNTS);
    (0..40).for_each(|number| drop(office.first.put("Accounts", json!({"Name": format!("Extra {number}")}))));
    office.exact.options(|options| (options.calls_a_day, options.sync_page) = (10, 5));
    office.run(&["accounts"]).exits(1).tells(&["700001", "asked for a wait"]);
    assert_eq!(office.first.usage().calls, 10);

    // The list of divisions is asked of another, too.
    office.exact.division(700_003).seed(1, 0);
    office.run(&["accounts"]).exits(1);
    let states: Vec<_> = office.list(&["partitions", "accounts"]).iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["waiting", "ready", "ready"]);
    assert_eq!(office.first.usage().calls, 10);

    // A day's calls are too few to begin again, so the read must go on where it stopped.
    office.let_pass(DAY);
    office.sync(&["accounts"]);
    office.assert_in_step("accounts", "Accounts", "Name");
    office.assert_no_breach();
}

#[test]
fn a_waiting_read_gives_way_to_a_changed_source() {
    let office = Office::new(ONE, ACCOUNTS);
    office.exact.when(is_for_accounts).once().then(Fault::retry_after(429, 3_600));
    office.run(&["accounts"]).exits(1);
    office.activate(&office.config(ONE, &ACCOUNTS.replace("}}", ", fields: [Name]}}")));
    office.let_pass(61 * MINUTE);
    office.exact.take_log();
    office.sync(&["accounts"]);
    assert_eq!(office.requests(is_for_accounts), 1);
    office.assert_in_step("accounts", "Accounts", "Name");
}

#[test]
fn a_429_without_headers_is_waited_out_for_a_minute() {
    let office = Office::new(ONE, ACCOUNTS);
    office.exact.when(is_for_accounts).once().then(Fault::reply(429, &[], ""));
    let running = office.spawn(&["run", "accounts"]);
    eventually("it waits", || (office.json(&["partitions", "accounts"])[0]["state"] == "waiting").then_some(()));
    running.kill();
    assert_eq!(office.requests(is_for_accounts), 1);

    office.let_pass(MINUTE);
    office.sync(&["accounts"]);
    office.assert_in_step("accounts", "Accounts", "Name");
}

#[test]
fn an_endpoint_that_keeps_refusing_is_left_before_exact_blocks_it() {
    let wrong = "  wrong: {source: {connection: exact, entity: sync/Financial/GLAccounts, fields: [Nonsense]}}";
    let office = Office::new(ONE, &format!("{ACCOUNTS}\n{wrong}"));
    for _ in 0..9 {
        office.run(&["wrong"]).exits(1).tells(&["Nonsense"]);
    }
    office.run(&["wrong"]).exits(1).tells(&["has refused 9 requests within an hour"]);
    office.sync(&["accounts"]);
    let usage = office.first.usage();
    assert_eq!((usage.errors, usage.blocked), (9, 0));

    office.let_pass(62 * MINUTE);
    office.run(&["wrong"]).exits(1).tells(&["Nonsense"]);
    assert_eq!(office.first.usage().blocked, 0);
}

#[test]
fn the_nightly_maintenance_is_waited_out_in_each_form() {
    for form in [ExactMaintenance::Unavailable, ExactMaintenance::Html, ExactMaintenance::ErrorAmidData] {
        let office = Office::new(ONE, ACCOUNTS);
        office.exact.clock().set("2031-05-07T03:59:00+02:00");
        office.exact.options(|options| options.maintenance = Some(form));
        let clock = office.exact.clock().clone();
        office.exact.when(is_for_accounts).once().then(Fault::before(move |_| clock.advance(2 * MINUTE)));
        office.run(&["accounts"]).exits(1).tells(&["nightly maintenance"]);
        assert_eq!(office.json(&["partitions", "accounts"])[0]["state"], "waiting", "{form:?}");
        assert_eq!(office.requests(is_for_accounts), 1, "{form:?}");

        office.let_pass(30 * MINUTE);
        office.sync(&["accounts"]);
        office.assert_in_step("accounts", "Accounts", "Name");
        office.assert_no_breach();
    }
}
