//! The short way for a table, whose rows have no links and mostly come back letter for letter.
//!
//! Their ids are their keys, so the version is in order already. They are compared as JSON text. Only what that does not settle is parsed.

use bytes::Bytes;
use erpsync_core::fields::{Field, fields_of};

use super::Verifier;
use super::expected::sort_key;
use crate::base::{Row, Value};
use crate::records::is_same;
use crate::workers::planning::TableMapper;

/// A version's row as the table should hold it. One that cannot be mapped becomes null, which matches nothing.
pub(super) fn table_row(mapper: &TableMapper, row: &Row) -> Row {
    let (key, json) =
        (row.key(), mapper.json(row).map_or(Bytes::from_static(b"null"), |json| json.into_owned().into()));
    Row::new(sort_key(key.as_str(), Some(&key)), json)
}

impl Verifier<'_, '_> {
    pub(super) fn table_holds(&self, mapped: &Row, held: &Row) -> bool {
        let (Ok(mut sent), Ok(mut shown)) = (fields_of(mapped.json()), fields_of(held.json())) else { return false };
        // Columns tend to be in the order of the fields, so the search ends at once.
        sent.retain(|field| {
            let twin = shown.iter().position(|column| column.name == field.name && column.json == field.json);
            twin.map(|at| shown.remove(at)).is_none()
        });
        let holds_the_rest = || {
            let (sent, shown) = (object_of(&sent)?, object_of(&shown)?);
            Some(is_same(&sent, &self.reader.as_payload(&shown, &sent).ok()?))
        };
        sent.is_empty() || holds_the_rest() == Some(true)
    }
}

fn object_of(fields: &[Field<'_>]) -> Option<Value> {
    fields.iter().map(|field| Some((field.name.to_string(), field.json.parse::<Value>().ok()?))).collect()
}
