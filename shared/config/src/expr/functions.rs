//! The built-in functions.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use bigdecimal::BigDecimal;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use serde_json::Value;

use super::budget::Budget;
use super::related::{Related, Relation};
use super::value::{display, list, member, text};
use super::{ExprError, Result, dates, number, operators};
use crate::suggest;

pub(super) type Arguments<'a> = [Cow<'a, Value>];
type Compute = fn(&Arguments, &mut Budget) -> Result<Value>;

#[derive(Debug)]
enum Body {
    Compute(Compute),
    Related(Relation),
}

#[derive(Debug)]
pub(super) struct Function {
    /// How it is called. Arguments from a `[` on may be left out.
    usage: &'static str,
    /// Whether a null first argument gives null, without running the body.
    passes_null: bool,
    body: Body,
}

const fn passing_null(usage: &'static str, body: Compute) -> Function {
    Function { usage, passes_null: true, body: Body::Compute(body) }
}

const fn taking_null(usage: &'static str, body: Compute) -> Function {
    Function { usage, passes_null: false, body: Body::Compute(body) }
}

const fn reading_routes(usage: &'static str, relation: Relation) -> Function {
    Function { usage, passes_null: false, body: Body::Related(relation) }
}

static FUNCTIONS: &[Function] = &[
    passing_null("round(number[, places])", round),
    passing_null("number(value)", to_number),
    passing_null("text(value)", |args, budget| budget.text(display(&args[0]))),
    taking_null("len(value)", len),
    passing_null("lower(text)", |args, budget| budget.text(text(&args[0])?.to_lowercase())),
    passing_null("upper(text)", |args, budget| budget.text(text(&args[0])?.to_uppercase())),
    passing_null("trim(text)", |args, budget| budget.text(text(&args[0])?.trim())),
    passing_null("replace(text, old, new)", replace),
    passing_null("slice(value, start[, end])", slice),
    passing_null("split(text, separator)", split),
    passing_null("join(list, separator)", join),
    passing_null("slug(text)", |args, budget| budget.text(slug(&text(&args[0])?))),
    passing_null("enum_name(text)", |args, budget| budget.text(enum_name(&text(&args[0])?))),
    taking_null("contains(whole, part)", |args, budget| Ok(operators::contains(&args[0], &args[1], budget)?.into())),
    taking_null("starts_with(text, start)", starts_with),
    passing_null("first(list)", |args, budget| budget.copy(list(&args[0])?.first().unwrap_or(&Value::Null))),
    taking_null("sum(list)", sum),
    passing_null("pluck(list, field)", pluck),
    passing_null("find(list, field, value)", find),
    taking_null("json(value)", |args, budget| budget.text(args[0].to_string())),
    passing_null("base64url(text)", |args, budget| budget.text(URL_SAFE.encode(&*text(&args[0])?))),
    passing_null("datetime(value[, month, day, hour, minute, second, microsecond])", dates::datetime),
    passing_null("format_date(value, format[, zone])", dates::format_date),
    reading_routes("link(route, key[, remembered])", Relation::Link),
    reading_routes("links(route, keys[, remembered])", Relation::Links),
    reading_routes("lookup(route, key)", Relation::Lookup),
];

impl Function {
    pub(super) fn named(name: &str) -> Result<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name() == name).ok_or_else(|| {
            let names: Vec<_> = FUNCTIONS.iter().map(Self::name).collect();
            ExprError::new(format!("there is no function `{name}`")).with_help(suggest::choose_from(name, &names))
        })
    }

    pub(super) fn relation(&self) -> Option<Relation> {
        if let Body::Related(relation) = self.body { Some(relation) } else { None }
    }

    pub(super) fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or_default()
    }

    pub(super) fn check_count(&self, count: usize) -> Result<()> {
        let required = self.usage.split('[').next().unwrap_or_default();
        if (required.split(',').count()..=self.usage.split(',').count()).contains(&count) {
            return Ok(());
        }
        let plural = if count == 1 { "" } else { "s" };
        Err(ExprError::new(format!("`{}` does not take {count} argument{plural}", self.name()))
            .with_help(format!("write `{}`", self.usage)))
    }

    pub(super) fn call(
        &self,
        arguments: &Arguments,
        related: Option<&dyn Related>,
        budget: &mut Budget,
    ) -> Result<Value> {
        if self.passes_null && arguments[0].is_null() {
            return Ok(Value::Null);
        }
        arguments.iter().try_for_each(|argument| budget.scan(argument))?;
        let value = match self.body {
            Body::Compute(compute) => compute(arguments, budget),
            Body::Related(relation) => relation.call(related, arguments, budget),
        };
        value.map_err(|error| error.in_function(self.name()))
    }
}

fn round(args: &Arguments, _: &mut Budget) -> Result<Value> {
    let places = args.get(1).map_or(Ok(0), |places| number::whole(places))?;
    number::to_value(number::round(&number::read(&args[0])?, places)?)
}

fn to_number(args: &Arguments, _: &mut Budget) -> Result<Value> {
    match &*args[0] {
        Value::String(text) if text.trim().is_empty() => Ok(Value::Null),
        Value::Bool(flag) => Ok(u8::from(*flag).into()),
        other => number::to_value(number::read(other)?),
    }
}

fn len(args: &Arguments, _: &mut Budget) -> Result<Value> {
    Ok(Value::from(match &*args[0] {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        scalar => display(scalar).chars().count(),
    }))
}

fn not_empty(value: &Value) -> Result<Cow<'_, str>> {
    let sought = text(value)?;
    if sought.is_empty() { Err(ExprError::new("the text to look for is empty")) } else { Ok(sought) }
}

fn replace(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    let (whole, old, new) = (text(&args[0])?, not_empty(&args[1])?, text(&args[2])?);
    budget.allocate(whole.matches(&*old).count().saturating_mul(new.len()).saturating_add(whole.len()))?;
    Ok(whole.replace(&*old, &new).into())
}

fn slice(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    let range = |length: usize| {
        let position = |value: &Value| {
            let index: isize = number::whole(value)?;
            Ok(usize::try_from(index).map_or(length.saturating_add_signed(index), |index| index.min(length)))
        };
        let start = position(&args[1])?;
        Ok(start..args.get(2).map_or(Ok(length), |end| position(end))?.max(start))
    };
    if let Value::Array(items) = &*args[0] {
        return items[range(items.len())?].iter().map(|item| budget.copy(item)).collect();
    }
    let whole = text(&args[0])?;
    let range = range(whole.chars().count())?;
    budget.text(whole.chars().take(range.end).skip(range.start).collect::<String>())
}

fn split(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    let (whole, separator) = (text(&args[0])?, not_empty(&args[1])?);
    if whole.is_empty() {
        return Ok(Value::Array(Vec::new()));
    }
    whole.split(&*separator).map(|part| budget.text(part)).collect()
}

fn items<'a>(value: &'a Value, budget: &mut Budget) -> Result<&'a [Value]> {
    let items = list(value)?;
    budget.step(items.len())?;
    Ok(items)
}

fn join(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    let separator = text(&args[1])?;
    let parts = items(&args[0], budget)?.iter().filter(|item| !item.is_null()).map(text).collect::<Result<Vec<_>>>()?;
    parts.iter().try_for_each(|part| budget.allocate(part.len() + separator.len()))?;
    Ok(parts.join(&separator).into())
}

/// Decodes XML name escapes: some OData services spell a space in an enumeration's member as `_x0020_`.
fn enum_name(mut text: &str) -> String {
    let mut name = String::new();
    while let Some((before, after)) = text.split_once("_x") {
        let escape = after.split_at_checked(4).filter(|(digits, _)| digits.bytes().all(|it| it.is_ascii_hexdigit()));
        let decoded = escape.and_then(|(digits, rest)| {
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?.to_string(), rest.strip_prefix('_')?))
        });
        let (part, rest) = decoded.unwrap_or_else(|| ("_x".into(), after));
        name.extend([before, &part]);
        text = rest;
    }
    name + text
}

fn slug(text: &str) -> String {
    let mut plain = String::new();
    for character in DecomposingNormalizerBorrowed::new_nfkd().normalize(text).to_lowercase().chars() {
        match character {
            '\u{300}'..='\u{36f}' if plain.ends_with(|base: char| base.is_ascii()) => {}
            // Latin letters that Unicode does not split into a base and an accent.
            'ß' => plain.push_str("ss"),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            'þ' => plain.push_str("th"),
            'ø' => plain.push('o'),
            'đ' | 'ð' => plain.push('d'),
            'ł' => plain.push('l'),
            'ı' => plain.push('i'),
            other => plain.push(other),
        }
    }
    let composed = ComposingNormalizerBorrowed::new_nfc().normalize(&plain);
    let words = composed.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}

fn starts_with(args: &Arguments, _: &mut Budget) -> Result<Value> {
    let both_given = !args[0].is_null() && !args[1].is_null();
    Ok(Value::Bool(both_given && text(&args[0])?.starts_with(&*text(&args[1])?)))
}

fn sum(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    let mut terms = items(&args[0], budget)?.iter().filter(|item| !item.is_null());
    number::to_value(terms.try_fold(BigDecimal::from(0), |total, term| number::add(total, number::read(term)?))?)
}

fn pluck(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    items(&args[0], budget)?.iter().map(|item| budget.copy(member(item, &args[1])?)).collect()
}

fn find(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    for item in list(&args[0])? {
        if operators::equal(member(item, &args[1])?, &args[2], budget)? {
            return budget.copy(item);
        }
    }
    Ok(Value::Null)
}
