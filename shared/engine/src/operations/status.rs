//! The status of each route: its partitions, inbox, queue and first error.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::{EventTrigger, NO_CONNECTION, Schedule, Timing};
use futures::future::try_join_all;

use super::partitions::partitions_after;
use super::{PartitionState, Verified};
use crate::base::{
    Config, Deserialize, JsonSchema, Result, Rfc3339, Route, RunType, Serialize, SignedDuration, Timestamp,
};
use crate::dispatcher::Engine;
use crate::records::{DeadLetter, Entry, InboxKey, LaneState, Listing, LoopState, PartitionRef, Resumed};
use crate::workers::events::IgnoredEvents;
use crate::workers::queue_depth::{MOST_COUNTED, QueueDepth, queue_depth};
use crate::workers::target::{Destination, delivery_hold, lane_trouble};

const ENTRIES_LOOKED_AT: usize = 100;
const HOLDERS_NAMED: usize = 5;
const ROUTES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Route")]
pub struct RouteStatus {
    pub route: String,
    /// Null for pushed records that belong to no connection.
    pub source: Option<String>,
    pub target: Option<String>,
    pub lane: Option<String>,
    pub paused: bool,
    /// In words.
    pub triggers: Vec<String>,
    /// Whether its source is a queue.
    pub drains: bool,
    /// Why no run of it can start now.
    pub obstacle: Option<String>,
    /// Where the source is to send its webhooks, if that is known.
    pub webhook_url: Option<String>,
    /// The next occurrence of a schedule, unless the route is paused.
    #[schemars(with = "Option<Rfc3339>")]
    pub next_run: Option<Timestamp>,
    /// How many partitions are in each state.
    #[schemars(with = "BTreeMap<String, u64>")]
    pub partitions: BTreeMap<PartitionState, u64>,
    pub rows: u64,
    /// The oldest `checked_at` among its partitions.
    #[schemars(with = "Option<Rfc3339>")]
    pub checked_at: Option<Timestamp>,
    /// When the target last accepted one of its records.
    #[serde(default)]
    #[schemars(with = "Option<Rfc3339>")]
    pub sent_at: Option<Timestamp>,
    /// What the target was last seen to hold. Null if it was never verified.
    #[serde(default)]
    pub verified: Option<Verified>,
    /// The route that syncs the same records the other way.
    #[serde(default)]
    pub pair: Option<String>,
    pub held_deletes: u64,
    /// The first few partitions that hold deletes, and how many.
    pub held_in: BTreeMap<String, u64>,
    /// The `held_set` of each of them.
    #[serde(default)]
    pub held_sets: BTreeMap<String, String>,
    /// How many partitions have their webhook loop in each state. Empty if the route collects no events.
    #[schemars(with = "BTreeMap<String, u64>")]
    pub loops: BTreeMap<LoopState, u64>,
    /// What the partitions' last wider reads found to have been missed.
    pub missed_by_events: u64,
    pub missed_by_incremental: u64,
    pub inbox: InboxDepth,
    pub queue: QueueDepth,
    /// Those of the source connection, which its routes have in common.
    pub ignored_events: IgnoredEvents,
    /// The error of the first partition that has one, or else of a key in the inbox, or of one of the first entries.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct InboxDepth {
    pub keys: u64,
    /// The keys that a read could not settle.
    pub failing: u64,
    /// Records that were pushed, drained or dispatched.
    pub records: u64,
    /// Whether there are more than were counted.
    pub more: bool,
}

fn cron_in_words(pattern: &str) -> String {
    if let [minute, hour, "*", "*", "*"] = pattern.split_whitespace().collect::<Vec<_>>()[..]
        && let (Ok(minute), Ok(hour)) = (minute.parse::<u8>(), hour.parse::<u8>())
    {
        return format!("daily at {hour:02}:{minute:02}");
    }
    format!("at {pattern}")
}

fn triggers_in_words(route: &Route) -> Vec<String> {
    let event =
        |trigger: &EventTrigger| trigger.entity.as_ref().map_or("on events".into(), |it| format!("on events of {it}"));
    let schedule = |schedule: &Schedule| {
        let kind = match schedule.run_type {
            _ if schedule.verifies => "verify ",
            RunType::Incremental => "",
            RunType::Drain => "drain ",
            RunType::Full => "full ",
        };
        match &schedule.timing {
            Timing::Every(time) => format!("{kind}every {:#}", SignedDuration::try_from(*time).unwrap_or_default()),
            Timing::Cron { pattern, timezone } => format!("{kind}{} ({timezone})", cron_in_words(pattern)),
        }
    };
    route.event_triggers.iter().map(event).chain(route.schedules.iter().map(schedule)).collect()
}

impl Engine {
    /// The status of the routes, by name.
    #[crate::boxed]
    pub async fn status(&self, after: Option<&str>, limit: usize) -> Result<Listing<RouteStatus>> {
        let (_, config) = self.active_config().await?;
        let activated_at = self.configs.revisions().await?.activated_at;
        let mut items = Vec::new();
        let names: Vec<&String> = config.routes.keys().filter(|name| Some(name.as_str()) > after).take(limit).collect();
        for names in names.chunks(ROUTES_AT_ONCE) {
            items.extend(try_join_all(names.iter().map(|name| self.route_status(&config, name, activated_at))).await?);
        }
        let next = items.last().filter(|_| items.len() == limit).map(|last| last.route.clone());
        Ok(Listing { items, next })
    }

    async fn sent_at(&self, config: &Config, places: &[PartitionRef<'_>]) -> Result<Option<Timestamp>> {
        let lanes = places.iter().filter_map(|place| Destination::of(config, *place).ok().flatten());
        let items = BTreeSet::from_iter(lanes.map(|to| LaneState::item_key(&to.lane)));
        let states = self.db.get_many::<LaneState>(&Vec::from_iter(items)).await?.into_iter().flatten();
        Ok(states.filter_map(|state| state.record.sent_at.get(places[0].route).copied()).max())
    }

    async fn route_status(&self, config: &Config, name: &str, activated_at: Option<Timestamp>) -> Result<RouteStatus> {
        let route = &config.routes[name];
        let source = &route.source.connection;
        let (places, _) = partitions_after(config, name, None, None, usize::MAX)?;
        let partitions = Vec::from_iter(self.partition_views(config, name, &places).await?.into_iter().map(|it| it.0));
        let mut loops = BTreeMap::new();
        partitions.iter().filter_map(|it| it.loop_state).for_each(|state| *loops.entry(state).or_default() += 1);
        let suspect = partitions.iter().find(|it| it.loop_state == Some(LoopState::Suspect));
        let suspect = Vec::from_iter(suspect.map(|it| PartitionRef { route: name, partition: &it.partition }));
        let suspicion = suspect.first().zip(self.loops(&suspect).await?.pop()).map(|(place, webhook_loop)| {
            let cause = match webhook_loop.missed {
                0 => "a subscription lapsed".into(),
                1 => "no event came for 1 change".into(),
                missed => format!("no event came for {missed} changes"),
            };
            format!("partition `{}`: {cause}, so the webhook loop is suspect", place.partition)
        });
        let holding =
            partitions.iter().filter(|it| it.held_deletes > 0).map(|it| (it.partition.clone(), it.held_deletes));
        let mut states = BTreeMap::new();
        partitions.iter().for_each(|partition| *states.entry(partition.state).or_default() += 1);
        let switch = self.db.record::<Resumed>(&Resumed::item_key(name)).await?;
        let mut inbox = self.db.range::<InboxKey>(&InboxKey::of_route(name, MOST_COUNTED + 1)).await?;
        let more = inbox.drain(MOST_COUNTED.min(inbox.len())..).count() > 0;
        let mut unread = inbox.iter().filter_map(|item| {
            Some(format!("`{}` could not be read: {}", item.record.key, item.record.error.as_ref()?))
        });
        let entries = self.db.range::<Entry>(&Entry::range(name, None, None, ENTRIES_LOOKED_AT)).await?;
        let queue_error = entries
            .into_iter()
            .find_map(|entry| Some(format!("`{}` is not delivered: {}", entry.record.key, entry.record.error?)));
        let dead_letter = self.db.range::<DeadLetter>(&DeadLetter::range(name, None, None, 1)).await?.pop();
        let dead_letter_error =
            dead_letter.map(|it| format!("`{}` is undispatched: {}", it.record.key, it.record.error));
        let database_error = match route.mirror {
            Some(_) => lane_trouble(self, config, PartitionRef { route: name, partition: "" }).await?,
            None => None,
        };
        let occurrences = route.schedules.iter().filter_map(|it| switch.as_ref()?.next_occurrence(it, activated_at));
        let held_sets = partitions.iter().filter_map(|it| Some((it.partition.clone(), it.held_set.clone()?)));
        Ok(RouteStatus {
            route: name.to_owned(),
            source: (source != NO_CONNECTION).then(|| source.clone()),
            target: route.target_connection().cloned(),
            webhook_url: self.webhook_url(config, source),
            lane: route.lane_name().map(str::to_owned),
            paused: switch.is_none(),
            next_run: occurrences.min(),
            partitions: states,
            rows: partitions.iter().map(|partition| partition.rows).sum(),
            checked_at: partitions.iter().filter_map(|partition| partition.checked_at).min(),
            sent_at: self.sent_at(config, &places).await?,
            verified: self.verified(&places).await?,
            pair: config.opposite(name).map(str::to_owned),
            held_deletes: partitions.iter().map(|partition| partition.held_deletes).sum(),
            held_in: holding.take(HOLDERS_NAMED).collect(),
            held_sets: held_sets.take(HOLDERS_NAMED).collect(),
            triggers: triggers_in_words(route),
            drains: route.is_drained(),
            obstacle: config.obstacle(source, self.now()),
            loops,
            missed_by_events: partitions.iter().filter_map(|partition| partition.drift.missed_by_events).sum(),
            missed_by_incremental: partitions.iter().filter_map(|it| it.drift.missed_by_incremental).sum(),
            inbox: InboxDepth {
                keys: inbox.len() as u64,
                records: partitions.iter().map(|partition| partition.handed_in).sum(),
                failing: unread.clone().count() as u64,
                more,
            },
            queue: queue_depth(self, name, None).await?,
            ignored_events: IgnoredEvents::stored(self, &route.source.connection).await?,
            error: (delivery_hold(self, config, name, None).await?)
                .or_else(|| partitions.into_iter().find_map(|partition| partition.error))
                .or_else(|| unread.next())
                .or(queue_error)
                .or(database_error)
                .or(dead_letter_error)
                .or(self.last_upkeep(config, source).await?.error)
                .or(suspicion),
        })
    }
}
