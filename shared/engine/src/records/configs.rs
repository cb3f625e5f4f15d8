//! Looks up routes, partitions and lanes in a configuration, with errors that list what there is.

use std::collections::BTreeSet;

use super::PartitionRef;
use crate::base::{Config, Error, Result, Route};

pub(crate) fn route<'a>(config: &'a Config, name: &str) -> Result<&'a Route> {
    config.routes.get(name).ok_or_else(|| {
        Error::NotFound(format!("there is no route `{name}`; the routes are: {}", some_of(config.routes.keys())))
    })
}

/// A route's partitions in the order of their names, or just the one asked for.
pub(crate) fn partitions<'a>(config: &'a Config, name: &str, only: Option<&str>) -> Result<Vec<&'a str>> {
    let all = &config.connections[&route(config, name)?.source.connection].partitions;
    let mut chosen: Vec<&str> = all.iter().map(String::as_str).filter(|p| only.is_none_or(|only| only == *p)).collect();
    chosen.sort_unstable();
    match only {
        Some(only) if chosen.is_empty() => Err(Error::NotFound(format!(
            "route `{name}` has no partition `{only}`; its partitions are: {}",
            some_of(all.iter())
        ))),
        _ => Ok(chosen),
    }
}

/// The partition that is named, or the route's only one.
pub(crate) fn one_partition<'a>(config: &'a Config, route: &'a str, only: Option<&str>) -> Result<PartitionRef<'a>> {
    match partitions(config, route, only)?[..] {
        [partition] => Ok(PartitionRef { route, partition }),
        [] => Err(Error::Invalid(format!("route `{route}` has no known partition yet; its first run lists them"))),
        _ => Err(Error::Invalid(format!("route `{route}` has several partitions; name one with --partition"))),
    }
}

pub(crate) fn routes_in_lane(config: &Config, lane: &str) -> Result<Vec<String>> {
    let routes = config.routes.iter().filter(|(_, route)| route.lane_name() == Some(lane));
    let routes: Vec<String> = routes.map(|(name, _)| name.clone()).collect();
    if routes.is_empty() {
        let lanes: BTreeSet<String> = config.routes.values().filter_map(Route::lane_name).map(str::to_owned).collect();
        return Err(Error::NotFound(format!("there is no lane `{lane}`; the lanes are: {}", some_of(lanes.iter()))));
    }
    Ok(routes)
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 20;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    names.take(SHOWN).map(String::as_str).collect::<Vec<_>>().join(", ") + &more
}
