//! Everything outside the engine, as it really is.

mod clock;
mod erp;
mod invisible;
mod outbox;
mod setup;
mod shop;
mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::connector::Operation;
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, OutcomeEvent};
use erpsync_core::store::MemoryStore;
use fastrand::Rng;
use jiff::Timestamp;
use object_store::memory::InMemory;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

pub(crate) use self::clock::VirtualClock;
pub use self::erp::Edit;
pub(crate) use self::erp::{AMOUNTS, CRASHES_SHOP, REFUSED_BY_SHOP, State, Table};
use self::invisible::InvisibleWrites;
use self::outbox::Outbox;
pub(crate) use self::outbox::{Item, ItemKind};
use self::setup::Setup;
pub(crate) use self::shop::{Collection, Outage, Shop};
use self::trace::Trace;
pub use self::trace::Tracing;
use crate::faults::{CoveragePoint, Dice, Fault};
use crate::plan::{Feed, PartitionRef, Plan};
use crate::promises::{Auditor, Promise};
use crate::two_way::Systems;

/// A change of one row, with the table's count of changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Change {
    pub place: PartitionRef,
    pub key: Key,
    pub number: u64,
}

/// The webhook events sent to the engine, and the outcome events that it published.
#[derive(Default)]
pub(crate) struct EventLog {
    pub events_under_way: usize,
    pub acknowledged: BTreeSet<Change>,
    /// The rows that have had a change with no event.
    pub unannounced: BTreeSet<(PartitionRef, Key)>,
    pub outcomes: Vec<OutcomeEvent>,
}

/// All tasks run on one thread, so these locks are never contended, nor held across a wait.
pub struct World {
    pub plan: Plan,
    pub(crate) clock: Arc<VirtualClock>,
    pub(crate) store: Arc<MemoryStore>,
    pub(crate) invisible: Mutex<InvisibleWrites>,
    pub(crate) entries_throttled_until: Mutex<Option<Timestamp>>,
    pub(crate) objects: Arc<InMemory>,
    pub(crate) messages: mpsc::UnboundedSender<JobId>,
    changes: mpsc::UnboundedSender<Change>,
    pub(crate) event_log: Mutex<EventLog>,
    pub(crate) auditor: Auditor,
    pub(crate) trace: Mutex<Trace>,
    dice: Mutex<Dice>,
    tables: BTreeMap<PartitionRef, Mutex<Table>>,
    outboxes: BTreeMap<PartitionRef, Mutex<Outbox>>,
    shop: Mutex<Shop>,
    pub(crate) pair: Mutex<Systems>,
    /// Told of each write that reaches the shop.
    pub(crate) is_written: Notify,
    setup: Mutex<Setup>,
    /// Whether edits to the ERP are paused for now, during the chaos phase.
    pub(crate) edits_paused: AtomicBool,
    broken: Mutex<Option<String>>,
    pub(crate) purged: Mutex<BTreeSet<String>>,
    pub(crate) has_broken: Notify,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl World {
    pub(crate) fn new(
        plan: Plan,
        tracing: Tracing,
        messages: mpsc::UnboundedSender<JobId>,
        changes: mpsc::UnboundedSender<Change>,
    ) -> Self {
        let mut dice = Dice::new(Rng::with_seed(!plan.seed), plan.rates.clone());
        let clock = Arc::new(VirtualClock::starting_at(plan.start));
        let (store, objects) = (Arc::new(MemoryStore::default()), Arc::new(InMemory::new()));
        let own = plan.places().filter(|place| plan.origin(*place) == *place);
        let tables: BTreeMap<_, _> =
            own.map(|place| (place, Mutex::new(Table::new(&plan, place, &mut dice)))).collect();
        let queued = tables.iter().filter(|(place, _)| plan.feed(**place) != Feed::Read);
        Self {
            outboxes: queued.map(|(place, table)| (*place, Mutex::new(Outbox::of(&lock(table))))).collect(),
            tables,
            auditor: Auditor::new(store.clone(), objects.clone(), clock.clone()),
            trace: Mutex::new(Trace::new(tracing)),
            dice: Mutex::new(dice),
            shop: Mutex::default(),
            pair: Mutex::default(),
            is_written: Notify::new(),
            setup: Mutex::default(),
            edits_paused: AtomicBool::new(false),
            invisible: Mutex::default(),
            entries_throttled_until: Mutex::default(),
            broken: Mutex::default(),
            purged: Mutex::default(),
            has_broken: Notify::new(),
            plan,
            clock,
            store,
            objects,
            messages,
            changes,
            event_log: Mutex::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(crate) fn dice(&self) -> MutexGuard<'_, Dice> {
        lock(&self.dice)
    }

    pub(crate) fn table(&self, place: PartitionRef) -> MutexGuard<'_, Table> {
        lock(&self.tables[&self.plan.origin(place)])
    }

    pub(crate) fn outbox(&self, place: PartitionRef) -> MutexGuard<'_, Outbox> {
        lock(&self.outboxes[&place])
    }

    pub(crate) fn shop(&self) -> MutexGuard<'_, Shop> {
        lock(&self.shop)
    }

    pub(crate) fn setup(&self) -> MutexGuard<'_, Setup> {
        lock(&self.setup)
    }

    /// Where a place's records are, in the shop that is configured now.
    pub(crate) fn collection(&self, place: PartitionRef) -> Collection {
        Collection { shop: self.setup().shop(), name: self.plan.sharers(place.route)[0], partition: place.partition }
    }

    pub(crate) fn is_purged(&self, route: &str) -> bool {
        lock(&self.purged).contains(route)
    }

    pub(crate) fn log(&self, what: fmt::Arguments<'_>) {
        lock(&self.trace).record(&self.clock, what);
    }

    /// Whether the fault happens at this opportunity.
    pub(crate) fn injects(&self, fault: Fault) -> bool {
        let injects = self.dice().injects(fault);
        if injects {
            self.log(format_args!("fault {fault:?}"));
        }
        injects
    }

    /// Makes a fault happen once, after it has let `opportunities` pass.
    pub fn force(&self, fault: Fault, opportunities: u32) {
        self.dice().force(fault, opportunities);
    }

    /// Has the store refuse each commit of an entry for a while, as one whose partition key is too busy.
    pub fn throttle_entries(&self, time: Duration) {
        *lock(&self.entries_throttled_until) = Some(self.now() + time);
    }

    pub fn shop_requests(&self) -> u64 {
        self.shop().requests
    }

    pub fn has_injected(&self, fault: Fault) -> bool {
        self.dice().injected.contains(&fault)
    }

    pub(crate) fn cover(&self, point: CoveragePoint) {
        self.dice().covered.insert(point);
    }

    pub(crate) fn up_to(&self, longest: Duration) -> Duration {
        Duration::from_millis(self.dice().rng.u64(1..=longest.as_millis() as u64))
    }

    /// Changes one row of the ERP, and announces or enqueues it.
    pub fn edit(&self, place: PartitionRef, edit: Edit) {
        let place = self.plan.origin(place);
        if let (Some(other), Edit::Write(row) | Edit::WriteKeepingTimestamp(row)) = (self.plan.other_side(place), &edit)
            && self.table(other).row(&erp::key_of(*row).0).is_some()
        {
            self.cover(CoveragePoint::RowChangedSides);
            self.edit(other, Edit::Delete(*row));
        }
        if self.plan.feed(place) != Feed::Read {
            self.enqueue(place, &edit);
        } else if self.plan.webhooks && self.plan.failing != Some(place.partition) {
            self.changes.send(self.change(place, edit)).expect("the sender outlives the story");
        } else {
            self.edit_quietly(place, edit);
        }
    }

    /// Changes one row of the ERP, with no event.
    pub fn edit_quietly(&self, place: PartitionRef, edit: Edit) {
        let key = self.change(place, edit).key;
        lock(&self.event_log).unannounced.insert((place, key));
    }

    /// Changes an item with neither timestamp nor event, and the order that refreshes it.
    pub fn move_stock(&self, partition: &'static str, row: usize) {
        self.edit_quietly(PartitionRef { route: "items", partition }, Edit::WriteKeepingTimestamp(row));
        self.edit(PartitionRef { route: "orders", partition }, Edit::Write(row));
    }

    fn change(&self, place: PartitionRef, edit: Edit) -> Change {
        let (Edit::Write(row) | Edit::WriteKeepingTimestamp(row) | Edit::Delete(row)) = edit;
        let change = self.table(place).edit(edit, self.now(), &mut self.dice());
        self.log(format_args!("erp {place} {change}"));
        Change { place, key: erp::key_of(row).0, number: self.table(place).changes }
    }

    pub(crate) fn last_change(&self, place: PartitionRef, key: &Key) -> Option<Change> {
        Some(Change { place, key: key.clone(), number: self.table(place).history.get(key)?.last()?.change })
    }

    /// A queue carries no deletes.
    fn enqueue(&self, place: PartitionRef, edit: &Edit) {
        let (&Edit::Write(row) | &Edit::WriteKeepingTimestamp(row) | &Edit::Delete(row)) = edit;
        let is_drained = self.plan.feed(place).is_drained();
        let deletes = matches!(edit, Edit::Delete(_)) && !is_drained;
        let key = self.change(place, if deletes { Edit::Delete(row) } else { Edit::Write(row) }).key;
        let mut outbox = self.outbox(place);
        if is_drained {
            outbox.maybe_add_junk(&mut self.dice());
        }
        match self.table(place).row(&key) {
            Some(json) => outbox.add(ItemKind::Row, json.clone().into()),
            None => outbox.add(ItemKind::Delete, format!(r#"{{"Code":{}}}"#, erp::key_of(row).1).into()),
        }
    }

    /// Takes the record of an upsert target away, behind the engine's back.
    pub fn lose_record(&self, place: PartitionRef, row: usize) {
        self.shop().write(self.collection(place), Operation::Delete, self.key(row).as_str(), &Value::Null);
    }

    /// The key of the row with this number.
    pub fn key(&self, row: usize) -> Key {
        erp::key_of(row).0
    }

    /// How often the ERP was asked for the first page of all its rows.
    pub fn copies_begun(&self, place: PartitionRef) -> u32 {
        self.table(place).copies_begun
    }

    /// How often the engine has stored or removed an entry.
    pub fn entry_writes(&self) -> u64 {
        self.auditor.entry_writes()
    }

    /// Records that a promise is broken. Only the first counts: what follows it is its consequence.
    pub(crate) fn breaks(&self, promise: Promise, how: String) {
        self.log(format_args!("BROKEN {promise}: {how}"));
        let (seed, now) = (self.plan.seed, self.now());
        lock(&self.broken).get_or_insert_with(|| format!("seed {seed} breaks promise {promise}, at {now:.3}: {how}"));
        self.has_broken.notify_one();
    }

    pub(crate) fn broken(&self) -> Option<String> {
        lock(&self.broken).clone()
    }
}
