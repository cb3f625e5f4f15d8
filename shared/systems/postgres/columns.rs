//! A table's columns, and which field goes into which.

use std::borrow::Cow;
use std::collections::HashMap;

use erpsync_core::config::Mirror;
use erpsync_http::{Digest, RemoteError, Result, refused};

use super::PostgresTable;
use super::config::{KEY_COLUMN, NAME_BYTES, is_column_name};
use super::database::{Database, quoted};
use super::types::ColumnType;

const QUOTED_CHARACTERS: usize = 60;

pub(super) struct Column {
    pub name: String,
    /// As SQL writes it.
    pub declared: String,
    /// `None` if someone has given the column a type whose values only the database can check.
    pub kind: Option<ColumnType>,
    /// Whether `columns` states the type.
    pub is_stated: bool,
}

/// All but the partition and the key, in the table's order.
pub(super) struct Columns {
    pub list: Vec<Column>,
    places: HashMap<String, usize>,
}

/// The field's own name, unless PostgreSQL would refuse it or cut it short.
pub(super) fn column_name(field: &str) -> Cow<'_, str> {
    if is_column_name(field) {
        return field.into();
    }
    let (readable, hash) = (field.replace('\0', "_"), Digest::of(field.as_bytes()).to_string());
    format!("{}_{}", &readable[..readable.floor_char_boundary(NAME_BYTES - 9)], &hash[..8]).into()
}

impl Columns {
    pub(super) async fn read(database: &Database, table: &str, mirror: &Mirror) -> Result<Self> {
        let question = "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute \
                        WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum";
        let mut columns = Self { list: Vec::new(), places: HashMap::new() };
        let mut lacking = vec![mirror.partition_column.as_str(), KEY_COLUMN];
        for row in database.rows(question, &[&table]).await? {
            let (name, declared): (String, String) = (row.get(0), row.get(1));
            match lacking.iter().position(|own| *own == name) {
                Some(place) => _ = lacking.remove(place),
                None => columns.push(Column { name, kind: ColumnType::parse(&declared), declared, is_stated: false }),
            }
        }
        match lacking.first() {
            Some(name) => Err(refused(format!(
                "table `{}` has no column `{name}`, so erpsync did not make it as it is configured now; \
                 name another table, drop this one, or rename its column",
                mirror.table
            ))),
            None => Ok(columns),
        }
    }

    pub(super) fn push(&mut self, column: Column) {
        self.places.insert(column.name.clone(), self.list.len());
        self.list.push(column);
    }

    pub(super) fn place_of(&self, field: &str) -> Option<usize> {
        self.places.get(&*column_name(field)).copied()
    }

    /// Each quoted, with a comma before it.
    pub(super) fn names(&self) -> String {
        self.list.iter().map(|column| format!(", {}", quoted(&column.name))).collect()
    }
}

impl Column {
    pub(super) fn new(field: &str, kind: ColumnType) -> Self {
        Self { name: column_name(field).into_owned(), declared: kind.to_string(), kind: Some(kind), is_stated: false }
    }

    pub(super) fn addition(&self) -> String {
        format!("ADD COLUMN IF NOT EXISTS {} {}", quoted(&self.name), self.declared)
    }

    /// Returns the table's column this one's type. Its values serve until each partition is loaded again.
    pub(super) async fn conversion(&self, table: &PostgresTable) -> Result<String> {
        let (name, declared) = (quoted(&self.name), &self.declared);
        let unbounded = match self.kind {
            Some(ColumnType::Varchar(_)) => Some("text"),
            Some(ColumnType::FixedNumeric { .. }) => Some("numeric"),
            Some(ColumnType::Date) => Some("timestamp"),
            _ => None,
        };
        // A cast to these types would silently truncate and round.
        if let Some(unbounded) = unbounded {
            let question = format!(
                "SELECT {}, {name}::text FROM {} WHERE {name}::text::{unbounded} <> {name}::text::{declared} LIMIT 1",
                KEY_COLUMN, table.name
            );
            if let Some(row) = table.database.rows(&question, &[]).await?.pop() {
                return Err(self.misfit(row.get(0), row.get(1)));
            }
        }
        Ok(match self.kind {
            Some(ColumnType::Json | ColumnType::Jsonb) => {
                format!("ALTER {name} TYPE {declared} USING to_{declared}({name})")
            }
            _ => format!("ALTER {name} TYPE {declared} USING {name}::text::{declared}"),
        })
    }

    pub(super) fn misfit(&self, key: &str, value: &str) -> RemoteError {
        let shown: String = value.chars().take(QUOTED_CHARACTERS).collect();
        let (Self { name, declared, .. }, more) = (self, if shown.len() < value.len() { "…" } else { "" });
        refused(format!(
            "column `{name}` is {declared}, which cannot hold the value {shown}{more} of key `{key}`; \
             fix the record, or state a type that holds it in `columns`"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_postgresql_would_refuse_or_cut_stay_apart() {
        let long = "é".repeat(40);
        let fields = [&format!("{long}a"), &format!("{long}b"), "", "a\0b", "a_b", "xmin", "_key"];
        let names: std::collections::HashSet<_> = fields.iter().map(|field| column_name(field)).collect();
        assert_eq!(names.len(), fields.len());
        assert!(names.iter().all(|name| is_column_name(name)), "{names:?}");
    }
}
