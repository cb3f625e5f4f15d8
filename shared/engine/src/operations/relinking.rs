//! `link keep` and `link reset`: what becomes of a route's links when its target may be another one.

use std::collections::BTreeSet;
use std::time::Duration;

use super::foreign_after;
use crate::base::{Config, Deserialize, Error, JsonSchema, Result, Serialize};
use crate::dispatcher::Engine;
use crate::records::{PartitionRef, configs};
use crate::runtime::deliver_leftovers;
use crate::workers::target::{BindingState, Bindings, Decided, Decision, Destination, LinkHold};

/// Keeps an answer well within the time that a gateway waits.
const TIME_PER_PART: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KeepLinks {
    pub partition: Option<String>,
    /// The removed route whose links it takes over. It is needed only if there are several.
    pub from: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResetLinks {
    pub partition: Option<String>,
    /// Also where the address has not changed.
    pub force: bool,
}

/// What one call to keep or reset links did.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Relinked {
    /// The partitions that had something to decide.
    pub partitions: u64,
    /// Pass it as `after` until it is null, and add up the counts.
    pub next: Option<String>,
}

impl Engine {
    /// The target is the same system, so the links go along. It sends nothing.
    #[crate::boxed]
    pub async fn keep_links(&self, route: &str, keep: &KeepLinks, after: Option<&str>) -> Result<Relinked> {
        self.relink(route, keep.partition.as_deref(), Decision::Keep { from: keep.from.as_deref() }, after).await
    }

    /// The target is another system, so links start afresh. The route's next run queues every record.
    #[crate::boxed]
    pub async fn reset_links(&self, route: &str, reset: &ResetLinks, after: Option<&str>) -> Result<Relinked> {
        self.relink(route, reset.partition.as_deref(), Decision::Reset { force: reset.force }, after).await
    }

    async fn relink(
        &self,
        route: &str,
        only: Option<&str>,
        decision: Decision<'_>,
        after: Option<&str>,
    ) -> Result<Relinked> {
        let ((_, config), deadline) = (self.active_config().await?, self.now() + TIME_PER_PART);
        if configs::route(&config, route)?.target.is_none() {
            return Err(Error::Invalid(format!("route `{route}` delivers no single records, so it has no links")));
        }
        let (first, link) = after.map_or(Some(("", "")), |after| after.split_once('\t')).ok_or_else(foreign_after)?;
        let mut partitions = configs::partitions(&config, route, only)?;
        partitions.retain(|partition| *partition >= first);
        let bindings = Bindings::new(self, &config, route).await?;
        // All are checked before any is changed.
        let (mut open, mut predecessors) = (Vec::new(), BTreeSet::new());
        for (partition, status) in partitions.iter().zip(bindings.many(&partitions).await?) {
            let from = bindings.check(partition, &status, decision).await?;
            let is_open_anyway = match decision {
                Decision::Keep { from } => from.is_none() && status.has_left_links(),
                Decision::Reset { force } => force,
            };
            if from.is_some() || status.state != BindingState::Same || is_open_anyway {
                open.push(*partition);
            }
            predecessors.extend(from);
        }
        for predecessor in &predecessors {
            self.refuse_while_in_use(predecessor).await?;
        }
        let mut relinked = Relinked::default();
        'partitions: for &partition in &open {
            let mut link = Some(link.to_owned()).filter(|link| partition == first && !link.is_empty());
            loop {
                match bindings.decide(partition, decision, link.as_deref()).await? {
                    Decided::Nothing => break,
                    Decided::Done => break relinked.partitions += 1,
                    Decided::Partly(last) if self.now() < deadline => link = Some(last),
                    Decided::Partly(last) => {
                        relinked.next = Some(format!("{partition}\t{last}"));
                        break 'partitions;
                    }
                }
            }
            self.wake_lanes_of(&config, PartitionRef { route, partition }).await?;
            if let Some(next) = open.iter().find(|next| self.now() >= deadline && **next > partition) {
                relinked.next = Some(format!("{next}\t"));
                break;
            }
        }
        Ok(relinked)
    }

    /// Restarts delivery of a resumed route, and of the routes that use its ids.
    async fn wake_lanes_of(&self, config: &Config, place: PartitionRef<'_>) -> Result<()> {
        let waiting =
            config.routes.iter().filter(|(name, it)| *name == place.route || it.links_to.contains(place.route));
        for (name, route) in waiting {
            let place = PartitionRef { route: name, partition: config.partition_in(route, place.partition) };
            if let (true, Ok(Some(to))) = (self.is_resumed(name).await?, Destination::of(config, place)) {
                deliver_leftovers(self, to.lane).await?;
            }
        }
        Ok(())
    }

    /// Refuses a purge while another route waits to take the links over, since that would create every record again.
    pub(super) async fn refuse_while_links_are_wanted(&self, removed: &str) -> Result<()> {
        let (_, config) = self.active_config().await?;
        for route in config.routes.keys() {
            let partitions = configs::partitions(&config, route, None)?;
            for status in Bindings::new(self, &config, route).await?.many(&partitions).await? {
                if let Some(hold @ LinkHold::Takeover(routes)) = status.hold()
                    && routes.iter().any(|route| route == removed)
                {
                    return Err(Error::Invalid(format!("{}. Then `{removed}` can be purged", hold.explain(route))));
                }
            }
        }
        Ok(())
    }
}
