//! Suggestions for misspelt names.

/// The known name that `written` most likely stands for.
pub fn closest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    let written = written.to_lowercase();
    let tolerance = (written.len() / 3).clamp(1, 3);
    let candidates = known.iter().filter(|name| name.len().abs_diff(written.len()) <= tolerance);
    let scored = candidates.map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), *name));
    scored.filter(|(distance, _)| *distance <= tolerance).min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// Names the closest choice, or else lists the choices.
pub fn choose_from(written: &str, known: &[&str]) -> String {
    match closest(written, known) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use {}", alternatives(known)),
    }
}

/// As [`choose_from`], for owned names such as a map's keys.
pub fn choose_among<'a>(written: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    choose_from(written, &known.into_iter().map(String::as_str).collect::<Vec<_>>())
}

pub(crate) fn alternatives(names: &[&str]) -> String {
    const MOST_LISTED: usize = 30;
    let quoted: Vec<_> = names.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
    match quoted.split_last() {
        Some(_) if names.len() > MOST_LISTED => format!("{}, …", quoted.join(", ")),
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => quoted.concat(),
    }
}
