//! One route's table, which is created when it is first opened.

use std::collections::BTreeMap;

use async_trait::async_trait;
use erpsync_core::config::Mirror;
use erpsync_core::mirror::{Load, Loading, Table, TableState};
use erpsync_http::{RemoteError, Result, refused};

use super::columns::Columns;
use super::config::{KEY_COLUMN, VERSIONS_TABLE};
use super::database::{Database, quoted};
use super::load::TableLoad;
use super::writers::Writers;

pub(crate) struct PostgresTable {
    pub(super) database: Database,
    pub(super) mirror: Mirror,
    pub(super) writers: Writers,
    /// These four are quoted.
    pub(super) schema: String,
    pub(super) name: String,
    pub(super) versions: String,
    pub(super) partition_column: String,
}

impl PostgresTable {
    pub(crate) async fn open(database: Database, mirror: &Mirror, writers: Writers) -> Result<Self> {
        let schema = schema_of(&database, mirror).await?;
        let table = Self {
            database,
            mirror: mirror.clone(),
            writers,
            name: format!("{schema}.{}", quoted(&mirror.table)),
            versions: format!("{schema}.{VERSIONS_TABLE}"),
            schema,
            partition_column: quoted(&mirror.partition_column),
        };
        if !table.missing().await?.is_empty() {
            // Two lanes may find a schema empty at the same time.
            table.database.begin().await?;
            table.database.run("SELECT pg_advisory_xact_lock(hashtext('erpsync'))").await?;
            table.database.run(&(table.missing().await? + "COMMIT")).await?;
        }
        Ok(table)
    }

    /// The statements that create what is not there. `IF NOT EXISTS` would need the right to create even so.
    async fn missing(&self) -> Result<String> {
        let (Self { schema, name, partition_column, .. }, key) = (self, KEY_COLUMN);
        let question = "SELECT to_regnamespace($1) IS NULL, to_regclass($2) IS NULL, to_regclass($3) IS NULL";
        let lacks = self.database.row(question, &[schema, &self.versions, name]).await?;
        let statements = [
            format!("CREATE SCHEMA {schema};"),
            self.create_versions_table(),
            format!(
                "CREATE TABLE {name} ({partition_column} text COLLATE \"C\", {key} text COLLATE \"C\", \
                 PRIMARY KEY ({partition_column}, {key}));"
            ),
        ];
        Ok(statements.into_iter().enumerate().filter(|(index, _)| lacks.get(index)).map(|(_, sql)| sql).collect())
    }
}

pub(super) async fn schema_of(database: &Database, mirror: &Mirror) -> Result<String> {
    let schema: Option<String> = match &mirror.schema {
        Some(schema) => Some(schema.clone()),
        None => database.row("SELECT current_schema()::text", &[]).await?.get(0),
    };
    Ok(quoted(&schema.ok_or_else(|| refused("the search path has no schema; write `table` as `schema.table`"))?))
}

/// Changes nothing.
pub(crate) async fn check_rights(database: &Database, mirror: &Mirror) -> Result<()> {
    let schema = schema_of(database, mirror).await?;
    let question = "SELECT current_setting('transaction_read_only') = 'on', \
        coalesce(has_schema_privilege(to_regnamespace($1)::oid, 'CREATE'), has_database_privilege(current_database(), 'CREATE')), \
        (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE relnamespace = to_regnamespace($1)::oid AND relname = $2)";
    let answer = database.row(question, &[&schema, &mirror.table]).await?;
    let lack = match (answer.get(0), answer.get(1), answer.get::<_, Option<bool>>(2)) {
        (true, ..) => "the database is read-only".to_owned(),
        (_, false, _) => format!("the user may not create tables in schema {schema}; grant it CREATE"),
        (.., Some(false)) => format!("the user does not own table `{}`, so it cannot add columns", mirror.table),
        _ => return Ok(()),
    };
    Err(RemoteError::new(erpsync_core::connector::Fault::Access, lack))
}

#[async_trait]
impl Table for PostgresTable {
    async fn states(&mut self, partition: Option<&str>) -> Result<BTreeMap<String, TableState>> {
        self.database.briefly(self.read_states(partition)).await
    }

    async fn count(&mut self, partition: &str) -> Result<u64> {
        let question = format!("SELECT count(*) FROM {} WHERE {} = $1", self.name, self.partition_column);
        let answer = self.database.briefly(self.database.row(&question, &[&partition])).await?;
        Ok(answer.get::<_, i64>(0).unsigned_abs())
    }

    async fn invalidate(&mut self, partition: &str) -> Result<()> {
        // Another route's rows must not be taken over this way either.
        self.states(Some(partition)).await?;
        self.forget_state(partition).await
    }

    async fn begin<'t>(&'t mut self, load: Load<'t>) -> Result<Box<dyn Loading + 't>> {
        self.database.begin().await?;
        self.lock_state(load.partition, load.holding).await?;
        let columns = Columns::read(&self.database, &self.name, &self.mirror).await?;
        Ok(Box::new(TableLoad::begin(self, columns, load).await?))
    }
}
