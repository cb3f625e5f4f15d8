//! The generic connection types, `odata` and `rest`. Each logs in in another way.

use erpsync_sandbox::{Auth, Collection, Entity, Erp, RestPaging, Server, Shop, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use super::{Fields, PAGE_SIZE, SourceAdapter, System, TargetAdapter, Twin, Writer, reader, suite, text};

suite!(source odata_v4_source: SourceAdapter::timestamped(odata_v4()));
suite!(source odata_v2_source: SourceAdapter::timestamped(odata_v2()));
suite!(source rest_source: SourceAdapter::timestamped(rest()));
suite!(target odata_target: TargetAdapter::creating(odata_v4(), "entity: Items, match: Code, on_delete: delete").with_etags());
suite!(target rest_upsert_target: TargetAdapter {
    system: shop(Ids::Brought),
    target: "id: '${payload.code}', upsert: 'PUT /items/${id}', delete: 'DELETE /items/${id}', \
             read: {list: GET /items, get: 'GET /items/${id}', paging: {type: page, param: page}}",
    upserts: true,
    finds: false,
    has_etags: true,
});
suite!(target rest_create_target: TargetAdapter::creating(
    shop(Ids::Assigned),
    "find: 'GET /items?code=${payload.code}', create: POST /items, update: 'PATCH /items/${id}', \
     delete: 'DELETE /items/${id}', read: {list: GET /items, paging: {type: page, param: page}}",
));

#[tokio::test]
async fn a_stale_etag_writes_nothing_in_a_batch() {
    const TARGET: &str = "entity: Items, match: Code, on_delete: delete, batch: {size: 2}";
    reader::a_stale_etag_writes_nothing(|| TargetAdapter::creating(odata_v4(), TARGET).with_etags()).await;
}

#[tokio::test]
async fn odata_v2_is_listed_with_only_the_mapped_fields_and_has_no_etag_unless_it_declares_one() {
    let start = || TargetAdapter::creating(odata_v2(), "entity: Items, match: Code, on_delete: delete");
    let writer = Writer::mapping(start(), "map: {Code: '${a}', Name: '${b}'},").await;
    reader::assert_shown(&writer, &json!({"Code": "A", "Name": "Anvil"})).await;
    assert_eq!(writer.listed().await.unwrap()[0].get("Price"), None);
    let row =
        json!({"Day": "/Date(86400000)/", "Other": "/Date(0)/", "Lines": {"results": [{"At": "PT13H20M", "Id": 1}]}});
    let sent = json!({"Day": "1970-01-02", "Other": "1970-01-02", "Lines": [{"At": "13:20:00"}]});
    let shown = json!({"Day": "1970-01-02", "Other": "1970-01-01T00:00:00", "Lines": [{"At": "13:20:00"}]});
    assert_eq!(writer.reader().await.as_payload(&row, &sent), Ok(shown));
    reader::a_stale_etag_writes_nothing(start).await;
}

const SECRET: &str = "plain+secret/1";
const AMOUNT: &str = "12345678901234567.89";
const BEARER: &str = "auth: {type: bearer, token: '${secrets.LOGIN}'}";
const ODATA_SOURCE: &str = "entity: Items, key: Code, changed: Modified";

struct ErpTable(Erp, Table);

impl Twin for ErpTable {
    fn server(&self) -> &Server {
        &self.0
    }

    fn put(&self, record: Value) -> String {
        self.1.put(record.clone());
        text(&record["Code"])
    }

    fn edit(&self, key: &str, changes: Value) {
        self.1.edit(key, changes);
    }

    fn delete(&self, key: &str) {
        self.1.delete(key);
    }

    fn records(&self) -> Vec<Value> {
        self.1.rows()
    }
}

fn erp(kind: &'static str, path: &str, stamps: TimestampStyle, source: &str) -> System {
    let erp = Erp::start().unwrap();
    erp.odata(|options| options.page_cap = PAGE_SIZE);
    erp.rest(|options| (options.page_cap, options.paging) = (PAGE_SIZE, RestPaging::NextLink));
    let entity = Entity::new("Items").key("Code", Type::String).required("Name", Type::String);
    let table = erp.table("nl", entity.field("Price", Type::Decimal).timestamp("Modified", stamps));
    System {
        kind,
        url: format!("{}/nl/{path}", erp.url()),
        connection: String::new(),
        source: source.into(),
        partition: "default".into(),
        secrets: vec![("LOGIN", SECRET.into())],
        fields: Fields { key: "Code", code: "Code", name: "Name", amount: ("Price", AMOUNT) },
        refused: ("Name", Value::Null, "Name"),
        complete: |_| {},
        twin: Box::new(ErpTable(erp, table)),
    }
}

fn odata_v4() -> System {
    let system = erp("odata", "odata/v4", TimestampStyle::Zoned, ODATA_SOURCE);
    system.twin.server().set_auth(Auth::oauth2("sync", SECRET));
    let url = system.twin.server().token_url();
    let connection =
        format!("auth: {{type: oauth2, token_url: '{url}', client_id: sync, client_secret: '${{secrets.LOGIN}}'}}");
    System { connection, ..system }
}

fn odata_v2() -> System {
    let system = erp("odata", "odata/v2", TimestampStyle::Epoch("Europe/Amsterdam"), ODATA_SOURCE);
    system.twin.server().set_auth(Auth::basic("sync", SECRET));
    let connection = "timezone: Europe/Amsterdam, auth: {type: basic, username: sync, password: '${secrets.LOGIN}'}";
    System { connection: connection.into(), ..system }
}

/// With a secret in the query too, which its next links repeat.
fn rest() -> System {
    let source = "key: Code, changed: Modified, list: {request: GET /Items, query: {since: '${since}'}}, \
                  get: 'GET /Items/${key}', rows: data, paging: {type: next_link, path: next}";
    let mut system = erp("rest", "rest?api_key=${secrets.QUERY}", TimestampStyle::Zoned, source);
    system.twin.server().set_auth(Auth::bearer(SECRET));
    system.secrets.push(("QUERY", "query+secret/2".into()));
    System { connection: BEARER.into(), ..system }
}

#[derive(Clone, Copy)]
enum Ids {
    Brought,
    Assigned,
}

struct ShopCollection(Shop, Collection, Ids);

impl Twin for ShopCollection {
    fn server(&self) -> &Server {
        &self.0
    }

    fn put(&self, record: Value) -> String {
        let id = match self.2 {
            Ids::Brought => text(&record["code"]),
            Ids::Assigned => (self.1.len() + 1).to_string(),
        };
        self.1.insert(&id, record);
        id
    }

    fn edit(&self, key: &str, changes: Value) {
        self.1.edit(key, changes);
    }

    fn delete(&self, key: &str) {
        self.1.remove(key).unwrap();
    }

    fn records(&self) -> Vec<Value> {
        self.1.records().into_values().collect()
    }
}

fn shop(ids: Ids) -> System {
    let shop = Shop::start().unwrap();
    shop.set_auth(Auth::bearer(SECRET));
    let items = match ids {
        Ids::Brought => shop.with_client_ids("items"),
        Ids::Assigned => shop.with_assigned_ids("items"),
    };
    items.paged(PAGE_SIZE);
    items.with_etags();
    items.refuse("A name is needed", |record| record["name"].is_null());
    System {
        kind: "rest",
        url: format!("{}/api", shop.url()),
        connection: BEARER.into(),
        source: "key: id, list: GET /items".into(),
        partition: "default".into(),
        secrets: vec![("LOGIN", SECRET.into())],
        fields: Fields { key: "id", code: "code", name: "name", amount: ("price", AMOUNT) },
        refused: ("name", Value::Null, "A name is needed"),
        complete: |_| {},
        twin: Box::new(ShopCollection(shop, items, ids)),
    }
}
