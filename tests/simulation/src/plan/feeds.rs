//! The ways into a route other than reading its pages: trickle, queues, pushes, dispatch and refresh.

use std::time::Duration;

use fastrand::Rng;

use super::{ChangeMarker, PartitionRef, Plan, RoutePlan, TargetPlan, pick};
use crate::world::AMOUNTS;

/// Longer than the latest event, with the deaths and lost messages on its way to the inbox.
pub(crate) const GRACE: Duration = Duration::from_secs(720);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    Read,
    /// A queue that gives its oldest items until they are acknowledged.
    Outbox,
    /// A queue that hides what it has given for a while, so that items overtake each other. Only the
    /// latest receipt counts.
    HidingQueue,
    Pushed,
    Dispatched,
}

/// Rules that send a route's rows to `small` and `large` by their amounts. They change with the edition.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    pub from: &'static str,
    /// Without it, one amount matches both rules, and one neither.
    pub otherwise: bool,
}

impl Feed {
    pub(crate) fn is_drained(self) -> bool {
        matches!(self, Self::Outbox | Self::HidingQueue)
    }
}

impl Dispatch {
    pub(crate) const ROUTES: [&str; 2] = ["small", "large"];

    pub(crate) fn takes(self, edition: u32, route: &str, amount: &str) -> bool {
        let small = AMOUNTS[..if edition == 2 { 1 } else { 2 }].contains(&amount);
        match route {
            "small" => small,
            _ if self.otherwise => !small,
            _ => [AMOUNTS[1], AMOUNTS[3]].contains(&amount),
        }
    }

    fn yaml(self, edition: u32) -> String {
        let limit = if edition == 2 { 10 } else { 100 };
        let large =
            if self.otherwise { "otherwise: true" } else { "when: '${Amount > 10 && Amount < 10000000000000000}'" };
        format!("    dispatch: [{{when: '${{Amount < {limit}}}', to: small}}, {{{large}, to: large}}]\n")
    }
}

impl Plan {
    pub(super) fn vary_feeds(mut self, rng: &mut Rng) -> Self {
        let feed = pick(rng, &[Feed::Outbox, Feed::HidingQueue, Feed::Pushed]);
        if rng.u8(..5) < 2 {
            self = self.fed_by(feed);
        }
        self.refresh = self.routes.len() > 1 && rng.bool();
        self.trickles = self.routes[0].feed == Feed::Read && rng.u8(..5) < 2;
        self.webhooks |= self.trickles;
        self.event_triggers = !self.trickles || rng.bool();
        for route in self.routes.iter_mut().filter(|_| self.trickles || self.refresh) {
            route.keys_per_read = route.keys_per_read.max(1);
        }
        if self.places().count() < 4 && rng.u8(..4) == 0 {
            self = self.dispatching(rng.bool());
            for route in self.routes.iter_mut().filter(|route| route.feed == Feed::Dispatched) {
                route.target = RoutePlan::new(rng, route.name, 0).target.filter(|_| rng.bool());
            }
        }
        self
    }

    /// Has the last route's records ingested instead of read. Those from a queue are written to the shop once.
    #[must_use]
    pub fn fed_by(mut self, feed: Feed) -> Self {
        let route = self.routes.last_mut().expect("a plan has a route");
        (route.feed, route.markers) = (feed, ChangeMarker::Sequence);
        if let Some(target) = route.target.as_mut().filter(|_| feed.is_drained()) {
            *target = TargetPlan { upserts: false, updates: false, finds: target.finds || target.upserts, ..*target };
        }
        self
    }

    /// Dispatches the last route's rows to two more routes.
    #[must_use]
    pub fn dispatching(mut self, otherwise: bool) -> Self {
        let from = self.routes.last().expect("a plan has a route").clone();
        self.dispatch = Some(Dispatch { from: from.name, otherwise });
        self.routes.extend(Dispatch::ROUTES.map(|name| RoutePlan { name, feed: Feed::Dispatched, ..from.clone() }));
        self
    }

    pub(crate) fn feed(&self, place: PartitionRef) -> Feed {
        self.route(place).feed
    }

    pub(crate) fn drained_route(&self) -> Option<&'static str> {
        self.routes.iter().find(|route| route.feed.is_drained()).map(|route| route.name)
    }

    /// The place whose table a place's rows come from.
    pub(crate) fn origin(&self, place: PartitionRef) -> PartitionRef {
        let dispatch = self.dispatch.filter(|_| self.feed(place) == Feed::Dispatched);
        dispatch.map_or(place, |dispatch| PartitionRef { route: dispatch.from, ..place })
    }

    /// A route's source and triggers, and what it feeds.
    pub(super) fn feed_yaml(&self, route: &RoutePlan, edition: u32, scheduled: bool) -> String {
        let (name, schedule) = (route.name, self.schedule.filter(|_| scheduled));
        let queue = format!("      next: GET /{name}/next\n      ack: DELETE /{name}/${{key}}\n");
        let drains = schedule.map(|_| "{every: 2m, run: drain, max_items: 6}");
        let events = self.event_triggers.then_some("{event: [created, changed, deleted]}");
        let (source, triggers) = match route.feed {
            Feed::Dispatched => return String::new(),
            Feed::Read => (route.read_yaml(self.trickles), [events, schedule]),
            Feed::Outbox => (queue, [drains, None]),
            Feed::HidingQueue => (queue + "      changed: Changed\n", [drains, None]),
            Feed::Pushed => ("      push: true\n".to_owned(), [None, None]),
        };
        let triggers = Vec::from_iter(triggers.into_iter().flatten()).join(", ");
        let mut text = format!("    source:\n      connection: erp\n      key: Code\n      label: Name\n{source}");
        text += &format!("    triggers: [{triggers}]\n");
        if self.refresh && name == "orders" {
            text += "    refresh: [{route: items, keys: '${Code}'}]\n";
        }
        text.extend(self.dispatch.filter(|dispatch| dispatch.from == name).map(|dispatch| dispatch.yaml(edition)));
        text
    }
}
