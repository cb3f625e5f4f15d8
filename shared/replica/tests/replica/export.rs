//! An export of more rows than one row group takes.

use bytes::Bytes;
use erpsync_replica::{Export, ExportOptions};
use jiff::tz::TimeZone;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;

#[test]
fn values_and_nulls_stay_in_their_rows_across_batches_and_row_groups() {
    const ROWS: i64 = 2500;
    let options = ExportOptions { zone: TimeZone::UTC, key_fields: vec!["id".into()], partition_column: None };
    let (mut export, filler) = (Export::new(tempfile::tempfile().unwrap(), options), "x".repeat(16_000));
    let note = |id: i64| (id % 7 == 3).then(|| format!("note {id}"));
    for id in 0..ROWS {
        let note = note(id).map(|note| format!(r#","note":"{note}""#)).unwrap_or_default();
        export.push("nl", &id.to_string(), &format!(r#"{{"id":{id},"filler":"{filler}"{note}}}"#)).unwrap();
    }
    let mut file = Vec::new();
    export.write_parquet(&mut file, Vec::new()).unwrap();

    let reader = SerializedFileReader::new(Bytes::from(file)).unwrap();
    assert_eq!(reader.num_row_groups(), 2);
    let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
    let read = rows.map(|row| (row.get_long(0).unwrap(), row.get_string(2).ok().cloned()));
    assert!(read.eq((0..ROWS).map(|id| (id, note(id)))));
}
