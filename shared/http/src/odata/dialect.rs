//! The trait by which a system states how its OData differs from the standard.

use std::borrow::Cow;

use erpsync_config::system::{Entity, KeyType};
use erpsync_core::fields::FieldType;
use serde_json::Value;

use super::edm::{EdmType, Version};
use crate::{Fault, Listing, Result};

/// The rules for one partition's service. The defaults describe a plain service. No method makes a request.
pub trait Dialect: Send + Sync {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// What the system's documentation says of an entity, if it is a standard one.
    fn standard_entity(&self, _entity: &str) -> Option<Entity> {
        None
    }

    /// An entity's path below the connection's `url`.
    fn path(&self, entity: &str) -> String {
        entity.to_owned()
    }

    /// The key, if it is known without `$metadata`.
    fn key(&self, entity: &str) -> Option<(&'static [&'static str], EdmType)> {
        let standard = self.standard_entity(entity)?;
        let edm_type = match standard.key_type {
            KeyType::Text => EdmType::Text,
            KeyType::Whole => EdmType::Number(""),
            KeyType::Guid => EdmType::Guid,
        };
        Some((standard.key, edm_type))
    }

    /// Whether [`Self::key`] knows the key's name. If not, no request uses it, and a record's id is taken from its
    /// address.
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

    /// For an entity that refuses a read with only these `conditions`: one more, which excludes no row.
    fn demanded_condition(&self, _entity: &str, _conditions: &[String]) -> Option<String> {
        None
    }

    /// Can reject a page, or reclassify the error that it gave.
    fn check_page(&self, listing: Result<Listing>) -> Result<Listing> {
        listing
    }

    /// Can reject the record that a write has returned.
    fn check_written(&self, _sent: &Value, _held: &Value) -> Result<(), (Fault, String)> {
        Ok(())
    }

    /// The payload, with its values in the form that the system wants.
    fn encode_payload<'a>(&self, _entity: &str, payload: &'a Value) -> Cow<'a, Value> {
        Cow::Borrowed(payload)
    }

    /// A value that the system holds, in the spelling of the one that was `sent`, if it has a spelling of its own.
    fn decode_value(&self, _entity: &str, _field: &str, _held: &Value, _sent: &Value) -> Option<Value> {
        None
    }

    /// Without `$metadata`: whether a field, which the route's `map` gives this shape, is shown only when expanded.
    fn is_navigation(&self, _field: &str, _shape: &Value) -> bool {
        false
    }

    /// Whether the system fills this collection with lines of its own, besides those that were sent.
    fn adds_lines(&self, _field: &str) -> bool {
        false
    }

    /// Where else to look for a record that `entity` does not have.
    fn alternate(&self, _entity: &str) -> Option<AlternateEntity> {
        None
    }
}

/// What a system's OData can do. The default is a plain service, of which nothing is known beforehand.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// The OData version of literals and bodies, whatever `$metadata` says.
    pub version: Option<Version>,
    pub lacks_metadata: bool,
    /// Whether it is an error, and not just a plain service, if `$metadata` cannot be had.
    pub always_has_metadata: bool,
    /// Whether a write's 404 is checked by a look-up, because the system also answers 404 for other reasons.
    pub confirms_absence: bool,
    /// Whether a blank value in a `match` field is refused, because it would match unrelated records.
    pub refuses_blank_matches: bool,
    /// Whether next links are the only reliable paging.
    pub pages_by_links: bool,
    /// The usual size of a page, if a `Prefer` header sets it.
    pub preferred_page_size: Option<u32>,
    pub has_no_null_timestamps: bool,
    /// Whether unchanged rows have a placeholder timestamp, which is so early that no filter may name a time near it.
    pub has_blank_timestamps: bool,
    pub refuses_or_across_fields: bool,
    pub demands_select: bool,
    pub update_method: Option<&'static str>,
    pub update_header: Option<(&'static str, &'static str)>,
    /// Whether writes go without `OData-Version`, and without `If-Match` unless they are conditional.
    pub ignores_preconditions: bool,
    /// Whether a conditional write must go by itself, because `If-Match` does not count within a batch.
    pub ignores_tags_in_batches: bool,
    /// Whether a field that was set to null shows 0, false, or a blank date or GUID.
    pub has_no_nulls: bool,
    /// Whether a create can leave other values than were sent, so that a record which is found after one is updated.
    pub recalculates: bool,
    pub batches: BatchForm,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum BatchForm {
    #[default]
    Multipart,
    /// Each part names its path from the host's root.
    MultipartWithWholePaths,
    Json,
}

/// An entity that holds a document at another stage of its life, such as drafts or posted invoices.
pub struct AlternateEntity {
    pub entity: &'static str,
    pub condition: Option<String>,
    /// A field, and what it is called there.
    pub renamed: Option<(&'static str, &'static str)>,
    /// Completes the sentence "the document …" in messages.
    pub state: &'static str,
}

pub struct Plain;

impl Dialect for Plain {}
