//! Finds a record's counterpart, whichever route made it, and starts their agreement.

use std::time::Duration;

use erpsync_core::connector::TargetRecord;

use super::PairTurn;
use super::couple::Couple;
use super::looking::{Sighting, Sought, key_like};
use super::pair::System;
use crate::base::{Digest, Fault, Key, Range, RemoteError, Result, Row, Value};
use crate::records::{
    Basis, Dependency, DependencyKind, Dependent, Entry, HERE, Link, PairNote, Sending, THERE, Version, is_blank,
    may_be_stored_as,
};
use crate::runtime::Pages;
use crate::workers::deliver::record::{Goal, Unsettled};
use crate::workers::planning::{DesiredState, Payload};
use crate::workers::target::id_digest;

const NOTES_PER_READ: usize = 100;
/// The row that a link was made from is looked for in this many of the latest versions.
const VERSIONS_SEARCHED: usize = 10;
/// How far the clocks of two workers may be apart.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

/// A row, its whole payload, and whether the other side has got that.
type Mapped = (Value, Value, bool);

impl<'a> PairTurn<'_, 'a> {
    /// The key of the opposite route's row that is linked to this row's record.
    ///
    /// It waits while that route has a create under way which may have made this record.
    pub(super) async fn linked_from_there(&mut self) -> Result<Option<Key>, Unsettled> {
        let (here, there, db) = (&self.pair.ends[HERE], &self.pair.ends[THERE], &self.record.slice.runtime.db);
        let ids = self.own_ids();
        let (mut linked, mut creating) = (Vec::new(), Vec::new());
        // The notes come first: one is removed only after its link has been stored.
        let mut pages = Pages::<PairNote>::new(db, there.items.creates(NOTES_PER_READ));
        while let Some(notes) = pages.next().await? {
            for note in notes.into_iter().filter(|note| note.record.at <= self.record.queued_at + CLOCK_SKEW) {
                let link = self.link(THERE, &note.record.key).await?;
                creating.extend(link.creating.map(|create| (note.record.key.clone(), create.content)));
                linked.extend(link.id.map(|id| (id, note.record.key)));
            }
        }
        for id in &ids {
            let owner = there.owners.owner_of(id_digest(&here.target.canonical_id(id))).await?;
            linked.extend(owner.map(|key| (id.clone(), key)));
        }
        linked.retain(|(linked, _)| ids.iter().any(|id| here.is_same_id(id, linked)));
        if !linked.is_empty() {
            let own = self.id_of(HERE, self.record.key, self.row, None).await?;
            for (_, key) in linked.into_iter().filter(|(id, _)| here.is_same_id(id, &own)) {
                if self.half(THERE, &key).await?.is_none_or(|half| !half.record.is_tombstone()) {
                    return Ok(Some(key));
                }
            }
        }
        for (key, content) in creating {
            let item = Entry::item_key(there.place, &key);
            let is_stuck = db.record::<Entry>(&item).await?.is_none_or(|entry| entry.parked);
            if !is_stuck || self.resembles(&key, content).await? {
                self.record.notes.waits_for = Some(Dependency::new(DependencyKind::Link, there.place, key.clone()));
                self.record.notes.waits_on_entry = (!is_stuck).then_some(item);
                let message = format!("it may be the record that is being created for `{key}` of {}", there.place);
                return Err(Unsettled::IdInUse { id: Digest(0), message, until: None });
            }
        }
        Ok(None)
    }

    pub(super) async fn link(&self, side: usize, key: &Key) -> Result<Link> {
        let System { place, planner, .. } = &self.pair.ends[side];
        Ok(planner.runtime.links(*place, planner.to.target, std::slice::from_ref(key)).await?.remove(0))
    }

    /// Whether this row may be what the opposite route has made of its row `key`.
    async fn resembles(&self, key: &Key, sent: Digest) -> Result<bool> {
        let row = self.pair.ends[THERE].known_row(key).await?.unwrap_or_default();
        let Some((_, payload, _)) = self.mapped(THERE, key, &row, Some(sent)).await? else { return Ok(true) };
        Ok(self.pair.ends[HERE].may_be_made_of(self.row, &payload))
    }

    /// Looks up a create that got no answer. `find` misses a record that was renamed or respelled, so the create is
    /// not repeated while the opposite route holds back a new row that resembles it.
    pub(super) async fn settle_create(&mut self, goal: Goal<'_>) -> Result<(), Unsettled> {
        let create = self.record.link.creating.clone();
        self.record.settle_create(goal).await?;
        let (Some(create), Goal::Hold(payload), None) = (create, goal, &self.record.link.id) else { return Ok(()) };
        let (here, there, db) = (&self.pair.ends[HERE], &self.pair.ends[THERE], &self.record.slice.runtime.db);
        let waiting = Dependency::new(DependencyKind::Link, here.place, self.record.key.clone());
        for stored in db.range::<Dependent>(&waiting.dependents(NOTES_PER_READ)).await? {
            let Dependent { route, key, .. } = stored.record;
            if route == there.place.route
                && !self.link(THERE, &key).await?.may_exist
                && there.known_row(&key).await?.is_some_and(|row| there.may_be_made_of(&row, &payload.whole))
            {
                self.record.link.creating = Some(create);
                let message = format!(
                    "`find` does not show the create, but it may be the target's new record `{key}`; say so with `link set`, or use `link clear`"
                );
                return Err(Unsettled::OutcomeUnknown { message, until: None, failure: None, is_repeat: false });
            }
        }
        Ok(())
    }

    /// The id at which a row's record is written. If the row suggests several, the system is asked which is right.
    async fn id_of(&self, side: usize, key: &Key, row: &Value, linked: Option<&Value>) -> Result<Value, Unsettled> {
        let system = &self.pair.ends[side];
        let (shown, upserts) = (system.reader.id_of(row).ok(), system.target.capabilities().upserts);
        let as_key = Value::from(key.as_str());
        // A target that assigns ids shows them. An upsert's address may be any of a record's names.
        let others = shown.iter().chain((upserts || shown.is_none()).then_some(&as_key));
        let mut ids: Vec<&Value> = linked.into_iter().collect();
        others.for_each(|id| ids.extend(ids.iter().all(|known| !system.is_same_id(known, id)).then_some(id)));
        if let [only] = ids[..] {
            return Ok(only.clone());
        }
        for id in ids.into_iter().skip(usize::from(linked.is_some())) {
            let _turn = self.record.requests.acquire().await;
            if system.peek(id, None).await?.is_some_and(|(found, ..)| found.as_ref() == Some(key)) {
                return Ok(id.clone());
            }
        }
        let writer = self.pair.ends[1 - side].place;
        let stated = shown.filter(|_| {
            self.pair.ends[1 - side].planner.route.verification.read.as_ref().is_some_and(|it| it.id.is_some())
        });
        linked.cloned().or(stated).ok_or_else(|| {
            let help =
                format!("say with `target.read.id` of route `{}` which field a record is written by", writer.route);
            RemoteError::new(Fault::Refused, format!("the id of the record `{key}` is unclear; {help}")).into()
        })
    }

    /// Links the row to its counterpart, if it is not linked to that id yet.
    pub(super) async fn link_to(&mut self, key: &Key, row: &Value) -> Result<(), Unsettled> {
        let id = self.id_of(THERE, key, row, self.record.link.id.as_ref()).await?;
        if self.record.link.id.as_ref() != Some(&id) || !self.record.link.may_exist {
            self.record.adopt(TargetRecord { id: Some(id), ..TargetRecord::default() }).await?;
        }
        Ok(())
    }

    /// Starts the agreement with the target's record. `is_created` says that this turn has just made that.
    pub(super) async fn meet(&mut self, there: &Sighting, is_created: bool) -> Result<Couple<'a>, Unsettled> {
        let (key, mut couple) = (self.record.key, self.new_couple(there.key.clone()).await?);
        let theirs = if is_created { Link::default() } else { self.link(THERE, &there.key).await? };
        self.require_single(&there.key, &theirs).await?;
        let here = self.pair.ends[HERE].sighting(key.clone(), self.row.clone(), there.at);
        let mut mapped = [self.mapped(HERE, key, self.row, last_sent(&self.record.link)).await?, None];
        if !is_created {
            mapped[THERE] = self.mapped(THERE, &there.key, &there.row, last_sent(&theirs)).await?;
        }
        let shown = [(&mapped[HERE], there), (&mapped[THERE], &here)];
        let shown = shown.map(|(mapped, other)| mapped.as_ref().map(|(_, payload, _)| other.shaped_like(payload)));
        let bases = [HERE, THERE].map(|side| {
            let ((row, payload, is_delivered), shown) = mapped[side].as_ref().zip(shown[side].as_ref())?;
            Some(Basis { row, payload, shown, is_delivered: *is_delivered })
        });
        couple.agreement.meet([&here.look(), &there.look()], bases);
        if is_created || self.pair.ends[THERE].known_row(&there.key).await?.is_none() {
            couple.agreement.halves[THERE].is_unseen = true;
            couple.agreement.halves[THERE].written_at = Some(there.at);
        }
        if is_created {
            couple.agreement.observe_created(&there.look());
        }
        if let (Some(first), Some((_, body, _))) = (self.record.link.unconfirmed, &mapped[HERE]) {
            let sending = Sending { id: 0, until: first.until, is_conditional: false, sent: &[], body, origin: None };
            couple.agreement.note_sending(&sending, &there.look());
        }
        // A worker that died after its create has left the note.
        self.has_create_note |= self.record.link.delivered_at.is_some() && !self.record.target.capabilities().upserts;
        Ok(couple)
    }

    /// Starts the agreement with a record that the target does not show, as if that had what it was last sent.
    /// The opposite route then finds it, or finds that it is gone.
    pub(super) async fn meet_unseen(
        &mut self,
        other: Option<Key>,
        payload: &Payload,
        is_created: bool,
    ) -> Result<Couple<'a>, Unsettled> {
        let (there, id) = (&self.pair.ends[THERE], self.record.link.id.as_ref());
        let mapped_key = Key::of_row(&there.planner.route.source.key, &payload.whole).ok();
        let key = other.or(mapped_key).or(id.map(key_like));
        let key =
            key.ok_or_else(|| RemoteError::new(Fault::Malformed, "the target's answer names no id; set `target.id`"))?;
        let sent = self.mapped(HERE, self.record.key, self.row, last_sent(&self.record.link)).await?.filter(|it| it.2);
        let row = there.known_row(&key).await?.filter(|_| !is_created).or(sent.map(|(_, payload, _)| payload));
        self.meet(&there.sighting(key, row.unwrap_or_default(), self.record.now()), is_created).await
    }

    /// Fails if the target's record, whose link in the opposite route is `theirs`, belongs with another row.
    async fn require_single(&mut self, other: &Key, theirs: &Link) -> Result<(), Unsettled> {
        let Some(rival) = self.rival(other, theirs).await? else { return Ok(()) };
        let unconfirmed = self.record.link.unconfirmed;
        self.record.link.clear();
        self.record.link.unconfirmed = unconfirmed;
        let message = format!("its record in the target belongs to {rival} of {}", self.pair.ends[HERE].place);
        Err(Unsettled::IdInUse { id: id_digest(&other.as_str().into()), message, until: None })
    }

    async fn rival(&self, other: &Key, theirs: &Link) -> Result<Option<String>, Unsettled> {
        let (here, key) = (&self.pair.ends[HERE], self.record.key);
        // A row that has a link would have kept this one from claiming the id, unless it has let go of that.
        if let Some(rival) = self.half(THERE, other).await?.and_then(|half| half.record.other).filter(|it| it != key)
            && self.half(HERE, &rival).await?.is_some_and(|half| half.record.other.as_ref() == Some(other))
            && !self.link(HERE, &rival).await?.may_exist
        {
            return Ok(Some(format!("`{rival}`")));
        }
        let is_own = |id: &&Value| self.own_ids().iter().any(|own| here.is_same_id(own, id));
        Ok(match theirs.id.as_ref().filter(|id| theirs.may_exist && !is_own(id)) {
            None => theirs.creating.is_some().then(|| "a record that is being created for the source".to_owned()),
            Some(id) => {
                let found = self.look(HERE, Sought { id: Some(id), ..Sought::default() }).await?;
                found.filter(|found| found.key != *key).map(|found| format!("`{}`", found.key))
            }
        })
    }

    /// The ids that the opposite route may know this row's record by.
    fn own_ids(&self) -> Vec<Value> {
        self.pair.ends[HERE].reader.id_of(self.row).into_iter().chain([self.record.key.as_str().into()]).collect()
    }

    /// The row whose payload has the digest `sent`, if a recent version still has it. Or else `present`, which is null
    /// for a row that is gone.
    async fn mapped(&self, side: usize, key: &Key, present: &Value, sent: Option<Digest>) -> Result<Option<Mapped>> {
        let (system, runtime) = (&self.pair.ends[side], self.record.slice.runtime);
        let map = async |row: Option<Row>| -> Result<Option<Mapped>> {
            let desired = system.planner.all(std::slice::from_ref(&row)).await?.pop().map(|planned| planned.desired);
            let (Some(DesiredState::Payload(payload)), Some(row)) = (desired, row) else { return Ok(None) };
            Ok(serde_json::from_slice(row.json()).ok().map(|row| (row, payload.whole, sent == Some(payload.content))))
        };
        let present = map((!present.is_null()).then(|| Row::new(key.clone(), present.to_string().into()))).await?;
        if sent.is_none() || present.as_ref().is_some_and(|(.., is_delivered)| *is_delivered) {
            return Ok(present);
        }
        let latest =
            Range { descending: true, ..Range::first(system.place.version_key(0).collection, VERSIONS_SEARCHED) };
        for version in runtime.db.range::<Version>(&latest).await? {
            let row = runtime.replica.find(&version.record.layers, std::slice::from_ref(key)).await?.pop().flatten();
            if let Some(earlier @ (.., true)) = map(row).await? {
                return Ok(Some(earlier));
            }
        }
        Ok(present)
    }
}

impl System<'_> {
    /// Whether one of its rows has any of a payload's texts.
    fn may_be_made_of(&self, row: &Value, payload: &Value) -> bool {
        let shown = self.reader.as_payload(row, payload).unwrap_or_default();
        let is_text = |(_, value): &(&String, &Value)| value.is_string() && !is_blank(value);
        let mut texts = payload.as_object().into_iter().flatten().filter(is_text).peekable();
        texts.peek().is_none() || texts.any(|(name, text)| may_be_stored_as(text, &shown[name]))
    }
}

/// The digest of the payload that a link's record was last written with. A first write has landed if the record exists.
fn last_sent(link: &Link) -> Option<Digest> {
    let first = link.unconfirmed.and_then(|write| write.content).filter(|_| link.delivered_at.is_none());
    link.written.or(link.content).or(first)
}
