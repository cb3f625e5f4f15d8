//! Gives each route its source: its own, or that of the routes which dispatch to it.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::{Feed, Source};

use super::problem::Location;
use super::source::{RowSettings, default_source, fetching_keys};
use crate::suggest;
use crate::system::{Node, Reader, RouteSettings};

/// A name in a rule's `to`.
#[derive(Clone, Copy)]
struct Edge<'n> {
    from: &'n str,
    to: &'n str,
    at: Location,
}

/// For each route, the edges that lead to it, in the order of the file.
type Incoming<'n> = BTreeMap<&'n str, Vec<Edge<'n>>>;

impl Reader<'_> {
    /// A route is left out if its source is wrong, or that of a route above it.
    pub(super) fn sources<'n>(
        &mut self,
        routes: &'n [(&'n str, RouteSettings)],
        names: &[&'n str],
    ) -> BTreeMap<&'n str, Source> {
        let mut incoming: Incoming = names.iter().map(|name| (*name, Vec::new())).collect();
        let mut misspelt = BTreeSet::new();
        for edge in routes.iter().flat_map(|(name, route)| edges(name, route)) {
            if let Some(edges) = incoming.get_mut(edge.to) {
                edges.push(edge);
            } else {
                misspelt.extend(suggest::closest(edge.to, names));
                self.check_route_exists(edge.at, edge.to);
            }
        }
        let order = parents_first(&incoming);
        self.refuse_cycles(&incoming, &order);
        let by_name: BTreeMap<&str, &RouteSettings> = routes.iter().map(|(name, route)| (*name, route)).collect();
        let mut sources = BTreeMap::new();
        for name in order {
            let Some(route) = by_name.get(name) else { continue };
            let source = match &incoming[name][..] {
                [] if misspelt.contains(name) => None,
                [] => self.own_source(route),
                edges => self.inherited_source(route, edges, &sources),
            };
            sources.extend(source.map(|source| (name, source)));
        }
        sources
    }

    fn refuse_cycles(&mut self, incoming: &Incoming, order: &[&str]) {
        let ordered: BTreeSet<&str> = order.iter().copied().collect();
        let mut seen = ordered.clone();
        for &start in incoming.keys() {
            let mut name = start;
            let mut path = Vec::new();
            while seen.insert(name) {
                let edge = incoming[name].iter().find(|edge| !ordered.contains(edge.from));
                let edge = *edge.expect("an unordered route has an unordered parent");
                path.push(edge);
                name = edge.from;
            }
            let Some(first) = path.iter().position(|edge| edge.to == name) else { continue };
            let cycle = &mut path[first..];
            cycle.reverse();
            let last_written = (0..cycle.len()).max_by_key(|index| cycle[*index].at).unwrap_or_default();
            cycle.rotate_left(last_written);
            let names: Vec<&str> = cycle.iter().map(|edge| edge.from).chain([cycle[0].from]).collect();
            let message = format!("records would be dispatched in a cycle: {}", names.join(" → "));
            self.error(cycle[0].at, message, "remove one of these rules");
        }
    }

    fn own_source(&mut self, route: &RouteSettings) -> Option<Source> {
        if !route.source.may_be_set() {
            let help = "add `source: {connection: erp, entity: Items, key: Code}`, or name it in a `dispatch` rule";
            self.error(&route.section.node, "a route needs `source`, unless another route dispatches to it", help);
        }
        // One without a key would make the routes below it seem to disagree.
        self.source(route.source.node()?).filter(|source| !source.key.is_empty())
    }

    fn inherited_source(
        &mut self,
        route: &RouteSettings,
        edges: &[Edge],
        sources: &BTreeMap<&str, Source>,
    ) -> Option<Source> {
        let parents: Vec<&Source> = edges.iter().map(|edge| sources.get(edge.from)).collect::<Option<_>>()?;
        let first = edges[0];
        let parent = parents[0];
        for (edge, other) in edges.iter().zip(&parents) {
            let differing = [("connection", other.connection != parent.connection), ("key", other.key != parent.key)];
            if let Some((part, _)) = differing.into_iter().find(|(_, differs)| *differs) {
                let message = format!("`{}` also dispatches to `{}`, and has another `{part}`", first.from, edge.to);
                let help = format!("give both sources the same `{part}`, or dispatch to separate routes");
                return self.refuse(edge.at, message, help);
            }
        }
        let inherited = Source {
            connection: parent.connection.clone(),
            key: parent.key.clone(),
            label: parents.iter().find_map(|parent| parent.label.clone()),
            record_url: parents.iter().find_map(|parent| parent.record_url.clone()),
            ..default_source(Feed::Dispatched)
        };
        match route.source.node() {
            Some(node) => self.amended_source(node, first.from, inherited),
            None => Some(inherited),
        }
    }

    fn amended_source(&mut self, node: &Node, parent: &str, inherited: Source) -> Option<Source> {
        if node.has_any(&fetching_keys()) {
            let message = format!("`{parent}` dispatches to this route, so it cannot read a source of its own");
            return self.refuse(node, message, "remove `source`, or dispatch to another route");
        }
        let settings: RowSettings = self.settings(node, "the source of a dispatch target")?;
        let connection = self.read(&settings.connection);
        let key = self.read(&settings.key);
        let differing = [
            (&*settings.connection, connection.is_some_and(|connection| connection != inherited.connection)),
            (&*settings.key, key.is_some_and(|key| key != inherited.key)),
        ];
        for (part, _) in differing.into_iter().filter(|(_, differs)| *differs) {
            let message = format!("`{parent}` dispatches to this route, and has another `{}`", part.name);
            self.error(part.node()?, message, "remove it: a dispatch target inherits it");
        }
        let is_pushed = self.read(&settings.push).unwrap_or_default();
        let feed = if is_pushed { Feed::Push } else { Feed::Dispatched };
        let changed = self.read_with(&settings.changed, Self::row_value);
        Some(self.row_values(&settings, Source { feed, changed, ..inherited }))
    }
}

/// It includes rules that have errors, since the routes that they name would otherwise seem to lack a source.
fn edges<'n>(from: &'n str, route: &'n RouteSettings) -> impl Iterator<Item = Edge<'n>> + use<'n> {
    let rules = route.dispatch.node().into_iter().flat_map(Node::items);
    let names = rules.filter_map(|rule| rule.get("to")).flat_map(Node::items);
    // What is no name at all is reported with its rule.
    let is_name = |text: &&str| !text.trim().is_empty() && !text.contains("${");
    names.filter_map(move |node| Some(Edge { from, to: node.scalar().filter(is_name)?, at: node.at }))
}

/// Leaves out the routes in a cycle, and those below one.
fn parents_first<'n>(incoming: &Incoming<'n>) -> Vec<&'n str> {
    let mut children = BTreeMap::<&str, Vec<&str>>::new();
    incoming.values().flatten().for_each(|edge| children.entry(edge.from).or_default().push(edge.to));
    let mut awaited: BTreeMap<&str, usize> = incoming.iter().map(|(name, edges)| (*name, edges.len())).collect();
    let mut ready: Vec<&str> = incoming.iter().filter(|(_, edges)| edges.is_empty()).map(|(name, _)| *name).collect();
    let mut order = Vec::new();
    while let Some(name) = ready.pop() {
        order.push(name);
        for &child in children.get(name).into_iter().flatten() {
            if *awaited.entry(child).and_modify(|parents| *parents -= 1).or_default() == 0 {
                ready.push(child);
            }
        }
    }
    order
}
