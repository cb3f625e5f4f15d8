use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use erpsync_sandbox::sap_b1::{SapB1, SapCompany};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

struct Session {
    sap: SapB1,
    acme: SapCompany,
    cookies: String,
}

async fn login(url: &str, client: reqwest::Client, company: &str, password: &str) -> reqwest::Response {
    let body = json!({"CompanyDB": company, "UserName": "sync", "Password": password});
    client.post(format!("{url}/b1s/v2/Login")).json(&body).send().await.unwrap()
}

impl Session {
    /// At 14:07:33 on the server's wall clock, with the item `A` and the partner `K`.
    async fn start() -> Self {
        let sap = SapB1::start().unwrap();
        sap.clock().set("2031-05-06T12:07:33Z");
        let acme = sap.company("ACME", "sync", "secret");
        acme.add("Items", json!({"ItemCode": "A", "ItemName": "Anvil"}));
        acme.add("BusinessPartners", json!({"CardCode": "K"}));
        let reply = login(sap.url(), reqwest::Client::new(), "ACME", "secret").await;
        let cookies = reply.headers().get_all("set-cookie").iter();
        let cookies: Vec<_> = cookies.map(|it| it.to_str().unwrap().split(';').next().unwrap()).collect();
        Self { sap, acme, cookies: cookies.join("; ") }
    }

    fn request(&self, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let request = reqwest::Client::new().request(method.parse().unwrap(), format!("{}/b1s/{path}", self.sap.url()));
        request.header("cookie", &self.cookies)
    }

    async fn send(&self, line: &str, body: Value) -> (u16, Value) {
        let reply = self.request(line).json(&body).send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap_or_default())
    }

    async fn get(&self, path: &str) -> Value {
        self.request(&format!("GET {path}")).send().await.unwrap().json().await.unwrap()
    }

    async fn count(&self, filter: &str) -> Value {
        self.get(&format!("v2/Items/$count?$filter={filter}")).await
    }
}

fn order() -> Value {
    json!({"CardCode": "K", "DocDueDate": "2031-05-09", "DocumentLines": [{"ItemCode": "A", "UnitPrice": 2.5}]})
}

#[tokio::test]
async fn sessions_expire_and_logins_fail_in_their_own_ways() {
    let it = Session::start().await;
    let tls = it.sap.serve_tls("127.0.0.1").unwrap();
    let authority = reqwest::Certificate::from_pem(tls.certificate_pem.as_bytes()).unwrap();
    let client = reqwest::Client::builder().tls_certs_only([authority]).build().unwrap();
    for (company, password, code) in [("ACME", "wrong", "-304"), ("NONE", "secret", "-306")] {
        let body: Value = login(&tls.url, client.clone(), company, password).await.json().await.unwrap();
        assert_eq!(body["error"]["code"], code);
    }
    assert_eq!(it.sap.logins(), 3);
    it.sap.break_node();
    assert_eq!(it.get("v2/Items").await["error"]["code"], "407");
    assert_eq!(login(&tls.url, client, "ACME", "secret").await.status(), 200);
    it.sap.clock().advance(Duration::from_secs(30 * 60));
    assert_eq!(it.get("v1/Items").await["error"]["code"], 301);
}

#[tokio::test]
async fn pages_are_offsets_that_top_does_not_enlarge() {
    let it = Session::start().await;
    (0..40).for_each(|_| _ = it.acme.add("Orders", order()));
    let first = it.get("v1/Orders?$top=50").await;
    assert_eq!(first["odata.nextLink"], "Orders?$top=30&$skip=20");
    assert_eq!((&first["value"][0]["DocEntry"], &first["value"][0]["DocDate"]), (&json!(40), &json!("2031-05-06")));
    let last = it.get("v2/Orders?$orderby=DocEntry&$filter=DocEntry gt 20").await;
    assert_eq!(last["value"][0]["DocEntry"], 21);
    assert_eq!(last["value"][0]["UpdateDate"], "2031-05-06T00:00:00Z");
    assert_eq!(it.get(&format!("v2/{}", last["@odata.nextLink"].as_str().unwrap())).await["value"], json!([]));
    for query in ["$expand=DocumentLines", "$select=Nope", "$filter=DocDate eq 2031-05-06", "$filter=DocEntry in (1)"] {
        assert_eq!(it.get(&format!("v2/Orders?{query}")).await["error"]["code"], "201", "{query}");
    }
    assert_eq!(it.sap.violations().len(), 4);
    let metadata = it.request("GET v2/$metadata").send().await.unwrap().text().await.unwrap();
    assert!(metadata.contains(r#"Name="DocumentLines" Type="Collection(SAPB1.DocumentLine)""#));
}

#[tokio::test]
async fn timestamps_are_coarse_and_miss_stock_and_prices() {
    let it = Session::start().await;
    it.acme.user_table("U_OUTBOX", "U_Type:20");
    it.acme.fill_outbox("U_OUTBOX", |change| Some(json!({"Code": change.number, "U_Type": change.object_type})));
    it.acme.move_stock("A", "01", 7);
    it.acme.set_price("A", 1, json!(9.5));
    assert_eq!(it.count("UpdateDate eq null and QuantityOnStock eq 7").await, 1);
    assert_eq!(it.acme.rows("U_OUTBOX"), [json!({"Code": "3", "Name": null, "U_Type": "59"})]);
    it.acme.edit("Items", "A", json!({"Frozen": "tYES"}));
    for (filter, count) in [
        ("UpdateDate eq datetime'2031-05-06T23:00:00' and UpdateTime eq '1407'", 1),
        ("UpdateDate gt '20310506' or UpdateTime gt '14:07:01'", 0),
        ("Frozen eq 'Y' and startswith(ItemName,'An')", 1),
        ("ItemCode eq 'a'", 0),
    ] {
        assert_eq!(it.count(filter).await, count, "{filter}");
    }
}

#[tokio::test]
async fn repeated_writes_make_duplicates_and_approval_makes_drafts() {
    let it = Session::start().await;
    for entry in [1, 2] {
        assert_eq!(it.send("POST v2/Orders", order()).await.1["DocEntry"], entry);
    }
    let lines = json!({"DocumentLines": [{"ItemCode": "A", "UnitPrice": 1}]});
    assert_eq!(it.send("PATCH v2/Orders(1)", lines.clone()).await.0, 204);
    assert_eq!(it.acme.get("Orders", 1).unwrap()["DocTotal"].to_string(), "3.50");
    let replace = it.request("PATCH v2/Orders(1)").header("B1S-ReplaceCollectionsOnPatch", "true");
    replace.json(&lines).send().await.unwrap();
    let read = it.get("v2/Orders(1)?$select=DocumentLines").await;
    assert_eq!(read["DocumentLines"].as_array().unwrap().len(), 1);
    let stale = it.request("PATCH v2/Orders(1)").header("if-match", read["@odata.etag"].as_str().unwrap());
    assert_eq!(stale.json(&json!({})).send().await.unwrap().status(), 412);
    for (line, body, code) in [
        ("DELETE v2/Orders(1)", json!({}), "-5006"),
        ("POST v2/Items", json!({"ItemCode": "A"}), "-10"),
        ("PATCH v2/Items('B')", json!({}), "-2028"),
        ("PATCH v2/Items('A')", json!({"Nope": 1}), "-1000"),
        ("POST v2/BusinessPartners", json!({"CardCode": "K".repeat(16)}), "-8112"),
    ] {
        assert_eq!(it.send(line, body).await.1["error"]["code"], code, "{line}");
    }
    it.acme.require_approval("Orders", true);
    let reply = it.request("POST v2/Orders").json(&order()).send().await.unwrap();
    assert_eq!(reply.status(), 404);
    assert_eq!(reply.headers()["location"], format!("{}/b1s/v2/Drafts(1)", it.sap.url()));
    assert_eq!(it.get("v2/Drafts/$count?$filter=DocObjectCode eq 'oOrders'").await, 1);
    assert_eq!(it.acme.approve(1)["DocEntry"], 3);
}

#[tokio::test]
async fn a_batch_stops_at_its_first_failure_and_reports_success() {
    let it = Session::start().await;
    let part = |boundary, code| {
        let head = "Content-Type: application/http\r\nContent-Transfer-Encoding: binary";
        format!("--{boundary}\r\n{head}\r\n\r\nPOST /b1s/v1/Items\r\n\r\n{}\r\n", json!({"ItemCode": code}))
    };
    let set = format!("Content-Type: multipart/mixed;boundary=c\r\n\r\n{}{}--c--", part("c", "C"), part("c", "A"));
    let body = format!("{}--b\r\n{set}\r\n{}--b--\r\n", part("b", "B"), part("b", "D"));
    let request = it.request("POST v1/$batch").header("content-type", "multipart/mixed;boundary=b");
    let reply = request.body(body).send().await.unwrap();
    assert_eq!(reply.status(), 202);
    assert_eq!(reply.text().await.unwrap().matches("HTTP/1.1").count(), 2);
    assert_eq!(it.acme.rows("Items").iter().map(|row| &row["ItemCode"]).collect::<Vec<_>>(), ["A", "B"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn webhooks_are_signed_and_go_inactive_after_failures() {
    let status = Arc::new(Mutex::new(StatusCode::OK));
    let answer = status.clone();
    let receive = move |headers: HeaderMap, body: String| async move {
        let signed = headers.get("x-b1-webhook-token").map_or(&*body, |token| token.to_str().unwrap());
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(signed).finalize();
        assert_eq!(headers["x-b1-webhook-signature"], base64::prelude::BASE64_STANDARD.encode(mac.into_bytes()));
        (*answer.lock().unwrap(), json!({"Challenge": signed}).to_string())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let subscription = json!({
        "WebhookID": "one",
        "WebhookURL": format!("http://{}", listener.local_addr().unwrap()),
        "AuthenticationCred": r#"{"Key":"key","Algorithm":"HMACSha256"}"#,
        "EventCollection": [{"BusinessObject": "Orders", "TransactionType": "Created"}],
    });
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    let it = Session::start().await;
    for expected in [400, 201, 400] {
        assert_eq!(it.send("POST v2/EventSubscriptions", subscription.clone()).await.0, expected);
        it.acme.enable_webhooks(true);
    }
    let catalog = it.get("v2/EventSubscriptionsService_GetEventCatalog").await;
    assert_eq!(catalog["value"][0]["TransactionTypes"], "Created,Updated,Deleted");
    it.acme.add("Orders", order());
    let sent = it.sap.deliver();
    assert_eq!((sent[0].status, &sent[0].events[0]["data"]), (Some(200), &json!({"DocEntry": "1"})));
    *status.lock().unwrap() = StatusCode::SERVICE_UNAVAILABLE;
    for (requests, state) in [(4, "Exceptional"), (4, "Exceptional"), (4, "Inactive"), (0, "Inactive")] {
        it.acme.add("Orders", order());
        assert_eq!(it.sap.deliver().len(), requests);
        assert_eq!(it.get("v2/EventSubscriptions('one')").await["State"], state);
    }
    *status.lock().unwrap() = StatusCode::OK;
    assert_eq!(it.send("POST v2/EventSubscriptions('one')/Replay", json!({})).await.0, 204);
    assert_eq!(it.sap.deliver()[0].events.len(), 4);
    it.acme.user("sync", "secret", false);
    assert_eq!(it.send("GET v2/EventSubscriptions", json!({})).await.0, 403);
}
