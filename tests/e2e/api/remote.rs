//! The commands with `--url`.

use erpsync_sandbox::{Auth, Fault, Shop};
use serde_json::{Value, json};

use crate::delivery_queue::fixing::WITHOUT_FIND;
use crate::support::{ODATA, Project, Scene, Serving, Setup, assert_has, code, create_token};

#[test]
fn the_commands_work_on_a_deployment_and_leave_no_data_folder() {
    let (scene, deployment) = (Scene::new(ODATA), Project::empty());
    scene.stock(3);
    scene.erp.set_auth(Auth::bearer("right"));
    let serving = Serving::start(&deployment);
    let laptop = Project::with_token(&create_token(&deployment, "full", "full"));
    let url = ["--url", &format!("{}/", serving.url())];
    let json = |args: &[&str]| laptop.json(&[&url, args].concat());
    let erp = "auth: {type: bearer, token: '${secrets.KEY}'}";
    laptop.write("erpsync.yaml", scene.config(Setup { erp, ..ODATA }));

    laptop.call(&[&url[..], &["check", "--connect"]].concat()).exits(1);
    laptop.call_with_input(&[&url[..], &["secret", "set", "KEY"]].concat(), "right\n").exits(0);
    json(&["check", "--connect"]);
    assert_has(&json(&["apply"]), json!({"revision": 1, "active": false}));
    assert_has(&json(&["activate"]), json!({"revision": 1, "active": true}));
    let run = json(&["run", "items"]);
    assert_has(&run["partitions"][0], json!({"version": 1, "inserted": 3}));
    assert_eq!(scene.products.len(), 3);
    assert_eq!(json(&["rows", "items"]), Value::from(scene.items.rows()));
    assert_has(&json(&["run", "items", "--key", &code(1)])["partitions"][0], json!({"actual": "trickle"}));
    assert_has(&json(&["runs"])[1], json!({"run": run["run"], "trigger": "person"}));
    assert_has(&json(&["partitions", "items"])[0], json!({"state": "ready"}));
    assert_has(&json(&["versions", "items"])[0], json!({"rows": 3}));
    assert_eq!(json(&["queue", "list"]), json!([]));
    for (switch, paused) in [("resume", false), ("pause", true)] {
        json(&[switch, "items"]);
        assert_eq!(json(&["status"])[0]["paused"], paused);
    }
    json(&["apply", "--activate"]);
    assert_eq!(json(&["rollback"])["revision"], 3);
    laptop.call(&[&url[..], &["cancel", run["run"].as_str().unwrap()]].concat()).exits(2).tells(&["ended already"]);

    let reader =
        Project::with_token(json(&["token", "create", "reader", "--execution", "read"])["token"].as_str().unwrap());
    assert_eq!(json(&["token", "list"])[1]["name"], "reader");
    reader.call(&["status", url[0], url[1]]).exits(0);
    reader.call(&["run", "items", url[0], url[1]]).exits(2).tells(&["403", "execution `full`"]);
    json(&["token", "revoke", "reader"]);
    reader.call(&["status", url[0], url[1]]).exits(2).tells(&["401", "ERPSYNC_TOKEN"]);
    assert!(!laptop.path(".erpsync").exists());

    serving.terminate();
    laptop.call(&["status", url[0], url[1]]).exits(1).tells(&["cannot be reached"]);
}

#[test]
fn a_wrong_call_or_a_redirect_sends_the_token_nowhere() {
    let (server, elsewhere, laptop) =
        (Shop::start().unwrap(), Shop::start().unwrap(), Project::with_token("erpsync_0"));
    let url = server.url();
    Project::empty().call(&["status", "--url", url]).exits(2).tells(&["ERPSYNC_TOKEN"]);
    laptop.call(&["--url", url, "status", "--data", "here"]).exits(2).tells(&["not both"]);
    laptop.call(&["serve", "--listen", "127.0.0.1:0", "--url", url]).exits(2).tells(&["without --url"]);
    laptop.call(&["status", "--url", url.trim_start_matches("http://")]).exits(2).tells(&["https://"]);
    let with_password = laptop.call(&["status", "--url", &url.replace("//", "//me:hidden@")]).exits(2);
    assert!(!with_password.stderr.contains("hidden") && server.log().is_empty());

    server.when(|_| true).then(Fault::reply(307, &[("location", elsewhere.url())], ""));
    let redirected = laptop.call(&["status", "--url", url]).exits(2).tells(&["redirects"]);
    assert!(elsewhere.log().is_empty() && !redirected.stderr.contains("unencrypted"));
}

#[test]
fn plain_http_off_loopback_gets_a_warning() {
    // Without a token, the call ends before anything is looked up or sent.
    let call = |url: &str| Project::empty().call(&["status", "--url", url]).exits(2).tells(&["ERPSYNC_TOKEN"]);
    call("http://erpsync.invalid").tells(&["unencrypted"]);
    assert!(!call("https://erpsync.invalid").stderr.contains("unencrypted"));
}

#[test]
fn following_a_run_rides_out_throttling_and_errors_and_never_nudges() {
    let server = Shop::start().unwrap();
    let run = |state: &str| {
        json!({"run": "r1", "state": state, "type": "full", "action": "read", "trigger": "person", "routes": ["items"], "problems": [],
            "created_at": "2031-05-06T10:00:00Z", "partitions": 1, "partitions_read": 0, "partitions_quiet": 0, "activity": ""})
    };
    let answers = [
        (202, run("running")),
        (429, json!({})),
        (200, run("running")),
        (502, json!({})),
        (200, run("succeeded")),
        (200, json!({"items": []})),
    ];
    for (index, (status, body)) in answers.into_iter().enumerate() {
        server.when(|_| true).nth(index + 1).then(Fault::reply(status, &[], &body.to_string()));
    }

    assert_eq!(Project::with_token("erpsync_0").json(&["run", "items", "--url", server.url()])["state"], "succeeded");
    let methods: Vec<String> = server.log().into_iter().map(|exchange| exchange.request.method).collect();
    assert_eq!(methods, ["POST", "GET", "GET", "GET", "GET", "GET"]);
}

#[test]
fn a_record_with_any_key_is_explained_and_fixed_on_a_deployment() {
    const KEY: &str = "../a/b?c=d&e=%20+ü#";
    let source = "entity: Items, record_url: 'https://erp.example.com/items/${Name}'";
    let scene = Scene::new(Setup { source, map: "title: '${Name}'", ..WITHOUT_FIND });
    scene.items.put(json!({"Code": KEY, "Name": "Big Anvil"}));
    scene.orders.refuse("The title is taken", |_| true);
    let (serving, mut laptop) = (Serving::start(&scene), Project::empty());
    laptop.set_variable("ERPSYNC_TOKEN", &create_token(&scene, "read", "full"));
    let call = |args: &[&str]| laptop.call(&[args, &["--url", serving.url()]].concat());
    call(&["run", "items"]).exits(3);

    let shown = call(&["queue", "show", "items", KEY, "--json"]).exits(0).json()[0].take();
    let url = "https://erp.example.com/items/Big%20Anvil";
    assert_has(&shown, json!({"key": KEY, "status": "failed", "payload": {"title": "Big Anvil"}, "record_url": url}));
    assert_eq!((&shown["row"], &shown["answer"]["status"]), (&scene.items.rows()[0], &json!(422)));
    call(&["queue", "show"]).exits(0).prints(&[url, "Source row", "\"title\": \"Big Anvil\"", "answer: 422"]);
    call(&["plan"]).exits(0).prints(&["+ title: \"Big Anvil\""]);
    call(&["queue", "skip", "items", KEY]).exits(0);
    call(&["queue", "show", "items", KEY]).exits(2).tells(&["erpsync trace"]);
    call(&["queue", "retry", "items", KEY]).exits(3);

    scene.orders.accept_all();
    scene.orders.insert(7, json!({}));
    call(&["link", "set", "items", KEY, "7"]).exits(0);
    assert_eq!(json!(scene.orders.records()), json!({"7": {"id": 7, "title": "Big Anvil"}}));
    let story = ["id 7", ", with the present payload", "inserted in version 1", "The title is taken", "  delivered"];
    call(&["trace", "items", KEY]).exits(0).prints(&story);
    call(&["trace", "items", "other"]).exits(2).tells(&["`other`"]);
}
