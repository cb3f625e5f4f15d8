//! Finds the fields that a route reads and that its rows lack, which are usually typing errors.

use erpsync_core::config::{Removal, Request, Route, RowValue, Target, Writes};

use crate::expr::RowField;
use crate::{Mapping, Template, suggest};

const DELIVERING: [&str; 4] = ["map", "target", "released", "skip"];

/// A warning for each field that the route reads and that is not among `known`.
///
/// Before `??`, or in `source.ignore`, a field may well be missing. It then counts only if it looks like a known
/// field that the route does not read.
pub fn unknown_fields(route: &Route, known: &[&str]) -> Vec<String> {
    let mut read = fields_read(route);
    let unread: Vec<&str> = known.iter().copied().filter(|name| read.iter().all(|(_, it)| it.name != *name)).collect();
    read.retain(|(_, field)| !known.contains(&field.name.as_str()));
    read.sort_by(|(_, a), (_, b)| (&a.name, a.is_optional).cmp(&(&b.name, b.is_optional)));
    read.dedup_by(|(_, a), (_, b)| a.name == b.name);
    let warning = |(key, RowField { name, is_optional }): (&str, RowField)| {
        let help = match suggest::closest(&name, if is_optional { &unread } else { known }) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if is_optional => return None,
            None if !route.source.fields.is_empty() => "add it to `source.fields`".into(),
            None => "check its spelling, or put `?? null` after it if it may be missing".into(),
        };
        Some(format!("`{key}` reads the field `{name}`, which no row has; {help}"))
    };
    read.into_iter().filter_map(warning).collect()
}

/// A name that is so like another field's that it is taken for a typing error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typo {
    /// Whether it is in `map`, or in a request that sends the row. If not, it is in `released` or `skip`.
    pub is_in_map: bool,
    pub message: String,
}

/// The fields that decide what a row's record is sent as.
pub fn delivered_fields(route: &Route) -> Vec<String> {
    fields_read(route).into_iter().filter(|(key, _)| DELIVERING.contains(key)).map(|(_, field)| field.name).collect()
}

/// The first of [`delivered_fields`] that is surely a mistake. `known` are the rows' fields, and `former`
/// those that they once had. Any other name may be an optional field that is still to come.
pub fn typo(route: &Route, known: &[&str], former: &[&str]) -> Option<Typo> {
    let mut read = fields_read(route);
    read.retain(|(key, _)| DELIVERING.contains(key));
    read.sort_by_key(|(key, _)| shapes_payload(key));
    let source = &route.source;
    let is_read = |name: &str| read.iter().any(|(_, field)| field.name == name);
    read.iter().find_map(|(key, RowField { name, is_optional })| {
        if known.contains(&name.as_str()) || former.contains(&name.as_str()) {
            return None;
        }
        let is_meant = |other: &&&str| match (is_optional, is_read(other)) {
            (false, false) => is_typo_of(name, other),
            (true, true) => false,
            _ => letters(name) == letters(other),
        };
        let is_selected = source.fields.is_empty()
            || source.fields.iter().chain(&source.expand).any(|it| it == "*" || it.contains(name.as_str()));
        let help = match known.iter().find(is_meant) {
            Some(meant) if *is_optional => format!("did you mean `{meant}`?"),
            Some(meant) => format!("did you mean `{meant}`? If not, put `?? null` after it"),
            None if is_selected || *is_optional => return None,
            None => "add it to `source.fields`".into(),
        };
        let message = format!("`{key}` reads the field `{name}`, which no row has; {help}");
        Some(Typo { is_in_map: shapes_payload(key), message })
    })
}

fn shapes_payload(key: &str) -> bool {
    ["map", "target"].contains(&key)
}

/// The fields of `payload` that the target's writes read, besides those that a `set` makes, each with its request's key.
pub(crate) fn payload_fields_written(target: &Target) -> Vec<(&'static str, RowField)> {
    let requests: [(_, Option<&Request>); 2] = match &target.writes {
        Writes::Upsert(upsert) => [("upsert", Some(upsert)), ("update", None)],
        Writes::Create { create, update, .. } => [("create", Some(create)), ("update", update.as_deref())],
        Writes::Entity { .. } => return Vec::new(),
    };
    let is_set = |name: &str| {
        [&target.on_delete, &target.on_unreleased]
            .iter()
            .any(|it| matches!(it, Removal::Set(set) if set.contains_key(name)))
    };
    let mut read = Vec::new();
    for (key, request) in requests.into_iter().filter_map(|(key, request)| Some((key, request?))) {
        let texts = request.query.iter().map(|(_, text)| text).chain(request.headers.values()).chain([&request.path]);
        let in_texts = texts.filter_map(|text| Template::parse(text).ok()).flat_map(|it| it.fields_of("payload"));
        let body = request.body.iter().filter_map(|body| Mapping::parse(body).ok());
        let fields = in_texts.chain(body.flat_map(|body| body.fields_of("payload")));
        read.extend(fields.filter(|field| !is_set(&field.name)).map(|field| (key, field)));
    }
    read
}

/// The name in lower case, without separators.
fn letters(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Stricter than a suggestion, since `Height` and `Weight`, or `Line1` and `Line2`, are fields of their own.
fn is_typo_of(written: &str, other: &str) -> bool {
    let (a, b) = (letters(written), letters(other));
    let digits = |name: &str| name.chars().filter(char::is_ascii_digit).collect::<String>();
    let tolerance = match a.len().max(b.len()) {
        0..4 => 0,
        10.. if a.chars().last() == b.chars().last() => 2,
        _ => 1,
    };
    a.chars().next() == b.chars().next() && digits(&a) == digits(&b) && strsim::osa_distance(&a, &b) <= tolerance
}

/// The fields that a route reads, each with the key of the configuration that reads it.
fn fields_read(route: &Route) -> Vec<(&'static str, RowField)> {
    let source = &route.source;
    let mapped = route.map.iter().filter_map(|map| Mapping::parse(map).ok()).flat_map(|map| map.row_fields());
    let mut read: Vec<_> = mapped.map(|field| ("map", field)).collect();
    // Without a `map`, the payload is the row.
    let written = route.target.iter().filter(|_| route.map.is_none()).flat_map(payload_fields_written);
    read.extend(written.map(|(_, field)| ("target", field)));
    let mut templates =
        vec![("released", &route.released), ("skip", &route.skip), ("source.record_url", &source.record_url)];
    templates.extend(route.dispatch.iter().map(|rule| ("dispatch", &rule.when)));
    let mut templates: Vec<_> = templates.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?))).collect();
    templates.extend(route.refresh.iter().map(|rule| ("refresh", &rule.keys)));
    // The expression of a split timestamp is not the user's.
    let changed = source.changed.as_ref().filter(|_| source.split_stamp.is_none());
    for (key, value) in [("source.label", source.label.as_ref()), ("source.changed", changed)] {
        match value {
            Some(RowValue::Field(name)) => read.push((key, RowField { name: name.clone(), is_optional: false })),
            Some(RowValue::Expression(text)) => templates.push((key, text)),
            None => {}
        }
    }
    for (key, text) in templates {
        read.extend(Template::parse(text).iter().flat_map(Template::row_fields).map(|field| (key, field)));
    }
    read.extend(source.ignore.iter().map(|name| ("source.ignore", RowField { name: name.clone(), is_optional: true })));
    read
}
