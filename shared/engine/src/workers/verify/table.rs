//! The short way for a table, whose rows have no links and mostly come back letter for letter.
//!
//! They are sorted and compared as JSON text. Only what that does not settle is parsed.

use bytes::Bytes;
use erpsync_core::fields::{Field, fields_of};

use super::progress::{Pile, Step};
use super::{Interruption, Verifier};
use crate::base::{Key, Row, Value};
use crate::records::is_same;

const ROWS_PER_STEP: usize = 500;
const BYTES_PER_STEP: usize = 8 << 20;

impl Verifier<'_, '_> {
    /// A row that cannot be mapped is kept as null, which matches nothing.
    pub(super) async fn map_table_rows(&mut self, after: Option<&Key>) -> Result<(), Interruption> {
        let (runtime, mapper) = (self.slice.runtime, self.subject.table_mapper().await?);
        let mut scan = runtime.replica.scan(&runtime.ready_layers(self.place).await?, after).await?;
        let (mut rows, mut bytes) = (0, 0);
        while let Some(row) = scan.next().await? {
            let key = row.key();
            if !row.is_deleted() {
                let json = mapper.json(&row).map_or(Bytes::from_static(b"null"), |json| json.into_owned().into());
                (rows, bytes) = (rows + 1, bytes + json.len());
                self.sheet.push(Pile::Mapped, Row::new(self.subject.sort_key(&key.as_str().into(), Some(&key)), json));
            }
            if rows == ROWS_PER_STEP || bytes >= BYTES_PER_STEP {
                (rows, bytes) = (0, 0);
                self.sheet.reach(Step::Mapping { after: Some(key) }).await?;
            }
        }
        Ok(())
    }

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
