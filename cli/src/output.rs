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
            true => self.write_document(serde_json::to_string_pretty(document)),
            false => self.say_all(&text(document)),
        })
    }

    /// Shows the result of a command that has succeeded.
    pub(crate) fn done<T: Serialize>(&mut self, document: &T, text: impl FnOnce(&T) -> Vec<String>) -> Result<Exit> {
        self.show(document, text).map(|()| Exit::Done)
    }

    fn write_document(&mut self, json: serde_json::Result<String>) -> Result<()> {
        self.write_json(&(json.map_err(Failure::failed)? + "\n"))
    }

    pub(crate) fn say_all(&mut self, lines: &[String]) -> Result<()> {
        lines.iter().try_for_each(|line| self.say(line))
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

    /// Begins a JSON object with the members of `head`, of which there must be some, and the name of one more.
    /// The caller writes that one's value, which may be too large to hold, and the closing brace.
    pub(crate) fn open_object(&mut self, head: &impl Serialize, last: &str) -> Result<()> {
        let head = serde_json::to_string(head).map_err(Failure::failed)?;
        self.write_json(&format!("{},\"{last}\":", head.strip_suffix('}').expect("the head is an object")))
    }

    pub(crate) fn write_json(&mut self, json: &str) -> Result<()> {
        self.write(printable_json(json).as_bytes())
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_bytes(bytes).map_err(Failure::writing)
    }

    /// The caller must have escaped whatever could control a terminal.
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
            // The error is printed below, whether or not this works.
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

/// A closed pipe must not change the exit status that a command gives.
pub(crate) fn unless_closed(written: Result<()>) -> Result<()> {
    written.or_else(|failure| if matches!(failure, Failure::OutputClosed) { Ok(()) } else { Err(failure) })
}

/// Prints on standard error.
pub(crate) fn tell(text: &str) {
    for line in text.lines() {
        // If standard error is closed, the failure cannot be reported either.
        let _ = writeln!(std::io::stderr(), "{}", printable(line));
    }
}

/// Keys and errors come from other systems, and must not be able to send escape sequences to the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(controls_terminal, " ")
}

/// Escapes the control characters that JSON allows unescaped: those above U+001F.
pub(crate) fn printable_json(json: &str) -> Cow<'_, str> {
    let needs_escape = |character| character > '~' && controls_terminal(character);
    if json.bytes().all(|byte| byte <= b'~') || !json.contains(needs_escape) {
        return json.into();
    }
    json.chars().map(|it| if needs_escape(it) { format!("\\u{:04x}", it as u32) } else { it.into() }).collect()
}

/// Control characters, and the marks that break a line or change its direction.
fn controls_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A column's heading, and how to get its cell from an item.
pub(crate) type Column<T> = (&'static str, fn(&T) -> String);

pub(crate) fn table<T>(items: &[T], columns: &[Column<T>]) -> Vec<String> {
    let headings = columns.iter().map(|(heading, _)| (*heading).to_owned());
    let cells = items.iter().flat_map(|item| columns.iter().map(move |(_, cell)| cell(item)));
    align(&Vec::from_iter(headings.chain(cells)), columns.len())
}

pub(crate) fn table_of_rows<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    columns(std::iter::once(header.map(str::to_owned)).chain(rows))
}

pub(crate) fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    align(Vec::from_iter(rows).as_flattened(), N)
}

/// Pads `cells`, which are given row by row, to the widths of their columns.
fn align(cells: &[String], columns: usize) -> Vec<String> {
    let width = |cell: &String| console::measure_text_width(&printable(cell));
    let widest = |column| cells.iter().skip(column).step_by(columns).map(width).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns).map(widest).collect();
    let line = |row: &[String]| {
        let padded =
            row.iter().zip(&widths).map(|(cell, column)| format!("{cell}{}", " ".repeat(column - width(cell) + 2)));
        padded.collect::<String>().trim_end().to_owned()
    };
    cells.chunks(columns).map(line).collect()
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

/// Cuts long texts to `length` characters, around where they begin to differ.
pub(crate) fn excerpts([one, other]: [&str; 2], length: usize) -> [String; 2] {
    let alike = one.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    let from = alike.checked_sub(length * 3 / 4).map_or(0, |over| over + length / 2);
    [one, other].map(|text| {
        let mut rest = text.chars().skip(from);
        let shown: String = rest.by_ref().take(length).collect();
        format!("{}{shown}{}", if from > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
    })
}

/// The first three distinct names, and `…` if there are more.
pub(crate) fn a_few<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const FEW: usize = 3;
    let mut seen = BTreeSet::new();
    let mut few: Vec<&str> = names.filter(|name| seen.insert(*name)).take(FEW + 1).collect();
    few.iter_mut().skip(FEW).for_each(|beyond| *beyond = "…");
    few.join(", ")
}
