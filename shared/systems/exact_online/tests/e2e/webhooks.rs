//! Subscriptions, signatures, and the trickle runs that events bring.

use erpsync_sandbox::exact_online::{ExactDelivery, ExactJournal, ExactOnline};
use serde_json::{Value, json};

use super::{ACCOUNTS, DAY, ONE, Office, assert_no_secret, assert_says};
use crate::support::{Serving, assert_has, eventually};

const HOOK: &str = "webhook: {secret: '${secrets.HOOK}'}";
const LEDGER: &str = "  lines:
    source: {connection: exact, entity: sync/Financial/TransactionLines, approach: trickle}
    triggers: [{event: [created, changed, deleted]}]";
const TRICKLED_ACCOUNTS: &str =
    "  accounts: {source: {connection: exact, entity: sync/CRM/Accounts, approach: trickle}}";

impl Office {
    fn serve(&self, connection: &str, routes: &str) -> Serving {
        let serving = Serving::start(self);
        self.activate(&format!("{}public_url: {}\n", self.config(connection, routes), serving.url()));
        serving
    }

    fn go_live(&self, route: &str) {
        self.call(&["webhooks", "subscribe"]).exits(0);
        self.sync(&[route]);
        self.call(&["webhooks", "assume-live", route]).exits(0);
    }

    #[track_caller]
    fn deliver(&self) {
        let deliveries = self.exact.deliver();
        assert!(!deliveries.is_empty() && deliveries.iter().all(ExactDelivery::is_accepted), "{deliveries:?}");
    }

    #[track_caller]
    fn await_version(&self, route: &str, version: usize) -> Value {
        eventually(&format!("version {version} is ready"), || {
            let versions = self.list(&["versions", route, "--partition", "700001"]);
            versions.into_iter().find(|it| it["version"] == version && it["state"] == "ready")
        })
    }
}

#[test]
fn subscribing_covers_all_divisions_and_can_be_repeated() {
    let office = Office::unconfigured();
    let serving = office.serve(&format!("partitions: all, {HOOK}"), &format!("{LEDGER}\n{TRICKLED_ACCOUNTS}"));
    office.first.put("WebhookSubscriptions", json!({"Topic": "Accounts", "CallbackURL": "https://old.example.org"}));
    for state in ["created", "kept"] {
        let subscriptions = office.list(&["webhooks", "subscribe"]);
        assert_eq!(subscriptions.iter().map(|it| &it["state"]).collect::<Vec<_>>(), [state; 12]);
    }
    let validations = office.exact.validations();
    assert_eq!(validations.iter().map(|post| post.status).collect::<Vec<_>>(), [Some(200); 12]);
    assert_eq!([&office.first, &office.second].map(|it| it.rows("WebhookSubscriptions").len()), [6, 6]);
    assert_no_secret(&serving.terminate());
    office.assert_no_breach();
}

#[test]
fn the_hash_is_over_the_raw_bytes_of_the_content() {
    const VECTOR: &str = concat!(
        r#"{"Content":{"Topic":"Accounts","ClientId":"11111111-2222-4333-8444-555555555555","Division":700001,"#,
        r#""Action":"Update","Key":"0b5e7a10-4c2d-4f6e-9a31-7d8c9e0f1a2b","ExactOnlineEndpoint":"#,
        r#""https://start.exactonline.nl/api/v1/700001/crm/Accounts(guid'0b5e7a10-4c2d-4f6e-9a31-7d8c9e0f1a2b')","#,
        r#""EventCreatedOn":"2025-07-01T14:30:05.123"},"#,
        r#""HashCode":"D0FB35D3469D9CE454294F5E5D3D493DA0243D4FBB79E8408F9621CDC0041DAA"}"#,
    );
    let mut office = Office::unconfigured();
    office.give_secret("HOOK", "example-secret");
    let serving = office.serve(&format!("{ONE}, {HOOK}"), TRICKLED_ACCOUNTS);
    let post = |body: &str| serving.request("POST", "/hooks/exact", &[], body).status;
    let state = || office.json(&["webhooks", "list"])[0]["loop"].take();
    eventually("the validation post is answered", || (post("") == 200).then_some(()));
    for (right, wrong) in [("D0FB", "D0FC"), ("Update", "Delete"), ("\"Topic\":", "\"Topic\": "), ("HashCode", "Hash")]
    {
        assert_eq!(post(&VECTOR.replace(right, wrong)), 401, "{wrong}");
    }
    assert_eq!(state(), "unproven");

    assert_eq!(post(VECTOR), 200);
    eventually("the loop is live", || (state() == "live").then_some(()));
    let spaced = r#"{ "Topic": "Accounts", "Division": 700001, "Action": "other", "Key": "a\/b" }"#;
    assert_eq!(post(&ExactOnline::signed_event(spaced, "example-secret")), 200);
    assert_eq!(office.exact.log().len(), 0);
}

#[test]
fn entry_topics_bring_lines_through_the_sync_feed_and_a_quiet_division_is_not_asked() {
    let office = Office::unconfigured();
    let _serving = office.serve(&format!("{}, {HOOK}", super::BOTH), LEDGER);
    office.go_live("lines");
    office.call(&["resume", "lines"]).exits(0);
    let quiet = office.requests(|request| request.path.contains("/700002/sync/"));

    let entry = office.first.post_entry(ExactJournal::Bank, [json!({"AmountDC": 12.5}), json!({"AmountDC": -12.5})]);
    office.deliver();
    assert_has(&office.await_version("lines", 2), json!({"actual": "incremental", "inserted": 2}));
    office.first.delete_entry(&entry);
    office.deliver();
    assert_has(&office.await_version("lines", 3), json!({"actual": "incremental", "deleted": 2}));

    office.first.post_entry(ExactJournal::Stock, [json!({"AmountDC": 3})]);
    assert_eq!(office.exact.queued_events(), 0);
    assert_has(&office.sync(&["lines"]), json!({"actual": "trickle", "version": 3}));
    assert_eq!(office.requests(|request| request.path.contains("/700002/sync/")), quiet);
    assert_eq!(office.sync(&["lines", "--approach", "incremental"])["inserted"], 1);
    office.assert_in_step("lines", "TransactionLines", "AmountDC");
    office.assert_no_breach();
}

#[test]
fn events_of_an_ordinary_endpoint_are_read_by_key_at_no_cost_to_the_error_budget() {
    let office = Office::unconfigured();
    let _serving =
        office.serve(&format!("{ONE}, {HOOK}"), &LEDGER.replace("sync/Financial/TransactionLines", "crm/Accounts"));
    office.go_live("lines");
    office.call(&["resume", "lines"]).exits(0);
    office.first.delete("Accounts", &office.account(0));
    office.deliver();
    assert_has(&office.await_version("lines", 2), json!({"actual": "trickle", "deleted": 1}));
    assert_eq!(office.first.usage().errors, 0);
    office.assert_no_breach();
}

#[test]
fn a_quiet_live_division_is_read_before_its_log_of_deletes_runs_out() {
    let office = Office::new(&format!("{ONE}, {HOOK}"), TRICKLED_ACCOUNTS);
    office.sync(&["accounts"]);
    office.call(&["webhooks", "assume-live", "accounts"]).exits(0);
    office.exact.take_log();
    assert_eq!(office.sync(&["accounts"])["actual"], "trickle");
    assert_eq!(office.exact.log().len(), 0);

    office.let_pass(28 * DAY);
    let result = office.sync(&["accounts"]);
    assert_eq!(result["actual"], "incremental");
    assert_says(&result["reason"], "log of deletes");
    assert_eq!(office.sync(&["accounts"])["actual"], "trickle");
    office.assert_no_breach();
}

#[test]
fn upkeep_makes_a_removed_subscription_again_and_reads_what_was_missed() {
    let office = Office::unconfigured();
    let routes = ACCOUNTS.replace("}}", "}, triggers: [{event: [created, changed, deleted]}]}");
    let _serving = office.serve(&format!("{ONE}, webhook: {{secret: '${{secrets.HOOK}}', check_every: 1s}}"), &routes);
    office.exact.options(|options| options.calls_a_minute = 1000);
    office.go_live("accounts");
    office.call(&["resume", "accounts"]).exits(0);
    office.first.edit("Accounts", &office.account(0), json!({"Name": "unheard"}));
    office.exact.drop_events();
    let subscription = office.first.rows("WebhookSubscriptions").remove(0);
    office.first.delete("WebhookSubscriptions", subscription["ID"].as_str().unwrap());

    assert_has(&office.await_version("accounts", 2), json!({"actual": "incremental", "updated": 1}));
    assert_eq!(office.first.rows("WebhookSubscriptions").len(), 1);
    office.assert_no_breach();
}
