//! The retry policy: the status, back-off and parking of an entry that was tried and stays in the queue.

use std::time::Duration;

use erpsync_core::connector::RefusalReason;

use super::health::Health;
use super::record::Unsettled;
use crate::base::{Fault, RemoteError, Result, Timestamp};
use crate::records::{Entry, EntryStatus, Instruction, Try};
use crate::runtime::doubling_delay;
use crate::workers::planning::Blocker;

const MOST_ATTEMPTS: u32 = 6;
const FIRST_BACK_OFF: Duration = Duration::from_secs(60);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(6 * 3600);
const TRIES_KEPT: usize = 6;
const CHARACTERS_PER_TRY: usize = 300;

pub(super) fn next_state(entry: &Entry, why: Unsettled, health: &Health, now: Timestamp) -> Result<Entry> {
    let mut tried = Entry {
        tried_at: Some(now),
        unjudged_since: None,
        answer: None,
        parked: false,
        conflict: Vec::new(),
        ..entry.clone()
    };
    // A choice is for the conflict that the person saw, so it lasts only until it is carried out.
    tried.instruction.take_if(|it| {
        matches!((it, &why), (Instruction::Resolve(_), Unsettled::SendAgainAt(_) | Unsettled::Conflict { .. }))
    });
    let mut next = match why {
        Unsettled::Engine(error) => return Err(error),
        Unsettled::SendAgainAt(at) => Entry { status: EntryStatus::Successful, error: None, due_at: Some(at), ..tried },
        Unsettled::OutcomeUnknown { message, until, failure, is_repeat } => {
            failure.iter().for_each(|error| health.note_unclear(error));
            let own_fault = is_repeat && failure.is_some() && is_own_fault(entry, &mut tried, health);
            let attempts = (entry.attempts + u32::from(own_fault)).min(MOST_ATTEMPTS);
            let due_at = until.filter(|_| attempts < MOST_ATTEMPTS);
            let answer = failure.map_or_else(|| entry.answer.clone(), |error| error.answer.map(|answer| *answer));
            let (status, error, parked) = (EntryStatus::OutcomeUnknown, Some(message), due_at.is_none());
            Entry { status, error, attempts, due_at, parked, answer, ..tried }
        }
        // It is woken when the id comes free. Should that be missed, the back-off brings it back.
        Unsettled::IdInUse { message, until, .. } => {
            let later = put_off(tried, EntryStatus::IdInUse, message, now);
            Entry { due_at: until.or(later.due_at), ..later }
        }
        Unsettled::Conflict { message, fields } => Entry {
            status: EntryStatus::Conflict,
            error: Some(message),
            conflict: fields,
            due_at: None,
            parked: true,
            ..tried
        },
        Unsettled::Waits(Blocker { status, message, wakes: true }) => {
            Entry { status, error: Some(message), due_at: None, ..tried }
        }
        Unsettled::Waits(Blocker { status, message, wakes: false }) => put_off(tried, status, message, now),
        Unsettled::Unfit { status, message } => charge(put_off(tried, status, message, now)),
        Unsettled::Remote(error) => match after_failure(entry, tried, error, health, now) {
            Some(next) => next,
            None => return Ok(entry.clone()),
        },
    };
    if let Some(error) = &next.error {
        next.tries.push(Try { at: now, status: next.status, error: error.chars().take(CHARACTERS_PER_TRY).collect() });
        next.tries.drain(..next.tries.len().saturating_sub(TRIES_KEPT));
    }
    Ok(next)
}

/// `None` if the record was not really tried, so that its entry stays as it was.
fn after_failure(before: &Entry, tried: Entry, error: RemoteError, health: &Health, now: Timestamp) -> Option<Entry> {
    let mut tried = Entry { answer: error.answer.as_deref().cloned(), ..tried };
    let own_fault = match error.fault {
        Fault::Rationed { until } | Fault::Throttled { until } => {
            health.note_wait(until, &error);
            return None;
        }
        // A target that has seen the record and answers 503 may be failing on it alone.
        Fault::Unreachable | Fault::Access if !error.may_have_applied || error.answer.is_none() => {
            health.note_outage(&error.message);
            if error.fault == Fault::Access {
                health.observed().refused_access = Some(error.message.clone());
            }
            let due_at = before.due_at.or(Some(now));
            return Some(Entry { status: EntryStatus::Failed, error: Some(error.message), due_at, ..tried });
        }
        Fault::Unclear | Fault::Malformed | Fault::Unreachable | Fault::Access => {
            health.note_unclear(&error);
            is_own_fault(before, &mut tried, health)
        }
        Fault::Refused | Fault::NotFound | Fault::PositionLost => true,
    };
    let status = match error.refusal {
        None | Some(RefusalReason::Changed) => EntryStatus::Failed,
        Some(RefusalReason::MissingRequiredValues) => EntryStatus::MissingRequiredValues,
        Some(RefusalReason::AttributeSetNotFound) => EntryStatus::AttributeSetNotFound,
        Some(RefusalReason::InvalidStore) => EntryStatus::InvalidStore,
    };
    let later = put_off(tried, status, error.message, now);
    Some(if own_fault { charge(later) } else { later })
}

/// An unclear failure is the record's own if others were accepted since its last try. If not, the next try decides.
fn is_own_fault(before: &Entry, tried: &mut Entry, health: &Health) -> bool {
    let since = before.unjudged_since.or(before.tried_at);
    let others_have_passed = since.is_some_and(|since| health.observed().accepted_at > Some(since));
    tried.unjudged_since = since.filter(|_| !others_have_passed);
    others_have_passed
}

fn put_off(entry: Entry, status: EntryStatus, error: String, now: Timestamp) -> Entry {
    let failures = entry.failures + 1;
    let due_at = Some(now + doubling_delay(FIRST_BACK_OFF, failures, LONGEST_BACK_OFF));
    Entry { status, error: Some(error), failures, due_at, ..entry }
}

fn charge(entry: Entry) -> Entry {
    let (attempts, parked) = (entry.attempts + 1, entry.attempts + 1 >= MOST_ATTEMPTS);
    Entry { attempts, parked, due_at: entry.due_at.filter(|_| !parked), ..entry }
}
