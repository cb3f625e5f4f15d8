//! The table that says which version each partition of each mirror shows.

use std::collections::BTreeMap;

use erpsync_core::mirror::{Staged, TableState, VersionTag};
use erpsync_core::store::FORMAT;
use erpsync_http::{Digest, Fault, RemoteError, Result, refused};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::PostgresTable;

/// What erpsync keeps for itself beside the version's number.
#[derive(Default, Serialize, Deserialize)]
struct State {
    format: u32,
    /// [`PostgresTable::layout`] when it was written.
    layout: String,
    /// How many columns the table had, and the digest of their names. Later ones do not matter, but a renamed one does.
    columns: Option<(usize, Digest)>,
    shown: Option<VersionTag>,
    staged: Option<Staged>,
    /// See [`super::Writers`].
    #[serde(default)]
    writer: Option<Digest>,
}

impl PostgresTable {
    pub(super) fn create_versions_table(&self) -> String {
        format!(
            "CREATE TABLE {} (table_name text, partition text, version bigint, applied_at timestamptz, state text, \
             PRIMARY KEY (table_name, partition));",
            self.versions
        )
    }

    pub(super) fn staging_table(&self, partition: &str) -> String {
        format!("{}.erpsync_staging_{}", self.schema, Digest::of_json(&(&self.mirror.table, partition)))
    }

    /// Changes when the table is dropped, truncated, restored or rewritten, and when it loses a column.
    /// With it come the names of the columns.
    async fn layout(&self) -> Result<(String, Vec<String>)> {
        let question = "SELECT concat_ws(':', oid, relfilenode, \
                          (SELECT count(*) FROM pg_attribute WHERE attrelid = pg_class.oid AND attisdropped)), \
                          ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0 ORDER BY attnum) \
                        FROM pg_class WHERE oid = $1::text::regclass";
        let answer = self.database.row(question, &[&self.name]).await?;
        Ok((answer.get(0), answer.get(1)))
    }

    pub(super) async fn read_states(&self, partition: Option<&str>) -> Result<BTreeMap<String, TableState>> {
        let question = format!(
            "SELECT partition, version, state FROM {} WHERE table_name = $1 AND ($2::text IS NULL OR partition = $2)",
            self.versions
        );
        let ((layout, names), mut holdings) = (self.layout().await?, BTreeMap::new());
        let asks_for_one = partition.is_some();
        for row in self.database.rows(&question, &[&self.mirror.table, &partition]).await? {
            let (partition, version): (String, Option<i64>) = (row.get(0), row.get(1));
            let state: State =
                row.get::<_, Option<&str>>(2).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
            if state.format > FORMAT {
                return Err(refused(format!("table `{}` was written by a newer erpsync", self.mirror.table)));
            }
            if asks_for_one {
                self.writers.refuse_other(state.writer, &self.mirror.table)?;
            }
            let has_columns = state.columns.is_some_and(|(count, digest)| {
                names.get(..count).is_some_and(|first| Digest::of_json(&first) == digest)
            });
            let has_version = state.shown.is_none_or(|shown| version == Some(shown.version as i64));
            if state.layout == layout && has_columns && has_version {
                let staged =
                    if state.staged.is_some() && self.has_staging(&partition).await? { state.staged } else { None };
                holdings.insert(partition, TableState { shown: state.shown, staged });
            }
        }
        Ok(holdings)
    }

    async fn has_staging(&self, partition: &str) -> Result<bool> {
        Ok(self.database.row("SELECT to_regclass($1) IS NOT NULL", &[&self.staging_table(partition)]).await?.get(0))
    }

    /// Keeps other workers from the partition until the transaction ends. This is what fences a worker that lost its
    /// lease.
    pub(super) async fn lock_state(&self, partition: &str, expected: &TableState) -> Result<()> {
        let lock = format!(
            "INSERT INTO {} (table_name, partition) VALUES ($1, $2) \
             ON CONFLICT (table_name, partition) DO UPDATE SET partition = excluded.partition",
            self.versions
        );
        self.database.rows(&lock, &[&self.mirror.table, &partition]).await?;
        self.database.run(&format!("LOCK TABLE {} IN ROW EXCLUSIVE MODE", self.name)).await?;
        if self.read_states(Some(partition)).await?.remove(partition).unwrap_or_default() != *expected {
            return Err(RemoteError::new(Fault::Unclear, "another worker has changed the table meanwhile"));
        }
        Ok(())
    }

    pub(super) async fn write_state(&self, partition: &str, holding: TableState) -> Result<()> {
        let version = holding.shown.filter(|_| holding.staged.is_none()).map(|mark| mark.version as i64);
        let (layout, names) = self.layout().await?;
        let columns = Some((names.len(), Digest::of_json(&names)));
        let (TableState { shown, staged }, writer) = (holding, Some(self.writers.own));
        let state = State { format: FORMAT, layout, columns, shown, staged, writer };
        let update = format!(
            "UPDATE {} SET state = $4, version = coalesce($3, version), \
             applied_at = CASE WHEN $3::bigint IS NULL THEN applied_at ELSE clock_timestamp() END \
             WHERE table_name = $1 AND partition = $2",
            self.versions
        );
        let state = json!(state).to_string();
        self.database.rows(&update, &[&self.mirror.table, &partition, &version, &state]).await.map(drop)
    }

    pub(super) async fn forget_state(&self, partition: &str) -> Result<()> {
        let update = format!("UPDATE {} SET state = NULL WHERE table_name = $1 AND partition = $2", self.versions);
        self.database.briefly(self.database.rows(&update, &[&self.mirror.table, &partition])).await.map(drop)
    }
}
