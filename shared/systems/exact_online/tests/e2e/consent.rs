//! `connect`.

use serde_json::Value;

use super::{ACCOUNTS, ONE, Office, assert_no_secret, is_token_request};
use crate::support::{Ended, Running, Serving, eventually};

/// Only the twin's redirect names it; nothing is sent there.
const UNSERVED: &str = "https://sync.example.org";

impl Office {
    fn await_consent_at(&self, public_url: &str) {
        self.activate(&format!("{}public_url: {public_url}\n", self.config_without_token(ONE, ACCOUNTS)));
    }

    fn ask(&self) -> Value {
        self.json(&["connect", "exact", "--no-wait"])
    }

    fn finish(&self, address: &str) -> Ended {
        self.call(&["connect", "exact", "--redirected-to", address])
    }
}

/// Where Exact sends the browser of a person who allows access.
fn allow(consent_url: &str) -> String {
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let answer = runtime.block_on(async { browser.build()?.get(consent_url).send().await }).expect("the twin answers");
    answer.headers()["location"].to_str().expect("an address").to_owned()
}

fn shown_address(connecting: &Running) -> String {
    eventually("`connect` shows where to go", || {
        let told = connecting.stderr();
        let address = told.split_whitespace().find(|word| word.contains("/api/oauth2/auth"));
        address.filter(|_| told.contains("redirect URL")).map(str::to_owned)
    })
}

#[test]
fn consent_comes_through_the_callback_and_only_with_its_own_state() {
    let office = Office::unconfigured();
    let serving = Serving::start(&office);
    office.await_consent_at(serving.url());
    office.run(&["accounts"]).exits(1).tells(&["needs consent", "erpsync connect exact"]);

    let connecting = office.spawn(&["connect", "exact"]);
    let callback = allow(&shown_address(&connecting)).replace(serving.url(), "");
    assert_eq!(serving.request("GET", &format!("{callback}x"), &[], "").status, 400);
    assert_eq!(office.requests(is_token_request), 0);
    assert_eq!(serving.request("GET", &callback, &[], "").status, 200);
    assert_no_secret(&connecting.wait().exits(0).prints(&["exact is connected"]));

    // A reload of the page must not spend the code again.
    assert_eq!(serving.request("GET", &callback, &[], "").status, 200);
    assert_eq!(office.sync(&["accounts"])["inserted"], 5);
    assert_no_secret(&serving.terminate());
    assert_eq!(office.requests(is_token_request), 1);
    office.assert_no_breach();
}

#[test]
fn consent_can_be_pasted_where_nothing_serves_and_replaces_a_dead_token() {
    let office = Office::unconfigured();
    office.await_consent_at(UNSERVED);
    for _ in 0..2 {
        let address = allow(office.ask()["url"].as_str().unwrap());
        office.finish(&format!("{address}x")).exits(2).tells(&["no such consent"]);
        office.finish(UNSERVED).exits(2).tells(&["whole address"]);
        assert_no_secret(&office.finish(&address).exits(0).prints(&["is connected"]));
        office.sync(&["accounts"]);

        office.exact.issue_refresh_token();
        office.run(&["accounts"]).exits(1).tells(&["needs new consent"]);
    }
}

#[test]
fn refused_consent_and_a_stale_code_are_told() {
    let office = Office::unconfigured();
    office.await_consent_at(UNSERVED);
    let refusal =
        format!("{UNSERVED}/oauth/callback?error=access_denied&state={}", office.ask()["id"].as_str().unwrap());
    office.finish(&refusal).exits(1).tells(&["no consent was given", "access_denied"]);
    assert_eq!(office.requests(is_token_request), 0);

    let address = allow(office.ask()["url"].as_str().unwrap());
    office.exact.clock().advance(4 * super::MINUTE);
    assert_no_secret(&office.finish(&address).exits(1).tells(&["not connected", "3 minutes"]));
}
