//! Turns what a source sent into rows with keys and markers.

use bytes::Bytes;
use erpsync_core::config::RowValue;
use erpsync_core::source_time::SourceTime;
use erpsync_replica::{DeferredLinks, RowParser};
use jiff::tz::TimeZone;

use crate::base::{Digest, Key, Result, Route, Row, SeenFields, Value};
use crate::records::{Marker, Partition, SourcePass, read_marker, read_text_marker};
use crate::workers::planning::Extract;

const REPEATS_REMEMBERED: usize = 32;
const QUOTED_BYTES: usize = 200;

/// A row's marker: `None` if it has none, and an error if it cannot be understood.
pub(super) type ReadMarker = Result<Option<(Marker, Option<SourceTime>)>, String>;

pub(super) struct RowReader {
    parser: RowParser,
    changed: Option<Extract>,
    overlap: std::time::Duration,
    ingested: bool,
    has_row_versions: bool,
    pub zone: TimeZone,
}

impl RowReader {
    pub(super) fn new(route: &Route, zone: TimeZone, partition: &str, state: &Partition) -> Result<Self> {
        let links = if state.hashed_without_links { DeferredLinks::Dropped } else { DeferredLinks::Hashed };
        let source = &route.source;
        let watched = if let Some(RowValue::Field(name)) = &source.changed { Some(name.as_str()) } else { None };
        Ok(Self {
            parser: RowParser::new(&source.key, &source.ignore, watched).with_deferred_links(links),
            changed: source.changed.as_ref().map(|changed| Extract::new(changed, partition)).transpose()?,
            overlap: source.overlap,
            ingested: route.is_ingested(),
            has_row_versions: source.has_change_feed,
            zone,
        })
    }

    pub(super) fn read(&mut self, json: &Bytes) -> Result<(Row, ReadMarker), String> {
        let (row, watched) = self.parser.parse(json).map_err(|error| format!("{error}: {}", quote(json)))?;
        // Most markers are plain text, and then the row need not be parsed again.
        let plain = watched.as_deref().and_then(|raw| serde_json::from_slice::<&str>(raw).ok());
        let marker = match plain.and_then(|text| read_text_marker(text, &self.zone)) {
            Some(marker) => Ok(Some(marker)),
            None => self.read_marker_of(&row),
        };
        Ok((row, marker))
    }

    pub(super) fn seen_fields(&self) -> &SeenFields {
        self.parser.seen_fields()
    }

    pub(super) fn marker_of(&self, row: &Row) -> Option<Marker> {
        self.read_marker_of(row).ok().flatten().map(|(marker, _)| marker)
    }

    /// Whether the markers show that the row which came later is the older state.
    fn is_outdated(&self, earlier: &Row, later: &Row) -> bool {
        self.marker_of(earlier).zip(self.marker_of(later)).is_some_and(|(earlier, later)| later < earlier)
    }

    fn read_marker_of(&self, row: &Row) -> ReadMarker {
        let Some(changed) = &self.changed else { return Ok(None) };
        match changed.of(row)? {
            Value::Null => Ok(None),
            Value::String(text) if text.is_empty() => Ok(None),
            value => read_marker(&value, &self.zone)
                .map(Some)
                .ok_or_else(|| format!("{} is no date, time or number", quote(value.to_string().as_bytes()))),
        }
    }

    /// Chooses between two rows with one key in one read, and returns whether to keep the later.
    ///
    /// Unless a recent marker shows an edit, they may be two different records, which the pass notes.
    pub(super) fn keeps_later(&self, pass: &mut SourcePass, earlier: &Row, later: &Row) -> bool {
        // Ingested records were checked on arrival, and an explicit delete always concerns the same record.
        if self.ingested || earlier.is_deleted() || later.is_deleted() {
            return true;
        }
        if self.has_row_versions {
            return !self.is_outdated(earlier, later);
        }
        let (before, after) = (self.marker_of(earlier), self.marker_of(later));
        let edited =
            before != after && before.max(after).is_some_and(|marker| pass.markers.is_recent(marker, self.overlap));
        if !edited {
            let repeats = &mut pass.summary.repeats;
            repeats.insert((later.key(), Digest(earlier.hash().0.wrapping_add(later.hash().0))));
            if repeats.len() > REPEATS_REMEMBERED {
                repeats.pop_last();
            }
        }
        // The later row is stale only if both markers say so. A blank or future marker proves nothing.
        let stale = before.zip(after).is_some_and(|(before, after)| after < before && !pass.markers.is_ahead(before));
        !stale
    }
}

pub(super) fn two_rows_one_key(request: &str, key: &Key, fields: &[String]) -> String {
    format!(
        "{request}: two rows have the key `{key}`; `source.key` ({}) must name fields that together are unique",
        fields.join(", ")
    )
}

fn quote(json: &[u8]) -> String {
    let text = String::from_utf8_lossy(&json[..json.len().min(QUOTED_BYTES)]).replace(char::is_control, " ");
    if json.len() > QUOTED_BYTES { text + "…" } else { text }
}
