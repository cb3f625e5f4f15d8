//! Compares what was mapped with what a target shows. A target's own spelling of a value is no difference.

use std::borrow::Cow;

use erpsync_core::fields::Decimal;
use erpsync_core::source_time::SourceTime;
use icu_normalizer::ComposingNormalizerBorrowed;
use jiff::tz::Offset;

use crate::base::{Deserialize, JsonSchema, Serialize, Value, json};

const MOST_FIELDS_SHOWN: usize = 50;
const CHARACTERS_SHOWN: usize = 1000;
/// A double holds this many decimal digits for certain.
const DIGITS_OF_DOUBLE: usize = 15;
/// A shorter text is more likely an edit than what a column has left of a longer one.
const SHORTEST_CUT: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldDifference {
    /// The payload's field. The names of nested ones are joined with dots.
    pub field: String,
    /// The mapped value. One of more than 1,000 characters is given as text, cut, and ends in `…`.
    pub expected: Value,
    /// What the target shows.
    pub actual: Value,
}

impl FieldDifference {
    /// The values are made fit to show: short, and without credentials.
    pub(crate) fn new(path: &[impl AsRef<str>], expected: &Value, actual: &Value) -> Self {
        let field = path.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(".");
        let shown = |value: &Value| {
            let value = erpsync_config::concealed(&json!({&field: value}))[&field].take();
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text.char_indices().nth(CHARACTERS_SHOWN).map_or(value, |(end, _)| format!("{}…", &text[..end]).into())
        };
        Self { expected: shown(expected), actual: shown(actual), field }
    }
}

/// The first fields of `expected` that `actual` does not have. Its other fields do not count.
pub(crate) fn differences(expected: &Value, actual: &Value) -> Vec<FieldDifference> {
    fn collect<'a>(path: &mut Vec<&'a str>, expected: &'a Value, actual: &Value, found: &mut Vec<FieldDifference>) {
        match expected {
            _ if found.len() == MOST_FIELDS_SHOWN || is_same(expected, actual) => {}
            Value::Object(fields) if actual.is_object() || actual.is_null() => {
                for (name, inner) in fields {
                    path.push(name);
                    collect(path, inner, &actual[name], found);
                    path.pop();
                }
            }
            _ => found.push(FieldDifference::new(path, expected, actual)),
        }
    }
    let mut found = Vec::new();
    collect(&mut Vec::new(), expected, actual, &mut found);
    found
}

pub(crate) fn is_same(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.iter().all(|(name, inner)| is_same(inner, &actual[name]))
        }
        _ if expected == actual => true,
        _ if is_blank(expected) || is_blank(actual) => is_blank(expected) && is_blank(actual),
        (Value::Array(expected), Value::Array(actual)) => is_same_list(expected, actual),
        (Value::Array(_) | Value::Object(_), _) | (_, Value::Array(_)) => false,
        // A reference is often written as an id, and shown as the record that it names.
        (_, Value::Object(fields)) => fields.get("id").is_some_and(|id| is_same(expected, id)),
        (Value::Bool(_), _) | (_, Value::Bool(_)) => truth(expected) == truth(actual),
        _ => is_same_scalar(expected, actual),
    }
}

/// Whether a target may have made `shown` of `written`: besides respelling, it may cut, round and change letter case.
pub(crate) fn may_be_stored_as(written: &Value, shown: &Value) -> bool {
    if is_same(written, shown) {
        return true;
    }
    let Some((written, shown)) = text(written).zip(text(shown)) else { return false };
    if let (Ok(exact), Ok(rounded)) = (written.parse::<f64>(), shown.parse::<f64>()) {
        let places = |number: &str| number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let step = 0.1_f64.powi(places(shown).try_into().unwrap_or(i32::MAX));
        return places(written) > places(shown) && (exact - rounded).abs() < step;
    }
    let (written, shown) = (plain(written).to_lowercase(), plain(shown).to_lowercase());
    written == shown || (shown.chars().count() >= SHORTEST_CUT && written.starts_with(&shown))
}

/// Whether `one` is the same text as `other`, and no more escaped. It is then the safer of the two to write.
pub(crate) fn is_plainer_text(one: &Value, other: &Value) -> bool {
    let entities = |text: &str| text.matches(';').count();
    let texts = one.as_str().zip(other.as_str());
    texts.is_some_and(|(one, other)| plain(one.trim()) == plain(other.trim()) && entities(one) <= entities(other))
}

/// Whether a value is null, or what targets show in place of null.
pub(crate) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Pairs each item with an equal one, in any order.
fn is_same_list(expected: &[Value], actual: &[Value]) -> bool {
    if expected.len() != actual.len() {
        return false;
    }
    if expected.iter().zip(actual).all(|(expected, actual)| is_same(expected, actual)) {
        return true;
    }
    // Sorted alike, an item's partner is nearly always the last one left, so a long list is not searched through.
    let [expected, mut left] = [expected, actual].map(|items| {
        let mut sorted = Vec::from_iter(items);
        sorted.sort_by_cached_key(|item| sort_key(item, &expected[0]));
        sorted
    });
    let mut take_partner = |item| left.iter().rposition(|other| is_same(item, other)).map(|at| left.remove(at));
    expected.into_iter().rev().all(|item| take_partner(item).is_some())
}

/// Text that is equal for most spellings of an item. It has only the fields that `like` has.
fn sort_key(item: &Value, like: &Value) -> String {
    match (like, text(item)) {
        (Value::Object(fields), _) => fields.iter().map(|(name, like)| sort_key(&item[name], like) + "\0").collect(),
        (_, Some(text)) => text.parse::<f64>().map_or_else(|_| plain(text), |number| number.to_string()),
        (_, None) => item.get("id").map_or_else(String::new, |id| sort_key(id, like)),
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).or(value.as_number().map(|number| number.as_str()))
}

fn truth(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match text(value)?.to_ascii_lowercase().as_str() {
        "1" | "true" => Some(true),
        "0" | "false" => Some(false),
        _ => None,
    })
}

fn is_same_scalar(expected: &Value, actual: &Value) -> bool {
    let Some((one, other)) = text(expected).zip(text(actual)) else { return false };
    // In text, leading zeros and an `e` are part of a code, such as `007` or `12E3`.
    let is_quantity = |value: &Value, text: &str| {
        let is_padded = matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
        value.is_number() || !(is_padded || text.contains(['e', 'E']))
    };
    let is_uuid = || one.len() == 36 && one.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit());
    match Decimal::parse(one).zip(Decimal::parse(other)) {
        _ if one == other => true,
        Some(numbers) => is_quantity(expected, one) && is_quantity(actual, other) && is_same_number(numbers),
        None => {
            plain(one) == plain(other) || (is_uuid() && one.eq_ignore_ascii_case(other)) || is_same_time(one, other)
        }
    }
}

fn is_same_number((expected, actual): (Decimal<'_>, Decimal<'_>)) -> bool {
    let digits = |number: Decimal<'_>| {
        let mantissa = number.as_str().split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let double = |number: Decimal<'_>| number.as_str().parse::<f64>().ok();
    let (sent, shown) = (digits(expected), digits(actual));
    // A target that keeps doubles may show 19.9 as 19.899999999999999.
    let has_only_gained_digits = sent.len() <= DIGITS_OF_DOUBLE && shown.len() > DIGITS_OF_DOUBLE;
    double(expected) == double(actual)
        && (has_only_gained_digits || (sent == shown && expected.size() == actual.size()))
}

/// A time without a zone is compared by what its clock shows.
fn is_same_time(one: &str, other: &str) -> bool {
    SourceTime::parse(one).zip(SourceTime::parse(other)).is_some_and(|(one, other)| {
        let is_zoned = one.offset.is_some() && other.offset.is_some();
        let clock = |time: SourceTime| if is_zoned { time.wall_clock_at(Offset::UTC) } else { time.wall_clock };
        clock(one) == clock(other)
    })
}

/// Text without HTML entities, with composed accents and with Unix line ends.
fn plain(text: &str) -> String {
    let decoded: Cow<'_, str> = html_escape::decode_html_entities(text);
    ComposingNormalizerBorrowed::new_nfc().normalize(&decoded).replace("\r\n", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<(Value, Value)> {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn a_targets_own_spelling_is_no_difference() {
        let same = r#"[
            [19.9, "19.90"], ["19.90", 19.9], ["19", "19.000"], [1200, 1.2e3], [0, "-0.00"], [19.9, 19.899999999999999],
            [" Anvil ", "Anvil"], ["Nuts & bolts", "Nuts &amp; bolts"], ["it's", "it&#039;s"], ["a\r\nb", "a\nb"],
            ["e\u0301", "\u00e9"], [null, ""], ["", null], [[], null], [{"a": null}, null], [true, 1], [false, "0"],
            ["2031-05-06T10:00:00Z", "2031-05-06T12:00:00.000+02:00"], ["2031-05-06", "2031-05-06T00:00:00Z"],
            ["0f8fad5b-d9cb-469f-a165-70867728950e", "0F8FAD5B-D9CB-469F-A165-70867728950E"], [5, {"id": 5, "n": 1}],
            [["b", 1, "a", "a"], ["a", "a", "1", "b"]],
            [[{"sku": "A", "n": 2}, {"sku": "B", "n": 1}], [{"id": 8, "sku": "B", "n": "1.0"}, {"id": 7, "sku": "A", "n": 2}]]
        ]"#;
        for (expected, actual) in pairs(same) {
            assert!(is_same(&expected, &actual), "{expected} and {actual}");
        }
    }

    #[test]
    fn what_is_lost_cut_or_changed_is_a_difference() {
        let other = r#"[
            [19.999, "20.00"], [19.9, -19.9], [19.9, 199], ["007", 7], ["007", "7"], ["12E3", "12000"], [null, 0],
            [null, false], [0, null], [false, ""], ["x", null], [true, "yes"], [true, 0], ["Anvil", "anvil"],
            [12345678901234567.123, 12345678901234568], ["12345678901234567891", "12345678901234567892"],
            ["A long name", "A long n"], ["2031-05-06T10:00:00Z", "2031-05-06T10:00:00+02:00"],
            [["a", "a", "b"], ["a", "b", "b"]], [["a"], ["a", "b"]], [[], ["a"]], [5, {"id": 6}], [{"a": 1}, 1],
            [[{"sku": "A", "n": 2}, {"sku": "B", "n": 1}], [{"sku": "B", "n": 2}, {"sku": "A", "n": 1}]]
        ]"#;
        for (expected, actual) in pairs(other) {
            assert!(!is_same(&expected, &actual), "{expected} and {actual}");
        }
    }

    #[test]
    fn a_cut_or_rounded_value_is_still_the_one_that_was_written() {
        for (written, shown) in pairs(r#"[["A long name", "A long n"], ["Ann@X.nl", "ann@x.nl"], [1.005, "1.01"]]"#) {
            assert!(may_be_stored_as(&written, &shown), "{written} and {shown}");
        }
        for (written, shown) in pairs(r#"[["Anna", "Ann"], [1.005, 1.02], [10, 11], [123456789, 12345678], ["a", ""]]"#)
        {
            assert!(!may_be_stored_as(&written, &shown), "{written} and {shown}");
        }
    }

    #[test]
    fn differences_name_nested_fields_and_show_no_credential() {
        let expected = json!({"name": "x".repeat(2000), "address": {"city": "Ede", "zip": "1"}, "password": "s3cret"});
        let found = differences(&expected, &json!({"address": {"city": "Epe", "zip": 1}, "id": 4}));
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.field)), ["name", "address.city", "password"]);
        assert_eq!(found[0].expected, "x".repeat(1000) + "…");
        assert_eq!((&found[1].expected, &found[1].actual), (&json!("Ede"), &json!("Epe")));
        assert!(!json!(found).to_string().contains("s3cret"));
    }
}
