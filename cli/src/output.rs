//! Standard output carries results, as text or as one JSON document. All else goes to standard error.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{BufWriter, Stdout, Write};

use jiff::Timestamp;
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};

pub(crate) struct Output {
    pub json: bool,
    stdout: BufWriter<Stdout>,
    document_begun: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, stdout: BufWriter::new(std::io::stdout()), document_begun: false }
    }

    /// Prints `document` with `--json`, and otherwise the lines that `text` gives.
    pub(crate) fn show<T: Serialize>(&mut self, document: &T, text: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        unless_closed(match self.json {
            true => self.write_json(&(serde_json::to_string_pretty(document).map_err(Failure::failed)? + "\n")),
            false => text(document).iter().try_for_each(|line| self.say(line)),
        })
    }

    /// Prints a line of text, unless the output is JSON.
    pub(crate) fn say(&mut self, line: &str) -> Result<()> {
        if self.json { Ok(()) } else { self.write(format!("{}\n", printable(line)).as_bytes()) }
    }

    /// Prints one item of a JSON list, which [`Output::end_list`] closes.
    pub(crate) fn list_item(&mut self, item: &impl Serialize) -> Result<()> {
        self.write(if self.document_begun { b",\n" } else { b"[\n" })?;
        self.write_json(&serde_json::to_string(item).map_err(Failure::failed)?)
    }

    pub(crate) fn end_list(&mut self) -> Result<()> {
        self.write(if self.document_begun { b"\n]\n" } else { b"[]\n" })
    }

    pub(crate) fn write_json(&mut self, json: &str) -> Result<()> {
        self.write(printable_json(json).as_bytes())
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_bytes(bytes).map_err(Failure::writing)
    }

    /// The caller sees to it that they cannot steer a terminal.
    pub(crate) fn write_bytes(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.document_begun = true;
        self.stdout.write_all(bytes)
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.stdout.flush().map_err(Failure::writing)
    }

    /// The flush after a command's last output.
    pub(crate) fn finish(&mut self) -> Result<()> {
        unless_closed(self.flush())
    }

    pub(crate) fn report(&mut self, failure: Failure) -> Exit {
        let Failure::Error { exit, body } = failure else { return Exit::Done };
        if self.json && !self.document_begun {
            // The error is told below, whether or not this works.
            let _ = self.show(&body, |_| Vec::new());
        }
        let _ = self.flush();
        if body.problems.is_empty() {
            tell(&format!("error: {}", body.error));
        }
        body.problems.iter().for_each(|problem| tell(&problem.rendered));
        exit
    }
}

/// A reader that has left must not keep a command from giving its exit status.
fn unless_closed(written: Result<()>) -> Result<()> {
    written.or_else(|failure| if matches!(failure, Failure::OutputClosed) { Ok(()) } else { Err(failure) })
}

/// Prints on standard error.
pub(crate) fn tell(text: &str) {
    for line in text.lines() {
        // With standard error gone, there is nobody to tell.
        let _ = writeln!(std::io::stderr(), "{}", printable(line));
    }
}

/// Keys and errors come from other systems, and must not steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(steers_terminal, " ")
}

/// JSON escapes the controls below the space by itself, but not the others.
pub(crate) fn printable_json(json: &str) -> Cow<'_, str> {
    let needs_escape = |character| character > '~' && steers_terminal(character);
    if json.bytes().all(|byte| byte <= b'~') || !json.contains(needs_escape) {
        return json.into();
    }
    json.chars().map(|it| if needs_escape(it) { format!("\\u{:04x}", it as u32) } else { it.into() }).collect()
}

/// Controls, and the marks that break a line or turn its direction.
fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    columns(std::iter::once(header.map(str::to_owned)).chain(rows))
}

pub(crate) fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows = Vec::from_iter(rows);
    let width = |cell: &String| console::measure_text_width(&printable(cell));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, column)| format!("{cell}{}", " ".repeat(column - width(cell) + 2)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The word that stands for a state or a type in JSON.
pub(crate) fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(crate) fn time(at: Option<Timestamp>) -> String {
    or_dash(at.map(|at| format!("{at:.0}")))
}

pub(crate) fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub(crate) fn indented(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

pub(crate) fn a_few<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const FEW: usize = 3;
    let mut seen = BTreeSet::new();
    let mut few: Vec<&str> = names.filter(|name| seen.insert(*name)).take(FEW + 1).collect();
    few.iter_mut().skip(FEW).for_each(|beyond| *beyond = "…");
    few.join(", ")
}
