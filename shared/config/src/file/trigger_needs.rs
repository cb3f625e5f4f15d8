//! What a route's triggers and approach need of its source, its connection and the other routes.

use erpsync_core::config::{Approach, Config, EventTrigger, Route, Schedule, Source};
use erpsync_core::job::RunType;

use super::request::sends;
use super::trigger::TriggerSettings;
use crate::system::{Node, Reader, Role, RouteSettings, Settings, SourceSettings, reads};

impl Reader<'_> {
    /// Only for a file with no errors so far, in which each written trigger is one of the route's.
    pub(super) fn check_trigger_needs(&mut self, config: &Config, name: &str, settings: &RouteSettings) {
        let route = &config.routes[name];
        let triggers = settings.triggers.node().map_or(&[][..], Node::items_or_none);
        let (events, schedules): (Vec<_>, Vec<_>) =
            triggers.iter().map(TriggerSettings::of).partition(|trigger| trigger.event.is_set());
        let (verifying, schedules): (Vec<_>, Vec<_>) = schedules.into_iter().partition(|it| it.run.is_word("verify"));
        for written in &verifying {
            self.require_readable_target(route, written.run.node_or_section(), "run: verify");
        }
        for (written, schedule) in schedules.iter().zip(reading(route)) {
            self.check_schedule_needs(route, schedule, written);
        }
        if route.is_ingested() {
            return self.warn_of_idle_triggers(route, &events, &schedules);
        }
        for (written, trigger) in events.iter().zip(&route.event_triggers) {
            self.check_row_is_readable(config, name, trigger, written);
        }
        let source = SourceSettings::of(settings.source.node_or_section());
        let mut approaches = [&source.read.approach].into_iter().chain(schedules.iter().map(|it| &it.approach));
        let trickle = approaches.find(|approach| approach.is_word("trickle")).and_then(|approach| approach.node());
        if let Some(node) = events.first().map(|event| &event.section.node).or(trickle) {
            self.warn_of_event_needs(config, route, node);
        }
        if reading(route).any(|schedule| reads_everything(&route.source, schedule)) {
            return;
        }
        let help = "add a trigger such as `{cron: \"0 2 * * *\", run: full}`";
        let events_read_part =
            !events.is_empty() && (self.can_read_by_key(config, route) || !copies(&route.source, None));
        if let Some(node) = trickle {
            self.warn(node, "no full run stands behind `trickle`, so an event that never comes may go unnoticed", help);
        } else if events_read_part || !schedules.is_empty() {
            let message = "no full run stands behind these triggers, so a missed change or delete is never found";
            let first = triggers.iter().find(|node| !TriggerSettings::of(node).run.is_word("verify"));
            self.warn(first.unwrap_or(&triggers[0]), message, help);
        }
    }

    fn check_schedule_needs(&mut self, route: &Route, schedule: &Schedule, written: &TriggerSettings) {
        let drains = schedule.run_type == RunType::Drain;
        if !route.is_drained() && (drains || schedule.max_items.is_some()) {
            let mut help = String::from("give the source `next` and `ack`");
            for system in self.systems.with_role(Role::Queue) {
                help += &format!(", or {} connection", system.a_name());
            }
            let setting = if drains { &*written.run } else { &*written.max_items };
            self.error(setting.node_or_section(), "this route has no queue to drain", help);
        } else if !drains && schedule.max_items.is_some() {
            let help = "remove it, or write `run: drain`";
            self.error(written.max_items.node_or_section(), "only a drain takes `max_items`", help);
        } else if route.is_ingested() && schedule.approach.is_some() {
            let message = "this route's records are pushed, dispatched or drained, so there is no approach to choose";
            self.error(written.approach.node_or_section(), message, "remove `approach`");
        } else if schedule.approach == Some(Approach::Incremental) && route.source.changed.is_none() {
            let help = "add `changed:` to the source, or use `copy`";
            self.error(
                written.approach.node_or_section(),
                "`approach: incremental` needs the source's `changed`",
                help,
            );
        }
    }

    /// Pushed records start their own runs. A full run only compares the version with the target.
    fn warn_of_idle_triggers(&mut self, route: &Route, events: &[TriggerSettings], schedules: &[TriggerSettings]) {
        let help = if route.is_drained() {
            "drain the queue with a schedule, as in `{every: 5m, run: drain}`"
        } else {
            "remove it: records that are pushed or dispatched start their own runs"
        };
        for trigger in events {
            self.warn(
                &trigger.section.node,
                "this route's records are pushed, dispatched or drained, so no event starts a run of it",
                help,
            );
        }
        let is_never_drained = route.is_drained() && reading(route).all(|it| it.run_type != RunType::Drain);
        for (trigger, schedule) in schedules.iter().zip(reading(route)) {
            let message = match schedule.run_type {
                RunType::Incremental => {
                    "this route's records are pushed, dispatched or drained, so an incremental run has nothing to read"
                }
                RunType::Full if is_never_drained => {
                    "a full run takes nothing from the queue, and no schedule drains it"
                }
                RunType::Full if route.target_connection().is_none() => {
                    "this route's records are pushed, dispatched or drained, and it has no target, so a full run has nothing to do"
                }
                RunType::Full | RunType::Drain => continue,
            };
            self.warn(&trigger.section.node, message, help);
        }
    }

    fn warn_of_event_needs(&mut self, config: &Config, route: &Route, node: &Node) {
        let connection = &route.source.connection;
        if config.connections[connection].webhook.is_none() {
            let rest = if route.requests_trickle() { ", and `trickle` always falls back" } else { "" };
            let message = format!("the connection `{connection}` has no `webhook`, so no event can come in{rest}");
            self.warn(node, message, "give it `webhook: {scheme: standard, secret: \"${secrets.NAME}\"}`");
        }
        self.systems.of(&config.connections[connection]).check_events(self, route, node);
        if !self.can_read_by_key(config, route) && !route.source.has_change_feed {
            let message = "the source has no `get`, so each event's run reads all changes, or everything";
            self.warn(node, message, "add it to the source, as in `get: GET /items/${key}`");
        }
    }

    fn check_row_is_readable(
        &mut self,
        config: &Config,
        name: &str,
        trigger: &EventTrigger,
        written: &TriggerSettings,
    ) {
        let reads_row = |expression: &&Node| expression.scalar().is_some_and(|text| reads(text, "row"));
        let Some(node) = [written.keys.node(), written.when.node()].into_iter().flatten().find(reads_row) else {
            return;
        };
        let route = &config.routes[name];
        let connection = &route.source.connection;
        // Without `keys`, an event's key is the route's, whatever its entity is called.
        let is_other = |entity: &&str| trigger.keys.is_some() && !route.is_called(name, entity);
        let (name, reader) = match trigger.entity.as_deref().filter(is_other) {
            None => (name, route),
            Some(entity) => match config.route_reading(connection, entity) {
                Some(reader) => reader,
                None => {
                    let message = format!("`row` needs a route that reads `{entity}` from `{connection}`");
                    return self.error(node, message, "add one, which needs no target, or use `event.data`");
                }
            },
        };
        if reader.source.has_change_feed {
            let message = format!("`row` is read by key, which the sync endpoint of the route `{name}` cannot do");
            self.error(node, message, "use `refresh`, or read an ordinary endpoint");
        } else if !self.can_read_by_key(config, reader) {
            let message = format!("`row` is read by key, and the source of the route `{name}` has no `get`");
            self.error(node, message, "add it, as in `get: GET /items/${key}`, or use `event.data`");
        }
    }

    pub(super) fn can_read_by_key(&self, config: &Config, route: &Route) -> bool {
        let needs_get = self.systems.capabilities(&config.connections[&route.source.connection]).needs_get_request;
        !route.source.has_change_feed && (!needs_get || route.source.get.is_some())
    }
}

/// The schedules that read the source.
fn reading(route: &Route) -> impl Iterator<Item = &Schedule> {
    route.schedules.iter().filter(|schedule| !schedule.verifies)
}

fn reads_everything(source: &Source, schedule: &Schedule) -> bool {
    schedule.run_type == RunType::Full || copies(source, schedule.approach)
}

/// Whether an incremental run reads everything.
fn copies(source: &Source, approach: Option<Approach>) -> bool {
    match approach.or(source.approach) {
        Some(Approach::Copy) => true,
        Some(Approach::Trickle) => false,
        _ => source.changed.is_none() || source.list.as_ref().is_some_and(|list| !sends(list, "since")),
    }
}
