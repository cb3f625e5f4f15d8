//! A parsed expression. Chains are flat, so that only nesting makes the tree deep.

use erpsync_core::config::JsonPath;
use serde_json::Value;

use super::functions::Function;
use super::operators::Operator;
use super::related::RouteCall;
use super::scope::RowField;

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

/// A variable that is read and, if the expression names one of its fields literally, that field.
pub(crate) type Use<'a> = (&'a str, Option<&'a str>);

impl Expr {
    pub(super) fn collect_uses<'a>(&'a self, uses: &mut Vec<Use<'a>>) {
        match self {
            Self::Name(name) => uses.push((name, None)),
            Self::Path(base, steps) => {
                match (&**base, steps.first().and_then(Self::literal_text)) {
                    (Self::Name(name), field @ Some(_)) => uses.push((name, field)),
                    _ => base.collect_uses(uses),
                }
                steps.iter().for_each(|step| step.collect_uses(uses));
            }
            _ => self.children().into_iter().for_each(|child| child.collect_uses(uses)),
        }
    }

    /// `bound` are variables, such as the item of `$each`, which are not fields of the row.
    pub(super) fn collect_row_fields(&self, bound: &[&str], is_optional: bool, fields: &mut Vec<RowField>) {
        let mut note = |name: &str| fields.push(RowField { name: name.to_owned(), is_optional });
        match self {
            Self::Name(name) if !["row", "key", "partition"].contains(&&**name) && !bound.contains(&&**name) => {
                note(name);
            }
            Self::Path(base, steps) if matches!(&**base, Self::Name(name) if name == "row" && !bound.contains(&"row")) =>
            {
                steps.first().and_then(Self::literal_text).into_iter().for_each(note);
            }
            _ => {}
        }
        for (child, has_fallback) in self.children_with_fallbacks() {
            child.collect_row_fields(bound, is_optional || has_fallback, fields);
        }
    }

    /// The paths into the row that it reads, each as far as it is written out. The empty path is the whole row.
    pub(super) fn collect_row_paths(&self, bound: &[&str], paths: &mut Vec<JsonPath>) {
        let (base, steps) = if let Self::Path(base, steps) = self { (&**base, &steps[..]) } else { (self, &[][..]) };
        match base {
            Self::Name(name) if ["key", "partition"].contains(&&**name) || bound.contains(&&**name) => {}
            Self::Name(name) => {
                let first = Some(name.as_str()).filter(|name| *name != "row");
                let names = first.into_iter().chain(steps.iter().map_while(Self::literal_text));
                paths.push(names.map(str::to_owned).collect());
            }
            _ => base.children().into_iter().for_each(|child| child.collect_row_paths(bound, paths)),
        }
        steps.iter().for_each(|step| step.collect_row_paths(bound, paths));
    }

    /// The top-level fields of `variable` that are named literally.
    pub(super) fn collect_fields_of(&self, variable: &str, is_optional: bool, fields: &mut Vec<RowField>) {
        if let Self::Path(base, steps) = self
            && matches!(&**base, Self::Name(name) if name == variable)
            && let Some(name) = steps.first().and_then(Self::literal_text)
        {
            fields.push(RowField { name: name.to_owned(), is_optional });
        }
        for (child, has_fallback) in self.children_with_fallbacks() {
            child.collect_fields_of(variable, is_optional || has_fallback, fields);
        }
    }

    /// The children, each with whether `??` follows it.
    fn children_with_fallbacks(&self) -> Vec<(&Self, bool)> {
        let children = self.children();
        let falls_back = matches!(self, Self::Chain(_, rest) if matches!(rest[..], [(Operator::Fallback, _), ..]));
        children.iter().enumerate().map(|(index, child)| (*child, falls_back && index + 1 < children.len())).collect()
    }

    pub(super) fn collect_route_calls<'a>(&'a self, route_calls: &mut Vec<RouteCall<'a>>) {
        if let Self::Call(function, arguments) = self
            && let Some(relation) = function.relation()
        {
            let route = arguments[0].literal_text();
            let remembered = arguments.get(2).map(Self::literal_text);
            route_calls.push(RouteCall { function: function.name(), relation, route, remembered });
        }
        self.children().into_iter().for_each(|child| child.collect_route_calls(route_calls));
    }

    fn literal_text(&self) -> Option<&str> {
        if let Self::Literal(value) = self { value.as_str() } else { None }
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Literal(_) | Self::Name(_) => Vec::new(),
            Self::Path(base, steps) => [&**base].into_iter().chain(steps).collect(),
            Self::List(items) | Self::Call(_, items) => items.iter().collect(),
            Self::Object(fields) => fields.iter().map(|(_, value)| value).collect(),
            Self::Not(operand) | Self::Negate(operand) => vec![operand],
            Self::Chain(first, rest) => [&**first].into_iter().chain(rest.iter().map(|(_, next)| next)).collect(),
            Self::If(branches, otherwise) => {
                branches.iter().flat_map(|(condition, result)| [condition, result]).chain([&**otherwise]).collect()
            }
        }
    }
}
