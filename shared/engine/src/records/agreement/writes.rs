//! Tells erpsync's own writes from edits. A write is noted before it is sent, and whichever route next looks at the
//! record sees whether it has landed.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{ECHO, FieldHash, UNKNOWN, combined, hash_at, name, or_null, set_at, value_at};
use super::{Agreed, Agreement, HERE, MappedField, OwnRemoval, THERE};
use crate::base::{Deserialize, Serialize, Timestamp, Value};
use crate::records::{is_same, may_be_stored_as};

/// A half must fit in the store. A longer value is recognised by its hash alone.
const LONGEST_VALUE: usize = 2000;
/// Each system may stamp a record whenever it is written. If both routes carry those stamps, this ends it.
const MOST_BOUNCES: u32 = 3;

/// Puts a row in the shape of a payload.
pub(crate) type AsPayload = dyn Fn(&Value, &Value) -> Value + Send + Sync;

/// A record as its system has just shown it.
pub(crate) struct Look<'a> {
    pub row: &'a Value,
    /// When it was asked for.
    pub at: Timestamp,
    pub as_payload: &'a AsPayload,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingWrite {
    id: u64,
    pub until: Timestamp,
    /// Whether it names the record's ETag, and so cannot land after any other write.
    is_conditional: bool,
    /// Whether it was accepted, and the record has yet to show its `values`.
    is_answered: bool,
    /// The changes, by payload field, with their hashes.
    values: BTreeMap<String, (FieldHash, Option<Value>)>,
    /// For each field of the request: a hash of what the record had, and one of what was agreed on.
    before: BTreeMap<String, (FieldHash, FieldHash)>,
    /// The record's paths that had an edit.
    edited: BTreeSet<String>,
    /// What the other half gains once all of it has landed.
    news: Agreed,
}

impl PendingWrite {
    pub(super) fn is_in_doubt(&self) -> bool {
        !self.is_answered || !self.values.is_empty()
    }

    pub(super) fn has_yet_to_show(&self, field: &MappedField) -> bool {
        self.is_answered && self.values.contains_key(&field.name)
    }
}

/// A write that is about to be sent.
pub(crate) struct Sending<'a> {
    pub id: u64,
    pub until: Timestamp,
    pub is_conditional: bool,
    pub sent: &'a [&'a MappedField],
    pub body: &'a Value,
    /// The row that it was mapped from, its payload, and its stale paths. A removal has none.
    pub origin: Option<(&'a Value, &'a Value, &'a [&'a [String]])>,
}

impl Agreement<'_> {
    fn agreed_hash(&self, side: usize, field: &MappedField) -> FieldHash {
        let agreed = &self.halves[side].agreed.row;
        combined(field.stored_in.iter().map(|path| agreed.get(&name(path)).copied().unwrap_or(0)))
    }

    pub(crate) fn note_sending(&mut self, sending: &Sending<'_>, look: &Look<'_>) {
        // What is not sent is agreed on at once. Later, it could undo what the opposite route has noted meanwhile.
        if let Some((row, payload, stale)) = sending.origin {
            let is_open =
                |field: &MappedField| field.reads_any(stale) || sending.sent.iter().any(|it| it.path == field.path);
            self.accept(HERE, self.news(HERE, row, payload, &is_open));
        }
        let value = |field: &&MappedField| {
            let value = Some(or_null(sending.body, &field.path)).filter(|it| it.to_string().len() <= LONGEST_VALUE);
            (field.name.clone(), (hash_at(sending.body, &field.path), value.cloned()))
        };
        let before =
            |field: &MappedField| (field.name.clone(), (field.hash_in(look.row), self.agreed_hash(THERE, field)));
        let is_written = |field: &&MappedField| {
            value_at(sending.body, &field.path).is_some() || sending.sent.iter().any(|sent| sent.path == field.path)
        };
        let write = PendingWrite {
            id: sending.id,
            until: sending.until,
            is_conditional: sending.is_conditional,
            is_answered: false,
            values: sending.sent.iter().map(value).collect(),
            before: self.flows[HERE].fields.iter().filter(is_written).map(before).collect(),
            edited: self.tracked(THERE).filter(|path| self.halves[THERE].is_edited(look.row, path)).map(name).collect(),
            news: sending
                .origin
                .map(|(row, payload, stale)| self.news(HERE, row, payload, &|field| field.reads_any(stale)))
                .unwrap_or_default(),
        };
        self.halves[THERE].incoming.push(write);
        self.halves[THERE].written_at = Some(look.at);
    }

    /// Forgets a write that has certainly not taken effect, or gives one without an answer the time to land.
    pub(crate) fn note_failed(&mut self, id: u64, may_land_until: Option<Timestamp>) {
        self.halves[THERE].incoming.retain_mut(|write| {
            write.until = may_land_until.filter(|_| write.id == id).unwrap_or(write.until);
            write.id != id || may_land_until.is_some()
        });
    }

    /// For a record that the target no longer has.
    pub(crate) fn forget_writes_to_target(&mut self) {
        self.halves[THERE].incoming.clear();
    }

    /// Recognises in a side's record the writes that are pending for it.
    pub(crate) fn observe(&mut self, side: usize, look: &Look<'_>) {
        for write in std::mem::take(&mut self.halves[side].incoming) {
            self.observe_write(side, write, look, false);
        }
        self.halves[side].removal.take_if(|it| matches!(it, OwnRemoval::Sent(until) if *until <= look.at));
    }

    /// The same for the target's record just after it has accepted the write `id` of `body`. It was `before` until then.
    pub(crate) fn observe_answered(
        &mut self,
        (id, body): (u64, &Value),
        before: &Value,
        was_untouched: bool,
        look: &Look<'_>,
    ) {
        // A request with the whole record makes the target respell, or renumber, also what has not changed.
        let shown = (look.as_payload)(look.row, body);
        for field in self.flows[HERE].updated() {
            if value_at(body, &field.path).is_some_and(|sent| is_same(sent, or_null(&shown, &field.path)))
                && field.hash_in(before) != field.hash_in(look.row)
                && is_same(or_null(body, &field.path), or_null(&(look.as_payload)(before, body), &field.path))
                && !self.is_edited_in(THERE, field, before)
            {
                self.land(THERE, field, look, true, &|_| false);
            }
        }
        let incoming = &mut self.halves[THERE].incoming;
        if let Some(at) = incoming.iter().position(|write| write.id == id) {
            let write = incoming.remove(at);
            incoming.retain(|earlier| earlier.is_answered || !earlier.is_conditional);
            self.observe_write(THERE, write, look, true);
        }
        self.observe(THERE, look);
        let is_computed = |path: &&[String]| {
            self.halves[THERE].is_edited(look.row, path) && hash_at(before, path) != hash_at(look.row, path)
        };
        let computed = Vec::from_iter(self.tracked(THERE).filter(is_computed));
        let bounces = if computed.is_empty() { 0 } else { std::mem::take(&mut self.halves[HERE].bounces) + 1 };
        (self.halves[HERE].bounces, self.halves[THERE].bounces) = (0, bounces % (MOST_BOUNCES + 1));
        if bounces > MOST_BOUNCES {
            let stored_in = computed.into_iter().map(<[String]>::to_vec).collect();
            let stamps = MappedField::new(Vec::new(), Vec::new(), stored_in, super::FieldUse::Updated);
            self.land(THERE, &stamps, look, true, &|_| false);
            let echoes = self.flows[THERE].fed_by(&stamps).map(|back| (back.name.clone(), ECHO));
            self.halves[THERE].agreed.payload.extend(echoes);
        }
        self.halves[THERE].untouched = was_untouched.then(|| self.hash_of(THERE, look.row));
    }

    /// Notes that the target has just created its record.
    pub(crate) fn observe_created(&mut self, look: &Look<'_>) {
        self.halves[THERE].untouched = Some(self.hash_of(THERE, look.row));
        (self.halves[THERE].is_unseen, self.halves[THERE].written_at) = (true, Some(look.at));
    }

    /// A system has accepted a field, and kept its own value. That becomes an edit on both sides, and so a conflict.
    fn note_ignored(&mut self, side: usize, field: &MappedField, look: &Look<'_>) {
        self.land(side, field, look, false, &|_| false);
        let agreed = &mut self.halves[1 - side].agreed;
        agreed.row.extend(field.inputs.iter().map(|input| (name(input), UNKNOWN)));
        agreed.payload.insert(field.name.clone(), UNKNOWN);
    }

    fn observe_write(&mut self, side: usize, mut write: PendingWrite, look: &Look<'_>, is_just_answered: bool) {
        let (flows, origin, mut written) = (self.flows, 1 - side, Value::Null);
        for field in &flows[origin].fields {
            if let Some((_, Some(value))) = write.values.get(&field.name) {
                set_at(&mut written, &field.path, value.clone());
            }
        }
        let shown = if written.is_null() { look.row.clone() } else { (look.as_payload)(look.row, &written) };
        let was_clean = |path: &str| !write.edited.contains(path);
        let (mut unseen, is_over) = (BTreeMap::new(), write.until <= look.at);
        for field in &flows[origin].fields {
            let Some(&(held, agreed)) = write.before.get(&field.name) else { continue };
            let (is_as_before, is_edited) = (field.hash_in(look.row) == held, self.is_edited_in(side, field, look.row));
            let is_two_way = flows[side].carries_back(field);
            let mut sent_hash = None;
            match write.values.get(&field.name) {
                Some(change @ (hash, value)) => {
                    let now = or_null(&shown, &field.path);
                    let is_kept = match value {
                        // Without `read.map`, a target may show a plain value as an object.
                        Some(value) => {
                            may_be_stored_as(value, now) || (is_just_answered && now.is_object() && !value.is_object())
                        }
                        None => is_just_answered || hash_at(&shown, &field.path) == *hash,
                    };
                    let is_news =
                        is_edited || (!is_two_way && self.halves[origin].agreed.payload.get(&field.name) != Some(hash));
                    if !is_as_before && (is_just_answered || (is_kept && is_news)) {
                        self.land(side, field, look, is_kept, &was_clean);
                    } else if !is_just_answered || (is_two_way && !is_kept) {
                        unseen.insert(field.name.clone(), change.clone());
                    }
                    if write.is_answered && is_over && is_as_before && !is_kept && !flows[origin].wins {
                        self.note_ignored(side, field, look);
                    }
                    sent_hash = Some(*hash).filter(|_| is_just_answered || !unseen.contains_key(&field.name));
                }
                // A request with the whole record that lands late takes back what was written after it.
                None if !(write.is_answered || is_just_answered || write.is_conditional)
                    && is_as_before
                    && is_edited
                    && self.agreed_hash(side, field) != agreed =>
                {
                    self.land(side, field, look, true, &was_clean);
                    sent_hash = Some(UNKNOWN);
                }
                None => {}
            }
            // What the opposite route does not read may not show, so it is sent once more.
            let may_be_undone =
                is_over && !is_two_way && !write.is_answered && !is_just_answered && !write.is_conditional;
            let sent_hash = if may_be_undone { Some(UNKNOWN) } else { sent_hash };
            self.halves[origin].agreed.payload.extend(sent_hash.map(|hash| (field.name.clone(), hash)));
        }
        let has_landed = unseen.is_empty() && !write.values.is_empty();
        if is_just_answered || has_landed {
            let mut news = std::mem::take(&mut write.news);
            news.payload.retain(|name, _| is_just_answered || !write.values.contains_key(name));
            self.accept(origin, news);
        }
        if is_just_answered {
            // A target that answers from a cache shows the values later, and one that ignores them never does.
            (write.is_answered, write.values) = (true, unseen);
        }
        if !has_landed && !is_over {
            self.halves[side].incoming.push(write);
        }
    }
}
