//! Selects the partitions that a run need not read. That is decided for a group at once, and stored.

use super::Runner;
use crate::base::{Approach, ItemKey, Job, ReadRequest, Result, RunType, Write};
use crate::records::{Dispatched, Partition, PartitionRef, RunAction, RunTrigger, Selection, Stage};
use crate::workers::approach::{ReadFacts, choose};
use crate::workers::target::{Bindings, BoundTarget};

pub(super) const PARTITIONS_PER_GROUP: usize = 500;

impl Runner<'_> {
    /// `group` is of one route, in the order of its partitions. `first` is its offset among all the run's partitions.
    pub(super) async fn select(
        &self,
        first: usize,
        group: &[PartitionRef<'_>],
        request: &ReadRequest,
    ) -> Result<Selection> {
        let (run, name) = (&self.run, group[0].route);
        let (route, nothing_left_out) =
            (&self.config.routes[name], Selection { route: name.to_owned(), ..Selection::default() });
        if run.action == RunAction::Deliver && !route.is_ingested() && route.dispatch.is_empty() {
            let left_out = group.iter().map(|place| place.partition.to_owned()).collect();
            return Ok(Selection { left_out, ..nothing_left_out });
        }
        let may_be_quiet = request.needs_loop()
            && request.approach() == Approach::Trickle
            && request.run_type == RunType::Incremental
            && !request.joins;
        if !may_be_quiet && !run.only_failed && run.trigger != RunTrigger::Resume {
            return Ok(nothing_left_out);
        }
        let key = ItemKey::new(Selection::range(run, None, 0).collection, format!("{first:010}"));
        match self.slice.runtime.db.get::<Selection>(&key).await? {
            Some(stored) => return Ok(stored.record),
            None if run.stage != Stage::AskReads => return Ok(nothing_left_out),
            None => {}
        }
        let selection = self.decide(nothing_left_out, group, may_be_quiet.then_some(request)).await?;
        self.slice.commit(vec![Write::overwrite(key, &selection)]).await?;
        Ok(selection)
    }

    async fn decide(
        &self,
        mut selection: Selection,
        group: &[PartitionRef<'_>],
        trickle: Option<&ReadRequest>,
    ) -> Result<Selection> {
        let (runtime, config, now) = (self.slice.runtime, &*self.config, self.slice.runtime.now());
        let requested = Approach::Trickle;
        // The order matters: a read that empties an inbox meanwhile is then seen in its job, or else in its result.
        let with_keys =
            runtime.partitions_with_keys(group[0].route, group[0].partition, group[group.len() - 1].partition).await?;
        let jobs: Vec<Job> = runtime.per_partition(group, PartitionRef::job_key).await?;
        let states: Vec<Partition> = runtime.per_partition(group, PartitionRef::state_key).await?;
        let loops = runtime.loops(group).await?;
        let source = runtime.source(config, group[0]).await.ok();
        let dispatched = Dispatched::of(&config.routes[group[0].route]);
        let partitions = Vec::from_iter(group.iter().map(|place| place.partition));
        let mut statuses = Bindings::new(runtime, config, group[0].route).await?.many(&partitions).await?.into_iter();
        for (((&place, job), state), webhook_loop) in group.iter().zip(&jobs).zip(&states).zip(&loops) {
            let status = statuses.next();
            let facts = ReadFacts { config, place, state, webhook_loop, inbox: 0, rescan: None, now, requested };
            let has_inbox = with_keys.contains(place.partition) || job.ingested > state.ingested_taken;
            let has_failed = state.error().is_some() || job.back_off.is_some();
            if (self.run.only_failed && !has_failed) || (self.run.trigger == RunTrigger::Resume && !has_inbox) {
                selection.left_out.insert(place.partition.to_owned());
            } else if let (Some(request), Some(version)) = (trickle, state.version)
                && !(has_inbox || has_failed || job.is_open())
                && state.dispatched == dispatched
                && state.brake.in_force_instead_of(&config.routes[place.route]).is_none()
                && state.brake.changes.is_none()
                && state.queued_for == status.map(|status| BoundTarget::new(config, place, &status).queued_for)
                && runtime.source_address(config, place).await.is_none_or(|address| state.address == Some(address))
                && choose(request, &facts, source.as_deref()).actual == requested
            {
                selection.quiet.insert(place.partition.to_owned(), (version, state.held_deletes()));
            }
        }
        Ok(selection)
    }
}
