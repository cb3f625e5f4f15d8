//! Finds the fields that a route reads and that its rows lack, which are usually typing errors.

use erpsync_core::config::{Route, RowValue};

use crate::expr::RowField;
use crate::{Mapping, Template, suggest};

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
    let warning = |(place, RowField { name, is_optional }): (&str, RowField)| {
        let mend = match suggest::closest(&name, if is_optional { &unread } else { known }) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if is_optional => return None,
            None if !route.source.fields.is_empty() => "add it to `source.fields`".into(),
            None => "check its spelling, or put `?? null` after it if it may be missing".into(),
        };
        Some(format!("`{place}` reads the field `{name}`, which no row has; {mend}"))
    };
    read.into_iter().filter_map(warning).collect()
}

/// Each with the key of the configuration that reads it.
fn fields_read(route: &Route) -> Vec<(&'static str, RowField)> {
    let source = &route.source;
    let mapped = route.map.iter().filter_map(|map| Mapping::parse(map).ok()).flat_map(|map| map.row_fields());
    let mut read: Vec<_> = mapped.map(|field| ("map", field)).collect();
    let mut templates =
        vec![("released", &route.released), ("skip", &route.skip), ("source.record_url", &source.record_url)];
    templates.extend(route.dispatch.iter().map(|rule| ("dispatch", &rule.when)));
    let mut templates: Vec<_> = templates.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?))).collect();
    templates.extend(route.refresh.iter().map(|rule| ("refresh", &rule.keys)));
    // The expression of a split stamp is not the user's.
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
