//! Looks at a record as it is just now, in the shape that the route which reads its system knows.

use super::PairTurn;
use super::pair::System;
use crate::base::{Fault, Key, Outgoing, RemoteError, Result, Timestamp, Value};
use crate::records::{AsPayload, HERE, Look, THERE};
use crate::workers::deliver::record::Unsettled;

/// A system that cannot be read by key is searched through its list, up to this many pages.
const MOST_PAGES: usize = 100;

pub(super) struct Sighting {
    pub key: Key,
    pub row: Value,
    pub etag: Option<String>,
    /// Whether the record answered at the id that was asked for.
    pub is_at_id: bool,
    pub at: Timestamp,
    as_payload: Box<AsPayload>,
}

impl Sighting {
    pub(super) fn look(&self) -> Look<'_> {
        Look { row: &self.row, at: self.at, as_payload: &*self.as_payload }
    }

    pub(super) fn shaped_like(&self, payload: &Value) -> Value {
        (self.as_payload)(&self.row, payload)
    }
}

/// What is known of a record that is looked for.
#[derive(Clone, Copy, Default)]
pub(super) struct Sought<'a> {
    pub key: Option<&'a Key>,
    pub id: Option<&'a Value>,
    /// The values that `find` matches it by.
    pub lookup: Option<&'a Value>,
    pub wants_etag: bool,
    /// Whether it is most likely not there, so that it is not worth a search through the list.
    pub is_new: bool,
}

/// The text that an id has as a key.
pub(super) fn key_like(id: &Value) -> Key {
    Key::new(id.as_str().map_or_else(|| id.to_string(), str::to_owned))
}

impl System<'_> {
    pub(super) fn sighting(&self, key: Key, row: Value, at: Timestamp) -> Sighting {
        let reader = self.reader.clone();
        let as_payload = Box::new(move |row: &Value, payload: &Value| {
            reader.as_payload(row, payload).unwrap_or_else(|_| row.clone())
        });
        Sighting { key, row, etag: None, is_at_id: false, at, as_payload }
    }

    pub(super) fn is_same_id(&self, one: &Value, other: &Value) -> bool {
        key_like(&self.target.canonical_id(one)) == key_like(&self.target.canonical_id(other))
    }

    fn keyed(&self, json: &[u8]) -> Option<(Key, Value)> {
        let row = serde_json::from_slice(json).ok()?;
        Some((Key::of_row(&self.planner.route.source.key, &row).ok()?, row))
    }

    /// The record's row in the ready version.
    pub(super) async fn known_row(&self, key: &Key) -> Result<Option<Value>> {
        let row = self.planner.runtime.ready_rows(self.place, std::slice::from_ref(key)).await?.pop().flatten();
        Ok(row.and_then(|row| serde_json::from_slice(row.json()).ok()))
    }

    /// Reads the record at its id, or else with `find`. The key is `None` if the answer lacks its fields.
    pub(super) async fn peek(
        &self,
        id: &Value,
        lookup: Option<&Value>,
    ) -> Result<Option<(Option<Key>, Value, Option<String>)>, RemoteError> {
        let record = Outgoing { key: &key_like(id), payload: lookup.unwrap_or(&Value::Null), id: Some(id) };
        let held = match self.reader.peek(record).await {
            Err(error) if matches!(error.fault, Fault::Refused | Fault::NotFound) => None,
            other => other?,
        };
        Ok(held.and_then(|held| {
            let row: Value = serde_json::from_slice(&held.row).ok()?;
            Some((Key::of_row(&self.planner.route.source.key, &row).ok(), row, held.etag))
        }))
    }

    async fn read_key(&self, key: &Key) -> Result<Option<(Key, Value)>, RemoteError> {
        if self.source.keys_per_read() == 0 {
            return Ok(None);
        }
        Ok(self.source.read_keys(std::slice::from_ref(key)).await?.pop().flatten().and_then(|json| self.keyed(&json)))
    }

    /// Whether a row is the record with this id. One that shows no id has its key for one.
    fn has_id(&self, (key, row): &(Key, Value), id: &Value) -> bool {
        let is_addressed_by_key = self.target.capabilities().upserts && self.is_same_id(&key.as_str().into(), id);
        is_addressed_by_key || self.is_same_id(&self.reader.id_of(row).unwrap_or_else(|_| key.as_str().into()), id)
    }

    async fn search(&self, sought: Sought<'_>) -> Result<Option<(Key, Value)>, RemoteError> {
        let is_it = |found: &(Key, Value)| match sought.key {
            Some(key) => found.0 == *key,
            None => sought.id.is_some_and(|id| self.has_id(found, id)),
        };
        let mut cursor = None;
        for _ in 0..MOST_PAGES {
            let page = self.source.read_page(None, cursor.as_ref()).await?;
            let found = page.rows.iter().filter_map(|json| self.keyed(json)).find(is_it);
            cursor = page.next;
            if found.is_some() || cursor.is_none() {
                return Ok(found);
            }
        }
        let route = self.place.route;
        let help = format!("add `get` to the `source` of route `{route}`, or `pair: none` if the routes are no pair");
        Err(RemoteError::new(Fault::Refused, format!("a two-way record must be read before it is written; {help}")))
    }
}

impl PairTurn<'_, '_> {
    /// `None` if the system does not show the record.
    pub(super) async fn look(&self, side: usize, sought: Sought<'_>) -> Result<Option<Sighting>, Unsettled> {
        let (system, _turn) = (&self.pair.ends[side], self.record.requests.acquire().await);
        let (at, reads_by_key) = (self.record.now(), system.source.keys_per_read() > 0);
        let peek = || async {
            Ok::<_, RemoteError>(match sought.id {
                Some(id) => system.peek(id, sought.lookup).await?,
                None => None,
            })
        };
        // The ETag is read first, so that it is no newer than the row.
        let peeks_first = sought.wants_etag || sought.key.is_none() || !reads_by_key;
        let mut held = if peeks_first { peek().await? } else { None };
        let key = held.as_ref().and_then(|(key, ..)| key.clone()).or(sought.key.cloned());
        let (mut found, mut is_guess_wrong) = (None, false);
        if let Some(key) = &key {
            found = system.read_key(key).await?;
        } else if let Some(id) = sought.id {
            let guessed = system.read_key(&key_like(id)).await.unwrap_or_default();
            found = guessed.filter(|guessed| system.has_id(guessed, id));
            is_guess_wrong = found.is_none();
        }
        if found.is_none() && !peeks_first {
            held = peek().await?;
        }
        let (is_at_id, etag) = (held.is_some(), held.as_ref().and_then(|(.., etag)| etag.clone()));
        if found.is_none()
            && let Some((Some(key), row, _)) = held
        {
            // Read by its id, a record may have fewer fields than the route's list asks for.
            let lacks =
                system.known_row(&key).await?.is_some_and(|known| self.pair.flows[side].misses_in(&row, &known));
            found = (reads_by_key || !lacks).then_some((key, row));
        }
        let is_known = match sought.id.filter(|_| found.is_none() && sought.is_new) {
            Some(id) => system.known_row(&key_like(id)).await?.is_some(),
            None => false,
        };
        if found.is_none() && (!reads_by_key || is_guess_wrong) && (!sought.is_new || is_known || is_at_id) {
            found = system.search(Sought { key: key.as_ref(), ..sought }).await?;
        }
        Ok(found.map(|(key, row)| Sighting { etag, is_at_id, ..system.sighting(key, row, at) }))
    }

    pub(super) async fn look_here(&self) -> Result<Option<Sighting>, Unsettled> {
        let (system, key) = (&self.pair.ends[HERE], self.record.key);
        let id = system.reader.id_of(self.row).unwrap_or_else(|_| key.as_str().into());
        let found = self.look(HERE, Sought { key: Some(key), id: Some(&id), ..Sought::default() }).await?;
        match found {
            // The id was only a guess, and is another record's.
            Some(found) if found.key != *key => self.look(HERE, Sought { key: Some(key), ..Sought::default() }).await,
            found => Ok(found),
        }
    }

    /// Looks at the row's counterpart, and links the row to the id that it has.
    pub(super) async fn look_there(
        &mut self,
        key: Option<&Key>,
        wants_etag: bool,
    ) -> Result<Option<Sighting>, Unsettled> {
        let (found, linked) = (self.look_at_linked(key, wants_etag).await?, self.record.link.id.clone());
        let Some(there) = found.as_ref().filter(|there| !there.is_at_id) else { return Ok(found) };
        self.link_to(&there.key, &there.row).await?;
        // The ETag comes with a read at the id.
        if wants_etag && self.record.link.id != linked {
            self.look_at_linked(Some(&there.key), true).await
        } else {
            Ok(found)
        }
    }

    /// A proxy answers 404 too, so the record counts as absent only if the API is seen to work.
    async fn look_at_linked(&self, key: Option<&Key>, wants_etag: bool) -> Result<Option<Sighting>, Unsettled> {
        let link = &self.record.link;
        let lookup = Some(&link.recalled).filter(|recalled| !recalled.is_null());
        let sought = Sought { key, id: link.id.as_ref(), lookup, wants_etag, is_new: false };
        let found = self.look(THERE, sought).await?;
        if found.is_some() || self.record.target.proves_absence() || self.pair.ends[THERE].source.keys_per_read() == 0 {
            return Ok(found);
        }
        // A page of the list shows it for any API.
        self.pair.ends[THERE].source.read_page(None, None).await.map_err(|error| match error.fault {
            Fault::Refused | Fault::NotFound => RemoteError { fault: Fault::Unclear, ..error },
            _ => error,
        })?;
        self.look(THERE, sought).await
    }
}
