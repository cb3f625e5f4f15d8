//! Parses a template, and evaluates it as a value, as text or as a URL.

use std::borrow::Cow;

use erpsync_core::config::JsonPath;
use serde_json::Value;

use super::budget::Budget;
use super::tree::{Expr, Use};
use super::url::UrlBuilder;
use super::{ExprError, Reads, Result, RouteCall, RowField, Scope, parser, value};

/// Text in which `${…}` computes and `$${` is a literal `${`.
#[derive(Clone, Debug)]
pub struct Template {
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Computed(Expr),
}

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                parts.push(Part::Literal(format!("{before}${{")));
                rest = after;
                continue;
            }
            let (expr, after) = parser::embedded(after)?;
            parts.extend((!before.is_empty()).then(|| Part::Literal(before.into())));
            parts.push(Part::Computed(expr));
            rest = after;
        }
        parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.into())));
        Ok(Self { parts })
    }

    /// Exactly one `${…}` keeps its type; anything else is text.
    pub fn value(&self, scope: &Scope) -> Result<Value> {
        let budget = &mut Budget::default();
        let value = self.eval(scope, budget)?;
        budget.own(value)
    }

    /// Always text: null is empty, and lists and objects are JSON.
    pub fn text(&self, scope: &Scope) -> Result<String> {
        self.join(scope, &mut Budget::default())
    }

    /// Text in a format of the caller's. `escape` sees the text so far, and writes a computed value or refuses it.
    pub fn escaped(
        &self,
        scope: &Scope,
        escape: impl Fn(&str, &Value) -> std::result::Result<String, String>,
    ) -> Result<String> {
        let mut joined = String::new();
        let budget = &mut Budget::default();
        for part in &self.parts {
            let piece = match part {
                Part::Literal(text) => text.clone(),
                Part::Computed(expr) => {
                    escape(&joined, &*self.compute(expr, scope, budget)?).map_err(ExprError::new)?
                }
            };
            budget.allocate(piece.len())?;
            joined.push_str(&piece);
        }
        Ok(joined)
    }

    /// A URL, or a request's path with an optional query.
    ///
    /// Computed values are percent-encoded, so they cannot add a segment, a parameter or a fragment.
    /// A null or empty value in the path is an error, and so is a segment `.` or `..`. A query pair
    /// whose whole value is null is left out. Literal text keeps its structure and its `%XX`.
    pub fn url(&self, scope: &Scope) -> Result<String> {
        let budget = &mut Budget::default();
        let mut url = UrlBuilder::default();
        for part in &self.parts {
            match part {
                Part::Literal(text) => url.literal(text),
                Part::Computed(expr) => url.computed(&*self.compute(expr, scope, budget)?, budget)?,
            }
        }
        url.finish()
    }

    /// Like [`Self::url`], for a browser: a literal `#` starts the fragment, by which many web clients find a page.
    pub fn page_url(&self, scope: &Scope) -> Result<String> {
        let split = self.parts.iter().enumerate().find_map(|(index, part)| match part {
            Part::Literal(text) => Some((index, text.split_once('#')?)),
            Part::Computed(_) => None,
        });
        let Some((index, (before, after))) = split else { return self.url(scope) };
        let page = Self { parts: [&self.parts[..index], &[Part::Literal(before.into())]].concat() };
        let fragment = Self { parts: [&[Part::Literal(after.into())], &self.parts[index + 1..]].concat() };
        Ok(format!("{}#{}", page.url(scope)?, fragment.url(scope)?))
    }

    pub fn reads(&self, variable: &str) -> Reads {
        let uses = self.uses().into_iter().filter(|(name, _)| *name == variable);
        uses.map(|(_, field)| field.map(str::to_owned)).collect::<Option<_>>().map_or(Reads::Whole, Reads::Fields)
    }

    /// The row's fields that it names, with or without `row`.
    pub fn row_fields(&self) -> Vec<RowField> {
        self.row_fields_besides(&[])
    }

    pub(super) fn row_fields_besides(&self, bound: &[&str]) -> Vec<RowField> {
        let mut fields = Vec::new();
        self.expressions().for_each(|expr| expr.collect_row_fields(bound, false, &mut fields));
        fields
    }

    pub(super) fn collect_row_paths(&self, bound: &[&str], paths: &mut Vec<JsonPath>) {
        self.expressions().for_each(|expr| expr.collect_row_paths(bound, paths));
    }

    pub(crate) fn fields_of(&self, variable: &str) -> Vec<RowField> {
        let mut fields = Vec::new();
        self.expressions().for_each(|expr| expr.collect_fields_of(variable, false, &mut fields));
        fields
    }

    /// Whether a `${…}` that gives null replaces something in `earlier`. One that is merely added does not count.
    pub(super) fn loses_value(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        let (filled, nulls) = self.filled_and_null(scope);
        let (filled_before, nulls_before) = earlier.filled_and_null(earlier_scope);
        nulls > nulls_before && (filled < filled_before || (filled == 0 && earlier.expressions().next().is_none()))
    }

    /// How many of its `${…}` give a value that is not empty, and how many null. One that fails counts as a value.
    fn filled_and_null(&self, scope: &Scope) -> (usize, usize) {
        let mut filled = 0;
        let mut nulls = 0;
        let budget = &mut Budget::default();
        for expr in self.expressions() {
            match expr.eval(scope, budget).as_deref() {
                Ok(Value::Null) => nulls += 1,
                Ok(Value::String(text)) if text.is_empty() => {}
                Ok(Value::Array(items)) if items.is_empty() => {}
                _ => filled += 1,
            }
        }
        (filled, nulls)
    }

    pub(crate) fn uses(&self) -> Vec<Use<'_>> {
        let mut uses = Vec::new();
        self.expressions().for_each(|expr| expr.collect_uses(&mut uses));
        uses
    }

    /// Its calls of `link`, `links` and `lookup`.
    pub(crate) fn route_calls(&self) -> Vec<RouteCall<'_>> {
        let mut route_calls = Vec::new();
        self.expressions().for_each(|expr| expr.collect_route_calls(&mut route_calls));
        route_calls
    }

    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().filter_map(|part| if let Part::Computed(expr) = part { Some(expr) } else { None })
    }

    /// Whether it is exactly one `${…}`.
    pub fn is_expression(&self) -> bool {
        matches!(self.parts[..], [Part::Computed(_)])
    }

    /// The field of the row that it copies, if that is all that it does.
    pub fn plain_field(&self) -> Option<&str> {
        match (&self.parts[..], &self.uses()[..]) {
            ([Part::Computed(Expr::Name(name))], _) if !["row", "key", "partition"].contains(&&**name) => Some(name),
            ([Part::Computed(Expr::Path(_, steps))], [("row", field)]) if steps.len() == 1 => *field,
            _ => None,
        }
    }

    pub(super) fn eval<'a>(&'a self, scope: &Scope<'a>, budget: &mut Budget) -> Result<Cow<'a, Value>> {
        match &self.parts[..] {
            [Part::Computed(expr)] => self.compute(expr, scope, budget),
            _ => Ok(Cow::Owned(self.join(scope, budget)?.into())),
        }
    }

    fn join(&self, scope: &Scope, budget: &mut Budget) -> Result<String> {
        let mut joined = String::new();
        for part in &self.parts {
            let before = joined.len();
            match part {
                Part::Literal(text) => joined.push_str(text),
                Part::Computed(expr) => joined.push_str(&value::display(&*self.compute(expr, scope, budget)?)),
            }
            budget.allocate(joined.len() - before)?;
        }
        Ok(joined)
    }

    fn compute<'a>(&self, expr: &'a Expr, scope: &Scope<'a>, budget: &mut Budget) -> Result<Cow<'a, Value>> {
        let redact = |error: ExprError| if self.reads("secrets").is_used() { error.without_excerpt() } else { error };
        expr.eval(scope, budget).map_err(redact)
    }
}
