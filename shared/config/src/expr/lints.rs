//! Lints: typing errors that parse, and so would be sent as they are written.
//!
//! Only the check of a file refuses them. A configuration that is already stored keeps working.

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::{ExprError, parser};

const CURLY_QUOTES: [char; 8] = ['“', '”', '„', '‘', '’', '‚', '«', '»'];

/// How other languages write what is `${Name}` here. The first that fits counts.
const PLACEHOLDERS: [(&str, &str); 9] = [
    ("{{", "}}"),
    ("$(", ")"),
    ("$[", "]"),
    ("$ {", "}"),
    ("#{", "}"),
    ("{$", "}"),
    ("$", ""),
    ("{", "}"),
    ("%{", "}"),
];

/// The letters of other languages' date formats. A longer one comes before any that it starts with.
const DATE_LETTERS: [(&str, &str); 18] = [
    ("yyyy", "%Y"),
    ("YYYY", "%Y"),
    ("yy", "%y"),
    ("YY", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("dd", "%d"),
    ("DD", "%d"),
    ("HH24", "%H"),
    ("HH", "%H"),
    ("hh", "%H"),
    ("MI", "%M"),
    ("mm", "%M"),
    ("SSS", "%3f"),
    ("fff", "%3f"),
    ("ss", "%S"),
    ("SS", "%S"),
];

pub(crate) enum Lint {
    Error(ExprError),
    /// For a placeholder within prose, which may be a template that the target fills in.
    Warning(ExprError),
}

/// The first lint in a template that parses. `variables` are the names that it sees, where those are known.
pub(crate) fn find(text: &str, variables: &[&str]) -> Option<Lint> {
    let mut literals = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        literals.push(before);
        rest = after;
        if !before.ends_with('$') {
            let parsed = parser::embedded_with_lint(after).ok()?;
            if let Some(lint) = parsed.lint {
                return Some(Lint::Error(lint));
            }
            rest = parsed.rest;
        }
    }
    literals.push(rest);
    let certain = curly_quotes(text.trim())
        .or_else(|| only_placeholders(text.trim()))
        .or_else(|| placeholder_in_address(text, &literals, variables));
    if let Some(lint) = certain {
        return Some(Lint::Error(lint));
    }
    let name = literals
        .iter()
        .flat_map(|literal| literal.split("{{").skip(1))
        .find_map(|after| Some(after.split_once("}}")?.0.trim()).filter(|name| is_path(name)))?;
    let is_prose = literals
        .iter()
        .flat_map(|literal| literal.split_whitespace())
        .any(|word| word != name && word.contains(char::is_alphabetic) && !word.contains(['{', '}']));
    let lint = not_computed(name, "{{…}}");
    Some(if is_prose { Lint::Warning(lint) } else { Lint::Error(lint) })
}

fn curly_quotes(text: &str) -> Option<ExprError> {
    let is_quote = |character: char| CURLY_QUOTES.contains(&character) || ['"', '\''].contains(&character);
    let inner = text.strip_prefix(is_quote)?.strip_suffix(is_quote)?;
    let is_curly = text.starts_with(CURLY_QUOTES) || text.ends_with(CURLY_QUOTES);
    // `’` is an apostrophe too. Any other quote inside shows that the outer ones are part of the text.
    let has_more = inner.contains(|character| character != '’' && CURLY_QUOTES.contains(&character));
    (is_curly && !has_more).then(|| {
        ExprError::new("the value stands in curly quotes, which would be sent as part of it")
            .with_help("type plain quotes (\") or none; to send curly ones, compute them, as in `${'“'}${Name}${'”'}`")
    })
}

/// The whole text is one placeholder of another language, or several with nothing but spaces and commas between.
fn only_placeholders(text: &str) -> Option<ExprError> {
    let whole = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).map(str::trim);
    if whole.is_some_and(|inner| !is_path(inner) && !inner.contains(['{', '}', ':'])) {
        return Some(not_computed("Name", "{{…}}"));
    }
    let words = || text.split([' ', ',']).filter(|word| !word.is_empty());
    let (name, spelling) = placeholder(text).or_else(|| {
        let is_all = words().all(|word| placeholder(word).is_some());
        placeholder(words().next().filter(|_| is_all)?)
    })?;
    Some(not_computed(name, &spelling))
}

/// As API manuals write them: `/products/{id}` or `/products/:id`. OData's `$filter` names no variable.
fn placeholder_in_address(text: &str, literals: &[&str], variables: &[&str]) -> Option<ExprError> {
    let is_address = text.starts_with(['/', '?']) || text.starts_with("http://") || text.starts_with("https://");
    let mut parts =
        literals.iter().filter(|_| is_address).flat_map(|it| it.split(['/', '?', '&', '=', '(', ')', '\'']));
    parts.find_map(|part| {
        let (name, spelling) = placeholder(part).or_else(|| Some((part.strip_prefix(':')?, ":…".into())))?;
        let is_meant = variables.contains(&name.split('.').next()?) || (spelling == "{…}");
        is_meant.then(|| not_computed(name, &spelling))
    })
}

/// The name in another language's placeholder, and that placeholder's syntax.
fn placeholder(word: &str) -> Option<(&str, String)> {
    PLACEHOLDERS.iter().find_map(|(open, close)| {
        let name = word.strip_prefix(open)?.strip_suffix(close)?;
        let name = if close.is_empty() { name } else { name.trim() };
        is_path(name).then(|| (name, format!("{open}…{close}")))
    })
}

fn is_path(text: &str) -> bool {
    text.split('.').all(parser::is_name)
}

fn not_computed(name: &str, spelling: &str) -> ExprError {
    let literal = spelling.replace('…', name);
    ExprError::new(format!("`{spelling}` computes nothing, and would be sent as it is typed"))
        .with_help(format!("write `${{{name}}}`; to send this very text, write `${{'{literal}'}}`"))
}

/// Checks the format that is written in a call of `format_date`.
pub(super) fn in_date_format(format: &str) -> Option<ExprError> {
    let as_typed = |help: String| {
        let error = ExprError::new("the date format has letters without `%`, which would be sent as they are typed");
        Some(error.with_help(format!("{help}; text that is meant goes outside `${{…}}`")))
    };
    let translated = in_strftime(format);
    if translated != format {
        return as_typed(format!("write `{translated}`"));
    }
    if !format.contains('%') {
        return as_typed("use codes such as `%d-%m-%Y %H:%M:%S`".into());
    }
    if strtime::format(format, &Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC)).is_err() {
        let error = ExprError::new("the date format has a `%` code that does not exist");
        return Some(error.with_help("use codes such as `%d-%m-%Y %H:%M:%S`, and `%%` for a percent sign"));
    }
    let has = |codes: &[&str]| codes.iter().any(|code| format.contains(code));
    let minutes_for_month = has(&["%M"]) && has(&["%Y", "%y"]) && !has(&["%m", "%b", "%B", "%-m", "H", "%I", "%j"]);
    (minutes_for_month || has(&["%H:%m"])).then(|| {
        ExprError::new("the date format mixes up months and minutes")
            .with_help("write `%m` for the month, and `%M` for the minute")
    })
}

/// Replaces each word that consists of [`DATE_LETTERS`], such as `yyyyMMdd`.
fn in_strftime(format: &str) -> String {
    let mut written = String::new();
    let mut rest = format;
    while let Some(first) = rest.chars().next() {
        let end_of = |is_part: fn(char) -> bool| rest.find(|next| !is_part(next)).unwrap_or(rest.len());
        let length = match first {
            // The code, with its flags.
            '%' => {
                rest[1..].find(|next: char| next == '%' || next.is_ascii_alphabetic()).map_or(rest.len(), |at| at + 2)
            }
            _ if first.is_alphabetic() => end_of(char::is_alphanumeric),
            _ => first.len_utf8(),
        };
        let (part, after) = rest.split_at(length);
        // Where no hour has come yet, `mm` is a month, as in `dd-mm-yyyy`.
        let is_time = written.ends_with("%H:") || written.ends_with("%H.");
        written.push_str(&codes_of(part, is_time).unwrap_or_else(|| part.to_owned()));
        rest = after;
    }
    written
}

fn codes_of(mut word: &str, mut is_time: bool) -> Option<String> {
    let mut codes = String::new();
    while !word.is_empty() {
        if let Some(rest) = word.strip_prefix(['T', 'Z']) {
            codes.push_str(&word[..1]);
            word = rest;
            continue;
        }
        let (letters, code) = DATE_LETTERS.iter().find(|(letters, _)| word.starts_with(letters))?;
        is_time |= *code == "%H";
        codes.push_str(match (*letters, is_time) {
            ("mm", false) => "%m",
            ("MM", true) => "%M",
            _ => code,
        });
        word = &word[letters.len()..];
    }
    Some(codes)
}

/// A comma with digits right before and after it, as in `1,21`.
#[derive(Clone, Copy)]
pub(super) struct TightComma<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl TightComma<'_> {
    /// Whether it may be a decimal comma, where `after` is read as the places of `round`.
    pub(super) fn is_ambiguous_in_round(self) -> bool {
        // Nobody multiplies by 100,2. With `,0` both readings give the same.
        let is_scale = self.before.len() > 1 && self.before.trim_end_matches('0') == "1";
        self.after.len() > 1 || !(is_scale || self.before.contains('.') || self.after == "0")
    }

    pub(super) fn error(self) -> ExprError {
        let Self { before, after } = self;
        let whole = before.replace('.', "");
        ExprError::new(format!(
            "`{before},{after}` looks like a number with a decimal comma, but a comma separates values"
        ))
        .with_help(format!("write `{whole}.{after}`; where two values are meant, write `{before}, {after}`"))
    }
}
