//! How records come to a route, and go from one route to another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Approach, Config, EventTrigger, Request, Route, TemplateText};

/// The connection of pushed routes that name none. No configuration can use this name.
pub const NO_CONNECTION: &str = "(none)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feed {
    /// They are listed and read by key. With all other feeds, records are pushed into the route.
    #[default]
    Read,
    Push,
    /// The source has the connection and the key of the routes that dispatch to it.
    Dispatched,
    Queue {
        next: Box<Request>,
        ack: Box<Request>,
    },
    /// The connection is itself a queue, and each message is a record.
    #[serde(rename = "sqs")]
    Messages,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    /// `None` stands for `otherwise`.
    pub when: Option<TemplateText>,
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refresh {
    pub route: String,
    /// One key of that route, or a list.
    pub keys: TemplateText,
}

impl Route {
    /// Whether its records are pushed, dispatched or drained, and so cannot be read again.
    pub fn is_ingested(&self) -> bool {
        self.source.feed != Feed::Read
    }

    pub fn is_drained(&self) -> bool {
        matches!(self.source.feed, Feed::Queue { .. } | Feed::Messages)
    }

    pub fn dispatches_to(&self) -> BTreeSet<String> {
        self.dispatch.iter().map(|rule| rule.to.clone()).collect()
    }

    pub fn requests_trickle(&self) -> bool {
        let mut approaches = self.schedules.iter().map(|schedule| schedule.approach).chain([self.source.approach]);
        approaches.any(|approach| approach == Some(Approach::Trickle))
    }

    /// Whether a trigger's events are about this route's own records. `name` is the route's.
    pub fn owns_events_of(&self, name: &str, trigger: &EventTrigger) -> bool {
        trigger.keys.is_none() || trigger.entity.as_ref().is_none_or(|entity| self.is_called(name, entity))
    }
}

impl Config {
    /// Whether events are meant to announce every change of the route's records.
    pub fn has_loop(&self, name: &str) -> bool {
        self.routes.get(name).is_some_and(|route| {
            let triggered = route.event_triggers.iter().any(|trigger| route.owns_events_of(name, trigger));
            let has_webhook = self.connections[&route.source.connection].webhook.is_some();
            has_webhook && !route.is_ingested() && (triggered || route.requests_trickle())
        })
    }

    /// The other route's partition that belongs with `partition`: the one of the same name, or its only one.
    pub fn partition_in<'a>(&'a self, other: &Route, partition: &'a str) -> &'a str {
        let connection = &self.connections[&other.source.connection];
        match &connection.partitions[..] {
            [only] if connection.listing.is_none() => only,
            _ => partition,
        }
    }
}
