//! The column types that a mirror can have, and PostgreSQL's names for them.

use std::fmt;

use erpsync_core::config::Mirror;
use erpsync_core::connector::RemoteError;
use erpsync_core::fields::FieldType;
use erpsync_http::refused;
use serde::{Deserialize, Serialize};

/// It is stored with the configuration, in a mirror's `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ColumnType {
    Text,
    Varchar(u32),
    Boolean,
    Smallint,
    Integer,
    Bigint,
    Numeric,
    FixedNumeric { precision: u32, scale: u32 },
    Double,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Uuid,
    Json,
    Jsonb,
}

/// PostgreSQL's names for them. The first of each is the one that erpsync writes.
const NAMES: &[(&str, ColumnType)] = &[
    ("text", ColumnType::Text),
    ("varchar", ColumnType::Text),
    ("character varying", ColumnType::Text),
    ("boolean", ColumnType::Boolean),
    ("bool", ColumnType::Boolean),
    ("smallint", ColumnType::Smallint),
    ("int2", ColumnType::Smallint),
    ("integer", ColumnType::Integer),
    ("int", ColumnType::Integer),
    ("int4", ColumnType::Integer),
    ("bigint", ColumnType::Bigint),
    ("int8", ColumnType::Bigint),
    ("numeric", ColumnType::Numeric),
    ("decimal", ColumnType::Numeric),
    ("double precision", ColumnType::Double),
    ("float8", ColumnType::Double),
    ("date", ColumnType::Date),
    ("time", ColumnType::Time),
    ("time without time zone", ColumnType::Time),
    ("timestamp", ColumnType::Timestamp),
    ("timestamp without time zone", ColumnType::Timestamp),
    ("timestamptz", ColumnType::Timestamptz),
    ("timestamp with time zone", ColumnType::Timestamptz),
    ("uuid", ColumnType::Uuid),
    ("json", ColumnType::Json),
    ("jsonb", ColumnType::Jsonb),
];

impl ColumnType {
    /// The mirror's `columns`.
    pub(super) fn stated_in(mirror: &Mirror) -> Result<Vec<(&String, Self)>, RemoteError> {
        let types = mirror.columns.iter().map(|(field, stored)| Ok((field, Self::deserialize(stored)?)));
        let unknown = |error: serde_json::Error| refused(format!("a column's type is unknown: {error}"));
        types.collect::<Result<_, _>>().map_err(unknown)
    }

    /// Reads a type as people and PostgreSQL's catalog write it.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((name, sizes)) = text.strip_suffix(')').and_then(|rest| rest.split_once('(')) else {
            return NAMES.iter().find(|(name, _)| *name == text).map(|(_, kind)| *kind);
        };
        let sizes: Vec<u32> = sizes.split(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
        match (name.trim(), &sizes[..]) {
            ("varchar" | "character varying", &[length @ 1..=10_485_760]) => Some(Self::Varchar(length)),
            ("numeric" | "decimal", &[precision @ 1..=1000]) => Some(Self::FixedNumeric { precision, scale: 0 }),
            ("numeric" | "decimal", &[precision @ 1..=1000, scale]) if scale <= precision => {
                Some(Self::FixedNumeric { precision, scale })
            }
            _ => None,
        }
    }

    /// One that holds every value of the field's type exactly.
    pub(super) fn holding(field: FieldType) -> Self {
        match field {
            FieldType::Text => Self::Text,
            FieldType::Boolean => Self::Boolean,
            FieldType::Integer => Self::Bigint,
            FieldType::Decimal | FieldType::Float => Self::Numeric,
            FieldType::Date => Self::Date,
            FieldType::Time => Self::Time,
            FieldType::DateTime => Self::Timestamp,
            FieldType::Timestamp => Self::Timestamptz,
            FieldType::Uuid => Self::Uuid,
            FieldType::Json => Self::Jsonb,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::FixedNumeric { precision, scale } => write!(f, "numeric({precision},{scale})"),
            plain => f.write_str(NAMES.iter().find(|(_, kind)| kind == plain).map_or("", |(name, _)| name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_in_any_spelling_and_nothing_else_is() {
        for (written, kind) in [
            ("NUMERIC (19, 2)", Some("numeric(19,2)")),
            ("character varying(20)", Some("varchar(20)")),
            ("timestamp  with time zone", Some("timestamptz")),
            ("numeric(2,3)", None),
            ("text; drop table x", None),
        ] {
            assert_eq!(ColumnType::parse(written).map(|kind| kind.to_string()).as_deref(), kind, "{written}");
        }
    }
}
