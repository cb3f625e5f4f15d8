//! RFC 4180, for spreadsheets and for programs.
//!
//! The `csv` crate cannot quote an empty text and leave a null bare, which is all that tells them apart.

use std::borrow::Cow;
use std::io::Write;

use erpsync_core::fields::{Decimal, FieldType, Typed, text_of};
use erpsync_core::source_time::SourceTime;
use jiff::tz::TimeZone;

use super::spool::Spool;
use super::table::Table;
use super::{ExportError, Result};

/// From OWASP's page on CSV injection, and NUL from its verification standard.
const FORMULA_STARTS: [char; 12] = ['=', '+', '-', '@', '\t', '\r', '\n', '\0', '＝', '＋', '－', '＠'];

pub(super) fn write(spool: &mut Spool, table: &mut Table, output: &mut dyn Write, byte_order_mark: bool) -> Result<()> {
    let mut line = String::from(if byte_order_mark { "\u{feff}" } else { "" });
    let mut end_line = |line: &mut String| {
        line.pop();
        line.push_str("\r\n");
        let written = output.write_all(line.as_bytes()).map_err(ExportError::Output);
        line.clear();
        written
    };
    for column in &table.columns {
        push_text(&mut line, &column.name);
        line.push(',');
    }
    end_line(&mut line)?;
    spool.each(|row| {
        for (json, column) in table.cells(row)?.into_iter().zip(&table.columns) {
            push_value(&mut line, json, column.declared);
            line.push(',');
        }
        end_line(&mut line)
    })
}

fn push_value(line: &mut String, json: &str, declared: Option<FieldType>) {
    match json.as_bytes() {
        b"null" => {}
        [b'[' | b'{', ..] => push_text(line, json),
        [b'"', ..] => {
            let text = text_of(json).unwrap_or(Cow::Borrowed(json));
            let is_numeric = matches!(declared, Some(FieldType::Integer | FieldType::Decimal | FieldType::Float));
            if is_numeric && Decimal::parse(&text).is_some() {
                line.push_str(&text);
            } else {
                push_text(line, in_iso_form(&text, json, declared).as_deref().unwrap_or(&text));
            }
        }
        _ => line.push_str(json),
    }
}

/// For OData v2's `/Date(0)/` and `PT13H20M`, which no spreadsheet reads.
fn in_iso_form(text: &str, json: &str, declared: Option<FieldType>) -> Option<String> {
    if !text.starts_with("/Date(") && !text.starts_with("PT") {
        return None;
    }
    match declared.map(|kind| (kind, kind.read(json, &TimeZone::UTC))) {
        Some((_, Some(Typed::Date(date)))) => Some(date.to_string()),
        Some((_, Some(Typed::Time(time)))) => Some(time.to_string()),
        None | Some((FieldType::Date | FieldType::DateTime | FieldType::Timestamp, _)) => {
            let SourceTime { wall_clock, offset, .. } = SourceTime::parse(text)?;
            Some(format!("{wall_clock}{}", if offset.is_some() { "Z" } else { "" }))
        }
        _ => None,
    }
}

fn push_text(line: &mut String, text: &str) {
    // An import may trim blanks, and may split at semicolons or tabs too.
    let guard = if text.trim_start_matches(is_blank).starts_with(FORMULA_STARTS) { "'" } else { "" };
    if text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n' | b';' | b'\t')) {
        line.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        line.extend([guard, text]);
    }
}

/// Any kind of space, or a character without width, unless it can itself start a formula.
fn is_blank(character: char) -> bool {
    let has_no_width = matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    (character.is_whitespace() || has_no_width) && !FORMULA_STARTS.contains(&character)
}
