//! The last agreed state of a record that a pair of routes syncs both ways, and the rules that merge against it.
//!
//! Mappings cannot be inverted, so each system's [`Half`] holds hashes of its own fields as they were when both last
//! agreed. A field whose hash differs has been edited. When erpsync's own write is seen to have landed, the hashes
//! move along with it, so that the write never looks like an edit.

mod fields;
mod merge;
mod writes;

use std::collections::BTreeMap;

use self::fields::{ECHO, FieldHash, UNKNOWN, hash_at, name, overlaps};
pub(crate) use self::fields::{FieldUse, Flow, MappedField};
pub use self::merge::ConflictField;
pub(crate) use self::merge::{Basis, Merged};
use self::writes::PendingWrite;
pub(crate) use self::writes::{AsPayload, Look, Sending};
use super::PartitionRef;
use crate::base::{Deserialize, Digest, ItemKey, Key, Range, Serialize, Timestamp, Value};

/// The two systems, as the route whose turn it is sees them. They index what there is one of for each.
pub(crate) const HERE: usize = 0;
pub(crate) const THERE: usize = 1;

/// One system's half of an agreement. It is stored with the route that reads that system, under the record's key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Half {
    /// The record's key in the opposite route. `None` once erpsync has removed this record, or replaced it.
    pub other: Option<Key>,
    agreed: Agreed,
    /// The fields that were agreed on without the version, which may lag, each with the hash that it had before.
    unread: BTreeMap<String, FieldHash>,
    /// When the half last moved ahead of the version. `None` once the version has caught up.
    pub written_at: Option<Timestamp>,
    /// Whether erpsync has created the record, and no version has shown it yet.
    pub is_unseen: bool,
    /// The writes to this record that may have landed, or may yet.
    incoming: Vec<PendingWrite>,
    pub removal: Option<OwnRemoval>,
    /// If its route's entry waits as a conflict, a digest of the values that it shows.
    pub conflict: Option<Digest>,
    /// A hash of all fields just after erpsync's last write, if they had no edit before. What the system computed then is none.
    untouched: Option<FieldHash>,
    /// How many writes in a row, in alternating directions, have each made a system compute something new.
    bounces: u32,
}

/// Hashes by the names of fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Agreed {
    /// Those of the row that the routes read. One that is absent is blank.
    row: BTreeMap<String, FieldHash>,
    /// Those of the payload that the row was mapped to.
    payload: BTreeMap<String, FieldHash>,
    /// Those of the expressions that mapped it.
    #[serde(default)]
    formulas: BTreeMap<String, FieldHash>,
}

/// What erpsync has done to remove a record. Its disappearance is then an echo.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OwnRemoval {
    /// A delete, or a write that changes the record's key, may take effect until then.
    Sent(Timestamp),
    /// It got the fields of a `set`.
    Marked,
    /// It was deleted. A system with a waste bin may still show it, with this hash of its fields.
    Done(Option<FieldHash>),
}

/// An item that a partition keeps beside its halves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PairNote {
    pub key: Key,
    pub at: Timestamp,
}

/// Where a partition's halves and notes are stored. Like links, they hold for one target only.
#[derive(Clone, Debug)]
pub(crate) struct PairItems(String);

impl PairItems {
    pub(crate) fn new(place: PartitionRef<'_>, links: Digest) -> Self {
        Self(format!("pairs#{}#{links}#{}", place.route, place.partition))
    }

    pub(crate) fn collection(&self) -> &str {
        &self.0
    }

    pub(crate) fn half(&self, key: &Key) -> ItemKey {
        ItemKey::new(&self.0, format!("half\t{}", key.sortable()))
    }

    /// Asks the next read to queue the record. An edit that undoes erpsync's write changes no row that a read knows.
    pub(crate) fn reminder(&self, key: &Key) -> ItemKey {
        ItemKey::new(&self.0, format!("reminder\t{}", key.sortable()))
    }

    pub(crate) fn reminders(&self, after: Option<String>, limit: usize) -> Range {
        Range { prefix: "reminder\t".into(), after, ..Range::first(&self.0, limit) }
    }

    /// Says that the row's record is being created, so that the opposite route does not take it for a new one.
    pub(crate) fn create(&self, key: &Key) -> ItemKey {
        ItemKey::new(&self.0, format!("create\t{}", key.sortable()))
    }

    pub(crate) fn creates(&self, limit: usize) -> Range {
        Range { prefix: "create\t".into(), ..Range::first(&self.0, limit) }
    }
}

impl Half {
    /// What stays of a record that erpsync has removed, until its own route has read that.
    pub(crate) fn tombstone(still_shown: Option<FieldHash>, now: Timestamp) -> Self {
        Self { removal: Some(OwnRemoval::Done(still_shown)), written_at: Some(now), ..Self::default() }
    }

    pub(crate) fn is_tombstone(&self) -> bool {
        matches!(self.removal, Some(OwnRemoval::Done(_)))
    }

    /// Until when a request to this record may take effect, which got no answer or does not show yet.
    pub(crate) fn unsettled_until(&self) -> Option<Timestamp> {
        let removal = if let Some(OwnRemoval::Sent(until)) = self.removal { Some(until) } else { None };
        self.incoming.iter().filter(|write| write.is_in_doubt()).map(|write| write.until).chain(removal).max()
    }

    fn awaits(&self, field: &MappedField) -> bool {
        self.incoming.iter().any(|write| write.has_yet_to_show(field))
    }

    fn is_remapped(&self, field: &MappedField) -> bool {
        self.agreed.formulas.get(&field.name).copied().unwrap_or(0) != field.formula
    }

    fn is_edited(&self, row: &Value, path: &[String]) -> bool {
        self.agreed.row.get(&name(path)).copied().unwrap_or(0) != hash_at(row, path)
    }
}

/// Both halves of one record, with the flows between them. `flows[side]` leads away from `side`.
pub(crate) struct Agreement<'a> {
    pub halves: [Half; 2],
    pub flows: &'a [Flow; 2],
}

impl<'a> Agreement<'a> {
    /// The paths in a side's rows that edits are looked for in.
    fn tracked(&self, side: usize) -> impl Iterator<Item = &'a [String]> + use<'a> {
        self.flows[side].tracked.iter().map(Vec::as_slice)
    }

    pub(crate) fn hash_of(&self, side: usize, row: &Value) -> FieldHash {
        self.flows[side].hash_of(row)
    }

    /// The fields that a person has changed on one side, and that the other side has not got.
    pub(crate) fn edits(&self, side: usize, row: &Value) -> Vec<&'a [String]> {
        let is_untouched = self.halves[side].untouched == Some(self.hash_of(side, row));
        let is_written = |path: &[String]| self.flows[1 - side].updated().any(|field| overlaps(&field.stored_in, path));
        let is_edit = |path: &&[String]| self.halves[side].is_edited(row, path) && (!is_untouched || is_written(path));
        self.tracked(side).filter(is_edit).collect()
    }

    /// Notes that `field`, which flows to `side`, has been written to the record that is now `row`.
    ///
    /// With `is_kept` the row holds what was written. If not, what it holds in its place counts as an edit. A path that
    /// has more in it than the field moves along only if it `was_clean` before.
    fn land(
        &mut self,
        side: usize,
        field: &MappedField,
        look: &Look<'_>,
        is_kept: bool,
        was_clean: &dyn Fn(&str) -> bool,
    ) {
        let paths = self.tracked(side).filter(|path| overlaps(&field.stored_in, path));
        let is_remapped = self.halves[1 - side].is_remapped(field);
        let (half, mut has_moved) = (&mut self.halves[side], false);
        for (path, name) in paths.map(|path| (path, name(path))) {
            if field.stored_in.iter().any(|own| path.starts_with(own)) || was_clean(&name) {
                let hash = if is_kept { hash_at(look.row, path) } else { UNKNOWN };
                let before = half.agreed.row.insert(name.clone(), hash).unwrap_or(0);
                if before != hash {
                    half.unread.entry(name).or_insert(before);
                    (half.written_at, has_moved) = (Some(look.at), true);
                }
            }
        }
        // A field that is only derived from it, and never comes back, is no echo.
        for back in self.flows[side].fed_by(field).filter(|back| self.flows[1 - side].reads(back)) {
            if has_moved || !half.agreed.payload.contains_key(&back.name) {
                half.agreed.payload.insert(back.name.clone(), ECHO);
            }
            // Where both mappings have changed, this write has settled the value for both.
            half.agreed.formulas.extend(is_remapped.then(|| (back.name.clone(), back.formula)));
        }
    }

    /// What changes in a side's half once the other side has all of `row`, apart from the fields that are left out.
    fn news(&self, side: usize, row: &Value, payload: &Value, is_left_out: &dyn Fn(&MappedField) -> bool) -> Agreed {
        let (sent, unsent): (Vec<_>, Vec<_>) = self.flows[side].updated().partition(|field| !is_left_out(field));
        let is_kept_back = |path: &[String]| unsent.iter().any(|field| overlaps(&field.inputs, path));
        let half = &self.halves[side];
        let paths = self.tracked(side).filter(|path| half.is_edited(row, path) && !is_kept_back(path));
        let formulas = sent.iter().filter(|field| half.is_remapped(field)).map(|it| (it.name.clone(), it.formula));
        let hashes = sent.iter().map(|field| (field.name.clone(), hash_at(payload, &field.path)));
        Agreed {
            row: paths.map(|path| (name(path), hash_at(row, path))).collect(),
            payload: hashes.filter(|(name, hash)| half.agreed.payload.get(name) != Some(hash)).collect(),
            formulas: formulas.collect(),
        }
    }

    fn accept(&mut self, side: usize, news: Agreed) {
        self.halves[side].agreed.row.extend(news.row);
        self.halves[side].agreed.payload.extend(news.payload);
        self.halves[side].agreed.formulas.extend(news.formulas);
    }

    /// Takes this side's row as agreed, since the other side needs nothing of it.
    pub(crate) fn agree(&mut self, row: &Value, payload: &Value, stale: &[&[String]]) {
        self.accept(HERE, self.news(HERE, row, payload, &|field| field.reads_any(stale)));
    }

    /// Whether only the source itself can tell which of the version's values are outdated by erpsync's own writes.
    pub(crate) fn may_be_stale(&self, row: &Value) -> bool {
        let half = &self.halves[HERE];
        let lags = |path: &[String]| half.unread.contains_key(&name(path)) && half.is_edited(row, path);
        !half.incoming.is_empty() || self.tracked(HERE).any(lags)
    }

    /// The paths in which the version's `row` is older than one of erpsync's own writes. `present` is the source's own
    /// row, and `is_read_since` says that a read has begun after those writes and ended.
    pub(crate) fn stale(&mut self, row: &Value, present: &Value, is_read_since: bool) -> Vec<&'a [String]> {
        let (paths, half, mut stale) = (self.tracked(HERE), &mut self.halves[HERE], Vec::new());
        for path in paths {
            let Some(&before) = half.unread.get(&name(path)) else { continue };
            let is_alike = fields::is_alike_at(row, present, path);
            if is_alike && !half.is_edited(present, path) {
                // A list may spell a value otherwise than a read by key does.
                half.agreed.row.insert(name(path), hash_at(row, path));
            } else if !is_alike && (!is_read_since || !half.is_edited(present, path) || hash_at(row, path) == before) {
                stale.push(path);
            }
        }
        if is_read_since && half.incoming.is_empty() {
            half.unread.retain(|unread, _| stale.iter().any(|path| name(path) == *unread));
            half.written_at.take_if(|_| half.unread.is_empty());
        }
        stale
    }
}
