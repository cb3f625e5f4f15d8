//! Dispatches each changed row to the routes whose rules it matches, and removes it from the others.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::queueing::{QueuePhase, next_rows};
use super::{Reader, Stop};
use crate::base::{Expect, Feed, IgnoredAny, Key, Result, Route, Row, Write, limits};
use crate::records::{DeadLetter, IngestRecord, PartitionRef, Queueing};
use crate::runtime::Writer;
use crate::workers::planning::{DispatchRules, Extract};

impl<'a> Reader<'a> {
    /// Until an edit has passed the brake, rows go on being dispatched by the rules before it.
    pub(super) async fn dispatching_route(&self) -> Result<Cow<'a, Route>> {
        let Some(earlier) = self.state.brake.in_force_instead_of(self.route) else {
            return Ok(Cow::Borrowed(self.route));
        };
        let earlier = self.runtime.config(earlier).await?;
        let rules = earlier.routes.get(self.place.route).into_iter().flat_map(|route| &route.dispatch);
        let dispatch = rules.filter(|rule| self.config.routes.get(&rule.to).is_some_and(Route::is_ingested)).cloned();
        Ok(Cow::Owned(Route { dispatch: dispatch.collect(), ..self.route.clone() }))
    }

    /// Makes a manual run follow into the receiving routes that hold rows, so that it reports those holds.
    pub(super) async fn follow_receivers_that_hold(&mut self) -> Result<()> {
        for route in self.route.dispatches_to().into_iter().filter(|_| self.progress.request.manual).collect::<Vec<_>>()
        {
            if self.runtime.partition(self.place.in_route(self.config, &route)).await?.held_deletes() > 0 {
                self.progress.fed.insert(route);
            }
        }
        Ok(())
    }

    /// `earlier` names the routes of the former rules. With it, every row is dispatched, and not only the changes.
    pub(super) async fn dispatch(
        &mut self,
        phase: &QueuePhase<'_>,
        after: Option<Key>,
        earlier: Option<BTreeSet<String>>,
    ) -> Result<(), Stop> {
        let route = self.dispatching_route().await?;
        let (rules, config) = (DispatchRules::new(&route, self.place.partition)?, self.config);
        let mut routes = route.dispatches_to();
        let is_ingested = |to: &&String| config.routes.get(*to).is_some_and(Route::is_ingested);
        routes.extend(earlier.iter().flatten().filter(is_ingested).cloned());
        let before = self.layers_before(phase).await?;
        let whole = [&before[..], phase.changes].concat();
        let mut scan =
            self.runtime.replica.scan(if earlier.is_some() { &whole } else { phase.changes }, after.as_ref()).await?;
        while let Some(rows) = next_rows(&mut scan).await? {
            let keys: Vec<Key> = rows.iter().map(Row::key).collect();
            let old_rows = self.runtime.replica.find(&before, &keys).await?;
            let mut ingested = BTreeMap::<&str, Vec<IngestRecord>>::new();
            let mut errors = Vec::new();
            for (row, old_row) in rows.iter().zip(old_rows) {
                let (new, old) = (rules.evaluate(row), old_row.map(|old| rules.evaluate(&old)));
                for to in routes.iter().map(String::as_str) {
                    let may_hold =
                        old.iter().any(|old| earlier.is_some() || old.undecided.contains(to) || old.to.contains(to));
                    let record = if new.to.contains(to) {
                        IngestRecord::Row(self.runtime.keep_content(to, row.json()).await?)
                    } else if may_hold && !new.undecided.contains(to) {
                        IngestRecord::Gone(row.key())
                    } else {
                        continue;
                    };
                    ingested.entry(to).or_default().push(record);
                }
                errors.push(new.error);
            }
            for (route, records) in ingested {
                let receiver = self.place.in_route(config, route);
                Writer::Worker(self.slice).ingest(Some(self.place.route), receiver, records).await?;
                self.progress.fed.insert(route.to_owned());
            }
            self.park(&rows, errors).await?;
            if self.checkpoint_is_due() {
                let step = Queueing::Dispatch { after: keys.last().cloned(), earlier: earlier.clone() };
                self.checkpoint_step(step, phase).await?;
            }
        }
        Ok(())
    }

    /// Removes from `route` the rows that this partition lacks. It keeps those that another route dispatches to it.
    pub(super) async fn recall(&mut self, phase: &QueuePhase<'_>, route: &str, after: Option<Key>) -> Result<(), Stop> {
        let (runtime, other) = (self.runtime, &self.config.routes[route]);
        if other.source.feed != Feed::Dispatched {
            return Ok(());
        }
        let place = PartitionRef { route, partition: self.config.partition_in(other, self.place.partition) };
        let own = self.version_layers().await?;
        let theirs = runtime.ready_layers(place).await?;
        let mut scan = runtime.replica.scan(&theirs, after.as_ref()).await?;
        while let Some(rows) = next_rows(&mut scan).await? {
            let keys: Vec<Key> = rows.iter().filter(|row| !row.is_deleted()).map(Row::key).collect();
            let found = runtime.replica.find(&own, &keys).await?;
            let lacking = keys.into_iter().zip(found).filter(|(_, row)| row.is_none());
            let gone: Vec<IngestRecord> = lacking.map(|(key, _)| IngestRecord::Gone(key)).collect();
            self.progress.fed.extend((!gone.is_empty()).then(|| route.to_owned()));
            Writer::Worker(self.slice).ingest(Some(self.place.route), place, gone).await?;
            if self.checkpoint_is_due() {
                let step = Queueing::Recall { route: route.to_owned(), after: rows.last().map(Row::key) };
                self.checkpoint_step(step, phase).await?;
            }
        }
        Ok(())
    }

    /// Parks the rows that have an error as dead letters, and removes the dead letters of the others.
    async fn park(&self, rows: &[Row], errors: Vec<Option<String>>) -> Result<()> {
        let places =
            |row: &Row| [DeadLetter::item_key(self.place, &row.key()), DeadLetter::skipped_key(self.place, &row.key())];
        let keys: Vec<_> = rows.iter().flat_map(places).collect();
        let parked = self.runtime.db.get_many::<IgnoredAny>(&keys).await?;
        let label = Extract::label(self.route, self.place.partition)?;
        let mut writes = Vec::new();
        for ((row, error), parked) in rows.iter().zip(errors).zip(parked.chunks(2)) {
            if let Some(error) = error {
                let label = label.as_ref().and_then(|label| label.label_of(row));
                let letter = DeadLetter::new(self.place, row.key(), &error, self.runtime.now());
                writes.extend(self.slice.parking(self.place, &DeadLetter { label, ..letter }));
            } else {
                writes.extend(parked.iter().flatten().map(|it| Write::delete(it.key.clone(), Expect::Anything)));
            }
        }
        self.slice.commit_in_parts(&writes, limits::WRITES_PER_COMMIT - 1).await
    }
}
