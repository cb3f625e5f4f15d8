//! A route's `map` and a request's `body`.

use granit_parser::ScalarKind;
use serde_json::Value;

use crate::expr::PathSegment;
use crate::system::{Content, Entry, Node, Reader, Visible};
use crate::{Mapping, Template, is_credential};

impl Reader<'_> {
    pub fn mapping(&mut self, node: &Node, visible: &Visible) -> Option<Value> {
        if matches!(node.content, Content::Null) {
            return self.refuse(node, "the mapping is empty", "add fields, as in `name: ${Name}`, or remove it");
        }
        let written = self.mapping_part(node, visible);
        let Err(error) = Mapping::parse(&written) else { return Some(written) };
        self.expression_error(locate(node, error.path()), &error);
        None
    }

    fn mapping_part(&mut self, node: &Node, visible: &Visible) -> Value {
        match &node.content {
            Content::Null => Value::Null,
            Content::Scalar(text, style) => {
                let value = scalar(text, *style);
                if let Some((whole, fraction)) = text.split_once(',').filter(|_| *style == ScalarKind::Plain) {
                    self.refuse_decimal_comma(node, whole, fraction);
                }
                let is_valid = value.as_str().is_none_or(|text| self.check_template(node, text, visible).is_some());
                // A placeholder that is valid wherever a template is, so that the fault is reported once.
                if is_valid { value } else { "${null}".into() }
            }
            Content::List(items) => items.iter().map(|item| self.mapping_part(item, visible)).collect(),
            Content::Map(_) => {
                let with_item = visible.and(&[node.get("$as").and_then(Node::scalar).unwrap_or(Mapping::DEFAULT_ITEM)]);
                let entries = self.entries(node).unwrap_or_default();
                self.refuse_accidental_keys(node, &entries);
                let fields = entries.into_iter().map(|entry| {
                    if is_credential(&entry.key) {
                        self.hide_written(&entry.value);
                    }
                    let visible = if matches!(&*entry.key, "$where" | "$map") { &with_item } else { visible };
                    (entry.key.to_string(), self.mapping_part(&entry.value, visible))
                });
                fields.collect()
            }
        }
    }

    /// Within braces, YAML takes `{Name}` for a field without a value, and `{price: 19,90}` for two fields.
    fn refuse_accidental_keys(&mut self, node: &Node, entries: &[&Entry]) {
        if let [only] = entries
            && only.value.is_left_out
            && only.key_at > node.at
        {
            let name = &only.key;
            let help = format!("write `${{{name}}}` for the field's value, or `{{{name}: null}}` for that object");
            self.error(node, "`{…}` computes nothing, and would be sent as an object", help);
        }
        for (entry, next) in entries.iter().zip(entries.iter().skip(1)).filter(|(_, next)| next.value.is_left_out) {
            self.refuse_decimal_comma(&entry.value, entry.value.scalar().unwrap_or_default(), &next.key);
        }
    }

    fn refuse_decimal_comma(&mut self, node: &Node, whole: &str, fraction: &str) {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        if is_digits(whole.trim_start_matches('-')) && is_digits(fraction) {
            let help = format!("write `{whole}.{fraction}`; to send it as text, put it in quotes");
            self.error(node, format!("`{whole},{fraction}` has a decimal comma, so it is no number"), help);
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

fn locate<'n>(root: &'n Node, path: &[PathSegment]) -> &'n Node {
    path.iter().fold(root, |node, step| match (step, &node.content) {
        (PathSegment::Field(name), _) => node.get(name).unwrap_or(node),
        (PathSegment::Index(index), Content::List(items)) => items.get(*index).unwrap_or(node),
        _ => node,
    })
}
