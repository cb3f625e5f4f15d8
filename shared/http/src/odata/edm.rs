//! The types of fields, and the literals of keys and timestamps.

use erpsync_core::fields::FieldType;
use erpsync_core::source_time::{SourceTime, TimeFormat};
use jiff::tz::{Offset, TimeZone};
use serde_json::Value;

use crate::{Position, json};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// Also v3, whose literals are the same.
    V2,
    #[default]
    V4,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EdmType {
    Text,
    Boolean,
    /// With the suffix that its v2 literals take.
    Number(&'static str),
    Guid,
    Date,
    DateTime,
    DateTimeOffset,
    TimeOfDay,
    /// A date in quotes, without the time that its values may carry.
    QuotedDate,
    /// Written `prefix'value'`: enumerations and durations.
    Prefixed(String),
}

impl EdmType {
    pub(super) fn named(name: &str) -> Self {
        match name.strip_prefix("Edm.").unwrap_or_default() {
            "Boolean" => Self::Boolean,
            "Byte" | "SByte" | "Int16" | "Int32" => Self::Number(""),
            "Int64" => Self::Number("L"),
            "Decimal" => Self::Number("M"),
            "Double" => Self::Number("d"),
            "Single" => Self::Number("f"),
            "Guid" => Self::Guid,
            "Date" => Self::Date,
            "DateTime" => Self::DateTime,
            "DateTimeOffset" => Self::DateTimeOffset,
            "TimeOfDay" => Self::TimeOfDay,
            "Time" => Self::Prefixed("time".into()),
            "Duration" => Self::Prefixed("duration".into()),
            _ => Self::Text,
        }
    }

    /// The best guess for a service without metadata.
    pub(super) fn of_value(value: &Value, version: Version) -> Self {
        match value {
            Value::Bool(_) => Self::Boolean,
            Value::Number(_) => Self::Number(""),
            Value::String(text) if is_guid(text) => Self::Guid,
            // ISO 8601 also allows dates without hyphens, but such text is far more often a code.
            Value::String(text) if text.starts_with('/') || text.get(4..5) == Some("-") => {
                match (SourceTime::parse(text).map(|timestamp| timestamp.form), version) {
                    (Some(TimeFormat::Date), Version::V4) => Self::Date,
                    (Some(TimeFormat::Local), Version::V2) => Self::DateTime,
                    (Some(TimeFormat::Local | TimeFormat::Zoned), _) => Self::DateTimeOffset,
                    _ => Self::Text,
                }
            }
            _ => Self::Text,
        }
    }

    /// `false` only for text that is plainly no GUID or number, where the type is one.
    pub(super) fn admits(&self, text: &str) -> bool {
        match self {
            Self::Guid => is_guid(text),
            Self::Number(_) => text.parse::<serde_json::Number>().is_ok(),
            _ => true,
        }
    }

    /// A value that does not look like its type is quoted, so that it can never change a filter.
    pub fn literal(&self, text: &str, version: Version) -> String {
        let quoted = || format!("'{}'", text.replace('\'', "''"));
        let marked =
            |prefix: &str, bare: String| if version == Version::V2 { format!("{prefix}'{bare}'") } else { bare };
        let typed = match self {
            Self::Boolean if matches!(text, "true" | "false") => Some(text.to_owned()),
            Self::Number(suffix) if text.parse::<serde_json::Number>().is_ok() => {
                Some(format!("{text}{}", if version == Version::V2 { suffix } else { "" }))
            }
            Self::Guid if is_guid(text) => Some(marked("guid", text.to_owned())),
            Self::TimeOfDay if text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)) => {
                Some(text.to_owned())
            }
            Self::Date => SourceTime::parse(text).map(|timestamp| timestamp.wall_clock.date().to_string()),
            Self::QuotedDate => SourceTime::parse(text).map(|timestamp| format!("'{}'", timestamp.wall_clock.date())),
            Self::DateTime if version == Version::V2 => {
                SourceTime::parse(text).map(|timestamp| marked("datetime", timestamp.wall_clock.to_string()))
            }
            Self::DateTime | Self::DateTimeOffset => SourceTime::parse(text)
                .map(|timestamp| marked("datetimeoffset", format!("{}Z", timestamp.wall_clock_at(Offset::UTC)))),
            Self::Prefixed(prefix) => Some(format!("{prefix}{}", quoted())),
            _ => None,
        };
        typed.unwrap_or_else(quoted)
    }

    pub(super) fn since_literal(&self, position: &Position, zone: &TimeZone, version: Version) -> String {
        let since = json::plain(&position.since(zone));
        let needs_zone = *self == Self::DateTimeOffset || (*self == Self::DateTime && version == Version::V4);
        // A service that writes no zone but wants one may take its timestamps as local or as UTC. The
        // earlier reading misses nothing either way.
        let earlier = SourceTime::parse(&since)
            .and_then(|timestamp| timestamp.moment(zone).min(timestamp.moment(&TimeZone::UTC)));
        self.literal(&earlier.filter(|_| needs_zone).map_or(since, |moment| moment.to_string()), version)
    }
}

/// What the values of a built-in type or a collection are read as. `None` for a stream, which is in no row.
pub(super) fn field_type(name: &str) -> Option<FieldType> {
    if name.starts_with("Collection(") {
        return Some(FieldType::Json);
    }
    Some(match name.strip_prefix("Edm.")? {
        "String" | "Binary" | "Duration" => FieldType::Text,
        "Boolean" => FieldType::Boolean,
        "Byte" | "SByte" | "Int16" | "Int32" | "Int64" => FieldType::Integer,
        "Decimal" => FieldType::Decimal,
        "Double" | "Single" => FieldType::Float,
        "Date" => FieldType::Date,
        "Time" | "TimeOfDay" => FieldType::Time,
        "DateTime" => FieldType::DateTime,
        "DateTimeOffset" => FieldType::Timestamp,
        "Guid" => FieldType::Uuid,
        "Stream" => return None,
        _ => FieldType::Json,
    })
}

fn is_guid(text: &str) -> bool {
    let fits = |(index, byte): (usize, u8)| {
        if [8, 13, 18, 23].contains(&index) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}
