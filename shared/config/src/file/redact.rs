//! Keeps credentials out of the source lines that problems show.
//!
//! It works on the text, because a file that is not valid YAML can hold a password too, and it prefers
//! hiding too much to hiding too little.

use crate::credentials::{is_credential, is_credential_parameter, password_in};

const SENSITIVE: [&str; 12] = [
    "auth",
    "pass",
    "pwd",
    "token",
    "secret",
    "credential",
    "cookie",
    "signature",
    "apikey",
    "api_key",
    "-key",
    "header",
];

/// Whether a key, header or parameter of this name is likely to hold a credential.
pub fn is_sensitive(name: &str) -> bool {
    let lower_case = name.to_ascii_lowercase();
    SENSITIVE.iter().any(|word| lower_case.contains(word)) || is_credential(name)
}

/// The line at `index`, cut where a credential may begin.
pub(super) fn line(lines: &[&str], index: usize, credentials: &[String]) -> String {
    let line = lines.get(index).copied().unwrap_or_default();
    let known = credentials.iter().filter_map(|credential| line.find(credential.as_str()));
    let cuts = [after_sensitive_name(line), userinfo(line), within_sensitive_block(lines, index)];
    match cuts.into_iter().flatten().chain(known).min() {
        Some(cut) if !line[cut..].trim().is_empty() => format!("{}…", &line[..cut]),
        _ => line.into(),
    }
}

/// Whether the line is `key: ${secrets.NAME}` and no more, but for quotes or a `Bearer`.
pub(super) fn only_refers_to_secret(line: &str) -> bool {
    line.trim().split_once(": ").is_some_and(|(key, value)| {
        let value = value.trim_start().trim_matches(['"', '\'']).trim_start_matches("Bearer ");
        let name = value.strip_prefix("${secrets.").and_then(|rest| rest.strip_suffix('}'));
        key.chars().all(is_name_character) && name.is_some_and(crate::is_secret_name)
    })
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

fn after_sensitive_name(line: &str) -> Option<usize> {
    let mut end = 0;
    line.split_inclusive(|character| !is_name_character(character)).find_map(|word| {
        end += word.len();
        // `secrets.NAME` only refers to one.
        (word != "secrets." && (is_sensitive(word) || is_written_parameter(word, &line[end..]))).then_some(end)
    })
}

fn is_written_parameter(word: &str, rest: &str) -> bool {
    word.strip_suffix('=').is_some_and(is_credential_parameter) && !rest.starts_with("${")
}

/// A value of a mapping, cut where it names a credential of its own, as in `…?token=…` or `${{password: …}}`.
pub(super) fn value(text: &str) -> String {
    let mut end = 0;
    let cut = text.split_inclusive(|character| !is_name_character(character)).find_map(|word| {
        end += word.len();
        let name = word.trim_end_matches(|character| !is_name_character(character));
        let is_given =
            text[end - word.len() + name.len()..].trim_start_matches(['"', '\'']).starts_with([':', '=', '>']);
        ((is_given && is_credential(name)) || is_written_parameter(word, &text[end..])).then_some(end)
    });
    let cut = cut.into_iter().chain(password_in(text).map(|password| password.start)).min();
    cut.map_or_else(|| text.into(), |cut| format!("{}…", &text[..cut]))
}

fn userinfo(line: &str) -> Option<usize> {
    let before = &line[..line.rfind('@')?];
    before.find("://").map(|scheme| scheme + 3).or_else(|| before.find("url:").map(|key| key + 4))
}

/// Below `auth:` or `headers:` only a line's key is shown, and below `password: |` nothing.
fn within_sensitive_block(lines: &[&str], index: usize) -> Option<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let line = *lines.get(index)?;
    // A tab can stand for any depth.
    let mut depth = if line[..indent(line)].contains('\t') { usize::MAX } else { indent(line) };
    let is_content = |line: &&&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let mut parents = lines[..index].iter().rev().filter(is_content).filter(|above| {
        let is_parent = indent(above) < depth;
        depth = depth.min(indent(above));
        is_parent
    });
    let parent = parents.find(|parent| after_sensitive_name(parent).is_some())?;
    let key_end = line.find(|character| !is_name_character(character) && !character.is_whitespace());
    let key_end = key_end.filter(|end| line[*end..].starts_with(": ") && parent.trim_end().ends_with(':'));
    Some(key_end.map_or(indent(line), |end| end + 2))
}
