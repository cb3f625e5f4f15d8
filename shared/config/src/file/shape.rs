//! A route's `map` and a request's `body`.

use granit_parser::ScalarKind;
use serde_json::Value;

use super::reader::Reader;
use super::templates::Sees;
use super::yaml::{Content, Node};
use crate::expr::Step;
use crate::{Mapping, Template};

impl Reader<'_> {
    pub(super) fn mapping(&mut self, node: &Node, sees: &Sees) -> Option<Value> {
        if matches!(node.content, Content::Null) {
            return self.refuse(node, "the mapping is empty", "add fields, as in `name: ${Name}`, or remove it");
        }
        let shape = self.shape(node, sees);
        let Err(error) = Mapping::parse(&shape) else { return Some(shape) };
        self.expression_error(locate(node, error.path()), &error);
        None
    }

    fn shape(&mut self, node: &Node, sees: &Sees) -> Value {
        match &node.content {
            Content::Null => Value::Null,
            Content::Scalar(text, style) => {
                let value = scalar(text, *style);
                let is_sound = value.as_str().is_none_or(|text| self.check_template(node, text, sees).is_some());
                // A stand-in that is valid wherever a template is, so that the fault is reported once.
                if is_sound { value } else { "${null}".into() }
            }
            Content::List(items) => items.iter().map(|item| self.shape(item, sees)).collect(),
            Content::Map(_) => {
                let with_item = sees.and(&[node.get("$as").and_then(Node::scalar).unwrap_or(Mapping::DEFAULT_ITEM)]);
                let entries = self.entries(node).unwrap_or_default();
                let fields = entries.into_iter().map(|entry| {
                    let sees = if matches!(&*entry.key, "$where" | "$map") { &with_item } else { sees };
                    (entry.key.to_string(), self.shape(&entry.value, sees))
                });
                fields.collect()
            }
        }
    }
}

fn scalar(text: &str, style: ScalarKind) -> Value {
    match (style, text) {
        (ScalarKind::Plain, "true" | "True" | "TRUE") => true.into(),
        (ScalarKind::Plain, "false" | "False" | "FALSE") => false.into(),
        (ScalarKind::Plain, _) => text.parse().map_or_else(|_| text.into(), Value::Number),
        // A block ends in a line break, which would turn its one expression into text.
        (ScalarKind::Literal | ScalarKind::Folded, _)
            if Template::parse(text.trim()).is_ok_and(|template| template.is_expression()) =>
        {
            text.trim().into()
        }
        _ => text.into(),
    }
}

fn locate<'n>(root: &'n Node, path: &[Step]) -> &'n Node {
    path.iter().fold(root, |node, step| match (step, &node.content) {
        (Step::Field(name), _) => node.get(name).unwrap_or(node),
        (Step::Index(index), Content::List(items)) => items.get(*index).unwrap_or(node),
        _ => node,
    })
}
