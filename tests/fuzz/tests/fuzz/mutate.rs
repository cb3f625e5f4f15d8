//! Changes to a valid input: of its JSON tree, and of its bytes.

use fastrand::Rng;
use serde_json::Value;

/// Values at the edges, one to a line.
const AWKWARD: &str = r#"null
true
0
-0
1.10
-7
9007199254740993
-9223372036854775809
1e+400
1e-999999999
""
" "
"0"
"null"
"a|b\\"
"O'B/1 #2+ä%"
"\u0000\n\"😀"
"/Date(-99999999999999999)/"
"9999-12-31T23:59:59.9999999+14:00"
[]
{}
[[]]
[null]
[1,"a"]
{"":null}
{"error":{"message":"no"}}"#;

const JSON_PIECES: &[&str] = &[
    "{", "}", "[", "]", ",", ":", "\"", "\\", " ", "\n", "\\u0041", "\\ud83d", "\\udc00", "\\/", "null", "-", "0",
    "E9", ".", "\u{feff}", "é", "(", ")", "'", "%", "\"a\":1,",
];

pub(crate) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub(crate) fn awkward_value(random: &mut Rng) -> Value {
    serde_json::from_str(pick(random, &Vec::from_iter(AWKWARD.lines()))).unwrap()
}

/// A JSON text with a few changes to its tree, which may add members called one of `names`. Some get damaged too.
pub(crate) fn json(random: &mut Rng, valid: &str, names: &[&str]) -> Vec<u8> {
    let mut tree: Value = serde_json::from_str(valid).unwrap();
    for _ in 0..random.u8(..4) {
        let graft = if random.bool() { awkward_value(random) } else { some_node(random, &mut tree).clone() };
        let node = some_node(random, &mut tree);
        change(random, node, graft, names);
    }
    let text = if random.bool() { tree.to_string() } else { format!("{tree:#}") };
    if random.u8(..3) == 0 { bytes(random, text.as_bytes(), JSON_PIECES) } else { text.into() }
}

fn some_node<'a>(random: &mut Rng, node: &'a mut Value) -> &'a mut Value {
    let children = node.as_array().map(Vec::len).or(node.as_object().map(|members| members.len())).unwrap_or(0);
    if children == 0 || random.u8(..4) == 0 {
        return node;
    }
    let at = random.usize(..children);
    match node {
        Value::Object(members) => some_node(random, members.values_mut().nth(at).unwrap()),
        list => some_node(random, &mut list[at]),
    }
}

fn change(random: &mut Rng, node: &mut Value, graft: Value, names: &[&str]) {
    match (random.u8(..12), node) {
        (0..6, Value::Object(members)) => {
            members.shift_insert(random.usize(..members.len().max(1)), pick(random, names).to_owned(), graft);
        }
        (6..9, Value::Object(members)) => members.retain(|_, _| random.u8(..3) > 0),
        (0..4, Value::Array(items)) => items.insert(random.usize(..=items.len()), graft),
        (4..6, Value::Array(items)) => random.shuffle(items),
        (6..9, Value::Array(items)) => items.retain(|_| random.u8(..3) > 0),
        (0..7, Value::String(text)) => *text = self::text(random, text, JSON_PIECES),
        // Around the limits on nesting.
        (11, node) if node.to_string().len() < 200 => {
            *node = (0..pick(random, &[1, 2, 62, 64, 98, 100, 126])).fold(node.take(), |inner, _| vec![inner].into());
        }
        (_, node) => *node = graft,
    }
}

/// Cuts, repeats, flips and inserts.
pub(crate) fn bytes(random: &mut Rng, valid: &[u8], pieces: &[&str]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..random.u8(1..3) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..12));
        match random.u8(..10) {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(start..end)),
            2 => drop(bytes.splice(start..start, bytes[start..end].repeat(pick(random, &[1, 2, 70])))),
            3 if start < end => bytes[start] ^= 1 << random.u8(..8),
            4 => drop(bytes.splice(start..end, pick(random, pieces).bytes())),
            _ => drop(bytes.splice(start..start, pick(random, pieces).bytes())),
        }
    }
    bytes
}

pub(crate) fn text(random: &mut Rng, valid: &str, pieces: &[&str]) -> String {
    String::from_utf8_lossy(&bytes(random, valid.as_bytes(), pieces)).into_owned()
}
