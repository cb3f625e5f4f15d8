//! A table's fields, key and change timestamp.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Scalar, Type, epoch_text};

/// How change timestamps are written, in every protocol. Zones are IANA names.
#[derive(Clone, Copy, Debug)]
pub enum TimestampStyle {
    /// `2031-05-06T12:00:00.25Z`, to the millisecond.
    Zoned,
    /// `2031-05-06T14:00:00`, to the second.
    Local(&'static str),
    /// `/Date(1935842400000)/`, where the milliseconds encode the zone's wall clock.
    Epoch(&'static str),
    /// `2031-05-06` in the timestamp field, and `14:00:00` in `time_field`.
    Split { time_field: &'static str, zone: &'static str },
}

/// The shape of a table. Rows may hold more fields, which are served but cannot be named in a query.
#[derive(Clone, Debug)]
pub struct Entity {
    pub(crate) name: String,
    /// The key fields come first.
    pub(crate) fields: Vec<(String, Type)>,
    pub(crate) key_len: usize,
    pub(crate) generates_key: bool,
    required: Vec<usize>,
    /// A split timestamp's time is the field after this one.
    pub(crate) timestamp: Option<(usize, TimestampStyle)>,
    pub(crate) zone: TimeZone,
}

impl Entity {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            fields: Vec::new(),
            key_len: 0,
            generates_key: false,
            required: Vec::new(),
            timestamp: None,
            zone: TimeZone::UTC,
        }
    }

    /// Adds a key field; several make a composite key. They come before all other fields.
    pub fn key(mut self, name: &str, kind: Type) -> Self {
        assert_eq!(self.key_len, self.fields.len(), "key fields come first");
        self.key_len += 1;
        self.field(name, kind)
    }

    /// Adds the first key field, which a create fills with the next number, or a GUID made of it.
    pub fn generated_key(self, name: &str, kind: Type) -> Self {
        assert!(self.fields.is_empty(), "a generated key comes first");
        Self { generates_key: true, ..self.key(name, kind) }
    }

    /// Adds a field that no write through the service may leave null.
    pub fn required(mut self, name: &str, kind: Type) -> Self {
        self.required.push(self.fields.len());
        self.field(name, kind)
    }

    pub fn field(mut self, name: &str, kind: Type) -> Self {
        self.fields.push((name.to_owned(), kind));
        self
    }

    /// Adds the field that writes fill from the clock.
    pub fn timestamp(mut self, name: &str, style: TimestampStyle) -> Self {
        self.timestamp = Some((self.fields.len(), style));
        let (mut entity, zone) = match style {
            TimestampStyle::Zoned => return self.field(name, Type::DateTimeOffset),
            TimestampStyle::Local(zone) | TimestampStyle::Epoch(zone) => (self.field(name, Type::DateTime), zone),
            TimestampStyle::Split { time_field, zone } => {
                (self.field(name, Type::Date).field(time_field, Type::TimeOfDay), zone)
            }
        };
        entity.zone = TimeZone::get(zone).expect("the zone is an IANA name");
        entity
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize, String> {
        let position = self.fields.iter().position(|(field, _)| field == name);
        position.ok_or_else(|| format!("{} has no property named '{name}'", self.name))
    }

    pub(crate) fn is_nullable(&self, field: usize) -> bool {
        field >= self.key_len && !self.required.contains(&field)
    }

    pub(crate) fn scalar(&self, row: &Value, field: usize) -> Scalar {
        let (name, kind) = &self.fields[field];
        Scalar::of_json(&row[name], *kind, &self.zone)
    }

    pub(crate) fn timestamp_fields(&self) -> Vec<usize> {
        match self.timestamp {
            None => Vec::new(),
            Some((date, TimestampStyle::Split { .. })) => vec![date, date + 1],
            Some((field, _)) => vec![field],
        }
    }

    pub(super) fn write_timestamp(&self, row: &mut Value, at: Timestamp) {
        let Some((field, style)) = self.timestamp else { return };
        let local = self.zone.to_datetime(at);
        row[&self.fields[field].0] = Value::String(match style {
            TimestampStyle::Zoned => Timestamp::from_millisecond(at.as_millisecond()).unwrap_or(at).to_string(),
            TimestampStyle::Local(_) => format!("{local:.0}"),
            TimestampStyle::Epoch(_) => epoch_text(local),
            TimestampStyle::Split { time_field, .. } => {
                row[time_field] = format!("{:.0}", local.time()).into();
                local.date().to_string()
            }
        });
    }
}
