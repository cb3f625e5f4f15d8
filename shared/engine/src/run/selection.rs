//! Which partitions a run starts nothing for. That is decided for a group at once, and stored.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::Approach;
use erpsync_core::job::{Job, ReadRequest, RunType};
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use serde::{Deserialize, Serialize};

use super::{Run, RunAction, RunTrigger, Runner, Stage};
use crate::deliver::{Bound, Survey};
use crate::error::Result;
use crate::partition::{Dispatched, Partition, Place};
use crate::read::{Known, choose};

pub(super) const PLACES_PER_GROUP: usize = 500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub route: String,
    /// Those in which a read would find nothing to do, with their versions and held deletes.
    pub quiet: BTreeMap<String, (u64, u64)>,
    /// Those that the run is not about.
    left_out: BTreeSet<String>,
}

impl Selection {
    pub(crate) fn range(run: &Run, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("selections#{}", run.id), after, limit, ..Range::default() }
    }

    pub(super) fn reads(&self, partition: &str) -> bool {
        !self.quiet.contains_key(partition) && !self.left_out.contains(partition)
    }
}

impl Runner<'_> {
    /// `group` is of one route, in the order of its partitions, and begins with the run's place number `first`.
    pub(super) async fn select(&self, first: usize, group: &[Place<'_>], request: &ReadRequest) -> Result<Selection> {
        let (run, name) = (&self.run, group[0].route);
        let (route, nothing_left_out) =
            (&self.config.routes[name], Selection { route: name.to_owned(), ..Selection::default() });
        if run.action == RunAction::Deliver && !route.is_handed_in() && route.dispatch.is_empty() {
            return Ok(Selection {
                left_out: group.iter().map(|place| place.partition.to_owned()).collect(),
                ..nothing_left_out
            });
        }
        let may_be_quiet = request.needs_loop
            && request.approach == Approach::Trickle
            && request.run_type == RunType::Incremental
            && !request.joins;
        if !may_be_quiet && !run.only_failed && run.trigger != RunTrigger::Resume {
            return Ok(nothing_left_out);
        }
        let key = ItemKey::new(Selection::range(run, None, 0).collection, format!("{first:010}"));
        match self.slice.engine.db.get::<Selection>(&key).await? {
            Some(stored) => return Ok(stored.record),
            None if run.stage != Stage::AskReads => return Ok(nothing_left_out),
            None => {}
        }
        let selection = self.decide(nothing_left_out, group, may_be_quiet.then_some(request)).await?;
        self.slice.commit(vec![Write::put(key, &selection, Expect::Anything)]).await?;
        Ok(selection)
    }

    async fn decide(
        &self,
        mut selection: Selection,
        group: &[Place<'_>],
        trickle: Option<&ReadRequest>,
    ) -> Result<Selection> {
        let (engine, config, now) = (self.slice.engine, &*self.config, self.slice.engine.now());
        // In this order, a read that empties an inbox meanwhile is seen in its job, or else in its result.
        let with_keys =
            engine.partitions_with_keys(group[0].route, group[0].partition, group[group.len() - 1].partition).await?;
        let jobs: Vec<Job> = engine.of_places(group, Place::job_key).await?;
        let states: Vec<Partition> = engine.of_places(group, Place::state_key).await?;
        let (loops, source) = (engine.loops(group).await?, engine.source(config, group[0]).await.ok());
        let dispatched = Dispatched::of(&config.routes[group[0].route]);
        let partitions = Vec::from_iter(group.iter().map(|place| place.partition));
        let mut standings = Survey::new(engine, config, group[0].route).await?.many(&partitions).await?.into_iter();
        for (((&place, job), state), proof) in group.iter().zip(&jobs).zip(&states).zip(&loops) {
            let standing = standings.next();
            let has_inbox = with_keys.contains(place.partition) || job.handed_in > state.handed_taken;
            let has_failed = state.error().is_some() || job.rest.is_some();
            if (self.run.only_failed && !has_failed) || (self.run.trigger == RunTrigger::Resume && !has_inbox) {
                selection.left_out.insert(place.partition.to_owned());
            } else if let (Some(request), Some(version)) = (trickle, state.version)
                && !(has_inbox || has_failed || job.is_open())
                && state.dispatched == dispatched
                && state.brake.in_force_instead_of(&config.routes[place.route]).is_none()
                && state.brake.changes.is_none()
                && state.queued_for == standing.map(|standing| Bound::new(config, place, &standing).queued_for)
                && engine.source_address(config, place).await.is_none_or(|address| state.address == Some(address))
                && choose(request, &Known { config, place, state, proof, inbox: 0, wide: None, now }, source.as_deref())
                    .actual
                    == Approach::Trickle
            {
                selection.quiet.insert(place.partition.to_owned(), (version, state.held_deletes()));
            }
        }
        Ok(selection)
    }
}
