//! Rows as one table, in CSV or Parquet.
//!
//! A table's columns and their types depend on its last row as much as on its first. So rows wait in a file, which
//! is read once to learn the columns and once to write them.

mod column;
mod csv;
mod parquet;
mod spool;
mod table;
mod time;

use std::fs::File;
use std::io::{self, Write};

use erpsync_core::fields::FieldType;
use jiff::tz::TimeZone;
use serde::Serialize;

use self::column::Column;
use self::spool::Spool;
use self::table::{NameClash, Table};

type Result<T> = std::result::Result<T, ExportError>;

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("the temporary file for the rows cannot be used: {0}")]
    Spool(io::Error),
    #[error(transparent)]
    Output(io::Error),
    #[error("the fields of {row} cannot be read: {why}; JSON lines give the row as it is")]
    Unreadable { row: String, why: serde_json::Error },
    #[error("with {0}, the rows have more than {max} different fields; export them as JSON lines", max = table::MAX_COLUMNS)]
    TooWide(String),
    #[error("the rows could not be encoded: {0}")]
    Encoding(#[from] ::parquet::errors::ParquetError),
}

pub struct ExportOptions {
    /// For times without an offset.
    pub zone: TimeZone,
    pub key_fields: Vec<String>,
    /// The name of a first column that holds each row's partition.
    pub partition_column: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Exported {
    pub columns: Vec<ExportedColumn>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ExportedColumn {
    pub name: String,
    /// `None` for the partition's column.
    pub field: Option<String>,
    /// `None` in CSV.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

/// Takes rows, and then writes them all. Its memory grows with the number of columns, and not of rows.
pub struct Export {
    spool: Spool,
    table: Table,
}

impl Export {
    /// `spool` is an empty file, which grows to the size of the rows.
    pub fn new(spool: File, options: ExportOptions) -> Self {
        Self { spool: Spool::new(spool), table: Table::new(options) }
    }

    pub fn declare(&mut self, partition: &str, field: &str, kind: FieldType) {
        self.table.declare(partition, field, kind);
    }

    /// `json` is one object.
    pub fn push(&mut self, partition: &str, key: &str, json: &str) -> Result<()> {
        self.spool.push(partition, key, json).map_err(ExportError::Spool)
    }

    /// Each call of `output` gets whole lines.
    pub fn write_csv(mut self, output: &mut dyn Write, byte_order_mark: bool) -> Result<Exported> {
        self.spool.each(|row| self.table.cells(row).map(drop))?;
        let warnings = self.table.settle(NameClash::Equal);
        csv::write(&mut self.spool, &mut self.table, output, byte_order_mark)?;
        Ok(Exported { columns: self.columns(|_| None), warnings })
    }

    /// `properties` go into the file's footer.
    pub fn write_parquet(mut self, output: &mut dyn Write, properties: Vec<(String, String)>) -> Result<Exported> {
        self.spool.each(|row| self.table.survey(row))?;
        let mut warnings = self.table.settle(NameClash::EqualInAnyCase);
        warnings.extend(self.table.columns.iter().filter_map(Column::warning));
        parquet::write(&mut self.spool, &mut self.table, output, properties)?;
        Ok(Exported { columns: self.columns(|column| Some(column.storage().to_string())), warnings })
    }

    fn columns(&self, kind: impl Fn(&Column) -> Option<String>) -> Vec<ExportedColumn> {
        let described = |column: &Column| ExportedColumn {
            name: column.name.clone(),
            field: column.field.clone(),
            kind: kind(column),
        };
        self.table.columns.iter().map(described).collect()
    }
}
