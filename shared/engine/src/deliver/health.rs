//! What the records of one pass tell about the target as a whole.

use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};

use erpsync_core::connector::{Fault, RemoteError};
use jiff::Timestamp;

/// After this many records in a row with a 5xx or no answer, others far from them are tried.
const UNCLEAR_IN_A_ROW: u32 = 14;

/// If this many of those fail too, the rest of their kind and route wait.
const UNCLEAR_FAR_OFF: u32 = 6;

/// Each time that the target proves to work, the next row may be twice as long, up to this many times.
const MOST_DOUBLINGS: u32 = 3;

/// A 503 counts for this many, since it seldom concerns one record.
const WEIGHT_OF_UNAVAILABLE: u32 = 7;

#[derive(Clone, Debug)]
pub(super) enum Trouble {
    /// The target or our own limits stated a wait.
    Wait {
        until: Timestamp,
        own_limit: bool,
        message: String,
    },
    Outage(String),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    pub trouble: Option<Trouble>,
    /// What the target said, if it refused the credentials.
    pub refused_access: Option<String>,
    pub accepted: u64,
    /// Changes of records that the target takes only once.
    pub unsent_changes: u64,
    pub accepted_at: Option<Timestamp>,
    /// The earliest time at which an entry that stays wants its next turn.
    pub next_due: Option<Timestamp>,
    unclear_in_a_row: u32,
    doublings: u32,
    /// The last error of a row that has grown too long, until the pass has looked into it.
    suspicion: Option<String>,
    turns: u64,
    /// Since the step's entries were last gone over: whether dependents were woken, a delete was put
    /// behind others, and any entry had a real turn.
    pub woke: bool,
    pub deferred: bool,
    pub progressed: bool,
}

pub(super) struct Health(Mutex<Observed>);

impl Health {
    pub(super) fn new(accepted_at: Option<Timestamp>, next_due: Option<Timestamp>) -> Self {
        Self(Mutex::new(Observed { accepted_at, next_due, ..Observed::default() }))
    }

    pub(super) fn observed(&self) -> MutexGuard<'_, Observed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the next record must be left alone. Every slice gives at least one its turn.
    pub(super) fn must_stop(&self, out_of_time: bool) -> bool {
        let mut observed = self.observed();
        observed.turns += 1;
        observed.trouble.is_some() || observed.suspicion.is_some() || (out_of_time && observed.turns > 1)
    }

    pub(super) fn accepted_since(&self, at: Timestamp) -> bool {
        self.observed().accepted_at > Some(at)
    }

    /// Takes the beginning of the record's turn, since its answer may come when an outage has already begun.
    pub(super) fn note_accepted(&self, began: Timestamp) {
        let mut observed = self.observed();
        observed.accepted += 1;
        (observed.accepted_at, observed.unclear_in_a_row) = (observed.accepted_at.max(Some(began)), 0);
    }

    pub(super) fn note_unclear(&self, error: &RemoteError) {
        let mut observed = self.observed();
        observed.unclear_in_a_row += if error.fault == Fault::Unreachable { WEIGHT_OF_UNAVAILABLE } else { 1 };
        if observed.unclear_in_a_row >= UNCLEAR_IN_A_ROW << observed.doublings {
            observed.suspicion = Some(error.message.clone());
        }
    }

    /// Lets records have their turns again, to see whether the target is down. `None` if nothing suggests that.
    pub(super) fn begin_trial(&self) -> Option<Trial<'_>> {
        let mut observed = self.observed();
        let error = observed.trouble.is_none().then(|| observed.suspicion.take())??;
        Some(Trial { health: self, error, unclear: observed.unclear_in_a_row, accepted: observed.accepted })
    }

    pub(super) fn take_flags(&self) -> (bool, bool, bool) {
        let Observed { woke, deferred, progressed, .. } = &mut *self.observed();
        (take(woke), take(deferred), take(progressed))
    }

    /// Gives the error for which the step was given up, if it was.
    pub(super) fn end_step(&self) -> Option<String> {
        let mut observed = self.observed();
        (observed.unclear_in_a_row, observed.doublings) = (0, 0);
        observed.suspicion.take()
    }

    pub(super) fn note_outage(&self, message: &str) {
        self.observed().trouble.get_or_insert_with(|| Trouble::Outage(message.to_owned()));
    }

    pub(super) fn note_wait(&self, until: Timestamp, error: &RemoteError) {
        let mut observed = self.observed();
        if !matches!(observed.trouble, Some(Trouble::Wait { until: longer, .. }) if longer >= until) {
            let own_limit = matches!(error.fault, Fault::Rationed { .. });
            observed.trouble = Some(Trouble::Wait { until, own_limit, message: error.message.clone() });
        }
    }

    pub(super) fn note_due(&self, at: Option<Timestamp>) {
        let mut observed = self.observed();
        observed.next_due = observed.next_due.into_iter().chain(at).min();
    }
}

/// Single records are tried, to tell an outage from a row of records that the target fails on.
pub(super) struct Trial<'a> {
    health: &'a Health,
    error: String,
    /// The counts when it began.
    unclear: u32,
    accepted: u64,
}

impl Trial<'_> {
    /// Whether another record may have its turn, and is needed.
    pub(super) fn goes_on(&mut self) -> bool {
        let mut observed = self.health.observed();
        self.error = observed.suspicion.take().unwrap_or(take(&mut self.error));
        observed.trouble.is_none()
            && !self.shows_life(&observed)
            && observed.unclear_in_a_row < self.unclear + UNCLEAR_FAR_OFF
    }

    /// A record that was still under way when the row grew too long counts as well.
    fn shows_life(&self, observed: &Observed) -> bool {
        observed.accepted > self.accepted || observed.unclear_in_a_row < UNCLEAR_IN_A_ROW
    }

    /// Gives whether the step goes on.
    pub(super) fn end(self) -> bool {
        let mut observed = self.health.observed();
        let works = self.shows_life(&observed);
        observed.doublings = (observed.doublings + u32::from(works)).min(MOST_DOUBLINGS);
        // A few records that all fail may be all that there are.
        let goes_on = works || observed.unclear_in_a_row < UNCLEAR_IN_A_ROW + UNCLEAR_FAR_OFF;
        observed.suspicion = (!goes_on).then_some(self.error);
        goes_on && observed.trouble.is_none()
    }
}
