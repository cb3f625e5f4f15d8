//! The braking phase: before a version is published, it checks the read's losses and any edit to the route's rules.

use erpsync_core::config::Source;

use super::compare::MergeKind;
use super::deletes::exceeds_guard;
use super::queueing::next_rows;
use super::{Reader, Stop};
use crate::base::{Approach, Deletes, Key, Layer, Result, Row, RowBatch};
use crate::records::{
    Accepted, BrakeStep, Braking, Counts, HeldChanges, HeldEdit, Hold, LinkCounts, Phase, Scanned, rules_of,
};
use crate::workers::brake::{
    ALWAYS_ALLOWED, Edit, Losses, accepted_rules, excess_harm, guards_orphans, is_above_share, loses_fields,
    max_deletes,
};
use crate::workers::planning::{Pairs, Rows};
use crate::workers::target::Destination;

const FIELDS_NAMED: usize = 5;
const HELD: usize = 0;
const PASSED: usize = 1;

/// What a person has allowed a read to let through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Allowance {
    None,
    /// The rows that were held when the read began. The brake still checks all others.
    Held,
    All,
}

impl Reader<'_> {
    pub(super) fn start_braking(&mut self, mut changes: Vec<Layer>) {
        changes.retain(|layer| !layer.is_empty());
        let work =
            Braking { changes, brake: self.state.brake.clone(), step: BrakeStep::Losses, scan: Scanned::default() };
        self.progress.phase = Phase::Braking(work.into());
    }

    pub(super) async fn brake(&mut self, mut work: Braking) -> Result<(), Stop> {
        let next = match work.step.clone() {
            BrakeStep::Losses => self.check_losses(&mut work).await?,
            BrakeStep::Parting(hold) => self.part(&mut work, hold).await.map(|()| BrakeStep::Edit)?,
            BrakeStep::Edit => self.check_edit(&mut work).await.map(|()| BrakeStep::Inherited)?,
            BrakeStep::Inherited => {
                self.check_inherited(&mut work).await?;
                self.progress.brake = Some(work.brake);
                return self.start_compacting(work.changes).await;
            }
        };
        self.progress.phase = Phase::Braking(Braking { step: next, scan: Scanned::default(), ..work }.into());
        Ok(())
    }

    pub(super) fn allowance(&self) -> Allowance {
        let (request, held) = (&self.progress.request, self.state.held_set());
        match request.allows_deletes() && (request.keys().is_empty() || !request.only_keys()) {
            true if held.count == 0 => Allowance::All,
            true => Allowance::Held,
            false if request.deletes == Deletes::Approved(held.fingerprint) => Allowance::Held,
            false => Allowance::None,
        }
    }

    /// The rows as they were last read, including withheld ones, so that a held row which is fixed shows as a change.
    pub(super) async fn layers_as_read(&self) -> Result<Vec<Layer>> {
        Ok([self.version_layers().await?, self.state.withheld()].concat())
    }

    fn share(&self) -> u32 {
        if self.allowance() == Allowance::All {
            Source::ALL_DELETES
        } else {
            max_deletes(self.config, self.place.route)
        }
    }

    pub(super) fn is_copy(&self) -> bool {
        self.progress.choice.actual == Approach::Copy && !self.progress.request.only_keys()
    }

    /// The changes that earlier reads withheld. A copy finds them again, so it carries none over.
    fn carried(&self) -> Vec<Layer> {
        if self.is_copy() { Vec::new() } else { self.state.withheld() }
    }

    /// Whether checking again would give the same hold.
    fn stands(&self, hold: &Hold) -> bool {
        hold.config == self.progress.request.config
            && !self.progress.request.allows_deletes()
            && !self.is_copy()
            && self.allowance() == Allowance::None
    }

    /// Whether this read infers deletes from absence. Ingested deletes, and those of a change feed, are explicit.
    fn infers_deletes(&self) -> bool {
        let by_key = self.progress.pass.absent_by_key > 0 && !self.route.source.has_change_feed;
        !self.route.is_ingested() && (self.is_copy() || by_key)
    }

    /// A cheap first test, which spares the usual read with few changes a closer look.
    fn may_do_mass_damage(&self) -> bool {
        let (route, Counts { updated, deleted, .. }) = (self.route, self.progress.counts);
        let changed = updated + if self.infers_deletes() { deleted } else { 0 };
        let sorts_rows = route.released.is_some() || route.skip.is_some() || !route.dispatch.is_empty();
        let is_much = sorts_rows
            || (route.target_connection().is_some() && is_above_share(self.share(), changed, self.state.rows));
        self.share() < Source::ALL_DELETES
            && ((is_much && changed > ALWAYS_ALLOWED) || (changed > 0 && self.config.is_looked_up(self.place.route)))
    }

    async fn check_losses(&mut self, work: &mut Braking) -> Result<BrakeStep, Stop> {
        let carried = self.carried();
        let stands = work.brake.changes.as_ref().is_some_and(|held| self.stands(&held.hold));
        if stands && work.changes.is_empty() {
            return Ok(BrakeStep::Edit);
        } else if carried.is_empty() && !self.may_do_mass_damage() {
            work.brake.changes = None;
            return Ok(BrakeStep::Edit);
        }
        let (runtime, version) = (self.runtime, self.version_layers().await?);
        let (mut losses, mut batches) = (Losses::new(runtime, self.config, self.place).await?, Default::default());
        self.store_lists(work, &mut batches, MergeKind::Spills).await?;
        let mut scan = runtime.replica.scan(&[&carried[..], &work.changes].concat(), work.scan.after.as_ref()).await?;
        while let Some(rows) = next_rows(&mut scan).await? {
            let keys: Vec<Key> = rows.iter().map(Row::key).collect();
            let (changes, approvals) = self.suspects(rows, &version).await?;
            for ((loss, (old, _)), is_approved) in losses.of(&changes).await?.into_iter().zip(changes).zip(approvals) {
                let Some(loss) = loss else { continue };
                let mut is_harmful = false;
                let mut note = |group| {
                    is_harmful = true;
                    work.scan.tally.add(group, is_approved);
                };
                loss.harms.iter().cloned().for_each(&mut note);
                if self.config.is_looked_up(self.place.route) {
                    losses.of_dependents(&loss, &mut note).await?;
                }
                work.scan.after = Some(old.key());
                if is_harmful && !is_approved {
                    let room = FIELDS_NAMED.saturating_sub(work.scan.lost_fields.len());
                    work.scan.lost_fields.extend(loss.fields.into_iter().take(room));
                    work.scan.counts.updated += 1;
                    batches[HELD].push(old);
                }
                self.pause_if_due(work, &mut batches).await?;
            }
            work.scan.after = keys.last().cloned();
            self.pause_if_due(work, &mut batches).await?;
        }
        // A standing hold allows no share, or a source that is fixed bit by bit would release the last of the damage.
        let share = if stands { 0 } else { self.share() };
        let Some(excess) = excess_harm(&work.scan.tally, runtime, self.config, self.place, share).await? else {
            work.brake.changes = None;
            return Ok(if carried.is_empty() { BrakeStep::Edit } else { BrakeStep::Parting(None) });
        };
        let fields: Vec<String> = work.scan.lost_fields.iter().map(|name| format!("`{name}`")).collect();
        let cause = match &fields[..] {
            [] => "are missing from the source".to_owned(),
            fields => format!("have lost values, in {}", fields.join(", ")),
        };
        let why = format!(
            "{} rows {cause}, which would delete or alter {excess}; that is more than `max_deletes`, so they are \
             held as they were; fix the source and run in full, or if it is meant, run again with --allow-deletes",
            work.scan.counts.updated
        );
        Ok(BrakeStep::Parting(Some(self.hold(work, &mut batches, why).await?)))
    }

    /// The rows that may have lost something, each paired with the version's row, and whether each loss is approved.
    async fn suspects(&self, rows: Vec<Row>, version: &[Layer]) -> Result<(Vec<(Row, Row)>, Vec<bool>)> {
        let (replica, request, state) = (&self.runtime.replica, &self.progress.request, &self.state);
        let keys: Vec<Key> = rows.iter().map(Row::key).collect();
        let changed = Vec::from_iter(state.brake.changes.iter().map(|held| held.hold.rows.clone()));
        let absent = Vec::from_iter(state.held.iter().map(|held| held.rows.clone()));
        let old = replica.find(version, &keys).await?;
        let withheld = replica.find(&state.withheld(), &keys).await?;
        let changed = replica.find(&changed, &keys).await?;
        let absent = replica.find(&absent, &keys).await?;
        let (mut changes, mut approvals) = (Vec::new(), Vec::new());
        for ((((new, old), withheld), changed), absent) in
            rows.into_iter().zip(old).zip(withheld).zip(changed).zip(absent)
        {
            let was_shown = match withheld {
                _ if new.is_deleted() => absent.is_some() || (changed.is_some() && withheld.is_none()),
                Some(withheld) => !loses_fields(&withheld, &new),
                None => false,
            };
            let is_stated = new.is_deleted() && !was_shown && !self.infers_deletes();
            let is_named = request.allows_deletes() && request.keys().contains(&new.key());
            if let Some(old) = old.filter(|_| !is_stated && !is_named) {
                changes.push((old, new));
                approvals.push(was_shown && self.allowance() == Allowance::Held);
            }
        }
        Ok((changes, approvals))
    }

    async fn part(&mut self, work: &mut Braking, hold: Option<Hold>) -> Result<(), Stop> {
        let (replica, version) = (&self.runtime.replica, self.version_layers().await?);
        let (held, mut batches) = (Vec::from_iter(hold.iter().map(|hold| hold.rows.clone())), Default::default());
        self.store_lists(work, &mut batches, MergeKind::Spills).await?;
        let mut scan = replica.scan(&[self.carried(), work.changes.clone()].concat(), work.scan.after.as_ref()).await?;
        while let Some(rows) = next_rows(&mut scan).await? {
            let keys: Vec<Key> = rows.iter().map(Row::key).collect();
            let old = replica.find(&version, &keys).await?;
            let held = replica.find(&held, &keys).await?;
            for ((row, old), held) in rows.into_iter().zip(old).zip(held) {
                let counts = &mut work.scan.counts;
                match (old, row.is_deleted()) {
                    _ if held.is_some() => {}
                    (None, true) => continue,
                    (Some(old), false) if old.hash() == row.hash() => continue,
                    (None, false) => counts.inserted += 1,
                    (Some(_), false) => counts.updated += 1,
                    (Some(_), true) => counts.deleted += 1,
                }
                batches[if held.is_some() { HELD } else { PASSED }].push(row);
            }
            work.scan.after = keys.last().cloned();
            self.pause_if_due(work, &mut batches).await?;
        }
        self.store_lists(work, &mut batches, MergeKind::Whole).await?;
        let [withheld, passed] = std::mem::take(&mut work.scan.lists);
        work.brake.changes =
            hold.zip(withheld.layers.into_iter().next()).map(|(hold, withheld)| HeldChanges { hold, withheld });
        (work.changes, self.progress.counts) = (passed.layers, work.scan.counts);
        Ok(())
    }

    async fn check_edit(&mut self, work: &mut Braking) -> Result<(), Stop> {
        let (runtime, request, rules) = (self.runtime, &self.progress.request, rules_of(self.route));
        let now = Some(Accepted { revision: request.config, rules });
        work.brake.accepted = accepted_rules(runtime, self.place, &self.state).await?;
        let earlier = work.brake.in_force_instead_of(self.route).filter(|_| self.share() < Source::ALL_DELETES);
        let Some(earlier) = earlier else {
            (work.brake.accepted, work.brake.edit) = (now, None);
            return Ok(());
        };
        let shown = self.state.brake.edit.clone().filter(|held| held.rules == rules).map(|held| held.hold);
        let is_quiet = !request.manual && work.changes.iter().map(Layer::rows).sum::<u64>() <= ALWAYS_ALLOWED;
        if is_quiet && shown.as_ref().is_some_and(|hold| self.stands(hold)) {
            return Ok(());
        }
        let edit = Edit::new(runtime, self.place, earlier, self.config).await?;
        let mut known = runtime.known_fields(self.place).await?;
        known.seen.add(&self.progress.fields);
        known.seen.add(self.rows.seen_fields());
        // Meanwhile delivery holds back what the edit harms, and fixed rules are compared with the last that worked.
        if let Some(cause) = known.typo_in(self.route).map(|typo| typo.message).or(edit.obstacle().await?) {
            if self.state.rows > ALWAYS_ALLOWED {
                self.warn(format!(
                    "the edit to the route's rules cannot be checked against `max_deletes` yet: {cause}"
                ));
            } else {
                work.brake.accepted = now;
            }
            work.brake.edit = None;
            return Ok(());
        }
        let approved = Vec::from_iter(shown.filter(|_| self.allowance() == Allowance::Held).map(|hold| hold.rows));
        let layers = [self.version_layers().await?, work.changes.clone()].concat();
        let (mut records, mut batches) = (edit.records(&layers, work.scan.after.as_ref()).await?, Default::default());
        self.store_lists(work, &mut batches, MergeKind::Spills).await?;
        while let Some((keys, rows, _)) = records.step().await? {
            let harms = edit.harms(&keys, &rows).await?;
            let were_shown = runtime.replica.find(&approved, &keys).await?;
            for (((key, row), groups), was_shown) in keys.iter().zip(rows).zip(harms).zip(were_shown) {
                // A record without a row cannot be found among the approved rows, so any approval covers it.
                let is_approved = was_shown.is_some() || (row.is_none() && !approved.is_empty());
                if !groups.is_empty() {
                    batches[HELD].push(row.unwrap_or_else(|| Row::tombstone(key.clone())));
                }
                groups.into_iter().for_each(|group| work.scan.tally.add(group, is_approved));
            }
            work.scan.after = keys.last().cloned();
            self.pause_if_due(work, &mut batches).await?;
        }
        let Some(excess) = excess_harm(&work.scan.tally, runtime, self.config, self.place, self.share()).await? else {
            (work.brake.accepted, work.brake.edit) = (now, None);
            return Ok(());
        };
        let why = format!(
            "the edits since configuration {earlier} would delete, move or send null to {excess}; that is more than \
             `max_deletes`, so they are held; fix the configuration, or if it is meant, run again with --allow-deletes"
        );
        work.brake.edit = Some(HeldEdit { hold: self.hold(work, &mut batches, why).await?, rules });
        Ok(())
    }

    /// Checks links that were taken over. They predate the version, so no comparison of rows shows their deletes.
    async fn check_inherited(&mut self, work: &mut Braking) -> Result<(), Stop> {
        let (runtime, request) = (self.runtime, &self.progress.request);
        let is_quiet = !request.manual && !self.is_copy() && work.changes.is_empty();
        if self.route.target.is_none() || (is_quiet && self.allowance() == Allowance::None) {
            return Ok(());
        }
        let to = Destination::bound(runtime, self.config, self.place).await?;
        let Some(to) = to.filter(|to| to.awaits_brake(&work.brake)) else {
            work.brake.orphans = None;
            return Ok(());
        };
        let is_approved = self.state.brake.orphans.is_some() && self.allowance() == Allowance::Held;
        let mut batches = Default::default();
        if !is_approved && guards_orphans(self.config, self.place.route) {
            let layers = [self.version_layers().await?, work.changes.clone()].concat();
            let after = work.scan.after.clone();
            let rows = Rows::stored(runtime, &layers, after.as_ref()).await?;
            let mut records = Pairs::open(runtime, rows, Some((self.place, to.target)), after.as_ref()).await?;
            self.store_lists(work, &mut batches, MergeKind::Spills).await?;
            while let Some((keys, rows, links)) = records.step().await? {
                for ((key, row), link) in keys.iter().zip(rows).zip(links) {
                    let (link_counts, is_linked) = (&mut work.scan.link_counts, link.may_exist && !link.withdrawn);
                    link_counts.rows += u64::from(row.is_some());
                    link_counts.linked += u64::from(is_linked);
                    if is_linked && row.is_none() {
                        link_counts.orphans += 1;
                        batches[HELD].push(Row::tombstone(key.clone()));
                    }
                }
                work.scan.after = keys.last().cloned();
                self.pause_if_due(work, &mut batches).await?;
            }
        }
        let LinkCounts { rows, linked, orphans } = work.scan.link_counts;
        if !exceeds_guard(self.share(), orphans, linked, rows) {
            (work.brake.inherited, work.brake.orphans) = (Some(to.queued_for.destination), None);
            return Ok(());
        }
        let why = format!(
            "{orphans} of the {linked} records whose links were taken over have no row, which is more than \
             `max_deletes`, so the route's deletes are held; fix the source and run in full, or if they are really \
             gone, run again with --allow-deletes"
        );
        work.brake.orphans = Some(self.hold(work, &mut batches, why).await?);
        Ok(())
    }

    async fn hold(&mut self, work: &mut Braking, batches: &mut [RowBatch; 2], why: String) -> Result<Hold, Stop> {
        self.store_lists(work, batches, MergeKind::Whole).await?;
        let rows = work.scan.lists[HELD].layers.first().cloned().unwrap_or_default();
        Ok(Hold { rows, why, config: self.progress.request.config })
    }

    async fn pause_if_due(&mut self, work: &mut Braking, batches: &mut [RowBatch; 2]) -> Result<(), Stop> {
        if self.checkpoint_is_due() || batches.iter().any(|batch| self.is_full(batch)) {
            self.store_lists(work, batches, MergeKind::Spills).await?;
            self.checkpoint(Phase::Braking(work.clone().into())).await?;
        }
        Ok(())
    }

    /// Adds the batches to the lists and merges those. It also resumes a merge that was interrupted.
    async fn store_lists(
        &mut self,
        work: &mut Braking,
        batches: &mut [RowBatch; 2],
        kind: MergeKind,
    ) -> Result<(), Stop> {
        for (batch, list) in batches.iter_mut().zip(&mut work.scan.lists) {
            self.spill(batch, list).await?;
        }
        for index in [HELD, PASSED] {
            let mut list = work.scan.lists[index].clone();
            let phase = |list| {
                let mut paused = work.clone();
                paused.scan.lists[index] = list;
                Phase::Braking(paused.into())
            };
            self.merge_layers(&mut list, kind, phase).await?;
            work.scan.lists[index] = list;
        }
        Ok(())
    }
}
