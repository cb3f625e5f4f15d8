//! Turns entity sets into routes.

use std::collections::HashSet;

use erpsync_config::system::{Changed, System};
use erpsync_config::{Scope, Template};
use erpsync_http::odata::{EntitySet, TimeKind};
use serde::Serialize;
use serde_json::Value;

use super::connection::NAME;
use super::{timestamp, yaml};
use crate::failure::{Failure, Result};

/// Leaves room in a name's 64 characters for the number that tells equal names apart.
const LONGEST_STEM: usize = 58;

#[derive(Default, Serialize)]
pub(super) struct Proposal {
    pub routes: Vec<Route>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Default, Serialize)]
pub(super) struct Route {
    pub route: String,
    pub entity: String,
    pub key: Vec<String>,
    /// One field, or a date field and a time field.
    pub changed: Vec<String>,
    pub note: Option<String>,
    /// The value of `changed` in the file, where a named system's own will not do.
    #[serde(skip)]
    stated: Option<String>,
    #[serde(skip)]
    pub timestamp_lacks_zone: bool,
}

#[derive(Serialize)]
pub(super) struct LeftOut {
    pub entity: String,
    pub reason: &'static str,
}

/// Those that any pattern names. Letter case counts only where a name is given exactly.
pub(super) fn matching<'a>(sets: &'a [EntitySet], patterns: &[String]) -> Result<Vec<&'a EntitySet>> {
    let mut chosen = HashSet::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim()) {
        let names = sets.iter().map(|set| &*set.name);
        let found: Vec<_> = match names.clone().find(|name| *name == pattern) {
            Some(exact) => vec![exact],
            None => names.clone().filter(|name| fits(&pattern.to_lowercase(), &name.to_lowercase())).collect(),
        };
        if found.is_empty() {
            let help = erpsync_config::choose_from(pattern, &names.collect::<Vec<_>>());
            return Err(Failure::wrong_call(format!("no entity set matches `{pattern}`; {help} (--list shows all)")));
        }
        chosen.extend(found);
    }
    Ok(sets.iter().filter(|set| patterns.is_empty() || chosen.contains(&*set.name)).collect())
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

impl Proposal {
    pub(super) fn new(system: &dyn System, sets: &[&EntitySet]) -> Self {
        let mut proposal = Self::default();
        let mut taken = HashSet::new();
        for set in sets {
            if let Some(reason) = why_left_out(system, set) {
                proposal.left_out.push(LeftOut { entity: set.name.clone(), reason });
                continue;
            }
            let stem = route_name(&set.name);
            let mut name = stem.clone();
            let mut number = 1;
            while !taken.insert(name.clone()) {
                number += 1;
                name = format!("{stem}-{number}");
            }
            proposal.routes.push(Route::new(name, system, set));
        }
        proposal
    }

    pub(super) fn yaml(&self) -> String {
        let left_out = |set: &LeftOut| format!("  {}\n", yaml::comment(&set.to_string()));
        let parts = self.routes.iter().map(Route::yaml).chain(self.left_out.iter().map(left_out));
        format!("routes:\n{}", parts.collect::<String>())
    }
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "`{}` is left out: {}.", self.entity, self.reason)
    }
}

fn why_left_out(system: &dyn System, set: &EntitySet) -> Option<&'static str> {
    let is_unwritable =
        |name: &String| name.trim().is_empty() || name.contains("${") || name.contains(char::is_control);
    Some(if is_unwritable(&set.name) || set.key.iter().any(is_unwritable) {
        "a configuration cannot hold its name, or its key's"
    } else if set.fields.is_empty() {
        "the document does not describe its type"
    } else if set.key.is_empty() {
        "it declares no key"
    } else if !set.key.iter().all(|key| set.fields.iter().any(|field| field.name == *key)) {
        "its key is not among its top-level fields"
    } else if !set.is_listable {
        "the service lists it only with a filter, or through another set"
    } else {
        return system.starter()?.why_unreadable(&set.name);
    })
}

/// `A_SalesOrderItem` gives `a-sales-order-item`, and `GLAccounts` gives `gl-accounts`.
fn route_name(entity: &str) -> String {
    let letters: Vec<char> = entity.chars().collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let follows_word = letters[..at].last().is_some_and(|before| !before.is_uppercase());
        if letter.is_uppercase() && (follows_word || letters.get(at + 1).is_some_and(|next| next.is_lowercase())) {
            spaced.push(' ');
        }
        spaced.push(*letter);
    }
    let spaced = Value::from(spaced);
    let slug = Template::parse("${slug(key)}").and_then(|slug| slug.text(&Scope::new().with("key", &spaced)));
    let ascii: String = slug.unwrap_or_default().chars().filter(char::is_ascii).take(LONGEST_STEM).collect();
    Some(ascii.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("entity").into()
}

impl Route {
    fn new(route: String, system: &dyn System, set: &EntitySet) -> Self {
        let bare = Self { route, entity: set.name.clone(), key: set.key.clone(), ..Self::default() };
        let standard = match system.standard_entity(&set.name).and_then(|entity| entity.changed) {
            Some(Changed::Field(field) | Changed::RowVersion(field)) => vec![field],
            Some(Changed::Split { date, time, .. }) => [date].into_iter().chain(time).collect(),
            None => Vec::new(),
        };
        let is_declared = |name: &&str| set.fields.iter().any(|field| field.name == *name);
        if !standard.is_empty() && standard.iter().all(is_declared) {
            let note = Some(format!("erpsync knows its change timestamp: {}.", standard.join(" and ")));
            return Self { changed: standard.into_iter().map(str::to_owned).collect(), note, ..bare };
        }
        let choice = if system.starter().is_none_or(|starter| starter.trusts_timestamp_names()) {
            timestamp::choose(set)
        } else {
            timestamp::Choice { field: None, note: Some(timestamp::lacking(set)) }
        };
        let chosen = choice.field.map(|field| field.name.clone());
        Self {
            stated: chosen.as_deref().map(yaml::scalar).or((!standard.is_empty()).then(|| "none".into())),
            changed: chosen.into_iter().collect(),
            note: choice.note,
            timestamp_lacks_zone: choice.field.is_some_and(|field| field.time != Some(TimeKind::Moment)),
            ..bare
        }
    }

    fn yaml(&self) -> String {
        let key = match &self.key[..] {
            [only] if !only.contains(',') => yaml::scalar(only),
            fields => yaml::list(fields),
        };
        let lines =
            [format!("connection: {NAME}"), format!("entity: {}", yaml::scalar(&self.entity)), format!("key: {key}")]
                .into_iter()
                .chain(self.stated.iter().map(|timestamp| format!("changed: {timestamp}")))
                .chain(self.note.as_deref().map(yaml::comment));
        let source: String = lines.map(|line| format!("      {line}\n")).collect();
        format!("  {}:\n    source:\n{source}", yaml::scalar(&self.route))
    }
}
