//! `$filter`. Functions and lambdas are taken out first, and the shared parser reads the rest.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use super::field::{Field, Kind};
use super::{Failure, Outcome, Record, Set, guid};
use crate::odata::{self, parser};
use crate::{Comparison, Condition, Entity, Operand, Scalar, Type};

#[derive(Clone)]
pub(super) enum Filter {
    Compare(&'static Field, Comparison, Scalar),
    Text(&'static Field, fn(&str, &str) -> bool, String),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

impl Filter {
    pub(super) const EVERYTHING: Self = Self::All(Vec::new());

    pub(super) fn parse(text: &str, set: &Set) -> Outcome<Self> {
        let (text, calls) = extract_calls(text, set)?;
        let entity = set.fields().fold(Entity::new(set.kind), |entity, field| entity.field(field.name, field.edm()));
        let entity = (0..calls.len()).fold(entity, |entity, n| entity.field(&format!("#{n}"), Type::Boolean));
        let condition = parser::filter(&text, &entity, odata::Version::V4).map_err(Failure::bad_request)?;
        Self::of(condition, &set.fields().collect::<Vec<_>>(), &calls)
    }

    fn of(condition: Condition, fields: &[&'static Field], calls: &[Self]) -> Outcome<Self> {
        let each = |parts: Vec<_>| parts.into_iter().map(|it| Self::of(it, fields, calls)).collect::<Outcome<Vec<_>>>();
        match condition {
            Condition::All(parts) => each(parts).map(Self::All),
            Condition::Any(parts) => {
                let (is_choice, any) = (parts.len() > 1, Self::Any(each(parts)?));
                if is_choice && any.fields().len() > 1 {
                    return Err(unsupported("The 'OR' operator is not supported on distinct fields."));
                }
                Ok(any)
            }
            Condition::Compare(Operand::Field(at), comparison, Operand::Value(value)) => match fields.get(at) {
                Some(field) => Ok(Self::Compare(field, comparison, literal(field, value)?)),
                None if comparison == Comparison::Eq && value == Scalar::Boolean(true) => {
                    Ok(calls[at - fields.len()].clone())
                }
                None => Err(unsupported("A function cannot be negated.")),
            },
            _ => Err(unsupported("The filter expression is not supported.")),
        }
    }

    pub(super) fn holds(&self, record: &Record) -> bool {
        match self {
            Self::Compare(field, comparison, value) => comparison.holds(&sortable(field, record), value),
            Self::Text(field, test, part) => test(record.text(field.name), part),
            Self::All(parts) => parts.iter().all(|part| part.holds(record)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(record)),
        }
    }

    /// Whether every match has a named value in one of these fields.
    pub(super) fn pins(&self, names: &[&str]) -> bool {
        match self {
            Self::Compare(field, comparison, _) => *comparison == Comparison::Eq && names.contains(&field.name),
            Self::Text(..) => false,
            Self::All(parts) => parts.iter().any(|part| part.pins(names)),
            Self::Any(parts) => parts.iter().all(|part| part.pins(names)),
        }
    }

    fn fields(&self) -> BTreeSet<&'static str> {
        match self {
            Self::Compare(field, ..) | Self::Text(field, ..) => [field.name].into(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::fields).collect(),
        }
    }
}

pub(super) fn sortable(field: &Field, record: &Record) -> Scalar {
    match field.kind {
        Kind::Stamp => record.timestamp.clone(),
        Kind::Guid => Scalar::Text(guid::rank(record.text(field.name))),
        _ => Scalar::of_json(&record.value[field.name], field.edm(), &TimeZone::UTC),
    }
}

fn literal(field: &Field, value: Scalar) -> Outcome<Scalar> {
    match value {
        Scalar::Text(text) if field.kind == Kind::Guid => Ok(Scalar::Text(guid::rank(&text))),
        Scalar::Text(text) => stored_text(field, text).map(Scalar::Text),
        Scalar::Null => Err(unsupported("No field is ever null.")),
        value => Ok(value),
    }
}

fn stored_text(field: &Field, text: String) -> Outcome<String> {
    let invalid = |failure: Failure| Failure::new(400, "Application_FilterErrorException", failure.message);
    Ok(field.accept(&text.into()).map_err(invalid)?.as_str().unwrap_or_default().to_owned())
}

fn unsupported(message: &str) -> Failure {
    Failure::new(501, "BadRequest_MethodNotImplemented", message)
}

/// Replaces each call with the name `#n` of a boolean field.
fn extract_calls(text: &str, set: &Set) -> Outcome<(String, Vec<Filter>)> {
    let (mut plain, mut calls, mut rest) = (String::new(), Vec::new(), text);
    while let Some((open, _)) = unquoted(rest).find(|&(_, character)| character == '(') {
        let start = rest[..open].rfind([' ', '(']).map_or(0, |at| at + 1);
        if rest[..open].trim_end().ends_with(" in") {
            return Err(unsupported("The 'in' operator is not supported in this schema version."));
        }
        let name = &rest[start..open];
        if matches!(name, "" | "and" | "or" | "not") {
            plain += &rest[..=open];
            rest = &rest[open + 1..];
            continue;
        }
        let inside = &rest[open + 1..];
        let close = outermost(inside, ')').next().ok_or_else(|| Failure::bad_request("A ) is missing in $filter"))?;
        plain += &format!("{}#{}", &rest[..start], calls.len());
        calls.push(call(name, &inside[..close], set)?);
        rest = &inside[close + 1..];
    }
    Ok((plain + rest, calls))
}

fn call(name: &str, arguments: &str, set: &Set) -> Outcome<Filter> {
    let test: fn(&str, &str) -> bool = match name {
        "contains" => |text, part| text.contains(part),
        "startswith" => |text, part| text.starts_with(part),
        "endswith" => |text, part| text.ends_with(part),
        _ if name.ends_with("/any") || name.ends_with("/all") => return Ok(Filter::EVERYTHING),
        _ => return Err(unsupported(&format!("The function {name} is not supported."))),
    };
    let malformed = || Failure::bad_request(format!("{name} takes a text property and a string."));
    let (field, part) = arguments.split_once(',').ok_or_else(malformed)?;
    let field = set.field(field.trim())?;
    let part = part.trim().strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
    let part = part.filter(|it| field.edm() == Type::String && !it.replace("''", "").contains('\''));
    Ok(Filter::Text(field, test, stored_text(field, part.ok_or_else(malformed)?.replace("''", "'"))?))
}

fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut in_quotes = false;
    text.char_indices().filter(move |&(_, character)| {
        in_quotes ^= character == '\'';
        !in_quotes
    })
}

/// Where a character stands outside all quotes and parentheses.
pub(super) fn outermost(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    unquoted(text).filter_map(move |(at, character)| {
        let found = depth == 0 && character == wanted;
        depth += i32::from(character == '(') - i32::from(character == ')');
        found.then_some(at)
    })
}
