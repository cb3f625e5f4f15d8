//! A run has failed where its mirror does not show the version.

use erpsync_core::store::{Expect, Write};

use super::{Runner, Stage, TICKETS_PER_READ, Ticket};
use crate::deliver::Behind;
use crate::error::Result;
use crate::partition::Place;

const MOST_NAMED: usize = 10;

impl Runner<'_> {
    /// Keeps the causes with the run, since a partition's own record goes once it has caught up.
    pub(super) async fn note_mirrors_behind(&mut self) -> Result<()> {
        let (db, config) = (&self.slice.engine.db, self.config.clone());
        if self.run.only_queues || self.run.stage == Stage::Cancelling {
            return Ok(());
        }
        for route in self.run.all_routes().iter().filter(|route| config.routes[*route].mirror.is_some()) {
            let mut after = None;
            loop {
                let page = db.range::<Behind>(&Behind::range(route, after, TICKETS_PER_READ)).await?;
                for behind in &page {
                    self.note_behind(Place { route, partition: &behind.key.name }, &behind.record).await?;
                }
                after = page.get(TICKETS_PER_READ - 1).map(|last| last.key.name.clone());
                if after.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn note_behind(&mut self, place: Place<'_>, behind: &Behind) -> Result<()> {
        let (engine, by_person) = (self.slice.engine, self.run.by_person());
        if self.run.partition.as_ref().is_some_and(|only| only != place.partition) {
            return Ok(());
        }
        // Without trouble, it is behind a version that a later run has made.
        let mut waiting = None;
        if by_person && behind.error.is_none() {
            let source = &self.config.routes[place.route].source.connection;
            let obstacle = engine.active_config().await?.1.obstacle(source, engine.now());
            let is_unweighed = engine.partition(place).await?.brake.edit.is_none()
                && engine.table_waits_for_edit(&self.config, place).await?;
            let edit = is_unweighed.then(|| "its `map` has changed, and waits for a run or `remap`".to_owned());
            let cause = engine.lane_trouble(&self.config, place).await?.or(obstacle).or(edit);
            waiting = cause.map(|cause| format!("{place} is not mirrored yet: {cause}"));
        }
        let Some(error) = behind.error.clone().or(waiting) else { return Ok(()) };
        match engine.db.get::<Ticket>(&self.run.ticket_key(&place.read_job())).await? {
            Some(stored) => {
                let ticket = Ticket { mirror_error: Some(error), ..stored.record };
                self.slice.commit(vec![Write::put(stored.key, &ticket, Expect::Anything)]).await?;
            }
            None if by_person && self.run.failures.len() < MOST_NAMED => self.run.failures.push(error),
            None => {}
        }
        Ok(())
    }
}
