//! The API's errors.

use serde_json::json;

use super::guid;
use crate::Reply;

pub(super) type Outcome<T> = Result<T, Failure>;

pub(super) const LINES_NEED_ID: &str = "You must specify an Id or a Document Id to get the lines.";

#[derive(Debug)]
pub(super) struct Failure {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(super) fn rule(message: impl Into<String>) -> Self {
        Self::new(400, "Application_DialogException", message)
    }

    pub(super) fn no_endpoint(segment: &str) -> Self {
        Self::new(404, "BadRequest_NotFound", format!("No HTTP resource was found for the segment '{segment}'."))
    }

    pub(super) fn no_record(kind: &str, id: &str) -> Self {
        Self::new(404, "Internal_RecordNotFound", format!("The {kind} does not exist. Id='{id}'"))
    }

    pub(super) fn no_property(kind: &str, name: &str) -> Self {
        Self::bad_request(format!("The property '{name}' does not exist on type 'Microsoft.NAV.{kind}'."))
    }

    pub(super) fn not_allowed(method: &str) -> Self {
        Self::new(405, "BadRequest_MethodNotAllowed", format!("'{method}' requests are not allowed here."))
    }

    /// Whether the client is to blame, rather than the data.
    pub(super) fn is_violation(&self) -> bool {
        self.code.starts_with("BadRequest")
            || self.code == "Application_FilterErrorException"
            || self.status == 429
            || self.message == LINES_NEED_ID
    }

    pub(super) fn reply(&self) -> Reply {
        let message = format!("{}  CorrelationId:  {}.", self.message, guid::random());
        Reply::json(self.status, json!({"error": {"code": self.code, "message": message}}))
    }
}
