//! Magento's error messages, which come as unfilled templates, and what they mean for a record.

use erpsync_http::{Fault, RefusalReason, RemoteError, json};
use serde_json::Value;

use super::list;

pub(super) const LACKS_PERMISSION: &str = "the integration lacks the permission";
pub(super) const NO_ROUTE: &str = "does not match any route";
const TRANSIENT: [&str; 3] = ["Database deadlock found", "Database lock wait timeout", "Database connection error"];
const REFUSALS: [(&str, RefusalReason); 9] = [
    ("Invalid attribute set entity type", RefusalReason::AttributeSetNotFound),
    ("No such entity with attributeSetId", RefusalReason::AttributeSetNotFound),
    ("non-existing attribute set", RefusalReason::AttributeSetNotFound),
    ("attribute value is empty", RefusalReason::MissingRequiredValues),
    ("must be set", RefusalReason::MissingRequiredValues),
    ("\" is required", RefusalReason::MissingRequiredValues),
    ("attribute is required", RefusalReason::MissingRequiredValues),
    ("can not be empty", RefusalReason::MissingRequiredValues),
    ("Specified request cannot be processed", RefusalReason::InvalidStore),
];

/// The message of an error's body with all its details, filled in.
pub(super) fn said(body: &Value) -> Option<String> {
    let parts = [body].into_iter().chain(list(&body["errors"])).chain(list(&body["messages"]["error"]));
    let texts: Vec<_> = parts.filter_map(|part| Some(fill(part["message"].as_str()?, &part["parameters"]))).collect();
    (!texts.is_empty()).then(|| texts.join("; "))
}

/// One pass, so that a `%1` inside a value stays as it is.
fn fill(template: &str, parameters: &Value) -> String {
    let named: Vec<(String, &Value)> = match parameters {
        Value::Object(values) => values.iter().map(|(name, value)| (name.clone(), value)).collect(),
        _ => (1..).map(|number: u32| number.to_string()).zip(list(parameters)).collect(),
    };
    let mut pieces = template.split('%');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match named.iter().filter(|(name, _)| piece.starts_with(name)).max_by_key(|(name, _)| name.len()) {
            Some((name, value)) => filled.extend([&json::plain(value), &piece[name.len()..]]),
            None => filled.extend(["%", piece]),
        }
    }
    filled
}

/// Whether the database has rolled the write back, so that an immediate retry may succeed.
pub(super) fn is_transient(said: &str) -> bool {
    TRANSIENT.iter().any(|fragment| said.contains(fragment))
}

/// Whether Magento itself, and not the web server before it, says that it lacks what was asked for.
pub(super) fn is_absence(error: &RemoteError) -> bool {
    let answer = error.answer.as_ref().filter(|answer| answer.status == 404);
    answer.is_some_and(|answer| answer.body.starts_with('{') && !answer.body.contains(NO_ROUTE))
}

pub(super) fn with_refusal(error: RemoteError) -> RemoteError {
    let known = REFUSALS.iter().find(|(fragment, _)| error.fault == Fault::Refused && error.message.contains(fragment));
    RemoteError { refusal: known.map(|(_, refusal)| *refusal), ..error }
}

pub(super) fn refusal(refusal: RefusalReason, message: impl Into<String>) -> RemoteError {
    RemoteError { refusal: Some(refusal), ..RemoteError::new(Fault::Refused, message) }
}

pub(super) fn lacks(field: &str) -> RemoteError {
    refusal(RefusalReason::MissingRequiredValues, format!("required, but without a value: `{field}`"))
}

/// For a target's reads: a missing permission fails only the record, since other entities may be allowed.
pub(super) fn of_one_entity(error: RemoteError) -> RemoteError {
    let lacks_permission = error.fault == Fault::Access && error.message.contains(LACKS_PERMISSION);
    RemoteError { fault: if lacks_permission { Fault::Unclear } else { error.fault }, ..error }
}

/// For the failure of a step that follows a write.
pub(super) fn after_a_write(error: RemoteError) -> RemoteError {
    RemoteError { may_have_applied: true, ..error }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_are_filled_in_once_and_longer_names_first() {
        let by_name = json!({"message": "%field: %fieldName", "parameters": {"field": 7, "fieldName": "id"}});
        for (body, expected) in [
            (json!({"message": "%1 is not in %2, 5%.", "parameters": ["A%2", "bin"]}), "A%2 is not in bin, 5%."),
            (json!({"message": "Failed", "errors": [by_name]}), "Failed; 7: id"),
            (json!({"messages": {"error": [{"code": 500, "message": "Fatal"}]}}), "Fatal"),
        ] {
            assert_eq!(said(&body).as_deref(), Some(expected));
        }
        assert_eq!(said(&json!({"sku": "A"})), None);
    }
}
