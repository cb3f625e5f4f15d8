//! What CSV holds.

use serde_json::{Value, json};

use super::{push, pushed, read_csv, typed_scene};

#[test]
fn numbers_stay_as_written_and_null_differs_from_empty_text() {
    let project = pushed("nl");
    let rows = [
        r#"{"id": 1, "n": -12345678901234567.890, "text": "", "nested": {"a": [1.10, "x"]}, "at": "/Date(86400000)/"}"#,
        r#"{"id": 2, "n": 1E+400, "text": null, "at": "/Date(1+0060)/", "late": "Zoë,\n\"b\"", "flag": false}"#,
    ];
    push(&project, "nl", &rows.join("\n"));
    let lines = [
        "id,n,text,nested,at,late,flag",
        r#"1,-12345678901234567.890,"","{""a"":[1.10,""x""]}",1970-01-02T00:00:00,,"#,
        "2,1E+400,,,1970-01-01T00:00:00.001Z,\"Zoë,\n\"\"b\"\"\",false\r\n",
    ];
    let csv = lines.join("\r\n");
    assert_eq!(project.call(&["rows", "orders", "--format", "csv"]).exits(0).stdout, csv);
    assert_eq!(project.call(&["rows", "orders", "--format", "csv", "--bom"]).exits(0).stdout, format!("\u{feff}{csv}"));
}

#[test]
fn text_that_could_start_a_formula_stays_text_in_cells_and_in_the_header() {
    let formulas = ["=1+2", "+31 6", "-5", "@SUM(A1)", "\t=1", "\r=1", "\n=1", "\0=1", " =1", "＝1", "=1\",=2"];
    let after_blanks = ["\u{a0}=1", "\u{3000}=1", "\u{feff}=1", "\u{200b} \u{a0}@A", "\u{a0}\ta"];
    let formulas = [&formulas[..], &after_blanks].concat();
    let harmless = ["a=1", "'a", "1-2", "a\";=1", "\u{a0}a", "\u{feff}"];
    let project = pushed("nl");
    let rows = formulas.iter().chain(&harmless).enumerate().map(|(id, text)| json!({"id": id, "=name": text}));
    push(&project, "nl", &Value::from_iter(rows).to_string());

    let csv =
        read_csv(&project.call(&["rows", "orders", "--format", "csv", "--partition-column", "@at"]).exits(0).stdout);
    assert_eq!(csv[0], ["'@at", "id", "'=name"]);
    let expected = formulas.iter().map(|text| format!("'{text}")).chain(harmless.map(str::to_owned));
    assert_eq!(Vec::from_iter(csv[1..].iter().map(|row| row[2].clone())), Vec::from_iter(expected));
}

#[test]
fn a_partition_that_could_start_a_formula_stays_text() {
    let project = pushed("'-1', nl");
    project.call_with_input(&["push", "orders", "--partition=-1"], r#"{"id": -1}"#).exits(0);
    assert_eq!(project.call(&["rows", "orders", "--format", "csv"]).exits(0).stdout, "_partition,id\r\n'-1,-1\r\n");
}

#[test]
fn odata_v2s_numbers_and_dates_become_ones_that_a_spreadsheet_reads() {
    let scene = typed_scene("odata/v2");
    scene.call(&["rows", "items"]).exits(0).prints(&[r#""-12345678901234567.89""#, "/Date(", "PT13H20M"]);
    let csv = read_csv(&scene.call(&["rows", "items", "--format", "csv"]).exits(0).stdout);
    let row = "A,-9007199254740993,-12345678901234567.89,true,01234567-89ab-cdef-0123-456789abcdef,\
        2031-05-06T00:00:00,13:20:00,'-5,2031-05-06T10:00:30Z";
    assert_eq!(csv[1].join(","), row);
}
