//! Begins a read or resumes an interrupted one, and first repairs what a restored store has left inconsistent.

use erpsync_core::config::Source;
use erpsync_core::job::{Continuation, PendingRequest};

use super::Reader;
use crate::base::{
    Approach, Config, Connection, Deletes, Digest, Expect, IgnoredAny, Job, Range, ReadRequest, Request, Result, Route,
    Write,
};
use crate::records::{
    Checkpoint, IngestBatch, Partition, PartitionRef, Phase, ReadResult, Rescan, Version, checkpoint_key,
};
use crate::runtime::{Slice, is_torn};
use crate::workers::approach::{ReadFacts, choose};

pub(super) fn current_request(job: &Job) -> Option<(u64, &ReadRequest)> {
    let PendingRequest { sequence, request: Request::Read(request), .. } = job.current.as_ref()? else { return None };
    Some((*sequence, request))
}

fn as_read(queued: Option<&mut PendingRequest>) -> Option<&mut ReadRequest> {
    if let Request::Read(request) = &mut queued?.request { Some(request) } else { None }
}

/// The settings whose change could fix a failing read. The list of partitions cannot, so it is left out.
fn way_to_read(config: &Config, route: &str) -> Option<(Source, Connection)> {
    let source = config.routes.get(route)?.source.clone();
    let connection = config.connections.get(&source.connection)?.clone();
    Some((source, Connection { partitions: Vec::new(), listing: None, ..connection }))
}

impl Reader<'_> {
    pub(super) async fn begin(&mut self) -> Result<()> {
        let (request, ingested) = (self.progress.request.clone(), self.route.is_ingested());
        if let Some(reason) = self.progress.choice.reason.clone().filter(|_| request.only_keys() && !ingested) {
            self.progress.choice.actual = Approach::Trickle;
            return self.fail(format!("single records cannot be read, since {reason}; run without --key")).await;
        }
        if request.only_keys() && (request.keys().is_empty() || ingested) {
            match self.state.version {
                None => self.progress.phase = Phase::Cleaning { error: None },
                Some(_) => self.start_braking(Vec::new()),
            }
        }
        if let Continuation::Of(sequence) = request.continuation {
            let earlier = self.runtime.db.get::<ReadResult>(&self.place.result_key(sequence)).await?;
            if let Some(earlier) = earlier.map(|stored| stored.record).filter(|result| result.error.is_none()) {
                self.catch_up_on(earlier, self.runtime.requested_rescan(self.config, self.place).await?);
            }
        }
        self.save(Vec::new()).await
    }

    /// Reduces this read to the changes made since the interrupted read began, which has done the rest of its work.
    fn catch_up_on(&mut self, earlier: ReadResult, rescan: Option<Rescan>) {
        let (config, place, state) = (self.config, self.place, &self.state);
        let (webhook_loop, now, requested) = (&Default::default(), self.runtime.now(), Approach::Incremental);
        let known = ReadFacts { config, place, state, webhook_loop, inbox: 0, rescan, now, requested };
        self.progress.choice = choose(&self.progress.request, &known, self.source.as_deref().ok());
        self.progress.continues = Some(earlier);
        if self.progress.choice.actual == Approach::Copy && rescan.is_none() {
            self.progress.phase = Phase::Cleaning { error: None };
        }
    }

    /// Decides whether a request that came meanwhile replaces the interrupted read, or is served by it.
    pub(super) async fn resume(&mut self) -> Result<()> {
        if !self.slice.after_interruption || !self.progress.phase.can_be_abandoned() {
            return Ok(());
        }
        let mut job = self.slice.job().await?;
        let Some(newest) = as_read(job.last_waiting()).map(|last| last.config) else { return Ok(()) };
        let own = self.progress.request.clone();
        if self.progress.failures > 0
            && newest > own.config
            && way_to_read(&*self.runtime.config(newest).await?, self.place.route)
                != way_to_read(self.config, self.place.route)
        {
            // The newer configuration may be the fix, so it must not wait behind the failing read.
            let pass_on = |job: &mut Job| {
                if let Some(last) = as_read(job.last_waiting())
                    && let Some(merged) = last.merge(&own)
                {
                    *last = merged;
                }
            };
            self.slice.update_job(Vec::new(), pass_on).await?;
            return self.fail("a run with a newer configuration has replaced this read".into()).await;
        }
        let Some(pending) = as_read(job.pending.as_mut()) else { return Ok(()) };
        let (sequence, actual) = (self.progress.sequence, self.progress.choice.actual);
        let covers = |pending: &ReadRequest| {
            pending.continuation != Continuation::Refused
                && pending.config == own.config
                && [Deletes::Held, own.deletes].contains(&pending.deletes)
                && pending.approach() <= actual
                && actual != Approach::Trickle
                && pending.run_type <= own.run_type
        };
        if matches!(self.progress.phase, Phase::Reading { .. }) && covers(pending) {
            if self.progress.pass.pages > 0 {
                self.warn(format!("went on with the read that began at {:.0}", self.progress.started_at));
            }
            self.save(Vec::new()).await?;
            let stand_in = |job: &mut Job| match as_read(job.pending.as_mut()) {
                Some(it) if covers(it) => it.continuation = Continuation::Of(sequence),
                Some(it) if it.continuation != Continuation::Refused => it.continuation = Continuation::Accepted,
                _ => {}
            };
            self.slice.update_job(Vec::new(), stand_in).await?;
        }
        Ok(())
    }
}

/// Loads the partition's state and the read's checkpoint. After a torn restore, it goes back to a whole version.
pub(super) async fn load_state(
    slice: &Slice<'_>,
    place: PartitionRef<'_>,
    route: &Route,
    sequence: u64,
) -> Result<(Partition, Option<Checkpoint>)> {
    let db = &slice.runtime.db;
    let stored = db.get::<Partition>(&place.state_key()).await?;
    let checkpoint = db.get::<Checkpoint>(&checkpoint_key(slice.id)).await?.filter(|it| it.record.sequence == sequence);
    let is_torn =
        stored.as_ref().zip(checkpoint.as_ref()).is_some_and(|(state, checkpoint)| is_torn(state, checkpoint));
    let number = stored.as_ref().and_then(|state| state.record.version).unwrap_or(0);
    let next = place.version_key(number + 1);
    let found = db.get_many::<IgnoredAny>(&[place.version_key(number), next.clone()]).await?;
    let (ready, has_next) = (found[0].as_ref(), found[1].is_some());
    if !is_torn && !has_next && (number == 0 || ready.is_some()) {
        return Ok((stored.map(|it| it.record).unwrap_or_default(), checkpoint.map(|it| it.record)));
    }
    tracing::warn!("the partition's records do not fit each other, as after a restore, so it is read afresh");
    // Without its checkpoint, a version has not queued its changes. Dropping it lets the next read find them again.
    let is_unqueued = is_torn && ready.zip(stored.as_ref()).is_some_and(|(it, state)| it.revision == state.revision);
    let first_dropped = stored.is_some().then(|| number + u64::from(!is_unqueued));
    let after = first_dropped.map(|number| place.version_key(number).name);
    let below = Range { collection: next.collection, after, descending: true, limit: 1, ..Range::default() };
    let kept = db.range::<Version>(&below).await?.pop().map(|stored| stored.record);
    let mut state = stored.map(|it| it.record).unwrap_or_default();
    (state.version, state.rows) = kept.map_or((None, 0), |version| (Some(version.number), version.rows));
    forget_progress(&mut state, route);
    if let Some(first) = db.range::<IngestBatch>(&IngestBatch::range(place, 0, 1)).await?.pop() {
        state.ingested_taken = first.record.follows();
    }
    let dropped =
        first_dropped.into_iter().flat_map(|first| first..=number + 1).map(|number| place.version_key(number));
    let removals = dropped.chain([checkpoint_key(slice.id)]).map(|key| Write::delete(key, Expect::Anything));
    slice.commit(removals.chain([Write::overwrite(place.state_key(), &state)]).collect()).await?;
    Ok((state, None))
}

/// Makes the next read a copy, after which every row is dispatched again and compared with the links.
fn forget_progress(state: &mut Partition, route: &Route) {
    (state.source, state.bookmark, state.held, state.attempt) = (None, None, None, None);
    state.brake.sets.clear();
    // Ingested records cannot be read again, so a row that the version lacks must not become a delete.
    if !route.is_ingested() {
        state.queued_for = None;
        if let Some(dispatched) = &mut state.dispatched {
            dispatched.rules = Digest(0);
        }
    }
}
