//! A route's `target`, when it is a table that mirrors whole versions.

use erpsync_core::config::Mirror;
use serde_json::Value;

use super::target::SinkSettings;
use super::verification::NEEDS_NO_READ;
use crate::system::{KeySpec, Reader, RouteSettings, Settings, System};

impl Reader<'_> {
    pub(super) fn mirror(&mut self, system: &dyn System, route: &RouteSettings, map: Option<&Value>) -> Option<Mirror> {
        let (node, what) = (route.target.node()?, format!("{} target", system.a_name()));
        let read = Vec::from_iter(node.get("read").map(|_| KeySpec::new("read", "")));
        let section = self.section(node, &what, [SinkSettings::keys(), system.target_keys(), read.clone()].concat())?;
        self.forbid_keys(&section, &read, &what, NEEDS_NO_READ);
        let owner = format!("a route to {} table", system.a_name());
        let help = "remove it; `source.filter` leaves rows out";
        self.forbid(&[&route.required, &route.released, &route.skip], &owner, help);
        if map.is_some_and(|map| !map.is_object() || map.get("$each").is_some()) {
            let message = "a table needs a `map` with a field for each column";
            self.error(route.map.node_or_section(), message, "write it as in `name: ${Name}`");
        }
        for reference in std::mem::take(&mut self.references) {
            let help = "mirror those too, and join the tables in SQL";
            self.error(reference.at, format!("{owner} cannot read other routes"), help);
        }
        let mirror = system.table(self, &section, map)?;
        let (connection, _) = self.connection_of(&SinkSettings::bind(&section).connection)?;
        Some(Mirror { connection, ..mirror })
    }
}
