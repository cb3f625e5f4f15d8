use serde_json::{Map, Value};

use super::budget::{Budget, VALUE_BYTES};
use super::{ExprError, MAX_NESTING, Reads, Result, RowField, Scope, Template, parser, value};
use crate::suggest;

const EACH_KEYS: [&str; 4] = ["$each", "$as", "$where", "$map"];

/// The shape of a payload: a route's `map`, or a request's `body`. Every text in it is a [`Template`].
#[derive(Clone, Debug)]
pub struct Mapping(Shape);

#[derive(Clone, Debug)]
enum Shape {
    Constant(Value),
    Template(Template),
    List(Vec<Shape>),
    Object(Vec<(String, Shape)>),
    Each(Box<Each>),
}

#[derive(Clone, Debug)]
struct Each {
    list: Shape,
    name: String,
    condition: Option<Template>,
    item: Option<Shape>,
}

impl Mapping {
    /// What `$each` calls an item if there is no `$as`.
    pub(crate) const DEFAULT_ITEM: &str = "item";

    pub fn parse(shape: &Value) -> Result<Self> {
        Shape::parse(shape, 0).map(Self)
    }

    /// Builds the payload. An error names the field that could not be built.
    pub fn apply(&self, scope: &Scope) -> Result<Value> {
        self.0.apply(scope, &mut Budget::default())
    }

    pub fn reads(&self, variable: &str) -> Reads {
        self.0.reads(variable)
    }

    pub(crate) fn row_fields(&self) -> Vec<RowField> {
        self.0.row_fields(&[])
    }

    pub(crate) fn fields_of(&self, variable: &str) -> Vec<RowField> {
        self.0.fields_of(variable)
    }

    /// Whether it reads null where `earlier` read a value, also where a text or `$each` hides that from the result.
    pub fn hollows(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        self.0.hollows(scope, &earlier.0, earlier_scope)
    }
}

impl Shape {
    fn parse(shape: &Value, depth: usize) -> Result<Self> {
        if depth > MAX_NESTING {
            return Err(ExprError::new(format!("the mapping nests more than {MAX_NESTING} deep")));
        }
        match shape {
            Value::String(text) => Template::parse(text).map(Self::Template),
            Value::Array(items) => {
                let item = |(index, item)| Self::parse(item, depth + 1).map_err(|error| error.in_item(index));
                items.iter().enumerate().map(item).collect::<Result<_>>().map(Self::List)
            }
            Value::Object(fields) if EACH_KEYS.iter().any(|key| fields.contains_key(*key)) => {
                Ok(Self::Each(Each::parse(fields, depth + 1)?.into()))
            }
            Value::Object(fields) => {
                let field = |(name, value): (&String, _)| {
                    Self::parse_field(name, value, depth + 1).map_err(|error| error.in_field(name))
                };
                fields.iter().map(field).collect::<Result<_>>().map(Self::Object)
            }
            constant => Ok(Self::Constant(constant.clone())),
        }
    }

    fn parse_field(name: &str, shape: &Value, depth: usize) -> Result<(String, Self)> {
        if name.contains("${") {
            return Err(ExprError::new("a field's name cannot be computed")
                .with_mend("write the name as it is sent, and quote a `${…}` that has `: ` in it"));
        }
        Ok((name.into(), Self::parse(shape, depth)?))
    }

    fn apply(&self, scope: &Scope, budget: &mut Budget) -> Result<Value> {
        budget.step(1)?;
        budget.allocate(VALUE_BYTES)?;
        match self {
            Self::Constant(value) => budget.copy(value),
            Self::Template(template) => template.eval(scope, budget).and_then(|value| budget.own(value)),
            Self::List(items) => {
                let item = |(index, item): (_, &Self)| item.apply(scope, budget).map_err(|error| error.in_item(index));
                items.iter().enumerate().map(item).collect()
            }
            Self::Object(fields) => {
                let field = |(name, shape): &(String, Self)| {
                    budget.allocate(name.len())?;
                    Ok((name.clone(), shape.apply(scope, budget).map_err(|error| error.in_field(name))?))
                };
                fields.iter().map(field).collect()
            }
            Self::Each(each) => each.apply(scope, budget),
        }
    }

    fn row_fields(&self, bound: &[&str]) -> Vec<RowField> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Template(template) => template.row_fields_besides(bound),
            Self::List(items) => items.iter().flat_map(|item| item.row_fields(bound)).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, shape)| shape.row_fields(bound)).collect(),
            Self::Each(each) => {
                let within = [bound, &[each.name.as_str()]].concat();
                let mut fields = each.list.row_fields(bound);
                fields.extend(each.condition.iter().flat_map(|condition| condition.row_fields_besides(&within)));
                fields.extend(each.item.iter().flat_map(|item| item.row_fields(&within)));
                fields
            }
        }
    }

    fn fields_of(&self, variable: &str) -> Vec<RowField> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Template(template) => template.fields_of(variable),
            Self::List(items) => items.iter().flat_map(|item| item.fields_of(variable)).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, shape)| shape.fields_of(variable)).collect(),
            Self::Each(each) if each.name == variable => each.list.fields_of(variable),
            Self::Each(each) => {
                let shapes = each.item.iter().chain([&each.list]).flat_map(|shape| shape.fields_of(variable));
                shapes.chain(each.condition.iter().flat_map(|condition| condition.fields_of(variable))).collect()
            }
        }
    }

    fn hollows(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        let hollows = |now: &Self, earlier: &Self| now.hollows(scope, earlier, earlier_scope);
        match (self, earlier) {
            (Self::Template(now), Self::Template(earlier)) => now.hollows(scope, earlier, earlier_scope),
            (Self::List(now), Self::List(earlier)) => {
                now.len() == earlier.len() && now.iter().zip(earlier).any(|(now, earlier)| hollows(now, earlier))
            }
            (Self::Object(now), Self::Object(earlier)) => now
                .iter()
                .any(|(name, now)| earlier.iter().any(|(other, earlier)| name == other && hollows(now, earlier))),
            (Self::Each(now), Self::Each(earlier)) => {
                hollows(&now.list, &earlier.list) || now.hollows_items(scope, earlier, earlier_scope)
            }
            (Self::Each(now), earlier) => hollows(&now.list, earlier),
            _ => false,
        }
    }

    fn reads(&self, variable: &str) -> Reads {
        let merge = |reads: Reads, shape: &Self| reads.merge(shape.reads(variable));
        match self {
            Self::Constant(_) => Reads::default(),
            Self::Template(template) => template.reads(variable),
            Self::List(items) => items.iter().fold(Reads::default(), merge),
            Self::Object(fields) => fields.iter().map(|(_, shape)| shape).fold(Reads::default(), merge),
            Self::Each(each) if each.name == variable => each.list.reads(variable),
            Self::Each(each) => {
                let condition = each.condition.as_ref().map(|condition| condition.reads(variable));
                each.item.iter().chain([&each.list]).fold(condition.unwrap_or_default(), merge)
            }
        }
    }
}

impl Each {
    fn parse(fields: &Map<String, Value>, depth: usize) -> Result<Self> {
        if let Some(stray) = fields.keys().find(|key| !EACH_KEYS.contains(&key.as_str())) {
            let error = ExprError::new(format!("`{stray}` cannot stand beside {}", suggest::alternatives(&EACH_KEYS)));
            let mend = match stray.starts_with('$') {
                true => suggest::choose_from(stray, &EACH_KEYS),
                false => "put each item's fields under `$map`".into(),
            };
            return Err(error.with_mend(mend).in_field(stray));
        }
        let list = match fields.get("$each") {
            None => return Err(ExprError::new("`$each` is missing").with_mend("add the list, as in `$each: ${Lines}`")),
            Some(list @ Value::Array(_)) => Shape::parse(list, depth),
            Some(other) => expression(other).map(Shape::Template),
        };
        let name = match fields.get("$as") {
            None => Mapping::DEFAULT_ITEM,
            Some(Value::String(name)) if parser::is_name(name) => name,
            Some(other) => {
                return Err(ExprError::expected("a name", other).with_mend("write `$as: line`").in_field("$as"));
            }
        };
        let condition = fields.get("$where").map(expression).transpose();
        let item = fields.get("$map").map(|item| Shape::parse(item, depth)).transpose();
        Ok(Self {
            list: list.map_err(|error| error.in_field("$each"))?,
            name: name.into(),
            condition: condition.map_err(|error| error.in_field("$where"))?,
            item: item.map_err(|error| error.in_field("$map"))?,
        })
    }

    fn apply(&self, scope: &Scope, budget: &mut Budget) -> Result<Value> {
        let list = match &self.list {
            Shape::Template(template) => template.eval(scope, budget)?,
            written => std::borrow::Cow::Owned(written.apply(scope, budget)?),
        };
        let mut built = Vec::new();
        for item in value::list(&list)? {
            let scope = scope.clone().with(&self.name, item);
            let index = built.len();
            built.extend(self.build(item, &scope, budget).map_err(|error| error.in_item(index))?);
        }
        Ok(built.into())
    }

    fn hollows_items(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        let budget = &mut Budget::default();
        let (Some(shape), Some(earlier_shape), Ok(Value::Array(items))) =
            (&self.item, &earlier.item, self.list.apply(scope, budget))
        else {
            return false;
        };
        items.iter().any(|item| {
            let scope = scope.clone().with(&self.name, item);
            shape.hollows(&scope, earlier_shape, &earlier_scope.clone().with(&earlier.name, item))
                && matches!(self.build(item, &scope, budget), Ok(Some(_)))
        })
    }

    fn build(&self, item: &Value, scope: &Scope, budget: &mut Budget) -> Result<Option<Value>> {
        if let Some(condition) = &self.condition
            && !value::truth(&*condition.eval(scope, budget)?)?
        {
            return Ok(None);
        }
        match &self.item {
            Some(shape) => shape.apply(scope, budget).map(Some),
            None => budget.copy(item).map(Some),
        }
    }
}

fn expression(written: &Value) -> Result<Template> {
    let template = written.as_str().map(Template::parse).transpose()?.filter(Template::is_expression);
    template.ok_or_else(|| ExprError::expected("one `${…}`", written).with_mend("put the whole value inside `${…}`"))
}
