//! Records that have nowhere to go: those that no dispatch rule takes, items that are no row, and records whose key is taken.

use bytes::Bytes;
use erpsync_core::config::Route;
use erpsync_core::platform::OutcomeKind;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use erpsync_core::{Digest, Key};
use erpsync_replica::{Row, RowParser};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::deliver::{Entry, EntryStatus};
use crate::error::Result;
use crate::handed::Content;
use crate::jobs::Slice;
use crate::partition::Place;

const ERROR_CHARACTERS: usize = 1000;

/// The queue lists it as `undispatched`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stray {
    pub partition: String,
    /// For an item that is no row, a hash of its content.
    pub key: Key,
    pub label: Option<String>,
    pub error: String,
    pub since: Timestamp,
    /// `None` for a row, which is in the version.
    pub content: Option<Content>,
    /// The route that dispatched it, if another one's record has its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl Stray {
    pub(crate) fn item_key(place: Place<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("strays#{}", place.route), Entry::item_key(place, key).name)
    }

    /// The key under which a dispatched row is parked.
    pub(crate) fn key_from(key: &Key, from: &str) -> Key {
        Key::new(format!("{key}@{from}"))
    }

    /// Where it goes when an operator skips it.
    pub(crate) fn skipped_key(place: Place<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("skipped-strays#{}", place.route), Entry::item_key(place, key).name)
    }

    pub(crate) fn range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("strays#{route}"), ..Entry::range(route, partition, after, limit) }
    }

    pub(crate) fn skipped_range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("skipped-strays#{route}"), ..Entry::range(route, partition, after, limit) }
    }
}

/// Takes content from outside for a row, if it is one.
pub(crate) struct Admission(RowParser);

impl Admission {
    pub(crate) fn new(route: &Route) -> Self {
        Self(RowParser::new(&route.source.key, &route.source.ignore, None))
    }

    pub(crate) fn row(&mut self, content: &Bytes) -> Result<Row, String> {
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).trim_ascii();
        serde_json::from_slice::<IgnoredAny>(content).map_err(|error| format!("it is not JSON: {error}"))?;
        Ok(self.0.parse(&Bytes::copy_from_slice(content)).map_err(|error| error.to_string())?.0)
    }
}

impl Slice<'_> {
    /// The writes that park a row, or with `content` an item that is none.
    pub(crate) fn parking(
        &self,
        place: Place<'_>,
        (key, label): (Key, Option<String>),
        error: &str,
        content: Option<Content>,
    ) -> Vec<Write> {
        self.parking_of(place, &self.stray(place, (key, label), error, content))
    }

    fn stray(
        &self,
        place: Place<'_>,
        (key, label): (Key, Option<String>),
        error: &str,
        content: Option<Content>,
    ) -> Stray {
        let (partition, error) = (place.partition.to_owned(), error.chars().take(ERROR_CHARACTERS).collect());
        Stray { partition, key, label, error, since: self.engine.now(), content, from: None }
    }

    fn parking_of(&self, place: Place<'_>, stray: &Stray) -> Vec<Write> {
        let Stray { partition, key, error, .. } = stray;
        tracing::warn!(%key, error, "a record is parked as undispatched");
        let status = EntryStatus::Undispatched;
        let detail =
            json!({"route": place.route, "partition": partition, "key": key, "status": status, "error": error});
        let (item, skipped) = (Stray::item_key(place, key), Stray::skipped_key(place, key));
        let writes = [Write::put(item, stray, Expect::Anything), Write::delete(skipped, Expect::Anything)];
        writes.into_iter().chain(self.notice(OutcomeKind::EntryParked, detail)).collect()
    }

    /// Parks a row whose key another one has. Its label is that key.
    pub(crate) async fn park_clash(&self, place: Place<'_>, row: &Row, from: Option<&str>, error: &str) -> Result<()> {
        let key =
            from.map_or_else(|| Key::new(format!("item-{}", row.hash())), |from| Stray::key_from(&row.key(), from));
        let content = self.engine.keep_content(place.route, row.json()).await?;
        let stray = self.stray(place, (key, Some(row.key().to_string())), error, Some(content));
        self.commit(self.parking_of(place, &Stray { from: from.map(str::to_owned), ..stray })).await
    }

    pub(crate) async fn park_item(&self, place: Place<'_>, item: &[u8], error: &str) -> Result<()> {
        let content = self.engine.keep_content(place.route, item).await?;
        let key = Key::new(format!("item-{}", Digest::of(item)));
        self.commit(self.parking(place, (key, None), error, Some(content))).await
    }
}
