//! SAP Business One's Service Layer.

mod session;
mod subscriptions;

use erpsync_config::systems;
use erpsync_core::config::ConnectionKind;

pub(crate) use self::session::Session;
pub(crate) use self::subscriptions::subscribe;
use crate::odata::{BatchForm, Dialect, EdmType, Elsewhere, Flavor, Habits};

/// A PATCH otherwise appends the child rows that it cannot match, each time that it is sent.
const REPLACE_COLLECTIONS: (&str, &str) = ("b1s-replacecollectionsonpatch", "true");

pub(crate) struct ServiceLayer;

impl Flavor for ServiceLayer {
    fn kind(&self) -> ConnectionKind {
        ConnectionKind::SapB1
    }

    fn habits(&self) -> Habits {
        Habits {
            // The v1 root takes the same literals, bodies and verbs.
            dialect: Some(Dialect::V4),
            preferred_page_size: Some(200),
            update_header: Some(REPLACE_COLLECTIONS),
            ignores_preconditions: true,
            batches: BatchForm::MultipartWithWholePaths,
            ..Habits::default()
        }
    }

    fn literal_type(&self, edm_type: EdmType) -> EdmType {
        match edm_type {
            EdmType::Number(_) => EdmType::Number(""),
            EdmType::Date | EdmType::DateTime | EdmType::DateTimeOffset => EdmType::QuotedDate,
            _ => EdmType::Text,
        }
    }

    fn elsewhere(&self, entity: &str) -> Option<Elsewhere> {
        let object = match entity {
            "Drafts" => return None,
            "PurchaseRequests" => "PurchaseRequest",
            "InventoryGenEntries" => "InventoryGenEntry",
            "InventoryGenExits" => "InventoryGenExit",
            _ => {
                systems::entity(self.kind(), entity).filter(|it| it.matches.contains(&"NumAtCard")).and(Some(entity))?
            }
        };
        let condition = Some(format!("DocObjectCode eq 'o{object}'"));
        Some(Elsewhere { entity: "Drafts", condition, renamed: None, state: "is a draft that awaits approval" })
    }
}
