//! Where an export goes, and what a failure leaves behind.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Map, json};

use super::{push, pushed, read_parquet};
use crate::support::{assert_has, files_in};

#[test]
fn the_extension_picks_the_format_unless_one_is_named() {
    let project = pushed("nl");
    push(&project, "nl", r#"{"id": 1}"#);
    for (call, format, start) in [
        ("a.CSV", "csv", "id\r\n1"),
        ("a.parquet", "parquet", "PAR1"),
        ("a.txt", "jsonl", "{\"id\":1}\n"),
        ("b.csv --format jsonl", "jsonl", "{"),
    ] {
        let args = Vec::from_iter(["rows", "orders", "--output"].into_iter().chain(call.split(' ')));
        let partitions = json!([{"partition": "nl", "version": 1, "rows": 1}]);
        assert_has(
            &project.json(&args),
            json!({"file": args[3], "format": format, "rows": 1, "partitions": partitions}),
        );
        assert!(fs::read(project.path(args[3])).unwrap().starts_with(start.as_bytes()), "{call}");
    }
    let refused = project.call(&["rows", "orders", "--format", "csv", "--json"]).exits(2).json();
    assert!(refused["error"].as_str().unwrap().contains("--output"));
    project.call(&["rows", "orders", "--bom"]).exits(2).tells(&["only for CSV"]);
    project.call(&["rows", "orders", "--output", "."]).exits(2).tells(&["not a plain file"]);
    project.call(&["rows", "orders", "--output", "missing/a.csv"]).exits(1).tells(&["missing/a.csv"]);
}

#[test]
fn rows_of_several_partitions_can_be_told_apart_and_a_missing_one_is_named() {
    let project = pushed("be, de, nl");
    let empty = project.call(&["rows", "orders", "--output", "none.parquet"]).exits(0);
    empty.tells(&["3 partitions have no version yet"]);
    assert!(read_parquet(&project, "none.parquet").is_empty());
    for partition in ["be", "nl"] {
        push(&project, partition, r#"{"id": 1}"#);
    }
    let printed = |flags: &[&str]| project.call(&[&["rows", "orders"], flags].concat()).exits(0);
    let all = printed(&["--format", "csv"]).tells(&["1 partition has no version yet, and so no rows: de"]);
    assert_eq!(all.stdout, "_partition,id\r\nbe,1\r\nnl,1\r\n");
    assert_eq!(printed(&["--format", "csv", "--partition", "nl"]).stdout, "id\r\n1\r\n");
    assert_eq!(printed(&["--json"]).json(), json!([{"id": 1}, {"id": 1}]));
    let named = printed(&["--partition-column", "company", "--json"]).json();
    assert_eq!(named, json!([{"company": "be", "id": 1}, {"company": "nl", "id": 1}]));
    project.call(&["rows", "orders", "--partition-column", "id"]).exits(2).tells(&["has a field `id` already"]);
    project.call(&["rows", "orders", "--version", "1", "--format", "csv"]).exits(2).tells(&["--partition"]);
}

fn remove_segments(folder: &Path) {
    for file in files_in(folder).iter().filter(|file| file.extension().is_some_and(|it| it == "parquet")) {
        fs::remove_file(folder.join(file)).expect("the segment can be removed");
    }
}

#[test]
fn a_failed_export_leaves_the_earlier_file_and_no_other() {
    let project = pushed("be, nl");
    push(&project, "nl", r#"{"id": 1}"#);
    remove_segments(&project.path(".erpsync"));
    // It fills the first part, so the failure comes after rows were taken.
    push(&project, "be", &json!({"id": 1, "text": "x".repeat(1_500_000)}).to_string());
    fs::create_dir(project.path("out")).unwrap();
    for file in ["out/a.jsonl", "out/a.csv", "out/a.parquet"] {
        project.call(&["rows", "orders", "--output", file]).exits(1);
        assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 0);
        project.write(file, "earlier");
        project.call(&["rows", "orders", "--output", file]).exits(1);
        assert_eq!(fs::read_to_string(project.path(file)).unwrap(), "earlier");
        fs::remove_file(project.path(file)).unwrap();
    }
    assert_eq!(project.call(&["rows", "orders", "--format", "csv"]).exits(1).stdout, "");
}

#[test]
fn a_link_is_followed_and_a_private_file_stays_private() {
    let project = pushed("nl");
    push(&project, "nl", r#"{"id": 1}"#);
    project.write("private.csv", "earlier");
    fs::set_permissions(project.path("private.csv"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("private.csv", project.path("link.csv")).unwrap();
    project.call(&["rows", "orders", "--output", "link.csv"]).exits(0);
    assert_eq!(fs::read_to_string(project.path("private.csv")).unwrap(), "id\r\n1\r\n");
    assert_eq!(fs::metadata(project.path("private.csv")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_closed_pipe_ends_the_export_quietly() {
    let project = pushed("nl");
    let text = String::from_iter((0..20_000).map(|number: u64| (number * number).to_string()));
    push(&project, "nl", &json!({"id": 1, "text": text}).to_string());
    for format in ["jsonl", "csv", "parquet"] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_erpsync"));
        command.args(["rows", "orders", "--format", format, "--data"]).arg(project.path(".erpsync"));
        let ended = command.stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""), "{format}");
    }
}

#[test]
fn rows_that_use_data_as_names_are_refused_as_a_table() {
    let project = pushed("nl");
    let fields = (0..16_384).map(|number| (format!("f{number}"), json!(1))).chain([("id".into(), json!(7))]);
    push(&project, "nl", &json!(Map::from_iter(fields)).to_string());
    project.call(&["rows", "orders", "--format", "csv"]).exits(1).tells(&["key `7`", "16384", "JSON lines"]);
}
