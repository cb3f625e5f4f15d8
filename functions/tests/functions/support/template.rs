//! `template.yaml` as JSON. Scalars are text, and `!Ref X` is `{"!Ref": "X"}`.

use std::sync::LazyLock;

use granit_parser::{Event, Parser};
use serde_json::{Value, json};

pub(crate) const FUNCTIONS: [&str; 4] = ["Scheduler", "Webhook", "Worker", "Api"];

pub(crate) static TEMPLATE: LazyLock<Value> = LazyLock::new(|| {
    let yaml = std::fs::read_to_string("../template.yaml").unwrap();
    let mut events = Parser::new_from_str(&yaml).map(|event| event.unwrap().0);
    next_node(&mut events).unwrap()
});

/// Gives `None` at the end of a list or a map.
fn next_node<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> Option<Value> {
    let (node, tag) = match events.next()? {
        Event::Scalar { value, tag, .. } => (json!(value), tag),
        Event::SequenceStart { tag, .. } => (std::iter::from_fn(|| next_node(events)).collect(), tag),
        Event::MappingStart { tag, .. } => {
            let pairs = std::iter::from_fn(|| Some((text(&next_node(events)?).to_owned(), next_node(events)?)));
            (Value::Object(pairs.collect()), tag)
        }
        Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
        _ => return next_node(events),
    };
    Some(match tag {
        Some(tag) => json!({tag.to_string(): node}),
        None => node,
    })
}

pub(crate) fn properties(resource: &str) -> &'static Value {
    TEMPLATE["Resources"][resource].get("Properties").unwrap_or_else(|| panic!("the template has no {resource}"))
}

pub(crate) fn text(node: &Value) -> &str {
    node.as_str().unwrap_or_else(|| panic!("{node} is no literal"))
}

pub(crate) fn one_or_many(node: &Value) -> Vec<&Value> {
    match node {
        Value::Null => Vec::new(),
        Value::Array(nodes) => nodes.iter().collect(),
        node => vec![node],
    }
}

/// Names each resource by its logical id, so that `Queue` has the URL `Queue` and the ARN `Queue.Arn`.
pub(crate) fn resolve(node: &Value) -> String {
    if let Some(pattern) = node.get("!Sub") {
        return text(pattern).replace("${", "").replace('}', "").replace("AWS::", "");
    }
    text(node.get("!Ref").or(node.get("!GetAtt")).unwrap_or(node)).replace("AWS::", "")
}
