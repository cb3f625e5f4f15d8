//! Where a dispatching route's record went.

use erpsync_core::Key;
use erpsync_core::config::Config;
use erpsync_replica::Row;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dispatcher::Engine;
use crate::error::Result;
use crate::records::{Dispatched, Partition, PartitionRef};
use crate::workers::planning::matching_routes;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DispatchedTo {
    pub route: String,
    pub partition: String,
    /// Whether the active rules send the record there.
    pub matches: bool,
    /// Whether that route's ready version has the record.
    pub holds: bool,
}

pub(super) struct DispatchTrace {
    pub routes: Vec<DispatchedTo>,
    pub rules_changed: bool,
}

impl Engine {
    pub(super) async fn dispatch_trace(
        &self,
        config: &Config,
        place: PartitionRef<'_>,
        state: &Partition,
        (key, row): (&Key, Option<&Row>),
    ) -> Result<DispatchTrace> {
        let route = &config.routes[place.route];
        let matching = row.map(|row| matching_routes(route, place.partition, row)).transpose()?.unwrap_or_default();
        let mut names = route.dispatches_to();
        names.extend(state.dispatched.iter().flat_map(|earlier| earlier.to.clone()));
        let mut routes = Vec::new();
        for (name, other) in names.iter().filter_map(|name| config.routes.get_key_value(name)) {
            let there = PartitionRef { route: name, partition: config.partition_in(other, place.partition) };
            let holds = self.row(&self.ready_layers(there).await?, key).await?.is_some();
            let matches = matching.contains(name.as_str());
            if matches || holds {
                routes.push(DispatchedTo {
                    route: name.clone(),
                    partition: there.partition.to_owned(),
                    matches,
                    holds,
                });
            }
        }
        Ok(DispatchTrace {
            routes,
            rules_changed: state.version.is_some() && state.dispatched != Dispatched::of(route),
        })
    }
}

impl DispatchTrace {
    pub(super) fn sentences(&self) -> Vec<String> {
        let on_its_way = if self.rules_changed { "The active rules send it to" } else { "It waits in the inbox of" };
        let kinds = [
            ((true, true), "It went to"),
            ((true, false), on_its_way),
            ((false, true), "It no longer matches, but is still in"),
        ];
        let sentence = |(kind, opening): ((bool, bool), &str)| {
            let routes = self.routes.iter().filter(|to| (to.matches, to.holds) == kind);
            let names: Vec<String> = routes.map(|to| format!("`{}`", to.route)).collect();
            (!names.is_empty()).then(|| format!("{opening} {}.", names.join(", ")))
        };
        let changed =
            self.rules_changed.then(|| "The rules have changed, and the next run dispatches it again.".to_owned());
        kinds.into_iter().filter_map(sentence).chain(changed).collect()
    }
}
