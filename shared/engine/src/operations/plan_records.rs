//! What the draft would send and hold, from stored rows and links alone.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::base::{Config, Deserialize, Digest, Error, JsonSchema, Key, Result, Serialize, Timestamp, Value};
use crate::dispatcher::Engine;
use crate::records::{Entry, EntryStatus, HarmCounts, PartitionRef, configs};
use crate::workers::brake::{Edit, accepted_rules, excess_harm, max_deletes};
use crate::workers::join::{Effect, Join, Joined};
use crate::workers::planning::{Blocker, DesiredState, Planner, Rows, Upserts};
use crate::workers::target::Bindings;

const SAMPLES_PER_EFFECT: usize = 3;
/// Keeps an answer well within what a Lambda may give.
const SAMPLE_BYTES: usize = 100_000;
/// How far up a tree a new id is followed.
const GENERATIONS: u32 = 8;

/// What a configuration would do to part of a route's records.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PlanPart {
    /// Records by effect. Add up those of all parts.
    #[schemars(with = "BTreeMap<String, u64>")]
    pub counts: BTreeMap<Effect, u64>,
    pub samples: Vec<PlanSample>,
    /// What is held, or will be, in the partitions that end in this part.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Pass it as `after` until it is null.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanSample {
    pub partition: String,
    pub key: Key,
    pub effect: Effect,
    /// The payload under the active configuration.
    pub before: Option<Value>,
    /// The payload under the planned one.
    pub after: Option<Value>,
    pub error: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct PreviewCursor {
    partition: String,
    after: Option<Key>,
    /// Set once the partition's records are counted, while the edit is checked against the brake.
    harmed: Option<HarmCounts>,
}

struct Preview<'a> {
    engine: &'a Engine,
    config: &'a Config,
    active: Option<&'a Config>,
    deadline: Timestamp,
    cursor: PreviewCursor,
    part: PlanPart,
}

impl Engine {
    /// Counts what delivery would do to a route's records, for at most `time`. `find` may yet match a `create`.
    #[crate::boxed]
    pub async fn plan_records(
        &self,
        revision: u64,
        route: &str,
        after: Option<&str>,
        time: Duration,
    ) -> Result<PlanPart> {
        let revisions = self.configs.revisions().await?;
        if ![revisions.draft, revisions.active].contains(&Some(revision)) {
            return Err(Error::Invalid(format!("configuration {revision} is no longer the draft; plan again")));
        }
        let (config, deadline) = (self.config_of(revision, true).await?, self.now() + time);
        let active = self.configs.active().await?.map(|(_, active)| active);
        let cursor = after.map_or(Ok(PreviewCursor::default()), serde_json::from_str);
        let cursor = cursor.map_err(|_| Error::Invalid("`after` is not the `next` of an earlier part".into()))?;
        let (from, active, mut has_begun) = (cursor.partition.clone(), active.as_deref(), false);
        let mut preview =
            Preview { engine: self, config: &config, active, deadline, cursor, part: PlanPart::default() };
        for partition in configs::partitions(&config, route, None)?.into_iter().filter(|name| *name >= from.as_str()) {
            if partition != from {
                preview.cursor = PreviewCursor { partition: partition.to_owned(), ..PreviewCursor::default() };
            }
            let (place, is_later) = (PartitionRef { route, partition }, std::mem::replace(&mut has_begun, true));
            if (is_later && self.now() >= deadline)
                || !(preview.count(place).await? && preview.check_brake(place).await?)
            {
                preview.part.next = Some(serde_json::to_string(&preview.cursor).expect("a cursor serializes to JSON"));
                break;
            }
        }
        Ok(preview.part)
    }
}

impl<'a> Preview<'a> {
    /// Counts the effects. Returns whether it reached the partition's end.
    async fn count(&mut self, place: PartitionRef<'a>) -> Result<bool> {
        let (engine, config) = (self.engine, self.config);
        let Some(mut planner) = Planner::new(engine, config, place).await?.filter(|_| self.cursor.harmed.is_none())
        else {
            return Ok(true);
        };
        let status = Bindings::new(engine, config, place.route).await?.one(place.partition).await?;
        planner.to = status.and_then(|status| status.after_reset(config, place)).unwrap_or(planner.to);
        let before = match self.active {
            Some(active) => Planner::new(engine, active, place).await.ok().flatten(),
            None => None,
        };
        let starts_afresh = engine.partition(place).await?.queued_for != Some(planner.to.queued_for);
        let (target, mut new_ids) = (Upserts::of(engine, config, place).await.ok().flatten(), HashSet::new());
        let rows = Rows::foreseen(engine, config, place, self.cursor.after.clone()).await?;
        let mut join = Join::open(planner.foreseeing(GENERATIONS), rows, self.cursor.after.as_ref()).await?;
        loop {
            let step = join.step().await?;
            let Some(last) = step.last() else { return Ok(true) };
            for joined in &step {
                for (effect, error) in effects(joined, starts_afresh, target.as_ref(), &mut new_ids) {
                    self.part.add(place.partition, joined, (effect, error), before.as_ref()).await?;
                }
            }
            self.cursor.after = Some(last.key.clone());
            if engine.now() >= self.deadline {
                return Ok(false);
            }
        }
    }

    /// Notes what the brake holds, and what it will hold of the edit. Returns whether it got to the partition's end.
    async fn check_brake(&mut self, place: PartitionRef<'a>) -> Result<bool> {
        let (engine, config, cursor) = (self.engine, self.config, &mut self.cursor);
        cursor.after.take_if(|_| cursor.harmed.is_none());
        let (harmed, mut state) = (cursor.harmed.get_or_insert_default(), engine.partition(place).await?);
        state.brake.accepted = accepted_rules(engine, place, &state).await?;
        let route = &config.routes[place.route];
        let has_typo = engine.known_fields(place).await?.typo_in(route).is_some();
        if let Some(earlier) = state.brake.in_force_instead_of(route).filter(|_| !has_typo) {
            let edit = Edit::new(engine, place, earlier, config).await?;
            let mut records = edit.records(&engine.ready_layers(place).await?, cursor.after.as_ref()).await?;
            while let Some((keys, rows, _)) = records.step().await? {
                edit.harms(&keys, &rows).await?.into_iter().flatten().for_each(|group| harmed.add(group, false));
                cursor.after = keys.last().cloned();
                if engine.now() >= self.deadline {
                    return Ok(false);
                }
            }
        }
        let excess = excess_harm(harmed, engine, config, place, max_deletes(config, place.route)).await?;
        let edit = excess.map(|excess| {
            format!(
                "the edit would delete, move or send null to {excess}; that is more than `max_deletes`, so they will \
                 be held until a run or `remap` with --allow-deletes"
            )
        });
        state.brake.edit = None;
        let notes = state.held_reasons().chain(&edit).map(|note| format!("in partition `{}`, {note}", place.partition));
        self.part.notes.extend(notes);
        Ok(true)
    }
}

/// What becomes of a record, and why if it is not sent. One that moves to another id is deleted and created.
fn effects(
    joined: &Joined,
    starts_afresh: bool,
    target: Option<&Upserts>,
    new_ids: &mut HashSet<Digest>,
) -> Vec<(Effect, Option<String>)> {
    let entry = joined.entry.as_ref().filter(|_| joined.effect <= Effect::Delete);
    if let Some((entry, effect)) = entry.zip(entry.and_then(|entry| held_back(entry, starts_afresh))) {
        return vec![(effect, entry.error.clone())];
    }
    match (&joined.desired, target) {
        (DesiredState::Waits(Blocker { message, .. }) | DesiredState::Unfit { message, .. }, _) => {
            vec![(joined.effect, Some(message.clone()))]
        }
        (DesiredState::Payload(payload), Some(target)) if joined.effect == Effect::Update => {
            match target.move_of(&joined.key, &payload.whole, &joined.link) {
                None => vec![(Effect::Update, None)],
                Some(id) if !new_ids.insert(id) => {
                    vec![(Effect::Wait, Some("its new id is also that of another record".into()))]
                }
                Some(_) if target.deletes() => vec![(Effect::Delete, None), (Effect::Create, None)],
                Some(_) => vec![(Effect::Create, None)],
            }
        }
        _ => vec![(joined.effect, None)],
    }
}

/// What becomes of a record instead, if its entry keeps it from being sent. `starts_afresh` says whether
/// the configuration gives entries fresh attempts.
fn held_back(entry: &Entry, starts_afresh: bool) -> Option<Effect> {
    match entry.status {
        EntryStatus::OutcomeUnknown => Some(Effect::Wait),
        _ if starts_afresh => None,
        EntryStatus::IdInUse => Some(Effect::Wait),
        _ => entry.parked.then_some(Effect::Fail),
    }
}

impl PlanPart {
    async fn add(
        &mut self,
        partition: &str,
        joined: &Joined,
        (effect, error): (Effect, Option<String>),
        before: Option<&Planner<'_>>,
    ) -> Result<()> {
        let count = self.counts.entry(effect).or_default();
        *count += 1;
        if *count as usize > SAMPLES_PER_EFFECT || matches!(effect, Effect::Unchanged | Effect::Leave) {
            return Ok(());
        }
        let payload = |desired: &DesiredState| match desired {
            DesiredState::Payload(payload) => {
                Some(erpsync_config::concealed(&payload.whole)).filter(|whole| whole.to_string().len() <= SAMPLE_BYTES)
            }
            _ => None,
        };
        let planned = match before {
            Some(planner) => planner.all(std::slice::from_ref(&joined.row)).await?.pop(),
            None => None,
        };
        let before = planned.and_then(|planned| payload(&planned.desired));
        let (partition, key) = (partition.to_owned(), joined.key.clone());
        self.samples.push(PlanSample { partition, key, effect, before, after: payload(&joined.desired), error });
        Ok(())
    }
}
