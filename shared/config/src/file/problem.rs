//! What is wrong with a file, and where.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::redact;

const MAX_PROBLEMS: usize = 100;
/// A longer line is not shown.
const MAX_LINE_BYTES: usize = 500;

/// An error or a warning. It quotes no credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub message: String,
    #[serde(rename = "mend")]
    pub help: String,
    /// Plain text: `file:line:column`, the message, the source line with a marker, and the help.
    pub rendered: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rendered)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub line: usize,
    pub column: usize,
}

impl Location {
    pub(super) const START: Self = Self { line: 1, column: 1 };
}

/// A problem that is not yet rendered: what must be hidden is known only once the whole file is read.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Finding {
    at: Location,
    message: String,
    help: String,
}

impl Finding {
    pub(super) fn new(at: impl Into<Location>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { at: at.into(), message: message.into(), help: help.into() }
    }
}

pub(super) fn render(file: &str, text: &str, mut findings: Vec<Finding>, credentials: &[String]) -> Vec<Problem> {
    findings.sort();
    // An anchored part is read once for each alias.
    findings.dedup();
    if let Some(next) = findings.get(MAX_PROBLEMS) {
        let message = format!("{} more problems are not shown", findings.len() - MAX_PROBLEMS);
        let summary = Finding::new(next.at, message, "fix those above, and check again");
        findings.splice(MAX_PROBLEMS.., [summary]);
    }
    let lines: Vec<_> = text.lines().collect();
    let problem = |Finding { at: Location { line, column }, message, help }| {
        let (message, help) = (printable(&message), printable(&help));
        let shown = match lines.get(line - 1) {
            Some(source) if source.len() <= MAX_LINE_BYTES => {
                excerpt(&redact::line(&lines, line - 1, credentials), line, column)
            }
            _ => String::new(),
        };
        let rendered = format!("{file}:{line}:{column}: {message}\n{shown}  help: {help}");
        Problem { file: file.into(), line, column, message, help, rendered }
    };
    findings.into_iter().map(problem).collect()
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn excerpt(source: &str, line: usize, column: usize) -> String {
    if source.trim().is_empty() {
        return String::new();
    }
    let marker = (column - 1).min(source.chars().count() - 1);
    let gutter = " ".repeat(line.to_string().len());
    format!("  {line} | {}\n  {gutter} | {}^\n", printable(source), " ".repeat(marker))
}
