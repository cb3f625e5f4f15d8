//! One request of somebody who is signed in, and the answers that it can get.

use std::sync::Arc;

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use erpsync_engine::{Engine, Error};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::templates;
use crate::Operator;
use crate::access::sessions::Session;
use crate::access::{Caller, Permission};
use crate::error::status_of;

pub(super) type Visiting = Extension<Arc<Visit>>;
pub(super) type Shown = Result<Response, Stopped>;

pub(super) struct Visit {
    pub operator: Operator,
    pub session: Session,
    pub fields: Fields,
}

/// Those of the query, or of a form. One that is empty counts as absent.
pub(super) struct Fields(Vec<(String, String)>);

/// Why there is no page. What admitted the visit renders it.
#[derive(Clone)]
pub(super) struct Stopped(pub StatusCode, pub String);

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self(status_of(&error), error.to_string())
    }
}

impl IntoResponse for Stopped {
    fn into_response(self) -> Response {
        (self.0, Extension(self)).into_response()
    }
}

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

    pub(super) fn need(&self, name: &str) -> Result<&str, Stopped> {
        self.get(name).ok_or_else(|| wrong(format!("`{name}` is missing")))
    }

    /// A choice by its name, a number, or JSON.
    pub(super) fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Stopped> {
        self.get(name).map(|text| parse(name, text)).transpose()
    }
}

pub(super) fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Stopped> {
    let parsed = serde_json::from_value(text.into()).or_else(|_| serde_json::from_str(text));
    parsed.map_err(|_| wrong(format!("`{name}` has a value that makes no sense")))
}

pub(super) fn wrong(why: impl Into<String>) -> Stopped {
    Stopped(StatusCode::BAD_REQUEST, why.into())
}

/// The address of a page. Parameters without a value are left out.
pub(super) fn address<'a>(page: &str, parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") }
}

pub(super) fn go_to<'a>(page: &str, parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Shown {
    Ok(Redirect::to(&address(page, parameters)).into_response())
}

impl Visit {
    pub(super) fn engine(&self) -> &Engine {
        &self.operator.engine
    }

    pub(super) fn denial(&self, permission: Permission) -> Option<String> {
        Caller::from(&self.session.token).denial(permission)
    }

    /// `values` is an object. Templates also see who is signed in, what they may not do, and the request's fields.
    pub(super) fn show(&self, template: &str, mut values: Value) -> Shown {
        values["me"] = json!(self.session.token);
        values["proof"] = json!(self.session.proof);
        values["now"] = json!(self.engine().now());
        values["asked"] = self.fields.0.iter().rev().map(|(name, value)| (name.clone(), json!(value))).collect();
        values["no"] = json!({
            "looking": self.denial(Permission::ExecutionRead),
            "running": self.denial(Permission::ExecutionFull),
            "reading": self.denial(Permission::ConfigurationRead),
            "editing": self.denial(Permission::ConfigurationFull),
            "planning": self.denial(Permission::BothRead),
        });
        Ok(templates::render(template, &values))
    }

    pub(super) fn explain(&self, Stopped(status, why): Stopped) -> Response {
        let page = self.show("problem.html", json!({"status": status.as_u16(), "why": why}));
        (status, page).into_response()
    }
}
