//! A parsed expression. Chains are flat, so that only nesting makes the tree deep.

use serde_json::Value;

use super::functions::Function;
use super::operators::Operator;

#[derive(Clone, Debug)]
pub(super) enum Expr {
    Literal(Value),
    Name(String),
    List(Vec<Expr>),
    Object(Vec<(String, Expr)>),
    /// A value, and the fields or indexes to follow from it.
    Path(Box<Expr>, Vec<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
    /// Conditions with their results, and the result if none holds.
    If(Vec<(Expr, Expr)>, Box<Expr>),
    Call(&'static Function, Vec<Expr>),
}

/// A variable that is read, with the field if only one that is named outright is read.
pub(crate) type Use<'a> = (&'a str, Option<&'a str>);

impl Expr {
    pub(super) fn collect_uses<'a>(&'a self, uses: &mut Vec<Use<'a>>) {
        let children: Vec<&Self> = match self {
            Self::Literal(_) => return,
            Self::Name(name) => return uses.push((name, None)),
            Self::Path(base, steps) => match (&**base, steps.first()) {
                (Self::Name(name), Some(Self::Literal(Value::String(field)))) => {
                    uses.push((name, Some(field)));
                    steps.iter().collect()
                }
                _ => [&**base].into_iter().chain(steps).collect(),
            },
            Self::List(items) | Self::Call(_, items) => items.iter().collect(),
            Self::Object(fields) => fields.iter().map(|(_, value)| value).collect(),
            Self::Not(operand) | Self::Negate(operand) => vec![operand],
            Self::Chain(first, rest) => [&**first].into_iter().chain(rest.iter().map(|(_, next)| next)).collect(),
            Self::If(branches, otherwise) => {
                branches.iter().flat_map(|(condition, result)| [condition, result]).chain([&**otherwise]).collect()
            }
        };
        children.into_iter().for_each(|child| child.collect_uses(uses));
    }
}
