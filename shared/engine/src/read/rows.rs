//! Turns what a source sent into rows with keys and stamps.

use bytes::Bytes;
use erpsync_config::{Scope, Template};
use erpsync_core::config::{Config, Route, RowValue};
use erpsync_core::source_time::SourceTime;
use erpsync_core::{Digest, Key};
use erpsync_replica::{DeferredLinks, Row, RowParser, SeenFields};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::checkpoint::Pass;
use super::position::{Mark, read_mark, read_text_mark};
use crate::error::{Error, Result};
use crate::partition::Partition;

const REPEATS_REMEMBERED: usize = 32;
const LABEL_CHARACTERS: usize = 200;
const QUOTED_BYTES: usize = 200;

/// A field of a row, or an expression over it.
pub(crate) enum Extract {
    Field(String),
    Expression { template: Template, partition: Value },
}

impl Extract {
    pub(super) fn expression(text: &str, partition: &str) -> Result<Self> {
        Self::new(&RowValue::Expression(text.to_owned()), partition)
    }

    pub(crate) fn new(value: &RowValue, partition: &str) -> Result<Self> {
        Ok(match value {
            RowValue::Field(name) => Self::Field(name.clone()),
            RowValue::Expression(text) => Self::Expression {
                template: Template::parse(text).map_err(|error| Error::Invalid(error.to_string()))?,
                partition: partition.into(),
            },
        })
    }

    /// A label is only a name for lists, so one that fails keeps no record back.
    pub(crate) fn label_of(&self, row: &Row) -> Option<String> {
        let value = self.of(row).ok().filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned).chars().take(LABEL_CHARACTERS).collect())
    }

    pub(super) fn of(&self, row: &Row) -> Result<Value, String> {
        let fields: Value = serde_json::from_slice(row.json()).map_err(|error| error.to_string())?;
        match self {
            Self::Field(name) => Ok(fields.get(name).cloned().unwrap_or_default()),
            Self::Expression { template, partition } => {
                let key = Value::from(row.key().as_str());
                let scope = Scope::new().with_row(&fields).with("key", &key).with("partition", partition);
                template.value(&scope).map_err(|error| error.to_string())
            }
        }
    }
}

/// A row's stamp: `None` if it has none, and an error if it cannot be understood.
pub(super) type ReadStamp = Result<Option<(Mark, Option<SourceTime>)>, String>;

pub(super) struct RowReader {
    parser: RowParser,
    changed: Option<Extract>,
    overlap: std::time::Duration,
    handed_in: bool,
    has_row_versions: bool,
    pub zone: TimeZone,
}

impl RowReader {
    pub(super) fn new(config: &Config, route: &Route, partition: &str, state: &Partition) -> Result<Self> {
        let links = if state.hashed_without_links { DeferredLinks::Dropped } else { DeferredLinks::Hashed };
        let source = &route.source;
        let watched = if let Some(RowValue::Field(name)) = &source.changed { Some(name.as_str()) } else { None };
        Ok(Self {
            parser: RowParser::new(&source.key, &source.ignore, watched).with_deferred_links(links),
            changed: source.changed.as_ref().map(|changed| Extract::new(changed, partition)).transpose()?,
            overlap: source.overlap,
            handed_in: route.is_handed_in(),
            has_row_versions: source.has_change_feed,
            zone: config.connections[&source.connection].zone(),
        })
    }

    pub(super) fn read(&mut self, json: &Bytes) -> Result<(Row, ReadStamp), String> {
        let (row, watched) = self.parser.parse(json).map_err(|error| format!("{error}: {}", quote(json)))?;
        // Most stamps are plain text, and then the row need not be parsed again.
        let plain = watched.as_deref().and_then(|raw| serde_json::from_slice::<&str>(raw).ok());
        let stamp = match plain.and_then(|text| read_text_mark(text, &self.zone)) {
            Some(mark) => Ok(Some(mark)),
            None => self.stamp(&row),
        };
        Ok((row, stamp))
    }

    pub(super) fn seen_fields(&self) -> &SeenFields {
        self.parser.seen_fields()
    }

    pub(super) fn mark(&self, row: &Row) -> Option<Mark> {
        self.stamp(row).ok().flatten().map(|(mark, _)| mark)
    }

    /// Whether the stamps show that the row which came later is the older state.
    fn is_outdated(&self, earlier: &Row, later: &Row) -> bool {
        self.mark(earlier).zip(self.mark(later)).is_some_and(|(earlier, later)| later < earlier)
    }

    fn stamp(&self, row: &Row) -> ReadStamp {
        let Some(changed) = &self.changed else { return Ok(None) };
        match changed.of(row)? {
            Value::Null => Ok(None),
            Value::String(text) if text.is_empty() => Ok(None),
            value => read_mark(&value, &self.zone)
                .map(Some)
                .ok_or_else(|| format!("{} is no date, time or number", quote(value.to_string().as_bytes()))),
        }
    }

    /// Picks between two rows of one read that have one key; true keeps the later.
    ///
    /// Unless a fresh stamp shows an edit, they may be two records, which the pass must remember.
    pub(super) fn keeps_later(&self, pass: &mut Pass, earlier: &Row, later: &Row) -> bool {
        // Records that are handed in were judged on arrival. A delete that the source stated ends the same record.
        if self.handed_in || earlier.is_deleted() || later.is_deleted() {
            return true;
        }
        if self.has_row_versions {
            return !self.is_outdated(earlier, later);
        }
        let (before, after) = (self.mark(earlier), self.mark(later));
        let edited = before != after && before.max(after).is_some_and(|mark| pass.stamps.is_recent(mark, self.overlap));
        if !edited {
            let repeats = &mut pass.summary.repeats;
            repeats.insert((later.key(), Digest(earlier.hash().0.wrapping_add(later.hash().0))));
            if repeats.len() > REPEATS_REMEMBERED {
                repeats.pop_last();
            }
        }
        // The later one is a stale copy only if both stamps say so. A blank or future one says nothing.
        let stale = before.zip(after).is_some_and(|(before, after)| after < before && !pass.stamps.is_ahead(before));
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
