//! A page of the console, the request that it gets, and the responses that it can give.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::MethodFilter;
use erpsync_engine::Engine;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::templates;
use crate::Operator;
use crate::access::sessions::Session;
use crate::access::{Caller, Permission};
use crate::error::Refusal;
use crate::http::BoxFuture;

pub(super) type PageResult = Result<Response, Refusal>;

pub(super) struct Page {
    pub method: MethodFilter,
    pub path: &'static str,
    pub permission: Option<Permission>,
    pub handler: Box<dyn Fn(Arc<Visit>) -> BoxFuture<PageResult> + Send + Sync>,
}

impl Page {
    pub(super) fn new<F: Future<Output = PageResult> + Send + 'static>(
        method: MethodFilter,
        path: &'static str,
        permission: Option<Permission>,
        handler: fn(Arc<Visit>) -> F,
    ) -> Self {
        Self { method, path, permission, handler: Box::new(move |visit| Box::pin(handler(visit))) }
    }
}

/// One request of somebody who is signed in.
pub(super) struct Visit {
    pub operator: Operator,
    pub caller: Caller,
    pub session: Session,
    pub headers: HeaderMap,
    pub fields: Fields,
}

/// The fields of a query or a form. One that is empty counts as absent.
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(super) fn of(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(super) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub(super) fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    pub(super) fn need(&self, name: &str) -> Result<&str, Refusal> {
        self.get(name).ok_or_else(|| Refusal::bad_request(format!("`{name}` is missing")))
    }

    /// Parses an enum's variant by its name, a number, or JSON.
    pub(super) fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Refusal> {
        self.get(name).map(|text| parse(name, text)).transpose()
    }
}

pub(super) fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Refusal> {
    let parsed = serde_json::from_value(text.into()).or_else(|_| serde_json::from_str(text));
    parsed.map_err(|_| Refusal::bad_request(format!("`{name}` has a value that makes no sense")))
}

/// The address of a page. Parameters without a value are left out.
pub(super) fn address(page: &str, parameters: &[(&str, Option<&str>)]) -> String {
    let given = parameters.iter().filter_map(|&(name, value)| Some((name, value?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") }
}

pub(super) fn go_to(page: &str, parameters: &[(&str, Option<&str>)]) -> PageResult {
    Ok(Redirect::to(&address(page, parameters)).into_response())
}

impl Visit {
    pub(super) fn engine(&self) -> &Engine {
        &self.operator.engine
    }

    /// `values` is an object. Templates also get `me` (the token), `params` (the request's fields), and `cannot`,
    /// which holds a reason for each kind of thing that the token does not allow.
    pub(super) fn render(&self, template: &str, mut values: Value) -> Response {
        values["me"] = json!(self.session.token);
        values["proof"] = json!(self.session.csrf_token);
        values["now"] = json!(self.engine().now());
        values["params"] = self.fields.0.iter().rev().map(|(name, value)| (name.clone(), json!(value))).collect();
        values["cannot"] = json!({
            "view": self.caller.denial(Permission::ExecutionRead),
            "run": self.caller.denial(Permission::ExecutionFull),
            "read_configuration": self.caller.denial(Permission::ConfigurationRead),
            "edit": self.caller.denial(Permission::ConfigurationFull),
            "plan": self.caller.denial(Permission::BothRead),
        });
        templates::render(template, &values)
    }

    pub(super) fn show(&self, template: &str, values: Value) -> PageResult {
        Ok(self.render(template, values))
    }

    pub(super) fn show_error(&self, Refusal { status, body }: Refusal) -> Response {
        (status, self.render("problem.html", json!({"status": status.as_u16(), "why": body.error}))).into_response()
    }
}
