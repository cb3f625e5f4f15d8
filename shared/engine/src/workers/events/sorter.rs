//! Works out which records of which routes an event names, and whether it starts a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use erpsync_core::config::EventTrigger;
use erpsync_core::events::{Event, EventOperation};

use super::IgnoredEvents;
use crate::base::{Batch, Config, DueBatch, Key, Result, Route, Scope, Template, Value, json};
use crate::records::{InboxItem, Rescan, keys_in};
use crate::runtime::{Slice, doubling_delay};

const FIRST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// With the waits above, about three days.
const MOST_FAILURES: u32 = 78;
const CAUSE_CHARACTERS: usize = 500;

#[derive(Default)]
pub(super) struct Sorted {
    pub inboxes: BTreeMap<(String, String), Named>,
    pub postponed: Vec<DueBatch>,
    pub ignored: IgnoredEvents,
}

#[derive(Default)]
pub(super) struct Named {
    pub items: BTreeSet<InboxItem>,
    pub wants_run: bool,
    /// Whether an event about the route's own records came.
    pub proves_loop: bool,
    pub has_lapsed: bool,
}

enum Unknown {
    OutOfTime,
    RowUnread(String),
    Wrong(String),
}

pub(super) struct Sorter<'a> {
    slice: &'a Slice<'a>,
    config: &'a Config,
    connection: &'a str,
    partitions: BTreeSet<&'a str>,
    /// By partition, so that a source that is down is not asked again for each event.
    read_errors: BTreeMap<&'a str, String>,
    pub sorted: Sorted,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(slice: &'a Slice<'a>, config: &'a Config, connection: &'a str) -> Self {
        let partitions = config.connections.get(connection).into_iter().flat_map(|connection| &connection.partitions);
        let partitions = partitions.map(String::as_str).collect();
        Self { slice, config, connection, partitions, read_errors: BTreeMap::new(), sorted: Sorted::default() }
    }

    pub(super) async fn take(&mut self, batch: &mut Batch) {
        let ends_grace = matches!(batch, Batch::GraceEnds { .. });
        let has_lapsed = matches!(batch, Batch::Lapsed { .. });
        match batch {
            Batch::Received(events) => {
                for event in events {
                    self.sort(event, None, 0).await;
                }
            }
            Batch::Postponed { route, event, failures } => self.sort(event, Some(route.as_str()), *failures).await,
            Batch::Unread { route, partition }
            | Batch::GraceEnds { route, partition }
            | Batch::Lapsed { route, partition } => {
                if self.routes().any(|(name, _)| name == route.as_str()) && self.partitions.contains(partition.as_str())
                {
                    let (widest, inbox) = (widest(&self.config.routes[&*route]), self.inbox(route, partition));
                    inbox.wants_run |= !ends_grace;
                    if has_lapsed {
                        inbox.items.insert(InboxItem::Rescan(widest));
                        inbox.has_lapsed = true;
                    }
                }
            }
        }
    }

    fn routes(&self) -> impl Iterator<Item = (&'a str, &'a Route)> + use<'a> {
        let (routes, connection) = (self.config.routes.iter(), self.connection);
        routes.filter(move |(_, route)| route.source.connection == connection).map(|(name, route)| (&**name, route))
    }

    fn inbox(&mut self, route: &str, partition: &str) -> &mut Named {
        self.sorted.inboxes.entry((route.to_owned(), partition.to_owned())).or_default()
    }

    fn ignore(&mut self, counter: fn(&mut IgnoredEvents) -> &mut u64, cause: &str) {
        *counter(&mut self.sorted.ignored) += 1;
        self.sorted.ignored.last = Some(cause.chars().take(CAUSE_CHARACTERS).collect());
        self.sorted.ignored.last_at = Some(self.slice.runtime.now());
    }

    fn partition_of(&self, event: &Event) -> Result<&'a str, String> {
        let may_grow = self.config.connections.get(self.connection).is_some_and(|it| it.listing.is_some());
        match (&event.partition, self.partitions.first()) {
            (None, Some(only)) if self.partitions.len() == 1 && !may_grow => Ok(only),
            (None, _) => Err(format!("an event of `{}` names no partition, and there are several", event.entity)),
            (Some(name), _) => (self.partitions.get(name.as_str()).copied())
                .or_else(|| self.partitions.iter().copied().find(|known| known.eq_ignore_ascii_case(name)))
                .ok_or_else(|| format!("there is no partition `{name}`")),
        }
    }

    async fn sort(&mut self, event: &mut Event, only: Option<&str>, failures: u32) {
        let partition = match self.partition_of(event) {
            Ok(partition) => partition,
            Err(cause) => return self.ignore(|ignored| &mut ignored.unknown_partition, &cause),
        };
        let mut collected = false;
        let routes = self.routes().filter(|(_, route)| !route.is_ingested());
        for (name, route) in routes.filter(|(name, _)| only.is_none_or(|only| only == *name)) {
            let (config, entity) = (self.config, event.entity.clone());
            let listens = |trigger: &&EventTrigger| {
                config.topics_of(name, trigger).iter().any(|topic| topic.eq_ignore_ascii_case(&entity))
            };
            for trigger in route.collecting_triggers(name).filter(listens) {
                collected = true;
                let (failures, wait) = match self.apply(name, trigger, event, partition).await {
                    Ok(()) => {
                        self.inbox(name, partition).proves_loop |=
                            only.is_none() && route.owns_events_of(name, trigger);
                        continue;
                    }
                    Err(Unknown::OutOfTime) => (failures, Duration::ZERO),
                    Err(Unknown::RowUnread(_)) if failures < MOST_FAILURES => {
                        (failures + 1, doubling_delay(FIRST_WAIT, failures + 1, LONGEST_WAIT))
                    }
                    Err(Unknown::RowUnread(cause) | Unknown::Wrong(cause)) => {
                        let cause =
                            format!("route `{name}`, event of `{}` with the key {}: {cause}", event.entity, event.key);
                        self.ignore(|ignored| &mut ignored.unusable, &cause);
                        continue;
                    }
                };
                let batch = Batch::Postponed { route: name.to_owned(), event: event.clone(), failures };
                self.sorted.postponed.push(DueBatch { due_at: self.slice.runtime.now() + wait, batch });
                break;
            }
        }
        if !collected {
            let cause = format!("no route collects events of `{}`", event.entity);
            self.ignore(|ignored| &mut ignored.unknown_entity, &cause);
        }
    }

    async fn apply(
        &mut self,
        name: &'a str,
        trigger: &EventTrigger,
        event: &mut Event,
        partition: &'a str,
    ) -> Result<(), Unknown> {
        let route = &self.config.routes[name];
        if let Some(rescan) = rescan_for(route, trigger, event) {
            let wants_run = trigger.operations.iter().any(|it| event.key.is_null() || *it == event.operation);
            let inbox = self.inbox(name, partition);
            inbox.items.insert(InboxItem::Rescan(rescan));
            inbox.wants_run |= wants_run;
            return Ok(());
        }
        let fields = &route.source.key;
        let mut row = None;
        let keys = match &trigger.keys {
            None => vec![key_of(fields, &event.key)?.into()],
            Some(text) => {
                let value = self.evaluate(text, (name, trigger), event, partition, &mut row).await?;
                keys_in(fields, &value).map_err(Unknown::Wrong)?
            }
        };
        if keys.is_empty() {
            return Ok(());
        }
        let mut wants_run = trigger.operations.contains(&event.operation);
        if let Some(when) = trigger.when.as_ref().filter(|_| wants_run && !self.inbox(name, partition).wants_run) {
            // If in doubt, run: that costs one read, whereas not running could leave a change waiting.
            let value = self.evaluate(when, (name, trigger), event, partition, &mut row).await;
            wants_run = !matches!(value, Ok(Value::Bool(false) | Value::Null));
        }
        let inbox = self.inbox(name, partition);
        inbox.items.extend(keys);
        inbox.wants_run |= wants_run;
        Ok(())
    }

    async fn evaluate(
        &mut self,
        text: &str,
        (name, trigger): (&'a str, &EventTrigger),
        event: &mut Event,
        partition: &'a str,
        row: &mut Option<Value>,
    ) -> Result<Value, Unknown> {
        let wrong = |error: erpsync_config::ExprError| Unknown::Wrong(error.to_string());
        let template = Template::parse(text).map_err(wrong)?;
        if row.is_none() && template.reads("row").is_used() {
            let reader = if self.config.routes[name].owns_events_of(name, trigger) {
                Some(name)
            } else {
                self.config.route_reading(self.connection, &event.entity).map(|(name, _)| name)
            };
            let reader = reader.ok_or_else(|| Unknown::Wrong(format!("no route reads `{}`", event.entity)))?;
            *row = Some(self.read_row(reader, partition, event).await?);
        }
        let mut seen = json!({"entity": event.entity, "key": event.key, "operation": event.operation});
        // The data is moved in and back out, since a copy can take tens of megabytes.
        seen["data"] = event.data.take();
        let partition = Value::from(partition);
        let scope = Scope::new().with("event", &seen).with("partition", &partition);
        let value = template.value(&scope.with("row", row.as_ref().unwrap_or(&Value::Null)));
        event.data = seen["data"].take();
        value.map_err(wrong)
    }

    /// The record's present state, or null if it is gone.
    async fn read_row(&mut self, route: &str, partition: &'a str, event: &Event) -> Result<Value, Unknown> {
        if let Some(error) = self.read_errors.get(partition) {
            return Err(Unknown::RowUnread(error.clone()));
        }
        if self.slice.out_of_time() {
            return Err(Unknown::OutOfTime);
        }
        let key = key_of(&self.config.routes[route].source.key, &event.key)?;
        let read = async {
            self.slice.runtime.connectors.source(self.config, route, partition).await?.read_keys(&[key]).await
        };
        match read.await {
            Ok(mut rows) => (rows.pop().flatten()).map_or(Ok(Value::Null), |row| {
                serde_json::from_slice(&row).map_err(|error| Unknown::Wrong(error.to_string()))
            }),
            Err(error) => {
                if !error.fault.may_concern_one_record() {
                    self.read_errors.insert(partition, error.message.clone());
                }
                Err(Unknown::RowUnread(error.message))
            }
        }
    }
}

/// The rescan that replaces an event's keys, if the event does not tell which of the route's records changed.
fn rescan_for(route: &Route, trigger: &EventTrigger, event: &Event) -> Option<Rescan> {
    match (event.key.is_null(), &trigger.keys) {
        (true, None) if event.operation != EventOperation::Deleted => Some(Rescan::Changes),
        // A change to another entity does not move this one's change markers.
        (true, _) => Some(widest(route)),
        (false, keys) => {
            (route.source.has_change_feed || (route.source.widens_events && keys.is_none())).then_some(Rescan::Changes)
        }
    }
}

fn widest(route: &Route) -> Rescan {
    if route.source.has_change_feed { Rescan::Changes } else { Rescan::Everything }
}

fn key_of(fields: &[String], value: &Value) -> Result<Key, Unknown> {
    Key::of_value(fields, value).map_err(|error| Unknown::Wrong(error.to_string()))
}
