//! `$filter`, `$orderby` and key predicates, checked against an entity.

use super::{Version, literal};
use crate::{Comparison, Condition, Entity, Operand, Scalar, Type};

const MAX_DEPTH: usize = 100;

pub(crate) fn filter(text: &str, entity: &Entity, version: Version) -> Result<Condition, String> {
    let mut parser = Parser { tokens: tokens(text), at: 0, entity, version };
    let condition = parser.disjunction(0)?;
    match parser.peek() {
        None => Ok(condition),
        Some(token) => Err(format!("Unexpected {token} in $filter")),
    }
}

pub(crate) fn order_by(text: &str, entity: &Entity) -> Result<Vec<(usize, bool)>, String> {
    let item = |item: &str| match item.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | [name, "asc"] => Ok((entity.position(name)?, false)),
        [name, "desc"] => Ok((entity.position(name)?, true)),
        _ => Err(format!("Unexpected '{item}' in $orderby")),
    };
    text.split(',').map(item).collect()
}

/// Reads what stands between the parentheses of `Items('A')` or `Lines(Order=1,Line=2)`.
pub(crate) fn key(text: &str, entity: &Entity, version: Version) -> Result<Vec<Scalar>, String> {
    let tokens = tokens(text);
    let parts: Vec<_> = tokens.split(|token| *token == ",").collect();
    if parts.len() != entity.key_len {
        return Err(format!("The key of {} has {} properties", entity.name, entity.key_len));
    }
    let value = |(name, kind): &(String, Type)| {
        let given = parts.iter().find_map(|part| match part {
            [value] if entity.key_len == 1 => Some(value),
            [named, "=", value] if named == name => Some(value),
            _ => None,
        });
        literal::parse(given.ok_or_else(|| format!("The key lacks {name}"))?, *kind, version, &entity.zone)
    };
    entity.fields[..entity.key_len].iter().map(value).collect()
}

/// Splits at spaces and punctuation outside quotes. A doubled quote leaves and re-enters its text.
pub(crate) fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let (mut start, mut in_quotes) = (0, false);
    for (at, character) in text.char_indices() {
        in_quotes ^= character == '\'';
        if !in_quotes && " \t(),=".contains(character) {
            tokens.extend([&text[start..at], text[at..=at].trim()]);
            start = at + 1;
        }
    }
    tokens.push(&text[start..]);
    tokens.retain(|token| !token.is_empty());
    tokens
}

struct Parser<'a> {
    tokens: Vec<&'a str>,
    at: usize,
    entity: &'a Entity,
    version: Version,
}

impl<'a> Parser<'a> {
    fn disjunction(&mut self, depth: usize) -> Result<Condition, String> {
        let mut parts = vec![self.conjunction(depth)?];
        while self.eat("or") {
            parts.push(self.conjunction(depth)?);
        }
        Ok(Condition::Any(parts))
    }

    fn conjunction(&mut self, depth: usize) -> Result<Condition, String> {
        let mut parts = vec![self.comparison(depth)?];
        while self.eat("and") {
            parts.push(self.comparison(depth)?);
        }
        Ok(Condition::All(parts))
    }

    fn comparison(&mut self, depth: usize) -> Result<Condition, String> {
        let Some(comparison) = self.tokens.get(self.at + 1).and_then(|word| comparison(word)) else {
            return self.boolean(depth);
        };
        let (left, _, right) = (self.next()?, self.next()?, self.next()?);
        let field = self.entity.position(left).or_else(|error| self.entity.position(right).map_err(|_| error))?;
        let kind = self.entity.fields[field].1;
        Ok(Condition::Compare(self.operand(left, kind)?, comparison, self.operand(right, kind)?))
    }

    /// `not` binds tighter than a comparison, so `not Code eq 'A'` is an error.
    fn boolean(&mut self, depth: usize) -> Result<Condition, String> {
        if depth > MAX_DEPTH {
            return Err(format!("$filter nests deeper than {MAX_DEPTH}"));
        }
        match self.next()? {
            "not" => Ok(Condition::Not(Box::new(self.boolean(depth + 1)?))),
            "(" => {
                let inner = self.disjunction(depth + 1)?;
                if self.eat(")") { Ok(inner) } else { Err("A ) is missing in $filter".into()) }
            }
            name if self.peek() == Some("(") => Err(format!("The function {name} is not supported")),
            token => {
                let operand = self.operand(token, Type::Boolean)?;
                Ok(Condition::Compare(operand, Comparison::Eq, Operand::Value(Scalar::Boolean(true))))
            }
        }
    }

    fn operand(&self, token: &str, kind: Type) -> Result<Operand, String> {
        let Ok(field) = self.entity.position(token) else {
            return literal::parse(token, kind, self.version, &self.entity.zone).map(Operand::Value);
        };
        let own = self.entity.fields[field].1;
        if own == kind || [own, kind].iter().all(|it| matches!(it, Type::Int32 | Type::Int64 | Type::Decimal)) {
            Ok(Operand::Field(field))
        } else {
            Err(format!("{token} is not of type {}", self.version.type_name(kind)))
        }
    }

    fn peek(&self) -> Option<&'a str> {
        self.tokens.get(self.at).copied()
    }

    fn next(&mut self) -> Result<&'a str, String> {
        let token = self.peek().ok_or("$filter ends too soon")?;
        self.at += 1;
        Ok(token)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == Some(token);
        self.at += usize::from(found);
        found
    }
}

pub(crate) fn comparison(word: &str) -> Option<Comparison> {
    match word {
        "eq" => Some(Comparison::Eq),
        "ne" => Some(Comparison::Ne),
        "gt" => Some(Comparison::Gt),
        "ge" => Some(Comparison::Ge),
        "lt" => Some(Comparison::Lt),
        "le" => Some(Comparison::Le),
        _ => None,
    }
}
