//! Verifies that the records which `find` returns match the values that were looked up.

use erpsync_config::{Reads, Scope};
use serde_json::Value;

use super::request::Request;
use crate::{Outgoing, json};

pub(super) struct Lookup<'a> {
    find: &'a Request,
    payload: &'a Value,
    /// The fields of the payload that `find` reads.
    fields: Vec<(String, &'a Value)>,
    /// Those fields' values, and all that `find` computes from the record.
    values: Vec<Value>,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(find: &'a Request, record: Outgoing<'a>, scope: &Scope) -> Self {
        let names = match find.reads("payload") {
            Reads::Fields(names) => names,
            Reads::Whole => Default::default(),
        };
        let field = |name: String| record.payload.get(&name).filter(|value| names_something(value)).map(|v| (name, v));
        let fields: Vec<_> = names.into_iter().filter_map(field).collect();
        let mut values = find.lookup_values(scope);
        values.extend(fields.iter().map(|(_, value)| (*value).clone()));
        values.extend(find.reads("key").is_used().then(|| record.key.as_str().into()));
        values.retain(names_something);
        Self { find, payload: record.payload, fields, values }
    }

    /// Whether an answer that is no list is the record, and not an envelope around a list.
    pub(super) fn is_shown_by(&self, answer: &Value) -> bool {
        let is_looked_up = |held: &Value| self.values.iter().any(|value| is_same(value, held));
        let Some(members) = answer.as_object() else { return is_looked_up(answer) };
        // An envelope may repeat the query, or have a page number that equals the value by chance.
        let has_empty_list = members.values().any(|member| member.as_array().is_some_and(Vec::is_empty));
        let is_of_record = |name: &str| name == "id" || self.payload.get(name).is_some();
        members.iter().any(|(name, held)| is_looked_up(held) && (!has_empty_list || is_of_record(name)))
    }

    /// The matches without those that plainly are other records.
    ///
    /// Other records alone do not prove this one absent, since they may be one page of an unfiltered list.
    pub(super) fn sift<'m>(&self, matches: &'m [Value]) -> Result<Vec<&'m Value>, String> {
        let Some(field) = matches.iter().find_map(|found| self.differing_field(found)) else {
            return Ok(matches.iter().collect());
        };
        let is_confirmed = |found: &&Value| {
            let agrees =
                |(name, value): &(String, &Value)| self.agrees(&self.fields_as_deep_as(found, name), name, value);
            self.differing_field(found).is_none() && self.fields.iter().all(agrees)
        };
        let confirmed: Vec<_> = matches.iter().filter(is_confirmed).collect();
        if confirmed.is_empty() {
            return Err(format!(
                "the answer holds only other records, with another `{field}` than the one looked up; \
                 have `find` use a filter that the target applies exactly"
            ));
        }
        Ok(confirmed)
    }

    fn differing_field<'m>(&self, found: &'m Value) -> Option<&'m str> {
        let by_name = self.fields.iter().find_map(|(name, value)| {
            let held = self.fields_as_deep_as(found, name);
            let (own, _) = held.iter().find(|(own, _)| self.is_comparable(own, name))?;
            (!self.agrees(&held, name, value)).then_some(*own)
        });
        by_name.or_else(|| self.loosely_matching_field(found))
    }

    /// A field that `find` filters by, and that holds a looked-up value only as a part, as `A10` does `A1`.
    fn loosely_matching_field<'m>(&self, found: &'m Value) -> Option<&'m str> {
        let fields: Vec<_> = levels(found).into_iter().flatten().collect();
        let is_held = |value: &&Value| fields.iter().any(|(own, held)| *own != "id" && is_same(value, held));
        let text = |value: &Value| json::plain(value).trim().to_lowercase();
        self.values.iter().filter(|value| !is_held(value)).find_map(|value| {
            let is_loose = |held: &Value| !held.is_null() && !is_same(value, held) && text(held).contains(&text(value));
            fields.iter().find(|(own, held)| self.find.names(own) && is_loose(held)).map(|(own, _)| *own)
        })
    }

    /// A target's own `id` has nothing to do with the payload's, unless `find` filters by it.
    fn is_comparable(&self, own: &str, name: &str) -> bool {
        own.eq_ignore_ascii_case(name) && (!name.eq_ignore_ascii_case("id") || self.find.names(own))
    }

    /// The fields down to the first level that has this one. Deeper ones of that name are of related records.
    fn fields_as_deep_as<'m>(&self, found: &'m Value, name: &str) -> Vec<Field<'m>> {
        let mut levels = levels(found);
        let depth = levels.iter().position(|level| level.iter().any(|(own, _)| self.is_comparable(own, name)));
        levels.truncate(depth.map_or(usize::MAX, |depth| depth + 1));
        levels.concat()
    }

    /// The value may be in a field of another name, as with `?reference=${payload.code}`.
    fn agrees(&self, held: &[Field<'_>], name: &str, value: &Value) -> bool {
        held.iter().any(|(own, held)| (own.eq_ignore_ascii_case(name) || self.find.names(own)) && is_same(value, held))
    }
}

type Field<'a> = (&'a str, &'a Value);

/// A record's scalar fields, level by level. A list counts only with entries such as `{key: sku, value: A1}`.
fn levels(record: &Value) -> Vec<Vec<Field<'_>>> {
    let (mut levels, mut objects) = (Vec::new(), vec![record]);
    while !objects.is_empty() {
        let mut fields = Vec::new();
        for (name, value) in std::mem::take(&mut objects).into_iter().filter_map(Value::as_object).flatten() {
            match value {
                Value::Object(_) => objects.push(value),
                Value::Array(entries) => fields.extend(entries.iter().filter_map(named_value)),
                scalar => fields.push((name.as_str(), scalar)),
            }
        }
        levels.push(fields);
    }
    levels
}

fn named_value(entry: &Value) -> Option<Field<'_>> {
    let name = ["attribute_code", "key", "name"].iter().find_map(|label| entry[label].as_str())?;
    Some((name, entry.get("value").filter(|value| !value.is_object() && !value.is_array())?))
}

fn names_something(value: &Value) -> bool {
    value.is_number() || value.is_boolean() || value.as_str().is_some_and(|text| !text.is_empty())
}

/// Targets change letter case and outer blanks, and drop the idle zeros of what they store as a number.
fn is_same(value: &Value, held: &Value) -> bool {
    let as_number = value.is_number() || held.is_number();
    let text = |value: &Value| {
        let text = json::plain(value).trim().to_lowercase();
        if !as_number || text.is_empty() {
            return text;
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
    };
    !held.is_null() && text(value) == text(held)
}
