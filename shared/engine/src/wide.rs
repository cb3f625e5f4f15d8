//! Events that name no record. They wait in the inbox like any other, under a key that stands for a wider read.

use erpsync_core::Key;
use erpsync_core::config::Config;
use serde::de::IgnoredAny;

use crate::Engine;
use crate::error::Result;
use crate::inbox::InboxKey;
use crate::partition::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wide {
    /// Some records have changed.
    Changes,
    /// Some may be gone, too.
    Everything,
}

impl Wide {
    const WIDEST_FIRST: [Self; 2] = [Self::Everything, Self::Changes];

    pub(crate) fn key(self) -> Key {
        Key::new(match self {
            Self::Changes => "\u{1}changes",
            Self::Everything => "\u{1}everything",
        })
    }

    pub(crate) fn is_key(key: &Key) -> bool {
        key.as_str().starts_with('\u{1}') && Self::WIDEST_FIRST.iter().any(|wide| wide.key() == *key)
    }
}

impl Engine {
    /// The widest read that the inbox asks for.
    pub(crate) async fn wide_hint(&self, config: &Config, place: Place<'_>) -> Result<Option<Wide>> {
        if !config.connections[&config.routes[place.route].source.connection].kind.is_erp() {
            return Ok(None);
        }
        let keys = Wide::WIDEST_FIRST.map(|wide| InboxKey::item_key(place, &wide.key()));
        let stored = self.db.get_many::<IgnoredAny>(&keys).await?;
        Ok(Wide::WIDEST_FIRST.into_iter().zip(stored).find_map(|(wide, stored)| stored.map(|_| wide)))
    }
}
