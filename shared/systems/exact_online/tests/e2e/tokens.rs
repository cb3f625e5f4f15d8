//! Rotating, single-use refresh tokens.

use std::time::Duration;

use erpsync_sandbox::Fault;

use super::{ACCOUNTS, BOTH, DAY, MINUTE, ONE, Office, assert_no_secret, is_for_accounts, is_token_request};
use crate::support::{Serving, eventually};

#[test]
fn several_processes_make_one_refresh_and_never_an_early_one() {
    let routes = ["a", "b", "c"];
    let office = Office::new(BOTH, &routes.map(|name| ACCOUNTS.replace("accounts", name)).join("\n"));
    office.exact.set_latency(Duration::from_millis(20));
    let run_together = || {
        for running in routes.map(|route| office.spawn(&["run", route])) {
            assert_no_secret(&running.wait().exits(0));
        }
        office.requests(is_token_request)
    };
    assert_eq!(run_together(), 1);
    office.let_pass(7 * MINUTE);
    assert_eq!(run_together(), 1);
    office.let_pass(4 * MINUTE);
    assert_eq!(run_together(), 2);
    assert_eq!(office.first.usage().errors, 0);

    // Exact's word counts, whatever our clock says.
    office.exact.expire_tokens();
    assert_eq!(run_together(), 3);
    office.assert_no_breach();
}

#[test]
fn a_lost_answer_ends_the_consent_which_is_then_left_alone() {
    let mut office = Office::new(BOTH, ACCOUNTS);
    office.exact.when(is_token_request).once().then(Fault::DropAfterApplying);
    for _ in 0..3 {
        office.run(&["accounts"]).exits(1);
    }
    office.run(&["accounts"]).exits(1).tells(&["Old refresh token used", "erpsync connect exact"]);
    assert_eq!(office.exact.log().len(), 2);

    office.give_new_token();
    office.sync(&["accounts"]);
}

#[test]
fn a_token_request_that_fails_before_it_counts_costs_nothing_and_is_not_repeated_for_each_division() {
    let office = Office::new(BOTH, ACCOUNTS);
    for fault in [Fault::DropBeforeApplying, Fault::html(), Fault::reply(503, &[], "")] {
        office.exact.when(is_token_request).once().then(fault);
        office.run(&["accounts"]).exits(1).tells(&["Exact gives no token"]);
    }
    assert_eq!(office.exact.log().len(), 3);
    office.sync(&["accounts"]);
    office.assert_no_breach();
}

#[test]
fn a_mistaken_first_token_does_not_replace_a_working_one() {
    let mut office = Office::new(ONE, ACCOUNTS);
    let token = office.give_new_token();
    office.sync(&["accounts"]);
    office.give_secret("REFRESH", "mistyped");
    for _ in 0..2 {
        office.call(&["check", "--connect"]).exits(1).prints(&["refused its refresh token"]);
    }
    assert_eq!(office.requests(is_token_request), 2);

    office.give_secret("REFRESH", &token);
    office.let_pass(11 * MINUTE);
    office.sync(&["accounts"]);
}

#[test]
fn a_check_without_a_data_folder_keeps_the_tokens() {
    let office = Office::unconfigured();
    let config = office.config(ONE, ACCOUNTS);
    office.check_connecting(&config).exits(0);
    office.activate(&config);
    office.let_pass(11 * MINUTE);
    office.sync(&["accounts"]);
    assert_eq!(office.exact.tokens_issued(), 2);
    office.assert_no_breach();
}

#[test]
fn upkeep_keeps_an_idle_token_alive() {
    let office = Office::new(ONE, ACCOUNTS);
    office.sync(&["accounts"]);
    office.let_pass(20 * DAY);
    // That brings the next look forward.
    office.activate(
        &office.config(&format!("{ONE}, webhook: {{secret: '${{secrets.HOOK}}', check_every: 1s}}"), ACCOUNTS),
    );
    let serving = Serving::start(&office);
    eventually("the token is refreshed", || (office.exact.tokens_issued() == 2).then_some(()));
    assert_no_secret(&serving.terminate());

    office.let_pass(20 * DAY);
    office.sync(&["accounts"]);
    office.assert_no_breach();
}

#[test]
fn a_token_that_exact_spells_back_is_not_shown() {
    let office = Office::new(ONE, ACCOUNTS);
    office.sync(&["accounts"]);
    let bearer = office.exact.log().pop().unwrap().request.header("authorization").unwrap().to_owned();
    office.exact.when(is_for_accounts).then(Fault::reply(400, &[], &format!("not for {bearer}")));
    office.run(&["accounts"]).exits(1).tells(&["not for Bearer ***"]);
    assert_no_secret(&office.call(&["partitions", "accounts"]));
}
