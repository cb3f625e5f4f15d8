//! Finds the records in one object, an array, or JSON lines. They stay text, so that numbers keep every digit.

use serde_json::value::RawValue;

pub struct Records<'a> {
    text: &'a str,
    /// Each is a slice of `text`.
    found: Vec<&'a str>,
}

impl<'a> Records<'a> {
    /// An error names the line.
    pub fn find(text: &'a str) -> Result<Self, String> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
        let mut found = Vec::new();
        loop {
            let rest = text[values.byte_offset()..].trim_ascii_start();
            let not_json = |error| {
                let (line, _) = line_and_column(text, rest);
                format!("what begins at line {line} is not JSON: {error}")
            };
            match values.next().transpose().map_err(not_json)?.map(RawValue::get) {
                None => return Ok(Self { text, found }),
                Some(array) if array.starts_with('[') => {
                    let items: Vec<&RawValue> = serde_json::from_str(array).map_err(not_json)?;
                    found.extend(items.into_iter().map(RawValue::get));
                }
                Some(record) => found.push(record),
            }
        }
    }

    pub fn all(&self) -> &[&'a str] {
        &self.found
    }

    /// Where a record is in the text, for a message. Records are counted from 1.
    pub fn location(&self, number: usize) -> String {
        match number.checked_sub(1).and_then(|index| self.found.get(index)).map(|it| line_and_column(self.text, it)) {
            Some((line, 1)) => format!("record {number}, at line {line}"),
            Some((line, column)) => format!("record {number}, at line {line} column {column}"),
            None => format!("record {number}"),
        }
    }
}

/// Where `part`, a slice of `text`, begins.
fn line_and_column(text: &str, part: &str) -> (usize, usize) {
    let before = &text[..part.as_ptr().addr() - text.as_ptr().addr()];
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, last_line.chars().count() + 1)
}
