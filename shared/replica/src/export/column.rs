//! Finds the type that holds every value of a column exactly.

use std::fmt;

use erpsync_core::fields::{Decimal, FieldType, Typed};
use jiff::tz::TimeZone;

use super::spool::Spooled;
use super::time::{Unit, nanoseconds};

/// The most that DuckDB, Spark and Athena read as a decimal.
pub(super) const PRECISION: u64 = 38;
/// There are only a few scales, so that successive exports keep one schema although their values differ.
const SCALES: [u64; 3] = [6, 12, 18];

/// What the partitions' metadata says of one field.
pub(super) struct Declared {
    kind: FieldType,
    first_by: String,
    conflict: Option<String>,
}

impl Declared {
    pub(super) fn new(partition: &str, kind: FieldType) -> Self {
        Self { kind, first_by: partition.to_owned(), conflict: None }
    }

    pub(super) fn include(&mut self, partition: &str, kind: FieldType) {
        if self.conflict.is_none() && common(self.kind, kind).is_none() {
            let (first, had) = (&self.first_by, self.kind);
            self.conflict = Some(format!("partition `{first}` declares it as {had}, and `{partition}` as {kind}"));
        }
        self.kind = common(self.kind, kind).unwrap_or_else(|| catch_all(self.kind, kind));
    }
}

/// The one of two types that holds the values of both.
fn common(one: FieldType, other: FieldType) -> Option<FieldType> {
    use FieldType::{Date, DateTime, Decimal, Float, Integer, Timestamp};
    let mut widening = [[Integer, Decimal, Float], [Date, DateTime, Timestamp]].into_iter();
    let family = widening.find(|family| family.contains(&one) && family.contains(&other));
    family
        .and_then(|family| family.into_iter().rfind(|kind| [one, other].contains(kind)))
        .or((one == other).then_some(one))
}

fn catch_all(one: FieldType, other: FieldType) -> FieldType {
    if [one, other].contains(&FieldType::Json) { FieldType::Json } else { FieldType::Text }
}

/// A column's type in Parquet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Text,
    Json,
    Boolean,
    Integer,
    Decimal { scale: u32 },
    Double,
    Date,
    Time(Unit),
    DateTime(Unit),
    Timestamp(Unit),
    Uuid,
}

pub(super) struct Column {
    pub name: String,
    /// `None` for the partition's column.
    pub field: Option<String>,
    pub declared: Option<FieldType>,
    is_key: bool,
    /// What holds all values so far.
    kind: Option<FieldType>,
    /// Why the column has not got the type that it began with.
    mismatch: Option<String>,
    numbers: Numbers,
    /// The first row with digits beyond the microsecond, and the first that nanoseconds cannot reach.
    fine_row: Option<String>,
    distant_row: Option<String>,
    /// The first row with half a surrogate pair, for which readers refuse a whole column of JSON.
    cut_row: Option<String>,
}

#[derive(Default)]
struct Numbers {
    whole_digits: u64,
    fraction_digits: u64,
    /// Why no decimal holds them all.
    beyond_decimal: Option<String>,
    beyond_double: bool,
}

impl Column {
    pub(super) fn of_partition(name: String) -> Self {
        Self { field: None, ..Self::of_field(&name, None, false) }.declared_as(FieldType::Text, None)
    }

    pub(super) fn of_field(field: &str, declared: Option<&Declared>, is_key: bool) -> Self {
        let (name, field) = (field.to_owned(), Some(field.to_owned()));
        let (kind, mismatch, numbers, fine_row, distant_row, cut_row) = Default::default();
        let column =
            Self { name, field, declared: None, is_key, kind, mismatch, numbers, fine_row, distant_row, cut_row };
        match declared {
            Some(declared) => column.declared_as(declared.kind, declared.conflict.clone()),
            None => column,
        }
    }

    fn declared_as(self, kind: FieldType, mismatch: Option<String>) -> Self {
        Self { declared: Some(kind), kind: Some(kind), mismatch, ..self }
    }

    /// Widens the type until it holds this value too.
    pub(super) fn admit(&mut self, json: &str, zone: &TimeZone, row: &Spooled) {
        let Some(shown) = FieldType::of_value(json) else { return };
        if self.cut_row.is_none() && has_half_a_character(json) {
            self.cut_row = Some(row.to_string());
        }
        let first = if self.is_key && shown == FieldType::Decimal { FieldType::Integer } else { shown };
        let had = *self.kind.get_or_insert(first);
        // Only metadata can tell that a text is a number or a date.
        let is_plausible = self.declared.is_some() || had == FieldType::Text || common(had, shown).is_some();
        if is_plausible && self.holds(had, json, zone, row) {
            return;
        }
        let wider = match had {
            FieldType::Integer => Some(FieldType::Decimal),
            FieldType::DateTime => Some(FieldType::Timestamp),
            _ => None,
        };
        let wider = wider.filter(|wider| is_plausible && self.holds(*wider, json, zone, row));
        let kind = wider.unwrap_or_else(|| catch_all(had, shown));
        // Without metadata, the type of the first value was only a guess.
        let is_news = wider.is_none() || self.declared.is_some();
        if is_news && (kind != had || self.mismatch.is_none()) {
            self.mismatch = Some(format!("the value of {row} does not fit the type {had}"));
        }
        self.kind = Some(kind);
    }

    /// Also notes how much room the value needs.
    fn holds(&mut self, kind: FieldType, json: &str, zone: &TimeZone, row: &Spooled) -> bool {
        match kind {
            FieldType::Text => json.starts_with('"'),
            FieldType::Time | FieldType::DateTime | FieldType::Timestamp => {
                let Some(nanoseconds) = nanoseconds(kind, json, zone) else { return false };
                for (unit, first_misfit) in [(Unit::Micros, &mut self.fine_row), (Unit::Nanos, &mut self.distant_row)] {
                    if first_misfit.is_none() && unit.count(nanoseconds).is_none() {
                        *first_misfit = Some(row.to_string());
                    }
                }
                true
            }
            _ => {
                let value = kind.read(json, zone);
                match value {
                    // Integers may yet have to become decimals.
                    Some(Typed::Integer(_)) => self.numbers.whole_digits = u64::from(i64::MAX.ilog10()) + 1,
                    Some(Typed::Decimal(number)) => self.numbers.include(number, kind, row),
                    Some(Typed::NotFinite(_)) => {
                        self.numbers.beyond_decimal.get_or_insert_with(|| format!("the value of {row} is {json}"));
                    }
                    _ => {}
                }
                value.is_some()
            }
        }
    }

    pub(super) fn storage(&self) -> Storage {
        let unit = if self.fine_row.is_some() { Unit::Nanos } else { Unit::Micros };
        match self.kind.unwrap_or(FieldType::Text) {
            FieldType::Text => Storage::Text,
            FieldType::Json if self.cut_row.is_some() => Storage::Text,
            FieldType::Json => Storage::Json,
            FieldType::Boolean => Storage::Boolean,
            FieldType::Integer => Storage::Integer,
            FieldType::Decimal | FieldType::Float if self.numbers.beyond_decimal.is_none() => self.numbers.decimal(),
            FieldType::Float if !self.numbers.beyond_double => Storage::Double,
            FieldType::Decimal | FieldType::Float => Storage::Text,
            FieldType::Date => Storage::Date,
            FieldType::Time => Storage::Time(unit),
            FieldType::DateTime | FieldType::Timestamp if unit == Unit::Nanos && self.distant_row.is_some() => {
                Storage::Text
            }
            FieldType::DateTime => Storage::DateTime(unit),
            FieldType::Timestamp => Storage::Timestamp(unit),
            FieldType::Uuid => Storage::Uuid,
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        let unreachable = self.fine_row.as_ref().zip(self.distant_row.as_ref()).map(|(fine, distant)| {
            format!("the value of {fine} needs nanoseconds, which do not reach the year of {distant}")
        });
        let cut =
            self.cut_row.as_ref().map(|row| format!("the value of {row} has half a character, and stays JSON text"));
        let why =
            cut.or_else(|| self.numbers.beyond_decimal.clone()).or(unreachable).or_else(|| self.mismatch.clone())?;
        Some(format!("column `{}` is written as {}, since {why}", self.name, self.storage()))
    }
}

impl Numbers {
    fn include(&mut self, number: Decimal<'_>, kind: FieldType, row: &Spooled) {
        let (whole, fraction) = number.size();
        (self.whole_digits, self.fraction_digits) = (self.whole_digits.max(whole), self.fraction_digits.max(fraction));
        if self.beyond_decimal.is_none() && self.whole_digits + self.fraction_digits > PRECISION {
            self.beyond_decimal = Some(format!("with the value of {row} it needs more than {PRECISION} digits"));
        }
        self.beyond_double = self.beyond_double || kind == FieldType::Float && !survives_as_double(number);
    }

    fn decimal(&self) -> Storage {
        let room = self.fraction_digits..=PRECISION - self.whole_digits;
        let scale = SCALES.into_iter().find(|scale| room.contains(scale)).unwrap_or(self.fraction_digits);
        Storage::Decimal { scale: scale as u32 }
    }
}

fn has_half_a_character(json: &str) -> bool {
    (json.contains("\\ud") || json.contains("\\uD")) && serde_json::from_str::<serde_json::Value>(json).is_err()
}

/// Whether the nearest double prints as the same number.
fn survives_as_double(number: Decimal<'_>) -> bool {
    fn significant(text: &str) -> String {
        let digits: String =
            text.chars().take_while(|it| !matches!(it, 'e' | 'E')).filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    }
    let double = number.as_str().parse::<f64>();
    double.is_ok_and(|double| significant(&format!("{double:e}")) == significant(number.as_str()))
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("text"),
            Self::Json => f.write_str("json"),
            Self::Boolean => f.write_str("boolean"),
            Self::Integer => f.write_str("bigint"),
            Self::Decimal { scale } => write!(f, "decimal({PRECISION},{scale})"),
            Self::Double => f.write_str("double"),
            Self::Date => f.write_str("date"),
            Self::Time(unit) => write!(f, "time({})", unit.digits()),
            Self::DateTime(unit) => write!(f, "timestamp({})", unit.digits()),
            Self::Timestamp(unit) => write!(f, "timestamptz({})", unit.digits()),
            Self::Uuid => f.write_str("uuid"),
        }
    }
}
