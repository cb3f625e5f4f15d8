//! Records that are pushed, by the command line and over HTTP.

mod clashes;

use std::ops::Deref;

use erpsync_sandbox::{Collection, Shop};
use serde_json::{Value, json};

use crate::support::{Ended, JsonResponse, Project, Serving, assert_has, create_token, eventually};

/// A pushed route named `orders`, which delivers to the shop.
struct PushScene {
    shop: Shop,
    delivered: Collection,
    project: Project,
}

impl PushScene {
    fn paused(source: &str) -> Self {
        let shop = Shop::start().expect("the shop starts");
        let scene = Self { delivered: shop.with_client_ids("orders"), shop, project: Project::empty() };
        scene.configure(source);
        scene
    }

    fn resumed(source: &str) -> Self {
        let scene = Self::paused(source);
        scene.call(&["resume", "orders"]).exits(0);
        scene
    }

    fn config(&self, source: &str) -> String {
        let url = self.shop.url();
        format!(
            "version: 1
connections:
  shop: {{type: rest, url: '{url}/api'}}
  firm: {{type: rest, url: '{url}/api', partitions: [nl, be]}}
routes:
  orders:
    source: {{push: true, {source}}}
    target: {{connection: shop, upsert: 'PUT /orders/${{id}}', delete: 'DELETE /orders/${{id}}'}}
"
        )
    }

    fn configure(&self, source: &str) {
        self.activate(&self.config(source));
    }

    #[track_caller]
    fn push(&self, input: &str, flags: &[&str]) -> Ended {
        self.call_with_input(&[&["push", "orders"], flags].concat(), input)
    }

    fn ids(&self) -> Vec<String> {
        self.delivered.records().into_keys().collect()
    }

    fn inbox(&self) -> Value {
        self.json(&["status"])[0]["inbox"]["records"].take()
    }
}

impl Deref for PushScene {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

#[test]
fn a_push_to_a_resumed_route_is_delivered_digit_for_digit_before_the_command_ends() {
    let scene = PushScene::resumed("key: No");
    let order = r#"{"No":9007199254740993,"Total":12345678901234567.890}"#;
    let pushed = scene.push(order, &["--json"]).exits(0).json();
    assert_has(&pushed, json!({"records": 1, "paused": false, "state": "succeeded"}));
    assert_has(&pushed["partitions"][0], json!({"route": "orders", "version": 1, "inserted": 1, "actual": "trickle"}));
    assert_eq!(scene.call(&["rows", "orders"]).stdout.trim_end(), order);
    assert_eq!((scene.ids(), scene.shop.take_log()[0].request.body.as_str()), (vec!["9007199254740993".into()], order));

    scene.push(order, &[]).exits(0).prints(&["Pushed 1 record", "0 records delivered"]);
    assert_eq!((scene.list(&["versions", "orders"]).len(), scene.shop.log().len()), (1, 0));
}

#[test]
fn files_are_taken_as_people_save_them() {
    let scene = PushScene::resumed("key: No");
    let records = [json!({"No": "a", "Name": "Zoë"}), json!({"No": "b"})];
    let pretty = format!("{:#}", json!(records));
    let files: [Vec<u8>; 5] = [
        format!("\u{feff}{}\r\n\r\n{}", records[0], records[1]).into(),
        format!("\n{}\n\n", pretty.replace('\n', "\r\n")).into(),
        format!("{:#}\n{:#}\n", records[0], records[1]).into(),
        format!("[{}]\n[{}]", records[0], records[1]).into(),
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for file in files {
        scene.write("orders.json", file);
        assert_eq!(scene.json(&["push", "orders", "orders.json"])["partitions"][0]["inserted"], 2);
        assert_eq!(scene.rows("orders"), records);
        scene.push(r#"[{"No": "a"}, {"No": "b"}]"#, &["--delete"]).exits(0).prints(&["2 deletes"]);
        assert!(scene.delivered.is_empty() && scene.rows("orders").is_empty());
    }
    scene.push(" \n", &[]).exits(0).prints(&["Pushed 0 records"]);
}

#[test]
fn a_bad_record_refuses_the_whole_push_and_is_named_by_its_place() {
    let scene = PushScene::paused("key: No");
    let huge = lines([json!({"No": 1}), json!({"No": 2, "Scan": "x".repeat(2_500_000)})]);
    let cases = [
        ("{\"No\": 1}\n\n{\"no\": 2}\n", ["record 2, at line 3", "key field `No`"]),
        ("[{\"No\": 1}, 7]", ["record 2, at line 1 column 13", "not a JSON object"]),
        ("{\"No\": 1}\r\n{\"No\": 2\r\n{\"No\": 3}", ["begins at line 2", "not JSON"]),
        ("No;Name\n1;Anvil\n", ["line 1", "not JSON"]),
        (&huge, ["record 2, at line 2", "the limit is 2500000"]),
    ];
    for (input, told) in cases {
        scene.push(input, &[]).exits(2).tells(&told).tells(&["nothing is stored"]);
    }
    scene.write("latin.json", b"{\"No\": 1}\n{\"No\": \"Zo\xeb\"}");
    scene.call(&["push", "orders", "latin.json"]).exits(2).tells(&["`latin.json`", "line 2 is not UTF-8"]);
    scene.call(&["push", "orders", "absent.json"]).exits(2).tells(&["`absent.json`"]);
    assert_eq!(scene.inbox(), 0);
}

#[test]
fn a_file_of_several_requests_is_checked_whole_and_stored_in_order() {
    let (scene, mut laptop) = (PushScene::resumed("key: No"), Project::empty());
    let serving = Serving::start(&scene);
    laptop.set_variable("ERPSYNC_TOKEN", &create_token(&scene, "none", "full"));
    let order = |turn: usize| json!({"No": turn % 3, "Turn": turn, "Scan": "x".repeat(60_000)});
    let file = lines((0..90).map(order));
    let push = |input: &str| laptop.call_with_input(&["push", "orders", "--url", serving.url(), "--json"], input);

    push(&format!("{file}{{}}")).exits(2).tells(&["record 91, at line 91"]);
    assert_eq!(scene.inbox(), 0);
    let pushed = push(&file).exits(0).json();
    assert_eq!((&pushed["records"], &pushed["partitions"][0]["version"]), (&json!(90), &json!(1)));
    assert!(scene.rows("orders") == [87, 88, 89].map(order), "the last record of each key wins");
    assert!(scene.delivered.get(2) == Some(order(89)), "a record over 50 kB arrives whole");
}

#[test]
fn a_paused_route_keeps_records_until_it_is_run_or_resumed() {
    let scene = PushScene::paused("key: No");
    scene.push(r#"{"No": 1}"#, &[]).exits(0).prints(&["paused", "erpsync run orders", "erpsync resume orders"]);
    assert_eq!((scene.inbox(), scene.shop.log().len()), (json!(1), 0));
    scene.call(&["trace", "orders", "1"]).exits(2).tells(&["wait in its inbox"]);
    scene.call(&["run", "orders"]).exits(0);
    assert_eq!(scene.ids(), ["1"]);

    assert_has(&scene.push(r#"{"No": 2}"#, &["--json"]).exits(0).json(), json!({"paused": true, "run": null}));
    scene.call(&["resume", "orders"]).exits(0).prints(&["1 record delivered"]);
    assert_eq!((scene.ids().len(), scene.inbox()), (2, json!(0)));
}

#[test]
fn an_older_timestamp_does_not_replace_a_newer_one() {
    let scene = PushScene::resumed("key: No, changed: At");
    let at = |day: u8| json!({"No": 1, "At": format!("2031-05-0{day}T10:00:00Z")});
    scene.push(&lines([at(5), at(4)]), &[]).exits(0);
    assert_eq!(scene.rows("orders"), [at(5)]);
    scene.push(&lines([at(3)]), &[]).exits(0).tells(&["older change marker"]);
    assert_eq!(scene.delivered.get(1), Some(at(5)));
    scene.push(&lines([at(6)]), &[]).exits(0);
    assert_eq!(scene.delivered.get(1), Some(at(6)));
}

#[test]
fn deletes_go_by_their_timestamps_too() {
    let scene = PushScene::resumed("key: No, changed: At");
    let at = |day: u8| lines([json!({"No": 1, "At": format!("2031-05-0{day}T10:00:00Z")})]);
    scene.push(&at(5), &[]).exits(0);
    scene.push(&at(4), &["--delete"]).exits(0).tells(&["older change marker"]);
    assert_eq!(scene.ids(), ["1"]);
    scene.push(&at(7), &["--delete"]).exits(0);
    scene.push(&at(6), &[]).exits(0).tells(&["older change marker"]);
    assert!(scene.delivered.is_empty());

    scene.push(&at(8), &[]).exits(0);
    scene.push(r#"{"No": 1}"#, &["--delete"]).exits(0);
    scene.push(&at(7), &[]).exits(0).tells(&["older change marker"]);
    assert!(scene.delivered.is_empty());
}

#[test]
fn a_full_run_infers_no_delete_and_a_plan_promises_no_read() {
    let scene = PushScene::resumed("key: No");
    scene.push(&lines([json!({"No": 1}), json!({"No": 2})]), &[]).exits(0);
    scene.push(&lines([json!({"No": 3})]), &[]).exits(0);
    let full = scene.json(&["run", "orders", "--type", "full", "--allow-deletes"]);
    assert_has(&full["partitions"][0], json!({"version": 2, "deleted": 0, "requested": "copy", "actual": "trickle"}));
    assert_eq!(scene.ids(), ["1", "2", "3"]);
    assert_has(&scene.list(&["runs"])[0]["approaches"][0], json!({"requested": "copy", "actual": "trickle"}));
    scene
        .call(&["runs"])
        .exits(0)
        .prints(&["trickle instead of copy, since records are pushed, drained or dispatched"]);
    assert_eq!(scene.json(&["plan"])["routes"][0]["notes"], json!([]));

    for call in ["status", "check --connect", "plan", "runs", "partitions orders", "trace orders 1", "webhooks list"] {
        let args: Vec<&str> = call.split(' ').collect();
        let printed = format!("{}{}", scene.call(&args).exits(0), scene.json(&args));
        assert!(!printed.contains("(none)"), "{printed}");
    }
}

#[test]
fn a_route_with_several_companies_needs_one_named() {
    let scene = PushScene::resumed("connection: firm, key: No");
    scene.push(r#"{"No": 1}"#, &[]).exits(2).tells(&["--partition"]);
    scene.push(r#"{"No": 1}"#, &["--partition", "de"]).exits(2).tells(&["no partition `de`"]);
    let pushed = scene.push(r#"{"No": 1}"#, &["--partition", "be", "--json"]).exits(0).json();
    assert_eq!(pushed["partitions"].as_array().map(Vec::len), Some(1));
    assert_has(&pushed["partitions"][0], json!({"partition": "be", "inserted": 1}));
}

#[test]
fn records_come_in_over_http_and_start_a_run() {
    let scene = PushScene::resumed("key: No");
    let (serving, bearer) = (Serving::start(&scene), format!("Bearer {}", create_token(&scene, "none", "full")));
    let post = |query: &str, body: &str| {
        serving.request("POST", &format!("/api/v1/routes/orders/records{query}"), &[("authorization", &bearer)], body)
    };
    let JsonResponse { status, body } = post("", "{\"No\": 8}\n{\"No\": null}");
    assert!(status == 400 && body["error"].as_str().unwrap().starts_with("record 2, at line 2"), "{body}");
    assert_eq!(post("?deleted=true", r#"{"No": 9}"#).status, 400);

    for records in [r#"{"No": 1}"#, r#"[{"No": 2}, {"No": 3}]"#, "\u{feff}{\"No\": 4}\r\n\r\n{\"No\": 5}\r\n"] {
        assert_eq!(post("", records).status, 202);
    }
    assert_has(&post("?delete=true", r#"{"No": 2}"#).body, json!({"records": 1, "paused": false}));
    eventually("the shop has the orders", || (scene.ids() == ["1", "3", "4", "5"]).then_some(()));
    assert_eq!(scene.list(&["runs"])[0]["trigger"], "push");
}

#[test]
fn an_item_without_the_key_is_parked_with_its_content_and_admitted_under_another() {
    let scene = PushScene::paused("key: No");
    let order = r#"{"No":1,"Note":"ring twice"}"#;
    scene.push(order, &[]).exits(0);
    scene.configure("key: Number");
    scene.call(&["run", "orders"]).exits(3);
    let entry = scene.list(&["queue", "show"]).remove(0);
    assert_has(&entry, json!({"status": "undispatched", "parked": true, "content": order, "row": null}));
    scene.call(&["queue", "show"]).exits(0).prints(&["Content", order, "key field `Number`"]);
    scene.call(&["queue", "retry", "--all"]).exits(3).prints(&["Nothing changed for 1"]);

    let key = entry["key"].as_str().unwrap();
    scene.call(&["queue", "skip", "orders", key]).exits(0);
    scene.call(&["run", "orders"]).exits(0);
    scene.configure("key: No");
    scene.call(&["queue", "retry", "orders", key]).exits(0).prints(&["1 record delivered"]);
    assert_eq!((scene.ids(), scene.list(&["queue", "list", "--status", "skip"])), (vec!["1".into()], Vec::new()));
}
