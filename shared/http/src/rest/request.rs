//! A configured request, parsed once and filled in for each use.

use std::collections::HashSet;

use erpsync_config::{Mapping, Reads, Scope, Template};
use erpsync_core::config;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use super::text_body::Format;
use crate::{Call, Client, Fault, RemoteError, Reply, Result, header, json, refused, urls};

pub(super) struct Request {
    /// As written, for messages.
    line: String,
    method: Method,
    path: Template,
    query: Vec<(String, Template)>,
    headers: Vec<(String, Template)>,
    body: Option<Mapping>,
    /// The body as written and parsed, if it is text.
    text: Option<(String, Template)>,
    ok: Option<Template>,
    /// The expressions that say which record is meant.
    lookups: Vec<(String, Template)>,
    /// The expressions that say which of a queue's items is meant.
    item_names: Vec<(String, Template)>,
    /// The words of its path, query and body outside `${…}`, among which are the fields that it filters by.
    words: HashSet<String>,
}

impl Request {
    pub(super) fn parse(request: &config::Request) -> Result<Self> {
        let named = |(name, value): (&String, &String)| Ok((name.clone(), template(value)?));
        let mut texts = vec![request.path.as_str()];
        texts.extend(request.query.iter().map(|(_, value)| value.as_str()));
        texts.extend(request.body.iter().flat_map(texts_in));
        let about_record =
            |(_, lookup): &(String, Template)| ["payload", "id"].iter().any(|name| lookup.reads(name).is_used());
        let about_item = |(_, name): &(String, Template)| ["row", "key"].iter().any(|it| name.reads(it).is_used());
        let with_headers = texts.iter().copied().chain(request.headers.values().map(String::as_str));
        Ok(Self {
            item_names: with_headers.flat_map(expressions).filter(about_item).collect(),
            line: format!("{} {}", request.method, request.path),
            method: request.method.parse().map_err(refused)?,
            path: template(&request.path)?,
            query: request.query.iter().map(|(name, value)| named((name, value))).collect::<Result<_>>()?,
            headers: request.headers.iter().map(named).collect::<Result<_>>()?,
            body: request.body.as_ref().map(Mapping::parse).transpose().map_err(refused)?,
            text: match &request.body {
                Some(Value::String(text)) => Some((text.clone(), template(text)?)),
                _ => None,
            },
            ok: request.ok.as_deref().map(template).transpose()?,
            words: words(request, &texts),
            lookups: texts.into_iter().flat_map(expressions).filter(about_record).collect(),
        })
    }

    pub(super) fn reads(&self, variable: &str) -> Reads {
        let named = self.query.iter().chain(&self.headers).map(|(_, value)| value);
        let templates = named.chain(&self.ok).map(|template| template.reads(variable));
        templates.chain(self.body.iter().map(|body| body.reads(variable))).fold(self.path.reads(variable), Reads::merge)
    }

    /// A read, unless it has a `payload` to write.
    pub(super) fn call(&self, client: &Client, scope: &Scope, payload: Option<&Value>) -> Result<Call> {
        let build = || -> Result<Call, Box<dyn std::error::Error>> {
            let mut call = Call::get(urls::below(&client.base, &self.path.url(scope)?));
            for (name, value) in &self.query {
                if !value.value(scope)?.is_null() {
                    urls::add_param(&mut call.url, name, &value.text(scope)?);
                }
            }
            for (name, value) in &self.headers {
                if !value.value(scope)?.is_null() {
                    call.headers.extend([header(name, &value.text(scope)?)?]);
                }
            }
            let content_type = call.headers.get(CONTENT_TYPE).or(client.headers.get(CONTENT_TYPE));
            let body = self.body(content_type.and_then(|it| it.to_str().ok()), scope, payload)?;
            Ok(Call { method: self.method.clone(), body: body.map(Into::into), writes: payload.is_some(), ..call })
        };
        build().map_err(|cause| refused(format!("{}: {cause}", self.line)))
    }

    fn body(
        &self,
        content_type: Option<&str>,
        scope: &Scope,
        payload: Option<&Value>,
    ) -> Result<Option<Vec<u8>>, Box<dyn std::error::Error>> {
        if let (Some(text), Some(content_type)) = (&self.text, content_type)
            && let Some(format) = Format::of(content_type)
        {
            return format.body(text, content_type, scope).map(Some);
        }
        let body = self.body.as_ref().map(|body| body.apply(scope)).transpose()?;
        let by_default = payload.filter(|_| ![Method::GET, Method::HEAD, Method::DELETE].contains(&self.method));
        Ok(body.as_ref().or(by_default).map(serde_json::to_vec).transpose()?)
    }

    /// Whether it changes just the fields that it is given, and needs no others.
    pub(super) fn merges_payload(&self) -> bool {
        matches!(self.method.as_str(), "PATCH" | "MERGE") && self.body.is_none() && !self.reads("payload").is_used()
    }

    pub(super) fn names(&self, field: &str) -> bool {
        self.words.contains(field)
    }

    pub(super) fn lookup_values(&self, scope: &Scope) -> Vec<Value> {
        self.lookups.iter().filter_map(|(_, lookup)| lookup.value(scope).ok()).collect()
    }

    /// Without its lookup value, a request would be about every record.
    pub(super) fn require_lookups(&self, scope: &Scope) -> Result<()> {
        match lacking(&self.lookups, scope) {
            Some(text) => Err(refused(format!("{}: not sent, since `{text}` is null or empty", self.line))),
            None => Ok(()),
        }
    }

    pub(super) fn names_item(&self) -> bool {
        !self.item_names.is_empty()
    }

    /// An expression without whose value the request would be about every item.
    pub(super) fn lacking_for_item(&self, scope: &Scope) -> Option<&str> {
        lacking(&self.item_names, scope)
    }

    /// Fails if the route's `ok` rejects a 2xx. Returns whether there is an `ok`; if so, the body is not searched for
    /// errors.
    pub(super) fn check_ok(&self, reply: &Reply, scope: &Scope) -> Result<bool> {
        let Some(ok) = &self.ok else { return Ok(false) };
        let response = match ok.reads("response") {
            Reads::Fields(fields) if fields.is_empty() => Value::Null,
            _ if reply.status == 204 => Value::Null,
            Reads::Fields(_) => json::document(reply)?,
            Reads::Whole => {
                json::document(reply).unwrap_or_else(|_| String::from_utf8_lossy(&reply.body).trim().into())
            }
        };
        let status = Value::from(reply.status.as_u16());
        match ok.value(&scope.clone().with("status", &status).with("response", &response)) {
            Ok(Value::Bool(true)) => Ok(true),
            Ok(Value::Bool(false)) => {
                Err(RemoteError { may_have_applied: false, ..reply.error_with_body(Fault::Refused, "`ok` is false") })
            }
            Ok(other) => Err(reply.error_with_body(Fault::Malformed, format!("`ok` is {other}, not true or false"))),
            Err(error) => Err(reply.error_with_body(Fault::Malformed, format!("`ok` cannot be read: {error}"))),
        }
    }
}

/// An expression that is null, or the first if all are empty.
fn lacking<'a>(expressions: &'a [(String, Template)], scope: &Scope) -> Option<&'a str> {
    let values: Vec<_> =
        expressions.iter().filter_map(|(text, expression)| Some((text, expression.value(scope).ok()?))).collect();
    let all_empty = values.iter().all(|(_, value)| *value == "");
    values.into_iter().find(|(_, value)| value.is_null() || all_empty).map(|(text, _)| text.as_str())
}

pub(super) fn template(text: &str) -> Result<Template> {
    Template::parse(text).map_err(refused)
}

/// Each `${…}` of a template by itself. It ends at the first brace at which it parses.
pub(super) fn expressions(text: &str) -> Vec<(String, Template)> {
    let mut found = Vec::new();
    let mut done = 0;
    for (start, _) in text.match_indices("${") {
        if start < done || text[..start].ends_with('$') {
            continue;
        }
        let mut candidates = text[start..].match_indices('}').map(|(end, _)| &text[start..=start + end]);
        if let Some((written, parsed)) = candidates.find_map(|written| Some((written, Template::parse(written).ok()?)))
        {
            done = start + written.len();
            found.push((written.to_owned(), parsed));
        }
    }
    found
}

fn words(request: &config::Request, texts: &[&str]) -> HashSet<String> {
    let names = request.query.iter().map(|(name, _)| name.clone());
    let written = names.chain([request.path.clone()]).chain(request.query.iter().map(|(_, value)| value.clone()));
    let written = written.chain(request.body.iter().map(Value::to_string)).collect::<Vec<_>>().join(" ");
    let computed = texts.iter().flat_map(|text| expressions(text));
    let literal = computed.fold(written, |text, (expression, _)| text.replace(&expression, " "));
    literal.split(|character: char| !character.is_alphanumeric() && character != '_').map(str::to_owned).collect()
}

fn texts_in(shape: &Value) -> Vec<&str> {
    match shape {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(members) => members.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}
