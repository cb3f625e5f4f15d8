//! The queueing phase: it dispatches changed rows, wakes their dependents, and queues entries for delivery.

use std::collections::BTreeSet;

use erpsync_replica::Scan;

use super::braking::Allowance;
use super::{Reader, Stop};
use crate::base::{Approach, Key, Layer, Result, Row, RunType, Treatment, Write};
use crate::records::{
    CHANGES_PER_COMMIT, Dependency, DependencyKind, Dependent, Dispatched, Entry, EntryChange, EntryType, Instruction,
    MirrorLag, Phase, Queueing,
};
use crate::runtime::{enqueue_writes, hand_over, repair_index};
use crate::workers::join::{Effect, Join, Joined};
use crate::workers::planning::{Extract, Planner, Rows};
use crate::workers::target::{Destination, opposite};
use crate::workers::waking::{Waker, Woken};

const ROWS_PER_STEP: usize = 500;
const BYTES_PER_STEP: usize = 8 << 20;

/// What a queueing step needs to save a checkpoint: the changes, and the steps after it.
pub(super) struct QueuePhase<'a> {
    pub changes: &'a [Layer],
    later: &'a [Queueing],
}

pub(super) async fn next_rows(scan: &mut Scan) -> Result<Option<Vec<Row>>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while rows.len() < ROWS_PER_STEP
        && bytes < BYTES_PER_STEP
        && let Some(row) = scan.next().await?
    {
        bytes += row.json().len();
        rows.push(row);
    }
    Ok(Some(rows).filter(|rows| !rows.is_empty()))
}

impl Reader<'_> {
    /// The version that this read's changes were made to.
    pub(super) async fn layers_before(&self, phase: &QueuePhase<'_>) -> Result<Vec<Layer>> {
        let version = self.state.version.map(|ready| ready - u64::from(!phase.changes.is_empty()));
        self.runtime.layers(self.place, version.filter(|number| *number > 0)).await
    }

    /// Plans the steps. A new target gets every row at once, and a new mapping reaches unchanged rows with the next
    /// join. `released` says that an edit has just passed the brake, which entries or a table may have waited for.
    pub(super) async fn queueing_steps(
        &mut self,
        changes: &[Layer],
        is_first: bool,
        released: bool,
    ) -> Result<Vec<Queueing>> {
        self.follow_receivers_that_hold().await?;
        let dispatching = self.dispatching_route().await?;
        let (route, request) = (self.place.route, &self.progress.request);
        let mut steps = Vec::new();
        if !changes.is_empty()
            && (self.config.is_looked_up(route) || self.runtime.active_config().await?.1.is_looked_up(route))
        {
            steps.push(Queueing::Dependents { after: None });
        }
        let dispatched = Dispatched::of(&dispatching);
        let before = std::mem::replace(&mut self.state.dispatched, dispatched.clone());
        if before != dispatched && !is_first {
            let earlier = before.map(|it| it.to).unwrap_or_default();
            let added = &dispatching.dispatches_to() - &earlier;
            steps.extend(added.into_iter().map(|route| Queueing::Recall { route, after: None }));
            steps.push(Queueing::Dispatch { after: None, earlier: Some(earlier) });
        } else if dispatched.is_some() && !changes.is_empty() {
            steps.push(Queueing::Dispatch { after: None, earlier: None });
        }
        if !self.route.refresh.is_empty() && !changes.is_empty() {
            steps.push(Queueing::Refresh { after: None });
        }
        let to = Destination::bound(self.runtime, self.config, self.place).await?;
        let (now, is_inherited) = (to.as_ref().map(|to| to.queued_for), to.is_some_and(|to| to.is_inherited));
        let before = std::mem::replace(&mut self.state.queued_for, now);
        if self.route.mirror.is_some() {
            let is_whole = before != now || released || is_first || request.treatment == Some(Treatment::Resend);
            let rows = if is_whole { self.state.rows } else { changes.iter().map(Layer::rows).sum() };
            let lags = is_whole || rows > 0 || request.run_type == RunType::Full;
            steps.extend(lags.then_some(Queueing::Mirror { rows }));
        } else if let Some(now) = now {
            let moved = before.is_none_or(|before| before.destination != now.destination);
            let joins = moved
                || (released && self.allowance() != Allowance::None)
                || request.joins
                || request.run_type == RunType::Full;
            steps.extend(((before != Some(now) || released) && !is_first).then_some(Queueing::Entries { after: None }));
            steps.extend((!changes.is_empty()).then_some(Queueing::Rows { after: None }));
            steps.extend((request.treatment.is_some() && !request.keys().is_empty()).then_some(Queueing::Keys));
            let reminds =
                self.progress.choice.actual != Approach::Trickle && opposite(self.config, self.place).is_some();
            steps.extend(reminds.then_some(Queueing::Reminders { after: None }));
            steps.extend((joins && (!is_first || is_inherited)).then_some(Queueing::Join { after: None }));
        }
        Ok(steps)
    }

    pub(super) async fn queue(&mut self, changes: Vec<Layer>, steps: Vec<Queueing>) -> Result<(), Stop> {
        let to = Destination::of(self.config, self.place)?;
        for (index, step) in steps.iter().cloned().enumerate() {
            let phase = QueuePhase { changes: &changes, later: &steps[index + 1..] };
            match (step, &to) {
                (Queueing::Drift(drifting), _) => self.measure_drift(&phase, *drifting).await?,
                (Queueing::Dispatch { after, earlier }, _) => self.dispatch(&phase, after, earlier).await?,
                (Queueing::Recall { route, after }, _) => self.recall(&phase, &route, after).await?,
                (Queueing::Refresh { after }, _) => self.refresh(&phase, after).await?,
                (Queueing::Dependents { after }, _) => self.wake_dependents(&phase, after).await?,
                (Queueing::Entries { after }, Some(to)) => self.queue_entries_again(to, &phase, after).await?,
                (Queueing::Rows { after }, Some(to)) => self.queue_rows(to, &phase, after).await?,
                (Queueing::Join { after }, Some(to)) => self.join(to, &phase, after).await?,
                (Queueing::Keys, Some(to)) => self.queue_keys(to).await?,
                (Queueing::Reminders { after }, _) => self.queue_reminders(&phase, after).await?,
                (Queueing::Mirror { rows }, _) => self.mark_lagging(rows).await?,
                (_, None) => {}
            }
        }
        let is_lagging = steps.iter().any(|step| matches!(step, Queueing::Mirror { .. }));
        // A worker that died may have queued entries without counting them, and the join skips those.
        let may_have_queued =
            self.resumed && steps.iter().any(|step| matches!(step, Queueing::Join { .. } | Queueing::Reminders { .. }));
        let lane = to.filter(|_| self.progress.queued > 0 || is_lagging || may_have_queued).map(|to| to.lane);
        hand_over(self.slice, self.place, &self.progress.request, lane, &self.progress.fed).await?;
        self.progress.phase = Phase::Cleaning { error: None };
        Ok(self.save(Vec::new()).await?)
    }

    pub(super) async fn checkpoint_step(&mut self, step: Queueing, phase: &QueuePhase<'_>) -> Result<(), Stop> {
        self.checkpoint(Phase::Queueing { changes: phase.changes.to_vec(), steps: [&[step], phase.later].concat() })
            .await
    }

    /// Walks the changes and their dependents side by side, so that the cost follows the smaller of the two.
    async fn wake_dependents(&mut self, phase: &QueuePhase<'_>, mut after: Option<Key>) -> Result<(), Stop> {
        let run = self.progress.request.run.clone().filter(|_| self.progress.request.handover.run_delivers);
        let waker = Waker { slice: self.slice, routes: &BTreeSet::new(), run: run.as_deref() };
        let mut scan = self.runtime.replica.scan(phase.changes, after.as_ref()).await?;
        let mut next_needed = None;
        while let Some(row) = scan.next().await? {
            let need = Dependency::new(DependencyKind::Row, self.place, row.key());
            let is_baseline = self.progress.request.treatment_of(&need.key) == Some(Treatment::Baseline);
            if next_needed.as_ref().is_none_or(|needed| *needed < need.key) {
                let Some(first) = self.runtime.db.range::<Dependent>(&need.and_later(1)).await?.pop() else { break };
                next_needed = Some(first.record.on);
            }
            if next_needed.as_ref() != Some(&need.key) || !matches!(waker.wake(&need, is_baseline).await?, Woken::Some)
            {
                after = Some(need.key);
            }
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Dependents { after: after.clone() }, phase).await?;
            }
        }
        Ok(())
    }

    /// Moves the entries to the route's present lane, with fresh attempts under its present mapping.
    async fn queue_entries_again(
        &mut self,
        to: &Destination,
        phase: &QueuePhase<'_>,
        mut after: Option<String>,
    ) -> Result<(), Stop> {
        loop {
            let range = Entry::range(self.place.route, Some(self.place.partition), after, CHANGES_PER_COMMIT);
            let entries = self.runtime.db.range::<Entry>(&range).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            after = Some(last.key.name.clone());
            let again = Vec::from_iter(entries.into_iter().map(|stored| EntryChange::again(stored.record.key)));
            self.enqueue(to, &again).await?;
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Entries { after: after.clone() }, phase).await?;
            }
        }
    }

    async fn queue_rows(&mut self, to: &Destination, phase: &QueuePhase<'_>, after: Option<Key>) -> Result<(), Stop> {
        let label = Extract::label(self.route, self.place.partition)?;
        let mut scan = self.runtime.replica.scan(phase.changes, after.as_ref()).await?;
        loop {
            let mut next = Vec::new();
            while next.len() < CHANGES_PER_COMMIT
                && let Some(row) = scan.next().await?
            {
                next.push(self.change(row.key(), Some(&row).filter(|row| !row.is_deleted()), label.as_ref()));
            }
            let Some(last) = next.last() else { return Ok(()) };
            self.enqueue(to, &next).await?;
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Rows { after: Some(last.key.clone()) }, phase).await?;
            }
        }
    }

    async fn mark_lagging(&mut self, rows: u64) -> Result<(), Stop> {
        let (request, sequence) = (&self.progress.request, self.progress.sequence);
        let earlier = self.runtime.db.record::<MirrorLag>(&MirrorLag::item_key(self.place)).await?.unwrap_or_default();
        let lag = MirrorLag {
            config: request.config,
            replaces: (request.treatment == Some(Treatment::Resend)).then_some(sequence).or(earlier.replaces),
            counts: (request.run_type == RunType::Full).then_some(sequence).or(earlier.counts),
            retry_at: None,
            ..earlier
        };
        self.slice.commit(vec![Write::overwrite(MirrorLag::item_key(self.place), &lag)]).await?;
        self.progress.queued += rows;
        Ok(())
    }

    /// Queues the records that a person has named for the request's treatment, even if they have not changed.
    async fn queue_keys(&mut self, to: &Destination) -> Result<(), Stop> {
        let instruction = self.progress.request.treatment.map(Instruction::Treat);
        let keys = self.progress.request.keys().iter().cloned();
        let named: Vec<EntryChange> =
            keys.map(|key| EntryChange { instruction: instruction.clone(), ..EntryChange::again(key) }).collect();
        self.enqueue(to, &named).await
    }

    /// Queues every record that the target does not hold as it should, whatever the reason.
    async fn join(&mut self, to: &Destination, phase: &QueuePhase<'_>, after: Option<Key>) -> Result<(), Stop> {
        let Some(planner) = Planner::new(self.runtime, self.config, self.place).await? else { return Ok(()) };
        let layers = self.version_layers().await?;
        let rows = Rows::stored(self.runtime, &layers, after.as_ref()).await?;
        let mut join = Join::open(planner, rows, after.as_ref()).await?;
        let label = Extract::label(self.route, self.place.partition)?;
        loop {
            let step = join.step().await?;
            let Some(last) = step.last() else { return Ok(()) };
            let entries = step.iter().filter_map(|joined| joined.entry.as_ref()).collect();
            self.progress.queued += repair_index(self.slice, self.place, entries).await?;
            let queued = step.iter().filter(|joined| self.must_queue(joined));
            let queued: Vec<EntryChange> =
                queued.map(|it| self.change(it.key.clone(), it.row.as_ref(), label.as_ref())).collect();
            self.enqueue(to, &queued).await?;
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Join { after: Some(last.key.clone()) }, phase).await?;
            }
        }
    }

    fn must_queue(&self, joined: &Joined) -> bool {
        let request = &self.progress.request;
        match (&joined.entry, request.treatment_of(&joined.key).map(Instruction::Treat)) {
            (Some(entry), Some(instruction)) => entry.instruction != Some(instruction) || entry.tried_at.is_some(),
            (None, instruction) => joined.needs_turn || (instruction.is_some() && joined.effect == Effect::Unchanged),
            (Some(entry), None) if entry.parked => false,
            // It may be under way with an older mapping, or have missed the wake-up that it waits for.
            (Some(entry), None) => {
                entry.config < request.config || (entry.due_at.is_none() && joined.effect != Effect::Wait)
            }
        }
    }

    async fn enqueue(&mut self, to: &Destination, changes: &[EntryChange]) -> Result<(), Stop> {
        let config = self.progress.request.config;
        for changes in changes.chunks(CHANGES_PER_COMMIT) {
            retry_on_conflict!(async {
                self.slice.commit(enqueue_writes(self.runtime, self.place, &to.lane, config, changes).await?).await
            })?;
            self.progress.queued += changes.len() as u64;
        }
        Ok(())
    }

    fn change(&self, key: Key, row: Option<&Row>, label: Option<&Extract>) -> EntryChange {
        EntryChange {
            kind: Some(if row.is_some() { EntryType::Synchronize } else { EntryType::Delete }),
            label: row.zip(label).and_then(|(row, label)| label.label_of(row)),
            instruction: self.progress.request.treatment_of(&key).map(Instruction::Treat),
            ends_baseline: true,
            key,
        }
    }
}
