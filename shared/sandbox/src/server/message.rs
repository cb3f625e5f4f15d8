//! Requests and replies as plain data.

use axum::http::HeaderMap;
use axum::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use url::form_urlencoded;

/// Marks the requests that came over TLS, as a proxy would.
pub(crate) const SCHEME_HEADER: &str = "x-forwarded-proto";
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'$').remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub raw_path: String,
    /// Decoded, with `+` as a space.
    pub query: Vec<(String, String)>,
    pub raw_query: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub(super) fn new(parts: Parts, body: String) -> Self {
        Self::of(parts.method.as_str(), parts.uri.path(), parts.uri.query().unwrap_or_default(), parts.headers, body)
    }

    pub(crate) fn of(method: &str, raw_path: &str, raw_query: &str, headers: HeaderMap, body: String) -> Self {
        Self {
            method: method.to_owned(),
            path: decode(raw_path),
            raw_path: raw_path.to_owned(),
            query: form_urlencoded::parse(raw_query.as_bytes()).into_owned().collect(),
            raw_query: raw_query.to_owned(),
            headers,
            body,
        }
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn preferences(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
        headers.flat_map(|header| header.split(',')).map(str::trim)
    }

    /// The body, if it is JSON.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_str(&self.body).ok()
    }

    /// Splits before decoding, so that `%2F` stays inside its segment.
    pub(crate) fn segments(&self) -> Vec<String> {
        self.raw_path.split('/').skip(1).map(decode).collect()
    }

    pub(crate) fn whole_number(&self, name: &str) -> Result<Option<usize>, String> {
        let parse = |text: &str| text.parse().map_err(|_| format!("{name} must be a whole number, not '{text}'"));
        self.param(name).map(parse).transpose()
    }

    pub(crate) fn origin(&self) -> String {
        format!("{}://{}", self.header(SCHEME_HEADER).unwrap_or("http"), self.header("host").unwrap_or_default())
    }

    /// This request's URL with some parameters replaced or, for `None`, removed.
    pub(crate) fn link(&self, form: LinkForm, changes: &[(&str, Option<String>)]) -> String {
        let kept = self.query.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let kept = kept.map(|(name, value)| (name.as_str(), value));
        let changed = changes.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?)));
        let pairs: Vec<_> = kept.chain(changed).map(|(name, value)| encode(name) + "=" + &encode(value)).collect();
        let path = match form {
            LinkForm::Absolute => self.origin() + &self.raw_path,
            LinkForm::RootRelative => self.raw_path.clone(),
            LinkForm::Relative => self.raw_path.rsplit('/').next().unwrap_or_default().to_owned(),
        };
        if pairs.is_empty() { path } else { format!("{path}?{}", pairs.join("&")) }
    }
}

pub(crate) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_IN_QUERY).to_string()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkForm {
    /// `http://host/nl/odata/v4/Items?…`
    #[default]
    Absolute,
    /// `/nl/odata/v4/Items?…`
    RootRelative,
    /// `Items?…`
    Relative,
}

/// One line of the request log.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    /// `None` while it is under way, and if the connection was dropped instead.
    pub status: Option<u16>,
    /// How many rows the reply held.
    pub rows: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub rows: usize,
}

impl Reply {
    pub(crate) fn empty(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub(crate) fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.header("content-type", content_type)
    }

    pub(crate) fn json(status: u16, body: impl ToString) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    pub(crate) fn error(status: u16, message: impl AsRef<str>) -> Self {
        Self::json(status, json!({"error": {"code": status.to_string(), "message": message.as_ref()}}))
    }

    pub(crate) fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }
}
