//! A route: its own keys, and the order in which its parts are read.

use std::rc::Rc;

use erpsync_core::config::{Auth, Connection, Feed, Keep, Route, Source};
use erpsync_core::job::RunType;

use super::dispatch::DispatchRule;
use super::pair::ConflictRule;
use super::partitions::has_several;
use super::refresh::RefreshRule;
use super::related::named_routes;
use super::target::SinkSettings;
use super::trigger::TriggerSettings;
use crate::suggest;
use crate::system::{
    AnyNumberOf, Condition, Field, Name, Names, Node, OneOf, Reader, Role, Setting, Settings, SourceSettings, System,
    TargetSettings, Tree, Visible, Whole, reads,
};

const DEFAULT_PRIORITY: i32 = 100;

crate::settings! {
    pub struct RouteSettings {
        /// Where the rows come from. A route that another dispatches to needs none.
        source: Field<SourceSettings>,
        /// The payload. Text is literal and ${…} computes; $each, $as, $where and $map build a list. The default is the
        /// row itself.
        map: Field<Tree>,
        /// Payload fields, as a.b or /a/b, without which a record is not sent.
        required: Field<Names>,
        /// While this is false or null the record is not sent, and `on_unreleased` applies.
        released: Field<Condition>,
        /// While this is true the record is left as it is in the target.
        skip: Field<Condition>,
        /// Where payloads go. Without it, the route only keeps versions.
        target: Field<TargetSettings>,
        /// In a lane, lower is sent first and deleted last.
        priority: Field<Whole<i32, { i32::MIN as i64 }, { i32::MAX as i64 }>> = default(DEFAULT_PRIORITY),
        /// Routes with the same target connection, partition and lane are delivered in one order. Lanes run in
        /// parallel.
        lane: Field<Name>,
        /// What starts runs once the route is resumed. Without any, runs start only by hand.
        triggers: Field<AnyNumberOf<TriggerSettings>>,
        /// Rules that pass this route's records on to other routes.
        dispatch: Field<AnyNumberOf<DispatchRule>>,
        /// Rules by which a change here has other records read again.
        refresh: Field<AnyNumberOf<RefreshRule>>,
        /// A version stays while either holds, and the ready one always.
        keep: Field<KeepSettings>,
        /// The route that syncs the same records the other way, or `none`. The default is the route that reads what
        /// this one writes, and writes what this one reads.
        pair: Field<Name>,
        /// For a pair: which side wins when both have changed a field. `hold` waits for a person.
        conflicts: Field<OneOf<ConflictRule>> = default("hold"),
    } + {"type": ["object", "null"], "description": "What flows from one source into versions, and on to a target."}

    pub struct KeepSettings {
        /// How many of the latest versions stay.
        versions: Field<Whole<u64, 1, 1_000_000>> = default(Keep::default().versions),
        /// For how many days a version stays.
        days: Field<Whole<u32, 0, 36_500>> = default(Keep::default().days),
    }
}

impl Reader<'_> {
    pub(super) fn route(&mut self, settings: &RouteSettings, source: Option<Source>) -> Option<Route> {
        let from = source.as_ref().and_then(|source| self.connections.get(&source.connection)).cloned();
        let map = self.read_with(&settings.map, |this, map| this.mapping(map, &Visible::Related));
        let map = self.systems.all().fold(map, |map, system| system.extend_map(self, settings, map));
        let required = self.read_with(&settings.required, |this, node| this.required_paths(node, map.as_ref()));
        let [released, skip] = [(&settings.released, "${Status == \"Released\"}"), (&settings.skip, "${Price == 0}")]
            .map(|(setting, example)| self.condition(setting.node()?, &Visible::Related, example));
        let [links_to, looks_up] = named_routes(&self.references);
        let lane = self.read_with(&settings.lane, Self::lane);
        self.warn_of_idle_keys(settings);
        let sink = settings.target.node();
        let system = sink.and_then(|node| self.system_named_by(&SinkSettings::of(node).connection));
        let database = system.filter(|system| system.capabilities().role == Role::Tables);
        let (target, mirror) = match database {
            Some(system) => (None, self.mirror(system, settings, map.as_ref())),
            None => (sink.and_then(|node| self.target(node, from.as_deref(), map.as_ref())), None),
        };
        let is_drained =
            source.as_ref().is_some_and(|source| matches!(source.feed, Feed::Queue { .. } | Feed::Messages));
        let default_run = if is_drained { RunType::Drain } else { RunType::Incremental };
        let triggers =
            self.read_with(&settings.triggers, |this, node| this.triggers(node, default_run)).unwrap_or_default();
        Some(Route {
            verification: sink
                .map(|node| self.verification(node, database.is_some(), map.as_ref()))
                .unwrap_or_default(),
            pair: self.read_with(&settings.pair, Self::pairing).unwrap_or_default(),
            conflicts: self.read(&settings.conflicts).and_then(|rule| rule.0),
            map,
            target,
            mirror,
            priority: self.read(&settings.priority).unwrap_or(DEFAULT_PRIORITY),
            required: required.unwrap_or_default(),
            released,
            skip,
            links_to,
            looks_up,
            lane,
            schedules: triggers.schedules,
            event_triggers: triggers.events,
            dispatch: self.read_with(&settings.dispatch, Self::dispatch).unwrap_or_default(),
            refresh: self.read_with(&settings.refresh, Self::refresh).unwrap_or_default(),
            keep: self.read_with(&settings.keep, Self::keep).unwrap_or_default(),
            // Last, so that the other keys are checked even if this is wrong.
            source: source?,
        })
    }

    fn keep(&mut self, node: &Node) -> Option<Keep> {
        if node.scalar().is_some() {
            let help = "write `{versions: 10, days: 7}`";
            return self.refuse(node, "`keep` takes a number of versions and of days", help);
        }
        let settings: KeepSettings = self.settings(node, "`keep`")?;
        Some(Keep {
            versions: self.read(&settings.versions).unwrap_or(Keep::default().versions),
            days: self.read(&settings.days).unwrap_or(Keep::default().days),
        })
    }

    fn lane(&mut self, node: &Node) -> Option<String> {
        self.text(node).inspect(|name| self.check_name(node.at, name, "lane"))
    }

    fn warn_of_idle_keys(&mut self, settings: &RouteSettings) {
        let keys = [settings.required.entry(), settings.released.entry(), settings.skip.entry()];
        for entry in keys.into_iter().flatten().filter(|_| !settings.target.may_be_set()) {
            let message = format!("`{}` keeps records from a target, and this route has none", entry.key);
            self.warn(entry.key_at, message, "remove it; the source decides which rows a version holds");
        }
    }

    /// Reads the `connection` of a source or a target.
    pub(super) fn connection_of(&mut self, setting: &Setting) -> Option<(String, Rc<Connection>)> {
        let example = self.connection_names.first().map_or("NAME".into(), String::clone);
        let node = self.require(setting, &example)?;
        let name = self.literal(node)?;
        if self.connection_names.contains(&name) {
            return self.connections.get(&name).map(|connection| (name.clone(), connection.clone()));
        }
        let help = match &self.connection_names[..] {
            [] => "add it under `connections`".into(),
            names => suggest::choose_among(&name, names),
        };
        self.refuse(node, format!("there is no connection `{name}`"), help)
    }

    /// The system of the connection that a source or a target names. Unlike [`Self::connection_of`], it reports nothing.
    pub(super) fn system_named_by(&self, setting: &Setting) -> Option<&'static dyn System> {
        Some(self.systems.of(self.connections.get(setting.node()?.scalar()?)?))
    }

    /// For requests that do not read `partition`: warns unless the connection itself tells its partitions apart.
    pub(super) fn warn_of_identical_partitions(&mut self, named: &Setting, connection: &Connection, consequence: &str) {
        let credentials = connection.auth.iter().flat_map(Auth::templates);
        let mut texts = connection.headers.values().chain([&connection.url]).chain(credentials);
        if has_several(connection)
            && !self.systems.capabilities(connection).addresses_companies
            && !texts.any(|text| reads(text, "partition"))
        {
            let message =
                format!("the connection has several partitions, but nothing reads `partition`: {consequence}");
            let help = "use `${partition}` in the connection's `url` or `headers`, or in the requests";
            self.warn(named.node_or_section(), message, help);
        }
    }
}
