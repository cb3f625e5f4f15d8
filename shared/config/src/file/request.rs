use std::collections::{BTreeMap, HashSet};

use erpsync_core::config::{Request, TemplateText};

use super::problem::Place;
use super::reader::Reader;
use super::redact;
use super::templates::{Sees, reads};
use super::yaml::{Content, Node};
use crate::{Mapping, suggest};

const KEYS: &[&str] = &["request", "query", "headers", "body", "ok"];
pub(super) const READS: &[&str] = &["GET", "POST"];
pub(super) const WRITES: &[&str] = &["GET", "POST", "PUT", "PATCH", "MERGE", "DELETE"];

/// Whether what is sent depends on the variable.
pub(super) fn sends(request: &Request, variable: &str) -> bool {
    let query = request.query.iter().map(|(_, value)| value);
    let mut texts = [&request.path].into_iter().chain(query).chain(request.headers.values());
    let body = request.body.as_ref().and_then(|body| Mapping::parse(body).ok());
    texts.any(|text| reads(text, variable)) || body.is_some_and(|body| body.reads(variable).is_used())
}

impl Reader<'_> {
    /// Gives `None` if any part is wrong, so that no conclusions are drawn from half a request.
    pub(super) fn request(&mut self, node: &Node, methods: &[&str], sees: &Sees) -> Option<Request> {
        if !matches!(node.content, Content::Map(_)) {
            return self.request_line(node, methods, sees);
        }
        let errors_before = self.errors.len();
        let section = self.section(node, "a request", KEYS)?;
        let line =
            self.required(&section, "request", "GET /items", |this, line| this.request_line(line, methods, sees));
        let query = self.optional(&section, "query", |this, query| this.query(query, sees));
        let headers = self.optional(&section, "headers", |this, headers| {
            this.headers(headers, |this, name, value| this.request_header(name, value, sees))
        });
        let body = self.optional(&section, "body", |this, body| this.mapping(body, sees));
        let ok = self.optional(&section, "ok", |this, ok| {
            this.condition(ok, &sees.and(&["status", "response"]), "${!response.error}")
        });
        let request =
            Request { query: query.unwrap_or_default(), headers: headers.unwrap_or_default(), body, ok, ..line? };
        (self.errors.len() == errors_before).then_some(request)
    }

    fn request_line(&mut self, node: &Node, methods: &[&str], sees: &Sees) -> Option<Request> {
        let line = self.text(node)?;
        let Some((method, path)) = line.trim().split_once(char::is_whitespace) else {
            return self.refuse(node, "a request needs a method and a path", "write it as in `GET /items`");
        };
        let (method, path) = (method.to_uppercase(), path.trim_start());
        if !methods.contains(&method.as_str()) {
            return self.refuse(
                node,
                "this method cannot be used here",
                format!("use {}", suggest::alternatives(methods)),
            );
        }
        if !path.starts_with(['/', '?']) {
            let mend = "write only what follows the connection's `url`, as in `GET /items`";
            return self.refuse(node, "the path does not start with `/`", mend);
        }
        self.check_template(node, path, sees)?;
        Some(Request { method, path: path.into(), query: Vec::new(), headers: BTreeMap::new(), body: None, ok: None })
    }

    fn query(&mut self, node: &Node, sees: &Sees) -> Option<Vec<(String, TemplateText)>> {
        let mut pairs = Vec::new();
        for entry in self.entries(node)? {
            let values = entry.value.items_or_none();
            pairs.extend(values.iter().filter_map(|value| Some((entry.key.to_string(), self.template(value, sees)?))));
        }
        Some(pairs)
    }

    fn request_header(&mut self, name: &str, value: &Node, sees: &Sees) -> Option<TemplateText> {
        let text = self.template(value, sees)?;
        if redact::is_sensitive(name) && !text.contains("${") {
            self.hide(value);
            self.warn_of_credential(value);
        }
        Some(text)
    }

    pub(super) fn headers(
        &mut self,
        node: &Node,
        read_value: impl Fn(&mut Self, &str, &Node) -> Option<TemplateText>,
    ) -> Option<BTreeMap<String, TemplateText>> {
        let mut headers = BTreeMap::new();
        let mut seen = HashSet::new();
        for entry in self.entries(node)? {
            if !self.is_header_name(entry.key_at, &entry.key) {
                continue;
            }
            if !seen.insert(entry.key.to_ascii_lowercase()) {
                self.error(entry.key_at, "this header is written twice, in different letter case", "remove one");
            }
            let Some(value) = read_value(self, &entry.key, &entry.value) else { continue };
            if value.contains(['\r', '\n']) && !value.contains("${") {
                self.error(&entry.value, "a header cannot hold a line break", "write it on one line");
            }
            headers.insert(entry.key.to_string(), value);
        }
        Some(headers)
    }

    pub(super) fn header_name(&mut self, node: &Node) -> Option<String> {
        self.literal(node).filter(|name| self.is_header_name(node.at, name))
    }

    fn is_header_name(&mut self, at: Place, name: &str) -> bool {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let is_valid = !name.is_empty() && name.bytes().all(is_allowed);
        if !is_valid {
            self.error(at, "this cannot be the name of a header", "use letters, digits and `-`, as in `X-Company`");
        }
        is_valid
    }

    pub(super) fn condition(&mut self, node: &Node, sees: &Sees, example: &str) -> Option<TemplateText> {
        let text = self.text(node)?;
        if self.check_template(node, text.trim(), sees)?.is_expression() {
            return Some(text.trim().into());
        }
        self.refuse(node, "this is text, not a condition", format!("put all of it inside `${{…}}`, as in `{example}`"))
    }
}
