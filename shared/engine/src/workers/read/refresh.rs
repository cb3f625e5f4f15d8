//! Applies `refresh` rules: puts the keys that a changed row names into other routes' inboxes, to be read again.

use std::collections::BTreeSet;

use super::queueing::{QueuePhase, next_rows};
use super::{Reader, Stop};
use crate::base::{Key, Result, Row};
use crate::records::{InboxItem, PartitionRef, Queueing, keys_in};
use crate::runtime::{append_to_inbox, note_events};
use crate::workers::planning::Extract;

impl Reader<'_> {
    pub(super) async fn refresh(&mut self, phase: &QueuePhase<'_>, after: Option<Key>) -> Result<(), Stop> {
        let (config, mut rules) = (self.config, Vec::new());
        for rule in &self.route.refresh {
            let other = &config.routes[&rule.route];
            let place = self.place.in_route(config, &rule.route);
            let state = self.runtime.partition(place).await?;
            // A partition that was never read is skipped, since its first read takes everything.
            if state.version.is_some() || state.attempt.is_some() {
                let keys = Extract::expression(&rule.keys, self.place.partition)?;
                rules.push((place, &other.source.key, keys, BTreeSet::new()));
            }
        }
        if rules.is_empty() {
            return Ok(());
        }
        let before = self.layers_before(phase).await?;
        let mut scan = self.runtime.replica.scan(phase.changes, after.as_ref()).await?;
        loop {
            let rows = next_rows(&mut scan).await?.unwrap_or_default();
            let old_rows = self.runtime.replica.find(&before, &rows.iter().map(Row::key).collect::<Vec<_>>()).await?;
            for row in rows.iter().filter(|row| !row.is_deleted()).chain(old_rows.iter().flatten()) {
                for (place, fields, keys, named) in &mut rules {
                    match keys.of(row).and_then(|value| keys_in(fields, &value)) {
                        Ok(keys) => named.extend(keys),
                        Err(error) => {
                            self.warn(format!("row `{}` refreshes nothing in `{}`: {error}", row.key(), place.route))
                        }
                    }
                }
            }
            // Gathered until a checkpoint, since many rows name the same few records.
            if rows.is_empty() || self.checkpoint_is_due() {
                for (place, _, _, named) in &mut rules {
                    self.name_in(*place, &std::mem::take(named)).await?;
                }
                let Some(last) = rows.last() else { return Ok(()) };
                self.checkpoint_step(Queueing::Refresh { after: Some(last.key()) }, phase).await?;
            }
        }
    }

    async fn name_in(&mut self, place: PartitionRef<'_>, keys: &BTreeSet<InboxItem>) -> Result<()> {
        if !keys.is_empty() {
            append_to_inbox(self.slice, place, keys).await?;
            self.progress.fed.insert(place.route.to_owned());
            if self.config.has_loop(place.route) {
                note_events(self.slice, place, keys, false).await?;
            }
        }
        Ok(())
    }
}
