//! Subscriptions, their upkeep, and deliveries.

use serde_json::{Value, json};

use super::{Firm, config};
use crate::support::{Ended, Serving, assert_has, eventually};

const ROUTES: [(&str, &str); 3] = [("items", "Items"), ("orders", "Orders"), ("prices", "SpecialPrices")];

struct Live {
    serving: Serving,
    firm: Firm,
}

impl Live {
    /// Resumed routes that have read the items `A`, `B` and `C`, and no subscription yet.
    fn new(version: &str, check_every: &str) -> Self {
        let firm = Firm::unconfigured();
        firm.acme.enable_webhooks(true);
        ["A", "B", "C"].into_iter().for_each(|code| firm.add_item(code));
        firm.set_secret("HOOK", "open-sesame");
        let routes = String::from_iter(ROUTES.map(|(route, entity)| {
            format!(
                "  {route}:
    source: {{connection: sap, entity: {entity}}}
    triggers: [{{event: [created, changed, deleted]}}]
"
            )
        }));
        let connection =
            format!("{}, webhook: {{secret: '${{secrets.HOOK}}', check_every: {check_every}}}", super::BERLIN);
        let config = config(&firm.root(version), &connection, &routes);
        firm.activate(&config);
        firm.json(&["run", "--all"]);
        let serving = Serving::start(&firm);
        firm.activate(&format!("{config}public_url: {}\n", serving.url()));
        for (route, _) in ROUTES {
            firm.call(&["resume", route]).exits(0);
        }
        Self { serving, firm }
    }

    fn subscribe(&self) -> Ended {
        self.firm.call(&["webhooks", "subscribe", "--json"])
    }

    #[track_caller]
    fn assert_subscribes_as(&self, state: &str) {
        let subscriptions = self.firm.list(&["webhooks", "subscribe"]);
        assert_eq!(Vec::from_iter(subscriptions.iter().map(|it| &it["state"])), [state; 3]);
    }

    /// The statuses that the receiver answered with.
    fn deliver(&self) -> Vec<Option<u16>> {
        self.firm.sap.deliver().iter().map(|delivery| delivery.status).collect()
    }

    fn subscription(&self) -> Value {
        let mut all = self.firm.acme.rows("EventSubscriptions");
        assert_eq!(all.len(), 1, "{all:?}");
        all.remove(0)
    }

    fn await_items(&self) {
        eventually("the items are in step", || self.firm.has_all_items().then_some(()));
    }
}

#[test]
fn subscribing_twice_leaves_one_subscription_whose_events_arrive() {
    for (version, keys_as_text) in [("v2", true), ("v1", false)] {
        let live = Live::new(version, "1h");
        let firm = &live.firm;
        firm.sap.options(|options| options.event_keys_as_text = keys_as_text);
        live.assert_subscribes_as("created");
        live.assert_subscribes_as("kept");
        let subscription = live.subscription();
        assert_has(&subscription, json!({"Handshake": "tYES", "AuthenticationType": "HMAC", "State": "Active"}));
        assert_eq!(subscription["EventCollection"].as_array().unwrap().len(), 3 + 6 + 3);

        firm.rename("A", "Anvil");
        firm.acme.delete("Items", "B");
        firm.add_item("O'HARA/1");
        firm.acme.add("Orders", json!({}));
        firm.acme.add("SpecialPrices", json!({"ItemCode": "A", "CardCode": "K'1"}));
        assert_eq!(live.deliver(), [Some(200)]);
        live.await_items();
        let await_order = || firm.is_in_step("orders", "Orders", &["DocEntry", "Cancelled"]).then_some(());
        eventually("the order is there", await_order);
        eventually("the price is there", || firm.is_in_step("prices", "SpecialPrices", &["CardCode"]).then_some(()));
        firm.acme.cancel("Orders", 1);
        assert_eq!(live.deliver(), [Some(200)]);
        eventually("the order is cancelled", await_order);
        assert_eq!(firm.list(&["versions", "orders"]).last().unwrap()["actual"], "trickle");
    }
}

#[test]
fn a_wrong_signature_is_refused_and_subscribing_again_brings_a_new_secret() {
    let live = Live::new("v2", "1h");
    live.assert_subscribes_as("created");
    let (token, forged) = (("x-b1-webhook-token", "t"), ("x-b1-webhook-signature", "AAAA"));
    let status = |method, headers: &[_], body| live.serving.request(method, "/hooks/sap", headers, body).status;
    assert_eq!([status("GET", &[token], ""), status("GET", &[token, forged], "")], [401; 2]);
    assert_eq!([status("POST", &[], "[]"), status("POST", &[forged], "[]"), status("HEAD", &[], "")], [401, 401, 200]);

    live.firm.set_secret("HOOK", "another-secret");
    live.firm.rename("A", "Anvil");
    assert_eq!(live.deliver(), [Some(401)]);
    live.assert_subscribes_as("kept");
    live.firm.rename("A", "Awl");
    assert_eq!(live.deliver(), [Some(200)]);
    live.await_items();
}

#[test]
fn upkeep_resumes_an_inactive_subscription_and_makes_up_for_the_silence() {
    let live = Live::new("v2", "1s");
    let firm = &live.firm;
    live.assert_subscribes_as("created");
    firm.rename("A", "Anvil");
    live.deliver();
    live.await_items();

    firm.rename("B", "Bolt");
    firm.acme.delete("Items", "C");
    assert_eq!(firm.sap.drop_events(), 2);
    firm.acme.edit_unnoticed(
        "EventSubscriptions",
        live.subscription()["WebhookID"].take(),
        json!({"State": "Inactive"}),
    );
    live.await_items();
    assert_eq!(live.subscription()["State"], "Active");
    let is_suspect = || firm.json(&["webhooks", "list", "items"])[0]["loop"] == "suspect";
    eventually("the loop is suspect", || is_suspect().then_some(()));

    firm.rename("A", "Awl");
    assert_eq!(live.deliver(), [Some(200)]);
    live.await_items();
}

#[test]
fn subscribing_says_what_sap_lacks() {
    let live = Live::new("v2", "1h");
    let firm = &live.firm;
    firm.acme.enable_webhooks(false);
    live.subscribe().exits(1).prints(&["`EnableWebhook`"]);
    firm.acme.enable_webhooks(true);
    firm.acme.user("sync", super::PASSWORD, false);
    live.subscribe().exits(1).prints(&["needs the authorization", "Webhook Manipulation"]);
    firm.acme.user("sync", super::PASSWORD, true);

    let config = std::fs::read_to_string(firm.path("erpsync.yaml")).unwrap();
    firm.activate(&config.replace(live.serving.url(), &format!("{}/elsewhere", live.serving.url())));
    let ended = live.subscribe().exits(1).prints(&["handshake", "an address that the Webhook Messenger reaches"]);
    assert!(!ended.stdout.contains("open-sesame") && firm.acme.rows("EventSubscriptions").is_empty(), "{ended}");
}
