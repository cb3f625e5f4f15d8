//! Chooses an entity set's change timestamp.
//!
//! Without a timestamp a run is slower; with a wrong one it misses changes and says nothing. So a field is chosen only if
//! its whole name says "when this row last changed", and any doubt leaves the choice to a person.

use erpsync_http::odata::{EntitySet, SetField, TimeKind};

const VERBS: &[&str] = &["modified", "changed", "updated", "edited"];
/// These can also name what a row is about, as `ChangeDate` does in a set of address changes.
const NOUNS: &[&str] = &["modification", "modify", "mod", "update", "upd", "write", "edit", "change", "chg"];
/// Nouns that are a business date about as often as a timestamp, unless they come with `last`.
const VAGUE_NOUNS: &[&str] = &["change", "chg"];
/// The platform sets such a field on every write, whatever the application does.
const SYSTEM: &[&str] = &["system", "sys"];
const FILLERS: &[&str] =
    &["last", "at", "on", "date", "time", "stamp", "dt", "ts", "utc", "gmt", "when", "of", "row", "record"];
/// Fields of any type that a person may know to be a timestamp.
const COUNTERS: &[&str] = &["timestamp", "rowversion", "versionnumber", "systemrowversion", "sysrowversion"];

pub(super) struct Choice<'a> {
    pub field: Option<&'a SetField>,
    /// For the person who reads the file.
    pub note: Option<String>,
}

pub(super) fn choose(set: &EntitySet) -> Choice<'_> {
    let sure: Vec<_> = set.fields.iter().filter_map(|field| Some((rank(set, field)?, field))).collect();
    let top = sure.iter().map(|(rank, _)| *rank).max();
    let best: Vec<_> = sure.iter().filter(|(rank, _)| Some(*rank) == top).map(|(_, field)| *field).collect();
    let field = if let [only] = best[..] { Some(only) } else { None };
    let others = candidates(set, field);
    let note = match (field, &others) {
        (Some(_), None) => None,
        (Some(_), Some(others)) => Some(format!("Chosen over {others}.")),
        (None, Some(others)) if best.len() > 1 => {
            Some(format!("Several possible timestamps: {others}. Set `changed` to one that every edit moves."))
        }
        (None, _) => Some(lacking(set)),
    };
    Choice { field, note }
}

/// Says that there is no timestamp, and which fields are worth a look.
pub(super) fn lacking(set: &EntitySet) -> String {
    match candidates(set, None) {
        Some(others) => format!("No certain change timestamp. If every edit moves it, set `changed` to: {others}."),
        None => "No change timestamp, so each run reads everything.".into(),
    }
}

/// `None` unless the field is surely a timestamp. The highest is the best.
fn rank(set: &EntitySet, field: &SetField) -> Option<(bool, TimeKind)> {
    let time = field.time.filter(|_| field.is_filterable && !set.key.contains(&field.name))?;
    let words = words(&normalised(&field.name))?;
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let is_subject = |noun: &&str| VAGUE_NOUNS.contains(noun) || normalised(&set.name).contains(noun);
    let names_the_write = |word: &&str| NOUNS.contains(word) && (has(&["last"]) || has(SYSTEM) || !is_subject(word));
    (has(VERBS) || words.iter().any(names_the_write)).then_some((has(SYSTEM), time))
}

fn candidates(set: &EntitySet, chosen: Option<&SetField>) -> Option<String> {
    let describe = |field: &SetField| {
        let name = normalised(&field.name);
        let has_stem = |stem: &&str| name.replace("exchang", "").contains(stem);
        let speaks_of_change = field.time.is_some() && ["modif", "chang", "updat"].iter().any(has_stem);
        let is_named_so = words(&name).is_some_and(|it| it.iter().any(|it| VERBS.contains(it) || NOUNS.contains(it)));
        let caveat = match (field.is_filterable, field.time) {
            (false, _) => " (declared not filterable)",
            (true, None) => " (not declared as a date)",
            (true, Some(_)) => "",
        };
        (speaks_of_change || is_named_so || COUNTERS.contains(&&*name)).then(|| format!("{}{caveat}", field.name))
    };
    let others = set.fields.iter().filter(|field| chosen.is_none_or(|chosen| chosen.name != field.name));
    Some(others.filter_map(describe).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
}

/// The same for `LastModified`, `last_modified` and `LASTMODIFIED`.
fn normalised(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

/// `None` if any part of the name is not a known word.
fn words(mut name: &str) -> Option<Vec<&'static str>> {
    let mut found = Vec::new();
    while !name.is_empty() {
        let known = [VERBS, NOUNS, SYSTEM, FILLERS].into_iter().flatten();
        // Of `updatedate`, the longest first word would leave `ate`.
        let fits = |word: &&&str| name.strip_prefix(**word).is_some_and(|rest| !is_cut_short(word, rest));
        let word = *known.filter(fits).max_by_key(|word| word.len())?;
        name = &name[word.len()..];
        found.push(word);
    }
    Some(found)
}

/// Whether a verb's final `d` is really the start of `date` or `dt`.
fn is_cut_short(word: &str, rest: &str) -> bool {
    VERBS.contains(&word) && (rest.starts_with("ate") || rest == "t")
}
