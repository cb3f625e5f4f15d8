//! Subscriptions, as a person makes them and as upkeep keeps them.

use std::time::Duration;

use erpsync_sandbox::{Fault, Request};
use serde_json::{Value, json};

use super::{Hooked, number, retitle};
use crate::support::{assert_has, eventually};

fn creates(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/subscriptions")
}

impl Hooked {
    #[track_caller]
    fn await_subscriptions(&self, count: usize) -> Vec<Value> {
        eventually("all are subscribed", || Some(self.bc.subscriptions()).filter(|all| all.len() == count))
    }

    /// An edit and a delete of which no notification will tell.
    fn change_unheard(&self, index: usize) {
        retitle(&self.company, 0, &format!("Unheard {index}"));
        self.company.delete("items", &number(index));
        self.bc.drop_events();
    }
}

#[test]
fn subscribing_twice_makes_one_subscription_for_each_company_and_entity() {
    let hooked = Hooked::new("1h", &["items", "customers"]);
    hooked.bc.company("Second");
    assert_eq!(hooked.subscribe(), ["created"; 4]);
    let made = hooked.bc.subscriptions();
    assert_eq!(hooked.subscribe(), ["kept"; 4]);
    assert_eq!(hooked.bc.subscriptions(), made);
    let url = format!("{}/hooks/bc", hooked.serving.url());
    assert_has(&made[0], json!({"notificationUrl": url, "clientState": super::CLIENT_STATE}));
    hooked.bc.clock().advance(Duration::from_hours(25));
    assert_eq!(hooked.subscribe(), ["renewed"; 4]);
    assert_eq!(hooked.bc.subscriptions().len(), 4);
}

#[test]
fn upkeep_subscribes_with_no_command_and_takes_in_a_new_company() {
    let hooked = Hooked::new("1s", &["items"]);
    hooked.await_subscriptions(1);
    let second = hooked.bc.company("Second");
    assert!(hooked.await_subscriptions(2)[1]["resource"].as_str().unwrap().contains(second.id()));
    assert!(hooked.serving.log().iter().all(|line| line["message"] != "a subscription had lapsed"));
}

#[test]
fn upkeep_renews_in_time_and_the_loop_stays_live() {
    let hooked = Hooked::live("1s");
    let made = hooked.bc.subscriptions().remove(0);
    hooked.bc.clock().advance(Duration::from_hours(25));
    let is_renewed = |held: &Value| held["expirationDateTime"] != made["expirationDateTime"];
    let renewed = eventually("it is renewed", || hooked.bc.subscriptions().pop().filter(is_renewed));
    assert_eq!(renewed["subscriptionId"], made["subscriptionId"]);
    assert_eq!(hooked.subscribe(), ["kept"]);
    assert_eq!(hooked.json(&["webhooks", "list"])[0]["loop"], "live");
    assert!(hooked.serving.log().iter().all(|line| line["message"] != "a subscription had lapsed"));
}

#[test]
fn upkeep_recreates_what_expired_or_was_removed_and_reconciles() {
    let hooked = Hooked::live("1s");
    let lapses: [&dyn Fn(); 2] =
        [&|| hooked.bc.clock().advance(Duration::from_hours(73)), &|| hooked.bc.drop_subscriptions()];
    for (index, lapse) in lapses.into_iter().enumerate() {
        hooked.change_unheard(index + 1);
        lapse();
        hooked.await_loop("suspect");
        hooked.await_step();
        hooked.await_subscriptions(1);

        retitle(&hooked.company, 4, &format!("Heard {index}"));
        assert_eq!(hooked.deliver(), ["updated"]);
        hooked.await_loop("live");
        hooked.await_step();
    }
}

#[test]
fn a_changed_secret_reaches_the_subscription_and_what_was_turned_away_is_read() {
    let hooked = Hooked::live("1s");
    hooked.change_unheard(1);
    hooked.set_secret("HOOK", "another-one");
    hooked.await_loop("suspect");
    hooked.await_step();
    assert_eq!(hooked.await_subscriptions(1)[0]["clientState"], "another-one");
}

#[test]
fn a_lapse_is_made_up_for_although_the_new_subscription_came_without_an_answer() {
    let hooked = Hooked::live("1h");
    hooked.change_unheard(1);
    hooked.bc.drop_subscriptions();
    hooked.bc.when(creates).once().then(Fault::DropAfterApplying);
    hooked.call(&["webhooks", "subscribe"]).exits(1);
    hooked.await_loop("suspect");
    hooked.await_step();

    hooked.change_unheard(2);
    assert_eq!(hooked.subscribe(), ["kept"]);
    hooked.await_step();
}

#[test]
fn an_outage_of_the_list_is_no_lapse() {
    let hooked = Hooked::live("1h");
    hooked.bc.when(|it| it.path.ends_with("/subscriptions")).once().then(Fault::status(403));
    hooked.call(&["webhooks", "subscribe"]).exits(1);
    assert_eq!(hooked.subscribe(), ["kept"]);
    assert_has(&hooked.sync("incremental"), json!({"actual": "incremental"}));
    assert_eq!(hooked.json(&["webhooks", "list"])[0]["loop"], "live");
}

#[test]
fn a_person_waits_for_the_round_that_is_under_way() {
    let hooked = Hooked::new("1h", &["items"]);
    let slow = hooked.bc.when(creates).once().then(Fault::Hang);
    hooked.activate(&hooked.hooked_config("1s", &["items"]));
    slow.arrived_blocking();
    hooked.bc.take_log();
    let person = hooked.spawn(&["webhooks", "subscribe", "--json"]);
    let has_listed = || hooked.bc.log().iter().any(|it| it.request.path.ends_with("/companies") && it.status.is_some());
    eventually("the person has the companies", || has_listed().then_some(()));
    hooked.call(&["status"]).exits(0);
    slow.release();
    assert_eq!(person.wait().exits(0).json()[0]["state"], "kept");
    assert_eq!(hooked.bc.subscriptions().len(), 1);
}

#[test]
fn a_second_subscription_to_the_same_entity_is_removed() {
    let hooked = Hooked::new("1h", &["items"]);
    hooked.subscribe();
    hooked.bc.when(|it| it.path.ends_with("/subscriptions")).once().then(Fault::reply(200, &[], r#"{"value":[]}"#));
    hooked.subscribe();
    assert_eq!(hooked.bc.subscriptions().len(), 2);
    assert_eq!(hooked.subscribe(), ["kept"]);
    assert_eq!(hooked.bc.subscriptions().len(), 1);
}

#[test]
fn a_refused_entity_costs_no_other_and_shows_in_the_status() {
    let hooked = Hooked::new("1h", &["items", "itemVariants"]);
    let refusal = r#"{"error":{"code":"BadRequest","message":"The resource is not supported."}}"#;
    hooked.bc.when(|it| it.body.contains("itemVariants")).then(Fault::reply(400, &[], refusal));
    hooked.call(&["webhooks", "subscribe"]).exits(1).prints(&["created", "no webhooks for some entities"]);
    assert_eq!(hooked.bc.subscriptions().len(), 1);
    hooked.activate(&hooked.hooked_config("1s", &["items", "itemVariants"]));
    let error = eventually("upkeep has failed", || hooked.json(&["status"])[0]["error"].as_str().map(str::to_owned));
    assert!(error.contains("is not subscribed to `itemVariants`"), "{error}");
}
