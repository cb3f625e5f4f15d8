//! The faults that can be injected, and the wrappers that inject them into an engine's store, queue and connectors.

mod event_bus;
mod objects;
mod outbox;
mod process;
mod queue;
mod source;
mod store;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

pub(crate) use self::process::{Process, Worker};
pub(crate) use self::target::{NOT_FOUND, SERVER_ERRORS, UNREACHABLE, is_poison};

/// Declares the faults with their usual chance at each opportunity, so that none can lack a rate.
macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident = $rate:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault { $($(#[$doc])* $name,)* }

        impl Fault {
            pub const RATES: &[(Self, f64)] = &[$((Self::$name, $rate),)*];
        }
    };
}

faults! {
    DeathBeforeCommit = 0.006,
    DeathAfterCommit = 0.006,
    DeathBeforeObjectWrite = 0.005,
    DeathAfterObjectWrite = 0.005,
    DeathBeforeRequest = 0.008,
    DeathAfterRequest = 0.008,
    /// The worker stands still for longer than its lease, and then goes on as if nothing had happened.
    Freeze = 0.004,
    ShortSlice = 0.4,
    StoreBusy = 0.03,
    CommitReplyLost = 0.03,
    /// For longer than the engine retries, and perhaps just after a commit was applied.
    StoreDown = 0.003,
    /// Its items become visible one by one, in any order.
    TornCommit = 0.15,
    ObjectStoreError = 0.002,
    MessageLost = 0.06,
    MessageDoubled = 0.15,
    MessageDelayed = 0.1,
    EditBetweenPages = 0.15,
    RowOnTwoPages = 0.2,
    /// Many rows at once, with one timestamp.
    TiedEdits = 0.1,
    MassDelete = 0.02,
    LateCommit = 0.3,
    NullTimestamp = 0.05,
    FutureTimestamp = 0.04,
    EditKeepingTimestamp = 0.1,
    EmptyAnswer = 0.05,
    /// A page has no rows, and more follow.
    EmptyPage = 0.05,
    /// The list leaves out a page of known rows, or all from there on, and nothing says so. They answer by key.
    PageHidden = 0.2,
    ListCapped = 0.35,
    SourceError = 0.01,
    SourceThrottles = 0.015,
    /// After its first page. Few incremental reads have several, so other faults seldom occur there.
    IncrementalReadInterrupted = 0.3,
    PositionLost = 0.3,
    RefusedRecord = 0.04,
    CrashingRecord = 0.03,
    TargetUnreachable = 0.005,
    TargetServerErrors = 0.005,
    TargetThrottles = 0.008,
    /// For a while, every request gets a 404, or a 200 with an error in its body.
    TargetNotFound = 0.015,
    ErrorsInside200 = 0.004,
    RequestLost = 0.04,
    ReplyLost = 0.04,
    RequestLandsLate = 0.06,
    /// The row is edited or deleted while its request is under way.
    EditInFlight = 0.1,
    /// The row goes back to the values that it had before its last edit.
    EditReverts = 0.25,
    MappingChange = 0.15,
    /// The target gets another address, behind which stands the same shop or an empty one.
    AddressChange = 0.1,
    EventLost = 0.1,
    EventDoubled = 0.2,
    EventDelayed = 0.3,
    /// By minutes, but within `grace`.
    EventLate = 0.05,
    OutcomeRefused = 0.05,
    /// A person pauses a route, or resumes it.
    Switched = 0.15,
    Cancelled = 0.2,
    CancelledInPass = 0.02,
    SkippedInPass = 0.05,
    RunByKey = 0.15,
    Baseline = 0.15,
    /// Nobody edits a row while a manual full run goes on. Everything else still fails.
    EditsPaused = 0.25,
    /// A person says `assume-live`, whether or not it is true.
    AssumedLive = 0.05,
    /// An item changes with neither timestamp nor event, and an order names it.
    StockMovement = 0.3,
    ItemNotJson = 0.08,
    ItemWithoutKey = 0.08,
    MoreItemsThanAsked = 0.4,
    /// The items before it in the same call are removed.
    AckLost = 0.03,
    AckReplyLost = 0.08,
    PushReplyLost = 0.2,
}

impl Fault {
    /// Those that hold up a read or an event, but lose no event, edit no row and fail no run.
    pub(crate) const ONLY_DELAY: &[Self] = &[
        Self::DeathBeforeCommit,
        Self::DeathAfterCommit,
        Self::DeathBeforeObjectWrite,
        Self::DeathAfterObjectWrite,
        Self::DeathBeforeRequest,
        Self::DeathAfterRequest,
        Self::Freeze,
        Self::ShortSlice,
        Self::StoreBusy,
        Self::CommitReplyLost,
        Self::StoreDown,
        Self::TornCommit,
        Self::MessageLost,
        Self::MessageDoubled,
        Self::MessageDelayed,
        Self::RowOnTwoPages,
        Self::EmptyPage,
        Self::EventDoubled,
        Self::EventDelayed,
        Self::OutcomeRefused,
    ];
}

/// Declares the rare states that the faults should lead to. A long range of seeds must reach them all.
macro_rules! coverage_points {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum CoveragePoint { $($name,)* }

        impl CoveragePoint {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

coverage_points! {
    ZombieCommitRefused,
    ReadResumedAfterLostWorker,
    ComparisonPaused,
    RowMovedBehindReader,
    ReadByKey,
    StatedDelete,
    TimestampInRepeatedHour,
    DeletesHeld,
    RowDeleted,
    FailingPartition,
    OutcomeUnknown,
    SentAgainAfterSettle,
    RunsOverlapped,
    EventFollowed,
    RunCancelled,
    ScheduleRan,
    WaitedForParent,
    DependentChecked,
    Parked,
    Trickled,
    TrickleFellBack,
    LateEventAwaited,
    LoopSuspect,
    ItemCameAgain,
    ItemParked,
    DrainStoppedAtMaxItems,
    ClashParked,
    PushRepeated,
    PushedDelete,
    RowLeftItsRoute,
    RowUndispatched,
    SilentEditRefreshed,
    VersionRemoved,
    SegmentRemoved,
    ReaderToldOfRemoval,
    EditHeld,
    RowChangedSides,
    LinksKept,
    LinksReset,
    Skipped,
    BaselinedRecordDiffers,
    PartOfCommitRead,
    SuccessWithoutFaults,
    SuccessAmidFaults,
    ConflictResolved,
    EditedInWindow,
    Repaired,
}

/// The seeded source of every random choice, and the record of which faults and coverage points occurred.
pub(crate) struct Dice {
    pub rng: Rng,
    pub rates: BTreeMap<Fault, f64>,
    forced: BTreeMap<Fault, u32>,
    pub injected: BTreeSet<Fault>,
    pub covered: BTreeSet<CoveragePoint>,
}

impl Dice {
    pub(crate) fn new(rng: Rng, rates: BTreeMap<Fault, f64>) -> Self {
        Self { rng, rates, forced: BTreeMap::new(), injected: BTreeSet::new(), covered: BTreeSet::new() }
    }

    pub(crate) fn force(&mut self, fault: Fault, opportunities: u32) {
        self.forced.insert(fault, opportunities);
    }

    pub(crate) fn injects(&mut self, fault: Fault) -> bool {
        let injects = match self.forced.remove(&fault) {
            Some(0) => true,
            Some(left) => {
                self.forced.insert(fault, left - 1);
                false
            }
            None => self.rates.get(&fault).is_some_and(|&rate| self.rng.f64() < rate),
        };
        if injects {
            self.injected.insert(fault);
        }
        injects
    }
}
