//! Credentials, and sources and targets that answer with `Retry-After`.

use erpsync_sandbox::{Auth, Fault};
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, code, is_page};

const SECRET: &str = "s3cr3t+with/odd=signs";
const BEARER: &str = "auth: {type: bearer, token: '${secrets.KEY}'}";

/// Returns the `auth` of a connection, from its token URL.
type WriteAuth = fn(&str) -> String;

fn oauth2(token_url: &str) -> String {
    format!("auth: {{type: oauth2, token_url: '{token_url}', client_id: sync, client_secret: '${{secrets.KEY}}'}}")
}

#[test]
fn each_kind_of_auth_is_refused_with_a_wrong_secret_and_admitted_with_the_right_one() {
    let kinds: [(Auth, WriteAuth); 4] = [
        (Auth::bearer(SECRET), |_| BEARER.into()),
        (Auth::basic("sync", SECRET), |_| "auth: {type: basic, username: sync, password: '${secrets.KEY}'}".into()),
        (Auth::header("X-Key", SECRET), |_| "auth: {type: header, name: X-Key, value: '${secrets.KEY}'}".into()),
        (Auth::oauth2("sync", SECRET), oauth2),
    ];
    for (auth, written) in kinds {
        let scene = Scene::new(ODATA);
        let (erp, shop) = (written(&scene.erp.token_url()), written(&scene.shop.token_url()));
        scene.activate(&scene.config(Setup { erp: &erp, shop: &shop, ..ODATA }));
        scene.erp.set_auth(auth.clone());
        scene.shop.set_auth(auth);
        scene.stock(2);

        scene.set_secret("KEY", "wrong-value");
        scene.run(&[]).exits(1).tells(&["401"]);
        scene.call(&["check", "--connect"]).exits(1);
        scene.set_secret("KEY", SECRET);
        scene.call(&["check", "--connect"]).exits(0);
        scene.sync_in_step();
    }
}

#[test]
fn a_token_that_expires_during_a_read_is_replaced_once() {
    let scene = Scene::new(ODATA);
    scene.activate(&scene.config(Setup { erp: &oauth2(&scene.erp.token_url()), ..ODATA }));
    scene.erp.set_auth(Auth::oauth2("sync", SECRET));
    scene.set_secret("KEY", SECRET);
    scene.stock(9);
    scene.cap_pages(3);
    let clock = scene.erp.clock().clone();
    scene.erp.when(is_page).once().then(Fault::after(move |_| clock.set("2031-05-06T12:00:00Z")));
    scene.sync_in_step();
    assert_eq!(scene.erp.tokens_issued(), 2);
}

#[test]
fn a_missing_secret_is_named_and_a_variable_outranks_a_stored_one() {
    let mut scene = Scene::new(Setup { erp: BEARER, ..ODATA });
    scene.erp.set_auth(Auth::bearer(SECRET));
    scene.stock(1);
    scene.run(&[]).exits(1).tells(&["secret set KEY"]);

    scene.project.set_variable("ERPSYNC_SECRET_KEY", SECRET);
    scene.set_secret("KEY", "outranked").tells(&["ERPSYNC_SECRET_KEY"]);
    assert_has(&scene.sync(), json!({"inserted": 1}));
}

#[test]
fn a_secret_that_servers_echo_appears_in_no_output() {
    let scene = Scene::with_items(Setup { erp: BEARER, shop: BEARER, ..ODATA }, 1);
    let echo = || Fault::reply(400, &[], &format!("token {SECRET} is no good"));
    let mut printed = scene.set_secret("KEY", SECRET).to_string();
    scene.shop.when(|_| true).then(echo());
    printed += &scene.run(&[]).exits(3).to_string();
    scene.erp.when(|_| true).then(echo());

    let calls = [
        "run items",
        "check --connect",
        "status",
        "runs",
        "partitions items",
        "versions items",
        "queue list",
        "queue show",
        "trace items A-000",
        "plan",
    ];
    for call in calls {
        let args: Vec<&str> = call.split(' ').collect();
        printed += &format!("{}{}", scene.call(&args), scene.call(&[&args[..], &["--json"]].concat()));
    }
    assert!(printed.contains("token *** is no good"), "{printed}");
    assert!(!printed.contains("s3cr3t"), "{printed}");
}

#[test]
fn a_short_retry_after_is_waited_for_on_both_sides() {
    let scene = Scene::with_items(ODATA, 6);
    scene.cap_pages(2);
    let read = scene.erp.when(is_page).nth(2).then(Fault::retry_after(429, 1));
    let write = scene.shop.when(|_| true).nth(2).then(Fault::retry_after(503, 1));
    scene.sync_in_step();
    assert_eq!((read.hits(), write.hits()), (1, 1));
}

#[test]
fn a_long_retry_after_of_the_source_is_honoured_by_later_runs() {
    let scene = Scene::with_items(ODATA, 2);
    scene.erp.when(is_page).once().then(Fault::retry_after(429, 3600));
    scene.run(&[]).exits(1).tells(&["429"]);
    let partition = scene.partition();
    assert!(partition["state"] == "waiting" && partition["waiting_until"].is_string(), "{partition}");

    scene.erp.take_log();
    scene.run(&[]).exits(1).tells(&["429"]);
    assert_eq!(scene.erp.log().len(), 0);
}

#[test]
fn a_long_retry_after_of_the_target_is_honoured_by_later_runs() {
    let scene = Scene::with_items(ODATA, 1);
    scene.shop.when(|_| true).once().then(Fault::retry_after(429, 3600));
    scene.run(&[]).exits(3).tells(&["paused", "429"]);
    scene.run(&[]).exits(3).tells(&["paused", "429"]);
    assert_eq!(scene.shop.log().len(), 1);
}

#[test]
fn a_target_that_refuses_the_credentials_costs_no_attempts() {
    let scene = Scene::new(Setup { shop: BEARER, ..ODATA });
    scene.shop.set_auth(Auth::bearer(SECRET));
    scene.set_secret("KEY", "wrong-value");
    scene.stock(2);
    scene.run(&[]).exits(3).tells(&["paused", "401"]);
    assert_has(&scene.json(&["queue", "list"])[0], json!({"key": code(0), "attempts": 0}));

    scene.set_secret("KEY", SECRET);
    scene.catch_up();
}

#[test]
fn connections_are_checked_side_by_side() {
    let scene = Scene::new(ODATA);
    let silences = [scene.erp.when(|_| true).then(Fault::Hang), scene.shop.when(|_| true).then(Fault::Hang)];
    scene.write("erpsync.yaml", scene.config(Setup { erp: "timeout: 1h", shop: "timeout: 1h", ..ODATA }));
    let check = scene.spawn(&["check", "--connect", "--json"]);
    silences.iter().for_each(|silence| silence.arrived_blocking());
    silences.iter().for_each(|silence| silence.release());
    assert_eq!(check.wait().exits(0).json()["connections"].as_array().map(Vec::len), Some(2));
}
