//! Builds a payload from a tree of templates, with `$each` for lists.

use erpsync_core::config::JsonPath;
use serde_json::{Map, Value};

use super::budget::{Budget, VALUE_BYTES};
use super::{ExprError, MAX_NESTING, Reads, Result, RowField, Scope, Template, parser, value};
use crate::suggest;

const EACH_KEYS: [&str; 4] = ["$each", "$as", "$where", "$map"];

/// How a payload is built: a route's `map`, or a request's `body`. Every text in it is a [`Template`].
#[derive(Clone, Debug)]
pub struct Mapping(MappingNode);

#[derive(Clone, Debug)]
enum MappingNode {
    Constant(Value),
    Template(Template),
    List(Vec<MappingNode>),
    Object(Vec<(String, MappingNode)>),
    Each(Box<Each>),
}

#[derive(Clone, Debug)]
struct Each {
    list: MappingNode,
    name: String,
    condition: Option<Template>,
    item: Option<MappingNode>,
}

impl Mapping {
    /// What `$each` calls an item if there is no `$as`.
    pub(crate) const DEFAULT_ITEM: &str = "item";

    pub fn parse(node: &Value) -> Result<Self> {
        MappingNode::parse(node, 0).map(Self)
    }

    /// Builds the payload. An error names the field that could not be built.
    pub fn apply(&self, scope: &Scope) -> Result<Value> {
        self.0.apply(scope, &mut Budget::default())
    }

    pub fn reads(&self, variable: &str) -> Reads {
        self.0.templates_seeing(variable).iter().fold(Reads::default(), |all, it| all.merge(it.reads(variable)))
    }

    /// The payload's fields, nested ones too, each with the paths into the row that it is computed from.
    /// A list is one field, and so is an object that an expression gives.
    pub fn fields(&self) -> Vec<(JsonPath, Vec<JsonPath>)> {
        let (mut fields, mut open) = (Vec::new(), vec![(JsonPath::new(), &self.0)]);
        while let Some((path, node)) = open.pop() {
            match node {
                MappingNode::Object(inner) if !inner.is_empty() => {
                    let below = |name: &String| path.iter().chain([name]).cloned().collect();
                    open.extend(inner.iter().rev().map(|(name, node)| (below(name), node)));
                }
                _ => {
                    let mut inputs = Vec::new();
                    node.collect_row_paths(&[], &mut inputs);
                    fields.push((path, inputs));
                }
            }
        }
        fields
    }

    pub(crate) fn row_fields(&self) -> Vec<RowField> {
        self.0.row_fields(&[])
    }

    pub(crate) fn fields_of(&self, variable: &str) -> Vec<RowField> {
        self.0.templates_seeing(variable).iter().flat_map(|template| template.fields_of(variable)).collect()
    }

    /// Whether an expression gives null where that of `earlier` gave a value, even if the result hides this, as it does
    /// within text or `$each`.
    pub fn loses_value(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        self.0.loses_value(scope, &earlier.0, earlier_scope)
    }
}

impl MappingNode {
    fn parse(node: &Value, depth: usize) -> Result<Self> {
        if depth > MAX_NESTING {
            return Err(ExprError::new(format!("the mapping nests more than {MAX_NESTING} deep")));
        }
        match node {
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

    fn parse_field(name: &str, node: &Value, depth: usize) -> Result<(String, Self)> {
        if name.contains("${") {
            return Err(ExprError::new("a field's name cannot be computed")
                .with_help("write the name as it is sent, and quote a `${…}` that has `: ` in it"));
        }
        Ok((name.into(), Self::parse(node, depth)?))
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
                let field = |(name, node): &(String, Self)| {
                    budget.allocate(name.len())?;
                    Ok((name.clone(), node.apply(scope, budget).map_err(|error| error.in_field(name))?))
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
            Self::Object(fields) => fields.iter().flat_map(|(_, node)| node.row_fields(bound)).collect(),
            Self::Each(each) => {
                let within = [bound, &[each.name.as_str()]].concat();
                let mut fields = each.list.row_fields(bound);
                fields.extend(each.condition.iter().flat_map(|condition| condition.row_fields_besides(&within)));
                fields.extend(each.item.iter().flat_map(|item| item.row_fields(&within)));
                fields
            }
        }
    }

    fn collect_row_paths(&self, bound: &[&str], paths: &mut Vec<JsonPath>) {
        match self {
            Self::Constant(_) => {}
            Self::Template(template) => template.collect_row_paths(bound, paths),
            Self::List(items) => items.iter().for_each(|item| item.collect_row_paths(bound, paths)),
            Self::Object(fields) => fields.iter().for_each(|(_, node)| node.collect_row_paths(bound, paths)),
            Self::Each(each) => {
                let within = [bound, &[each.name.as_str()]].concat();
                each.list.collect_row_paths(bound, paths);
                each.condition.iter().for_each(|condition| condition.collect_row_paths(&within, paths));
                each.item.iter().for_each(|item| item.collect_row_paths(&within, paths));
            }
        }
    }

    /// The templates in which no `$as` hides the variable.
    fn templates_seeing(&self, variable: &str) -> Vec<&Template> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Template(template) => vec![template],
            Self::List(items) => items.iter().flat_map(|item| item.templates_seeing(variable)).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, node)| node.templates_seeing(variable)).collect(),
            Self::Each(each) if each.name == variable => each.list.templates_seeing(variable),
            Self::Each(each) => {
                let nodes = each.item.iter().chain([&each.list]);
                nodes.flat_map(|node| node.templates_seeing(variable)).chain(&each.condition).collect()
            }
        }
    }

    fn loses_value(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        let loses_value = |now: &Self, earlier: &Self| now.loses_value(scope, earlier, earlier_scope);
        match (self, earlier) {
            (Self::Template(now), Self::Template(earlier)) => now.loses_value(scope, earlier, earlier_scope),
            (Self::List(now), Self::List(earlier)) => {
                now.len() == earlier.len() && now.iter().zip(earlier).any(|(now, earlier)| loses_value(now, earlier))
            }
            (Self::Object(now), Self::Object(earlier)) => now
                .iter()
                .any(|(name, now)| earlier.iter().any(|(other, earlier)| name == other && loses_value(now, earlier))),
            (Self::Each(now), Self::Each(earlier)) => {
                loses_value(&now.list, &earlier.list) || now.loses_item_value(scope, earlier, earlier_scope)
            }
            (Self::Each(now), earlier) => loses_value(&now.list, earlier),
            _ => false,
        }
    }
}

impl Each {
    fn parse(fields: &Map<String, Value>, depth: usize) -> Result<Self> {
        if let Some(unknown) = fields.keys().find(|key| !EACH_KEYS.contains(&key.as_str())) {
            let error =
                ExprError::new(format!("`{unknown}` cannot stand beside {}", suggest::alternatives(&EACH_KEYS)));
            let help = match unknown.starts_with('$') {
                true => suggest::choose_from(unknown, &EACH_KEYS),
                false => "put each item's fields under `$map`".into(),
            };
            return Err(error.with_help(help).in_field(unknown));
        }
        let list = match fields.get("$each") {
            None => return Err(ExprError::new("`$each` is missing").with_help("add the list, as in `$each: ${Lines}`")),
            Some(list @ Value::Array(_)) => MappingNode::parse(list, depth),
            Some(other) => expression(other).map(MappingNode::Template),
        };
        let name = match fields.get("$as") {
            None => Mapping::DEFAULT_ITEM,
            Some(Value::String(name)) if parser::is_name(name) => name,
            Some(other) => {
                return Err(ExprError::expected("a name", other).with_help("write `$as: line`").in_field("$as"));
            }
        };
        let condition = fields.get("$where").map(expression).transpose();
        let item = fields.get("$map").map(|item| MappingNode::parse(item, depth)).transpose();
        Ok(Self {
            list: list.map_err(|error| error.in_field("$each"))?,
            name: name.into(),
            condition: condition.map_err(|error| error.in_field("$where"))?,
            item: item.map_err(|error| error.in_field("$map"))?,
        })
    }

    fn apply(&self, scope: &Scope, budget: &mut Budget) -> Result<Value> {
        let list = match &self.list {
            MappingNode::Template(template) => template.eval(scope, budget)?,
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

    fn loses_item_value(&self, scope: &Scope, earlier: &Self, earlier_scope: &Scope) -> bool {
        let budget = &mut Budget::default();
        let (Some(node), Some(earlier_node), Ok(Value::Array(items))) =
            (&self.item, &earlier.item, self.list.apply(scope, budget))
        else {
            return false;
        };
        items.iter().any(|item| {
            let scope = scope.clone().with(&self.name, item);
            node.loses_value(&scope, earlier_node, &earlier_scope.clone().with(&earlier.name, item))
                && matches!(self.build(item, &scope, budget), Ok(Some(_)))
        })
    }

    fn build(&self, item: &Value, scope: &Scope, budget: &mut Budget) -> Result<Option<Value>> {
        if let Some(condition) = &self.condition
            && !value::boolean(&*condition.eval(scope, budget)?)?
        {
            return Ok(None);
        }
        match &self.item {
            Some(node) => node.apply(scope, budget).map(Some),
            None => budget.copy(item).map(Some),
        }
    }
}

fn expression(written: &Value) -> Result<Template> {
    let template = written.as_str().map(Template::parse).transpose()?.filter(Template::is_expression);
    template.ok_or_else(|| ExprError::expected("one `${…}`", written).with_help("put the whole value inside `${…}`"))
}
