//! Parquet, one row group at a time.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use erpsync_core::fields::{FieldType, Typed, text_of};
use jiff::tz::TimeZone;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::column::{Column, PRECISION, Storage};
use super::spool::Spool;
use super::table::Table;
use super::time::{Unit, days, nanoseconds};
use super::{ExportError, Result};

/// Of values in memory. Smaller groups would cost memory too, since the footer describes each column of each.
const GROUP_BYTES: usize = 32 << 20;
/// The encoder looks at its page's size only between batches.
const BATCH_ROWS: usize = 1024;

/// One column of a row group.
struct Values {
    storage: Storage,
    /// 1 for each row with a value, and 0 for each without.
    levels: Vec<i16>,
    bytes: Vec<u8>,
    /// Where each value ends in `bytes`.
    ends: Vec<u32>,
}

pub(super) fn write(
    spool: &mut Spool,
    table: &mut Table,
    output: &mut dyn Write,
    properties: Vec<(String, String)>,
) -> Result<()> {
    let mut file = begin_file(&table.columns, properties)?;
    let mut group = Vec::from_iter(table.columns.iter().map(|column| Values::new(column.storage())));
    let mut bytes = 0;
    spool.each(|row| {
        for (json, values) in table.cells(row)?.into_iter().zip(&mut group) {
            let unfit = || ParquetError::General(format!("a value of {row} does not fit its column"));
            bytes += values.push(json, &table.zone).ok_or_else(unfit)?;
        }
        if bytes >= GROUP_BYTES {
            bytes = 0;
            write_group(&mut file, &mut group)?;
            output.write_all(&std::mem::take(file.inner_mut())).map_err(ExportError::Output)?;
        }
        Ok(())
    })?;
    if bytes > 0 {
        write_group(&mut file, &mut group)?;
    }
    output.write_all(&file.into_inner()?).map_err(ExportError::Output)
}

fn begin_file(columns: &[Column], properties: Vec<(String, String)>) -> Result<SerializedFileWriter<Vec<u8>>> {
    let fields = columns.iter().map(|column| field_of(column).map(Arc::new)).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("row").with_fields(fields).build()?;
    // Page indexes would stay in memory until the footer.
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(properties.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect()));
    Ok(SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?)
}

fn field_of(column: &Column) -> Result<Type> {
    let of = |physical| Type::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
    let logical = |physical, logical| of(physical).with_logical_type(Some(logical));
    let time_unit = |unit| if unit == Unit::Nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
    let field = match column.storage() {
        Storage::Text => logical(Physical::BYTE_ARRAY, LogicalType::String),
        Storage::Json => logical(Physical::BYTE_ARRAY, LogicalType::Json),
        Storage::Boolean => of(Physical::BOOLEAN),
        Storage::Integer => of(Physical::INT64),
        Storage::Double => of(Physical::DOUBLE),
        Storage::Decimal { scale } => {
            let (scale, precision) = (scale as i32, PRECISION as i32);
            let field = logical(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::decimal(scale, precision));
            field.with_length(16).with_precision(precision).with_scale(scale)
        }
        Storage::Date => logical(Physical::INT32, LogicalType::Date),
        Storage::Time(unit) => logical(Physical::INT64, LogicalType::time(false, time_unit(unit))),
        Storage::DateTime(unit) => logical(Physical::INT64, LogicalType::timestamp(false, time_unit(unit))),
        Storage::Timestamp(unit) => logical(Physical::INT64, LogicalType::timestamp(true, time_unit(unit))),
        Storage::Uuid => logical(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Uuid).with_length(16),
    };
    Ok(field.build()?)
}

fn write_group(file: &mut SerializedFileWriter<Vec<u8>>, group: &mut [Values]) -> Result<()> {
    let mut writer = file.next_row_group()?;
    for values in group {
        let mut column = writer.next_column()?.expect("the schema has each column");
        std::mem::replace(values, Values::new(values.storage)).write(column.untyped())?;
        column.close()?;
    }
    writer.close()?;
    file.flush().map_err(ExportError::Output)
}

impl Values {
    fn new(storage: Storage) -> Self {
        Self { storage, levels: Vec::new(), bytes: Vec::new(), ends: Vec::new() }
    }

    /// Returns the memory that the value takes.
    fn push(&mut self, json: &str, zone: &TimeZone) -> Option<usize> {
        self.levels.push((json != "null").into());
        if json == "null" {
            return Some(size_of::<i16>());
        }
        let before = self.bytes.len();
        encode(self.storage, json, zone, &mut self.bytes)?;
        self.ends.push(self.bytes.len().try_into().ok()?);
        Some(self.bytes.len() - before + size_of::<i16>() + size_of::<u32>())
    }

    fn write(self, column: &mut ColumnWriter<'_>) -> Result<()> {
        fn array<const N: usize>(value: &[u8]) -> [u8; N] {
            value.try_into().expect("a column's numbers have one size")
        }
        match column {
            ColumnWriter::BoolColumnWriter(column) => self.write_as(column, |value| value[0] == 1),
            ColumnWriter::Int32ColumnWriter(column) => self.write_as(column, |value| i32::from_be_bytes(array(value))),
            ColumnWriter::Int64ColumnWriter(column) => self.write_as(column, |value| i64::from_be_bytes(array(value))),
            ColumnWriter::DoubleColumnWriter(column) => self.write_as(column, |value| f64::from_be_bytes(array(value))),
            ColumnWriter::ByteArrayColumnWriter(column) => self.write_as(column, |value| value.to_vec().into()),
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => self.write_as(column, |value| value.to_vec().into()),
            ColumnWriter::Int96ColumnWriter(_) | ColumnWriter::FloatColumnWriter(_) => {
                unreachable!("no column is stored so")
            }
        }
    }

    fn write_as<T: DataType>(self, column: &mut ColumnWriterImpl<'_, T>, decode: impl Fn(&[u8]) -> T::T) -> Result<()> {
        let starts = std::iter::once(&0).chain(&self.ends);
        let mut values = starts.zip(&self.ends).map(|(start, end)| decode(&self.bytes[*start as usize..*end as usize]));
        for levels in self.levels.chunks(BATCH_ROWS) {
            let batch = Vec::from_iter(values.by_ref().take(levels.iter().filter(|level| **level == 1).count()));
            column.write_batch(&batch, Some(levels), None)?;
        }
        Ok(())
    }
}

/// Numbers are big-endian, as Parquet wants decimals and UUIDs.
fn encode(storage: Storage, json: &str, zone: &TimeZone, bytes: &mut Vec<u8>) -> Option<()> {
    let count = |kind, unit: Unit| Some(unit.count(nanoseconds(kind, json, zone)?)?.to_be_bytes());
    let mut put = |value: &[u8]| bytes.extend_from_slice(value);
    let kind = match storage {
        Storage::Text => {
            put(text_of(json).unwrap_or(Cow::Borrowed(json)).as_bytes());
            return Some(());
        }
        Storage::Time(unit) => return count(FieldType::Time, unit).map(|count| put(&count)),
        Storage::DateTime(unit) => return count(FieldType::DateTime, unit).map(|count| put(&count)),
        Storage::Timestamp(unit) => return count(FieldType::Timestamp, unit).map(|count| put(&count)),
        Storage::Json => FieldType::Json,
        Storage::Boolean => FieldType::Boolean,
        Storage::Integer => FieldType::Integer,
        Storage::Decimal { .. } | Storage::Double => FieldType::Float,
        Storage::Date => FieldType::Date,
        Storage::Uuid => FieldType::Uuid,
    };
    match (kind.read(json, zone)?, storage) {
        (Typed::Json(json), _) => put(json.as_bytes()),
        (Typed::Boolean(value), _) => put(&[value.into()]),
        (Typed::Integer(value), _) => put(&value.to_be_bytes()),
        (Typed::Decimal(number), Storage::Decimal { scale }) => put(&number.scaled(scale)?.to_be_bytes()),
        (Typed::Decimal(number), Storage::Double) => put(&number.as_str().parse::<f64>().ok()?.to_be_bytes()),
        (Typed::NotFinite(value), Storage::Double) => put(&value.to_be_bytes()),
        (Typed::Date(date), _) => put(&days(date).to_be_bytes()),
        (Typed::Uuid(bits), _) => put(&bits.to_be_bytes()),
        _ => return None,
    }
    Some(())
}
