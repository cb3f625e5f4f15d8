//! Checks the counts of harmed records against `max_deletes`.

use erpsync_core::config::Source;

use crate::base::{Config, Feed, Result};
use crate::records::{Count, HarmCounts, Link, PartitionRef, Population};
use crate::runtime::{Pages, Runtime};
use crate::workers::target::Destination;

/// The brake lets this many records through, whatever their share.
pub(crate) const ALWAYS_ALLOWED: u64 = 10;
/// Nulls that come with other changes are ordinary work, unless more than this share of the records gets them at once.
const NEARLY_ALL: u32 = Source::ALL_DELETES / 10 * 9;
const LINKS_PER_READ: usize = 1000;

pub(crate) fn is_above_share(max_deletes: u32, part: u64, whole: u64) -> bool {
    u128::from(part) * u128::from(Source::ALL_DELETES) > u128::from(whole) * u128::from(max_deletes)
}

/// A route's `max_deletes`. One that is dispatched to has no source settings, and takes its senders' highest.
pub(crate) fn max_deletes(config: &Config, name: &str) -> u32 {
    let source = &config.routes[name].source;
    let senders = config.routes.iter().filter(|(_, sender)| sender.dispatch.iter().any(|rule| rule.to == name));
    let inherited = senders.filter(|_| source.feed == Feed::Dispatched).map(|(sender, _)| max_deletes(config, sender));
    inherited.max().unwrap_or(source.max_deletes)
}

pub(crate) fn may_hold(config: &Config, route: &str) -> bool {
    max_deletes(config, route) < Source::ALL_DELETES
}

/// Evaluates `holds` for the number of records in the target. It stops counting once `holds` is false.
async fn holds_for_delivered(
    runtime: &Runtime,
    config: &Config,
    place: PartitionRef<'_>,
    holds: impl Fn(u64) -> bool,
) -> Result<bool> {
    let has_links = config.routes.get(place.route).is_some_and(|route| route.target.is_some());
    let Some(to) = Destination::bound(runtime, config, place).await?.filter(|_| has_links) else { return Ok(false) };
    let mut pages = Pages::<Link>::new(&runtime.db, Link::range(place, to.target, None, LINKS_PER_READ));
    let mut delivered = 0;
    while let Some(page) = pages.next().await? {
        delivered += page.iter().filter(|link| link.record.may_exist).count() as u64;
        if !holds(delivered) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Describes the first count that exceeds `share`, which is the `max_deletes` of `holder`.
pub(crate) async fn excess_harm(
    tally: &HarmCounts,
    runtime: &Runtime,
    config: &Config,
    holder: PartitionRef<'_>,
    share: u32,
) -> Result<Option<String>> {
    for Count { group, harmed, approved } in &tally.0 {
        let open = harmed - approved;
        if open <= ALWAYS_ALLOWED || share == Source::ALL_DELETES {
            continue;
        }
        let share = if group.among == Population::Updated && share > 0 { share.max(NEARLY_ALL) } else { share };
        let is_much_of = |whole: u64| is_above_share(share, open, whole.saturating_sub(*approved));
        let rows = runtime.partition(group.partition_ref()).await?.rows;
        let is_much = is_much_of(rows)
            || match group.among {
                Population::Delivered | Population::Updated => {
                    holds_for_delivered(runtime, config, group.partition_ref(), is_much_of).await?
                }
                // The route may also have the rows of other senders.
                Population::Rows => group.route != holder.route && is_much_of(runtime.partition(holder).await?.rows),
            };
        if is_much {
            return Ok(Some(format!("{open} records of route `{}`", group.route)));
        }
    }
    Ok(None)
}
