//! The sender delivers the entries of one route and partition, and commits the result of each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use erpsync_core::connector::Target;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::DEPENDENTS_PER_READ;
use super::absence::{ApiEvidence, working_api};
use super::admission::Permit;
use super::batches::{RowBatches, take_turns};
use super::health::Health;
use super::record::{RecordDelivery, TurnNotes, Unsettled};
use super::register::Register;
use super::retry::next_state;
use super::successors::{LookAhead, Successors};
use super::two_way::{Pair, PairedRow};
use crate::base::{
    Config, Digest, Error, Expect, Fault, IgnoredAny, ItemKey, Key, Lane, OutcomeKind, RemoteError, Removal, Result,
    Row, Stored, Treatment, Value, Write, json, limits,
};
use crate::records::{
    Dependency, DependencyKind, Dependent, Entry, EntryStatus, EntryType, ExcludedRecord, ExclusionBasis, Instruction,
    LastDelivery, Link, PartitionRef,
};
use crate::runtime::{Pages, Runtime, Slice};
use crate::workers::brake::hold_back;
use crate::workers::planning::{DesiredState, Planned, Planner};
use crate::workers::target::{Owners, footprint_write};
use crate::workers::waking::{Waker, Woken};

/// More records are under way than requests, so that the target is kept busy while they commit.
const RECORDS_PER_REQUEST: usize = 3;

/// What the senders of one pass share.
pub(super) struct PassContext<'a> {
    pub slice: &'a Slice<'a>,
    pub config: &'a Config,
    pub lane: &'a Lane,
    pub health: &'a Health,
    pub waker: Waker<'a>,
    /// Whether a delete waits for the records that still use the deleted one.
    pub defers: bool,
    pub look_ahead: &'a LookAhead,
}

pub(super) struct Sender<'a> {
    context: &'a PassContext<'a>,
    planner: Planner<'a>,
    owners: Owners<'a>,
    register: Register<'a>,
    evidence: ApiEvidence,
    /// A target that cannot be opened fails each entry, so that the entries show why.
    target: Result<Arc<dyn Target>, RemoteError>,
    pair: Option<Pair<'a>>,
    requests: Semaphore,
    permit: Permit,
    is_linked_to: bool,
    wakes: Mutex<Wakes>,
}

/// What a batch has changed that other entries may be waiting for.
#[derive(Default)]
struct Wakes {
    freed_ids: Vec<Digest>,
    /// Addresses that a record has taken or left.
    addresses: Vec<Digest>,
    /// Dependencies that were stored, each with the entry that is waited for.
    waits: Vec<(Dependency, ItemKey)>,
}

struct Turn {
    entry: Stored<Entry>,
    row: ExclusionBasis,
    /// The row itself, if the route has an opposite. Null otherwise, and if it is gone.
    fields: Value,
    desired: DesiredState,
    link: Link,
    excluded: Option<ExcludedRecord>,
}

impl<'a> Sender<'a> {
    pub(super) async fn new(context: &'a PassContext<'a>, place: PartitionRef<'a>) -> Result<Self> {
        let PassContext { slice: Slice { runtime, .. }, config, lane, .. } = *context;
        let no_target = || Error::Invalid(format!("{place} has no target"));
        let planner = Planner::new(runtime, config, place).await?.ok_or_else(no_target)?;
        let register = Register::new(context.slice, config, place, planner.target, &planner.to)?;
        let footprint = footprint_write(runtime, config, place, &planner.to);
        if runtime.db.get::<IgnoredAny>(&footprint.key).await?.is_none() {
            context.slice.commit(vec![footprint]).await?;
        }
        let target = if planner.to.lane == *lane {
            runtime.connectors.target(config, place.route, place.partition, &lane.partition).await
        } else {
            Err(RemoteError::new(Fault::Refused, "the route's lane has changed; its next run queues this again"))
        };
        let (target, pair) = match Pair::of(&planner).await?.transpose() {
            Ok(pair) => (target, pair),
            Err(error) => (Err(error), None),
        };
        Ok(Self {
            context,
            owners: Owners::new(runtime, place, planner.to.ids),
            requests: Semaphore::new(target.as_ref().map_or(1, |target| target.capabilities().concurrency.max(1))),
            // The opposite route may wait for a link, to learn whether a record of its own is that one.
            is_linked_to: pair.is_some()
                || config.is_linked_to(place.route)
                || runtime.active_config().await?.1.is_linked_to(place.route),
            permit: Permit::given_at(runtime.now()),
            wakes: Mutex::default(),
            evidence: ApiEvidence::default(),
            register,
            planner,
            target,
            pair,
        })
    }

    /// Returns whether every entry had its turn.
    pub(super) async fn deliver(&self, entries: Vec<Stored<Entry>>) -> Result<bool> {
        if let Ok(target) = &self.target
            && !self.register.catch_up(target.as_ref()).await?
        {
            return Ok(false);
        }
        let keys: Vec<Key> = entries.iter().map(|entry| entry.record.key.clone()).collect();
        let mut batches = RowBatches::of(self.context.slice.runtime, self.planner.place, &keys).await?;
        let mut entries = entries.into_iter();
        while let Some((keys, rows)) = batches.next().await? {
            let turns = self.turns(keys, entries.by_ref().take(keys.len()).collect(), rows).await?;
            if !self.deliver_batch(turns).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn turns(&self, keys: &[Key], entries: Vec<Stored<Entry>>, rows: Vec<Option<Row>>) -> Result<Vec<Turn>> {
        let (runtime, place) = (self.context.slice.runtime, self.planner.place);
        let planned = plan_registered(&self.planner, self.context.slice, &rows).await?;
        let links = runtime.links(place, self.planner.to.target, keys).await?;
        let items = Vec::from_iter(keys.iter().map(|key| ExcludedRecord::item_key(place, key)));
        let exclusions = runtime.db.get_many::<ExcludedRecord>(&items).await?;
        let mut turns = Vec::new();
        for ((((mut entry, row), planned), link), excluded) in
            entries.into_iter().zip(rows).zip(planned).zip(links).zip(exclusions)
        {
            let excluded = excluded.map(|excluded| excluded.record);
            let fields =
                row.as_ref().filter(|_| self.pair.is_some()).and_then(|row| serde_json::from_slice(row.json()).ok());
            let row = ExclusionBasis::of_row(row.as_ref());
            entry.record.end_baseline_unless_of(row);
            turns.push(Turn {
                entry,
                row,
                fields: fields.unwrap_or_default(),
                desired: planned.desired,
                link,
                excluded,
            });
        }
        Ok(turns)
    }

    async fn deliver_batch(&self, turns: Vec<Turn>) -> Result<bool> {
        let last_removal = turns.iter().filter(|turn| self.removes(turn)).map(|turn| turn.entry.record.queued_at).max();
        if let Ok(target) = &self.target
            && (last_removal.is_some() || self.register.has_other_routes())
            && !self.register.catch_up_with_siblings(target.as_ref()).await?
        {
            return Ok(false);
        }
        let successors = match last_removal {
            Some(queued_at) => self.context.look_ahead.successors(&self.register, queued_at).await?,
            None => Arc::default(),
        };
        // Someone who allows only one request at a time may rely on their order.
        let under_way = match self.requests.available_permits() {
            1 => 1,
            requests => requests * RECORDS_PER_REQUEST,
        };
        // Test the API before any write. Later, one that has just gone down would look like one that cannot be read.
        if !self.evidence.has_seen_work() {
            self.store_api_status().await?;
        }
        let mut all_had_turns = true;
        for wave in self.waves(turns) {
            let turns: Vec<_> = wave.into_iter().map(|turn| self.deliver_one(turn, &successors)).collect();
            all_had_turns &= take_turns(turns, under_way).await?;
        }
        let needs = self.needs_met().await?;
        let wakes: Vec<_> = needs.iter().map(|need| self.wake(need, false)).collect();
        stream::iter(wakes).buffer_unordered(under_way).try_collect::<Vec<_>>().await?;
        Ok(all_had_turns)
    }

    fn removes(&self, Turn { desired, link, .. }: &Turn) -> bool {
        (link.may_exist || link.creating.is_some())
            && self.planner.removal(desired).is_some_and(|it| *it != Removal::Keep)
    }

    /// Splits the batch so that records which may share an address go one after another, and see each other's links.
    fn waves(&self, turns: Vec<Turn>) -> Vec<Vec<Turn>> {
        let (mut waves, mut seen) = (Vec::<Vec<Turn>>::new(), HashMap::<Digest, usize>::new());
        for turn in turns {
            let wave = self.wanted_address(&turn).map_or(0, |it| *seen.entry(it).and_modify(|n| *n += 1).or_default());
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push(turn);
        }
        waves
    }

    fn wanted_address(&self, turn: &Turn) -> Option<Digest> {
        let (DesiredState::Payload(payload), Ok(target)) = (&turn.desired, &self.target) else { return None };
        self.register.wanted_addresses(target.as_ref(), &turn.entry.record.key, payload).loose().next()
    }

    fn wakes(&self) -> MutexGuard<'_, Wakes> {
        self.wakes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The dependencies that the batch has satisfied.
    async fn needs_met(&self) -> Result<Vec<Dependency>> {
        let (slice, Wakes { freed_ids, addresses, waits }) = (self.context.slice, std::mem::take(&mut *self.wakes()));
        let first_waiter = async |need: Dependency| slice.runtime.db.range::<Dependent>(&need.and_later(1)).await;
        let mut needs: Vec<Dependency> = freed_ids.into_iter().map(|id| self.owners.need(id)).collect();
        if !addresses.is_empty() && !first_waiter(self.register.waiting_for(Digest(0))).await?.is_empty() {
            needs.extend(addresses.into_iter().map(|address| self.register.waiting_for(address)));
        }
        for (need, entry) in waits {
            needs.extend(slice.runtime.db.get::<IgnoredAny>(&entry).await?.is_none().then_some(need));
        }
        let some_stay = self.context.health.observed().next_due.is_some();
        if some_stay && self.evidence.has_seen_work() && self.store_api_status().await? {
            needs.push(working_api(&self.owners));
        }
        needs.sort();
        needs.dedup();
        Ok(needs)
    }

    /// Stores what is known of the API, if entries wait with a 404. Returns whether any do.
    async fn store_api_status(&self) -> Result<bool> {
        let (slice, api) = (self.context.slice, working_api(&self.owners));
        let Ok(target) = &self.target else { return Ok(false) };
        let first_waiter = slice.runtime.db.range::<Dependent>(&api.and_later(1)).await?.pop();
        if first_waiter.is_none_or(|waiter| waiter.record.on != api.key) {
            return Ok(false);
        }
        if let Some(api_status) = self.evidence.api_status(target.as_ref(), &self.register, &self.owners).await? {
            slice.commit(vec![api_status]).await?;
        }
        Ok(true)
    }

    async fn deliver_one(&self, mut turn: Turn, successors: &Successors) -> Result<bool> {
        let PassContext { slice, health, .. } = *self.context;
        if !self.permit.holds(slice, self.planner.place.route).await? || health.must_stop(slice.out_of_time()) {
            return Ok(false);
        }
        let (place, key) = (self.planner.place, turn.entry.record.key.clone());
        let by_hand = matches!(turn.entry.record.instruction, Some(Instruction::Assign(_) | Instruction::Forget(_)));
        let is_skipped = !by_hand && turn.excluded.as_ref().is_some_and(|excluded| excluded.holds_for == turn.row);
        if is_skipped || self.is_left_behind(&turn) {
            return self.commit(Entry::writes(place, &key, Some(&turn.entry), None), Vec::new()).await.map(|()| true);
        }
        let can_look_up = self.target.as_ref().is_ok_and(|target| target.capabilities().finds);
        if turn.entry.record.parked && !can_look_up {
            return Ok(true);
        }
        if (successors.too_many && self.context.defers && self.removes(&turn)) || self.must_defer(&turn).await? {
            health.observed().deferred = true;
            return Ok(true);
        }
        let (result, link_writes, held, notes) = match &self.target {
            Err(error) => (Err(error.clone().into()), Vec::new(), turn.link.may_exist, TurnNotes::default()),
            Ok(target) => {
                let link = std::mem::take(&mut turn.link);
                let addresses = self.register.addresses(target.as_ref(), &key, &link);
                let mut record = RecordDelivery {
                    slice,
                    target: target.as_ref(),
                    requests: &self.requests,
                    key: &key,
                    queued_at: turn.entry.record.queued_at,
                    stored_claim: link.owned,
                    link: link.clone(),
                    owners: &self.owners,
                    register: &self.register,
                    stored_addresses: addresses,
                    successors,
                    evidence: &self.evidence,
                    waker: &self.context.waker,
                    etag: None,
                    notes: TurnNotes::default(),
                };
                let result = self.carry_out(&mut record, &turn).await;
                record.link.unannounced =
                    self.is_linked_to && (record.link.unannounced || !record.link.shows_the_same(&link));
                if record.link.unannounced && !self.announce(&mut record, &turn).await? {
                    return Ok(false);
                }
                let freed = link.owned.or(record.notes.reclaimed).filter(|id| record.link.owned != Some(*id));
                self.wakes().freed_ids.extend(freed);
                let standing = |link: &Link| (link.withdrawn, link.owned, link.creating.is_some());
                let now_held = record.addresses();
                if now_held != addresses || standing(&record.link) != standing(&link) {
                    self.wakes().addresses.extend(addresses.loose().chain(now_held.loose()));
                }
                let writes =
                    if record.link == link && !record.notes.has_stored { Vec::new() } else { record.link_writes() };
                (result, writes, record.link.may_exist, record.notes)
            }
        };
        let entry_writes = if notes.was_skipped { Vec::new() } else { self.entry_writes(&turn, result, held, &notes)? };
        self.commit(entry_writes, link_writes).await?;
        self.wakes().waits.extend(notes.waits_for.zip(notes.waits_on_entry));
        let mut observed = health.observed();
        observed.progressed = true;
        observed.woke |= notes.woke_others;
        observed.unsent_changes += u64::from(notes.is_unsent_change);
        Ok(true)
    }

    /// Whether this is a deleted record whose `on_delete` is done. It can still be woken, but no longer owns its id.
    fn is_left_behind(&self, Turn { entry, desired, link, excluded, .. }: &Turn) -> bool {
        let settled = self.planner.exclusion(desired, true).map(|(_, basis)| basis);
        matches!(desired, DesiredState::Gone)
            && (entry.record.instruction.is_none()
                && link.owned.is_none()
                && link.unconfirmed.is_none()
                && link.creating.is_none())
            && excluded.as_ref().map(|excluded| excluded.holds_for) == settled
    }

    /// Whether a delete must wait for the records that use it. A shop refuses to delete a category that has items.
    async fn must_defer(&self, turn: &Turn) -> Result<bool> {
        let deletes = turn.link.may_exist && self.planner.removal(&turn.desired) == Some(&Removal::Delete);
        let need = Dependency::new(DependencyKind::Link, self.planner.place, turn.entry.record.key.clone());
        Ok(deletes
            && self.is_linked_to
            && self.context.defers
            && is_used_by_new_entry(&need, self.context.slice.runtime, self.context.lane).await?)
    }

    async fn carry_out<'s>(&'s self, record: &mut RecordDelivery<'s>, turn: &Turn) -> Result<(), Unsettled> {
        let (entry, health, now) = (&turn.entry.record, self.context.health, || self.context.slice.runtime.now());
        let began = now();
        let (has_left_version, is_excluded) = (entry.kind == EntryType::Delete, turn.excluded.is_some());
        let paired =
            self.pair.as_ref().map(|pair| (pair, PairedRow { fields: &turn.fields, has_left_version, is_excluded }));
        let removal = self.planner.removal(&turn.desired);
        let result = record.deliver(&turn.desired, removal, entry.instruction.as_ref(), paired).await;
        if record.notes.accepted {
            health.note_accepted(self.planner.place.route, began);
        }
        let was_kept = record.link.last.as_ref().is_some_and(|last| last.status == EntryStatus::Kept);
        let is_news = entry.status != EntryStatus::New || was_kept != record.link.written.is_some();
        if result.is_ok() && !record.link.is_blank() && (record.notes.has_stored || is_news) {
            let status = match (&turn.desired, entry.kind) {
                (DesiredState::Gone, EntryType::Synchronize) => EntryStatus::RecordNotFound,
                (DesiredState::Unreleased, _) => EntryStatus::Unreleased,
                (DesiredState::Skipped, _) => EntryStatus::Skip,
                _ if record.link.written.is_some() => EntryStatus::Kept,
                _ => EntryStatus::Successful,
            };
            record.link.last = Some(LastDelivery { status, at: now(), tries: entry.tries.clone() });
        }
        result
    }

    /// Stores the link and then wakes its dependents, so that each either sees it or is woken. Returns whether all were
    /// woken; if not, the entry stays due.
    async fn announce(&self, record: &mut RecordDelivery<'_>, turn: &Turn) -> Result<bool> {
        record.store_link().await?;
        let is_baseline = turn.entry.record.instruction == Some(Instruction::Treat(Treatment::Baseline));
        let link = Dependency::new(DependencyKind::Link, self.planner.place, record.key.clone());
        let done = self.wake(&link, is_baseline).await?;
        record.link.unannounced = !done;
        Ok(done)
    }

    async fn wake(&self, need: &Dependency, is_baseline: bool) -> Result<bool> {
        let woken = self.context.waker.wake(need, is_baseline).await?;
        self.context.health.observed().woke |= !matches!(woken, Woken::Nobody);
        Ok(!matches!(woken, Woken::Some))
    }

    fn entry_writes(
        &self,
        turn: &Turn,
        result: Result<(), Unsettled>,
        held: bool,
        notes: &TurnNotes,
    ) -> Result<Vec<Write>> {
        let (slice, place, entry) = (self.context.slice, self.planner.place, &turn.entry.record);
        let (key, now) = (&entry.key, slice.runtime.now());
        let mut writes = Vec::new();
        writes.extend(match (&result, &notes.waits_for) {
            (Err(_), Some(need)) => Some(need.registration(place, key)),
            (Err(Unsettled::IdInUse { id, .. }), None) => Some(self.owners.need(*id).registration(place, key)),
            _ => None,
        });
        let mut next = result.err().map(|why| next_state(entry, why, self.context.health, now)).transpose()?;
        // A baseline ends for a record that it did not find in the target.
        if let Some(next) = next.as_mut().filter(|next| next.status == EntryStatus::RecordNotFound) {
            next.instruction = None;
        }
        match self.planner.exclusion(&turn.desired, held).filter(|_| next.is_none()) {
            Some((_, basis)) if turn.excluded.as_ref().is_some_and(|excluded| excluded.holds_for == basis) => {}
            Some((status, holds_for)) => {
                let (partition, label) = (entry.partition.clone(), entry.label.clone());
                let excluded = ExcludedRecord { partition, key: key.clone(), label, status, since: now, holds_for };
                writes.push(Write::overwrite(ExcludedRecord::item_key(place, key), &excluded));
            }
            None if turn.excluded.is_none() => {}
            None => writes.push(Write::delete(ExcludedRecord::item_key(place, key), Expect::Anything)),
        }
        if let Some(
            Entry { status, error: Some(error), parked, due_at: Some(_), .. }
            | Entry { status, error: Some(error), parked: parked @ true, .. },
        ) = &next
        {
            tracing::warn!(%key, error, parked, "a record stays in the queue");
            let detail = json!({"route": place.route, "partition": place.partition, "key": key, "status": status, "error": error});
            if *parked && !entry.parked {
                writes.extend(slice.outcome_event(OutcomeKind::EntryParked, detail));
            }
        }
        self.context.health.note_due(next.as_ref().and_then(|next| next.due_at));
        Ok([Entry::writes(place, key, Some(&turn.entry), next.as_ref()), writes].concat())
    }

    async fn commit(&self, entry_writes: Vec<Write>, link_writes: Vec<Write>) -> Result<()> {
        let slice = self.context.slice;
        match slice.commit([entry_writes, link_writes.clone()].concat()).await {
            // The entry was queued again meanwhile, and so stays.
            Err(error) if error.is_conflict() => slice.commit(link_writes).await,
            // The link holds the target's answer, so try to store it without the entry. It is tried twice, since the
            // first try can share a transaction with other records' entries.
            Err(error) if error.is_busy() && !link_writes.is_empty() => {
                if slice.commit(link_writes.clone()).await.is_err_and(|error| error.is_busy()) {
                    slice.commit(link_writes).await?;
                }
                Err(error)
            }
            other => other,
        }
    }
}

/// Plans rows after registering them as dependents of all that they read, so that no change of that is missed.
async fn plan_registered(planner: &Planner<'_>, slice: &Slice<'_>, rows: &[Option<Row>]) -> Result<Vec<Planned>> {
    loop {
        let mut planned = planner.all(rows).await?;
        let missing: Vec<Write> = planner.unregistered(rows, &planned).await?.into_iter().flatten().collect();
        if missing.is_empty() {
            // A row that is gone gets a key without a link: the brake checked its delete before it left the version.
            let keys: Vec<Key> = rows.iter().map(|row| row.as_ref().map_or_else(|| Key::new(""), Row::key)).collect();
            hold_back(planner, &keys, rows, &mut planned).await?;
            return Ok(planned);
        }
        slice.commit_in_parts(&missing, limits::WRITES_PER_COMMIT - 1).await?;
    }
}

/// Whether a record that depends on this one is queued in `lane`, and has not been tried yet.
async fn is_used_by_new_entry(need: &Dependency, runtime: &Runtime, lane: &Lane) -> Result<bool> {
    let mut pages = Pages::<Dependent>::new(&runtime.db, need.dependents(DEPENDENTS_PER_READ));
    while let Some(page) = pages.next().await? {
        let others = page.iter().map(|stored| &stored.record).filter(|it| it.route != need.route || it.key != need.key);
        let keys: Vec<ItemKey> = others.map(|it| Entry::item_key(it.partition_ref(), &it.key)).collect();
        let mut entries = runtime.db.get_many::<Entry>(&keys).await?.into_iter().flatten();
        if entries.any(|entry| entry.record.status == EntryStatus::New && entry.record.lane == *lane) {
            return Ok(true);
        }
    }
    Ok(false)
}
