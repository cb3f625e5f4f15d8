//! Sends what differs or is missing, and then reads it back: a record counts as repaired only once it matches.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::job::VerifyMode;
use erpsync_core::mirror::{Load, MirroredRow, VersionChange};
use erpsync_replica::Scan;
use futures::future::try_join_all;

use super::expected::Expected;
use super::progress::{Pile, Step};
use super::{Interruption, Verifier};
use crate::base::{JobId, Key, RemoteError, Result, SignedDuration, Timestamp};
use crate::records::{Entry, EntryChange, EntryStatus, Finding, Instruction, LayerStack, RecordState};
use crate::runtime::SliceEnd;
use crate::workers::brake::{ALWAYS_ALLOWED, is_above_share, max_deletes};
use crate::workers::target::{Destination, table_definition};
use crate::workers::waking::Waker;

const REPAIRS_PER_STEP: usize = 200;
/// The queue is looked at again after a quarter of the time that it has been waited for, within these bounds.
const BETWEEN_LOOKS: [SignedDuration; 2] = [SignedDuration::from_millis(50), SignedDuration::from_secs(30)];

/// The next findings that differ or are missing, with their keys.
async fn next_mismatches(scan: &mut Scan, most: usize) -> Result<Option<(Vec<Key>, Vec<Finding>)>> {
    let (mut keys, mut findings) = (Vec::new(), Vec::new());
    while keys.len() < most
        && let Some(row) = scan.next().await?
    {
        if let Some(finding) = Finding::of_row(&row).filter(Finding::is_mismatch) {
            keys.push(row.key());
            findings.push(finding);
        }
    }
    Ok((!keys.is_empty()).then_some((keys, findings)))
}

impl Verifier<'_, '_> {
    async fn findings_after(&self, after: Option<&Key>) -> Result<Scan> {
        Ok(self.slice.runtime.replica.scan(&self.sheet.layers(Pile::Findings), after).await?)
    }

    pub(super) async fn repair(&mut self, after: Option<Key>) -> Result<(), Interruption> {
        let unlisted = self.sheet.progress.unlisted;
        if unlisted > 0 {
            let lacks = format!("the target's listing lacks {unlisted} of the records that it gives one by one");
            self.sheet.progress.note(format!("{lacks}, so it may lack extra ones too"));
        }
        if self.mode() != VerifyMode::Repair || self.sheet.progress.report.counts.mismatches() == 0 {
            return self.sheet.enter(Step::Ended).await;
        }
        if let Some(why) = self.why_not_repaired() {
            self.sheet.progress.note(format!("nothing was repaired, since {why}"));
            return self.sheet.enter(Step::Ended).await;
        }
        let mut scan = self.findings_after(after.as_ref()).await?;
        while let Some((keys, findings)) = next_mismatches(&mut scan, REPAIRS_PER_STEP).await? {
            match self.subject.target {
                Some(_) => self.queue_repairs(&keys, &findings).await?,
                None => self.write_to_table(&keys).await?,
            }
            self.sheet.reach(Step::Repairing { after: keys.last().cloned() }).await?;
        }
        self.sheet.enter(Step::Delivering { after: None, since: self.slice.runtime.now() }).await
    }

    fn why_not_repaired(&self) -> Option<String> {
        let (counts, unlisted) = (self.sheet.progress.report.counts, self.sheet.progress.unlisted);
        let (found, share) = (counts.matching + counts.differing, max_deletes(self.config, self.place.route));
        let is_much = |part: u64| is_above_share(share, part, found + counts.missing);
        // Without `get`, nothing tells a few records that are gone from the end of a short listing.
        let may_be_cut = is_much(counts.missing) && counts.missing > found.min(ALWAYS_ALLOWED);
        if self.config.routes[self.place.route].target.as_ref().is_some_and(|target| !target.writes.updates()) {
            Some("the target takes each record only once".into())
        } else if !self.is_whole() {
            None
        } else if found == 0 {
            Some(
                "the target looks empty; check its `read`, and if it really is, fill it with `erpsync run --resend`"
                    .into(),
            )
        } else if is_much(unlisted) {
            Some("the target's listing seems to be cut short; check its `paging`, or name records with --key".into())
        } else if !self.reader.gets() && may_be_cut {
            Some("the target's listing lacks more than `max_deletes`, and may be cut short; add `read.get`".into())
        } else {
            None
        }
    }

    async fn queue_repairs(&self, keys: &[Key], findings: &[Finding]) -> Result<()> {
        let present = self.subject.of_keys(keys).await?;
        let open = present.into_iter().zip(findings).filter(|(now, _)| now.waits.is_none() && now.payload.is_some());
        let change = |(now, finding): (Expected, &Finding)| {
            let instruction =
                if finding.state == RecordState::Missing { Instruction::Recreate } else { Instruction::Repair };
            EntryChange { instruction: Some(instruction), ..EntryChange::again(now.key) }
        };
        let manual = self.sheet.progress.report.request.manual;
        let routes = BTreeSet::from_iter(manual.then(|| self.place.route.to_owned()));
        Waker { slice: self.slice, routes: &routes, run: None }
            .queue(self.place, &Vec::from_iter(open.map(change)))
            .await
    }

    /// Writes the rows in a load that leaves the table's version as it is. A load by delivery would fence it.
    async fn write_to_table(&mut self, keys: &[Key]) -> Result<(), Interruption> {
        let (runtime, place) = (self.slice.runtime, self.place);
        let mut table = runtime.connectors.table(self.config, place.route).await.map_err(Interruption::Target)?;
        let mut states = table.states(Some(place.partition)).await.map_err(Interruption::Target)?;
        let holding = states.remove(place.partition).unwrap_or_default();
        let (ready, definition) = (runtime.partition(place).await?.version, table_definition(self.config, place.route));
        let shown = holding.shown.filter(|shown| (Some(shown.version), shown.definition) == (ready, definition));
        let Some(shown) = shown.filter(|_| holding.staged.is_none()) else {
            self.sheet
                .progress
                .note("the table does not show the ready version, so it needs a run and no repair".into());
            return Ok(());
        };
        let rows = runtime.replica.find(&runtime.latest_layers(place, ready).await?, keys).await?;
        let mapper = self.subject.table_mapper().await?;
        let mapped = Vec::from_iter(rows.iter().flatten().filter_map(|row| Some((row.key(), mapper.json(row).ok()?))));
        let rows = Vec::from_iter(mapped.iter().map(|(key, json)| MirroredRow { key: key.clone(), json: Some(json) }));
        let (step, types, zone) = (VersionChange { from: Some(shown), to: shown }, &mapper.types, &mapper.zone);
        let load = Load { partition: place.partition, holding: &holding, step, stages: false, types, zone };
        let written: Result<(), RemoteError> = async {
            let mut loading = table.begin(load).await?;
            loading.write(&rows).await?;
            loading.commit().await
        }
        .await;
        written.map_err(Interruption::Target)
    }

    pub(super) async fn await_delivery(&mut self, after: Option<Key>, since: Timestamp) -> Result<(), Interruption> {
        let (runtime, mut scan) = (self.slice.runtime, self.findings_after(after.as_ref()).await?);
        let to = Destination::of_records(self.config, self.place)?;
        while let Some(to) = &to
            && let Some((keys, _)) = next_mismatches(&mut scan, REPAIRS_PER_STEP).await?
        {
            // The job is read first, so a lane that is idle has committed all that it is going to.
            let lane = JobId::Deliver(to.lane.clone());
            let job = runtime.job(&lane).await?;
            let is_busy =
                (job.current.is_some() || job.pending.is_some()) && job.waiting_until(runtime.now()).is_none();
            let items = Vec::from_iter(keys.iter().map(|key| Entry::item_key(self.place, key)));
            let entries = runtime.db.get_many::<Entry>(&items).await?;
            let is_throttled = job.back_off.is_some_and(|back_off| back_off.not_before.is_some());
            if (is_busy || is_throttled)
                && entries.iter().flatten().any(|entry| entry.record.status == EntryStatus::New)
            {
                // Its worker may have died with its message, and a command has no sweep.
                runtime.send(&lane, Duration::ZERO).await;
                self.sheet.save().await?;
                let pause = (runtime.now().duration_since(since) / 4).clamp(BETWEEN_LOOKS[0], BETWEEN_LOOKS[1]);
                return Err(Interruption::Pause(SliceEnd::idle_until(runtime.now() + pause)));
            }
            self.sheet.reach(Step::Delivering { after: keys.last().cloned(), since }).await?;
        }
        self.sheet.progress.piles[Pile::Listed as usize] = LayerStack::default();
        self.sheet.progress.listed_at = runtime.now();
        self.sheet.enter(Step::Listing { cursor: None, rechecks: true }).await
    }

    pub(super) async fn recheck(&mut self, after: Option<Key>) -> Result<(), Interruption> {
        let mut scan = self.findings_after(after.as_ref()).await?;
        while let Some((keys, findings)) = next_mismatches(&mut scan, self.reads_per_batch()).await? {
            let mut present = self.subject.of_keys(&keys).await?;
            try_join_all(present.iter_mut().map(|it| self.subject.locate(it))).await.map_err(Interruption::Target)?;
            let is_comparable = |expected: &&Expected| expected.payload.is_some() && expected.id.is_some();
            let mut verdicts = self.confirm(&Vec::from_iter(present.iter().filter(is_comparable))).await?.into_iter();
            for (now, found) in present.iter().zip(findings) {
                let verdict =
                    if is_comparable(&now) { verdicts.next().flatten() } else { Some(now.finding(found.state)) };
                let explained =
                    |still: Finding| still.error.unwrap_or_else(|| self.subject.why_unrepaired(still.state));
                let (repaired, error) = (verdict.is_none(), verdict.map(explained));
                let id = now.id.clone().or(found.id);
                self.sheet.progress.report.counts.repaired += u64::from(repaired);
                self.sheet.push_json(Pile::Findings, now.key.clone(), &Finding { id, repaired, error, ..found });
            }
            self.sheet.reach(Step::Rechecking { after: keys.last().cloned() }).await?;
        }
        self.sheet.enter(Step::Ended).await
    }
}
