//! An export holds what its name says.

use std::fs;

use serde_json::Value;

use crate::support::{ODATA, Scene, Setup};

#[test]
fn an_export_has_the_format_of_its_name_or_is_refused() {
    let scene = Scene::synced(Setup { target: "", ..ODATA }, 2);
    for file in ["items.xlsx", "items.XLS", "items.tsv", "items.xml", "items.csv.gz", "items.cvs"] {
        scene.call(&["rows", "items", "--output", file]).exits(2).tells(&[".csv", "--format"]);
        assert!(!scene.path(file).exists());
    }
    let written = |args: &[&str]| {
        scene.call(&[&["rows", "items", "--output"], args].concat()).exits(0);
        fs::read_to_string(scene.path(args[0])).unwrap()
    };
    assert_eq!(serde_json::from_str::<Vec<Value>>(&written(&["items.json"])).unwrap(), scene.items.rows());
    let lines = scene.call(&["rows", "items"]).stdout;
    for args in [&["items.ndjson"][..], &["items"], &["items.2031-05-06"], &["items.json", "--format", "jsonl"]] {
        assert_eq!(written(args), lines, "{args:?}");
    }
    assert!(written(&["items.export", "--format", "csv"]).starts_with("Code,Name"));
}
