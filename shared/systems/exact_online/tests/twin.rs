use std::time::Duration;

use erpsync_sandbox::exact_online::{ExactDivision, ExactJournal, ExactMaintenance, ExactOnline, ExactSyncOrder};
use erpsync_sandbox::{Fault, Shop};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, redirect};
use serde_json::{Value, json};

const ACCOUNTS: &str = "sync/CRM/Accounts?$select=Timestamp,ID,Code,Name,Division,Modified&$filter=Timestamp gt 1L";
const DELETED: &str = "sync/Deleted?$select=Timestamp,EntityType,EntityKey&$filter=Timestamp gt 1L and EntityType eq 2";
const SUBSCRIPTIONS: &str = "webhooks/WebhookSubscriptions";

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
    json: Value,
}

async fn send(request: RequestBuilder) -> Answer {
    let reply = request.send().await.unwrap();
    let (status, headers, text) = (reply.status().as_u16(), reply.headers().clone(), reply.text().await.unwrap());
    Answer { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
}

/// Division 7 with three customers and two entries, at 14:30 summer time.
struct App {
    exact: ExactOnline,
    division: ExactDivision,
    client: Client,
    pair: Value,
}

impl App {
    async fn start() -> Self {
        let exact = ExactOnline::start().unwrap();
        exact.clock().set("2025-07-01T12:30:00Z");
        let (division, client) = (exact.division(7), Client::builder().redirect(redirect::Policy::none()));
        division.seed(3, 2);
        let mut app = Self { exact, division, client: client.build().unwrap(), pair: Value::Null };
        app.log_in_at("2025-07-01T12:30:00Z").await;
        app
    }

    async fn log_in_at(&mut self, moment: &str) {
        self.exact.clock().set(moment);
        self.pair = self.refresh(&self.exact.issue_refresh_token().into()).await.json;
    }

    async fn token(&self, fields: &[(&str, &str)]) -> Answer {
        let app = [("client_id", ExactOnline::CLIENT_ID), ("client_secret", ExactOnline::CLIENT_SECRET)];
        send(self.client.post(self.exact.token_url()).form(&[&app, fields].concat())).await
    }

    async fn refresh(&self, token: &Value) -> Answer {
        self.token(&[("grant_type", "refresh_token"), ("refresh_token", token.as_str().unwrap())]).await
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let url = if path.starts_with("http") { path.into() } else { format!("{}/api/v1/7/{path}", self.exact.url()) };
        self.client.request(method.parse().unwrap(), url).bearer_auth(self.pair["access_token"].as_str().unwrap())
    }

    async fn get(&self, path: &str) -> Answer {
        send(self.request("GET", path).header("accept", "application/json")).await
    }

    async fn write(&self, method: &str, path: &str, body: Value) -> Answer {
        send(self.request(method, path).header("accept", "application/json").json(&body)).await
    }

    /// One field of the rows of all pages.
    async fn column(&self, path: &str, field: &str) -> Vec<Value> {
        let (mut next, mut values) = (Some(path.to_owned()), Vec::new());
        while let Some(url) = next {
            let page = self.get(&url).await;
            values.extend(page.json["d"]["results"].as_array().expect(&page.text).iter().map(|row| row[field].clone()));
            next = page.json["d"]["__next"].as_str().map(str::to_owned);
        }
        values
    }

    fn wait(&self, seconds: u64) {
        self.exact.clock().advance(Duration::from_secs(seconds));
    }
}

#[tokio::test]
async fn tokens_work_once_and_never_early() {
    let app = App::start().await;
    let first = &app.pair["refresh_token"];
    assert_eq!(app.pair["expires_in"], "600");
    app.wait(569);
    let early = app.refresh(first).await;
    assert_eq!((early.status, &early.json["error"]), (400, &json!("access_denied")));
    app.wait(1);
    let second = app.refresh(first).await.json["refresh_token"].clone();
    assert_eq!(app.refresh(first).await.json["error_description"], "Old refresh token used.");
    app.wait(30);
    assert_eq!(app.get(ACCOUNTS).await.status, 401);
    app.wait(30 * 86_400);
    assert_eq!(app.refresh(&second).await.json["error"], "invalid_request");

    let (back, id) = ("https://sync.example.org/back", ExactOnline::CLIENT_ID);
    let url =
        format!("{}/api/oauth2/auth?client_id={id}&response_type=code&state=s&redirect_uri={back}", app.exact.url());
    let location = url::Url::parse(send(app.client.get(url)).await.headers["location"].to_str().unwrap()).unwrap();
    let pairs: Vec<_> = location.query_pairs().collect();
    assert_eq!(pairs[1], ("state".into(), "s".into()));
    let exchange = [("grant_type", "authorization_code"), ("code", &pairs[0].1), ("redirect_uri", back)];
    assert_eq!(app.token(&exchange).await.status, 200);
    assert_eq!(app.token(&exchange).await.text, "Bad Request");
    assert_eq!(app.refresh(&second).await.json["error"], "invalid_grant");
    app.exact.options(|options| options.token_calls_a_day = 4);
    assert_eq!(app.refresh(&second).await.status, 429);
    assert_eq!(app.exact.violations().len(), 6);
}

#[tokio::test]
async fn values_and_envelopes_are_spelled_as_exact_spells_them() {
    let app = App::start().await;
    let page = app.get(ACCOUNTS).await;
    assert!(page.text.contains(r#""Modified":"\/Date(1751380200000)\/""#), "{}", page.text);
    let row = &page.json["d"]["results"][0];
    assert_eq!((&row["Timestamp"], &row["Code"]), (&json!("9000007006"), &json!("              1001")));
    assert!(app.get(&format!("{ACCOUNTS}&$top=2")).await.json["d"].is_array());
    assert!(send(app.request("GET", ACCOUNTS)).await.text.contains("<d:Modified>2025-07-01T14:30:00</d:Modified>"));
    let metadata = send(app.request("GET", "sync/CRM/$metadata")).await.text;
    assert!(metadata.contains(r#"<Key><PropertyRef Name="Timestamp"/></Key>"#), "{metadata}");
    let amounts = app.column("sync/Financial/TransactionLines?$select=AmountDC", "AmountDC").await;
    assert_eq!(Value::from(amounts).to_string(), "[121,-100,-21,165.77,-137,-28.77]");

    app.exact.options(|options| options.ordinary_page = 2);
    let by_code = "crm/Accounts?$select=Name&$filter=Modified ge datetime'2025-07-01T14:30:00'&$orderby=Code desc";
    assert_eq!(app.column(by_code, "Name").await, ["Customer 3", "Customer 2", "Customer 1"]);
    assert_eq!(app.column("financial/Journals", "Code").await.len(), 6);
    (8..10).for_each(|code| _ = app.exact.division(code));
    assert_eq!(app.column("system/Divisions", "Code").await, [7, 8, 9]);
    assert_eq!(app.column(&format!("{}/api/v1/current/Me", app.exact.url()), "CurrentDivision").await, [7]);
    assert_eq!(app.exact.violations(), [""; 0]);
}

#[tokio::test]
async fn careless_queries_are_refused() {
    let app = App::start().await;
    for (path, message) in [
        ("bulk/CRM/Accounts", "Please add a $select"),
        ("sync/CRM/Accounts?$select=*", "$select=* is not allowed"),
        ("crm/Accounts?$select=Timestamp", "does not have a property"),
        ("crm/Accounts?$select=ID", "mandatory filtering"),
        ("sync/CRM/Accounts?$select=ID&$filter=Name eq 'A'", "these fields is not supported: Name"),
        ("sync/CRM/Accounts?$select=ID&$filter=Timestamp gt 1", "ends in L"),
        ("sync/CRM/Accounts?$select=ID&$filter=", "not supported for this resource"),
    ] {
        let answer = app.get(path).await;
        assert!(answer.status == 400 && answer.text.contains(message), "{path}: {}", answer.text);
    }
    assert_eq!(app.get("crm/$metadata").await.status, 415);
    assert_eq!(app.get(&format!("{ACCOUNTS}&x={}", "x".repeat(6000))).await.status, 414);
}

#[tokio::test]
async fn feeds_repeat_keys_forget_deletions_and_start_over_after_a_move() {
    let mut app = App::start().await;
    app.exact.options(|options| (options.sync_page, options.sync_order) = (2, ExactSyncOrder::Descending));
    app.division.repeat_keys(true);
    let id = app.division.put("Accounts", json!({"Name": "Old"}));
    app.division.edit("Accounts", &id, json!({"Name": "New"}));
    assert_eq!(app.column(ACCOUNTS, "Name").await, ["New", "Old", "Customer 3", "Customer 2", "Customer 1"]);
    app.division.delete("Accounts", &id);
    assert_eq!(app.column(DELETED, "EntityKey").await, [id]);

    let before = app.column(ACCOUNTS, "Timestamp").await;
    app.division.move_database();
    let after = app.column(ACCOUNTS, "Timestamp").await;
    assert!(after.len() == 3 && after[0].as_str() < before[2].as_str(), "{before:?} {after:?}");
    assert_eq!(app.column("system/Divisions", "DivisionMoveDate").await, ["/Date(1751380200000)/"]);
    app.log_in_at("2025-09-01T12:30:01Z").await;
    assert!(app.column(DELETED, "EntityKey").await.is_empty());
}

#[tokio::test]
async fn missing_access_shows_in_four_ways() {
    let app = App::start().await;
    app.exact.division(8).seed(1, 0);
    app.division.answer_with_rows_of(Some(8));
    assert_eq!(app.column(ACCOUNTS, "Division").await, [8]);
    app.division.set_rights("Accounts", false);
    assert!(app.column(ACCOUNTS, "ID").await.is_empty());
    let rights = app.get("users/UserHasRights?endpoint='CRM/Accounts'&action='GET'").await;
    assert_eq!(rights.json, json!({"d": {"UserHasRights": false}}));
    app.exact.options(|options| options.missing_scopes = vec!["administration"]);
    assert!(app.get(DELETED).await.text.contains("Forbidden - Application Scope Violated"));
    app.division.describe(json!({"BlockingStatus": 1}));
    assert_eq!(app.get(ACCOUNTS).await.headers["reason"], "DivisionBlocked");
}

#[tokio::test]
async fn writes_merge_and_an_order_is_stored_whole_or_not_at_all() {
    let app = App::start().await;
    let created = app.write("POST", "crm/Accounts", json!({"Name": "Anvil", "City": "Delft"})).await;
    let (id, path) = (created.json["d"]["ID"].as_str().unwrap(), created.headers["location"].to_str().unwrap());
    assert_eq!((created.status, app.write("PUT", path, json!({"City": "Gouda"})).await.status), (201, 204));
    let row = &app.get(path).await.json["d"];
    assert_eq!([&row["Name"], &row["City"]], ["Anvil", "Gouda"]);
    for (method, path) in [("PATCH", path), ("MERGE", path), ("POST", "bulk/CRM/Accounts")] {
        assert_eq!(app.write(method, path, json!({"Name": "B"})).await.status, 405);
    }
    let item = app.division.put("Items", json!({"Code": "A-1"}));
    for (second, status, lines) in [(id, 400, 0), (&item, 201, 2)] {
        let order = json!({"OrderedBy": id, "SalesOrderLines": [{"Item": item}, {"Item": second}]});
        assert_eq!(app.write("POST", "salesorder/SalesOrders", order).await.status, status);
        assert_eq!(app.division.rows("SalesOrderLines").len(), lines);
    }
    let order = app.get("salesorder/SalesOrders?$top=1&$expand=SalesOrderLines&$filter=Created ne null").await;
    assert_eq!(order.json["d"][0]["SalesOrderLines"]["results"][1]["LineNumber"], 2);
    assert_eq!((app.write("DELETE", path, Value::Null).await.status, app.get(path).await.status), (204, 404));
}

#[tokio::test]
async fn limits_and_maintenance_follow_the_clock() {
    let mut app = App::start().await;
    app.exact.options(|options| (options.calls_a_minute, options.calls_a_day) = (1, 2));
    for (named, omitted, reset) in [("-minutely", "", "1751373060000"), ("", "-minutely", "1751414400000")] {
        assert_eq!(app.get(ACCOUNTS).await.headers["x-ratelimit-minutely-remaining"], "0");
        let Answer { status, headers, .. } = app.get(ACCOUNTS).await;
        assert_eq!((status, headers[format!("x-ratelimit{named}-reset")].to_str().unwrap()), (429, reset));
        assert!(!headers.contains_key(format!("x-ratelimit{omitted}-limit")));
        app.wait(60);
    }
    app.exact.options(|options| (options.calls_a_minute, options.calls_a_day) = (60, 5000));
    for _ in 0..10 {
        assert_eq!(app.get("sync/CRM/Accounts").await.status, 400);
    }
    assert_eq!((app.get(ACCOUNTS).await.status, app.get(DELETED).await.status), (429, 200));
    let usage = app.division.usage();
    assert_eq!((usage.calls, usage.throttled, usage.errors, usage.blocked), (15, 2, 10, 1));

    app.log_in_at("2025-07-02T02:29:00Z").await;
    app.exact.options(|options| options.maintenance = Some(ExactMaintenance::ErrorAmidData));
    assert!(app.get(ACCOUNTS).await.json["d"]["results"][1]["error"].is_object());
    app.exact.options(|options| options.maintenance = Some(ExactMaintenance::Unavailable));
    assert_eq!(app.get(ACCOUNTS).await.status, 503);
    app.wait(60);
    assert_eq!(app.get(ACCOUNTS).await.status, 200);
}

#[tokio::test]
async fn webhooks_name_the_entry_and_are_retried_unless_answered_with_200_or_201() {
    let (app, receiver) = (App::start().await, Shop::start().unwrap());
    let answer = |status| {
        receiver.clear_faults();
        receiver.when(|_| true).then(Fault::Reply { status, headers: Vec::new(), body: Vec::new() });
    };
    answer(200);
    let hook = receiver.url();
    for (topic, url, status) in [
        ("TransactionLines", hook, 400),
        ("BankEntries", "ftp://127.0.0.1/hook", 400),
        ("BankEntries", hook, 201),
        ("BankEntries", hook, 500),
    ] {
        assert_eq!(app.write("POST", SUBSCRIPTIONS, json!({"Topic": topic, "CallbackURL": url})).await.status, status);
    }
    assert_eq!(app.exact.validations().len(), 1);
    assert_eq!(receiver.log()[0].request.header("content-length"), Some("0"));

    let lines = [json!({"AmountDC": 5}), json!({"AmountDC": -5})];
    app.division.post_entry(ExactJournal::Stock, lines.clone());
    let entry = app.division.post_entry(ExactJournal::Bank, lines);
    answer(204);
    assert_eq!((app.exact.deliver().len(), app.exact.deliver().len()), (1, 0));
    answer(201);
    app.wait(120);
    let body = app.exact.deliver().remove(0).body;
    let content = &serde_json::from_str::<Value>(&body).unwrap()["Content"];
    assert_eq!([&content["Key"], &content["EventCreatedOn"]], [&entry, "2025-07-01T14:30:00.000"]);
    assert_eq!(body, ExactOnline::signed_event(&content.to_string(), ExactOnline::WEBHOOK_SECRET));
    assert_eq!(app.exact.queued_events(), 0);

    answer(401);
    app.write("POST", SUBSCRIPTIONS, json!({"Topic": "Items", "CallbackURL": hook})).await;
    assert_eq!(app.exact.validations()[1].status, Some(401));
    assert_eq!(app.column(SUBSCRIPTIONS, "Topic").await, ["BankEntries"]);
    app.exact.options(|options| options.redirect_uri = Some("https://sync.example.org/back".into()));
    assert_eq!(app.write("POST", SUBSCRIPTIONS, json!({"Topic": "Items", "CallbackURL": hook})).await.status, 400);
}

#[test]
fn the_hash_code_matches_the_test_vector() {
    let content = concat!(
        r#"{"Topic":"Accounts","ClientId":"11111111-2222-4333-8444-555555555555","Division":700001,"#,
        r#""Action":"Update","Key":"0b5e7a10-4c2d-4f6e-9a31-7d8c9e0f1a2b","ExactOnlineEndpoint":"#,
        r#""https://start.exactonline.nl/api/v1/700001/crm/Accounts(guid'0b5e7a10-4c2d-4f6e-9a31-7d8c9e0f1a2b')","#,
        r#""EventCreatedOn":"2025-07-01T14:30:05.123"}"#,
    );
    let hash = "D0FB35D3469D9CE454294F5E5D3D493DA0243D4FBB79E8408F9621CDC0041DAA";
    let expected = format!(r#"{{"Content":{content},"HashCode":"{hash}"}}"#);
    assert_eq!(ExactOnline::signed_event(content, "example-secret"), expected);
}
