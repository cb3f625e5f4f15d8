//! The Service Layer's `$filter`. Unlike standard OData it quotes dates and times, and knows enums.

use serde_json::Value;

use super::{Field, Kind, SetSchema, date, member, scalar, time};
use crate::odata::parser::{comparison, tokens};
use crate::{Comparison, Scalar};

const MAX_DEPTH: usize = 100;

pub(super) enum Filter<'a> {
    Compare(&'a Field, Comparison, Scalar),
    Text(&'a Field, fn(&str, &str) -> bool, String),
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
}

impl<'a> Filter<'a> {
    pub(super) fn parse(text: &'a str, shape: &'a SetSchema, ignores_case: bool) -> Result<Self, String> {
        let mut parser = Parser { tokens: tokens(text).into_iter().peekable(), shape, ignores_case };
        let filter = parser.disjunction(0)?;
        parser.tokens.next().map_or(Ok(filter), |token| Err(format!("Unexpected {token}")))
    }

    pub(super) fn holds(&self, row: &Value, ignores_case: bool) -> bool {
        let read = |field: &Field| comparable(&field.kind, scalar(&row[&field.name]), ignores_case);
        match self {
            Self::Compare(field, comparison, value) => comparison.holds(&read(field), value),
            Self::Text(field, test, part) => matches!(read(field), Scalar::Text(text) if test(&text, part)),
            Self::All(parts) => parts.iter().all(|part| part.holds(row, ignores_case)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(row, ignores_case)),
            Self::Not(inner) => !inner.holds(row, ignores_case),
        }
    }

    /// A value of the field at or below that of every match, for a scan to start from.
    pub(super) fn floor(&self, name: &str) -> Scalar {
        let floor = match self {
            Self::Compare(field, Comparison::Eq | Comparison::Gt | Comparison::Ge, value) if field.name == name => {
                Some(value.clone())
            }
            Self::All(parts) => parts.iter().map(|part| part.floor(name)).max(),
            Self::Any(parts) => parts.iter().map(|part| part.floor(name)).min(),
            _ => None,
        };
        floor.unwrap_or(Scalar::Null)
    }
}

/// Of a time, only hours and minutes count.
fn comparable(kind: &Kind, value: Scalar, ignores_case: bool) -> Scalar {
    match (kind, value) {
        (Kind::Time, Scalar::Text(time)) => Scalar::Text(time.chars().take(5).collect()),
        (Kind::Text(_), Scalar::Text(text)) if ignores_case => Scalar::Text(text.to_lowercase()),
        (_, value) => value,
    }
}

fn literal(token: &str, field: &Field) -> Result<Scalar, String> {
    let quoted = |prefix: &str| {
        let inner = token.strip_prefix(prefix).unwrap_or(token).strip_prefix('\'')?.strip_suffix('\'')?;
        (!inner.replace("''", "").contains('\'')).then(|| inner.replace("''", "'"))
    };
    let value = match &field.kind {
        _ if token == "null" => Some(Scalar::Null),
        Kind::Int | Kind::Double => token.parse().ok().map(Scalar::Number),
        Kind::Text(_) => quoted("").map(Scalar::Text),
        Kind::Date => quoted("datetime").and_then(|it| date(&it)).map(|date| Scalar::Text(date.to_string())),
        Kind::Time => quoted("").and_then(|it| time(&it)).map(|time| Scalar::Text(time.to_string())),
        Kind::Enum(_, members) => quoted("").and_then(|it| member(members, &it)).map(|it| Scalar::Text(it.into())),
        Kind::Rows(..) => None,
    };
    value.ok_or_else(|| format!("{token} is not a valid value for property '{}'", field.name))
}

struct Parser<'a> {
    tokens: std::iter::Peekable<std::vec::IntoIter<&'a str>>,
    shape: &'a SetSchema,
    ignores_case: bool,
}

impl<'a> Parser<'a> {
    fn disjunction(&mut self, depth: usize) -> Result<Filter<'a>, String> {
        let mut alternatives = Vec::new();
        let mut parts = vec![self.term(depth)?];
        while let Some(joint) = self.tokens.next_if(|token| matches!(*token, "and" | "or")) {
            if joint == "or" {
                alternatives.push(Filter::All(std::mem::take(&mut parts)));
            }
            parts.push(self.term(depth)?);
        }
        alternatives.push(Filter::All(parts));
        Ok(Filter::Any(alternatives))
    }

    fn term(&mut self, depth: usize) -> Result<Filter<'a>, String> {
        match self.next()? {
            _ if depth > MAX_DEPTH => Err("The filter nests too deeply".into()),
            "not" => Ok(Filter::Not(Box::new(self.term(depth + 1)?))),
            "(" => {
                let inner = self.disjunction(depth + 1)?;
                self.tokens.next_if_eq(&")").map(|_| inner).ok_or("A ) is missing".into())
            }
            name if self.tokens.next_if_eq(&"(").is_some() => self.function(name),
            name => {
                let field = self.shape.field(name)?;
                let word = self.next()?;
                let comparison = comparison(word).ok_or_else(|| format!("Invalid operator '{word}'"))?;
                let value = literal(self.next()?, field)?;
                Ok(Filter::Compare(field, comparison, comparable(&field.kind, value, self.ignores_case)))
            }
        }
    }

    fn function(&mut self, name: &str) -> Result<Filter<'a>, String> {
        let test: fn(&str, &str) -> bool = match name {
            "startswith" => |text, part| text.starts_with(part),
            "endswith" => |text, part| text.ends_with(part),
            "contains" | "substringof" => |text, part| text.contains(part),
            _ => return Err(format!("Not supported function '{name}'")),
        };
        let [first, ",", second, ")"] = [self.next()?, self.next()?, self.next()?, self.next()?] else {
            return Err(format!("{name} takes two arguments"));
        };
        let (property, part) = if name == "substringof" { (second, first) } else { (first, second) };
        let field = self.shape.field(property)?;
        match comparable(&field.kind, literal(part, field)?, self.ignores_case) {
            Scalar::Text(part) => Ok(Filter::Text(field, test, part)),
            _ => Err(format!("{name} takes text")),
        }
    }

    fn next(&mut self) -> Result<&'a str, String> {
        self.tokens.next().ok_or("The filter ends too soon".into())
    }
}
