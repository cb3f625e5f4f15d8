//! Reads one partition of a table back. It creates and changes nothing, and a table that is missing has no rows.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::config::{JsonPath, Mirror};
use erpsync_core::fields::fields_of;
use erpsync_http::{
    Context, HeldRecord, Key, Opening, Outgoing, Page, Position, Result, Source, TargetReader, lock, paging, refused,
};
use futures::TryStreamExt;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::columns::{Columns, column_name};
use super::config::KEY_COLUMN;
use super::database::{Database, quoted};
use super::shown::shown;
use super::table::schema_of;
use super::values::{key_in, names, stored_key};

const PAGE_BYTES: usize = 4 << 20;
const MOST_ROWS: usize = 10_000;
/// Nothing is known of the rows' size yet.
const FIRST_ROWS: usize = 100;

#[derive(Clone)]
pub(super) struct TableReader(Arc<Partition>);

struct Partition {
    context: Arc<Context>,
    /// A read takes it, and puts it back only if it has ended well.
    database: tokio::sync::Mutex<Option<Database>>,
    mirror: Mirror,
    /// Quoted, with its schema.
    table: String,
    name: String,
    /// The zone of timestamps that have none.
    zone: TimeZone,
    /// As the last read found them. `None` if there was no table.
    columns: Mutex<Option<Arc<Columns>>>,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// As the table has it.
    after: String,
    rows: usize,
}

#[derive(Default)]
struct Found {
    rows: Vec<Bytes>,
    bytes: usize,
    last_key: String,
}

impl TableReader {
    pub(super) async fn open(context: Arc<Context>, opening: Opening<'_>) -> Result<Self> {
        let mirror = opening.route.mirror.clone().ok_or_else(|| refused("the route has no table"))?;
        let database = Database::connect(&context).await?;
        let source = opening.config.connections.get(&opening.route.source.connection);
        let partition = Partition {
            table: format!("{}.{}", schema_of(&database, &mirror).await?, quoted(&mirror.table)),
            name: opening.partition.to_owned(),
            zone: source.filter(|source| source.timezone.is_some()).map_or(TimeZone::UTC, |source| source.zone()),
            context,
            database: tokio::sync::Mutex::new(Some(database)),
            mirror,
            columns: Mutex::default(),
        };
        partition.select(">=", "", 0).await?;
        Ok(Self(Arc::new(partition)))
    }
}

impl Partition {
    /// The first rows whose keys compare so with `key`: at most `most`, and no more once they fill a page.
    async fn select(&self, comparison: &str, key: &str, most: usize) -> Result<Found> {
        let mut kept = self.database.lock().await;
        let database = match kept.take() {
            Some(database) => database,
            None => Database::connect(&self.context).await?,
        };
        database.begin().await?;
        database.run("SET TRANSACTION READ ONLY; SET LOCAL timezone = 'UTC'; SET LOCAL extra_float_digits = 3").await?;
        // A table that was just loaded has no statistics, and would be sorted whole for each page.
        database.run("SET LOCAL enable_sort = off").await?;
        let (mut found, mut columns) = (Found::default(), None);
        if database.row("SELECT to_regclass($1) IS NOT NULL", &[&self.table]).await?.get(0) {
            columns = Some(Arc::new(Columns::read(&database, &self.table, &self.mirror).await?));
            let question = format!(
                "SELECT {KEY_COLUMN}, row_to_json(held.*)::text FROM {} AS held \
                 WHERE {} = $1 AND {KEY_COLUMN} {comparison} $2 ORDER BY {KEY_COLUMN} LIMIT {most}",
                self.table,
                quoted(&self.mirror.partition_column),
            );
            let failure = |error| database.failure(&error);
            let mut rows =
                pin!(database.client.query_raw(&question, [self.name.as_str(), key]).await.map_err(failure)?);
            while found.bytes < PAGE_BYTES
                && let Some(row) = rows.try_next().await.map_err(failure)?
            {
                let json: &str = row.try_get(1).map_err(failure)?;
                found.bytes += json.len();
                found.rows.push(Bytes::copy_from_slice(json.as_bytes()));
                row.try_get::<_, &str>(0).map_err(failure)?.clone_into(&mut found.last_key);
            }
        }
        database.run("COMMIT").await?;
        (*lock(&self.columns), *kept) = (columns, Some(database));
        Ok(found)
    }
}

#[async_trait]
impl Source for Partition {
    fn reads_changes(&self) -> bool {
        false
    }

    fn keys_per_read(&self) -> usize {
        0
    }

    async fn read_page(&self, _: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
        let (comparison, Cursor { after, rows: most }) = match paging::decode(cursor)? {
            Some(cursor) => (">", cursor),
            None => (">=", Cursor { after: String::new(), rows: FIRST_ROWS }),
        };
        let Found { rows, bytes, last_key } = self.select(comparison, &after, most).await?;
        let next = (rows.len() == most || bytes >= PAGE_BYTES).then(|| {
            let fitting = PAGE_BYTES * rows.len() / bytes.max(1);
            paging::encode(Cursor { after: last_key, rows: fitting.clamp(1, MOST_ROWS) })
        });
        Ok(Page { rows, next, request: format!("table `{}`", self.mirror.table), ..Page::default() })
    }

    async fn read_keys(&self, _: &[Key]) -> Result<Vec<Option<Bytes>>> {
        Err(refused("a table's listing is not read by key"))
    }
}

#[async_trait]
impl TargetReader for TableReader {
    fn listing(&self) -> Option<Arc<dyn Source>> {
        Some(self.0.clone())
    }

    fn gets(&self) -> bool {
        true
    }

    async fn get(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        let mut found = self.0.select("=", &stored_key(record.key.as_str()), 1).await?;
        Ok(found.rows.pop().map(|row| HeldRecord { row, etag: None }))
    }

    fn id_of(&self, row: &Value) -> Result<Value, String> {
        let stored = row[KEY_COLUMN].as_str().ok_or_else(|| format!("a row has no text in `{KEY_COLUMN}`"))?;
        Ok(key_in(stored).into())
    }

    fn id_in(&self, row: &[u8]) -> Result<Value, String> {
        let fields = fields_of(row).map_err(|error| error.to_string())?;
        let key = fields.iter().find(|field| field.name == KEY_COLUMN).and_then(|key| key.json.parse::<Value>().ok());
        self.id_of(&Value::from_iter([(KEY_COLUMN, key)]))
    }

    fn as_payload(&self, row: &Value, payload: &Value) -> Result<Value, String> {
        let Some(sent) = payload.as_object() else { return Ok(row.clone()) };
        let (Partition { mirror, name, zone, .. }, columns) = (&*self.0, lock(&self.0.columns).clone());
        let mut fields = Map::with_capacity(sent.len());
        for (field, sent) in sent {
            let Some(held) = row.get(&*column_name(field)) else { continue };
            let column = || columns.as_ref().and_then(|columns| Some(&columns.list[columns.place_of(field)?]));
            let value = match held == sent {
                true => held.clone(),
                _ if *field == mirror.partition_column && (sent.is_null() || names(&sent.to_string(), name)) => {
                    sent.clone()
                }
                _ => shown(column().and_then(|column| column.kind), held, sent, zone),
            };
            fields.insert(field.clone(), value);
        }
        Ok(fields.into())
    }

    fn stored_in(&self, field: &[String]) -> Vec<JsonPath> {
        let column = field.first().map(|name| column_name(name).into_owned());
        vec![column.into_iter().chain(field.iter().skip(1).cloned()).collect()]
    }
}
