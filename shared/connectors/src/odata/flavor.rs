//! Where a named system's OData differs from the standard, or from what a plain service is tried for.

use std::borrow::Cow;

use erpsync_config::systems::{self, KeyType};
use erpsync_core::config::ConnectionKind;
use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::fields::FieldType;
use serde_json::Value;

use super::edm::{Dialect, EdmType};
use crate::json::Listing;

/// One partition's.
pub(crate) trait Flavor: Send + Sync {
    fn kind(&self) -> ConnectionKind;

    fn habits(&self) -> Habits;

    /// An entity's path below the connection's `url`.
    fn path(&self, entity: &str) -> String {
        entity.to_owned()
    }

    /// The key, if it is known without `$metadata`.
    fn key(&self, entity: &str) -> Option<(&'static [&'static str], EdmType)> {
        let standard = systems::entity(self.kind(), entity)?;
        let edm_type = match standard.key_type {
            KeyType::Text => EdmType::Text,
            KeyType::Whole => EdmType::Number(""),
            KeyType::Guid => EdmType::Guid,
        };
        Some((standard.key, edm_type))
    }

    /// If not, the name that [`Self::key`] gives is put in no request, and a record's id is taken from its address.
    fn is_key_name_certain(&self, _entity: &str) -> bool {
        true
    }

    /// Whether a field is known to be text without `$metadata`.
    fn is_text(&self, _entity: &str, _field: &str) -> bool {
        false
    }

    /// Whether the type that [`Self::key`] gives holds without a look at `$metadata`.
    fn is_key_type_certain(&self, _entity: &str) -> bool {
        true
    }

    /// The type whose literals a field of this type takes.
    fn literal_type(&self, edm_type: EdmType) -> EdmType {
        edm_type
    }

    /// What a field of this declared type really holds.
    fn value_type(&self, declared: FieldType) -> FieldType {
        declared
    }

    /// A condition that leaves out no row, for an entity that refuses a read with only these.
    fn demanded_condition(&self, _entity: &str, _conditions: &[String]) -> Option<String> {
        None
    }

    /// The last word on a page, or on the error that it gave.
    fn judge(&self, listing: Result<Listing, RemoteError>) -> Result<Listing, RemoteError> {
        listing
    }

    /// The last word on the record that a write has answered with.
    fn judge_written(&self, _sent: &Value, _held: &Value) -> Result<(), (Fault, String)> {
        Ok(())
    }

    /// The payload as the system spells its values.
    fn spell<'a>(&self, _entity: &str, payload: &'a Value) -> Cow<'a, Value> {
        Cow::Borrowed(payload)
    }

    fn elsewhere(&self, _entity: &str) -> Option<Elsewhere> {
        None
    }
}

/// The default is a plain service's, of which nothing is known beforehand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Habits {
    /// That of literals and bodies, whatever `$metadata` says.
    pub(crate) dialect: Option<Dialect>,
    pub(crate) lacks_metadata: bool,
    /// Whether next links are the only sound way through an entity.
    pub(crate) pages_by_links: bool,
    /// The usual size of a page, if a `Prefer` header sets it.
    pub(crate) preferred_page_size: Option<u32>,
    pub(crate) has_no_null_stamps: bool,
    /// Whether rows that were never stamped show a moment so early that no filter may name one near it.
    pub(crate) has_blank_stamps: bool,
    pub(crate) refuses_or_across_fields: bool,
    pub(crate) demands_select: bool,
    pub(crate) update_method: Option<&'static str>,
    pub(crate) update_header: Option<(&'static str, &'static str)>,
    /// Whether writes go without `If-Match` and `OData-Version`.
    pub(crate) ignores_preconditions: bool,
    /// Whether a create can leave other values than were sent, so that a record which is found after one is updated.
    pub(crate) recalculates: bool,
    pub(crate) batches: BatchForm,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BatchForm {
    #[default]
    Multipart,
    /// Each part names its path from the host's root.
    MultipartWithWholePaths,
    Json,
}

/// Another entity, in which a document stands before or after its time in its own.
pub(crate) struct Elsewhere {
    pub(crate) entity: &'static str,
    pub(crate) condition: Option<String>,
    /// A field, and what it is called there.
    pub(crate) renamed: Option<(&'static str, &'static str)>,
    /// Follows "the document".
    pub(crate) state: &'static str,
}

pub(crate) struct Plain;

impl Flavor for Plain {
    fn kind(&self) -> ConnectionKind {
        ConnectionKind::Odata
    }

    fn habits(&self) -> Habits {
        Habits::default()
    }
}
