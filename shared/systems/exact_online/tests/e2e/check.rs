//! `check --connect`.

use erpsync_sandbox::exact_online::ExactOnline;

use super::{ACCOUNTS, BOTH, Office, SECOND, assert_no_secret};

impl Office {
    #[track_caller]
    fn assert_check_says(&self, words: &str) {
        assert_no_secret(&self.call(&["check", "--connect"]).exits(1).prints(&[words]));
    }
}

#[test]
fn it_tells_of_a_wrong_secret_and_of_lacking_consent() {
    let mut office = Office::new(BOTH, ACCOUNTS);
    office.give_secret("CLIENT", "mistyped");
    office.assert_check_says("check `client_id`, `client_secret`");

    office.give_secret("CLIENT", ExactOnline::CLIENT_SECRET);
    office.write("erpsync.yaml", office.config_without_token(BOTH, ACCOUNTS));
    office.assert_check_says("needs consent: run `erpsync connect exact`");

    office.check_connecting(office.config(BOTH, ACCOUNTS)).exits(0).prints(&["connected"]);
}

#[test]
fn it_tells_of_scopes_rights_licences_and_divisions() {
    let office = Office::new(BOTH, ACCOUNTS);
    for (scope, words) in [("crm", "the app lacks the scope"), ("administration", "Organization administration")] {
        office.exact.options(|options| options.missing_scopes = vec![scope]);
        office.assert_check_says(words);
    }
    office.exact.options(|options| options.missing_scopes.clear());

    office.first.set_rights("Accounts", false);
    office.assert_check_says("route `accounts`: the Exact user has no right to read sync/CRM/Accounts");
    office.first.forbid(Some("LicenseExpired"));
    office.assert_check_says("licence is blocked or has expired");
    office.exact.remove_division(SECOND);
    office.assert_check_says("cannot open division 700002");
    office.assert_no_breach();
}
