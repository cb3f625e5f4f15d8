//! The syntax of a Magento source's `filter`.

use std::iter::Peekable;

/// With an index above 9, Magento sorts a query differently from OAuth, and refuses the signature.
pub(super) const MOST_ALTERNATIVES: usize = 10;
/// Leaves two groups for the timestamp and the key.
const MOST_GROUPS: usize = MOST_ALTERNATIVES - 2;
const SIGNS: [(&str, &str); 7] =
    [("=", "eq"), ("==", "eq"), ("!=", "neq"), ("<", "lt"), ("<=", "lteq"), (">", "gt"), (">=", "gteq")];
const CONDITIONS: &str = "eq neq lt lteq gt gteq like nlike in nin finset nfinset null notnull";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Condition {
    pub field: String,
    /// Magento's `condition_type`.
    pub kind: &'static str,
    pub value: String,
}

struct Word {
    text: String,
    is_quoted: bool,
}

type Words = Peekable<std::vec::IntoIter<Word>>;

/// Gives groups that must all hold, each by any of its conditions.
pub(super) fn parse_filter(filter: &str) -> Result<Vec<Vec<Condition>>, String> {
    let mut words = words(filter)?;
    let mut groups = Vec::new();
    let mut has_bare_or = false;
    while words.peek().is_some() {
        if !groups.is_empty() {
            expect(&mut words, "and")?;
        }
        let is_bracketed = skip(&mut words, "(");
        let mut group = vec![condition(&mut words)?];
        while skip(&mut words, "or") {
            group.push(condition(&mut words)?);
        }
        if is_bracketed {
            expect(&mut words, ")")?;
        }
        has_bare_or |= !is_bracketed && group.len() > 1;
        groups.push(group);
    }
    if has_bare_or && groups.len() > 1 {
        return Err("beside `and`, alternatives need parentheses".into());
    }
    if groups.len() > MOST_GROUPS || groups.iter().any(|group| group.len() > MOST_ALTERNATIVES) {
        return Err(format!(
            "a filter has at most {MOST_GROUPS} parts, of at most {MOST_ALTERNATIVES} alternatives each"
        ));
    }
    Ok(groups)
}

fn condition(words: &mut Words) -> Result<Condition, String> {
    let field = operand(words, "a field")?;
    let written = words.next().map(|word| word.text.to_lowercase()).unwrap_or_default();
    let sign = SIGNS.iter().find(|(sign, _)| *sign == written).map(|(_, kind)| *kind);
    let Some(kind) = sign.or(CONDITIONS.split(' ').find(|kind| *kind == written)) else {
        return Err(format!("`{field}` must be followed by a sign such as `=`, or by one of: {CONDITIONS}"));
    };
    let value = match kind {
        "null" | "notnull" => "1".into(),
        "in" | "nin" => {
            expect(words, "(")?;
            let mut values = vec![operand(words, "a value")?];
            while skip(words, ",") {
                values.push(operand(words, "a value")?);
            }
            expect(words, ")")?;
            if values.iter().any(|value| value.contains(',')) {
                return Err(format!("Magento splits the values of `{kind}` at commas, so compare these one by one"));
            }
            values.join(",")
        }
        _ => operand(words, "a value")?,
    };
    Ok(Condition { field, kind, value })
}

fn skip(words: &mut Words, wanted: &str) -> bool {
    words.next_if(|word| !word.is_quoted && word.text.eq_ignore_ascii_case(wanted)).is_some()
}

fn expect(words: &mut Words, wanted: &str) -> Result<(), String> {
    if skip(words, wanted) { Ok(()) } else { Err(unexpected(words, &format!("`{wanted}`"))) }
}

fn operand(words: &mut Words, what: &str) -> Result<String, String> {
    let word = words.next_if(|word| word.is_quoted || !word.text.starts_with(is_sign));
    word.map(|word| word.text).ok_or_else(|| unexpected(words, what))
}

fn unexpected(words: &mut Words, wanted: &str) -> String {
    let place = words.peek().map_or("at its end".into(), |word| format!("before `{}`", word.text));
    format!("the filter lacks {wanted} {place}")
}

fn is_sign(character: char) -> bool {
    "(),=!<>".contains(character)
}

/// Within quotes, a quote is written twice.
fn words(filter: &str) -> Result<Words, String> {
    let mut words = Vec::new();
    let mut rest = filter.chars().peekable();
    while let Some(first) = rest.next() {
        let mut text = String::new();
        let is_quoted = matches!(first, '\'' | '"');
        if is_quoted {
            loop {
                let next = rest.next().ok_or("the filter has a quote that is not closed")?;
                if next == first && rest.next_if_eq(&first).is_none() {
                    break;
                }
                text.push(next);
            }
        } else if first.is_whitespace() {
            continue;
        } else if is_sign(first) {
            text.push(first);
            text.extend(rest.next_if(|next| *next == '=' && "=!<>".contains(first)));
        } else {
            text.push(first);
            text.extend(std::iter::from_fn(|| rest.next_if(|next| !next.is_whitespace() && !is_sign(*next))));
        }
        words.push(Word { text, is_quoted });
    }
    Ok(words.into_iter().peekable())
}
