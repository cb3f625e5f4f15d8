//! `searchCriteria` and `fields`.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use serde_json::{Map, Value, json};

use super::{Call, Error, Outcome, decimal, list};
use crate::{Scalar, plain_text};

const CONDITIONS: &str = "eq neq gt gteq lt lteq in nin like nlike null notnull from to finset nfinset moreq";

type Settings<'a> = BTreeMap<String, &'a str>;

#[derive(Default)]
struct Criteria<'a> {
    groups: BTreeMap<String, BTreeMap<String, Settings<'a>>>,
    orders: BTreeMap<String, Settings<'a>>,
    page_size: Option<usize>,
    page: Option<usize>,
}

impl<'a> Criteria<'a> {
    fn parse(query: &'a [(String, String)]) -> Outcome<Self> {
        let mut found = None::<Self>;
        for (name, value) in query {
            let plain = name.replace(['_', ']'], "").to_ascii_lowercase();
            let parts: Vec<_> = plain.split('[').collect();
            let ["searchcriteria", parts @ ..] = &parts[..] else { continue };
            let criteria = found.get_or_insert_default();
            let count = || value.parse().map_err(|_| Error::invalid("\"%1\" is not an int.").with(json!([value])));
            match *parts {
                [] => {}
                ["pagesize"] => criteria.page_size = Some(count()?).filter(|&size| size > 0),
                ["currentpage"] => criteria.page = Some(count()?),
                ["sortorders", index, key @ ("field" | "direction")] => {
                    criteria.orders.entry(index.into()).or_default().insert(key.into(), value);
                }
                ["filtergroups", group, "filters", index, key @ ("field" | "value" | "conditiontype")] => {
                    let filters = criteria.groups.entry(group.into()).or_default();
                    filters.entry(index.into()).or_default().insert(key.into(), value);
                }
                _ => return Err(Error::invalid("\"%fieldName\" is not supported.").with(json!({"fieldName": name}))),
            }
        }
        found.ok_or_else(|| Error::required("searchCriteria"))
    }
}

struct Filter<'a> {
    field: &'a str,
    condition: &'a str,
    value: &'a str,
    /// Each as text and as a number, because the column decides how it is compared.
    operands: Vec<(Scalar, Scalar)>,
}

impl<'a> Filter<'a> {
    fn new(field: &'a str, settings: &Settings<'a>) -> Outcome<Self> {
        let condition = settings.get("conditiontype").copied().unwrap_or("eq");
        if !CONDITIONS.split(' ').any(|known| known == condition) {
            return Err(Error::internal());
        }
        let value = settings.get("value").copied().unwrap_or_default();
        let parts = if matches!(condition, "in" | "nin") { value.split(',').collect() } else { vec![value] };
        let operand = |part: &str| {
            let moment = part.parse::<DateTime>().ok().filter(|_| field.ends_with("_at"));
            let text = moment.map_or_else(|| part.to_lowercase(), |moment| moment.strftime("%F %T").to_string());
            (Scalar::Text(text), Scalar::Number(decimal(&part.into()).unwrap_or_default()))
        };
        Ok(Self { field, condition, value, operands: parts.into_iter().map(operand).collect() })
    }

    fn admits(&self, stored: &Value) -> bool {
        if stored.is_null() {
            return self.condition == "null";
        }
        let own = comparable(stored);
        let numeric = matches!(own, Scalar::Number(_));
        let mut orderings = self.operands.iter().map(|(text, number)| own.cmp(if numeric { number } else { text }));
        match self.condition {
            "eq" | "in" => orderings.any(|it| it.is_eq()),
            "neq" | "nin" => orderings.all(|it| it.is_ne()),
            "gt" => orderings.any(|it| it.is_gt()),
            "lt" => orderings.any(|it| it.is_lt()),
            "gteq" | "from" | "moreq" => orderings.any(|it| it.is_ge()),
            "lteq" | "to" => orderings.any(|it| it.is_le()),
            "like" | "nlike" => {
                like(&plain_text(stored).to_lowercase(), &self.value.to_lowercase()) == (self.condition == "like")
            }
            "finset" | "nfinset" => {
                plain_text(stored).split(',').any(|member| member == self.value) == (self.condition == "finset")
            }
            condition => condition == "notnull",
        }
    }
}

fn comparable(value: &Value) -> Scalar {
    match value {
        Value::Null => Scalar::Null,
        Value::Bool(flag) => Scalar::Number(u8::from(*flag).into()),
        Value::Number(_) => {
            Scalar::Number(value.as_u64().map(Into::into).or_else(|| decimal(value)).unwrap_or_default())
        }
        _ => Scalar::Text(plain_text(value).to_lowercase()),
    }
}

fn like(text: &str, pattern: &str) -> bool {
    let (mut letters, mut rest) = (text.chars(), pattern.chars());
    match rest.next() {
        None => text.is_empty(),
        Some('%') => (0..=text.len()).filter_map(|at| text.get(at..)).any(|tail| like(tail, rest.as_str())),
        Some('_') => letters.next().is_some() && like(letters.as_str(), rest.as_str()),
        Some('\\') => letters.next() == rest.next().or(Some('\\')) && like(letters.as_str(), rest.as_str()),
        wanted => letters.next() == wanted && like(letters.as_str(), rest.as_str()),
    }
}

/// Searches records that are stored as they are shown. `columns` is separated by spaces.
pub(super) fn search_records<'a>(call: &Call, rows: impl Iterator<Item = &'a Value>, columns: &str) -> Outcome {
    let known = |field: &str| columns.split_whitespace().any(|column| column == field);
    search(call, rows, known, |row, field| &row[field], Value::clone)
}

pub(super) fn search<'a, T: 'a>(
    call: &Call,
    rows: impl Iterator<Item = &'a T>,
    known: impl Fn(&str) -> bool,
    value: impl Fn(&'a T, &str) -> &'a Value,
    render: impl Fn(&T) -> Value,
) -> Outcome {
    let criteria = Criteria::parse(&call.query)?;
    let check = |field: Option<&&str>| match field.copied().unwrap_or_default() {
        field if known(field) => Ok(()),
        field => Err(Error::invalid("The \"%1\" attribute name is invalid.").with(json!([field]))),
    };
    let limits = call.options.input_limits;
    if let Some(limits) = limits.filter(|limits| criteria.page_size > Some(limits.page_size)) {
        return Err(Error::invalid("Maximum SearchCriteria pageSize is %max").with(json!({"max": limits.page_size})));
    }
    let mut rows: Vec<_> = rows.collect();
    let mut groups = Vec::new();
    for group in criteria.groups.values() {
        let filters = group.values().map(|it| check(it.get("field")).and_then(|()| Filter::new(it["field"], it)));
        let filters = filters.collect::<Outcome<Vec<_>>>()?;
        rows.retain(|row| filters.iter().any(|filter| filter.admits(value(row, filter.field))));
        let echo =
            filters.iter().map(|it| json!({"field": it.field, "value": it.value, "condition_type": it.condition}));
        groups.push(json!({"filters": echo.collect::<Value>()}));
    }
    for order in criteria.orders.values().rev() {
        check(order.get("field"))?;
        let key = |row: &&'a T| comparable(value(row, order["field"]));
        match order.get("direction").map_or("DESC".into(), |it| it.to_ascii_uppercase()).as_str() {
            "ASC" => rows.sort_by_cached_key(key),
            "DESC" => rows.sort_by_cached_key(|row| std::cmp::Reverse(key(row))),
            other => return Err(Error::invalid("The sort order %1 is neither ASC nor DESC.").with(json!([other]))),
        }
    }
    let size = criteria.page_size.or(limits.map(|limits| limits.default_page_size)).unwrap_or(usize::MAX).max(1);
    let last = if call.options.repeat_last_page { rows.len().div_ceil(size) } else { usize::MAX };
    let skipped = criteria.page.unwrap_or(1).min(last).saturating_sub(1).saturating_mul(size);
    let items: Value = rows.iter().skip(skipped).take(size).map(|row| render(row)).collect();
    let mut echo = json!({"filter_groups": groups});
    super::input::merge(&mut echo, &json!({"page_size": criteria.page_size, "current_page": criteria.page}));
    Ok(json!({"items": items, "search_criteria": echo, "total_count": rows.len()}))
}

/// Applies `fields=items[a,b],total_count`, which turns an empty list into null.
pub(super) fn trim(value: &Value, fields: &str) -> Value {
    if value.is_array() {
        let elements = list(value).iter().map(|element| trim(element, fields));
        return if list(value).is_empty() { Value::Null } else { elements.collect() };
    }
    let mut depth = 0;
    let outer_comma = |c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    };
    let mut kept = Map::new();
    for field in fields.split(outer_comma) {
        let (name, inner) = field.split_once('[').map_or((field, None), |(name, rest)| (name, rest.strip_suffix(']')));
        if let Some(member) = value.get(name) {
            kept.insert(name.into(), inner.map_or_else(|| member.clone(), |inner| trim(member, inner)));
        }
    }
    kept.into()
}
