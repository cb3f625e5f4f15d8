//! A pass over a lane of database tables: each partition that is behind gets its ready version.

use std::time::Duration;

use erpsync_core::mirror::Table;

use super::mirror_load::{Failure, LoadProgress, Loader};
use super::pass::routes_in;
use super::{FIRST_PAUSE, LanePass};
use crate::base::{Expect, Fault, RemoteError, Result, Stored, Write};
use crate::error::was_applied;
use crate::records::{EntryType, Footprint, MirrorLag, Partition, PartitionRef, PassCursor, configs};
use crate::runtime::doubling_delay;
use crate::workers::brake::table_waits_for_edit;
use crate::workers::target::table_definition;

/// How often the tables of resumed routes are compared with the versions, which detects a restored backup.
const BETWEEN_CHECKS: Duration = Duration::from_secs(3600);
const PARTITIONS_PER_PAGE: usize = 100;

/// A route's table, connected to when it is first needed.
struct LazyTable<'a> {
    route: &'a str,
    table: Option<Box<dyn Table>>,
}

impl LanePass<'_> {
    pub(super) async fn mirror_all(&mut self) -> Result<bool> {
        let (routes, now) = (routes_in(self.config, self.lane), self.slice.runtime.now());
        let mut resumed = self.state.cursor.take().filter(|cursor| routes.contains(&cursor.route.as_str()));
        let began = resumed.as_ref().map_or(now, |cursor| cursor.began);
        let next_check = self.state.checked_at.map_or(began, |at| at + BETWEEN_CHECKS);
        let checks = self.retry_before.is_some() || next_check <= began;
        let mut any_resumed = false;
        for route in routes {
            any_resumed |= self.slice.runtime.is_resumed(route).await?;
            if resumed.as_ref().is_some_and(|cursor| cursor.route != route) {
                continue;
            }
            let fresh = || PassCursor { kind: EntryType::Synchronize, route: route.to_owned(), after: None, began };
            if !self.mirror_route(resumed.take().unwrap_or_else(fresh), checks).await? {
                return Ok(false);
            }
        }
        self.state.checked_at = if checks { Some(began) } else { self.state.checked_at };
        self.health.note_due(self.state.checked_at.filter(|_| any_resumed).map(|at| at + BETWEEN_CHECKS));
        Ok(true)
    }

    async fn mirror_route(&mut self, mut cursor: PassCursor, checks: bool) -> Result<bool> {
        let (runtime, route) = (self.slice.runtime, cursor.route.clone());
        let mut lazy = LazyTable { route: &route, table: None };
        self.state.cursor = Some(cursor.clone());
        if checks && cursor.after.is_none() && self.may_deliver(&route).await? {
            self.find_lagging(&mut lazy).await?;
        }
        loop {
            let range = MirrorLag::range(&route, cursor.after.clone(), PARTITIONS_PER_PAGE);
            let page = runtime.db.range::<MirrorLag>(&range).await?;
            for lag in &page {
                if self.health.must_stop(self.slice.out_of_time()) {
                    return Ok(false);
                }
                if !self.may_deliver(&route).await? {
                    return Ok(self.health.observed().trouble.is_none());
                }
                if !self.mirror_partition(&mut lazy, lag).await? {
                    return Ok(false);
                }
                cursor.after = Some(lag.key.name.clone());
                self.state.cursor = Some(cursor.clone());
            }
            if page.len() < PARTITIONS_PER_PAGE {
                return Ok(self.health.observed().trouble.is_none());
            }
        }
    }

    async fn table<'s>(&self, lazy: &'s mut LazyTable<'_>) -> Result<&'s mut dyn Table, RemoteError> {
        let table = match lazy.table.take() {
            Some(table) => table,
            None => self.slice.runtime.connectors.table(self.config, lazy.route).await?,
        };
        Ok(lazy.table.insert(table).as_mut())
    }

    /// Marks the partitions whose ready version the database does not show. If it cannot be asked, it marks all.
    async fn find_lagging(&self, lazy: &mut LazyTable<'_>) -> Result<()> {
        let (runtime, route) = (self.slice.runtime, lazy.route);
        let holdings = async { self.table(lazy).await?.states(None).await }.await;
        let holdings = holdings.inspect_err(|error| self.note_table_failure(lazy, error)).unwrap_or_default();
        let partitions = configs::partitions(self.config, route, None)?;
        let places = Vec::from_iter(partitions.into_iter().map(|partition| PartitionRef { route, partition }));
        let definition = table_definition(self.config, route);
        let states: Vec<Partition> = runtime.per_partition(&places, PartitionRef::state_key).await?;
        for (place, state) in places.iter().zip(states) {
            let shown = holdings.get(place.partition).and_then(|holding| holding.shown);
            let shown = shown.filter(|mark| mark.definition == definition).map(|mark| mark.version);
            if state.version.is_some()
                && shown != state.version
                && runtime.db.get::<MirrorLag>(&MirrorLag::item_key(*place)).await?.is_none()
            {
                // A read that has written the marker meanwhile has requested another pass.
                let marker = Write::put(MirrorLag::item_key(*place), &MirrorLag::default(), Expect::Absent);
                was_applied(self.slice.commit(vec![marker]).await)?;
            }
        }
        Ok(())
    }

    /// Returns whether the pass can go on to the next partition.
    async fn mirror_partition(&mut self, lazy: &mut LazyTable<'_>, stored: &Stored<MirrorLag>) -> Result<bool> {
        let (place, mut lag) = (PartitionRef { route: lazy.route, partition: &stored.key.name }, stored.record.clone());
        let now = self.slice.runtime.now();
        if lag.retry_at > Some(now) && self.retry_before.is_none() {
            self.health.note_due(lag.retry_at);
            return Ok(true);
        }
        // A run that began under an older configuration leaves the table to the pass that follows.
        if lag.config > self.revision {
            self.health.note_due(Some(now + FIRST_PAUSE));
            return Ok(true);
        }
        // A table takes whole versions, so it stays as it is. The read that releases the edit requests another pass.
        if table_waits_for_edit(self.slice.runtime, self.config, place).await? {
            if lag.error.take().is_some() {
                self.store_outcome(stored, Some(lag)).await?;
            }
            return Ok(true);
        }
        self.slice.log_as(Some(place.route), Some(place.partition), None);
        let mut loader = Loader { slice: self.slice, config: self.config, place, lag: &mut lag, rows: 0 };
        let progress = match self.table(lazy).await {
            Ok(table) => loader.catch_up(table).await,
            Err(error) => Err(error.into()),
        };
        let rows = loader.rows;
        if rows > 0 {
            self.state.count(self.now(), rows);
            if !self.state.sent_at.contains_key(place.route) {
                let footprint = Footprint { own: Vec::new(), shared: Vec::new(), lane: Some(self.lane.clone()) };
                self.slice.commit(vec![footprint.write(place.route)]).await?;
            }
            self.state.sent_at.insert(place.route.to_owned(), self.now());
        }
        let moves_on = match progress {
            Ok(LoadProgress::Current) => {
                self.state.stops = 0;
                self.store_outcome(stored, None).await?;
                return Ok(true);
            }
            Ok(LoadProgress::Unfinished(after)) => {
                (self.state.staged_until, lag.error) = (after, None);
                // A load that was given up has left its transaction open.
                lazy.table = None;
                false
            }
            Err(Failure::Engine(error)) => return Err(error),
            Err(Failure::Table(error)) => {
                self.note_table_failure(lazy, &error);
                let is_own = self.health.observed().trouble.is_none();
                lag.failures += u32::from(is_own);
                lag.retry_at = is_own.then(|| now + doubling_delay(FIRST_PAUSE, lag.failures, BETWEEN_CHECKS));
                lag.error = Some(format!("{place} is not mirrored: {error}"));
                self.health.note_due(lag.retry_at);
                is_own
            }
        };
        self.store_outcome(stored, Some(lag)).await?;
        Ok(moves_on)
    }

    /// Stores a load's result, which is `None` if the table has caught up. What reads have requested since is kept.
    async fn store_outcome(&self, taken: &Stored<MirrorLag>, outcome: Option<MirrorLag>) -> Result<()> {
        let (key, expect) = (&taken.key, Expect::Revision(taken.revision));
        let mut write = match &outcome {
            Some(lag) => Write::put(key.clone(), lag, expect),
            None => Write::delete(key.clone(), expect),
        };
        let outcome = outcome.unwrap_or_default();
        while !was_applied(self.slice.commit(vec![write]).await)? {
            let Some(now) = self.slice.runtime.db.get::<MirrorLag>(key).await? else { return Ok(()) };
            let merged = outcome.with_later_requests(&taken.record, &now.record);
            write = Write::put(now.key, &merged, Expect::Revision(now.revision));
        }
        Ok(())
    }

    /// An error that concerns one table or partition stops only that. Any other is an outage.
    fn note_table_failure(&self, lazy: &mut LazyTable<'_>, error: &RemoteError) {
        lazy.table = None;
        if error.fault == Fault::Access {
            self.health.observed().refused_access = Some(error.message.clone());
        }
        if error.fault.may_concern_one_record() {
            tracing::warn!(route = lazy.route, %error, "the table could not be brought up to date");
        } else {
            self.health.note_outage(&error.message);
        }
    }
}
