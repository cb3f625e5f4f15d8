//! Holds the answer to `find` against what was looked up.

use erpsync_config::{Reads, Scope};
use erpsync_core::connector::Outgoing;
use serde_json::Value;

use super::request::Request;
use crate::json;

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
        let is_confirmed = |found: &&Value| self.fields.iter().all(|(name, value)| self.agrees(found, name, value));
        let confirmed: Vec<_> = matches.iter().filter(is_confirmed).collect();
        if confirmed.is_empty() {
            return Err(format!(
                "the answer holds only other records, with another `{field}` than the one looked up; \
                 have `find` use a filter that the target applies exactly"
            ));
        }
        Ok(confirmed)
    }

    fn differing_field(&self, found: &Value) -> Option<&str> {
        let is_comparable = |name: &str| {
            // A target's own `id` has nothing to do with the payload's, unless `find` filters by it.
            found.get(name).is_some_and(|held| !held.is_object() && !held.is_array())
                && (name != "id" || self.find.names("id"))
        };
        let mut fields = self.fields.iter();
        fields.find(|(name, value)| is_comparable(name) && !self.agrees(found, name, value)).map(|(name, _)| &**name)
    }

    /// The value may be in a field of another name, as with `?reference=${payload.code}`.
    fn agrees(&self, found: &Value, name: &str, value: &Value) -> bool {
        let mut members = found.as_object().into_iter().flatten();
        members.any(|(own, held)| (own == name || self.find.names(own)) && is_same(value, held))
    }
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
