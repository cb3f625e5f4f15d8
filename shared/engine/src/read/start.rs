//! Beginning a read, and taking up one that was interrupted.

use erpsync_core::config::{Approach, Config, Connection, Source};
use erpsync_core::job::{Ask, Job, ReadRequest, Request};
use jiff::Timestamp;

use super::checkpoint::{Checkpoint, Pass, Phase};
use super::{Known, Reader, choose};
use crate::error::Result;
use crate::partition::{Choice, Counts, ReadResult};
use crate::wide::Wide;

pub(super) fn current_request(job: &Job) -> Option<(u64, &ReadRequest)> {
    match &job.current {
        Some(Ask { ticket, request: Request::Read(request), .. }) => Some((*ticket, request)),
        _ => None,
    }
}

fn read_request(ask: Option<&mut Ask>) -> Option<&mut ReadRequest> {
    match ask {
        Some(Ask { request: Request::Read(request), .. }) => Some(request),
        _ => None,
    }
}

/// All that can mend a failing read. Another company in the list cannot, and must not cost a read its progress.
fn way_to_read(config: &Config, route: &str) -> Option<(Source, Connection)> {
    let source = config.routes.get(route)?.source.clone();
    let connection = config.connections.get(&source.connection)?.clone();
    Some((source, Connection { partitions: Vec::new(), listing: None, ..connection }))
}

impl Checkpoint {
    pub(super) fn new(ticket: u64, request: ReadRequest, choice: Choice, started_at: Timestamp) -> Self {
        Self {
            ticket,
            request,
            started_at,
            choice,
            failures: 0,
            pass: Pass::default(),
            earlier_passes: Vec::new(),
            counts: Counts::default(),
            held: None,
            brake: None,
            queued: 0,
            unread: 0,
            settles_inbox: false,
            handed_until: 0,
            drained: 0,
            drain_error: None,
            drift: Default::default(),
            fields: Default::default(),
            schema_changes: Vec::new(),
            fed: Default::default(),
            warnings: Vec::new(),
            continues: None,
            phase: Phase::start(),
        }
    }
}

impl Reader<'_> {
    pub(super) async fn begin(&mut self) -> Result<()> {
        let (request, handed_in) = (self.progress.request.clone(), self.route.is_handed_in());
        if let Some(reason) = self.progress.choice.reason.clone().filter(|_| request.only_keys && !handed_in) {
            self.progress.choice.actual = Approach::Trickle;
            return self.fail(format!("single records cannot be read, since {reason}; run without --key")).await;
        }
        if request.only_keys && (request.keys.is_empty() || handed_in) {
            match self.state.version {
                None => self.progress.phase = Phase::Cleaning { error: None },
                Some(_) => self.start_braking(Vec::new()),
            }
        }
        if let Some(ticket) = request.continues {
            let earlier = self.engine.db.get::<ReadResult>(&self.place.result_key(ticket)).await?;
            if let Some(earlier) = earlier.map(|stored| stored.record).filter(|result| result.error.is_none()) {
                self.catch_up_on(earlier, self.engine.wide_hint(self.config, self.place).await?);
            }
        }
        self.save(Vec::new()).await
    }

    /// The interrupted read did this one's work, except for what changed on pages that it had passed.
    fn catch_up_on(&mut self, earlier: ReadResult, wide: Option<Wide>) {
        let request = ReadRequest { approach: Approach::Incremental, ..self.progress.request.clone() };
        let (proof, now) = (&Default::default(), self.engine.now());
        let known = Known { config: self.config, place: self.place, state: &self.state, proof, inbox: 0, wide, now };
        self.progress.choice = choose(&request, &known, self.source.as_deref().ok());
        self.progress.continues = Some(earlier);
        if self.progress.choice.actual == Approach::Copy && wide.is_none() {
            self.progress.phase = Phase::Cleaning { error: None };
        }
    }

    /// Settles what a request that came meanwhile means for an interrupted read.
    pub(super) async fn resume(&mut self) -> Result<()> {
        if !self.slice.after_interruption || !self.progress.phase.can_be_abandoned() {
            return Ok(());
        }
        let mut job = self.slice.job().await?;
        let Some(newest) = read_request(job.last_waiting()).map(|last| last.config) else { return Ok(()) };
        let own = self.progress.request.clone();
        if self.progress.failures > 0
            && newest > own.config
            && way_to_read(&*self.engine.config(newest).await?, self.place.route)
                != way_to_read(self.config, self.place.route)
        {
            // The newer configuration may be the mend, so it must not wait behind the failures.
            let pass_on = |job: &mut Job| {
                if let Some(last) = read_request(job.last_waiting()).filter(|last| last.merges_with(&own)) {
                    *last = last.merge(&own);
                }
            };
            self.slice.update_job(Vec::new(), pass_on).await?;
            return self.fail("a run with a newer configuration has replaced this read".into()).await;
        }
        let Some(pending) = read_request(job.pending.as_mut()) else { return Ok(()) };
        let (ticket, actual) = (self.progress.ticket, self.progress.choice.actual);
        let covers = |pending: &ReadRequest| {
            pending.may_continue
                && pending.config == own.config
                && pending.allow_deletes <= own.allow_deletes
                && pending.approved_deletes.is_none_or(|rows| own.approved_deletes == Some(rows))
                && pending.approach <= actual
                && actual != Approach::Trickle
                && pending.run_type <= own.run_type
        };
        if matches!(self.progress.phase, Phase::Reading { .. }) && covers(pending) {
            if self.progress.pass.pages > 0 {
                self.warn(format!("went on with the read that began at {:.0}", self.progress.started_at));
            }
            self.save(Vec::new()).await?;
            self.change_pending(|pending| pending.continues = covers(pending).then_some(ticket)).await?;
        }
        Ok(())
    }

    async fn change_pending(&self, change: impl Fn(&mut ReadRequest)) -> Result<()> {
        self.slice
            .update_job(Vec::new(), |job| read_request(job.pending.as_mut()).into_iter().for_each(&change))
            .await
            .map(drop)
    }
}
