//! Which collections a route's deliveries write to. Their names follow from a configuration that may be long
//! gone when the route is purged, and a store cannot list them.

use erpsync_core::config::Config;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use erpsync_core::{Digest, Key};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::dependents::{Need, NeedKind};
use super::destination::Bound;
use super::link::Link;
use super::owners::Owners;
use crate::Engine;
use crate::error::Result;
use crate::jobs::Slice;
use crate::partition::Place;

#[derive(Serialize, Deserialize)]
pub(crate) struct Footprint {
    /// Those that hold nothing of other routes.
    pub own: Vec<String>,
    /// Those in which its records stand among the dependents of other routes.
    pub shared: Vec<String>,
}

impl Footprint {
    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("footprints#{route}"), limit, ..Range::default() }
    }

    /// Call it before the first record's turn.
    pub(super) async fn note(slice: &Slice<'_>, config: &Config, place: Place<'_>, to: &Bound) -> Result<()> {
        let write = Self::write(slice.engine, config, place, to);
        if slice.engine.db.get::<IgnoredAny>(&write.key).await?.is_none() {
            slice.commit(vec![write]).await?;
        }
        Ok(())
    }

    pub(super) fn write(engine: &Engine, config: &Config, place: Place<'_>, to: &Bound) -> Write {
        let (route, any) = (&config.routes[place.route], Key::new(""));
        let mut own = vec![Link::item_key(place, to.target, &any).collection];
        own.extend(Owners::new(engine, place, to.ids).collections());
        let needs = route.links_to.iter().map(|it| (NeedKind::Link, it));
        let shared = needs.chain(route.looks_up.iter().map(|it| (NeedKind::Row, it))).filter_map(|(kind, route)| {
            let partition = config.partition_in(config.routes.get(route)?, place.partition);
            Some(Need::new(kind, Place { route, partition }, any.clone()).collection())
        });
        let footprint = Self { own, shared: shared.chain(super::holders::collections(config, &to.lane)).collect() };
        let key = ItemKey::new(Self::of_route(place.route, 0).collection, Digest::of_json(&footprint).to_string());
        Write::put(key, &footprint, Expect::Anything)
    }
}
