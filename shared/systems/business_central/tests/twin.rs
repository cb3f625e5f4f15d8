use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use axum::extract::Query;
use axum::http::StatusCode;
use erpsync_sandbox::business_central::{BcAccess, BcCompany, BusinessCentral};
use serde_json::{Value, json};

const SCOPE: &str = "https://api.businesscentral.dynamics.com/.default";
const ANY: &[(&str, &str)] = &[("if-match", "*")];

struct Api {
    bc: BusinessCentral,
    company: BcCompany,
    token: String,
}

impl Api {
    async fn start() -> Self {
        let bc = BusinessCentral::start().unwrap();
        bc.clock().set("2031-04-05T06:07:08.900Z");
        let mut api = Self { company: bc.company("Cronus"), bc, token: String::new() };
        api.token = api.grant(SCOPE).await["access_token"].as_str().unwrap().to_owned();
        api
    }

    async fn grant(&self, scope: &str) -> Value {
        let options = self.bc.options();
        let (id, secret) = (("client_id", &*options.client_id), ("client_secret", &*options.client_secret));
        let form = [("grant_type", "client_credentials"), id, secret, ("scope", scope)];
        reqwest::Client::new().post(self.bc.token_url()).form(&form).send().await.unwrap().json().await.unwrap()
    }

    /// `~` stands for the company.
    async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Value) -> (u16, Value) {
        let expand = |text: &str| text.replace('~', &format!("companies({})", self.company.id()));
        let url =
            if path.starts_with("http") { path.into() } else { format!("{}/{}", self.bc.api_url(), expand(path)) };
        let request = reqwest::Client::new().request(method.parse().unwrap(), url).bearer_auth(&self.token);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.header("content-type", "application/json").body(expand(&body.to_string()));
        let reply = request.send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap_or_default())
    }

    async fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, &[], Value::Null).await
    }
}

fn refusal((status, body): (u16, Value)) -> String {
    format!("{status} {}", body["error"]["code"].as_str().unwrap_or_default())
}

fn column(page: &Value, name: &str) -> Value {
    page["value"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[tokio::test]
async fn a_token_proves_no_access_and_limits_hold() {
    let api = Api::start().await;
    assert!(api.grant("other").await["error_description"].as_str().unwrap().starts_with("AADSTS70011"));
    api.bc.configure(|it| it.access = BcAccess::Unregistered);
    assert_eq!(refusal(api.get("companies").await), "401 Authentication_InvalidCredentials");
    api.bc.configure(|it| (it.access, it.rate) = (BcAccess::NoPermissions, 2));
    assert_eq!(column(&api.get("companies").await.1, "name"), json!(["Cronus"]));
    assert_eq!(api.get("~/items").await.0, 403);
    assert_eq!((api.get("companies").await.0, api.bc.throttled()), (429, 1));
    api.bc.clock().advance(Duration::from_secs(300));
    assert_eq!(api.get("$metadata").await.0, 200);
    api.bc.configure(|it| (it.max_running, it.max_queued) = (0, 0));
    assert_eq!(api.get("companies").await.0, 429);
    api.bc.clock().advance(Duration::from_secs(3600));
    assert_eq!(api.get("companies").await.0, 401);
}

#[tokio::test]
async fn lists_page_by_sql_order_and_refuse_what_the_real_one_does() {
    let api = Api::start().await;
    let first = json!({"id": "ff000000-0000-0000-0000-000000000001", "number": "a", "type": "Non-Inventory"});
    api.company.put("items", first);
    let id = "00000000-0000-0000-0000-000000000002";
    api.company.put("items", json!({"id": id, "number": "b", "lastModifiedDateTime": BcCompany::BLANK_TIMESTAMP}));
    api.company.put("itemVariants", json!({"itemNumber": "b", "code": "red"}));
    api.company.edit("items", "A", json!({"number": "c"}));
    api.company.set_inventory("B", 7);

    let (_, page) = api.send("GET", "~/items", &[("prefer", "odata.maxpagesize=1")], Value::Null).await;
    assert_eq!(column(&page, "type"), json!(["Non_x002D_Inventory"]));
    assert_eq!(column(&page, "lastModifiedDateTime"), json!(["2031-04-05T06:07:08.9Z"]));
    assert_eq!(column(&api.get(page["@odata.nextLink"].as_str().unwrap()).await.1, "inventory"), json!([7]));
    assert_eq!(api.get("~/items?$top=1").await.1.get("@odata.nextLink"), None);
    let (_, item) = api.get(&format!("~/items({id})?$expand=itemVariants($select=code,itemId)")).await;
    assert_eq!((&item["itemVariants"][0]["code"], item["itemVariants"][0].get("itemNumber")), (&json!("RED"), None));
    for (filter, numbers) in [
        ("lastModifiedDateTime ge 2000-01-01T00:00:00Z", json!(["C"])),
        ("itemVariants/any(v: v/code eq 'X')", json!(["C", "B"])),
        ("(startswith(number,'b') or number eq 'x(') and blocked eq false", json!(["B"])),
    ] {
        assert_eq!(column(&api.get(&format!("~/items?$filter={filter}")).await.1, "number"), numbers, "{filter}");
    }
    assert!(matches!(&api.bc.violations()[..], [only] if only.contains("lambda")));
    for (path, expected) in [
        ("~/items?$filter=number eq 'A' or gtin eq '1'", "501 BadRequest_MethodNotImplemented"),
        ("~/items?$filter=number in ('A')", "501 BadRequest_MethodNotImplemented"),
        ("~/items?$filter=number eq '123456789012345678901'", "400 Application_FilterErrorException"),
        ("~/salesOrderLines", "400 Application_DialogException"),
        ("~/$metadata", "404 BadRequest_NotFound"),
        (&format!("~/customers({id})"), "404 Internal_RecordNotFound"),
        (&format!("companies({id})/items"), "404 Internal_CompanyNotFound"),
    ] {
        assert_eq!(refusal(api.get(path).await), expected, "{path}");
    }
}

#[tokio::test]
async fn writes_are_checked_and_posting_removes_the_order() {
    let api = Api::start().await;
    api.company.put("customers", json!({"number": "C1"}));
    api.company.put("items", json!({"number": "A", "unitPrice": 1.25}));
    let order = |item| {
        let lines = json!([{"lineType": "Item", "lineObjectNumber": item, "quantity": 2}]);
        json!({"customerNumber": "C1", "externalDocumentNumber": "web-1", "salesOrderLines": lines})
    };
    assert_eq!(refusal(api.send("POST", "~/salesOrders", &[], order("Z")).await), "400 Internal_InvalidTableRelation");
    let (status, made) = api.send("POST", "~/salesOrders", &[], order("a")).await;
    assert_eq!((status, &made["totalAmountExcludingTax"]), (201, &json!(2.5)));
    let (id, tag) = (made["id"].as_str().unwrap(), [("if-match", made["@odata.etag"].as_str().unwrap())]);
    for (headers, body, expected) in [
        (&[][..], json!({}), "400 BadRequest_InvalidToken"),
        (&tag, json!({"email": "a@example.com"}), "200 "),
        (&tag, json!({}), "409 Request_EntityChanged"),
        (ANY, json!({"status": "Open"}), "400 BadRequest_InvalidOperation"),
        (ANY, json!({"salesOrderLines": []}), "400 BadRequest_InvalidOperation"),
        (ANY, json!({"colour": "red"}), "400 BadRequest"),
        (ANY, json!({"shipToCity": "x".repeat(31)}), "400 Application_StringExceededLength"),
    ] {
        assert_eq!(refusal(api.send("PATCH", &format!("~/salesOrders({id})"), headers, body).await), expected);
    }
    let invoice = api.company.post_order(id);
    assert_eq!(api.company.get("salesInvoices", &invoice).unwrap()["externalDocumentNumber"], "WEB-1");
    assert_eq!((api.company.rows("salesOrders").len(), api.company.rows("salesInvoiceLines").len()), (0, 1));
}

#[tokio::test]
async fn a_batch_stops_at_its_first_failure() {
    let api = Api::start().await;
    let headers = json!({"Content-Type": "application/json"});
    let create = |number| json!({"method": "POST", "url": "~/items", "headers": headers, "body": {"number": number}});
    for (header, statuses, items) in [
        (("isolation", "snapshot"), json!([201, 400]), 0),
        (("accept", "application/json"), json!([201, 400]), 1),
        (("prefer", "odata.continue-on-error"), json!([400, 400, 201]), 2),
    ] {
        let (_, reply) =
            api.send("POST", "$batch", &[header], json!({"requests": (["A", "a", "B"].map(create))})).await;
        assert_eq!(column(&json!({"value": reply["responses"]}), "status"), statuses);
        assert_eq!(api.company.rows("items").len(), items);
    }
    assert_eq!(api.send("POST", "$batch", &[], json!({"requests": vec![create("C"); 101]})).await.0, 400);

    let part = |number| {
        let request = format!("POST companies({})/items HTTP/1.1\r\nContent-Type: application/json", api.company.id());
        format!("--b\r\nContent-Type: application/http\r\n\r\n{request}\r\n\r\n{}\r\n", json!({"number": number}))
    };
    let request = reqwest::Client::new().post(api.bc.api_url() + "/$batch").bearer_auth(&api.token);
    let request = request.header("content-type", "multipart/mixed; boundary=b");
    let reply = request.body(["C", "A", "D"].map(part).concat() + "--b--").send().await.unwrap().text().await.unwrap();
    let statuses: Vec<_> = reply.lines().filter_map(|line| line.strip_prefix("HTTP/1.1 ")).collect();
    assert_eq!(statuses, ["201 Created", "400 Bad Request"]);
}

/// Passes handshakes, and answers notifications with the status that it is given.
async fn receiver(status: Arc<AtomicU16>) -> String {
    let answer = move |Query(mut query): Query<HashMap<String, String>>| async move {
        let status = StatusCode::from_u16(status.load(Ordering::SeqCst)).unwrap();
        query.remove("validationToken").map_or((status, String::new()), |token| (StatusCode::OK, token))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    url
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_merge_retry_expire_and_die() {
    let (api, status) = (Api::start().await, Arc::new(AtomicU16::new(503)));
    let (bc, company, url) = (&api.bc, &api.company, receiver(status.clone()).await);
    let subscribe = |set: &str| {
        api.send(
            "POST",
            "subscriptions",
            &[],
            json!({"notificationUrl": url, "resource": format!("/api/v2.0/~/{set}")}),
        )
    };
    let delivered = |name| column(&json!({"value": bc.deliver()[0].notifications}), name);
    assert_eq!(subscribe("itemVariants").await.0, 400);
    let id = subscribe("items").await.1["subscriptionId"].as_str().unwrap().to_owned();
    assert_eq!(subscribe("customers").await.0, 201);
    assert_eq!(api.send("PATCH", &format!("subscriptions({id})"), ANY, json!({})).await.0, 400);
    assert_eq!(api.send("PATCH", &format!("subscriptions('{id}')"), ANY, json!({})).await.0, 200);

    company.put("items", json!({"number": "A"}));
    company.edit("items", "A", json!({"gtin": "1"}));
    company.put("customers", json!({}));
    assert_eq!((bc.deliver()[0].status, bc.deliver().len()), (Some(503), 0));
    status.store(200, Ordering::SeqCst);
    bc.clock().advance(Duration::from_secs(60));
    assert_eq!(delivered("changeType"), json!(["created", "created"]));

    bc.configure(|it| it.collection_threshold = 0);
    let items = format!("api/v2.0/companies({})/items", company.id());
    company.edit("items", "A", json!({"gtin": "2"}));
    assert_eq!(
        delivered("resource")[0],
        format!("{items}?$filter=lastModifiedDateTime%20gt%202031-04-05T06:08:08.85Z")
    );
    company.delete("items", "A");
    status.store(401, Ordering::SeqCst);
    assert_eq!(delivered("resource")[0], items);
    assert_eq!((bc.subscriptions().len(), bc.subscriptions_lost()), (0, 2));

    assert_eq!(subscribe("items").await.0, 201);
    bc.clock().advance(Duration::from_secs(3 * 24 * 3600));
    company.put("items", json!({}));
    assert_eq!((bc.deliver().len(), bc.subscriptions().len()), (0, 0));
}
