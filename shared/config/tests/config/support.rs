//! Checks a file against the `SYSTEMS` of the test program. The systems' tests use this too.

use erpsync_config::{Checked, Problem};

pub(crate) fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

pub(crate) fn check(text: &str) -> Result<Checked, Vec<Problem>> {
    erpsync_config::check(crate::SYSTEMS, "erpsync.yaml", text, &mut |path| match path {
        "ca.pem" => Ok("-----BEGIN CERTIFICATE-----\n".into()),
        "key.pem" => Ok("-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\n".into()),
        "ca.der" => Ok("0".into()),
        _ => Err("no such file".into()),
    })
}

/// Each line changes the sound file: the old text, the new text, and the line and a part of the one problem.
pub(crate) fn assert_changes(sound: &str, table: &str, problems_of: fn(&str) -> Vec<Problem>) {
    let is_wrong = |row: &&str| {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().replace("\\n", "\n").replace("\\t", "\t")).collect();
        let [old, new, line, part] = &cells[..] else { panic!("{row}") };
        assert!(sound.contains(old), "{old}");
        let problems = problems_of(&sound.replacen(old, new, 1));
        let is_right = matches!(&problems[..], [only]
            if only.line.to_string() == *line && format!("{} {}", only.message, only.help).contains(part));
        if !is_right {
            eprintln!("{} gave {:#?}", row.trim(), problems.iter().map(|p| &p.rendered).collect::<Vec<_>>());
        }
        !is_right
    };
    assert_eq!(table.trim().lines().filter(is_wrong).count(), 0);
}

pub(crate) fn errors(text: &str) -> Vec<Problem> {
    check(text).err().unwrap_or_default()
}

pub(crate) fn warnings(text: &str) -> Vec<Problem> {
    check(text).unwrap().warnings
}
