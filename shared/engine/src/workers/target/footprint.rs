//! Records which collections a route's deliveries write to, so that a purge can find them. Their names follow from a
//! configuration that may be long gone, and a store cannot list its collections.

use super::record_address::register_collections;
use super::{BoundTarget, Owners, opposite};
use crate::base::{Config, Key, Write};
use crate::records::{Dependency, DependencyKind, Footprint, Link, PairItems, PartitionRef};
use crate::runtime::Runtime;

/// The write that stores the partition's footprint. It must be committed before the first record is delivered.
pub(crate) fn footprint_write(runtime: &Runtime, config: &Config, place: PartitionRef<'_>, to: &BoundTarget) -> Write {
    let (route, any) = (&config.routes[place.route], Key::new(""));
    let mut own = vec![Link::item_key(place, to.target, &any).collection];
    own.extend(Owners::new(runtime, place, to.ids).collections());
    let mut waits = None;
    if let Some(opposite) = opposite(config, place) {
        own.push(PairItems::new(place, to.target).collection().to_owned());
        waits = Some(Dependency::new(DependencyKind::Link, opposite, any.clone()).collection());
    }
    let needs = route.links_to.iter().map(|it| (DependencyKind::Link, it));
    let shared = needs.chain(route.looks_up.iter().map(|it| (DependencyKind::Row, it))).filter_map(|(kind, route)| {
        let partition = config.partition_in(config.routes.get(route)?, place.partition);
        Some(Dependency::new(kind, PartitionRef { route, partition }, any.clone()).collection())
    });
    let shared = shared.chain(waits).chain(register_collections(config, &to.lane)).collect();
    Footprint { own, shared, lane: Some(to.lane.clone()) }.write(place.route)
}
