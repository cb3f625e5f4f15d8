//! The parser of rows, with serde_json as the oracle.

use erpsync_core::Key;
use erpsync_replica::{Row, RowError, RowParser};
use fastrand::Rng;
use serde_json::Value;

use crate::mutate;
use crate::runner::fuzz;

const ROW: &str = r#"{"@odata.etag": "W/\"1\"", "id": "A-1", "line": 2, "price": 19.90, "name": "Zoë\n\"b\"",
    "parts": [{"__metadata": {"uri": "x"}, "id": 1, "ok": true}, null], "parts@odata.count": 2}"#;
const NAMES: &[&str] = &["id", "line", "", "a\"\\", "odata.type", "@odata.id", "__metadata", "mail@odata", "é"];

fn is_metadata(name: &str) -> bool {
    name == "__metadata" || name.starts_with("odata.") || name.contains("@odata.")
}

/// Without transport metadata, and with its members in any order.
fn tidied(value: &Value, random: &mut Rng) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| tidied(item, random)).collect(),
        Value::Object(members) => {
            let mut members = Vec::from_iter(members.iter().filter(|(name, _)| !is_metadata(name)));
            random.shuffle(&mut members);
            members.into_iter().map(|(name, value)| (name.as_str(), tidied(value, random))).collect()
        }
        scalar => scalar.clone(),
    }
}

/// Of the text, since a value that a later one of its name replaces has to be read too.
fn depth(json: &str) -> usize {
    let plain = json.replace("\\\\", "").replace("\\\"", "");
    let (mut depth, mut deepest) = (0, 0);
    for byte in plain.split('"').step_by(2).flat_map(str::bytes) {
        depth = depth + usize::from(b"[{".contains(&byte)) - usize::from(b"]}".contains(&byte));
        deepest = deepest.max(depth);
    }
    deepest
}

#[test]
fn a_row_has_the_key_and_content_that_serde_json_sees_and_a_hash_of_just_that() {
    let key_fields = ["id".to_owned(), "line".to_owned()];
    // One parser for all, as in a read, so that what a refused row leaves behind would show.
    let mut parser = RowParser::new(&key_fields, &[], None);
    let mut parse = move |json: &[u8]| parser.parse(&json.to_vec().into()).map(|(row, _): (Row, _)| row);
    let original: Value = serde_json::from_str(ROW).unwrap();
    let original_hash = parse(ROW.as_bytes()).unwrap().hash();

    fuzz(4000, &["taken", "no key", "too deep", "no object", "no JSON"], move |case| {
        let json = mutate::json(&mut case.random, ROW, NAMES);
        case.tries(&json);
        let parsed = parse(&json);
        // The parser is only ever given valid JSON, so anything else must just not crash it.
        let Ok(value) = serde_json::from_slice::<Value>(&json) else { return "no JSON" };
        let text = str::from_utf8(&json).unwrap();
        let refusal = match Key::of_row(&key_fields, &value) {
            _ if !value.is_object() => Some((RowError::NotAnObject, "no object")),
            _ if depth(text) > RowParser::MAX_DEPTH => Some((RowError::TooDeep, "too deep")),
            key => key.err().map(|error| (error.into(), "no key")),
        };
        if let Some((error, outcome)) = refusal {
            assert_eq!(parsed.err(), Some(error));
            return outcome;
        }
        let (row, content) = (parsed.unwrap(), tidied(&value, &mut case.random));
        assert_eq!(Ok(row.key()), Key::of_row(&key_fields, &value));
        assert_eq!(serde_json::from_slice::<Value>(row.json()).unwrap(), content);
        let again = parse(row.json()).unwrap();
        assert_eq!((again.json(), again.hash()), (row.json(), row.hash()), "what is stored changes when it is read");
        // serde_json writes an exponent in its own way, and the way counts for the hash.
        if !json.windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1].eq_ignore_ascii_case(&b'e')) {
            assert_eq!(parse(content.to_string().as_bytes()).unwrap().hash(), row.hash(), "the form counts");
            assert_eq!(row.hash() == original_hash, content == tidied(&original, &mut case.random));
        }
        "taken"
    });
}
