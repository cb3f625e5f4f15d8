//! Joins literal text and computed values into a URL.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::budget::Budget;
use super::{ExprError, Result, value};

const IN_VALUES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_LITERALS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Default)]
pub(super) struct UrlBuilder {
    path: String,
    /// Empty until the `?`.
    query: Vec<Pair>,
}

#[derive(Default)]
struct Pair {
    text: String,
    has_null: bool,
    has_value: bool,
}

impl Pair {
    fn is_left_out(&self) -> bool {
        let is_bare = self.text.split_once('=').is_some_and(|(_, value)| value.is_empty());
        self.text.is_empty() || (is_bare && self.has_null && !self.has_value)
    }
}

impl UrlBuilder {
    pub(super) fn literal(&mut self, mut text: &str) {
        loop {
            let (separator, target) = match self.query.last_mut() {
                Some(pair) => ('&', &mut pair.text),
                None => ('?', &mut self.path),
            };
            let Some((before, after)) = text.split_once(separator) else { return push_literal(target, text) };
            push_literal(target, before);
            self.query.push(Pair::default());
            text = after;
        }
    }

    pub(super) fn computed(&mut self, computed: &Value, budget: &mut Budget) -> Result<()> {
        let text = value::display(computed);
        budget.allocate(text.len())?;
        let target = match self.query.last_mut() {
            Some(pair) => {
                if pair.text.contains('=') {
                    pair.has_null |= computed.is_null();
                    pair.has_value |= !computed.is_null();
                }
                &mut pair.text
            }
            // `DELETE /items/` would address the whole collection.
            None if text.is_empty() => return Err(ExprError::new("a value in the path is null or empty")),
            None => &mut self.path,
        };
        target.extend(utf8_percent_encode(&text, IN_VALUES));
        Ok(())
    }

    pub(super) fn finish(self) -> Result<String> {
        let is_dots = |segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..");
        if self.path.split('/').any(is_dots) {
            return Err(ExprError::new("a segment of the path is `.` or `..`, which would address something else"));
        }
        let pairs: Vec<_> = self.query.into_iter().filter(|pair| !pair.is_left_out()).map(|pair| pair.text).collect();
        Ok(if pairs.is_empty() { self.path } else { format!("{}?{}", self.path, pairs.join("&")) })
    }
}

fn push_literal(target: &mut String, text: &str) {
    for (index, piece) in text.split('%').enumerate() {
        if index > 0 {
            let is_escape = piece.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
            target.push_str(if is_escape { "%" } else { "%25" });
        }
        target.extend(utf8_percent_encode(piece, IN_LITERALS));
    }
}
