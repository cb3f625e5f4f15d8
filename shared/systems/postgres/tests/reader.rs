//! Reading a table back and repairing it, against a real server.

#[expect(dead_code, reason = "the tests that run the program use the rest")]
#[path = "e2e/server.rs"]
mod server;

use std::sync::Arc;

use erpsync_core::connector::{Connectors, Outgoing};
use erpsync_core::fields::{FieldType, FieldTypes};
use erpsync_core::mirror::{Load, MirroredRow, VersionChange, VersionTag};
use erpsync_core::target_reader::TargetReader;
use erpsync_core::{Digest, Key};
use serde_json::{Value, json};

use self::server::Postgres;
use crate::config_support::{check, errors};
use crate::http::support::{Setup, all_rows};

const FILE: &str = "version: 1
connections:
  erp: {type: odata, url: 'https://erp.example.com/${partition}', partitions: [nl, de], timezone: Europe/Amsterdam}
  reports: {type: postgres, url: '${secrets.DATABASE}'}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code}
    target: {connection: reports, table: items, on_mismatch: repair, columns: {Any: text, Ratio: double precision}}
    triggers: {every: 1d, run: verify}
";
const VERSION: VersionTag = VersionTag { version: 1, origin: Digest(1), definition: Digest(1) };

struct Mirrored {
    setup: Setup,
    database: Postgres,
}

impl Mirrored {
    async fn new() -> Self {
        let (mut setup, database) = (Setup::plain("https://unused.example.com", ""), Postgres::start());
        setup.config = check(FILE).unwrap().config;
        setup.set_secret("DATABASE", database.url()).await;
        Self { setup, database }
    }

    async fn reader(&self) -> Arc<dyn TargetReader> {
        self.setup.connectors.reader(&self.setup.config, "items", "nl", "nl").await.unwrap()
    }

    /// From the version that the partition shows, to the same.
    async fn load(&self, partition: &str, types: &FieldTypes, rows: &[Value]) {
        let mut table = self.setup.connectors.table(&self.setup.config, "items").await.unwrap();
        let holding = table.states(Some(partition)).await.unwrap().remove(partition).unwrap_or_default();
        let (step, zone) =
            (VersionChange { from: holding.shown, to: VERSION }, self.setup.config.connections["erp"].zone());
        let load = Load { partition, holding: &holding, step, stages: false, types, zone: &zone };
        let texts = Vec::from_iter(rows.iter().map(Value::to_string));
        let keys = rows.iter().map(|row| Key::new(row["Code"].as_str().unwrap()));
        let rows = Vec::from_iter(keys.zip(&texts).map(|(key, json)| MirroredRow { key, json: Some(json.as_bytes()) }));
        let mut loading = table.begin(load).await.unwrap();
        loading.write(&rows).await.unwrap();
        loading.commit().await.unwrap();
    }
}

#[test]
fn a_table_takes_on_mismatch_and_no_read() {
    assert!(check(FILE).unwrap().config.routes["items"].verification.repairs);
    let problems = errors(&FILE.replace("on_mismatch: repair", "read: {list: GET /items}"));
    assert!(matches!(&problems[..], [only] if only.message.contains("takes no `read`")), "{problems:?}");
}

#[tokio::test]
async fn every_type_of_column_shows_what_was_loaded_until_it_is_edited() {
    let mirrored = Mirrored::new().await;
    let reader = mirrored.reader().await;
    assert_eq!(all_rows(&*reader).await, Ok(Vec::new()));
    assert_eq!(mirrored.database.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
    let fields = [
        ("Code", FieldType::Text, json!("a\0␀0")),
        ("Amount", FieldType::Decimal, json!("12345678901234567.890")),
        ("Ratio", FieldType::Float, "0.10000000000000001".parse().unwrap()),
        ("Limit", FieldType::Float, json!("INF")),
        ("Count", FieldType::Integer, json!("9007199254740993")),
        ("At", FieldType::Timestamp, json!("2031-05-06T14:00:00.1234567")),
        ("Local", FieldType::DateTime, json!("/Date(86400000)/")),
        ("Day", FieldType::Date, json!("2031-05-06T00:00:00Z")),
        ("Time", FieldType::Time, json!("PT13H20M")),
        ("Id", FieldType::Uuid, json!("00000000-0000-0000-0000-0000000000FF")),
        ("Lines", FieldType::Json, json!([{"b": "\0", "a": 1}])),
        ("Any", FieldType::Json, json!({"a": [1]})),
        ("xmin", FieldType::Boolean, json!(true)),
        ("held", FieldType::Text, Value::Null),
    ];
    let types = fields.iter().map(|(name, kind, _)| ((*name).to_owned(), *kind)).collect();
    let payload: Value = fields.into_iter().map(|(name, _, value)| (name, value)).collect();
    mirrored.load("nl", &types, std::slice::from_ref(&payload)).await;
    let [row] = &all_rows(&*reader).await.unwrap()[..] else { panic!("one row was loaded") };
    assert_eq!(
        (reader.id_of(row), reader.as_payload(row, &payload)),
        (Ok(payload["Code"].clone()), Ok(payload.clone()))
    );

    mirrored.database.sql(
        r#"UPDATE items SET "Amount" = "Amount" + 0.001, "At" = '2031-05-06T13:00Z'; ALTER TABLE items DROP "Day""#,
    );
    let held = reader.get(Outgoing { key: &Key::new("a\0␀0"), payload: &payload, id: None }).await.unwrap().unwrap();
    let mut edited = payload.clone();
    (edited["Amount"], edited["At"]) = ("12345678901234567.891".parse().unwrap(), json!("2031-05-06T15:00:00"));
    edited.as_object_mut().unwrap().remove("Day");
    assert_eq!(reader.as_payload(&serde_json::from_slice(&held.row).unwrap(), &payload), Ok(edited));
}

#[tokio::test]
async fn a_partition_is_listed_in_bounded_pages_and_a_repair_touches_only_its_rows() {
    let mirrored = Mirrored::new().await;
    let rows = Vec::from_iter((0..250).map(|number| json!({"Code": number.to_string(), "Name": "n".repeat(50_000)})));
    mirrored.load("nl", &Vec::new(), &rows).await;
    mirrored.load("de", &Vec::new(), &rows[..3]).await;
    let sql = |statements: &str| mirrored.database.sql(statements);
    sql(r#"UPDATE items SET "Name" = 'edited' WHERE _key = '1'; DELETE FROM items WHERE _key = '2';
           INSERT INTO items (_partition, _key) VALUES ('nl', 'by hand')"#);
    let reader = mirrored.reader().await;
    assert!(reader.listing().unwrap().read_page(None, None).await.unwrap().rows.len() < 100);
    let ids = Vec::from_iter(all_rows(&*reader).await.unwrap().iter().map(|row| reader.id_of(row).unwrap()));
    assert!(ids.len() == 250 && ids.contains(&json!("by hand")) && !ids.contains(&json!("2")), "{ids:?}");
    assert!(reader.get(Outgoing { key: &Key::new("2"), payload: &rows[2], id: None }).await.unwrap().is_none());

    let others =
        "SELECT _partition, _key, xmin FROM items WHERE _partition = 'de' OR _key NOT IN ('1', '2') ORDER BY 1, 2";
    let before = sql(others);
    mirrored.load("nl", &Vec::new(), &rows[1..3]).await;
    assert_eq!(sql(others), before);
    assert_eq!(sql(r#"SELECT count(*) FROM items WHERE _partition = 'nl' AND length("Name") = 50000"#), "250");
}
