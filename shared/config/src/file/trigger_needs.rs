//! What a route's triggers need of its source, its connection and the other routes.

use erpsync_core::config::{Approach, Config, ConnectionKind, EventTrigger, Route, Schedule, Source};
use erpsync_core::job::RunType;

use super::reader::Reader;
use super::request::sends;
use super::templates::reads;
use super::yaml::Node;

impl Reader<'_> {
    /// Only for a file with no errors so far, in which each written trigger is one of the route's.
    pub(super) fn check_trigger_needs(&mut self, config: &Config, name: &str, triggers: &Node) {
        let route = &config.routes[name];
        let (events, schedules): (Vec<&Node>, Vec<&Node>) =
            triggers.items().iter().partition(|item| item.get("event").is_some());
        for (node, schedule) in schedules.iter().zip(&route.schedules) {
            if let Some(node) = node.get("approach")
                && schedule.approach == Some(Approach::Incremental)
                && route.source.changed.is_none()
            {
                let mend = "add `changed:` to the source, or use `copy`";
                self.error(node, "`approach: incremental` needs the source's `changed`", mend);
            }
        }
        for (node, trigger) in events.iter().zip(&route.event_triggers) {
            self.check_row_is_readable(config, name, trigger, node);
        }
        if let Some(node) = events.first() {
            self.warn_of_event_needs(config, route, node);
        }
        let events_read_part = !events.is_empty() && (reads_by_key(config, route) || !copies(&route.source, None));
        if (events_read_part || !route.schedules.is_empty())
            && !route.schedules.iter().any(|schedule| reads_everything(&route.source, schedule))
        {
            let message = "no full run stands behind these triggers, so a missed change or delete is never found";
            self.warn(&triggers.items()[0], message, "add a trigger such as `{cron: \"0 2 * * *\", run: full}`");
        }
    }

    fn warn_of_event_needs(&mut self, config: &Config, route: &Route, node: &Node) {
        let connection = &route.source.connection;
        if config.connections[connection].webhook.is_none() {
            let message = format!("the connection `{connection}` has no `webhook`, so no event can come in");
            self.warn(node, message, "give it `webhook: {scheme: standard, secret: \"${secrets.NAME}\"}`");
        }
        if !reads_by_key(config, route) {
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
        let is_other = |entity: &&str| trigger.keys.is_some() && !route.entity(name).eq_ignore_ascii_case(entity);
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
        if !reads_by_key(config, reader) {
            let message = format!("`row` is read by key, and the source of the route `{name}` has no `get`");
            self.error(node, message, "add it, as in `get: GET /items/${key}`, or use `event.data`");
        }
    }
}

fn reads_by_key(config: &Config, route: &Route) -> bool {
    config.connections[&route.source.connection].kind != ConnectionKind::Rest || route.source.get.is_some()
}

fn reads_everything(source: &Source, schedule: &Schedule) -> bool {
    schedule.run_type == RunType::Full || copies(source, schedule.approach)
}

/// Whether an incremental run reads everything.
fn copies(source: &Source, approach: Option<Approach>) -> bool {
    approach.or(source.approach) == Some(Approach::Copy)
        || source.changed.is_none()
        || source.list.as_ref().is_some_and(|list| !sends(list, "since"))
}
