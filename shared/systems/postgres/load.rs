//! One transaction of a load: rows go by COPY into the table, or into a staging table beside it.

use std::pin::Pin;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::fields::{Field, FieldType, fields_of};
use erpsync_core::mirror::{Load, Loading, MirroredRow, Staged, TableState};
use erpsync_http::{Key, Result, refused};
use futures::SinkExt;
use tokio_postgres::CopyInSink;

use super::PostgresTable;
use super::columns::{Column, Columns};
use super::config::KEY_COLUMN;
use super::types::ColumnType;
use super::values::{names, push_text, push_value, stored_key};

const KEY: &str = KEY_COLUMN;

pub(super) struct TableLoad<'t> {
    table: &'t PostgresTable,
    load: Load<'t>,
    columns: Columns,
    /// In it, a row without a partition stands for a delete.
    staging: Option<String>,
    copy: Option<Pin<Box<CopyInSink<Bytes>>>>,
    lines: String,
    /// The field at each place of the last row, with its column. Most rows have the same.
    last_fields: Vec<(String, usize)>,
}

impl<'t> TableLoad<'t> {
    pub(super) async fn begin(table: &'t PostgresTable, columns: Columns, load: Load<'t>) -> Result<Self> {
        let mut this =
            Self { table, load, columns, staging: None, copy: None, lines: String::new(), last_fields: Vec::new() };
        if !this.load.stages && this.load.step.from.is_none() {
            this.delete_partition().await?;
        }
        let is_retyped = this.add_known_columns().await?;
        let (Load { partition, holding, step, stages, .. }, database) = (&this.load, &table.database);
        let (staging, name) = (table.staging_table(partition), &table.name);
        let goes_on = holding.staged.as_ref().is_some_and(|staged| staged.step == *step);
        if is_retyped && (goes_on || step.from.is_some()) {
            // Someone has changed a stated type, and with it the rows that this load counts on.
            database.run("ROLLBACK").await?;
            table.forget_state(partition).await?;
            return Err(refused("a column's type was changed in the database, so the table will be loaded afresh"));
        }
        if !goes_on {
            database.run(&format!("DROP TABLE IF EXISTS {staging}")).await?;
        }
        if *stages {
            database.run(&format!("CREATE TABLE IF NOT EXISTS {staging} AS TABLE {name} WITH NO DATA")).await?;
            alter(table, &staging, this.columns.list.iter().map(Column::addition)).await?;
            this.staging = Some(staging);
        }
        Ok(this)
    }

    /// Returns whether a column has got the type that `columns` states, in place of another.
    async fn add_known_columns(&mut self) -> Result<bool> {
        let mirror = &self.table.mirror;
        let (mut changes, mut is_retyped) = (Vec::new(), false);
        let stated_types = ColumnType::stated_in(mirror)?;
        let stated = |field: &str| stated_types.iter().find(|(name, _)| *name == field).map(|(_, kind)| *kind);
        let declared = self.load.types.iter().map(|(field, kind)| (field, ColumnType::holding(*kind)));
        let known = declared.chain(stated_types.iter().copied());
        for (field, kind) in known.filter(|(field, _)| **field != mirror.partition_column) {
            let wanted =
                Column { is_stated: stated(field).is_some(), ..Column::new(field, stated(field).unwrap_or(kind)) };
            match self.columns.place_of(field).map(|place| &mut self.columns.list[place]) {
                Some(column) if wanted.is_stated => {
                    if column.kind != wanted.kind {
                        changes.push(wanted.conversion(self.table).await?);
                        is_retyped = true;
                    }
                    *column = wanted;
                }
                Some(_) => {}
                None => {
                    changes.push(wanted.addition());
                    self.columns.push(wanted);
                }
            }
        }
        alter(self.table, &self.table.name, changes).await?;
        Ok(is_retyped)
    }

    async fn delete_partition(&self) -> Result<()> {
        let PostgresTable { database, name, partition_column, .. } = self.table;
        let delete = format!("DELETE FROM {name} WHERE {partition_column} = $1");
        database.rows(&delete, &[&self.load.partition]).await.map(drop)
    }

    /// A field that is null needs no column until a value tells its type.
    fn lacks_column(&self, field: &Field<'_>) -> Option<Column> {
        let is_new = field.name != self.table.mirror.partition_column && self.columns.place_of(&field.name).is_none();
        Some(Column::new(&field.name, ColumnType::holding(FieldType::of_value(field.json).filter(|_| is_new)?)))
    }

    async fn add_columns(&mut self, fields: &[Field<'_>]) -> Result<()> {
        self.end_copy().await?;
        let known = self.columns.list.len();
        for field in fields {
            self.lacks_column(field).into_iter().for_each(|column| self.columns.push(column));
        }
        for name in self.staging.iter().chain([&self.table.name]) {
            alter(self.table, name, self.columns.list[known..].iter().map(Column::addition)).await?;
        }
        Ok(())
    }

    /// The values in the columns' order, or `None` if one has no column yet.
    fn arrange<'r>(&mut self, key: &Key, fields: &[Field<'r>]) -> Result<Option<Vec<&'r str>>> {
        let mut values = vec!["null"; self.columns.list.len()];
        for (at, field) in fields.iter().enumerate() {
            if let Some((_, place)) =
                self.last_fields.get(at).filter(|(name, _)| *name == field.name && !name.is_empty())
            {
                values[*place] = field.json;
            } else if let Some(place) = self.columns.place_of(&field.name) {
                self.last_fields.resize(self.last_fields.len().max(at + 1), Default::default());
                (self.last_fields[at], values[place]) = ((field.name.to_string(), place), field.json);
            } else if self.lacks_column(field).is_some() {
                return Ok(None);
            } else if field.json != "null" && !names(field.json, self.load.partition) {
                let (name, fix) = (&field.name, "choose another `partition_column`");
                return Err(refused(format!(
                    "column `{name}` holds the partition, but `{key}` has another value in that field; {fix}"
                )));
            }
        }
        Ok(Some(values))
    }

    fn push_line(&mut self, key: &Key, values: Option<&[&str]>) -> Result<()> {
        let line = &mut self.lines;
        match values {
            Some(_) => push_text(line, self.load.partition),
            None => line.push_str("\\N"),
        }
        line.push('\t');
        push_text(line, &stored_key(key.as_str()));
        for (place, column) in self.columns.list.iter().enumerate() {
            line.push('\t');
            match values.map_or("null", |values| values[place]) {
                "null" => line.push_str("\\N"),
                json => {
                    push_value(line, column, json, self.load.zone).ok_or_else(|| column.misfit(key.as_str(), json))?
                }
            }
        }
        line.push('\n');
        Ok(())
    }

    /// The COPY stays open, so that the database works on these lines while the next are made.
    async fn send(&mut self) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let PostgresTable { database, name, partition_column, .. } = self.table;
        let copy = match self.copy.take() {
            Some(copy) => copy,
            None => {
                let (into, columns) = (self.staging.as_ref().unwrap_or(name), self.columns.names());
                let statement = format!("COPY {into} ({partition_column}, {KEY}{columns}) FROM STDIN");
                Box::pin(database.client.copy_in(&statement).await.map_err(|error| database.failure(&error))?)
            }
        };
        let room = String::with_capacity(self.lines.len());
        let lines = Bytes::from(std::mem::replace(&mut self.lines, room));
        self.copy.insert(copy).send(lines).await.map_err(|error| database.failure(&error))
    }

    async fn end_copy(&mut self) -> Result<()> {
        self.send().await?;
        let Some(mut copy) = self.copy.take() else { return Ok(()) };
        copy.as_mut().finish().await.map(drop).map_err(|error| self.table.database.failure(&error))
    }

    async fn move_staged(&self, staging: &str) -> Result<()> {
        let PostgresTable { database, name, partition_column, .. } = self.table;
        if self.load.step.from.is_some() {
            database.run(&format!("ANALYZE {staging} ({KEY})")).await?;
            let delete =
                format!("DELETE FROM {name} WHERE {partition_column} = $1 AND {KEY} IN (SELECT {KEY} FROM {staging})");
            database.rows(&delete, &[&self.load.partition]).await?;
        } else {
            self.delete_partition().await?;
        }
        let columns = format!("{partition_column}, {KEY}{}", self.columns.names());
        let insert = format!(
            "INSERT INTO {name} ({columns}) SELECT {columns} FROM {staging} WHERE {partition_column} IS NOT NULL"
        );
        database.run(&format!("{insert}; DROP TABLE {staging}")).await
    }
}

async fn alter(table: &PostgresTable, name: &str, changes: impl IntoIterator<Item = String>) -> Result<()> {
    let changes: Vec<String> = changes.into_iter().collect();
    if changes.is_empty() {
        return Ok(());
    }
    table.database.run(&format!("ALTER TABLE {name} {}", changes.join(", "))).await
}

#[async_trait]
impl Loading for TableLoad<'_> {
    async fn write(&mut self, rows: &[MirroredRow<'_>]) -> Result<()> {
        if self.staging.is_none() && self.load.step.from.is_some() && !rows.is_empty() {
            self.end_copy().await?;
            let PostgresTable { database, name, partition_column, .. } = self.table;
            let keys: Vec<_> = rows.iter().map(|row| stored_key(row.key.as_str())).collect();
            let delete = format!("DELETE FROM {name} WHERE {partition_column} = $1 AND {KEY} = ANY($2)");
            database.rows(&delete, &[&self.load.partition, &keys]).await?;
        }
        for MirroredRow { key, json } in rows {
            let Some(json) = json else {
                if self.staging.is_some() {
                    self.push_line(key, None)?;
                }
                continue;
            };
            let fields = fields_of(json).map_err(|error| refused(format!("`{key}` is unreadable: {error}")))?;
            let values = loop {
                match self.arrange(key, &fields)? {
                    Some(values) => break values,
                    None => self.add_columns(&fields).await?,
                }
            };
            self.push_line(key, Some(&values))?;
        }
        self.send().await
    }

    async fn pause(mut self: Box<Self>, after: Key) -> Result<()> {
        self.end_copy().await?;
        let Load { partition, step, .. } = self.load;
        let state = TableState { shown: step.from, staged: Some(Staged { step, after }) };
        self.table.write_state(partition, state).await?;
        self.table.database.run("COMMIT").await
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.end_copy().await?;
        if let Some(staging) = &self.staging {
            self.move_staged(staging).await?;
        }
        let state = TableState { shown: Some(self.load.step.to), staged: None };
        self.table.write_state(self.load.partition, state).await?;
        self.table.database.run("COMMIT").await
    }
}
