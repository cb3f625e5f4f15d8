use erpsync_sandbox::{TimestampStyle, Type};
use serde_json::json;

use super::{PUSHED, READ, Reports};
use crate::support::{assert_has, items};

#[test]
fn columns_have_the_types_of_the_metadata_and_every_digit() {
    let fields = [
        ("Amount", Type::Decimal),
        ("Big", Type::Int64),
        ("Blocked", Type::Boolean),
        ("Id", Type::Guid),
        ("Due", Type::Date),
        ("At", Type::TimeOfDay),
        ("Never", Type::Int32),
    ];
    let entity = fields.into_iter().fold(items(TimestampStyle::Zoned), |entity, (name, kind)| entity.field(name, kind));
    let reports = Reports::of(entity, READ, "");
    let row = r#"{"Code": "A", "Name": "2031-05-06", "Amount": 12345678901234567.89, "Big": 9007199254740993, "Blocked": true,
        "Id": "0f8fad5b-d9cb-469f-a165-70867728950e", "Due": "9999-12-31", "At": "13:20:00"}"#;
    reports.items.put_at(serde_json::from_str(row).unwrap(), "2020-01-02T08:09:10Z");
    reports.sync(&[]);

    let columns = "_partition text, _key text, Code text, Name text, ModifiedAt timestamp with time zone, Amount numeric, \
        Big bigint, Blocked boolean, Id uuid, Due date, At time without time zone, Never bigint";
    assert_eq!(reports.database.columns("items").join(", "), columns);
    let values = "nl|A|A|2031-05-06|2020-01-02 08:09:10+00|12345678901234567.89|9007199254740993|t|\
        0f8fad5b-d9cb-469f-a165-70867728950e|9999-12-31|13:20:00|";
    assert_eq!(reports.database.sql("TABLE items"), values);

    reports.activate_as_planned(
        reports
            .config(&format!("{READ}, map: {{due: '${{Due}}', gross: '${{Amount * 2}}'}}"), "")
            .replace("table: items", "table: shop.mapped"),
        "its table is loaded afresh, with 1 row",
    );
    reports.call(&["remap", "items"]).exits(0);
    assert_eq!(reports.database.columns("shop.mapped")[2..], ["due date", "gross numeric"]);
    assert_eq!(reports.database.sql("SELECT gross FROM shop.mapped"), "24691357802469135.78");
}

#[test]
fn any_name_and_any_text_stay_what_they_are() {
    const HOSTILE: &str = "\"; drop table x; --";
    const TEXT: &str = "tab\t, line\r\n\\.\n, \\N, 'quote' and 💶";
    let reports = Reports::new(PUSHED, "");
    reports.database.sql("CREATE TABLE x (kept text)");
    let long = "a".repeat(63);
    let records = json!([
        {"Code": "a\0", HOSTILE: TEXT, "Nul": "a\0b", "Lines": [{"n\0": "\0"}], "name": "lower", "Name": "upper", "Empty": ""},
        {"Code": "a␀", format!("{long}1"): 1, format!("{long}2"): 2, "xmin": 3, "_key": 4, "": 5},
    ]);
    reports.push(&records.to_string()).exits(0);

    let rows = reports.database.rows("SELECT * FROM items ORDER BY _key");
    let first = json!({"_key": "a␀0", HOSTILE: TEXT, "Nul": "a␀b", "Lines": [{"n␀": "␀"}], "name": "lower", "Name": "upper", "Empty": ""});
    assert_has(&rows[0], first);
    let numbers: Vec<u64> = rows[1].as_object().unwrap().values().filter_map(|value| value.as_u64()).collect();
    assert_eq!((&rows[1]["_key"], numbers), (&json!("a␀1"), vec![1, 2, 3, 4, 5]));
    assert_eq!(reports.database.columns("x"), ["kept text"]);

    reports.push(&json!({"Code": "a\0", "Nul": "none"}).to_string()).exits(0);
    assert_eq!(reports.database.sql(r#"SELECT _key, "Nul" FROM items ORDER BY 1"#), "a␀0|none\na␀1|");
}

#[test]
fn a_new_field_becomes_a_column_and_a_value_that_does_not_fit_is_never_cast() {
    let reports = Reports::new(PUSHED, "");
    reports.push(r#"[{"Code": "A", "Size": 1.25, "Colour": null}]"#).exits(0);
    reports.push(r#"[{"Code": "B", "Size": 2, "Colour": "red"}]"#).exits(0);
    assert_eq!(reports.database.columns("items")[2..], ["Code text", "Size numeric", "Colour text"]);
    let sizes = || reports.database.sql(r#"SELECT string_agg("Size"::text, ' ' ORDER BY _key) FROM items"#);

    reports.activate(&reports.config(PUSHED, "columns: {Size: 'numeric(5,1)'}"));
    reports.run(&[]).exits(1).tells(&["column `Size` is numeric(5,1)", "1.25 of key `A`"]);
    reports.activate(&reports.config(PUSHED, ""));

    let misfit = reports.push(r#"[{"Code": "AA", "Size": 3, "Weight": 1}, {"Code": "C", "Size": "XL"}]"#);
    misfit.exits(1).tells(&["column `Size` is numeric", "\"XL\" of key `C`", "`columns`"]);
    assert_eq!((reports.shown_version(), sizes()), ("2".into(), "1.25 2".into()));

    reports.activate(&reports.config(PUSHED, "columns: {Size: text}"));
    reports.sync(&[]);
    assert_eq!((reports.shown_version(), sizes()), ("3".into(), "1.25 3 2 XL".into()));
}

#[test]
fn a_table_that_erpsync_did_not_make_is_left_alone() {
    let reports = Reports::new(PUSHED, "");
    reports.database.sql("CREATE TABLE items AS SELECT 7 AS theirs");
    reports.push(r#"{"Code": "A"}"#).exits(1).tells(&["table `items` has no column `_partition`"]);
    assert_eq!(reports.database.rows("TABLE items"), [json!({"theirs": 7})]);
}

#[test]
fn a_new_type_that_suits_one_partition_cuts_nothing_off_another() {
    let reports = Reports::new(READ, "");
    let config = |target| reports.config(READ, target).replace("[nl]", "[de, nl]");
    reports.activate(&config(""));
    reports.stock(1);
    reports.erp.table("de", items(TimestampStyle::Zoned)).put_at(json!({"Code": "D"}), "2020-01-02T00:00:00Z");
    reports.sync(&[]);
    reports.activate(&config("columns: {ModifiedAt: date}"));
    reports.run(&[]).exits(1).tells(&["column `ModifiedAt` is date"]);
    assert_eq!(reports.database.sql(r#"SELECT max("ModifiedAt") FROM items"#), "2020-01-02 08:09:10+00");
}
