use bytes::Bytes;
use erpsync_core::{Digest, Key};
use erpsync_replica::{Row, RowError, RowParser};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::seeded;

fn parse(json: impl Into<Bytes>) -> Result<(Row, Option<Bytes>), RowError> {
    RowParser::new(&["id".into()], &["seen".into()], Some("stamp")).parse(&json.into())
}

fn hash(fields: &str) -> Digest {
    parse(format!(r#"{{"id":1,{fields}}}"#)).expect("a valid row").0.hash()
}

const METADATA: [&str; 4] = ["@odata.etag", "odata.type", "Lines@odata.count", "__metadata"];

/// Draws on few names and values, so that two draws are often nearly equal.
fn value() -> impl Strategy<Value = Value> {
    let scalars = r#"[null, true, 0, -0, 1, 1.0, 1e+3, 9007199254740993, "", "1", "null", "a/ä😀", "\"\\\n |"]"#;
    let scalars: Vec<Value> = serde_json::from_str(scalars).expect("valid JSON");
    select(scalars)
        .prop_recursive(3, 12, 3, |inner| prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)])
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let names = [&["a", "b", "", "ä/\"", "id", "seen", "stamp", "mail@odata"][..], &METADATA].concat();
    vec((select(names), values), 0..5).prop_map(Value::from_iter)
}

fn record() -> impl Strategy<Value = Value> {
    object(value()).prop_map(|mut row| {
        row["id"] = 1.into();
        row
    })
}

fn without_metadata(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_metadata).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| !METADATA.contains(&name.as_str()));
            kept.map(|(name, value)| (name.as_str(), without_metadata(value))).collect()
        }
        scalar => scalar.clone(),
    }
}

fn content(row: &Value) -> Value {
    let mut content = without_metadata(row);
    content["seen"] = Value::Null;
    content
}

/// Another spelling of the same value: fields reversed, every character escaped, white space everywhere.
fn respell(value: &Value) -> String {
    let quote =
        |text: &str| format!("\"{}\"", String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04X}"))));
    let spelling = match value {
        Value::String(text) => quote(text),
        Value::Array(items) => format!("[ {}]", Vec::from_iter(items.iter().map(respell)).join(",")),
        Value::Object(fields) => {
            let members = fields.iter().rev().map(|(name, value)| format!(" {} :{}", quote(name), respell(value)));
            format!("{{ {}}}", Vec::from_iter(members).join(","))
        }
        scalar => scalar.to_string(),
    };
    format!("\r\n\t{spelling} ")
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn hashes_are_equal_exactly_when_the_content_is(rows in vec(record(), 8)) {
        for a in &rows {
            let hash = parse(respell(a)).unwrap().0.hash();
            for b in rows.iter().chain([&content(a)]) {
                prop_assert_eq!(hash == parse(b.to_string()).unwrap().0.hash(), content(a) == content(b), "{} {}", a, b);
            }
        }
    }

    #[test]
    fn the_stored_json_is_the_input_without_metadata_and_white_space(row in record()) {
        for input in [row.to_string(), format!("{row:#}")] {
            let (parsed, stamp) = parse(input).unwrap();
            prop_assert_eq!(str::from_utf8(parsed.json()).unwrap(), without_metadata(&row).to_string());
            let stamp: Option<Value> = stamp.map(|json| serde_json::from_slice(&json).unwrap());
            prop_assert_eq!(stamp.as_ref(), row.get("stamp"));
        }
        let stored: Value = serde_json::from_slice(parse(respell(&row)).unwrap().0.json()).unwrap();
        prop_assert_eq!(stored, without_metadata(&row));
    }

    #[test]
    fn the_key_is_that_of_the_parsed_row(a in value(), b in value(), count in 1..4usize) {
        let fields = &["a", "b", "missing"].map(String::from)[..count];
        let row = json!({"inner": {"a": 5, "missing": 5}, "b": b, "a": a});
        for input in [row.to_string(), row.to_string().replace("e+3", "E3"), respell(&row)] {
            let key = RowParser::new(fields, &[], None).parse(&input.into()).map(|(row, _)| row.key());
            prop_assert_eq!(key, Key::of_row(fields, &row).map_err(RowError::Key));
        }
    }

    #[test]
    fn a_row_that_is_cut_off_is_refused(row in record(), place: prop::sample::Index) {
        let whole = Bytes::from(respell(&row).trim().to_owned());
        prop_assert!(parse(whole.slice(..place.index(whole.len()))).is_err());
    }
}

#[test]
fn moving_a_value_or_changing_its_digits_changes_the_hash() {
    let variants = [
        r#""a":1,"b":2"#,
        r#""a":2,"b":1"#,
        r#""a":1.0,"b":2"#,
        r#""a":"1","b":2"#,
        r#""a":{"b":2}"#,
        r#""b":{"a":2}"#,
        r#""a":{},"b":2"#,
        r#""a":[],"b":2"#,
        r#""a":[1,2]"#,
        r#""a":[2,1]"#,
        r#""a":[[1],2]"#,
        r#""a":[[1,2]]"#,
        r#""a":{"x":1},"b":{"x":2}"#,
        r#""a":{"x":2},"b":{"x":1}"#,
        r#""a":{"seen":1}"#,
        r#""a":{"seen":2}"#,
        r#""a":"\ud83d""#,
        r#""a":"\ud83e""#,
        r#""a":"\ufffd""#,
    ];
    assert_eq!(std::collections::BTreeSet::from(variants.map(hash)).len(), variants.len());
}

#[test]
fn short_escapes_and_overridden_fields_do_not_count() {
    assert_eq!(hash(r#""a":"\/\b\f\r\t""#), hash(r#""a":"/\u0008\u000c\u000d\u0009""#));
    assert_eq!(hash(r#""a":1,"a":2"#), hash(r#""a":2"#));
}

/// Were it to change, every stored row would count as updated.
#[test]
fn the_hash_is_the_one_of_format_1() {
    assert_eq!(hash(r#""a":[1.50,{"b":"ä"},null]"#).to_string(), "8719f99fb62c73cbec107f4181e1ee74");
}

#[test]
fn a_tidy_row_is_not_copied_and_keeps_its_spelling() {
    let input = Bytes::from(r#"{"id":"\u00e4","seen":1E2,"text":"a \/ b","stamp":"\/Date(1)\/"}"#);
    let (row, stamp) = parse(input.clone()).unwrap();
    assert!(std::ptr::eq(row.json(), &input[..]));
    assert_eq!((row.key(), stamp.unwrap()), (Key::new("ä"), Bytes::from(r#""\/Date(1)\/""#)));
}

#[test]
fn refusals_name_their_cause() {
    let nested = |depth: usize| format!(r#"{{"id":1,"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    let refusal = |json: &[u8]| parse(json.to_vec()).unwrap_err().to_string();
    assert!(parse(nested(100)).is_ok());
    assert_eq!(refusal(nested(101).as_bytes()), "it is nested more than 100 levels deep");
    assert_eq!(refusal(b"[1]"), "it is not a JSON object");
    assert_eq!(refusal(b"{}"), "its key field `id` is missing, null or empty");
    assert_eq!(refusal(b"{\"id\":\"\xE4\"}"), "its text is not valid UTF-8");
    assert_eq!(refusal(&vec![b' '; (16 << 20) + 1]), "it is 16777217 bytes long, and the limit is 16 MiB");
}
