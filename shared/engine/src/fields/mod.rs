//! Which fields a partition's rows have, and which types the source declares for them.

mod known;

use erpsync_core::fields::FieldTypes;
use erpsync_core::store::{ItemKey, Range};

pub(crate) use self::known::{KnownFields, ReadFields};
pub use self::known::{SchemaChange, SchemaChangeKind};
use crate::Engine;
use crate::error::Result;
use crate::partition::Place;

impl Place<'_> {
    pub(crate) fn fields_key(self) -> ItemKey {
        ItemKey::new(format!("fields#{}", self.route), self.partition)
    }

    /// The declared types that hold from `version` on, until a later record.
    pub(crate) fn declared_key(self, version: u64) -> ItemKey {
        ItemKey::new(format!("fields#{}#{}", self.route, self.partition), format!("{version:012}"))
    }
}

impl Engine {
    pub(crate) async fn known_fields(&self, place: Place<'_>) -> Result<KnownFields> {
        Ok(self.db.record(&place.fields_key()).await?.unwrap_or_default())
    }

    /// The types that the source's metadata gave the fields of a version. Empty if it gave none.
    pub(crate) async fn declared_types(&self, place: Place<'_>, version: u64) -> Result<FieldTypes> {
        let ItemKey { collection, name } = place.declared_key(version.saturating_add(1));
        let range = Range { collection, after: Some(name), descending: true, limit: 1, ..Range::default() };
        Ok(self.db.range::<FieldTypes>(&range).await?.pop().map(|stored| stored.record).unwrap_or_default())
    }
}
