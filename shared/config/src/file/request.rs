//! A request: one line such as `GET /items`, or a section with its query, headers and body.

use std::collections::{BTreeMap, HashSet};

use erpsync_core::config::{Request, TemplateText};

use super::problem::Location;
use super::redact;
use crate::system::{AnyNumberOf, Condition, Content, Field, MapOf, Node, Reader, Scalar, Text, Tree, Visible, reads};
use crate::{Mapping, suggest};

crate::settings! {
    pub struct RequestSettings {
        /// The method, and what follows the connection's `url`, as in GET /items.
        request: Field<Text> = required("GET /items"),
        /// More parameters. A null is left out, and a list repeats the parameter.
        query: Field<MapOf<AnyNumberOf<Scalar>>>,
        /// Headers to send, by name.
        headers: Field<MapOf<Scalar>>,
        /// A mapping. Without one, a write sends the payload.
        body: Field<Tree>,
        /// Whether a 2xx answer really is a success. It sees `status` and `response`.
        ok: Field<Condition>,
    } + {"type": ["string", "object"]}
}

pub(super) const READS: &[&str] = &["GET", "POST"];
pub(super) const WRITES: &[&str] = &["GET", "POST", "PUT", "PATCH", "MERGE", "DELETE"];

/// Whether what is sent depends on the variable.
pub(crate) fn sends(request: &Request, variable: &str) -> bool {
    let query = request.query.iter().map(|(_, value)| value);
    let mut texts = [&request.path].into_iter().chain(query).chain(request.headers.values());
    let body = request.body.as_ref().and_then(|body| Mapping::parse(body).ok());
    texts.any(|text| reads(text, variable)) || body.is_some_and(|body| body.reads(variable).is_used())
}

impl Reader<'_> {
    /// Gives `None` if any part is wrong, so that no conclusions are drawn from half a request.
    pub(super) fn request(&mut self, node: &Node, methods: &[&str], visible: &Visible) -> Option<Request> {
        if !matches!(node.content, Content::Map(_)) {
            return self.request_line(node, methods, visible);
        }
        let errors_before = self.errors.len();
        let settings: RequestSettings = self.settings(node, "a request")?;
        let line = self.read_with(&settings.request, |this, line| this.request_line(line, methods, visible));
        let query = self.read_with(&settings.query, |this, query| this.query(query, visible));
        let headers = self.read_with(&settings.headers, |this, headers| {
            this.headers(headers, |this, name, value| this.request_header(name, value, visible))
        });
        let body = self.read_with(&settings.body, |this, body| this.mapping(body, visible));
        let ok = self.read_with(&settings.ok, |this, ok| {
            this.condition(ok, &visible.and(&["status", "response"]), "${!response.error}")
        });
        let request =
            Request { query: query.unwrap_or_default(), headers: headers.unwrap_or_default(), body, ok, ..line? };
        (self.errors.len() == errors_before).then_some(request)
    }

    fn request_line(&mut self, node: &Node, methods: &[&str], visible: &Visible) -> Option<Request> {
        let line = self.text(node)?;
        let Some((method, path)) = line.trim().split_once(char::is_whitespace) else {
            return self.refuse(node, "a request needs a method and a path", "write it as in `GET /items`");
        };
        let (method, path) = (method.to_uppercase(), path.trim_start());
        if !methods.contains(&method.as_str()) {
            let help = format!("use {}", suggest::alternatives(methods));
            return self.refuse(node, "this method cannot be used here", help);
        }
        if !path.starts_with(['/', '?']) {
            let help = "write only what follows the connection's `url`, as in `GET /items`";
            return self.refuse(node, "the path does not start with `/`", help);
        }
        self.check_template(node, path, visible)?;
        Some(Request { method, path: path.into(), query: Vec::new(), headers: BTreeMap::new(), body: None, ok: None })
    }

    fn query(&mut self, node: &Node, visible: &Visible) -> Option<Vec<(String, TemplateText)>> {
        let mut pairs = Vec::new();
        for entry in self.entries(node)? {
            let values = entry.value.items_or_none();
            pairs.extend(
                values.iter().filter_map(|value| Some((entry.key.to_string(), self.template(value, visible)?))),
            );
        }
        Some(pairs)
    }

    fn request_header(&mut self, name: &str, value: &Node, visible: &Visible) -> Option<TemplateText> {
        let text = self.template(value, visible)?;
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

    fn is_header_name(&mut self, at: Location, name: &str) -> bool {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let is_valid = !name.is_empty() && name.bytes().all(is_allowed);
        if !is_valid {
            self.error(at, "this cannot be the name of a header", "use letters, digits and `-`, as in `X-Company`");
        }
        is_valid
    }

    pub(super) fn condition(&mut self, node: &Node, visible: &Visible, example: &str) -> Option<TemplateText> {
        let text = self.text(node)?;
        if self.check_template(node, text.trim(), visible)?.is_expression() {
            return Some(text.trim().into());
        }
        self.refuse(node, "this is text, not a condition", format!("put all of it inside `${{…}}`, as in `{example}`"))
    }
}
