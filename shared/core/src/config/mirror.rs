//! A database table that a route's versions are applied to.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fields::FieldType;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mirror {
    pub connection: String,
    /// `None` means the first on the database's search path.
    pub schema: Option<String>,
    pub table: String,
    /// By field, in the order written.
    pub columns: Vec<(String, ColumnType)>,
    pub partition_column: String,
}

impl Mirror {
    pub const KEY_COLUMN: &str = "_key";
    pub const PARTITION_COLUMN: &str = "_partition";
    /// Beside the mirrors of a schema, with the version that each partition shows.
    pub const VERSIONS_TABLE: &str = "erpsync_versions";
    /// PostgreSQL cuts longer names short.
    pub const NAME_BYTES: usize = 63;

    /// Whether PostgreSQL takes it, as it is, for the name of a column.
    pub fn is_column_name(name: &str) -> bool {
        let is_reserved = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", Self::KEY_COLUMN].contains(&name);
        (1..=Self::NAME_BYTES).contains(&name.len()) && !name.contains('\0') && !is_reserved
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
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
    /// Reads a type as people and PostgreSQL's catalog write it.
    pub fn parse(text: &str) -> Option<Self> {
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
    pub fn holding(field: FieldType) -> Self {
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
