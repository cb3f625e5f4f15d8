//! Where the Service Layer differs from standard OData.

use erpsync_config::system::Entity;
use erpsync_core::fields::FieldType;
use erpsync_http::odata::{AlternateEntity, BatchForm, Capabilities, Dialect, EdmType, Version};
use serde_json::Value;

/// A PATCH otherwise appends the child rows that it cannot match, each time that it is sent.
pub(super) const REPLACE_COLLECTIONS: (&str, &str) = ("b1s-replacecollectionsonpatch", "true");
/// Members of enumerations, each with the letter that a write may give in its place.
const LETTERS: [(&str, &str); 7] = [
    ("tYES", "Y"),
    ("tNO", "N"),
    ("cCustomer", "C"),
    ("cSupplier", "S"),
    ("cLid", "L"),
    ("bo_BillTo", "B"),
    ("bo_ShipTo", "S"),
];

pub(crate) struct ServiceLayer;

impl Dialect for ServiceLayer {
    fn standard_entity(&self, entity: &str) -> Option<Entity> {
        super::entities::entity(entity)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // The v1 root takes the same literals, bodies and verbs.
            version: Some(Version::V4),
            preferred_page_size: Some(200),
            update_header: Some(REPLACE_COLLECTIONS),
            ignores_preconditions: true,
            ignores_tags_in_batches: true,
            has_no_nulls: true,
            batches: BatchForm::MultipartWithWholePaths,
            always_has_metadata: true,
            confirms_absence: true,
            refuses_blank_matches: true,
            ..Capabilities::default()
        }
    }

    fn literal_type(&self, edm_type: EdmType) -> EdmType {
        match edm_type {
            EdmType::Number(_) => EdmType::Number(""),
            EdmType::Date | EdmType::DateTime | EdmType::DateTimeOffset => EdmType::QuotedDate,
            _ => EdmType::Text,
        }
    }

    /// The time of day is a field of its own, and the `Z` after a date does not make that a moment in UTC.
    fn value_type(&self, declared: FieldType) -> FieldType {
        if matches!(declared, FieldType::DateTime | FieldType::Timestamp) { FieldType::Date } else { declared }
    }

    /// A user table's `Code` is a number if SAP assigns it.
    fn is_key_type_certain(&self, entity: &str) -> bool {
        !entity.starts_with("U_")
    }

    fn decode_value(&self, _: &str, _: &str, held: &Value, sent: &Value) -> Option<Value> {
        let (member, letter) = LETTERS.into_iter().find(|(member, _)| held == member)?;
        match (member, sent) {
            ("tYES" | "tNO", Value::Bool(_)) => Some((member == "tYES").into()),
            ("tNO", Value::Null) => Some(Value::Null),
            (_, Value::String(text)) if text.len() == 1 => Some(letter.into()),
            _ => None,
        }
    }

    /// An item has a line for every price list, and may get one for every warehouse.
    fn adds_lines(&self, field: &str) -> bool {
        matches!(field, "ItemPrices" | "ItemWarehouseInfoCollection")
    }

    fn alternate(&self, entity: &str) -> Option<AlternateEntity> {
        let is_marketing = self.standard_entity(entity).is_some_and(|it| it.matches.contains(&"NumAtCard"));
        let (drafts, code) = match entity {
            "StockTransfers" => ("StockTransferDrafts", "67".into()),
            "InventoryTransferRequests" => ("StockTransferDrafts", "1250000001".into()),
            "IncomingPayments" => ("PaymentDrafts", "bopot_IncomingPayments".into()),
            "VendorPayments" => ("PaymentDrafts", "bopot_OutgoingPayments".into()),
            "PurchaseRequests" => ("Drafts", "oPurchaseRequest".into()),
            "InventoryGenEntries" => ("Drafts", "oInventoryGenEntry".into()),
            "InventoryGenExits" => ("Drafts", "oInventoryGenExit".into()),
            _ if is_marketing && entity != "Drafts" => ("Drafts", format!("o{entity}")),
            _ => return None,
        };
        let condition = Some(format!("DocObjectCode eq '{code}'"));
        Some(AlternateEntity { entity: drafts, condition, renamed: None, state: "is a draft that awaits approval" })
    }
}
