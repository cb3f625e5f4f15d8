//! A route's `pair` and `conflicts`.

use erpsync_core::config::{Config, Pairing, Route, Side};

use crate::system::{Choices, Node, Reader, RouteSettings};

#[derive(Clone, Copy)]
pub struct ConflictRule(pub(super) Option<Side>);

impl Choices for ConflictRule {
    const CHOICES: &[(&str, Self)] =
        &[("hold", Self(None)), ("source", Self(Some(Side::Source))), ("target", Self(Some(Side::Target)))];
}

impl Reader<'_> {
    pub(super) fn pairing(&mut self, node: &Node) -> Option<Pairing> {
        let name = self.literal(node)?;
        if node.is_word("none") {
            return Some(Pairing::Denied);
        }
        self.check_route_exists(node.at, &name);
        Some(Pairing::With(name))
    }

    /// Only for a file with no errors so far. What follows from a wrong `pair` is not reported.
    pub(super) fn check_pairs(&mut self, config: &Config, routes: &[(&str, RouteSettings)]) {
        let errors_before = self.errors.len();
        for (name, settings) in routes {
            if let Pairing::With(other) = &config.routes[*name].pair
                && let Some((message, help)) = why_no_pair(config, name, other)
            {
                self.error(settings.pair.node_or_section(), message, help);
            }
        }
        if self.errors.len() == errors_before {
            (0..routes.len()).for_each(|index| self.check_opposite(config, &routes[index], &routes[..index]));
        }
    }

    fn check_opposite(&mut self, config: &Config, route: &(&str, RouteSettings), earlier: &[(&str, RouteSettings)]) {
        let (name, settings) = route;
        let candidates = config.opposite_candidates(name);
        let opposite = candidates.first().and_then(|_| config.opposite(name));
        if let (None, Some(first)) = (opposite, candidates.first()) {
            let message = format!(
                "this route may be the opposite of `{}`, but that is ambiguous, so it may send back what was written",
                candidates.join("` or `")
            );
            let help = format!("write `pair: {first}` if they sync the same records, or else `pair: none`");
            self.warn(settings.target.entry().map_or(settings.section.node.at, |it| it.key_at), message, help);
        }
        let Some(node) = settings.conflicts.node() else { return };
        let Some(opposite) = opposite else {
            let help = "name the route that goes the other way in `pair`, or remove `conflicts`";
            return self.error(node, "`conflicts` is for a pair of routes, and this route has no opposite", help);
        };
        let has_rule = earlier.iter().any(|(other, settings)| *other == opposite && settings.conflicts.is_set());
        if has_rule && config.routes[*name].conflicts != config.routes[opposite].conflicts.map(Side::mirrored) {
            let message = format!("this contradicts the `conflicts` of the opposite route `{opposite}`");
            self.error(node, message, "remove one: a rule holds for both, and one's source is the other's target");
        }
    }
}

/// The error and its help, if `name` cannot form a pair with the `other` that it names.
fn why_no_pair(config: &Config, name: &str, other: &str) -> Option<(String, &'static str)> {
    if name == other {
        return Some(("a route cannot be its own opposite".into(), "name the route that goes the other way"));
    }
    for half in [name, other] {
        if let Some(lack) = lack_of(&config.routes[half]) {
            return Some((format!("`{half}` cannot be half of a pair, since {lack}"), "remove `pair`"));
        }
    }
    let names_it = |route: &Route| matches!(&route.pair, Pairing::With(it) if it == other);
    let message = match &config.routes[other].pair {
        Pairing::Denied => format!("`{other}` says `pair: none`"),
        Pairing::With(third) if third != name => format!("`{other}` says `pair: {third}`"),
        Pairing::With(_) => return None,
        Pairing::Detected => {
            let mut before = config.routes.iter().take_while(|(third, _)| *third != name);
            format!("`{}` says `pair: {other}` too", before.find(|(_, route)| names_it(route))?.0)
        }
    };
    Some((message, "a route has one opposite: change or remove one `pair`"))
}

fn lack_of(route: &Route) -> Option<&'static str> {
    match (&route.target, &route.mirror) {
        (_, Some(_)) => Some("it writes a table"),
        (None, _) => Some("it has no target"),
        _ => route.is_ingested().then_some("its records are pushed, dispatched or drained"),
    }
}
