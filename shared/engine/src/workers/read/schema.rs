//! Updates the partition's known fields after a read, and reports how they changed.

use erpsync_replica::JsonKinds;

use super::Reader;
use crate::base::{FieldTypes, Result, RunType, SeenFields, SignedDuration, Timestamp, Write};
use crate::records::{KnownFields, ReadFields};
use crate::workers::approach::source_digest;

const MOST_CHANGES_LISTED: usize = 50;
/// Leaves room for the read's other warnings.
const MOST_UNKNOWN_FIELDS: usize = 10;
/// Metadata of this age is reused while it agrees with the rows, so partitions and routes share one request.
const FRESH: SignedDuration = SignedDuration::from_mins(10);
/// How long automatic runs wait before reading the metadata again: after a failure, when some rows lack a field, and
/// when nothing hints at a change.
const AFTER_FAILURE: SignedDuration = SignedDuration::from_hours(1);
const AFTER_HINT: SignedDuration = SignedDuration::from_hours(24);
const WITHOUT_HINT: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Reader<'_> {
    /// The writes for the commit that publishes `version`. `is_new` says whether this read created that version.
    pub(super) async fn settle_fields(&mut self, version: u64, is_new: bool) -> Result<Vec<Write>> {
        let mut seen = std::mem::take(&mut self.progress.fields);
        seen.add(self.rows.seen_fields());
        let is_copy = self.is_copy();
        if !is_new && !is_copy && seen.is_empty() && !self.progress.request.manual {
            return Ok(Vec::new());
        }
        let is_complete = is_copy && self.progress.held.is_none() && !seen.is_empty() && !seen.overflowed();
        let read = ReadFields { seen: &seen, is_complete };
        let before = self.runtime.known_fields(self.place).await?;
        let after = self.fields_after(&before, read, is_new).await;
        self.report_fields(&before, &after, read);
        let writes = [
            (after != before).then(|| Write::overwrite(self.place.fields_key(), &after)),
            (after.declared != before.declared)
                .then(|| Write::overwrite(self.place.declared_key(version), &after.declared)),
        ];
        Ok(writes.into_iter().flatten().collect())
    }

    async fn fields_after(&mut self, before: &KnownFields, read: ReadFields<'_>, is_new: bool) -> KnownFields {
        let (request, now, is_copy) = (&self.progress.request, self.runtime.now(), self.is_copy());
        let is_redefined = is_copy && self.state.source != Some(source_digest(self.config, self.route));
        let has_waited = |wait| request.manual || before.asked_at.is_some_and(|at| now.duration_since(at) >= wait);
        let is_due = match before.is_owed {
            _ if self.route.is_ingested() || (request.only_keys() && !is_new) => false,
            _ if is_redefined => true,
            true => (is_new || is_copy || request.manual) && has_waited(AFTER_FAILURE),
            false => {
                before.is_outrun(read, &before.declared)
                    || (is_new && before.missed(read).next().is_some() && has_waited(AFTER_HINT))
                    || (is_copy && (request.run_type == RunType::Full || !request.manual) && has_waited(WITHOUT_HINT))
            }
        };
        if !is_due {
            let declared = if self.route.is_ingested() { FieldTypes::new() } else { before.declared.clone() };
            return before.after(read, declared);
        }
        match self.ask_for_types(before, read, is_redefined).await {
            Ok(declared) => {
                let asked_at = (!declared.is_empty()).then_some(now);
                KnownFields { asked_at, is_owed: false, ..before.after(read, declared) }
            }
            Err(cause) => {
                self.warn(format!("the fields' types could not be read, and a later run tries again: {cause}"));
                let mut declared = before.declared.clone();
                declared.retain(|(name, _)| !is_redefined || read.seen.get(name).is_some());
                KnownFields { asked_at: Some(now), is_owed: true, ..before.after(read, declared) }
            }
        }
    }

    async fn ask_for_types(
        &self,
        before: &KnownFields,
        read: ReadFields<'_>,
        is_redefined: bool,
    ) -> Result<FieldTypes, String> {
        let source = self.source.clone().map_err(|error| error.message)?;
        let started_at = self.progress.started_at;
        let lately = started_at.checked_sub(FRESH).unwrap_or(Timestamp::MIN);
        let mut declared = source.field_types(lately).await.map_err(|error| error.message)?;
        let is_lost = |declared: &FieldTypes| declared.is_empty() && !before.declared.is_empty() && !is_redefined;
        let still_has = |name: &str| declared.iter().any(|(declared, _)| declared == name);
        if is_lost(&declared) || before.is_outrun(read, &declared) || before.missed(read).any(still_has) {
            declared = source.field_types(started_at).await.map_err(|error| error.message)?;
        }
        if is_lost(&declared) {
            return Err("the source's metadata no longer describes these rows".into());
        }
        let mut room = SeenFields::default();
        declared.retain(|(name, _)| room.note(name, JsonKinds::default()));
        Ok(declared)
    }

    fn report_fields(&mut self, before: &KnownFields, after: &KnownFields, read: ReadFields<'_>) {
        let mut changes = before.changes_to(after, read);
        changes.retain(|change| !self.route.source.ignore.contains(&change.field));
        if changes.len() > MOST_CHANGES_LISTED {
            self.warn(format!("{} fields have changed, of which {MOST_CHANGES_LISTED} are listed", changes.len()));
            changes.truncate(MOST_CHANGES_LISTED);
        }
        self.progress.schema_changes = changes;
        if after.seen.overflowed() && !before.seen.overflowed() {
            self.warn(format!(
                "the rows have more than {} fields, or {} bytes of names, so fields that appear, vanish or are \
                 misspelt are no longer reported",
                SeenFields::MOST_FIELDS,
                SeenFields::MOST_NAME_BYTES
            ));
        }
        let unknown = after.names().map(|names| erpsync_config::unknown_fields(self.route, &names));
        unknown.into_iter().flatten().take(MOST_UNKNOWN_FIELDS).for_each(|warning| self.warn(warning));
    }
}
