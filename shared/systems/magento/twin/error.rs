//! Magento's errors, whose messages go out as unfilled templates.

use serde_json::{Value, json};

use crate::{Reply, plain_text};

pub(super) type Outcome<T = Value> = Result<T, Error>;

#[derive(Debug)]
pub(super) struct Error {
    pub status: u16,
    pub body: Value,
}

impl Error {
    pub(super) fn new(status: u16, template: &str) -> Self {
        Self { status, body: json!({"message": template}) }
    }

    pub(super) fn invalid(template: &str) -> Self {
        Self::new(400, template)
    }

    /// An array fills `%1`, and an object fills `%name`.
    pub(super) fn with(mut self, parameters: Value) -> Self {
        self.body["parameters"] = parameters;
        self
    }

    pub(super) fn required(field: &str) -> Self {
        Self::invalid("\"%fieldName\" is required. Enter and try again.").with(json!({"fieldName": field}))
    }

    pub(super) fn no_entity(field: &str, value: &Value) -> Self {
        Self::new(404, "No such entity with %fieldName = %fieldValue")
            .with(json!({"fieldName": field, "fieldValue": value}))
    }

    pub(super) fn several(template: &str, errors: Vec<Self>) -> Self {
        let errors: Vec<_> = errors.into_iter().map(|error| error.body).collect();
        Self { status: 400, body: json!({"message": template, "errors": errors}) }
    }

    pub(super) fn internal() -> Self {
        Self::new(500, "Internal Error. Details are available in Magento log file. Report ID: webapi-5f3a9c1e7b2d4")
    }

    pub(super) fn fatal() -> Self {
        let message = "Server internal error. See details in report api/734120958812";
        Self { status: 500, body: json!({"messages": {"error": [{"code": 500, "message": message}]}}) }
    }

    pub(super) fn deadlock() -> Self {
        Self::invalid("Database deadlock found when trying to get lock")
    }

    /// The message with its parameters filled in, as bulk results have it.
    pub(super) fn text(&self) -> String {
        let mut parameters: Vec<(String, &Value)> = match &self.body["parameters"] {
            Value::Array(values) => (1..).map(|number| format!("%{number}")).zip(values).collect(),
            Value::Object(values) => values.iter().map(|(name, value)| (format!("%{name}"), value)).collect(),
            _ => Vec::new(),
        };
        parameters.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let template = self.body["message"].as_str().unwrap_or("Server internal error.").to_owned();
        parameters.iter().fold(template, |text, (name, value)| text.replace(name, &plain_text(value)))
    }

    pub(super) fn reply(&self) -> Reply {
        Reply::json(self.status, &self.body)
    }
}
