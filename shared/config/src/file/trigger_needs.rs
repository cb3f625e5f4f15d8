//! What a route's triggers and approach need of its source, its connection and the other routes.

use erpsync_core::config::{Approach, Config, ConnectionKind, EventTrigger, Route, Schedule, Source};
use erpsync_core::job::RunType;

use super::reader::Reader;
use super::request::sends;
use super::templates::reads;
use super::yaml::Node;

impl Reader<'_> {
    /// Only for a file with no errors so far, in which each written trigger is one of the route's.
    pub(super) fn check_trigger_needs(&mut self, config: &Config, name: &str, node: &Node) {
        let route = &config.routes[name];
        let triggers = node.get("triggers").map_or(&[][..], Node::items_or_none);
        let (events, schedules): (Vec<&Node>, Vec<&Node>) =
            triggers.iter().partition(|item| item.get("event").is_some());
        for (node, schedule) in schedules.iter().zip(&route.schedules) {
            self.check_schedule_needs(route, schedule, node);
        }
        if route.is_handed_in() {
            return self.warn_of_idle_triggers(route, &events, &schedules);
        }
        for (node, trigger) in events.iter().zip(&route.event_triggers) {
            self.check_row_is_readable(config, name, trigger, node);
        }
        let requests = [(node.get("source"), route.source.approach)].into_iter();
        let mut requests =
            requests.chain(schedules.iter().zip(&route.schedules).map(|(node, it)| (Some(*node), it.approach)));
        let trickle = requests
            .find(|(_, approach)| *approach == Some(Approach::Trickle))
            .and_then(|(node, _)| node?.get("approach"));
        if let Some(node) = events.first().copied().or(trickle) {
            self.warn_of_event_needs(config, route, node);
        }
        if route.schedules.iter().any(|schedule| reads_everything(&route.source, schedule)) {
            return;
        }
        let mend = "add a trigger such as `{cron: \"0 2 * * *\", run: full}`";
        let events_read_part = !events.is_empty() && (reads_by_key(config, route) || !copies(&route.source, None));
        if let Some(node) = trickle {
            self.warn(node, "no full run stands behind `trickle`, so an event that never comes may go unnoticed", mend);
        } else if events_read_part || !route.schedules.is_empty() {
            let message = "no full run stands behind these triggers, so a missed change or delete is never found";
            self.warn(&triggers[0], message, mend);
        }
    }

    fn check_schedule_needs(&mut self, route: &Route, schedule: &Schedule, node: &Node) {
        let at = |key| node.get(key).unwrap_or(node);
        let drains = schedule.run_type == RunType::Drain;
        if !route.is_drained() && (drains || schedule.max_items.is_some()) {
            let mend = "give the source `next` and `ack`, or an `sqs` connection";
            self.error(at(if drains { "run" } else { "max_items" }), "this route has no queue to drain", mend);
        } else if !drains && schedule.max_items.is_some() {
            self.error(at("max_items"), "only a drain takes `max_items`", "remove it, or write `run: drain`");
        } else if route.is_handed_in() && schedule.approach.is_some() {
            let message = "this route's records are handed in, so there is no approach to choose";
            self.error(at("approach"), message, "remove `approach`");
        } else if schedule.approach == Some(Approach::Incremental) && route.source.changed.is_none() {
            let mend = "add `changed:` to the source, or use `copy`";
            self.error(at("approach"), "`approach: incremental` needs the source's `changed`", mend);
        }
    }

    /// Records that are handed in start their own runs. A full run only compares the version with the target.
    fn warn_of_idle_triggers(&mut self, route: &Route, events: &[&Node], schedules: &[&Node]) {
        let mend = if route.is_drained() {
            "drain the queue with a schedule, as in `{every: 5m, run: drain}`"
        } else {
            "remove it: records that are pushed or dispatched start their own runs"
        };
        for node in events {
            self.warn(*node, "this route's records are handed in, so no event starts a run of it", mend);
        }
        let is_never_drained = route.is_drained() && route.schedules.iter().all(|it| it.run_type != RunType::Drain);
        for (node, schedule) in schedules.iter().zip(&route.schedules) {
            let message = match schedule.run_type {
                RunType::Incremental => "this route's records are handed in, so an incremental run has nothing to read",
                RunType::Full if is_never_drained => {
                    "a full run takes nothing from the queue, and no schedule drains it"
                }
                RunType::Full if route.target_connection().is_none() => {
                    "this route's records are handed in and it has no target, so a full run has nothing to do"
                }
                RunType::Full | RunType::Drain => continue,
            };
            self.warn(*node, message, mend);
        }
    }

    fn warn_of_event_needs(&mut self, config: &Config, route: &Route, node: &Node) {
        let connection = &route.source.connection;
        if config.connections[connection].webhook.is_none() {
            let rest = if route.requests_trickle() { ", and `trickle` always falls back" } else { "" };
            let message = format!("the connection `{connection}` has no `webhook`, so no event can come in{rest}");
            self.warn(node, message, "give it `webhook: {scheme: standard, secret: \"${secrets.NAME}\"}`");
        }
        if config.connections[connection].kind == ConnectionKind::ExactOnline
            && route.source.topics.is_empty()
            && route.event_triggers.iter().all(|trigger| trigger.entity.is_none())
        {
            let message = "Exact Online sends no events for this entity that erpsync knows of";
            self.warn(node, message, "read it on a schedule, or name a topic in an event trigger's `entity`");
        }
        if !reads_by_key(config, route) && !route.source.has_change_feed {
            let message = "the source has no `get`, so each event's run reads all changes, or everything";
            self.warn(node, message, "add it to the source, as in `get: GET /items/${key}`");
        }
    }

    fn check_row_is_readable(&mut self, config: &Config, name: &str, trigger: &EventTrigger, node: &Node) {
        let reads_row = |expression: &&Node| expression.scalar().is_some_and(|text| reads(text, "row"));
        let Some(node) = [node.get("keys"), node.get("when")].into_iter().flatten().find(reads_row) else { return };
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
        } else if !reads_by_key(config, reader) {
            let message = format!("`row` is read by key, and the source of the route `{name}` has no `get`");
            self.error(node, message, "add it, as in `get: GET /items/${key}`, or use `event.data`");
        }
    }
}

pub(super) fn reads_by_key(config: &Config, route: &Route) -> bool {
    let needs_get = config.connections[&route.source.connection].kind == ConnectionKind::Rest;
    !route.source.has_change_feed && (!needs_get || route.source.get.is_some())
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
