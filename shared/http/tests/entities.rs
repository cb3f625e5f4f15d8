//! OData targets with `entity`.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_core::connector::{Fault, Operation, Outgoing, RemoteError, Target, TargetRecord};
use erpsync_sandbox::{self as sandbox, Entity, Erp, Etags, Table, Type};
use serde_json::{Value, json};

use super::support::*;

pub(crate) const VERSIONS: [&str; 2] = ["v2", "v4"];
const GUID: &str = "5fec898f-bcfb-4050-acab-1a6bc69d4bd8";

/// The sandbox ERP, and a target that writes to its `Items`.
pub(crate) struct Books {
    pub(crate) erp: Erp,
    pub(crate) items: Table,
    pub(crate) setup: Setup,
    pub(crate) target: Arc<dyn Target>,
}

impl Books {
    pub(crate) async fn new(version: &str, target: &str) -> Self {
        let entity = Entity::new("Items").generated_key("Id", Type::Int64).required("Code", Type::String);
        Self::of(entity.field("Price", Type::Decimal).field("Day", Type::Date), version, target).await
    }

    async fn of(entity: Entity, version: &str, target: &str) -> Self {
        let erp = Erp::start().unwrap();
        let items = erp.table("nl", entity);
        let target = format!("target: {{connection: system, entity: Items, on_delete: delete, {target}}}");
        let url = format!("{}/nl/odata/{version}", erp.url());
        let setup = Setup::new("odata", &url, "", "entity: Others, key: Id", &target);
        Self { erp, items, target: setup.target().await, setup }
    }

    pub(crate) async fn write(
        &self,
        operation: Operation,
        id: Value,
        payload: Value,
    ) -> Result<TargetRecord, RemoteError> {
        let key = Key::new(format!("{id}{payload}"));
        self.target
            .write(operation, Outgoing { key: &key, payload: &payload, id: Some(&id).filter(|id| !id.is_null()) })
            .await
    }

    pub(crate) async fn create(&self, payload: Value) -> Result<TargetRecord, RemoteError> {
        self.write(Operation::Create, Value::Null, payload).await
    }

    async fn find(&self, payload: Value) -> Result<Vec<TargetRecord>, RemoteError> {
        self.target.find(Outgoing { key: &Key::new("1"), payload: &payload, id: None }).await
    }

    async fn ids(&self, payload: Value) -> Vec<Value> {
        self.find(payload).await.unwrap().into_iter().map(|held| held.id.unwrap()).collect()
    }

    pub(crate) fn answer_next(&self, method: &'static str, status: u16, headers: &[(&str, &str)], body: &str) {
        let is_next =
            move |request: &sandbox::Request| request.method == method && !request.path.ends_with("$metadata");
        self.erp.when(is_next).once().then(sandbox::Fault::reply(status, headers, body));
    }
}

#[tokio::test]
async fn a_record_is_created_found_updated_and_deleted_digit_for_digit() {
    for version in VERSIONS {
        let books = Books::new(version, "match: Code").await;
        let price: Value = "12345678901234567.890".parse().unwrap();
        let record = json!({"Code": HOSTILE_KEY, "Price": price, "Day": "2031-05-06"});
        assert!(books.ids(record.clone()).await.is_empty());
        assert_eq!(books.create(record.clone()).await.unwrap().id, Some(json!(1)));
        assert_eq!(books.ids(record).await, [1]);

        // Text is how a v2 source gives a decimal.
        books.write(Operation::Update, json!(1), json!({"Id": 9, "Price": "0.10"})).await.unwrap();
        let log = books.erp.take_log();
        assert!(log.iter().any(|exchange| exchange.request.body.contains("12345678901234567.890")));
        assert!(!log.last().unwrap().request.body.contains("Id"));
        let stored = books.items.get(1).unwrap();
        assert_eq!((stored["Price"].to_string(), &stored["Day"]), ("0.10".into(), &json!("2031-05-06")), "{version}");

        books.write(Operation::Delete, json!("1"), json!({})).await.unwrap();
        assert!(books.items.rows().is_empty());
        for operation in [Operation::Update, Operation::Delete] {
            assert_fails(books.write(operation, json!(1), json!({})).await, Fault::NotFound, "no entity with this key");
        }
        let refusal = assert_fails(books.create(json!({"Price": 1})).await, Fault::Refused, "'Code' must have a value");
        assert_eq!((refusal.may_have_applied, refusal.answer.unwrap().status), (false, 400));
    }
}

#[tokio::test]
async fn a_composite_key_is_one_id_whether_it_comes_from_a_body_a_header_or_a_person() {
    for (version, no_content) in [("v2", false), ("v2", true), ("v4", false), ("v4", true)] {
        let entity = Entity::new("Items").key("Order", Type::String).key("Line", Type::Int64).key("Lot", Type::Guid);
        let books = Books::of(entity.field("Name", Type::String), version, "match: [Order, Line]").await;
        books.erp.odata(|options| options.no_content = no_content);
        let order = format!("{HOSTILE_KEY}|,a=b)?");
        let record = json!({"Order": order, "Line": 9_007_199_254_740_993_u64, "Lot": GUID.to_uppercase()});
        let id = json!(format!(r"{HOSTILE_KEY}\|,a=b)?|9007199254740993|{GUID}"));
        assert_eq!(books.create(record.clone()).await.unwrap().id.as_ref(), Some(&id), "{version} {no_content}");
        assert_eq!(books.ids(record).await, std::slice::from_ref(&id));
        books.write(Operation::Update, id, json!({"Name": "Anvil"})).await.unwrap();
        assert_eq!(books.items.rows()[0]["Name"], "Anvil");
        assert_fails(books.write(Operation::Update, json!("A|1"), json!({})).await, Fault::NotFound, "Order|Line|Lot");
    }
}

#[tokio::test]
async fn match_is_typed_by_the_metadata_and_takes_nulls_unless_all_are() {
    for version in VERSIONS {
        let books = Books::new(version, "match: [Code, Price, Day]").await;
        books.erp.odata(|options| options.page_cap = 1);
        books.items.put(json!({"Id": 1, "Code": "7", "Price": 1.5, "Day": "2031-05-06"}));
        (2..4).for_each(|id| books.items.put(json!({"Id": id, "Code": "7", "Price": null})));
        assert_eq!(books.ids(json!({"Code": 7, "Price": "1.50", "Day": "2031-05-06"})).await, [1]);
        assert_eq!(books.ids(json!({"Code": "7"})).await, [3, 2]);
        assert!(books.ids(json!({"Code": "x' or Code ne 'x"})).await.is_empty());
        assert_fails(books.find(json!({"Code": "7", "Price": "1 or true"})).await, Fault::Refused, "Edm.Decimal");
        assert_fails(books.find(json!({"Code": ""})).await, Fault::Refused, "null or empty");
        assert_fails(books.find(json!({"Code": ["7"]})).await, Fault::Refused, "`Code` holds a list");
        assert_eq!(books.target.recall(&json!({"Code": "7", "Name": "Anvil"})), json!({"Code": "7"}));
    }
}

#[tokio::test]
async fn a_look_up_that_went_wrong_is_neither_a_match_nor_proof_of_absence() {
    let books = Books::new("v4", "match: Code").await;
    for (status, body, fault, cause) in [
        (200, r#"{"value":[{"Id":1,"Code":"B"}]}"#, Fault::Malformed, "ignores `$filter`"),
        (200, r#"{"value":[{"Code":"A"}]}"#, Fault::Malformed, "does not name the key (Id)"),
        (200, "{}", Fault::Malformed, "no list of rows"),
        (404, "", Fault::Refused, "404"),
    ] {
        books.answer_next("GET", status, &[], body);
        assert_fails(books.find(json!({"Code": "A"})).await, fault, cause);
    }
    books.answer_next("GET", 200, &[], r#"{"value":[{"Id":1,"Code":"a  "}]}"#);
    assert_eq!(books.ids(json!({"Code": "A"})).await, [1]);
}

#[tokio::test]
async fn a_create_whose_answer_names_no_record_of_the_entity_may_have_applied() {
    let books = Books::new("v4", "match: Code").await;
    for (status, location, body) in
        [(204, "/Drafts(4)", ""), (201, "", "{}"), (200, "", "<html>"), (200, "", r#"{"error":{"message":"no"}}"#)]
    {
        books.answer_next("POST", status, &[("location", location)], body);
        assert!(assert_fails(books.create(json!({"Code": "A"})).await, Fault::Malformed, "POST").may_have_applied);
    }
    books.answer_next("POST", 204, &[("odata-entityid", "Items(Id=4)?client=1")], "");
    assert_eq!(books.create(json!({"Code": "A"})).await.unwrap().id, Some(json!(4)));
}

#[tokio::test]
async fn services_that_demand_an_etag_take_updates_and_deletes() {
    for version in VERSIONS {
        for (etags, requests) in [(Etags::Optional, 1), (Etags::Required, 1), (Etags::Exact, 3)] {
            let books = Books::new(version, "match: Code").await;
            books.erp.odata(|options| options.etags = etags);
            books.create(json!({"Code": "A"})).await.unwrap();
            books.erp.take_log();
            books.write(Operation::Update, json!(1), json!({"Code": "B"})).await.unwrap();
            assert_eq!((&books.items.rows()[0]["Code"], books.erp.log().len()), (&json!("B"), requests));
            books.write(Operation::Delete, json!(1), json!({})).await.unwrap();
            assert!(books.items.rows().is_empty());
        }
    }
}

#[tokio::test]
async fn a_failed_precondition_on_a_record_that_is_gone_is_not_found() {
    let books = Books::new("v4", "match: Code").await;
    books.answer_next("PATCH", 412, &[], "");
    assert_fails(books.write(Operation::Update, json!(1), json!({})).await, Fault::NotFound, "404");
}

#[tokio::test]
async fn remember_reads_the_record_even_if_the_answer_has_none() {
    for (version, no_content) in [("v2", false), ("v4", false), ("v4", true)] {
        let books =
            Books::new(version, "match: Price, remember: {code: '${response.Code}', day: '${response.Day}'}").await;
        books.erp.odata(|options| options.no_content = no_content);
        let created = books.create(json!({"Code": "A", "Price": 1})).await.unwrap();
        let updated = books.write(Operation::Update, json!(1), json!({"Code": "B"})).await.unwrap();
        let found = books.find(json!({"Price": 1})).await.unwrap().remove(0);
        let remembered = [created, updated, found].map(|held| Value::from(held.remembered));
        assert_eq!(remembered, ["A", "B", "B"].map(|code| json!({"code": code})), "{version} {no_content}");
    }
}

#[tokio::test]
async fn nothing_is_sent_to_an_entity_whose_key_is_unknown() {
    let books = Books::new("v4", "match: Code").await;
    books.erp.odata(|options| options.metadata = false);
    assert_fails(books.create(json!({"Code": "A"})).await, Fault::Refused, "gives no `$metadata`");
    assert!(books.items.rows().is_empty());
    let books = Books::of(Entity::new("Goods").key("Code", Type::String), "v4", "match: Code").await;
    assert_fails(books.create(json!({"Code": "A"})).await, Fault::Refused, "no entity set `Items`");
}

#[tokio::test]
async fn a_key_is_inherited_and_a_v2_association_adds_nothing_to_it() {
    let metadata = r#"<edmx:Edmx Version="1.0"><edmx:DataServices><Schema Namespace="N">
        <EntityType Name="Item" BaseType="N.Base"/>
        <EntityType Name="Base"><Key><PropertyRef Name="At"/></Key><Property Name="At" Type="Edm.DateTime"/></EntityType>
        <Association Name="A"><ReferentialConstraint><Principal><PropertyRef Name="Other"/></Principal>
        </ReferentialConstraint></Association>
        <EntityContainer><EntitySet Name="Items" EntityType="N.Item"/></EntityContainer>
        </Schema></edmx:DataServices></edmx:Edmx>"#;
    let books = Books::new("v2", "match: At").await;
    books.erp.when(|request| request.method == "GET").then(sandbox::Fault::reply(200, &[], metadata));
    books.answer_next("POST", 201, &[], r#"{"d":{"At":"/Date(86400000)/"}}"#);
    books.answer_next("DELETE", 204, &[], "");
    let id = books.create(json!({"At": "1970-01-02"})).await.unwrap().id.unwrap();
    books.write(Operation::Delete, id, json!({})).await.unwrap();
    let log = books.erp.log();
    assert_eq!(log[1].request.body, r#"{"At":"/Date(86400000)/"}"#);
    assert_eq!(log[2].request.path, "/nl/odata/v2/Items(datetime'1970-01-02T00:00:00')");
}
