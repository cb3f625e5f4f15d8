//! Which type a column gets in Parquet.

use erpsync_sandbox::{Entity, TimestampStyle, Type};
use serde_json::json;

use super::{columns, push, pushed, read_parquet, typed_scene};
use crate::support::{ODATA, Scene, Setup};

#[test]
fn metadata_gives_the_types_also_of_a_version_without_rows() {
    for (service, day) in [("odata/v4", "Day date"), ("odata/v2", "Day timestamp(6)")] {
        let scene = typed_scene(service);
        let expected = [
            "Code text",
            "Count bigint",
            "Amount decimal(38,6)",
            "Active boolean",
            "Id uuid",
            day,
            "At time(6)",
            "Note text",
            "ModifiedAt timestamptz(6)",
        ];
        let document = scene.json(&["rows", "items", "--output", "items.parquet"]);
        assert_eq!(columns(&document), expected, "{service}");
        assert_eq!(document["warnings"], json!([]));
        assert_eq!(
            read_parquet(&scene, "items.parquet")[0][1..4],
            ["-9007199254740993", "-12345678901234567.890000", "true"]
        );

        scene.items.clear();
        scene.run(&["--type", "full", "--allow-deletes"]).exits(0);
        assert_eq!(columns(&scene.json(&["rows", "items", "--output", "items.parquet"])), expected);
        assert!(read_parquet(&scene, "items.parquet").is_empty());
        assert_eq!(scene.json(&["rows", "items", "--version", "1", "--output", "items.parquet"])["rows"], 1);
    }
}

#[test]
fn without_metadata_all_values_decide_and_a_misfit_is_named() {
    let project = pushed("nl");
    let rows = [
        r#"{"id": 1, "whole": 3, "fine": 1, "huge": 1, "mixed": 7, "nested": "a", "none": null, "day": "2031-05-06"}"#,
        r#"{"id": 2, "fine": 1e-7, "huge": 1e38, "mixed": "7a", "nested": {"a": [1.10]}, "late": true, "whole": 1, "whole": 2}"#,
    ];
    push(&project, "nl", &rows.join("\n"));
    let ended = project.call(&["rows", "orders", "--output", "orders.parquet", "--json"]).exits(0).tells(&[
        "column `huge` is written as text, since with the value of key `2` in partition `nl` it needs more than 38",
        "column `mixed` is written as text, since the value of key `2` in partition `nl` does not fit the type decimal",
        "column `nested` is written as json, since the value of key `2`",
    ]);
    assert_eq!(ended.json()["warnings"].as_array().unwrap().len(), 3);
    let types = "id bigint, whole decimal(38,6), fine decimal(38,12), huge text, mixed text, nested json, none text, \
        day text, late boolean";
    assert_eq!(columns(&ended.json()).join(", "), types);
    let rows = read_parquet(&project, "orders.parquet");
    assert_eq!(rows[0].join(" "), r#"1 3.000000 1.000000000000 "1" "7" ""a"" null "2031-05-06" null"#);
    assert_eq!(rows[1][1], "2.000000");
    assert_eq!(rows[1][3..].join(" "), r#""1e38" "7a" "{"a":[1.10]}" null null true"#);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    let project = pushed("be, nl");
    push(&project, "be", r#"{"id": 1, "ID": "a", "": "b", "_partition": "c"}"#);
    push(&project, "nl", r#"{"id": 1, "id_2": "d"}"#);
    let ended = project.call(&["rows", "orders", "--output", "orders.parquet", "--json"]).exits(0);
    let ended = ended.tells(&["field `ID` is column `ID_3`", "field `` is column `_unnamed`"]);
    let names = "_partition text, id bigint, ID_3 text, _unnamed text, _partition_2 text, id_2 text";
    assert_eq!(columns(&ended.json()).join(", "), names);
    let rows = Vec::from_iter(read_parquet(&project, "orders.parquet").iter().map(|row| row.join(" ")));
    assert_eq!(rows, [r#""be" 1 "a" "b" "c" null"#, r#""nl" 1 null null null "d""#]);
    let csv = project.call(&["rows", "orders", "--format", "csv"]).exits(0).stdout;
    assert_eq!(csv.lines().next(), Some("_partition,id,ID,_unnamed,_partition_2,id_2"));
}

#[test]
fn partitions_that_declare_different_types_share_the_wider_one_or_text() {
    let entity = |count, due| {
        let entity = Entity::new("Items").key("Code", Type::String).field("Count", count).field("Due", due);
        entity.timestamp("ModifiedAt", TimestampStyle::Zoned)
    };
    let scene = Scene::of(entity(Type::Int32, Type::Date), Setup { partitions: "be, nl", target: "", ..ODATA });
    scene.items.put(json!({"Code": "A", "Count": 2, "Due": "2031-05-06"}));
    scene.erp.table("be", entity(Type::Decimal, Type::Int32)).put(json!({"Code": "A", "Count": 1.5, "Due": 30}));
    scene.sync();

    let ended = scene.call(&["rows", "items", "--output", "items.parquet"]).exits(0);
    ended.tells(&["column `Due` is written as text, since partition `be` declares it as integer, and `nl` as date"]);
    let rows = Vec::from_iter(read_parquet(&scene, "items.parquet").iter().map(|row| row[..4].join(" ")));
    assert_eq!(rows, [r#""be" "A" 1.500000 "30""#, r#""nl" "A" 2.000000 "2031-05-06""#]);
}

#[test]
fn undeclared_text_that_looks_like_a_date_fits_a_column_of_text() {
    let project = pushed("nl");
    push(&project, "nl", r#"[{"id": 1, "note": "soon"}, {"id": 2, "note": "/Date(0)/"}]"#);
    let document = project.json(&["rows", "orders", "--output", "orders.parquet"]);
    assert_eq!((columns(&document).join(", "), &document["warnings"]), ("id bigint, note text".into(), &json!([])));
    assert_eq!(read_parquet(&project, "orders.parquet")[1][1], r#""/Date(0)/""#);
}
