//! Which columns the rows have, and what they are called.

use std::collections::{HashMap, HashSet};

use erpsync_core::fields::{FieldType, fields_of};
use jiff::tz::TimeZone;

use super::column::{Column, Declared};
use super::spool::Spooled;
use super::{ExportError, ExportOptions, Result};

/// As many as a sheet of Excel has. Only rows that use data as names come near it.
pub(super) const MAX_COLUMNS: usize = 16_384;
const UNNAMED: &str = "_unnamed";

#[derive(Clone, Copy)]
pub(super) enum NameClash {
    Equal,
    /// SQL engines take `Name` and `name` for one column.
    EqualInAnyCase,
}

pub(super) struct Table {
    /// The partition's first, then in the order in which rows brought them.
    pub columns: Vec<Column>,
    pub zone: TimeZone,
    key_fields: Vec<String>,
    has_partition_column: bool,
    by_field: HashMap<String, usize>,
    /// With each field's place in the source's order.
    declared: HashMap<String, (usize, Declared)>,
}

impl Table {
    pub(super) fn new(ExportOptions { zone, key_fields, partition_column }: ExportOptions) -> Self {
        let columns = Vec::from_iter(partition_column.map(Column::of_partition));
        let (by_field, declared) = Default::default();
        Self { has_partition_column: !columns.is_empty(), columns, zone, key_fields, by_field, declared }
    }

    pub(super) fn declare(&mut self, partition: &str, field: &str, kind: FieldType) {
        match self.declared.get_mut(field) {
            Some((_, declared)) => declared.include(partition, kind),
            None => drop(self.declared.insert(field.to_owned(), (self.declared.len(), Declared::new(partition, kind)))),
        }
    }

    /// The row's JSON for each column, `null` where it lacks the field. Adds the columns that are new.
    pub(super) fn cells<'a>(&mut self, row: &'a Spooled) -> Result<Vec<&'a str>> {
        let fields =
            fields_of(row.json.as_bytes()).map_err(|why| ExportError::Unreadable { row: row.to_string(), why })?;
        let (mut cells, mut index) = (vec!["null"; self.columns.len()], 0);
        if self.has_partition_column {
            (cells[0], index) = (&row.partition_json, 1);
        }
        for field in fields {
            // Most rows have their fields in one order, which saves the look-up.
            if self.columns.get(index).is_none_or(|expected| expected.field.as_deref() != Some(&field.name)) {
                index = self.column_of(&field.name);
                if index >= MAX_COLUMNS {
                    return Err(ExportError::TooWide(row.to_string()));
                }
                cells.resize(self.columns.len(), "null");
            }
            cells[index] = field.json;
            index += 1;
        }
        Ok(cells)
    }

    /// Lets each column's type make room for the row.
    pub(super) fn survey(&mut self, row: &Spooled) -> Result<()> {
        let cells = self.cells(row)?;
        self.columns.iter_mut().zip(cells).for_each(|(column, json)| column.admit(json, &self.zone, row));
        Ok(())
    }

    fn column_of(&mut self, field: &str) -> usize {
        if let Some(index) = self.by_field.get(field) {
            return *index;
        }
        let declared = self.declared.get(field).map(|(_, declared)| declared);
        self.columns.push(Column::of_field(field, declared, self.key_fields.iter().any(|key| key == field)));
        self.by_field.insert(field.to_owned(), self.columns.len() - 1);
        self.columns.len() - 1
    }

    /// Ends the search for columns, and gives each a name of its own. Returns a warning for each that it changed.
    pub(super) fn settle(&mut self, clash: NameClash) -> Vec<String> {
        if self.by_field.is_empty() {
            self.add_expected_columns();
        }
        let fold = |name: &str| match clash {
            NameClash::Equal => name.to_owned(),
            NameClash::EqualInAnyCase => name.to_lowercase(),
        };
        let mut taken = HashSet::from([String::new()]);
        let clashing = Vec::from_iter(self.columns.iter_mut().filter(|column| !taken.insert(fold(&column.name))));
        let rename = |column: &mut Column| {
            let (stem, why) = match column.name.as_str() {
                "" => (UNNAMED, "a column needs a name"),
                name => (name, "another column has its name"),
            };
            let mut names =
                std::iter::once(stem.to_owned()).chain((2_usize..).map(|number| format!("{stem}_{number}")));
            let name = names.find(|name| taken.insert(fold(name))).expect("the numbers do not end");
            let warning = format!("field `{}` is column `{name}`, since {why}", column.name);
            column.name = name;
            warning
        };
        clashing.into_iter().map(rename).collect()
    }

    /// Without rows, a query on the file should still find its columns.
    fn add_expected_columns(&mut self) {
        let mut declared = Vec::from_iter(self.declared.iter().map(|(field, (place, _))| (*place, field.clone())));
        declared.sort_unstable();
        for field in declared.into_iter().map(|(_, field)| field).chain(self.key_fields.clone()) {
            self.column_of(&field);
        }
    }
}
