//! The four functions between a sandbox ERP and a sandbox shop.

use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_core::store::Db;
use erpsync_sandbox::{Collection, Entity, Erp, Shop, Table, TimestampStyle, Type};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::aws::Aws;
use super::lambda::Function;
use super::template::{TEMPLATE, text};

pub(crate) const SECRET: &str = "a secret of the sandbox";

const CONFIG: &str = r#"
version: 1
connections:
  erp:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: [nl]
    headers: {X-Key: "${secrets.KEY}"}
    webhook: {scheme: hmac, secret: "${secrets.KEY}"}
  shop: {type: rest, url: SHOP_URL/api}
  companies:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: {all: true, url: ERP_URL/odata/v4/Companies, field: Code}
  incoming: {type: sqs, url: AWS_URL/123456789012/orders}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt}
    map: {name: "${Name}"}
    target:
      connection: shop
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}
      read: {get: "GET /products/${id}"}
    triggers:
      - event: [created, changed, deleted]
      - {every: 1h, run: full}
  missing:
    source: {connection: erp, entity: Nothing, key: Code}
  everywhere:
    source: {connection: companies, entity: Items, key: Code}
  orders:
    source: {connection: incoming, key: Id}
"#;

pub(crate) struct Stack {
    pub aws: Aws,
    pub scheduler: Function,
    pub webhook: Function,
    pub worker: Function,
    pub api: Function,
    pub token: String,
    pub items: Table,
    pub products: Collection,
    pub erp: Erp,
    shop: Shop,
}

impl Stack {
    /// Deployed, with a token, the secret and the configuration, and with `items` resumed.
    pub(crate) async fn start() -> Self {
        let (aws, erp, shop) = (Aws::start().await, Erp::start().unwrap(), Shop::start().unwrap());
        let entity = Entity::new("Items").key("Code", Type::String).field("Name", Type::String);
        let items = erp.table("nl", entity.timestamp("ModifiedAt", TimestampStyle::Zoned));
        items.put(json!({"Code": "A-1", "Name": "Anvil"}));
        let start = |id: &'static str| {
            Function::start(
                text(&TEMPLATE["Resources"][id]["Metadata"]["BuildProperties"]["Binary"]),
                aws.variables(id),
            )
        };
        let (scheduler, webhook, worker, api) =
            tokio::join!(start("Scheduler"), start("Webhook"), start("Worker"), start("Api"));
        let admin = json!({"token": {"name": "admin", "configuration": "full", "execution": "full"}});
        let token = text(&scheduler.invoke(admin).await.unwrap()["token"]).to_owned();
        let products = shop.with_client_ids("products");
        let stack = Self { aws, scheduler, webhook, worker, api, token, items, products, erp, shop };
        stack.call("PUT", "/secrets/KEY", json!({"value": SECRET})).await;
        stack.call("PUT", "/config?activate=true", stack.config()).await;
        stack.call("POST", "/routes/items/resume", json!({})).await;
        stack.work_off().await;
        stack
    }

    pub(crate) fn config(&self) -> Value {
        let text = CONFIG.replace("ERP_URL", self.erp.url()).replace("SHOP_URL", self.shop.url());
        json!({"name": "erpsync.yaml", "text": text.replace("AWS_URL", &self.aws.url)})
    }

    pub(crate) fn db(&self) -> Db {
        Db::new(self.aws.table.clone(), 1)
    }

    /// Calls the API, which must succeed.
    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let mut request = url_request(method, &format!("/api/v1{path}"));
        request["headers"]["authorization"] = format!("Bearer {}", self.token).into();
        request["body"] = body.to_string().into();
        let response = self.api.invoke(request).await.unwrap();
        assert!(response["statusCode"].as_u64().unwrap() < 300, "{method} {path}: {response}");
        serde_json::from_str(text(&response["body"])).unwrap()
    }

    /// Starts a full run through the scheduler, and works until the queue is empty.
    pub(crate) async fn run(&self, route: &str) -> Value {
        let run = self.scheduler.invoke(json!({"route": route, "type": "full"})).await.unwrap();
        self.work_off().await;
        run
    }

    pub(crate) fn next_message(&self, queue: &str) -> Option<String> {
        self.aws.services().messages.get_mut(queue)?.pop_front()
    }

    /// Delivers each message twice, as SQS may.
    pub(crate) async fn work_off(&self) {
        while let Some(body) = self.next_message("Queue") {
            let answer = self.worker.invoke(sqs_batch(&[&body, &body])).await.unwrap();
            assert_eq!(answer, json!({"batchItemFailures": []}), "{}", self.worker.output());
        }
    }
}

/// The messages' ids are their positions.
pub(crate) fn sqs_batch(bodies: &[&str]) -> Value {
    let record =
        |(id, body): (usize, &&str)| json!({"messageId": id.to_string(), "body": body, "eventSource": "aws:sqs"});
    json!({"Records": bodies.iter().enumerate().map(record).collect::<Value>()})
}

/// A request as a function URL passes it on, in payload format 2.0.
pub(crate) fn url_request(method: &str, target: &str) -> Value {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    json!({
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"host": "function.example", "x-forwarded-proto": "https", "content-type": "application/json"},
        "requestContext": {
            "accountId": "anonymous",
            "apiId": "function",
            "domainName": "function.example",
            "domainPrefix": "function",
            "http": {"method": method, "path": path, "protocol": "HTTP/1.1", "sourceIp": "192.0.2.1", "userAgent": "erp"},
            "requestId": "1",
            "routeKey": "$default",
            "stage": "$default",
            "time": "01/Jan/2026:00:00:00 +0000",
            "timeEpoch": 1_767_225_600_000_u64,
        },
        "isBase64Encoded": false,
    })
}

/// A signed event for a record of `Items`. Its spaces would not survive being parsed and written again.
pub(crate) fn signed_event(key: &str, in_base64: bool) -> Value {
    let body =
        format!("{{ \"entity\":\"Items\",  \"key\":\"{key}\", \"operation\":\"changed\", \"partition\":\"nl\" }}\r\n");
    let signature = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(&body).finalize();
    let mut request = url_request("POST", "/hooks/erp");
    request["headers"]["x-signature"] = hex::encode(signature.into_bytes()).into();
    request["body"] = if in_base64 { BASE64_STANDARD.encode(body) } else { body }.into();
    request["isBase64Encoded"] = in_base64.into();
    request
}
