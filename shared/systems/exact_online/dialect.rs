//! Where Exact Online's REST API differs from standard OData.

use std::borrow::Cow;

use erpsync_config::system::Entity;
use erpsync_http::odata::{Capabilities, Dialect, EdmType, Version};
use erpsync_http::{Fault, Listing, RemoteError, Result, json};
use serde_json::Value;

use super::entities;

const ACCOUNT_CODE_WIDTH: usize = 18;
/// These are text, whatever their values look like.
const TEXT_FIELDS: [&str; 2] = ["Code", "YourRef"];

pub(crate) struct ExactDialect {
    pub(crate) code: String,
}

impl ExactDialect {
    /// Exact has been known to answer for another division than the one in the address.
    fn refuse_other(&self, division: Option<String>) -> Result<(), String> {
        match division.filter(|code| *code != self.code && code != "null") {
            Some(other) => Err(format!("the answer holds a record of division {other}, not of {}", self.code)),
            None => Ok(()),
        }
    }
}

impl Dialect for ExactDialect {
    fn standard_entity(&self, entity: &str) -> Option<Entity> {
        entities::entity(entity)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            version: Some(Version::V2),
            // Exact's `$metadata` is per service and names the wrong key for sync endpoints, and each 404 counts
            // against the error limit.
            lacks_metadata: true,
            pages_by_links: true,
            has_no_null_timestamps: true,
            demands_select: true,
            update_method: Some("PUT"),
            ignores_preconditions: true,
            has_no_nulls: true,
            confirms_absence: true,
            refuses_blank_matches: true,
            ..Capabilities::default()
        }
    }

    fn path(&self, entity: &str) -> String {
        format!("api/v1/{}/{entity}", self.code)
    }

    fn key(&self, entity: &str) -> Option<(&'static [&'static str], EdmType)> {
        Some((self.standard_entity(entity).map_or(&["ID"], |standard| standard.key), EdmType::Guid))
    }

    /// Some thirty endpoints call their key otherwise, such as `StockCountID`.
    fn is_key_name_certain(&self, entity: &str) -> bool {
        self.standard_entity(entity).is_some()
    }

    fn is_text(&self, entity: &str, field: &str) -> bool {
        TEXT_FIELDS.contains(&field) && !entity.ends_with("Divisions")
    }

    fn demanded_condition(&self, entity: &str, conditions: &[String]) -> Option<String> {
        let (key, any_row) = match entities::lacks_timestamp(entity) {
            true => {
                let key = self.key(entity)?.0[0];
                (key, format!("{key} ne guid'00000000-0000-0000-0000-000000000000'"))
            }
            false => ("ID", "Modified ge datetime'1900-01-01T00:00:00'".into()),
        };
        let qualifies = |condition: &String| {
            let field = condition.trim_start_matches('(').split(' ').next();
            field == Some("Modified") || field == Some(key)
        };
        (entities::demands_filter(entity) && !conditions.iter().any(qualifies)).then_some(any_row)
    }

    fn check_page(&self, listing: Result<Listing>) -> Result<Listing> {
        // In an outage, an answer can break off.
        let passing = |error: RemoteError| match error.fault {
            Fault::Malformed => RemoteError { fault: Fault::Unclear, ..error },
            _ => error,
        };
        let listing = listing.map_err(passing)?;
        for row in &listing.rows {
            let division =
                json::members(row).and_then(|row| Some(row.get("Division")?.get().trim_matches('"').to_owned()));
            self.refuse_other(division).map_err(|cause| listing.reply.malformed(cause))?;
        }
        Ok(listing)
    }

    fn check_written(&self, _: &Value, held: &Value) -> Result<(), (Fault, String)> {
        self.refuse_other(held.get("Division").map(json::plain)).map_err(|cause| (Fault::Malformed, cause))
    }

    fn decode_value(&self, _: &str, field: &str, held: &Value, _: &Value) -> Option<Value> {
        held.as_str().filter(|_| field == "Code").map(|code| code.trim().into())
    }

    /// No field of a record itself holds a list.
    fn is_navigation(&self, field: &str, shape: &Value) -> bool {
        shape.is_array() || shape.is_object() || field.ends_with("Lines")
    }

    /// A filter needs the padding of an account's code.
    fn encode_payload<'a>(&self, entity: &str, payload: &'a Value) -> Cow<'a, Value> {
        let mut payload = payload.clone();
        for field in TEXT_FIELDS {
            if let Some(value) = payload.get_mut(field).filter(|value| value.is_string() || value.is_number()) {
                let text = json::plain(value);
                let is_padded = field == "Code" && entity.ends_with("/Accounts") && !text.trim().is_empty();
                *value = if is_padded { format!("{:>ACCOUNT_CODE_WIDTH$}", text.trim()) } else { text }.into();
            }
        }
        Cow::Owned(payload)
    }
}
