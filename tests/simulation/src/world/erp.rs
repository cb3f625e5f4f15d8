//! The ERP's tables, with every state that each row has been in.

use std::collections::BTreeMap;

use erpsync_core::Key;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::faults::{CoveragePoint, Dice, Fault};
use crate::plan::{CLOCKS_GO_BACK, ChangeMarker, OVERLAP, PartitionRef, Plan, ZONE, pick};

/// Few values, so that rows often return to one that they had. A float would spoil all but the first.
pub(crate) const AMOUNTS: [&str; 4] = ["7", "19.90", "12345678901234567.89", "9007199254740993"];
const NAMES: [&str; 3] = ["bolt", "nüt \"M8\"", "${washer}"];
pub(crate) const REFUSED_BY_SHOP: &str = "refused by the shop";
pub(crate) const CRASHES_SHOP: &str = "crashes the shop";

/// As JSON. Later keys are plain numbers and texts.
const ODD_KEYS: [&str; 8] = [
    "9007199254740992",
    "9007199254740993",
    r#""O'B/1 #2+ä%""#,
    r#""a|b\\c""#,
    r#""007""#,
    r#""tab\there""#,
    r#""../..""#,
    r#"" ""#,
];

#[derive(Clone, Debug)]
pub enum Edit {
    /// Inserts the row with this number, or changes it.
    Write(usize),
    WriteKeepingTimestamp(usize),
    Delete(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    /// `None` once deleted.
    pub json: Option<String>,
    pub marker: Value,
    /// Whether the change that led here set the timestamp.
    pub moved_marker: bool,
    pub since: Timestamp,
    /// The table's count of changes.
    pub change: u64,
    pub shuffled: u64,
    /// Whether a list has left the row out while it was in this state.
    was_hidden: bool,
    /// The time behind the last ordinary timestamp. Row locks keep it from going back.
    dated: Timestamp,
    number: usize,
}

impl State {
    /// Whether a read can have found the row missing. While its delete is held, the version keeps it as it was.
    pub(crate) fn may_be_held(&self) -> bool {
        self.json.is_none() || self.was_hidden
    }
}

pub(crate) struct Table {
    markers: ChangeMarker,
    skew: SignedDuration,
    pub zone: TimeZone,
    /// Oldest state first.
    pub history: BTreeMap<Key, Vec<State>>,
    pub changes: u64,
    /// Tokens before this one are refused.
    pub oldest_token: u64,
    pub answered_empty_at: Option<Timestamp>,
    pub copies_begun: u32,
    pub requests: u64,
}

pub(super) fn key_of(number: usize) -> (Key, String) {
    let json = match ODD_KEYS.get(number) {
        Some(odd) => (*odd).to_owned(),
        None if number.is_multiple_of(2) => number.to_string(),
        None => format!("\"A-{number}\""),
    };
    (Key::new(serde_json::from_str::<String>(&json).unwrap_or_else(|_| json.clone())), json)
}

impl Table {
    pub(super) fn new(plan: &Plan, place: PartitionRef, dice: &mut Dice) -> Self {
        let mut table = Self {
            markers: plan.route(place).markers,
            skew: plan.skew.unwrap_or_default(),
            zone: TimeZone::get(ZONE).expect("zones are bundled"),
            history: BTreeMap::new(),
            changes: 0,
            oldest_token: 0,
            answered_empty_at: None,
            copies_begun: 0,
            requests: 0,
        };
        for number in (0..plan.route(place).rows).filter(|number| plan.starts_with_row(place, *number)) {
            let age = SignedDuration::from_secs(pick(&mut dice.rng, &[1, 20, 900, 900, 200_000]));
            table.edit(Edit::Write(number), plan.start - age, dice);
        }
        table
    }

    /// Returns the change in words.
    pub(super) fn edit(&mut self, edit: Edit, now: Timestamp, dice: &mut Dice) -> String {
        let (Edit::Write(number) | Edit::WriteKeepingTimestamp(number) | Edit::Delete(number)) = edit;
        let (key, code) = key_of(number);
        let before = self.history.get(&key).and_then(|states| states.last()).cloned();
        self.changes += 1;
        let mut dated = now + self.skew;
        if dice.injects(Fault::LateCommit) {
            dated -= SignedDuration::from_millis(dice.rng.i64(0..=OVERLAP.as_millis() as i64));
        }
        dated = dated.max(before.as_ref().map_or(dated, |before| before.dated));
        let kept =
            before.as_ref().filter(|before| before.json.is_some() && matches!(edit, Edit::WriteKeepingTimestamp(_)));
        let marker = kept.map_or_else(|| self.marker(dated, dice), |kept| kept.marker.clone());
        let earlier = self.history.get(&key).and_then(|states| states.iter().rev().nth(1)?.json.as_deref());
        let mut earlier = earlier.and_then(|json| Some(json.rsplit_once(r#","Changed":"#)?.0));
        let json = (!matches!(edit, Edit::Delete(_))).then(|| {
            loop {
                let values = earlier.take().filter(|_| dice.injects(Fault::EditReverts)).map(str::to_owned);
                let values = values.unwrap_or_else(|| {
                    let (name, amount) = (Value::from(name(dice)), pick(&mut dice.rng, &AMOUNTS));
                    format!(r#"{{"Code":{code},"Name":{name},"Amount":{amount}"#)
                });
                let json = format!(r#"{values},"Changed":{marker}}}"#);
                if before.as_ref().is_none_or(|before| before.json.as_ref() != Some(&json)) {
                    break json;
                }
            }
        });
        let words = format!("{key:?} is now {}", json.as_deref().unwrap_or("deleted"));
        let (moved_marker, shuffled) = (kept.is_none() && !marker.is_null(), dice.rng.u64(..));
        let state = State {
            json,
            marker,
            moved_marker,
            since: now,
            change: self.changes,
            shuffled,
            was_hidden: false,
            dated,
            number,
        };
        self.history.entry(key).or_default().push(state);
        words
    }

    fn marker(&self, dated: Timestamp, dice: &mut Dice) -> Value {
        let at = match self.markers {
            ChangeMarker::None => return Value::Null,
            ChangeMarker::Sequence => return self.changes.into(),
            _ if dice.injects(Fault::NullTimestamp) => return Value::Null,
            ChangeMarker::Counter => return self.changes.into(),
            _ if dice.injects(Fault::FutureTimestamp) => dated + SignedDuration::from_hours(24 * 400),
            _ => dated,
        };
        if self.markers != ChangeMarker::Local {
            return at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
        }
        if at.duration_since(CLOCKS_GO_BACK).as_hours() == 0 && at > CLOCKS_GO_BACK {
            dice.covered.insert(CoveragePoint::TimestampInRepeatedHour);
        }
        self.zone.to_datetime(at).strftime("%Y-%m-%dT%H:%M:%S").to_string().into()
    }

    /// The present state of each key, deleted ones too.
    pub(crate) fn states(&self) -> impl Iterator<Item = (&Key, &State)> {
        self.history.iter().filter_map(|(key, states)| Some((key, states.last()?)))
    }

    pub(crate) fn note_hidden(&mut self, key: &Key) {
        if let Some(state) = self.history.get_mut(key).and_then(|states| states.last_mut()) {
            state.was_hidden = true;
        }
    }

    pub(crate) fn number_of(&self, key: &Key) -> Option<usize> {
        Some(self.history.get(key)?.last()?.number)
    }

    pub(crate) fn row(&self, key: &Key) -> Option<&String> {
        self.history.get(key)?.last()?.json.as_ref()
    }

    /// The states that a key has been in from `since` until now; `None` for being absent.
    pub(crate) fn states_since(&self, key: &Key, since: Timestamp) -> Vec<Option<&String>> {
        let states = self.history.get(key).map_or(&[][..], Vec::as_slice);
        let (before, after) = states.split_at(states.partition_point(|state| state.since < since));
        let first = before.last().and_then(|state| state.json.as_ref());
        std::iter::once(first).chain(after.iter().map(|state| state.json.as_ref())).collect()
    }

    /// Whether incremental reads owe the engine this state.
    pub(crate) fn announces(&self, state: &State) -> bool {
        self.markers == ChangeMarker::Token || (state.moved_marker && state.json.is_some())
    }

    /// Whether a read from `since` gives this state. Timestamps compare as a database compares them.
    pub(crate) fn lists(&self, state: &State, since: &Value) -> bool {
        match self.markers {
            ChangeMarker::Token => state.change > token(since),
            _ if state.json.is_none() || state.marker.is_null() => false,
            ChangeMarker::Counter => state.marker.as_i64() >= since.as_i64(),
            _ => state.marker.as_str() >= since.as_str(),
        }
    }

    pub(crate) fn has_lost(&self, since: &Value) -> bool {
        self.markers == ChangeMarker::Token && token(since) < self.oldest_token
    }
}

fn token(since: &Value) -> u64 {
    since.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn name(dice: &mut Dice) -> &'static str {
    if dice.injects(Fault::RefusedRecord) {
        REFUSED_BY_SHOP
    } else if dice.injects(Fault::CrashingRecord) {
        CRASHES_SHOP
    } else {
        pick(&mut dice.rng, &NAMES)
    }
}
