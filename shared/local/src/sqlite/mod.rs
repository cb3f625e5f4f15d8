mod connection;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::store::{
    CommitDecision, Item, ItemKey, Range, Revision, Store, StoreError, Write, check_commit, decide_commit,
};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use tokio::sync::Mutex;

const GET: &str = "SELECT revision, value FROM items WHERE collection = ? AND name = ?";
const GET_REVISION: &str = "SELECT revision FROM items WHERE collection = ? AND name = ?";
const RANGE: &str = "SELECT revision, value, name FROM items WHERE collection = ? AND name >= ? AND name < ?";
const PUT: &str = "REPLACE INTO items (collection, name, revision, value) VALUES (?, ?, ?, ?)";
const DELETE: &str = "DELETE FROM items WHERE collection = ? AND name = ?";

/// A [`Store`] in one SQLite file, which several processes on one machine may create and use at once.
#[derive(Debug)]
pub struct SqliteStore {
    path: PathBuf,
    /// Reads have their own connection, so that they never queue behind a commit's wait for the disk.
    reader: Arc<Mutex<Connection>>,
    writer: Arc<Mutex<Connection>>,
}

impl SqliteStore {
    /// Creates the file if it is missing, and refuses one that a newer release wrote.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let open = || connection::open(path).map(|connection| Arc::new(Mutex::new(connection)));
        Ok(Self { path: path.into(), writer: open()?, reader: open()? })
    }

    async fn run<T: Send + 'static>(
        &self,
        connection: &Arc<Mutex<Connection>>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut connection = Arc::clone(connection).lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut connection))
            .await
            .map_err(|error| StoreError::Unavailable(error.to_string()))?
            .map_err(|error| connection::classify(&self.path, &error))
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        let key = key.clone();
        self.run(&self.reader, move |connection| get(connection, &key)).await
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        let keys = keys.to_vec();
        self.run(&self.reader, move |connection| {
            // One transaction takes the file lock once, not once per key.
            let snapshot = connection.transaction()?;
            keys.iter().map(|key| get(&snapshot, key)).collect()
        })
        .await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        let range = range.clone();
        self.run(&self.reader, move |connection| read_range(connection, &range)).await
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        check_commit(writes)?;
        let writes = writes.to_vec();
        self.run(&self.writer, move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let verdict = decide_commit(revision, &writes, &revisions_of(&transaction, &writes)?);
            if verdict == Ok(CommitDecision::Apply) {
                writes.iter().try_for_each(|write| apply(&transaction, revision, write))?;
                transaction.commit()?;
            }
            Ok(verdict.map(drop))
        })
        .await?
    }
}

fn get(connection: &Connection, key: &ItemKey) -> rusqlite::Result<Option<Item>> {
    let mut statement = connection.prepare_cached(GET)?;
    statement.query_row(params![key.collection, key.name.as_bytes()], |row| item_in(row, key.clone())).optional()
}

fn read_range(connection: &Connection, range: &Range) -> rusqlite::Result<Vec<Item>> {
    let Some(span) = range.span() else { return Ok(Vec::new()) };
    let direction = if range.descending { "DESC" } else { "ASC" };
    let mut statement = connection.prepare_cached(&format!("{RANGE} ORDER BY name {direction}"))?;
    let items = statement.query_map(params![range.collection, span.start, span.end], |row| {
        let name = str::from_utf8(row.get_ref(2)?.as_blob()?)?;
        item_in(row, ItemKey::new(&range.collection, name))
    })?;
    items.take(range.limit).collect()
}

fn revisions_of(connection: &Connection, writes: &[Write]) -> rusqlite::Result<Vec<Option<Revision>>> {
    let mut statement = connection.prepare_cached(GET_REVISION)?;
    let revision_of = |Write { key, .. }: &Write| {
        statement.query_row(params![key.collection, key.name.as_bytes()], revision_in).optional()
    };
    writes.iter().map(revision_of).collect()
}

fn apply(connection: &Connection, revision: Revision, write: &Write) -> rusqlite::Result<()> {
    let (collection, name) = (&write.key.collection, write.key.name.as_bytes());
    match &write.value {
        Some(value) => {
            connection.prepare_cached(PUT)?.execute(params![collection, name, revision.0.cast_signed(), value])?
        }
        None => connection.prepare_cached(DELETE)?.execute(params![collection, name])?,
    };
    Ok(())
}

fn item_in(row: &Row<'_>, key: ItemKey) -> rusqlite::Result<Item> {
    Ok(Item { key, revision: revision_in(row)?, value: row.get(1)? })
}

fn revision_in(row: &Row<'_>) -> rusqlite::Result<Revision> {
    Ok(Revision(row.get::<_, i64>(0)?.cast_unsigned()))
}

#[cfg(test)]
mod tests {
    use erpsync_core::store::Expect;

    use super::*;

    #[tokio::test]
    async fn a_full_disk_refuses_the_whole_commit_and_the_store_works_again_once_there_is_room() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(&folder.path().join("store.db")).unwrap();
        let put =
            |name, bytes| Write { key: ItemKey::new("c", name), expect: Expect::Absent, value: Some(vec![7; bytes]) };
        let writes = [put("small", 1), put("large", 300_000)];

        // A page limit gives the same error code as a full disk.
        store.writer.lock().await.pragma_update(None, "max_page_count", 10).unwrap();
        let error = store.commit(Revision(1), &writes).await.unwrap_err();
        assert!(matches!(&error, StoreError::Refused(why) if why.contains("store.db` is full")), "{error}");
        assert_eq!(store.get(&writes[0].key).await, Ok(None));

        store.writer.lock().await.pragma_update(None, "max_page_count", 1000).unwrap();
        assert_eq!(store.commit(Revision(1), &writes).await, Ok(()));
    }

    #[tokio::test]
    async fn commits_go_to_a_log_that_is_synced_each_time() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(&folder.path().join("store.db")).unwrap();
        let writer = store.writer.lock().await;
        assert_eq!(writer.pragma_query_value(None, "journal_mode", |row| row.get(0)), Ok("wal".to_owned()));
        assert_eq!(writer.pragma_query_value(None, "synchronous", |row| row.get(0)), Ok(2), "2 is FULL");
    }
}
